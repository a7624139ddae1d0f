/* Files. Every error names the path and the system's reason. */
#ifndef PB_PLATFORM_FILE_H
#define PB_PLATFORM_FILE_H

#include "base/vector.h"

/* All is 0 where there is no file. */
typedef struct pb_file_status {
    bool exists;
    bool is_stream; /* a pipe or a terminal, which can be read only once */
    bool is_folder;
    bool is_own; /* this user's */
    int64_t size;
    double modified; /* in seconds, as `time` counts them */
} pb_file_status;

pb_file_status pb_file_status_of(const char *path);

/* Sets the time of the last change to now, if it can. */
void pb_file_touch(const char *path);

/* The absolute path with no links in it, from malloc. NULL if there is no file, as errno says. */
char *pb_file_resolve(const char *path);

/* The error for a file that cannot be opened. A path that is too long, as a file's contents given
 * in its place are, is cut. */
pb_error *pb_file_opening_error(int number, const char *path);

/* The contents, with a terminator after them. The caller frees `contents->data` with free. */
pb_error *pb_file_read(const char *path, pb_buffer *contents);

/* The same, but the arena owns them. */
pb_bytes pb_file_copy(pb_arena *arena, const char *path);

typedef PB_VECTOR(pb_bytes) pb_mappings;

/* The contents, mapped read-only until the arena is released. If the file is cut meanwhile, reading
 * them kills the process, so this is only for a caller who has asked for it. What cannot be mapped
 * is copied, and only the rest joins `mappings`, which may be NULL. */
pb_bytes pb_file_map(pb_arena *arena, const char *path, pb_mappings *mappings);

/* If the bytes lie in one of the mappings, they take up no memory until they are read again. */
void pb_file_drop_pages(pb_mappings mappings, pb_bytes part);

/* Writes the pieces, in order, to a new file that then takes the place of `path`. After a failure
 * or a kill, an existing file is whole. `durable` also guards against a power cut, slowly. A path
 * that the user has a say in goes through file_set.h first. */
pb_error *pb_file_replace(const char *path, const pb_bytes *pieces, size_t count, bool durable);

/* Writes the pieces to a device or a pipe. Only the command writes to pipes, since they can block
 * and raise SIGPIPE. */
pb_error *pb_file_write_stream(const char *path, const pb_bytes *pieces, size_t count);

/* Whether pb_file_replace, if it were killed, could have left a file of this name. */
bool pb_file_is_temporary(const char *name);

#endif
