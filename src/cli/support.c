/* Keeps a list of what the command owns, and releases it on every way out. */
#include "support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    CACHE_LINE = 64,
    FIRST_READ_SIZE = 1 << 16
};

typedef struct possession {
    void (*release)(void *owner, void *object);
    void *owner, *object;
    struct possession *earlier;
} possession;

static possession *latest;
static bool progress_is_shown;

static _Noreturn void end(int status) {
    while (latest) {
        possession *item = latest;
        latest = item->earlier;
        item->release(item->owner, item->object);
        free(item);
    }
    exit(status);
}

static void complain(const char *format, va_list values) {
    clear_progress();
    fflush(stdout);
    fputs("pb: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
}

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    complain(format, values);
    va_end(values);
    end(EXIT_FAILURE);
}

void fail_usage(const char *format, ...) {
    va_list values;
    va_start(values, format);
    complain(format, values);
    va_end(values);
    end(EXIT_USAGE);
}

void finish(void) {
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fail("cannot write to standard output: %s", strerror(errno));
    }
    end(EXIT_SUCCESS);
}

static void release_error(void *owner, void *error) {
    (void)owner;
    pb_error_free(error);
}

void require(pb_error *error) {
    if (!error) {
        return;
    }
    release_at_end(release_error, NULL, error);
    fail("%s", pb_error_message(error));
}

void release_at_end(void (*release)(void *owner, void *object), void *owner, void *object) {
    possession *item = malloc(sizeof *item);
    if (!item) {
        release(owner, object);
        fail("out of memory");
    }
    *item = (possession){release, owner, object, latest};
    latest = item;
}

static void release_memory(void *owner, void *memory) {
    (void)owner;
    free(memory);
}

void *keep(void *memory) {
    if (!memory) {
        fail("out of memory");
    }
    release_at_end(release_memory, NULL, memory);
    return memory;
}

void *allocate(size_t count, size_t size) {
    size_t bytes = 0;
    void *memory = NULL;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        posix_memalign(&memory, CACHE_LINE, bytes ? bytes : 1) != 0) {
        fail("out of memory for %zu elements of %zu bytes", count, size);
    }
    return memset(keep(memory), 0, bytes);
}

char *format_text(const char *format, ...) {
    char *text = NULL;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    return keep(length < 0 ? NULL : text);
}

bool has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

void print_lines(const char *text) {
    printf("%s%s", text, has_suffix(text, "\n") ? "" : "\n");
}

/* Returns errno's value for a failure, and then the caller still frees the data. */
static int read_stream(FILE *file, pb_buffer *contents) {
    for (size_t capacity = FIRST_READ_SIZE;; capacity *= 2) {
        char *larger = realloc(contents->data, capacity + 1);
        if (!larger) {
            return ENOMEM;
        }
        contents->data = larger;
        contents->size += fread(larger + contents->size, 1, capacity - contents->size, file);
        larger[contents->size] = '\0';
        if (contents->size < capacity) {
            return ferror(file) ? errno : 0;
        }
    }
}

pb_buffer read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        fail("cannot read %s: %s", path, strerror(errno));
    }
    pb_buffer contents = {0};
    int failure = read_stream(file, &contents);
    fclose(file);
    keep(contents.data);
    if (failure) {
        fail("cannot read %s: %s", path, strerror(failure));
    }
    return contents;
}

static bool write_pieces(const char *path, const char *mode, const pb_bytes *pieces, size_t count) {
    FILE *file = fopen(path, mode);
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
    /* Renaming over /dev/stdout or a pipe would remove it rather than write to it. */
    struct stat existing;
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)) {
        if (!write_pieces(path, "wb", pieces, count)) {
            fail("cannot write %s: %s", path, strerror(errno));
        }
        return;
    }
    char *linked = realpath(path, NULL);
    const char *target = linked ? keep(linked) : path;
    const char *temporary = format_text("%s.%ld.tmp", target, (long)getpid());
    unlink(temporary);
    if (!write_pieces(temporary, "wbx", pieces, count) || rename(temporary, target) != 0) {
        int failure = errno;
        unlink(temporary);
        fail("cannot write %s: %s", path, strerror(failure));
    }
}

void make_folder(const char *path) {
    char *prefix = format_text("%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix, ACCESSPERMS) != 0 && errno != EEXIST) {
            fail("cannot make the folder %s: %s", prefix, strerror(errno));
        }
        *slash = '/';
    }
}

static int32_t print_progress(void *user, const char *stage, int64_t done, int64_t total) {
    (void)user;
    clear_progress();
    fputs(stage, stderr);
    if (total > 1) {
        fprintf(stderr, " %" PRId64 "/%" PRId64, done, total);
    }
    progress_is_shown = true;
    return 0;
}

void show_progress(pb_options *options) {
    if (isatty(STDERR_FILENO)) {
        pb_options_set_progress(options, print_progress, NULL);
    }
}

void clear_progress(void) {
    if (progress_is_shown) {
        fputs("\r\033[K", stderr);
    }
    progress_is_shown = false;
}
