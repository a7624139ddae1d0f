/* Prints positions that are used as numbers, as in a triangular mask. They are i64, whose vectors
 * take two registers and lack many instructions, so what provably fits is done in i32. */
#include <inttypes.h>

#include "cpu/compile/dialect/lane_printers.h"

enum {
    DEEPEST_NARROWED = 4 /* of operations, which are tried again for each of their readers */
};

/* An index of neighbouring lanes, as it is or cast to i32. */
bool pb_cpu_print_count(pb_printer *state, pb_term term, pb_local *result) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    pb_type type = node->type;
    if (node->kind == PB_TERM_OP && node->op == PB_CAST && type == PB_I32) {
        node = pb_term_at(state->terms, node->operands[0]);
    }
    if (node->kind != PB_TERM_INDEX || !pb_has_lane_stride(&state->lanes, node->index, 1)) {
        return false;
    }
    const char *first = pb_index_source(state, pb_at_lane(&state->lanes, node->index, 0));
    const char *source = pb_format(state->arena, "count_from_%sx%" PRId64 "(%s)",
                                   pb_type_name(type), state->lanes.count, first);
    *result = pb_print_local(state, term, type, true, source);
    return true;
}

/* Whether its result fits 32 bits wherever its operands do. */
static bool stays_narrow(const pb_term_pool *terms, const pb_term_node *node) {
    if (node->op == PB_DIV) { /* the least i32 over -1 does not */
        const pb_term_node *divisor = pb_term_at(terms, node->operands[1]);
        return divisor->kind == PB_TERM_CONSTANT && (int64_t)divisor->bits > 0;
    }
    return node->op == PB_REM || node->op == PB_MIN || node->op == PB_MAX ||
           pb_scalar_compares(node->op);
}

static pb_term as_i32(pb_term_pool *terms, pb_term term, int32_t depth);

/* An operation on two i64, done on i32; or PB_NO_TERM. */
static pb_term narrow_operation(pb_term_pool *terms, const pb_term_node *node, int32_t depth) {
    bool may_narrow = node->kind == PB_TERM_OP && depth > 0 && stays_narrow(terms, node);
    pb_term left = may_narrow ? as_i32(terms, node->operands[0], depth - 1) : PB_NO_TERM;
    pb_term right = left ? as_i32(terms, node->operands[1], depth - 1) : PB_NO_TERM;
    return right ? pb_term_op(terms, node->op, left, right, PB_NO_TERM) : PB_NO_TERM;
}

/* The i32 that an i64 always equals, or PB_NO_TERM. */
static pb_term as_i32(pb_term_pool *terms, pb_term term, int32_t depth) {
    const pb_term_node *node = pb_term_at(terms, term);
    if (node->type != PB_I64) {
        return PB_NO_TERM;
    }
    pb_index index = pb_term_as_index(terms, term);
    if (index != PB_NO_INDEX) {
        const pb_index_node *range = pb_index_at(terms->indices, index);
        bool fits = range->low >= INT32_MIN && range->high <= INT32_MAX;
        return fits ? pb_term_cast(terms, term, PB_I32) : PB_NO_TERM;
    }
    bool is_widened = node->kind == PB_TERM_OP && node->op == PB_CAST &&
                      pb_term_type(terms, node->operands[0]) == PB_I32;
    return is_widened ? node->operands[0] : narrow_operation(terms, node, depth);
}

bool pb_cpu_print_narrowed(pb_printer *state, pb_term term, pb_local *result) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    pb_term narrow = node->kind == PB_TERM_OP && node->op == PB_CAST
                         ? as_i32(state->terms, node->operands[0], DEEPEST_NARROWED)
                         : narrow_operation(state->terms, node, DEEPEST_NARROWED);
    if (narrow == PB_NO_TERM || narrow == term) {
        return false;
    }
    *result = pb_print_term(state, pb_term_cast(state->terms, narrow, node->type));
    return true;
}

/* A linear index that is not negative exactly where a comparison of indices holds; or none. */
static pb_index margin_of(pb_printer *state, pb_term condition) {
    const pb_term_node *test = pb_term_at(state->terms, condition);
    if (test->kind != PB_TERM_OP || (test->op != PB_LT && test->op != PB_LE)) {
        return PB_NO_INDEX;
    }
    pb_index sides[2];
    for (int32_t i = 0; i < PB_COUNT(sides); i++) {
        bool fits = as_i32(state->terms, test->operands[i], 0) != PB_NO_TERM;
        sides[i] = fits ? pb_term_as_index(state->terms, test->operands[i]) : PB_NO_INDEX;
        if (!sides[i] || !pb_lane_stride(&state->lanes, sides[i])) {
            return PB_NO_INDEX;
        }
    }
    pb_index difference = pb_index_sub(state->indices, sides[1], sides[0]);
    return pb_index_plus(state->indices, difference, test->op == PB_LT ? -1 : 0);
}

/* A choice by position between memory and a constant, which reads nothing where no lane needs it.
 */
bool pb_cpu_print_masked_load(pb_printer *state, pb_term term, pb_local *result) {
    pb_index_pool *indices = state->indices;
    pb_term_node choice = *pb_term_at(state->terms, term);
    bool is_choice = choice.kind == PB_TERM_OP && choice.op == PB_SELECT;
    pb_index margin = is_choice ? margin_of(state, choice.operands[0]) : PB_NO_INDEX;
    for (int32_t arm = 1; margin && arm <= 2; arm++) {
        pb_term other = choice.operands[3 - arm];
        pb_access access;
        if (pb_term_at(state->terms, other)->kind == PB_TERM_CONSTANT &&
            pb_term_is_access(state->terms, choice.operands[arm], &access) &&
            access.guard.count == 0) {
            pb_index most = pb_index_max(indices, pb_at_lane(&state->lanes, margin, 0),
                                         pb_at_lane(&state->lanes, margin, state->lanes.count - 1));
            pb_guard is_needed = pb_guard_require(indices, (pb_guard){0}, most);
            choice.operands[arm] =
                pb_term_guard(state->terms, is_needed, choice.operands[arm], other);
            pb_term lazy = pb_term_op(state->terms, PB_SELECT, choice.operands[0],
                                      choice.operands[1], choice.operands[2]);
            if (lazy != term) {
                *result = pb_print_term(state, lazy);
            }
            return lazy != term;
        }
        margin = pb_index_plus(indices, pb_index_times(indices, margin, -1), -1);
    }
    return false;
}
