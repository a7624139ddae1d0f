/* A group of a plan's axes, such as its rows: an index variable and an extent for each. */
#ifndef PB_PLAN_AXES_H
#define PB_PLAN_AXES_H

#include "index/shape.h"

typedef struct pb_axes {
    pb_tuple variables;
    pb_tuple extents;
} pb_axes;

/* Axes of these extents, with variables numbered from `first_number`. */
pb_axes pb_axes_make(pb_index_pool *indices, int32_t first_number, const pb_tuple *extents);

pb_axes pb_axes_slice(const pb_axes *axes, int32_t first, int32_t count);
pb_axes pb_axes_join(pb_index_pool *indices, const pb_axes *a, const pb_axes *b);

/* Moves one axis out of `rest`, and returns it. From no axes it takes none. */
pb_axes pb_axes_take(pb_index_pool *indices, pb_axes *rest, int32_t axis);

/* The number of points; then that at the symbols' typical sizes, and the most that it can be. */
pb_index pb_axes_size(pb_index_pool *indices, const pb_axes *axes);
int64_t pb_axes_typical(pb_index_pool *indices, const pb_axes *axes);
int64_t pb_axes_most(pb_index_pool *indices, const pb_axes *axes);

/* The typical number of points, but at least 1, so that a cost model can divide by it. */
int64_t pb_axes_planned(pb_index_pool *indices, const pb_axes *axes);

/* How many tiles of `size` points cover them. */
pb_index pb_axes_tiles(pb_index_pool *indices, const pb_axes *axes, int64_t size);

/* The row-major position of the axes' own variables. */
pb_index pb_axes_position(pb_index_pool *indices, const pb_axes *axes);

/* The greatest divisor of `most` that divides the last axis's extent; 1 with no axes. */
int64_t pb_axes_lanes(pb_index_pool *indices, const pb_axes *axes, int64_t most);

/* Whether any of their variables occurs in `index`. */
bool pb_uses_axes(pb_index_pool *indices, pb_index index, const pb_axes *axes);

/* Whether neighbours along the last of the axes are neighbours at `offset`. */
bool pb_runs_along(pb_index_pool *indices, pb_index offset, const pb_axes *axes);

/* How far the first two of them are apart, at the typical sizes; 0 with no axes. */
int64_t pb_axes_last_stride(pb_index_pool *indices, pb_index offset, const pb_axes *axes);

/* tile * size + member. */
pb_index pb_position_in_tile(pb_index_pool *indices, pb_index tile, int64_t size, pb_index member);

#endif
