/* What contraction and attention share: their operands as matrices, the shape of a block's work,
 * and the hooks of gpu/kernels/operands.cuh and finish.cuh. */
#ifndef PB_GPU_COMPILE_PRODUCT_H
#define PB_GPU_COMPILE_PRODUCT_H

#include "gpu/compile/writer.h"

enum {
    PB_GPU_FRAGMENT = 16, /* each side of a matrix unit's product */
    PB_GPU_RUN = 8,       /* 16-bit elements in the widest access */
};

/* The sources of operands.cuh. */
typedef enum pb_gpu_source {
    PB_GPU_COPIED,
    PB_GPU_COMPUTED,
    PB_GPU_GATHERED,
} pb_gpu_source;

/* Whether a matrix is read from a copy in which each tile is one stretch, and who makes that. */
typedef enum pb_gpu_packing {
    PB_GPU_UNPACKED,
    PB_GPU_PREPARED, /* the prepare entry point */
    PB_GPU_STAGED,   /* a launch of its own */
} pb_gpu_packing;

typedef struct pb_gpu_matrix {
    int32_t operand; /* of the plan */
    const pb_axes *free, *sum;
    pb_term term;
    pb_gpu_source source;
    bool along_sum;
    bool is_padded; /* in shared memory, whatever its width */
    int32_t lanes;
    bool is_runs;           /* whole, aligned runs of memory */
    bool divides_by_a_size; /* a symbolic one, to take its place in the sum apart */
    pb_gpu_packing packing;
    bool is_early;
    const pb_dequantization *codes; /* if the kernel dequantises them from shared memory */
} pb_gpu_matrix;

/* ---- formats.c ---- */

static inline int64_t pb_gpu_most_points(pb_gpu_writer *writer, const pb_axes *axes) {
    return pb_index_at(writer->indices, pb_axes_size(writer->indices, axes))->high;
}

/* Each is about the writer's plan. */
bool pb_gpu_is_packed_dot(const pb_gpu_writer *writer);
bool pb_gpu_suits_matrix_units(const pb_gpu_writer *writer);
bool pb_gpu_fills_no_fragment(pb_gpu_writer *writer);
void pb_gpu_define_format(pb_gpu_writer *writer, int32_t left_operand);

/* ---- codes.c ---- */

/* Makes a right matrix one of codes, if it can be. */
bool pb_gpu_study_codes(pb_gpu_writer *writer, pb_gpu_matrix *matrix);
void pb_gpu_write_codes(pb_gpu_writer *writer, const pb_gpu_matrix *matrix);

/* The depth that a warp takes from a right matrix at once. */
int32_t pb_gpu_parcel_depth(const pb_gpu_matrix *matrix);

/* ---- matrix.c ---- */

/* The matrices that an operand has: one if the whole batch shares it. */
pb_index pb_gpu_matrix_count(pb_gpu_writer *writer, int32_t operand);

/* Whether kernels with other tiles may read the weights that these rows multiply: those of other
 * entry points, or of other parts of the rows' range. */
bool pb_gpu_shares_weights(pb_gpu_writer *writer, const pb_axes *rows);

/* Where they may, a load of a contraction's weights from a packing that suits every tile:
 * [batch][step][free][depth]. Otherwise PB_NO_TERM. */
pb_term pb_gpu_shared_element(pb_gpu_writer *writer, int32_t operand);

/* With `is_exact`, for the skeleton that takes its operands in the accumulator's type. */
pb_gpu_matrix pb_gpu_study_matrix(pb_gpu_writer *writer, int32_t operand, const pb_axes *free,
                                  const pb_axes *sum, bool is_exact);

/* Has a launch of its own pack a 16-bit matrix. */
void pb_gpu_stage_matrix(pb_gpu_writer *writer, pb_gpu_matrix *matrix);

/* The most bytes that a fragment_tile takes. */
int64_t pb_gpu_tile_bytes(const pb_gpu_matrix *matrix, int64_t free_size, int64_t sum_size);

/* The registers in which each thread holds a tile on its way to shared memory. */
int64_t pb_gpu_held_registers(const pb_gpu_matrix *matrix, int64_t elements, int32_t threads);

/* How a matrix is cut up. Its free axis advances with the hooks' `tile`, and its sum with their
 * `step`, unless it `steps_along_free`, and then its sum is whole. */
typedef struct pb_gpu_cut {
    int64_t free_size, sum_size;
    pb_index tiles, steps;
    bool steps_along_free;
} pb_gpu_cut;

/* Writes the hooks of a matrix called `name`, and defines `type` as its source for `name`_tile. */
void pb_gpu_write_matrix(pb_gpu_writer *writer, const char *name, const char *type,
                         const pb_gpu_matrix *matrix, pb_gpu_cut cut);

/* ---- product.c and attention.c ---- */

/* One block's work. The skeletons explain the terms. */
typedef struct pb_gpu_tiling {
    int32_t rows, columns, depth;
    int32_t kept_rows;
    int32_t own_rows, own_columns; /* of a warp; in the exact skeleton, of a thread */
    int32_t keys;                  /* attention */
    int32_t slices, splits;
    int32_t stages, ahead;
    int32_t threads;
    int32_t registers; /* an estimate, for each thread */
    int64_t shared_bytes;
    double cycles; /* of a contraction: an estimate, launch included */
} pb_gpu_tiling;

/* The rows worth keeping of a tile's `rows`. */
int32_t pb_gpu_kept_rows(pb_gpu_writer *writer, const pb_gpu_matrix *left, int32_t rows);

/* The shared memory that finishing takes. */
int64_t pb_gpu_part_bytes(const pb_gpu *gpu, const pb_gpu_tiling *tiling, pb_type sum);

/* How many such blocks one processor holds; 0 if the block is too large. */
int64_t pb_gpu_resident_blocks(const pb_gpu *gpu, const pb_gpu_tiling *tiling);

/* Writes the hook that stores given value `number` for each point of the plan's batch and `rows`,
 * and each chunk of `lanes` columns. The skeleton fetches `loads` for it. */
void pb_gpu_write_epilogue(pb_gpu_writer *writer, const pb_axes *rows, const pb_axes *columns,
                           int32_t lanes, int32_t number, pb_term_vector loads);

/* Writes that hook, defines what the tiling says, and finishes the kernel. */
void pb_gpu_finish_product(pb_gpu_writer *writer, const char *skeleton, const pb_gpu_tiling *tiling,
                           const pb_axes *rows, const pb_axes *columns, int32_t number);

/* An attention's keys [first, end). */
typedef struct pb_gpu_key_range {
    pb_index first, end;
} pb_gpu_key_range;

/* Narrows a range to where `condition` holds. False if that is not linear in the key. */
bool pb_gpu_narrow_keys(pb_gpu_writer *writer, pb_index condition, pb_gpu_key_range *range);

#endif
