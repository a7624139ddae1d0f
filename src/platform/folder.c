#include "platform/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "platform/descriptor.h"
#include "platform/process.h"

#define TEMPORARY_PREFIX "pb-temporary-"

enum {
    ABANDONED_SECONDS = 24 * 3600, /* no compiler takes so long over one file */
    REMOVAL_ATTEMPTS = 100,
};

static int make_one_folder(const char *path, unsigned mode) {
    int failure = mkdir(path, mode) == 0 ? 0 : errno;
    struct stat status;
    if (failure && stat(path, &status) == 0) {
        return S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
    }
    return failure;
}

pb_error *pb_folder_make(const char *path, unsigned mode) {
    char part[PATH_MAX];
    int failure = !*path                                               ? ENOENT
                  : snprintf(part, sizeof part, "%s", path) < PATH_MAX ? 0
                                                                       : ENAMETOOLONG;
    for (size_t end = 1; !failure && path[end - 1]; end++) {
        if (path[end] == '/' || path[end] == '\0') {
            part[end] = '\0';
            failure = make_one_folder(part, mode);
            part[end] = path[end];
        }
    }
    return failure ? pb_error_from_errno(failure, "cannot make the folder '%s'", path) : NULL;
}

pb_error *pb_folder_make_private(const char *path) {
    PB_RETURN_IF_ERROR(pb_folder_make(path, S_IRWXU));
    struct stat status;
    if (stat(path, &status) != 0 || access(path, R_OK | W_OK | X_OK) != 0) {
        return pb_error_from_errno(errno, "cannot write to '%s'", path);
    }
    /* A folder that this user's own group can write to is what a umask of 002 gives. */
    bool is_shared =
        (status.st_mode & S_IWOTH) || ((status.st_mode & S_IWGRP) && status.st_gid != getegid());
    if (status.st_uid != geteuid() || is_shared) {
        return pb_error_new(PB_IO, "other users can write to '%s'", path);
    }
    return NULL;
}

bool pb_folder_is_writable(const char *path) {
    return access(path, W_OK | X_OK) == 0;
}

static void close_folder(void *folder) {
    closedir(folder);
}

pb_folder_listing pb_folder_list(pb_arena *arena, const char *path, const char *pattern) {
    pb_folder_listing entries = {0};
    pb_arena *reading = pb_inner_arena(arena);
    DIR *folder = opendir(path);
    if (!folder) {
        return entries;
    }
    pb_defer(reading, close_folder, folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat found;
        if (pb_matches_pattern(entry->d_name, pattern) &&
            fstatat(dirfd(folder), entry->d_name, &found, AT_SYMLINK_NOFOLLOW) == 0) {
            const char *whole = pb_format(arena, "%s/%s", path, entry->d_name);
            PB_PUSH(arena, entries, {whole + strlen(path) + 1, whole, pb_file_status_from(&found)});
        }
    }
    pb_arena_release(reading);
    return entries;
}

/* Only system calls, so that a signal handler may use it. */
static void remove_tree(int parent, const char *name) {
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0) {
        return;
    }
    _Alignas(struct dirent64) char listing[4 * sizeof(struct dirent64)];
    for (long size; (size = syscall(SYS_getdents64, folder, listing, sizeof listing)) > 0;) {
        const struct dirent64 *entry;
        for (long offset = 0; offset < size; offset += entry->d_reclen) {
            entry = (const struct dirent64 *)(listing + offset);
            bool is_child = strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
            if (is_child && unlinkat(folder, entry->d_name, 0) != 0) {
                remove_tree(folder, entry->d_name);
            }
        }
    }
    close(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void pb_folder_remove(const char *path) {
    for (int attempt = 0; attempt < REMOVAL_ATTEMPTS && access(path, F_OK) == 0; attempt++) {
        remove_tree(AT_FDCWD, path);
    }
}

const char *pb_temporary_root(void) {
    const char *chosen = pb_environment("TMPDIR");
    return chosen ? chosen : "/tmp";
}

/* A process that is killed cannot remove its folders, so a later one does. */
static void remove_abandoned_folders(pb_arena *arena) {
    pb_folder_listing found = pb_folder_list(arena, pb_temporary_root(), TEMPORARY_PREFIX "??????");
    PB_EACH (entry, found) {
        if (entry->status.is_own &&
            (double)time(NULL) - entry->status.modified > ABANDONED_SECONDS) {
            remove_tree(AT_FDCWD, entry->path);
        }
    }
}

static void remove_temporary_folder(void *path) {
    pb_folder_remove(path);
}

const char *pb_temporary_folder(pb_arena *arena) {
    static atomic_flag has_looked = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_looked)) {
        remove_abandoned_folders(arena);
    }
    const char *root = pb_temporary_root();
    char *path = (char *)pb_format(arena, "%s/" TEMPORARY_PREFIX "XXXXXX", root);
    if (!mkdtemp(path)) {
        pb_raise(
            arena,
            pb_error_from_errno(
                errno, "cannot make a temporary folder in '%s' (set TMPDIR to use another)", root));
    }
    pb_defer(arena, remove_temporary_folder, path);
    return path;
}
