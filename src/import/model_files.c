/* A model is untrusted input, so it must not be able to read just any file into its weights. A
 * location is resolved, links and all, and must then lie in the model's folder, or in one that the
 * caller allows. Tools that keep large files in a store and link to them need two more cases:
 * - If the model is itself a link, the folder that it points into counts too: in Hugging Face's
 *   cache, a snapshot is a folder of links into one folder of blobs.
 * - DVC and git-annex name a file by the hash of its contents. Whoever can name one of those knows
 *   what is in it already. */
#include "import/model_files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/file_kind.h"
#include "base/text.h"
#include "platform/file.h"

void pb_refuse_stand_in(pb_arena *arena, pb_bytes contents) {
    if (contents.size == 0) {
        pb_fail(arena, PB_CORRUPT, "the file is empty");
    }
    if (!pb_starts_as_onnx(contents) && pb_file_kind(contents)) {
        pb_fail(arena, PB_CORRUPT, "this is %s", pb_file_kind(contents));
    }
}

/* With its last slash; empty for a bare name. */
static const char *folder_of(pb_arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return pb_format(arena, "%.*s", slash ? (int)(slash + 1 - path) : 0, path);
}

static const char *resolve(pb_arena *arena, const char *path) {
    char *resolved = pb_file_resolve(path);
    if (!resolved) {
        pb_raise(arena, pb_file_opening_error(errno, path));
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

/* DVC's path is an MD5 in hexadecimal, with a slash after the first two digits. */
static bool is_named_by_hash(const char *path) {
    static const char digits[] = "0123456789abcdef";
    enum {
        FOLDER_DIGITS = 2,
        NAME_DIGITS = 30,
        TAIL = 1 + FOLDER_DIGITS + 1 + NAME_DIGITS
    };
    size_t length = strlen(path);
    const char *tail = length >= TAIL ? path + length - TAIL : "";
    bool is_in_dvc = tail[0] == '/' && strspn(tail + 1, digits) == FOLDER_DIGITS &&
                     tail[1 + FOLDER_DIGITS] == '/' &&
                     strspn(path + length - NAME_DIGITS, digits) == NAME_DIGITS;
    return is_in_dvc || strstr(path, "/.git/annex/objects/");
}

static bool may_read(const pb_model_files *files, const char *folder, const char *resolved) {
    pb_arena *arena = files->arena;
    return is_inside(resolved, resolve(arena, pb_format(arena, "%s.", folder))) ||
           (files->path && is_inside(resolved, folder_of(arena, resolve(arena, files->path)))) ||
           (files->data_folder && is_inside(resolved, resolve(arena, files->data_folder))) ||
           is_named_by_hash(resolved);
}

static const char *locate(const pb_model_files *files, const char *location) {
    pb_arena *arena = files->arena;
    if (!files->path && !files->data_folder) {
        pb_fail(arena, PB_INVALID,
                "the weights are in a separate file, '%s', but the model is not in a folder: set "
                "the option 'data_folder' to where that file is",
                location);
    }
    if (climbs(arena, location)) {
        pb_fail(arena, PB_INVALID,
                "the external data '%s' lies outside the model's folder: save the model with its "
                "weights beside it",
                location);
    }
    const char *folder =
        files->path ? folder_of(arena, files->path) : pb_format(arena, "%s/", files->data_folder);
    const char *path = pb_format(arena, "%s%s", folder, location);
    char *resolved = pb_file_resolve(path);
    if (!resolved) {
        pb_raise(arena, pb_error_from_errno(errno,
                                            "the weights are in a separate file, which must stay "
                                            "beside the model, but cannot open '%s'",
                                            path));
    }
    if (!may_read(files, folder, pb_adopt(arena, resolved))) {
        pb_fail(arena, PB_INVALID,
                "the external data '%s' is a link to '%s', outside the model's folder: if that is "
                "meant, set the option 'data_folder' to a folder that holds it",
                location, resolved);
    }
    return resolved;
}

static pb_bytes contents_of(const pb_model_files *files, const char *path, const char *role) {
    if (files->read) {
        pb_file_set_add_input(files->arena, files->read, path, role);
    }
    return files->are_mapped ? pb_file_map(files->arena, path, files->mappings)
                             : pb_file_copy(files->arena, path);
}

pb_bytes pb_model_files_open_model(const pb_model_files *files) {
    return contents_of(files, files->path, "the model");
}

pb_bytes pb_model_files_open(pb_model_files *files, const char *location) {
    const char *path = locate(files, location);
    int64_t position = pb_map_get(&files->opened_positions, path, strlen(path), -1);
    if (position >= 0) {
        return files->opened.items[position];
    }
    pb_bytes contents = contents_of(files, path, "the model's external data");
    if (pb_starts_as_git_lfs_pointer(contents)) {
        pb_fail(files->arena, PB_CORRUPT, "the external data '%s' is %s", location,
                pb_file_kind(contents));
    }
    pb_map_set(files->arena, &files->opened_positions, path, strlen(path), files->opened.count);
    PB_PUSH(files->arena, files->opened, contents);
    return contents;
}
