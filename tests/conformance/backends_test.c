/* The conformance suite: every back end against the interpreter. docs/conformance.md says how to
 * choose targets and cases. Each target runs in processes of its own, since a process can open only
 * one driver of a vendor's, the real one or the emulator. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/cases.h"
#include "conformance/coverage.h"
#include "graph/text/text_form.h"
#include "support/emulator.h"
#include "support/random.h"
#include "support/random_graph.h"
#include "support/test.h"

#define EMULATED "emulated:"
#define COMPILED "compiled:"

enum {
    USUAL_RANDOM_GRAPHS = 50,
    ALL_RANDOM_GRAPHS = 5000, /* when they are asked for by name */
    MOST_RANDOM_STEPS = 12,
    MOST_PROCESSES = 256,
};

/* Of the sample. Under a sanitizer a case takes several times as long. */
#ifdef __SANITIZE_ADDRESS__
#define THINNING 3
#else
#define THINNING 1
#endif

typedef struct target_choice {
    const char *name;
    int32_t sampling; /* a quick run takes one case in this many */
} target_choice;

static const target_choice all_targets[] = {
#ifdef __x86_64__
    {"cpu:x86-64-v4-amx,precision=bf16", 16},
    {"cpu:x86-64-v4-vnni", 16},
    {"cpu:x86-64-v4", 8},
    {"cpu:x86-64-v3", 16},
    {"cpu:x86-64-v3,precision=bf16", 64},
    {"cpu:x86-64-v2", 16},
#else
    {"cpu", 4},
#endif
    {"cpu,precision=f16", 32},
    {EMULATED "sm_75,precision=f16", 32},
    {EMULATED "sm_80", 32},
    {EMULATED "sm_80,precision=f16", 32},
    {EMULATED "sm_90,precision=f16", 32},
    {EMULATED "sm_90,precision=tf32", 64},
    {EMULATED "gfx906,precision=f16", 32},
    {EMULATED "gfx942", 32},
    {EMULATED "gfx942,precision=f16", 32},
    {EMULATED "gfx1030", 32},
    {EMULATED "gfx1100,precision=f16", 32},
    {EMULATED "gfx1201,precision=f16", 32},
    {"hip", 4},
    {"hip,precision=f16", 4},
    {"cuda", 4},
    {"cuda,precision=f16", 4},
};

typedef struct test_case {
    const char *name;
    void (*build)(trial *test, const struct test_case *chosen);
    const char *source;
    int32_t number; /* a type, a number format, or a random graph's seed */
    int32_t steps;  /* of a random graph */
} test_case;

typedef PB_VECTOR(test_case) case_vector;

/* Of the processes that divide a target's cases among them. */
typedef struct share {
    int32_t number, count;
} share;

/* Of this process's target. */
static const char *target;
static const char *device;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static void from_recipe(trial *test, const test_case *chosen) {
    build_recipe(test->graph, chosen->source);
}

static void from_text(trial *test, const test_case *chosen) {
    const char *text = pb_format(test->graph->arena, "pb graph 1\n%s", chosen->source);
    pb_graph_parse(test->graph, chosen->name, (pb_bytes){text, strlen(text)});
}

static void from_operations(trial *test, const test_case *chosen) {
    build_operations(test, chosen->number);
}

static void from_casts(trial *test, const test_case *chosen) {
    build_casts(test, chosen->number);
}

static void from_format(trial *test, const test_case *chosen) {
    const pb_format_info *format = pb_format_info_of((pb_number_format)chosen->number);
    if (strcmp(chosen->source, "elements") == 0) {
        build_format_elements(test->graph, format);
    } else if (strcmp(chosen->source, "product") == 0) {
        build_format_product(test->graph, format);
    } else {
        build_format_weights(test->graph, format, strcmp(chosen->source, "one-row") == 0 ? 1 : 40);
    }
}

static void from_seed(trial *test, const test_case *chosen) {
    build_random_graph(test->graph, (uint64_t)chosen->number, chosen->steps);
    test->least_size = 1;
}

typedef struct attempt {
    trial test;
    const test_case *chosen;
} attempt;

static void build_and_run(void *data) {
    attempt *work = data;
    work->chosen->build(&work->test, work->chosen);
    run_trial(work->test.graph->arena, &work->test);
    if (work->chosen->build == from_seed) {
        count_coverage(work->test.graph->arena, &work->test);
    }
}

