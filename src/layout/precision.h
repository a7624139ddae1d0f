/* The types in which values are stored and multiplied, under the target's precision. */
#ifndef PB_LAYOUT_PRECISION_H
#define PB_LAYOUT_PRECISION_H

#include "layout/compute_time.h"

/* By value. */
pb_type *pb_choose_storage_types(const pb_graph *graph, const pb_compute_time *compute_times,
                                 const pb_target *target);

/* The type in which a contraction multiplies one of its operands. */
pb_type pb_operand_type(const pb_graph *graph, const pb_target *target, const pb_node *contraction,
                        int32_t side);

#endif
