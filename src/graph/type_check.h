/* Private to src/graph: what makes a node well formed. */
#ifndef PB_GRAPH_TYPE_CHECK_H
#define PB_GRAPH_TYPE_CHECK_H

#include "graph/graph.h"

/* The node of a value that exists and is a tensor; otherwise a PB_INVALID failure. */
const pb_node *pb_tensor_node(const pb_graph *graph, pb_value value);

/* Fills in the type and shape where the inputs decide them. A broken rule is a PB_INVALID failure,
 * in words for whoever built the graph. */
void pb_node_complete(const pb_graph *graph, pb_node *node);

#endif
