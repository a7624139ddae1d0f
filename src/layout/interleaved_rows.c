/* Sums whose rows are interleaved in memory, as a group norm's are in a channels-last tensor.
 *
 * Such a row is many short runs, with the other rows' between them, so a kernel that takes one row
 * at a time uses a few bytes of each cache line. Each row is therefore cut into pieces of a few
 * runs. A first reduction sums the pieces, and its neighbouring rows are neighbours in memory. A
 * second adds the pieces' sums.
 *
 * A piece also gets the sum of squares about its own mean, while it is still at hand. The sum of
 * squares about any other centre follows from the two (Chan, Golub and LeVeque), so a variance
 * needs no second pass over the tensor. */
#include "graph/shorthand.h"
#include "layout/layout.h"
#include "passes/quantized.h"
#include "passes/rewrite.h"

enum {
    PIECE_ELEMENTS = 128,   /* a thread can hold them, and their two sums are small beside them */
    SHORTEST_ROW = 1 << 14, /* a shorter one is read once, and held by a block or by a cache */
};

/* How the rows of one reduction are cut: along `axis`, into `length` runs each. */
typedef struct cut {
    uint32_t axes, run_axes; /* all that are summed, and those of a run */
    int32_t axis;
    int64_t length, run;
} cut;

static bool find_cut(const pb_graph *graph, const pb_layout *layouts, const pb_node *sum,
                     cut *found) {
    pb_tuple shape = shape_of(graph, sum->inputs[0]);
    const pb_layout *layout = &layouts[sum->inputs[0]];
    int32_t order[PB_MAX_RANK];
    pb_layout_order(graph, &shape, layout, order);
    *found = (cut){sum->axes, .axis = -1, .run = 1};
    bool is_past_run = false;
    for (int32_t place = shape.rank - 1; place >= 0 && found->axis < 0; place--) {
        int32_t axis = order[place];
        int64_t extent;
        if (is_fixed_at(graph, shape.at[axis], 1)) {
            continue;
        }
        if (!has_axis(sum->axes, axis)) {
            is_past_run = true;
        } else if (is_past_run) {
            found->axis = axis;
        } else if (layout->strides[axis] == (double)found->run &&
                   pb_index_is_constant(graph->indices, shape.at[axis], &extent)) {
            found->run *= extent;
            found->run_axes |= axis_bit(axis);
        } else {
            return false;
        }
    }
    if (found->axis < 0 || found->run <= 1 || 2 * found->run > PIECE_ELEMENTS) {
        return false;
    }
    found->length = 2;
    while (2 * found->length * found->run <= PIECE_ELEMENTS &&
           found->length < pb_index_at(graph->indices, shape.at[found->axis])->high) {
        found->length *= 2;
    }
    return shape.rank < PB_MAX_RANK &&
           pb_typical_size(graph, &shape) >= SHORTEST_ROW * pb_typical_size(graph, &sum->shape);
}

static pb_value binary(pb_graph *graph, pb_scalar_op op, pb_value a, pb_value b) {
    return pb_node_map(graph, op, a, b, PB_NONE);
}

/* The 16-bit floats that x is made from, or x. A cast that two kernels shared would be stored. */
static pb_value before_widening(pb_graph *graph, pb_value x) {
    pb_viewed_map map = pb_map_under(graph, x);
    return map.op == PB_CAST &&
                   pb_type_widened(type_of(graph, map.operands[0])) == type_of(graph, x)
               ? map.operands[0]
               : x;
}

/* Each has the shape of the summed tensor, with pieces along the cut axis and 1 along a run's. */
typedef struct pieces {
    pb_value counts, sums, squares;
} pieces;

/* The copy is row-major, so each row's pieces lie together for the second reduction. */
static pb_value sum_of_pieces(pb_graph *graph, pb_value terms, uint32_t axes, pb_tuple shape) {
    return reshape(graph, unary(graph, PB_COPY, pb_node_reduce(graph, PB_ADD, terms, axes)), shape);
}

