/* Inverts a view by solving `flattened subscripts = flattened source coordinates` for the view's
 * coordinates.
 *
 * A sum is a number in a mixed radix, so dividing both sides of an equation by a stride splits it
 * in two, until each holds one atom. Known digits x/c and x%c then give an equation for x. If every
 * coordinate comes out, the map is one to one; with equal sizes it is also onto. */
#include "index/polynomial.h"
#include "index/shape.h"

typedef struct equation {
    pb_index side;  /* in the view's coordinates */
    pb_index value; /* in the source's, or in those of its readers */
} equation;

typedef PB_VECTOR(equation) equation_vector;

typedef struct solver {
    pb_index_pool *pool;
    equation_vector atoms; /* those that are solved for */
} solver;

/* The expression in the source's coordinates, or PB_NO_INDEX if one of its atoms is unknown. */
static pb_index known_value(const solver *known, pb_index expression) {
    pb_index_pool *pool = known->pool;
    pb_index value = pb_index_constant(pool, 0);
    PB_EACH (atom, known->atoms) {
        pb_division parts = pb_polynomial_divide(pool, expression, atom->side);
        if (!pb_index_at(pool, parts.quotient)->has_variables) {
            value = pb_index_add(pool, value, pb_index_mul(pool, parts.quotient, atom->value));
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
            PB_PUSH(pool->arena, known->atoms, {atom, pb_index_div(pool, scaled, stride)});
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
        const pb_index_node *digit = pb_index_at(pool, known->atoms.items[i].side);
        if (digit->kind != PB_INDEX_MOD || pb_index_at(pool, digit->right)->has_variables) {
            continue;
        }
        pb_index upper = known_value(known, pb_index_div(pool, digit->left, digit->right));
        if (upper) {
            solve(known, digit->left,
                  pb_index_add(pool, pb_index_mul(pool, upper, digit->right),
                               known->atoms.items[i].value));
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

/* ---- Any view ----
 *
 * What the equations leave open, such as which tap of a window read the element, is given a new
 * coordinate, and solving goes on. Each deduction holds for every reader, so none is missed; and
 * the guard repeats the equations, so none is invented. */

static void solve_all(solver *known, equation_vector given, const pb_tuple *own) {
    pb_index_pool *pool = known->pool;
    pb_tuple origin = pb_tuple_of_constants(pool, (int64_t[PB_MAX_RANK]){0}, own->rank);
    for (int32_t solved = -1; solved < known->atoms.count;) {
        solved = known->atoms.count;
        PB_EACH (each, given) {
            pb_index offset = pb_index_substitute(pool, each->side, own->at, origin.at, own->rank);
            solve(known, pb_index_sub(pool, each->side, offset),
                  pb_index_sub(pool, each->value, offset));
            solve(known, each->side, each->value);
        }
        join_known_digits(known);
    }
}

typedef struct unknown {
    pb_index expression, extent;
} unknown;

static void prefer_shorter(const solver *known, unknown *best, unknown other) {
    pb_index_pool *pool = known->pool;
    if (!known_value(known, other.expression) && pb_index_at(pool, other.expression)->low >= 0 &&
        (!best->expression ||
         pb_index_typical(pool, other.extent) < pb_index_typical(pool, best->extent))) {
        *best = other;
    }
}

/* The coordinate or missing digit with the fewest values, or none once every coordinate is known.
 */
static unknown shortest_unknown(const solver *known, const pb_tuple *own, const pb_tuple *shape) {
    pb_index_pool *pool = known->pool;
    unknown best = {0};
    for (int32_t axis = 0; axis < own->rank; axis++) {
        prefer_shorter(known, &best, (unknown){own->at[axis], shape->at[axis]});
    }
    for (int32_t i = 0; best.expression && i < known->atoms.count; i++) {
        const pb_index_node *digit = pb_index_at(pool, known->atoms.items[i].side);
        if ((digit->kind != PB_INDEX_DIV && digit->kind != PB_INDEX_MOD) ||
            pb_index_at(pool, digit->right)->has_variables || known_value(known, digit->left)) {
            continue;
        }
        pb_index upper = pb_index_div(pool, digit->left, digit->right);
        pb_index uppers = pb_index_plus(pool, pb_index_upper_bound(pool, upper), 1);
        prefer_shorter(known, &best, (unknown){upper, uppers});
        prefer_shorter(known, &best,
                       (unknown){pb_index_mod(pool, digit->left, digit->right), digit->right});
    }
    return best;
}

static pb_guard readers_guard(pb_index_pool *pool, equation_vector given, pb_guard guard,
                              const pb_tuple *shape, const pb_tuple *point) {
    pb_tuple own = pb_shape_coordinates(pool, shape);
    guard = pb_guard_substitute(pool, guard, own.at, point->at, own.rank);
    for (int32_t axis = 0; axis < own.rank; axis++) {
        guard = pb_guard_require_within(pool, guard, point->at[axis], shape->at[axis]);
    }
    PB_EACH (each, given) {
        pb_index side = pb_index_substitute(pool, each->side, own.at, point->at, own.rank);
        pb_index excess = pb_index_sub(pool, side, each->value);
        guard = pb_guard_require(pool, guard, excess);
        guard = pb_guard_require(pool, guard, pb_index_times(pool, excess, -1));
    }
    return guard;
}

/* Solving takes a stride to be positive, as that of an axis is unless the tensor is empty. But an
 * axis that broadcasts in some runs has a stride that is clamped to 0 or 1. */
static bool may_have_zero_stride(pb_index_pool *pool, const pb_tuple *subscripts) {
    pb_index_vector clamps = {0};
    for (int32_t axis = 0; axis < subscripts->rank; axis++) {
        pb_index_collect(pool, subscripts->at[axis], PB_INDEX_MIN, &clamps);
        pb_index_collect(pool, subscripts->at[axis], PB_INDEX_MAX, &clamps);
    }
    bool found = false;
    PB_EACH (clamp, clamps) {
        const pb_index_node *node = pb_index_at(pool, *clamp);
        found |= !node->has_variables && node->low == 0 && node->high == 1;
    }
    return found;
}

bool pb_find_readers(pb_index_pool *pool, const pb_tuple *subscripts, pb_guard guard,
                     const pb_tuple *shape, const pb_tuple *source_shape, pb_readers *readers) {
    *readers = (pb_readers){.shape = *source_shape};
    if (guard.count == 0 && pb_invert(pool, subscripts, shape, source_shape, &readers->point)) {
        return true;
    }
    if (may_have_zero_stride(pool, subscripts)) {
        return false;
    }
    pb_tuple own = pb_shape_coordinates(pool, shape);
    pb_tuple source = pb_shape_coordinates(pool, source_shape);
    equation_vector given = {0};
    for (int32_t axis = 0; axis < source.rank; axis++) {
        PB_PUSH(pool->arena, given, {subscripts->at[axis], source.at[axis]});
    }
    solver known = {.pool = pool};
    solve_all(&known, given, &own);
    solve(&known, pb_flatten(pool, subscripts, source_shape),
          pb_flatten(pool, &source, source_shape));
    for (;;) {
        solve_all(&known, given, &own);
        unknown open = shortest_unknown(&known, &own, shape);
        if (!open.expression) {
            break;
        }
        if (readers->shape.rank == PB_MAX_RANK) {
            return false;
        }
        PB_PUSH(pool->arena, given,
                {open.expression, pb_index_variable(pool, readers->shape.rank, open.extent)});
        pb_tuple_append(pool, &readers->shape, open.extent);
    }
    for (int32_t axis = 0; axis < own.rank; axis++) {
        pb_tuple_append(pool, &readers->point, known_value(&known, own.at[axis]));
    }
    readers->guard = readers_guard(pool, given, guard, shape, &readers->point);
    return true;
}
