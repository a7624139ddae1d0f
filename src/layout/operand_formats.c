/* Gives contractions the narrowest operands that the target multiplies: bytes, e4m3 or TF32.
 *
 * Such instructions take four bytes along the sum at a time, so the last summed axis is also padded
 * to a multiple of four. */
#include "layout/layout.h"
#include "passes/quantized.h"
#include "passes/quantized_matrix.h"
#include "passes/rewrite.h"

enum {
    WORD_BYTES = 4
};

/* With zeros, or with the operand's own fill, since the other one has zeros there. */
static pb_value pad_last_sum(pb_graph *graph, pb_value operand, int32_t axis) {
    pb_index_pool *indices = graph->indices;
    const pb_node *node = pb_node_at(graph, operand);
    pb_index extent = node->shape.at[axis];
    pb_tuple shape = node->shape;
    shape.at[axis] =
        pb_index_times(indices, pb_index_ceiling_div(indices, extent, WORD_BYTES), WORD_BYTES);
    pb_tuple own = pb_shape_coordinates(indices, &shape);
    pb_guard inside = pb_guard_require_within(indices, (pb_guard){0}, own.at[axis], extent);
    return pb_node_guarded_view(graph, operand, &shape, &own, inside, node->fill);
}

static pb_value contract_bytes(pb_graph *graph, const pb_value operands[2], pb_contraction axes,
                               pb_type type) {
    return pb_node_contract(
        graph, pad_last_sum(graph, operands[0], axes.batch + axes.rows + axes.sums - 1),
        pad_last_sum(graph, operands[1], axes.batch + axes.sums - 1), axes, type);
}

/* ---- Integers, in the form that passes/integer_contractions.c leaves ---- */

/* Of the signs that the target takes, the one whose zero point is 0, if there is one. */
static pb_quantized choose_sign(pb_graph *graph, const pb_target *target, pb_quantized number) {
    pb_quantized flipped = pb_flip_sign(graph, number);
    bool may_stay = pb_target_takes(target, pb_format_of_type(number.format->type));
    bool may_flip = pb_target_takes(target, flipped.format->format);
    return may_flip && (!may_stay || pb_is_splat_of(graph, flipped.zero, 0)) ? flipped : number;
}

/* The operand's view of its codes, which pads with their zero point. */
static pb_value view_codes(pb_graph *graph, pb_value operand, pb_quantized number) {
    pb_type type = number.format->type;
    pb_bits zero = 0;
    if (pb_node_is_splat(graph, number.zero, &zero) ||
        pb_node_at(graph, operand)->guard.count == 0) {
        return pb_view_like(graph, operand, number.codes, pb_bits_cast(type, PB_I16, zero));
    }
    pb_value zeros = pb_unguarded_view_like(graph, operand, number.zero);
    return pb_node_cast(graph, pb_node_map(graph, PB_ADD, operand, zeros, PB_NONE), type);
}

static pb_value narrow_integers(pb_graph *graph, const pb_target *target, const pb_node *node) {
    int32_t side = pb_node_at(graph, node->inputs[0])->type == PB_I8;
    pb_value operands[] = {node->inputs[0], node->inputs[1]};
    pb_quantized number;
    if (pb_node_at(graph, operands[side])->type != PB_I16 ||
        pb_node_at(graph, operands[!side])->type != PB_I8 ||
        pb_node_at(graph, operands[!side])->fill != 0) {
        return PB_NONE;
    }
    if (pb_target_takes(target, PB_FORMAT_I16)) {
        return contract_bytes(graph, operands, node->contraction, PB_I32);
    }
    if (!pb_target_takes(target, PB_FORMAT_U8 | PB_FORMAT_I8) ||
        !pb_as_quantized(graph, pb_operand_source(graph, operands[side]), &number)) {
        return PB_NONE;
    }
    number = choose_sign(graph, target, number);
    pb_value zero = pb_unguarded_view_like(graph, operands[side], number.zero);
    if (!pb_hoist_out_of_sums(graph, node, side, zero)) {
        return PB_NONE;
    }
    operands[side] = view_codes(graph, operands[side], number);
    pb_value sums = contract_bytes(graph, operands, node->contraction, PB_I32);
    return pb_correct_for_zero(graph, node, sums, side, zero, operands[!side]);
}

/* ---- Floats ---- */

/* Both operands must be codes of one float format, each with a single scale and no zero point. */
static pb_value multiply_float_codes(pb_graph *graph, const pb_target *target,
                                     const pb_node *node) {
    pb_contraction axes = node->contraction;
    pb_value operands[2];
    double factor = 1;
    for (int32_t side = 0; side < 2; side++) {
        pb_quantized number;
        pb_bits scale;
        if (!pb_as_quantized(graph, pb_operand_source(graph, node->inputs[side]), &number) ||
            number.format->class != PB_FLOAT || !pb_target_takes(target, number.format->format) ||
            (side == 1 && number.format->format != axes.format) ||
            !pb_is_splat_of(graph, number.zero, 0) ||
            (number.scale && !pb_node_is_splat(graph, number.scale, &scale))) {
            return PB_NONE;
        }
        axes.format = number.format->format;
        factor *= number.scale ? pb_bits_to_real(pb_node_at(graph, number.scale)->type, scale) : 1;
        operands[side] = pb_view_like(graph, node->inputs[side], number.codes, 0);
    }
    pb_value sums = contract_bytes(graph, operands, axes, PB_F32);
    return pb_node_narrow(
        graph, pb_node_map_with_bits(graph, PB_MUL, sums, pb_bits_from_real(PB_F32, factor)),
        node->type);
}

