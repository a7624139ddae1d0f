/* The method of kernels/scan.c, which explains the terms. */
#include "base/integer.h"
#include "codegen/combiner.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"
#include "select/select.h"
#include "select/window.h"

enum {
    GROUP_STEPS = 4,    /* between two compensated additions, whose latency they hide */
    STRIP_CHUNKS = 32,  /* enough of each line for the processor to fetch ahead */
    SHUFFLING_COST = 8, /* of the scan within a chunk */
    PIECES_EACH = 4,    /* for each core, so that a slow one holds little up */
};

/* With `across_rows`, the lanes run along that one of the rows' axes. */
PB_SETTINGS(scan_settings, across_rows, axis, width, group, strip_chunks, task_rows, pieces,
            finds_totals);

/* Takes the columns out of a plan's rows. */
static pb_axes take_columns(pb_index_pool *indices, pb_axes *rows, const scan_settings *chosen) {
    return chosen->across_rows ? pb_axes_take(indices, rows, (int32_t)chosen->axis) : (pb_axes){0};
}

static void emit(pb_kernel *kernel, const void *settings) {
    const scan_settings *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_axes rows = plan->rows;
    pb_axes columns = take_columns(indices, &rows, chosen);
    const pb_axes *along = chosen->across_rows ? &columns : &plan->inner;
    pb_cpu_begin(kernel, chosen->width);
    pb_kernel_combiner(kernel, &plan->reductions.items[0]);

    pb_hook operand = {.name = "operand", .result = plan->reductions.items[0].operand};
    pb_hook_axes(kernel, &operand, &rows);
    if (chosen->across_rows) {
        pb_hook_axes(kernel, &operand, &plan->inner);
    }
    pb_cpu_lane_hook(kernel, operand, along, PB_NO_TERM);

    pb_hook store = operand;
    store.name = "store";
    store.result = PB_NO_TERM;
    store.stores = chosen->finds_totals ? (pb_store_vector){0} : plan->stores;
    pb_hook_take(kernel, &store,
                 pb_term_given(kernel->terms, pb_combined_type(kernel->terms, plan), 0), true);
    pb_cpu_lane_hook(kernel, store, along, PB_NO_TERM);

    if (chosen->pieces > 1) {
        pb_kernel_pointer(kernel, "totals", plan->storages.items[0],
                          chosen->finds_totals ? PB_WRITES : PB_READS);
    }
    pb_kernel_size(kernel, "ROWS", pb_axes_size(indices, &rows));
    pb_kernel_size(kernel, "COLUMNS", pb_axes_size(indices, &columns));
    pb_kernel_size(kernel, "LENGTH", pb_axes_size(indices, &plan->inner));
    pb_kernel_constant(kernel, "ACROSS_ROWS", chosen->across_rows);
    pb_kernel_constant(kernel, "GROUP", chosen->group);
    pb_kernel_constant(kernel, "STRIP_CHUNKS", chosen->strip_chunks);
    pb_kernel_task_size(kernel, "TASK_ROWS", chosen->task_rows, pb_axes_size(indices, &rows));
    pb_kernel_constant(kernel, "PIECES", chosen->pieces);
    pb_kernel_constant(kernel, "FINDS_TOTALS", chosen->finds_totals);
    pb_index strips =
        pb_index_mul(indices, pb_axes_tiles(indices, &rows, chosen->task_rows),
                     pb_axes_tiles(indices, &columns, chosen->strip_chunks * chosen->width));
    pb_cpu_finish(kernel, "cpu/kernels/scan.c", pb_index_times(indices, strips, chosen->pieces), 0);
}

