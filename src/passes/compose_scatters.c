/* Needs a simplified graph. Keeps results exactly.
 *
 * A change to a part of a part, such as `cache[layer][:, position] = row`, arrives as three steps:
 * a view takes the outer part, one scatter changes it, and another puts all of it back. This makes
 * one scatter of them, which writes only what changes. Likewise `x[a:b] += y` becomes a scatter
 * that adds, and one that puts back what is there already is dropped. */
#include "graph/shorthand.h"
#include "layout/layout.h"
#include "passes/index_values.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

/* Where a scatter puts each update, in the updates' coordinates. An index that is not known stays
 * PB_NO_INDEX. */
static pb_tuple targets_of(pb_graph *graph, const pb_node *scatter) {
    pb_tuple own = coordinates(graph, shape_of(graph, scatter->inputs[1]));
    pb_tuple targets = {scatter->input_count - 2};
    for (int32_t axis = 0; axis < targets.rank; axis++) {
        targets.at[axis] =
            pb_as_subscript(graph, scatter->inputs[2 + axis], scatter->shape.at[axis]);
    }
    return joined(graph, targets, rest(own, rank_of(graph, scatter->inputs[2])));
}

/* Whether they are all known, and no two points of `shape` have the same: each coordinate moves
 * some subscript by itself. */
static bool is_region(pb_graph *graph, const pb_tuple *subscripts, pb_tuple shape) {
    pb_index_pool *pool = graph->indices;
    pb_index_vector moving = {0};
    for (int32_t axis = 0; axis < subscripts->rank; axis++) {
        pb_index_vector used = {0};
        if (!subscripts->at[axis]) {
            return false;
        }
        pb_index_collect(pool, subscripts->at[axis], PB_INDEX_VARIABLE, &used);
        pb_index step = used.count == 1 ? pb_index_stride(pool, subscripts->at[axis], used.items[0])
                                        : PB_NO_INDEX;
        if (step && pb_index_at(pool, step)->low > 0) {
            pb_index_collect(pool, used.items[0], PB_INDEX_VARIABLE, &moving);
        }
    }
    int32_t long_axes = 0;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        long_axes += pb_index_at(pool, shape.at[axis])->high > 1;
    }
    return moving.count == long_axes;
}

/* For each axis of `whole`, the indices at which `inner` changes it, if its data is `region` of
 * that. An index that is data must run along a whole axis, to be checked against the same extent.
 */
static bool find_indices(pb_graph *graph, const pb_node *inner, pb_tuple whole,
                         const pb_tuple *region, pb_value_vector *indices) {
    pb_index_pool *pool = graph->indices;
    pb_tuple own = coordinates(graph, inner->shape);
    pb_tuple targets = targets_of(graph, inner);
    pb_tuple shape = shape_of(graph, inner->inputs[1]);
    pb_value *found = PB_NEW(graph->arena, pb_value, whole.rank);
    for (int32_t k = 0; k < targets.rank; k++) {
        bool is_placed = targets.at[k] != PB_NO_INDEX;
        for (int32_t axis = 0; !targets.at[k] && axis < whole.rank; axis++) {
            if (!pb_index_uses(pool, region->at[axis], own.at[k])) {
                continue;
            }
            if (region->at[axis] != own.at[k] || whole.at[axis] != inner->shape.at[k]) {
                return false;
            }
            pb_value given = inner->inputs[2 + k];
            found[axis] = view(graph, given, shape,
                               part(coordinates(graph, shape), 0, rank_of(graph, given)));
            is_placed = true;
        }
        if (!is_placed) {
            return false;
        }
        targets.at[k] = targets.at[k] ? targets.at[k] : fixed(graph, 0);
    }
    pb_tuple known = pb_tuple_substitute(pool, region, &own, &targets);
    for (int32_t axis = 0; axis < whole.rank; axis++) {
        PB_PUSH(graph->arena, *indices,
                found[axis] ? found[axis] : indexed(graph, shape, known.at[axis]));
    }
    return true;
}

static pb_value compose(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    if (node->kind != PB_NODE_SCATTER || node->op != PB_COPY) {
        return PB_NONE;
    }
    const pb_node *updates = pb_node_at(graph, node->inputs[1]);
    const pb_node *inner = updates;
    pb_tuple region = targets_of(graph, node);
    if (!is_region(graph, &region, updates->shape)) {
        return PB_NONE;
    }
    if (node->inputs[1] == view(graph, node->inputs[0], updates->shape, region)) {
        return node->inputs[0];
    }
    pb_tuple inverse;
    if (pb_invert_view(graph, updates, &inverse)) {
        pb_tuple own = coordinates(graph, updates->shape);
        inner = pb_node_at(graph, updates->inputs[0]);
        region = pb_tuple_substitute(graph->indices, &region, &own, &inverse);
    }
    pb_value changed = pb_node_at(rewrite->from, original)->inputs[1];
    bool is_shared = rewrite->use_counts[changed] > 1 ||
                     rewrite->use_counts[pb_under_views(rewrite->from, changed)] > 1;
    bool combines = inner->kind == PB_NODE_MAP && pb_scalar_combines(inner->op);
    if (is_shared || !(combines || inner->kind == PB_NODE_SCATTER) ||
        inner->inputs[0] != view(graph, node->inputs[0], inner->shape, region)) {
        return PB_NONE;
    }
    pb_value_vector indices = {0};
    for (int32_t axis = 0; combines && axis < region.rank; axis++) {
        PB_PUSH(graph->arena, indices, indexed(graph, inner->shape, region.at[axis]));
    }
    if (!combines && !find_indices(graph, inner, node->shape, &region, &indices)) {
        return PB_NONE;
    }
    return pb_node_scatter(graph, inner->op, node->inputs[0], inner->inputs[1], indices.items,
                           indices.count);
}

pb_graph *pb_compose_scatters(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, compose, NULL);
}
