/* Sequences that are not lists.
 *
 * A list is free: its elements are values of their own. But if a run decides a sequence's length,
 * or which element it takes, the sequence is a stack: one tensor, whose first axis counts the
 * elements. If those differ in shape the stack is ragged. Each is then padded to the largest, and a
 * table holds their shapes. */
#include "import/onnx/importer.h"
#include "ops/shape/data_dependent.h"

static pb_tuple room_of(const pb_graph *graph, pb_onnx_value stack) {
    return rest(shape_of(graph, stack.tensor), 1);
}

pb_value pb_onnx_stack_shapes(pb_graph *graph, pb_onnx_value stack) {
    if (stack.shapes) {
        return stack.shapes;
    }
    pb_tuple room = room_of(graph, stack);
    return pb_stretch(graph, pb_sizes_value(graph, room.at, room.rank),
                      TUPLE(extent_of(graph, stack.tensor, 0), fixed(graph, room.rank)));
}

static pb_onnx_value stack_of_one(pb_graph *graph, pb_value element) {
    return (pb_onnx_value){.kind = PB_ONNX_SEQUENCE, .tensor = unsqueezed(graph, element, 0)};
}

uint32_t pb_onnx_differing_axes(pb_graph *graph, pb_onnx_value a, pb_onnx_value b) {
    pb_tuple rooms[] = {room_of(graph, a), room_of(graph, b)};
    if (rooms[0].rank != rooms[1].rank) {
        pb_graph_fail(
            graph, PB_UNSUPPORTED,
            "a sequence has elements of rank %d and of rank %d; that needs its length and "
            "the positions in it to be constants",
            rooms[0].rank, rooms[1].rank);
    }
    uint32_t axes = a.ragged_axes | b.ragged_axes;
    for (int32_t axis = 0; axis < rooms[0].rank; axis++) {
        axes |= rooms[0].at[axis] != rooms[1].at[axis] ? axis_bit(axis) : 0;
    }
    return axes;
}

static pb_onnx_value join_stacks(pb_graph *graph, const pb_onnx_value *stacks, int32_t count) {
    pb_onnx_value whole = {.kind = PB_ONNX_SEQUENCE};
    pb_tuple room = room_of(graph, stacks[0]);
    for (int32_t i = 0; i < count; i++) {
        whole.ragged_axes |= pb_onnx_differing_axes(graph, stacks[0], stacks[i]);
        for (int32_t axis = 0; axis < room.rank; axis++) {
            room.at[axis] =
                pb_index_max(graph->indices, room.at[axis], room_of(graph, stacks[i]).at[axis]);
        }
    }
    pb_value *parts = PB_NEW(graph->arena, pb_value, count);
    for (int32_t i = 0; i < count; i++) {
        pb_tuple length = TUPLE(extent_of(graph, stacks[i].tensor, 0));
        parts[i] = fitted(graph, stacks[i].tensor, joined(graph, length, room));
    }
    whole.tensor = pb_op_apply_named(graph, "concat", "axis=0", parts, count);
    for (int32_t i = 0; whole.ragged_axes && i < count; i++) {
        parts[i] = pb_onnx_stack_shapes(graph, stacks[i]);
    }
    whole.shapes = whole.ragged_axes ? pb_node_concat(graph, parts, count, 0) : PB_NONE;
    return whole;
}

pb_onnx_value pb_onnx_as_stack(pb_graph *graph, pb_onnx_value sequence) {
    if (sequence.tensor) {
        return sequence;
    }
    PB_REQUIRE(graph, sequence.length != 0, "the sequence is empty");
    pb_onnx_value *rows = PB_NEW(graph->arena, pb_onnx_value, sequence.length);
    for (int32_t i = 0; i < sequence.length; i++) {
        rows[i] = stack_of_one(graph, sequence.elements[i]);
    }
    return join_stacks(graph, rows, sequence.length);
}

pb_onnx_value pb_onnx_empty_stack(pb_graph *graph, pb_onnx_value like, int32_t symbol_count) {
    pb_tuple shape = replaced(shape_of(graph, like.tensor), 0, fixed(graph, 0));
    for (int32_t axis = 1; axis < shape.rank; axis++) {
        if (!pb_onnx_is_set_before(graph, shape.at[axis], symbol_count)) {
            shape.at[axis] = fixed(graph, 0);
        }
    }
    return (pb_onnx_value){.kind = PB_ONNX_SEQUENCE,
                           .tensor = filled(graph, type_of(graph, like.tensor), shape, 0)};
}

