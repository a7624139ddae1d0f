/* What one iteration of a loop takes, with a letter for each step: Map, Reduce, Contract, Gates,
 * and `=` for a copy. The results are compared in tests/gpu and tests/conformance. */
#include <ctype.h>
#include <string.h>

#include "compile/compilation.h"
#include "fuse/fuse.h"
#include "support/graph_text.h"
#include "support/postfix.h"
#include "support/test.h"

static const char *iteration(pb_arena *arena, pb_graph *built, pb_type precision, bool on_gpu) {
    pb_index_pool indices = pb_index_pool_clone(arena, built->indices);
    pb_target target = {.precision = precision,
                        .byte_cost = 8,
                        .launch_cost = 1e6,
                        .cached_bytes = 8 << 20,
                        .joins_neighbours = on_gpu};
    const pb_graph *simple = pb_run_passes(&(pb_compilation){arena, .indices = &indices}, built);
    pb_graph *graph = pb_copy_operands(pb_carry_operands(simple, &target), &target);
    pb_layout_plan layout = pb_plan_layout(graph, &target);
    const pb_schedule *schedule = pb_fuse(graph, graph->entries.items, &layout, &target).schedule;
    pb_text letters = {.arena = arena};
    PB_EACH (action, schedule->actions) {
        for (int32_t i = 1; pb_step_iterates(action->kind) && i <= action->lengths[0]; i++) {
            const pb_plan *plan = action[i].plan;
            pb_print(&letters, "%c", plan ? toupper(*pb_plan_kind_name(plan->kind)) : '=');
        }
    }
    return pb_text_string(&letters);
}

#define TAKES(text, precision, on_gpu, letters)                                                    \
    assert_string_equal(iteration(arena, build_postfix(arena, text).graph, precision, on_gpu),     \
                        letters)

#define LAYER(type, batch, width)                                                                  \
    type "[9," batch ",8] weight:" type "[2," width ",8] weight:" type "[2," width ",32] "

ARENA_TEST(an_iteration_of_both_directions_is_one_kernel) {
    TAKES(LAYER("f32", "5", "32") "rnn/3:direction=bidirectional", PB_F32, true, "C");
    TAKES(LAYER("f32", "5", "128") "lstm/3:direction=bidirectional", PB_F32, true, "G");
    TAKES(LAYER("f32", "5", "128") "lstm/3:direction=bidirectional", PB_F16, true, "G");
    TAKES(LAYER("f16", "b", "128") "lstm/3:direction=bidirectional", PB_F32, true, "G");
    TAKES(LAYER("f32", "1", "96") "gru/3:direction=bidirectional;linear_before_reset=1", PB_F32,
          true, "G");
}

ARENA_TEST(without_gates_it_is_two) {
    TAKES(LAYER("f32", "5", "128") "lstm/3:direction=bidirectional", PB_F32, false, "CM");
}

/* A loop that goes on while `next` has an element above 1. */
static const char *until_small(pb_arena *arena, const char *next) {
    const char *text = pb_format(
        arena,
        "counter t = 0:3:99; x = input f32[4000]; trips = literal i64[] {100};"
        "yes = literal bool[] {true}; one = literal f32[] {1};"
        "_, y = loop trips counting t with go = yes, v = x {; %s;"
        "most = reduce max next along 0; more = lt one, most; yield more, next; }; output y",
        next);
    return iteration(arena, graph_from_text(arena, text), PB_F32, true);
}

ARENA_TEST(a_loop_that_ends_on_data_copies_only_what_it_must) {
    assert_null(strchr(until_small(arena, "next = sqrt v"), '='));
    assert_non_null(
        strchr(until_small(arena, "r = view v[3999 - i0] as [4000]; next = sqrt r"), '='));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_iteration_of_both_directions_is_one_kernel),
        cmocka_unit_test(a_loop_that_ends_on_data_copies_only_what_it_must),
        cmocka_unit_test(without_gates_it_is_two),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
