/* Arithmetic, functions and activations, with values from their definitions. */
#include "ops/cases.h"

TEST(arithmetic_broadcasts) {
    assert_op("add", "", "f32[2,1]; f32[3] 10 20 30", "f32[2,3] 11 21 31 12 22 32");
    assert_op("sub", "", "u8[2] 1 5; u8[] 2", "u8[2] 255 3");
    assert_op("mul", "", "f32[2,2]; f32[2] 0.5 -3", "f32[2,2] 0.5 -6 1.5 -12");
    assert_op("mul", "", "i64[2,2]; i64[2] -1 2", "i64[2,2] -1 4 -3 8");
    assert_op("add", "", "f32[0,2]; f32[2]", "f32[0,2]");
    assert_op("sum", "", "f16[1] 60000; f16[1] 60000; f16[1] -60000", "f16[1] 60000");
    assert_op("mean", "", "f32[2]; f32[] 4; f32[2] 1 3", "f32[2] 2 3");
    assert_op("neg", "", "i32[2] 1 -2", "i32[2] -1 2");
    assert_op("abs", "", "f32[2] 1 -2", "f32[2] 1 2");
    assert_op("reciprocal", "", "f32[2] 4 0", "f32[2] 0.25 inf");
}

TEST(division_truncates_and_mod_follows_the_divisor) {
    assert_op("div", "", "i32[5] 7 -7 7 -7 1; i32[5] 2 2 -2 -2 0", "i32[5] 3 -3 -3 3 0");
    assert_op("mod", "", "i32[5] 7 -7 7 -7 -6; i32[5] 3 3 -3 -3 3", "i32[5] 1 2 -2 -1 0");
    assert_op("mod", "", "f32[2] -7.5 6; f32[2] 2 -3", "f32[2] 0.5 0");
    assert_op("mod", "fmod=1", "f32[2] -7.5 7.5; f32[2] 2 -2", "f32[2] -1.5 1.5");
}

TEST(powers) {
    assert_op("pow", "", "f32[3] 2 9 -2; f32[3] 10 0.5 3", "f32[3] 1024 3 -8");
    assert_op("pow", "", "f32[2] -2 4; const f32[1,1] -2", "f32[1,2] 0.25 0.0625");
    assert_op("pow", "", "f32[1] 4; const f32[] -0.5", "f32[1] 0.5");
    assert_op("pow", "", "i32[2] 9 16; f32[] 0.5", "i32[2] 3 4");
    assert_op("pow", "", "i64[1] 3; i32[] 39", "i64[1] 4052555153018976267");
    assert_op("pow", "", "f16[1] -1; i64[] 2049", "f16[1] -1");
}

TEST(rounding) {
    assert_op("round", "", "f32[5] 0.5 1.5 2.5 -2.5 0.49999997", "f32[5] 0 2 2 -2 0");
    assert_op("floor", "", "f32[2] 1.5 -1.5", "f32[2] 1 -2");
    assert_op("ceil", "", "f32[2] 1.5 -1.5", "f32[2] 2 -1");
}

TEST(nan_propagates) {
    assert_op("max", "", "f32[3] 1 nan 5; f32[3] nan 2 3; f32[] 4", "f32[3] nan nan 5");
    assert_op("min", "", "f32[3] 1 nan 5; f32[3] nan 2 3", "f32[3] nan nan 3");
    assert_op("clip", "", "f32[4] -5 0.5 5 nan; f32[] 0; f32[] 1", "f32[4] 0 0.5 1 nan");
    assert_op("clip", "", "i8[2] -5 5; _; i8[] 1", "i8[2] -5 1");
    assert_op("relu", "", "f32[3] -1 2 nan", "f32[3] 0 2 nan");
    assert_op("sign", "", "f32[4] -3 0 2 nan", "f32[4] -1 0 1 nan");
    assert_op("where", "", "bool[2] 1 0; f32[2] 1 nan; f32[2] inf 2", "f32[2] 1 2");
}

