/* Needs gathers at fixed positions to have become views. Keeps results exactly.
 *
 * Computes only the part of a value that is read. A classifier that takes one token of its last
 * layer, or a language model that takes the last position's logits, then does that layer's products
 * for one row. Going up from the outputs, each value gets the box that holds all that its users
 * read; going down, maps, views, reductions, sorts and contractions are rebuilt over their boxes. A
 * slice of a sort so becomes a selection. Anything that can fail a run, and every constant, stays
 * whole. */
#include <string.h>

#include "base/integer.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

/* A slice between two nodes can keep them from fusing, so it must drop a fair part of an axis. */
static const double most_kept_share = 0.75;

/* Part of a shape. Both tuples are in terms of dimensions alone. */
typedef struct box {
    pb_tuple start, count;
} box;

/* By value; NULL until a user is seen. */
static const box **boxes_of(const pb_rewrite *rewrite) {
    return rewrite->entry_state;
}

static box whole(pb_index_pool *indices, const pb_tuple *shape) {
    return (box){pb_tuple_of_constants(indices, (int64_t[PB_MAX_RANK]){0}, shape->rank), *shape};
}

static void copy_axes(box *to, int32_t first, const box *from, int32_t from_first, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        to->start.at[first + i] = from->start.at[from_first + i];
        to->count.at[first + i] = from->count.at[from_first + i];
    }
}

/* The box's points, as coordinates of the whole. */
static pb_tuple points_of(pb_index_pool *indices, const box *part) {
    pb_tuple point = pb_shape_coordinates(indices, &part->count);
    for (int32_t axis = 0; axis < point.rank; axis++) {
        point.at[axis] = pb_index_add(indices, point.at[axis], part->start.at[axis]);
    }
    return point;
}

/* Shrinks an axis of *part, which is whole, to the positions from `low` to `high` if that pays. */
static void shrink(pb_index_pool *indices, box *part, int32_t axis, int64_t low, int64_t high) {
    pb_index extent = part->count.at[axis];
    low = pb_larger(low, 0);
    if (low <= high && high < pb_index_at(indices, extent)->low &&
        (double)(high - low + 1) <= most_kept_share * (double)pb_index_typical(indices, extent)) {
        part->start.at[axis] = pb_index_constant(indices, low);
        part->count.at[axis] = pb_index_constant(indices, high - low + 1);
    }
}

static box read_by_view(pb_index_pool *indices, const pb_node *view, const box *own, box part) {
    pb_tuple coordinates = pb_shape_coordinates(indices, &view->shape);
    pb_tuple points = points_of(indices, own);
    pb_tuple subscripts = pb_tuple_substitute(indices, &view->subscripts, &coordinates, &points);
    for (int32_t axis = 0; axis < subscripts.rank; axis++) {
        pb_index at = subscripts.at[axis];
        if (pb_index_upper_bound(indices, at) == at &&
            pb_guard_require_within(indices, (pb_guard){0}, at, part.count.at[axis]).count == 0) {
            part.start.at[axis] = at; /* one position, such as n - 1 */
            part.count.at[axis] = pb_index_constant(indices, 1);
        } else {
            shrink(indices, &part, axis, pb_index_at(indices, at)->low,
                   pb_index_at(indices, at)->high);
        }
    }
    return part;
}

/* Selecting saves so much that a sort is also cut to a slice whose ends are symbolic. */
static box read_of_sorted(const pb_graph *graph, pb_index_pool *indices, const pb_node *view,
                          const box *own, box part) {
    const pb_node *source = pb_node_at(graph, view->inputs[0]);
    const pb_node *sort =
        source->kind == PB_NODE_SORT ? source : pb_sort_behind_gather(graph, source);
    pb_tuple coordinates = pb_shape_coordinates(indices, &view->shape);
    for (int32_t axis = 0; sort && view->guard.count == 0 && axis < coordinates.rank; axis++) {
        pb_index start =
            pb_index_sub(indices, view->subscripts.at[sort->axis], coordinates.at[axis]);
        pb_index count = own->count.at[axis];
        bool is_slice =
            pb_index_uses(indices, view->subscripts.at[sort->axis], coordinates.at[axis]) &&
            pb_index_upper_bound(indices, start) == start &&
            pb_index_upper_bound(indices, count) == count;
        if (is_slice) {
            part.start.at[sort->axis] = pb_index_add(indices, start, own->start.at[axis]);
            part.count.at[sort->axis] = count;
        }
    }
    return part;
}

static bool can_be_trimmed(const pb_rewrite *rewrite, pb_value value) {
    const pb_node *node = pb_node_at(rewrite->from, value);
    pb_node_kind kind = node->kind;
    return !rewrite->is_constant[value] &&
           (kind == PB_NODE_MAP || kind == PB_NODE_VIEW || kind == PB_NODE_REDUCE ||
            kind == PB_NODE_SORT || kind == PB_NODE_CONTRACT ||
            pb_sort_behind_gather(rewrite->from, node));
}

