/* Admits and retires sequences, and decides which of their tokens each step takes.
 *
 * Sequences are admitted in order, each once the cache can hold it at its longest beside the older
 * ones. So none is ever evicted, and one fails only if it outgrows the whole cache by itself. */
#include "generate/generator.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/options.h"
#include "base/text.h"

enum {
    LONGEST_SEQUENCE = 1 << 30, /* positions are 32-bit */
    USUAL_CHUNK = 512,          /* tokens: products gain little from more rows */
    USUAL_GPU_CHUNK = 2048,     /* so that the narrowest of them fill the chip with large tiles */
    USUAL_RUNNING = 64,
    /* A step has one chunk. Other prompts up to this length go as singles beside it: their few keys
     * cost less to read for each token than the weights would for another step. */
    SHORT_PROMPT = 64,
};

/* ---- Creating ---- */

static void read_program(pb_generator *generator, const pb_program *program) {
    pb_arena *arena = &generator->arena;
    if (!program) {
        pb_fail(arena, PB_INVALID, "the program is NULL");
    }
    generator->step_entry = pb_entry_find(program, PB_DECODER_ENTRY);
    generator->reserve_entry = pb_entry_find(program, PB_RESERVE_ENTRY);
    if (generator->step_entry < 0 || generator->reserve_entry < 0) {
        pb_fail(
            arena, PB_INVALID,
            "the program cannot generate: compile it from a Hugging Face folder or a GGUF file");
    }
    const char *text = pb_metadata_value(program, PB_END_TOKENS_KEY);
    for (int64_t id; text && pb_parse_integer(&text, &id); text += *text == ',') {
        PB_PUSH(arena, generator->end_tokens, (int32_t)id);
    }
    text = pb_metadata_value(program, PB_RESTART_KEY);
    if (!text || !pb_parse_integer(&text, &generator->restart_length)) {
        generator->restart_length = LONGEST_SEQUENCE;
    }
}

static int64_t read_count(pb_generator *generator, const pb_options *options, const char *key,
                          int64_t value) {
    pb_raise_if(&generator->arena,
                pb_options_get_integer(options, key, 1, LONGEST_SEQUENCE, &value));
    return value;
}

static pb_error *start(pb_generator *generator, const pb_program *program,
                       const pb_options *options) {
    pb_arena *arena = &generator->arena;
    PB_CATCH(arena, error) {
        return error;
    }
    pb_raise_if(arena, pb_options_verify(options, PB_FOR_GENERATOR | PB_FOR_CONTEXT));
    generator->cache_tokens = read_count(generator, options, "cache_tokens", LONGEST_SEQUENCE);
    generator->most_running = read_count(generator, options, "sequences", USUAL_RUNNING);
    read_program(generator, program);

    pb_options for_context = pb_options_only(arena, options, PB_FOR_CONTEXT);
    pb_raise_if(arena, pb_context_create(program, &for_context, &generator->context));
    bool is_on_cpu = strncmp(pb_context_device(generator->context), "cpu", strlen("cpu")) == 0;
    generator->chunk_tokens =
        read_count(generator, options, "chunk_tokens", is_on_cpu ? USUAL_CHUNK : USUAL_GPU_CHUNK);
    int64_t logits[2];
    pb_raise_if(arena, pb_get_shape(generator->context, generator->step_entry, PB_OUTPUT,
                                    PB_DECODER_LOGITS, logits, 2));
    generator->vocabulary = logits[1];
    if (pb_options_get(options, "cache_tokens", NULL)) {
        int64_t slots = pb_round_up(generator->cache_tokens, PB_PAGE_SLOTS);
        pb_raise_if(arena, pb_cache_reserve(generator, slots));
    }
    return NULL;
}

pb_error *pb_generator_create(const pb_program *program, const pb_options *options,
                              pb_generator **generator) {
    if (!generator) {
        return pb_error_new(PB_INVALID, "the place for the generator is NULL");
    }
    pb_generator *made = *generator = calloc(1, sizeof *made);
    if (!made) {
        return pb_out_of_memory();
    }
    made->end = &made->sequences;
    pb_error *error = start(made, program, options);
    if (error) {
        pb_generator_free(made);
        *generator = NULL;
    }
    return error;
}

const char *pb_generator_device(const pb_generator *generator) {
    return pb_context_device(generator ? generator->context : NULL);
}

