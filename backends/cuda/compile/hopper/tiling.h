/* Choosing how Hopper's contraction skeleton cuts up a problem. hopper_contract.cu explains the
 * terms. */
#ifndef PB_CUDA_COMPILE_HOPPER_TILING_H
#define PB_CUDA_COMPILE_HOPPER_TILING_H

#include "cuda/compile/hopper/operand.h"
#include "gpu/compile/machine.h"

/* The skeleton's columns are whichever of the plan's rows and columns the stores run along, so its
 * left operand may be the plan's right one. */
typedef struct pb_hopper_contraction {
    pb_hopper_operand left, right;
    int64_t slices; /* of a step that hold anything */
    int64_t taps;   /* that a step takes: see sliding.h */
} pb_hopper_contraction;

PB_SETTINGS(pb_hopper_tiling, rows, columns, tiles_in_flight, consumers, down, across, splits, taps,
            stages, resident,   /* blocks that a processor has room for */
            consumer_registers, /* 0 for an equal share */
            ahead, fetch_pace, shared_bytes);

/* Offers each tiling that fits a processor, at its cycles for the typical sizes, launch included.
 * Then it offers the rivals, whose estimates of cycles it puts on the same footing. */
void pb_hopper_offer_tilings(pb_candidates *list, const pb_method *method,
                             const pb_hopper_contraction *contraction, const pb_candidates *rivals);

static inline int64_t pb_hopper_cluster_size(const pb_hopper_tiling *tiling) {
    return tiling->down * tiling->across * tiling->splits;
}

/* The most clusters that run at once. */
int64_t pb_hopper_resident_clusters(const pb_gpu *gpu, const pb_hopper_tiling *tiling);

#endif
