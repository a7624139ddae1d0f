/* The method of kernels/linalg/solve.c. */
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/selectors.h"

/* The lanes run along that axis of the plan's rows. */
PB_SETTINGS(substitution, axis, width, task_chunks);

static void emit(pb_kernel *kernel, const void *settings) {
    const substitution *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_axes batch = plan->rows;
    pb_axes systems = pb_axes_take(indices, &batch, (int32_t)chosen->axis);
    pb_cpu_begin(kernel, chosen->width);
    pb_kernel_define(kernel, "REAL", "%s", pb_type_name(plan->accumulator));
    pb_kernel_size(kernel, "BATCH", pb_axes_size(indices, &batch));
    pb_kernel_size(kernel, "SYSTEMS", pb_axes_size(indices, &systems));
    PB_ASSERT(kernel->arena, pb_shape_is_static(indices, &plan->inner.extents));
    pb_kernel_constant(kernel, "SIZE", pb_axes_most(indices, &plan->inner));
    pb_kernel_constant(kernel, "TASK_CHUNKS", chosen->task_chunks);

    pb_hook right = {"load_right", .result = plan->operands[1].term};
    pb_hook_axes(kernel, &right, &batch);
    pb_hook_axes(kernel, &right, &plan->inner);
    pb_hook coefficient = right;
    coefficient.name = "load_coefficient";
    coefficient.result = plan->operands[0].term;
    pb_hook_axes(kernel, &coefficient, &plan->depth);
    pb_hook store = {"store", right.parameters, .bound = right.bound, .bindings = right.bindings,
                     .stores = plan->stores};
    pb_hook_take(kernel, &store, pb_term_given(kernel->terms, plan->accumulator, 0), true);
    const pb_hook hooks[] = {right, coefficient, store};
    for (int32_t i = 0; i < PB_COUNT(hooks); i++) {
        pb_cpu_lane_hook(kernel, hooks[i], &systems, PB_NO_TERM);
    }

    pb_index chunks = pb_index_mul(indices, pb_axes_size(indices, &batch),
                                   pb_axes_tiles(indices, &systems, chosen->width));
    pb_cpu_finish(kernel, "cpu/kernels/linalg/solve.c",
                  pb_index_ceiling_div(indices, chunks, chosen->task_chunks), 0);
}

static const pb_method method = {"substitute", PB_WITH_SETTINGS(substitution), .emit = emit};

bool pb_cpu_propose_solve(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_cpu_work work = {0}; /* the coefficients are nearly all that is loaded */
    PB_PUSH(schedule->arena, work.results, plan->operands[0].term);
    pb_cpu_lanes lanes = pb_cpu_choose_lanes(schedule, &work, &plan->rows);
    double size = (double)pb_axes_planned(indices, &plan->inner);
    double chunks =
        (double)pb_axes_planned(indices, &lanes.rest) *
        (double)pb_index_typical(indices, pb_axes_tiles(indices, &lanes.along, lanes.width));
    substitution chosen = {lanes.axis, lanes.width,
                           pb_cpu_task_items(chunks, lanes.cost * size * size / 2)};
    return pb_offer(list, &method, plan, &chosen, 0);
}
