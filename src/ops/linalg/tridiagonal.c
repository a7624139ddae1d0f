/* Tridiagonal systems, by Gaussian elimination with partial pivoting, in two loops over the rows.
 *
 * An equation is its coefficients from the first that can be other than 0, and then its right-hand
 * sides: [3 + k, matrices]. Swapping two rows needs no more than those three. */
#include "ops/linalg/matrix.h"
#include "ops/loop.h"

enum {
    BAND = 3
};

static pb_value coefficient(pb_graph *graph, pb_value equation, int32_t place) {
    return pb_pick(graph, equation, 0, fixed(graph, place));
}

/* Of what is left of the equations before and of the next one, the larger first coefficient is the
 * pivot. `state` is that remainder, and the pivots' equations. */
static void eliminate(pb_graph *graph, const void *context, pb_index row, pb_value *state) {
    pb_value next = pb_pick(graph, *(const pb_value *)context, 0, row);
    pb_value swaps = less(graph, unary(graph, PB_ABS, coefficient(graph, state[0], 0)),
                          unary(graph, PB_ABS, coefficient(graph, next, 0)));
    pb_value pivot = choose(graph, swaps, next, state[0]);
    pb_value other = choose(graph, swaps, state[0], next);
    pb_value factor = divide(graph, coefficient(graph, other, 0), coefficient(graph, pivot, 0));
    pb_value left = subtract(graph, other, multiply(graph, factor, pivot));
    pb_value places = positions(graph, shape_of(graph, left), 0);
    pb_value moved = masked(graph, is_before(graph, places, fixed(graph, BAND - 1)),
                            pb_neighbours(graph, left, 0, 1, 0));
    state[0] = choose(graph, is_before(graph, places, fixed(graph, BAND)), moved, left);
    state[1] = pb_with_row(graph, state[1], row, pivot);
}

/* `state` is the two unknowns after this row's, and all of them. */
static void substitute(pb_graph *graph, const void *context, pb_index trip, pb_value *state) {
    pb_value pivots = *(const pb_value *)context;
    pb_index last = pb_index_plus(graph->indices, extent_of(graph, pivots, 0), -1);
    pb_index row = pb_index_sub(graph->indices, last, trip);
    pb_value equation = pb_pick(graph, pivots, 0, row);
    pb_value x =
        pb_node_slice(graph, equation, 0, fixed(graph, BAND), extent_of(graph, state[0], 0));
    for (int32_t i = 1; i < BAND; i++) {
        x = subtract(graph, x, multiply(graph, coefficient(graph, equation, i), state[i - 1]));
    }
    state[1] = state[0];
    state[0] = divide(graph, x, coefficient(graph, equation, 0));
    state[2] = pb_with_row(graph, state[2], row, state[0]);
}

OP(tridiagonal_solve) {
    pb_index_pool *pool = graph->indices;
    pb_call_input(call, 0, PB_FLOAT);
    pb_value b = pb_call_matrices(call, BAND);
    int32_t rows = row_axis(graph, b);
    pb_index n = height_of(graph, b);
    pb_value parts[BAND + 1] = {[BAND] = b};
    for (int32_t i = 0; i < BAND; i++) {
        pb_value given = pb_call_shaped(call, i, PB_FLOAT, part(shape_of(graph, b), 0, rows + 1));
        given = unsqueezed(graph, widen(graph, given), rows + 1);
        parts[i] = masked(
            graph, pb_is_within(graph, plus(graph, row_numbers(graph, given), i - 1), n), given);
    }
    /* The first remainder is the equation of a further unknown, which is 0. */
    pb_value equations = pb_batch_last(graph, pb_node_concat(graph, parts, BAND + 1, rows + 1));
    pb_tuple shape = shape_of(graph, equations);
    pb_value places = positions(graph, rest(shape, 1), 0);
    pb_index steps = pb_index_plus(pool, n, 1);
    pb_tuple padded = replaced(shape, 0, steps);
    equations = pb_padded_view(graph, equations, padded, coordinates(graph, padded), 0);
    pb_type type = type_of(graph, b);
    pb_value forward[] = {cast(graph, is_zero(graph, places), type),
                          filled(graph, type, padded, 0)};
    pb_repeat(graph, steps, forward, PB_COUNT(forward), eliminate, &equations);

    pb_value pivots = pb_node_slice(graph, forward[1], 0, fixed(graph, 1), n);
    shape.at[1] = width_of(graph, b);
    pb_value zeros = filled(graph, type, rest(shape, 1), 0);
    pb_value backward[] = {zeros, zeros, filled(graph, type, shape, 0)};
    pb_repeat(graph, n, backward, PB_COUNT(backward), substitute, &pivots);
    return cast_like(graph, pb_batch_first(graph, backward[2], batch_of(graph, b)),
                     call->inputs[0]);
}
