/* What the generators of Hopper's skeletons share: the parts of hopper_pipeline.cuh that are not
 * operands. */
#ifndef PB_CUDA_COMPILE_HOPPER_KERNEL_H
#define PB_CUDA_COMPILE_HOPPER_KERNEL_H

#include "cuda/compile/hopper_operand.h"

/* These say whether they took the plan. The writer has Hopper's dialect. */
bool pb_hopper_contract(pb_gpu_writer *writer);
bool pb_hopper_attend(pb_gpu_writer *writer);

/* The registers of a consumer's thread when `resident` blocks share a processor: with an equal
 * share, or with what a whole producer warpgroup can give up. The second is 0 if products of so
 * many `columns` rule it out. */
int32_t pb_hopper_equal_registers(int32_t consumers, int32_t resident);
int32_t pb_hopper_raised_registers(int32_t consumers, int32_t resident, int32_t columns);

enum {
    PB_HOPPER_BARRIER_BYTES = 256 /* of shared memory, for all of a block's barriers */
};

/* The shared memory of each of `resident` blocks on one processor. */
int64_t pb_hopper_shared_room(const pb_gpu *gpu, int32_t resident);

/* Defines the roles, and gives the block's threads. `consumer_registers` is 0 for an equal share.
 */
int32_t pb_hopper_write_roles(pb_gpu_writer *writer, int32_t consumers, int32_t resident,
                              int32_t consumer_registers);

/* Writes what run_finisher needs to store given value `number`. The kernel's tiles end at
 * multiples of `row_cover` and `column_cover`. */
void pb_hopper_write_stores(pb_gpu_writer *writer, const pb_axes *rows, int64_t row_cover,
                            const pb_axes *columns, int64_t column_cover, int32_t number);

/* The time of two things that mostly overlap. */
double pb_hopper_together(double a, double b);

#endif
