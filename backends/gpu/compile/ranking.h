/* Picks, of the ways to carry out a plan, the one that has the emitter's rank. Only the fastest way
 * of each kind has a place, so that tuning tries different things. */
#ifndef PB_GPU_COMPILE_RANKING_H
#define PB_GPU_COMPILE_RANKING_H

#include "base/vector.h"

enum {
    PB_GPU_KIND_FIELDS = 3
};

typedef struct pb_gpu_way {
    double cycles; /* an estimate */
    int32_t kind[PB_GPU_KIND_FIELDS];
    const void *tiling; /* the generator's own description */
    size_t size;
} pb_gpu_way;

typedef struct pb_gpu_ranking {
    pb_arena *arena;
    int32_t rank;
    PB_VECTOR(pb_gpu_way) leaders; /* fastest first */
} pb_gpu_ranking;

/* The tiling is copied. Of equals, the first stays ahead. */
void pb_gpu_offer(pb_gpu_ranking *ranking, pb_gpu_way way);

/* The tiling of that rank, or the fastest if there are too few, or NULL if there is none. */
const void *pb_gpu_ranked(const pb_gpu_ranking *ranking);

#endif