/* What computing `own` of a node that can be trimmed reads of its input number `position`. */
static box read_of_input(const pb_rewrite *rewrite, const pb_node *node, const box *own,
                         int32_t position) {
    pb_index_pool *indices = rewrite->to->indices;
    box part = whole(indices, &pb_node_at(rewrite->from, node->inputs[position])->shape);
    pb_contraction axes = node->contraction;
    switch (node->kind) {
    case PB_NODE_VIEW:
        return read_of_sorted(rewrite->from, indices, node, own,
                              read_by_view(indices, node, own, part));
    case PB_NODE_GATHER:
        return position == 0 ? part : *own;
    case PB_NODE_SORT: {
        box rows = *own;
        copy_axes(&rows, node->axis, &part, node->axis, 1);
        return rows;
    }
    case PB_NODE_REDUCE:
        for (int32_t axis = 0, kept = 0; axis < part.count.rank; axis++) {
            if (!(node->axes >> axis & 1)) {
                copy_axes(&part, axis, own, kept++, 1);
            }
        }
        return part;
    case PB_NODE_CONTRACT:
        copy_axes(&part, 0, own, 0, position == 0 ? axes.batch + axes.rows : axes.batch);
        copy_axes(&part, axes.batch + axes.sums, own, axes.batch + axes.rows,
                  position == 0 ? 0 : axes.columns);
        return part;
    default:
        return *own;
    }
}

/* Grows the value's box to hold `read`, or all of it for NULL. */
static void demand(const pb_rewrite *rewrite, pb_value value, const box *read) {
    pb_index_pool *indices = rewrite->to->indices;
    const box **known = &boxes_of(rewrite)[value];
    const box *earlier = *known ? *known : read;
    box both = whole(indices, &pb_node_at(rewrite->from, value)->shape);
    for (int32_t axis = 0; read && can_be_trimmed(rewrite, value) && axis < both.count.rank;
         axis++) {
        if (earlier->start.at[axis] == read->start.at[axis] &&
            earlier->count.at[axis] == read->count.at[axis]) {
            copy_axes(&both, axis, read, axis, 1);
            continue;
        }
        const pb_index_node *a = pb_index_at(indices, points_of(indices, earlier).at[axis]);
        const pb_index_node *b = pb_index_at(indices, points_of(indices, read).at[axis]);
        shrink(indices, &both, axis, pb_smaller(a->low, b->low), pb_larger(a->high, b->high));
    }
    if (!*known || memcmp(*known, &both, sizeof both) != 0) {
        *known = pb_duplicate(rewrite->to->arena, &both, 1, sizeof both);
    }
}

static void find_boxes(pb_rewrite *rewrite) {
    const pb_graph *graph = rewrite->from;
    rewrite->entry_state = PB_NEW(rewrite->to->arena, const box *, graph->nodes.count);
    PB_EACH (output, rewrite->entry->outputs) {
        demand(rewrite, output->value, NULL);
    }
    PB_EACH (assignment, rewrite->entry->assignments) {
        demand(rewrite, assignment->value, NULL);
    }
    for (pb_value value = graph->nodes.count - 1; value > PB_NONE; value--) {
        const pb_node *node = pb_node_at(graph, value);
        for (int32_t i = 0; rewrite->live[value] && i < node->input_count; i++) {
            if (can_be_trimmed(rewrite, value)) {
                box read = read_of_input(rewrite, node, boxes_of(rewrite)[value], i);
                demand(rewrite, node->inputs[i], &read);
            } else {
                demand(rewrite, node->inputs[i], NULL);
            }
        }
    }
}

/* A view of what has been kept of `source`, at subscripts of the whole. */
static pb_value view_of_kept(const pb_rewrite *rewrite, pb_value source, const pb_tuple *shape,
                             pb_tuple subscripts, pb_guard guard, pb_bits fill) {
    const box *kept = boxes_of(rewrite)[source];
    for (int32_t axis = 0; axis < subscripts.rank; axis++) {
        subscripts.at[axis] =
            pb_index_sub(rewrite->to->indices, subscripts.at[axis], kept->start.at[axis]);
    }
    return pb_node_guarded_view(rewrite->to, rewrite->moved[source], shape, &subscripts, guard,
                                fill);
}

static pb_value trim(pb_rewrite *rewrite, pb_value original, const pb_node *moved) {
    pb_index_pool *indices = rewrite->to->indices;
    if (!can_be_trimmed(rewrite, original)) {
        return PB_NONE;
    }
    if (!rewrite->entry_state) {
        find_boxes(rewrite);
    }
    const pb_node *node = pb_node_at(rewrite->from, original);
    const box *own = boxes_of(rewrite)[original];
    if (node->kind == PB_NODE_VIEW) {
        pb_tuple from = pb_shape_coordinates(indices, &node->shape);
        pb_tuple to = points_of(indices, own);
        return view_of_kept(rewrite, node->inputs[0], &own->count,
                            pb_tuple_substitute(indices, &node->subscripts, &from, &to),
                            pb_guard_substitute(indices, node->guard, from.at, to.at, from.rank),
                            node->fill);
    }
    pb_value *inputs = PB_NEW(rewrite->to->arena, pb_value, node->input_count);
    for (int32_t i = 0; i < node->input_count; i++) {
        box read = read_of_input(rewrite, node, own, i);
        inputs[i] = view_of_kept(rewrite, node->inputs[i], &read.count, points_of(indices, &read),
                                 (pb_guard){0}, 0);
    }
    pb_node trimmed = *moved;
    trimmed.shape = own->count;
    trimmed.inputs = inputs;
    if (node->kind == PB_NODE_SORT) {
        trimmed.expression = pb_index_add(indices, node->expression, own->start.at[node->axis]);
    }
    return pb_node_add(rewrite->to, &trimmed);
}

pb_graph *pb_trim(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, trim, NULL);
}
