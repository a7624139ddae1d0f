/* Division and modulo, which take positions apart into digits, and the rule that joins them again.
 *
 * Both operations follow the same steps, so that a quotient and its remainder always speak of the
 * same dividend: take out the multiples of the divisor; stop if what is left lies below it; else
 * look for a factor of the divisor that the dividend splits cleanly by, and go on with the rest.
 * Constant and symbolic divisors take the same path. */
#include "base/integer.h"
#include "index/polynomial.h"

enum {
    /* A dividend is raised at most this far to make it nonnegative, which is cheaper to divide:
     * further would cost 32-bit indices their room. */
    LARGEST_RAISE = 1 << 24,
    /* Common divisors that are tried for one division. Real shapes have a handful. */
    MAX_CANDIDATES = 16,
};

/* Takes out whole multiples of the divisor, leaving a small and if possible nonnegative rest. */
static pb_division take_multiples(pb_index_pool *pool, pb_index dividend, pb_index divisor) {
    pb_division parts = pb_polynomial_divide(pool, dividend, divisor);
    int64_t size;
    if (!pb_index_is_constant(pool, divisor, &size)) {
        bool borrows =
            !pb_index_proves_nonnegative(pool, parts.remainder) &&
            pb_index_proves_nonnegative(pool, pb_polynomial_add(pool, parts.remainder, 1, divisor));
        return borrows ? pb_polynomial_carry(pool, parts, divisor, -1) : parts;
    }
    const pb_index_node *rest = pb_index_at(pool, parts.remainder);
    int64_t lowest = pb_floor_divide(rest->low, size);
    bool raises = lowest < 0 && rest->low > -LARGEST_RAISE &&
                  !pb_index_proves_nonnegative(pool, parts.remainder);
    return raises || lowest == pb_floor_divide(rest->high, size)
               ? pb_polynomial_carry(pool, parts, divisor, lowest)
               : parts;
}

/* Whether these are the true quotient and remainder. */
static bool is_settled(pb_index_pool *pool, pb_division parts, pb_index divisor) {
    return pb_index_equals(pool, parts.remainder, 0) ||
           (pb_index_proves_nonnegative(pool, parts.remainder) &&
            pb_index_proves_less(pool, parts.remainder, divisor));
}

/* What multiplies a summand's greatest atom throughout the sum; a summand of symbols is its own. */
static pb_index stride_of(pb_index_pool *pool, pb_index sum, pb_summand summand) {
    if (!pb_index_at(pool, summand.monomial)->has_variables) {
        return pb_polynomial_mul(pool, pb_index_constant(pool, summand.coefficient),
                                 summand.monomial);
    }
    return pb_polynomial_divide(pool, sum, pb_polynomial_last_atom(pool, summand.monomial))
        .quotient;
}

/* A proper factor g of the divisor for which the dividend is g*quotient + remainder with the
 * remainder in [0, g). The candidates are the common divisors of the divisor and any strides. */
static pb_index find_clean_factor(pb_index_pool *pool, pb_index dividend, pb_index divisor,
                                  pb_division *parts) {
    const pb_polynomial *sum = pb_polynomial_at(pool, dividend);
    pb_index candidates[MAX_CANDIDATES] = {divisor, pb_index_constant(pool, 1)};
    int32_t count = 2;
    for (int32_t i = sum->summand_count - 1; i >= 0; i--) {
        pb_index stride = stride_of(pool, dividend, sum->summands[i]);
        for (int32_t j = 0, known = count; j < known && count < MAX_CANDIDATES; j++) {
            pb_index factor = pb_polynomial_common_divisor(pool, candidates[j], stride);
            if (pb_index_at(pool, factor)->high < 0) {
                factor = pb_polynomial_mul(pool, factor, pb_index_constant(pool, -1));
            }
            bool is_new = true;
            for (int32_t k = 0; k < count; k++) {
                is_new &= candidates[k] != factor;
            }
            if (!is_new || !pb_index_proves_nonnegative(pool, factor)) {
                continue;
            }
            candidates[count++] = factor;
            *parts = take_multiples(pool, dividend, factor);
            if (is_settled(pool, *parts, factor)) {
                return factor;
            }
        }
    }
    return PB_NO_INDEX;
}

