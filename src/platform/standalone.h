/* What only a program that owns its process may do: the command, but never the library. */
#ifndef PB_PLATFORM_STANDALONE_H
#define PB_PLATFORM_STANDALONE_H

#include "base/arena.h"

bool pb_standard_error_is_terminal(void);

/* Points TMPDIR to a folder that is removed with the arena, or when a signal ends the process. That
 * takes along whatever the library and the compilers that it runs have put there. */
void pb_confine_temporary_files(pb_arena *arena);

#endif
