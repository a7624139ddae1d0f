#include "base/type.h"

#include <math.h>

#include "support/test.h"

static void types_are_found_by_name(void **state) {
    (void)state;
    for (pb_type type = 1; type < PB_TYPE_END; type++) {
        assert_int_equal(pb_type_find(pb_type_name(type)), type);
    }
    assert_int_equal(pb_type_find("float"), 0);
    assert_null(pb_type_name(-1));
    assert_int_equal(pb_type_bits(PB_TYPE_END), 0);
}

static void every_short_float_converts_back_and_ties_go_to_even(void **state) {
    (void)state;
    for (pb_type type = PB_F16; type <= PB_BF16; type++) {
        for (pb_bits bits = 0; bits <= UINT16_MAX; bits++) {
            double value = pb_bits_to_real(type, bits);
            double next = pb_bits_to_real(type, (bits + 1) & UINT16_MAX);
            if (!isnan(value)) {
                assert_int_equal(pb_bits_from_real(type, value), bits);
            }
            if (isfinite(value) && isfinite(next)) {
                assert_int_equal(pb_bits_from_real(type, (value + next) / 2), bits + bits % 2);
            }
        }
    }
    assert_int_equal(pb_bits_from_real(PB_F16, 1), 0x3c00);
    assert_int_equal(pb_bits_from_real(PB_F16, 65520), 0x7c00);
    assert_int_equal(pb_bits_from_real(PB_F16, 0x1p-24), 1);
    assert_int_equal(pb_bits_from_real(PB_BF16, -2), 0xc000);
    assert_true(isnan(pb_bits_to_real(PB_BF16, pb_bits_from_real(PB_BF16, NAN))));
}

static void floats_saturate_and_integers_wrap(void **state) {
    (void)state;
    assert_int_equal(pb_bits_from_real(PB_I8, 300), 127);
    assert_int_equal(pb_bits_from_real(PB_I8, -1.9), 0xff);
    assert_int_equal(pb_bits_from_real(PB_U8, -3), 0);
    assert_int_equal(pb_bits_from_real(PB_I32, NAN), 0);
    assert_int_equal(pb_bits_from_real(PB_I64, 0x1p63), INT64_MAX);
    assert_int_equal(pb_bits_from_real(PB_U64, INFINITY), UINT64_MAX);
    assert_int_equal(pb_bits_from_real(PB_BOOL, NAN), 1);
    assert_int_equal(pb_bits_cast(PB_U8, PB_I16, 300), 44);
    assert_int_equal(pb_bits_cast(PB_U32, PB_I8, 0xff), UINT32_MAX);
    assert_int_equal(pb_bits_cast(PB_BOOL, PB_I16, 256), 1);
    assert_true(pb_bits_to_real(PB_F32, pb_bits_cast(PB_F32, PB_U64, UINT64_MAX)) == 0x1p64);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_are_found_by_name),
        cmocka_unit_test(every_short_float_converts_back_and_ties_go_to_even),
        cmocka_unit_test(floats_saturate_and_integers_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
