/* Laying an operand out in the order in which a kernel reads it. Weights are packed once, when
 * compiling, and anything else by a launch of its own. */
#ifndef PB_SELECT_PACKING_H
#define PB_SELECT_PACKING_H

#include "select/operand.h"
#include "select/select.h"

/* A position in some of the plan's axes is written in digits, and each digit is an axis of the
 * packed tensor. So [panel, depth, column] has two digits of the columns, with one of the sum
 * between. */
typedef struct pb_digit {
    const pb_axes *of;
    pb_index extent;
    int32_t axis; /* of the packed tensor, which is row-major */
} pb_digit;

/* Digits of the same axes share one pointer, and the most significant comes first. Together the
 * axes must be all that the operand differs along. Elements past their ends are zero. */
typedef struct pb_packing {
    int32_t count;
    pb_digit digits[PB_MAX_RANK];
} pb_packing;

pb_tuple pb_packing_shape(const pb_packing *packing);

/* The type that an operand is packed in: its own, or that of the weights which it only widens. */
pb_type pb_packed_type(const pb_schedule *schedule, const pb_matrix *matrix);

/* The constant that holds weights in this packing. */
pb_storage pb_pack_weights(pb_schedule *schedule, const pb_matrix *matrix,
                           const pb_packing *packing);

/* Adds the launch that packs any operand into a temporary, and gives that. */
pb_storage pb_select_copy(pb_selection *selection, const pb_matrix *matrix,
                          const pb_packing *packing);

/* Weights as an ordinary operand, which loads them from this packing. */
pb_operand pb_packed_operand(pb_schedule *schedule, const pb_matrix *matrix,
                             const pb_packing *packing);

/* Adds the launch that copies an operand so that it runs along its sum, and gives its new term. */
pb_term pb_select_copy_along_sum(pb_selection *selection, const pb_matrix *matrix);

#endif
