/* The descent of decision trees: what graph.h says of PB_NODE_DESCEND, in code. */
#ifndef PB_GRAPH_DESCENT_H
#define PB_GRAPH_DESCENT_H

#include "graph/primitives.h"

enum {
    PB_LINK_SHIFT = 32 /* a link has its slot above so many bits, which hold its feature */
};

pb_value pb_node_descend(pb_graph *graph, pb_value x, pb_value links, pb_value thresholds,
                         int32_t tree_count);

/* ---- Private to src/graph ---- */

void pb_complete_descent(const pb_graph *graph, pb_node *node);

/* As pb_compute. */
const char *pb_compute_descent(const pb_computation *work);

#endif
