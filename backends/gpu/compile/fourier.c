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

/* As shares of a kernel's time: a block of twice or half the ideal size, and more passes. */
static const double doubling_cost = 0.15;
static const double narrower_radix_cost = 0.2;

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

/* Each takes one butterfly of the largest radix, or more if a block has too few threads. */
static int64_t row_threads(const pb_transform *transform, pb_radices radices) {
    int64_t largest = 1;
    PB_EACH (radix, radices) {
        largest = pb_larger(largest, *radix);
    }
    int64_t butterflies = transform->points / largest;
    return pb_ceiling_divide(butterflies, pb_ceiling_divide(butterflies, LARGEST_BLOCK));
}

static bool runs_across(const pb_transform *transform) {
    return transform->input.runs_across || transform->output.runs_across;
}

/* Few rows are better spread over all the processors. */
static int64_t ideal_rows(const pb_gpu *gpu, const pb_transform *transform, int64_t rows,
                          int64_t threads) {
    int64_t across = runs_across(transform) ? ROWS_ACROSS : 1;
    int64_t least = pb_larger(gpu->warp_size / threads, pb_ceiling_divide(across, 2));
    return pb_smaller(pb_larger(USUAL_BLOCK / threads, across),
                      pb_larger(rows / gpu->processors, least));
}

/* A block's cost is its distance from the ideal one, plus the share of its lanes that are idle. */
static void offer_blocks(pb_candidates *list, const pb_plan *plan, const pb_transform *transform,
                         int64_t widest_radix, double cost) {
    const pb_gpu *gpu = pb_gpu_of(list->schedule);
    pb_radices radices = pb_choose_radices(list->schedule->arena, transform->points, widest_radix);
    int64_t threads = row_threads(transform, radices);
    bool is_narrow = threads * (int64_t)pb_type_size(transform->type) < SECTOR_BYTES;
    bool repacks_input = transform->is_packed && plan->form == PB_FOURIER_TO_REAL;
    bool repacks_output = transform->is_packed && plan->form == PB_FOURIER_FROM_REAL;
    shape block = {1, widest_radix, threads,
                   repacks_input || (is_narrow && !transform->input.runs_across),
                   repacks_output || (is_narrow && !transform->output.runs_across)};

    int64_t rows = pb_axes_planned(list->schedule->indices, &plan->rows);
    double ideal = (double)ideal_rows(gpu, transform, rows, threads);
    int64_t row_bytes = row_stride(transform, radices) * point_bytes(transform);
    int64_t most = pb_smaller(LARGEST_BLOCK / threads, gpu->block_shared_bytes / row_bytes);
    for (; block.block_rows <= most;
         block.block_rows += runs_across(transform) ? block.block_rows : 1) {
        int64_t busy = block.block_rows * threads;
        double idle = 1 - (double)busy / (double)pb_round_up(busy, gpu->warp_size);
        double doublings = fabs(log2((double)block.block_rows / ideal));
        pb_offer(list, &method, plan, &block, cost + idle + doubling_cost * doublings);
    }
}

bool pb_gpu_propose_fourier(pb_candidates *list, const pb_plan *plan) {
    pb_transform transform = pb_transform_of(list->schedule, plan);
    offer_blocks(list, plan, &transform, WIDEST_RADIX, 0);
    offer_blocks(list, plan, &transform, WIDEST_RADIX / 2, narrower_radix_cost);
    return true;
}
