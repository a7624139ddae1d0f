/* Fusion reasons about single elements. A point is an element's coordinates, as index expressions
 * of a kernel's axes, and a placement gives its address. */
#ifndef PB_FUSE_POINTS_H
#define PB_FUSE_POINTS_H

#include "layout/layout.h"
#include "plan/plan.h"

typedef struct pb_element {
    pb_value value;
    pb_tuple point;
} pb_element;

typedef PB_VECTOR(pb_element) pb_element_vector;

/* The point of a view's source that the view reads at `point`. */
pb_tuple pb_source_point(const pb_graph *graph, const pb_node *view, const pb_tuple *point);

/* A kernel's axes, as in a pb_plan. */
typedef struct pb_iteration_space {
    pb_axes batch, rows, columns, inner, depth;
} pb_iteration_space;

pb_iteration_space pb_span_contraction(const pb_graph *graph, const pb_node *contraction);

/* The rows are in the order of `layout`. `point` receives the result's. */
pb_iteration_space pb_span_fourier(const pb_graph *graph, pb_value fourier, const pb_layout *layout,
                                   pb_tuple *point);

/* The point of a contraction's operand or result that has these three groups of axes. */
pb_tuple pb_join_point(pb_index_pool *indices, const pb_axes *batch, const pb_axes *middle,
                       const pb_axes *last);

/* New axes for those of `shape` that are in `mask`, in the order of `layout`. Their variables are
 * written to the same axes of `point`. */
pb_axes pb_span(const pb_graph *graph, const pb_tuple *shape, uint32_t mask,
                const pb_layout *layout, pb_tuple *point);

/* A value's elements in a storage. The offset is in the value's own coordinates. */
typedef struct pb_placement {
    pb_value value;
    pb_storage storage;
    pb_index offset;
} pb_placement;

typedef PB_VECTOR(pb_placement) pb_placement_vector;

pb_placement pb_place_row_major(const pb_graph *graph, pb_value value, pb_storage storage);

/* The offset of the element at `point`. */
pb_index pb_placement_at(const pb_graph *graph, pb_placement placement, const pb_tuple *point);

#endif
