/* The prelude of Hopper's skeletons, whose arguments hold tensor maps. */
#include "cuda/kernels/prelude.cuh"

#include "cuda/kernels/hopper_instructions.cuh"

/* GELU adds erf to 1, and a sum near 1 keeps no more than erf's absolute accuracy. This form has
 * that (6e-8 beside the exponential's own error) in half the instructions: erfc(x) is 2^(x q(x)),
 * for a polynomial q fitted to it. */
#if ERF_IS_ADDED_TO_ONE
HOOK f32 absolute_erf(f32 value) {
    constexpr f32 q[] = {-4.536083e-5f,  4.45523445e-4f, -1.4894855e-3f, -7.74568995e-4f,
                         2.82536373e-2f, -0.148481593f,  -0.918416381f,  -1.62790859f};
    f32 size = fabsf(value);
    f32 factor = q[0];
    EACH_LANE (7) {
        factor = fmaf(factor, size, q[lane + 1]);
    }
    return copysignf(1 - approximate_exp2(size * factor), value);
}
#define erf_f32 absolute_erf
#endif
