/* The code is written to a file in memory, which dlopen reaches through /proc. The path outlives
 * the descriptors in it, as the library's name, and that decides its form:
 *
 *     /proc/PID/task/TID/fd/FOLDER/././//./FILE
 *
 * - It avoids "self", by which a debugger would open a descriptor of its own, and names the calling
 *   thread, since the process's own entry has no descriptors once the main thread has exited.
 * - FOLDER is a descriptor of that same folder. So when the numbers have been reused, a debugger
 *   that attaches finds no file, and does not read from one of the host's pipes or sockets.
 * - The dots and slashes spell the file's inode number. Given a name that it knows, the dynamic
 *   loader silently returns the earlier library, so no two that are loaded may share one. */
#include "platform/loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "platform/file.h"

static void close_descriptor(void *descriptor) {
    close(*(int *)descriptor);
}

static void close_library(void *handle) {
    dlclose(handle);
}

/* The path leads to the open file until the arena is released. */
static const char *path_of(pb_arena *arena, int file) {
    char *descriptors = PB_NEW(arena, char, PATH_MAX);
    int *folder = PB_NEW(arena, int, 1);
    struct stat status;
    if (fstat(file, &status) != 0 || !realpath("/proc/thread-self/fd", descriptors) ||
        (*folder = open(descriptors, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0) {
        pb_raise(arena, errno == ENOENT
                            ? pb_error_new(PB_UNAVAILABLE, "pb needs /proc to load the kernels")
                            : pb_error_from_errno(errno, "cannot load the kernels"));
    }
    pb_defer(arena, close_descriptor, folder);

    pb_text path = {.arena = arena};
    pb_print(&path, "%s/%d", descriptors, *folder);
    for (ino_t bits = status.st_ino; bits != 0; bits >>= 1) {
        pb_print(&path, bits & 1 ? "/." : "/");
    }
    pb_print(&path, "/%d", file);
    return pb_text_string(&path);
}

void *pb_load_shared_object(pb_arena *arena, pb_bytes code) {
    pb_arena *loading = pb_inner_arena(arena);
    int *file = PB_NEW(loading, int, 1);
    pb_raise_if(arena, pb_error_wrap(pb_memory_file_make("pb-kernels", code, file),
                                     "cannot load the kernels"));
    pb_defer(loading, close_descriptor, file);
    void *handle = dlopen(path_of(loading, *file), RTLD_NOW | RTLD_LOCAL);
    pb_arena_release(loading);
    if (!handle) {
        pb_fail(arena, PB_UNAVAILABLE, "cannot load the kernels: %s", dlerror());
    }
    pb_defer(arena, close_library, handle);
    return handle;
}
