/* A language model's step has many inputs, but its samples need only be token ids. */
#ifndef PB_QUANTIZE_PROMPTS_H
#define PB_QUANTIZE_PROMPTS_H

#include "base/options.h"
#include "graph/graph.h"

/* If the graph is such a step and all samples are of its tokens, gives options for reading, whose
 * samples are whole steps that read them as prompts. Otherwise gives `options`. */
const pb_options *pb_complete_prompts(const pb_graph *graph, const pb_options *options);

#endif
