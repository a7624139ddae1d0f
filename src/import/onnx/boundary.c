/* The inputs and outputs of a model, and the options that say what becomes of them.
 *
 * An input is a weight if it has an initializer, a constant or a variable if an option says so, and
 * otherwise an input of the entry point. Sizes that the options give for one input also fix its
 * symbolic dimensions wherever else they occur. */
#include "import/onnx/boundary.h"

#include <inttypes.h>

enum {
    DEFAULT_DATA_BOUND = 4096 /* as many as the default range of a sequence */
};

/* ---- Options ---- */

static const pb_constant_option *find_constant(const pb_onnx_boundary *edge, const char *name) {
    for (int32_t i = edge->constants.count - 1; i >= 0; i--) {
        if (strcmp(edge->constants.items[i].input, name) == 0) {
            return &edge->constants.items[i];
        }
    }
    return NULL;
}

/* Numbers take the input's type, and its shape, in which an axis of any size gets all of them. */
static pb_constant_option parse_constant(const pb_onnx_boundary *edge, const pb_setting *setting,
                                         const pb_onnx_port *input) {
    pb_type type = pb_onnx_input_type(edge, input);
    pb_bytes elements = pb_setting_elements(setting, edge->graph->indices, type);
    int64_t count = (int64_t)(elements.size / pb_type_size(type));
    int32_t rank = input->has_shape ? input->dims.count : count > 1;
    int64_t *shape = PB_NEW(edge->arena, int64_t, rank);
    int64_t needed = 1;
    bool overflows = false;
    for (int32_t axis = 0; axis < rank; axis++) {
        bool is_fixed = input->has_shape && input->dims.items[axis].size >= 0;
        shape[axis] = is_fixed ? input->dims.items[axis].size : count;
        overflows |= __builtin_mul_overflow(needed, shape[axis], &needed);
    }
    if (overflows || needed != count || rank > PB_MAX_RANK) {
        pb_setting_fail(setting, "%" PRId64 " number(s) do not fill the input's shape", count);
    }
    return (pb_constant_option){input->name, type, (size_t)rank, shape, elements};
}

static void read_constants(pb_onnx_boundary *edge, pb_name_vector inputs) {
    const pb_options *options = edge->importer->options;
    pb_setting_vector written = pb_settings_read(edge->arena, options, "constant", inputs, "input");
    PB_EACH (setting, written) {
        int32_t number = pb_setting_require_name(setting, setting->name, inputs, "input");
        PB_PUSH(edge->arena, edge->constants,
                parse_constant(edge, setting, &edge->model->inputs.items[number]));
    }
    for (int32_t i = 0; options && i < options->constants.count; i++) {
        pb_setting setting = {edge->arena, "constant", options->constants.items[i].input};
        pb_setting_require_name(&setting, setting.name, inputs, "input");
        PB_PUSH(edge->arena, edge->constants, options->constants.items[i]);
    }
}

static pb_name_vector dimension_names(const pb_onnx_boundary *edge) {
    pb_name_vector names = {0};
    pb_map seen = {0};
    PB_EACH (input, edge->model->inputs) {
        for (int32_t axis = 0; axis < input->dims.count; axis++) {
            const char *name = pb_dimension_name(edge->arena, input, axis);
            if (input->dims.items[axis].size < 0 && !get(&seen, name)) {
                set(edge, &seen, name, true);
                PB_PUSH(edge->arena, names, name);
            }
        }
    }
    PB_PUSH(edge->arena, names, PB_ONNX_DATA_BOUND);
    return names;
}

static pb_onnx_boundary read_options(pb_onnx_importer *importer) {
    pb_arena *arena = importer->arena;
    const pb_options *options = importer->options;
    pb_onnx_boundary edge = {importer, importer->graph, arena, &importer->model->graph};
    pb_name_vector all_inputs = {0};
    pb_name_vector ports = {0};
    PB_EACH (initializer, edge.model->initializers) {
        set(&edge, &edge.initialized, initializer->name, true);
    }
    PB_EACH (input, edge.model->inputs) {
        PB_PUSH(arena, all_inputs, input->name);
        if (!get(&edge.initialized, input->name)) {
            PB_PUSH(arena, edge.input_names, input->name);
            PB_PUSH(arena, ports, input->name);
        }
    }
    PB_EACH (output, edge.model->outputs) {
        PB_PUSH(arena, edge.output_names, output->name);
        PB_PUSH(arena, ports, output->name);
    }
    edge.shapes = pb_settings_read(arena, options, "shape", edge.input_names, "input");
    edge.dims = pb_settings_read(arena, options, "dim", dimension_names(&edge), "dimension");
    edge.layouts = pb_settings_read(arena, options, "layout", ports, "input or output");
    edge.state_settings = pb_settings_read(arena, options, "state", edge.input_names, "input");
    read_constants(&edge, all_inputs);
    const pb_setting *data_bound = pb_setting_find(edge.dims, PB_ONNX_DATA_BOUND);
    importer->data_bound = data_bound ? pb_setting_range(data_bound).maximum : DEFAULT_DATA_BOUND;
    importer->has_given_data_bound = data_bound != NULL;
    return edge;
}

