/* A tail is a vector too, whose spare lanes repeat the last position. So it reads nothing beyond a
 * tensor, it gives the same bits as a whole chunk would, and it pays for its arithmetic once. */
#include "cpu/compile/writer.h"

#include "select/packed_dot.h"

#include "cpu/compile/dialect.h"

pb_cpu_writer pb_cpu_begin(pb_emitter *emitter, const pb_plan *plan, int32_t width) {
    pb_schedule *schedule = emitter->schedule;
    pb_cpu_writer writer = {
        .kernel = pb_kernel_begin(emitter, plan, &pb_cpu_dialect),
        .arena = schedule->arena,
        .indices = schedule->indices,
        .terms = &schedule->terms,
        .width = width,
    };
    pb_kernel_constant(writer.kernel, "WIDTH", width);
    if (emitter->only_if != PB_NO_STORAGE) {
        pb_kernel_constant(writer.kernel, "IS_CONDITIONAL", true);
        pb_kernel_pointer(writer.kernel, "condition", emitter->only_if, PB_READS);
    }
    return writer;
}

void pb_cpu_finish(pb_cpu_writer *writer, const char *skeleton, pb_index tasks,
                   int64_t scratch_bytes) {
    pb_kernel_constant(writer->kernel, "SCRATCH_BYTES", scratch_bytes);
    pb_kernel_finish(writer->kernel, pb_format(writer->arena, "cpu/kernels/%s", skeleton),
                     &(pb_tuple){1, {tasks}}, (pb_kernel_traits){.scratch_bytes = scratch_bytes});
}

void pb_cpu_define_tile(pb_cpu_writer *writer, int64_t rows, int64_t vectors, pb_type sum,
                        pb_type panel) {
    pb_kernel *kernel = writer->kernel;
    pb_kernel_constant(kernel, "TILE_ROWS", rows);
    pb_kernel_constant(kernel, "TILE_VECTORS", vectors);
    pb_kernel_define(kernel, "SUM", "%s", pb_type_name(sum));
    pb_kernel_constant(kernel, "SUMS_F32", sum == PB_F32);
    if (writer->dot_format) {
        pb_kernel_define(kernel, "DOT", "dot_%s", pb_format_name(writer->dot_format));
    }
    pb_kernel_define(kernel, "PANEL", "%s", pb_type_name(panel));
    if (panel == PB_U16 && writer->dot_format == PB_FORMAT_I16) {
        pb_kernel_define(kernel, "WIDEN", "widen_pairs");
    } else if (pb_type_widened(panel) != panel) {
        pb_kernel_define(kernel, "WIDEN(x)", "CONVERT(WIDE(cast_%s_f32)(x), SUM)",
                         pb_type_name(panel));
    } else {
        pb_kernel_define(kernel, "WIDEN(x)", "CONVERT(x, SUM)");
    }
}

static pb_index new_variable(pb_cpu_writer *writer, pb_index extent) {
    return pb_index_variable(writer->indices, PB_FIRST_BACKEND_VARIABLE + writer->variable_count++,
                             extent);
}

pb_index pb_cpu_lane(pb_cpu_writer *writer) {
    return new_variable(writer, pb_index_constant(writer->indices, writer->width));
}

pb_index pb_cpu_parameter(pb_cpu_writer *writer, pb_hook *hook, pb_index extent) {
    pb_index variable = new_variable(writer, extent);
    pb_tuple_append(writer->indices, &hook->parameters, variable);
    return variable;
}

/* A hook is copied by value to start another, so a vector that grows must first be its own. */
#define UNSHARE(vector) ((vector).capacity = (vector).count)

static void bind(pb_cpu_writer *writer, pb_hook *hook, const pb_axes *axes, pb_index position) {
    UNSHARE(hook->bound);
    UNSHARE(hook->bindings);
    pb_hook_bind_flat(writer->kernel, hook, axes, position);
}

pb_index pb_cpu_bind(pb_cpu_writer *writer, pb_hook *hook, const pb_axes *axes) {
    pb_index position = pb_cpu_parameter(writer, hook, pb_axes_size(writer->indices, axes));
    bind(writer, hook, axes, position);
    return position;
}

void pb_cpu_input(pb_cpu_writer *writer, pb_hook *hook, pb_term term, bool per_lane) {
    UNSHARE(hook->inputs);
    PB_PUSH(writer->arena, hook->inputs, {term, per_lane});
}

static void print_whole(pb_cpu_writer *writer, pb_hook hook, const pb_axes *axes, pb_index chunks) {
    pb_index_pool *indices = writer->indices;
    pb_index chunk = pb_cpu_parameter(writer, &hook, chunks);
    bind(writer, &hook, axes,
         pb_index_add(indices, pb_index_times(indices, chunk, writer->width), hook.lane));
    pb_kernel_hook(writer->kernel, &hook);
}

static void print_tail(pb_cpu_writer *writer, pb_hook hook, const pb_axes *axes, pb_index chunks,
                       pb_term padding) {
    pb_index_pool *indices = writer->indices;
    pb_index start = pb_index_times(indices, chunks, writer->width);
    pb_index last = pb_index_plus(indices, pb_axes_size(indices, axes), -1);
    pb_index position = pb_index_add(indices, start, hook.lane);
    pb_index is_real = pb_index_sub(indices, last, position);
    pb_cpu_parameter(writer, &hook, pb_index_constant(indices, 1));
    bind(writer, &hook, axes, pb_index_min(indices, position, last));

    pb_store_vector stores = {0};
    PB_EACH (store, hook.stores) {
        pb_store guarded = *store;
        guarded.guard = pb_guard_require(indices, store->guard, is_real);
        PB_PUSH(writer->arena, stores, guarded);
    }
    hook.stores = stores;
    if (padding) {
        pb_term spare = pb_term_op(writer->terms, PB_LT, pb_term_index(writer->terms, is_real),
                                   pb_term_constant(writer->terms, PB_I64, 0), PB_NO_TERM);
        hook.result = pb_term_op(writer->terms, PB_SELECT, spare, padding, hook.result);
    }
    pb_kernel_hook(writer->kernel, &hook);
}

void pb_cpu_lane_hook(pb_cpu_writer *writer, pb_hook hook, const pb_axes *axes, pb_term padding) {
    pb_index_pool *indices = writer->indices;
    pb_index width = pb_index_constant(indices, writer->width);
    pb_index size = pb_axes_size(indices, axes);
    pb_index chunks = pb_index_div(indices, size, width);
    const char *whole = pb_format(writer->arena, "%s_whole", hook.name);
    const char *tail = pb_format(writer->arena, "%s_tail", hook.name);
    hook.lane = pb_cpu_lane(writer);

    /* A form that is never called is only a second name for the other. */
    bool has_tail = !pb_index_equals(indices, pb_index_mod(indices, size, width), 0);
    if (has_tail && pb_index_equals(indices, chunks, 0)) {
        pb_kernel_define(writer->kernel, whole, "%s", tail);
    } else {
        hook.name = whole;
        print_whole(writer, hook, axes, chunks);
    }
    if (has_tail) {
        hook.name = tail;
        print_tail(writer, hook, axes, chunks, padding);
    } else {
        pb_kernel_define(writer->kernel, tail, "%s", whole);
    }
}
