/* Starts a group at each contraction, reduction and other node that needs a kernel of its own kind,
 * and lets consumers join as its epilogue.
 *
 * Groups get positions in the order in which they start, and none waits for a later one: a value
 * joins only the last group that it depends on. */
#ifndef PB_FUSE_GROUPING_H
#define PB_FUSE_GROUPING_H

#include "fuse/attention.h"

typedef enum pb_group_kind {
    PB_GROUP_MAP,  /* computes its root. Only materialisation makes these, */
    PB_GROUP_COPY, /* and these, which read their root as any consumer would */
    PB_GROUP_CONTRACT,
    PB_GROUP_ATTENTION,
    PB_GROUP_REDUCE,
    PB_GROUP_ALONE, /* a scan, sort, scatter, custom kernel, if, loop, size or check */
} pb_group_kind;

enum {
    PB_BLOCK_START = -1 /* the position of a check that needs only sizes that are known by then */
};

/* What becomes one kernel, or one step of control. */
typedef struct pb_group {
    pb_group_kind kind;
    pb_value root; /* a reduction group's first, and an attention's last contraction */
    int32_t block;
    int32_t number;   /* its place in the list of groups */
    int32_t position; /* a map or a copy has that of the group that it runs right after */
    int32_t member_count;

    pb_iteration_space space; /* of a contraction, an attention or a reduction */
    pb_value_vector reductions;
    pb_tuple input_point; /* of the first reduction's input */
    const pb_attention *attention;
} pb_group;

typedef PB_VECTOR(const pb_group *) pb_group_vector;

typedef struct pb_membership {
    const pb_group *group; /* or NULL */
    pb_tuple point;        /* in that group's axes */
    bool per_element;      /* in a reduction group: it spans the inner axes too */

    int32_t position;      /* of the last group that it depends on or is in; 0 for none */
    int32_t size_position; /* of the last size that is read before it, which it may use */
} pb_membership;

typedef struct pb_grouping {
    pb_group_vector groups;
    const pb_membership *of; /* by value */
} pb_grouping;

pb_grouping pb_form_groups(const pb_fusion_input *input, pb_attention_matches attention);

#endif
