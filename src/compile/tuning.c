/* Tunes all plans at once. Trial n compiles the whole program with every plan at its nth candidate,
 * and profiles it, so each kernel is timed among its real neighbours and a model needs only as many
 * compilations as a plan has candidates. Equal plans pool their times and get one winner, whose
 * configuration goes into the kernel cache as text.
 *
 * A profile keeps kernels apart, where a run lets them overlap. So the winners stand only if whole
 * runs with them beat whole runs with the estimate's choices. */
#include "compile/compilation.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "codegen/cache.h"
#include "compile/dump.h"
#include "passes/rewrite.h"
#include "platform/threads.h"
#include "runtime/context.h"
#include "select/tuning.h"

enum {
    REPEATS = 7, /* of each profile; a step's least time counts */
    DUEL_NANOSECONDS = 200000000,
    SAMPLE_PERIOD = 1000003, /* elements, after which a sample repeats */
};

/* Timing is noisy, so the estimate's choice stands unless another beats it by this factor. */
static const double margin = 0.96;

/* Plans that have the same candidates, of which the first is the same launches. */
typedef struct contest {
    pb_cache_key key;
    const pb_preference *first; /* of its first plan, which lists the candidates */
    bool is_settled;            /* it has a remembered winner, or nothing to choose */
    const char *winner;         /* NULL for the estimate's choice */
    double seconds[PB_TUNED_CANDIDATES];
} contest;

/* An entry point's tensors, on the device. */
typedef struct samples {
    pb_bytes *inputs;
    pb_buffer *outputs;
} samples;

typedef struct tuner {
    pb_compilation *outer;
    const pb_graph *graph;
    pb_target *target;
    pb_cache cache;
    PB_VECTOR(contest) contests;
    contest **contest_of; /* for each plan */

    /* The first trial lasts, and with it the started device and these, for each entry point. */
    pb_arena *first_arena;
    pb_context *first_context;
    samples *tensors;

    /* The current trial's. */
    int32_t trial;
    pb_arena *trial_arena;
} tuner;

/* ---- Timing ---- */

static pb_context *open_context(pb_arena *arena, const pb_program *program,
                                const pb_target *target) {
    pb_options options = {.settings = {&(pb_option){"device", target->backend->name}, 1}};
    pb_context *context;
    pb_error *error = pb_context_create(program, &options, &context);
    pb_raise_if(arena, pb_error_wrap(error, "tuning for %s needs its device", target->name));
    pb_adopt_context(arena, context);
    return context;
}

typedef struct device_memory {
    pb_context *context;
    void *data;
} device_memory;

static void free_device_memory(void *memory) {
    pb_device_free(((device_memory *)memory)->context, ((device_memory *)memory)->data);
}

/* Floats are random, since zeros run faster than real data. Integers are 0, a valid index. */
static pb_bytes sample_elements(pb_arena *arena, pb_type type, size_t size) {
    size_t count = (size_t)pb_smaller((int64_t)(size / pb_type_size(type)), SAMPLE_PERIOD);
    void *data = pb_allocate(arena, count, pb_type_size(type));
    for (size_t i = 0; pb_type_is(type, PB_FLOAT) && i < count; i++) {
        double value = ldexp((double)(int64_t)pb_hash(&i, sizeof i), -63);
        pb_bits_store(type, data, (int64_t)i, pb_bits_from_real(type, value));
    }
    return (pb_bytes){data, count * pb_type_size(type)};
}

static pb_buffer sample_tensor(pb_arena *arena, pb_context *context, int32_t entry, pb_role role,
                               int32_t tensor) {
    pb_type type = pb_tensor_type(context->program, entry, role, tensor);
    size_t size;
    pb_raise_if(arena, pb_get_size(context, entry, role, tensor, &size));
    device_memory *memory = PB_NEW(arena, device_memory, 1);
    memory->context = context;
    pb_defer(arena, free_device_memory, memory);
    pb_raise_if(arena, pb_device_allocate(context, size, &memory->data));
    pb_bytes part = role == PB_INPUT ? sample_elements(arena, type, size) : (pb_bytes){0};
    for (size_t done = 0; part.size > 0 && done < size; done += part.size) {
        pb_raise_if(arena, pb_device_copy(context, (char *)memory->data + done, part.data,
                                          size - done < part.size ? size - done : part.size));
    }
    return (pb_buffer){memory->data, size};
}

static samples sample_tensors(pb_arena *arena, pb_context *context, int32_t entry) {
    const pb_signature *signature = &context->program->entries.items[entry];
    samples made = {PB_NEW(arena, pb_bytes, signature->inputs.count),
                    PB_NEW(arena, pb_buffer, signature->outputs.count)};
    for (int32_t i = 0; i < signature->inputs.count; i++) {
        pb_buffer sample = sample_tensor(arena, context, entry, PB_INPUT, i);
        made.inputs[i] = (pb_bytes){sample.data, sample.size};
    }
    return made;
}

