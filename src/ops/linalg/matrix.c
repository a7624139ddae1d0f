#include "ops/linalg/matrix.h"

#include <float.h>
#include <math.h>

pb_value pb_call_matrices(const pb_call *call, int32_t position) {
    pb_allowed_types types = position == 0 ? PB_FLOAT : LIKE(0);
    return widen(call->graph, pb_call_ranked(call, position, types, 2, PB_MAX_RANK));
}

pb_value pb_call_squares(const pb_call *call, int32_t position) {
    pb_graph *graph = call->graph;
    pb_value x = pb_call_matrices(call, position);
    pb_index size = pb_same_size(graph, height_of(graph, x), width_of(graph, x),
                                 "the rows and the columns of a square matrix");
    pb_tuple shape = joined(graph, batch_of(graph, x), TUPLE(size, size));
    return pb_node_conform(graph, x, &shape);
}

/* ---- Parts ---- */

pb_value pb_identity_like(pb_graph *graph, pb_value like, pb_index height, pb_index width) {
    pb_tuple shape = joined(graph, batch_of(graph, like), TUPLE(height, width));
    return with_unit_diagonal(graph, filled(graph, type_of(graph, like), shape, 0));
}

pb_value pb_diagonal(pb_graph *graph, pb_value x) {
    pb_tuple shape = joined(graph, batch_of(graph, x), TUPLE(shorter_side(graph, x)));
    pb_tuple at = coordinates(graph, shape);
    return view(graph, x, shape, joined(graph, at, TUPLE(at.at[at.rank - 1])));
}

pb_value pb_submatrix(pb_graph *graph, pb_value x, pb_area area) {
    pb_tuple shape = joined(graph, batch_of(graph, x), TUPLE(area.height, area.width));
    pb_tuple at = coordinates(graph, shape);
    pb_index *row = &at.at[at.rank - 2];
    row[0] = pb_index_add(graph->indices, row[0], area.row);
    row[1] = pb_index_add(graph->indices, row[1], area.column);
    return pb_padded_view(graph, x, shape, at, 0);
}

pb_value pb_permute_rows(pb_graph *graph, pb_value x, pb_value order) {
    int32_t rows = row_axis(graph, x);
    pb_value indices[PB_MAX_RANK];
    for (int32_t axis = 0; axis < rows; axis++) {
        indices[axis] = positions(graph, part(shape_of(graph, x), 0, rows + 1), axis);
    }
    indices[rows] = order;
    return pb_look_up(graph, x, indices, rows + 1);
}

pb_value pb_batch_last(pb_graph *graph, pb_value x) {
    pb_tuple flat =
        TUPLE(volume(graph, batch_of(graph, x)), height_of(graph, x), width_of(graph, x));
    return pb_move_axis(graph, reshape(graph, x, flat), 0, 2);
}

pb_value pb_batch_first(pb_graph *graph, pb_value x, pb_tuple batch) {
    pb_value moved = pb_move_axis(graph, x, rank_of(graph, x) - 1, 0);
    return reshape(graph, moved, joined(graph, batch, rest(shape_of(graph, moved), 1)));
}

/* ---- Arithmetic ---- */

double pb_epsilon(pb_type type) {
    return type == PB_F64 ? DBL_EPSILON : FLT_EPSILON;
}

pb_value pb_scale_of(pb_graph *graph, pb_value magnitude) {
    pb_type type = type_of(graph, magnitude);
    pb_type word = type == PB_F64 ? PB_U64 : PB_U32;
    pb_value normal =
        maximum(graph, magnitude, number(graph, magnitude, type == PB_F64 ? DBL_MIN : FLT_MIN));
    pb_value exponent_bits = pb_node_bitcast(graph, number(graph, magnitude, INFINITY), word);
    return pb_node_bitcast(graph, both(graph, pb_node_bitcast(graph, normal, word), exponent_bits),
                           type);
}

pb_value pb_solve_lower(pb_graph *graph, pb_value a, pb_value b) {
    pb_tuple batch = pb_common_shape(graph, batch_of(graph, a), batch_of(graph, b));
    pb_index size = pb_same_size(graph, height_of(graph, a), height_of(graph, b),
                                 "the rows of a matrix and of its right-hand side");
    return pb_node_solve(
        graph, pb_stretch(graph, a, joined(graph, batch, TUPLE(size, size))),
        pb_stretch(graph, b, joined(graph, batch, TUPLE(size, width_of(graph, b)))));
}

/* With the equations and the unknowns both in reverse, it is a lower triangle. */
pb_value pb_solve_upper(pb_graph *graph, pb_value a, pb_value b) {
    pb_value lower = pb_flip(graph, pb_flip(graph, a, row_axis(graph, a)), row_axis(graph, a) + 1);
    pb_value x = pb_solve_lower(graph, lower, pb_flip(graph, b, row_axis(graph, b)));
    return pb_flip(graph, x, row_axis(graph, x));
}

/* ---- Factors ---- */

pb_lu_factors pb_unpack_lu(pb_graph *graph, pb_value factors) {
    pb_index_pool *pool = graph->indices;
    int32_t last = row_axis(graph, factors) + 1;
    pb_index width = pb_index_plus(pool, width_of(graph, factors), -PB_LU_COLUMN_COUNT);
    pb_value permutation =
        pb_pick(graph, factors, last, pb_index_plus(pool, width, PB_LU_PERMUTATION));
    pb_value pivots = pb_pick(graph, factors, last, pb_index_plus(pool, width, PB_LU_PIVOTS));
    return (pb_lu_factors){resized(graph, factors, height_of(graph, factors), width),
                           cast(graph, permutation, PB_I64), cast(graph, pivots, PB_I64)};
}

pb_spectrum pb_unpack_spectrum(pb_graph *graph, pb_value factors) {
    int32_t rows = row_axis(graph, factors);
    pb_index size = width_of(graph, factors);
    pb_index end = pb_index_plus(graph->indices, size, 1);
    pb_index left_height = pb_index_sub(graph->indices, height_of(graph, factors), end);
    return (pb_spectrum){pb_node_slice(graph, factors, rows, fixed(graph, 0), fixed(graph, 1)),
                         pb_node_slice(graph, factors, rows, fixed(graph, 1), size),
                         pb_node_slice(graph, factors, rows, end, left_height)};
}