/* ---- Shapes ---- */

static const char *format_declared(const pb_onnx_boundary *edge, const pb_onnx_port *input) {
    pb_text text = {.arena = edge->arena};
    for (int32_t axis = 0; axis < input->dims.count; axis++) {
        int64_t size = input->dims.items[axis].size;
        pb_print(&text, "%s%s", axis ? ", " : "",
                 size < 0 ? pb_dimension_name(edge->arena, input, axis)
                          : pb_format(edge->arena, "%" PRId64, size));
    }
    return pb_format(edge->arena, "[%s]", pb_text_string(&text));
}

/* Checks sizes that an option gives against the model's, and settles the dimensions among them. */
static void settle_dimensions(pb_onnx_boundary *edge, const pb_onnx_port *input,
                              const pb_setting *setting, const int64_t *sizes, int32_t rank) {
    bool fits = !input->has_shape || rank == input->dims.count;
    for (int32_t axis = 0; fits && axis < input->dims.count; axis++) {
        if (input->dims.items[axis].size >= 0) {
            fits = input->dims.items[axis].size == sizes[axis];
            continue;
        }
        const char *name = pb_dimension_name(edge->arena, input, axis);
        const pb_setting *dim = pb_setting_find(edge->dims, name);
        if (dim && (pb_setting_range(dim).minimum != sizes[axis] ||
                    pb_setting_range(dim).maximum != sizes[axis])) {
            pb_setting_fail(setting, "this contradicts dim %s=%s", name, dim->value);
        }
        if (!get(&edge->sizes, name)) {
            set(edge, &edge->sizes, name, pb_index_constant(edge->graph->indices, sizes[axis]));
        }
    }
    if (!fits) {
        pb_setting_fail(setting, "the model declares the shape %s", format_declared(edge, input));
    }
}

static void settle_given_sizes(pb_onnx_boundary *edge, const pb_onnx_port *input) {
    const pb_constant_option *constant = find_constant(edge, input->name);
    const pb_setting *shape = pb_setting_find(edge->shapes, input->name);
    if (constant) {
        pb_setting setting = {edge->arena, "constant", input->name};
        settle_dimensions(edge, input, &setting, constant->shape, (int32_t)constant->rank);
    }
    if (shape) {
        int64_t sizes[PB_MAX_RANK];
        int32_t rank = pb_setting_shape(shape, sizes);
        settle_dimensions(edge, input, shape, sizes, rank);
    }
}

pb_type pb_onnx_input_type(const pb_onnx_boundary *edge, const pb_onnx_port *input) {
    const char *what = pb_format(edge->arena, "the input '%s'", input->name);
    if (input->container) {
        pb_fail(edge->arena, PB_UNSUPPORTED, "%s is %s, but pb's inputs and outputs are tensors",
                what, input->container);
    }
    return pb_onnx_type(edge->arena, input->element_type, what);
}

pb_size_range pb_onnx_input_range(const pb_onnx_boundary *edge, const pb_onnx_port *input,
                                  int32_t axis) {
    const char *name = pb_dimension_name(edge->arena, input, axis);
    const pb_setting *setting = pb_setting_find(edge->dims, name);
    return setting ? pb_setting_range(setting)
                   : pb_dimension_default(name, pb_onnx_input_type(edge, input), axis,
                                          input->dims.count);
}

static pb_index declared_size(pb_onnx_boundary *edge, const pb_onnx_port *input, int32_t axis) {
    pb_index_pool *pool = edge->graph->indices;
    if (input->dims.items[axis].size >= 0) {
        return pb_index_constant(pool, input->dims.items[axis].size);
    }
    const char *name = pb_dimension_name(edge->arena, input, axis);
    if (!get(&edge->sizes, name)) {
        pb_size_range range = pb_onnx_input_range(edge, input, axis);
        pb_symbol symbol = {name, PB_SYMBOL_DIMENSION, range.minimum, range.typical, range.maximum};
        set(edge, &edge->sizes, name, pb_dimension_declare(edge->graph, symbol));
    }
    return get(&edge->sizes, name);
}

