/* Every path of the portable skeletons agrees with the interpreter: on the emulator, or with
 * PB_TEST_GPU=TARGET on this machine's own GPU. Each case runs on one architecture, in turn;
 * with PB_TEST_ALL=1, on all. */
#include <stdlib.h>

#include "base/text.h"
#include "gpu/cases.h"
#include "support/emulator.h"
#include "support/postfix.h"
#include "support/test.h"

static const char *const architectures[] = {"sm_90", "gfx942",  "sm_80",  "gfx1100",
                                            "sm_75", "gfx1201", "gfx906", "gfx1030"};

static void agrees_with_the_interpreter(void **state) {
    const gpu_case *chosen = *state;
    if (getenv("PB_TEST_GPU")) {
        assert_ok(check_postfix(chosen->graph, getenv("PB_TEST_GPU")));
        return;
    }
    for (int32_t i = 0; i < PB_COUNT(architectures); i++) {
        if (getenv("PB_TEST_ALL") || i == (chosen - gpu_cases) % PB_COUNT(architectures)) {
            pb_error *error = check_postfix(chosen->graph, use_emulator(architectures[i]));
            assert_ok(pb_error_wrap(error, "on %s", architectures[i]));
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
