/* How an operand of a contraction or of attention is read. Every back end's rules and emitters
 * start from this one analysis. */
#ifndef PB_SELECT_OPERAND_H
#define PB_SELECT_OPERAND_H

#include "plan/schedule.h"

typedef enum pb_matrix_kind {
    PB_MATRIX_STRIDED,     /* loaded, at an address that does not depend on data */
    PB_MATRIX_DEQUANTIZED, /* computed from the codes of its `dequantization` */
    PB_MATRIX_COMPUTED,    /* by any other term, such as a gather */
} pb_matrix_kind;

/* An operand, as a batch of matrices. It points into its plan. */
typedef struct pb_matrix {
    const pb_plan *plan;
    const pb_operand *operand;
    int32_t number; /* of the operand, in the plan */
    pb_type type;
    pb_axes batch;             /* those of the plan's batch axes that it differs along */
    const pb_axes *free, *sum; /* the axes that the product keeps, and those that it sums over */

    pb_matrix_kind kind;
    bool is_weights;  /* so it can be packed in any layout when compiling */
    bool is_windowed; /* a convolution's input: its sum has taps as well as channels */

    /* Of a strided one. Its sum is `segments` and then `run`: as many of the last axes as are
     * contiguous in memory, and on which the guard does not depend. Any other has no run. */
    pb_access access;
    pb_axes segments, run;
} pb_matrix;

pb_matrix pb_matrix_of(pb_schedule *schedule, const pb_plan *plan, int32_t number);

/* Whether it is strided, and made of whole, aligned vectors of `lanes` along the last of `axes`. */
bool pb_matrix_has_vectors(pb_index_pool *indices, const pb_matrix *matrix, const pb_axes *axes,
                           int64_t lanes);

/* Whether it is strided, and depends on a free variable and a tap only through their sum. */
bool pb_matrix_slides(pb_index_pool *indices, const pb_matrix *matrix, pb_index place,
                      pb_index tap);

/* A contraction as a reduction of products, for one that is too thin for tiles. The plan's rows or
 * its columns come innermost. */
const pb_plan *pb_contraction_as_reduction(pb_schedule *schedule, const pb_plan *plan,
                                           bool rows_are_innermost);

#endif
