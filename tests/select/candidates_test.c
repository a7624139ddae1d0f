#include "select/candidates.h"
#include "support/test.h"

PB_SETTINGS(toy, kind, /* a comment, with a comma */ number, unused);

static const pb_method method = {"toy", PB_WITH_SETTINGS(toy), 1};
static const pb_method other_method = {"other"};

static pb_candidates offer_all(pb_schedule *schedule, int32_t most) {
    static const struct {
        double cost;
        int64_t kind;
    } offers[] = {{50, 1}, {30, 2}, {40, 2}, {20, 1}, {60, 3}, {30, 4}};
    pb_candidates list = {schedule, most};
    for (int32_t i = 0; i < PB_COUNT(offers); i++) {
        pb_offer(&list, &method, NULL, &(toy){offers[i].kind, i}, offers[i].cost);
    }
    pb_offer(&list, &other_method, NULL, NULL, 55);
    return list;
}

static const char *printed(pb_arena *arena, int32_t most) {
    pb_schedule schedule = {arena};
    pb_candidates list = offer_all(&schedule, most);
    pb_text text = {.arena = arena};
    PB_EACH (candidate, list.best) {
        pb_print(&text, "%s; ", pb_configuration_format(arena, candidate->configuration));
    }
    return pb_text_string(&text);
}

ARENA_TEST(each_kind_is_ranked_by_its_cheapest_and_ties_by_their_order) {
    assert_string_equal(printed(arena, 6), "toy kind=1 number=3; toy kind=2 number=1; "
                                           "toy kind=4 number=5; other; toy kind=3 number=4; ");
}

ARENA_TEST(only_as_many_are_kept_as_are_wanted) {
    assert_string_equal(printed(arena, 1), "toy kind=1 number=3; ");
    assert_string_equal(printed(arena, 2), "toy kind=1 number=3; toy kind=2 number=1; ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_is_ranked_by_its_cheapest_and_ties_by_their_order),
        cmocka_unit_test(only_as_many_are_kept_as_are_wanted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
