#include "plan/axes.h"

#include "base/integer.h"

pb_axes pb_axes_make(pb_index_pool *indices, int32_t first_number, const pb_tuple *extents) {
    pb_axes axes = {.extents = *extents};
    for (int32_t i = 0; i < extents->rank; i++) {
        pb_tuple_append(indices, &axes.variables,
                        pb_index_variable(indices, first_number + i, extents->at[i]));
    }
    return axes;
}

pb_axes pb_axes_slice(const pb_axes *axes, int32_t first, int32_t count) {
    return (pb_axes){pb_tuple_slice(&axes->variables, first, count),
                     pb_tuple_slice(&axes->extents, first, count)};
}

pb_axes pb_axes_join(pb_index_pool *indices, const pb_axes *a, const pb_axes *b) {
    return (pb_axes){pb_tuple_join(indices, &a->variables, &b->variables),
                     pb_tuple_join(indices, &a->extents, &b->extents)};
}

pb_axes pb_axes_take(pb_index_pool *indices, pb_axes *rest, int32_t axis) {
    if (rest->extents.rank == 0) {
        return *rest;
    }
    pb_axes taken = pb_axes_slice(rest, axis, 1);
    pb_axes before = pb_axes_slice(rest, 0, axis);
    pb_axes after = pb_axes_slice(rest, axis + 1, rest->extents.rank - axis - 1);
    *rest = pb_axes_join(indices, &before, &after);
    return taken;
}

pb_index pb_axes_size(pb_index_pool *indices, const pb_axes *axes) {
    return pb_shape_size(indices, &axes->extents);
}

int64_t pb_axes_typical(pb_index_pool *indices, const pb_axes *axes) {
    return pb_index_typical(indices, pb_axes_size(indices, axes));
}

int64_t pb_axes_most(pb_index_pool *indices, const pb_axes *axes) {
    return pb_index_at(indices, pb_axes_size(indices, axes))->high;
}

int64_t pb_axes_planned(pb_index_pool *indices, const pb_axes *axes) {
    return pb_larger(pb_axes_typical(indices, axes), 1);
}

pb_index pb_axes_tiles(pb_index_pool *indices, const pb_axes *axes, int64_t size) {
    return pb_index_ceiling_div(indices, pb_axes_size(indices, axes), size);
}

pb_index pb_axes_position(pb_index_pool *indices, const pb_axes *axes) {
    return pb_flatten(indices, &axes->variables, &axes->extents);
}

int64_t pb_axes_lanes(pb_index_pool *indices, const pb_axes *axes, int64_t most) {
    if (axes->extents.rank == 0) {
        return 1;
    }
    pb_index extent = axes->extents.at[axes->extents.rank - 1];
    return pb_greatest_common_divisor(pb_index_at(indices, extent)->divisor, most);
}

bool pb_uses_axes(pb_index_pool *indices, pb_index index, const pb_axes *axes) {
    bool uses = false;
    for (int32_t axis = 0; axis < axes->variables.rank; axis++) {
        uses |= pb_index_uses(indices, index, axes->variables.at[axis]);
    }
    return uses;
}

bool pb_runs_along(pb_index_pool *indices, pb_index offset, const pb_axes *axes) {
    int32_t last = axes->variables.rank - 1;
    return last >= 0 && pb_index_stride(indices, offset, axes->variables.at[last]) ==
                            pb_index_constant(indices, 1);
}

int64_t pb_axes_last_stride(pb_index_pool *indices, pb_index offset, const pb_axes *axes) {
    int32_t last = axes->variables.rank - 1;
    if (last < 0) {
        return 0;
    }
    pb_index one = pb_index_constant(indices, 1);
    pb_index second = pb_index_substitute(indices, offset, &axes->variables.at[last], &one, 1);
    return pb_index_typical(indices, second) - pb_index_typical(indices, offset);
}

pb_index pb_position_in_tile(pb_index_pool *indices, pb_index tile, int64_t size, pb_index member) {
    return pb_index_add(indices, pb_index_times(indices, tile, size), member);
}
