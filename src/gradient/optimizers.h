/* One step of training, as assignments to variables. */
#ifndef PB_GRADIENT_OPTIMIZERS_H
#define PB_GRADIENT_OPTIMIZERS_H

#include "base/options.h"
#include "graph/graph.h"

/* `rate` is a float scalar, and there is at least one variable. */
void pb_descend(pb_graph *graph, pb_value_vector variables, const pb_value *gradients,
                pb_value rate, const pb_options *options);

#endif