/* Outputs whose sizes depend on data are made anew until they are large enough. */
static void run(pb_arena *arena, pb_context *context, int32_t entry, samples tensors) {
    const pb_signature *signature = &context->program->entries.items[entry];
    pb_error *error = NULL;
    do {
        pb_error_free(error);
        for (int32_t i = 0; i < signature->outputs.count; i++) {
            size_t size;
            pb_raise_if(arena, pb_get_size(context, entry, PB_OUTPUT, i, &size));
            if (size > tensors.outputs[i].size) {
                tensors.outputs[i] = sample_tensor(arena, context, entry, PB_OUTPUT, i);
            }
        }
        error = pb_run(context, entry, tensors.inputs, (size_t)signature->inputs.count,
                       tensors.outputs, (size_t)signature->outputs.count);
    } while (pb_error_code(error) == PB_TOO_SMALL);
    pb_raise_if(arena, pb_error_wrap(error, "tuning on random inputs"));
}

/* The least time of each step of an entry point. */
static const double *time_steps(pb_arena *arena, pb_context *context, int32_t entry,
                                samples tensors) {
    int32_t count = context->entries[entry].routine->steps.count;
    double *least = NULL;
    for (int32_t repeat = 0; repeat < REPEATS; repeat++) {
        double *seconds = PB_NEW(arena, double, count);
        context->entries[entry].frame.seconds = seconds;
        run(arena, context, entry, tensors);
        context->entries[entry].frame.seconds = NULL;
        for (int32_t step = 0; least && step < count; step++) {
            seconds[step] = fmin(seconds[step], least[step]);
        }
        least = seconds;
    }
    return least;
}

/* ---- Contests ---- */

static pb_cache_key key_of(pb_arena *arena, const tuner *state, const pb_context *context,
                           const pb_tuned_plan *plan) {
    pb_text launches = {.arena = arena};
    for (int32_t i = plan->first_step; i < plan->end_step; i++) {
        const pb_launch_step *launch =
            &context->entries[plan->entry].routine->steps.items[i].launch;
        pb_print(&launches, "%s %" PRId64 "\n",
                 context->target->kernels.items[launch->kernel].symbol,
                 context->entries[plan->entry].values[launch->operations]);
    }
    PB_EACH (candidate, plan->preference.offered) {
        pb_print(&launches, "%s\n", *candidate);
    }
    pb_device_info device;
    pb_raise_if(arena, context->driver->describe(0, &device));
    return pb_cache_key_make(pb_format(arena, "configuration by %s on %s with %s", PB_VERSION,
                                       device.model, state->target->cache_key),
                             pb_text_string(&launches));
}

static contest recall(const tuner *state, pb_cache_key key, const pb_preference *first) {
    contest result = {key, first, first->offered.count == 0};
    pb_buffer stored;
    if (!result.is_settled && pb_cache_get(&state->cache, &key, &stored)) {
        pb_adopt(first->arena, stored.data);
        result.is_settled = true;
        result.winner =
            pb_format(first->arena, "%.*s", (int)stored.size, (const char *)stored.data);
    }
    return result;
}

static void enter_contests(tuner *state, const pb_context *context) {
    pb_arena *arena = state->outer->arena;
    const pb_tuning *tuning = state->target->tuning;
    pb_map numbers = {0};
    state->contests.items = PB_NEW(arena, contest, tuning->plans.count);
    state->contest_of = PB_NEW(arena, contest *, tuning->plans.count);
    for (int32_t i = 0; i < tuning->plans.count; i++) {
        pb_cache_key key = key_of(arena, state, context, &tuning->plans.items[i]);
        int64_t number = pb_map_get(&numbers, key.hex, strlen(key.hex), state->contests.count);
        state->contest_of[i] = &state->contests.items[number];
        if (number == state->contests.count) {
            pb_map_set(arena, &numbers, key.hex, strlen(key.hex), state->contests.count++);
            *state->contest_of[i] = recall(state, key, &tuning->plans.items[i].preference);
        }
    }
}

static pb_context *compile_trial(const tuner *state, pb_arena *arena) {
    pb_index_pool indices = pb_index_pool_clone(arena, state->graph->indices);
    pb_compilation trial = {arena, state->outer->options, .indices = &indices};
    pb_compile_for(&trial, pb_rewrite_graph(arena, &indices, state->graph, NULL, NULL),
                   (pb_target_vector){state->target, 1, 1});
    return open_context(arena, trial.program, state->target);
}

static void run_trial(tuner *state) {
    bool is_first = state->trial == 0;
    pb_arena *arena = is_first ? state->first_arena : state->trial_arena;
    pb_context *context = compile_trial(state, arena);
    const double **seconds = PB_NEW(arena, const double *, state->graph->entries.count);
    for (int32_t entry = 0; entry < state->graph->entries.count; entry++) {
        if (is_first) {
            state->tensors[entry] = sample_tensors(arena, context, entry);
        }
        seconds[entry] = time_steps(arena, context, entry, state->tensors[entry]);
    }
    if (is_first) {
        state->first_context = context;
        enter_contests(state, context);
    }
    const pb_tuning *tuning = state->target->tuning;
    for (int32_t i = 0; i < tuning->plans.count; i++) {
        const pb_tuned_plan *plan = &tuning->plans.items[i];
        for (int32_t step = plan->first_step; step < plan->end_step; step++) {
            state->contest_of[i]->seconds[state->trial] += seconds[plan->entry][step];
        }
    }
}

