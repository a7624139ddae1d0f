/* Needs a simplified graph. It fixes the order of a short sum.
 *
 * Writes a reduction over a few gathered elements, such as the taps of an interpolation, as a chain
 * of maps. A map's kernel can then share the taps' positions and weights among the channels.
 * Further axes, such as the samples in a region, stay a reduction. */
#include "graph/shorthand.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum {
    MOST_TAPS = 16, /* of a cubic in two dimensions */
    MOST_STEPS = 4, /* between the gather and the reduction: a cast, a weight and masks */
};

/* Whether the value comes, through maps, from a gather of single elements whose positions differ
 * along `axes`. */
static bool is_gathered(const pb_graph *graph, pb_value value, uint32_t axes, int32_t steps) {
    const pb_node *node = pb_node_at(graph, value);
    bool found = false;
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value input = node->inputs[i];
        if (node->kind == PB_NODE_MAP) {
            found |= steps > 0 && is_gathered(graph, input, axes, steps - 1);
        } else if (node->kind == PB_NODE_GATHER && i > 0) {
            found |= rank_of(graph, input) == node->shape.rank &&
                     (pb_varying_axes(graph, input) & axes) != 0;
        }
    }
    return found;
}

static pb_value unroll(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    (void)original;
    pb_graph *graph = rewrite->to;
    if (node->kind != PB_NODE_REDUCE || !pb_type_is(node->type, PB_FLOAT) ||
        node->type != pb_type_widened(node->type)) {
        return PB_NONE;
    }
    pb_tuple shape = shape_of(graph, node->inputs[0]);
    pb_tuple taps = {0};
    pb_tuple others = {0};
    uint32_t tap_axes = 0;
    uint32_t still_reduced = 0; /* among the others */
    int64_t count = 1;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        int64_t extent;
        if (has_axis(node->axes, axis) &&
            pb_index_is_constant(graph->indices, shape.at[axis], &extent) && extent > 0 &&
            extent <= MOST_TAPS / count) {
            tap_axes |= axis_bit(axis);
            count *= extent;
            append(graph, &taps, shape.at[axis]);
        } else {
            still_reduced |= has_axis(node->axes, axis) ? axis_bit(others.rank) : 0;
            append(graph, &others, shape.at[axis]);
        }
    }
    if (!is_gathered(graph, node->inputs[0], tap_axes, MOST_STEPS)) {
        return PB_NONE;
    }
    pb_tuple own = coordinates(graph, others);
    pb_value result = PB_NONE;
    for (int64_t i = 0; i < count; i++) {
        pb_tuple tap = pb_unflatten(graph->indices, fixed(graph, i), &taps);
        pb_tuple point = {0};
        for (int32_t axis = 0, taken = 0; axis < shape.rank; axis++) {
            append(graph, &point,
                   has_axis(tap_axes, axis) ? tap.at[taken++] : own.at[axis - taken]);
        }
        pb_value term = view(graph, node->inputs[0], others, point);
        result = i == 0 ? term : pb_node_map(graph, node->op, result, term, PB_NONE);
    }
    return still_reduced ? pb_node_reduce(graph, node->op, result, still_reduced) : result;
}

pb_graph *pb_unroll_taps(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, unroll, NULL);
}
