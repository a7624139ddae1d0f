/* Ops that read a shape, or rearrange all of a tensor's elements. Each of the latter is one view.
 */
#include "base/integer.h"
#include "graph/known_values.h"
#include "ops/call.h"

OP(identity) {
    return call->inputs[0];
}

/* The host checks a condition on sizes before any kernel runs. In a body, that would be dropped
 * with an if or a loop whose results go unused, so there it is checked as data. */
OP(require) {
    pb_value condition = pb_call_input(call, 0, PB_BOOLEAN);
    const pb_attribute *given = pb_call_attribute(call, "message");
    PB_REQUIRE(graph, !given || (given->words && given->count == 1),
               "attribute 'message' must be one word, or text in quotes");
    const char *message = given ? given->words[0] : "a required condition is false";
    const pb_index *known =
        rank_of(graph, condition) == 0 ? pb_known_indices(graph, condition) : NULL;
    pb_index margin = known ? pb_index_plus(graph->indices, *known, -1) : PB_NO_INDEX;
    bool is_settled = known && (graph->block == 0 ? pb_assume(graph, margin, message)
                                                  : is_fixed_at(graph, margin, 0));
    if (!is_settled) {
        pb_add_check(graph, condition, message);
    }
    return condition;
}

OP(stop_gradient) {
    return pb_without_gradient(graph, call->inputs[0]);
}

static int32_t clamped_axis(int64_t axis, int32_t rank) {
    return (int32_t)pb_larger(0, pb_smaller(axis < 0 ? axis + rank : axis, rank));
}

OP(shape) {
    pb_tuple shape = shape_of(graph, call->inputs[0]);
    int32_t start = clamped_axis(pb_call_integer(call, "start"), shape.rank);
    int32_t end = pb_call_attribute(call, "end")
                      ? clamped_axis(pb_call_integer(call, "end"), shape.rank)
                      : shape.rank;
    return pb_sizes_value(graph, shape.at + start, end > start ? end - start : 0);
}

OP(size) {
    return pb_size_value(graph, size_of(graph, call->inputs[0]), PB_I64);
}

/* The size of `x` divided by that of `others`. Equal sizes cancel first, which keeps the quotient
 * simple where they are symbolic. */
static pb_index inferred_size(pb_graph *graph, pb_value x, pb_tuple others) {
    pb_tuple shape = shape_of(graph, x);
    for (int32_t i = 0; i < others.rank; i++) {
        for (int32_t axis = 0; axis < shape.rank; axis++) {
            if (shape.at[axis] == others.at[i]) {
                shape.at[axis] = fixed(graph, 1);
                others.at[i] = fixed(graph, 1);
            }
        }
    }
    return pb_index_div(graph->indices, volume(graph, shape), volume(graph, others));
}

OP(reshape) {
    pb_value x = call->inputs[0];
    const pb_tuple asked = pb_call_known_tuple(call, 1);
    const char *refusal =
        pb_format(graph->arena, "cannot reshape %s to %s", pb_value_format(graph, x),
                  pb_tuple_format(graph->indices, &asked));
    pb_tuple shape = asked;
    int32_t inferred = -1;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (is_fixed_at(graph, asked.at[axis], -1)) {
            PB_REQUIRE(graph, inferred < 0, "%s: only one size may be -1", refusal);
            inferred = axis;
        } else if (is_fixed_at(graph, asked.at[axis], 0) && !pb_call_flag(call, "allowzero")) {
            PB_REQUIRE(graph, axis < rank_of(graph, x),
                       "%s: the 0 has no axis to copy; for an empty axis, set allowzero=1",
                       refusal);
            shape.at[axis] = extent_of(graph, x, axis);
        } else {
            shape.at[axis] = pb_nonnegative_size(graph, asked.at[axis], refusal);
        }
    }
    if (inferred >= 0) {
        shape.at[inferred] = inferred_size(graph, x, replaced(shape, inferred, fixed(graph, 1)));
    }
    PB_REQUIRE(graph, pb_assume_equal(graph, size_of(graph, x), volume(graph, shape)),
               "%s: the numbers of elements differ", refusal);
    return reshape(graph, x, shape);
}

