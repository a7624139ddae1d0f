/* Every candidate that the tuner may ask for is selected when it does, and agrees with the
 * interpreter. The linker sends each plan here, which plays the tuner's part. */
#include <stdio.h>
#include <string.h>

#include "codegen/variants.h"
#include "support/emulator.h"
#include "support/postfix.h"
#include "support/test.h"

typedef struct tuned_case {
    const char *name;
    const char *target;
    const char *methods; /* that are among its candidates */
    const char *graph;
} tuned_case;

static const tuned_case cases[] = {
    {"tiles", "cpu", "tiles", "f32[49,70] weight:f32[70,53] matmul/2 relu/1"},
    {"convolution", "cpu", "winograd tiles",
     "f32[1,48,22,23] weight:f32[40,48,3,3] conv/2:pads=1,1,1,1"},
    {"attention", "cpu", "attention", ATTEND("f32[2,30,16]", "f32[2,50,16]", "f32[2,50,24]", "")},
    {"Hopper's tiles and the portable ones", "cuda", "hopper-tiles tiles",
     "f16[100,136] weight:f16[136,72] matmul/2"},
};

static int32_t wanted_place;
static char taken_methods[256];

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl*): the linker's names */
__typeof__(pb_generate_variants) __real_pb_generate_variants, __wrap_pb_generate_variants;

void __wrap_pb_generate_variants(pb_schedule *schedule, const pb_plan *plan, pb_workload workload,
                                 pb_preference *given, pb_emitted *emitted) {
    assert_null(given);
    pb_preference preference = {schedule->arena};
    pb_select(&(pb_selection){schedule, &preference}, plan);
    if (!schedule->target->is_preparing && wanted_place < preference.offered.count) {
        preference.wanted = preference.offered.items[wanted_place];
    }
    __real_pb_generate_variants(schedule, plan, workload, &preference, emitted);
    if (!preference.wanted) {
        return;
    }
    const pb_choice *last = emitted->launches.items[emitted->launches.count - 1].choice;
    const char *name = last->part_of ? last->part_of->name : last->configuration.method->name;
    if (strcmp(name, "winograd") != 0) {
        assert_string_equal(pb_configuration_format(schedule->arena, last->configuration),
                            preference.wanted);
    }
    size_t length = strlen(taken_methods);
    snprintf(taken_methods + length, sizeof taken_methods - length, " %s ", name);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl*) */

static void every_candidate_is_right(void **state) {
    const tuned_case *current = *state;
    taken_methods[0] = '\0';
    for (wanted_place = 0; wanted_place < PB_TUNED_CANDIDATES; wanted_place++) {
        assert_ok(check_postfix(current->graph, current->target));
    }
    for (const char *rest = current->methods; *rest; rest += strspn(rest, " ")) {
        char method[32];
        int length = (int)strcspn(rest, " ");
        snprintf(method, sizeof method, " %.*s ", length, rest);
        assert_non_null(strstr(taken_methods, method));
        rest += length;
    }
}

int main(void) {
    use_emulator("sm_90");
    struct CMUnitTest tests[PB_COUNT(cases)];
    for (int32_t i = 0; i < PB_COUNT(cases); i++) {
        tests[i] = (struct CMUnitTest){cases[i].name, every_candidate_is_right,
                                       .initial_state = (void *)&cases[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
