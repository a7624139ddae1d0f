/* A generator's state. generator.c decides what each step takes, cache.c finds room for it, and
 * batch.c runs it. They reach the program through the public API alone. */
#ifndef PB_GENERATE_GENERATOR_H
#define PB_GENERATE_GENERATOR_H

#include "base/vector.h"
#include "generate/interface.h"

enum {
    PB_PAGE_SLOTS = 16 /* enough for long runs of memory, and little to waste on a sequence */
};

typedef PB_VECTOR(int32_t) pb_id_vector;

typedef struct pb_sequence {
    pb_arena arena;
    struct pb_sequence *next;
    int64_t number;
    pb_sampling sampling;
    pb_id_vector tokens; /* the prompt, and those made since */
    int32_t prompt_length;
    int32_t cached; /* how many of the tokens have their keys and values in the cache */
    pb_id_vector pages;

    /* In the current step: */
    int32_t taken; /* how many tokens it runs, from `cached` */
    pb_token result;
} pb_sequence;

struct pb_generator {
    pb_arena arena;   /* all failures unwind to this one */
    pb_arena scratch; /* of the latest step */
    pb_context *context;
    int32_t step_entry, reserve_entry;
    int64_t vocabulary, restart_length;
    pb_id_vector end_tokens;
    int64_t cache_tokens, chunk_tokens, most_running; /* the options */

    pb_sequence *sequences, **end; /* oldest first */
    size_t count;
    int64_t next_number;

    PB_VECTOR(bool) is_page_used;
    pb_buffer logits; /* on the device, where they stay */
};

/* ---- The cache ---- */

pb_error *pb_cache_reserve(pb_generator *generator, int64_t slots);

/* Gives a sequence pages for all its tokens. The error is that the cache cannot grow. */
pb_error *pb_cache_take_pages(pb_generator *generator, pb_sequence *sequence);
void pb_cache_return_pages(pb_generator *generator, const pb_sequence *sequence);

static inline int32_t pb_slot_of(const pb_sequence *sequence, int64_t position) {
    return sequence->pages.items[position / PB_PAGE_SLOTS] * PB_PAGE_SLOTS +
           (int32_t)(position % PB_PAGE_SLOTS);
}

/* ---- A step ---- */

typedef struct pb_batch {
    PB_VECTOR(pb_sequence *) singles; /* those whose tokens go as singles */
    pb_sequence *chunk;               /* or NULL */
} pb_batch;

/* Whether the current step reads the last of its tokens, and so makes another. */
static inline bool pb_makes_token(const pb_sequence *sequence) {
    return sequence->cached + sequence->taken == sequence->tokens.count;
}

/* Runs a batch that is not empty, and sets `result.id` of each sequence that makes a token. */
void pb_batch_run(pb_generator *generator, const pb_batch *batch);

#endif
