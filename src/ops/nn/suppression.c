/* Non-maximum suppression: each class's candidates are sorted by score, and the primitive
 * `suppress` then goes through them. */
#include "graph/suppression.h"

#include <math.h>

#include "graph/known_values.h"
#include "ops/call.h"
#include "ops/shape/data_dependent.h"

/* The boxes [B, n, 4] that `order` names, as the primitive takes them. Each edge has loads of its
 * own, so that all of this fuses, and is done only for the boxes that are looked at. */
static pb_value edges_of(const pb_call *call, pb_value boxes, pb_value order) {
    pb_graph *graph = call->graph;
    pb_tuple shape = shape_of(graph, boxes);
    pb_tuple at = coordinates(graph, shape);
    pb_index axis = pb_index_mod(graph->indices, at.at[2], fixed(graph, 2));
    pb_value indices[] = {positions(graph, shape_of(graph, order), 0), order};
    pb_value given[2];
    for (int32_t i = 0; i < 2; i++) {
        pb_value pairs =
            view(graph, boxes, shape, replaced(at, 2, pb_index_plus(graph->indices, axis, 2 * i)));
        given[i] = widen(graph, pb_look_up(graph, pairs, indices, 2));
    }
    pb_value edge = positions(graph, shape_of(graph, given[0]), 3);
    pb_value is_low = less(graph, edge, number(graph, edge, 2));
    if (pb_call_flag(call, "center_point_box")) {
        pb_value reach =
            choose(graph, is_low, number(graph, given[1], -0.5), number(graph, given[1], 0.5));
        return add(graph, given[0], multiply(graph, given[1], reach));
    }
    return choose(graph, is_low, minimum(graph, given[0], given[1]),
                  maximum(graph, given[0], given[1]));
}

/* Each is [B, classes, candidates]. */
typedef struct ranking {
    pb_value order, quotas;
} ranking;

/* With a least score, few boxes are candidates. So only as many are selected as any class has. */
static ranking rank_candidates(pb_graph *graph, pb_value scores, pb_value least_score,
                               pb_value limit) {
    if (!least_score) {
        return (ranking){pb_node_sort(graph, scores, 2, true),
                         pb_stretch(graph, limit, shape_of(graph, scores))};
    }
    pb_value is_candidate = less(graph, cast_like(graph, least_score, scores), scores);
    bool fits = pb_index_at(graph->indices, extent_of(graph, scores, 2))->high <= INT32_MAX;
    pb_value one = filled(graph, fits ? PB_I32 : PB_I64, shape_of(graph, scores), 1);
    pb_value counts =
        cast(graph, reduce(graph, PB_ADD, masked(graph, is_candidate, one), axis_bit(2)), PB_I64);
    pb_value most =
        maximum(graph, reduce(graph, PB_MAX, counts, axes_between(0, 2)), number(graph, counts, 0));
    pb_index count = pb_add_size(graph, most, extent_of(graph, scores, 2));
    pb_value keys = choose(graph, is_nan(graph, scores), number(graph, scores, -INFINITY), scores);
    pb_value order = pb_node_sort_window(graph, keys, 2, true, fixed(graph, 0), count);
    pb_value is_counted =
        less(graph, positions(graph, shape_of(graph, order), 2), unsqueezed(graph, counts, 2));
    return (ranking){order, choose(graph, is_counted, limit, number(graph, limit, 0))};
}

OP(non_max_suppression) {
    pb_value scores = pb_call_ranked(call, 1, PB_FLOAT, 3, 3);
    pb_tuple shape = shape_of(graph, scores);
    pb_value boxes = pb_call_shaped(call, 0, PB_FLOAT,
                                    TUPLE(shape.at[0], shape.at[2], fixed(graph, PB_BOX_EDGES)));
    pb_value limit = pb_call_scalar(call, 2, PB_INTEGER);
    pb_value threshold = pb_call_scalar(call, 3, PB_FLOAT);
    pb_value least_score = pb_call_scalar(call, 4, PB_FLOAT);
    if (!limit || is_fixed_at(graph, volume(graph, shape), 0)) {
        return filled(graph, PB_I64, TUPLE(fixed(graph, 0), fixed(graph, 3)), 0);
    }
    limit = cast(graph, limit, PB_I64);
    const pb_index *known = pb_known_indices(graph, limit);
    pb_index most = known ? pb_index_min(graph->indices, at_least_zero(graph, *known), shape.at[2])
                          : shape.at[2];

    ranking ranked = rank_candidates(graph, scores, least_score, limit);
    pb_tuple candidates = shape_of(graph, ranked.order);
    boxes = edges_of(call, boxes, ranked.order);
    threshold = threshold ? cast_like(graph, threshold, boxes) : number(graph, boxes, 0);
    pb_value kept =
        pb_node_suppress(graph, boxes, ranked.quotas, pb_stretch(graph, threshold, candidates));

    pb_tuple all = TUPLE(volume(graph, candidates));
    pb_value flat = pb_true_positions(graph, reshape(graph, kept, all),
                                      volume(graph, replaced(shape, 2, most)));
    pb_value columns[] = {pb_coordinate_of(graph, flat, candidates, 0),
                          pb_coordinate_of(graph, flat, candidates, 1),
                          pb_take(graph, reshape(graph, ranked.order, all), flat, 0)};
    return pb_stack(graph, columns, PB_COUNT(columns), 1);
}
