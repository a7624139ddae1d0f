/* Files are compared by what the system says they are, never by their paths. */
#include "platform/file_set.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "platform/descriptor.h"

static pb_file_identity identity_of_input(const struct stat *file) {
    return (pb_file_identity){file->st_dev,         file->st_ino,          file->st_size,
                              file->st_mtim.tv_sec, file->st_mtim.tv_nsec, ""};
}

static pb_file_identity identity_of_output(pb_arena *arena, const char *path) {
    pb_file_place place;
    pb_raise_if(arena, pb_file_find_writable(path, &place));
    struct stat folder;
    if (stat(place.folder, &folder) != 0) {
        pb_raise(arena, pb_error_from_errno(errno, "cannot write '%s'", path));
    }
    const char *slash = strrchr(place.path, '/');
    return (pb_file_identity){folder.st_dev, folder.st_ino,
                              .name = pb_duplicate_string(arena, slash ? slash + 1 : place.path)};
}

static void refuse_if_among(pb_arena *arena, pb_file_set files, const char *path,
                            pb_file_identity identity) {
    PB_EACH (use, files) {
        if (memcmp(&use->identity, &identity, offsetof(pb_file_identity, name)) != 0 ||
            strcmp(use->identity.name, identity.name) != 0) {
            continue;
        }
        if (strcmp(use->path, path) == 0) {
            pb_fail(arena, PB_INVALID, "cannot write '%s': it is %s; write to another file", path,
                    use->role);
        }
        pb_fail(arena, PB_INVALID,
                "cannot write '%s': it is the same file as '%s', %s; write to another file", path,
                use->path, use->role);
    }
}

void pb_file_set_add_input(pb_arena *arena, pb_file_set *files, const char *path,
                           const char *role) {
    struct stat file;
    if (stat(path, &file) != 0) {
        pb_raise(arena, pb_file_opening_error(errno, path));
    }
    if (S_ISREG(file.st_mode)) {
        PB_PUSH(arena, *files, {pb_duplicate_string(arena, path), role, identity_of_input(&file)});
    }
}

/* The name is NULL for a device, such as /dev/null, which any number of outputs may share. */
static pb_file_identity checked_output(pb_arena *arena, pb_file_set files, const char *path) {
    struct stat file;
    bool exists = stat(path, &file) == 0;
    if (exists) {
        refuse_if_among(arena, files, path, identity_of_input(&file));
    }
    pb_file_identity identity = identity_of_output(arena, path);
    refuse_if_among(arena, files, path, identity);
    return exists && !S_ISREG(file.st_mode) ? (pb_file_identity){0} : identity;
}

void pb_file_set_check_output(pb_arena *arena, pb_file_set files, const char *path) {
    checked_output(arena, files, path);
}

void pb_file_set_add_output(pb_arena *arena, pb_file_set *files, const char *path,
                            const char *role) {
    pb_file_identity identity = checked_output(arena, *files, path);
    if (identity.name) {
        PB_PUSH(arena, *files, {pb_duplicate_string(arena, path), role, identity});
    }
}

void pb_file_set_add_generated(pb_arena *arena, pb_file_set *files, const char *path,
                               const char *role, const char *signature) {
    pb_file_set_add_output(arena, files, path, role);
    char *start = pb_allocate(arena, strlen(signature) + 1, 1);
    FILE *file = fopen(path, "rbe");
    if (!file && errno == ENOENT) {
        return;
    }
    if (!file) {
        pb_raise(arena, pb_file_opening_error(errno, path));
    }
    bool is_empty = fread(start, 1, strlen(signature), file) == 0 && !ferror(file);
    fclose(file);
    if (!is_empty && strcmp(start, signature) != 0) {
        pb_fail(arena, PB_INVALID,
                "cannot write %s: '%s' exists, and pb did not write it; move it, or write "
                "elsewhere",
                role, path);
    }
}

pb_file_set pb_file_set_copy(pb_arena *arena, pb_file_set files) {
    pb_file_set copy = {0};
    PB_EACH (use, files) {
        pb_file_use copied = *use;
        copied.path = pb_duplicate_string(arena, use->path);
        copied.identity.name = pb_duplicate_string(arena, use->identity.name);
        PB_PUSH(arena, copy, copied);
    }
    return copy;
}
