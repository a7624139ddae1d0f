#include "codegen/sharing.h"

#include <math.h>

enum {
    LEAST_SLICE_START = 64, /* in elements. What is nearer is usually a tap, or half of a pair */
    MOST_PRINTED_STEPS = 4, /* divisions and extremes in a size, which every use would repeat */
    SHIFTED_BITS = 2,       /* a C compiler multiplies by so few significant bits with shifts */
};

/* One load and one store, with no guard: a part of a concatenation, or of a split. */
static bool is_copy(pb_kernel *kernel) {
    const pb_plan *plan = kernel->plan;
    if (plan->kind != PB_PLAN_MAP || plan->stores.count != 1 ||
        plan->stores.items[0].guard.count > 0) {
        return false;
    }
    int32_t loads = 0;
    pb_term_vector terms = pb_plan_terms(kernel->terms, plan);
    PB_EACH (term, terms) {
        pb_term_kind kind = pb_term_at(kernel->terms, *term)->kind;
        loads += kind == PB_TERM_LOAD;
        if (kind == PB_TERM_GUARD || loads > 1) {
            return false;
        }
    }
    return true;
}

bool pb_passes_index(const pb_kernel *kernel, pb_index index) {
    const pb_index_node *node = pb_index_at(kernel->indices, index);
    return kernel->dialect.has_cheap_arguments && !node->has_variables &&
           (node->product_count > PB_LONGEST_PRINTED_SUM || node->complexity > MOST_PRINTED_STEPS);
}

int64_t pb_start_to_pass(pb_kernel *kernel, pb_index offset) {
    const pb_index_node *node = pb_index_at(kernel->indices, offset);
    bool has_constant = node->kind == PB_INDEX_SUM || node->kind == PB_INDEX_CONSTANT;
    int64_t start = has_constant ? node->constant : 0;
    bool is_far = kernel->dialect.has_cheap_arguments && start >= LEAST_SLICE_START;
    return is_far || (start > 0 && is_copy(kernel)) ? start : 0;
}

bool pb_passes_operand(const pb_kernel *kernel, pb_scalar_op op, const pb_term_node *operand) {
    bool is_arithmetic =
        op == PB_ADD || op == PB_SUB || op == PB_MUL || (op == PB_DIV && operand->type == PB_F32);
    if (!kernel->dialect.has_cheap_arguments || operand->kind != PB_TERM_CONSTANT ||
        !is_arithmetic ||
        (operand->type != PB_F32 && operand->type != PB_I32 && operand->type != PB_I16)) {
        return false;
    }
    int exponent;
    double digits =
        ldexp(frexp(pb_bits_to_real(operand->type, operand->bits), &exponent), SHIFTED_BITS);
    return isfinite(digits) && digits != round(digits);
}
