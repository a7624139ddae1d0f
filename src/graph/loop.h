/* What passes and fusion ask about loops and branches. */
#ifndef PB_GRAPH_LOOP_H
#define PB_GRAPH_LOOP_H

#include "graph/graph.h"

/* A new symbol for the counter of a loop with so many trips, or PB_NO_INDEX for any number. */
pb_index pb_loop_counter_below(pb_index_pool *pool, pb_index trips);

/* A node's own index expressions, its shape first; and whether a symbol occurs in them. */
pb_index_vector pb_node_expressions(pb_arena *arena, const pb_node *node);
bool pb_node_uses(const pb_graph *graph, const pb_node *node, pb_index symbol);

/* Its lists of inputs, which have an entry for each carried value. */
typedef struct pb_carries {
    int32_t count;
    const pb_value *initial, *parameters, *next;
} pb_carries;

static inline pb_carries pb_carries_of(const pb_node *loop) {
    int32_t count = pb_control_result_count(loop);
    const pb_value *initial = loop->inputs + 1;
    const pb_value *parameters = initial + count;
    return (pb_carries){count, initial, parameters, parameters + count};
}

/* By block: the live loop whose body it is, or NULL. `live` has `value_count` entries. */
const pb_node **pb_loops_by_block(const pb_graph *graph, const bool *live, int32_t value_count);

/* A parameter's place in its loop's lists. */
int32_t pb_carry_place(const pb_node *loop, pb_value parameter);

/* Whether an expression may differ between iterations: it uses the counter, or a size that is read
 * from data. */
bool pb_varies_in_loop(pb_index_pool *indices, const pb_node *loop, pb_index index);

/* The value of an integer or bool scalar that is a literal or an index; else PB_NO_INDEX. */
pb_index pb_scalar_as_index(const pb_graph *graph, pb_value scalar);

/* 1 or 0, for an if whose condition only compares dimensions; else PB_NO_INDEX. */
pb_index pb_known_condition(const pb_graph *graph, const pb_node *branch);

/* How often the body runs, if sizes alone say so: the loop is then *counted*. Else PB_NO_INDEX. */
pb_index pb_counted_trips(const pb_graph *graph, const pb_node *loop);

#endif
