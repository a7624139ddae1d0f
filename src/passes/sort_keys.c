/* Needs a gather's coordinates to be index nodes still. Keeps results exactly.
 *
 * A sort has its keys at hand, in order, so gathering them again would only add a kernel that reads
 * memory at random. Positions that nothing else reads are then never computed. */
#include "passes/passes.h"
#include "passes/rewrite.h"

const pb_node *pb_sort_behind_gather(const pb_graph *graph, const pb_node *gather) {
    if (gather->kind != PB_NODE_GATHER) {
        return NULL;
    }
    const pb_tuple *shape = &pb_node_at(graph, gather->inputs[0])->shape;
    if (gather->input_count != 1 + shape->rank || gather->shape.rank != shape->rank) {
        return NULL;
    }
    pb_tuple own = pb_shape_coordinates(graph->indices, &gather->shape);
    const pb_node *sort = NULL;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const pb_node *index = pb_node_at(graph, gather->inputs[1 + axis]);
        pb_bits bits;
        bool is_coordinate = index->kind == PB_NODE_INDEX
                                 ? index->expression == own.at[axis]
                                 : pb_index_equals(graph->indices, own.at[axis], 0) &&
                                       pb_node_is_splat(graph, gather->inputs[1 + axis], &bits) &&
                                       bits == 0;
        if (index->kind == PB_NODE_SORT && !index->gives_keys && index->axis == axis && !sort) {
            sort = index;
        } else if (!is_coordinate) {
            return NULL;
        }
    }
    return sort && pb_tuple_equal(shape, &pb_node_at(graph, sort->inputs[0])->shape) ? sort : NULL;
}

static pb_value take_keys(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    (void)original;
    const pb_node *sort = pb_sort_behind_gather(rewrite->to, node);
    if (!sort || sort->inputs[0] != node->inputs[0] || sort->block != node->block) {
        return PB_NONE;
    }
    pb_node keys = *sort;
    keys.gives_keys = true;
    return pb_node_add(rewrite->to, &keys);
}

pb_graph *pb_take_sorted_keys(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, take_keys, NULL);
}
