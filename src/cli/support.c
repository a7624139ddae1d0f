/* Keeps a list of what the command owns, and releases it on every way out. */
#include "support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    CACHE_LINE = 64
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
    return length >= strlen(suffix) && strcasecmp(text + length - strlen(suffix), suffix) == 0;
}

void print_lines(const char *text) {
    printf("%s%s", text, has_suffix(text, "\n") ? "" : "\n");
}

static int32_t print_progress(void *user, const char *phase, int64_t done, int64_t total) {
    (void)user;
    clear_progress();
    fputs(phase, stderr);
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
