/* The sequence and optional ops. stack.c has the two forms that a sequence takes. */
#include <inttypes.h>

#include "graph/known_values.h"
#include "import/onnx/importer.h"

enum {
    LONGEST_LIST = 4096,  /* a split into more equal parts than this stays one tensor */
    MOST_READ_SIZES = 16, /* and so does one into more parts than this, whose sizes are data */
};

static pb_onnx_value list_of(const pb_value *elements, int32_t length) {
    return (pb_onnx_value){.kind = PB_ONNX_SEQUENCE, .elements = elements, .length = length};
}

static pb_onnx_value stack_of(pb_value tensor) {
    return (pb_onnx_value){.kind = PB_ONNX_SEQUENCE, .tensor = tensor};
}

static pb_index length_of(pb_graph *graph, pb_onnx_value sequence) {
    return sequence.tensor ? extent_of(graph, sequence.tensor, 0) : fixed(graph, sequence.length);
}

/* A sequence input, as a list. */
static pb_onnx_value list_input(const pb_onnx_call *call, int32_t position) {
    pb_graph *graph = call->graph;
    pb_onnx_value sequence = pb_onnx_sequence_input(call, position);
    int64_t length;
    if (!sequence.tensor) {
        return sequence;
    }
    if (!pb_index_is_constant(graph->indices, length_of(graph, sequence), &length) ||
        length > LONGEST_LIST) {
        pb_graph_fail(
            graph, PB_UNSUPPORTED, "%s needs a sequence of a fixed length of at most %d, not %s",
            call->node->op_type, LONGEST_LIST, index_text(graph, length_of(graph, sequence)));
    }
    pb_value *elements = PB_NEW(graph->arena, pb_value, length);
    for (int64_t i = 0; i < length; i++) {
        elements[i] =
            pb_onnx_stack_element(graph, sequence, pb_size_value(graph, fixed(graph, i), PB_I64));
    }
    return list_of(elements, (int32_t)length);
}

/* Whether the sequence is a list, and the position that an input gives in it is a constant. */
static bool is_at_known_place(const pb_onnx_call *call, int32_t input) {
    return !pb_onnx_sequence_input(call, 0).tensor &&
           (pb_onnx_input(call, input).kind == PB_ONNX_NOTHING ||
            pb_onnx_is_constant(call, pb_onnx_tensor_input(call, input), NULL));
}

/* Such a position from 0 to `last`, which is also the default. A negative one counts from the end.
 */
static int32_t position_input(const pb_onnx_call *call, int32_t input, int32_t length,
                              int32_t last) {
    int64_t position = last;
    if (pb_onnx_input(call, input).kind != PB_ONNX_NOTHING) {
        pb_onnx_is_constant(call, pb_onnx_tensor_input(call, input), &position);
    }
    PB_REQUIRE(call->graph, position >= -length && position <= last,
               "position %" PRId64 " is out of range for a sequence of %d", position, length);
    return (int32_t)(position < 0 ? position + length : position);
}

/* The same for any position, as a scalar. `count` positions are valid. */
static pb_value position_value(const pb_onnx_call *call, int32_t input, pb_index length,
                               pb_index count) {
    pb_graph *graph = call->graph;
    pb_value position = last_position(graph, count, PB_I64);
    if (pb_onnx_input(call, input).kind != PB_ONNX_NOTHING) {
        position =
            cast(graph, reshape(graph, pb_onnx_tensor_input(call, input), (pb_tuple){0}), PB_I64);
        position = choose(graph, is_negative(graph, position),
                          add(graph, position, pb_size_value(graph, length, PB_I64)), position);
    }
    pb_onnx_require(graph, pb_is_within(graph, position, count),
                    "the position is out of range for the sequence");
    return position;
}

static void sequence_empty(const pb_onnx_call *call) {
    call->outputs[0] = list_of(NULL, 0);
}

