/* Storing an operand that a kernel cannot read as it is: one that is computed, or whose lines are
 * not aligned, or a window over either. */
#ifndef PB_SELECT_OPERAND_COPY_H
#define PB_SELECT_OPERAND_COPY_H

#include "select/operand.h"

typedef struct pb_operand_copy {
    const pb_plan *plan; /* the map that fills a new temporary */
    pb_term term;        /* the operand, as a load from that */
} pb_operand_copy;

/* The copy's lines run along the last of `along`, which is the matrix's sum or its free axes, and
 * start at multiples of `alignment` elements. Of a window it holds each element once, border
 * included. False if the operand is a window that would have to be written out tap by tap. */
bool pb_copy_operand(pb_schedule *schedule, const pb_matrix *matrix, const pb_axes *along,
                     int64_t alignment, pb_operand_copy *copy);

#endif
