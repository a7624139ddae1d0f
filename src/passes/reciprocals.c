/* Needs splats to be visible. Multiplies by the reciprocal of a constant divisor where
 * docs/numbers.md allows it. The product may be a unit in the last place off, which makes
 * floor(41 / 41) zero. So every path from the quotient must end in something that rounds anyway,
 * and on the way pass nothing that could turn a small error into a large one. */
#include <math.h>

#include "passes/passes.h"
#include "passes/rewrite.h"

/* A stencil writes a sum over a window as additions of shifted views. For each such view or
 * addition, the tensor that it is of. */
static pb_value *find_summed(const pb_graph *graph) {
    pb_value *summed = PB_NEW(graph->arena, pb_value, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (node->kind == PB_NODE_VIEW) {
            summed[value] = node->inputs[0];
        } else if (node->kind == PB_NODE_MAP && node->op == PB_ADD &&
                   summed[node->inputs[0]] == summed[node->inputs[1]]) {
            summed[value] = summed[node->inputs[0]];
        }
    }
    return summed;
}

/* Whether the node is a sum, a contraction, an exponential or a cast to a narrower float. */
static bool absorbs_error(const pb_graph *graph, const pb_value *summed, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    if (node->kind != PB_NODE_MAP) {
        return node->kind == PB_NODE_CONTRACT ||
               (node->kind == PB_NODE_REDUCE && node->op == PB_ADD);
    }
    if (node->op == PB_CAST || node->op == PB_NARROW) {
        return pb_type_is(node->type, PB_FLOAT) &&
               pb_type_bits(node->type) < pb_type_bits(pb_node_at(graph, node->inputs[0])->type);
    }
    return summed[value] != PB_NONE || node->op == PB_EXP || node->op == PB_EXPM1;
}

/* Whether the result moves only a little when this input does, for any value of it. */
static bool is_continuous_in(const pb_node *node, int32_t input) {
    if (node->kind != PB_NODE_MAP) {
        return node->kind == PB_NODE_VIEW || node->kind == PB_NODE_CONCAT ||
               node->kind == PB_NODE_GATHER || node->kind == PB_NODE_REDUCE;
    }
    switch (node->op) {
    case PB_COPY:
    case PB_NEG:
    case PB_ABS:
    case PB_TANH:
    case PB_ERF:
    case PB_ADD:
    case PB_SUB:
    case PB_MUL:
    case PB_MIN:
    case PB_MAX:
    case PB_SELECT:
        return true;
    default:
        return node->op == PB_DIV && input == 0;
    }
}

/* For each value, whether any entry point could show an error in its last place. */
static bool *find_exposed(const pb_graph *graph) {
    const pb_value *summed = find_summed(graph);
    bool *exposed = PB_NEW(graph->arena, bool, graph->nodes.count);
    PB_EACH (entry, graph->entries) {
        const bool *live = pb_graph_live(graph, entry);
        PB_EACH (output, entry->outputs) {
            exposed[output->value] = true;
        }
        PB_EACH (assignment, entry->assignments) {
            exposed[assignment->value] = true;
        }
        for (pb_value value = graph->nodes.count - 1; value > PB_NONE; value--) {
            const pb_node *node = pb_node_at(graph, value);
            if (!live[value] || absorbs_error(graph, summed, value)) {
                continue;
            }
            for (int32_t i = 0; i < node->input_count; i++) {
                exposed[node->inputs[i]] |= exposed[value] || !is_continuous_in(node, i);
            }
        }
    }
    return exposed;
}

static pb_value multiply(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    const bool *exposed = rewrite->state;
    pb_bits divisor;
    /* A 16-bit reciprocal is too coarse. */
    if (node->kind != PB_NODE_MAP || node->op != PB_DIV || exposed[original] ||
        (node->type != PB_F32 && node->type != PB_F64) ||
        !pb_node_is_splat(rewrite->to, node->inputs[1], &divisor)) {
        return PB_NONE;
    }
    double reciprocal = 1 / pb_bits_to_real(node->type, divisor);
    bool is_close = node->type == PB_F64 ? isnormal(reciprocal) : isnormal((float)reciprocal);
    return is_close ? pb_node_map_with_bits(rewrite->to, PB_MUL, node->inputs[0],
                                            pb_bits_from_real(node->type, reciprocal))
                    : PB_NONE;
}

pb_graph *pb_use_reciprocals(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, multiply, find_exposed(graph));
}
