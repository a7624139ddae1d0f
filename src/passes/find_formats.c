/* Needs splats to be visible. Keeps results up to rounding.
 *
 * A program may spell a quantised operand out, as (codes - zero) * scale with casts anywhere, and
 * with masks around codes of a few bits. Where a contraction could gain by it, this pass makes that
 * a `dequantize` node. No later step looks for formats in arithmetic. */
#include "passes/passes.h"
#include "passes/quantized.h"
#include "passes/rewrite.h"

/* Bytes that are `field & mask`, less half of their range if they are signed, as a format's codes.
 * Any other value stays as it is. */
static pb_value name_narrow_codes(pb_graph *graph, pb_value value) {
    pb_viewed_map top = pb_map_under(graph, value);
    bool is_signed = top.op == PB_SUB && pb_node_at(graph, value)->type == PB_I8;
    pb_viewed_map masking = is_signed ? pb_map_under(graph, top.operands[0]) : top;
    if (masking.op != PB_AND || pb_type_size(pb_node_at(graph, value)->type) != 1) {
        return value;
    }
    for (int32_t i = 0; i < PB_FORMAT_COUNT; i++) {
        const pb_format_info *row = &pb_format_infos[i];
        int64_t half = INT64_C(1) << (row->bits - 1);
        if (row->bits < CHAR_BIT && row->class == (is_signed ? PB_SIGNED : PB_UNSIGNED) &&
            pb_is_splat_of(graph, masking.operands[1], 2 * half - 1) &&
            (!is_signed || pb_is_splat_of(graph, top.operands[1], half))) {
            return pb_node_decode(graph, row->format,
                                  pb_node_cast(graph, masking.operands[0], row->type));
        }
    }
    return value;
}

static bool match_codes(pb_graph *graph, pb_value value, pb_quantized *found) {
    return pb_as_quantized(graph, name_narrow_codes(graph, pb_under_casts(graph, value)), found);
}

static bool match_difference(pb_graph *graph, pb_value value, pb_quantized *found) {
    if (match_codes(graph, value, found)) {
        return true;
    }
    pb_viewed_map top = pb_map_under(graph, pb_under_casts(graph, value));
    if ((top.op != PB_SUB && top.op != PB_ADD) || !match_codes(graph, top.operands[0], found) ||
        found->scale || !pb_is_splat_of(graph, found->zero, 0)) {
        return false;
    }
    found->zero = pb_as_zero_point(graph, top.operands[1], top.op == PB_ADD);
    return found->zero != PB_NONE;
}

static bool match_product(pb_graph *graph, pb_value value, pb_quantized *found) {
    if (match_difference(graph, value, found)) {
        return true;
    }
    value = pb_under_casts(graph, value);
    pb_viewed_map top = pb_map_under(graph, value);
    bool scales = top.op == PB_MUL && pb_type_is(pb_node_at(graph, value)->type, PB_FLOAT);
    for (int32_t side = 0; scales && side < 2; side++) {
        if (match_difference(graph, top.operands[side], found) && !found->scale) {
            found->scale = top.operands[!side];
            return true;
        }
    }
    return false;
}

/* The operand with its format named, or PB_NONE if it is not quantised. */
static pb_value with_format(pb_graph *graph, pb_value operand) {
    pb_value source = pb_operand_source(graph, operand);
    pb_quantized found;
    pb_quantized named;
    if (!match_product(graph, source, &found)) {
        return PB_NONE;
    }
    if (pb_as_quantized(graph, source, &named) && named.format == found.format) {
        return operand;
    }
    return pb_view_like(graph, operand,
                        pb_dequantized(graph, found, pb_node_at(graph, source)->type), 0);
}

/* Products gain where both operands are quantised, or the right one is quantised weights. */
static pb_value find_formats(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    pb_value right = node->kind == PB_NODE_CONTRACT ? with_format(graph, node->inputs[1]) : PB_NONE;
    pb_value left = right ? with_format(graph, node->inputs[0]) : PB_NONE;
    if (!right || !(left || rewrite->is_constant[pb_node_at(rewrite->from, original)->inputs[1]])) {
        return PB_NONE;
    }
    return pb_node_contract(graph, left ? left : node->inputs[0], right, node->contraction,
                            node->type);
}

pb_graph *pb_find_formats(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, find_formats, NULL);
}
