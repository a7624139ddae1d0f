/* A search for the position of a row's greatest or least element is written as two reductions: the
 * extreme, and then the first or the last place that holds it. A back end can do both in one pass.
 */
#ifndef PB_SELECT_EXTREME_H
#define PB_SELECT_EXTREME_H

#include "plan/schedule.h"

typedef struct pb_extreme {
    int32_t number;  /* of the first of the two */
    pb_term element; /* a NaN counts as the extreme */
    bool is_greatest, is_last;
} pb_extreme;

/* Whether a reduce plan has two such reductions, one after the other. */
bool pb_find_extreme(pb_schedule *schedule, const pb_plan *plan, pb_extreme *found);

/* The second of them. `position` is that of `element`, and `length` is beyond any. */
pb_reduction pb_extreme_place(pb_term_pool *terms, const pb_extreme *extreme, pb_term position,
                              pb_index length);

/* The same plan with one reduction in their place, of an i64 that holds an element and its
 * position; or NULL if those do not fit. */
const pb_plan *pb_pack_extreme(pb_schedule *schedule, const pb_plan *plan,
                               const pb_extreme *extreme);

#endif
