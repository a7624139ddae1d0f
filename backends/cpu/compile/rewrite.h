/* Making new plans out of a plan. */
#ifndef PB_CPU_COMPILE_REWRITE_H
#define PB_CPU_COMPILE_REWRITE_H

#include "schedule/schedule.h"

/* Axes whose variables the plan does not have, skipping `taken` more such variables. Those of
 * extent 1 are dropped. */
pb_axes pb_cpu_fresh_axes(pb_schedule *schedule, const pb_plan *plan, const pb_tuple *extents,
                          int32_t taken);

/* Replaces the variables `from`, all at once. */
pb_store_vector pb_cpu_substitute_stores(pb_term_pool *terms, pb_store_vector stores,
                                         const pb_index *from, const pb_index *to, int32_t count);

/* Puts values[k] in the place of each given value k. */
pb_term pb_cpu_replace_given(pb_term_pool *terms, pb_term term, const pb_term *values);
pb_store_vector pb_cpu_replace_given_in(pb_term_pool *terms, pb_store_vector stores,
                                        const pb_term *values);

#endif
