/* The inputs and outputs of a model, and the options that say what becomes of them.
 *
 * An input is a weight if it has an initializer, a constant or a variable if an option says so, and
 * otherwise an input of the entry point. Sizes that the options give for one input also fix its
 * symbolic dimensions wherever else they occur. */
#include <inttypes.h>
#include <string.h>

#include "import/dimensions.h"
#include "import/onnx_import.h"

enum {
    DEFAULT_LOOP_BOUND = 1024
};

/* A state that grows along one axis, as a key-value cache does, lives at the start of a variable
 * with room for the axis's maximum. A second variable, named like the dimension, holds its length.
 */
typedef struct state {
    const pb_setting *setting;
    pb_value variable;
    pb_value current;     /* what the model sees */
    int32_t growing_axis; /* -1 if there is none */
    pb_value length;
} state;

typedef struct boundary {
    pb_onnx_importer *importer;
    pb_graph *graph;
    pb_arena *arena;
    const pb_onnx_graph *model;
    pb_name_vector input_names, output_names;
    pb_map initialized; /* the names of the initializers */
    pb_setting_vector shapes, dims, layouts, state_settings;
    pb_map sizes;   /* of the symbolic dimensions that are settled, as expressions, by name */
    pb_map lengths; /* the variables that hold growing dimensions, by name */
    PB_VECTOR(state) states;
} boundary;

static int64_t get(const pb_map *map, const char *name) {
    return pb_map_get(map, name, strlen(name), 0);
}

static void set(const boundary *edge, pb_map *map, const char *name, int64_t value) {
    pb_map_set(edge->arena, map, name, strlen(name), value);
}

/* ---- Options ---- */

static const pb_constant_option *find_constant(const boundary *edge, const char *name) {
    const pb_options *options = edge->importer->options;
    for (int32_t i = options ? options->constants.count - 1 : -1; i >= 0; i--) {
        if (strcmp(options->constants.items[i].input, name) == 0) {
            return &options->constants.items[i];
        }
    }
    return NULL;
}

static pb_name_vector dimension_names(const boundary *edge) {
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
    if (edge->importer->has_loops) {
        PB_PUSH(edge->arena, names, PB_ONNX_LOOP_BOUND);
    }
    return names;
}

static boundary read_options(pb_onnx_importer *importer) {
    pb_arena *arena = importer->arena;
    const pb_options *options = importer->options;
    boundary edge = {importer, importer->graph, arena, &importer->model->graph};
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
    for (int32_t i = 0; options && i < options->constants.count; i++) {
        pb_setting setting = {arena, "constant", options->constants.items[i].input};
        pb_setting_require_name(&setting, setting.name, all_inputs, "input");
    }
    const pb_setting *loop_bound = pb_setting_find(edge.dims, PB_ONNX_LOOP_BOUND);
    importer->loop_bound = loop_bound ? pb_setting_range(loop_bound).maximum : DEFAULT_LOOP_BOUND;
    return edge;
}

/* ---- Shapes ---- */

