/* Turns elements of the graph's values into the terms of one kernel. */
#ifndef PB_FUSE_LOWERING_H
#define PB_FUSE_LOWERING_H

#include "fuse/fusion.h"

typedef struct pb_element {
    pb_value value;
    pb_tuple point;
} pb_element;

/* Start one as `pb_lowering lowering = {fusion, group}`. */
typedef struct pb_lowering {
    pb_fusion *fusion;
    const pb_group *group;
    pb_index fast_variable; /* the axis that the kernel's tensors run along; may be none */
    /* If set, it is asked first, and gives an element or PB_NO_TERM. */
    pb_term (*supply)(struct pb_lowering *lowering, pb_value value, const pb_tuple *point);
    pb_map known;
    PB_VECTOR(pb_element) elements; /* that the kernel computes at run time, views included */
} pb_lowering;

/* The element at `point`, in the type that arithmetic on it is done in. */
pb_term pb_lower(pb_lowering *lowering, pb_value value, const pb_tuple *point);

/* A contraction's operand, in `type`. */
pb_operand pb_lower_operand(pb_lowering *lowering, pb_value contraction, int32_t side, pb_type type,
                            const pb_tuple *point);

/* Says that the skeleton provides this element as given value `number`. */
void pb_lower_as_given(pb_lowering *lowering, pb_value value, int32_t number);

/* The element of the data that a gather reads, or a scatter writes, for this point of its result or
 * its updates. `not_empty` receives the guard under which there is one. */
pb_tuple pb_lower_indices(pb_lowering *lowering, const pb_node *node, const pb_tuple *point,
                          pb_guard *not_empty);

#endif
