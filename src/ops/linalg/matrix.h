/* The vocabulary of linear algebra. A value's last two axes are matrices, and the others its batch.
 */
#ifndef PB_OPS_LINALG_MATRIX_H
#define PB_OPS_LINALG_MATRIX_H

#include "graph/factor.h"
#include "ops/linalg/product.h"

/* ---- Shapes ---- */

static inline int32_t row_axis(const pb_graph *graph, pb_value x) {
    return rank_of(graph, x) - 2;
}

static inline pb_index height_of(const pb_graph *graph, pb_value x) {
    return extent_of(graph, x, row_axis(graph, x));
}

static inline pb_index width_of(const pb_graph *graph, pb_value x) {
    return extent_of(graph, x, row_axis(graph, x) + 1);
}

static inline pb_index shorter_side(const pb_graph *graph, pb_value x) {
    return pb_index_min(graph->indices, height_of(graph, x), width_of(graph, x));
}

static inline pb_tuple batch_of(const pb_graph *graph, pb_value x) {
    return part(shape_of(graph, x), 0, row_axis(graph, x));
}

/* An input of floats that has matrices, widened. They must be square for the second. */
pb_value pb_call_matrices(const pb_call *call, int32_t position);
pb_value pb_call_squares(const pb_call *call, int32_t position);

/* ---- Parts ---- */

static inline pb_value transposed(pb_graph *graph, pb_value x) {
    return pb_move_axis(graph, x, row_axis(graph, x), row_axis(graph, x) + 1);
}

/* Each element's row or column, as i64 matrices without a batch. */
static inline pb_value row_numbers(pb_graph *graph, pb_value x) {
    return positions(graph, TUPLE(height_of(graph, x), width_of(graph, x)), 0);
}

static inline pb_value column_numbers(pb_graph *graph, pb_value x) {
    return positions(graph, TUPLE(height_of(graph, x), width_of(graph, x)), 1);
}

static inline pb_value is_before(pb_graph *graph, pb_value numbers, pb_index end) {
    return less(graph, numbers, pb_size_value(graph, end, PB_I64));
}

static inline pb_value is_on_diagonal(pb_graph *graph, pb_value x) {
    return equal(graph, row_numbers(graph, x), column_numbers(graph, x));
}

static inline pb_value is_below_diagonal(pb_graph *graph, pb_value x) {
    return less(graph, column_numbers(graph, x), row_numbers(graph, x));
}

static inline pb_value upper_triangle(pb_graph *graph, pb_value x) {
    return choose(graph, is_below_diagonal(graph, x), number(graph, x, 0), x);
}

static inline pb_value lower_triangle(pb_graph *graph, pb_value x) {
    return masked(graph, at_most(graph, column_numbers(graph, x), row_numbers(graph, x)), x);
}

static inline pb_value with_unit_diagonal(pb_graph *graph, pb_value x) {
    return choose(graph, is_on_diagonal(graph, x), number(graph, x, 1), x);
}

/* The symmetric matrices that have the lower triangles of x. */
static inline pb_value symmetrized(pb_graph *graph, pb_value x) {
    return choose(graph, is_below_diagonal(graph, x), x, transposed(graph, x));
}

/* With the type and the batch of `like`. */
pb_value pb_identity_like(pb_graph *graph, pb_value like, pb_index height, pb_index width);

pb_value pb_diagonal(pb_graph *graph, pb_value x);

typedef struct pb_area {
    pb_index row, column; /* of its first element */
    pb_index height, width;
} pb_area;

/* It is 0 where the area lies outside x. */
pb_value pb_submatrix(pb_graph *graph, pb_value x, pb_area area);

/* Cut, or padded with zeros, at the bottom and on the right. */
static inline pb_value resized(pb_graph *graph, pb_value x, pb_index height, pb_index width) {
    return pb_submatrix(graph, x, (pb_area){fixed(graph, 0), fixed(graph, 0), height, width});
}

/* Row i of each matrix is its row `order[..., i]`. */
pb_value pb_permute_rows(pb_graph *graph, pb_value x, pb_value order);

/* To [rows, columns, matrices] and back, where `x` may have one axis in place of the two. A loop
 * over small matrices then has a long axis innermost. */
pb_value pb_batch_last(pb_graph *graph, pb_value x);
pb_value pb_batch_first(pb_graph *graph, pb_value x, pb_tuple batch);

/* ---- Arithmetic ---- */

/* Of f32 or f64: the distance from 1 to the next number. */
double pb_epsilon(pb_type type);

/* The greatest power of two that a magnitude reaches, or the least normal number, or for NaN
 * infinity. Dividing by it is exact, and it has no gradient. */
pb_value pb_scale_of(pb_graph *graph, pb_value magnitude);

static inline pb_value product(pb_graph *graph, pb_value a, pb_value b) {
    return pb_matrix_product(graph, a, b, type_of(graph, a));
}

/* The x for which a x = b, where only that triangle of `a` is read. The batches broadcast. */
pb_value pb_solve_lower(pb_graph *graph, pb_value a, pb_value b);
pb_value pb_solve_upper(pb_graph *graph, pb_value a, pb_value b);

/* ---- Factors ---- */

typedef struct pb_lu_factors {
    pb_value packed;
    pb_value permutation, pivots; /* i64 [..., m] */
} pb_lu_factors;

/* The parts of the result of a node that factors by LU. */
pb_lu_factors pb_unpack_lu(pb_graph *graph, pb_value factors);

static inline pb_value inverse_permutation(pb_graph *graph, pb_value permutation) {
    return pb_node_sort(graph, permutation, rank_of(graph, permutation) - 1, false);
}

typedef struct pb_spectrum {
    pb_value values;      /* [..., 1, n] */
    pb_value right, left; /* the vectors. Only singular values have left ones */
} pb_spectrum;

/* The parts of the result of a node that factors by PB_EIGEN or PB_SINGULAR. */
pb_spectrum pb_unpack_spectrum(pb_graph *graph, pb_value factors);

/* So many orthonormal columns, of which the first are what Gram and Schmidt would make of x's. */
pb_value pb_orthonormalize(pb_graph *graph, pb_value x, pb_index width);

#endif
