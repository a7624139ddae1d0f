/* Writes each group as a kernel plan. */
#ifndef PB_FUSE_BUILD_KERNEL_H
#define PB_FUSE_BUILD_KERNEL_H

#include "fuse/materialize.h"
#include "fuse/rounding.h"

/* By group: its plan, or NULL for a step of control and for a kernel with nothing to store. They
 * are built in `order`. Their terms, faults, constants and scratch are added to `schedule`. */
const pb_plan *const *pb_build_plans(pb_schedule *schedule, const pb_fusion_input *input,
                                     const pb_rounding *roundings, const pb_bindings *bindings,
                                     const pb_materialization *materialization,
                                     pb_group_vector order);

#endif