pb_onnx_value pb_onnx_stack_join(pb_graph *graph, pb_onnx_value first, pb_onnx_value second) {
    second = pb_onnx_as_stack(graph, second);
    if (first.tensor ? is_fixed_at(graph, extent_of(graph, first.tensor, 0), 0)
                     : first.length == 0) {
        return second;
    }
    return join_stacks(graph, (pb_onnx_value[]){pb_onnx_as_stack(graph, first), second}, 2);
}

pb_onnx_value pb_onnx_stack_take(pb_graph *graph, pb_onnx_value stack, pb_value places) {
    stack.tensor = pb_take(graph, stack.tensor, places, 0);
    stack.shapes = stack.shapes ? pb_take(graph, stack.shapes, places, 0) : PB_NONE;
    return stack;
}

pb_value pb_onnx_stack_element(pb_graph *graph, pb_onnx_value stack, pb_value place) {
    pb_value element = PB_APPLY(graph, "gather", NULL, stack.tensor, place);
    pb_tuple shape = shape_of(graph, element);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (has_axis(stack.ragged_axes, axis)) {
            pb_value sizes = pb_pick(graph, stack.shapes, 1, fixed(graph, axis));
            shape.at[axis] =
                pb_onnx_read_size(graph, pb_take(graph, sizes, place, 0), shape.at[axis]);
        }
    }
    return view(graph, element, shape, coordinates(graph, shape));
}

/* The stack's tensor without its padding along these axes, on which the elements must agree. */
static pb_value evened(pb_graph *graph, pb_onnx_value stack, uint32_t axes) {
    pb_tuple shape = shape_of(graph, stack.tensor);
    for (int32_t axis = 0; axis < shape.rank - 1; axis++) {
        if (has_axis(stack.ragged_axes & axes, axis)) {
            pb_value sizes = pb_pick(graph, stack.shapes, 1, fixed(graph, axis));
            pb_value size =
                maximum(graph, reduce(graph, PB_MAX, sizes, axis_bit(0)), number(graph, sizes, 0));
            pb_add_check(graph, equal(graph, sizes, size), "the tensors to join differ in shape");
            shape.at[1 + axis] = pb_add_size(graph, size, shape.at[1 + axis]);
        }
    }
    return view(graph, stack.tensor, shape, coordinates(graph, shape));
}

pb_value pb_onnx_stacked_evenly(pb_graph *graph, pb_onnx_value sequence) {
    if (sequence.tensor) {
        return evened(graph, sequence, sequence.ragged_axes);
    }
    PB_REQUIRE(graph, sequence.length != 0, "the sequence is empty");
    pb_value *rows = PB_NEW(graph->arena, pb_value, sequence.length);
    for (int32_t i = 0; i < sequence.length; i++) {
        rows[i] = unsqueezed(graph, sequence.elements[i], 0);
    }
    return pb_op_apply_named(graph, "concat", "axis=0", rows, sequence.length);
}

pb_value pb_onnx_stack_concatenate(pb_graph *graph, pb_onnx_value stack, int32_t axis) {
    pb_value rows = pb_move_axis(graph, evened(graph, stack, ~axis_bit(axis)), 0, axis);
    pb_tuple shape = shape_of(graph, rows);
    pb_tuple slots = part(shape, axis, axis + 2); /* [elements, room] */
    pb_tuple all = TUPLE(volume(graph, slots));
    pb_value padded = reshape(graph, rows, spliced(graph, shape, axis, axis + 2, all));
    if (!has_axis(stack.ragged_axes, axis)) {
        return padded;
    }
    pb_value lengths = pb_node_slice(graph, stack.shapes, 1, fixed(graph, axis), fixed(graph, 1));
    pb_value is_filled = less(graph, positions(graph, slots, 1), lengths);
    return pb_take(graph, padded,
                   pb_true_positions(graph, reshape(graph, is_filled, all), all.at[0]), axis);
}
