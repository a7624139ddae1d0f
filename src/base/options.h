/* Reading a pb_options. Every function accepts NULL as the empty set. */
#ifndef PB_BASE_OPTIONS_H
#define PB_BASE_OPTIONS_H

#include "base/type.h"
#include "base/vector.h"

typedef struct pb_option {
    const char *key;
    const char *value;
} pb_option;

typedef struct pb_constant_option {
    const char *input;
    pb_type type;
    size_t rank;
    const int64_t *shape;
    pb_bytes data;
} pb_constant_option;

/* The host program's own threads, if it has offered them. */
typedef struct pb_external_pool {
    pb_parallel_callback run; /* or NULL */
    void *user;
} pb_external_pool;

/* The host program's own memory, if it has offered it. */
typedef struct pb_allocator {
    pb_allocate_callback allocate; /* or NULL */
    pb_release_callback release;
    void *user;
} pb_allocator;

struct pb_options {
    pb_arena arena;
    pb_error *error; /* the first failure of a setter */
    PB_VECTOR(pb_option) settings;
    PB_VECTOR(pb_constant_option) constants;
    PB_VECTOR(pb_constant_option) weights; /* `input` is the name, and the data is the caller's */
    PB_VECTOR(pb_constant_option) samples; /* the caller's too */
    pb_progress_callback progress;
    void *progress_user;
    pb_external_pool external_pool;
    pb_allocator allocator;
};

/* The calls that take options, as a mask. One table in options.c says which keys each takes. */
typedef enum pb_option_use {
    PB_FOR_IMPORT = 1,
    PB_FOR_COMPILE = 2,
    PB_FOR_LOAD = 4,
    PB_FOR_CONTEXT = 8,
    PB_FOR_BIND = 16,
    PB_FOR_MINIMIZE = 32,
    PB_FOR_GENERATOR = 64,
} pb_option_use;

/* The options' own error, or one for the first key that none of `uses` takes. */
pb_error *pb_options_verify(const pb_options *options, pb_option_use uses);

/* The options without the keys that none of `uses` takes. It shares their memory. */
pb_options pb_options_only(pb_arena *arena, const pb_options *options, pb_option_use uses);

/* The key's last value, or `fallback`. */
const char *pb_options_get(const pb_options *options, const char *key, const char *fallback);

/* The key's values in the order of setting; NULL past the last. */
const char *pb_options_get_nth(const pb_options *options, const char *key, int32_t position);

/* These leave *value alone if the key is not set. */
pb_error *pb_options_get_integer(const pb_options *options, const char *key, int64_t minimum,
                                 int64_t maximum, int64_t *value);
pb_error *pb_options_get_flag(const pb_options *options, const char *key, bool *value);

/* Whether they name a file of weights, or hold any. */
bool pb_options_give_weights(const pb_options *options);

/* Calls the progress callback. PB_CANCELLED if it asks to stop. */
pb_error *pb_options_report(const pb_options *options, const char *phase, int64_t done,
                            int64_t total);

#endif
