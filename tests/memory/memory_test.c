#include "support/test.h"

#include "memory/memory.h"

typedef struct fixture {
    pb_index_pool indices;
    pb_schedule schedule;
    pb_memory_steps steps;
    pb_memory_plan memory;
} fixture;

static fixture *fixture_new(pb_arena *arena) {
    fixture *test = PB_NEW(arena, fixture, 1);
    test->indices.arena = arena;
    test->schedule = (pb_schedule){arena, .indices = &test->indices};
    pb_storage_add(&test->schedule, (pb_storage_info){0});
    return test;
}

static pb_storage kibibytes(fixture *test, int64_t count) {
    return pb_storage_temporary(&test->schedule, PB_U8,
                                pb_index_constant(&test->indices, 1024 * count));
}

static void launch(fixture *test, pb_storage written, pb_storage read, pb_storage also_read) {
    pb_memory_step step = {PB_STEP_LAUNCH};
    const pb_touch touches[] = {{written, true}, {read, false}, {also_read, false}};
    for (int32_t i = 0; i < PB_COUNT(touches); i++) {
        if (touches[i].storage != PB_NO_STORAGE) {
            PB_PUSH(test->schedule.arena, step.touches, touches[i]);
        }
    }
    PB_PUSH(test->schedule.arena, test->steps, step);
}

static pb_workspace plan(fixture *test) {
    test->memory.workspace = pb_plan_workspace(&test->schedule, test->steps);
    test->memory.dependencies =
        pb_find_dependencies(&test->schedule, test->steps, &test->memory.workspace);
    return test->memory.workspace;
}

static int64_t offset_of(const pb_workspace *memory, pb_storage storage) {
    return memory->allocations.items[memory->allocation_of[storage]].typical_offset;
}

/* The steps that one waits for, as a mask. */
static uint32_t waits(const fixture *test, int32_t step) {
    uint32_t mask = 0;
    PB_EACH (earlier, test->memory.dependencies[step]) {
        mask |= 1U << *earlier;
    }
    return mask;
}

ARENA_TEST(a_chain_alternates_between_two_places) {
    fixture *test = fixture_new(arena);
    pb_storage chain[6] = {0};
    for (int32_t i = 1; i < PB_COUNT(chain); i++) {
        chain[i] = kibibytes(test, 1);
        launch(test, chain[i], chain[i - 1], 0);
    }
    pb_workspace memory = plan(test);
    for (int32_t i = 1; i < PB_COUNT(chain); i++) {
        assert_int_equal(offset_of(&memory, chain[i]), 1024 * ((i - 1) % 2));
        assert_int_equal(waits(test, i - 1), (1U << (i - 1)) >> 1);
    }
}

ARENA_TEST(branches_do_not_wait_for_each_other) {
    fixture *test = fixture_new(arena);
    pb_storage root = kibibytes(test, 4);
    pb_storage left = kibibytes(test, 1);
    pb_storage right = kibibytes(test, 1);
    launch(test, root, 0, 0);
    launch(test, left, root, 0);
    launch(test, right, root, 0);
    launch(test, kibibytes(test, 1), left, right);
    plan(test);
    assert_int_equal(waits(test, 1), 1);
    assert_int_equal(waits(test, 2), 1);
    assert_int_equal(waits(test, 3), 2 | 4);
}

ARENA_TEST(reusing_memory_waits_for_its_last_reader) {
    fixture *test = fixture_new(arena);
    pb_storage first = kibibytes(test, 2);
    pb_storage unrelated = kibibytes(test, 2);
    launch(test, first, 0, 0);
    launch(test, 0, first, 0);
    launch(test, unrelated, 0, 0);
    pb_workspace memory = plan(test);
    assert_int_equal(offset_of(&memory, first), offset_of(&memory, unrelated));
    assert_int_equal(waits(test, 2), 2);
}

ARENA_TEST(pieces_wait_for_their_memory_but_not_for_each_other) {
    fixture *test = fixture_new(arena);
    pb_storage first = kibibytes(test, 2);
    pb_storage whole = kibibytes(test, 2);
    test->schedule.storages.items[whole].is_assembled = true;
    launch(test, first, 0, 0);
    launch(test, whole, 0, 0);
    launch(test, whole, 0, 0);
    launch(test, 0, whole, 0);
    plan(test);
    assert_int_equal(waits(test, 1), 1);
    assert_int_equal(waits(test, 2), 1);
    assert_int_equal(waits(test, 3), 2 | 4);
}

ARENA_TEST(a_small_temporary_waits_for_no_memory) {
    fixture *test = fixture_new(arena);
    launch(test, kibibytes(test, 1024), 0, 0);
    launch(test, kibibytes(test, 1), 0, 0);
    plan(test);
    assert_int_equal(waits(test, 1), 0);
}

ARENA_TEST(many_independent_steps_are_queued_in_streams) {
    fixture *test = fixture_new(arena);
    for (int32_t step = 0; step < 20; step++) {
        launch(test, 0, 0, 0);
    }
    plan(test);
    for (int32_t step = 0; step < 20; step++) {
        assert_int_equal(waits(test, step), (1U << step) >> 8);
    }
}

ARENA_TEST(a_loop_keeps_what_it_reads_from_outside) {
    fixture *test = fixture_new(arena);
    pb_storage outside = kibibytes(test, 1);
    pb_storage later = kibibytes(test, 1);
    launch(test, outside, 0, 0);
    PB_PUSH(arena, test->steps, {PB_STEP_LOOP, .lengths = {2}});
    launch(test, 0, outside, 0);
    launch(test, later, 0, 0);
    pb_workspace memory = plan(test);
    assert_int_not_equal(offset_of(&memory, outside), offset_of(&memory, later));
}

static void verify_a_plan_with_no_order(pb_arena *arena) {
    fixture *test = fixture_new(arena);
    launch(test, kibibytes(test, 1), kibibytes(test, 1), 0);
    pb_workspace memory = plan(test);
    memory.allocations.items[1].below.count = 0;
    pb_verify_workspace(&test->schedule, &memory);
}

static void the_verifier_finds_an_overlap(void **state) {
    (void)state;
    assert_fails(run_in_arena(verify_a_plan_with_no_order), PB_INTERNAL, "verify_at");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_alternates_between_two_places),
        cmocka_unit_test(branches_do_not_wait_for_each_other),
        cmocka_unit_test(reusing_memory_waits_for_its_last_reader),
        cmocka_unit_test(pieces_wait_for_their_memory_but_not_for_each_other),
        cmocka_unit_test(a_small_temporary_waits_for_no_memory),
        cmocka_unit_test(many_independent_steps_are_queued_in_streams),
        cmocka_unit_test(a_loop_keeps_what_it_reads_from_outside),
        cmocka_unit_test(the_verifier_finds_an_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
