/* Files. Every error names the path and the system's reason. */
#ifndef PB_PLATFORM_FILE_H
#define PB_PLATFORM_FILE_H

#include <linux/limits.h>

#include "base/arena.h"

/* The error for a file that cannot be opened. A path that is too long, as a file's contents given
 * in its place are, is cut. */
pb_error *pb_file_opening_error(int number, const char *path);

/* The contents, with a terminator after them. The caller frees `contents->data` with free. */
pb_error *pb_file_read(const char *path, pb_buffer *contents);

/* The same for the rest of an open file, which errors call `name`. */
pb_error *pb_descriptor_read(int descriptor, const char *name, pb_buffer *contents);

/* A copy of the contents, which the arena owns. */
pb_bytes pb_file_copy(pb_arena *arena, const char *path);

/* The contents, mapped read-only until the arena is released. If the file is cut meanwhile, reading
 * them kills the process, so this is only for a caller who has asked for it. */
pb_bytes pb_file_map(pb_arena *arena, const char *path);

/* Where writing lands, once links are followed. */
typedef struct pb_file_place {
    char path[PATH_MAX];
    char folder[PATH_MAX];
} pb_file_place;

/* Fails if `path` cannot be written, or is write-protected. It changes nothing. */
pb_error *pb_file_find_writable(const char *path, pb_file_place *place);

/* Writes the pieces, in order, to a new file that then takes the place of `path`. After a failure
 * or a kill, an existing file is whole. `durable` also guards against a power cut, slowly. A path
 * that the user has a say in goes through file_set.h first. */
pb_error *pb_file_replace(const char *path, const pb_bytes *pieces, size_t count, bool durable);

/* Whether pb_file_replace, if it were killed, could have left a file of this name. */
bool pb_file_is_temporary(const char *name);

/* Makes a folder and any missing parents, with these permissions. */
pb_error *pb_folder_make(const char *path, unsigned mode);

/* A file that lives in memory, open at its start. It is closed on exec, and is never one of the
 * three standard descriptors. `name` is only a label. */
pb_error *pb_memory_file_make(const char *name, pb_bytes contents, int *descriptor);

/* "folder/name", from malloc. NULL when memory has run out. */
char *pb_path_join(const char *folder, const char *name);

#endif