static pb_index quotient_atom(pb_index_pool *pool, pb_index dividend, pb_index divisor) {
    pb_index_node atom = {.kind = PB_INDEX_DIV, .left = dividend, .right = divisor};
    if (pb_index_at(pool, divisor)->has_symbols && pb_index_at(pool, dividend)->has_variables) {
        /* Ranges alone would pair the largest dividend with the least divisor. */
        pb_index end = pb_polynomial_plus(pool, pb_index_upper_bound(pool, dividend), 1);
        pb_division parts = end ? pb_polynomial_divide(pool, end, divisor) : (pb_division){0};
        atom.ceiling =
            end && pb_index_equals(pool, parts.remainder, 0) ? parts.quotient : PB_NO_INDEX;
    }
    atom = pb_with_range(pool, atom);
    if (atom.low < 0 && pb_index_proves_nonnegative(pool, dividend)) {
        atom.low = 0;
    }
    return pb_atom(pool, atom);
}

static pb_index remainder_atom(pb_index_pool *pool, pb_index dividend, pb_index divisor) {
    pb_index_node atom = {.kind = PB_INDEX_MOD, .left = dividend, .right = divisor};
    return pb_atom(pool, pb_with_range(pool, atom));
}

/* m/divisor, where the dividend is y%m and that goes exactly; else PB_NO_INDEX. */
static pb_index periods_in(pb_index_pool *pool, pb_index dividend, pb_index divisor) {
    const pb_index_node *x = pb_index_at(pool, dividend);
    if (x->kind != PB_INDEX_MOD) {
        return PB_NO_INDEX;
    }
    pb_division parts = pb_polynomial_divide(pool, x->right, divisor);
    return pb_index_equals(pool, parts.remainder, 0) ? parts.quotient : PB_NO_INDEX;
}

/* These two take a dividend that holds no multiple of the divisor and may reach past it. */
static pb_index quotient_of_rest(pb_index_pool *pool, pb_index dividend, pb_index divisor) {
    const pb_polynomial *sum = pb_polynomial_at(pool, dividend);
    pb_index periods = periods_in(pool, dividend, divisor);
    if (periods) {
        return pb_index_mod(pool, pb_index_div(pool, sum->node.left, divisor), periods);
    }
    pb_division parts;
    pb_index factor = find_clean_factor(pool, dividend, divisor, &parts);
    if (factor) {
        return pb_index_div(pool, pb_join_digits(pool, parts.quotient),
                            pb_polynomial_divide(pool, divisor, factor).quotient);
    }
    /* (y/a + z)/d is (y + a*z)/(a*d). */
    for (int32_t i = sum->summand_count - 1; i >= 0; i--) {
        const pb_index_node *inner = pb_index_at(pool, sum->summands[i].monomial);
        if (inner->kind == PB_INDEX_DIV && sum->summands[i].coefficient == 1) {
            pb_index others = pb_polynomial_add(pool, dividend, -1, sum->summands[i].monomial);
            pb_index whole = pb_polynomial_add(pool, inner->left, 1,
                                               pb_polynomial_mul(pool, others, inner->right));
            pb_index both = pb_polynomial_mul(pool, inner->right, divisor);
            if (whole && both) {
                return pb_index_div(pool, pb_join_digits(pool, whole), both);
            }
        }
    }
    return quotient_atom(pool, dividend, divisor);
}

static pb_index remainder_of_rest(pb_index_pool *pool, pb_index dividend, pb_index divisor) {
    if (periods_in(pool, dividend, divisor)) {
        return pb_index_mod(pool, pb_index_at(pool, dividend)->left, divisor);
    }
    pb_division parts;
    pb_index factor = find_clean_factor(pool, dividend, divisor, &parts);
    if (!factor) {
        return remainder_atom(pool, dividend, divisor);
    }
    pb_index digit = pb_index_mod(pool, pb_join_digits(pool, parts.quotient),
                                  pb_polynomial_divide(pool, divisor, factor).quotient);
    return pb_index_add(pool, pb_index_mul(pool, digit, factor), parts.remainder);
}

static pb_index divide(pb_index_pool *pool, pb_question question, pb_index a, pb_index b) {
    if (pb_index_at(pool, b)->high <= 0) {
        return pb_index_constant(pool, 0);
    }
    pb_index result = pb_recall(pool, question, a, b);
    if (result) {
        return result;
    }
    pb_division parts = take_multiples(pool, a, b);
    if (is_settled(pool, parts, b)) {
        result =
            pb_join_digits(pool, question == PB_ASK_QUOTIENT ? parts.quotient : parts.remainder);
    } else if (question == PB_ASK_QUOTIENT) {
        result = pb_index_add(pool, parts.quotient, quotient_of_rest(pool, parts.remainder, b));
    } else {
        result = remainder_of_rest(pool, parts.remainder, b);
    }
    return pb_remember(pool, question, a, b, result);
}

