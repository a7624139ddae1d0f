/* What grouping and planning need to know of sorts. */
#ifndef PB_FUSE_SORT_H
#define PB_FUSE_SORT_H

#include "fuse/lowering.h"

/* Whether `other` is a sort that differs from `sort` at most in giving keys or positions. */
bool pb_is_same_sort(const pb_node *other, const pb_node *sort);

/* Sets a sort group's space and input point, and gives the point of its results. */
pb_tuple pb_span_sort(const pb_fusion_input *input, pb_group *group);

/* Fills in all of a sort group's plan but its axes and its stores. */
void pb_plan_sort(pb_lowering *lowering, pb_plan *plan);

/* The same for the suppression of sorted boxes. */
void pb_plan_suppression(pb_lowering *lowering, pb_plan *plan);

#endif
