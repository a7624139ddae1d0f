/* From a target's kernel sources to the program's modules. */
#ifndef PB_COMPILE_MACHINE_CODE_H
#define PB_COMPILE_MACHINE_CODE_H

#include "compile/compilation.h"

/* Compiles build->emitted's kernels, and adds them to build->code. */
void pb_build_machine_code(pb_compilation *compilation, pb_target_build *build);

#endif
