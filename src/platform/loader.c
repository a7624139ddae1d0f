#include "platform/loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "platform/descriptor.h"
#include "platform/process.h"

enum {
    OPENING_FLAGS = RTLD_NOW | RTLD_LOCAL
};

/* ---- Libraries in files ---- */

static void *open_any(const char *root, const char *folder, const char *const *names, int flags) {
    void *library = NULL;
    for (; !library && *names; names++) {
        char path[PATH_MAX];
        int length = snprintf(path, sizeof path, "%s%s%s", root, folder, *names);
        library = length < (int)sizeof path ? dlopen(path, OPENING_FLAGS | flags) : NULL;
    }
    return library;
}

void *pb_loader_search(const pb_wanted_library *wanted) {
    const char *chosen = pb_environment(wanted->variable);
    if (chosen) {
        return dlopen(chosen, OPENING_FLAGS);
    }
    void *library = open_any("", "", wanted->names, RTLD_NOLOAD);
    library = library ? library : open_any("", "", wanted->names, 0);
    for (const char *const *each = wanted->roots; !library && each && *each; each++) {
        const char *root = **each == '/' ? *each : pb_environment(*each);
        library = root ? open_any(root, "/lib64/", wanted->names, 0) : NULL;
        library = root && !library ? open_any(root, "/lib/", wanted->names, 0) : library;
    }
    return library;
}

pb_error *pb_loader_open(const pb_wanted_library *wanted, void **library) {
    const char *chosen = pb_environment(wanted->variable);
    void *found = pb_loader_search(wanted);
    /* The reason to give is that for the first name, and not for the last place that was tried. */
    found = found || chosen ? found : dlopen(wanted->names[0], OPENING_FLAGS);
    if (!found) {
        pb_error *error = pb_error_new(
            PB_UNAVAILABLE, "%s was not found (%s); %s, or set %s to the path of %s", wanted->title,
            dlerror(), wanted->advice, wanted->variable, wanted->names[0]);
        return chosen ? pb_error_wrap(error, "cannot open %s", wanted->variable) : error;
    }
    if (library) {
        *library = found;
    }
    const char *missing = pb_loader_bind(found, wanted->symbols);
    return missing ? pb_error_new(PB_UNAVAILABLE, "%s has no %s; %s", wanted->title, missing,
                                  wanted->advice)
                   : NULL;
}

void *pb_loader_open_beside(const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    char other[PATH_MAX];
    snprintf(other, sizeof other, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
    return dlopen(other, OPENING_FLAGS);
}

const char *pb_loader_bind(void *library, const pb_loader_symbol *symbols) {
    for (const pb_loader_symbol *symbol = symbols; symbol->name; symbol++) {
        void *address = dlsym(library, symbol->name);
        if (!address && !symbol->is_optional) {
            return symbol->name;
        }
        memcpy(symbol->pointer, &address, sizeof address);
    }
    return NULL;
}

void *pb_loader_address(void *library, const char *symbol) {
    return dlsym(library, symbol);
}

const char *pb_loader_path(void *library, const char *symbol) {
    Dl_info place = {0};
    return dladdr(dlsym(library, symbol), &place) ? place.dli_fname : "";
}

/* ---- Code in memory ---- */

static void close_library(void *handle) {
    dlclose(handle);
}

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
static const char *path_of(pb_arena *arena, int file) {
    char *descriptors = PB_NEW(arena, char, PATH_MAX);
    int folder = -1;
    struct stat status;
    if (fstat(file, &status) != 0 || !realpath("/proc/thread-self/fd", descriptors) ||
        (folder = open(descriptors, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0) {
        pb_raise(arena, errno == ENOENT
                            ? pb_error_new(PB_UNAVAILABLE, "pb needs /proc to load the kernels")
                            : pb_error_from_errno(errno, "cannot load the kernels"));
    }

    pb_text path = {.arena = arena};
    pb_print(&path, "%s/%d", descriptors, pb_adopt_descriptor(arena, folder));
    for (ino_t bits = status.st_ino; bits != 0; bits >>= 1) {
        pb_print(&path, bits & 1 ? "/." : "/");
    }
    pb_print(&path, "/%d", file);
    return pb_text_string(&path);
}

void *pb_loader_open_memory(pb_arena *arena, pb_bytes code) {
    pb_arena *loading = pb_inner_arena(arena);
    int file = pb_memory_file(loading, "pb-kernels", code);
    void *handle = dlopen(path_of(loading, file), OPENING_FLAGS);
    pb_arena_release(loading);
    if (!handle) {
        pb_fail(arena, PB_UNAVAILABLE, "cannot load the kernels: %s", dlerror());
    }
    pb_defer(arena, close_library, handle);
    return handle;
}
