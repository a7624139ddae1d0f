/* Fusion: the state that its steps share. pb_schedule_entry runs them in this order.
 *
 *   attention.c   finds each contraction, softmax and contraction that can be one kernel
 *   rounding.c    finds the values whose last bits must not depend on how they are fused
 *   grouping.c    forwards: starts a group at each contraction or reduction, and lets consumers
 *                 join as its epilogue wherever their coordinates match
 *   binding.c     gives storages to the values that have no choice, such as inputs and outputs
 *   placement.c   backwards: decides for each value whether it is stored or recomputed, by cost.c
 *   planning.c    writes each group as a plan, with lowering.c for the terms, and stencil.c or
 *                 line_buffers.c for what neighbouring points share
 *   schedule.c    puts the plans in order, between the steps of control flow
 *   in_place.c    has kernels write variables directly, where that is safe
 *
 * No group ever waits for a later one. A value joins only the last group that it depends on, and
 * any other kernel runs right after the last group that it depends on. */
#ifndef PB_FUSE_FUSION_H
#define PB_FUSE_FUSION_H

#include "layout/layout.h"
#include "plan/schedule.h"

enum {
    /* Bounds a kernel's arguments (a GPU takes about 500) and the depth of its terms. */
    PB_MOST_FUSED_INPUTS = 256,
    PB_MOST_EPILOGUE_NODES = 64,
};

/* A value's elements in a storage. The offset is in the value's own coordinates. */
typedef struct pb_placement {
    pb_value value;
    pb_storage storage;
    pb_index offset;
} pb_placement;

typedef enum pb_group_kind {
    PB_GROUP_MAP,  /* computes its root */
    PB_GROUP_COPY, /* reads its root, as any consumer would */
    PB_GROUP_CONTRACT,
    PB_GROUP_ATTENTION,
    PB_GROUP_REDUCE,
    PB_GROUP_ALONE, /* a scan, sort, scatter, custom kernel, if, loop, size or check */
} pb_group_kind;

/* What pb_find_attention learns, besides the coordinates of the members. */
typedef struct pb_attention {
    pb_value product; /* of queries and keys */
    pb_value score;   /* what the softmax is taken of */
    pb_tuple score_point;
    pb_tuple operand_points[2]; /* of the product's inputs */
    bool keys_come_first;       /* among those inputs */
    pb_zeroed_rows zeroed_rows;
} pb_attention;

/* The values that one kernel computes. */
typedef struct pb_group {
    pb_group_kind kind;
    pb_value root; /* a reduction group's first, and an attention's last contraction */
    int32_t block;
    int32_t number;       /* in the order of making */
    int32_t position;     /* it runs after all groups with an earlier position */
    bool shares_position; /* it has no position of its own, and runs after the group that has */
    int32_t member_count;
    int32_t input_count;  /* of all the nodes that it computes */
    int32_t term_count;   /* those nodes, once for each point and branch in which it does */
    pb_plan plan;         /* the axes, until planning completes it */
    pb_tuple input_point; /* of a reduction group: its first reduction's input, in those axes */
    pb_value_vector reductions;
    const pb_attention *attention;
    PB_VECTOR(pb_placement) writes;
} pb_group;

/* One way in which a kernel reads a value. */
typedef struct pb_read {
    pb_group *group;
    pb_tuple point;
    double count; /* of elements, at the typical sizes */

    /* What lies behind a guard is written out inside that branch, where no other can use it. */
    uint64_t branches; /* a hash of those that it is in */
    int32_t depth;     /* of the innermost */
    int32_t repeats;   /* how many of them there are, besides the first */
} pb_read;

/* A place that a value must be written to, besides its own storage. */
typedef struct pb_demand {
    pb_storage storage;
    pb_index offset;
    int32_t block;
    int32_t earliest_position; /* the offset may use a size that is read at this position */
    bool is_next_value;        /* of a variable: nothing else uses the storage until the run ends */
} pb_demand;

/* How closely a kernel must follow the graph in computing a float. Each includes the one before. */
typedef enum pb_rounding {
    PB_ROUND_FREELY,
    PB_ROUND_SHORT_FLOATS, /* a 16-bit value is rounded, though it is not stored */
    PB_ROUND_ALWAYS,       /* a product is rounded before it is added to anything */
} pb_rounding;

