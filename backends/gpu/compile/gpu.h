/* The portable GPU generators, and what they need to know about a GPU. docs/gpu.md has the method.
 */
#ifndef PB_GPU_COMPILE_GPU_H
#define PB_GPU_COMPILE_GPU_H

#include "codegen/kernel.h"
#include "runtime/device.h"

/* A GPU target's `details`. Limits hold for every chip of the architecture; counts and rates are
 * those of its usual one, and only steer choices. */
typedef struct pb_gpu {
    const char *architecture;
    const pb_dialect *dialect;

    int32_t warp_size;
    int32_t block_shared_bytes; /* the most that one block may have */
    int32_t largest_cluster;    /* blocks that can read each other's shared memory; 1 for none */
    bool copies_asynchronously;
    bool starts_early;

    /* The tile layer. It always takes f16; with no matrix units, only attention uses it. */
    bool has_matrix_units;
    bool multiplies_bf16;
    bool sums_in_f16;
    pb_number_format formats;   /* all that it takes besides */
    bool pads_across;           /* a tile whose lines do not run along the sum is never swizzled */
    int32_t fragment_registers; /* of each thread, for an operand */
    int32_t part_margin;        /* sums after each row, which spread its stores over the banks */

    int32_t processors;
    int32_t processor_registers;
    int32_t processor_shared_bytes;
    int32_t reserved_shared_bytes; /* what each block takes beyond its own */
    int32_t processor_threads;
    double cycles_per_second;
    double matrix_rate; /* multiply-adds of one processor in a cycle, through the tile layer */
    double memory_rate; /* bytes of the whole chip in a cycle */
} pb_gpu;

static inline const pb_gpu *pb_gpu_of(const pb_emitter *emitter) {
    return emitter->schedule->target->details;
}

/* Gives a target its GPU, which must outlive it, and the costs that follow from that. */
void pb_gpu_describe(const pb_gpu *gpu, pb_target *target);

/* That of the driver's first device. The error suggests `example`. */
const char *pb_gpu_present_architecture(pb_arena *arena, const pb_driver *driver,
                                        const char *example);

/* For a pb_backend. Tiles change most while the GPU fills up. */
#define PB_GPU_VARIANT_SCALES                                                                      \
    { 1.0 / 16, 3.5, 48 }

/* For a pb_dialect whose prelude includes gpu/kernels/prelude.cuh. */
bool pb_gpu_has_vector_form(const pb_target *target, pb_scalar_op op, pb_type type,
                            pb_type result_type, int32_t lanes);

/* Adds the launches that carry out any plan. */
void pb_gpu_generate(pb_emitter *emitter, const pb_plan *plan);

/* A contraction of one of the GPU's `formats` as one of 16-bit words, after any launches that this
 * needs. Any other plan comes back as it is. */
const pb_plan *pb_gpu_packed_dot(pb_emitter *emitter, const pb_plan *plan);

/* Like pb_gpu_generate, for each skeleton. */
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
