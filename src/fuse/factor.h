/* The groups and plans of factorisations and triangular solves. */
#ifndef PB_FUSE_FACTOR_H
#define PB_FUSE_FACTOR_H

#include "fuse/lowering.h"

/* `point` receives the result's. */
pb_iteration_space pb_span_factor(const pb_fusion_input *input, pb_value factor, pb_tuple *point);

/* Gives the plan of either group all but its stores, which can then be lowered. */
void pb_plan_matrices(pb_lowering *lowering, pb_plan *plan);

#endif
