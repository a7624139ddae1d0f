/* Bounds that data puts on the keys which a query sees, as its sequence's length does in a batch of
 * mixed lengths. A plan's `visible` has those that positions alone decide. */
#ifndef PB_SELECT_KEY_BOUNDS_H
#define PB_SELECT_KEY_BOUNDS_H

#include "plan/plan.h"

/* Unless the condition, which needs no product, has this outcome, the score is minus infinity. */
typedef struct pb_key_mask {
    pb_term condition;
    bool outcome;
} pb_key_mask;

typedef PB_VECTOR(pb_key_mask) pb_key_mask_vector;

pb_key_mask_vector pb_list_key_masks(pb_term_pool *terms, const pb_plan *plan);

/* i64 terms of an attention's batch and rows, between 0 and its number of keys. Outside
 * [first, end) the plan's score is minus infinity. */
typedef struct pb_key_bounds {
    pb_term first, end;
} pb_key_bounds;

/* Narrows bounds by the masks in the plan's score. False if there is none to go by. */
bool pb_bound_keys_by_data(pb_term_pool *terms, const pb_plan *plan, pb_key_bounds *bounds);

#endif
