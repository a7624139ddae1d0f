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

static void agrees_with_the_interpreter(void **state) {
    const gpu_case *chosen = *state;
    if (getenv("PB_TEST_GPU")) {
        assert_ok(check_postfix(chosen->graph, "cuda"));
        return;
    }
    for (int32_t i = 0; i < PB_COUNT(architectures); i++) {
        if (getenv("PB_TEST_ALL") || i == (chosen - gpu_cases) % PB_COUNT(architectures)) {
            use_emulator(architectures[i]);
            assert_ok(
                pb_error_wrap(check_postfix(chosen->graph, "cuda"), "on %s", architectures[i]));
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
