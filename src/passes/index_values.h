/* Integer tensors as expressions of their coordinates. */
#ifndef PB_PASSES_INDEX_VALUES_H
#define PB_PASSES_INDEX_VALUES_H

#include "graph/graph.h"

static inline bool pb_proves_within(pb_index_pool *pool, pb_index index, pb_index extent) {
    return pb_guard_require_within(pool, (pb_guard){0}, index, extent).count == 0;
}

/* The axes, a bit for each, that a value which repeats along them may as well have only once. One
 * that may be empty may be all that keeps a view from reading an empty source. */
uint32_t pb_repeated_axes(pb_graph *graph, pb_value value);

/* Of an index or an affine literal, perhaps cast, perhaps viewed; else PB_NO_INDEX. */
pb_index pb_as_expression(pb_graph *graph, pb_value value);

/* The same for a gather's or a scatter's indices into an axis, counted from its start. It is
 * PB_NO_INDEX too unless they are provably in range. */
pb_index pb_as_subscript(pb_graph *graph, pb_value indices, pb_index extent);

#endif
