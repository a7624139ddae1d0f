#include "gpu/run/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *pb_library_override(const char *variable) {
    const char *path = secure_getenv(variable);
    return path && *path ? path : NULL;
}

static void *open_any(const char *root, const char *folder, const char *const *names, int flags) {
    void *library = NULL;
    for (; !library && *names; names++) {
        char path[PATH_MAX];
        int length = snprintf(path, sizeof path, "%s%s%s", root, folder, *names);
        library = length < (int)sizeof path ? dlopen(path, RTLD_NOW | RTLD_LOCAL | flags) : NULL;
    }
    return library;
}

void *pb_library_search(const char *const *names, const char *const *roots) {
    void *library = open_any("", "", names, RTLD_NOLOAD);
    library = library ? library : open_any("", "", names, 0);
    for (; !library && *roots; roots++) {
        const char *root = **roots == '/' ? *roots : pb_library_override(*roots);
        library = root ? open_any(root, "/lib64/", names, 0) : NULL;
        library = root && !library ? open_any(root, "/lib/", names, 0) : library;
    }
    return library;
}

const char *pb_library_bind(void *library, const pb_library_symbol *symbols, int32_t count,
                            void *functions) {
    for (int32_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address && !symbols[i].is_optional) {
            return symbols[i].name;
        }
        memcpy((char *)functions + symbols[i].offset, &address, sizeof address);
    }
    return NULL;
}
