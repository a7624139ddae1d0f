/* What every step of fusion reads: one entry point, with what is known before any is taken. */
#ifndef PB_FUSE_INPUT_H
#define PB_FUSE_INPUT_H

#include "layout/layout.h"
#include "plan/plan.h"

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
    const pb_compute_time *compute_times;
    const pb_layout *layouts;
    const pb_type *storage_types;
    /* Of a contraction whose kernel dequantises its right operand, and so never reads that. */
    const pb_dequantization *const *dequantizations;
} pb_fusion_input;

/* Whether a run of the entry point computes the value. */
static inline bool pb_is_computed_in_run(const pb_fusion_input *input, pb_value value) {
    return input->live[value] && input->compute_times[value] == PB_RUN_TIME;
}

/* Whether any kernel can compute one element of the node, from a few elements of its inputs. */
static inline bool pb_can_be_recomputed(const pb_node *node) {
    return node->kind == PB_NODE_MAP || node->kind == PB_NODE_VIEW ||
           node->kind == PB_NODE_CONCAT || node->kind == PB_NODE_GATHER;
}

#endif
