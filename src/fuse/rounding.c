/* Finds the values that fused code must round as the graph says.
 *
 * A kernel keeps 16-bit values in f32, and may fuse a product into a sum. So a value's last bits
 * depend on which kernel computes it. That is harmless until something discrete reads it: a
 * gradient looks for the element that equals a saved maximum, and finds none. The two may even be
 * in different programs, so the only value that they can agree on is the graph's own. Demands start
 * at such readers, and go back through elementwise steps to the nearest stored value or sum. */
#include "fuse/fusion.h"

static bool is_short_float(pb_type type) {
    return pb_type_widened(type) != type;
}

static pb_type input_type(const pb_graph *graph, const pb_node *node) {
    return pb_node_at(graph, node->inputs[0])->type;
}

/* What a node asks of its inputs for its own sake. */
static pb_rounding demand_of(const pb_graph *graph, const pb_node *node, bool is_seen_wide) {
    switch (node->kind) {
    case PB_NODE_SORT:
        return PB_ROUND_ALWAYS;
    case PB_NODE_REDUCE:
    case PB_NODE_SCAN:
    case PB_NODE_SCATTER:
        return node->op == PB_MIN || node->op == PB_MAX ? PB_ROUND_ALWAYS : PB_ROUND_FREELY;
    case PB_NODE_MAP:
        break;
    default:
        return PB_ROUND_FREELY;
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
        return is_seen_wide && is_short_float(input_type(graph, node)) ? PB_ROUND_SHORT_FLOATS
                                                                       : PB_ROUND_FREELY;
    default:
        return PB_ROUND_FREELY;
    }
}

/* Its kernel computes each score once, and nothing outside sees it. */
static bool is_inside_attention(const pb_fusion *fusion, pb_value value) {
    const pb_group *group = fusion->facts[value].group;
    return group && group->kind == PB_GROUP_ATTENTION && group->root != value;
}

void pb_find_roundings(pb_fusion *fusion) {
    const pb_graph *graph = fusion->graph;
    /* Whether a value reaches a result without being narrowed to 16 bits on the way. */
    bool *is_seen_wide = PB_NEW(fusion->arena, bool, graph->nodes.count);
    PB_EACH (output, fusion->entry->outputs) {
        is_seen_wide[output->value] = true;
    }
    PB_EACH (assignment, fusion->entry->assignments) {
        is_seen_wide[assignment->value] = true;
    }
    for (pb_value value = graph->nodes.count - 1; value > PB_NONE; value--) {
        const pb_node *node = pb_node_at(graph, value);
        if (!fusion->live[value] || is_inside_attention(fusion, value)) {
            continue;
        }
        is_seen_wide[value] &= !is_short_float(node->type);
        pb_rounding demand = demand_of(graph, node, is_seen_wide[value]);
        if (pb_can_be_recomputed(node) && fusion->facts[value].rounding > demand) {
            demand = fusion->facts[value].rounding;
        }
        bool takes_exponent = (node->kind == PB_NODE_MAP && node->op == PB_EXP) ||
                              (pb_can_be_recomputed(node) && fusion->facts[value].is_exponent);
        for (int32_t i = 0; i < node->input_count; i++) {
            pb_value input = node->inputs[i];
            is_seen_wide[input] |= is_seen_wide[value];
            fusion->facts[input].is_exponent |= takes_exponent;
            if (pb_type_is(pb_node_at(graph, input)->type, PB_FLOAT) &&
                demand > fusion->facts[input].rounding) {
                fusion->facts[input].rounding = demand;
            }
        }
    }
}

/* Whether each element of the result is one of an input's, perhaps but for its sign. */
static bool only_chooses(const pb_node *node) {
    bool chooses = node->op == PB_MIN || node->op == PB_MAX;
    if (node->kind == PB_NODE_MAP) {
        return chooses || node->op == PB_SELECT || node->op == PB_NEG || node->op == PB_ABS ||
               node->op == PB_COPY;
    }
    return node->kind == PB_NODE_REDUCE ? chooses : pb_can_be_recomputed(node);
}

pb_term pb_round_as_needed(pb_fusion *fusion, pb_value value, pb_term term) {
    const pb_value_facts *facts = &fusion->facts[value];
    const pb_node *node = pb_node_at(fusion->graph, value);
    if (facts->rounding == PB_ROUND_FREELY) {
        return term;
    }
    pb_type type = only_chooses(node) ? pb_type_widened(node->type) : node->type;
    /* Where `precision` narrows its storage, the kernel that stores it must agree with the rest. */
    if (node->type == PB_F32 && facts->home.storage != PB_NO_STORAGE) {
        type = fusion->schedule->storages.items[facts->home.storage].type;
    }
    pb_term_pool *terms = &fusion->schedule->terms;
    return pb_term_cast(terms, pb_term_cast(terms, term, type), pb_type_widened(type));
}

pb_term pb_add_as_needed(pb_fusion *fusion, const pb_node *sum, pb_term a, pb_term b) {
    pb_term_pool *terms = &fusion->schedule->terms;
    bool may_fuse = true;
    bool has_product = false;
    for (int32_t i = 0; i < 2; i++) {
        const pb_term_node *term = pb_term_at(terms, i == 0 ? a : b);
        has_product |= term->kind == PB_TERM_OP && term->op == PB_MUL;
        may_fuse &= fusion->facts[sum->inputs[i]].rounding != PB_ROUND_ALWAYS ||
                    term->kind == PB_TERM_LOAD || term->kind == PB_TERM_CONSTANT ||
                    term->kind == PB_TERM_GIVEN;
    }
    if (sum->op == PB_SUB) {
        /* A softmax's exponent is a product less its maximum, which another program may have found.
         */
        may_fuse &= has_product && pb_type_is(sum->type, PB_FLOAT) &&
                    !fusion->facts[sum->inputs[0]].is_exponent;
    }
    /* Back ends fuse a product into a sum, and never into a difference. */
    pb_scalar_op op = may_fuse ? PB_ADD : PB_SUB;
    b = op == sum->op ? b : pb_term_op(terms, PB_NEG, b, PB_NO_TERM, PB_NO_TERM);
    return pb_term_op(terms, op, a, b, PB_NO_TERM);
}
