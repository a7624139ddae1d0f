/* A row of activations that are rounded to bytes has PARTS of these for each step. Each part is
 * what the ones before it lose. */
#ifndef PB_CPU_KERNELS_CODES_ROUNDED_H
#define PB_CPU_KERNELS_CODES_ROUNDED_H

#define LARGEST_BYTE 127

typedef struct __attribute__((may_alias)) rounded_step {
    i32 quads[STEP / 4]; /* STEP signed bytes */
    f32 scale;
    f32 total; /* of the numbers that they stand for, times round.c's TOTAL_FACTOR */
} rounded_step;
_Static_assert(sizeof(rounded_step) == STEP_BYTES, "the generator reserves as much");

#endif