pb_tuple pb_onnx_input_shape(pb_onnx_boundary *edge, const pb_onnx_port *input) {
    const pb_setting *setting = pb_setting_find(edge->shapes, input->name);
    if (setting) {
        int64_t sizes[PB_MAX_RANK];
        int32_t rank = pb_setting_shape(setting, sizes);
        return pb_tuple_of_constants(edge->graph->indices, sizes, rank);
    }
    if (!input->has_shape) {
        pb_fail(edge->arena, PB_INVALID,
                "the input '%s' has no declared shape: give one with the option shape",
                input->name);
    }
    pb_tuple shape = {0};
    for (int32_t axis = 0; axis < input->dims.count; axis++) {
        pb_tuple_append(edge->graph->indices, &shape, declared_size(edge, input, axis));
    }
    return shape;
}

/* ---- Inputs ---- */

static pb_value add_constant(pb_onnx_boundary *edge, const pb_onnx_port *input,
                             const pb_constant_option *constant) {
    if (constant->type != pb_onnx_input_type(edge, input)) {
        pb_fail(edge->arena, PB_INVALID, "constant %s: it is %s, but the model declares %s",
                input->name, pb_type_name(constant->type),
                pb_type_name(pb_onnx_input_type(edge, input)));
    }
    pb_dense_tensor tensor = {
        .type = constant->type,
        .rank = (int32_t)constant->rank,
        .count = (int64_t)(constant->data.size / pb_type_size(constant->type)),
        .data = pb_duplicate(edge->arena, constant->data.data, constant->data.size, 1)};
    for (int32_t axis = 0; axis < tensor.rank; axis++) {
        tensor.shape[axis] = constant->shape[axis];
    }
    return pb_onnx_add_fixed_input(edge->importer, input->name, &tensor);
}

static pb_value add_input(pb_onnx_boundary *edge, const pb_onnx_port *input) {
    pb_type type = pb_onnx_input_type(edge, input);
    pb_tuple shape = pb_onnx_input_shape(edge, input);
    const pb_setting *layout = pb_setting_find(edge->layouts, input->name);
    if (!layout) {
        return pb_node_input(edge->graph, input->name, type, &shape);
    }
    int32_t order[PB_MAX_RANK];
    int32_t inverse[PB_MAX_RANK];
    pb_setting_order(layout, shape.rank, order);
    pb_tuple stored = shape;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        stored.at[axis] = shape.at[order[axis]];
        inverse[order[axis]] = axis;
    }
    return pb_node_transpose(edge->graph, pb_node_input(edge->graph, input->name, type, &stored),
                             inverse);
}

/* ---- Outputs ---- */

static pb_value output_tensor(const pb_onnx_boundary *edge, const pb_onnx_value *outputs,
                              int32_t position) {
    const pb_onnx_port *output = &edge->model->outputs.items[position];
    if (output->container || outputs[position].kind != PB_ONNX_TENSOR) {
        pb_fail(edge->arena, PB_UNSUPPORTED,
                "the output '%s' is %s, but pb's inputs and outputs are tensors", output->name,
                output->container ? output->container : "a sequence or an optional");
    }
    return outputs[position].tensor;
}

static void add_outputs(pb_onnx_boundary *edge, const pb_onnx_value *outputs) {
    pb_graph *graph = edge->graph;
    pb_map kept_outputs = {0};
    pb_map listings = {0};
    PB_EACH (kept, edge->states) {
        const char *name = kept->setting->value;
        int32_t position =
            pb_setting_require_name(kept->setting, name, edge->output_names, "output");
        graph->origin = name;
        pb_onnx_state_assign(edge, kept, output_tensor(edge, outputs, position));
        set(edge, &kept_outputs, name, true);
    }
    for (int32_t i = 0; i < edge->output_names.count; i++) {
        const char *name = edge->output_names.items[i];
        const pb_setting *layout = pb_setting_find(edge->layouts, name);
        pb_value value = output_tensor(edge, outputs, i);
        graph->origin = name;
        if (layout) {
            int32_t order[PB_MAX_RANK];
            pb_setting_order(layout, pb_shape_of(graph, value)->rank, order);
            value = pb_node_transpose(graph, value, order);
        }
        /* A model may list a value twice, but an entry point's outputs have distinct names. */
        int32_t listing = get(&listings, name) + 1;
        set(edge, &listings, name, listing);
        if (!get(&kept_outputs, name)) {
            pb_add_output(
                graph, listing > 1 ? pb_format(edge->arena, "%s#%d", name, listing) : name, value);
        }
    }
}

/* ---- The two ways to import ---- */

