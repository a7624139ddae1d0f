/* What pb_compile_library gathers while it compiles, and then writes. */
#ifndef PB_COMPILE_LIBRARY_H
#define PB_COMPILE_LIBRARY_H

#include "codegen/backend.h"
#include "codegen/launch.h"

#define PB_IDENTIFIER_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

typedef struct pb_library_member {
    const char *symbol; /* the one that it defines */
    pb_bytes object;
} pb_library_member;

typedef struct pb_library {
    pb_arena *arena;
    const char *path, *name;
    const pb_target *target;              /* the first for a CPU, if any */
    PB_VECTOR(pb_library_member) members; /* each CPU target's kernels, in the program's order */
} pb_library;

/* NAME, from a path that must end in libNAME.a. */
const char *pb_library_name(pb_arena *arena, const char *path);

/* Gives a CPU kernel a symbol that is the library's own, and adds a member that lacks its object.
 */
void pb_library_rename(pb_library *library, const pb_target *target, pb_kernel_source *kernel);

/* Writes the archive, and the header beside it. */
void pb_library_write(pb_library *library, const pb_program *program, const pb_options *options);

const char *pb_library_header(pb_arena *arena, const char *name, const pb_program *program);

#endif
