/* Private to src/index: expressions as polynomials whose unknowns are atoms.
 *
 * This layer knows nothing of what atoms mean. Its arithmetic gives PB_NO_INDEX on overflow and
 * passes that on, so that a rule or a proof can give up where a public constructor must fail. */
#ifndef PB_INDEX_POLYNOMIAL_H
#define PB_INDEX_POLYNOMIAL_H

#include "index/index.h"

/* A monomial is an atom, a product of atoms, or the constant 1. */
typedef struct pb_summand {
    int64_t coefficient;
    pb_index monomial;
    int32_t zero; /* in place of padding, since a list of summands is a key */
} pb_summand;

/* What every pb_index_node is the start of. */
typedef struct pb_polynomial {
    pb_index_node node;
    uint64_t leaves;      /* a bit for each symbol and variable in it, by its id modulo 64 */
    bool varies_in_a_run; /* it has a variable, a data symbol or a counter */
    int32_t summand_count;
    const pb_summand *summands; /* in rising order, so the constant is first; none is zero */
    int32_t factor_count;       /* of a monomial */
    const pb_index *factors;    /* in rising order */
} pb_polynomial;

static inline const pb_polynomial *pb_polynomial_at(const pb_index_pool *pool, pb_index index) {
    return (const pb_polynomial *)pool->nodes.items[index];
}

/* The node, with the range that those of its parts give it. */
pb_index_node pb_with_range(const pb_index_pool *pool, pb_index_node node);

/* For a symbol that does not say. */
int64_t pb_usual_maximum(const pb_symbol *symbol);

/* Interns an atom, given its kind, operands and range. */
pb_index pb_atom(pb_index_pool *pool, pb_index_node atom);

/* A total order that depends on structure alone, not on what was built first. Atoms come after
 * those inside them, and after all that have no variables. */
int pb_polynomial_compare(const pb_index_pool *pool, pb_index a, pb_index b);

/* The greatest atom among the factors of an expression that is not constant. */
pb_index pb_polynomial_last_atom(const pb_index_pool *pool, pb_index index);

pb_index pb_polynomial_add(pb_index_pool *pool, pb_index a, int64_t scale, pb_index b); /* a+s*b */
pb_index pb_polynomial_plus(pb_index_pool *pool, pb_index a, int64_t constant);
pb_index pb_polynomial_mul(pb_index_pool *pool, pb_index a, pb_index b);

/* A sum, with each factor of its products replaced by what `change` gives for it. */
pb_index pb_polynomial_map_factors(pb_index_pool *pool, const pb_index_node *node,
                                   pb_index (*change)(void *data, pb_index factor), void *data);

/* dividend = quotient * divisor + remainder */
typedef struct pb_division {
    pb_index quotient, remainder;
} pb_division;

/* Long division: the remainder keeps the summands that the divisor's last one does not divide.
 * Whole copies of the divisor come out too, so 8*n + 11 over 4 leaves 3. */
pb_division pb_polynomial_divide(pb_index_pool *pool, pb_index dividend, pb_index divisor);

/* Moves `count` divisors from the remainder to the quotient, unless that overflows. */
pb_division pb_polynomial_carry(pb_index_pool *pool, pb_division parts, pb_index divisor,
                                int64_t count);

/* A common divisor: one of the two, or else a monomial with a positive coefficient. */
pb_index pb_polynomial_common_divisor(pb_index_pool *pool, pb_index a, pb_index b);

/* Fails with PB_LIMIT for PB_NO_INDEX. */
pb_index pb_polynomial_checked(pb_index_pool *pool, pb_index index);

/* Puts digits back together: (x/c)*c + x%c is x. Every public result has been through this. */
pb_index pb_join_digits(pb_index_pool *pool, pb_index sum);

/* The answers to questions about one or two expressions; 0 for one that is not yet answered. */
typedef enum pb_question {
    PB_ASK_QUOTIENT,
    PB_ASK_REMAINDER,
    PB_ASK_JOINED,
    PB_ASK_SIGN,
} pb_question;

int32_t pb_recall(const pb_index_pool *pool, pb_question question, pb_index a, pb_index b);
int32_t pb_remember(pb_index_pool *pool, pb_question question, pb_index a, pb_index b,
                    int32_t answer);

#endif
