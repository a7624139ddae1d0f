/* Turns an input, and the output that feeds it in the next run, into a variable.
 *
 * A state that grows along one axis, as a key-value cache does, lives at the start of a variable
 * with room for the axis's maximum, or a capacity. A second variable, named like the dimension,
 * holds its length.
 *
 * A run writes only what it changes. That is plain from the next value where it is made, but no
 * longer once an If has joined its branches. So a branch gives the change in place of the value.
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

/* Its range starts at 0. Where the user gave none, so does the usual one, or it is a sequence's. */
static bool may_grow(const pb_onnx_io *io, const char *name, pb_size_range range) {
    return (range.minimum == 0 && range.usual_minimum == 0) ||
           (!pb_setting_find(io->dims, name) && pb_contains_in_any_case(name, "seq"));
}

static void find_growing_axis(pb_onnx_io *io, const pb_onnx_port *input, pb_onnx_state *kept) {
    pb_graph *graph = io->graph;
    for (int32_t axis = 0; axis < input->dims.count && kept->growing_axis < 0; axis++) {
        const char *name = input->dims.items[axis].name;
        pb_size_range range = pb_onnx_input_range(io, input, axis);
        if (input->dims.items[axis].size < 0 && !get(&io->sizes, name) &&
            may_grow(io, name, range)) {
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
    kept.output = pb_setting_require_name(setting, setting->value, io->output_names, "output");
    if (io->model->outputs.items[kept.output].container) {
        pb_setting_fail(setting, "the output is not a tensor");
    }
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

/* ---- What a run changes ---- */

/* A state keeps its first `kept` elements along its axis, and `added` follows them. A state of
 * fixed size keeps none, and stays as it is if nothing is added. */
typedef struct change {
    pb_value added;
    pb_index kept;
} change;

static int32_t axis_of(const pb_onnx_state *state) {
    return state->length ? state->growing_axis : 0;
}

static void make_room(pb_graph *graph, const pb_onnx_state *state, pb_index length) {
    pb_reserve(graph, extent_of(graph, state->variable, state->growing_axis), length,
               pb_format(graph->arena, "the state is full: reset it, or raise the dimension '%s'",
                         pb_node_at(graph, state->length)->name));
}

/* A merged decoder gives an empty batch for the keys of the encoder that it has not changed. */
static bool stands_for_no_change(const pb_graph *graph, const pb_onnx_state *state, pb_value next) {
    bool is_cleared = state->length && rank_of(graph, next) > state->growing_axis &&
                      is_fixed_at(graph, extent_of(graph, next, state->growing_axis), 0);
    return rank_of(graph, state->current) > 0 &&
           (next == state->current || (is_empty(graph, next) && !is_cleared));
}

/* The value, with the state's sizes along all axes but the one that grows. */
static pb_value conformed(pb_graph *graph, const pb_onnx_state *state, pb_value next) {
    pb_tuple shape = shape_of(graph, state->current);
    bool fits = type_of(graph, next) == type_of(graph, state->current) &&
                rank_of(graph, next) == shape.rank;
    for (int32_t axis = 0; fits && axis < shape.rank; axis++) {
        pb_index extent = extent_of(graph, next, axis);
        shape.at[axis] = axis == state->growing_axis ? extent : shape.at[axis];
        fits = pb_assume_equal(graph, shape.at[axis], extent);
    }
    if (!fits) {
        pb_setting_fail(state->setting, "the input is %s, but the output is %s",
                        pb_value_format(graph, state->current), pb_value_format(graph, next));
    }
    return pb_node_conform(graph, next, &shape);
}

static change change_to(pb_graph *graph, const pb_onnx_state *state, pb_value next) {
    int32_t axis = axis_of(state);
    pb_index none = fixed(graph, 0);
    pb_index all = state->length ? extent_of(graph, state->current, axis) : none;
    if (stands_for_no_change(graph, state, next)) {
        pb_tuple empty = replaced(shape_of(graph, state->current), axis, none);
        return (change){filled(graph, type_of(graph, state->current), empty, 0), all};
    }
    const pb_node *node = pb_node_at(graph, next);
    if (state->length && node->kind == PB_NODE_CONCAT && node->axis == axis &&
        node->input_count > 1 && node->inputs[0] == state->current) {
        pb_value added = pb_node_concat(graph, node->inputs + 1, node->input_count - 1, axis);
        return (change){conformed(graph, state, added), all};
    }
    return (change){conformed(graph, state, next), none};
}

pb_value pb_onnx_state_room(const pb_onnx_importer *importer, pb_value current, int32_t axis,
                            pb_index length) {
    for (int32_t i = 0; importer->io && i < importer->io->states.count; i++) {
        const pb_onnx_state *state = &importer->io->states.items[i];
        if (state->current == current && state->growing_axis == axis &&
            importer->graph->block == 0) {
            make_room(importer->graph, state, length);
            return state->variable;
        }
    }
    return PB_NONE;
}

/* The whole variable, if `next` is the start of it after an op has written to that room. */
static pb_value written_in_room(pb_graph *graph, const pb_onnx_state *state, pb_value next) {
    pb_value whole = pb_under_views(graph, next);
    const pb_node *node = pb_node_at(graph, whole);
    return node->kind == PB_NODE_SCATTER && node->inputs[0] == state->variable &&
                   fitted(graph, whole, shape_of(graph, next)) == next
               ? whole
               : PB_NONE;
}

/* ---- Changes that leave a branch, as sequences of their two parts ---- */

static bool lists(pb_name_vector names, const char *name) {
    PB_EACH (each, names) {
        if (strcmp(*each, name) == 0) {
            return true;
        }
    }
    return false;
}

static int32_t count_readers(const pb_onnx_graph *body, const char *name) {
    int32_t count = 0;
    PB_EACH (output, body->outputs) {
        count += strcmp(output->name, name) == 0;
    }
    PB_EACH (node, body->nodes) {
        count += lists(node->inputs, name);
        PB_EACH (attribute, node->attributes) {
            count += attribute->graph && lists(attribute->graph->captures, name);
        }
    }
    return count;
}

/* Notes the outputs of branches that become nothing but the value `name`, and so the state. */
static void note_branch_outputs(pb_onnx_io *io, const pb_onnx_graph *body, const char *name,
                                int32_t state) {
    for (int32_t i = body->nodes.count - 1; i >= 0; i--) {
        const pb_onnx_node *node = &body->nodes.items[i];
        if (!lists(node->outputs, name)) {
            continue;
        }
        if (node->domain[0] || count_readers(body, name) > 1) {
            return;
        }
        if (strcmp(node->op_type, "Identity") == 0 && node->inputs.count == 1) {
            name = node->inputs.items[0];
        } else if (strcmp(node->op_type, "If") == 0) {
            int32_t position = 0;
            while (strcmp(node->outputs.items[position], name) != 0) {
                position++;
            }
            PB_EACH (attribute, node->attributes) {
                const pb_onnx_graph *branch = attribute->graph;
                if (branch && position < branch->outputs.count) {
                    const pb_onnx_port *port = &branch->outputs.items[position];
                    pb_map_set(io->arena, &io->branch_outputs, (const void *)&port, sizeof(void *),
                               state);
                    note_branch_outputs(io, branch, port->name, state);
                }
            }
        }
    }
}

void pb_onnx_states_prepare(pb_onnx_io *io) {
    pb_map counts = {0};
    PB_EACH (state, io->states) {
        set(io, &counts, state->setting->value, get(&counts, state->setting->value) + 1);
    }
    for (int32_t i = 0; i < io->states.count; i++) {
        const char *output = io->states.items[i].setting->value;
        if (get(&counts, output) == 1) {
            note_branch_outputs(io, io->model, output, i);
        }
    }
    io->importer->io = io;
}

pb_onnx_value pb_onnx_leave_graph(const pb_onnx_importer *importer, const pb_onnx_port *output,
                                  pb_onnx_value value) {
    const pb_onnx_io *io = importer->io;
    int64_t state =
        io ? pb_map_get(&io->branch_outputs, (const void *)&output, sizeof(void *), -1) : -1;
    if (state < 0 || value.kind != PB_ONNX_TENSOR) {
        return value;
    }
    change made = change_to(io->graph, &io->states.items[state], value.tensor);
    pb_value parts[] = {made.added, pb_size_value(io->graph, made.kept, PB_I64)};
    return (pb_onnx_value){
        .kind = PB_ONNX_SEQUENCE,
        .elements = pb_duplicate(io->arena, parts, PB_COUNT(parts), sizeof *parts),
        .length = PB_COUNT(parts),
    };
}

/* The first of an If's results that both branches make as they make this one. */
static pb_value first_equal_result(pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    if (node->kind != PB_NODE_RESULT) {
        return value;
    }
    const pb_node *control = pb_node_at(graph, node->inputs[0]);
    const pb_value *then_results = control->inputs + 1;
    const pb_value *else_results = then_results + pb_control_result_count(control);
    int32_t first = 0;
    while (then_results[first] != then_results[node->position] ||
           else_results[first] != else_results[node->position]) {
        first++;
    }
    return pb_node_result(graph, node->inputs[0], first);
}

/* All of a decoder's caches keep equally many elements, so that number is read once. */
static change change_from(pb_graph *graph, const pb_onnx_state *state, pb_onnx_value next) {
    if (next.kind == PB_ONNX_TENSOR) {
        return change_to(graph, state, next.tensor);
    }
    if (next.length != 2 || rank_of(graph, next.elements[0]) != rank_of(graph, state->current)) {
        pb_setting_fail(state->setting, "the output is not a tensor");
    }
    if (!state->length) {
        return (change){next.elements[0], fixed(graph, 0)};
    }
    pb_value kept = first_equal_result(graph, next.elements[1]);
    pb_index all = extent_of(graph, state->current, state->growing_axis);
    return (change){next.elements[0], pb_onnx_read_size(graph, kept, all)};
}

/* ---- Assigning ---- */

static void assign_length(pb_onnx_io *io, const pb_onnx_state *state, change made) {
    pb_graph *graph = io->graph;
    const char *name = pb_node_at(graph, state->length)->name;
    int32_t axis = state->growing_axis;
    pb_index length = pb_index_add(graph->indices, made.kept, extent_of(graph, made.added, axis));
    if (!get(&io->next_lengths, name)) {
        set(io, &io->next_lengths, name, length);
        pb_add_assignment(graph, state->length, pb_size_value(graph, length, PB_I64));
    }
    if (!pb_assume_equal(graph, length, get(&io->next_lengths, name))) {
        pb_setting_fail(state->setting, "its dimension '%s' becomes %s, but another state's %s",
                        name, index_text(graph, length),
                        index_text(graph, get(&io->next_lengths, name)));
    }
    make_room(graph, state, length);
}

/* The whole variable, after the change. */
static pb_value changed(pb_graph *graph, const pb_onnx_state *state, change made) {
    if (!state->length && pb_tuple_equal(&pb_node_at(graph, made.added)->shape,
                                         &pb_node_at(graph, state->variable)->shape)) {
        return made.added;
    }
    pb_value whole =
        is_fixed_at(graph, made.kept, 0) ? written_in_room(graph, state, made.added) : PB_NONE;
    if (whole) {
        return whole;
    }
    int32_t axis = axis_of(state);
    pb_value rows = pb_move_axis(graph, made.added, axis, 0);
    pb_tuple count = TUPLE(extent_of(graph, rows, 0));
    pb_value places = indexed(
        graph, count, pb_index_add(graph->indices, made.kept, coordinates(graph, count).at[0]));
    pb_value written = pb_node_scatter(
        graph, PB_COPY, pb_move_axis(graph, state->variable, axis, 0), rows, &places, 1);
    return pb_move_axis(graph, written, 0, axis);
}

/* A variable is written in place only after the run's last size, so all room is made first. */
void pb_onnx_states_assign(pb_onnx_io *io, const pb_onnx_value *outputs) {
    pb_graph *graph = io->graph;
    change *changes = PB_NEW(io->arena, change, io->states.count);
    for (int32_t i = 0; i < io->states.count; i++) {
        const pb_onnx_state *state = &io->states.items[i];
        graph->origin = state->setting->value;
        changes[i] = change_from(graph, state, outputs[state->output]);
        if (state->length) {
            assign_length(io, state, changes[i]);
        }
    }
    for (int32_t i = 0; i < io->states.count; i++) {
        const pb_onnx_state *state = &io->states.items[i];
        graph->origin = state->setting->value;
        pb_add_assignment(graph, state->variable, changed(graph, state, changes[i]));
    }
}
