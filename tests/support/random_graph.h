/* Seeded random graphs of views, maps, reductions, contractions, gathers and scatters, with values
 * that have several consumers, and odd and symbolic sizes. */
#ifndef PB_TESTS_SUPPORT_RANDOM_GRAPH_H
#define PB_TESTS_SUPPORT_RANDOM_GRAPH_H

#include "graph/graph.h"

/* Adds to an empty graph. Fewer steps with the same seed give the start of the same graph. Results
 * are f32, about 1 in size, and depend smoothly on float inputs in [-1, 1). Integer inputs are
 * named for their ranges, as random_input reads them. */
void build_random_graph(pb_graph *graph, uint64_t seed, int32_t steps);

/* Floats in [-1, 1), or any values of another type. If the name ends in "<N" they are whole numbers
 * in [0, N), and with "~N" in [-N, N). */
const void *random_input(pb_arena *arena, uint64_t *seed, const char *name, pb_type type,
                         int64_t count);

#endif
