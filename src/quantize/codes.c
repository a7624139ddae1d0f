/* Every scale comes from the extremes, and rounding is to nearest. */
#include "quantize/codes.h"

#include <math.h>

#include "ops/math/nibbles.h"
#include "ops/tensor.h"
#include "passes/quantized.h"

enum {
    LARGEST_E4M3 = 448,
    E4M3_DROPPED_BITS = 20,
    E4M3_REBIAS = 127 - 7, /* f32's bias of the exponent, less its own */
};

/* Activations may pass their samples' range, and a float loses nothing by leaving room. */
static const double e4m3_headroom = 4;

/* A channel that the samples left nearly empty must not be blown up. */
static const float least_relative_factor = 1.0f / 16;

static pb_value nonzero(pb_graph *graph, pb_value scale) {
    return choose(graph, is_zero(graph, scale), number(graph, scale, 1), scale);
}

/* It saturates. Above the least normal number the bits are rounded to even; below, the code is the
 * count of subnormal steps. */
static pb_value to_e4m3(pb_graph *graph, pb_value x) {
    const double least_normal = 0x1p-6;
    const double subnormal_steps = 0x1p9;
    pb_value size = minimum(graph, unary(graph, PB_ABS, x), number(graph, x, LARGEST_E4M3));
    pb_value bits = pb_node_bitcast(graph, size, PB_I32);
    pb_value is_odd =
        both(graph, shifted(graph, PB_SHR, bits, E4M3_DROPPED_BITS), number(graph, bits, 1));
    bits = plus(graph, add(graph, bits, is_odd),
                (1 << (E4M3_DROPPED_BITS - 1)) - 1 - (E4M3_REBIAS << 23));
    pb_value small =
        cast(graph, unary(graph, PB_ROUND, times(graph, size, subnormal_steps)), PB_I32);
    pb_value code = choose(graph, less(graph, size, number(graph, x, least_normal)), small,
                           shifted(graph, PB_SHR, bits, E4M3_DROPPED_BITS));
    return cast(graph, choose(graph, is_negative(graph, x), plus(graph, code, INT8_MIN), code),
                PB_I8);
}

/* ---- Weights, as [rows, groups, group] ---- */

static pb_value over_group(pb_graph *graph, pb_value each, pb_value groups) {
    return pb_place(graph, each, shape_of(graph, groups), axes_between(0, 2));
}

static pb_coded code_nibbles(pb_graph *graph, pb_value groups, pb_tuple shape) {
    pb_value low =
        minimum(graph, reduce(graph, PB_MIN, groups, axis_bit(2)), number(graph, groups, 0));
    pb_value high =
        maximum(graph, reduce(graph, PB_MAX, groups, axis_bit(2)), number(graph, groups, 0));
    pb_coded made = {.scales = nonzero(
                         graph, times(graph, subtract(graph, high, low), 1.0 / PB_LARGEST_NIBBLE))};
    made.zeros =
        cast(graph, unary(graph, PB_ROUND, divide(graph, unary(graph, PB_NEG, low), made.scales)),
             PB_U8);
    pb_value zeros = over_group(graph, cast(graph, made.zeros, PB_F32), groups);
    pb_value steps =
        unary(graph, PB_ROUND, divide(graph, groups, over_group(graph, made.scales, groups)));
    pb_value codes =
        cast(graph, clamp(graph, add(graph, steps, zeros), 0, PB_LARGEST_NIBBLE), PB_U8);

    pb_value pairs = reshape(
        graph, codes,
        TUPLE(shape.at[0], pb_index_ceiling_div(graph->indices, shape.at[1], 2), fixed(graph, 2)));
    made.codes =
        add(graph, pb_pick(graph, pairs, 2, fixed(graph, 0)),
            times(graph, pb_pick(graph, pairs, 2, fixed(graph, 1)), PB_LARGEST_NIBBLE + 1));
    codes =
        reshape(graph, pb_unpack_nibbles(graph, made.codes, shape.at[1]), shape_of(graph, groups));
    made.value = multiply(graph, subtract(graph, cast(graph, codes, PB_F32), zeros),
                          over_group(graph, made.scales, groups));
    return made;
}

