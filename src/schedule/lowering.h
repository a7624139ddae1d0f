/* Turns elements of the graph's values into the terms of one kernel. */
#ifndef PB_SCHEDULE_LOWERING_H
#define PB_SCHEDULE_LOWERING_H

#include "schedule/fusion.h"

/* Start one as `pb_lowering lowering = {fusion, group}`. */
typedef struct pb_lowering {
    pb_fusion *fusion;
    const pb_group *group;
    pb_index fast_variable; /* the axis that the kernel's tensors run along; may be none */
    pb_map known;
    pb_value_vector computed; /* the values that the kernel does work for */
} pb_lowering;

/* The element at `point`, in the type that arithmetic on it is done in. */
pb_term pb_lower(pb_lowering *lowering, pb_value value, const pb_tuple *point);

/* A contraction's operand, in the type that it is multiplied in. */
pb_operand pb_lower_operand(pb_lowering *lowering, pb_value value, const pb_tuple *point);

/* Says that the skeleton provides this element as given value `number`. */
void pb_lower_as_given(pb_lowering *lowering, pb_value value, int32_t number);

/* The element of the data that a gather reads, or a scatter writes, for this point of its result or
 * its updates. `not_empty` receives the guard under which there is one. */
pb_tuple pb_lower_indices(pb_lowering *lowering, const pb_node *node, const pb_tuple *point,
                          pb_guard *not_empty);

#endif
