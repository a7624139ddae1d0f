/* A tally of which kernels read each value, where and how often. Materialisation keeps one as it
 * walks from outputs to inputs, and the cost model judges by it. */
#ifndef PB_FUSE_READS_H
#define PB_FUSE_READS_H

#include "fuse/fuse.h"

enum {
    /* Bounds a kernel's arguments, of which a GPU takes about 500, and the depth of its terms. */
    PB_MOST_FUSED_INPUTS = 256,
    /* Keeps searches through a value's reads short. With so many, it is stored anyway. */
    PB_MOST_COMPARED_READS = 128,
};

/* One way in which a kernel reads a value. */
typedef struct pb_read {
    const pb_group *group;
    pb_tuple point;
    double count; /* of elements, at the typical sizes */

    /* What lies behind a guard is written out inside that branch, where no other can use it. */
    uint64_t branches; /* a hash of those that it is in */
    int32_t depth;     /* of the innermost */
    int32_t repeats;   /* how many of them there are, besides the first */
} pb_read;

typedef struct pb_value_reads {
    PB_VECTOR(pb_read) reads; /* but for those of the group that it joined */
    bool is_read_in_group;
    /* A contraction or a descent reads each element many times; or it is a copy, made to be stored.
     */
    bool needs_memory;
    /* It comes from a gather whose indices repeat along an axis. A map that computes it takes a run
     * of about so many points along that axis at once (see stencil.c). Otherwise 0. */
    int64_t run;
} pb_value_reads;

/* How long a kernel's source has grown. */
typedef struct pb_source_size {
    int32_t input_count; /* of all the nodes that it computes */
    int32_t term_count;  /* those nodes, once for each point and branch in which it does */
} pb_source_size;

/* How many terms a node counts as. */
int32_t pb_source_terms(const pb_node *node);

typedef struct pb_read_tally {
    const pb_fusion_input *input;
    const pb_grouping *grouping;
    pb_value_reads *of;              /* by value */
    PB_VECTOR(pb_source_size) sizes; /* by group. Whoever adds a group adds its entry */
} pb_read_tally;

pb_read_tally pb_start_tally(const pb_fusion_input *input, const pb_grouping *grouping);

/* Whether the node is a variable's elements, and then new ones. */
bool pb_appends_to_cache(const pb_graph *graph, const pb_node *node);

/* Each records the reads that follow from a decision: that a group computes the value at `point`,
 * that it copies the value, or that all its readers recompute it. */
void pb_tally_computed(pb_read_tally *tally, pb_value value, const pb_group *group,
                       const pb_tuple *point);
void pb_tally_copied(pb_read_tally *tally, pb_value value, const pb_group *group);
void pb_tally_recomputed(pb_read_tally *tally, pb_value value);

/* Whether `read` is the value's first by its kernel. */
bool pb_is_first_read(const pb_value_reads *value, const pb_read *read);

/* ---- The cost model ----
 *
 * Storing a value against computing it wherever it is read. Each question is asked once the tally
 * has all the value's reads, and before it has any that computing it makes. */

/* Whether a value that its readers could recompute is better given a kernel of its own. */
bool pb_should_be_stored(const pb_read_tally *tally, pb_value value);

/* Whether a member of a group is better left for its one reader to compute. */
bool pb_is_better_deferred(const pb_read_tally *tally, pb_value value);

#endif
