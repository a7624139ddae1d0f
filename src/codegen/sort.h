/* The constants and hooks that all sort skeletons have. codegen/kernels/sort_key.h lists them. */
#ifndef PB_CODEGEN_SORT_H
#define PB_CODEGEN_SORT_H

#include "codegen/kernel.h"
#include "select/sort.h"

/* Writes them all, and gives the plan's description. */
pb_sort pb_kernel_sort(pb_kernel *kernel);

/* The same for a suppression plan, whose ROWS have LENGTH boxes of REALs; it gives that type. The
 * hooks take a row and a place: load_edge, which also takes the edge's number, load_quota,
 * load_threshold, and store, which also takes whether the box is kept. */
pb_type pb_kernel_suppression(pb_kernel *kernel);

#endif
