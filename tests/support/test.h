/* CMocka, and assertions about pb's errors. */
#ifndef PB_TESTS_SUPPORT_TEST_H
#define PB_TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"

/* Defines a test whose body gets an arena. A failure that unwinds through it fails the test. */
#define ARENA_TEST(name)                                                                           \
    static void name##_body(pb_arena *arena);                                                      \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        assert_ok(run_in_arena(name##_body));                                                      \
    }                                                                                              \
    static void name##_body(pb_arena *arena)

/* Calls `body` with a new arena, and returns its failure. */
pb_error *run_in_arena(void (*body)(pb_arena *arena));

/* Both take over the error. `words` must be part of the message. */
#define assert_ok(error) assert_ok_at((error), __FILE__, __LINE__)
#define assert_fails(error, code, words) assert_fails_at((error), code, words, __FILE__, __LINE__)

void assert_ok_at(pb_error *error, const char *file, int line);
void assert_fails_at(pb_error *error, pb_code code, const char *words, const char *file, int line);

#endif
