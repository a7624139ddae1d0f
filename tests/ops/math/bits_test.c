/* Ops on bits, and the random generators' published test vectors. */
#include "ops/cases.h"

TEST(bits_are_counted) {
    assert_op("population_count", "", "i8[4] 0 -1 -128 85", "i8[4] 0 8 1 4");
    assert_op("population_count", "", "i64[2] -1 4294967297", "i64[2] 64 2");
    assert_op("count_leading_zeros", "", "i32[4] 0 -1 1 70000", "i32[4] 32 0 31 15");
    assert_op("count_leading_zeros", "", "u16[2] 255 256", "u16[2] 8 7");
}

TEST(a_float_steps_to_its_neighbour) {
    assert_op("next_after", "", "bf16[4] 256 256 -256 3; bf16[4] 999 0 0 4",
              "bf16[4] 258 255 -255 3.015625");
    assert_op("next_after", "", "f16[4] inf 65504 nan 1; f16[4] 0 inf 1 nan",
              "f16[4] 65504 inf nan nan");
}

TEST(generators_give_the_vectors_of_random123) {
    assert_op("threefry", "", "u32[] 0; u32[] 0; u32[1] 0; u32[] 0",
              "u32[1] 1797259609; u32[1] 2579123966");
    assert_op("philox", "", "u32[] 0; u32[] 0; u32[] 0; u32[] 0; u32[] 0; u32[] 0",
              "u32[] 1713891541; u32[] 3781805453; u32[] 3159862348; u32[] 2600524760");
    assert_op_fails("threefry", "", "u32[]; u32[]; i32[]; u32[]", PB_INVALID, "must be u32");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bits_are_counted),
        cmocka_unit_test(a_float_steps_to_its_neighbour),
        cmocka_unit_test(generators_give_the_vectors_of_random123),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
