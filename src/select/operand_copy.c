#include "select/operand_copy.h"

#include "select/window.h"

/* The operand, in the axes of its copy. */
typedef struct contents {
    pb_term term;
    pb_axes axes;
    pb_tuple point; /* that the plan reads, in its own variables */
    int32_t fresh_count;
} contents;

/* Whether the tap slides along one of the copy's axes from `first` on, which then takes it in. */
static bool absorb_tap(pb_schedule *schedule, const pb_plan *plan, contents *copy, int32_t first,
                       const pb_axes *tap) {
    pb_index_pool *indices = schedule->indices;
    for (int32_t axis = first; axis < copy->point.rank; axis++) {
        pb_axes place = pb_axes_slice(&copy->axes, axis, 1);
        pb_window_axis found;
        if (copy->point.at[axis] == place.variables.at[0] &&
            pb_index_at(indices, place.extents.at[0])->low >= 0 &&
            pb_find_window_axis(schedule, plan, &place, tap, copy->fresh_count, &copy->term,
                                &found)) {
            copy->axes.variables.at[axis] = found.source.variables.at[0];
            /* Where the window has no place, there may be nothing to read either. */
            pb_index has_places =
                pb_index_min(indices, place.extents.at[0], pb_index_constant(indices, 1));
            copy->axes.extents.at[axis] =
                pb_index_mul(indices, found.source.extents.at[0], has_places);
            copy->point.at[axis] =
                pb_position_in_tile(indices, place.variables.at[0], found.stride,
                                    pb_index_times(indices, tap->variables.at[0], found.dilation));
            copy->fresh_count++;
            return true;
        }
    }
    return false;
}

static void add_axes(pb_index_pool *indices, contents *copy, const pb_axes *axes) {
    copy->axes = pb_axes_join(indices, &copy->axes, axes);
    copy->point = pb_tuple_join(indices, &copy->point, &axes->variables);
}

/* Lengthens the last axis to a multiple of `alignment`, with zeros. */
static void pad_lines(pb_schedule *schedule, const pb_plan *plan, contents *copy,
                      int64_t alignment) {
    pb_index_pool *indices = schedule->indices;
    pb_axes line = pb_axes_take(indices, &copy->axes, copy->point.rank - 1);
    pb_tuple pitch = {
        1, {pb_index_times(indices, pb_axes_tiles(indices, &line, alignment), alignment)}};
    pb_axes padded = pb_plan_fresh_axes(indices, plan, &pitch, copy->fresh_count);
    pb_term term =
        pb_term_substitute(&schedule->terms, copy->term, line.variables.at, padded.variables.at, 1);
    pb_guard inside =
        pb_guard_require_within(indices, (pb_guard){0}, padded.variables.at[0], line.extents.at[0]);
    copy->term = pb_term_or_zero(&schedule->terms, inside, term);
    copy->axes = pb_axes_join(indices, &copy->axes, &padded);
}

bool pb_copy_operand(pb_schedule *schedule, const pb_matrix *matrix, const pb_axes *along,
                     int64_t alignment, pb_operand_copy *copy) {
    pb_index_pool *indices = schedule->indices;
    const pb_axes *across = along == matrix->sum ? matrix->free : matrix->sum;
    contents found = {matrix->operand->term};
    add_axes(indices, &found, &matrix->batch);
    add_axes(indices, &found, across);
    for (int32_t axis = 0; axis < along->extents.rank; axis++) {
        pb_axes single = pb_axes_slice(along, axis, 1);
        if (!matrix->is_windowed || axis == along->extents.rank - 1) {
            add_axes(indices, &found, &single);
        } else if (!absorb_tap(schedule, matrix->plan, &found, matrix->batch.extents.rank,
                               &single)) {
            return false;
        }
    }
    pad_lines(schedule, matrix->plan, &found, alignment);

    pb_storage storage =
        pb_storage_temporary(schedule, matrix->type, pb_axes_size(indices, &found.axes));
    pb_plan map = {PB_PLAN_MAP, matrix->plan->label, .rows = found.axes};
    PB_PUSH(schedule->arena, map.stores,
            {storage, pb_axes_position(indices, &found.axes), found.term});
    pb_plan_normalize(&schedule->terms, &map);
    pb_index offset = pb_flatten(indices, &found.point, &found.axes.extents);
    *copy = (pb_operand_copy){pb_plan_copy(schedule->arena, &map),
                              pb_term_load(&schedule->terms, matrix->type, storage, offset)};
    return true;
}
