/* Folders. Every error names the path and the system's reason. */
#ifndef PB_PLATFORM_FOLDER_H
#define PB_PLATFORM_FOLDER_H

#include "base/vector.h"
#include "platform/file.h"

/* Makes a folder and any missing parents, with these permissions less the user's umask. */
pb_error *pb_folder_make(const char *path, unsigned mode);

/* Makes it for this user alone. It fails if others can write to one that exists. */
pb_error *pb_folder_make_private(const char *path);

bool pb_folder_is_writable(const char *path);

typedef struct pb_folder_entry {
    const char *name, *path;
    pb_file_status status; /* of a link itself */
} pb_folder_entry;

typedef PB_VECTOR(pb_folder_entry) pb_folder_listing;

/* The entries whose names match a pattern, in no order. None if the folder cannot be read. */
pb_folder_listing pb_folder_list(pb_arena *arena, const char *path, const char *pattern);

/* Removes a folder with all that is in it, even while others add to that. Links are never followed.
 * A signal handler may call it. */
void pb_folder_remove(const char *path);

/* $TMPDIR, or /tmp. */
const char *pb_temporary_root(void);

/* A new folder there that only this user can enter, and that is removed with the arena. The first
 * call in a process also removes those that killed processes left more than a day ago. */
const char *pb_temporary_folder(pb_arena *arena);

#endif
