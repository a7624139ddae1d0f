/* What Hopper's skeletons share of hopper_pipeline.cuh, besides operands: a block's warps, their
 * registers and their stores. */
#ifndef PB_CUDA_COMPILE_HOPPER_BLOCK_H
#define PB_CUDA_COMPILE_HOPPER_BLOCK_H

#include "cuda/compile/hopper/operand.h"
#include "gpu/compile/contract/product.h"

/* The registers of a consumer's thread when `resident` blocks share a processor: with an equal
 * share, or with what a whole producer warpgroup can give up. The second is 0 if products of so
 * many `columns` rule it out. */
int64_t pb_hopper_equal_registers(int64_t consumers, int64_t resident);
int64_t pb_hopper_raised_registers(int64_t consumers, int64_t resident, int64_t columns);

enum {
    PB_HOPPER_BARRIER_BYTES = 256 /* of shared memory, for all of a block's barriers */
};

/* The shared memory of each of `resident` blocks on one processor. */
int64_t pb_hopper_shared_room(const pb_gpu *gpu, int64_t resident);

/* Gives the kernel Hopper's prelude, defines the roles, and gives the block's threads.
 * `consumer_registers` is 0 for an equal share.
 */
int64_t pb_hopper_write_roles(pb_kernel *kernel, int64_t consumers, int64_t resident,
                              int64_t consumer_registers);

/* The columns that the plan's hook stores at once. */
int64_t pb_hopper_stored_lanes(pb_index_pool *indices, const pb_plan *plan, const pb_axes *columns);

/* The shared memory in which the consumers exchange their sums, if they store so many at once. */
int64_t pb_hopper_exchange_bytes(int64_t consumers, int64_t lanes);

/* Writes what run_finisher needs. The kernel's tiles end at multiples of `row_cover` and
 * `column_cover`. */
void pb_hopper_write_stores(pb_kernel *kernel, pb_gpu_result result, int64_t consumers,
                            int64_t row_cover, int64_t column_cover);

/* The time of two things that mostly overlap. */
double pb_hopper_together(double a, double b);

#endif
