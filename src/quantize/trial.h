/* Compiling and running parts of a graph on this machine's CPU, while it is being quantised. */
#ifndef PB_QUANTIZE_TRIAL_H
#define PB_QUANTIZE_TRIAL_H

#include "base/options.h"
#include "graph/graph.h"

typedef struct pb_trial pb_trial;

/* How many whole samples the options have for the first entry point. Fails for any that is wrong.
 */
int32_t pb_count_samples(const pb_graph *graph, const pb_options *options);

/* The first entry point, with `values` as its outputs. If they are all constants it has no inputs.
 * The graph's arena ends it, unless pb_trial_end has. */
pb_trial *pb_trial_start(const pb_graph *graph, const pb_options *options, pb_value_vector values,
                         bool are_constants);
void pb_trial_end(pb_trial *trial);

/* The values' elements for one sample, in `arena`. */
const pb_buffer *pb_trial_run(pb_trial *trial, pb_arena *arena, int32_t sample);

#endif
