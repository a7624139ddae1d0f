/* The suppression primitive: what graph.h says of PB_NODE_SUPPRESS, in code. */
#ifndef PB_GRAPH_SUPPRESSION_H
#define PB_GRAPH_SUPPRESSION_H

#include "graph/primitives.h"

enum {
    PB_BOX_EDGES = 4 /* the low one along each of two axes, and then the high ones */
};

pb_value pb_node_suppress(pb_graph *graph, pb_value boxes, pb_value quotas, pb_value thresholds);

/* ---- Private to src/graph ---- */

void pb_complete_suppression(const pb_graph *graph, pb_node *node);
void pb_compute_suppression(const pb_computation *work);

#endif