TEST(comparisons_and_logic) {
    const char *pairs = "f32[4] 1 2 3 nan; f32[] 2";
    assert_op("equal", "", pairs, "bool[4] 0 1 0 0");
    assert_op("less", "", pairs, "bool[4] 1 0 0 0");
    assert_op("less_or_equal", "", pairs, "bool[4] 1 1 0 0");
    assert_op("greater", "", pairs, "bool[4] 0 0 1 0");
    assert_op("greater_or_equal", "", pairs, "bool[4] 0 1 1 0");
    assert_op("is_nan", "", "f16[3] 1 inf nan", "bool[3] 0 0 1");
    assert_op("is_inf", "", "f32[3] -inf inf nan", "bool[3] 1 1 0");
    assert_op("is_inf", "detect_positive=0", "f32[3] -inf inf nan", "bool[3] 1 0 0");

    assert_op("require", "", "bool[2,2] 1 1 1 1", "bool[2,2] 1 1 1 1");
    assert_op_fails("require", "message=\"no, \\\"a b\\\"\"", "bool[3] 1 0 1", PB_INVALID,
                    "no, \"a b\"");
    assert_op_fails("require", "", "const bool[] 0", PB_INVALID, "is false");
    assert_op_fails("require", "message=\"open", "bool[] 1", PB_INVALID, "no closing quote");

    const char *truths = "bool[4] 0 0 1 1; bool[4] 0 1 0 1";
    assert_op("and", "", truths, "bool[4] 0 0 0 1");
    assert_op("or", "", truths, "bool[4] 0 1 1 1");
    assert_op("xor", "", truths, "bool[4] 0 1 1 0");
    assert_op("not", "", "bool[2] 0 1", "bool[2] 1 0");
}

TEST(bits_and_types) {
    assert_op("bitwise_and", "", "u8[] 12; u8[] 10", "u8[] 8");
    assert_op("bitwise_or", "", "u8[] 12; u8[] 10", "u8[] 14");
    assert_op("bitwise_xor", "", "u8[] 12; u8[] 10", "u8[] 6");
    assert_op("bitwise_not", "", "i16[] 5", "i16[] -6");
    assert_op("bit_shift", "direction=LEFT", "u8[2] 3 3; u8[2] 7 8", "u8[2] 128 0");
    assert_op("bit_shift", "direction=RIGHT", "i8[2] -8 8; i8[] 2", "i8[2] -2 2");
    assert_op("cast", "to=f64", "f32[2]", "f64[2]");
    assert_op("cast", "to=i8", "f32[4] -1.9 1000 -inf nan", "i8[4] -1 127 -128 0");
    assert_op("cast_like", "", "f32[2]; f64[1]", "f64[2]");
    assert_op("cast_like", "", "i32[2] 0 7; bool[] 0", "bool[2] 0 1");
    assert_op("bit_cast", "to=i32", "f32[] 1", "i32[] 1065353216");
}

TEST(elementary_functions) {
    assert_op("sqrt", "", "f32[2] 9 -1", "f32[2] 3 nan");
    assert_op("exp", "", "f32[2] 1 -inf", "f32[2] 2.718282 0");
    assert_op("expm1", "", "f32[] 1e-10", "f32[] 1e-10");
    assert_op("log", "", "f32[2] 2 0", "f32[2] 0.693147 -inf");
    assert_op("log1p", "", "f32[] 1e-10", "f32[] 1e-10");
    assert_op("log2", "", "f32[7] 8 3 1e-40 0 -1 inf nan",
              "f32[7] 3 1.5849625 -132.87713 -inf nan inf nan");
    assert_op("log10", "", "f64[4] 1000 0.5 1e308 0", "f64[4] 3 -0.3010299956639812 308 -inf");
    assert_op("erf", "", "f32[] 1", "f32[] 0.842701");
    assert_op("sin", "", "f32[] 1", "f32[] 0.841471");
    assert_op("cos", "", "f32[] 1", "f32[] 0.540302");
    assert_op("tan", "", "f32[] 1", "f32[] 1.557408");
    assert_op("atan", "", "f32[] 1", "f32[] 0.785398");
    assert_op("tanh", "", "f32[] 1", "f32[] 0.761594");
}

TEST(derived_functions_hold_near_zero_and_far_from_it) {
    assert_op("asin", "", "f32[4] 1e-10 0.5 -1 2", "f32[4] 1e-10 0.523599 -1.570796 nan");
    assert_op("acos", "", "f32[4] 1 0.5 -1 -2", "f32[4] 0 1.047198 3.141593 nan");
    assert_op("sinh", "", "f32[4] 1e-10 -1 inf -89", "f32[4] 1e-10 -1.175201 inf -2.2448064e38");
    assert_op("cosh", "", "f32[4] 0 -1 -inf 89", "f32[4] 1 1.543081 inf 2.2448064e38");
    assert_op("asinh", "", "f32[4] 1e-10 -1 1e30 -inf", "f32[4] 1e-10 -0.881374 69.7707 -inf");
    assert_op("acosh", "", "f32[4] 1 2 1e30 -1e8", "f32[4] 0 1.316958 69.7707 nan");
    assert_op("atanh", "", "f32[3] 1e-10 0.5 -1", "f32[3] 1e-10 0.549306 -inf");
}

