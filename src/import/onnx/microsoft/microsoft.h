/* The domain com.microsoft: the ops that ONNX Runtime's optimisers, quantisers and model builders
 * write. Each is taken apart into the ops that it stands for, and so fuses as they would. It means
 * what ONNX Runtime computes on a CPU, or what its schema says where that has no kernel. */
#ifndef PB_IMPORT_ONNX_MICROSOFT_MICROSOFT_H
#define PB_IMPORT_ONNX_MICROSOFT_MICROSOFT_H

#include "import/onnx/importer.h"

/* The last rule of each list has no op_type. */
extern const pb_onnx_rule pb_microsoft_attention_rules[];
extern const pb_onnx_rule pb_microsoft_block_rules[];
extern const pb_onnx_rule pb_microsoft_expert_rules[];
extern const pb_onnx_rule pb_microsoft_fused_rules[];
extern const pb_onnx_rule pb_microsoft_normalization_rules[];
extern const pb_onnx_rule pb_microsoft_quantized_rules[];

/* x plus the input at `position`, a vector along its last axis, unless that is left out. */
static inline pb_value with_bias(const pb_onnx_call *call, pb_value x, int32_t position) {
    pb_graph *graph = call->graph;
    if (!pb_onnx_optional_input(call, position)) {
        return x;
    }
    PB_REQUIRE(graph, rank_of(graph, x) > 0, "a scalar cannot take a bias");
    pb_value bias = pb_onnx_shaped_input(call, position, TUPLE(last_extent(graph, x)));
    return add(graph, x, cast_like(graph, bias, x));
}

/* Between [N, spatial..., C] and [N, C, spatial...]. */
static inline pb_value channels_first(pb_graph *graph, pb_value x) {
    return rank_of(graph, x) > 2 ? pb_move_axis(graph, x, rank_of(graph, x) - 1, 1) : x;
}

static inline pb_value channels_last(pb_graph *graph, pb_value x) {
    return rank_of(graph, x) > 2 ? pb_move_axis(graph, x, 1, rank_of(graph, x) - 1) : x;
}

/* ---- quantized.c ---- */

/* Integers, with the scale and the zero point, which may be PB_NONE, that make them reals. */
typedef struct pb_microsoft_codes {
    pb_value codes, scale, zero_point;
} pb_microsoft_codes;

/* From the inputs at these positions. */
pb_microsoft_codes pb_microsoft_read_codes(const pb_onnx_call *call, int32_t codes, int32_t scale,
                                           int32_t zero_point);

/* The matrix product of the reals, as f32, by way of exact integer sums. */
pb_value pb_microsoft_integer_product(pb_graph *graph, pb_microsoft_codes a, pb_microsoft_codes b);

/* ---- blocks.c ---- */

/* The reals, in the type of the scales, of bytes that hold codes of 2, 4 or 8 bits along their last
 * axis. A block of that axis shares a scale and a zero point. Zero points are packed like the
 * codes, and by default are half of their range. */
pb_value pb_microsoft_expand_blocks(pb_graph *graph, pb_microsoft_codes packed, int64_t bits,
                                    int64_t block_size);

#endif
