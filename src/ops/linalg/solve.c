/* Linear systems and determinants, by the primitives `factor` and `solve`. A matrix that is
 * singular or indefinite fails no run: its results are infinite or NaN. */
#include "ops/linalg/matrix.h"

static pb_value finished(const pb_call *call, pb_value y) {
    return cast_like(call->graph, y, call->inputs[0]);
}

OP(triangular_solve) {
    pb_value a = pb_call_squares(call, 0);
    a = pb_call_flag(call, "unit_diagonal") ? with_unit_diagonal(graph, a) : a;
    return finished(call, (pb_call_flag(call, "upper") ? pb_solve_upper : pb_solve_lower)(
                              graph, a, pb_call_matrices(call, 1)));
}

/* ---- Cholesky ---- */

OP(cholesky) {
    return finished(call, pb_node_factor(graph, PB_CHOLESKY, pb_call_squares(call, 0)));
}

OP(cholesky_solve) {
    pb_value lower = pb_call_squares(call, 0);
    pb_value halfway = pb_solve_lower(graph, lower, pb_call_matrices(call, 1));
    return finished(call, pb_solve_upper(graph, transposed(graph, lower), halfway));
}

/* ---- LU ---- */

static pb_lu_factors factored(pb_graph *graph, pb_value a) {
    return pb_unpack_lu(graph, pb_node_factor(graph, PB_LU, a));
}

OP(lu) {
    pb_value a = pb_call_matrices(call, 0);
    pb_lu_factors lu = factored(graph, a);
    pb_call_give(call, 1, lu.permutation);
    pb_call_give(call, 2,
                 pb_node_slice(graph, lu.pivots, row_axis(graph, a), fixed(graph, 0),
                               shorter_side(graph, a)));
    return finished(call, lu.packed);
}

static pb_value solve_by(pb_graph *graph, pb_lu_factors lu, pb_value b) {
    pb_tuple batch = pb_common_shape(graph, batch_of(graph, lu.packed), batch_of(graph, b));
    pb_index size = pb_same_size(graph, height_of(graph, lu.packed), height_of(graph, b),
                                 "the rows of a matrix and of its right-hand side");
    b = pb_stretch(graph, b, joined(graph, batch, TUPLE(size, width_of(graph, b))));
    pb_value halfway = pb_solve_lower(graph, with_unit_diagonal(graph, lu.packed),
                                      pb_permute_rows(graph, b, lu.permutation));
    return pb_solve_upper(graph, lu.packed, halfway);
}

OP(lu_solve) {
    pb_lu_factors lu = {pb_call_squares(call, 0)};
    lu.permutation = pb_call_indices(
        call, 1, part(shape_of(graph, lu.packed), 0, row_axis(graph, lu.packed) + 1));
    pb_value b = pb_call_matrices(call, 2);
    if (!pb_call_flag(call, "transposed")) {
        return finished(call, solve_by(graph, lu, b));
    }
    pb_value both_factors = transposed(graph, lu.packed);
    pb_value x = pb_solve_upper(graph, with_unit_diagonal(graph, both_factors),
                                pb_solve_lower(graph, both_factors, b));
    return finished(call, pb_permute_rows(graph, x, inverse_permutation(graph, lu.permutation)));
}

OP(solve) {
    pb_lu_factors lu = factored(graph, pb_call_squares(call, 0));
    return finished(call, solve_by(graph, lu, pb_call_matrices(call, 1)));
}

OP(inverse) {
    pb_value a = pb_call_squares(call, 0);
    pb_value identity = pb_identity_like(graph, a, height_of(graph, a), height_of(graph, a));
    return finished(call, solve_by(graph, factored(graph, a), identity));
}

/* [..., n], whose product is the determinant: U's diagonal, negated where rows were swapped. */
static pb_value signed_pivots(pb_graph *graph, pb_value a) {
    pb_lu_factors lu = factored(graph, a);
    pb_value diagonal = pb_diagonal(graph, lu.packed);
    pb_value rows = positions(graph, TUPLE(height_of(graph, a)), 0);
    return choose(graph, equal(graph, lu.pivots, rows), diagonal, unary(graph, PB_NEG, diagonal));
}

OP(det) {
    pb_value a = pb_call_squares(call, 0);
    uint32_t rows = axis_bit(row_axis(graph, a));
    return finished(call, reduce(graph, PB_MUL, signed_pivots(graph, a), rows));
}

OP(log_det) {
    pb_value a = pb_call_squares(call, 0);
    uint32_t rows = axis_bit(row_axis(graph, a));
    pb_value pivots = signed_pivots(graph, a);
    pb_value logarithms = unary(graph, PB_LOG, unary(graph, PB_ABS, pivots));
    pb_call_give(call, 1, finished(call, reduce(graph, PB_ADD, logarithms, rows)));
    pb_value signs = PB_APPLY(graph, "sign", NULL, pb_without_gradient(graph, pivots));
    return finished(call, reduce(graph, PB_MUL, signs, rows));
}
