/* Private to src/graph: one primitive on arrays in memory. */
#ifndef PB_GRAPH_PRIMITIVES_H
#define PB_GRAPH_PRIMITIVES_H

#include "graph/interpret.h"

typedef struct pb_computation {
    pb_arena *scratch;
    const pb_index_pool *pool;
    const int64_t *symbols;
    const pb_node *node; /* an index, or any kind from map to contract */
    const pb_array *inputs;
    pb_array result; /* its type and shape */
    void *elements;  /* where the result goes */
} pb_computation;

/* An array with no data. Sizes that cannot be are failures in `arena`. */
pb_array pb_array_for(pb_arena *arena, const pb_index_pool *pool, const pb_node *node,
                      const int64_t *symbols);

/* NULL, or a message in the scratch arena about an index that is out of range. */
const char *pb_compute(const pb_computation *work);

/* Moves to the next point in row-major order. */
void pb_next_point(const pb_array *array, int64_t *point);

#endif
