/* Cutting, joining and padding. All but concat are views, with bounds as index expressions, so that
 * they hold for every size of a symbolic axis. */
#include <inttypes.h>

#include "base/integer.h"
#include "graph/known_values.h"
#include "ops/call.h"

/* ---- Slices ---- */

static pb_index between(pb_graph *graph, pb_index value, pb_index low, pb_index high) {
    return pb_index_min(graph->indices, pb_index_max(graph->indices, value, low), high);
}

/* Exporters write "to the end" as the extreme 64-bit integers. Anything past the greatest size
 * means the same, and can be computed with. */
static pb_index tamed(pb_graph *graph, pb_index bound, pb_index size) {
    int64_t constant = 0;
    if (!pb_index_is_constant(graph->indices, bound, &constant)) {
        return bound;
    }
    int64_t reach = pb_smaller(pb_index_at(graph->indices, size)->high, INT64_MAX / 4) + 1;
    return fixed(graph, pb_larger(-reach, pb_smaller(constant, reach)));
}

/* A start or an end, counted from the start. An axis with no limit has no greatest size, so there
 * the extremes of both 32 and 64 bits stand for its ends. */
static pb_index position(pb_graph *graph, pb_index bound, pb_index size) {
    pb_index_pool *pool = graph->indices;
    int64_t constant = 0;
    if (pb_index_is_constant(pool, bound, &constant) && pb_index_at(pool, size)->has_symbols &&
        pb_index_at(pool, size)->high >= INT32_MAX) {
        if (constant > PB_UNBOUNDED || constant == INT32_MAX) {
            return size;
        }
        if (constant < -PB_UNBOUNDED || constant == INT32_MIN || constant == -INT32_MAX) {
            return fixed(graph, -1);
        }
    }
    return pb_from_end(graph, tamed(graph, bound, size), size);
}

static pb_value slice_axis(pb_graph *graph, pb_value x, int32_t axis, pb_index start, pb_index end,
                           pb_index stride) {
    pb_index_pool *pool = graph->indices;
    pb_index size = extent_of(graph, x, axis);
    int64_t step = 0;
    PB_REQUIRE(graph, pb_index_is_constant(pool, tamed(graph, stride, size), &step) && step != 0,
               "a slice's step must be fixed and not 0, but is %s", index_text(graph, stride));
    start = position(graph, start, size);
    end = position(graph, end, size);

    bool forward = step > 0;
    pb_index high = forward ? size : pb_index_plus(pool, size, -1);
    pb_index first = between(graph, start, fixed(graph, 0), high);
    /* Subtracting before clamping lets the size cancel. If it occurred twice, each slice of a slice
     * would double the expression. */
    pb_index top = forward ? pb_index_min(pool, end, size) : pb_index_plus(pool, first, 1);
    pb_index bottom = forward ? start : pb_index_plus(pool, end, 1);
    pb_index distance = pb_index_min(pool, pb_index_sub(pool, top, bottom), top);
    pb_index count =
        pb_index_ceiling_div(pool, at_least_zero(graph, distance), forward ? step : -step);

    pb_tuple shape = replaced(shape_of(graph, x), axis, count);
    pb_tuple at = coordinates(graph, shape);
    at.at[axis] = pb_index_add(pool, first, pb_index_times(pool, at.at[axis], step));
    return view(graph, x, shape, at);
}

OP(slice) {
    pb_value x = call->inputs[0];
    pb_tuple starts = pb_call_known_tuple(call, 1);
    pb_tuple ends = pb_call_known_tuple(call, 2);
    pb_axis_list axes = pb_call_known_axes(call, 3, rank_of(graph, x));
    pb_tuple steps = pb_call_known_tuple(call, 4);
    PB_REQUIRE(graph, starts.rank <= rank_of(graph, x), "%d starts are too many for %s",
               starts.rank, pb_value_format(graph, x));
    axes = axes.count ? axes : pb_leading_axes(starts.rank);
    PB_REQUIRE(graph,
               ends.rank == starts.rank && axes.count == starts.rank &&
                   (steps.rank == 0 || steps.rank == starts.rank),
               "a slice's starts, ends, axes and steps must have one length");
    for (int32_t i = 0; i < axes.count; i++) {
        pb_index step = steps.rank ? steps.at[i] : fixed(graph, 1);
        x = slice_axis(graph, x, axes.at[i], starts.at[i], ends.at[i], step);
    }
    return x;
}

