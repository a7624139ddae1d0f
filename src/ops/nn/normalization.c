/* Softmax and the norms. Statistics are reductions at the input's own shape, broadcast back, which
 * fusion turns into one kernel. A variance is the mean of squared differences from the mean,
 * and so does not cancel. Arithmetic on statistics is done before they are broadcast. */
#include "ops/call.h"

pb_value pb_softmax_along(pb_graph *graph, pb_value x, int32_t axis) {
    pb_value peak = pb_without_gradient(graph, reduce(graph, PB_MAX, x, axis_bit(axis)));
    pb_value shifted =
        subtract(graph, x, pb_place(graph, peak, shape_of(graph, x), ~axis_bit(axis)));
    pb_value weights = unary(graph, PB_EXP, shifted);
    return divide(graph, weights, reduce_across(graph, PB_ADD, weights, axis_bit(axis)));
}

/* The greatest element's term is exactly 1. It is kept out of the sum, so that a probability near 1
 * keeps its small logarithm. */
pb_value pb_log_softmax_along(pb_graph *graph, pb_value x, int32_t axis) {
    uint32_t axes = axis_bit(axis);
    pb_value shifted = subtract(graph, x, reduce_across(graph, PB_MAX, x, axes));
    pb_value is_peak = is_zero(graph, shifted);
    pb_value peaks = reduce(graph, PB_ADD, cast_like(graph, is_peak, x), axes);
    pb_value terms = choose(graph, is_peak, number(graph, x, 0), unary(graph, PB_EXP, shifted));
    pb_value excess = add(graph, reduce(graph, PB_ADD, terms, axes), plus(graph, peaks, -1));
    pb_value logarithm = unary(graph, PB_LOG1P, excess);
    return subtract(graph, shifted, pb_place(graph, logarithm, shape_of(graph, x), ~axes));
}

FLOAT_OP(softmax) {
    return pb_softmax_along(graph, x, pb_call_axis(call, rank_of(graph, x)));
}

FLOAT_OP(log_softmax) {
    return pb_log_softmax_along(graph, x, pb_call_axis(call, rank_of(graph, x)));
}

/* ---- Standardising ---- */

typedef struct moments {
    pb_value mean;
    pb_value variance;
    pb_value centred; /* x minus its mean */
} moments;

static moments moments_of(pb_graph *graph, pb_value x, uint32_t axes) {
    pb_value mean = pb_mean_over(graph, x, axes);
    pb_value centred = subtract(graph, x, pb_place(graph, mean, shape_of(graph, x), ~axes));
    return (moments){mean, pb_mean_over(graph, square(graph, centred), axes), centred};
}

static pb_value inverse_deviation(const pb_call *call, pb_value variance) {
    pb_graph *graph = call->graph;
    return reciprocal(graph,
                      unary(graph, PB_SQRT, plus(graph, variance, pb_call_real(call, "epsilon"))));
}

/* x times a statistic over its `axes`. */
static pb_value rescaled(pb_graph *graph, pb_value x, pb_value factor, uint32_t axes) {
    return multiply(graph, x, pb_place(graph, factor, shape_of(graph, x), ~axes));
}

static pb_value standardised(const pb_call *call, pb_value x, uint32_t axes) {
    moments found = moments_of(call->graph, x, axes);
    return rescaled(call->graph, found.centred, inverse_deviation(call, found.variance), axes);
}

/* x in the type that its statistics take, which is never below f32. */
static pb_value stashed(const pb_call *call, pb_value x) {
    return pb_call_type(call, "stash_type", 0) == PB_F64 ? cast(call->graph, x, PB_F64) : x;
}

/* A float input in the type and shape of y. */
static pb_value stretched_input(const pb_call *call, int32_t position, pb_value y) {
    pb_graph *graph = call->graph;
    pb_value input = cast_like(graph, pb_call_input(call, position, PB_FLOAT), y);
    return pb_stretch(graph, input, shape_of(graph, y));
}

/* A float input with an element for each channel of x, in the type of x. */
static pb_value channel_input(const pb_call *call, int32_t position, pb_value x) {
    pb_graph *graph = call->graph;
    return cast_like(graph, pb_call_shaped(call, position, PB_FLOAT, TUPLE(extent_of(graph, x, 1))),
                     x);
}

static pb_value channel_affine(pb_graph *graph, pb_value x, pb_value scale, pb_value shift) {
    pb_value scaled = rescaled(graph, x, scale, ~axis_bit(1));
    return add(graph, scaled, pb_place(graph, shift, shape_of(graph, x), axis_bit(1)));
}

static uint32_t axes_from(const pb_call *call, pb_value x) {
    int32_t rank = rank_of(call->graph, x);
    return axes_between(pb_call_axis(call, rank), rank);
}

FLOAT_OP(layer_normalization) {
    x = stashed(call, x);
    uint32_t axes = axes_from(call, x);
    moments found = moments_of(graph, x, axes);
    pb_value inverse = inverse_deviation(call, found.variance);
    const pb_value statistics[] = {found.mean, inverse};
    for (int32_t i = 0; i < PB_COUNT(statistics) && pb_call_wants(call, 1 + i); i++) {
        pb_value statistic = cast(graph, statistics[i], pb_call_type(call, "stash_type", 0));
        pb_call_give(call, 1 + i, pb_unsqueeze(graph, statistic, axes));
    }
    pb_value y = rescaled(graph, found.centred, inverse, axes);
    y = multiply(graph, y, stretched_input(call, 1, y));
    if (pb_call_input(call, 2, PB_FLOAT)) {
        y = add(graph, y, stretched_input(call, 2, y));
    }
    return y;
}

