/* Compares gradients with finite differences, on the reference interpreter. */
#ifndef PB_TESTS_OPS_SLOPES_H
#define PB_TESTS_OPS_SLOPES_H

#include "ops/cases.h"

/* Of a weighted sum of the graph's outputs, for each of its f64 inputs. It adds to the graph, and
 * disturbs `inputs` for a while. False if all the gradients are 0.
 *
 * With PB_GRADIENT_TARGET set, or else for a sample of calls on the CPU, the gradients are also
 * compiled and checked. */
bool check_slopes(pb_arena *arena, pb_graph *graph, const pb_buffer *inputs);

#endif