pb_coded pb_code_weights(pb_graph *graph, pb_value matrix, pb_coding coding, int64_t group) {
    pb_tuple shape = shape_of(graph, matrix);
    pb_value groups =
        reshape(graph, matrix,
                TUPLE(shape.at[0], pb_index_ceiling_div(graph->indices, shape.at[1], group),
                      fixed(graph, group)));
    pb_coded made = {0};
    if (coding == PB_CODING_INT4) {
        made = code_nibbles(graph, groups, shape);
    } else {
        pb_value largest = reduce(graph, PB_MAX, unary(graph, PB_ABS, groups), axis_bit(2));
        made.scales =
            nonzero(graph, times(graph, largest,
                                 1.0 / (coding == PB_CODING_INT8 ? INT8_MAX : LARGEST_E4M3)));
        pb_value steps = divide(graph, groups, over_group(graph, made.scales, groups));
        if (coding == PB_CODING_INT8) {
            made.codes = cast(graph, unary(graph, PB_ROUND, steps), PB_I8);
            made.value = multiply(graph, cast(graph, made.codes, PB_F32),
                                  over_group(graph, made.scales, groups));
        } else {
            made.codes = to_e4m3(graph, steps);
            made.value = pb_e4m3_as_f16(graph, made.codes);
            made.scale =
                times(graph, reshape(graph, made.scales, TUPLE(shape.at[0])), PB_E4M3_DIVISOR);
        }
    }
    made.value = reshape(graph, made.value, shape);
    return made;
}

/* ---- Activations ---- */

static float largest_size(const pb_ranges *ranges, int64_t channel) {
    return fmaxf(-ranges->lows[channel], ranges->highs[channel]);
}

static float largest_of_all(const pb_ranges *ranges) {
    float largest = 0;
    for (int64_t i = 0; i < ranges->channels; i++) {
        largest = fmaxf(largest, largest_size(ranges, i));
    }
    return largest > 0 ? largest : 1;
}

/* A few channels are often far larger than the rest, and would take all of a byte's range. Dividing
 * each by the root of its size shares that burden evenly with the weights. */
static pb_coded code_bytes(pb_graph *graph, pb_value x, const pb_ranges *ranges,
                           int32_t channel_axis, bool is_padded, pb_value *factors) {
    float *each = PB_NEW(graph->arena, float, ranges->channels);
    float largest = largest_of_all(ranges);
    float low = 0;
    float high = 0;
    for (int64_t i = 0; i < ranges->channels; i++) {
        each[i] = channel_axis < 0
                      ? 1
                      : fmaxf(sqrtf(largest_size(ranges, i) / largest), least_relative_factor);
        low = fminf(low, ranges->lows[i] / each[i]);
        high = fmaxf(high, ranges->highs[i] / each[i]);
    }
    bool is_signed = is_padded && low < 0;
    double step = is_signed ? fmaxf(-low, high) / INT8_MAX : (high - low) / UINT8_MAX;
    step = step > 0 ? step : 1;
    double zero = is_signed ? 0 : rint(-low / step);

    pb_value inverses = number(graph, x, 1 / step);
    if (channel_axis >= 0) {
        *factors = pb_node_literal(graph, PB_F32, &TUPLE(fixed(graph, ranges->channels)), each);
        inverses = pb_place(graph, divide(graph, inverses, *factors), shape_of(graph, x),
                            axis_bit(channel_axis));
    }
    pb_value codes =
        cast(graph, plus(graph, unary(graph, PB_ROUND, multiply(graph, x, inverses)), zero),
             is_signed ? PB_I8 : PB_U8);
    return (pb_coded){
        multiply(graph, plus(graph, cast(graph, codes, PB_F32), -zero), number(graph, x, step))};
}

pb_coded pb_code_activation(pb_graph *graph, pb_value x, pb_coding coding, const pb_ranges *ranges,
                            int32_t channel_axis, bool is_padded, pb_value *factors) {
    *factors = PB_NONE;
    if (coding == PB_CODING_INT8) {
        return code_bytes(graph, x, ranges, channel_axis, is_padded, factors);
    }
    double step = e4m3_headroom * largest_of_all(ranges) / LARGEST_E4M3;
    return (pb_coded){pb_e4m3_as_f16(graph, to_e4m3(graph, times(graph, x, 1 / step))),
                      number(graph, x, step * PB_E4M3_DIVISOR)};
}
