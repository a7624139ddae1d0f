/* Sizes that are not known until a run: the frames that a speech model predicts, a shape that the
 * caller passes, arithmetic in floats that no expression can follow.
 *
 * The ops need sizes as expressions, so each becomes a symbol that the run reads from a scalar.
 * Symbols are never negative. So whatever a sign means to an op (an end that counts backwards, a
 * size to infer) is first worked out on the scalars. Entries that are known stay so. */
#include "graph/elements.h"
#include "graph/known_values.h"
#include "import/onnx/importer.h"

enum {
    MOST_SIZES = 4 * PB_MAX_RANK, /* room for two pads an axis, and for the parts of a Split */

    /* What kernels are tuned for, by how many sizes of one tensor are read. */
    TYPICAL_LENGTH = 1024,
    TYPICAL_SIDE = 128,
    TYPICAL_OF_MANY = 8,
};

/* ---- Scalars ---- */

static pb_index known_size(pb_graph *graph, pb_value scalar) {
    const pb_index *known = pb_known_indices(graph, scalar);
    return known ? *known : pb_size_read_from(graph, scalar, PB_NO_INDEX);
}

static pb_value at_least(pb_graph *graph, pb_value scalar, double least) {
    return maximum(graph, scalar, number(graph, scalar, least));
}

bool pb_onnx_is_set_before(pb_graph *graph, pb_index size, int32_t symbol_count) {
    pb_index_pool *pool = graph->indices;
    pb_index_vector symbols = {0};
    pb_index_collect(pool, size, PB_INDEX_SYMBOL, &symbols);
    bool is_set = true;
    PB_EACH (symbol, symbols) {
        is_set &= pb_index_at(pool, *symbol)->number < symbol_count ||
                  pb_index_upper_bound(pool, *symbol) == *symbol;
    }
    return is_set;
}

pb_index pb_onnx_room(const pb_onnx_importer *importer, int64_t typical, pb_index reach) {
    pb_graph *graph = importer->graph;
    return importer->data_bound < PB_UNBOUNDED
               ? pb_index_max(graph->indices, fixed(graph, importer->data_bound),
                              pb_index_upper_bound(graph->indices, reach))
               : pb_add_capacity(graph, NULL, typical);
}

/* The room for one of `count` unknown sizes of the op's result. */
static pb_index room_for(const pb_onnx_table_call *node, int32_t count) {
    pb_graph *graph = node->graph;
    pb_tuple shape = shape_of(graph, input_at(node, 0));
    pb_index longest = fixed(graph, 0);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        longest = pb_index_max(graph->indices, longest, shape.at[axis]);
    }
    int64_t typical = count == 1 ? TYPICAL_LENGTH : count == 2 ? TYPICAL_SIDE : TYPICAL_OF_MANY;
    return pb_onnx_room(node->call->importer, typical, longest);
}

/* The size that a scalar is already known to be, or PB_NO_INDEX. A Range up to n reads max(n, 0),
 * and a shape that holds n should have the same symbol. */
static pb_index earlier_size(pb_graph *graph, pb_value scalar) {
    pb_index size = known_size(graph, scalar);
    pb_index clamped =
        size ? PB_NO_INDEX : pb_size_read_from(graph, at_least(graph, scalar, 0), PB_NO_INDEX);
    if (clamped) {
        pb_add_check(graph, at_most(graph, number(graph, scalar, 0), scalar), "a size is negative");
    }
    return size ? size : clamped;
}

pb_index pb_onnx_read_size(pb_graph *graph, pb_value scalar, pb_index bound) {
    scalar = pb_element_of(graph, cast(graph, scalar, PB_I64), 0);
    pb_index size = earlier_size(graph, scalar);
    return size ? size : pb_add_size(graph, scalar, bound);
}

/* ---- Lists ---- */

typedef struct size_list {
    int32_t count;
    int32_t unknown_count;
    pb_value at[MOST_SIZES]; /* i64 scalars */
} size_list;

