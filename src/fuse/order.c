/* The order in which groups run. */
#include "fuse/fuse.h"

#include <stdlib.h>

#include "base/integer.h"

/* Among the groups that share a position, the graph's order holds. */
static int compare_groups(const void *left, const void *right) {
    const pb_group *a = *(const pb_group *const *)left;
    const pb_group *b = *(const pb_group *const *)right;
    const int32_t keys[][2] = {
        {a->position, b->position}, {pb_is_map_or_copy(a), pb_is_map_or_copy(b)},
        {a->root, b->root},         {a->kind, b->kind},
        {a->number, b->number},
    };
    int order = 0;
    for (int32_t i = 0; order == 0 && i < PB_COUNT(keys); i++) {
        order = pb_compare(keys[i][0], keys[i][1]);
    }
    return order;
}

bool pb_runs_before(const pb_group *a, const pb_group *b) {
    return compare_groups(&a, &b) < 0;
}

/* The graph limits the nesting. */
static void add_block(const pb_graph *graph, pb_group_vector *by_block, int32_t block,
                      pb_group_vector *order) {
    pb_group_vector groups = by_block[block];
    if (groups.items) {
        qsort(groups.items, (size_t)groups.count, sizeof(const pb_group *), compare_groups);
    }
    PB_EACH (group, groups) {
        PB_PUSH(graph->arena, *order, *group);
        const pb_node *node = pb_node_at(graph, (*group)->root);
        for (int32_t i = 0; i < PB_COUNT(node->blocks) && node->blocks[i] != 0; i++) {
            add_block(graph, by_block, node->blocks[i], order);
        }
    }
}

pb_group_vector pb_order_groups(const pb_graph *graph, pb_group_vector groups) {
    pb_group_vector *by_block = PB_NEW(graph->arena, pb_group_vector, graph->block_parents.count);
    PB_EACH (group, groups) {
        PB_PUSH(graph->arena, by_block[(*group)->block], *group);
    }
    pb_group_vector order = {0};
    add_block(graph, by_block, 0, &order);
    return order;
}
