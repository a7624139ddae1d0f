/* Choosing how Hopper's contraction skeleton cuts up a problem. hopper_contract.cu explains the
 * terms. */
#ifndef PB_CUDA_COMPILE_HOPPER_TILING_H
#define PB_CUDA_COMPILE_HOPPER_TILING_H

#include "cuda/compile/hopper_operand.h"

/* Sizes are the typical ones. */
typedef struct pb_hopper_problem {
    const pb_gpu *gpu;
    pb_hopper_operand left, right;
    int64_t batch, rows, columns;
    int64_t steps, fewest_steps, most_steps;
    int32_t slices;      /* of a step that hold anything */
    double memory_bytes; /* of all that it reads and writes */
    double instructions; /* of the hook, for one result */
    double result_bytes; /* that the hook loads and stores for one result */
    /* That the hook's loads for a run take: those that vary with the row, and the others. */
    int32_t row_registers, column_registers;
} pb_hopper_problem;

typedef struct pb_hopper_tiling {
    int32_t rows, columns;
    int32_t consumers, teams;
    int32_t down, across, splits;
    int32_t stages;
    int32_t resident;           /* blocks that a processor has room for */
    int32_t consumer_registers; /* 0 for an equal share */
    int32_t ahead, fetch_pace;
    int64_t shared_bytes;
    double cycles; /* an estimate, launch included */
} pb_hopper_tiling;

typedef PB_VECTOR(pb_hopper_tiling) pb_hopper_tilings;

/* All that fit a processor; perhaps none. */
pb_hopper_tilings pb_hopper_list_tilings(pb_arena *arena, const pb_hopper_problem *problem);

/* What the cycles of a processor's own work come to, once the chip must move the problem's bytes.
 */
double pb_hopper_with_traffic(const pb_hopper_problem *problem, double cycles);

static inline int32_t pb_hopper_cluster_size(const pb_hopper_tiling *tiling) {
    return tiling->down * tiling->across * tiling->splits;
}

/* The most clusters that run at once. */
int64_t pb_hopper_resident_clusters(const pb_gpu *gpu, const pb_hopper_tiling *tiling);

#endif