static pb_onnx_value *add_constants(pb_onnx_boundary *edge) {
    pb_onnx_value *inputs = PB_NEW(edge->arena, pb_onnx_value, edge->model->inputs.count);
    for (int32_t i = 0; i < edge->model->inputs.count; i++) {
        const pb_onnx_port *input = &edge->model->inputs.items[i];
        const pb_constant_option *constant = find_constant(edge, input->name);
        edge->graph->origin = input->name;
        settle_given_sizes(edge, input);
        inputs[i] = pb_onnx_value_of(constant ? add_constant(edge, input, constant) : PB_NONE);
    }
    return inputs;
}

static bool is_open(const pb_onnx_boundary *edge, const pb_onnx_value *inputs, int32_t position) {
    return !inputs[position].tensor &&
           !get(&edge->initialized, edge->model->inputs.items[position].name);
}

void pb_onnx_import_entry(pb_onnx_importer *importer) {
    pb_onnx_boundary edge = read_options(importer);
    pb_onnx_value *inputs = add_constants(&edge);
    /* States come first: they decide which dimensions are lengths that the context keeps. */
    for (int32_t i = 0; i < edge.model->inputs.count; i++) {
        const pb_onnx_port *input = &edge.model->inputs.items[i];
        const pb_setting *setting = pb_setting_find(edge.state_settings, input->name);
        edge.graph->origin = input->name;
        if (setting && inputs[i].tensor) {
            pb_setting_fail(setting, "that input is also given as a constant");
        }
        inputs[i] =
            setting ? pb_onnx_value_of(pb_onnx_state_add(&edge, input, setting)) : inputs[i];
    }
    PB_EACH (kept, edge.states) {
        if (kept->length) {
            set(&edge, &edge.sizes, pb_node_at(edge.graph, kept->length)->name, PB_NO_INDEX);
        }
    }
    for (int32_t i = 0; i < edge.model->inputs.count; i++) {
        const pb_onnx_port *input = &edge.model->inputs.items[i];
        edge.graph->origin = input->name;
        inputs[i] =
            is_open(&edge, inputs, i) ? pb_onnx_value_of(add_input(&edge, input)) : inputs[i];
    }
    add_outputs(&edge, pb_onnx_translate_model(importer, inputs));
}

static void require_fit(const pb_onnx_boundary *edge, const pb_onnx_port *input, pb_value value) {
    pb_graph *graph = edge->graph;
    pb_require_value(graph, value, pb_format(edge->arena, "the value for '%s'", input->name));
    const pb_node *node = pb_node_at(graph, value);
    bool fits = node->type == pb_onnx_input_type(edge, input) &&
                (!input->has_shape || node->shape.rank == input->dims.count);
    for (int32_t axis = 0; fits && axis < input->dims.count; axis++) {
        int64_t size = input->dims.items[axis].size;
        fits = size < 0 || pb_assume_equal(graph, node->shape.at[axis],
                                           pb_index_constant(graph->indices, size));
    }
    if (!fits) {
        pb_fail(edge->arena, PB_INVALID, "the input '%s' is declared as %s%s, but is given %s",
                input->name, pb_type_name(pb_onnx_input_type(edge, input)),
                format_declared(edge, input), pb_value_format(graph, value));
    }
}

void pb_onnx_import_call(pb_onnx_importer *importer, const pb_value *given, size_t given_count,
                         pb_value *results, size_t result_count) {
    pb_onnx_boundary edge = read_options(importer);
    bool sets_dims = edge.dims.count > importer->has_given_data_bound;
    if (sets_dims || edge.shapes.count || edge.layouts.count || edge.state_settings.count) {
        pb_fail(edge.arena, PB_INVALID,
                "pb_import_call takes shapes from its inputs, and no option shape, dim, layout or "
                "state");
    }
    pb_onnx_value *inputs = add_constants(&edge);
    size_t needed = 0;
    for (int32_t i = 0; i < edge.model->inputs.count; i++) {
        if (is_open(&edge, inputs, i) && needed++ < given_count) {
            require_fit(&edge, &edge.model->inputs.items[i], given[needed - 1]);
            inputs[i] = pb_onnx_value_of(given[needed - 1]);
        }
    }
    if (needed != given_count || result_count > (size_t)edge.output_names.count) {
        pb_fail(edge.arena, PB_INVALID,
                "the model has %zu inputs and %d outputs, but the call has %zu and %zu", needed,
                edge.output_names.count, given_count, result_count);
    }
    const pb_onnx_value *outputs = pb_onnx_translate_model(importer, inputs);
    for (size_t i = 0; i < result_count; i++) {
        results[i] = output_tensor(&edge, outputs, (int32_t)i);
    }
}