static pb_error *try_case(const test_case *chosen, bool shows_failure) {
    attempt work = {{pb_graph_create(), target, device}, chosen};
    work.test.must_fault = starts_with(chosen->name, "fault/");
    pb_error *error = pb_try(work.test.graph->arena, build_and_run, &work);
    if (error && shows_failure) {
        pb_text text = {.arena = work.test.graph->arena};
        pb_graph_print(&text, work.test.graph, false, NULL);
        fputs(pb_text_string(&text), stderr);
    }
    pb_graph_free(work.test.graph);
    return error;
}

/* A random graph that fails is cut to its shortest start that does, and shown. */
static void run_case(void **state) {
    const test_case *chosen = *state;
    pb_error *error = try_case(chosen, false);
    test_case shorter = *chosen;
    for (shorter.steps = 1; error && shorter.steps <= chosen->steps; shorter.steps++) {
        pb_error *earlier = try_case(&shorter, true);
        if (earlier) {
            pb_error_free(error);
            error = earlier;
            break;
        }
    }
    assert_ok(error);
}

static void add_written(pb_arena *arena, case_vector *cases, const written_case *list,
                        void (*build)(trial *, const test_case *)) {
    for (; list->name; list++) {
        PB_PUSH(arena, *cases, {list->name, build, list->source});
    }
}

static void add_formats(pb_arena *arena, case_vector *cases) {
    static const char *const uses[] = {"elements", "one-row", "many-rows", "product"};
    for (int32_t i = 0; i < PB_FORMAT_COUNT; i++) {
        const pb_format_info *row = &pb_format_infos[i];
        for (int32_t k = 0; row->bits <= CHAR_BIT && k < PB_COUNT(uses); k++) {
            PB_PUSH(arena, *cases,
                    {pb_format(arena, "format/%s/%s", row->name, uses[k]), from_format, uses[k],
                     (int32_t)row->format});
        }
    }
}

static case_vector list_cases(pb_arena *arena, int32_t random_count) {
    case_vector cases = {0};
    add_written(arena, &cases, arithmetic_recipes, from_recipe);
    add_written(arena, &cases, quantized_recipes, from_recipe);
    add_formats(arena, &cases);
    add_written(arena, &cases, training_recipes, from_recipe);
    for (int32_t seed = 0; seed < random_count; seed++) {
        PB_PUSH(arena, cases,
                {pb_format(arena, "random/%04d", seed), from_seed, NULL, seed,
                 2 + seed % (MOST_RANDOM_STEPS - 1)});
    }
    if (strstr(target, "precision=")) {
        return cases;
    }
    add_written(arena, &cases, exact_recipes, from_recipe);
    add_written(arena, &cases, text_cases, from_text);
    for (pb_type type = 1; type < PB_TYPE_END; type++) {
        const char *name = pb_type_name(type);
        PB_PUSH(arena, cases, {pb_format(arena, "scalar/%s", name), from_operations, NULL, type});
        PB_PUSH(arena, cases, {pb_format(arena, "cast/%s", name), from_casts, NULL, type});
    }
    return cases;
}

/* The word at *cursor, which moves on; NULL at the end. */
static const char *next_word(pb_arena *arena, const char **cursor) {
    *cursor += strspn(*cursor, " ");
    int length = (int)strcspn(*cursor, " ");
    *cursor += length;
    return length ? pb_format(arena, "%.*s", length, *cursor - length) : NULL;
}

static bool is_named_in(pb_arena *arena, const char *name, const char *prefixes) {
    for (const char *prefix; (prefix = next_word(arena, &prefixes));) {
        if (strcmp(prefix, "all") == 0 || starts_with(name, prefix)) {
            return true;
        }
    }
    return false;
}

static void free_graph(void *graph) {
    pb_graph_free(graph);
}

/* Keeps a context until the arena's end, so that a GPU is not started again for each case. */
static void hold_device(void *arena) {
    trial probe = {pb_graph_create(), target, device};
    pb_defer(arena, free_graph, probe.graph);
    build_recipe(probe.graph, "neg(f32[1])");
    open_trial(arena, &probe);
}

/* Only a real GPU or a CPU level may be missing, and only if nobody asked for it. */
static bool may_be_absent(const target_choice *choice) {
    return !getenv("PB_TARGETS") &&
           (starts_with(choice->name, "cuda") || starts_with(choice->name, "hip") ||
            strstr(choice->name, "x86-64-v"));
}