OP(flatten) {
    pb_tuple shape = shape_of(graph, call->inputs[0]);
    int32_t axis =
        pb_call_integer(call, "axis") == shape.rank ? shape.rank : pb_call_axis(call, shape.rank);
    pb_index rows = volume(graph, part(shape, 0, axis));
    return reshape(graph, call->inputs[0], TUPLE(rows, volume(graph, rest(shape, axis))));
}

OP(squeeze) {
    pb_value x = call->inputs[0];
    pb_tuple shape = shape_of(graph, x);
    uint32_t axes = pb_call_known_axes(call, 1, shape.rank).mask;
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        if (axes ? has_axis(axes, axis) : is_fixed_at(graph, shape.at[axis], 1)) {
            PB_REQUIRE(graph, pb_assume_equal(graph, shape.at[axis], fixed(graph, 1)),
                       "cannot squeeze axis %d of %s: its size is not 1", axis,
                       pb_value_format(graph, call->inputs[0]));
            x = pb_pick(graph, x, axis, fixed(graph, 0));
        } else if (!axes) {
            pb_assume(graph, pb_differs_from_one(graph, shape.at[axis]),
                      pb_format(graph->arena,
                                "squeeze without axes cannot drop axis %d of %s in only some runs: "
                                "name the axes",
                                axis, pb_value_format(graph, call->inputs[0])));
        }
    }
    return x;
}

OP(unsqueeze) {
    pb_value x = call->inputs[0];
    int32_t rank = rank_of(graph, x) + pb_call_known(call, 1).count;
    return pb_unsqueeze(graph, x, pb_call_known_axes(call, 1, rank).mask);
}

OP(transpose) {
    pb_value x = call->inputs[0];
    int32_t rank = rank_of(graph, x);
    pb_axis_list order = pb_call_axes(call, "perm", rank);
    PB_REQUIRE(graph, order.count == 0 || order.count == rank,
               "attribute 'perm' must list all %d axes of %s, but has %d", rank,
               pb_value_format(graph, x), order.count);
    for (int32_t axis = order.count; axis < rank; axis++) {
        order.at[axis] = rank - 1 - axis;
    }
    return pb_node_transpose(graph, x, order.at);
}

OP(expand) {
    pb_value x = call->inputs[0];
    pb_tuple shape = pb_common_shape(graph, shape_of(graph, x), pb_call_known_shape(call, 1));
    return pb_stretch(graph, x, shape);
}

OP(tile) {
    pb_value x = call->inputs[0];
    pb_tuple shape = pb_call_known_shape(call, 1);
    PB_REQUIRE(graph, shape.rank == rank_of(graph, x),
               "tile needs a count for each axis of %s, but has %d", pb_value_format(graph, x),
               shape.rank);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.at[axis] = pb_index_mul(graph->indices, shape.at[axis], extent_of(graph, x, axis));
    }
    pb_tuple at = coordinates(graph, shape);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        at.at[axis] = pb_index_mod(graph->indices, at.at[axis], extent_of(graph, x, axis));
    }
    return view(graph, x, shape, at);
}

/* Both block ops go through six axes: n, c, and the coarse and fine parts y, i and x, j of the two
 * spatial axes. The mode says where the fine parts lie among the channels. */
static const char *folded_labels(const pb_call *call) {
    return pb_call_chose(call, "mode", "DCR") ? "nijcyx" : "ncijyx";
}

OP(depth_to_space) {
    pb_index_pool *pool = graph->indices;
    pb_value x = pb_call_ranked(call, 0, PB_ANY_CLASS, 4, 4);
    pb_tuple shape = shape_of(graph, x);
    pb_index block = fixed(graph, pb_call_size(call, "blocksize", 1));
    pb_index channels = pb_exact_quotient(graph, shape.at[1], pb_index_mul(pool, block, block),
                                          "the number of channels");
    pb_tuple depth = pb_call_chose(call, "mode", "DCR") ? TUPLE(block, block, channels)
                                                        : TUPLE(channels, block, block);
    pb_value folded = reshape(graph, x, spliced(graph, shape, 1, 2, depth));
    return reshape(graph, pb_relabel(graph, folded, folded_labels(call), "ncyixj"),
                   TUPLE(shape.at[0], channels, pb_index_mul(pool, shape.at[2], block),
                         pb_index_mul(pool, shape.at[3], block)));
}

