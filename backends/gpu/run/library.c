#include "gpu/run/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

const char *pb_library_override(const char *variable) {
    const char *path = secure_getenv(variable);
    return path && *path ? path : NULL;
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
