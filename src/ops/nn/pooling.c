/* Pooling, as a reduction over the taps K of a view [N, C, P..., K...] of each window P, whose fill
 * is the reduction's identity; and the ops that put windows back into an image. */
#include "ops/nn/window.h"

static pb_window read_kernel(pb_graph *graph, const pb_call *call) {
    int32_t rank = rank_of(graph, pb_call_ranked(call, 0, PB_ANY_CLASS, 3, PB_MAX_RANK)) - 2;
    const int64_t *kernel = pb_call_sizes(call, "kernel_shape", rank, 1, 0);
    return pb_window_read(graph, call, pb_tuple_of_constants(graph->indices, kernel, rank));
}

static pb_window read_pool(pb_graph *graph, const pb_call *call) {
    pb_window window = read_kernel(graph, call);
    pb_tuple image = rest(shape_of(graph, call->inputs[0]), 2);
    pb_window_fit(graph, call, &window, image, pb_call_flag(call, "ceil_mode"));
    return window;
}

static pb_value windows_of(pb_graph *graph, pb_value x, const pb_window *window, pb_bits fill) {
    pb_tuple pooled = joined(graph, part(shape_of(graph, x), 0, 2), window->positions);
    pb_tuple shape = joined(graph, pooled, window->kernel);
    pb_tuple at = coordinates(graph, shape);
    pb_tuple pixel = pb_window_subscripts(graph, window, rest(at, 2), rest(at, pooled.rank));
    return pb_padded_view(graph, x, shape, joined(graph, part(at, 0, 2), pixel), fill);
}

static uint32_t tap_axes(const pb_window *window) {
    return axes_between(2 + window->rank, 2 + 2 * window->rank);
}

static pb_value window_sums(pb_graph *graph, pb_value x, const pb_window *window) {
    return reduce(graph, PB_ADD, windows_of(graph, x, window, 0), tap_axes(window));
}

/* Each element's place in the flattened tensor, with the spatial axes reversed if asked. */
static pb_value flat_places(pb_graph *graph, pb_tuple shape, bool column_major) {
    pb_tuple at = coordinates(graph, shape);
    pb_tuple point = at;
    pb_tuple sizes = shape;
    for (int32_t axis = 2; column_major && axis < shape.rank; axis++) {
        point.at[axis] = at.at[shape.rank + 1 - axis];
        sizes.at[axis] = shape.at[shape.rank + 1 - axis];
    }
    return indexed(graph, shape, pb_flatten(graph->indices, &point, &sizes));
}

/* The place of the first element of each window that is its maximum, or is NaN. */
static pb_value places_of_maxima(const pb_call *call, const pb_window *window, pb_value taps) {
    pb_graph *graph = call->graph;
    pb_tuple shape = shape_of(graph, call->inputs[0]);
    pb_value is_best = equal(graph, taps, reduce_across(graph, PB_MAX, taps, tap_axes(window)));
    is_best = either(graph, is_best, is_nan(graph, taps));
    pb_bits nowhere = pb_scalar_identity(PB_MIN, PB_I64);
    pb_value places = windows_of(graph, flat_places(graph, shape, false), window, nowhere);
    pb_value found =
        choose(graph, is_best, places, pb_node_splat(graph, PB_I64, &(pb_tuple){0}, nowhere));
    pb_value first = reduce(graph, PB_MIN, found, tap_axes(window));
    if (!pb_call_flag(call, "storage_order")) {
        return first;
    }
    pb_value table = reshape(graph, flat_places(graph, shape, true), TUPLE(volume(graph, shape)));
    return pb_take(graph, table, first, 0);
}

OP(max_pool) {
    pb_value x = pb_call_input(call, 0, PB_NUMBER);
    pb_window window = read_pool(graph, call);
    pb_value taps = windows_of(graph, x, &window, pb_scalar_identity(PB_MAX, type_of(graph, x)));
    if (pb_call_wants(call, 1)) {
        pb_call_give(call, 1, places_of_maxima(call, &window, taps));
    }
    return reduce(graph, PB_MAX, taps, tap_axes(&window));
}

/* How many taps of each window lie in the image, or in the padded image, as an expression in the
 * coordinates of the windows. Taps that rounding up hangs over the padding never count. */
static pb_index counted_taps(pb_graph *graph, const pb_window *window, pb_tuple image,
                             bool with_padding) {
    pb_index_pool *pool = graph->indices;
    pb_tuple at = coordinates(graph, window->positions);
    pb_index count = fixed(graph, 1);
    for (int32_t axis = 0; axis < window->rank; axis++) {
        /* Distances from the window's first tap to where counting starts and ends. */
        pb_index start = pb_index_times(pool, at.at[axis], window->strides[axis]);
        pb_index to_image = pb_index_sub(pool, window->before.at[axis], start);
        pb_index to_low = with_padding ? fixed(graph, 0) : at_least_zero(graph, to_image);
        pb_index to_high = pb_index_add(pool, to_image, image.at[axis]);
        to_high = with_padding ? pb_index_add(pool, to_high, window->after.at[axis]) : to_high;

        int64_t dilation = window->dilations[axis];
        pb_index first = pb_index_ceiling_div(pool, to_low, dilation);
        pb_index end = pb_index_min(pool, pb_index_ceiling_div(pool, to_high, dilation),
                                    window->kernel.at[axis]);
        count = pb_index_mul(pool, count,
                             pb_index_max(pool, pb_index_sub(pool, end, first), fixed(graph, 1)));
    }
    return count;
}