/* The size of a part where none are given. The last may be smaller. */
static pb_index even_part(const pb_call *call, pb_index size, pb_index start) {
    pb_index_pool *pool = call->graph->indices;
    int64_t count = pb_call_attribute(call, "num_outputs") ? pb_call_size(call, "num_outputs", 1)
                                                           : call->result_count;
    PB_REQUIRE(call->graph, call->result_count <= count,
               "%d results are too many for num_outputs=%" PRId64, call->result_count, count);
    return pb_index_min(pool, pb_index_ceiling_div(pool, size, pb_larger(count, 1)),
                        pb_index_sub(pool, size, start));
}

OP(split) {
    pb_value x = call->inputs[0];
    int32_t axis = pb_call_axis(call, rank_of(graph, x));
    pb_index size = extent_of(graph, x, axis);
    pb_index_vector sizes = pb_call_known(call, 1);
    if (sizes.count > 0) {
        PB_REQUIRE(graph, call->result_count <= sizes.count, "%d results are too many for %d sizes",
                   call->result_count, sizes.count);
        pb_index total = fixed(graph, 0);
        PB_EACH (each, sizes) {
            *each = pb_nonnegative_size(graph, *each, "a part's size is negative");
            total = pb_index_add(graph->indices, total, *each);
        }
        pb_same_size(graph, total, size, "the sum of the parts and the size of the axis");
    }
    pb_index start = fixed(graph, 0);
    for (int32_t i = 0; i < call->result_count; i++) {
        pb_index count = sizes.count > 0 ? sizes.items[i] : even_part(call, size, start);
        pb_call_give(call, i, pb_node_slice(graph, x, axis, start, count));
        start = pb_index_add(graph->indices, start, count);
    }
    return call->results[0];
}

OP(concat) {
    pb_tuple shape = shape_of(graph, call->inputs[0]);
    int32_t axis = pb_call_axis(call, shape.rank);
    for (int32_t i = 1; i < call->input_count; i++) {
        pb_tuple other = shape_of(graph, call->inputs[i]);
        for (int32_t k = 0; k < shape.rank && k < other.rank; k++) {
            if (!pb_index_is_constant(graph->indices, shape.at[k], NULL)) {
                shape.at[k] = pb_simpler_size(graph, shape.at[k], other.at[k]);
            }
        }
    }
    pb_value *pieces = PB_NEW(graph->arena, pb_value, call->input_count);
    int32_t count = 0;
    for (int32_t i = 0; i < call->input_count; i++) {
        pb_value piece = pb_call_shaped(call, i, LIKE(0), replaced(shape, axis, ANY_SIZE));
        if (!is_fixed_at(graph, extent_of(graph, piece, axis), 0)) {
            pieces[count++] = piece;
        }
    }
    return count > 0 ? pb_node_concat(graph, pieces, count, axis) : call->inputs[0];
}

/* ---- Padding ---- */

/* Where a position beyond an axis of this size reads from, in the modes that repeat elements. */
static pb_index folded_back(const pb_call *call, pb_index position, pb_index size) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    pb_index last = pb_index_plus(pool, size, -1);
    pb_nonnegative_size(graph, last, "an empty axis has no elements to pad with");
    if (pb_call_chose(call, "mode", "edge")) {
        return between(graph, position, fixed(graph, 0), last);
    }
    if (pb_call_chose(call, "mode", "wrap")) {
        return pb_index_mod(pool, position, size);
    }
    pb_index period = pb_index_times(pool, last, 2);
    bool reflects_once = pb_index_proves_nonnegative(pool, pb_index_add(pool, position, last)) &&
                         pb_index_proves_nonnegative(pool, pb_index_sub(pool, period, position));
    pb_index phase = reflects_once
                         ? pb_index_max(pool, position, pb_index_times(pool, position, -1))
                         : pb_index_mod(pool, position, period);
    return pb_index_min(pool, phase, pb_index_sub(pool, period, phase));
}

/* Negative amounts crop, and do so before anything is repeated. */
static pb_value pad_by_repeating(const pb_call *call, pb_value x, int32_t axis, pb_index before,
                                 pb_index after) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    pb_index size = extent_of(graph, x, axis);
    pb_index total = pb_index_add(pool, size, pb_index_add(pool, before, after));
    pb_index cut_before = pb_index_min(pool, before, fixed(graph, 0));
    pb_index cut = pb_index_add(pool, cut_before, pb_index_min(pool, after, fixed(graph, 0)));
    pb_index kept = pb_nonnegative_size(graph, pb_index_add(pool, size, cut),
                                        "negative padding crops more than there is");
    x = pb_node_slice(graph, x, axis, pb_index_times(pool, cut_before, -1), kept);
    if (total == kept) {
        return x;
    }
    pb_tuple shape = replaced(shape_of(graph, x), axis, pb_index_max(pool, total, kept));
    pb_tuple at = coordinates(graph, shape);
    pb_index position = pb_index_sub(pool, at.at[axis], pb_index_sub(pool, before, cut_before));
    return view(graph, x, shape, replaced(at, axis, folded_back(call, position, kept)));
}

