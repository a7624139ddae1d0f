/* What every back end needs to know of a PB_PLAN_FOURIER. */
#ifndef PB_SELECT_FOURIER_H
#define PB_SELECT_FOURIER_H

#include "plan/schedule.h"

/* The input or the output of a transform. */
typedef struct pb_transform_side {
    /* Whether it is one sequence in which each point's two parts are neighbours, as those of
     * interleaved complex numbers and a packed real signal are. Otherwise each part has its own. */
    bool is_paired;
    pb_axes axes;     /* of that sequence, or of each */
    bool runs_across; /* memory has neighbouring rows closer together than neighbouring points */
} pb_transform_side;

typedef struct pb_transform {
    pb_type type;
    int64_t points;
    bool is_packed; /* each point holds two samples of a real signal */

    pb_transform_side input, output;
    pb_term loads[2];       /* of each part. Paired ones are the first alone */
    pb_store_vector stores; /* of given values 0 and 1. Paired ones are of 0 alone */
} pb_transform;

pb_transform pb_transform_of(pb_schedule *schedule, const pb_plan *plan);

/* The radix of each pass, in order: the odd ones, and then powers of two from the largest down. */
typedef PB_VECTOR(int64_t) pb_radices;

/* `widest` is the largest power of two to use: 8 or 16. */
pb_radices pb_choose_radices(pb_arena *arena, int64_t points, int64_t widest);

#endif
