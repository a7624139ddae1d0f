/* Gives their storages to the values that have no choice: inputs, variables, what control flow
 * carries, and the results of kernels that work in place. It also asks for outputs, assignments and
 * the results of blocks to be written where they belong. */
#ifndef PB_FUSE_BINDING_H
#define PB_FUSE_BINDING_H

#include "fuse/grouping.h"
#include "plan/schedule.h"

/* A place that a value must be written to, besides its own storage. */
typedef struct pb_demand {
    pb_placement placement;
    int32_t block;
    int32_t earliest_position; /* the offset may use a size that is read there */
    bool is_next_value;        /* of a variable: nothing else uses the storage until the run ends */
} pb_demand;

typedef PB_VECTOR(pb_demand) pb_demand_vector;

/* A copy that waits until all else in its block has run: to a variable, or to a loop's carry. */
typedef struct pb_late_copy {
    int32_t block;
    pb_storage from, to;
} pb_late_copy;

typedef struct pb_bindings {
    /* By value: where it lies, if that is bound. For an if, a loop or a size: the scalar that the
     * runtime reads. */
    pb_placement *homes;
    pb_demand_vector demands;
    PB_VECTOR(pb_late_copy) late_copies;
    pb_storage_vector
        *custom_arguments; /* by group: a custom kernel's inputs, and then its results */
} pb_bindings;

/* Adds the storages to `schedule`. */
pb_bindings pb_bind_storages(pb_schedule *schedule, const pb_fusion_input *input,
                             const pb_grouping *grouping);

#endif