static void sequence_construct(const pb_onnx_call *call) {
    pb_value *elements = PB_NEW(call->graph->arena, pb_value, call->input_count);
    for (int32_t i = 0; i < call->input_count; i++) {
        elements[i] = pb_onnx_tensor_input(call, i);
    }
    call->outputs[0] = list_of(elements, call->input_count);
}

/* The new element is put last, and then moved. */
static pb_onnx_value insert_into_stack(const pb_onnx_call *call, pb_value inserted) {
    pb_graph *graph = call->graph;
    pb_onnx_value before = pb_onnx_sequence_input(call, 0);
    pb_onnx_value after = pb_onnx_stack_join(graph, before, list_of(&inserted, 1));
    if (pb_onnx_input(call, 2).kind == PB_ONNX_NOTHING) {
        return after;
    }
    pb_index count = length_of(graph, after);
    pb_value place = position_value(call, 2, length_of(graph, before), count);
    pb_value own = positions(graph, TUPLE(count), 0);
    pb_value others = subtract(graph, own, cast(graph, less(graph, place, own), PB_I64));
    return pb_onnx_stack_take(
        graph, after,
        choose(graph, equal(graph, own, place), last_position(graph, count, PB_I64), others));
}

static void sequence_insert(const pb_onnx_call *call) {
    pb_value inserted = pb_onnx_tensor_input(call, 1);
    if (!is_at_known_place(call, 2)) {
        call->outputs[0] = insert_into_stack(call, inserted);
        return;
    }
    pb_onnx_value list = call->inputs[0];
    int32_t position = position_input(call, 2, list.length, list.length);
    pb_value *elements = PB_NEW(call->graph->arena, pb_value, list.length + 1);
    for (int32_t i = 0; i < list.length; i++) {
        elements[i + (i >= position)] = list.elements[i];
    }
    elements[position] = inserted;
    call->outputs[0] = list_of(elements, list.length + 1);
}

static pb_onnx_value erase_from_stack(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_onnx_value stack = pb_onnx_as_stack(graph, call->inputs[0]);
    pb_index length = length_of(graph, stack);
    pb_value place = position_value(call, 1, length, length);
    pb_index count = at_least_zero(graph, pb_index_plus(graph->indices, length, -1));
    pb_value own = positions(graph, TUPLE(count), 0);
    return pb_onnx_stack_take(graph, stack,
                              add(graph, own, cast(graph, at_most(graph, place, own), PB_I64)));
}

static void sequence_erase(const pb_onnx_call *call) {
    if (!is_at_known_place(call, 1)) {
        call->outputs[0] = erase_from_stack(call);
        return;
    }
    pb_onnx_value list = call->inputs[0];
    int32_t position = position_input(call, 1, list.length, list.length - 1);
    pb_value *elements = PB_NEW(call->graph->arena, pb_value, list.length - 1);
    for (int32_t i = 0; i < list.length - 1; i++) {
        elements[i] = list.elements[i + (i >= position)];
    }
    call->outputs[0] = list_of(elements, list.length - 1);
}

static void sequence_at(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_onnx_value sequence = pb_onnx_sequence_input(call, 0);
    pb_value position = reshape(graph, pb_onnx_tensor_input(call, 1), (pb_tuple){0});
    call->outputs[0] = pb_onnx_value_of(
        is_at_known_place(call, 1)
            ? sequence.elements[position_input(call, 1, sequence.length, sequence.length - 1)]
            : pb_onnx_stack_element(graph, pb_onnx_as_stack(graph, sequence), position));
}

static void sequence_length(const pb_onnx_call *call) {
    pb_index length = length_of(call->graph, pb_onnx_sequence_input(call, 0));
    call->outputs[0] = pb_onnx_value_of(pb_size_value(call->graph, length, PB_I64));
}

