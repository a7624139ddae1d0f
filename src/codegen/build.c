/* Units that the cache lacks are compiled on several threads, longest first, so that no long one
 * is left to run alone at the end. Those threads touch only their own job, never the arena.
 *
 * Starting a C compiler takes as long as a small kernel does, so a large program's kernels share
 * units. A kernel's digest picks its unit. The code then does not depend on what the cache held,
 * and a change to a few kernels leaves the other units as they were. */
#include "codegen/build.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/map.h"
#include "codegen/cache.h"
#include "codegen/custom.h"
#include "platform/threads.h"

enum {
    /* Listing a large cache takes as long as compiling a kernel, so about one new entry in this
     * many sets off a trim. Keys are random enough to choose which. */
    ENTRIES_PER_TRIM = 64,
    /* With fewer, each is a unit: that keeps many cores busy, and other programs find it cached. */
    FEWEST_JOINED_KERNELS = 32,
    MOST_KERNELS_IN_A_UNIT = 8, /* on average */
    RANDOM_DIGITS = 4,
};

typedef struct job {
    pb_unit unit;
    int32_t family, first_kernel;
    const char *label;
    size_t length;
    pb_cache_key key;
    pb_buffer code;
} job;

typedef struct build {
    const pb_target *target;
    const pb_options *options;
    pb_cache cache;
    job *jobs;
    int32_t count, kernel_count;
    PB_VECTOR(job *) missing;
    atomic_int done; /* kernels */
} build;

static void release_build(void *resource) {
    build *state = resource;
    for (int32_t i = 0; i < state->count; i++) {
        free(state->jobs[i].code.data);
    }
}

static int32_t random_number(const pb_cache_key *key) {
    return (int32_t)strtol(key->hex + PB_DIGEST_LENGTH - RANDOM_DIGITS, NULL, 16);
}

static pb_error *report(build *state) {
    return pb_options_report(state->options, "compiling kernels", atomic_load(&state->done),
                             state->kernel_count);
}

/* Takes over the compiler's error. Source that a user wrote is the user's to mend. */
static pb_error *blame(const job *work, const pb_target *target, pb_error *error) {
    if (!strstr(work->unit.text, PB_USER_SOURCE_MARK)) {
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
    pb_error *error = state->target->backend->compile(state->target, work->unit.text, &work->code);
    if (error) {
        return blame(work, state->target, error);
    }
    pb_cache_put(&state->cache, &work->key, (pb_bytes){work->code.data, work->code.size});
    if (random_number(&work->key) % ENTRIES_PER_TRIM == 0) {
        pb_cache_trim(&state->cache);
    }
    int32_t kernels = work->unit.sources.count;
    bool is_last = atomic_fetch_add(&state->done, kernels) + kernels == state->kernel_count;
    return on_caller && !is_last ? report(state) : NULL;
}

static int longest_first(const void *a, const void *b) {
    const job *first = *(job *const *)a;
    const job *second = *(job *const *)b;
    int order = pb_compare((int64_t)second->length, (int64_t)first->length);
    return order ? order : pb_compare(first - second, 0);
}

static void write_missing(pb_arena *arena, build *state) {
    int64_t families = 0;
    PB_EACH (work, state->missing) {
        families = pb_larger(families, (*work)->family + 1);
    }
    for (int32_t family = 0; family < families; family++) {
        PB_VECTOR(pb_unit *) units = {0};
        PB_EACH (work, state->missing) {
            if ((*work)->family == family) {
                PB_PUSH(arena, units, &(*work)->unit);
            }
        }
        if (units.count > 0) {
            state->target->backend->write_units(arena, state->target, units.items, units.count);
        }
    }
    PB_EACH (work, state->missing) {
        (*work)->length = strlen((*work)->unit.text);
    }
}

static void compile_missing(pb_arena *arena, build *state, int32_t threads) {
    if (state->missing.count > 0) {
        pb_raise_if(arena, report(state));
        write_missing(arena, state);
        qsort((void *)state->missing.items, (size_t)state->missing.count, sizeof(job *),
              longest_first);
        pb_raise_if(arena, pb_parallel_for(state->missing.count, threads, compile_one, state));
    }
}

static const int32_t *find_families(pb_arena *arena, const pb_backend *backend,
                                    pb_kernel_source_vector sources) {
    const char **texts = PB_NEW(arena, const char *, sources.count);
    int32_t *none = PB_NEW(arena, int32_t, sources.count);
    for (int32_t i = 0; i < sources.count; i++) {
        texts[i] = sources.items[i].text;
        none[i] = PB_NO_FAMILY;
    }
    return backend->find_families ? backend->find_families(arena, texts, sources.count) : none;
}

/* A job's key covers all its kernels' keys. */
static void form_jobs(pb_arena *arena, build *state, pb_kernel_source_vector sources,
                      bool may_join) {
    const int32_t *families = find_families(arena, state->target->backend, sources);
    int32_t buckets = 1;
    while (buckets * MOST_KERNELS_IN_A_UNIT < sources.count) {
        buckets *= 2;
    }
    pb_map numbers = {0};
    for (int32_t i = 0; i < sources.count; i++) {
        const pb_kernel_source *source = &sources.items[i];
        pb_cache_key key = pb_cache_key_make(state->target->cache_key, source->text);
        bool joins =
            may_join && families[i] != PB_NO_FAMILY && sources.count >= FEWEST_JOINED_KERNELS;
        int32_t place[] = {families[i], joins ? random_number(&key) % buckets : i};
        job *work = state->jobs + pb_map_get(&numbers, place, sizeof place, state->count);
        if (work == state->jobs + state->count) {
            pb_map_set(arena, &numbers, place, sizeof place, state->count++);
            *work = (job){{.text = source->text}, families[i], i, source->label, .key = key};
        } else {
            work->key = pb_cache_key_make(work->key.hex, key.hex);
            work->label = pb_format(arena, "%s; %s", work->label, source->label);
        }
        PB_PUSH(arena, work->unit.sources, source->text);
    }
}

pb_bytes *pb_build_kernels(pb_arena *arena, const pb_target *target, const pb_options *options,
                           pb_kernel_source_vector sources, bool may_join) {
    int64_t threads = 0;
    pb_raise_if(arena, pb_options_get_integer(options, "jobs", 0, PB_MAX_THREADS, &threads));
    build *state = PB_NEW(arena, build, 1);
    *state = (build){target, options, pb_cache_open(arena, options),
                     PB_NEW(arena, job, sources.count), .kernel_count = sources.count};
    pb_defer(arena, release_build, state);

    form_jobs(arena, state, sources, may_join);
    for (job *work = state->jobs; work < state->jobs + state->count; work++) {
        if (pb_cache_get(&state->cache, &work->key, &work->code)) {
            state->done += work->unit.sources.count;
        } else {
            PB_PUSH(arena, state->missing, work);
        }
    }
    compile_missing(arena, state, threads ? (int32_t)threads : pb_processor_count());

    pb_bytes *codes = PB_NEW(arena, pb_bytes, sources.count);
    for (const job *work = state->jobs; work < state->jobs + state->count; work++) {
        codes[work->first_kernel] = (pb_bytes){work->code.data, work->code.size};
    }
    pb_raise_if(arena, report(state));
    return codes;
}