static const char *format_declared(const boundary *edge, const pb_onnx_port *input) {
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
static void settle_dimensions(boundary *edge, const pb_onnx_port *input, const pb_setting *setting,
                              const int64_t *sizes, int32_t rank) {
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

static void settle_given_sizes(boundary *edge, const pb_onnx_port *input) {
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

static pb_type input_type(const boundary *edge, const pb_onnx_port *input) {
    const char *what = pb_format(edge->arena, "the input '%s'", input->name);
    if (input->container) {
        pb_fail(edge->arena, PB_UNSUPPORTED, "%s is %s, but pb's inputs and outputs are tensors",
                what, input->container);
    }
    return pb_onnx_type(edge->arena, input->element_type, what);
}

static pb_size_range range_of(const boundary *edge, const pb_onnx_port *input, int32_t axis) {
    const char *name = pb_dimension_name(edge->arena, input, axis);
    const pb_setting *setting = pb_setting_find(edge->dims, name);
    return setting ? pb_setting_range(setting)
                   : pb_dimension_default(name, input_type(edge, input), axis, input->dims.count);
}

static pb_index declared_size(boundary *edge, const pb_onnx_port *input, int32_t axis) {
    pb_index_pool *pool = edge->graph->indices;
    if (input->dims.items[axis].size >= 0) {
        return pb_index_constant(pool, input->dims.items[axis].size);
    }
    const char *name = pb_dimension_name(edge->arena, input, axis);
    if (!get(&edge->sizes, name)) {
        pb_size_range range = range_of(edge, input, axis);
        pb_symbol symbol = {name, PB_SYMBOL_DIMENSION, range.minimum, range.typical, range.maximum};
        set(edge, &edge->sizes, name, pb_dimension_declare(edge->graph, symbol));
    }
    return (pb_index)get(&edge->sizes, name);
}

static pb_tuple declared_shape(boundary *edge, const pb_onnx_port *input) {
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

static pb_value add_constant(boundary *edge, const pb_onnx_port *input,
                             const pb_constant_option *constant) {
    if (constant->type != input_type(edge, input)) {
        pb_fail(edge->arena, PB_INVALID, "constant %s: it is %s, but the model declares %s",
                input->name, pb_type_name(constant->type), pb_type_name(input_type(edge, input)));
    }
    pb_dense_tensor tensor = {
        .type = constant->type,
        .rank = (int32_t)constant->rank,
        .count = (int64_t)(constant->data.size / pb_type_size(constant->type)),
        .data = pb_duplicate(edge->arena, constant->data.data, constant->data.size, 1)};
    for (int32_t axis = 0; axis < tensor.rank; axis++) {
        tensor.shape[axis] = constant->shape[axis];
    }
    return pb_onnx_add_weight(edge->importer, input->name, &tensor);
}

static pb_value add_input(boundary *edge, const pb_onnx_port *input) {
    pb_type type = input_type(edge, input);
    pb_tuple shape = declared_shape(edge, input);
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

/* ---- State ---- */

/* A variable of that name, which another entry point may have made already. */
static pb_value variable_named(pb_graph *graph, const char *name, pb_type type,
                               const pb_tuple *shape) {
    PB_EACH (variable, graph->variables) {
        const pb_node *node = pb_node_at(graph, *variable);
        if (strcmp(node->name, name) == 0 && node->type == type &&
            pb_tuple_equal(&node->shape, shape)) {
            return *variable;
        }
    }
    return pb_node_variable(graph, name, type, shape, NULL);
}

/* A dimension of a state grows from run to run if its range starts at 0. */
static void find_growing_axis(boundary *edge, const pb_onnx_port *input, state *kept) {
    pb_graph *graph = edge->graph;
    for (int32_t axis = 0; axis < input->dims.count && kept->growing_axis < 0; axis++) {
        const char *name = pb_dimension_name(edge->arena, input, axis);
        pb_size_range range = range_of(edge, input, axis);
        if (input->dims.items[axis].size < 0 && !get(&edge->sizes, name) && range.minimum == 0) {
            pb_value length = variable_named(graph, name, PB_I64, &(pb_tuple){0});
            pb_index room = pb_index_constant(graph->indices, range.maximum);
            set(edge, &edge->lengths, name, length);
            set(edge, &edge->sizes, name, pb_add_size(graph, length, room));
        }
        if (input->dims.items[axis].size < 0 && get(&edge->lengths, name)) {
            kept->growing_axis = axis;
            kept->length = (pb_value)get(&edge->lengths, name);
        }
    }
}

static pb_value add_state(boundary *edge, const pb_onnx_port *input, const pb_setting *setting) {
    pb_graph *graph = edge->graph;
    state kept = {.setting = setting, .growing_axis = -1};
    pb_setting_require_name(setting, setting->value, edge->output_names, "output");
    find_growing_axis(edge, input, &kept);
    pb_tuple shape = declared_shape(edge, input);
    pb_tuple room = shape;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (axis == kept.growing_axis) {
            room.at[axis] = pb_index_upper_bound(graph->indices, shape.at[axis]);
        } else if (!pb_index_is_constant(graph->indices, shape.at[axis], NULL)) {
            pb_setting_fail(setting,
                            "a state's size must be fixed: set the dimension '%s' to one size, or "
                            "give it a range from 0 if it grows with every run",
                            pb_dimension_name(edge->arena, input, axis));
        }
    }
    kept.variable = variable_named(graph, input->name, input_type(edge, input), &room);
    kept.current = pb_view_fit(graph, kept.variable, &shape);
    PB_PUSH(edge->arena, edge->states, kept);
    return kept.current;
}

/* The variable with `next` at its start. Where the model appends, only the new part is written. */
static pb_value grown(pb_graph *graph, const state *kept, pb_value next) {
    pb_index_pool *pool = graph->indices;
    const pb_node *node = pb_node_at(graph, next);
    int32_t axis = kept->growing_axis;
    pb_index room = pb_shape_of(graph, kept->variable)->at[axis];
    pb_assume(graph, pb_index_sub(pool, room, node->shape.at[axis]),
              pb_format(graph->arena, "the state is full: reset it, or raise the dimension '%s'",
                        pb_node_at(graph, kept->length)->name));
    pb_index first = pb_index_constant(pool, 0);
    if (node->kind == PB_NODE_CONCAT && node->axis == axis && node->input_count == 2 &&
        node->inputs[0] == kept->current) {
        first = pb_shape_of(graph, kept->current)->at[axis];
        next = node->inputs[1];
    }
    pb_value rows = pb_move_axis(graph, next, axis, 0);
    pb_tuple count = pb_tuple_slice(pb_shape_of(graph, rows), 0, 1);
    pb_value positions = pb_node_index(
        graph, &count, pb_index_add(pool, first, pb_shape_coordinates(pool, &count).at[0]));
    pb_value written = pb_node_scatter(graph, PB_COPY, pb_move_axis(graph, kept->variable, axis, 0),
                                       rows, &positions, 1);
    return pb_move_axis(graph, written, 0, axis);
}

static void assign_state(boundary *edge, const state *kept, pb_value next, pb_map *next_lengths) {
    pb_graph *graph = edge->graph;
    const pb_node *before = pb_node_at(graph, kept->current);
    const pb_node *after = pb_node_at(graph, next);
    bool fits = before->type == after->type && before->shape.rank == after->shape.rank;
    pb_tuple shape = before->shape;
    for (int32_t axis = 0; fits && axis < shape.rank; axis++) {
        shape.at[axis] = axis == kept->growing_axis ? after->shape.at[axis] : shape.at[axis];
        fits = pb_assume_equal(graph, shape.at[axis], after->shape.at[axis]);
    }
    if (fits && kept->length) {
        const char *name = pb_node_at(graph, kept->length)->name;
        pb_index length = shape.at[kept->growing_axis];
        if (!get(next_lengths, name)) {
            set(edge, next_lengths, name, length);
            pb_add_assignment(graph, kept->length, pb_size_value(graph, length, PB_I64));
        }
        fits = pb_assume_equal(graph, length, (pb_index)get(next_lengths, name));
    }
    if (!fits) {
        pb_setting_fail(kept->setting, "the input is %s, but the output is %s",
                        pb_value_format(graph, kept->current), pb_value_format(graph, next));
    }
    next = pb_view_fit(graph, next, &shape);
    pb_add_assignment(graph, kept->variable, kept->length ? grown(graph, kept, next) : next);
}

/* ---- Outputs ---- */

static pb_value output_tensor(const boundary *edge, const pb_onnx_value *outputs,
                              int32_t position) {
    const pb_onnx_port *output = &edge->model->outputs.items[position];
    if (output->container || outputs[position].kind != PB_ONNX_TENSOR) {
        pb_fail(edge->arena, PB_UNSUPPORTED,
                "the output '%s' is %s, but pb's inputs and outputs are tensors", output->name,
                output->container ? output->container : "a sequence or an optional");
    }
    return outputs[position].tensor;
}

static void add_outputs(boundary *edge, const pb_onnx_value *outputs) {
    pb_graph *graph = edge->graph;
    pb_map kept_outputs = {0};
    pb_map next_lengths = {0};
    PB_EACH (kept, edge->states) {
        const char *name = kept->setting->value;
        int32_t position =
            pb_setting_require_name(kept->setting, name, edge->output_names, "output");
        graph->origin = name;
        assign_state(edge, kept, output_tensor(edge, outputs, position), &next_lengths);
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
        if (!get(&kept_outputs, name)) {
            pb_add_output(graph, name, value);
        }
    }
}

/* ---- The two ways to import ---- */

static pb_onnx_value *add_constants(boundary *edge) {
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

static bool is_open(const boundary *edge, const pb_onnx_value *inputs, int32_t position) {
    return !inputs[position].tensor &&
           !get(&edge->initialized, edge->model->inputs.items[position].name);
}

void pb_onnx_import_entry(pb_onnx_importer *importer) {
    boundary edge = read_options(importer);
    pb_onnx_value *inputs = add_constants(&edge);
    /* States come first: they decide which dimensions are lengths that the context keeps. */
    for (int32_t i = 0; i < edge.model->inputs.count; i++) {
        const pb_onnx_port *input = &edge.model->inputs.items[i];
        const pb_setting *setting = pb_setting_find(edge.state_settings, input->name);
        edge.graph->origin = input->name;
        if (setting && inputs[i].tensor) {
            pb_setting_fail(setting, "that input is also given as a constant");
        }
        inputs[i] = setting ? pb_onnx_value_of(add_state(&edge, input, setting)) : inputs[i];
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

static void require_fit(const boundary *edge, const pb_onnx_port *input, pb_value value) {
    pb_graph *graph = edge->graph;
    pb_require_value(graph, value, pb_format(edge->arena, "the value for '%s'", input->name));
    const pb_node *node = pb_node_at(graph, value);
    bool fits = node->type == input_type(edge, input) &&
                (!input->has_shape || node->shape.rank == input->dims.count);
    for (int32_t axis = 0; fits && axis < input->dims.count; axis++) {
        int64_t size = input->dims.items[axis].size;
        fits = size < 0 || pb_assume_equal(graph, node->shape.at[axis],
                                           pb_index_constant(graph->indices, size));
    }
    if (!fits) {
        pb_fail(edge->arena, PB_INVALID, "the input '%s' is declared as %s%s, but is given %s",
                input->name, pb_type_name(input_type(edge, input)), format_declared(edge, input),
                pb_value_format(graph, value));
    }
}

void pb_onnx_import_call(pb_onnx_importer *importer, const pb_value *given, size_t given_count,
                         pb_value *results, size_t result_count) {
    boundary edge = read_options(importer);
    bool sets_dims = edge.dims.count > (pb_setting_find(edge.dims, PB_ONNX_LOOP_BOUND) != NULL);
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
