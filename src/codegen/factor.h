/* What the skeletons of all back ends for factorisations have in common. */
#ifndef PB_CODEGEN_FACTOR_H
#define PB_CODEGEN_FACTOR_H

#include "codegen/kernel.h"

/* Defines MATRICES of ROWS by COLUMNS REALs, the RESULT_COLUMNS, and IS_LU; if so, also the
 * result's PERMUTATION_COLUMN and PIVOT_COLUMN. The hooks `load` and `store` take a matrix, a row
 * and a column, and LOADS_DOWN_COLUMNS and STORES_DOWN_COLUMNS say how their memory runs. */
void pb_kernel_factor(pb_kernel *kernel);

#endif
