/* The inputs and outputs of a model, and the options that say what becomes of them.
 *
 * An input is a weight if it has an initializer, a constant or a variable if an option says so, and
 * otherwise an input of the entry point. Sizes that the options give for one input also fix its
 * symbolic dimensions wherever else they occur. */
#include "import/onnx/inputs_outputs.h"

#include <inttypes.h>

enum {
    MOST_UNRELATED_INPUTS = 6 /* an encoder's ids, types, positions, boxes and masks */
};

/* ---- Options ---- */

/* Numbers take the input's type, and its shape, in which an axis of any size gets all of them. */
static pb_array parse_constant(const pb_onnx_io *io, const pb_setting *setting,
                               const pb_onnx_port *input) {
    pb_type type = pb_onnx_input_type(io, input);
    pb_bytes elements = pb_setting_elements(setting, io->graph->indices, type);
    int64_t count = (int64_t)(elements.size / pb_type_size(type));
    pb_array tensor = {type, input->has_shape ? input->dims.count : count > 1, .count = 1,
                       elements.data};
    bool fits = tensor.rank <= PB_MAX_RANK;
    for (int32_t axis = 0; fits && axis < tensor.rank; axis++) {
        bool is_fixed = input->has_shape && input->dims.items[axis].size >= 0;
        tensor.shape[axis] = is_fixed ? input->dims.items[axis].size : count;
        fits = !__builtin_mul_overflow(tensor.count, tensor.shape[axis], &tensor.count);
    }
    if (!fits || tensor.count != count) {
        pb_setting_fail(setting, "%" PRId64 " number(s) do not fill the input's shape", count);
    }
    return tensor;
}

static pb_array copy_constant(pb_arena *arena, const pb_constant_option *given) {
    pb_array tensor = {given->type, (int32_t)given->rank,
                       .count = (int64_t)(given->data.size / pb_type_size(given->type)),
                       pb_duplicate(arena, given->data.data, given->data.size, 1)};
    memcpy(tensor.shape, given->shape, given->rank * sizeof *given->shape);
    return tensor;
}

static void read_constants(pb_onnx_io *io, pb_name_vector inputs) {
    const pb_options *options = io->importer->options;
    io->constants = PB_NEW(io->arena, pb_array, inputs.count);
    pb_setting_vector written = pb_settings_read(io->arena, options, "constant", inputs, "input");
    PB_EACH (setting, written) {
        int32_t number = pb_setting_require_name(setting, setting->name, inputs, "input");
        io->constants[number] = parse_constant(io, setting, &io->model->inputs.items[number]);
    }
    for (int32_t i = 0; options && i < options->constants.count; i++) {
        pb_setting setting = {io->arena, "constant", options->constants.items[i].input};
        int32_t number = pb_setting_require_name(&setting, setting.name, inputs, "input");
        io->constants[number] = copy_constant(io->arena, &options->constants.items[i]);
    }
}

static pb_name_vector dimension_names(const pb_onnx_io *io) {
    pb_name_vector names = {0};
    pb_map seen = {0};
    PB_EACH (input, io->model->inputs) {
        PB_EACH (dim, input->dims) {
            if (dim->size < 0 && !get(&seen, dim->name)) {
                set(io, &seen, dim->name, true);
                PB_PUSH(io->arena, names, dim->name);
            }
        }
    }
    PB_PUSH(io->arena, names, PB_ONNX_DATA_BOUND);
    return names;
}

static pb_onnx_io read_options(pb_onnx_importer *importer) {
    pb_arena *arena = importer->arena;
    const pb_options *options = importer->options;
    pb_onnx_io io = {importer, importer->graph, arena, &importer->model->graph};
    pb_name_vector all_inputs = {0};
    pb_name_vector ports = {0};
    PB_EACH (initializer, io.model->initializers) {
        set(&io, &io.initialized, initializer->name, true);
    }
    PB_EACH (input, io.model->inputs) {
        PB_PUSH(arena, all_inputs, input->name);
        if (!get(&io.initialized, input->name)) {
            PB_PUSH(arena, io.input_names, input->name);
            PB_PUSH(arena, ports, input->name);
        }
    }
    PB_EACH (output, io.model->outputs) {
        PB_PUSH(arena, io.output_names, output->name);
        PB_PUSH(arena, ports, output->name);
    }
    io.shapes = pb_settings_read(arena, options, "shape", io.input_names, "input");
    io.dims = pb_settings_read(arena, options, "dim", dimension_names(&io), "dimension");
    io.layouts = pb_settings_read(arena, options, "layout", ports, "input or output");
    io.state_settings = pb_settings_expand(arena, options, "state", io.input_names, "input");
    read_constants(&io, all_inputs);
    const pb_setting *data_bound = pb_setting_find(io.dims, PB_ONNX_DATA_BOUND);
    importer->data_bound = data_bound ? pb_setting_range(data_bound).maximum : PB_UNBOUNDED;
    return io;
}

