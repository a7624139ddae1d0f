/* What contraction and attention share: the shape of a block's work, and how it finishes, in
 * gpu/kernels/finish.cuh. */
#ifndef PB_GPU_COMPILE_PRODUCT_H
#define PB_GPU_COMPILE_PRODUCT_H

#include "gpu/compile/contract/matrix.h"
#include "gpu/compile/machine.h"

enum {
    PB_GPU_BASE_REGISTERS = 40,        /* of a thread, for addresses and counters */
    PB_GPU_MOST_COUNTED_TILES = 65536, /* splits that combine in memory need a counter a tile */
};

/* One block's work. The skeletons explain the terms. */
PB_SETTINGS(pb_gpu_tiling, rows, columns, splits, depth, kept_rows, own_rows,
            own_columns, /* of a warp; in the exact skeleton, of a thread */
            keys,        /* attention */
            slices, stages, ahead, threads, registers, /* an estimate, for each thread */
            shared_bytes, copied_operands, /* a bit for each that an earlier launch packs */
            prefetched_steps,
            /* From pb_gpu_choose_finish. */
            finish_lanes, held_iterations, fetches_ahead, resident_blocks, band_tiles);

/* The rows worth keeping of a tile's `rows`. */
int64_t pb_gpu_kept_rows(pb_index_pool *indices, const pb_gpu_matrix *left, int64_t rows);

/* The rows that a contraction's shortest tile keeps. Where they are symbolic but typically one,
 * that is less than the most that there can be, and other variants take the larger sizes. */
int64_t pb_gpu_fewest_kept_rows(pb_schedule *schedule, const pb_plan *plan);

/* The most columns, up to `most`, that a plan with gates can finish at once. */
int64_t pb_gpu_gated_lanes(pb_index_pool *indices, const pb_axes *columns, int64_t most);

/* The shared memory that finishing takes. */
int64_t pb_gpu_part_bytes(const pb_gpu *gpu, const pb_gpu_tiling *tiling, pb_type sum);

/* How many such blocks one processor holds; 0 if the block is too large. */
int64_t pb_gpu_resident_blocks(const pb_gpu *gpu, const pb_gpu_tiling *tiling);

/* Tiles are stored by rows, so their columns must be the axes along which results lie closest. This
 * says whether those are a contraction's rows. */
bool pb_gpu_is_transposed(pb_index_pool *indices, const pb_plan *plan);

/* Of a launch that reads and writes so many bytes. */
double pb_gpu_copying_cycles(const pb_gpu *gpu, double bytes);

/* What a product stores: given value `number`, at each point of the plan's batch and these axes. */
typedef struct pb_gpu_result {
    const pb_axes *rows, *columns;
    int32_t number;
} pb_gpu_result;

void pb_gpu_choose_finish(pb_schedule *schedule, const pb_plan *plan, pb_gpu_result result,
                          pb_gpu_tiling *tiling);

/* Writes the hook that stores a chunk of `lanes` columns. The skeleton fetches its loads. */
void pb_gpu_write_epilogue(pb_kernel *kernel, pb_gpu_result result, int64_t lanes);

/* Writes that hook, defines what the tiling says, and finishes the kernel. */
void pb_gpu_finish_product(pb_kernel *kernel, const char *skeleton, const pb_gpu_tiling *tiling,
                           pb_gpu_result result);

/* An attention's keys [first, end). */
typedef struct pb_gpu_key_range {
    pb_index first, end;
} pb_gpu_key_range;

/* Narrows a range to where `condition` holds. False if that is not linear in the key. */
bool pb_gpu_narrow_keys(pb_kernel *kernel, pb_index condition, pb_gpu_key_range *range);

#endif