/* Empty if the input is absent, or is no short list of numbers. The op reports that. */
static size_list list_at(const pb_onnx_table_call *node, int32_t position) {
    pb_graph *graph = node->graph;
    pb_value input = input_at(node, position);
    size_list list = {0};
    int64_t count = 0;
    if (!input || !pb_index_is_constant(graph->indices, size_of(graph, input), &count) ||
        count > MOST_SIZES ||
        !pb_type_is(type_of(graph, input), count == 1 ? PB_NUMBER : PB_INTEGER)) {
        return list;
    }
    for (; list.count < count; list.count++) {
        list.at[list.count] = pb_element_of(graph, cast(graph, input, PB_I64), list.count);
        list.unknown_count += !known_size(graph, list.at[list.count]);
    }
    return list;
}

static bool needs_reading(const pb_onnx_table_call *node, int32_t position) {
    pb_graph *graph = node->graph;
    pb_value input = input_at(node, position);
    return input && pb_shape_is_static(graph->indices, &pb_node_at(graph, input)->shape) &&
           !is_empty(graph, input) && !pb_known_indices(graph, cast(graph, input, PB_I64));
}

static void set_sizes(pb_onnx_table_call *node, int32_t position, const pb_index *sizes,
                      int32_t count) {
    pb_graph *graph = node->graph;
    if (count > 0) {
        node->inputs.items[position] = reshape(graph, pb_sizes_value(graph, sizes, count),
                                               shape_of(graph, input_at(node, position)));
    }
}

/* `bound` may be PB_NO_INDEX. */
static void read_list(pb_onnx_table_call *node, int32_t position, const size_list *list,
                      pb_index bound) {
    pb_index sizes[MOST_SIZES];
    for (int32_t i = 0; i < list->count; i++) {
        sizes[i] = earlier_size(node->graph, list->at[i]);
        if (!sizes[i]) {
            sizes[i] = pb_add_size(node->graph, list->at[i],
                                   bound ? bound : room_for(node, list->unknown_count));
        }
    }
    set_sizes(node, position, sizes, list->count);
}

void pb_onnx_read_sizes(pb_onnx_table_call *node, int32_t position, pb_index bound) {
    if (input_at(node, 0) && needs_reading(node, position)) {
        size_list list = list_at(node, position);
        read_list(node, position, &list, bound);
    }
}

/* The axis that entry `i` of a list is about, or -1 if the input that names the axes does not
 * say. */
static int32_t axis_of_entry(const pb_onnx_table_call *node, int32_t axes_position, int32_t i) {
    pb_graph *graph = node->graph;
    int64_t axis = i;
    if (is_given(node, axes_position)) {
        size_list axes = list_at(node, axes_position);
        pb_index known = i < axes.count ? known_size(graph, axes.at[i]) : PB_NO_INDEX;
        if (!known || !pb_index_is_constant(graph->indices, known, &axis)) {
            return -1;
        }
    }
    return pb_resolve_axis(graph, axis, rank_of(graph, input_at(node, 0)));
}

/* ---- Ops whose entries may be negative ---- */

void pb_onnx_read_reshape(pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    if (!input_at(node, 0) || !needs_reading(node, 1)) {
        return;
    }
    pb_tuple from = shape_of(graph, input_at(node, 0));
    bool copies_zeros = !pb_onnx_integer(node->call, "allowzero", 0, 0);
    const size_list asked = list_at(node, 1);
    size_list sizes = asked;
    pb_value product = pb_real_literal(graph, PB_I64, 1);
    for (int32_t i = 0; i < sizes.count; i++) {
        if (copies_zeros && i < from.rank) {
            sizes.at[i] = choose(graph, is_zero(graph, sizes.at[i]),
                                 pb_size_value(graph, from.at[i], PB_I64), sizes.at[i]);
        }
        product = multiply(graph, product, unary(graph, PB_ABS, sizes.at[i]));
    }
    pb_value inferred = divide(graph, pb_size_value(graph, volume(graph, from), PB_I64),
                               at_least(graph, product, 1));
    for (int32_t i = 0; i < sizes.count; i++) {
        pb_value is_open = equal(graph, sizes.at[i], number(graph, inferred, -1));
        sizes.at[i] = known_size(graph, asked.at[i])
                          ? asked.at[i]
                          : choose(graph, is_open, inferred, sizes.at[i]);
    }
    read_list(node, 1, &sizes, PB_NO_INDEX);
}