/* ---- Shapes ---- */

static const char *format_declared(const pb_onnx_io *io, const pb_onnx_port *input) {
    pb_text text = {.arena = io->arena};
    PB_EACH (dim, input->dims) {
        pb_print(&text, "%s%s", text.size ? ", " : "",
                 dim->size < 0 ? dim->name : pb_format(io->arena, "%" PRId64, dim->size));
    }
    return pb_format(io->arena, "[%s]", pb_text_string(&text));
}

/* Checks sizes that an option gives against the model's, and settles the dimensions among them. */
static void settle_dimensions(pb_onnx_io *io, const pb_onnx_port *input, const pb_setting *setting,
                              const int64_t *sizes, int32_t rank) {
    bool fits = !input->has_shape || rank == input->dims.count;
    for (int32_t axis = 0; fits && axis < input->dims.count; axis++) {
        if (input->dims.items[axis].size >= 0) {
            fits = input->dims.items[axis].size == sizes[axis];
            continue;
        }
        const char *name = input->dims.items[axis].name;
        const pb_setting *dim = pb_setting_find(io->dims, name);
        if (dim && (pb_setting_range(dim).minimum != sizes[axis] ||
                    pb_setting_range(dim).maximum != sizes[axis])) {
            pb_setting_fail(setting, "this contradicts dim %s=%s", name, dim->value);
        }
        if (!get(&io->sizes, name)) {
            set(io, &io->sizes, name, pb_index_constant(io->graph->indices, sizes[axis]));
        }
    }
    if (!fits) {
        pb_setting_fail(setting, "the model declares the shape %s", format_declared(io, input));
    }
}

pb_type pb_onnx_input_type(const pb_onnx_io *io, const pb_onnx_port *input) {
    const char *what = pb_format(io->arena, "the input '%s'", input->name);
    if (input->container) {
        pb_fail(io->arena, PB_UNSUPPORTED, "%s is %s, but pb's inputs and outputs are tensors",
                what, input->container);
    }
    return pb_onnx_type(io->arena, input->element_type, what);
}

pb_size_range pb_onnx_input_range(const pb_onnx_io *io, const pb_onnx_port *input, int32_t axis) {
    const char *name = input->dims.items[axis].name;
    const pb_setting *setting = pb_setting_find(io->dims, name);
    return setting
               ? pb_setting_range(setting)
               : pb_dimension_default(name, pb_onnx_input_type(io, input), axis, input->dims.count);
}

static pb_index declared_size(pb_onnx_io *io, const pb_onnx_port *input, int32_t axis) {
    pb_index_pool *pool = io->graph->indices;
    if (input->dims.items[axis].size >= 0) {
        return pb_index_constant(pool, input->dims.items[axis].size);
    }
    const char *name = input->dims.items[axis].name;
    if (!get(&io->sizes, name)) {
        pb_size_range range = pb_onnx_input_range(io, input, axis);
        pb_symbol symbol = {name,
                            PB_SYMBOL_DIMENSION,
                            range.minimum,
                            range.typical,
                            range.maximum,
                            .usual_minimum = range.usual_minimum,
                            .usual_maximum = range.usual_maximum};
        set(io, &io->sizes, name, pb_dimension_declare(io->graph, symbol));
    }
    return get(&io->sizes, name);
}

pb_tuple pb_onnx_input_shape(pb_onnx_io *io, const pb_onnx_port *input) {
    const pb_setting *setting = pb_setting_find(io->shapes, input->name);
    if (setting) {
        int64_t sizes[PB_MAX_RANK];
        int32_t rank = pb_setting_shape(setting, sizes);
        return pb_tuple_of_constants(io->graph->indices, sizes, rank);
    }
    if (!input->has_shape) {
        pb_fail(io->arena, PB_INVALID,
                "the input '%s' has no declared shape: give one with the option shape",
                input->name);
    }
    pb_tuple shape = {0};
    for (int32_t axis = 0; axis < input->dims.count; axis++) {
        pb_tuple_append(io->graph->indices, &shape, declared_size(io, input, axis));
    }
    return shape;
}

/* ---- Inputs ---- */

