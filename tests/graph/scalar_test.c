#include "graph/scalar.h"

#include <math.h>

#include "support/test.h"

static int64_t on_integers(pb_scalar_op op, pb_type type, int64_t a, int64_t b) {
    pb_bits operands[] = {pb_bits_from_integer(type, a), pb_bits_from_integer(type, b)};
    pb_type result = pb_scalar_compares(op) ? PB_BOOL : type;
    return pb_bits_to_integer(result, pb_scalar_evaluate(op, result, type, operands));
}

static double on_reals(pb_scalar_op op, pb_type type, double a, double b) {
    pb_bits operands[] = {pb_bits_from_real(type, a), pb_bits_from_real(type, b)};
    pb_type result = pb_scalar_compares(op) ? PB_BOOL : type;
    return pb_bits_to_real(result, pb_scalar_evaluate(op, result, type, operands));
}

static void integers_never_trap(void **state) {
    (void)state;
    assert_int_equal(on_integers(PB_ADD, PB_I8, 127, 1), -128);
    assert_int_equal(on_integers(PB_MUL, PB_I64, INT64_MAX, 2), -2);
    assert_int_equal(on_integers(PB_ABS, PB_I16, -32768, 0), -32768);
    assert_int_equal(on_integers(PB_DIV, PB_I32, -7, 2), -3);
    assert_int_equal(on_integers(PB_REM, PB_I32, -7, 2), -1);
    assert_int_equal(on_integers(PB_DIV, PB_I32, 7, 0), 0);
    assert_int_equal(on_integers(PB_REM, PB_U8, 7, 0), 0);
    assert_int_equal(on_integers(PB_DIV, PB_I64, INT64_MIN, -1), INT64_MIN);
    assert_int_equal(on_integers(PB_DIV, PB_U64, -2, 2), INT64_MAX);
    assert_int_equal(on_integers(PB_LT, PB_U64, 1, -1), 1);
    assert_int_equal(on_integers(PB_POW, PB_I32, -3, 3), -27);
    assert_int_equal(on_integers(PB_POW, PB_I32, -1, -3), -1);
    assert_int_equal(on_integers(PB_POW, PB_I32, 2, -1), 0);
    assert_int_equal(on_integers(PB_POW, PB_I32, 0, -1), 0);
    assert_int_equal(on_integers(PB_SHL, PB_U8, 3, 7), 128);
    assert_int_equal(on_integers(PB_SHL, PB_I32, 1, 32), 0);
    assert_int_equal(on_integers(PB_SHR, PB_I32, -8, 1), -4);
    assert_int_equal(on_integers(PB_SHR, PB_I64, -8, -1), -1);
    assert_int_equal(on_integers(PB_SHR, PB_U64, -1, 64), 0);
    assert_int_equal(on_integers(PB_NOT, PB_BOOL, 1, 0), 0);
}

static void floats_round_once_and_keep_nan(void **state) {
    (void)state;
    assert_true(on_reals(PB_ADD, PB_F16, 2048, 1) == 2048);
    assert_true(on_reals(PB_ROUND, PB_F32, 2.5, 0) == 2);
    assert_true(on_reals(PB_REM, PB_F64, -7.5, 2) == -1.5);
    assert_true(isnan(on_reals(PB_MAX, PB_F32, 1, NAN)));
    assert_true(isnan(on_reals(PB_MIN, PB_BF16, NAN, 1)));
    assert_true(on_reals(PB_NE, PB_F32, NAN, NAN) == 1);
    assert_true(on_reals(PB_LE, PB_F32, NAN, 1) == 0);
}

static void identities_change_nothing(void **state) {
    (void)state;
    for (pb_scalar_op op = 0; op < PB_SCALAR_OP_COUNT; op++) {
        for (pb_type type = 1; type < PB_TYPE_END; type++) {
            if (pb_scalar_combines(op) && pb_type_is(type, pb_scalar_infos[op].classes)) {
                pb_bits operands[] = {pb_scalar_identity(op, type), pb_bits_from_integer(type, -5)};
                assert_int_equal(pb_scalar_evaluate(op, type, type, operands), operands[1]);
            }
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_never_trap),
        cmocka_unit_test(floats_round_once_and_keep_nan),
        cmocka_unit_test(identities_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
