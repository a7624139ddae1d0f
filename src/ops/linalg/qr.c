/* QR factors, by Householder's reflections I - scale v v', in a loop over the columns. The signs
 * and the packed form are LAPACK's, which all the frameworks show. */
#include "ops/linalg/matrix.h"
#include "ops/loop.h"

/* R is in the upper triangle. Below it is each v, whose element on the diagonal is 1. */
typedef struct reflections {
    pb_value packed;
    pb_value scales; /* [..., count] */
} reflections;

enum {
    PACKED, /* [m, n, matrices] */
    SCALES, /* [count, matrices] */
    CARRIED_COUNT
};

static void reflect_column(pb_graph *graph, const void *context, pb_index step, pb_value *state) {
    (void)context;
    pb_value a = state[PACKED];
    pb_value here = pb_size_value(graph, step, PB_I64);
    pb_value column = pb_pick(graph, a, 1, step);
    pb_value rows = positions(graph, shape_of(graph, column), 0);
    pb_value x = masked(graph, at_most(graph, here, rows), column);
    pb_value unit = pb_scale_of(graph, reduce(graph, PB_MAX, unary(graph, PB_ABS, x), 1));
    pb_value squares = reduce(graph, PB_ADD, square(graph, divide(graph, x, unit)), 1);

    /* The column becomes `length` on the diagonal, with the sign for which nothing cancels. */
    pb_value first = divide(graph, pb_pick(graph, column, 0, step), unit);
    pb_value length =
        with_sign_of(graph, unary(graph, PB_NEG, unary(graph, PB_SQRT, squares)), first);
    pb_value is_blank = is_zero(graph, squares);
    pb_value gap = choose(graph, is_blank, number(graph, a, 1), subtract(graph, first, length));
    pb_value scale = choose(graph, is_blank, number(graph, a, 0),
                            unary(graph, PB_NEG, divide(graph, gap, length)));
    pb_value v = choose(graph, equal(graph, rows, here), number(graph, a, 1),
                        divide(graph, divide(graph, x, unit), gap));
    pb_value finished = choose(graph, less(graph, here, rows), v, multiply(graph, length, unit));

    v = unsqueezed(graph, v, 1);
    pb_value shares = multiply(graph, reduce(graph, PB_ADD, multiply(graph, v, a), 1), scale);
    pb_value columns = positions(graph, shape_of(graph, a), 1);
    pb_value changed = choose(graph, equal(graph, columns, here), unsqueezed(graph, finished, 1),
                              subtract(graph, a, multiply(graph, v, shares)));
    pb_value is_open =
        at_most(graph, here, minimum(graph, columns, positions(graph, shape_of(graph, a), 0)));
    state[PACKED] = choose(graph, is_open, changed, a);
    state[SCALES] = pb_with_row(graph, state[SCALES], step, scale);
}

/* It reflects even a column that is already 0 below the diagonal, so that it is smooth there. */
static reflections triangularize(pb_graph *graph, pb_value a) {
    pb_tuple batch = batch_of(graph, a);
    pb_index count = shorter_side(graph, a);
    pb_value state[CARRIED_COUNT] = {
        [PACKED] = pb_batch_last(graph, a),
        [SCALES] = filled(graph, type_of(graph, a), TUPLE(count, volume(graph, batch)), 0),
    };
    pb_repeat(graph, count, state, CARRIED_COUNT, reflect_column, NULL);
    return (reflections){pb_batch_first(graph, state[PACKED], batch),
                         pb_batch_first(graph, state[SCALES], batch)};
}

/* Each v, as the columns of [..., m, count]. */
static pb_value vectors_of(pb_graph *graph, reflections of) {
    pb_index count = extent_of(graph, of.scales, row_axis(graph, of.packed));
    pb_value v = resized(graph, of.packed, height_of(graph, of.packed), count);
    return with_unit_diagonal(graph, masked(graph, is_below_diagonal(graph, v), v));
}