static pb_value add_constant(pb_onnx_io *io, const pb_onnx_port *input, const pb_array *constant) {
    pb_setting setting = {io->arena, "constant", input->name};
    settle_dimensions(io, input, &setting, constant->shape, constant->rank);
    if (constant->type != pb_onnx_input_type(io, input)) {
        pb_setting_fail(&setting, "it is %s, but the model declares %s",
                        pb_type_name(constant->type), pb_type_name(pb_onnx_input_type(io, input)));
    }
    return pb_onnx_add_fixed_input(io->importer, input->name, constant);
}

/* A decoder has two caches for each layer, and all of them have the same sizes. */
static bool has_caches(const pb_onnx_io *io) {
    return io->state_settings.count > 0 || io->input_names.count > MOST_UNRELATED_INPUTS;
}

/* A name is only a hint that two sizes agree, so each use of it after the first is a dimension of
 * its own. That is not so of a name that the user gave a range. A model with caches would get a
 * kernel for each, so there the batch is one size, and so are those of inputs that are declared
 * alike. */
static pb_tuple with_own_dimensions(pb_onnx_io *io, const pb_onnx_port *input, pb_tuple shape) {
    pb_index_pool *pool = io->graph->indices;
    const char *family = has_caches(io) ? format_declared(io, input) : input->name;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        const pb_symbol *symbol = pb_index_as_symbol(pool, shape.at[axis]);
        if (!symbol || symbol->kind != PB_SYMBOL_DIMENSION ||
            pb_setting_find(io->dims, symbol->name) || (has_caches(io) && axis == 0)) {
            continue;
        }
        const char *name = symbol->name;
        const char *use = pb_format(io->arena, "%d %s", axis, family);
        if (!get(&io->used_sizes, use)) {
            bool is_first = !get(&io->used_names, name);
            set(io, &io->used_names, name, true);
            set(io, &io->used_sizes, use,
                is_first ? shape.at[axis] : pb_index_namesake(pool, shape.at[axis]));
        }
        shape.at[axis] = get(&io->used_sizes, use);
    }
    return shape;
}

static pb_value add_input(pb_onnx_io *io, const pb_onnx_port *input) {
    pb_type type = pb_onnx_input_type(io, input);
    pb_tuple shape = with_own_dimensions(io, input, pb_onnx_input_shape(io, input));
    const pb_setting *layout = pb_setting_find(io->layouts, input->name);
    if (!layout) {
        return pb_node_input(io->graph, input->name, type, &shape);
    }
    int32_t order[PB_MAX_RANK];
    int32_t inverse[PB_MAX_RANK];
    pb_setting_order(layout, shape.rank, order);
    pb_tuple stored = shape;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        stored.at[axis] = shape.at[order[axis]];
        inverse[order[axis]] = axis;
    }
    return pb_node_transpose(io->graph, pb_node_input(io->graph, input->name, type, &stored),
                             inverse);
}

/* ---- Outputs ---- */

static pb_value output_tensor(const pb_onnx_io *io, const pb_onnx_value *outputs,
                              int32_t position) {
    const pb_onnx_port *output = &io->model->outputs.items[position];
    if (output->container || outputs[position].kind != PB_ONNX_TENSOR) {
        pb_fail(io->arena, PB_UNSUPPORTED,
                "the output '%s' is %s, but pb's inputs and outputs are tensors", output->name,
                output->container ? output->container : "a sequence or an optional");
    }
    return outputs[position].tensor;
}

static void add_outputs(pb_onnx_io *io, const pb_onnx_value *outputs) {
    pb_graph *graph = io->graph;
    pb_map kept_outputs = {0};
    pb_map listings = {0};
    PB_EACH (kept, io->states) {
        set(io, &kept_outputs, kept->setting->value, true);
    }
    for (int32_t i = 0; i < io->output_names.count; i++) {
        const char *name = io->output_names.items[i];
        if (get(&kept_outputs, name)) {
            continue;
        }
        const pb_setting *layout = pb_setting_find(io->layouts, name);
        pb_value value = output_tensor(io, outputs, i);
        graph->origin = name;
        if (layout) {
            int32_t order[PB_MAX_RANK];
            pb_setting_order(layout, rank_of(graph, value), order);
            value = pb_node_transpose(graph, value, order);
        }
        /* A model may list a value twice, but an entry point's outputs have distinct names. */
        int32_t listing = get(&listings, name) + 1;
        set(io, &listings, name, listing);
        pb_add_output(graph, listing > 1 ? pb_format(io->arena, "%s#%d", name, listing) : name,
                      value);
    }
    pb_onnx_states_assign(io, outputs);
}

/* ---- The two ways to import ---- */

