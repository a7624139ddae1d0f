/* Proofs of inequalities, and what rests on them: min, max and upper bounds.
 *
 * Numeric ranges settle most questions. The others are settled by elimination: write the expression
 * as stride * atom + rest, find the stride's sign, and put the bound of the atom that makes the
 * whole smallest in its place. Outer atoms go first and symbols last, so n - 1 - i becomes
 * n - 1 - (n - 1) before anything is lost about n. */
#include "base/integer.h"
#include "index/polynomial.h"

enum {
    /* Eliminations for one proof. An atom may have two bounds, so failure can take exponentially
     * many; success takes about one for each atom. */
    PROOF_STEPS = 200,
    PROVED = 1,
    NOT_PROVED = 2,
};

typedef struct proof {
    pb_index_pool *pool;
    int32_t steps_left;
} proof;

static bool prove(proof *search, pb_index index);

static bool prove_with(proof *search, pb_division parts, pb_index bound) {
    pb_index_pool *pool = search->pool;
    return bound &&
           prove(search, pb_polynomial_add(pool, parts.remainder, 1,
                                           pb_polynomial_mul(pool, parts.quotient, bound)));
}

/* d*(x/d) lies in [x - d + 1, x], and an integer e is nonnegative if d*e + d - 1 is. */
static bool prove_through_quotient(proof *search, pb_division parts, const pb_index_node *atom,
                                   bool rises) {
    pb_index_pool *pool = search->pool;
    pb_index sign = pb_index_constant(pool, rises ? 1 : -1);
    pb_index stride = pb_polynomial_mul(pool, parts.quotient, sign);
    if (!stride) {
        return false;
    }
    /* A stride would magnify the slack, so it is divided out where that loses nothing. */
    pb_division scaled = pb_polynomial_divide(pool, parts.remainder, stride);
    int64_t size;
    if (pb_index_is_constant(pool, stride, &size)) {
        scaled = pb_polynomial_carry(
            pool, scaled, stride, pb_floor_divide(pb_index_at(pool, scaled.remainder)->low, size));
    } else if (!prove(search, scaled.remainder)) {
        scaled = pb_polynomial_carry(pool, scaled, stride, -1);
    }
    if (prove(search, scaled.remainder) &&
        prove(search, pb_polynomial_plus(
                          pool, pb_polynomial_add(pool, stride, -1, scaled.remainder), -1))) {
        parts = (pb_division){sign, scaled.quotient};
    }
    pb_index slack = pb_polynomial_plus(pool, atom->right, -1);
    parts.remainder =
        pb_polynomial_add(pool, slack, 1, pb_polynomial_mul(pool, parts.remainder, atom->right));
    return prove_with(search, parts, pb_polynomial_add(pool, atom->left, rises ? -1 : 0, slack));
}

/* With the atom's lower bound if the whole rises with it, else with its upper bound. */
static bool prove_at_bound(proof *search, pb_division parts, const pb_index_node *atom,
                           bool rises) {
    pb_index_pool *pool = search->pool;
    pb_index numeric = pb_index_constant(pool, rises ? atom->low : atom->high);
    switch (atom->kind) {
    case PB_INDEX_VARIABLE:
        return prove_with(search, parts,
                          rises ? numeric : pb_polynomial_plus(pool, atom->extent, -1));
    case PB_INDEX_SYMBOL:
        return (!rises && prove_with(search, parts, pool->symbols.items[atom->number].bound)) ||
               prove_with(search, parts, numeric);
    case PB_INDEX_DIV:
        return prove_through_quotient(search, parts, atom, rises) ||
               prove_with(search, parts, numeric);
    case PB_INDEX_MOD:
        return (!rises && !pb_index_is_constant(pool, atom->right, NULL) &&
                prove_with(search, parts, pb_polynomial_plus(pool, atom->right, -1))) ||
               prove_with(search, parts, numeric);
    default:
        if (rises == (atom->kind == PB_INDEX_MIN)) {
            return prove_with(search, parts, atom->left) && prove_with(search, parts, atom->right);
        }
        return prove_with(search, parts, atom->left) || prove_with(search, parts, atom->right);
    }
}