/* Has each plan want its contest's winner. */
static void prefer_winners(tuner *state) {
    state->target->tuning->next = 0;
    for (int32_t i = 0; i < state->target->tuning->plans.count; i++) {
        state->target->tuning->plans.items[i].preference.wanted = state->contest_of[i]->winner;
    }
}

/* Has this candidate win each open contest that has so many, for now. False if none has. */
static bool award_all(tuner *state, int32_t candidate) {
    bool is_awarded = false;
    PB_EACH (entered, state->contests) {
        if (!entered->is_settled && candidate < entered->first->offered.count) {
            entered->winner = entered->first->offered.items[candidate];
            is_awarded = true;
        }
    }
    prefer_winners(state);
    return is_awarded;
}

/* Has the fastest win each open contest. False if that is the estimate's choice in all. */
static bool award_fastest(tuner *state) {
    bool is_upset = false;
    award_all(state, 0);
    PB_EACH (entered, state->contests) {
        double least = entered->seconds[0] * margin;
        for (int32_t i = 1; !entered->is_settled && i < entered->first->offered.count; i++) {
            if (entered->seconds[i] < least) {
                least = entered->seconds[i];
                entered->winner = entered->first->offered.items[i];
                is_upset = true;
            }
        }
    }
    prefer_winners(state);
    return is_upset;
}

/* The two programs alternately run all entry points, and each one's least time counts. */
static bool winners_beat_estimate(tuner *state) {
    pb_context *contexts[] = {state->first_context, compile_trial(state, state->trial_arena)};
    int64_t least[] = {INT64_MAX, INT64_MAX};
    int64_t end = pb_nanoseconds() + DUEL_NANOSECONDS;
    for (int32_t round = 0; round < 2 * REPEATS || pb_nanoseconds() < end; round++) {
        int64_t start = pb_nanoseconds();
        for (int32_t entry = 0; entry < state->graph->entries.count; entry++) {
            run(state->trial_arena, contexts[round % 2], entry, state->tensors[entry]);
        }
        least[round % 2] = pb_smaller(least[round % 2], pb_nanoseconds() - start);
    }
    return least[1] < least[0];
}

static void dump_contests(const tuner *state) {
    pb_text text = {.arena = state->outer->arena};
    PB_EACH (entered, state->contests) {
        for (int32_t i = 0; i < entered->first->offered.count; i++) {
            const char *candidate = entered->first->offered.items[i];
            const char *time = entered->is_settled
                                   ? "remembered"
                                   : pb_format(text.arena, "%.0f ns", 1e9 * entered->seconds[i]);
            pb_print(&text, "%s%c %s: %s\n", i == 0 ? "\n" : "",
                     strcmp(candidate, entered->winner) == 0 ? '*' : ' ', time, candidate);
        }
    }
    pb_dump_text(state->outer, state->target, "tuning.txt", &text);
}

static void tune_target(pb_compilation *compilation, const pb_graph *graph, pb_target *target) {
    pb_arena *arena = compilation->arena;
    tuner *state = &(tuner){compilation,
                            graph,
                            target,
                            pb_cache_open(arena, compilation->options),
                            .first_arena = pb_inner_arena(arena),
                            .tensors = PB_NEW(arena, samples, graph->entries.count),
                            .trial_arena = pb_inner_arena(arena)};
    target->tuning = PB_NEW(arena, pb_tuning, 1);
    target->tuning->arena = arena;
    for (; state->trial < PB_TUNED_CANDIDATES &&
           (state->trial == 0 || award_all(state, state->trial));
         state->trial++) {
        pb_raise_if(arena, pb_options_report(compilation->options, "tuning", state->trial,
                                             PB_TUNED_CANDIDATES));
        run_trial(state);
        pb_arena_release(state->trial_arena);
    }
    if (award_fastest(state) && !winners_beat_estimate(state)) {
        award_all(state, 0);
    }
    pb_arena_release(state->trial_arena);
    pb_arena_release(state->first_arena);
    dump_contests(state);
    PB_EACH (entered, state->contests) {
        if (!entered->is_settled) {
            pb_cache_put(&state->cache, &entered->key,
                         (pb_bytes){entered->winner, strlen(entered->winner)});
        }
    }
    prefer_winners(state);
}

void pb_tune(pb_compilation *compilation, const pb_graph *graph, pb_target_vector targets) {
    bool tunes = false;
    pb_raise_if(compilation->arena, pb_options_get_flag(compilation->options, "tune", &tunes));
    for (int32_t i = 0; tunes && i < targets.count; i++) {
        tune_target(compilation, graph, &targets.items[i]);
    }
}