FLOAT_OP(average_pool) {
    pb_window window = read_pool(graph, call);
    pb_value sums = window_sums(graph, x, &window);
    pb_index count = counted_taps(graph, &window, rest(shape_of(graph, x), 2),
                                  pb_call_flag(call, "count_include_pad"));
    pb_value divisor = pb_index_at(graph->indices, count)->has_variables
                           ? cast_like(graph, indexed(graph, window.positions, count), sums)
                           : pb_size_value(graph, count, type_of(graph, sums));
    return divide(graph, sums, divisor);
}

/* |x| to the power of the attribute p, and the root that undoes it. */
static pb_value norm_terms(const pb_call *call) {
    pb_value x = widen(call->graph, pb_call_input(call, 0, PB_FLOAT));
    return pb_fixed_power(call->graph, unary(call->graph, PB_ABS, x), pb_call_real(call, "p"));
}

static pb_value norm_root(const pb_call *call, pb_value sums) {
    double p = pb_call_real(call, "p");
    PB_REQUIRE(call->graph, p > 0, "attribute 'p' must be positive");
    return cast_like(call->graph, pb_fixed_power(call->graph, sums, 1 / p), call->inputs[0]);
}

OP(lp_pool) {
    pb_window window = read_pool(graph, call);
    return norm_root(call, window_sums(graph, norm_terms(call), &window));
}

/* ---- Whole channels ---- */

static uint32_t spatial_axes(const pb_call *call) {
    pb_value x = pb_call_ranked(call, 0, PB_NUMBER, 2, PB_MAX_RANK);
    return axes_between(2, rank_of(call->graph, x));
}

OP(global_max_pool) {
    uint32_t axes = spatial_axes(call);
    return pb_unsqueeze(graph, reduce(graph, PB_MAX, call->inputs[0], axes), axes);
}

OP(global_average_pool) {
    pb_value x = pb_call_input(call, 0, PB_FLOAT);
    pb_value mean = pb_mean_over(graph, widen(graph, x), spatial_axes(call));
    return pb_unsqueeze(graph, cast_like(graph, mean, x), spatial_axes(call));
}

OP(global_lp_pool) {
    pb_value terms = norm_terms(call);
    uint32_t axes = spatial_axes(call);
    return pb_unsqueeze(graph, norm_root(call, reduce(graph, PB_ADD, terms, axes)), axes);
}

/* ---- Back into an image ---- */

OP(max_unpool) {
    pb_index_pool *pool = graph->indices;
    pb_value x = pb_call_input(call, 0, PB_NUMBER);
    pb_window window = read_kernel(graph, call);
    pb_value places = pb_call_shaped(call, 1, PB_INTEGER, shape_of(graph, x));

    pb_tuple shape = shape_of(graph, x);
    for (int32_t axis = 0; axis < window.rank; axis++) {
        pb_index reach = pb_window_reach(graph, &window, axis, shape.at[2 + axis]);
        pb_index padding = pb_index_add(pool, window.before.at[axis], window.after.at[axis]);
        pb_index size = pb_index_sub(pool, reach, padding);
        shape.at[2 + axis] = pb_nonnegative_size(graph, size, "the padding exceeds the output");
    }
    if (pb_call_shaped(call, 2, PB_INTEGER, TUPLE(fixed(graph, shape.rank)))) {
        shape = pb_call_known_shape(call, 2);
    }
    pb_value zeros = filled(graph, type_of(graph, x), TUPLE(volume(graph, shape)), 0);
    return reshape(graph, pb_node_scatter(graph, PB_COPY, zeros, x, &places, 1), shape);
}

/* Each pixel sums the taps that fell on it, which needs no scatter. */
OP(col2im) {
    pb_index_pool *pool = graph->indices;
    pb_tuple given = shape_of(graph, pb_call_ranked(call, 0, PB_NUMBER, 3, 3));
    pb_tuple image = pb_call_known_shape(call, 1);
    pb_window window = pb_window_read(graph, call, pb_call_known_shape(call, 2));
    PB_REQUIRE(graph, image.rank == window.rank, "the image has %d axes, but a block has %d",
               image.rank, window.rank);
    pb_window_fit(graph, call, &window, image, false);
    pb_index channels =
        pb_exact_quotient(graph, given.at[1], volume(graph, window.kernel), "axis 1 of x");
    pb_same_size(graph, given.at[2], volume(graph, window.positions),
                 "axis 2 of x and the number of blocks");
    pb_tuple planes = TUPLE(given.at[0], channels);
    pb_value blocks =
        reshape(graph, call->inputs[0],
                joined(graph, joined(graph, planes, window.kernel), window.positions));

    pb_tuple shape = joined(graph, joined(graph, planes, image), window.kernel);
    pb_tuple at = coordinates(graph, shape);
    pb_tuple taps = rest(at, 2 + window.rank);
    pb_tuple subscripts = joined(graph, part(at, 0, 2), taps);
    pb_guard guard = {0};
    for (int32_t axis = 0; axis < window.rank; axis++) {
        pb_index start =
            pb_index_sub(pool, pb_index_add(pool, at.at[2 + axis], window.before.at[axis]),
                         pb_index_times(pool, taps.at[axis], window.dilations[axis]));
        pb_index stride = fixed(graph, window.strides[axis]);
        pb_index position = pb_index_div(pool, start, stride);
        pb_index gap = pb_index_mod(pool, start, stride);
        guard = pb_guard_require(pool, guard, pb_index_times(pool, gap, -1));
        guard = pb_guard_require_within(pool, guard, position, window.positions.at[axis]);
        append(graph, &subscripts, position);
    }
    pb_value terms = pb_node_guarded_view(graph, blocks, &shape, &subscripts, guard, 0);
    return reduce(graph, PB_ADD, terms, tap_axes(&window));
}
