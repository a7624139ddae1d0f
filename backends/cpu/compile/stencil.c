/* The method of kernels/stencil.c. */

#include <inttypes.h>

#include "base/integer.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    /* A strip has this many rows for each that it shares with the strip above, at least. */
    ROWS_FOR_EACH_SHARED = 16,
};

PB_SETTINGS(strip, task_rows, task_chunks);

/* The plan's own stores, as if they filled one more line buffer. `batch` gets the other axes. */
static pb_line_buffer result_lines(const pb_plan *plan, pb_axes *batch) {
    int32_t outer = plan->rows.extents.rank - 2;
    *batch = pb_axes_slice(&plan->rows, 0, outer);
    return (pb_line_buffer){.axes = pb_axes_slice(&plan->rows, outer, 2), .stores = plan->stores};
}

/* The chunks by which a line buffer runs past a strip. Each takes whole chunks, so it must supply
 * all that the whole chunks of the next one read. */
static int64_t extra_chunks(const pb_plan *plan, int32_t number, int64_t width) {
    int64_t chunks = 0;
    for (int32_t i = number; i < plan->line_buffers.count; i++) {
        chunks += pb_ceiling_divide(plan->line_buffers.items[i].extra_columns, width);
    }
    return chunks;
}

/* `hook` has the batch as its one parameter. */
static void print_line(pb_kernel *kernel, pb_hook hook, const pb_line_buffer *buffer) {
    pb_axes rows = buffer->axes;
    pb_axes columns = pb_axes_take(kernel->indices, &rows, 1);
    hook.stores = buffer->stores;
    pb_hook_axes(kernel, &hook, &rows);
    pb_cpu_lane_hook(kernel, hook, &columns, PB_NO_TERM);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const strip *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_cpu_begin(kernel, pb_cpu_machine_of(kernel->schedule->target)->width);
    pb_axes batch;
    pb_line_buffer result = result_lines(plan, &batch);
    pb_hook hook = {0};
    pb_hook_axes(kernel, &hook, &batch);
    const char *list = "";
    for (int32_t i = plan->line_buffers.count; i >= 0; i--) {
        const pb_line_buffer *buffer =
            i < plan->line_buffers.count ? &plan->line_buffers.items[i] : &result;
        hook.name = pb_format(kernel->arena, "line_%d", i);
        print_line(kernel, hook, buffer);
        list = pb_format(kernel->arena, " X(%s, %" PRId64 ", %" PRId64 ", %" PRId64 ")%s",
                         hook.name, buffer->extra_rows, buffer->extra_columns,
                         extra_chunks(plan, i, kernel->width), list);
    }
    pb_kernel_define(kernel, "LINES(X)", "%s", list);

    const pb_index *extents = result.axes.extents.at;
    pb_kernel_size(kernel, "ROWS", extents[0]);
    pb_kernel_size(kernel, "COLUMNS", extents[1]);
    pb_kernel_constant(kernel, "TASK_ROWS", chosen->task_rows);
    pb_kernel_constant(kernel, "TASK_CHUNKS", chosen->task_chunks);
    pb_kernel_constant(kernel, "LEAD", plan->line_buffers.items[0].extra_rows);
    pb_index tasks = pb_index_mul(
        indices, pb_index_ceiling_div(indices, extents[0], chosen->task_rows),
        pb_index_ceiling_div(indices, extents[1], chosen->task_chunks * kernel->width));
    pb_cpu_finish(kernel, "cpu/kernels/stencil.c",
                  pb_index_mul(indices, tasks, pb_axes_size(indices, &batch)),
                  pb_kernel_line_buffer_bytes(kernel));
}

static const pb_method method = {"line-buffers", PB_WITH_SETTINGS(strip), .emit = emit};

/* Strips are of even width, as wide as the line buffers allow. */
bool pb_cpu_propose_stencil(pb_candidates *list, const pb_plan *plan) {
    if (plan->line_buffers.count == 0) {
        return false;
    }
    pb_schedule *schedule = list->schedule;
    int64_t width = pb_cpu_machine_of(schedule->target)->width;
    pb_axes rows = plan->rows;
    pb_axes columns = pb_axes_take(schedule->indices, &rows, rows.extents.rank - 1);
    int64_t chunks = pb_ceiling_divide(pb_axes_planned(schedule->indices, &columns), width);
    int64_t most_chunks =
        schedule->target->line_buffer_width / width - extra_chunks(plan, 0, width);
    int64_t strips = pb_ceiling_divide(chunks, most_chunks);
    strip chosen = {.task_chunks = pb_ceiling_divide(chunks, strips)};

    double lines = (double)pb_axes_typical(schedule->indices, &rows) * (double)strips;
    double line_cost = (double)chosen.task_chunks * pb_plan_terms(&schedule->terms, plan).count;
    chosen.task_rows = pb_larger(pb_cpu_task_items(lines, lines * line_cost),
                                 plan->line_buffers.items[0].extra_rows * ROWS_FOR_EACH_SHARED);
    return pb_offer(list, &method, plan, &chosen, 0);
}
