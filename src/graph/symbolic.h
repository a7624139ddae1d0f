/* Primitives on tensors whose elements are index expressions. */
#ifndef PB_GRAPH_SYMBOLIC_H
#define PB_GRAPH_SYMBOLIC_H

#include "graph/graph.h"

/* The elements of an index, a map, a reduction or a scan of static shape, given those of its
 * inputs. NULL for any other node, or if expressions cannot say exactly what it computes.
 * `premises` is as below. */
const pb_index *pb_compute_symbolic(pb_graph *graph, const pb_node *node,
                                    const pb_index *const *inputs, pb_guard *premises);

/* One scalar operation that gives `type`, or PB_NO_INDEX if an expression cannot say it exactly. */
pb_index pb_scalar_symbolic(pb_index_pool *pool, pb_scalar_op op, pb_type type,
                            const pb_index *operands);

/* The same, but a size that has no maximum may be taken to fit 32 bits: as an integer, or as a
 * whole float. What that takes is added to `premises`, unless those are NULL. */
pb_index pb_scalar_premised(pb_index_pool *pool, pb_scalar_op op, pb_type type,
                            const pb_index *operands, pb_guard *premises);

#endif
