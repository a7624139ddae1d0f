/* Needs nothing. Keeps results exactly.
 *
 * An `if` loses the results that nothing reads, and so its branches lose the work for them. Of
 * results that are equal in both branches, it keeps one. */
#include "passes/passes.h"
#include "passes/rewrite.h"

/* By `if` of the old graph, and then by result: its new position from 1, or 0 if it is unread. */
static int32_t **find_read_results(const pb_rewrite *rewrite) {
    const pb_graph *graph = rewrite->from;
    int32_t **places = PB_NEW(rewrite->to->arena, int32_t *, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (node->kind == PB_NODE_IF) {
            places[value] = PB_NEW(rewrite->to->arena, int32_t, pb_control_result_count(node));
        } else if (node->kind == PB_NODE_RESULT && places[node->inputs[0]]) {
            places[node->inputs[0]][node->position] = rewrite->live[value];
        }
    }
    return places;
}

static pb_value keep_read_results(pb_graph *graph, const pb_node *node, int32_t *places) {
    int32_t count = pb_control_result_count(node);
    pb_value_vector sides[2] = {0};
    for (int32_t i = 0; i < count; i++) {
        if (!places[i]) {
            continue;
        }
        pb_value pair[] = {node->inputs[1 + i], node->inputs[1 + count + i]};
        int32_t place = 0;
        while (place < sides[0].count &&
               (sides[0].items[place] != pair[0] || sides[1].items[place] != pair[1])) {
            place++;
        }
        if (place == sides[0].count) {
            PB_PUSH(graph->arena, sides[0], pair[0]);
            PB_PUSH(graph->arena, sides[1], pair[1]);
        }
        places[i] = place + 1;
    }
    return sides[0].count == 0 ? PB_NONE /* it is there for its checks */
                               : pb_node_if(graph, node->inputs[0], node->blocks, sides[0].items,
                                            sides[1].items, sides[0].count);
}

static pb_value drop_results(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    if (node->kind != PB_NODE_IF && node->kind != PB_NODE_RESULT) {
        return PB_NONE;
    }
    if (!rewrite->entry_state) {
        rewrite->entry_state = (void *)find_read_results(rewrite);
    }
    int32_t **places = (int32_t **)rewrite->entry_state;
    if (node->kind == PB_NODE_IF) {
        return keep_read_results(rewrite->to, node, places[original]);
    }
    const int32_t *own = places[pb_node_at(rewrite->from, original)->inputs[0]];
    return own ? pb_node_result(rewrite->to, node->inputs[0], own[node->position] - 1) : PB_NONE;
}

pb_graph *pb_drop_results(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, drop_results, NULL);
}