/* Both sums are made together, so that they are in one kernel. One that is not used is dropped. */
static pieces cut_into_pieces(pb_graph *graph, pb_value x, const cut *how) {
    pb_index_pool *indices = graph->indices;
    pb_type type = pb_type_widened(type_of(graph, x));
    pb_index extent = extent_of(graph, x, how->axis);
    pb_tuple outer =
        replaced(shape_of(graph, x), how->axis, pb_index_ceiling_div(indices, extent, how->length));
    pb_tuple shape = joined(graph, outer, TUPLE(fixed(graph, how->length)));
    pb_tuple at = coordinates(graph, shape);
    pb_index start = pb_index_times(indices, at.at[how->axis], how->length);
    pb_tuple source = replaced(part(at, 0, outer.rank), how->axis,
                               pb_index_add(indices, start, at.at[outer.rank]));
    pb_guard inside = pb_guard_require_within(indices, (pb_guard){0}, source.at[how->axis], extent);
    pb_value terms =
        pb_node_guarded_view(graph, before_widening(graph, x), &shape, &source, inside, 0);
    terms = cast(graph, terms, type);

    uint32_t axes = how->run_axes | axis_bit(outer.rank);
    pb_tuple piece = part(at, 0, outer.rank);
    for (int32_t axis = 0; axis < outer.rank; axis++) {
        outer.at[axis] = has_axis(axes, axis) ? fixed(graph, 1) : outer.at[axis];
        piece.at[axis] = has_axis(axes, axis) ? fixed(graph, 0) : piece.at[axis];
    }
    pb_index runs =
        pb_index_min(indices, pb_index_sub(indices, extent, start), fixed(graph, how->length));
    pb_value counts =
        cast(graph, indexed(graph, outer, pb_index_times(indices, runs, how->run)), type);
    pb_value sums = sum_of_pieces(graph, terms, axes, outer);

    pb_value means = binary(graph, PB_DIV, sums, counts);
    pb_value centred = binary(graph, PB_SUB, terms, view(graph, means, shape, piece));
    if (inside.count > 0) {
        pb_value is_inside = binary(graph, PB_LT, indexed(graph, shape, source.at[how->axis]),
                                    indexed(graph, shape, extent));
        centred = pb_node_map(graph, PB_SELECT, is_inside, centred, filled(graph, type, shape, 0));
    }
    return (pieces){counts, sums,
                    sum_of_pieces(graph, binary(graph, PB_MUL, centred, centred), axes, outer)};
}

/* If the terms are (x - centre)^2, with one centre for each row: the subtraction. */
static const pb_node *deviation_under(const pb_graph *graph, pb_value terms, uint32_t axes) {
    const pb_node *square = pb_node_at(graph, terms);
    if (!pb_node_is_map(square, PB_MUL) || square->inputs[0] != square->inputs[1]) {
        return NULL;
    }
    const pb_node *difference = pb_node_at(graph, square->inputs[0]);
    return pb_node_is_map(difference, PB_SUB) &&
                   !(pb_varying_axes(graph, difference->inputs[1]) & axes)
               ? difference
               : NULL;
}

/* For each piece, the sum of squares about `centre`. */
static pb_value squares_about(pb_graph *graph, pieces each, pb_value centre, uint32_t axes) {
    pb_tuple shape = shape_of(graph, each.sums);
    pb_tuple at = coordinates(graph, shape);
    for (int32_t axis = 0; axis < at.rank; axis++) {
        at.at[axis] = has_axis(axes, axis) ? fixed(graph, 0) : at.at[axis];
    }
    pb_value expected = binary(graph, PB_MUL, each.counts, view(graph, centre, shape, at));
    pb_value excess = binary(graph, PB_SUB, each.sums, expected);
    return binary(graph, PB_ADD, each.squares,
                  binary(graph, PB_MUL, excess, binary(graph, PB_DIV, excess, each.counts)));
}

static pb_value sum_in_pieces(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    cut how;
    if (node->kind != PB_NODE_REDUCE || node->op != PB_ADD || !pb_type_is(node->type, PB_FLOAT) ||
        rewrite->is_constant[original] ||
        !find_cut(rewrite->from, rewrite->state, pb_node_at(rewrite->from, original), &how)) {
        return PB_NONE;
    }
    const pb_node *deviation = node->type == pb_type_widened(node->type)
                                   ? deviation_under(graph, node->inputs[0], node->axes)
                                   : NULL;
    pieces each = cut_into_pieces(graph, deviation ? deviation->inputs[0] : node->inputs[0], &how);
    pb_value terms =
        deviation ? squares_about(graph, each, deviation->inputs[1], node->axes) : each.sums;
    return pb_node_narrow(graph, pb_node_reduce(graph, PB_ADD, terms, node->axes), node->type);
}

pb_graph *pb_cut_interleaved_rows(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, sum_in_pieces,
                            pb_choose_layouts(graph));
}
