/* Eigenvalues and singular values by Jacobi's rotations, all disjoint pairs at once.
 *
 * Round r of a sweep pairs each i with (r - i) mod n, so n rounds have every pair. A rotation on
 * both sides clears a pair's element of a symmetric matrix. One on a single side makes two columns
 * orthogonal. The sweeps end when one has rotated nothing, and a matrix that is done stays exactly
 * as it is while others of its batch go on. */
#include <math.h>

#include "ops/loop.h"
#include "passes/factors/expansions.h"

enum {
    MOST_SWEEPS = 100 /* convergence is quadratic, and usually takes fewer than 12 */
};

/* Past this, 1 + x * x is x * x even in f64. */
static const double huge_ratio = 1e9;

/* The first axis of each counts the columns, and the last the matrices. */
enum {
    COLUMNS,     /* [n, m, matrices] */
    VECTORS,     /* [n, n, matrices] */
    HAS_ROTATED, /* [n, matrices] */
    CARRIED_COUNT
};

static pb_index partner_of(pb_graph *graph, pb_index round, pb_index own, pb_index count) {
    pb_index_pool *pool = graph->indices;
    return pb_index_mod(pool, pb_index_sub(pool, pb_index_add(pool, round, count), own), count);
}

/* Each position of an axis has its partner's elements. */
static pb_value exchanged(pb_graph *graph, pb_value x, int32_t axis, pb_index round) {
    pb_tuple at = coordinates(graph, shape_of(graph, x));
    at.at[axis] = partner_of(graph, round, at.at[axis], extent_of(graph, x, axis));
    return view(graph, x, shape_of(graph, x), at);
}

static pb_value diagonal_of(pb_graph *graph, pb_value x) {
    pb_tuple shape = rest(shape_of(graph, x), 1);
    pb_tuple at = coordinates(graph, shape);
    return view(graph, x, shape, joined(graph, part(at, 0, 1), at));
}

/* The products of the columns of x with those of y, or what stands for them in a symmetric y. */
static pb_value inner_products(pb_graph *graph, pb_value x, pb_value y, bool is_symmetric) {
    return is_symmetric ? diagonal_of(graph, y)
                        : reduce(graph, PB_ADD, multiply(graph, x, y), axis_bit(1));
}

/* For each column, [n, matrices]. Partners have opposite angles. */
typedef struct rotation {
    pb_value is_needed;
    pb_value sine, half_tangent;
} rotation;

static rotation find_rotation(pb_graph *graph, pb_value x, pb_index round, bool is_symmetric) {
    pb_value own = inner_products(graph, x, x, is_symmetric);
    pb_value other = exchanged(graph, own, 0, round);
    pb_value numbers = positions(graph, shape_of(graph, own), 0);
    pb_value partners = exchanged(graph, numbers, 0, round);
    pb_value is_first = less(graph, numbers, partners);
    /* Both take the first one's, lest rounding give them different angles. */
    pb_value coupling = inner_products(graph, x, exchanged(graph, x, 0, round), is_symmetric);
    coupling = choose(graph, is_first, coupling, exchanged(graph, coupling, 0, round));

    /* A sum of products cannot be told from 0 beyond its rounding errors. */
    double epsilon = pb_epsilon(type_of(graph, x));
    pb_index terms =
        is_symmetric ? fixed(graph, 1) : pb_index_plus(graph->indices, extent_of(graph, x, 1), 2);
    pb_value scale = multiply(graph, unary(graph, PB_ABS, multiply(graph, own, other)),
                              pb_size_value(graph, terms, type_of(graph, x)));
    pb_value limit =
        plus(graph, times(graph, unary(graph, PB_SQRT, scale), epsilon), pow(epsilon, 2.5));
    pb_value is_needed = both(graph, unequal(graph, numbers, partners),
                              less(graph, limit, unary(graph, PB_ABS, coupling)));

    pb_value gap = subtract(graph, own, other);
    pb_value ratio = unary(graph, PB_ABS, divide(graph, times(graph, gap, 0.5), coupling));
    pb_value root = choose(graph, less(graph, ratio, number(graph, x, huge_ratio)),
                           unary(graph, PB_SQRT, plus(graph, square(graph, ratio), 1)), ratio);
    pb_value tangent = with_sign_of(graph, reciprocal(graph, add(graph, ratio, root)), coupling);
    pb_value is_lower = choose(graph, is_zero(graph, gap), is_first, is_negative(graph, gap));
    tangent =
        masked(graph, is_needed, choose(graph, is_lower, unary(graph, PB_NEG, tangent), tangent));
    pb_value secant = unary(graph, PB_SQRT, plus(graph, square(graph, tangent), 1));
    return (rotation){is_needed, divide(graph, tangent, secant),
                      divide(graph, tangent, plus(graph, secant, 1))};
}

