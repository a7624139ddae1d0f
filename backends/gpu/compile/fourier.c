/* The method of kernels/fourier.cu. */
#include "codegen/fourier.h"

#include <math.h>

#include "base/integer.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

enum {
    WIDEST_RADIX = 16, /* its points and their twiddle factors take about 64 registers */
    USUAL_BLOCK = 128, /* small blocks wait less at each barrier */
    LARGEST_BLOCK = 512,
    SECTOR_BYTES = 32,
    ROWS_ACROSS = 16, /* where a warp's accesses run across rows, they take two sectors of each */
};

PB_SETTINGS(shape, block_rows, widest_radix, row_threads, stages_input, stages_output);

static int64_t point_bytes(const pb_transform *transform) {
    return 2 * (int64_t)pb_type_size(transform->type);
}

/* An odd first radix spreads its stores over the banks by itself. */
static int64_t gap_period(const pb_transform *transform, pb_radices radices) {
    return radices.items[0] % 2 == 0 ? radices.items[0] : transform->points;
}

/* It is odd, so that threads that run across the rows meet different banks. */
static int64_t row_stride(const pb_transform *transform, pb_radices radices) {
    return (transform->points + (transform->points - 1) / gap_period(transform, radices)) | 1;
}

static pb_hook point_hook(pb_kernel *kernel, const char *name, const pb_transform_side *side) {
    pb_hook hook = {name};
    pb_hook_axes(kernel, &hook, &kernel->plan->rows);
    if (!side->is_paired) {
        pb_hook_axes(kernel, &hook, &side->axes);
        return hook;
    }
    pb_index pair =
        pb_hook_parameter(kernel, &hook, pb_axes_tiles(kernel->indices, &side->axes, 2));
    pb_index part = pb_hook_lanes(kernel, &hook, 2);
    pb_hook_bind_flat(kernel, &hook, &side->axes,
                      pb_position_in_tile(kernel->indices, pair, 2, part));
    return hook;
}

static void write_hooks(pb_kernel *kernel, const pb_transform *transform) {
    bool is_paired = transform->input.is_paired;
    for (int32_t part = 0; part < (is_paired ? 1 : 2); part++) {
        const char *name = is_paired ? "load_pair" : part == 0 ? "load_real" : "load_imaginary";
        pb_hook load = point_hook(kernel, name, &transform->input);
        load.result = transform->loads[part];
        pb_kernel_hook(kernel, &load);
    }
    is_paired = transform->output.is_paired;
    pb_hook store =
        point_hook(kernel, is_paired ? "store_pair" : "store_parts", &transform->output);
    store.stores = transform->stores;
    for (int32_t part = 0; part < (is_paired ? 1 : 2); part++) {
        pb_hook_take(kernel, &store, pb_term_given(kernel->terms, transform->type, part),
                     is_paired);
    }
    pb_kernel_hook(kernel, &store);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const shape *block = settings;
    pb_transform transform = pb_transform_of(kernel->schedule, kernel->plan);
    pb_radices radices = pb_choose_radices(kernel->arena, transform.points, block->widest_radix);
    pb_index rows = pb_axes_size(kernel->indices, &kernel->plan->rows);
    int64_t stride = row_stride(&transform, radices);
    write_hooks(kernel, &transform);
    pb_kernel_fourier(kernel, &transform, radices);
    pb_kernel_size(kernel, "ROWS", rows);
    pb_kernel_constant(kernel, "BLOCK_ROWS", block->block_rows);
    pb_kernel_constant(kernel, "ROW_THREADS", block->row_threads);
    pb_kernel_constant(kernel, "ROW_STRIDE", stride);
    pb_kernel_constant(kernel, "GAP_PERIOD", gap_period(&transform, radices));
    pb_kernel_constant(kernel, "STAGES_INPUT", block->stages_input);
    pb_kernel_constant(kernel, "STAGES_OUTPUT", block->stages_output);
    pb_gpu_finish(kernel, "gpu/kernels/fourier.cu",
                  pb_kernel_cover(kernel, rows, block->block_rows),
                  (pb_gpu_block){block->block_rows * block->row_threads,
                                 block->block_rows * stride * point_bytes(&transform)});
}

static const pb_method method = {"stockham", PB_WITH_SETTINGS(shape), 2, .emit = emit};

/* Each takes one butterfly of the largest radix, or as many as make up the widest. */
static int64_t row_threads(const pb_transform *transform, pb_radices radices, int64_t widest) {
    int64_t largest = 1;
    PB_EACH (radix, radices) {
        largest = pb_larger(largest, *radix);
    }
    return pb_ceiling_divide(transform->points, largest * pb_larger(widest / largest, 1));
}

bool pb_gpu_propose_fourier(pb_candidates *list, const pb_plan *plan) {
    const pb_gpu *gpu = pb_gpu_of(list->schedule);
    pb_transform transform = pb_transform_of(list->schedule, plan);
    int64_t widest = WIDEST_RADIX;
    pb_radices radices = pb_choose_radices(list->schedule->arena, transform.points, widest);
    int64_t threads = row_threads(&transform, radices, widest);
    bool is_narrow = threads * (int64_t)pb_type_size(transform.type) < SECTOR_BYTES;
    shape block = {0, widest, threads,
                   plan->form == PB_FOURIER_TO_REAL || (is_narrow && !transform.input.runs_across),
                   (plan->form == PB_FOURIER_FROM_REAL && transform.is_packed) ||
                       (is_narrow && !transform.output.runs_across)};

    int64_t rows = pb_axes_planned(list->schedule->indices, &plan->rows);
    int64_t usual = USUAL_BLOCK;
    int64_t across = ROWS_ACROSS;
    bool runs_across = transform.input.runs_across || transform.output.runs_across;
    int64_t wanted = pb_larger(usual / threads, runs_across ? across : 1);
    /* Few rows are better spread over all the processors. */
    int64_t least = pb_larger(gpu->warp_size / threads, runs_across ? across / 4 : 1);
    wanted = pb_smaller(wanted, pb_larger(rows / gpu->processors, least));
    int64_t most = pb_smaller(pb_larger(LARGEST_BLOCK / threads, 1),
                              gpu->block_shared_bytes /
                                  (row_stride(&transform, radices) * point_bytes(&transform)));
    for (block.block_rows = 1; block.block_rows <= most; block.block_rows *= 2) {
        pb_offer(list, &method, plan, &block,
                 fabs(log2((double)block.block_rows / (double)wanted)));
    }
    return true;
}
