/* Loading code: vendors' shared libraries, which stay open for the life of the process, and kernels
 * from memory. A library is the system's handle. */
#ifndef PB_PLATFORM_LOADER_H
#define PB_PLATFORM_LOADER_H

#include "base/arena.h"

typedef struct pb_loader_symbol {
    const char *name;
    void *pointer;    /* to the function pointer that gets its address */
    bool is_optional; /* old versions lack it, and then that is NULL */
} pb_loader_symbol;

/* A library, and what to say if it is not there. Each list ends with NULL, and `roots` may be
 * NULL. */
typedef struct pb_wanted_library {
    const char *title, *advice; /* "the NVIDIA driver", "install it" */
    const char *variable;       /* of the environment, which may give its path */
    const char *const *names;
    const char *const *roots; /* folders, or the variables that name them */
    const pb_loader_symbol *symbols;
} pb_wanted_library;

/* Opens the library that the variable names, if that is set. Else it opens the first of the names
 * that the process has loaded, that the system finds, or that is in a root's lib64 or lib. NULL if
 * there is none. */
void *pb_loader_search(const pb_wanted_library *wanted);

/* The same, and binds its symbols in order. It fails with PB_UNAVAILABLE, and the way out.
 * `library` may be NULL. */
pb_error *pb_loader_open(const pb_wanted_library *wanted, void **library);

/* Opens the library of this name in the folder of `path`, or gives NULL. */
void *pb_loader_open_beside(const char *path, const char *name);

/* Loads a shared object from memory, until the arena is released. It needs /proc, but no writable
 * folder, and no descriptor stays open. */
void *pb_loader_open_memory(pb_arena *arena, pb_bytes code);

/* Gives the name of the first required symbol that is missing, or NULL. */
const char *pb_loader_bind(void *library, const pb_loader_symbol *symbols);

/* A symbol's address, or NULL; and the path of the file that defines it, or "". */
void *pb_loader_address(void *library, const char *symbol);
const char *pb_loader_path(void *library, const char *symbol);

#endif
