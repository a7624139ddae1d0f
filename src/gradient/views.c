/* The gradient of a view gives each element of the source the sum over those that read it.
 *
 * Where the readers can be solved for, that is another view and a reduction, which fuse. Otherwise,
 * as with mirrored padding, it is a scatter. */
#include "gradient/rules.h"
#include "ops/tensor.h"

enum {
    /* Looking at more candidates than this for each element costs more than a serial scatter. */
    MOST_CANDIDATES_EACH = 16
};

/* A view's map, with the gradient of its result. */
typedef struct reading {
    pb_tuple shape, subscripts;
    pb_guard guard;
    pb_tuple source_shape;
    pb_value gradient;
} reading;

static reading summed_along_broadcasts(pb_graph *graph, reading read) {
    pb_index_pool *pool = graph->indices;
    uint32_t used = pb_axes_used(pool, &read.shape, read.subscripts.at, read.subscripts.rank) |
                    pb_axes_used(pool, &read.shape, read.guard.conditions, read.guard.count);
    uint32_t repeated = 0;
    for (int32_t axis = 0; axis < read.shape.rank; axis++) {
        bool repeats = !has_axis(used, axis) && !is_fixed_at(graph, read.shape.at[axis], 1);
        repeated |= repeats ? axis_bit(axis) : 0;
    }
    read.gradient = pb_unsqueeze(graph, reduce(graph, PB_ADD, read.gradient, repeated), repeated);
    read.shape = shape_of(graph, read.gradient);
    return read;
}

/* PB_NONE if the readers are too hard to find. */
static pb_value by_gathering(pb_graph *graph, const reading *read) {
    pb_index_pool *pool = graph->indices;
    pb_readers readers;
    if (!pb_find_readers(pool, &read->subscripts, read->guard, &read->shape, &read->source_shape,
                         &readers)) {
        return PB_NONE;
    }
    double elements =
        pb_typical_size(graph, &read->shape) + pb_typical_size(graph, &read->source_shape);
    if (pb_typical_size(graph, &readers.shape) > MOST_CANDIDATES_EACH * elements) {
        return PB_NONE;
    }
    pb_value terms = pb_node_guarded_view(graph, read->gradient, &readers.shape, &readers.point,
                                          readers.guard, 0);
    return reduce(graph, PB_ADD, terms, axes_between(read->source_shape.rank, readers.shape.rank));
}

/* The view's axis that is this axis of the source and nothing else, or -1. */
static int32_t straight_axis(pb_graph *graph, const reading *read, int32_t axis) {
    pb_index_pool *pool = graph->indices;
    const pb_index_node *subscript = pb_index_at(pool, read->subscripts.at[axis]);
    if (subscript->kind != PB_INDEX_VARIABLE || subscript->extent != read->source_shape.at[axis]) {
        return -1;
    }
    pb_tuple others = spliced(graph, read->subscripts, axis, axis + 1, (pb_tuple){0});
    return has_axis(pb_axes_used(pool, &read->shape, others.at, others.rank), subscript->number)
               ? -1
               : subscript->number;
}

/* Axes that go straight through are moved last, where a scatter works in parallel. */
static pb_value by_scattering(pb_graph *graph, const reading *read) {
    pb_index_pool *pool = graph->indices;
    pb_tuple own = coordinates(graph, read->shape);
    pb_value updates =
        pb_node_guarded_view(graph, read->gradient, &read->shape, &own, read->guard, 0);
    uint32_t straight = 0; /* those axes in the source */
    uint32_t through = 0;  /* and in the view */
    for (int32_t axis = 0; axis < read->source_shape.rank; axis++) {
        int32_t place = straight_axis(graph, read, axis);
        if (place >= 0) {
            int32_t moved_before = __builtin_popcount(through & axes_between(0, place));
            updates = pb_move_axis(graph, updates, place - moved_before, own.rank - 1);
            straight |= axis_bit(axis);
            through |= axis_bit(place);
        }
    }

    pb_tuple serial = pb_entries_at(graph, read->shape, ~through);
    pb_tuple from = pb_entries_at(graph, own, ~through);
    pb_tuple to = coordinates(graph, serial);
    pb_tuple extents = pb_entries_at(graph, read->source_shape, ~straight);
    pb_tuple subscripts = pb_entries_at(graph, read->subscripts, ~straight);
    subscripts = pb_tuple_substitute(pool, &subscripts, &from, &to);
    pb_value places[PB_MAX_RANK];
    for (int32_t i = 0; i < extents.rank; i++) { /* outside the guard, any place takes the 0 */
        places[i] =
            indexed(graph, serial, nearest_position(graph, subscripts.at[i], extents.at[i]));
    }
    pb_tuple shape = joined(graph, extents, pb_entries_at(graph, read->source_shape, straight));
    pb_value sums = pb_node_scatter(graph, PB_ADD, filled(graph, type_of(graph, updates), shape, 0),
                                    updates, places, extents.rank);
    pb_tuple at = coordinates(graph, read->source_shape);
    return view(
        graph, sums, read->source_shape,
        joined(graph, pb_entries_at(graph, at, ~straight), pb_entries_at(graph, at, straight)));
}

static pb_value source_gradient(pb_graph *graph, reading read) {
    read = summed_along_broadcasts(graph, read);
    pb_value gathered = by_gathering(graph, &read);
    return gathered ? gathered : by_scattering(graph, &read);
}

/* As a loop's body reads x[counter]: adding to that row alone keeps the whole loop linear. */
static bool picks_a_row(pb_graph *graph, const reading *read) {
    if (graph->block == 0 || read->subscripts.rank == 0 || read->guard.count > 0) {
        return false;
    }
    const pb_index_node *first = pb_index_at(graph->indices, read->subscripts.at[0]);
    return first->has_symbols && !first->has_variables;
}

pb_value pb_pull_back_view(const pb_backward_step *step, pb_value total) {
    pb_graph *graph = step->graph;
    const pb_node *node = step->node;
    pb_value source = node->inputs[0];
    reading read = {node->shape, node->subscripts, node->guard, shape_of(graph, source),
                    step->gradient};
    if (!picks_a_row(graph, &read)) {
        return pb_accumulate(graph, total, source_gradient(graph, read));
    }
    pb_value row = pb_size_value(graph, read.subscripts.at[0], PB_I64);
    read.subscripts = rest(read.subscripts, 1);
    read.source_shape = rest(read.source_shape, 1);
    return pb_node_scatter(graph, PB_ADD, pb_or_zeros(graph, total, source),
                           source_gradient(graph, read), &row, 1);
}
