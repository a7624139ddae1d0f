/* Sequences and optionals, which leave no trace in the graph but views and concatenations.
 *
 * A sequence is a list of values where its length is a constant, and its elements may then differ
 * in shape. Otherwise it is one tensor whose first axis counts the elements. */
#include <inttypes.h>

#include "import/onnx/importer.h"

/* A split into more equal parts than this stays one tensor. */
enum {
    LONGEST_LIST = 4096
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

static pb_value concatenate(pb_graph *graph, const pb_value *parts, int32_t count, int64_t axis) {
    const char *attributes = pb_format(graph->arena, "axis=%" PRId64, axis);
    return pb_op_apply_named(graph, "concat", attributes, parts, count);
}

pb_value pb_onnx_sequence_stack(pb_graph *graph, pb_onnx_value sequence) {
    if (sequence.tensor) {
        return sequence.tensor;
    }
    PB_REQUIRE(graph, sequence.length != 0, "the sequence is empty");
    pb_value *rows = PB_NEW(graph->arena, pb_value, sequence.length);
    for (int32_t i = 0; i < sequence.length; i++) {
        rows[i] = unsqueezed(graph, sequence.elements[i], 0);
    }
    return concatenate(graph, rows, sequence.length, 0);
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
        elements[i] = pb_pick(graph, sequence.tensor, 0, fixed(graph, i));
    }
    return list_of(elements, (int32_t)length);
}

/* A position from 0 to `last`, which is also the default. A negative one counts from the end. */
static int32_t position_input(const pb_onnx_call *call, int32_t input, int32_t length,
                              int32_t last) {
    int64_t position = last;
    if (pb_onnx_input(call, input).kind != PB_ONNX_NOTHING &&
        !pb_onnx_is_constant(call, pb_onnx_tensor_input(call, input), &position)) {
        pb_graph_fail(call->graph, PB_UNSUPPORTED, "%s needs a constant position",
                      call->node->op_type);
    }
    PB_REQUIRE(call->graph, position >= -length && position <= last,
               "position %" PRId64 " is out of range for a sequence of %d", position, length);
    return (int32_t)(position < 0 ? position + length : position);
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

static void sequence_insert(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value stacked = pb_onnx_sequence_input(call, 0).tensor;
    pb_value inserted = pb_onnx_tensor_input(call, 1);
    if (stacked && pb_onnx_input(call, 2).kind == PB_ONNX_NOTHING) {
        pb_value parts[] = {stacked, unsqueezed(graph, inserted, 0)};
        call->outputs[0] = stack_of(concatenate(graph, parts, 2, 0));
        return;
    }
    pb_onnx_value list = list_input(call, 0);
    int32_t position = position_input(call, 2, list.length, list.length);
    pb_value *elements = PB_NEW(graph->arena, pb_value, list.length + 1);
    for (int32_t i = 0; i < list.length; i++) {
        elements[i + (i >= position)] = list.elements[i];
    }
    elements[position] = inserted;
    call->outputs[0] = list_of(elements, list.length + 1);
}

static void sequence_erase(const pb_onnx_call *call) {
    pb_onnx_value list = list_input(call, 0);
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
    int64_t constant;
    pb_value element;
    if (pb_onnx_is_constant(call, pb_onnx_tensor_input(call, 1), &constant) && !sequence.tensor) {
        element = sequence.elements[position_input(call, 1, sequence.length, sequence.length - 1)];
    } else {
        pb_value position = reshape(graph, pb_onnx_tensor_input(call, 1), (pb_tuple){0});
        element =
            PB_APPLY(graph, "gather", NULL, pb_onnx_sequence_stack(graph, sequence), position);
    }
    call->outputs[0] = pb_onnx_value_of(element);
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

/* Into parts of the sizes in the second input. */
static pb_onnx_value split_by_sizes(const pb_onnx_call *call, pb_value tensor, int32_t axis) {
    pb_graph *graph = call->graph;
    pb_value inputs[] = {tensor, pb_onnx_tensor_input(call, 1)};
    int64_t count;
    if (!pb_index_is_constant(graph->indices, extent_of(graph, inputs[1], 0), &count) ||
        count > LONGEST_LIST) {
        pb_graph_fail(graph, PB_UNSUPPORTED, "a split needs a fixed number of sizes, at most %d",
                      LONGEST_LIST);
    }
    pb_value *parts = PB_NEW(graph->arena, pb_value, count);
    pb_op_apply(graph, pb_op_find("split"), inputs, 2,
                pb_attributes_parse(graph, pb_format(graph->arena, "axis=%d", axis)), parts,
                (int32_t)count);
    return list_of(parts, (int32_t)count);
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
    pb_index remainder = pb_index_mod(pool, extent, size);
    if (!pb_assume(graph, pb_index_times(pool, remainder, -1),
                   "the parts of a split must be equal")) {
        pb_graph_fail(graph, PB_UNSUPPORTED, "a split into so many parts must make them equal");
    }
    shape.at[axis] = size;
    pb_tuple stacked = joined(graph, TUPLE(count), shape);
    pb_tuple at = coordinates(graph, stacked);
    pb_index position = pb_index_add(pool, pb_index_mul(pool, at.at[0], size), at.at[1 + axis]);
    return stack_of(view(graph, tensor, stacked, replaced(rest(at, 1), axis, position)));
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
        call->outputs[0] = split_by_sizes(call, tensor, axis);
        return;
    }
    pb_index size = pb_onnx_known_scalar(call, split);
    if (!size || !pb_index_proves_nonnegative(pool, size) || is_fixed_at(graph, size, 0)) {
        pb_graph_fail(graph, size ? PB_INVALID : PB_UNSUPPORTED,
                      "the size of a split must be positive, and known before a run");
    }
    call->outputs[0] = split_evenly(graph, tensor, axis, size);
}

static void concat_from_sequence(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_onnx_value sequence = pb_onnx_sequence_input(call, 0);
    int64_t given_axis = pb_onnx_integer(call, "axis", 0, 0);
    bool adds_axis = pb_onnx_integer(call, "new_axis", 0, 0);
    if (!adds_axis && sequence.length > 0) {
        call->outputs[0] =
            pb_onnx_value_of(concatenate(graph, sequence.elements, sequence.length, given_axis));
        return;
    }
    pb_value stacked = pb_onnx_sequence_stack(graph, sequence);
    pb_tuple shape = shape_of(graph, stacked);
    int32_t axis = pb_resolve_axis(graph, given_axis, shape.rank - !adds_axis);
    pb_value result = pb_move_axis(graph, stacked, 0, axis);
    if (!adds_axis) {
        pb_tuple merged = rest(shape, 1);
        merged.at[axis] = pb_index_mul(graph->indices, shape.at[0], merged.at[axis]);
        result = reshape(graph, result, merged);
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
