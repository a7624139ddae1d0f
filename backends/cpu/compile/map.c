/* The methods for map plans: kernels/map.c, kernels/map_watched.c and kernels/serial.c. */
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    /* They go together where that makes a step in order use whole cache lines, or where they share
     * subscripts, and have so few terms that checking those would be much of their work. */
    GROUP_CHUNKS = 4,
    MOST_GROUPED_TERMS = 16,

    FEWEST_BYTE_CHUNKS = 32, /* in a row, to make up for its tail, which goes byte by byte */
};

static void emit(pb_kernel *kernel, const void *settings) {
    const pb_plan *plan = kernel->plan;
    pb_hook store = {.name = "store", .result = plan->watch.size, .stores = plan->stores};
    pb_axes along;
    pb_index tasks = pb_cpu_begin_sweep(kernel, settings, &store, &along);
    pb_kernel_size(kernel, "STEPS", pb_axes_size(kernel->indices, &plan->inner));
    pb_hook_axes(kernel, &store, &plan->inner);
    pb_cpu_hoist_subscripts(kernel, &store, &along);
    pb_cpu_lane_hook(kernel, store, &along, PB_NO_TERM);
    if (plan->watch.size) {
        pb_kernel_pointer(kernel, "alarm", plan->watch.alarm, PB_READS | PB_WRITES);
        pb_kernel_real(kernel, "LIMIT", plan->watch.limit);
    }
    pb_cpu_finish(kernel, plan->watch.size ? "cpu/kernels/map_watched.c" : "cpu/kernels/map.c",
                  tasks, 0);
}

static const pb_method method = {"map", PB_WITH_SETTINGS(pb_cpu_sweep), .emit = emit};

static void emit_bytes(pb_kernel *kernel, const void *settings) {
    kernel->dialect = pb_cpu_byte_dialect;
    emit(kernel, settings);
}

static const pb_method byte_method = {"byte-map", PB_WITH_SETTINGS(pb_cpu_sweep),
                                      .emit = emit_bytes};

/* Gives the lanes the widest vectors of bytes that serve, if any do. */
static bool widen_for_bytes(pb_schedule *schedule, const pb_plan *plan, pb_cpu_lanes *lanes) {
    if (!pb_cpu_suits_byte_dialect(schedule, plan, &lanes->along)) {
        return false;
    }
    int32_t widest = pb_cpu_machine_of(schedule->target)->width * (int32_t)sizeof(float);
    int64_t length = pb_axes_planned(schedule->indices, &lanes->along);
    int32_t width = length / widest >= FEWEST_BYTE_CHUNKS
                        ? widest
                        : (int32_t)pb_axes_lanes(schedule->indices, &lanes->along, widest);
    if (width <= lanes->width) {
        return false;
    }
    lanes->cost *= (double)lanes->width / width;
    lanes->width = width;
    return true;
}

static int64_t choose_group(pb_schedule *schedule, const pb_plan *plan, const pb_cpu_lanes *lanes) {
    pb_term_pool *terms = &schedule->terms;
    if (pb_axes_planned(schedule->indices, &lanes->along) / lanes->width < GROUP_CHUNKS) {
        return 1;
    }
    bool shares_subscripts =
        pb_plan_terms(terms, plan).count <= MOST_GROUPED_TERMS &&
        pb_cpu_shared_subscripts(terms, &(pb_hook){.stores = plan->stores}, &lanes->along).count >
            0;
    return plan->inner.extents.rank > 0 || shares_subscripts ? GROUP_CHUNKS : 1;
}

static bool guard_uses(pb_schedule *schedule, pb_guard guard, const pb_axes *axes) {
    bool found = false;
    for (int32_t i = 0; i < guard.count; i++) {
        pb_term condition = pb_term_index(&schedule->terms, guard.conditions[i]);
        found |= pb_cpu_uses_any(&schedule->terms, condition, axes);
    }
    return found;
}

/* Whether the last axis is too short for lanes, as the parts of complex numbers or the colours of
 * pixels are, and all of the stores run through it and on along the axis before. */
static bool is_interleaved(pb_schedule *schedule, const pb_plan *plan) {
    int32_t rank = plan->rows.extents.rank;
    int64_t parts;
    if (rank < 2 || plan->inner.extents.rank > 0 || plan->watch.size ||
        !pb_index_is_constant(schedule->indices, plan->rows.extents.at[rank - 1], &parts) ||
        parts > PB_CPU_LONGEST_SHUFFLED_STRIDE) {
        return false;
    }
    pb_axes last_two = pb_axes_slice(&plan->rows, rank - 2, 2);
    bool found = parts * pb_plan_terms(&schedule->terms, plan).count <= PB_MOST_FUSED_TERMS;
    PB_EACH (store, plan->stores) {
        found =
            found && !guard_uses(schedule, store->guard, &last_two) &&
            pb_runs_along(schedule->indices, store->offset, &plan->rows) &&
            pb_index_stride(schedule->indices, store->offset, plan->rows.variables.at[rank - 2]) ==
                plan->rows.extents.at[rank - 1];
    }
    return found;
}

