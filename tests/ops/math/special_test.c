/* Special functions on the interpreter, with their gradients. The numbers are SciPy's, with which
 * tests/python/test_special.py compares the kernels over whole domains. */
#include "ops/cases.h"

TEST(normal_distribution) {
    assert_op("erfcx", "", "f32[4] -1 0 5 40", "f32[4] 5.0089801 1 0.11070464 0.014100336");
    assert_op("ndtr", "", "f32[3] -3 0 1", "f32[3] 0.001349898 0.5 0.84134475");
    assert_op("log_ndtr", "", "f32[3] -40 0 3", "f32[3] -804.60844 -0.69314718 -0.00135081");
    assert_op("ndtri", "", "f32[3] 0.25 0.5 0.875", "f32[3] -0.67448975 0 1.1503494");
}

TEST(gamma_family) {
    assert_op("lgamma", "", "f32[5] -2.25 0.5 1 2.5 9",
              "f32[5] 0.55550155 0.57236494 0 0.28468287 10.604603");
    assert_op("digamma", "", "f32[4] -2.25 0.5 2 9",
              "f32[4] 4.1585836 -1.96351 0.42278434 2.1406415");
    assert_op("polygamma", "", "i64[3] 0 1 2; f32[] 2.5",
              "f32[3] 0.70315664 0.49035776 -0.23620405");
    assert_op("zeta", "", "f32[2] 2 3.5; f32[2] 1 0.5", "f32[2] 1.6449341 11.620805");
    assert_op(
        "incomplete_gamma", "", "f32[3] 0.5 3 40; f32[3] 2 1 39",
        "f32[3] 0.95449974 0.080301397 0.45755128; f32[3] -0.13561934 -0.10645935 -0.063204887");
    assert_op("incomplete_gamma", "upper=1", "f32[2] 0.5 3; f32[2] 2 1",
              "f32[2] 0.045500264 0.9196986");
    assert_op("incomplete_beta", "", "f32[3] 0.5 2 30; f32[3] 3 2 4; f32[3] 0.125 0.75 0.875",
              "f32[3] 0.60974149 0.84375 0.39515171");
}

TEST(bessel_functions) {
    assert_op("bessel_j", "order=1", "f32[3] -1 0 7", "f32[3] -0.44005059 0 -0.0046828235");
    assert_op("bessel_y", "", "f32[2] 0.5 7", "f32[2] -0.44451873 -0.025949744");
    assert_op("bessel_i", "", "f32[3] -1 0 9", "f32[3] 1.2660659 1 1093.5884");
    assert_op("bessel_i", "order=1 scaled=1", "f32[3] -1 0 30", "f32[3] -0.20791042 0 0.071916331");
    assert_op("bessel_k", "order=1", "f32[2] 0.5 3", "f32[2] 1.6564411 0.040156431");
    assert_op("airy_ai", "", "f32[3] -4 0 2", "f32[3] -0.070265533 0.35502805 0.03492413");
    assert_op_fails("bessel_k", "order=2", "f32[2]", PB_INVALID, "0 or 1");
}

TEST(polynomials) {
    assert_op("orthogonal_polynomial", "family=chebyshev_t", "f32[2] 0.25 2; const i64[3,1] -1 0 3",
              "f32[3,2] 0 0 1 1 -0.6875 26");
    assert_op("orthogonal_polynomial", "family=hermite_he", "f32[2] 0.25 2; const i64[3,1] -1 0 3",
              "f32[3,2] 0 0 1 1 -0.734375 2");
    assert_op("orthogonal_polynomial", "family=laguerre", "f32[2] 0.25 2; const i64[3,1] -1 0 3",
              "f32[3,2] 0 0 1 1 0.34114583 -0.33333333");
    assert_op("orthogonal_polynomial", "family=legendre", "f32[2] 0.25 2; const i64[3,1] -1 0 3",
              "f32[3,2] 0 0 1 1 -0.3359375 17");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(normal_distribution),
        cmocka_unit_test(gamma_family),
        cmocka_unit_test(bessel_functions),
        cmocka_unit_test(polynomials),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
