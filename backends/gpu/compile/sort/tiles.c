/* What the methods share that cut rows into tiles. */
#include "base/integer.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/sort/sort.h"

enum {
    MOST_UNSCANNED_TILES = 32, /* each block reads all their counts sooner than a launch could */
    SCAN_THREADS = 512,
    SCAN_COLUMNS = 8, /* whole sectors of memory, in enough blocks to share one row */
};

static bool is_scanned(pb_index_pool *indices, const pb_plan *plan, pb_gpu_counts counts) {
    return pb_axes_most(indices, &plan->inner) > MOST_UNSCANNED_TILES * counts.tile;
}

void pb_gpu_add_counts(pb_schedule *schedule, pb_plan *plan, pb_gpu_counts counts, int64_t passes) {
    pb_index_pool *indices = schedule->indices;
    pb_sort sort = pb_sort_of(schedule, plan);
    pb_index tiles = pb_index_plus(indices, pb_axes_tiles(indices, &plan->inner, counts.tile), 1);
    pb_index size = pb_index_times(indices, pb_index_mul(indices, sort.rows, tiles),
                                   passes * counts.histograms * PB_GPU_RADIX);
    plan->storages = (pb_storage_vector){0};
    PB_PUSH(schedule->arena, plan->storages,
            pb_storage_temporary(schedule, sort.position_type, size));
}

static void point_to_counts(pb_kernel *kernel, pb_use use) {
    pb_storage storage = kernel->plan->storages.items[0];
    pb_kernel_pointer(kernel, "counts", storage, use);
    pb_kernel_reach(kernel, kernel->schedule->storages.items[storage].size);
}

void pb_gpu_define_counts(pb_kernel *kernel, pb_gpu_counts counts, pb_use use) {
    point_to_counts(kernel, use);
    pb_kernel_constant(kernel, "HISTOGRAMS", counts.histograms);
    pb_kernel_constant(kernel, "IS_SCANNED", is_scanned(kernel->indices, kernel->plan, counts));
}

PB_SETTINGS(scan_settings, tile, histograms, pass);

static void emit_scan(pb_kernel *kernel, const void *settings) {
    const scan_settings *chosen = settings;
    pb_sort sort = pb_sort_of(kernel->schedule, kernel->plan);
    int64_t columns = chosen->histograms * PB_GPU_RADIX;
    point_to_counts(kernel, PB_READS | PB_WRITES);
    pb_kernel_define(kernel, "POSITION", "%s", pb_type_name(sort.position_type));
    pb_kernel_size(kernel, "ROWS", sort.rows);
    pb_kernel_size(kernel, "TILES", pb_kernel_cover(kernel, sort.length, chosen->tile));
    pb_kernel_constant(kernel, "COLUMNS", columns);
    pb_kernel_constant(kernel, "BLOCK_COLUMNS", SCAN_COLUMNS);
    pb_kernel_constant(kernel, "PASS", chosen->pass);
    int64_t shared_bytes = 2 * SCAN_THREADS * (int64_t)pb_type_size(sort.position_type);
    pb_gpu_finish(kernel, "gpu/kernels/sort/scan.cu",
                  pb_index_times(kernel->indices, sort.rows, columns / SCAN_COLUMNS),
                  (pb_gpu_block){SCAN_THREADS, shared_bytes});
}

static const pb_method scan_method = {"scan-counts", PB_WITH_SETTINGS(scan_settings),
                                      .emit = emit_scan};

void pb_gpu_scan_counts(pb_selection *selection, const pb_plan *plan, pb_gpu_counts counts,
                        int64_t pass) {
    if (is_scanned(selection->schedule->indices, plan, counts)) {
        pb_add_launch(selection, &scan_method, plan,
                      &(scan_settings){counts.tile, counts.histograms, pass});
    }
}

void pb_gpu_finish_tiles(pb_kernel *kernel, const char *skeleton, pb_index tiles,
                         pb_gpu_sort_block block) {
    const pb_gpu *gpu = pb_gpu_of(kernel->schedule);
    pb_sort sort = pb_kernel_sort(kernel);
    int64_t resident =
        pb_smaller(gpu->processor_registers / block.registers, gpu->processor_threads) /
        block.threads;
    pb_kernel_cover(kernel, sort.length, block.threads * block.items);
    pb_kernel_size(kernel, "TILES", tiles);
    pb_kernel_constant(kernel, "ITEMS", block.items);
    pb_kernel_constant(kernel, "RESIDENT_BLOCKS", pb_larger(resident, 1));
    pb_gpu_finish(kernel, skeleton, pb_index_mul(kernel->indices, sort.rows, tiles),
                  (pb_gpu_block){block.threads, block.shared_bytes});
}
