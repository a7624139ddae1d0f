/* Winograd's transforms, as terms of any type: winograd.c says what they are for. */
#ifndef PB_CPU_COMPILE_CONVOLUTION_MIXING_H
#define PB_CPU_COMPILE_CONVOLUTION_MIXING_H

#include "plan/term.h"

enum {
    PB_WINOGRAD_TAPS = 3,
    PB_WIDEST_SPAN = 6, /* inputs along one axis of a patch */
    PB_MIXING_COUNT = 2,
};

typedef void pb_mixer(pb_term_pool *terms, const pb_term *in, pb_term *out);

/* Along one axis. */
typedef struct pb_mixing {
    int32_t results, span;
    pb_mixer *mix_inputs, *mix_sums;
    int32_t mix_taps[PB_WIDEST_SPAN][PB_WINOGRAD_TAPS], divisor; /* of those */
    int32_t input_growth, tap_growth; /* the most that mixing multiplies a magnitude by */
} pb_mixing;

extern const pb_mixing pb_mixings[PB_MIXING_COUNT];

typedef struct pb_patch {
    pb_term at[PB_WIDEST_SPAN][PB_WIDEST_SPAN];
} pb_patch;

/* Mixes each of the first `rows` rows, and transposes. Twice over, that mixes along both axes. */
pb_patch pb_mix_and_transpose(pb_term_pool *terms, const pb_patch *in, int32_t rows, pb_mixer *mix);

#endif
