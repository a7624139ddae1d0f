/* The compiler's pipeline. */
#ifndef PB_COMPILE_COMPILE_H
#define PB_COMPILE_COMPILE_H

#include "compile/compilation.h"

/* Compiles a graph into compilation->program. The arena holds a reference to that, which clearing
 * the field takes over. Unless the compilation is the outermost, the graph is taken as it stands,
 * and must use compilation->indices. */
void pb_compile_for(pb_compilation *compilation, const pb_graph *graph, pb_target_vector targets);

#endif
