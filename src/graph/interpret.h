/* The reference interpreter: the plain, slow definition of each primitive, and the oracle of the
 * tests. Every node is rounded to its type; sums of floats are carried in double. */
#ifndef PB_GRAPH_INTERPRET_H
#define PB_GRAPH_INTERPRET_H

#include "graph/graph.h"

typedef struct pb_array {
    pb_type type;
    int32_t rank;
    int64_t shape[PB_MAX_RANK];
    int64_t count;
    const void *data;
} pb_array;

typedef struct pb_interpretation {
    pb_arena *arena; /* takes the results and the failures */
    const pb_graph *graph;
    const pb_graph_entry_point *entry;
    int64_t *symbols;          /* by number: dimensions are read, capacities raised, the rest set */
    const void *const *inputs; /* in the entry point's order */
    const void *const *variables; /* in the graph's order; NULL for their initial values. One that
                                     is given must need no more capacity */

    /* Optional. Sees each top-level node as it is computed; the array lives only for the call. */
    void (*observe)(void *user, pb_value value, const pb_array *array);
    void *user;

    pb_array *outputs;  /* results, in the entry point's order */
    pb_array *assigned; /* results, in the order of its assignments */
} pb_interpretation;

void pb_interpret(pb_interpretation *run);

#endif
