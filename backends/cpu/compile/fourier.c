/* The method of kernels/fourier.c. */
#include "codegen/fourier.h"

#include <math.h>

#include "base/integer.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    WIDEST_RADIX = 8, /* its points are 16 vectors */
    NARROWEST_WIDTH = 4,
    INSTRUCTIONS_PER_LEVEL = 5, /* for each point, and each doubling of their number */
};

/* The lanes run along the rows' axes from `first_axis` on. A task takes `task_groups` vectors. */
PB_SETTINGS(lanes, width, first_axis, task_groups);

typedef struct row_axes {
    pb_axes batch, rows;
} row_axes;

static row_axes split_rows(const pb_plan *plan, int64_t first_axis) {
    int32_t first = (int32_t)first_axis;
    return (row_axes){pb_axes_slice(&plan->rows, 0, first),
                      pb_axes_slice(&plan->rows, first, plan->rows.extents.rank - first)};
}

static pb_index count_groups(pb_index_pool *indices, const row_axes *axes, int64_t width) {
    return pb_index_mul(indices, pb_axes_size(indices, &axes->batch),
                        pb_axes_tiles(indices, &axes->rows, width));
}

/* Its parameters are the batch, then a place and a chunk of rows, or a row and a chunk of places.
 */
static void write_hook(pb_kernel *kernel, pb_hook hook, const row_axes *axes,
                       const pb_transform_side *side) {
    pb_hook_axes(kernel, &hook, &axes->batch);
    pb_hook_axes(kernel, &hook, side->runs_across ? &side->axes : &axes->rows);
    pb_cpu_lane_hook(kernel, hook, side->runs_across ? &axes->rows : &side->axes, PB_NO_TERM);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const lanes *chosen = settings;
    pb_index_pool *indices = kernel->indices;
    pb_transform transform = pb_transform_of(kernel->schedule, kernel->plan);
    row_axes axes = split_rows(kernel->plan, chosen->first_axis);
    pb_cpu_begin(kernel, chosen->width);
    pb_kernel_fourier(kernel, &transform,
                      pb_choose_radices(kernel->arena, transform.points, WIDEST_RADIX));
    pb_kernel_size(kernel, "BATCH", pb_axes_size(indices, &axes.batch));
    pb_kernel_size(kernel, "ROWS", pb_axes_size(indices, &axes.rows));
    pb_kernel_constant(kernel, "TASK_GROUPS", chosen->task_groups);

    for (int32_t part = 0; part < (transform.input.is_paired ? 1 : 2); part++) {
        pb_hook load = {part == 0 ? "load_real" : "load_imaginary",
                        .result = transform.loads[part]};
        write_hook(kernel, load, &axes, &transform.input);
    }
    pb_hook store = {"store", .stores = transform.stores};
    for (int32_t part = 0; part < (transform.output.is_paired ? 1 : 2); part++) {
        pb_hook_take(kernel, &store, pb_term_given(kernel->terms, transform.type, part), true);
    }
    write_hook(kernel, store, &axes, &transform.output);

    int64_t point_bytes = 2 * chosen->width * (int64_t)pb_type_size(transform.type);
    pb_index groups = count_groups(indices, &axes, chosen->width);
    pb_cpu_finish(kernel, "cpu/kernels/fourier.c",
                  pb_index_ceiling_div(indices, groups, chosen->task_groups),
                  2 * (transform.points + 1) * point_bytes);
}

static const pb_method method = {"stockham", PB_WITH_SETTINGS(lanes), .emit = emit};

bool pb_cpu_propose_fourier(pb_candidates *list, const pb_plan *plan) {
    pb_index_pool *indices = list->schedule->indices;
    pb_transform transform = pb_transform_of(list->schedule, plan);
    lanes chosen = {pb_cpu_machine_of(list->schedule->target)->width /
                    (transform.type == PB_F64 ? 2 : 1)};
    while (chosen.width >= 2 * pb_axes_planned(indices, &plan->rows)) {
        chosen.width /= 2;
    }
    chosen.width = pb_larger(chosen.width, NARROWEST_WIDTH);

    /* A vector that runs across the rows is one access only if it stays within their last axis. */
    int32_t last = plan->rows.extents.rank - 1;
    if ((transform.input.runs_across || transform.output.runs_across) &&
        pb_index_typical(indices, plan->rows.extents.at[last]) >= chosen.width) {
        chosen.first_axis = last;
    }
    row_axes axes = split_rows(plan, chosen.first_axis);
    double groups = (double)pb_index_typical(indices, count_groups(indices, &axes, chosen.width));
    double points = (double)transform.points;
    chosen.task_groups =
        pb_cpu_task_items(groups, groups * points * log2(2 * points) * INSTRUCTIONS_PER_LEVEL);
    return pb_offer(list, &method, plan, &chosen, 0);
}
