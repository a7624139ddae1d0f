/* The portable GPU generators, and what they need to know about a GPU. docs/gpu.md has the method.
 */
#ifndef PB_GPU_COMPILE_GPU_H
#define PB_GPU_COMPILE_GPU_H

#include "codegen/kernel.h"

/* A GPU target's `details`. Limits hold for every chip of the architecture; counts and rates are
 * those of its usual one, and only steer choices. */
typedef struct pb_gpu {
    const char *architecture;
    const pb_dialect *dialect;

    int32_t warp_size;
    int32_t block_shared_bytes; /* the most that one block may have */
    int32_t largest_cluster;    /* blocks that can read each other's shared memory; 1 for none */
    bool copies_asynchronously;
    bool multiplies_bf16; /* every GPU's matrix units take f16 */
    bool starts_early;

    int32_t processors;
    int32_t processor_threads;
    double cycles_per_second;
    double matrix_rate; /* multiply-adds of one processor in a cycle, through the tile layer */
    double memory_rate; /* bytes of the whole chip in a cycle */
} pb_gpu;

static inline const pb_gpu *pb_gpu_of(const pb_emitter *emitter) {
    return emitter->schedule->target->details;
}

/* Adds the launches that carry out any plan. */
void pb_gpu_generate(pb_emitter *emitter, const pb_plan *plan);

/* The same, for each skeleton. */
void pb_gpu_map(pb_emitter *emitter, const pb_plan *plan);
void pb_gpu_reduce(pb_emitter *emitter, const pb_plan *plan);
void pb_gpu_contract(pb_emitter *emitter, const pb_plan *plan);
void pb_gpu_attend(pb_emitter *emitter, const pb_plan *plan);
void pb_gpu_sort(pb_emitter *emitter, const pb_plan *plan);

/* Runs a reduce plan as a stencil, if that is better. */
bool pb_gpu_map_windows(pb_emitter *emitter, const pb_plan *plan);

/* The time that pb_gpu_contract expects its kernel to take, launch included. It is 0 for a plan
 * that is too thin for any kind of tile. */
double pb_gpu_contract_cycles(pb_emitter *emitter, const pb_plan *plan);

/* For a pb_target. */
bool pb_gpu_fuses_attention(const pb_target *target, pb_type type, int64_t depth,
                            int64_t value_depth);

#endif
