/* An operand as the copy engine sees it: a tensor map, and the corner of each tile's box. */
#ifndef PB_CUDA_COMPILE_HOPPER_OPERAND_H
#define PB_CUDA_COMPILE_HOPPER_OPERAND_H

#include "codegen/kernel.h"
#include "cuda/tensor_map.h"
#include "select/operand.h"

/* hopper_pipeline.cuh explains these. */
enum {
    PB_HOPPER_LINE = 64,
    PB_HOPPER_LINE_BYTES = 128,
    PB_HOPPER_SLICE = 16,
    PB_HOPPER_PRODUCT_ROWS = 64,
    PB_HOPPER_RUN = 8,
    PB_HOPPER_GROUP = 32,
};

typedef enum pb_hopper_layout {
    PB_HOPPER_ALONG_SUM,
    PB_HOPPER_PIXELS,
    PB_HOPPER_ALONG_FREE,
} pb_hopper_layout;

/* One axis of a tensor map. Expressions are of the plan's variables. */
typedef struct pb_hopper_axis {
    pb_index extent;
    pb_index stride; /* in elements */
    pb_index corner;
    /* Along the positions of an im2col map; elsewhere 0. */
    int64_t step, lower;
    pb_index upper, offset;
} pb_hopper_axis;

typedef struct pb_hopper_operand {
    pb_matrix of; /* for weights, the rest is settled when they are written */
    bool is_early;
    pb_hopper_layout layout;
    int64_t tap_lines; /* if one tile serves several taps, the lines from each to the next; or 0 */

    pb_storage storage;
    pb_index start;
    int32_t rank;
    pb_hopper_axis axes[PB_TENSOR_MAP_MAX_RANK];
} pb_hopper_operand;

/* The corners of an im2col map with so many positions lie in [-limit, limit). */
int64_t pb_hopper_corner_limit(int32_t positions);

/* False if the copy engine cannot read it. */
bool pb_hopper_map_operand(pb_schedule *schedule, const pb_plan *plan, int32_t number,
                           pb_hopper_operand *operand);

/* The steps that cover a sum. Each takes `depth` of its last axis, with zeros past that's end. */
pb_index pb_hopper_steps(pb_index_pool *indices, const pb_axes *sum, int64_t depth);

/* Weights as an ordinary operand, which reads their permuted packing. */
pb_operand pb_hopper_packed_operand(pb_schedule *schedule, const pb_matrix *weights);

/* The parameters of `operand` in hopper_pipeline.cuh. */
typedef struct pb_hopper_cut {
    int64_t size, depth, sharers;
    bool is_permuted; /* packed so that the pairs a thread holds of a group's sums are a run */
} pb_hopper_cut;

/* Writes the tensor map and the hooks called `name`, and defines `type` as their `operand`. */
void pb_hopper_write_operand(pb_kernel *kernel, const char *name, const char *type,
                             const pb_hopper_operand *operand, pb_hopper_cut cut);

#endif
