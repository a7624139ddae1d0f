/* Hopper's attention skeleton against the reference interpreter, in the emulator; with
 * PB_TEST_GPU=cuda, on this machine's H100. The linker sends the offers of tilings
 * here, so that small problems can be given the tilings of large ones. */
#include <stdlib.h>
#include <string.h>

#include "select/candidates.h"
#include "support/emulator.h"
#include "support/postfix.h"
#include "support/test.h"

typedef struct attention_case {
    const char *name;
    int32_t consumers, keys; /* of the tiling */
    const char *graph;
} attention_case;

#define SELF(shape, score) ATTEND(shape, shape, shape, score)
#define SCALED "0.2:f16 mul/2 "
#define HIDE(shape, diagonal, side)                                                                \
    shape " -inf:f16 constant_of_shape/2 " diagonal ":i64 trilu/2:upper=" side " add/2 "

static const attention_case cases[] = {
    {"one step", 1, 128, SELF("f16[2,128,32]", SCALED)},
    {"ragged rows and keys", 2, 64, SELF("f16[2,197,64]", SCALED)},
    {"three consumers", 3, 32, SELF("f16[1,200,16]", "")},
    {"heads of two lines", 2, 128, SELF("f16[1,260,128]", SCALED)},
    {"the largest heads", 1, 64, SELF("f16[1,70,256]", "0.1:f16 mul/2 ")},
    {"tile after tile", 2, 32, ATTEND("f16[280,40,16]", "f16[280,40,16]", "f16[280,40,8]", "")},
    {"huge scores", 1, 32, SELF("bf16[2,70,16]", "1e12:bf16 mul/2 ")},
    {"scores that outgrow f16 from step to step", 2, 32, SELF("f16[2,200,16]", "16:f16 mul/2 ")},
    {"the same with no spare weights", 3, 96, SELF("f16[1,300,64]", "8:f16 mul/2 ")},
    {"a late division of odd values", 1, 32,
     "f16[2,70,16] f16[2,90,16] transpose/1:perm=0,2,1 matmul/2 @0 (2) reduce_max/2 sub/2 exp/1 "
     "@0 f16[2,90,16] matmul/2 @0 (2) reduce_sum/2 div/2 transpose/1:perm=0,2,1"},
    {"causal", 2, 64, SELF("f16[2,300,16]", HIDE("(300,300)", "1", "1"))},
    {"causal, in pairs of tiles", 1, 32, SELF("f16[280,70,16]", HIDE("(70,70)", "1", "1"))},
    {"a sliding window", 1, 32,
     SELF("f16[1,300,16]", HIDE("(300,300)", "1", "1") HIDE("(300,300)", "-100", "0"))},
    {"a bias, at any length", 1, 32,
     ATTEND("bf16[2,m,40]", "bf16[2,n,40]", "bf16[2,n,24]", "bf16[2,1,n] add/2 ")},
    {"a bias for each pair", 1, 64, SELF("f16[2,90,24]", "f16[2,90,90] add/2 ")},
};

static const attention_case *current;
static bool was_taken;

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl*): the linker's names */
__typeof__(pb_offer) __real_pb_offer, __wrap_pb_offer;

bool __wrap_pb_offer(pb_candidates *list, const pb_method *method, const pb_plan *plan,
                     const void *settings, double cost) {
    if (strcmp(method->name, "hopper-attention") == 0) {
        const int64_t *leading = settings;
        if (leading[0] != current->consumers || leading[1] != current->keys) {
            return true;
        }
        was_taken = true;
    }
    return __real_pb_offer(list, method, plan, settings, cost);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl*) */

static void agrees_with_the_interpreter(void **state) {
    current = *state;
    was_taken = false;
    assert_ok(check_postfix(current->graph, "cuda"));
    assert_true(was_taken);
}

int main(void) {
    if (!getenv("PB_TEST_GPU")) {
        use_emulator("sm_90");
    }
    struct CMUnitTest tests[PB_COUNT(cases)];
    for (int32_t i = 0; i < PB_COUNT(cases); i++) {
        tests[i] = (struct CMUnitTest){cases[i].name, agrees_with_the_interpreter,
                                       .initial_state = (void *)&cases[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
