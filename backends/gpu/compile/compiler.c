#include "gpu/compile/compiler.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

void *pb_gpu_open_beside(const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    char other[PATH_MAX];
    snprintf(other, sizeof other, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
    return dlopen(other, RTLD_NOW | RTLD_LOCAL);
}

pb_gpu_stamp pb_gpu_stamp_of(const char *path) {
    struct stat file = {0};
    (void)stat(path, &file);
    pb_gpu_stamp stamp;
    snprintf(stamp.text, sizeof stamp.text, "size %lld time %lld", (long long)file.st_size,
             (long long)file.st_mtime);
    return stamp;
}

pb_buffer pb_gpu_fetch_result(void *program, int (*get_size)(void *, size_t *),
                              int (*get)(void *, char *)) {
    pb_buffer result = {0};
    if (get_size(program, &result.size) == 0) {
        result.data = calloc(result.size + 1, 1);
    }
    if (result.data && result.size > 0 && get(program, result.data) != 0) {
        free(result.data);
        result.data = NULL;
    }
    return result;
}
