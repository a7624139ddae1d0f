/* The library's own checks and atomic writes, and on top of them pipes, which the library does not
 * write to because they can block and raise SIGPIPE. */
#include "files.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/file.h"
#include "platform/file_set.h"
#include "platform/process.h"
#include "serialize/safetensors.h"

static mode_t mode_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mode : 0;
}

bool file_exists(const char *path) {
    return mode_of(path) != 0;
}

bool is_stream(const char *path) {
    return S_ISFIFO(mode_of(path)) || S_ISCHR(mode_of(path));
}

/* ---- Declaring them ---- */

static pb_arena arena;
static pb_file_set declared;

typedef struct declaration {
    void (*add)(pb_arena *arena, pb_file_set *files, const char *path, const char *role);
    const char *path, *role;
} declaration;

static void declare(void *data) {
    const declaration *file = data;
    file->add(&arena, &declared, file->path, file->role);
}

void declare_input(const char *path, const char *role) {
    require(pb_try(&arena, declare, &(declaration){pb_file_set_add_input, path, role}));
}

static void declare_shards(void *path) {
    pb_file_set files = pb_safetensors_open(&arena, path).files;
    PB_EACH (file, files) {
        pb_file_set_add_input(&arena, &declared, file->path, "a file of weights");
    }
}

void declare_weights(const char *path) {
    if (!is_stream(path)) {
        require(pb_try(&arena, declare_shards, (void *)path));
    }
}

void declare_output(const char *path, const char *role) {
    require(pb_try(&arena, declare, &(declaration){pb_file_set_add_output, path, role}));
}

/* ---- Reading and writing ---- */

pb_buffer read_file(const char *path) {
    static struct stream {
        const char *path;
        pb_buffer contents;
        const struct stream *earlier;
    } const *latest;
    for (const struct stream *stream = latest; stream; stream = stream->earlier) {
        if (strcmp(stream->path, path) == 0) {
            return stream->contents;
        }
    }
    pb_buffer contents;
    require(pb_file_read(path, &contents));
    keep(contents.data);
    if (is_stream(path)) {
        struct stream *stream = allocate(1, sizeof *stream);
        *stream = (struct stream){path, contents, latest};
        latest = stream;
    }
    return contents;
}

static bool write_to_stream(const char *path, const pb_bytes *pieces, size_t count) {
    FILE *file = fopen(path, "wb");
    if (!file) {
        return false;
    }
    bool written = true;
    for (size_t i = 0; i < count && written; i++) {
        written = fwrite(pieces[i].data, 1, pieces[i].size, file) == pieces[i].size;
    }
    return fclose(file) == 0 && written;
}

void replace_file(const char *path, const pb_bytes *pieces, size_t count) {
    if (!is_stream(path)) {
        require(pb_file_replace(path, pieces, count, true));
    } else if (!write_to_stream(path, pieces, count)) {
        fail("cannot write '%s': %s", path, strerror(errno));
    }
}

void make_folder(const char *path) {
    require(pb_folder_make(path, ACCESSPERMS));
}

/* ---- Temporary files ---- */

static const char *temporary_folder;

static void remove_temporary_folder(void *owner, void *folder) {
    (void)owner;
    pb_temporary_folder_abandon(folder);
}

/* The parent must still see that a signal ended the command. */
static void end_by_signal(int number) {
    pb_temporary_folder_abandon(temporary_folder);
    signal(number, SIG_DFL);
    raise(number);
}

void confine_temporary_files(void) {
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXCPU, SIGXFSZ};
    char *folder;
    require(pb_temporary_folder_make(&folder));
    temporary_folder = folder; /* never freed, since a signal may come at any time */
    release_at_end(remove_temporary_folder, NULL, folder);
    if (setenv("TMPDIR", folder, true) != 0) {
        fail("out of memory");
    }
    struct sigaction action = {.sa_handler = end_by_signal};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction inherited;
        sigaction(endings[i], NULL, &inherited);
        if (inherited.sa_handler != SIG_IGN) { /* as under nohup */
            sigaction(endings[i], &action, NULL);
        }
    }
}