/* `value` is a scalar, or PB_NONE for zero. */
static pb_value pad_with_value(pb_graph *graph, pb_value x, const pb_axis_list *axes,
                               const pb_index *before, const pb_index *after, pb_value value) {
    pb_index_pool *pool = graph->indices;
    pb_tuple shape = shape_of(graph, x);
    for (int32_t i = 0; i < axes->count; i++) {
        pb_index *size = &shape.at[axes->at[i]];
        *size = pb_nonnegative_size(
            graph, pb_index_add(pool, *size, pb_index_add(pool, before[i], after[i])),
            "negative padding crops more than there is");
    }
    pb_tuple at = coordinates(graph, shape);
    for (int32_t i = 0; i < axes->count; i++) {
        at.at[axes->at[i]] = pb_index_sub(pool, at.at[axes->at[i]], before[i]);
    }
    const void *known = value ? pb_known_data(graph, value) : NULL;
    pb_bits fill = known ? pb_bits_load(type_of(graph, x), known, 0) : 0;
    pb_value padded = pb_padded_view(graph, x, shape, at, fill);
    if (!value || known) {
        return padded;
    }
    pb_value everywhere = filled(graph, PB_BOOL, shape_of(graph, x), 1);
    return choose(graph, pb_padded_view(graph, everywhere, shape, at, 0), padded, value);
}

OP(pad) {
    pb_value x = call->inputs[0];
    pb_index_vector pads = pb_call_known(call, 1);
    pb_axis_list axes = pb_call_input(call, 3, PB_INTEGER)
                            ? pb_call_known_axes(call, 3, rank_of(graph, x))
                            : pb_leading_axes(rank_of(graph, x));
    PB_REQUIRE(graph, pads.count == 2 * axes.count,
               "padding %d axes takes %d amounts (those before, then those after), but has %d",
               axes.count, 2 * axes.count, pads.count);
    if (axes.count == 0) {
        return x;
    }
    const pb_index *before = pads.items;
    const pb_index *after = pads.items + axes.count;
    if (pb_call_chose(call, "mode", "constant")) {
        return pad_with_value(graph, x, &axes, before, after, pb_call_scalar(call, 2, LIKE(0)));
    }
    for (int32_t i = 0; i < axes.count; i++) {
        x = pad_by_repeating(call, x, axes.at[i], before[i], after[i]);
    }
    return x;
}

OP(center_crop_pad) {
    pb_index_pool *pool = graph->indices;
    pb_value x = call->inputs[0];
    pb_tuple sizes = pb_call_known_shape(call, 1);
    pb_axis_list axes = pb_call_axes(call, "axes", rank_of(graph, x));
    axes = axes.count ? axes : pb_leading_axes(rank_of(graph, x));
    PB_REQUIRE(graph, sizes.rank == axes.count, "%d axes need as many sizes, but have %d",
               axes.count, sizes.rank);
    pb_index before[PB_MAX_RANK];
    pb_index after[PB_MAX_RANK];
    for (int32_t i = 0; i < axes.count; i++) {
        /* The odd element is added or taken at the end: half the growth, rounded towards zero. */
        pb_index growth = pb_index_sub(pool, sizes.at[i], extent_of(graph, x, axes.at[i]));
        pb_index nudged =
            pb_index_sub(pool, growth, between(graph, growth, fixed(graph, -1), fixed(graph, 0)));
        before[i] = pb_index_div(pool, nudged, fixed(graph, 2));
        after[i] = pb_index_sub(pool, growth, before[i]);
    }
    return pad_with_value(graph, x, &axes, before, after, PB_NONE);
}

OP(trilu) {
    pb_value x = pb_call_ranked(call, 0, PB_ANY_CLASS, 2, PB_MAX_RANK);
    pb_value given = pb_call_scalar(call, 1, PB_INTEGER);
    pb_value diagonal = given ? cast(graph, given, PB_I64) : pb_real_literal(graph, PB_I64, 0);
    pb_tuple matrix = rest(shape_of(graph, x), rank_of(graph, x) - 2);
    pb_tuple at = coordinates(graph, matrix);
    pb_value offset = indexed(graph, matrix, pb_index_sub(graph->indices, at.at[1], at.at[0]));
    bool upper = pb_call_flag(call, "upper");
    return masked(graph,
                  upper ? at_most(graph, diagonal, offset) : at_most(graph, offset, diagonal), x);
}
