/* What the files of this folder share, and nothing outside it uses. */
#ifndef PB_PLATFORM_DESCRIPTOR_H
#define PB_PLATFORM_DESCRIPTOR_H

#include <limits.h>
#include <sys/stat.h>

#include "platform/file.h"

pb_file_status pb_file_status_from(const struct stat *found);

/* Has the descriptor closed with the arena, and returns it. */
int pb_adopt_descriptor(pb_arena *arena, int descriptor);

/* Opens a file for reading, until the arena is released. */
int pb_descriptor_open(pb_arena *arena, const char *path);

/* The rest of an open file, terminated, in the arena. Errors call it `name`. */
pb_bytes pb_descriptor_copy(pb_arena *arena, int descriptor, const char *name);

/* A file that lives in memory until the arena is released, open at its start. It is closed on exec,
 * and is never one of the three standard descriptors. `name` is only a label. */
int pb_memory_file(pb_arena *arena, const char *name, pb_bytes contents);

/* Where writing lands, once links are followed. */
typedef struct pb_file_place {
    char path[PATH_MAX];
    char folder[PATH_MAX];
} pb_file_place;

/* Fails if `path` cannot be written, or is write-protected. It changes nothing. */
pb_error *pb_file_find_writable(const char *path, pb_file_place *place);

#endif
