/* Turning an entry point's drafts into a routine of the program. */
#ifndef PB_COMPILE_ROUTINE_H
#define PB_COMPILE_ROUTINE_H

#include "codegen/generate.h"
#include "compile/compilation.h"
#include "memory/memory.h"

/* What each draft reads and writes, for planning memory. */
pb_memory_steps pb_memory_steps_of(const pb_schedule *schedule, pb_drafts drafts);

/* Adds the routine to the target's code. Every storage becomes an address. */
void pb_assemble_routine(pb_compilation *compilation, pb_target_build *build, pb_schedule *schedule,
                         pb_drafts drafts, const pb_memory_plan *memory);

#endif