/* [..., count]: the reflections that only change the sign of one row. LAPACK leaves those out. */
static pb_value only_negates(pb_graph *graph, reflections of) {
    pb_value v = vectors_of(graph, of);
    pb_value has_tail =
        both(graph, is_below_diagonal(graph, v), unequal(graph, v, number(graph, v, 0)));
    pb_value is_needed = reduce(graph, PB_OR, has_tail, axis_bit(row_axis(graph, v)));
    return unary(graph, PB_NOT, either(graph, is_needed, is_zero(graph, of.scales)));
}

/* Negates the rows, or the columns, that `flags` has. Any beyond those stay as they are. */
static pb_value negated_at(pb_graph *graph, pb_value x, pb_value flags, bool are_rows) {
    x = are_rows ? transposed(graph, x) : x;
    flags = resized(graph, unsqueezed(graph, flags, row_axis(graph, x)), fixed(graph, 1),
                    width_of(graph, x));
    x = choose(graph, flags, unary(graph, PB_NEG, x), x);
    return are_rows ? transposed(graph, x) : x;
}

/* Q b, or Q' b, with no loop. With the scales in a diagonal D, and S the part of V' V above the
 * diagonal, Q is I - V (I + D S)^-1 D V'. Its transpose has S' in place of S. */
static pb_value reflect(pb_graph *graph, reflections by, pb_value b, bool is_transposed) {
    pb_value v = vectors_of(graph, by);
    pb_value scales = unsqueezed(graph, by.scales, row_axis(graph, v) + 1);
    pb_value overlaps = multiply(graph, scales, product(graph, transposed(graph, v), v));
    pb_value shares = (is_transposed ? pb_solve_lower : pb_solve_upper)(
        graph, with_unit_diagonal(graph, overlaps),
        multiply(graph, scales, product(graph, transposed(graph, v), b)));
    return subtract(graph, b, product(graph, v, shares));
}

static pb_value first_columns(pb_graph *graph, reflections of, pb_index width) {
    pb_value identity = pb_identity_like(graph, of.packed, height_of(graph, of.packed), width);
    return reflect(graph, of, identity, false);
}

pb_value pb_orthonormalize(pb_graph *graph, pb_value x, pb_index width) {
    reflections found = triangularize(graph, x);
    return negated_at(graph, first_columns(graph, found, width),
                      is_negative(graph, pb_diagonal(graph, found.packed)), false);
}

OP(qr) {
    pb_value a = pb_call_matrices(call, 0);
    pb_index size = pb_call_flag(call, "complete") ? height_of(graph, a) : shorter_side(graph, a);
    reflections found = triangularize(graph, a);
    pb_value flags = only_negates(graph, found);
    pb_value r =
        negated_at(graph, resized(graph, found.packed, size, width_of(graph, a)), flags, true);
    pb_call_give(call, 1, cast_like(graph, upper_triangle(graph, r), call->inputs[0]));
    pb_value q = negated_at(graph, first_columns(graph, found, size), flags, false);
    return cast_like(graph, q, call->inputs[0]);
}

OP(householder_qr) {
    reflections found = triangularize(graph, pb_call_matrices(call, 0));
    pb_value flags = only_negates(graph, found);
    pb_value scales = choose(graph, flags, number(graph, found.scales, 0), found.scales);
    pb_call_give(call, 1, cast_like(graph, scales, call->inputs[0]));
    pb_value packed = choose(graph, is_below_diagonal(graph, found.packed), found.packed,
                             negated_at(graph, found.packed, flags, true));
    return cast_like(graph, packed, call->inputs[0]);
}

OP(householder_product) {
    reflections given = {pb_call_matrices(call, 0)};
    pb_tuple shape = joined(graph, batch_of(graph, given.packed), TUPLE(ANY_SIZE));
    given.scales = widen(graph, pb_call_shaped(call, 1, LIKE(0), shape));
    pb_nonnegative_size(graph,
                        pb_index_sub(graph->indices, shorter_side(graph, given.packed),
                                     extent_of(graph, given.scales, shape.rank - 1)),
                        "there are more scales than the matrix has rows or columns");
    pb_value b = pb_call_matrices(call, 2);
    b = b ? b
          : pb_identity_like(graph, given.packed, height_of(graph, given.packed),
                             width_of(graph, given.packed));
    pb_value y = reflect(graph, given, b, pb_call_flag(call, "transposed"));
    return cast_like(graph, y, call->inputs[0]);
}
