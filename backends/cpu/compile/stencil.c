/* The generator of kernels/stencil.c. */
#include "cpu/compile/generate.h"

#include <inttypes.h>

#include "base/integer.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"

enum {
    /* A strip has this many rows for each that it shares with the strip above, at least. */
    ROWS_FOR_EACH_SHARED = 16,
};

/* `hook` has the batch as its one parameter. */
static void print_line(pb_cpu_writer *writer, pb_hook hook, const pb_line_buffer *buffer) {
    pb_axes rows = buffer->axes;
    pb_axes columns = pb_cpu_take_axis(writer->indices, &rows, 1);
    hook.stores = buffer->stores;
    pb_cpu_bind(writer, &hook, &rows);
    pb_cpu_lane_hook(writer, hook, &columns, PB_NO_TERM);
}

/* Returns the number of chunks by which the first line buffer runs past a strip. Each takes whole
 * chunks, so it must supply all that the whole chunks of the next one read. */
static int64_t print_line_buffers(pb_cpu_writer *writer, const pb_plan *plan, const pb_axes *batch,
                                  const pb_line_buffer *result) {
    pb_hook hook = {0};
    pb_cpu_bind(writer, &hook, batch);
    const char *list = "";
    int64_t extra_chunks = 0;
    for (int32_t i = plan->line_buffers.count; i >= 0; i--) {
        const pb_line_buffer *buffer =
            i < plan->line_buffers.count ? &plan->line_buffers.items[i] : result;
        extra_chunks += pb_ceiling_divide(buffer->extra_columns, writer->width);
        hook.name = pb_format(writer->arena, "stage_%d", i);
        print_line(writer, hook, buffer);
        list = pb_format(writer->arena, " X(%s, %" PRId64 ", %" PRId64 ", %" PRId64 ")%s",
                         hook.name, buffer->extra_rows, buffer->extra_columns, extra_chunks, list);
    }
    pb_kernel_define(writer->kernel, "STAGES(X)", "%s", list);
    return extra_chunks;
}

void pb_cpu_generate_stencil(pb_emitter *emitter, const pb_plan *plan) {
    pb_schedule *schedule = emitter->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_cpu_writer writer = pb_cpu_begin(emitter, plan, pb_cpu_machine_of(schedule->target)->width);
    pb_axes batch = plan->rows;
    pb_axes columns = pb_cpu_take_axis(indices, &batch, batch.extents.rank - 1);
    pb_axes rows = pb_cpu_take_axis(indices, &batch, batch.extents.rank - 1);
    pb_line_buffer result = {.axes = pb_cpu_join_axes(indices, &rows, &columns), plan->stores};
    int64_t extra_chunks = print_line_buffers(&writer, plan, &batch, &result);

    /* Strips of even width, as wide as the line buffers allow. */
    int64_t chunks = pb_ceiling_divide(pb_cpu_typical_size(schedule, &columns), writer.width);
    int64_t most_chunks = schedule->target->line_buffer_width / writer.width - extra_chunks;
    int64_t strips = pb_ceiling_divide(chunks, most_chunks);
    int64_t task_chunks = pb_ceiling_divide(chunks, strips);

    int64_t lead = plan->line_buffers.items[0].extra_rows;
    double lines =
        pb_cpu_points(schedule, &batch) * pb_cpu_points(schedule, &rows) * (double)strips;
    double line_cost = (double)task_chunks * pb_plan_terms(writer.terms, plan).count;
    int64_t task_rows =
        pb_larger(pb_cpu_task_items(lines, lines * line_cost), lead * ROWS_FOR_EACH_SHARED);

    pb_kernel_size(writer.kernel, "ROWS", rows.extents.at[0]);
    pb_kernel_size(writer.kernel, "COLUMNS", columns.extents.at[0]);
    pb_kernel_constant(writer.kernel, "TASK_ROWS", task_rows);
    pb_kernel_constant(writer.kernel, "TASK_CHUNKS", task_chunks);
    pb_kernel_constant(writer.kernel, "LEAD", lead);
    pb_index tasks = pb_index_mul(
        indices, pb_index_ceiling_div(indices, rows.extents.at[0], task_rows),
        pb_index_ceiling_div(indices, columns.extents.at[0], task_chunks * writer.width));
    pb_cpu_finish(&writer, "stencil.c", pb_index_mul(indices, tasks, pb_axes_size(indices, &batch)),
                  pb_kernel_line_buffer_bytes(writer.kernel));
}
