/* Files. Every error names the path and the system's reason. */
#ifndef PB_BASE_FILE_H
#define PB_BASE_FILE_H

#include "base/arena.h"

/* The contents, with a terminator after them. The caller frees `contents->data` with free. */
pb_error *pb_file_read(const char *path, pb_buffer *contents);

/* The same for the rest of an open file, which errors call `name`. */
pb_error *pb_descriptor_read(int descriptor, const char *name, pb_buffer *contents);

/* A copy of the contents, which the arena owns. */
pb_bytes pb_file_copy(pb_arena *arena, const char *path);

/* The contents, mapped read-only until the arena is released. If the file is cut meanwhile, reading
 * them kills the process, so this is only for a caller who has asked for it. */
pb_bytes pb_file_map(pb_arena *arena, const char *path);

/* Writes the pieces, in order, to a new file that then takes the place of `path`. After a failure
 * or a kill, an existing file is whole. `durable` also guards against a power cut, slowly. */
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
