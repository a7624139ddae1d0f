/* What a program's callers see of it. */
#ifndef PB_COMPILE_INTERFACE_H
#define PB_COMPILE_INTERFACE_H

#include "compile/compilation.h"

/* Gives the program the graph's symbols, entry points and variables. */
void pb_declare_interface(pb_compilation *compilation, const pb_graph *graph);

#endif
