/* All that the GPU's selectors and cost models know about a GPU. Each vendor's backend.c has the
 * table.
 */
#ifndef PB_GPU_COMPILE_MACHINE_H
#define PB_GPU_COMPILE_MACHINE_H

#include "plan/schedule.h"
#include "runtime/device.h"

/* What is the same on all of them. */
enum {
    PB_GPU_SCHEDULERS = 4,               /* a processor's, each with its own matrix unit */
    PB_GPU_INSTRUCTIONS_PER_CYCLE = 128, /* of one processor: simple ones, of one lane */
    PB_GPU_THREAD_REGISTERS = 255,
    PB_GPU_REGISTER_GRANULE = 8,
    PB_GPU_WIDEST_ACCESS = 16, /* in bytes */
    PB_GPU_RUN = 8,            /* 16-bit elements in that access */
    PB_GPU_FRAGMENT = 16,      /* each side of a matrix unit's product */
    PB_GPU_SMALL_BLOCK = 64,   /* whole warps */
    PB_GPU_LARGE_BLOCK = 256,  /* enough threads that starting blocks costs nothing */
};

/* A GPU target's `details`. Limits hold for every chip of the architecture; counts and rates are
 * those of its usual one, and only steer choices. */
typedef struct pb_gpu {
    const char *architecture;
    const struct pb_dialect *dialect;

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
    int32_t longest_stencil_run; /* as pb_target has it */
    double cycles_per_second;
    double launch_seconds; /* from one kernel's end to the next one's start, in a graph */
    double matrix_rate;    /* multiply-adds of one processor in a cycle, through the tile layer */
    double cache_bytes;    /* the second level */
    double memory_rate;    /* bytes of the whole chip in a cycle */
} pb_gpu;

static inline const pb_gpu *pb_gpu_of(const pb_schedule *schedule) {
    return schedule->target->details;
}

static inline double pb_gpu_launch_cycles(const pb_gpu *gpu) {
    return gpu->launch_seconds * gpu->cycles_per_second;
}

/* A size of block that spreads this many threads over the whole GPU. */
int64_t pb_gpu_block_threads(const pb_gpu *gpu, int64_t threads);

/* Gives a target its GPU, which must outlive it, and the costs that follow from that. */
void pb_gpu_describe(const pb_gpu *gpu, pb_target *target);

/* The driver's first device. The error suggests the architecture `example`. */
pb_device_info pb_gpu_present(pb_arena *arena, const pb_driver *driver, const char *example);

/* Puts what a device says of itself in the place of the numbers of its architecture's usual chip.
 */
void pb_gpu_fit(pb_gpu *gpu, const pb_device_info *device);

/* For a pb_backend. Tiles change most while the GPU fills up. */
#define PB_GPU_VARIANT_SCALES                                                                      \
    { 1.0 / 16, 3.5, 48 }

/* From 128 rows, their borders are at 64, 16 and 2, which fill tiles. */
#define PB_GPU_STREAMING_ROWS                                                                      \
    { 32, 8, 1 }

#endif