/* The matrix units ignore the low bits, so adding half of their weight rounds to nearest. A NaN is
 * left alone, since the carry could make it a number. So is an input: no kernel writes it, and
 * rounding would cost a pass of its own. */
static pb_value use_tf32(pb_graph *graph, const pb_node *node) {
    const pb_format_info *tf32 = pb_format_info_of(PB_FORMAT_TF32);
    int32_t dropped_bits = tf32->stored_bits - tf32->bits;
    pb_value operands[2];
    for (int32_t side = 0; side < 2; side++) {
        pb_value source = pb_operand_source(graph, node->inputs[side]);
        pb_value bits = pb_node_map_with_bits(graph, PB_ADD, pb_node_bitcast(graph, source, PB_U32),
                                              1 << (dropped_bits - 1));
        bits = pb_node_map_with_bits(graph, PB_AND, bits, UINT32_MAX << dropped_bits);
        pb_value is_number = pb_node_map(graph, PB_EQ, source, source, PB_NONE);
        pb_value rounded =
            pb_node_map(graph, PB_SELECT, is_number, pb_node_bitcast(graph, bits, PB_F32), source);
        operands[side] = pb_node_at(graph, source)->kind == PB_NODE_INPUT
                             ? node->inputs[side]
                             : pb_view_like(graph, node->inputs[side], rounded, 0);
    }
    pb_contraction axes = node->contraction;
    axes.format = PB_FORMAT_TF32;
    return pb_node_contract(graph, operands[0], operands[1], axes, PB_F32);
}

/* They are widened again, as those of a model that stores them so are. */
static pb_value narrow_weights(pb_rewrite *rewrite, const pb_node *old, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    const pb_target *target = rewrite->state;
    int32_t side = rewrite->is_constant[old->inputs[1]];
    pb_value source = pb_operand_source(graph, node->inputs[side]);
    bool is_narrow = pb_type_bits(pb_node_at(graph, pb_under_casts(graph, source))->type) <= 16;
    if (!rewrite->is_constant[old->inputs[side]] || is_narrow || pb_is_kept(graph, node) ||
        pb_find_dequantization(graph, node, &(pb_dequantization){0})) {
        return PB_NONE;
    }
    pb_value operands[] = {node->inputs[0], node->inputs[1]};
    graph->block = 0;
    pb_value narrow = pb_node_cast(graph, source, target->precision);
    operands[side] = pb_view_like(graph, operands[side], pb_node_cast(graph, narrow, PB_F32), 0);
    graph->block = node->block;
    return pb_node_contract(graph, operands[0], operands[1], node->contraction, node->type);
}

/* With fewer rows or columns, memory sets the pace and not the products. */
static bool pays_for_tf32(const pb_graph *graph, const pb_node *node) {
    const double least_side = 8;
    pb_contraction axes = node->contraction;
    pb_tuple rows = pb_tuple_slice(&node->shape, axes.batch, axes.rows);
    pb_tuple columns = pb_tuple_slice(&node->shape, axes.batch + axes.rows, axes.columns);
    return pb_typical_size(graph, &rows) >= least_side &&
           pb_typical_size(graph, &columns) >= least_side;
}

/* Whether it is an exponential under quotients and selections. */
static bool is_softmax_weight(const pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    if (pb_node_is_map(node, PB_EXP)) {
        return true;
    }
    bool chooses = pb_node_is_map(node, PB_SELECT);
    return (chooses || node->kind == PB_NODE_VIEW || pb_node_is_map(node, PB_DIV)) &&
           is_softmax_weight(graph, node->inputs[chooses ? 2 : 0]);
}

/* An attention is faster fused, in f32, than with its weights rounded and stored. */
static bool ends_attention(const pb_rewrite *rewrite, const pb_target *target, pb_value value) {
    const pb_node *node = pb_node_at(rewrite->from, value);
    pb_value weights = node->inputs[0];
    pb_tuple columns = pb_tuple_slice(
        &node->shape, node->contraction.batch + node->contraction.rows, node->contraction.columns);
    int64_t head = (int64_t)pb_typical_size(rewrite->from, &columns);
    int32_t most_uses =
        pb_node_is_map(pb_node_at(rewrite->from, weights), PB_EXP) ? 2 : 1; /* a late sum */
    return target->fuses_attention && target->fuses_attention(target, PB_F32, head, head) &&
           is_softmax_weight(rewrite->from, weights) && rewrite->use_counts[weights] <= most_uses;
}

static pb_value choose_format(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    const pb_target *target = rewrite->state;
    if (node->kind != PB_NODE_CONTRACT || node->contraction.sums == 0 ||
        rewrite->is_constant[original]) {
        return PB_NONE;
    }
    pb_type type = pb_node_at(graph, node->inputs[0])->type;
    if (node->type == PB_I32) {
        return narrow_integers(graph, target, node);
    }
    if (type == PB_F16) {
        return multiply_float_codes(graph, target, node);
    }
    if (type == PB_F32 && target->narrows_only_weights) {
        return narrow_weights(rewrite, pb_node_at(rewrite->from, original), node);
    }
    pb_dequantization unused;
    bool is_tf32 = type == PB_F32 && node->type == PB_F32 && target->allows_tf32 &&
                   pb_target_takes(target, PB_FORMAT_TF32) && !pb_is_kept(graph, node) &&
                   pays_for_tf32(graph, node) && !pb_find_dequantization(graph, node, &unused) &&
                   !ends_attention(rewrite, target, original);
    return is_tf32 ? use_tf32(graph, node) : PB_NONE;
}

pb_graph *pb_choose_formats(const pb_graph *graph, const pb_target *target) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, choose_format, (void *)target);
}