/* As a correction to x, since a cosine that rounds to 1 would let lengths creep up. */
static pb_value rotated(pb_graph *graph, pb_value x, int32_t axis, pb_index round, rotation by) {
    pb_value shrinkage = multiply(graph, unsqueezed(graph, by.half_tangent, !axis), x);
    pb_value change = subtract(graph, exchanged(graph, x, axis, round), shrinkage);
    return add(graph, x, multiply(graph, unsqueezed(graph, by.sine, !axis), change));
}

static void rotate_pairs(pb_graph *graph, const void *context, pb_index round, pb_value *state) {
    bool is_symmetric = *(const bool *)context;
    rotation by = find_rotation(graph, state[COLUMNS], round, is_symmetric);
    state[HAS_ROTATED] = either(graph, state[HAS_ROTATED], by.is_needed);
    state[VECTORS] = rotated(graph, state[VECTORS], 0, round, by);
    pb_value x = rotated(graph, state[COLUMNS], 0, round, by);
    if (is_symmetric) {
        pb_value rows = positions(graph, shape_of(graph, x), 0);
        pb_value columns = positions(graph, shape_of(graph, x), 1);
        pb_value is_cleared = both(graph, equal(graph, exchanged(graph, rows, 0, round), columns),
                                   unequal(graph, rows, columns));
        x = choose(graph, is_cleared, number(graph, x, 0), rotated(graph, x, 1, round, by));
    }
    state[COLUMNS] = x;
}

/* Gives the results of the loop: its condition, the columns and the vectors. */
static const pb_value *converge(pb_graph *graph, pb_value a, bool is_symmetric) {
    pb_index n = width_of(graph, a);
    const pb_value initial[] = {pb_real_literal(graph, PB_BOOL, 1),
                                pb_batch_last(graph, transposed(graph, a)),
                                pb_batch_last(graph, pb_identity_like(graph, a, n, n))};
    pb_open_loop loop = pb_loop_open(graph, pb_real_literal(graph, PB_I64, MOST_SWEEPS), initial,
                                     PB_COUNT(initial));
    pb_value state[CARRIED_COUNT] = {
        [COLUMNS] = loop.carried[1 + COLUMNS],
        [VECTORS] = loop.carried[1 + VECTORS],
        [HAS_ROTATED] = filled(graph, PB_BOOL, TUPLE(n, volume(graph, batch_of(graph, a))), 0),
    };
    pb_repeat(graph, n, state, CARRIED_COUNT, rotate_pairs, &is_symmetric);
    pb_value goes_on = reduce(graph, PB_OR, state[HAS_ROTATED], axes_between(0, 2));
    const pb_value *results =
        pb_loop_close(graph, &loop, (pb_value[]){goes_on, state[COLUMNS], state[VECTORS]});
    pb_add_check(graph, unary(graph, PB_NOT, results[0]), "Jacobi's rotations do not converge");
    return results;
}

pb_value pb_factor_by_rotations(pb_graph *graph, pb_value a, bool is_symmetric) {
    pb_tuple batch = batch_of(graph, a);
    int32_t rows = batch.rank;
    uint32_t matrix = axes_between(rows, rows + 2);
    a = is_symmetric ? symmetrized(graph, a) : a;
    pb_value scale = pb_scale_of(graph, reduce(graph, PB_MAX, unary(graph, PB_ABS, a), matrix));
    scale = pb_unsqueeze(graph, scale, matrix);
    const pb_value *results = converge(graph, divide(graph, a, scale), is_symmetric) + 1;

    pb_value values = inner_products(graph, results[COLUMNS], results[COLUMNS], is_symmetric);
    values = pb_batch_first(graph, is_symmetric ? values : unary(graph, PB_SQRT, values), batch);
    pb_value order = pb_node_sort(graph, values, rows, !is_symmetric);
    values =
        multiply(graph, unsqueezed(graph, pb_take_along(graph, values, order, rows), rows), scale);
    pb_value right = pb_permute_rows(graph, pb_batch_first(graph, results[VECTORS], batch), order);
    right = transposed(graph, right);
    /* These are not quite orthogonal, and some may be 0. */
    pb_value left = pb_permute_rows(graph, pb_batch_first(graph, results[COLUMNS], batch), order);
    left = is_symmetric ? right
                        : pb_orthonormalize(graph, transposed(graph, left), width_of(graph, a));

    /* NaN, unless the scale is finite. */
    pb_value one = divide(graph, scale, scale);
    pb_value balance = add(graph, reduce(graph, PB_MAX, right, axis_bit(rows)),
                           reduce(graph, PB_MIN, right, axis_bit(rows)));
    pb_value signs = with_sign_of(graph, one, unsqueezed(graph, balance, rows));
    const pb_value parts[] = {multiply(graph, values, one), multiply(graph, right, signs),
                              multiply(graph, left, signs)};
    return pb_node_concat(graph, parts, is_symmetric ? 2 : 3, rows);
}
