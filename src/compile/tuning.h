/* The option "tune": timing each plan's best few candidates on the device, and remembering the
 * winners in the kernel cache. */
#ifndef PB_COMPILE_TUNING_H
#define PB_COMPILE_TUNING_H

#include "compile/compilation.h"

/* Gives each target its `tuning`, if the option is set. Every target's device must be present. */
void pb_tune(pb_compilation *compilation, const pb_graph *graph, pb_target_vector targets);

#endif
