/* Reading the options that say what to compile for. */
#ifndef PB_COMPILE_TARGETS_H
#define PB_COMPILE_TARGETS_H

#include "compile/compilation.h"

pb_target_vector pb_targets_from_options(pb_arena *arena, const pb_options *options);

/* The option "keep", for graph->kept. A pattern that matches no layer is an error. */
const char *const *pb_kept_layers(pb_graph *graph, const pb_options *options);

#endif
