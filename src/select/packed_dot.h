/* Instructions for narrow formats take words that hold several neighbours along the sum. Seen as
 * one of words, such a contraction suits the ordinary skeletons: only their instruction changes. */
#ifndef PB_SELECT_PACKED_DOT_H
#define PB_SELECT_PACKED_DOT_H

#include "plan/schedule.h"

typedef struct pb_packed_dot {
    const pb_plan *plan;
    PB_VECTOR(const pb_plan *) copies; /* maps that must run first, for operands that lie badly */
} pb_packed_dot;

/* The same contraction with operands of the types `words`, and each one's `format` set. Both hold
 * equally many elements, or half of one. `plan` is NULL if the sum is no whole number of words. */
pb_packed_dot pb_plan_packed_dot(pb_schedule *schedule, const pb_plan *plan,
                                 const pb_type words[2]);

/* The same contraction, after a map that copies one operand so that it lies along the sum. */
pb_packed_dot pb_plan_with_copy(pb_schedule *schedule, const pb_plan *plan, int32_t side);

/* That of an operand which is not yet words. */
pb_number_format pb_operand_format(const pb_term_pool *terms, const pb_operand *operand);

#endif
