/* What a CPU kernel starts with: all that codegen/kernels/scalar.h asks of a prelude.
 *
 * Kernels are freestanding C with the vector extensions of gcc and clang. Each has one vector
 * width, the constant WIDTH (4, 8 or 16 lanes), whatever the type of the lanes. They are compiled
 * without floating-point contraction, so a result depends on the source alone and never on how a
 * loop was unrolled: a fused multiply-add happens only where it is written.
 *
 * Kernels share one expansion of these files if they agree on the constants that `#if` tests here
 * (compile/prune.c). So a function here may use no other constant. Several kernels may share a
 * translation unit, so it may call nothing that a kernel defines. */
#ifndef PB_CPU_KERNELS_PRELUDE_H
#define PB_CPU_KERNELS_PRELUDE_H

/* Truth values are 0 or 1. With 32 bits, their lanes line up with the floats that they usually
 * choose between. */
typedef int bool;

#include "cpu/kernels/basics.h"

#include "cpu/kernels/lanes.h"

#include "cpu/kernels/instructions.h"

#include "cpu/kernels/vector_ops.h"

#include "cpu/kernels/integer_ops.h"

#include "cpu/kernels/gather.h"

#include "cpu/kernels/strides.h"

#include "cpu/kernels/math_f64.h"

#include "cpu/kernels/math_f32.h"

#endif
