#include "gpu/compile/machine.h"

#include "gpu/compile/selectors.h"

#include "base/integer.h"

/* Besides its launch, a kernel of its own waits for its first loads and for its last stores. */
static const double launches_in_a_kernel = 2.5;

/* Of memory's peak bandwidth: an H100 moves 3,000 of its 3,352 GB/s. */
static const double sustained_share = 0.895;

/* Of one tensor, that the last cache keeps between kernels. */
static const int64_t cached_bytes = 8 << 20;

/* Threads that each wait for one load at a time. */
static const int64_t filling_threads_each = 1024;

/* Of a transform that one block does: 8,192 points of f32, of which 512 threads hold 16 each. */
static const int64_t longest_transform_bytes = 64 << 10;

/* More outputs fill a fragment. With fewer groups, a warp's loads of a channels-last tensor would
 * lie apart. */
static const int64_t most_planar_outputs = 8;
static const int64_t fewest_planar_groups = 8;

void pb_gpu_describe(const pb_gpu *gpu, pb_target *target) {
    target->details = gpu;
    target->dialect = gpu->dialect;
    target->formats = gpu->formats;
    double instructions = gpu->processors * PB_GPU_INSTRUCTIONS_PER_CYCLE;
    target->byte_cost = instructions / gpu->memory_rate;
    target->launch_cost = instructions * pb_gpu_launch_cycles(gpu) * launches_in_a_kernel;
    target->cached_bytes = cached_bytes;
    target->joins_neighbours = true;
    target->most_recurrent_rows = pb_gpu_most_recurrent_rows;
    target->filling_threads = gpu->processors * filling_threads_each;
    target->most_planar_outputs = most_planar_outputs;
    target->fewest_planar_groups = fewest_planar_groups;
    target->longest_stencil_run = gpu->longest_stencil_run;
    /* Scattered reads of more planes at once miss the first-level cache. */
    target->longest_gather_run = pb_smaller(gpu->longest_stencil_run, 4);
    target->fourier_bytes = pb_smaller(gpu->block_shared_bytes / 2, longest_transform_bytes);
}

int64_t pb_gpu_block_threads(const pb_gpu *gpu, int64_t threads) {
    int64_t size = PB_GPU_LARGE_BLOCK;
    while (size > PB_GPU_SMALL_BLOCK && threads / size < gpu->processors) {
        size /= 2;
    }
    return size;
}

pb_device_info pb_gpu_present(pb_arena *arena, const pb_driver *driver, const char *example) {
    int32_t count;
    pb_device_info info;
    pb_error *error = driver->count_devices(&count);
    error = error ? error : driver->describe(0, &info);
    pb_raise_if(arena, pb_error_wrap(error,
                                     "the target '%s' means this machine's GPU (to compile without "
                                     "one, name it, as in '%s:%s')",
                                     driver->name, driver->name, example));
    return info;
}

void pb_gpu_fit(pb_gpu *gpu, const pb_device_info *device) {
    if (device->processors > 0) {
        gpu->processors = device->processors;
        gpu->cache_bytes = (double)device->l2_bytes;
    }
    if (device->memory_bytes_per_second > 0) {
        gpu->memory_rate =
            sustained_share * device->memory_bytes_per_second / gpu->cycles_per_second;
    }
}
