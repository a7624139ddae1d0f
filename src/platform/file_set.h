/* The files that one piece of work reads and writes. Each output is checked against the set before
 * the work starts, so that it never replaces an input or another output, however it is spelled. */
#ifndef PB_PLATFORM_FILE_SET_H
#define PB_PLATFORM_FILE_SET_H

#include "base/vector.h"

/* An input is known by its inode, and as inodes are used again, by its size and time too. An output
 * need not exist yet, so it is known by its folder's inode and its name there. */
typedef struct pb_file_identity {
    uint64_t device, inode;
    int64_t size, seconds, nanoseconds;
    const char *name; /* "" for an input */
} pb_file_identity;

typedef struct pb_file_use {
    const char *path; /* as the user gave it */
    const char *role; /* for messages: "the model". It is not copied */
    pb_file_identity identity;
} pb_file_use;

typedef PB_VECTOR(pb_file_use) pb_file_set;

/* Pipes and devices are left out, since writing cannot replace them. */
void pb_file_set_add_input(pb_arena *arena, pb_file_set *files, const char *path, const char *role);

/* Fails unless `path` can be written, and is none of the files. */
void pb_file_set_check_output(pb_arena *arena, pb_file_set files, const char *path);

/* The same, and adds it. */
void pb_file_set_add_output(pb_arena *arena, pb_file_set *files, const char *path,
                            const char *role);

/* The same for a file whose name pb chooses, in a folder where the user may keep others. One that
 * exists must start with `signature`, as those do that pb wrote. */
void pb_file_set_add_generated(pb_arena *arena, pb_file_set *files, const char *path,
                               const char *role, const char *signature);

/* A copy that `arena` owns. */
pb_file_set pb_file_set_copy(pb_arena *arena, pb_file_set files);

#endif
