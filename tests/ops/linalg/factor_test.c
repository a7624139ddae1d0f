/* Linear algebra on the interpreter, with its gradients. tests/conformance has the kernels. */
#include "ops/cases.h"

static const char *const definite = "f32[3,3] 4 99 99  2 10 99  -2 5 9";
static const char *const general = "f32[3,3] 1 2 3  4 0 2  2 4 1";

TEST(triangles) {
    assert_op("triangular_solve", "", "f32[2,2] 2 99 1 4; f32[2,2,1] 2 9 4 2",
              "f32[2,2,1] 1 2 2 0");
    assert_op("triangular_solve", "upper=1 unit_diagonal=1", "f32[2,2] 7 3 99 7; f32[2,2] 7 3 2 1",
              "f32[2,2] 1 0 2 1");
    assert_op("triangular_solve", "", "f32[1,1] 0; f32[1,2] 1 0", "f32[1,2] inf nan");
    assert_op("tridiagonal_solve", "", "f32[3] 9 2 1; f32[3] 0 1 3; f32[3] 1 1 9; f32[3,1] 2 7 11",
              "f32[3,1] 1 2 3");
    assert_op_fails("triangular_solve", "", "f32[2,3]; f32[2,1]", PB_INVALID, "square");
    assert_op_fails("solve", "", "f32[2,2]; f32[3,1]", PB_INVALID, "right-hand side");
}

TEST(cholesky) {
    assert_op("cholesky", "", definite, "f32[3,3] 2 0 0  1 3 0  -1 2 2");
    assert_op("cholesky", "", "f32[3,3] 1 0 0  2 1 0  3 0 5", "f32[3,3] 1 0 0  2 nan 0  3 nan nan");
    assert_op("cholesky_solve", "", "f32[2,2] 2 99 1 3; f32[2,1] 8 22", "f32[2,1] 1 2");
}

TEST(elimination) {
    assert_op("lu", "", general,
              "f32[3,3] 4 0 2  0.5 4 0  0.25 0.5 2.5; i64[3] 1 2 0; i64[3] 1 2 2");
    assert_op("lu", "", "f32[2,3] 1 2 3  2 2 2", "f32[2,3] 2 2 2  0.5 1 2; i64[2] 1 0; i64[2] 1 1");
    assert_op("lu", "", "f32[3,2] 1 2  4 0  2 4", "f32[3,2] 4 0  0.5 4  0.25 0.5; i64[3] 1 2 0");
    assert_op("lu_solve", "transposed=1", "f32[2,2] 2 2 0.5 1; i64[2] 1 0; f32[2,1] 5 6",
              "f32[2,1] 1 2");
    assert_op("solve", "", "f32[2,2] 1 2 3 4; f32[2,2,1] 5 11 1 3", "f32[2,2,1] 1 2 1 0");
    assert_op("inverse", "", "f32[2,2] 1 2 4 0", "f32[2,2] 0 0.25 0.5 -0.125");
    assert_op("inverse", "", "f32[2,0,0]", "f32[2,0,0]");
    assert_op("log_det", "", "f32[2,2,2] 1 2 3 4  2 0 0 1",
              "f32[2] -1 1; f32[2] 0.6931472 0.6931472");
}

TEST(reflections) {
    assert_op("qr", "", "f32[2,2] 3 1 4 3", "f32[2,2] -0.6 -0.8 -0.8 0.6; f32[2,2] -5 -3 0 1");
    assert_op("qr", "complete=1", "f32[2,1] 3e30 4e30",
              "f32[2,2] -0.6 -0.8 -0.8 0.6; f32[2,1] -5e30 0");
    assert_op("qr", "", "f32[1,2] 3 4", "f32[1,1] 1; f32[1,2] 3 4");
    assert_op("householder_qr", "", "f32[2,2] 3 1 4 3", "f32[2,2] -5 -3 0.5 1; f32[2] 1.6 0");
    assert_op("householder_product", "", "f32[2,2] 9 9 0.5 9; f32[1] 1.6",
              "f32[2,2] -0.6 -0.8 -0.8 0.6");
    assert_op("householder_product", "transposed=1",
              "f32[2,2] 9 9 0.5 9; f32[2] 1.6 2; f32[2,1] 3 4", "f32[2,1] -5 0");
}

TEST(spectra) {
    assert_op("eigh", "", "f32[2,2] 34 99 12 41", "f32[2] 25 50; f32[2,2] 0.8 0.6 -0.6 0.8");
    assert_op("eigh", "", "f32[2,2] 1 0 inf 1", "f32[2] nan nan; f32[2,2] nan nan nan nan");
    assert_op("svd", "", "f32[3,2] 0 0  6 8  4 -3",
              "f32[2] 10 5; f32[3,2] 0 0 1 0 0 1; f32[2,2] 0.6 0.8 0.8 -0.6");
    assert_op("svd", "complete=1", "f32[1,2] 3 4",
              "f32[1] 5; f32[1,1] 1; f32[2,2] 0.6 -0.8 0.8 0.6");
    assert_op("pseudo_inverse", "", "f32[2,1] 3 4", "f32[1,2] 0.12 0.16");
    assert_op("pseudo_inverse", "symmetric=1", "f32[2,2] -2 9 0 0.1; f32[] 0.2",
              "f32[2,2] -0.5 0 0 0");
    assert_op("matrix_exp", "", "f32[2,2,2] 0 9 0 0  0 1 -1 0",
              "f32[2,2,2] 1 9 0 1  0.5403023 0.84147098 -0.84147098 0.5403023");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(triangles),   cmocka_unit_test(cholesky), cmocka_unit_test(elimination),
        cmocka_unit_test(reflections), cmocka_unit_test(spectra),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
