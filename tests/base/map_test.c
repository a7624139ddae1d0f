#include "base/map.h"

#include "support/test.h"

ARENA_TEST(keys_are_copied_and_found_after_growth) {
    pb_map map = {0};
    assert_int_equal(pb_map_get(&map, "a", 1, -1), -1);
    for (int32_t key = 0; key < 5000; key++) {
        pb_map_set(arena, &map, &key, sizeof key, key * INT64_C(3));
    }
    for (int32_t key = 0; key < 6000; key++) {
        assert_int_equal(pb_map_get(&map, &key, sizeof key, -1), key < 5000 ? key * 3 : -1);
    }
}

ARENA_TEST(length_is_part_of_a_key) {
    pb_map map = {0};
    for (size_t size = 0; size < 3; size++) {
        pb_map_set(arena, &map, "\0\0", size, (int64_t)size);
    }
    assert_int_equal(map.count, 3);
    assert_int_equal(pb_map_get(&map, "", 0, -1), 0);
}

ARENA_TEST(a_clone_is_independent) {
    pb_map map = {0};
    pb_map_set(arena, &map, "a", 1, 1);
    pb_map clone = pb_map_clone(arena, &map);
    pb_map_set(arena, &clone, "a", 1, 2);
    assert_int_equal(pb_map_get(&map, "a", 1, 0), 1);
    assert_int_equal(pb_map_get(&clone, "a", 1, 0), 2);
    assert_int_equal(clone.count, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_are_copied_and_found_after_growth),
        cmocka_unit_test(length_is_part_of_a_key),
        cmocka_unit_test(a_clone_is_independent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