/* ---- Joining and leaving ---- */

static void retire(pb_generator *generator, pb_sequence **link) {
    pb_sequence *sequence = *link;
    *link = sequence->next;
    generator->end = *link ? generator->end : link;
    generator->count--;
    pb_cache_return_pages(generator, sequence);
    pb_arena_release(&sequence->arena);
    free(sequence);
}

void pb_generator_free(pb_generator *generator) {
    if (!generator) {
        return;
    }
    while (generator->sequences) {
        retire(generator, &generator->sequences);
    }
    pb_device_free(generator->context, generator->logits.data);
    pb_context_free(generator->context);
    pb_arena_release(&generator->scratch);
    pb_arena_release(&generator->arena);
    free(generator);
}

static pb_error *check_prompt(const pb_generator *generator, const int32_t *prompt, size_t length) {
    if (!prompt || length == 0) {
        return pb_error_new(PB_INVALID, "a prompt needs at least one token");
    }
    if (length >= LONGEST_SEQUENCE) {
        return pb_error_new(PB_LIMIT, "a prompt of %zu tokens is too long", length);
    }
    for (size_t i = 0; i < length; i++) {
        if (prompt[i] < 0 || prompt[i] >= generator->vocabulary) {
            return pb_error_new(PB_INVALID,
                                "token %zu of the prompt is %d, outside the vocabulary of %" PRId64,
                                i, prompt[i], generator->vocabulary);
        }
    }
    return NULL;
}

static pb_error *check_sampling(const pb_sampling *sampling) {
    const char *fault = sampling->max_tokens < 1 ? "max_tokens must be at least 1"
                        : !isfinite(sampling->temperature) || sampling->temperature < 0
                            ? "temperature must be finite, and not negative"
                        : sampling->top_k < 0 ? "top_k must not be negative"
                        : !(sampling->top_p >= 0 && sampling->top_p <= 1) ||
                                (sampling->top_p == 0 && sampling->temperature > 0)
                            ? "top_p must be above 0, and at most 1"
                            : NULL;
    return fault ? pb_error_new(PB_INVALID, "%s", fault) : NULL;
}

pb_error *pb_generator_add(pb_generator *generator, const int32_t *prompt, size_t length,
                           const pb_sampling *sampling, int64_t *sequence) {
    if (!generator || !sampling) {
        return pb_error_new(PB_INVALID, "the generator or the sampling is NULL");
    }
    PB_RETURN_IF_ERROR(check_prompt(generator, prompt, length));
    PB_RETURN_IF_ERROR(check_sampling(sampling));
    pb_sequence *const added = calloc(1, sizeof *added);
    if (!added) {
        return pb_out_of_memory();
    }
    PB_CATCH(&generator->arena, error) {
        pb_arena_release(&added->arena);
        free(added);
        return error;
    }
    added->arena.outer = &generator->arena;
    added->sampling = *sampling;
    added->sampling.max_tokens = pb_smaller(sampling->max_tokens, LONGEST_SEQUENCE);
    added->tokens.items = pb_duplicate(&added->arena, prompt, length, sizeof *prompt);
    added->tokens.count = added->tokens.capacity = added->prompt_length = (int32_t)length;
    added->number = generator->next_number++;
    *generator->end = added;
    generator->end = &added->next;
    generator->count++;
    if (sequence) {
        *sequence = added->number;
    }
    return NULL;
}

void pb_generator_remove(pb_generator *generator, int64_t sequence) {
    for (pb_sequence **link = generator ? &generator->sequences : NULL; link && *link;
         link = &(*link)->next) {
        if ((*link)->number == sequence) {
            retire(generator, link);
            return;
        }
    }
}

size_t pb_generator_count(const pb_generator *generator) {
    return generator ? generator->count : 0;
}

/* ---- Steps ---- */

/* The last new token is never run, so it needs no slot. */
static int64_t most_pages(const pb_generator *generator, const pb_sequence *sequence) {
    int64_t longest = sequence->prompt_length + sequence->sampling.max_tokens - 1;
    return pb_ceiling_divide(pb_smaller(longest, generator->cache_tokens), PB_PAGE_SLOTS);
}