typedef struct pb_value_facts {
    int32_t use_count;
    pb_rounding rounding;
    bool is_exponent; /* it goes on to an exponential, through elementwise steps */
    /* of a contraction: its right operand, which is then not read */
    const pb_dequantization *dequantization;
    int32_t position; /* of the last group that it depends on */
    int32_t floor;    /* the position of the last size that was read before it */

    pb_group *group;  /* that computes it; NULL if whoever reads it does */
    pb_tuple point;   /* its coordinates, in that group's axes */
    bool per_element; /* in a reduction group: it spans the inner axes too */

    bool must_be_stored;
    bool is_read_in_group;
    PB_VECTOR(pb_read) reads;
    PB_VECTOR(pb_demand) demands;
    pb_placement home; /* where other kernels load it from, if it is stored. For an if, a loop
                        * or a size: the scalar that the runtime reads */
} pb_value_facts;

/* A copy that waits until all else in its block has run: to a variable, or to a loop's carry. */
typedef struct pb_late_copy {
    int32_t block;
    pb_storage from, to;
} pb_late_copy;

typedef struct pb_fusion {
    pb_schedule *schedule;
    pb_arena *arena;
    const pb_graph *graph;
    pb_index_pool *indices;
    const pb_graph_entry_point *entry;

    /* By value. */
    const bool *live;
    const pb_compute_time *compute_times;
    const pb_layout *layouts;
    const pb_type *storage_types;
    pb_value_facts *facts;

    PB_VECTOR(pb_group *) groups;
    PB_VECTOR(pb_late_copy) late_copies;
} pb_fusion;

void pb_find_attention(pb_fusion *fusion);
void pb_find_roundings(pb_fusion *fusion);
void pb_form_groups(pb_fusion *fusion);
void pb_bind_storages(pb_fusion *fusion);
void pb_place_values(pb_fusion *fusion);

void pb_update_in_place(pb_schedule *schedule);

/* The group's plan, or NULL if it has nothing to store. */
const pb_plan *pb_plan_group(pb_fusion *fusion, pb_group *group);

/* ---- cost.c ---- */

/* Whether a value that its readers could recompute is better given a kernel of its own. */
bool pb_should_be_stored(pb_fusion *fusion, pb_value value);

/* Whether a member of a group is better left for its one reader to compute. */
bool pb_is_better_deferred(const pb_fusion *fusion, pb_value value);

/* Whether `read` is the value's first by its kernel. */
bool pb_is_first_read(const pb_value_facts *facts, const pb_read *read);

bool pb_can_be_recomputed(const pb_node *node);

/* ---- rounding.c ---- */

/* An element of a value, rounded if the value's readers need that. */
pb_term pb_round_as_needed(pb_fusion *fusion, pb_value value, pb_term term);

/* An element of a map that adds or subtracts, from those of its inputs. */
pb_term pb_add_as_needed(pb_fusion *fusion, const pb_node *sum, pb_term a, pb_term b);

/* ---- masks.c ---- */

/* Fills in `visible` and `visible_score` of an attention plan that has its score. */
void pb_find_masks(pb_term_pool *terms, pb_plan *plan);

/* ---- For the steps ---- */

pb_group *pb_group_new(pb_fusion *fusion, pb_group_kind kind, pb_value root);

/* Negative if `a` runs before `b`. Groups of different blocks sort by block. */
int pb_group_compare(const pb_group *a, const pb_group *b);

/* Gives a contraction's group its axes, and the contraction its point. */
void pb_group_span_contraction(pb_fusion *fusion, pb_group *group);

/* New axes for those of `shape` that are in `mask`, in the order of `layout`. Their variables are
 * written to the same axes of `point`. */
pb_axes pb_span(pb_fusion *fusion, int32_t first_number, const pb_tuple *shape, uint32_t mask,
                const pb_layout *layout, pb_tuple *point);

/* The point of a reduction's input that has this result, with the reduced axes from `inner`. */
pb_tuple pb_reduced_point(const pb_node *reduction, const pb_tuple *result, const pb_tuple *inner);

/* The point of a view's source that the view reads at `point`. */
pb_tuple pb_source_point(const pb_fusion *fusion, const pb_node *view, const pb_tuple *point);

/* The row-major offset in a value's own coordinates. */
pb_index pb_dense_offset(const pb_fusion *fusion, pb_value value);

/* Where a placement puts the element at `point`. */
pb_index pb_placement_at(const pb_fusion *fusion, pb_placement placement, const pb_tuple *point);

#endif