static const pb_method method;

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    scan_settings chosen = *(const scan_settings *)settings;
    pb_plan launch = *plan;
    if (chosen.pieces > 1) {
        pb_axes rows = plan->rows;
        pb_axes columns = take_columns(indices, &rows, &chosen);
        pb_index chunks = pb_index_mul(indices, pb_axes_size(indices, &rows),
                                       pb_axes_tiles(indices, &columns, chosen.width));
        pb_index size = pb_index_times(indices, chunks, chosen.pieces * chosen.width);
        pb_type type = pb_combined_type(&schedule->terms, plan);
        PB_PUSH(schedule->arena, launch.storages,
                pb_storage_temporary(schedule, type == PB_BOOL ? PB_I32 : type, size));
        chosen.finds_totals = true;
        pb_add_launch(selection, &method, &launch, &chosen);
        chosen.finds_totals = false;
    }
    pb_add_launch(selection, &method, &launch, &chosen);
}

static const pb_method method = {"scan", PB_WITH_SETTINGS(scan_settings), 0, expand, emit};

/* Cuts work of this cost into tasks: by rows, then into strips, and only then into pieces. */
static void choose_tasks(pb_schedule *schedule, const pb_plan *plan, double cost,
                         scan_settings *chosen) {
    pb_index_pool *indices = schedule->indices;
    pb_axes rest = plan->rows;
    pb_axes columns = take_columns(indices, &rest, chosen);
    int64_t rows = pb_axes_planned(indices, &rest);
    int64_t chunks = pb_ceiling_divide(pb_axes_planned(indices, &columns), chosen->width);
    /* Columns that are not neighbours have a line each, and a strip's would evict each other. */
    bool has_lines = pb_runs_along(indices, plan->stores.items[0].offset, &columns) ||
                     pb_load_along(schedule, plan->reductions.items[0].operand, &columns);
    int64_t strips = pb_ceiling_divide(chunks, has_lines ? STRIP_CHUNKS : 1);
    chosen->strip_chunks = pb_ceiling_divide(chunks, strips);
    chosen->task_rows = pb_cpu_task_items((double)rows, cost / (double)strips);

    int64_t cores = pb_cpu_machine_of(schedule->target)->cores;
    int64_t length = pb_axes_planned(indices, &plan->inner);
    int64_t most = length / pb_cpu_task_items((double)length, cost / (double)(rows * strips));
    bool pays = rows * strips < cores && most >= PIECES_EACH && chosen->group > 1;
    chosen->pieces = pays ? pb_smaller(most, PIECES_EACH * cores) : 1;
}

bool pb_cpu_propose_scan(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_type type = pb_combined_type(&schedule->terms, plan);
    pb_cpu_work work = {pb_reduced_terms(schedule->arena, plan), plan->stores};
    int64_t length = pb_axes_planned(indices, &plan->inner);

    pb_cpu_lanes along = pb_cpu_choose_lanes(schedule, &work, &plan->inner);
    double along_cost =
        (double)pb_axes_typical(indices, &plan->rows) *
        (along.cost + SHUFFLING_COST * (double)pb_ceiling_divide(length, along.width));
    pb_cpu_lanes across = pb_cpu_choose_lanes(schedule, &work, &plan->rows);
    double across_cost = across.cost * (double)length;

    /* A product of floats keeps its order: a part of it could overflow after an earlier zero. */
    bool keeps_order = plan->reductions.items[0].combiner == PB_MUL && pb_type_is(type, PB_FLOAT);
    scan_settings chosen = {true, across.axis, across.width, keeps_order ? 1 : GROUP_STEPS};
    if (along_cost < across_cost && !keeps_order) {
        chosen = (scan_settings){false, 0, along.width, GROUP_STEPS};
    }
    /* Compilers shuffle lane by lane what does not fit one register. */
    int64_t fitting = pb_cpu_machine_of(schedule->target)->width * (int64_t)sizeof(float) /
                      (int64_t)pb_type_size(type);
    chosen.width = pb_smaller(chosen.width, pb_larger(fitting, PB_CPU_NARROWEST_WIDTH));
    choose_tasks(schedule, plan, chosen.across_rows ? across_cost : along_cost, &chosen);
    return pb_offer(list, &method, plan, &chosen, 0);
}