/* Inputs that are tensors go whole to every application of the body. */
static void sequence_map(const pb_onnx_call *call) {
    pb_arena *arena = call->graph->arena;
    const pb_onnx_graph *body = pb_onnx_subgraph(call, "body");
    int32_t length = list_input(call, 0).length;
    PB_REQUIRE(call->graph,
               body->inputs.count == call->input_count && body->outputs.count == call->output_count,
               "the body's inputs and outputs are not the node's");
    pb_onnx_value *inputs =
        pb_duplicate(arena, call->inputs, (size_t)call->input_count, sizeof *inputs);
    for (int32_t i = 0; i < call->input_count; i++) {
        inputs[i] = inputs[i].kind == PB_ONNX_SEQUENCE ? list_input(call, i) : inputs[i];
        if (inputs[i].kind == PB_ONNX_SEQUENCE && inputs[i].length != length) {
            pb_graph_fail(call->graph, PB_INVALID, "the sequences have %d and %d elements", length,
                          inputs[i].length);
        }
    }
    pb_value *mapped = PB_NEW(arena, pb_value, (int64_t)call->output_count * length);
    pb_onnx_value *arguments = PB_NEW(arena, pb_onnx_value, call->input_count);
    for (int32_t element = 0; element < length; element++) {
        for (int32_t i = 0; i < call->input_count; i++) {
            bool is_list = inputs[i].kind == PB_ONNX_SEQUENCE;
            arguments[i] = is_list ? pb_onnx_value_of(inputs[i].elements[element]) : inputs[i];
        }
        const pb_onnx_value *results = pb_onnx_translate_subgraph(call, body, arguments);
        for (int32_t i = 0; i < call->output_count; i++) {
            mapped[(int64_t)i * length + element] = pb_onnx_require_tensor(call, results[i]);
        }
    }
    for (int32_t i = 0; i < call->output_count; i++) {
        call->outputs[i] = list_of(mapped + (int64_t)i * length, length);
    }
}

/* `parts` is a stack whose element i holds only the first lengths[i] positions of `axis`. */
static pb_onnx_value ragged_along(pb_graph *graph, pb_value parts, int32_t axis, pb_value lengths) {
    pb_onnx_value stack = stack_of(parts);
    pb_value whole = pb_onnx_stack_shapes(graph, stack);
    pb_value column = positions(graph, shape_of(graph, whole), 1);
    stack.shapes = choose(graph, equal(graph, column, number(graph, column, axis)),
                          unsqueezed(graph, lengths, 1), whole);
    stack.ragged_axes = axis_bit(axis);
    return stack;
}

/* Into parts of one size; the last may be smaller. */
static pb_onnx_value split_evenly(pb_graph *graph, pb_value tensor, int32_t axis, pb_index size) {
    pb_index_pool *pool = graph->indices;
    pb_tuple shape = shape_of(graph, tensor);
    pb_index extent = shape.at[axis];
    pb_index count =
        pb_index_div(pool, pb_index_plus(pool, pb_index_add(pool, extent, size), -1), size);
    int64_t length;
    if (pb_index_is_constant(pool, count, &length) && length <= LONGEST_LIST) {
        pb_value *parts = PB_NEW(graph->arena, pb_value, length);
        for (int64_t i = 0; i < length; i++) {
            pb_index first = pb_index_times(pool, size, i);
            pb_index part = i < length - 1 ? size : pb_index_sub(pool, extent, first);
            parts[i] = pb_node_slice(graph, tensor, axis, first, part);
        }
        return list_of(parts, (int32_t)length);
    }
    shape.at[axis] = size;
    pb_tuple stacked = joined(graph, TUPLE(count), shape);
    pb_tuple at = coordinates(graph, stacked);
    pb_index first = pb_index_mul(pool, at.at[0], size);
    at = replaced(rest(at, 1), axis, pb_index_add(pool, first, at.at[1 + axis]));
    if (pb_index_mul(pool, count, size) == extent) {
        return stack_of(view(graph, tensor, stacked, at));
    }
    pb_index held = pb_index_min(pool, size, pb_index_sub(pool, extent, first));
    return ragged_along(graph, pb_padded_view(graph, tensor, stacked, at, 0), axis,
                        indexed(graph, TUPLE(count), held));
}

