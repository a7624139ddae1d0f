/* The Fourier primitive: what graph.h says of PB_NODE_FOURIER, in code. */
#ifndef PB_GRAPH_FOURIER_H
#define PB_GRAPH_FOURIER_H

#include "graph/primitives.h"

/* Two values of one type and shape. An imaginary part of PB_NONE stands for zeros. */
typedef struct pb_complex {
    pb_value real, imaginary;
} pb_complex;

/* Both parts of a transform along the last axis; or the one, of a real result. Only
 * PB_FOURIER_TO_REAL reads `length`. */
pb_complex pb_node_fourier(pb_graph *graph, pb_fourier_form form, pb_complex z, pb_index length);

/* The same with only the first `count` results. Both sizes are static. */
pb_complex pb_node_fourier_start(pb_graph *graph, pb_fourier_form form, pb_complex z,
                                 pb_index length, pb_index count);

/* A node's operands, and the number of terms in each of its sums. */
pb_complex pb_fourier_operand(const pb_node *node);
pb_index pb_fourier_length(const pb_graph *graph, const pb_node *node);

/* The part of the same transform that comes before this one in the graph, or PB_NONE. */
pb_value pb_fourier_earlier_part(const pb_graph *graph, pb_value value);

/* How many elements of a real signal's spectrum decide the rest. */
pb_index pb_fourier_bins(pb_index_pool *indices, pb_index length);

/* How many results a transform has in all. */
pb_index pb_fourier_results(pb_index_pool *indices, pb_fourier_form form, pb_index length);

/* The sign of the exponent. */
static inline int32_t pb_fourier_sign(pb_fourier_form form) {
    return form == PB_FOURIER_INVERSE || form == PB_FOURIER_TO_REAL ? 1 : -1;
}

extern const char *const pb_fourier_form_names[PB_FOURIER_FORM_COUNT];

typedef struct pb_complex_number {
    double real, imaginary;
} pb_complex_number;

/* exp(2 pi i * turns / period). It is exact at every quarter of a turn. */
pb_complex_number pb_root_of_unity(int64_t turns, int64_t period);

/* ---- Private to src/graph ---- */

void pb_complete_fourier(const pb_graph *graph, pb_node *node);
void pb_compute_fourier(const pb_computation *work);

#endif
