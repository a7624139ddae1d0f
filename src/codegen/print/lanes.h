/* How a hook's terms, indices and guards change from one lane to the next. What does not change is
 * uniform. */
#ifndef PB_CODEGEN_PRINT_LANES_H
#define PB_CODEGEN_PRINT_LANES_H

#include "codegen/kernel.h"

typedef struct pb_lanes {
    pb_arena *arena;
    pb_index_pool *indices;
    pb_term_pool *terms;
    pb_index variable; /* the lane's number */
    int64_t count;     /* 0 in a scalar hook */
    pb_map varying;    /* for each term that has been asked about */
} pb_lanes;

bool pb_varies_by_lane(pb_lanes *lanes, pb_term term);

/* How much an index grows from one lane to the next, or PB_NO_INDEX if not evenly. */
pb_index pb_lane_stride(pb_lanes *lanes, pb_index index);
bool pb_has_lane_stride(pb_lanes *lanes, pb_index index, int64_t value);

pb_index pb_at_lane(const pb_lanes *lanes, pb_index index, int64_t lane);
bool pb_guard_is_uniform(pb_lanes *lanes, pb_guard guard);

/* A uniform guard that holds where `guard` does on every lane. False if there is no such guard, or
 * it never holds. */
bool pb_guard_all_lanes(pb_lanes *lanes, pb_guard guard, pb_guard *all);

#endif
