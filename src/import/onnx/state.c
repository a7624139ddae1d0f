/* Turns an input, and the output that feeds it in the next run, into a variable.
 *
 * A state that grows along one axis, as a key-value cache does, lives at the start of a variable
 * with room for the axis's maximum, or a capacity. A second variable, named like the dimension,
 * holds its length.
 */
#include "import/onnx/inputs_outputs.h"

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
static void find_growing_axis(pb_onnx_io *io, const pb_onnx_port *input, pb_onnx_state *kept) {
    pb_graph *graph = io->graph;
    for (int32_t axis = 0; axis < input->dims.count && kept->growing_axis < 0; axis++) {
        const char *name = input->dims.items[axis].name;
        pb_size_range range = pb_onnx_input_range(io, input, axis);
        if (input->dims.items[axis].size < 0 && !get(&io->sizes, name) && range.minimum == 0 &&
            range.usual_minimum == 0) {
            pb_value length = variable_named(graph, name, PB_I64, &(pb_tuple){0});
            pb_index room =
                range.maximum == PB_UNBOUNDED
                    ? pb_add_capacity(graph, pb_format(graph->arena, "%s.capacity", name),
                                      range.typical)
                    : fixed(graph, range.maximum);
            set(io, &io->lengths, name, length);
            set(io, &io->sizes, name, pb_add_size(graph, length, room));
        }
        if (input->dims.items[axis].size < 0 && get(&io->lengths, name)) {
            kept->growing_axis = axis;
            kept->length = get(&io->lengths, name);
        }
    }
}

pb_value pb_onnx_state_add(pb_onnx_io *io, const pb_onnx_port *input, const pb_setting *setting) {
    pb_graph *graph = io->graph;
    pb_onnx_state kept = {.setting = setting, .growing_axis = -1};
    pb_setting_require_name(setting, setting->value, io->output_names, "output");
    find_growing_axis(io, input, &kept);
    pb_tuple shape = pb_onnx_input_shape(io, input);
    pb_tuple room = shape;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (axis == kept.growing_axis) {
            room.at[axis] = pb_index_upper_bound(graph->indices, shape.at[axis]);
        } else if (!pb_index_is_constant(graph->indices, shape.at[axis], NULL)) {
            pb_setting_fail(setting,
                            "a state's size must be fixed: set the dimension '%s' to one size, or "
                            "give it a range from 0 if it grows with every run",
                            input->dims.items[axis].name);
        }
    }
    kept.variable = variable_named(graph, input->name, pb_onnx_input_type(io, input), &room);
    kept.current = fitted(graph, kept.variable, shape);
    PB_PUSH(io->arena, io->states, kept);
    return kept.current;
}

/* The variable with `next` at its start. Where the model appends, only the new part is written. */
static pb_value grown(pb_graph *graph, const pb_onnx_state *kept, pb_value next) {
    pb_index_pool *pool = graph->indices;
    const pb_node *node = pb_node_at(graph, next);
    int32_t axis = kept->growing_axis;
    pb_index room = extent_of(graph, kept->variable, axis);
    pb_reserve(graph, room, node->shape.at[axis],
               pb_format(graph->arena, "the state is full: reset it, or raise the dimension '%s'",
                         pb_node_at(graph, kept->length)->name));
    pb_index first = fixed(graph, 0);
    if (node->kind == PB_NODE_CONCAT && node->axis == axis && node->input_count == 2 &&
        node->inputs[0] == kept->current) {
        first = extent_of(graph, kept->current, axis);
        next = node->inputs[1];
    }
    pb_value rows = pb_move_axis(graph, next, axis, 0);
    pb_tuple count = TUPLE(extent_of(graph, rows, 0));
    pb_value places =
        indexed(graph, count, pb_index_add(pool, first, coordinates(graph, count).at[0]));
    pb_value written = pb_node_scatter(graph, PB_COPY, pb_move_axis(graph, kept->variable, axis, 0),
                                       rows, &places, 1);
    return pb_move_axis(graph, written, 0, axis);
}

void pb_onnx_state_assign(pb_onnx_io *io, const pb_onnx_state *kept, pb_value next) {
    pb_graph *graph = io->graph;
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
        if (!get(&io->next_lengths, name)) {
            set(io, &io->next_lengths, name, length);
            pb_add_assignment(graph, kept->length, pb_size_value(graph, length, PB_I64));
        }
        fits = pb_assume_equal(graph, length, get(&io->next_lengths, name));
    }
    if (!fits) {
        pb_setting_fail(kept->setting, "the input is %s, but the output is %s",
                        pb_value_format(graph, kept->current), pb_value_format(graph, next));
    }
    next = fitted(graph, next, shape);
    pb_add_assignment(graph, kept->variable, kept->length ? grown(graph, kept, next) : next);
}