OP(rms_normalization) {
    pb_value x = stashed(call, widen(graph, pb_call_input(call, 0, PB_FLOAT)));
    uint32_t axes = axes_from(call, x);
    pb_value inverse = inverse_deviation(call, pb_mean_over(graph, square(graph, x), axes));
    pb_value y = rescaled(graph, x, inverse, axes);
    return cast_like(graph, multiply(graph, y, stretched_input(call, 1, y)), call->inputs[1]);
}

/* Inputs 1 and 2 as a scale and a shift of each channel. */
static pb_value finish_channels(const pb_call *call, pb_value y) {
    pb_value scale = channel_input(call, 1, y);
    return channel_affine(call->graph, y, scale, channel_input(call, 2, y));
}

FLOAT_OP(instance_normalization) {
    int32_t rank = rank_of(graph, pb_call_ranked(call, 0, PB_FLOAT, 2, PB_MAX_RANK));
    return finish_channels(call, standardised(call, x, axes_between(2, rank)));
}

FLOAT_OP(group_normalization) {
    pb_tuple shape = shape_of(graph, pb_call_ranked(call, 0, PB_FLOAT, 2, PB_MAX_RANK));
    pb_index groups = fixed(graph, pb_call_size(call, "num_groups", 1));
    x = pb_split_axis(graph, stashed(call, x), 1, groups, "the number of channels");
    pb_value y = standardised(call, x, axes_between(2, shape.rank + 1));
    return finish_channels(call, reshape(graph, y, shape));
}

/* Gives input `position`, a running statistic, moved towards this batch's. */
static void give_running(const pb_call *call, int32_t result, int32_t position, pb_value current) {
    pb_graph *graph = call->graph;
    double momentum = pb_call_real(call, "momentum");
    pb_value kept = times(graph, cast_like(graph, call->inputs[position], current), momentum);
    pb_value moved = add(graph, kept, times(graph, current, 1 - momentum));
    pb_call_give(call, result, cast_like(graph, moved, call->inputs[position]));
}

FLOAT_OP(batch_normalization) {
    pb_tuple shape = shape_of(graph, pb_call_ranked(call, 0, PB_FLOAT, 1, PB_MAX_RANK));
    x = shape.rank == 1 ? unsqueezed(graph, x, 1) : x; /* a vector has one channel */
    pb_value mean = channel_input(call, 3, x);
    pb_value variance = channel_input(call, 4, x);
    if (pb_call_flag(call, "training_mode")) {
        uint32_t axes = axes_between(0, rank_of(graph, x)) & ~axis_bit(1);
        moments found = moments_of(graph, x, axes);
        give_running(call, 1, 3, found.mean);
        give_running(call, 2, 4, found.variance);
        pb_value y = rescaled(graph, found.centred, inverse_deviation(call, found.variance), axes);
        return reshape(graph, finish_channels(call, y), shape);
    }
    PB_REQUIRE(graph, !pb_call_wants(call, 1), "running statistics need training_mode=1");
    /* Both depend on weights alone, and so are computed once. */
    pb_value scale = multiply(graph, channel_input(call, 1, x), inverse_deviation(call, variance));
    pb_value shift = subtract(graph, channel_input(call, 2, x), multiply(graph, mean, scale));
    return reshape(graph, channel_affine(graph, x, scale, shift), shape);
}

FLOAT_OP(mean_variance_normalization) {
    uint32_t axes = pb_call_axes(call, "axes", rank_of(graph, x)).mask;
    axes = axes ? axes : axes_between(0, rank_of(graph, x));
    moments found = moments_of(graph, x, axes);
    pb_value deviation =
        plus(graph, unary(graph, PB_SQRT, found.variance), pb_call_real(call, "epsilon"));
    return rescaled(graph, found.centred, reciprocal(graph, deviation), axes);
}

/* ---- Other norms ---- */

FLOAT_OP(lp_normalization) {
    uint32_t axes = axis_bit(pb_call_axis(call, rank_of(graph, x)));
    double p = (double)pb_call_size(call, "p", 1);
    pb_value terms = pb_fixed_power(graph, unary(graph, PB_ABS, x), p);
    pb_value norm = pb_fixed_power(graph, reduce(graph, PB_ADD, terms, axes), 1 / p);
    pb_value divisor = choose(graph, is_zero(graph, norm), number(graph, x, 1), norm);
    return divide(graph, x, pb_place(graph, divisor, shape_of(graph, x), ~axes));
}

FLOAT_OP(lrn) {
    pb_index_pool *pool = graph->indices;
    pb_tuple shape = shape_of(graph, pb_call_ranked(call, 0, PB_FLOAT, 2, PB_MAX_RANK));
    int64_t size = pb_call_size(call, "size", 1);
    pb_tuple windows = joined(graph, shape, TUPLE(fixed(graph, size)));
    pb_tuple at = coordinates(graph, windows);
    pb_index neighbour =
        pb_index_plus(pool, pb_index_add(pool, at.at[1], at.at[shape.rank]), -((size - 1) / 2));
    pb_value taps =
        pb_padded_view(graph, x, windows, replaced(part(at, 0, shape.rank), 1, neighbour), 0);
    pb_value energy = reduce(graph, PB_ADD, square(graph, taps), axis_bit(shape.rank));
    pb_value base = plus(graph, times(graph, energy, pb_call_real(call, "alpha") / (double)size),
                         pb_call_real(call, "bias"));
    return multiply(graph, x, pb_fixed_power(graph, base, -pb_call_real(call, "beta")));
}
