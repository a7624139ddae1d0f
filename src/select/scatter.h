/* What the back ends' methods for scatter plans share. */
#ifndef PB_SELECT_SCATTER_H
#define PB_SELECT_SCATTER_H

#include "select/select.h"

/* A scatter's rows, by whether they decide where an update goes. Each point of `batch` has indices
 * of its own. The points of `slice` share theirs, as the elements of an embedding do. */
typedef struct pb_scatter_rows {
    pb_axes batch, slice;
} pb_scatter_rows;

pb_scatter_rows pb_scatter_rows_of(pb_schedule *schedule, const pb_plan *plan);

/* The flat position in `columns` that an update goes to. */
pb_index pb_scatter_place(pb_schedule *schedule, const pb_plan *plan);

/* The type of a sum's accumulators in memory, if the updates are added to them one by one. In the
 * data's own type, 16-bit floats would stop growing after a few hundred, and a million in f32 would
 * lose all but two digits. */
pb_type pb_scatter_sum_type(pb_schedule *schedule, const pb_plan *plan);

/* Whether that is wider than the data. */
bool pb_scatter_needs_wider_sums(pb_schedule *schedule, const pb_plan *plan);

/* The store that applies one update by itself, in the variables of `rows` and `inner`. */
pb_store pb_scatter_step(pb_schedule *schedule, const pb_plan *plan);

/* The map plan that applies them one by one. */
pb_plan *pb_scatter_in_order(pb_schedule *schedule, const pb_plan *plan);

/* Adds the launches that sort each batch's updates by place. The plan that it returns has two
 * storages of [batch, inner]: the sorted places, and the number of the update that each is of. */
pb_plan pb_sort_updates(pb_selection *selection, const pb_plan *plan);

/* Normalises a map plan of a method's own making, and adds its launches. */
void pb_select_map(pb_selection *selection, const char *label, pb_axes rows, pb_axes inner,
                   pb_store store);

#endif
