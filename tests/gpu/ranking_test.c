#include "gpu/compile/ranking.h"
#include "support/test.h"

/* The number, from 0, of the offer that has this rank. */
static int32_t ranked(pb_arena *arena, int32_t rank) {
    static const pb_gpu_way offers[] = {{50, {1}}, {30, {2}}, {40, {2}}, {20, {1}}, {60, {3}}};
    pb_gpu_ranking ranking = {arena, rank};
    assert_null(pb_gpu_ranked(&ranking));
    for (int32_t number = 0; number < PB_COUNT(offers); number++) {
        pb_gpu_way way = offers[number];
        way.tiling = &number;
        way.size = sizeof number;
        pb_gpu_offer(&ranking, way);
    }
    return *(const int32_t *)pb_gpu_ranked(&ranking);
}

ARENA_TEST(each_kind_is_ranked_by_its_fastest) {
    assert_int_equal(ranked(arena, 0), 3);
    assert_int_equal(ranked(arena, 1), 1);
    assert_int_equal(ranked(arena, 2), 4);
}

ARENA_TEST(a_rank_past_the_last_gives_the_first) {
    assert_int_equal(ranked(arena, 3), 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_is_ranked_by_its_fastest),
        cmocka_unit_test(a_rank_past_the_last_gives_the_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
