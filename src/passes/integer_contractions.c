/* Needs formats to have been found. Keeps results up to rounding: the sums become exact.
 *
 * A contraction of two quantised operands is one of integers, with the scales applied to its
 * result. Every such contraction gets one form. The weights, or else the right operand, are plain
 * i8, and their zero point corrects the result. The other operand is an i16 with its zero point
 * taken off, so that padding is still zero; layout/operand_formats.c narrows it where the target
 * can use that. */
#include "passes/contractions.h"
#include "passes/passes.h"
#include "passes/quantized.h"
#include "passes/rewrite.h"

/* The most products of bytes, less their zero points, whose sum is sure to fit an i32. */
static const int64_t longest_exact_sum = INT32_MAX / (UINT8_MAX * UINT8_MAX);

typedef struct operand {
    pb_value value;
    pb_quantized source;
    pb_value scale; /* over the result, or PB_NONE */
} operand;

static bool study(pb_graph *graph, const pb_node *node, int32_t side, operand *found) {
    *found = (operand){node->inputs[side]};
    if (!pb_as_quantized(graph, pb_operand_source(graph, found->value), &found->source) ||
        found->source.format->class == PB_FLOAT) {
        return false;
    }
    if (found->source.scale) {
        pb_value scale = pb_unguarded_view_like(graph, found->value, found->source.scale);
        found->scale = pb_hoist_out_of_sums(graph, node, side, scale);
    }
    pb_value zero = pb_unguarded_view_like(graph, found->value, found->source.zero);
    return (found->scale || !found->source.scale) && pb_hoist_out_of_sums(graph, node, side, zero);
}

static pb_value centred(pb_graph *graph, const operand *side) {
    pb_quantized steps = {side->source.format, side->source.codes, side->source.zero};
    pb_value wide = pb_is_splat_of(graph, steps.zero, 0) ? cast(graph, steps.codes, PB_I16)
                                                         : pb_dequantized(graph, steps, PB_I16);
    return pb_view_like(graph, side->value, wide, 0);
}

/* Narrow codes are unpacked in every run, and unsigned ones take the least work. */
static pb_quantized as_i8(pb_graph *graph, pb_quantized number) {
    if (number.format->bits < CHAR_BIT) {
        number = pb_bias_codes(graph, number);
        number.codes =
            pb_view_like(graph, number.codes,
                         pb_node_cast(graph, pb_operand_source(graph, number.codes), PB_I8), 0);
        return number;
    }
    return number.format->type == PB_I8 ? number : pb_flip_sign(graph, number);
}

static pb_value integer_sums(pb_graph *graph, const pb_node *node, const operand sides[2],
                             int32_t plain) {
    pb_quantized weights = as_i8(graph, sides[plain].source);
    pb_value zero = pb_unguarded_view_like(graph, sides[plain].value, weights.zero);
    bool pads_wrongly =
        pb_node_at(graph, sides[plain].value)->guard.count > 0 && !pb_is_splat_of(graph, zero, 0);

    pb_value operands[2];
    operands[!plain] = centred(graph, &sides[!plain]);
    operands[plain] = pads_wrongly ? centred(graph, &sides[plain])
                                   : pb_view_like(graph, sides[plain].value, weights.codes, 0);
    pb_value sums = pb_node_contract(graph, operands[0], operands[1], node->contraction, PB_I32);
    return pads_wrongly ? sums
                        : pb_correct_for_zero(graph, node, sums, plain, zero, operands[!plain]);
}

static bool fits_i32(pb_graph *graph, const pb_node *node) {
    int64_t longest = pb_index_at(graph->indices, sizes_of(graph, node).sums)->high;
    return node->type == PB_I32 ||
           (pb_type_widened(node->type) == PB_F32 && longest <= longest_exact_sum);
}

static pb_value make_integer(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    operand sides[2];
    if (node->kind != PB_NODE_CONTRACT || node->contraction.sums == 0 || !fits_i32(graph, node) ||
        !study(graph, node, 0, &sides[0]) || !study(graph, node, 1, &sides[1])) {
        return PB_NONE;
    }
    const pb_value *inputs = pb_node_at(rewrite->from, original)->inputs;
    int32_t plain = rewrite->is_constant[inputs[1]] || !rewrite->is_constant[inputs[0]];
    pb_value result = integer_sums(graph, node, sides, plain);
    if (node->type == PB_I32) {
        return result;
    }
    result = cast(graph, result, PB_F32);
    pb_value scale = filled(graph, PB_F32, node->shape, 1);
    for (int32_t side = 0; side < 2; side++) {
        scale =
            sides[side].scale ? pb_map_sparingly(graph, PB_MUL, sides[side].scale, scale) : scale;
    }
    result = pb_node_map(graph, PB_MUL, result, scale, PB_NONE);
    return pb_node_narrow(graph, result, node->type);
}

pb_graph *pb_make_contractions_integer(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, make_integer, NULL);
}