/* Also settles the dimensions that constants and shapes give. */
static pb_onnx_value *add_constants(pb_onnx_io *io) {
    pb_onnx_value *inputs = PB_NEW(io->arena, pb_onnx_value, io->model->inputs.count);
    for (int32_t i = 0; i < io->model->inputs.count; i++) {
        const pb_onnx_port *input = &io->model->inputs.items[i];
        const pb_setting *shape = pb_setting_find(io->shapes, input->name);
        io->graph->origin = input->name;
        if (io->constants[i].type) {
            inputs[i] = pb_onnx_value_of(add_constant(io, input, &io->constants[i]));
        }
        if (shape) {
            int64_t sizes[PB_MAX_RANK];
            int32_t rank = pb_setting_shape(shape, sizes);
            settle_dimensions(io, input, shape, sizes, rank);
        }
    }
    return inputs;
}

static bool is_open(const pb_onnx_io *io, const pb_onnx_value *inputs, int32_t position) {
    return !inputs[position].tensor &&
           !get(&io->initialized, io->model->inputs.items[position].name);
}

void pb_onnx_import_entry(pb_onnx_importer *importer) {
    pb_onnx_io io = read_options(importer);
    pb_onnx_value *inputs = add_constants(&io);
    /* States come first: they decide which dimensions are lengths that the context keeps. */
    for (int32_t i = 0; i < io.model->inputs.count; i++) {
        const pb_onnx_port *input = &io.model->inputs.items[i];
        const pb_setting *setting = pb_setting_find(io.state_settings, input->name);
        io.graph->origin = input->name;
        if (setting && inputs[i].tensor) {
            pb_setting_fail(setting, "that input is also given as a constant");
        }
        inputs[i] = setting ? pb_onnx_value_of(pb_onnx_state_add(&io, input, setting)) : inputs[i];
    }
    PB_EACH (kept, io.states) {
        if (kept->length) {
            set(&io, &io.sizes, pb_node_at(io.graph, kept->length)->name, PB_NO_INDEX);
        }
    }
    for (int32_t i = 0; i < io.model->inputs.count; i++) {
        const pb_onnx_port *input = &io.model->inputs.items[i];
        io.graph->origin = input->name;
        inputs[i] = is_open(&io, inputs, i) ? pb_onnx_value_of(add_input(&io, input)) : inputs[i];
    }
    pb_onnx_states_prepare(&io);
    add_outputs(&io, pb_onnx_translate_model(importer, inputs));
}

static void require_fit(const pb_onnx_io *io, const pb_onnx_port *input, pb_value value) {
    pb_graph *graph = io->graph;
    pb_require_value(graph, value, pb_format(io->arena, "the value for '%s'", input->name));
    const pb_node *node = pb_node_at(graph, value);
    bool fits = node->type == pb_onnx_input_type(io, input) &&
                (!input->has_shape || node->shape.rank == input->dims.count);
    for (int32_t axis = 0; fits && axis < input->dims.count; axis++) {
        int64_t size = input->dims.items[axis].size;
        fits = size < 0 || pb_assume_equal(graph, node->shape.at[axis], fixed(graph, size));
    }
    if (!fits) {
        pb_fail(io->arena, PB_INVALID, "the input '%s' is declared as %s%s, but is given %s",
                input->name, pb_type_name(pb_onnx_input_type(io, input)),
                format_declared(io, input), pb_value_format(graph, value));
    }
}

void pb_onnx_import_call(pb_onnx_importer *importer, const pb_value *given, size_t given_count,
                         pb_value *results, size_t result_count) {
    pb_onnx_io io = read_options(importer);
    bool sets_dims = io.dims.count > (pb_setting_find(io.dims, PB_ONNX_DATA_BOUND) != NULL);
    if (sets_dims || io.shapes.count || io.layouts.count || io.state_settings.count) {
        pb_fail(io.arena, PB_INVALID,
                "pb_import_call takes shapes from its inputs, and no option shape, dim, layout or "
                "state");
    }
    pb_onnx_value *inputs = add_constants(&io);
    size_t needed = 0;
    for (int32_t i = 0; i < io.model->inputs.count; i++) {
        if (is_open(&io, inputs, i) && needed++ < given_count) {
            require_fit(&io, &io.model->inputs.items[i], given[needed - 1]);
            inputs[i] = pb_onnx_value_of(given[needed - 1]);
        }
    }
    if (needed != given_count || result_count > (size_t)io.output_names.count) {
        pb_fail(io.arena, PB_INVALID,
                "the model has %zu inputs and %d outputs, but the call has %zu and %zu", needed,
                io.output_names.count, given_count, result_count);
    }
    const pb_onnx_value *outputs = pb_onnx_translate_model(importer, inputs);
    for (size_t i = 0; i < result_count; i++) {
        results[i] = output_tensor(&io, outputs, (int32_t)i);
    }
}