static int run_share(pb_arena *arena, const target_choice *choice, int32_t place, share part) {
    const char *wanted = getenv("PB_CASES");
    int32_t sampling = sample_size(choice->sampling * THINNING, 1);
    case_vector cases = list_cases(
        arena, wanted && strstr(wanted, "random/") ? ALL_RANDOM_GRAPHS : USUAL_RANDOM_GRAPHS);
    PB_VECTOR(struct CMUnitTest) tests = {0};
    for (int32_t i = 0, position = 0; i < cases.count; i++) {
        test_case *chosen = &cases.items[i];
        if ((wanted ? is_named_in(arena, chosen->name, wanted) : (i + place) % sampling == 0) &&
            position++ % part.count == part.number) {
            PB_PUSH(arena, tests,
                    {pb_format(arena, "%s %s", choice->name, chosen->name), run_case,
                     .initial_state = chosen});
        }
    }
    if (tests.count == 0 && part.number == 0) {
        print_error("no case of %s has a name that starts as PB_CASES says\n", choice->name);
        return 1;
    }
    return _cmocka_run_group_tests(choice->name, tests.items, (size_t)tests.count, NULL, NULL) != 0;
}

static void choose_target(pb_arena *arena, const char *name) {
    target = name;
    if (starts_with(target, COMPILED)) {
        target += strlen(COMPILED);
        return;
    }
    if (starts_with(target, EMULATED)) {
        const char *rest = target + strlen(EMULATED);
        const char *architecture = pb_format(arena, "%.*s", (int)strcspn(rest, ","), rest);
        target = pb_format(arena, "%s:%s", use_emulator(architecture), rest);
    }
    device = pb_format(arena, "%.*s", (int)strcspn(target, ":,"), target);
}

static int run_target(pb_arena *arena, const target_choice *choice, int32_t place, share part) {
    choose_target(arena, choice->name);
    pb_error *error = pb_try(arena, hold_device, arena);
    if (!error) {
        return run_share(arena, choice, place, part);
    }
    bool is_absent = pb_error_code(error) == PB_UNAVAILABLE && may_be_absent(choice);
    print_message("%s %s: %s\n", is_absent ? "skipping" : "cannot use", choice->name,
                  pb_error_message(error));
    pb_error_free(error);
    return !is_absent;
}

static int32_t process_count(pb_arena *arena) {
    const char *setting = getenv("PB_PROCESSES");
    long count = setting ? strtol(setting, NULL, 10) : 1;
    if (count < 1 || count > MOST_PROCESSES) {
        pb_fail(arena, PB_INVALID, "PB_PROCESSES must be from 1 to %d", MOST_PROCESSES);
    }
    return (int32_t)count;
}

static bool passes_in_children(pb_arena *arena, const target_choice *choice, int32_t place) {
    int32_t count = process_count(arena);
    start_coverage(arena);
    fflush(NULL);
    for (int32_t number = 0; number < count; number++) {
        if (fork() == 0) {
            int failed = run_target(arena, choice, place, (share){number, count});
            pb_arena_release(arena);
            exit(failed);
        }
    }
    bool passed = true;
    for (int32_t number = 0; number < count; number++) {
        int status = 0;
        if (wait(&status) < 0 || status != 0) {
            print_error("%s failed%s\n", choice->name, WIFSIGNALED(status) ? " with a signal" : "");
            passed = false;
        }
    }
    finish_coverage();
    return passed;
}

static void run_targets(pb_arena *arena) {
    const char *wanted = getenv("PB_TARGETS");
    int32_t failures = 0;
    for (int32_t i = 0; !wanted && i < PB_COUNT(all_targets); i++) {
        failures += !passes_in_children(arena, &all_targets[i], i);
    }
    for (const char *name; wanted && (name = next_word(arena, &wanted));) {
        failures += !passes_in_children(arena, &(target_choice){name, 1}, 0);
    }
    if (failures > 0) {
        pb_fail(arena, PB_INTERNAL, "%d of the targets failed", failures);
    }
}

int main(void) {
    pb_error *error = run_in_arena(run_targets);
    int status = error != NULL;
    if (error) {
        print_error("%s\n", pb_error_message(error));
    }
    pb_error_free(error);
    return status;
}
