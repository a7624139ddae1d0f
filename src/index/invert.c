/* Inverts a view by solving `flattened subscripts = flattened source coordinates` for the view's
 * coordinates.
 *
 * A sum is a number in a mixed radix, so dividing both sides of an equation by a stride splits it
 * in two, until each holds one atom. Known digits x/c and x%c then give an equation for x. If every
 * coordinate comes out, the map is one to one; with equal sizes it is also onto. */
#include "index/polynomial.h"
#include "index/shape.h"

typedef struct solver {
    pb_index_pool *pool;
    pb_index_vector atoms;  /* in the view's coordinates */
    pb_index_vector values; /* of those atoms, in the source's coordinates */
} solver;

/* The expression in the source's coordinates, or PB_NO_INDEX if one of its atoms is unknown. */
static pb_index known_value(const solver *known, pb_index expression) {
    pb_index_pool *pool = known->pool;
    pb_index value = pb_index_constant(pool, 0);
    for (int32_t i = 0; i < known->atoms.count; i++) {
        pb_division parts = pb_polynomial_divide(pool, expression, known->atoms.items[i]);
        if (!pb_index_at(pool, parts.quotient)->has_variables) {
            value = pb_index_add(pool, value,
                                 pb_index_mul(pool, parts.quotient, known->values.items[i]));
            expression = parts.remainder;
        }
    }
    return pb_index_at(pool, expression)->has_variables ? PB_NO_INDEX
                                                        : pb_index_add(pool, value, expression);
}

/* Learns what it can from `expression = value`. */
static void solve(solver *known, pb_index expression, pb_index value) {
    pb_index_pool *pool = known->pool;
    const pb_index_node *node = pb_index_at(pool, expression);
    for (pb_index rest = expression; pb_index_at(pool, rest)->has_variables;) {
        pb_index atom = pb_polynomial_last_atom(pool, rest);
        pb_division parts = pb_polynomial_divide(pool, expression, atom);
        rest = pb_polynomial_divide(pool, rest, atom).remainder;
        pb_index stride = parts.quotient;
        bool falls = !pb_index_proves_nonnegative(pool, stride);
        stride = falls ? pb_index_times(pool, stride, -1) : stride;
        if (pb_index_at(pool, stride)->has_variables || known_value(known, atom) ||
            !pb_index_proves_nonnegative(pool, stride)) {
            continue;
        }
        pb_index others = known_value(known, parts.remainder);
        if (others) {
            pb_index scaled =
                falls ? pb_index_sub(pool, others, value) : pb_index_sub(pool, value, others);
            PB_PUSH(pool->arena, known->atoms, atom);
            PB_PUSH(pool->arena, known->values, pb_index_div(pool, scaled, stride));
            return;
        }
        pb_index upper = pb_index_div(pool, expression, stride);
        pb_index lower = pb_index_mod(pool, expression, stride);
        const pb_index_node *parted[] = {pb_index_at(pool, upper), pb_index_at(pool, lower)};
        if (parted[0]->has_variables && parted[1]->has_variables &&
            parted[0]->product_count < node->product_count &&
            parted[1]->product_count < node->product_count) {
            solve(known, upper, pb_index_div(pool, value, stride));
            solve(known, lower, pb_index_mod(pool, value, stride));
            return;
        }
    }
}

/* Solves for the dividend of each known modulo whose quotient is known too. */
static void join_known_digits(solver *known) {
    pb_index_pool *pool = known->pool;
    for (int32_t i = 0; i < known->atoms.count; i++) {
        const pb_index_node *digit = pb_index_at(pool, known->atoms.items[i]);
        if (digit->kind != PB_INDEX_MOD || pb_index_at(pool, digit->right)->has_variables) {
            continue;
        }
        pb_index upper = known_value(known, pb_index_div(pool, digit->left, digit->right));
        if (upper) {
            solve(known, digit->left,
                  pb_index_add(pool, pb_index_mul(pool, upper, digit->right),
                               known->values.items[i]));
        }
    }
}

bool pb_invert(pb_index_pool *pool, const pb_tuple *subscripts, const pb_tuple *shape,
               const pb_tuple *source_shape, pb_tuple *inverse) {
    pb_guard inside = {0};
    for (int32_t axis = 0; axis < source_shape->rank; axis++) {
        inside =
            pb_guard_require_within(pool, inside, subscripts->at[axis], source_shape->at[axis]);
    }
    if (inside.count > 0 || pb_shape_size(pool, shape) != pb_shape_size(pool, source_shape)) {
        return false;
    }
    solver known = {.pool = pool};
    pb_tuple source = pb_shape_coordinates(pool, source_shape);
    solve(&known, pb_flatten(pool, subscripts, source_shape),
          pb_flatten(pool, &source, source_shape));
    for (int32_t solved = 0; solved < known.atoms.count;) {
        solved = known.atoms.count;
        join_known_digits(&known);
    }
    pb_tuple point = pb_shape_coordinates(pool, shape);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        point.at[axis] = known_value(&known, point.at[axis]);
        if (!point.at[axis]) {
            return false;
        }
    }
    *inverse = point;
    return true;
}
