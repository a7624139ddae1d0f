/* The option "output": which of a model's values become its outputs. */
#ifndef PB_IMPORT_CHOSEN_OUTPUTS_H
#define PB_IMPORT_CHOSEN_OUTPUTS_H

#include "base/options.h"
#include "import/onnx/proto/model.h"

/* Replaces the graph's outputs, if the option is set, and drops the nodes that they do not need. */
void pb_choose_outputs(pb_arena *arena, pb_onnx_graph *graph, const pb_options *options);

#endif
