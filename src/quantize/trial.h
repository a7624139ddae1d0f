/* Compiling and running parts of a graph on this machine's CPU, while it is being quantised. */
#ifndef PB_QUANTIZE_TRIAL_H
#define PB_QUANTIZE_TRIAL_H

#include "base/options.h"
#include "graph/graph.h"

typedef struct pb_trial pb_trial;

/* How many whole samples the options have for the first entry point. Fails for any that is wrong.
 */
int32_t pb_count_samples(const pb_graph *graph, const pb_options *options);

/* For a layer whose input is not finite. */
_Noreturn void pb_refuse_sample(pb_arena *arena, const char *layer);

/* The first entry point, with `values` as its outputs. The graph's arena ends it, unless
 * pb_trial_end has. */
pb_trial *pb_trial_start(const pb_graph *graph, const pb_options *options, pb_value_vector values);
void pb_trial_end(pb_trial *trial);

/* The values' elements for one sample, in `arena`. */
const pb_buffer *pb_trial_run(pb_trial *trial, pb_arena *arena, int32_t sample);

/* Computes constants one at a time, so that neither they nor a copy of the weights that they are
 * made from are ever all in memory. The graph's arena ends it. */
typedef struct pb_constant_reader pb_constant_reader;
pb_constant_reader *pb_constant_reader_start(const pb_graph *graph, const pb_options *options,
                                             pb_value_vector constants);

/* The elements of constants[number]: a weight's own, or else new ones. Either take up memory until
 * `arena` is released. */
const void *pb_read_constant(const pb_constant_reader *reader, pb_arena *arena, int32_t number);

#endif
