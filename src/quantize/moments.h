/* Error compensation, as in GPTQ.
 *
 * A row's errors e change its result by e x, whose mean square is e H e' for the inputs' second
 * moments H. With H = R' R and R upper triangular, that is the sum over i of (R[i] e')^2. Rounding
 * from the last weight to the first, each can so make one term as small as its own step allows. */
#ifndef PB_QUANTIZE_MOMENTS_H
#define PB_QUANTIZE_MOMENTS_H

#include "base/options.h"
#include "quantize/matrix.h"

/* Only inputs in the same block of neighbours are taken to be correlated. Within each, they are in
 * ascending order of size, so that the weights of the largest have all others to make up for them.
 */
typedef struct pb_moments {
    int64_t block;
    float *input_sizes; /* [length]: each one's mean square, over that of a typical one */
    int32_t *order;     /* [blocks][block]: places in the block */
    float *feedback;    /* [blocks][block][block]: R[i][j] / R[i][i], for j > i */
} pb_moments;

/* Runs the options' samples, and gives moments, in `arena`, to the matrices that gain by them. */
void pb_measure_moments(pb_arena *arena, pb_graph *graph, const pb_options *options,
                        pb_weight_matrix_vector matrices, int32_t threads);

#endif