/* Gives the sequence its pages, and room for its next token, or else marks it as failed. */
static bool find_room(pb_generator *generator, pb_sequence *sequence) {
    pb_id_vector *tokens = &sequence->tokens;
    tokens->items = pb_vector_make_room(&sequence->arena, tokens->items, tokens->count,
                                        &tokens->capacity, sizeof *tokens->items);
    pb_error *error =
        tokens->count > generator->cache_tokens
            ? pb_error_new(PB_LIMIT, "it holds %" PRId64 " tokens; raise the option 'cache_tokens'",
                           generator->cache_tokens)
            : pb_cache_take_pages(generator, sequence);
    if (error) {
        error = pb_error_wrap(error, "the cache has no room for the %d tokens of sequence %" PRId64,
                              tokens->count, sequence->number);
        pb_adopt_error(&generator->scratch, error);
        sequence->result = (pb_token){sequence->number, -1, PB_FAILED, error};
    }
    return !error;
}

/* Sets how many tokens each sequence runs, and gives how many sequences it has seen. */
static int32_t plan_batch(pb_generator *generator, pb_batch *batch) {
    int64_t spare_pages = pb_ceiling_divide(generator->cache_tokens, PB_PAGE_SLOTS);
    int64_t spare_tokens = generator->chunk_tokens;
    bool has_limit = generator->cache_tokens < LONGEST_SEQUENCE;
    int32_t seen = 0;
    for (pb_sequence *each = generator->sequences; each && seen < generator->most_running;
         each = each->next, seen++) {
        spare_pages -= has_limit ? most_pages(generator, each) : 0;
        if (spare_pages < 0) {
            break;
        }
        each->result = (pb_token){each->number};
        each->taken = 0;
        int32_t unread = each->tokens.count - each->cached;
        bool is_short = each->tokens.count <= SHORT_PROMPT;
        bool must_wait = unread > 1 && (spare_tokens == 0 || (batch->chunk && !is_short));
        if (must_wait || !find_room(generator, each)) {
            continue;
        }
        each->taken = unread > 1 ? (int32_t)pb_smaller(unread, spare_tokens) : 1;
        spare_tokens -= unread > 1 ? each->taken : 0;
        if (unread > 1 && !batch->chunk) {
            batch->chunk = each;
        } else {
            PB_PUSH(&generator->scratch, batch->singles, each);
        }
    }
    return seen;
}

/* Whether the sequence has a result. Nothing here can fail, so a step happens whole or not at all.
 */
static bool advance(const pb_generator *generator, pb_sequence *sequence) {
    pb_token *result = &sequence->result;
    bool has_token = pb_makes_token(sequence);
    sequence->cached += sequence->taken;
    if (!has_token || result->ending == PB_FAILED) {
        return result->ending == PB_FAILED;
    }
    if (sequence->tokens.count == generator->restart_length) {
        sequence->cached = 0;
    }
    sequence->tokens.items[sequence->tokens.count++] = result->id;
    if (sequence->tokens.count - sequence->prompt_length == sequence->sampling.max_tokens) {
        result->ending = PB_MAX_TOKENS;
    }
    PB_EACH (id, generator->end_tokens) {
        result->ending = *id == result->id ? PB_END_TOKEN : result->ending;
    }
    return true;
}

static void take_step(pb_generator *generator, const pb_token **tokens, size_t *count) {
    pb_batch batch = {0};
    int32_t seen = plan_batch(generator, &batch);
    pb_token *results = PB_NEW(&generator->scratch, pb_token, seen);
    if (batch.chunk || batch.singles.count > 0) {
        pb_batch_run(generator, &batch);
    }
    *tokens = results;
    for (pb_sequence **link = &generator->sequences; seen > 0; seen--) {
        if (advance(generator, *link)) {
            results[(*count)++] = (*link)->result;
        }
        if ((*link)->result.ending == PB_GOES_ON) {
            link = &(*link)->next;
        } else {
            retire(generator, link);
        }
    }
}

pb_error *pb_generator_step(pb_generator *generator, const pb_token **tokens, size_t *count) {
    if (!generator || !tokens || !count) {
        return pb_error_new(PB_INVALID, "the generator, or the place for its tokens, is NULL");
    }
    *tokens = NULL;
    *count = 0;
    pb_arena_release(&generator->scratch);
    generator->scratch.outer = &generator->arena;
    PB_CATCH(&generator->arena, error) {
        return error;
    }
    take_step(generator, tokens, count);
    return NULL;
}
