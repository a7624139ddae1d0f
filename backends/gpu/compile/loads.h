/* Questions about what a plan loads and stores, which decide how a GPU's threads share it. */
#ifndef PB_GPU_COMPILE_LOADS_H
#define PB_GPU_COMPILE_LOADS_H

#include "plan/schedule.h"

/* The most elements along the last of `axes` that a thread can move in one access, in the widest
 * type that the plan loads or stores along it; then the most that also divide that axis. */
int64_t pb_gpu_widest_lanes(pb_schedule *schedule, const pb_plan *plan, const pb_axes *axes);
int64_t pb_gpu_lanes(pb_schedule *schedule, const pb_plan *plan, const pb_axes *axes);

/* The bytes for one point that `roots` load from neighbouring addresses along the last of `axes`.
 * Loads that do not depend on `other` axes count for little, since caches serve them. */
double pb_gpu_bytes_along(pb_schedule *schedule, pb_term_vector roots, const pb_axes *axes,
                          const pb_axes *other);

/* Whether more of those bytes lie along `axes` than along `other`. */
bool pb_gpu_lies_along(pb_schedule *schedule, pb_term_vector roots, const pb_axes *axes,
                       const pb_axes *other);

bool pb_gpu_loads_only_weights(pb_schedule *schedule, pb_term term);

/* Whether a plan's term may be evaluated before the kernel's predecessors have ended. That holds
 * for weights. It holds for inputs too, if the run has another step: no step writes an input, and
 * the first of several starts only when the caller's earlier work is over. */
bool pb_gpu_is_early(pb_schedule *schedule, const pb_plan *plan, pb_term term);

/* The loads that the roots and the stores are sure to make, and whose addresses depend on no given
 * value. They can be fetched ahead. */
pb_term_vector pb_gpu_sure_loads(pb_schedule *schedule, pb_term_vector roots,
                                 pb_store_vector stores);
pb_term_vector pb_gpu_store_loads(pb_schedule *schedule, pb_store_vector stores);

/* Those of the subscripts in some offsets. Checking one may store a fault, which no load can pass.
 */
pb_term_vector pb_gpu_subscript_loads(pb_schedule *schedule, const pb_index *offsets,
                                      int32_t count);

/* The registers that one lane of each takes. */
double pb_gpu_load_registers(pb_schedule *schedule, pb_term_vector loads);

#endif
