/* Sources that the cache lacks are compiled on several threads, longest first, so that no long one
 * is left to run alone at the end. Those threads touch only their own job, never the arena. */
#include "codegen/build.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "codegen/cache.h"
#include "codegen/custom.h"
#include "platform/threads.h"

/* Listing a large cache takes as long as compiling a kernel, so about one new entry in this many
 * sets off a trim. Keys are random enough to choose which. */
enum {
    ENTRIES_PER_TRIM = 64
};

typedef struct job {
    const char *source, *label;
    size_t length;
    pb_cache_key key;
    pb_buffer code;
} job;

typedef struct build {
    const pb_target *target;
    const pb_options *options;
    pb_cache cache;
    job *jobs;
    int32_t count;
    PB_VECTOR(job *) missing;
    atomic_int done;
} build;

static void release_build(void *resource) {
    build *state = resource;
    for (int32_t i = 0; i < state->count; i++) {
        free(state->jobs[i].code.data);
    }
}

static pb_error *report(build *state) {
    return pb_options_report(state->options, "compiling kernels", atomic_load(&state->done),
                             state->count);
}

/* Takes over the compiler's error. Source that a user wrote is the user's to mend. */
static pb_error *blame(const job *work, const pb_target *target, pb_error *error) {
    if (!strstr(work->source, PB_USER_SOURCE_MARK)) {
        return pb_error_wrap(error, "compiling %s for %s", work->label, target->name);
    }
    pb_error *blamed = pb_error_new(PB_INVALID, "the kernel of %s does not compile for %s: %s",
                                    work->label, target->name, pb_error_message(error));
    pb_error_free(error);
    return blamed;
}

static pb_error *compile_one(void *data, int64_t item, bool on_caller) {
    build *state = data;
    job *work = state->missing.items[item];
    pb_error *error = state->target->backend->compile(state->target, work->source, &work->code);
    if (error) {
        return blame(work, state->target, error);
    }
    pb_cache_put(&state->cache, &work->key, (pb_bytes){work->code.data, work->code.size});
    if (strtoul(work->key.hex + PB_DIGEST_LENGTH - 2, NULL, 16) % ENTRIES_PER_TRIM == 0) {
        pb_cache_trim(&state->cache);
    }
    bool is_last = atomic_fetch_add(&state->done, 1) + 1 == state->count;
    return on_caller && !is_last ? report(state) : NULL;
}

static int longest_first(const void *a, const void *b) {
    const job *first = *(job *const *)a;
    const job *second = *(job *const *)b;
    int order = pb_compare((int64_t)second->length, (int64_t)first->length);
    return order ? order : pb_compare(first - second, 0);
}

static void prune_missing(pb_arena *arena, build *state) {
    const char **sources = PB_NEW(arena, const char *, state->missing.count);
    for (int32_t i = 0; i < state->missing.count; i++) {
        sources[i] = state->missing.items[i]->source;
    }
    state->target->backend->prune(arena, state->target, sources, state->missing.count);
    for (int32_t i = 0; i < state->missing.count; i++) {
        state->missing.items[i]->source = sources[i];
        state->missing.items[i]->length = strlen(sources[i]);
    }
}

static void compile_missing(pb_arena *arena, build *state, int32_t threads) {
    atomic_store(&state->done, state->count - state->missing.count);
    if (state->missing.count > 0) {
        pb_raise_if(arena, report(state));
        if (state->target->backend->prune) {
            prune_missing(arena, state);
        }
        qsort((void *)state->missing.items, (size_t)state->missing.count, sizeof(job *),
              longest_first);
        pb_raise_if(arena, pb_parallel_for(state->missing.count, threads, compile_one, state));
    }
}

pb_bytes *pb_build_kernels(pb_arena *arena, const pb_target *target, const pb_options *options,
                           pb_kernel_source_vector sources) {
    int32_t count = sources.count;
    int64_t threads = 0;
    pb_raise_if(arena, pb_options_get_integer(options, "jobs", 0, PB_MAX_THREADS, &threads));
    build *state = PB_NEW(arena, build, 1);
    *state =
        (build){target, options, pb_cache_open(arena, options), PB_NEW(arena, job, count), count};
    pb_defer(arena, release_build, state);

    for (int32_t i = 0; i < count; i++) {
        job *work = &state->jobs[i];
        const pb_kernel_source *source = &sources.items[i];
        *work = (job){source->text, source->label, strlen(source->text)};
        work->key = pb_cache_key_make(target->cache_key, source->text);
        if (!pb_cache_get(&state->cache, &work->key, &work->code)) {
            PB_PUSH(arena, state->missing, work);
        }
    }
    compile_missing(arena, state, threads ? (int32_t)threads : pb_processor_count());

    pb_bytes *codes = PB_NEW(arena, pb_bytes, count);
    for (int32_t i = 0; i < count; i++) {
        codes[i] = (pb_bytes){state->jobs[i].code.data, state->jobs[i].code.size};
    }
    pb_raise_if(arena, report(state));
    return codes;
}
