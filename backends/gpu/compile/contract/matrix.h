/* How an operand of a product reaches shared memory, by the sources of gpu/kernels/operands.cuh. */
#ifndef PB_GPU_COMPILE_MATRIX_H
#define PB_GPU_COMPILE_MATRIX_H

#include "codegen/kernel.h"
#include "layout/strips.h"
#include "select/packing.h"

typedef enum pb_gpu_source {
    PB_GPU_COPIED,
    PB_GPU_LOOKED_UP,
    PB_GPU_COMPUTED,
    PB_GPU_GATHERED,
} pb_gpu_source;

typedef struct pb_gpu_matrix {
    pb_matrix of;
    pb_type type; /* in shared memory */
    pb_gpu_source source;
    bool along_sum;
    bool is_padded; /* in shared memory, whatever its width */
    int64_t lanes;
    bool is_runs;           /* whole, aligned runs of memory */
    bool divides_by_a_size; /* a symbolic one, to take its place in the sum apart */
    bool is_packed;         /* so that each tile is contiguous */
    bool is_early;
    const pb_dequantization *codes; /* if the kernel dequantises them from shared memory */
    pb_strip_layout strips;         /* of those */
} pb_gpu_matrix;

/* With `is_exact`, for the skeleton that takes its operands in the accumulator's type. */
pb_gpu_matrix pb_gpu_matrix_of(pb_schedule *schedule, const pb_plan *plan, int32_t operand,
                               bool is_exact);

/* Makes a matrix that a pipeline reads one of runs that are looked up, if it can be. */
void pb_gpu_look_up_runs(pb_schedule *schedule, pb_gpu_matrix *matrix);

/* Whether it reaches shared memory without passing through registers. */
static inline bool pb_gpu_is_copied(const pb_gpu_matrix *matrix) {
    return matrix->source == PB_GPU_COPIED || matrix->source == PB_GPU_LOOKED_UP;
}

/* Makes a 16-bit matrix one that an earlier launch has packed. */
void pb_gpu_read_from_copy(pb_schedule *schedule, pb_gpu_matrix *matrix);

/* The first digit of a packing: all of the batch's matrices, or one if they are the same. */
pb_digit pb_gpu_batch_digit(pb_index_pool *indices, const pb_matrix *matrix);

/* Whether kernels with other tiles may read the weights that these rows multiply: those of other
 * entry points, or of other parts of the rows' range. */
bool pb_gpu_shares_weights(pb_schedule *schedule, const pb_axes *rows);

/* Whether a contraction's operand is such weights, and can be packed to suit every tile. */
bool pb_gpu_packs_for_all(pb_schedule *schedule, const pb_plan *plan, int32_t side);

/* The contraction, with any such weights loaded from a packing that suits every tile. */
const pb_plan *pb_gpu_with_shared_weights(pb_schedule *schedule, const pb_plan *plan);

/* The most bytes that a fragment_tile takes. */
int64_t pb_gpu_tile_bytes(const pb_gpu_matrix *matrix, int64_t free_size, int64_t sum_size);

/* The registers in which each thread holds a tile on its way to shared memory. */
int64_t pb_gpu_held_registers(const pb_gpu_matrix *matrix, int64_t elements, int64_t threads);

/* How a matrix is cut up. Its free axis advances with the hooks' `tile`, and its sum with their
 * `step`, unless it `steps_along_free`, and then its sum is whole. */
typedef struct pb_gpu_cut {
    int64_t free_size, sum_size;
    pb_index tiles, steps;
    bool steps_along_free;
} pb_gpu_cut;

/* As [batch][tile][step][line][position]. */
pb_packing pb_gpu_tile_packing(pb_index_pool *indices, const pb_gpu_matrix *matrix, pb_gpu_cut cut);

/* Writes the hooks of a matrix called `name`, and defines `type` as its source for `name`_tile. */
void pb_gpu_write_matrix(pb_kernel *kernel, const char *name, const char *type,
                         const pb_gpu_matrix *matrix, pb_gpu_cut cut);

#endif
