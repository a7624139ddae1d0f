/* Finds the values that fused code must round as the graph says.
 *
 * A kernel keeps 16-bit values in f32, and may fuse a product into a sum. So a value's last bits
 * depend on which kernel computes it. That is harmless until something discrete reads it: a
 * gradient looks for the element that equals a saved maximum, and finds none. The two may even be
 * in different programs, so the only value that they can agree on is the graph's own. Demands start
 * at such readers, and go back through elementwise steps to the nearest stored value or sum. */
#include "fuse/fuse.h"

static bool is_short_float(pb_type type) {
    return pb_type_widened(type) != type;
}

/* What a node asks of its inputs for its own sake. */
static pb_rounding_level demand_of(const pb_graph *graph, const pb_node *node, bool is_seen_wide) {
    if (node->kind != PB_NODE_MAP) { /* a reduction, a scan or a scatter may choose */
        bool chooses = node->kind == PB_NODE_SORT || node->kind == PB_NODE_SUPPRESS ||
                       node->kind == PB_NODE_DESCEND || node->op == PB_MIN || node->op == PB_MAX;
        return chooses ? PB_ROUND_ALWAYS : PB_ROUND_FREELY;
    }
    switch (node->op) {
    case PB_EQ:
    case PB_NE:
    case PB_FLOOR:
    case PB_CEIL:
    case PB_ROUND:
    case PB_REM:
    case PB_BITCAST:
        return PB_ROUND_ALWAYS;
    case PB_LT:
    case PB_LE:
        return PB_ROUND_SHORT_FLOATS;
    case PB_CAST:
        if (!pb_type_is(node->type, PB_FLOAT)) {
            return PB_ROUND_ALWAYS;
        }
        /* Ops widen their inputs too, but narrow their results again. */
        return is_seen_wide && is_short_float(pb_node_at(graph, node->inputs[0])->type)
                   ? PB_ROUND_SHORT_FLOATS
                   : PB_ROUND_FREELY;
    default:
        return PB_ROUND_FREELY;
    }
}

const pb_rounding *pb_find_roundings(const pb_fusion_input *input, pb_attention_matches attention) {
    const pb_graph *graph = input->graph;
    pb_rounding *roundings = PB_NEW(input->arena, pb_rounding, input->value_count);
    /* Whether a value reaches a result without being narrowed to 16 bits on the way. */
    bool *is_seen_wide = PB_NEW(input->arena, bool, input->value_count);
    PB_EACH (output, input->entry->outputs) {
        is_seen_wide[output->value] = true;
    }
    PB_EACH (assignment, input->entry->assignments) {
        is_seen_wide[assignment->value] = true;
    }
    for (pb_value value = input->value_count - 1; value > PB_NONE; value--) {
        const pb_node *node = pb_node_at(graph, value);
        if (!input->live[value]) {
            continue;
        }
        /* An attention computes each score once, and nothing outside sees it. */
        if (pb_is_inside_attention(attention, value)) {
            roundings[value].is_exponent |= value >= attention[value]->score.value;
            continue;
        }
        is_seen_wide[value] &= !is_short_float(node->type);
        pb_rounding_level demand = demand_of(graph, node, is_seen_wide[value]);
        if (pb_can_be_recomputed(node) && roundings[value].level > demand) {
            demand = roundings[value].level;
        }
        bool takes_exponent = pb_node_is_map(node, PB_EXP) || pb_node_is_map(node, PB_EXP2) ||
                              (pb_can_be_recomputed(node) && roundings[value].is_exponent);
        for (int32_t i = 0; i < node->input_count; i++) {
            pb_value operand = node->inputs[i];
            is_seen_wide[operand] |= is_seen_wide[value];
            roundings[operand].is_exponent |= takes_exponent;
            if (pb_type_is(pb_node_at(graph, operand)->type, PB_FLOAT) &&
                demand > roundings[operand].level) {
                roundings[operand].level = demand;
            }
        }
    }
    return roundings;
}
