/* Private to this folder. Each builds what a node computes, from loops of other nodes. */
#ifndef PB_PASSES_FACTORS_EXPANSIONS_H
#define PB_PASSES_FACTORS_EXPANSIONS_H

#include "ops/linalg/matrix.h"

/* A trip takes `block` columns, with a node of that size and a contraction. */
pb_value pb_cholesky_in_blocks(pb_graph *graph, pb_value a, int64_t block);
pb_value pb_lu_in_blocks(pb_graph *graph, pb_value a, int64_t block);
pb_value pb_solve_in_blocks(pb_graph *graph, pb_value lower, pb_value b, int64_t block);

/* PB_EIGEN if the matrices are symmetric, and else PB_SINGULAR. */
pb_value pb_factor_by_rotations(pb_graph *graph, pb_value a, bool is_symmetric);

#endif
