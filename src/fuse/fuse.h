/* Fusion: from an entry point of a graph to its schedule.
 *
 * Its steps stand here in the order in which pb_fuse takes them. Each has a file of its own, reads
 * the results of earlier ones, and returns its own. All that they share and add to are the tables
 * that results refer to: the pool of index expressions, and the schedule's storages, terms and
 * faults. */
#ifndef PB_FUSE_FUSE_H
#define PB_FUSE_FUSE_H

#include "fuse/points.h"
#include "plan/schedule.h"

/* What every step reads: one entry point, with what is known before any is taken. */
typedef struct pb_fusion_input {
    pb_arena *arena;
    pb_index_pool *indices;
    const pb_graph *graph;
    const pb_graph_entry_point *entry;
    const pb_target *target;

    /* By value. The steps' results by value have `value_count` entries too. */
    int32_t value_count;
    const bool *live;
    const int32_t *use_counts;
    pb_layout_plan layout;
    /* Of a contraction that dequantises its right operand, or a gather its data, and so never reads
     * that. */
    const pb_dequantization *const *dequantizations;

    const pb_node *const *loops; /* by block: the loop whose body it is, or NULL */
} pb_fusion_input;

/* Whether a run of the entry point computes the value. */
static inline bool pb_is_computed_in_run(const pb_fusion_input *input, pb_value value) {
    return input->live[value] && input->layout.compute_times[value] == PB_RUN_TIME;
}

/* Of each element, if the value is stored in its own layout. */
static inline pb_index pb_offset_in_layout(const pb_fusion_input *input, pb_value value) {
    return pb_layout_offset(input->graph, &pb_node_at(input->graph, value)->shape,
                            &input->layout.layouts[value]);
}

/* Whether any kernel can compute one element of the node, from a few elements of its inputs. */
static inline bool pb_can_be_recomputed(const pb_node *node) {
    return node->kind == PB_NODE_MAP || node->kind == PB_NODE_VIEW ||
           node->kind == PB_NODE_CONCAT || node->kind == PB_NODE_GATHER;
}

/* ---- Attention ---- */

enum {
    PB_LOWEST_F16 = -65504 /* the highest of the types' lowest numbers, with which models mask */
};

/* A maximum or a sum over the keys, and over any sinks beside them. */
typedef struct pb_key_reduction {
    pb_value value;
    pb_element operand;
    int32_t axis;
    int64_t sinks, sinks_before;
} pb_key_reduction;

/* Points are in the axes of `space`: its rows are the queries, and its inner axis the keys. */
typedef struct pb_attention {
    pb_value root; /* the second contraction */
    pb_iteration_space space;
    pb_tuple root_point, value_point;
    bool values_come_first; /* among the root's inputs */

    pb_value product;           /* of queries and keys */
    pb_tuple operand_points[2]; /* of the product's inputs */
    bool keys_come_first;       /* among those inputs */

    pb_element score, weight; /* which is proportional to exp(rate * score) */
    double rate;
    bool is_softmax; /* a row's weights add up to 1, unless it is zeroed */
    pb_zeroed_rows zeroed_rows;
    PB_VECTOR(pb_key_reduction) reductions;
    pb_element_vector dropped_casts;
    pb_element
        repeated_mask; /* the score's select, if the weights are masked by its condition too */

    pb_element_vector inside; /* all that the kernel computes, besides the root */
    pb_value_vector
        row_values;            /* those that do not depend on the key. Only they have other users */
    pb_value_vector followers; /* what depends on those, though it comes before the root */
} pb_attention;

/* By value: the match that it is the root of, is inside or follows, or NULL. */
typedef const pb_attention *const *pb_attention_matches;

/* Finds each contraction, softmax and contraction that the target can run as one kernel. */
pb_attention_matches pb_match_attention(const pb_fusion_input *input);

static inline bool pb_is_inside_attention(pb_attention_matches matches, pb_value value) {
    return matches[value] && matches[value]->root != value;
}

/* ---- Rounding ---- */

/* How closely a kernel must follow the graph in computing a float. Each includes the one before. */
typedef enum pb_rounding_level {
    PB_ROUND_FREELY,
    PB_ROUND_SHORT_FLOATS, /* a 16-bit value is rounded, though it is not stored */
    PB_ROUND_ALWAYS,       /* a product is rounded before it is added to anything */
} pb_rounding_level;

typedef struct pb_rounding {
    pb_rounding_level level;
    bool is_exponent; /* it goes on to an exponential, through elementwise steps */
} pb_rounding;

/* By value. It finds those whose last bits must not depend on how they are fused. */
const pb_rounding *pb_find_roundings(const pb_fusion_input *input, pb_attention_matches attention);

/* ---- Grouping ---- */

typedef enum pb_group_kind {
    PB_GROUP_MAP,  /* computes its root. Only materialisation makes these, */
    PB_GROUP_COPY, /* and these, which read their root as any consumer would */
    PB_GROUP_CONTRACT,
    PB_GROUP_ATTENTION,
    PB_GROUP_REDUCE,
    PB_GROUP_FOURIER,
    PB_GROUP_FACTOR,
    PB_GROUP_SCAN, /* or a suppression, a solve or a descent, which have rows likewise */
    PB_GROUP_SORT,
    PB_GROUP_ALONE, /* a scatter, custom kernel, if, loop, size or check */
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

    pb_iteration_space space; /* of any but a map, a copy or what is alone */
    pb_value_vector reductions;
    pb_value sorted[2];   /* a sort's positions and its keys; either may be PB_NONE */
    pb_tuple input_point; /* of the first reduction's input */
    const pb_attention *attention;
} pb_group;

