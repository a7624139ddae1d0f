#include "support/test.h"

#include <string.h>

typedef struct arena_call {
    pb_arena arena;
    void (*body)(pb_arena *arena);
} arena_call;

static void call_body(void *data) {
    arena_call *call = data;
    call->body(&call->arena);
}

pb_error *run_in_arena(void (*body)(pb_arena *arena)) {
    arena_call call = {.body = body};
    pb_error *error = pb_try(&call.arena, call_body, &call);
    pb_arena_release(&call.arena);
    return error;
}

void assert_ok_at(pb_error *error, const char *file, int line) {
    if (error) {
        print_error("unexpected error: %s\n", pb_error_message(error));
        pb_error_free(error);
        _fail(file, line);
    }
}

void assert_fails_at(pb_error *error, pb_code code, const char *words, const char *file, int line) {
    bool matches = pb_error_code(error) == code && strstr(pb_error_message(error), words);
    if (!matches) {
        print_error("expected error %d with \"%s\", got %d: %s\n", code, words,
                    pb_error_code(error), pb_error_message(error));
    }
    pb_error_free(error);
    if (!matches) {
        _fail(file, line);
    }
}
