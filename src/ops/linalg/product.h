/* Contractions, for the ops that are built on them. Each gives a result of `type`. */
#ifndef PB_OPS_LINALG_PRODUCT_H
#define PB_OPS_LINALG_PRODUCT_H

#include "ops/call.h"

/* An Einstein sum of two operands, with a character for each axis: a "ij", b "jk", result "ik". A
 * label that the result lacks is summed over. An axis of size 1 broadcasts. */
pb_value pb_sum_products(pb_graph *graph, pb_value a, const char *a_labels, pb_value b,
                         const char *b_labels, const char *result_labels, pb_type type);

/* The op matmul. */
pb_value pb_matrix_product(pb_graph *graph, pb_value a, pb_value b, pb_type type);

/* The op conv without its bias, under the attributes of `call`. */
pb_value pb_convolve(pb_graph *graph, const pb_call *call, pb_value x, pb_value w, pb_type type);

/* y[N, C, ...] plus input `position`, a vector of C, unless that is left out. */
pb_value pb_add_channel_bias(pb_graph *graph, const pb_call *call, pb_value y, int32_t position,
                             pb_allowed_types types);

#endif