typedef PB_VECTOR(const pb_group *) pb_group_vector;

static inline bool pb_is_map_or_copy(const pb_group *group) {
    return group->kind == PB_GROUP_MAP || group->kind == PB_GROUP_COPY;
}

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

/* Starts a group at each contraction, reduction and other node that needs a kernel of its own kind,
 * and lets consumers join as its epilogue. Groups get positions in the order in which they start,
 * and none waits for a later one: a value joins only the last group that it depends on. */
pb_grouping pb_form_groups(const pb_fusion_input *input, pb_attention_matches attention);

/* ---- Overwriting ---- */

typedef struct pb_overwrites {
    /* By value: the scatter that has it as its data, or the loop that has it as an initial value,
     * perhaps through views, if that is the last to read it. Otherwise PB_NONE. */
    const pb_value *overwriters;
    /* By value: the position from which no kernel may compute it any more, or 0. */
    int32_t *deadlines;
    const int32_t *control_positions; /* by block */
} pb_overwrites;

/* It sets no deadline. */
pb_overwrites pb_find_overwrites(const pb_fusion_input *input, const pb_grouping *grouping);

/* Given deadlines for the values that are overwritten, gives them to their readers instead. */
void pb_spread_deadlines(const pb_fusion_input *input, const pb_grouping *grouping,
                         pb_overwrites *found);

/* Whether something that `value` is computed from is overwritten by the time that `group` runs. */
bool pb_is_too_late(const pb_graph *graph, const pb_overwrites *found, pb_value value,
                    const pb_group *group);

/* ---- Binding ---- */

/* A place that a value must be written to, besides its own storage. */
typedef struct pb_demand {
    pb_placement placement;
    int32_t block;
    int32_t earliest_position; /* the offset may use a size that is read there */
    bool is_next_value; /* of a variable or a carry: it may be written at any time in the block */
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
    pb_storage_vector *custom_arguments; /* by group: its inputs, and then its results */
    pb_overwrites overwrites;
} pb_bindings;

/* Adds the storages to `schedule`. */
pb_bindings pb_bind_storages(pb_schedule *schedule, const pb_fusion_input *input,
                             const pb_grouping *grouping);

/* ---- Materialisation ---- */

/* The grouping and the bindings, completed. A value with neither a group nor a home is recomputed
 * by its readers. */
typedef struct pb_materialization {
    pb_group_vector groups;                /* the grouping's, and then the maps and copies */
    PB_VECTOR(pb_placement_vector) writes; /* by group. One that is alone writes its root's home */
    pb_membership *members; /* by value: its group computes it, and need not be the one it joined */
    pb_placement *homes;    /* by value: where other kernels load it from, if it has a storage */
} pb_materialization;

/* Decides for each value whether it is stored, and by which kernel, or recomputed by its readers.
 * It meets all the bindings' demands, and adds the temporaries to `schedule`. What must be written
 * and is in no group gets a map kernel, or failing that a copy. */
pb_materialization pb_materialize(pb_schedule *schedule, const pb_fusion_input *input,
                                  const pb_grouping *grouping, const pb_bindings *bindings);

/* ---- Plans and actions ---- */

/* Whether `a` runs before `b`, which is of the same block. */
bool pb_runs_before(const pb_group *a, const pb_group *b);

/* The top level's groups in order, each if or loop followed by those of its blocks. */
pb_group_vector pb_order_groups(const pb_graph *graph, pb_group_vector groups);

/* By group: its plan, or NULL for a step of control and for a kernel with nothing to store. They
 * are built in `order`. Their terms, faults, constants and scratch are added to `schedule`. */
const pb_plan *const *pb_build_plans(pb_schedule *schedule, const pb_fusion_input *input,
                                     const pb_rounding *roundings, const pb_bindings *bindings,
                                     const pb_materialization *stored, pb_group_vector order);

/* The plans again, with some neighbours joined to save a launch: a contraction whose columns the
 * next kernel only combines in equal parts, as gates; and a norm before a product of few rows, as
 * its prologue. */
const pb_plan *const *pb_join_neighbours(pb_schedule *schedule, const pb_materialization *stored,
                                         pb_group_vector order, const pb_plan *const *plans);

/* A repeat of one plan, as a PB_PLAN_RECURRENCE and the trips that are left to the repeat. At any
 * sizes, one of the two does nothing. */
typedef struct pb_fused_repeat {
    const pb_plan *recurrence; /* NULL if the repeat is no such thing */
    pb_index trips;
} pb_fused_repeat;

pb_fused_repeat pb_fuse_recurrence(pb_schedule *schedule, const pb_action *repeat,
                                   const pb_plan *body);

/* `order` is from pb_order_groups, and `plans` is by group. */
pb_action_vector pb_list_actions(pb_schedule *schedule, const pb_bindings *bindings,
                                 pb_group_vector order, const pb_plan *const *plans);

/* Has kernels write variables, updated inputs and carried values directly where that is safe, and
 * drops the copies to those. */
pb_action_vector pb_update_in_place(pb_schedule *schedule, pb_action_vector actions);

/* ---- All of them ---- */

typedef struct pb_fusion {
    pb_schedule *schedule;

    /* How it came about, for dumps. */
    pb_fusion_input input;
    pb_materialization stored;
    pb_group_vector order;
    const pb_plan *const *plans; /* by group */
} pb_fusion;

/* `graph` gains nodes only for the codes and scales of quantised weights. */
pb_fusion pb_fuse(pb_graph *graph, const pb_graph_entry_point *entry, const pb_layout_plan *layout,
                  const pb_target *target);

#endif
