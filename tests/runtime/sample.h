/* A program put together by hand, with every kind of step, to test the runtime and the format
 * without the compiler. Its one dimension, n, goes from 0 to SAMPLE_MAXIMUM and is typically 4. Its
 * variables are `total`, an i64 that starts at 100, and `flags`, two bools. */
#ifndef PB_TESTS_RUNTIME_SAMPLE_H
#define PB_TESTS_RUNTIME_SAMPLE_H

#include "runtime/program.h"
#include "support/test.h"

enum {
    SAMPLE_MAXIMUM = 1 << 20
};

/* Its entry points. */
enum {
    SAMPLE_ADD,    /* x, y: f32[n] -> sum = x + y + 0.5, and after that difference = x - y */
    SAMPLE_PAD,    /* x: f32[n], wider: f32[n + 1], fixed: f32[3] -> nothing; n must be 2 or more */
    SAMPLE_GATHER, /* x: f32[n], index: i64 -> x[index], or a fault */
    SAMPLE_PREFIX, /* x: f32[n], count: i64 -> the first `count` of x */
    SAMPLE_CONTROL, /* flag: bool, trips: i64 -> total, after adding each counter if flag, else 1000
                     */
    SAMPLE_MASK,    /* mask: bool[n] -> a copy */
};

/* Its one target is this machine's CPU. */
pb_program *sample_program(void);

/* Adds a copy of the first target under another name. */
pb_program_target *sample_add_target(pb_program *program, const char *backend,
                                     const char *architecture);

/* Options with one setting. */
pb_options *options_with(const char *key, const char *value);

/* A context that alone keeps a new sample program alive. */
pb_context *sample_context(const char *threads);

/* Runs SAMPLE_ADD on n elements, and checks the results. It makes no assertion, so that any thread
 * may call it. */
pb_error *sample_add(pb_context *context, int64_t n);

pb_error *sample_control(pb_context *context, bool flag, int64_t trips, int64_t *total);

#endif