/* An amount is read as what it adds, and what it crops. */
void pb_onnx_read_pads(pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    if (!input_at(node, 0) || !needs_reading(node, 1)) {
        return;
    }
    size_list pads = list_at(node, 1);
    pb_index amounts[MOST_SIZES];
    for (int32_t i = 0; i < pads.count; i++) {
        amounts[i] = known_size(graph, pads.at[i]);
        if (amounts[i]) {
            continue;
        }
        pb_value added = at_least(graph, pads.at[i], 0);
        pb_value cropped = subtract(graph, added, pads.at[i]);
        amounts[i] = pb_onnx_read_size(graph, added, room_for(node, MOST_SIZES));
        amounts[i] = pb_index_sub(graph->indices, amounts[i],
                                  pb_onnx_read_size(graph, cropped, room_for(node, MOST_SIZES)));
    }
    set_sizes(node, 1, amounts, pads.count);
}

/* A slice's start or end as a position from `least` to `most`. */
static pb_value position_within(pb_graph *graph, pb_value given, pb_value size, pb_value least,
                                pb_value most) {
    pb_value position = choose(graph, is_negative(graph, given), add(graph, given, size), given);
    return minimum(graph, maximum(graph, position, least), most);
}

/* x[i : i + 3] has at most 3 elements, wherever it starts. */
static pb_index longest_slice(pb_graph *graph, pb_value start, pb_value end, pb_index size) {
    const pb_node *sum = pb_node_at(graph, end);
    for (int32_t i = 0; pb_node_is_map(sum, PB_ADD) && i < 2; i++) {
        pb_index length =
            sum->inputs[i] == start ? known_size(graph, sum->inputs[!i]) : PB_NO_INDEX;
        if (length && pb_index_proves_less(graph->indices, fixed(graph, 0), length)) {
            return pb_index_min(graph->indices, length, size);
        }
    }
    return size;
}

static pb_value slice_axis(pb_graph *graph, pb_value x, int32_t axis, pb_value start, pb_value end,
                           pb_value step) {
    pb_index_pool *pool = graph->indices;
    pb_index extent = extent_of(graph, x, axis);
    pb_value size = pb_size_value(graph, extent, PB_I64);
    pb_value zero = number(graph, size, 0);
    pb_index stride = known_size(graph, step);
    bool is_forward = stride && pb_index_proves_less(pool, fixed(graph, 0), stride);
    pb_index longest = is_forward ? longest_slice(graph, start, end, extent) : extent;
    pb_onnx_require(graph, unequal(graph, step, zero), "a slice's step is 0");

    /* Backwards, the positions are one lower, and the greatest integer means "all the way". */
    pb_value backwards = is_negative(graph, step);
    pb_value lowered = unary(graph, PB_NEG, cast(graph, backwards, PB_I64));
    pb_value last = add(graph, size, lowered);
    pb_value is_open = both(graph, backwards, pb_onnx_is_greatest(graph, end));
    start = position_within(graph, start, size, zero, last);
    end = choose(graph, is_open, lowered, position_within(graph, end, size, lowered, last));
    pb_value distance = subtract(graph, end, start);
    distance =
        at_least(graph, choose(graph, backwards, unary(graph, PB_NEG, distance), distance), 0);
    pb_value pace = unary(graph, PB_ABS, clamp(graph, step, -0x1p62, 0x1p62));
    pace = at_least(graph, pace, 1);
    pb_value count = divide(graph, plus(graph, add(graph, distance, pace), -1), pace);

    pb_tuple shape = replaced(shape_of(graph, x), axis, pb_onnx_read_size(graph, count, longest));
    if (!is_forward || pb_index_at(pool, stride)->high > INT32_MAX) {
        pb_value offsets = multiply(graph, positions(graph, TUPLE(shape.at[axis]), 0), step);
        return pb_take(graph, x, add(graph, start, offsets), axis);
    }
    pb_tuple at = coordinates(graph, shape);
    at.at[axis] = pb_index_add(pool, pb_onnx_read_size(graph, start, extent),
                               pb_index_mul(pool, at.at[axis], stride));
    return view(graph, x, shape, at);
}