pb_index pb_index_div(pb_index_pool *pool, pb_index a, pb_index b) {
    return divide(pool, PB_ASK_QUOTIENT, a, b);
}

pb_index pb_index_mod(pb_index_pool *pool, pb_index a, pb_index b) {
    return divide(pool, PB_ASK_REMAINDER, a, b);
}

pb_index pb_index_ceiling_div(pb_index_pool *pool, pb_index a, int64_t constant) {
    return pb_index_div(pool, pb_index_plus(pool, a, constant - 1),
                        pb_index_constant(pool, constant));
}

/* ---- Joining ---- */

/* A simpler form of x%c + c*upper, or PB_NO_INDEX. With w = x + c*(y - x/c), that sum is w where
 * `upper` is y, and w%(c*b) where it is y%b. It is simpler when x/c cancels against y. */
static pb_index join_pair(pb_index_pool *pool, const pb_index_node *lower, pb_index upper) {
    const pb_index_node *digit = pb_index_at(pool, upper);
    pb_index y = digit->kind == PB_INDEX_MOD ? digit->left : upper;
    pb_index excess = pb_polynomial_add(pool, y, -1, pb_index_div(pool, lower->left, lower->right));
    if (!excess || pb_index_at(pool, excess)->complexity >= pb_index_at(pool, y)->complexity) {
        return PB_NO_INDEX;
    }
    pb_index whole = pb_index_add(pool, lower->left, pb_index_mul(pool, excess, lower->right));
    return digit->kind == PB_INDEX_MOD
               ? pb_index_mod(pool, whole, pb_index_mul(pool, lower->right, digit->right))
               : whole;
}

/* The sum with the modulo `lower` joined to the digit above it, or PB_NO_INDEX. */
static pb_index join_above(pb_index_pool *pool, pb_index sum, pb_index lower) {
    const pb_index_node *digit = pb_index_at(pool, lower);
    pb_division by_lower = pb_polynomial_divide(pool, sum, lower);
    pb_index stride = pb_polynomial_mul(pool, by_lower.quotient, digit->right);
    const pb_polynomial *rest = pb_polynomial_at(pool, by_lower.remainder);
    for (int32_t i = 0; i < rest->summand_count; i++) {
        if (pb_index_at(pool, rest->summands[i].monomial)->complexity == 0) {
            continue;
        }
        pb_index upper = pb_polynomial_last_atom(pool, rest->summands[i].monomial);
        pb_division by_upper = pb_polynomial_divide(pool, by_lower.remainder, upper);
        pb_index joined = by_upper.quotient == stride ? join_pair(pool, digit, upper) : PB_NO_INDEX;
        if (joined) {
            return pb_polynomial_add(pool, by_upper.remainder, 1,
                                     pb_polynomial_mul(pool, joined, by_lower.quotient));
        }
    }
    return PB_NO_INDEX;
}

pb_index pb_join_digits(pb_index_pool *pool, pb_index sum) {
    const pb_polynomial *whole = pb_polynomial_at(pool, pb_polynomial_checked(pool, sum));
    if (whole->summand_count < 2 || whole->node.complexity < 2) {
        return sum;
    }
    pb_index joined = pb_recall(pool, PB_ASK_JOINED, sum, PB_NO_INDEX);
    if (joined) {
        return joined;
    }
    /* Should joining lead back here, the sum stays as it is. */
    pb_remember(pool, PB_ASK_JOINED, sum, PB_NO_INDEX, sum);
    for (int32_t i = 0; i < whole->node.product_count && !joined; i++) {
        const pb_product *product = &whole->node.products[i];
        pb_index atom = product->factors[product->factor_count - 1];
        if (pb_index_at(pool, atom)->kind == PB_INDEX_MOD) {
            joined = join_above(pool, sum, atom);
        }
    }
    return joined ? pb_remember(pool, PB_ASK_JOINED, sum, PB_NO_INDEX, pb_join_digits(pool, joined))
                  : sum;
}
