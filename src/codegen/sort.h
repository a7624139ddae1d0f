/* The constants and hooks that all sort skeletons have. codegen/kernels/sort_key.h lists them. */
#ifndef PB_CODEGEN_SORT_H
#define PB_CODEGEN_SORT_H

#include "codegen/kernel.h"
#include "select/sort.h"

/* Writes them all, and gives the plan's description. */
pb_sort pb_kernel_sort(pb_kernel *kernel);

#endif
