/* Runs a graph's last entry point on the reference interpreter, as a context would run it. */
#ifndef PB_TESTS_SUPPORT_INTERPRETED_H
#define PB_TESTS_SUPPORT_INTERPRETED_H

#include "graph/interpret.h"

/* Symbolic dimensions take their sizes from `inputs`, which must fit the entry point's. `variables`
 * is NULL, or has an entry for each variable (NULL for its initial value) that the run updates. */
const pb_array *interpret_entry(pb_arena *arena, const pb_graph *graph, const pb_array *inputs,
                                const void **variables);

#endif
