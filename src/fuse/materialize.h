/* Decides for each value whether it is stored, and by which kernel, or recomputed by its readers.
 * What must be written and is in no group gets a map kernel, or failing that a copy. */
#ifndef PB_FUSE_MATERIALIZE_H
#define PB_FUSE_MATERIALIZE_H

#include "fuse/binding.h"

/* A value with neither a group nor a home is recomputed by its readers. */
typedef struct pb_decision {
    const pb_group *group; /* that computes it, or NULL. It need not be the one that it joined */
    pb_tuple point;        /* as in pb_membership */
    bool per_element;
    pb_placement home; /* where other kernels load it from, if it has a storage */
} pb_decision;

typedef struct pb_materialization {
    pb_group_vector groups;                /* the grouping's, and then the maps and copies */
    PB_VECTOR(pb_placement_vector) writes; /* by group. One that is alone writes its root's home */
    pb_decision *of;                       /* by value */
} pb_materialization;

/* Meets all the bindings' demands, and adds the temporaries to `schedule`. */
pb_materialization pb_materialize(pb_schedule *schedule, const pb_fusion_input *input,
                                  const pb_grouping *grouping, const pb_bindings *bindings);

#endif
