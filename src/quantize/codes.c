/* Every scale comes from the extremes, and rounding is to nearest. */
#include "quantize/codes.h"

#include <float.h>
#include <math.h>

#include "ops/math/packing.h"
#include "ops/tensor.h"

/* Activations may pass their samples' range, and a float loses nothing by leaving room. */
static const double float_headroom = 4;

/* A channel that the samples left nearly empty must not be blown up. */
static const float least_relative_factor = 1.0f / 16;

static pb_value nonzero(pb_graph *graph, pb_value scale) {
    return choose(graph, is_zero(graph, scale), number(graph, scale, 1), scale);
}

/* ---- Float formats ---- */

/* It saturates. Above the least normal number the bits are rounded to even; below, the code is the
 * count of subnormal steps. */
static pb_value float_codes(pb_graph *graph, const pb_format_info *format, pb_value x) {
    const int32_t f32_fraction_bits = FLT_MANT_DIG - 1;
    const int32_t f32_bias = FLT_MAX_EXP - 1;
    int32_t dropped_bits = f32_fraction_bits - format->fraction_bits;
    int32_t rebias = (f32_bias - pb_format_bias(format)) << f32_fraction_bits;
    double least_normal = ldexp(1, 1 - pb_format_bias(format));
    double subnormal_steps = (1 << format->fraction_bits) / least_normal;

    pb_value size = minimum(graph, unary(graph, PB_ABS, x), number(graph, x, format->largest));
    pb_value bits = pb_node_bitcast(graph, size, PB_I32);
    pb_value is_odd =
        both(graph, shifted(graph, PB_SHR, bits, dropped_bits), number(graph, bits, 1));
    bits = plus(graph, add(graph, bits, is_odd), (1 << (dropped_bits - 1)) - 1 - rebias);
    pb_value small =
        cast(graph, unary(graph, PB_ROUND, times(graph, size, subnormal_steps)), PB_I32);
    pb_value code = choose(graph, less(graph, size, number(graph, x, least_normal)), small,
                           shifted(graph, PB_SHR, bits, dropped_bits));
    pb_value negative = plus(graph, code, -(1 << (format->bits - 1)));
    return cast(graph, choose(graph, is_negative(graph, x), negative, code), format->type);
}

/* A code's bits, moved to their places in an f16, are its value over this. Kernels so get that
 * quotient without a multiplication. */
static double f16_divisor(const pb_format_info *format) {
    return ldexp(1, pb_format_bias(pb_format_info_of(PB_FORMAT_F16)) - pb_format_bias(format));
}

static pb_value as_f16(pb_graph *graph, const pb_format_info *format, pb_value codes) {
    return pb_node_dequantize(
        graph, format->format, codes, PB_NONE,
        filled(graph, PB_F16, shape_of(graph, codes), 1 / f16_divisor(format)));
}

/* ---- Weights, as [rows, groups, group] ---- */

static pb_value over_group(pb_graph *graph, pb_value each, pb_value groups) {
    return pb_place(graph, each, shape_of(graph, groups), axes_between(0, 2));
}

static double least_number(const pb_format_info *format) {
    return format->class == PB_UNSIGNED ? 0 : -format->largest;
}

/* The scales, and any zero points, that spread each group over the format's range. */
static pb_coded fit_groups(pb_graph *graph, const pb_format_info *format, pb_value groups) {
    if (!format->has_zero_points) {
        pb_value largest = reduce(graph, PB_MAX, unary(graph, PB_ABS, groups), axis_bit(2));
        return (pb_coded){.scales = nonzero(graph, times(graph, largest, 1 / format->largest))};
    }
    pb_value low =
        minimum(graph, reduce(graph, PB_MIN, groups, axis_bit(2)), number(graph, groups, 0));
    pb_value high =
        maximum(graph, reduce(graph, PB_MAX, groups, axis_bit(2)), number(graph, groups, 0));
    double steps = format->largest - least_number(format);
    pb_value scales = nonzero(graph, times(graph, subtract(graph, high, low), 1 / steps));
    pb_value below_zero = unary(graph, PB_ROUND, divide(graph, unary(graph, PB_NEG, low), scales));
    return (pb_coded){.scales = scales,
                      .zeros =
                          cast(graph, plus(graph, below_zero, least_number(format)), format->type)};
}

static pb_value integer_codes(pb_graph *graph, const pb_format_info *format, pb_value steps,
                              pb_value zeros) {
    steps = unary(graph, PB_ROUND, steps);
    if (zeros) { /* they were rounded too, so an extreme may fall outside */
        steps = clamp(graph, add(graph, steps, zeros), least_number(format), format->largest);
    }
    bool is_biased = format->class == PB_SIGNED && format->bits < CHAR_BIT;
    return cast(graph, plus(graph, steps, is_biased ? 1 << (format->bits - 1) : 0), format->type);
}

pb_coded pb_code_weights(pb_graph *graph, pb_value matrix, const pb_format_info *format,
                         int64_t group) {
    pb_tuple shape = shape_of(graph, matrix);
    pb_tuple grouped =
        group ? TUPLE(shape.at[0], pb_index_ceiling_div(graph->indices, shape.at[1], group),
                      fixed(graph, group))
              : TUPLE(shape.at[0], fixed(graph, 1), shape.at[1]);
    pb_value groups = reshape(graph, matrix, grouped);
    pb_coded made = fit_groups(graph, format, groups);
    pb_value zeros =
        made.zeros ? over_group(graph, cast(graph, made.zeros, PB_F32), groups) : PB_NONE;
    pb_value scales = over_group(graph, made.scales, groups);
    pb_value steps = divide(graph, groups, scales);
    bool is_float = format->class == PB_FLOAT;
    pb_value codes = made.codes =
        is_float ? float_codes(graph, format, steps) : integer_codes(graph, format, steps, zeros);
    if (format->stored_bits < CHAR_BIT) {
        made.codes = pb_pack_codes(graph, format, reshape(graph, codes, shape));
        codes = reshape(graph, pb_unpack_codes(graph, format, made.codes, shape.at[1]), grouped);
    }
    if (is_float && !group) {
        made.value = as_f16(graph, format, codes);
        made.scale =
            times(graph, reshape(graph, made.scales, TUPLE(shape.at[0])), f16_divisor(format));
    } else {
        made.value = pb_node_dequantize(graph, format->format, codes, zeros, scales);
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
    pb_value steps = pb_node_dequantize(graph, is_signed ? PB_FORMAT_I8 : PB_FORMAT_U8, codes,
                                        filled(graph, PB_F32, shape_of(graph, x), zero), PB_NONE);
    return (pb_coded){times(graph, steps, step)}; /* a factor, which passes move to the result */
}

pb_coded pb_code_activation(pb_graph *graph, pb_value x, const pb_format_info *format,
                            const pb_ranges *ranges, int32_t channel_axis, bool is_padded,
                            pb_value *factors) {
    *factors = PB_NONE;
    if (format->class != PB_FLOAT) {
        return code_bytes(graph, x, ranges, channel_axis, is_padded, factors);
    }
    double step = float_headroom * largest_of_all(ranges) / format->largest;
    return (pb_coded){as_f16(graph, format, float_codes(graph, format, times(graph, x, 1 / step))),
                      number(graph, x, step * f16_divisor(format))};
}
