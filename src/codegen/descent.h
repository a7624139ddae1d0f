/* What the back ends' kernels for a PB_PLAN_DESCEND share. */
#ifndef PB_CODEGEN_DESCENT_H
#define PB_CODEGEN_DESCENT_H

#include "codegen/kernel.h"

/* Defines ROWS and TREES, the hooks that kernels/descent.h needs, and `store(a, row, tree, leaf)`.
 */
void pb_kernel_descent(pb_kernel *kernel);

#endif
