/* Rotary position embedding, with the scalings that stretch it over longer contexts. */
#ifndef PB_IMPORT_CHECKPOINT_ROTARY_H
#define PB_IMPORT_CHECKPOINT_ROTARY_H

#include "import/checkpoint/contents.h"

typedef struct pb_rotary {
    int64_t pairs;      /* that are rotated, at the start of each head */
    float *frequencies; /* of each pair */
    double amplitude;

    /* A sequence that is longer than the model was trained on may get other frequencies: a second
     * list, or a base that grows with its length by this factor. */
    int64_t trained_length;
    float *long_frequencies; /* or NULL */
    double dynamic_factor;   /* or 0 */
} pb_rotary;

/* From the settings whose keys start with `group`. */
pb_rotary pb_read_rotary(pb_contents *contents, const char *group, int64_t head_size,
                         bool may_be_partial);

typedef struct pb_rotations {
    pb_value cosines, sines; /* f32[1, T, pairs] */
} pb_rotations;

/* For T tokens, from their places in their sequences and the lengths of those. */
pb_rotations pb_rotations_at(pb_graph *graph, const pb_rotary *rotary, pb_value places,
                             pb_value lengths);

#endif
