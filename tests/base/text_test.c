#include "base/text.h"

#include <string.h>

#include "support/test.h"

ARENA_TEST(text_grows_and_stays_terminated) {
    pb_text text = {.arena = arena};
    assert_string_equal(pb_text_string(&text), "");
    for (int32_t i = 0; i < 1000; i++) {
        pb_print(&text, "%03d", i);
        pb_append(&text, ",;", 1);
    }
    assert_int_equal(strlen(pb_text_string(&text)), 4000);
    assert_string_equal(text.data + 3992, "998,999,");
}

ARENA_TEST(numbers_are_read_to_their_end) {
    const char *cursor = "-12,0.5e1x";
    int64_t integer;
    double real;
    assert_true(pb_parse_integer(&cursor, &integer) && integer == -12);
    assert_false(pb_parse_integer(&cursor, &integer));
    cursor++;
    assert_true(pb_parse_real(arena, &cursor, &real) && real == 5);
    assert_string_equal(cursor, "x");
    cursor = "9223372036854775808";
    assert_false(pb_parse_integer(&cursor, &integer));
    cursor = " 1";
    assert_false(pb_parse_real(arena, &cursor, &real));
    assert_string_equal(pb_format_real(arena, 0.1, 17), "0.10000000000000001");
}

static void only_near_words_are_suggested(void **state) {
    (void)state;
    const char *const words[] = {"target", "threads", "precision"};
    assert_string_equal(pb_nearest_word("Treads", words, PB_COUNT(words)), "threads");
    assert_null(pb_nearest_word("colour", words, PB_COUNT(words)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_grows_and_stays_terminated),
        cmocka_unit_test(numbers_are_read_to_their_end),
        cmocka_unit_test(only_near_words_are_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
