/* The primitives of linear algebra: what graph.h says of PB_NODE_FACTOR and PB_NODE_SOLVE. */
#ifndef PB_GRAPH_FACTOR_H
#define PB_GRAPH_FACTOR_H

#include "graph/primitives.h"

/* The columns that follow the factors of PB_LU. */
typedef enum pb_lu_column {
    PB_LU_PERMUTATION, /* which row of the matrix each row of L U is */
    PB_LU_PIVOTS,      /* which row was swapped with each, when it became the pivot's */
    PB_LU_COLUMN_COUNT
} pb_lu_column;

extern const char *const pb_factorization_names[PB_FACTORIZATION_COUNT];

pb_value pb_node_factor(pb_graph *graph, pb_factorization factorization, pb_value matrices);
pb_value pb_node_solve(pb_graph *graph, pb_value lower, pb_value b);

/* ---- Private to src/graph ---- */

void pb_complete_factor(const pb_graph *graph, pb_node *node);
void pb_complete_solve(const pb_graph *graph, pb_node *node);
void pb_compute_factor(const pb_computation *work);
void pb_compute_solve(const pb_computation *work);

#endif