static pb_onnx_value split_into_list(pb_graph *graph, pb_value tensor, int32_t axis, pb_value sizes,
                                     int32_t count) {
    pb_index *read = PB_NEW(graph->arena, pb_index, count);
    if (!pb_known_indices(graph, sizes)) {
        for (int32_t i = 0; i < count; i++) {
            read[i] = pb_onnx_read_size(graph, pb_pick(graph, sizes, 0, fixed(graph, i)),
                                        extent_of(graph, tensor, axis));
        }
        sizes = pb_sizes_value(graph, read, count);
    }
    pb_value *parts = PB_NEW(graph->arena, pb_value, count);
    pb_op_apply(graph, pb_op_find("split"), (pb_value[]){tensor, sizes}, 2,
                pb_attributes_parse(graph, pb_format(graph->arena, "axis=%d", axis)), parts, count);
    return list_of(parts, count);
}

/* Each part is gathered with as many positions as the longest has. */
static pb_onnx_value split_into_stack(pb_graph *graph, pb_value tensor, int32_t axis,
                                      pb_value sizes) {
    pb_index extent = extent_of(graph, tensor, axis);
    pb_value zero = number(graph, sizes, 0);
    pb_value total = reduce(graph, PB_ADD, sizes, axis_bit(0));
    pb_onnx_require(graph,
                    both(graph, reduce(graph, PB_AND, at_most(graph, zero, sizes), axis_bit(0)),
                         equal(graph, total, pb_size_value(graph, extent, PB_I64))),
                    "the sizes of the parts must not be negative, and must add up to the axis");
    pb_value longest = maximum(graph, reduce(graph, PB_MAX, sizes, axis_bit(0)), zero);
    pb_index room = pb_add_size(graph, longest, extent);
    pb_value starts = subtract(graph, pb_node_scan(graph, PB_ADD, sizes, 0), sizes);
    pb_value places = add(graph, unsqueezed(graph, starts, 1), positions(graph, TUPLE(room), 0));
    pb_value parts =
        pb_take(graph, tensor, minimum(graph, places, last_position(graph, extent, PB_I64)), axis);
    return ragged_along(graph, pb_move_axis(graph, parts, axis, 0), axis, sizes);
}

static pb_onnx_value split_by_sizes(pb_graph *graph, pb_value tensor, int32_t axis,
                                    pb_value sizes) {
    PB_REQUIRE(graph, rank_of(graph, sizes) == 1 && pb_type_is(type_of(graph, sizes), PB_INTEGER),
               "the sizes of a split must be a vector of integers, not %s",
               pb_value_format(graph, sizes));
    pb_index parts = extent_of(graph, sizes, 0);
    pb_bits bits = 0;
    if (pb_node_is_splat(graph, sizes, &bits) && bits == 1) { /* as PyTorch writes unbind */
        pb_same_size(graph, parts, extent_of(graph, tensor, axis),
                     "the sum of the parts and the size of the axis");
        return split_evenly(graph, tensor, axis, fixed(graph, 1));
    }
    int64_t count = 0;
    bool is_list = pb_index_is_constant(graph->indices, parts, &count) &&
                   count <= (pb_known_indices(graph, sizes) ? LONGEST_LIST : MOST_READ_SIZES);
    return is_list ? split_into_list(graph, tensor, axis, sizes, (int32_t)count)
                   : split_into_stack(graph, tensor, axis, cast(graph, sizes, PB_I64));
}