static bool prove(proof *search, pb_index index) {
    pb_index_pool *pool = search->pool;
    if (index == PB_NO_INDEX) {
        return false;
    }
    const pb_index_node *node = pb_index_at(pool, index);
    if (node->low >= 0 || node->high < 0 || search->steps_left-- <= 0) {
        return node->low >= 0;
    }
    pb_index atom = pb_polynomial_last_atom(pool, index);
    pb_division parts = pb_polynomial_divide(pool, index, atom);
    if (prove(search, parts.quotient)) {
        return prove_at_bound(search, parts, pb_index_at(pool, atom), true);
    }
    return prove(search, pb_polynomial_mul(pool, parts.quotient, pb_index_constant(pool, -1))) &&
           prove_at_bound(search, parts, pb_index_at(pool, atom), false);
}

bool pb_index_proves_nonnegative(pb_index_pool *pool, pb_index index) {
    if (index == PB_NO_INDEX) {
        return false;
    }
    const pb_index_node *node = pb_index_at(pool, index);
    if (node->low >= 0 || node->high < 0) {
        return node->low >= 0;
    }
    int32_t answer = pb_recall(pool, PB_ASK_SIGN, index, PB_NO_INDEX);
    if (!answer) {
        proof search = {pool, PROOF_STEPS};
        answer = pb_remember(pool, PB_ASK_SIGN, index, PB_NO_INDEX,
                             prove(&search, index) ? PROVED : NOT_PROVED);
    }
    return answer == PROVED;
}

bool pb_index_proves_less(pb_index_pool *pool, pb_index a, pb_index b) {
    return pb_index_at(pool, a)->high < pb_index_at(pool, b)->low ||
           pb_index_proves_nonnegative(
               pool, pb_polynomial_plus(pool, pb_polynomial_add(pool, b, -1, a), -1));
}

static bool proves_at_most(pb_index_pool *pool, pb_index a, pb_index b) {
    return pb_index_at(pool, a)->high <= pb_index_at(pool, b)->low ||
           pb_index_proves_nonnegative(pool, pb_polynomial_add(pool, b, -1, a));
}

/* x + k, if `index` is kind(x, c) + k and `limit` is at least as tight as c + k. Otherwise `index`.
 * So limits that follow each other do not nest: max(max(n - 2, 0) - 2, 0) is max(n - 4, 0). */
static pb_index without_looser_limit(pb_index_pool *pool, pb_index_kind kind, pb_index index,
                                     pb_index limit) {
    if (!pb_index_is_constant(pool, limit, NULL) || pb_index_is_constant(pool, index, NULL)) {
        return index;
    }
    pb_index last = pb_polynomial_last_atom(pool, index);
    const pb_index_node *atom = pb_index_at(pool, last);
    pb_index shift = atom->kind == kind ? pb_polynomial_add(pool, index, -1, last) : PB_NO_INDEX;
    if (!shift || !pb_index_is_constant(pool, shift, NULL) ||
        !pb_index_is_constant(pool, atom->right, NULL)) {
        return index;
    }
    pb_index inner = pb_polynomial_add(pool, atom->right, 1, shift);
    pb_index unlimited = pb_polynomial_add(pool, atom->left, 1, shift);
    bool is_looser = inner && (kind == PB_INDEX_MIN ? proves_at_most(pool, limit, inner)
                                                    : proves_at_most(pool, inner, limit));
    return is_looser && unlimited ? unlimited : index;
}

static pb_index choose(pb_index_pool *pool, pb_index_kind kind, pb_index a, pb_index b) {
    bool is_min = kind == PB_INDEX_MIN;
    if (proves_at_most(pool, a, b)) {
        return is_min ? a : b;
    }
    if (proves_at_most(pool, b, a)) {
        return is_min ? b : a;
    }
    a = without_looser_limit(pool, kind, a, b);
    b = without_looser_limit(pool, kind, b, a);
    bool swaps = pb_polynomial_compare(pool, a, b) < 0;
    pb_index_node atom = {.kind = kind, .left = swaps ? b : a, .right = swaps ? a : b};
    return pb_atom(pool, pb_with_range(pool, atom));
}