OP(space_to_depth) {
    pb_value x = pb_call_ranked(call, 0, PB_ANY_CLASS, 4, 4);
    pb_tuple shape = shape_of(graph, x);
    pb_index block = fixed(graph, pb_call_size(call, "blocksize", 1));
    pb_index height = pb_exact_quotient(graph, shape.at[2], block, "the height");
    pb_index width = pb_exact_quotient(graph, shape.at[3], block, "the width");
    pb_value spread =
        reshape(graph, x, TUPLE(shape.at[0], shape.at[1], height, block, width, block));
    return reshape(
        graph, pb_relabel(graph, spread, "ncyixj", folded_labels(call)),
        TUPLE(shape.at[0], volume(graph, TUPLE(shape.at[1], block, block)), height, width));
}

/* ---- Spacing and windows ---- */

pb_value pb_dilate(pb_graph *graph, pb_value x, const int64_t *factors, pb_value fill) {
    pb_index_pool *pool = graph->indices;
    pb_tuple shape = shape_of(graph, x);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        pb_index spaced = pb_index_times(pool, shape.at[axis], factors[axis]);
        shape.at[axis] = at_least_zero(graph, pb_index_plus(pool, spaced, 1 - factors[axis]));
    }
    pb_tuple at = coordinates(graph, shape);
    pb_index gap = fixed(graph, 0); /* positive between the elements */
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        pb_index factor = fixed(graph, factors[axis]);
        gap = pb_index_add(pool, gap, pb_index_mod(pool, at.at[axis], factor));
        at.at[axis] = pb_index_div(pool, at.at[axis], factor);
    }
    pb_guard is_element = pb_guard_require(pool, (pb_guard){0}, pb_index_times(pool, gap, -1));
    if (!fill) {
        return pb_node_guarded_view(graph, x, &shape, &at, is_element, 0);
    }
    return choose(graph, is_zero(graph, indexed(graph, shape, gap)), view(graph, x, shape, at),
                  fill);
}

OP(dilate) {
    pb_value x = call->inputs[0];
    const int64_t *factors = pb_call_sizes(call, "factors", rank_of(graph, x), 1, 1);
    return pb_dilate(graph, x, factors, pb_call_scalar(call, 1, LIKE(0)));
}

OP(windows) {
    pb_index_pool *pool = graph->indices;
    pb_value x = call->inputs[0];
    pb_tuple counts = shape_of(graph, x);
    pb_tuple sizes = pb_call_known_shape(call, 1);
    PB_REQUIRE(graph, sizes.rank == counts.rank, "%s needs a window size for each axis",
               pb_value_format(graph, x));
    const int64_t *strides = pb_call_sizes(call, "strides", counts.rank, 1, 1);
    const int64_t *dilations = pb_call_sizes(call, "dilations", counts.rank, 1, 1);
    for (int32_t axis = 0; axis < counts.rank; axis++) {
        pb_index last = pb_nonnegative_size(graph, pb_index_plus(pool, sizes.at[axis], -1),
                                            "a window must not be empty");
        pb_index starts =
            pb_index_sub(pool, counts.at[axis], pb_index_times(pool, last, dilations[axis]));
        counts.at[axis] = pb_index_ceiling_div(pool, at_least_zero(graph, starts), strides[axis]);
    }
    pb_tuple shape = joined(graph, counts, sizes);
    pb_tuple own = coordinates(graph, shape);
    pb_tuple at = {counts.rank};
    for (int32_t axis = 0; axis < counts.rank; axis++) {
        at.at[axis] =
            pb_index_add(pool, pb_index_times(pool, own.at[axis], strides[axis]),
                         pb_index_times(pool, own.at[counts.rank + axis], dilations[axis]));
    }
    return view(graph, x, shape, at);
}