/* Each point makes the stores for all of the last axis, and so can write whole vectors. */
static const pb_plan *unroll_last_axis(pb_schedule *schedule, const pb_plan *plan) {
    pb_plan *unrolled = pb_plan_copy(schedule->arena, plan);
    pb_axes last = pb_axes_take(schedule->indices, &unrolled->rows, plan->rows.extents.rank - 1);
    unrolled->stores = (pb_store_vector){0};
    PB_EACH (store, plan->stores) {
        for (int64_t part = 0; part < pb_axes_most(schedule->indices, &last); part++) {
            pb_index position = pb_index_constant(schedule->indices, part);
            pb_substitution at = {&schedule->terms, last.variables.at, &position, 1};
            PB_PUSH(schedule->arena, unrolled->stores,
                    {store->storage, pb_substitute_index(&at, store->offset),
                     pb_substitute_term(&at, store->value), store->guard});
        }
    }
    return unrolled;
}

bool pb_cpu_propose_map(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    plan = is_interleaved(schedule, plan) ? unroll_last_axis(schedule, plan) : plan;
    pb_cpu_work work = {.stores = plan->stores};
    pb_cpu_lanes lanes = pb_cpu_choose_lanes(schedule, &work, &plan->rows);
    bool has_bytes = widen_for_bytes(schedule, plan, &lanes);
    double cost = lanes.cost * (double)pb_axes_typical(schedule->indices, &plan->inner);
    pb_cpu_sweep sweep =
        pb_cpu_choose_sweep(schedule, &work, &lanes, cost, choose_group(schedule, plan, &lanes));
    return pb_offer(list, has_bytes ? &byte_method : &method, plan, &sweep, 0);
}

/* ---- In order, without lanes ---- */

PB_SETTINGS(serial, task_rows);

static void emit_serial(pb_kernel *kernel, const void *settings) {
    const serial *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_cpu_begin(kernel, PB_CPU_NARROWEST_WIDTH);
    pb_hook step = {.name = "store_step", .stores = plan->stores};
    pb_hook_axes(kernel, &step, &plan->rows);
    pb_hook_axes(kernel, &step, &plan->inner);
    pb_kernel_hook(kernel, &step);
    pb_kernel_size(kernel, "ROWS", pb_axes_size(kernel->indices, &plan->rows));
    pb_kernel_size(kernel, "STEPS", pb_axes_size(kernel->indices, &plan->inner));
    pb_kernel_task_size(kernel, "TASK_ROWS", chosen->task_rows,
                        pb_axes_size(kernel->indices, &plan->rows));
    pb_cpu_finish(kernel, "cpu/kernels/serial.c",
                  pb_axes_tiles(kernel->indices, &plan->rows, chosen->task_rows), 0);
}

bool pb_cpu_propose_serial(pb_candidates *list, const pb_plan *plan) {
    static const pb_method in_order = {"serial", PB_WITH_SETTINGS(serial), .emit = emit_serial};
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    if (plan->inner.extents.rank == 0) {
        return false;
    }
    /* Lanes pay only along an axis whose rows go to the same place. */
    pb_term address = pb_term_index(&schedule->terms, plan->stores.items[0].offset);
    pb_term_vector subscripts = pb_term_dependencies(&schedule->terms, address);
    for (int32_t axis = 0; axis < plan->rows.extents.rank; axis++) {
        pb_axes single = pb_axes_slice(&plan->rows, axis, 1);
        bool has_lanes = pb_runs_along(indices, plan->stores.items[0].offset, &single);
        PB_EACH (subscript, subscripts) {
            has_lanes &= !pb_term_uses(&schedule->terms, *subscript, single.variables.at[0]);
        }
        if (has_lanes) {
            return false;
        }
    }
    double rows = (double)pb_axes_typical(indices, &plan->rows);
    double each = pb_cpu_lane_cost(schedule, &(pb_cpu_work){.stores = plan->stores}, &(pb_axes){0},
                                   PB_CPU_NARROWEST_WIDTH);
    double cost = rows * (double)pb_axes_typical(indices, &plan->inner) * each;
    return pb_offer(list, &in_order, plan, &(serial){pb_cpu_task_items(rows, cost)}, 0);
}