TEST(rectifiers) {
    const char *x = "f32[3] -1 2 nan";
    assert_op("leaky_relu", "", x, "f32[3] -0.01 2 nan");
    assert_op("prelu", "", "f32[2,2] -1 -1 2 -2; f32[2] 0.5 3", "f32[2,2] -0.5 -3 2 -6");
    assert_op("thresholded_relu", "", "f32[3] 1 2 nan", "f32[3] 0 2 nan");
    assert_op("elu", "alpha=2", x, "f32[3] -1.264241 2 nan");
    assert_op("celu", "alpha=2", x, "f32[3] -0.786939 2 nan");
    assert_op("selu", "", x, "f32[3] -1.111331 2.101402 nan");
    assert_op("shrink", "lambd=1.5 bias=1", "f32[4] -2 -1 1 3", "f32[4] -1 0 0 2");
}

TEST(smooth_activations) {
    const char *x = "f32[3] -200 1 200";
    assert_op("sigmoid", "", x, "f32[3] 0 0.731059 1");
    assert_op("hard_sigmoid", "", x, "f32[3] 0 0.7 1");
    assert_op("swish", "alpha=2", x, "f32[3] 0 0.880797 200");
    assert_op("hard_swish", "", x, "f32[3] 0 0.666667 200");
    assert_op("gelu", "", x, "f32[3] 0 0.841345 200");
    assert_op("gelu", "approximate=tanh", x, "f32[3] 0 0.841192 200");
    assert_op("gelu", "", "f16[] -3", "f16[] -0.00405");
    assert_op("softplus", "", x, "f32[3] 0 1.313262 200");
    assert_op("softsign", "", "f32[2] -3 1", "f32[2] -0.75 0.5");
    assert_op("mish", "", x, "f32[3] 0 0.865098 200");
    assert_op("swiglu", "", "f32[2] 1 0; f32[2] 2 2", "f32[2] 1.462117 0");
    assert_op("geglu", "", "f32[2] 1 0; f32[2] 2 2", "f32[2] 1.682689 0");
}

TEST(functions_beyond_onnx) {
    assert_op("trunc", "", "f32[3] -1.5 1.5 nan", "f32[3] -1 1 nan");
    assert_op("floor_div", "", "i32[4] 7 -7 7 1; i32[4] 2 2 -2 0", "i32[4] 3 -4 -4 0");
    assert_op("floor_div", "", "i8[5] -1 -128 -128 -7 -6; i8[5] 0 -1 127 -2 2",
              "i8[5] 0 -128 -2 3 -3");
    assert_op("floor_div", "", "u8[2] 255 7; u8[2] 2 0", "u8[2] 127 0");
    assert_op("floor_div", "", "f64[3] 1 -7 1; f64[3] 0.1 2 0", "f64[3] 9 -4 inf");
    assert_op("floor_div", "", "f32[3] 1 -2 3; f32[3] -inf inf inf", "f32[3] -1 -1 0");
    assert_op("atan2", "", "f32[5] 1 0 -0 inf 1; f32[5] -1 0 -1 inf nan",
              "f32[5] 2.3561945 0 -3.1415927 0.78539816 nan");
    assert_op("erfc", "", "f32[5] -1 0.5 1.6 4 inf",
              "f32[5] 1.8427008 0.47950012 0.023651617 1.5417258e-8 0");
    assert_op("erfc", "", "f64[2] 2.01 10", "f64[2] 0.004475150644751763 2.088487583762545e-45");
    assert_op("erf_inv", "", "f32[5] 0 -0.5 0.99 1 2", "f32[5] 0 -0.47693628 1.8213866 inf nan");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_beyond_onnx),
        cmocka_unit_test(arithmetic_broadcasts),
        cmocka_unit_test(division_truncates_and_mod_follows_the_divisor),
        cmocka_unit_test(powers),
        cmocka_unit_test(rounding),
        cmocka_unit_test(nan_propagates),
        cmocka_unit_test(comparisons_and_logic),
        cmocka_unit_test(bits_and_types),
        cmocka_unit_test(elementary_functions),
        cmocka_unit_test(derived_functions_hold_near_zero_and_far_from_it),
        cmocka_unit_test(rectifiers),
        cmocka_unit_test(smooth_activations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
