/* The passes that are the same for every target. */
#ifndef PB_COMPILE_RUN_PASSES_H
#define PB_COMPILE_RUN_PASSES_H

#include "compile/compilation.h"

/* The result uses compilation->indices. */
const pb_graph *pb_run_passes(pb_compilation *compilation, const pb_graph *input);

#endif
