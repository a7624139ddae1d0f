/* A model is untrusted input, so it must not be able to read just any file into its weights. A
 * location is resolved, links and all, and must then lie in the model's folder. If the model is
 * itself a link, the folder that it points into counts too: in Hugging Face's cache, a snapshot is
 * a folder of links into one folder of blobs. */
#include "import/model_files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "serialize/format.h"

static const char git_lfs_start[] = "version https://git-lfs.github.com/spec/";
#define GIT_LFS_ADVICE "a Git LFS pointer, not the file that it stands for: run 'git lfs pull'"

static bool starts_with(pb_bytes contents, const char *start) {
    return contents.size >= strlen(start) && memcmp(contents.data, start, strlen(start)) == 0;
}

void pb_refuse_stand_in(pb_arena *arena, pb_bytes contents) {
    static const struct {
        const char *start;
        const char *cause;
    } stand_ins[] = {
        {git_lfs_start, GIT_LFS_ADVICE},
        {PB_MAGIC, "a compiled artifact, not a model: use it with pb_load or pb run"},
        {"PK\3\4", "a zip archive, such as a PyTorch checkpoint: export the model to ONNX first"},
        {"<!DOCTYPE", "a web page: download the raw file instead"},
        {"<!doctype", "a web page: download the raw file instead"},
    };
    if (contents.size == 0) {
        pb_fail(arena, PB_CORRUPT, "the file is empty");
    }
    for (int32_t i = 0; i < PB_COUNT(stand_ins); i++) {
        if (starts_with(contents, stand_ins[i].start)) {
            pb_fail(arena, PB_CORRUPT, "this is %s", stand_ins[i].cause);
        }
    }
}

/* With its last slash; empty for a bare name. */
static const char *folder_of(pb_arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return pb_format(arena, "%.*s", slash ? (int)(slash + 1 - path) : 0, path);
}

static const char *resolve(pb_arena *arena, const char *path) {
    char *resolved = realpath(path, NULL);
    if (!resolved) {
        pb_raise(arena, pb_error_from_errno(errno, "cannot open '%s'", path));
    }
    return pb_adopt(arena, resolved);
}

/* Both paths are resolved. */
static bool is_inside(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (folder[length - 1] == '/' || path[length] == '/');
}

static bool climbs(pb_arena *arena, const char *location) {
    return location[0] == '/' || strstr(pb_format(arena, "/%s/", location), "/../");
}

static const char *locate(const pb_model_files *files, const char *location) {
    pb_arena *arena = files->arena;
    const char *folder = folder_of(arena, files->path);
    if (!climbs(arena, location)) {
        const char *path = pb_format(arena, "%s%s", folder, location);
        char *resolved = realpath(path, NULL);
        if (!resolved) {
            pb_raise(arena, pb_error_from_errno(errno,
                                                "the weights are in a separate file, which must "
                                                "stay beside the model, but cannot open '%s'",
                                                path));
        }
        pb_adopt(arena, resolved);
        if (is_inside(resolved, resolve(arena, pb_format(arena, "%s.", folder))) ||
            is_inside(resolved, folder_of(arena, resolve(arena, files->path)))) {
            return resolved;
        }
    }
    pb_fail(arena, PB_INVALID,
            "the external data '%s' lies outside the model's folder: save the model with its "
            "weights beside it",
            location);
}

static pb_bytes contents_of(const pb_model_files *files, const char *path) {
    return files->are_mapped ? pb_file_map(files->arena, path) : pb_file_copy(files->arena, path);
}

pb_bytes pb_model_files_open_model(const pb_model_files *files) {
    return contents_of(files, files->path);
}

pb_bytes pb_model_files_open(pb_model_files *files, const char *location) {
    const char *path = locate(files, location);
    int64_t position = pb_map_get(&files->opened_positions, path, strlen(path), -1);
    if (position >= 0) {
        return files->opened.items[position];
    }
    pb_bytes contents = contents_of(files, path);
    if (starts_with(contents, git_lfs_start)) {
        pb_fail(files->arena, PB_CORRUPT, "the external data '%s' is " GIT_LFS_ADVICE, location);
    }
    pb_map_set(files->arena, &files->opened_positions, path, strlen(path), files->opened.count);
    PB_PUSH(files->arena, files->opened, contents);
    return contents;
}
