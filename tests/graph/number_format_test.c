#include "graph/number_format.h"

#include "support/test.h"

static double number_of(pb_number_format format, pb_bits code) {
    pb_bits operands[] = {code, 0, pb_bits_from_real(PB_F32, 1)};
    return pb_bits_to_real(PB_F32, pb_dequantize_bits(format, PB_F32, operands));
}

static void codes_stand_for_numbers(void **state) {
    (void)state;
    assert_true(number_of(PB_FORMAT_U8, 0xf9) == 249);
    assert_true(number_of(PB_FORMAT_I8, 0xf9) == -7);
    assert_true(number_of(PB_FORMAT_U4, 0x59) == 9);
    assert_true(number_of(PB_FORMAT_I4, 0x51) == -7);
    assert_true(number_of(PB_FORMAT_I4, 0xff) == 7);
    assert_true(number_of(PB_FORMAT_E4M3, 0x38) == 1);
    assert_true(number_of(PB_FORMAT_E4M3, 0xfe) == -448);
    assert_true(number_of(PB_FORMAT_E4M3, 0x08) == 0x1p-6);
    assert_true(number_of(PB_FORMAT_E4M3, 0x03) == 0x3p-9);

    pb_bits operands[] = {0x0c, pb_bits_from_real(PB_F16, 2), pb_bits_from_real(PB_F16, 0.25)};
    assert_true(pb_bits_to_real(PB_F16, pb_dequantize_bits(PB_FORMAT_U4, PB_F16, operands)) == 2.5);
}

static void types_have_their_own_formats(void **state) {
    (void)state;
    assert_int_equal(pb_format_of_type(PB_I8), PB_FORMAT_I8);
    assert_int_equal(pb_format_of_type(PB_U8), PB_FORMAT_U8);
    assert_int_equal(pb_format_of_type(PB_BF16), PB_FORMAT_BF16);
    assert_int_equal(pb_format_of_type(PB_F32), 0);
}

static void rows_agree_with_themselves(void **state) {
    (void)state;
    for (int32_t i = 0; i < PB_FORMAT_COUNT; i++) {
        const pb_format_info *row = &pb_format_infos[i];
        assert_ptr_equal(pb_format_info_of(row->format), row);
        assert_in_range(row->bits, 1, row->stored_bits);
        assert_int_equal(pb_type_bits(row->type) % row->stored_bits, 0);
        assert_true((row->type == PB_U8) == (row->class == PB_UNSIGNED));

        bool has_largest = row->bits > CHAR_BIT;
        for (pb_bits code = 0; !has_largest && code <= UINT8_MAX; code++) {
            has_largest = number_of(row->format, code) == row->largest;
        }
        assert_true(has_largest);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(codes_stand_for_numbers),
        cmocka_unit_test(types_have_their_own_formats),
        cmocka_unit_test(rows_agree_with_themselves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
