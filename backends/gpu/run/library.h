/* Opening a vendor's shared library. It stays open for the life of the process. */
#ifndef PB_GPU_RUN_LIBRARY_H
#define PB_GPU_RUN_LIBRARY_H

#include <stdbool.h>

#include "base/error.h"

/* A function of the library, and the offset of its pointer in a struct of them. */
typedef struct pb_library_symbol {
    const char *name;
    size_t offset;
    bool is_optional; /* old versions lack it, and then its pointer is NULL */
} pb_library_symbol;

/* The library that an environment variable names, or NULL. A privileged process ignores it. */
const char *pb_library_override(const char *variable);

/* Opens the first of `names` that the process has loaded, else that the loader finds, else that is
 * in the lib64 or lib of one of `roots`, else gives NULL. A root is a folder, or the environment
 * variable that names one. Both lists end with NULL. */
void *pb_library_search(const char *const *names, const char *const *roots);

/* Fills in `functions`. Gives the name of a required symbol that is missing, or NULL. */
const char *pb_library_bind(void *library, const pb_library_symbol *symbols, int32_t count,
                            void *functions);

#endif
