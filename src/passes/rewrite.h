/* The frame of every pass: copy the live part of a graph, node by node, into a new one. */
#ifndef PB_PASSES_REWRITE_H
#define PB_PASSES_REWRITE_H

#include "graph/graph.h"

typedef struct pb_rewrite {
    const pb_graph *from;
    pb_graph *to;
    /* For each value of `from`: whether it is at the top level and depends only on literals and
     * weights. These are copied before all others. */
    const bool *is_constant;

    /* Entry points are copied one at a time, and these four are of the one in hand. */
    const pb_graph_entry_point *entry;
    const bool *live;
    const pb_value *moved; /* for each value of `from` that has been copied, its value in `to` */
    const int32_t *use_counts; /* for each value of `from`: live nodes and outputs that use it */

    void *state;       /* the pass's own */
    void *entry_state; /* likewise, but NULL again at the start of each entry point */
} pb_rewrite;

/* Gives the value in `to` that stands for `original`, or PB_NONE to have it copied. `node` is the
 * original with its inputs already moved; `to` is set to its block and origin. */
typedef pb_value pb_rule(pb_rewrite *rewrite, pb_value original, const pb_node *node);

/* The new graph lives in `arena` and uses `indices`, which is the old pool or a clone of it. It
 * shares tensor data with the old graph. With no rule, this only drops dead nodes. */
pb_graph *pb_rewrite_graph(pb_arena *arena, pb_index_pool *indices, const pb_graph *graph,
                           pb_rule *rule, void *state);

#endif
