/* The library's own checks and atomic writes, and on top of them pipes, which the library does not
 * write to because they can block and raise SIGPIPE. */
#include "files.h"

#include <string.h>

#include "platform/file_set.h"
#include "platform/folder.h"
#include "serialize/safetensors.h"

bool file_exists(const char *path) {
    return pb_file_status_of(path).exists;
}

bool is_stream(const char *path) {
    return pb_file_status_of(path).is_stream;
}

/* ---- Declaring them ---- */

static pb_arena arena = {.outer = &command_arena};
static pb_file_set declared;

void declare_input(const char *path, const char *role) {
    pb_file_set_add_input(&arena, &declared, path, role);
}

void declare_weights(const char *path) {
    pb_file_set files =
        is_stream(path) ? (pb_file_set){0} : pb_safetensors_open(&arena, path).files;
    PB_EACH (file, files) {
        declare_input(file->path, "a file of weights");
    }
}

void declare_output(const char *path, const char *role) {
    pb_file_set_add_output(&arena, &declared, path, role);
}

/* ---- Reading and writing ---- */

pb_bytes read_file(const char *path) {
    typedef struct stream {
        const char *path;
        pb_bytes contents;
    } stream;
    static PB_VECTOR(stream) streams;
    PB_EACH (earlier, streams) {
        if (strcmp(earlier->path, path) == 0) {
            return earlier->contents;
        }
    }
    pb_bytes contents = pb_file_copy(&command_arena, path);
    if (is_stream(path)) {
        PB_PUSH(&arena, streams, {path, contents});
    }
    return contents;
}

void replace_file(const char *path, const pb_bytes *pieces, size_t count) {
    require(is_stream(path) ? pb_file_write_stream(path, pieces, count)
                            : pb_file_replace(path, pieces, count, true));
}

void make_folder(const char *path) {
    require(pb_folder_make(path, 0777));
}