pb_index pb_index_min(pb_index_pool *pool, pb_index a, pb_index b) {
    return choose(pool, PB_INDEX_MIN, a, b);
}

pb_index pb_index_max(pb_index_pool *pool, pb_index a, pb_index b) {
    return choose(pool, PB_INDEX_MAX, a, b);
}

/* ---- Bounds in terms of dimensions ---- */

typedef struct bounder {
    pb_index_pool *pool;
    bool keeps_data;
} bounder;

static pb_index bound_of(bounder how, pb_index index, bool upper);

static pb_index bound_of_product(bounder how, const pb_product *product, bool upper) {
    pb_index_pool *pool = how.pool;
    pb_index result = pb_index_constant(pool, product->coefficient);
    bool wants_large = upper == (product->coefficient > 0);
    for (int32_t i = 0; i < product->factor_count; i++) {
        pb_index bound = bound_of(how, product->factors[i], wants_large);
        if (product->factor_count > 1) {
            if (!pb_index_proves_nonnegative(pool, product->factors[i])) {
                return PB_NO_INDEX;
            }
            bound = pb_index_max(pool, bound, pb_index_constant(pool, 0));
        }
        result = pb_polynomial_mul(pool, result, bound);
    }
    return result;
}

/* PB_NO_INDEX where nothing beats the numeric range. */
static pb_index symbolic_bound(bounder how, pb_index index, bool upper) {
    pb_index_pool *pool = how.pool;
    const pb_index_node *node = pb_index_at(pool, index);
    switch (node->kind) {
    case PB_INDEX_SUM: {
        pb_index sum = pb_index_constant(pool, node->constant);
        for (int32_t i = 0; i < node->product_count; i++) {
            sum = pb_polynomial_add(pool, sum, 1, bound_of_product(how, &node->products[i], upper));
        }
        return sum ? pb_join_digits(pool, sum) : PB_NO_INDEX;
    }
    case PB_INDEX_SYMBOL: {
        const pb_symbol *symbol = &pool->symbols.items[node->number];
        if (how.keeps_data && symbol->kind == PB_SYMBOL_DATA) {
            return index;
        }
        return upper && symbol->bound ? bound_of(how, symbol->bound, true) : PB_NO_INDEX;
    }
    case PB_INDEX_VARIABLE:
        return upper ? pb_index_plus(pool, bound_of(how, node->extent, true), -1) : PB_NO_INDEX;
    case PB_INDEX_DIV:
        return bound_of(how, node->right, true) == node->right
                   ? pb_index_div(pool, bound_of(how, node->left, upper), node->right)
                   : PB_NO_INDEX;
    case PB_INDEX_MOD:
        return upper ? pb_index_max(pool, pb_index_plus(pool, bound_of(how, node->right, true), -1),
                                    pb_index_constant(pool, 0))
                     : PB_NO_INDEX;
    default:
        return choose(pool, node->kind, bound_of(how, node->left, upper),
                      bound_of(how, node->right, upper));
    }
}

static pb_index bound_of(bounder how, pb_index index, bool upper) {
    pb_index_pool *pool = how.pool;
    if (!pb_polynomial_at(pool, index)->varies_in_a_run) {
        return index;
    }
    const pb_index_node *node = pb_index_at(pool, index);
    pb_index bound = symbolic_bound(how, index, upper);
    return bound ? bound : pb_index_constant(pool, upper ? node->high : node->low);
}

pb_index pb_index_upper_bound(pb_index_pool *pool, pb_index index) {
    return bound_of((bounder){pool}, index, true);
}

pb_index pb_index_data_bound(pb_index_pool *pool, pb_index index) {
    return bound_of((bounder){pool, .keeps_data = true}, index, true);
}
