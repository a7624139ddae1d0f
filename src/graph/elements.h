/* One element of a small tensor, where others may be unknown: the entries of a shape that a model
 * puts together from sizes and from data. */
#ifndef PB_GRAPH_ELEMENTS_H
#define PB_GRAPH_ELEMENTS_H

#include "graph/graph.h"

/* The element at a row-major position, as a scalar that is computed from only the elements that it
 * needs. So it is known if they are, and equal elements of two tensors are one value. Where a size
 * has been read from an element, that size stands for it. */
pb_value pb_element_of(pb_graph *graph, pb_value tensor, int64_t position);

#endif
