/* An activation's scale comes from the samples' extremes, and it is rounded to nearest. */
#include "quantize/codes.h"

#include <float.h>
#include <math.h>

#include "base/text.h"
#include "ops/math/packing.h"
#include "ops/tensor.h"
#include "passes/quantized.h"

/* Activations may pass their samples' range, and a float loses nothing by leaving room. */
static const double float_headroom = 4;

/* A channel that the samples left nearly empty must not be blown up. */
static const float least_relative_factor = 1.0f / 16;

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

/* ---- Weights ---- */

static pb_value stored(pb_graph *graph, const pb_weight_matrix *matrix, const char *kind,
                       pb_type type, int64_t length, const void *data) {
    return pb_node_weight(graph, pb_format(graph->arena, "%s/%s", matrix->name, kind), type,
                          &TUPLE(fixed(graph, matrix->rows), fixed(graph, length)), data);
}

pb_coded pb_coded_weights(pb_graph *graph, const pb_weight_matrix *matrix) {
    const pb_format_info *format = matrix->format;
    int64_t group = matrix->group ? matrix->group : matrix->length;
    pb_tuple shape = TUPLE(fixed(graph, matrix->rows), fixed(graph, matrix->length));
    pb_value bytes = stored(graph, matrix, "codes", format->type,
                            matrix->length * format->stored_bits / CHAR_BIT, matrix->codes);
    pb_value codes = pb_unpack_codes(graph, format, bytes, shape.at[1]);
    pb_value scales = widen(graph, stored(graph, matrix, "scales", pb_scale_type(matrix),
                                          matrix->length / group, matrix->scales));
    if (format->class == PB_FLOAT && !matrix->group) {
        scales = times(graph, reshape(graph, scales, TUPLE(shape.at[0])), f16_divisor(format));
        return (pb_coded){as_f16(graph, format, codes), scales};
    }
    pb_tuple at = coordinates(graph, shape);
    at.at[1] = pb_index_div(graph->indices, at.at[1], fixed(graph, group));
    return (pb_coded){pb_node_dequantize(graph, format->format, codes,
                                         filled(graph, PB_F32, shape, pb_zero_point(format)),
                                         view(graph, scales, shape, at))};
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
const float *pb_channel_factors(const pb_graph *graph, const pb_node *contraction,
                                const pb_format_info *format, const pb_ranges *ranges) {
    if (format->class == PB_FLOAT || pb_channel_axis(graph, contraction) < 0) {
        return NULL;
    }
    float *factors = PB_NEW(graph->arena, float, ranges->channels);
    float largest = largest_of_all(ranges);
    for (int64_t i = 0; i < ranges->channels; i++) {
        factors[i] = fmaxf(sqrtf(largest_size(ranges, i) / largest), least_relative_factor);
    }
    return factors;
}

/* Padding must be the code 0. */
static pb_coded code_bytes(pb_graph *graph, const pb_node *contraction, pb_value x,
                           const pb_ranges *ranges, const float *factors) {
    float low = 0;
    float high = 0;
    for (int64_t i = 0; i < ranges->channels; i++) {
        low = fminf(low, ranges->lows[i] / (factors ? factors[i] : 1));
        high = fmaxf(high, ranges->highs[i] / (factors ? factors[i] : 1));
    }
    bool is_padded = pb_node_at(graph, contraction->inputs[0])->guard.count > 0;
    bool is_signed = is_padded && low < 0;
    double step = is_signed ? fmaxf(-low, high) / INT8_MAX : (high - low) / UINT8_MAX;
    step = step > 0 ? step : 1;
    double zero = is_signed ? 0 : rint(-low / step);

    pb_value inverses = number(graph, x, 1 / step);
    if (factors) {
        pb_value each =
            pb_node_literal(graph, PB_F32, &TUPLE(fixed(graph, ranges->channels)), factors);
        inverses = pb_place(graph, divide(graph, inverses, each), shape_of(graph, x),
                            axis_bit(pb_channel_axis(graph, contraction)));
    }
    pb_value codes =
        cast(graph, plus(graph, unary(graph, PB_ROUND, multiply(graph, x, inverses)), zero),
             is_signed ? PB_I8 : PB_U8);
    pb_value steps = pb_node_dequantize(graph, is_signed ? PB_FORMAT_I8 : PB_FORMAT_U8, codes,
                                        filled(graph, PB_F32, shape_of(graph, x), zero), PB_NONE);
    return (pb_coded){times(graph, steps, step)}; /* a factor, which passes move to the result */
}

pb_coded pb_code_activation(pb_graph *graph, const pb_node *contraction,
                            const pb_weight_matrix *matrix, const pb_ranges *ranges) {
    const pb_format_info *format = matrix->format;
    pb_value x = widen(graph, pb_operand_source(graph, contraction->inputs[0]));
    if (format->class != PB_FLOAT) {
        return code_bytes(graph, contraction, x, ranges, matrix->factors);
    }
    double step = float_headroom * largest_of_all(ranges) / format->largest;
    return (pb_coded){as_f16(graph, format, float_codes(graph, format, times(graph, x, 1 / step))),
                      number(graph, x, step * f16_divisor(format))};
}
