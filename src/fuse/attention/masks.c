/* Finds the masks in an attention's score that depend only on positions, such as a causal one, so
 * that its kernel can skip the keys that they hide. A mask is a select of minus infinity, under
 * sums, scales and roundings.
 *
 * Exporters often write the type's lowest number instead. That hides a key just as well, as long as
 * some other key is sure to be seen: the first key passes, and no tensor adds a mask of its own. */
#include "fuse/lowering.h"

#include <math.h>

enum {
    DEEPEST_MASK = 10, /* steps above one. The walk visits shared terms again */
};

typedef struct finder {
    pb_term_pool *terms;
    pb_index key;
    bool needs_infinity; /* the lowest number may not hide a key */
    pb_guard visible;
} finder;

/* An expression that is at least 0 just where a comparison of positions is `outcome`; else none. */
static pb_index condition_of(pb_term_pool *terms, pb_term term, bool outcome) {
    const pb_term_node *node = pb_term_at(terms, term);
    if (node->kind != PB_TERM_OP || (node->op != PB_LT && node->op != PB_LE)) {
        return PB_NO_INDEX;
    }
    pb_index sides[2];
    for (int32_t i = 0; i < 2; i++) {
        sides[i] = pb_term_as_index(terms, node->operands[i]);
        if (sides[i] == PB_NO_INDEX || pb_term_dependencies(terms, node->operands[i]).count > 0 ||
            pb_index_at(terms->indices, sides[i])->low < INT64_MIN / 4 ||
            pb_index_at(terms->indices, sides[i])->high > INT64_MAX / 4) {
            return PB_NO_INDEX;
        }
    }
    bool is_strict = (node->op == PB_LT) == outcome;
    return pb_index_plus(terms->indices,
                         pb_index_sub(terms->indices, sides[outcome], sides[!outcome]), -is_strict);
}

/* Whether a score of `term`, where `condition` is negative, gives its key no weight. */
static bool hides(const finder *state, pb_term term, pb_index condition) {
    pb_index_pool *indices = state->terms->indices;
    const pb_term_node *node = pb_term_at(state->terms, term);
    double value = node->kind == PB_TERM_CONSTANT ? pb_bits_to_real(node->type, node->bits) : 0;
    pb_index first = pb_index_constant(indices, 0);
    return value <= PB_LOWEST_F16 &&
           (isinf(value) ||
            (!state->needs_infinity &&
             pb_index_proves_nonnegative(
                 indices, pb_index_substitute(indices, condition, &state->key, &first, 1))));
}

static bool is_positive(const pb_term_pool *terms, pb_term term) {
    const pb_term_node *node = pb_term_at(terms, term);
    double value = node->kind == PB_TERM_CONSTANT ? pb_bits_to_real(node->type, node->bits) : 0;
    return value > 0 && isfinite(value);
}

/* Collects the masks in `term`, and gives it as it is where they all let a key through. */
static pb_term unmask(finder *state, pb_term term, int32_t depth) {
    pb_term_pool *terms = state->terms;
    const pb_term_node *node = pb_term_at(terms, term);
    if (node->kind != PB_TERM_OP || !pb_type_is(node->type, PB_FLOAT) || depth > DEEPEST_MASK) {
        return term;
    }
    if (node->op == PB_CAST) {
        return pb_term_cast(terms, unmask(state, node->operands[0], depth + 1), node->type);
    }
    if (node->op == PB_ADD) {
        pb_term zero = pb_term_constant(terms, node->type, 0);
        pb_term a = unmask(state, node->operands[0], depth + 1);
        pb_term b = unmask(state, node->operands[1], depth + 1);
        return a == zero ? b : b == zero ? a : pb_term_op(terms, PB_ADD, a, b, PB_NO_TERM);
    }
    if ((node->op == PB_MUL || node->op == PB_DIV) && is_positive(terms, node->operands[1])) {
        finder scaled = *state;
        scaled.needs_infinity = true;
        pb_term operand = unmask(&scaled, node->operands[0], depth + 1);
        state->visible = scaled.visible;
        return pb_term_op(terms, node->op, operand, node->operands[1], PB_NO_TERM);
    }
    for (int32_t seen = 1; node->op == PB_SELECT && seen <= 2; seen++) {
        pb_index condition = condition_of(terms, node->operands[0], seen == 1);
        if (condition != PB_NO_INDEX && hides(state, node->operands[3 - seen], condition)) {
            state->visible = pb_guard_require(terms->indices, state->visible, condition);
            return unmask(state, node->operands[seen], depth + 1);
        }
    }
    return term;
}

void pb_find_masks(pb_term_pool *terms, pb_plan *plan) {
    finder state = {terms, plan->inner.variables.at[0]};
    pb_term_vector parts = pb_term_closure(terms, &plan->score, 1);
    PB_EACH (part, parts) {
        state.needs_infinity |= pb_term_at(terms, *part)->kind == PB_TERM_LOAD;
    }
    plan->visible_score = unmask(&state, plan->score, 0);
    plan->visible = state.visible;
}
