#include "cuda/compile/dialect.h"

/* A thread's lanes are separate registers, so only narrowing to 16 bits, which packs two into one,
 * gains from seeing them together. */
static bool has_vector_form(const pb_target *target, pb_scalar_op op, pb_type type,
                            pb_type result_type, int32_t lanes) {
    (void)target;
    return op == PB_CAST && type == PB_F32 && (result_type == PB_F16 || result_type == PB_BF16) &&
           (lanes == 2 || lanes == 4 || lanes == 8);
}

const pb_dialect pb_cuda_dialect = {
    .prelude = "cuda/kernels/prelude.cuh",
    .has_vector_form = has_vector_form,
};
