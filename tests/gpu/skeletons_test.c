/* Every path of the portable skeletons agrees with the interpreter: on the emulator, for GPUs with
 * and without asynchronous copies and clusters, or with PB_TEST_GPU=1 on this machine's own. Each
 * case runs on one of those, in turn; with PB_TEST_ALL=1, on all. */
#include <stdlib.h>

#include "base/text.h"
#include "gpu/cases.h"
#include "support/emulator.h"
#include "support/postfix.h"
#include "support/test.h"

static const char *const architectures[] = {"sm_90", "sm_80", "sm_75"};

typedef struct trial {
    pb_arena arena;
    const gpu_case *chosen;
} trial;

static void check(void *data) {
    trial *work = data;
    postfix_graph built = build_postfix(&work->arena, work->chosen->graph);
    pb_options *options = pb_options_create();
    pb_options_set(options, "target", "cuda");
    pb_options_set(options, "device", "cuda:0");
    char *report = NULL;
    pb_error *error =
        pb_check(built.graph, options, built.inputs.items, (size_t)built.inputs.count, &report);
    pb_string_free(report);
    pb_options_free(options);
    pb_raise_if(&work->arena, error);
}

static pb_error *try_case(const gpu_case *chosen) {
    trial work = {.chosen = chosen};
    pb_error *error = pb_try(&work.arena, check, &work);
    pb_arena_release(&work.arena);
    return error;
}

static void agrees_with_the_interpreter(void **state) {
    const gpu_case *chosen = *state;
    if (getenv("PB_TEST_GPU")) {
        assert_ok(try_case(chosen));
        return;
    }
    for (int32_t i = 0; i < PB_COUNT(architectures); i++) {
        if (getenv("PB_TEST_ALL") || i == (chosen - gpu_cases) % PB_COUNT(architectures)) {
            use_emulator(architectures[i]);
            assert_ok(pb_error_wrap(try_case(chosen), "on %s", architectures[i]));
        }
    }
}

int main(int count, char **arguments) {
    struct CMUnitTest tests[PB_COUNT(gpu_cases)];
    for (int32_t i = 0; i < PB_COUNT(gpu_cases); i++) {
        tests[i] = (struct CMUnitTest){gpu_cases[i].name, agrees_with_the_interpreter,
                                       .initial_state = (void *)&gpu_cases[i]};
    }
    if (count > 1) {
        cmocka_set_test_filter(arguments[1]);
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
