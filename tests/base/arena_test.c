#include <string.h>

#include "base/vector.h"
#include "support/test.h"

static char released[8];

static void note_release(void *letter) {
    strncat(released, letter, 1);
}

static void defer_and_fail(pb_arena *arena) {
    pb_defer(arena, note_release, "a");
    pb_defer(arena, note_release, "b");
    pb_fail(arena, PB_LIMIT, "%d is too many", 3);
}

static void a_failure_unwinds_and_resources_go_last_first(void **state) {
    (void)state;
    assert_fails(run_in_arena(defer_and_fail), PB_LIMIT, "3 is too many");
    assert_string_equal(released, "ba");
}

static void fail_inside(void *arena) {
    pb_arena inner = {.outer = arena};
    pb_fail(&inner, PB_IO, "inner");
}

ARENA_TEST(the_innermost_handler_catches) {
    assert_fails(pb_error_wrap(pb_try(arena, fail_inside, arena), "in %s", "context"), PB_IO,
                 "in context: inner");
}

static pb_error *catch_or_pass_on(pb_arena *arena, bool fails, bool passes_on) {
    PB_CATCH(arena, error) {
        pb_raise_if(arena, passes_on ? error : NULL);
        return error;
    }
    if (fails) {
        pb_fail(arena, PB_IO, "further down");
    }
    return NULL;
}

static void pass_on(void *arena) {
    catch_or_pass_on(arena, true, true);
    fail_msg("the failure did not reach the enclosing handler");
}

ARENA_TEST(a_catch_lasts_until_its_function_returns_or_fails) {
    const void *enclosing = arena->handler;
    assert_null(catch_or_pass_on(arena, false, false));
    assert_ptr_equal(arena->handler, enclosing);
    assert_fails(catch_or_pass_on(arena, true, false), PB_IO, "further down");
    assert_ptr_equal(arena->handler, enclosing);
    assert_fails(pb_try(arena, pass_on, arena), PB_IO, "further down");
}

static void allocate_too_much(pb_arena *arena) {
    pb_allocate(arena, SIZE_MAX / 2, 4);
}

static void an_overflowing_size_is_out_of_memory(void **state) {
    (void)state;
    assert_fails(run_in_arena(allocate_too_much), PB_OUT_OF_MEMORY, "out of memory");
}

ARENA_TEST(memory_is_zeroed_aligned_and_separate) {
    for (size_t size = 1; size < 100000; size = size * 3 + 1) {
        char *memory = pb_allocate(arena, size, 1);
        assert_int_equal((uintptr_t)memory % _Alignof(max_align_t), 0);
        assert_int_equal(memory[0] | memory[size - 1], 0);
        memset(memory, 1, size);
        assert_int_equal((uintptr_t)pb_allocate_tensor(arena, size) % PB_ALIGNMENT, 0);
    }
}

ARENA_TEST(vectors_keep_their_items_as_they_grow) {
    PB_VECTOR(int64_t) numbers = {0};
    PB_PUSH(arena, numbers, 0);
    while (numbers.count < 1000) {
        PB_PUSH(arena, numbers, numbers.items[numbers.count - 1] + 1);
    }
    int64_t sum = 0;
    PB_EACH (number, numbers) {
        sum += *number;
    }
    assert_int_equal(sum, 999 * 1000 / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_unwinds_and_resources_go_last_first),
        cmocka_unit_test(the_innermost_handler_catches),
        cmocka_unit_test(a_catch_lasts_until_its_function_returns_or_fails),
        cmocka_unit_test(an_overflowing_size_is_out_of_memory),
        cmocka_unit_test(memory_is_zeroed_aligned_and_separate),
        cmocka_unit_test(vectors_keep_their_items_as_they_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
