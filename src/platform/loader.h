/* Loading a shared object that is in memory. It needs /proc, but no writable folder. */
#ifndef PB_PLATFORM_LOADER_H
#define PB_PLATFORM_LOADER_H

#include "base/arena.h"

/* Gives a handle for dlsym, which lasts until the arena is released. No descriptor stays open. */
void *pb_load_shared_object(pb_arena *arena, pb_bytes code);

#endif
