#include "support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "platform/standalone.h"

pb_arena command_arena;
static bool progress_is_shown;

void end_command(int status, pb_error *error) {
    if (error) {
        clear_progress();
        fflush(stdout);
        fprintf(stderr, "pb: %s\n", pb_error_message(error));
        pb_error_free(error);
    }
    pb_arena_release(&command_arena);
    exit(status);
}

void finish(void) {
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fail("cannot write to standard output: %s", strerror(errno));
    }
    end_command(EXIT_SUCCESS, NULL);
}

void require(pb_error *error) {
    if (error) {
        end_command(EXIT_FAILURE, error);
    }
}

void *keep(void *memory) {
    return pb_adopt(&command_arena, memory);
}

void *allocate(size_t count, size_t size) {
    return memset(pb_allocate_tensor(&command_arena, count * size), 0, count * size);
}

bool has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text);
    return length >= strlen(suffix) && pb_equal_in_any_case(text + length - strlen(suffix), suffix);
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
    if (pb_standard_error_is_terminal()) {
        pb_options_set_progress(options, print_progress, NULL);
    }
}

void clear_progress(void) {
    if (progress_is_shown) {
        fputs("\r\033[K", stderr);
    }
    progress_is_shown = false;
}
