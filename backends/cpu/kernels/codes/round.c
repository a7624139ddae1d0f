/* Rounds ROWS x DEPTH activations to bytes, for product.c. Each STEP of a row has its own scale,
 * which makes its greatest magnitude 127. A NaN or an infinity goes into that scale, and so reaches
 * all of the row's results. */
#include "cpu/kernels/codes/rounded.h"

#define STEPS (DEPTH / STEP)
#define CHUNKS (STEP / WIDTH)

/* A lesser magnitude counts as this one, so that both the scale and its reciprocal are normal. */
#define LEAST_MAGNITUDE 0x1p-118f

/* Adding it rounds a small float to the nearest integer, and leaves that in the low bits. */
#define ROUNDER 0x1.8p23f

/* In every lane. As integers, magnitudes keep their order, and NaN is the greatest. */
HOOK floats greatest_magnitude(const floats *values) {
    integers greatest = (integers)splat(LEAST_MAGNITUDE);
    UNROLLED for (int chunk = 0; chunk < CHUNKS; chunk++) {
        greatest = WIDE(max_i32)(greatest, (integers)values[chunk] & 0x7fffffff);
    }
    EACH_LEVEL {
        greatest = WIDE(max_i32)(greatest, EXCHANGE(greatest, level));
    }
    return (floats)greatest;
}

/* Leaves in `values` what it loses. */
HOOK void round_part(rounded_step *to, floats *values) {
    const floats greatest = greatest_magnitude(values);
    const floats reciprocal = LARGEST_BYTE / greatest;
    floats total = {0};
    UNROLLED for (int chunk = 0; chunk < CHUNKS; chunk++) {
        floats shifted = values[chunk] * reciprocal + ROUNDER;
        STORE_VECTOR(u8, (u8 *)to->quads + chunk * WIDTH, low_bytes((integers)shifted));
        total += shifted - ROUNDER;
        values[chunk] -= (shifted - ROUNDER) * (greatest / LARGEST_BYTE);
    }
    EACH_LEVEL {
        total += EXCHANGE(total, level);
    }
    to->scale = greatest[0] / LARGEST_BYTE;
    to->total = total[0] * TOTAL_FACTOR * to->scale;
}

HOOK void round_step(const arguments *a, index_t row, index_t step) {
    floats values[CHUNKS];
    UNROLLED for (int chunk = 0; chunk < CHUNKS; chunk++) {
        values[chunk] = left_whole(a, row, step * CHUNKS + chunk);
    }
    UNROLLED for (int part = 0; part < PARTS; part++) {
        round_part((rounded_step *)a->rounded + (row * STEPS + step) * PARTS + part, values);
    }
}

KERNEL_FUNCTION {
    const index_t end_row = smaller(end_task * TASK_ROWS, ROWS);
    for (index_t row = first_task * TASK_ROWS; row < end_row; row++) {
        UNROLL(1) for (index_t step = 0; step < STEPS; step++) {
            round_step(a, row, step);
        }
    }
}
