/* Values that are known while a graph is being built: shapes, axes, scales. Results are remembered,
 * and live in the graph's arena. The weights that a result comes from count as folded from then on.
 */
#ifndef PB_GRAPH_KNOWN_VALUES_H
#define PB_GRAPH_KNOWN_VALUES_H

#include "graph/graph.h"

/* The most elements that are followed as expressions: far more than any shape or list of sizes. */
enum {
    PB_SMALL_TENSOR = 256
};

/* The elements, in row-major order, of a value that depends on no input, variable or symbol;
 * otherwise NULL. */
const void *pb_known_data(pb_graph *graph, pb_value value);

/* The same, each converted to a double. */
const double *pb_known_reals(pb_graph *graph, pb_value value);

/* The elements of a small integer or bool tensor of static shape as expressions, which may use
 * symbols: Shape, Gather, Mul, Concat. NULL if they depend on the contents of an input.
 *
 * Where a size that has no maximum goes through an i32 or a float, this adds a check that it fits.
 */
const pb_index *pb_known_indices(pb_graph *graph, pb_value value);

/* The same, but NULL where that would take a check. */
const pb_index *pb_proved_indices(pb_graph *graph, pb_value value);

#endif