static void split_to_sequence(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    pb_value tensor = pb_onnx_tensor_input(call, 0);
    int32_t rank = rank_of(graph, tensor);
    int32_t axis = pb_resolve_axis(call->graph, pb_onnx_integer(call, "axis", 0, 0), rank);
    if (pb_onnx_input(call, 1).kind == PB_ONNX_NOTHING) {
        call->outputs[0] = pb_onnx_integer(call, "keepdims", 0, 1)
                               ? split_evenly(graph, tensor, axis, fixed(graph, 1))
                               : stack_of(pb_move_axis(graph, tensor, axis, 0));
        return;
    }
    pb_value split = pb_onnx_tensor_input(call, 1);
    if (rank_of(graph, split) > 0) {
        call->outputs[0] = split_by_sizes(graph, tensor, axis, split);
        return;
    }
    pb_index size = pb_onnx_known_scalar(call, split);
    pb_index most = pb_index_max(pool, extent_of(graph, tensor, axis), fixed(graph, 1));
    if (!size) {
        pb_value given = cast(graph, split, PB_I64);
        size = pb_onnx_read_size(graph, minimum(graph, given, pb_size_value(graph, most, PB_I64)),
                                 most);
    }
    size = pb_nonnegative_size(graph, pb_index_plus(pool, size, -1),
                               "the size of a split must be positive");
    call->outputs[0] = split_evenly(graph, tensor, axis, pb_index_plus(pool, size, 1));
}

static void concat_from_sequence(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_onnx_value sequence = pb_onnx_sequence_input(call, 0);
    int64_t axis = pb_onnx_integer(call, "axis", 0, 0);
    pb_value result;
    if (pb_onnx_integer(call, "new_axis", 0, 0)) {
        pb_value rows = pb_onnx_stacked_evenly(graph, sequence);
        result = pb_move_axis(graph, rows, 0, pb_resolve_axis(graph, axis, rank_of(graph, rows)));
    } else if (sequence.length > 0) {
        result = pb_op_apply_named(graph, "concat", pb_format(graph->arena, "axis=%" PRId64, axis),
                                   sequence.elements, sequence.length);
    } else {
        pb_onnx_value stack = pb_onnx_as_stack(graph, sequence);
        result = pb_onnx_stack_concatenate(
            graph, stack, pb_resolve_axis(graph, axis, rank_of(graph, stack.tensor) - 1));
    }
    call->outputs[0] = pb_onnx_value_of(result);
}

static void optional_has_element(const pb_onnx_call *call) {
    bool has_element = pb_onnx_input(call, 0).kind != PB_ONNX_NOTHING;
    call->outputs[0] = pb_onnx_value_of(pb_real_literal(call->graph, PB_BOOL, has_element));
}

static void optional_get_element(const pb_onnx_call *call) {
    call->outputs[0] = pb_onnx_input(call, 0);
    PB_REQUIRE(call->graph, call->outputs[0].kind != PB_ONNX_NOTHING,
               "the optional has no element");
}

/* The type that SequenceEmpty names is that of elements that are not there. */
const pb_onnx_rule pb_onnx_sequence_rules[] = {
    {"ConcatFromSequence", concat_from_sequence, 1, 1, "axis new_axis"},
    {"OptionalGetElement", optional_get_element, 1, 1, ""},
    {"OptionalHasElement", optional_has_element, 1, 1, ""},
    {"SequenceAt", sequence_at, 2, 1, ""},
    {"SequenceConstruct", sequence_construct, PB_ONNX_MANY, 1, ""},
    {"SequenceEmpty", sequence_empty, 0, 1, "dtype"},
    {"SequenceErase", sequence_erase, 2, 1, ""},
    {"SequenceInsert", sequence_insert, 3, 1, ""},
    {"SequenceLength", sequence_length, 1, 1, ""},
    {"SequenceMap", sequence_map, PB_ONNX_MANY, PB_ONNX_MANY, "body"},
    {"SplitToSequence", split_to_sequence, 2, 1, "axis keepdims"},
    {0},
};