static bool is_constant_step(pb_graph *graph, pb_value step) {
    pb_index known = known_size(graph, step);
    return known && pb_index_is_constant(graph->indices, known, NULL);
}

/* Cuts the axes whose bounds are unknown, and leaves the op the others. */
void pb_onnx_read_slice(pb_onnx_table_call *node) {
    enum {
        STARTS = 1,
        ENDS,
        AXES,
        STEPS
    };
    pb_graph *graph = node->graph;
    bool has_steps = is_given(node, STEPS);
    if (!input_at(node, 0) || !(needs_reading(node, STARTS) || needs_reading(node, ENDS) ||
                                (has_steps && !pb_known_data(graph, input_at(node, STEPS))))) {
        return;
    }
    size_list starts = list_at(node, STARTS);
    size_list ends = list_at(node, ENDS);
    size_list steps = list_at(node, STEPS);
    if (ends.count != starts.count || (has_steps && steps.count != starts.count)) {
        return;
    }
    pb_index known[3][MOST_SIZES];
    for (int32_t i = 0; i < starts.count; i++) {
        int32_t axis = axis_of_entry(node, AXES, i);
        if (axis < 0) {
            return;
        }
        pb_value step = has_steps ? steps.at[i] : pb_real_literal(graph, PB_I64, 1);
        known[0][i] = known_size(graph, starts.at[i]);
        known[1][i] = known_size(graph, ends.at[i]);
        known[2][i] = known_size(graph, step);
        if (!known[0][i] || !known[1][i] || !is_constant_step(graph, step)) {
            pb_value *x = &node->inputs.items[0];
            *x = slice_axis(graph, *x, axis, starts.at[i], ends.at[i], step);
            known[0][i] = fixed(graph, 0);
            known[1][i] = extent_of(graph, *x, axis);
            known[2][i] = fixed(graph, 1);
        }
    }
    set_sizes(node, STARTS, known[0], starts.count);
    set_sizes(node, ENDS, known[1], ends.count);
    set_sizes(node, STEPS, known[2], steps.count);
}

/* ---- Range ---- */

/* ONNX Runtime subtracts in the operands' type, and divides in doubles. */
static pb_value range_length(pb_graph *graph, pb_value start, pb_value limit, pb_value step) {
    double known = 0;
    bool is_from_zero = pb_known_scalar(graph, start, &known) && known == 0;
    pb_value distance = is_from_zero ? limit : subtract(graph, limit, start);
    if (pb_type_is(type_of(graph, step), PB_FLOAT) || !pb_known_scalar(graph, step, &known) ||
        known != 1) {
        pb_value steps = divide(graph, cast(graph, distance, PB_F64), cast(graph, step, PB_F64));
        distance = unary(graph, PB_CEIL, steps);
    }
    return at_least(graph, cast(graph, distance, PB_I64), 0);
}

static void apply_op(void *node) {
    pb_onnx_apply_as_is(node);
}

void pb_onnx_range(pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    PB_EACH (input, node->inputs) {
        if (*input && is_fixed_at(graph, size_of(graph, *input), 1)) {
            *input = pb_element_of(graph, *input, 0);
        }
    }
    const pb_error *error = pb_onnx_attempt(graph, apply_op, node);
    if (pb_error_code(error) != PB_UNSUPPORTED) {
        pb_raise_if(graph->arena, pb_error_copy(error));
        return;
    }
    pb_value start = widen(graph, reshape(graph, input_at(node, 0), (pb_tuple){0}));
    pb_value limit = widen(graph, reshape(graph, input_at(node, 1), (pb_tuple){0}));
    pb_value step = widen(graph, reshape(graph, input_at(node, 2), (pb_tuple){0}));
    pb_onnx_require(graph, unequal(graph, step, number(graph, step, 0)), "a range's step is 0");
    pb_index length =
        pb_onnx_read_size(graph, range_length(graph, start, limit, step), room_for(node, 1));
    pb_value steps = cast_like(graph, positions(graph, TUPLE(length), 0), step);
    node->results[0] =
        cast_like(graph, add(graph, start, multiply(graph, steps, step)), input_at(node, 0));
}
