/* Reductions, scans, norms, losses and matrix products, on inputs small enough to work by hand. */
#include "ops/cases.h"

TEST(reductions_take_axes) {
    assert_op("reduce_sum", "", "i32[2,3]", "i32[1,1] 21");
    assert_op("reduce_sum", "keepdims=0", "i32[2,3]; i64[1] -1", "i32[2] 6 15");
    assert_op("reduce_sum", "noop_with_empty_axes=1", "i32[2]; i64[0]", "i32[2]");
    assert_op("reduce_mean", "", "f32[2,3]; i64[1] 0", "f32[1,3] 2.5 3.5 4.5");
    assert_op("reduce_mean", "keepdims=0", "f16[2] 60000 60000", "f16[] 60000");
    assert_op("reduce_prod", "keepdims=0", "i32[4]", "i32[] 24");
    assert_op("reduce_max", "keepdims=0", "f32[2,2] 1 nan 4 3; i64[1] 1", "f32[2] nan 4");
    assert_op("reduce_min", "keepdims=0", "f32[2,2] 4 2 1 3; i64[1] 1", "f32[2] 2 1");
    assert_op("reduce_min", "keepdims=0", "bool[2,2] 1 0 1 1; i64[1] 1", "bool[2] 0 1");
    assert_op("reduce_l1", "", "f32[2] 3 -4", "f32[1] 7");
    assert_op("reduce_l2", "", "f16[2] 300 -400", "f16[1] 500");
    assert_op("reduce_sum_square", "", "f32[2] 3 -4", "f32[1] 25");
    assert_op("reduce_log_sum", "", "f32[2] 1 1", "f32[1] 0.693147");
    assert_op("reduce_log_sum_exp", "", "f32[3,2] 500 500 -inf -inf inf 0; i64[1] 1",
              "f32[3,1] 500.693147 -inf inf");
}

TEST(an_empty_reduction_gives_the_identity) {
    assert_op("reduce_sum", "", "f32[2,0]; i64[1] 1", "f32[2,1] 0 0");
    assert_op("reduce_prod", "", "f32[0]", "f32[1] 1");
    assert_op("reduce_max", "", "f32[0]", "f32[1] -inf");
    assert_op("reduce_log_sum_exp", "", "f32[0]", "f32[1] -inf");
}

TEST(ties_go_to_the_first) {
    assert_op("arg_max", "axis=1", "f32[2,3] 1 5 5 2 nan 9", "i64[2,1] 1 1");
    assert_op("arg_max", "select_last_index=1 keepdims=0", "i32[3] 5 5 1", "i64[] 1");
    assert_op("arg_min", "", "f32[3] inf inf inf", "i64[1] 0");
    assert_op("hardmax", "", "f32[3] 1 5 5", "f32[3] 0 1 0");
    assert_op("top_k", "", "f32[4] 3 5 3 5; i64[1] 3", "f32[3] 5 5 3; i64[3] 1 3 0");
    assert_op("top_k", "largest=0 axis=0", "i32[3,1] 2 1 1; i64[1] 2",
              "i32[2,1] 1 1; i64[2,1] 1 2");
}

TEST(scans) {
    assert_op("cum_sum", "", "i32[2,2]; i64[] 0", "i32[2,2] 1 2 4 6");
    assert_op("cum_sum", "exclusive=1 reverse=1", "f32[3] inf 2 3; i32[] -1", "f32[3] 5 3 0");
    assert_op("cum_prod", "exclusive=1", "i32[4]; i64[] 0", "i32[4] 1 1 2 6");
    assert_op("log_cum_sum_exp", "", "f32[5] -inf -500 -500 500 500",
              "f32[5] -inf -500 -499.306853 500 500.693147");
    assert_op("log_cum_sum_exp", "", "f32[11] -500 -inf -inf -inf -inf -inf -inf -500 -inf inf nan",
              "f32[11] -500 -500 -500 -500 -500 -500 -500 -499.306853 -499.306853 inf nan");
}

TEST(searching_and_counting) {
    assert_op("search_sorted", "", "f32[4] 1 3 3 5; f32[2,3] 0 1 3 4 9 nan",
              "i64[2,3] 0 0 1 3 4 4");
    assert_op("search_sorted", "side=right", "i32[2,3] 1 3 3 0 0 7; i32[2,2] 3 0 7 0",
              "i64[2,2] 3 0 3 2");
    assert_op("search_sorted", "", "f32[0]; f32[2]", "i64[2] 0 0");
    assert_op("bin_count", "", "i32[2,3] 0 2 2 -1 3 2; i64[] 3", "i64[3] 1 0 3");
    assert_op("bin_count", "", "i64[3] 1 0 1; i64[] 2; f32[3]", "f32[2] 2 4");
    assert_op("mode", "keepdims=0", "i32[2,5] 4 0 4 0 9 3 2 1 7 7", "i32[2] 0 7; i64[2] 3 4");
    assert_op("mode", "axis=0", "f32[3,1] 5 2 8", "f32[1,1] 2; i64[1,1] 1");
}

TEST(ragged_matmul_gives_each_run_its_matrix) {
    assert_op("ragged_matmul", "", "f32[5,1]; f32[3,1,2]; i32[3] 3 3 4",
              "f32[5,2] 1 2 2 4 3 6 20 24 0 0");
    assert_op("ragged_matmul", "", "f32[2,2]; f32[3,2,1]; i64[3] 0 1 2", "f32[2,1] 11 39");
    assert_op_fails("ragged_matmul", "", "f32[2,2]; f32[2,2,1]; i64[2] 2 1", PB_INVALID,
                    "must rise");
}

/* With every probability 1, the loss is minus the logarithm of the number of alignments. */
TEST(ctc_loss_sums_over_alignments) {
    assert_op("ctc_loss", "",
              "f32[3,3,2] 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0; i64[3,2] 1 9 1 1 1 1; "
              "i64[3] 3 3 2; i64[3] 1 2 1",
              "f32[3] -1.791759 0 -1.098612");
    assert_op("ctc_loss", "blank=1", "f32[2,1,2]; i64[1,0]; i64[1] 2; i64[1] 0", "f32[1] -6");
}

TEST(softmax_is_stable) {
    assert_op("softmax", "", "f32[2,2] 1000 1001 -inf 3", "f32[2,2] 0.268941 0.731059 0 1");
    assert_op("softmax", "axis=0", "f16[2,1] 7 7", "f16[2,1] 0.5 0.5");
    assert_op("log_softmax", "", "f32[2,2] 0 -20 5 5",
              "f32[2,2] -2.061154e-9 -20 -0.693147 -0.693147");
    assert_op("log_softmax", "", "f32[3] 1000 1001 0", "f32[3] -1.313262 -0.313262 -1001.313262");
}

TEST(norms) {
    assert_op("layer_normalization", "epsilon=0",
              "f32[2,2] 1 3 1000000 1000008; f32[2] 2 3; f32[2] 10 20",
              "f32[2,2] 8 23 8 23; f32[2,1] 2 1000004; f32[2,1] 1 0.25");
    assert_op("layer_normalization", "axis=0", "f16[2,1] -60000 60000; f16[1] 1", "f16[2,1] -1 1");
    assert_op("rms_normalization", "epsilon=0", "f32[2] 1 7; f32[2] 1 10", "f32[2] 0.2 14");
    assert_op("instance_normalization", "epsilon=3", "f32[1,2,2]; f32[2] 1 2; f32[2] 0 1",
              "f32[1,2,2] -0.27735 0.27735 0.4453 1.5547");
    assert_op("group_normalization", "num_groups=2 epsilon=0",
              "f32[1,4] 1 3 9 5; f32[4]; f32[4] 0 0 0 1", "f32[1,4] -1 2 3 -3");
    assert_op("mean_variance_normalization", "", "f32[2,2,1,1] 1 9 3 5", "f32[2,2,1,1] -1 1 1 -1");
    assert_op("lp_normalization", "", "f32[2,2] 3 -4 0 0", "f32[2,2] 0.6 -0.8 0 0");
    assert_op("lp_normalization", "p=1", "f32[2] 1 -3", "f32[2] 0.25 -0.75");
    assert_op("lrn", "size=2 alpha=2 beta=1 bias=0", "f32[1,3,1]",
              "f32[1,3,1] 0.2 0.153846 0.333333");
}

TEST(batch_normalization_in_both_modes) {
    assert_op("batch_normalization", "epsilon=0",
              "f32[1,2,2]; f32[2] 2 3; f32[2] 10 20; f32[2] 1 2; f32[2] 4 9",
              "f32[1,2,2] 10 11 21 22");
    assert_op("batch_normalization", "epsilon=0 momentum=0.5 training_mode=1",
              "f32[2,1] 0 4; f32[1] 2; f32[1] 1; f32[1] 10; f32[1] 2",
              "f32[2,1] -1 3; f32[1] 6; f32[1] 3");
}

TEST(losses) {
    assert_op("negative_log_likelihood_loss", "reduction=none", "f32[2,3]; i64[2] 2 0",
              "f32[2] -3 -4");
    assert_op("negative_log_likelihood_loss", "", "f32[2,3]; i64[2] 2 0; f32[3] 1 0 3",
              "f32[] -3.25");
    assert_op("negative_log_likelihood_loss", "ignore_index=-100",
              "f32[2,2] nan nan 3 4; i32[2] -100 1", "f32[] -4");
    assert_op("softmax_cross_entropy_loss", "reduction=sum", "f32[1,2] 0 1; i64[1] 0",
              "f32[] 1.313262; f32[1,2] -1.313262 -0.313262");
}

TEST(matmul_follows_numpy) {
    assert_op("matmul", "", "f32[2,3]; f32[3,2]", "f32[2,2] 22 28 49 64");
    assert_op("matmul", "", "i32[3]; i32[3]", "i32[] 14");
    assert_op("matmul", "", "f32[2]; f32[2,2,1]", "f32[2,1] 5 11");
    assert_op("matmul", "", "f32[2,1,2]; f32[2]", "f32[2,1] 5 11");
    assert_op("matmul", "", "f32[2,1,2]; f32[2,2,1]", "f32[2,1,1] 5 25");
    assert_op("matmul", "", "f32[2,1,1,2]; f32[2,2,1]", "f32[2,2,1,1] 5 11 11 25");
    assert_op("matmul", "", "f32[2,0]; f32[0,1]", "f32[2,1] 0 0");
}

TEST(gemm_scales_and_transposes) {
    assert_op("gemm", "transA=1 transB=1", "f32[2,1]; f32[3,2]", "f32[1,3] 5 11 17");
    assert_op("gemm", "alpha=2 beta=0.5", "f32[2,1]; f32[1,2]; f32[2] 10 20", "f32[2,2] 7 14 9 18");
    assert_op("gemm", "beta=0", "f32[1,1]; f32[1,1]; f32[] nan", "f32[1,1] 1");
    assert_op("gemm", "", "f16[1,1] 300; f16[1,1] 300; f16[] -60000", "f16[1,1] 30000");
}

TEST(grouped_matmul_selects_matrices) {
    assert_op("grouped_matmul", "", "f32[2,2]; f32[2,2,1]; i64[2,1] 1 0; f32[2,1] 100 200",
              "f32[2,1,1] 211 111");
    assert_op("grouped_matmul", "", "f32[3,1]; f32[2,1,2]; i64[3,2] 1 0 -1 1 0 1",
              "f32[3,2,2] 3 4 1 2 6 8 6 8 3 6 9 12");
    assert_op_fails("grouped_matmul", "", "f32[3,1]; f32[2,1,2]; i64[3,2] 1 0 2 1 0 1", PB_INVALID,
                    "out of range");
    assert_op("grouped_matmul", "transB=1", "f32[1,2]; f32[2,1,2]; i32[1,2] 0 1",
              "f32[1,2,1] 5 11");
}

TEST(einsum_reads_every_form) {
    assert_op("einsum", "equation=ij,jk->ki", "f32[2,3]; f32[3,2]", "f32[2,2] 22 49 28 64");
    assert_op("einsum", "equation=ba", "i32[2,3]", "i32[3,2] 1 4 2 5 3 6");
    assert_op("einsum", "equation=ii", "i32[2,2]", "i32[] 5");
    assert_op("einsum", "equation=...ii->...i", "i32[2,2,2]", "i32[2,2] 1 4 5 8");
    assert_op("einsum", "equation=i,j", "f32[2]; f32[2]", "f32[2,2] 1 2 2 4");
    assert_op("einsum", "equation=i,->i", "f32[2]; f32[] 3", "f32[2] 3 6");
    assert_op("einsum", "equation=...i,...i->...", "f32[2,1,2]; f32[2,2]", "f32[2,2] 5 11 11 25");
    assert_op("einsum", "equation=i,ij,jk->", "f32[2]; f32[2,2]; f32[2,2]", "f32[] 91");
}

TEST(determinants_pivot) {
    assert_op("det", "", "f32[3,2,2] 1 2 3 4  0 1 1 0  0 1 0 2", "f32[3] -2 -1 0");
    assert_op("det", "", "f64[3,3] 0 2 0  0 0 3  5 0 0", "f64[] 30");
    assert_op("det", "", "f32[3,3] 2 -3 1  2 0 -1  1 4 5", "f32[] 49");
    assert_op("det", "", "f32[2,1,1] -3 0", "f32[2] -3 0");
    assert_op("det", "", "f32[0,0]", "f32[] 1");
}

TEST(quantising_rounds_then_shifts_then_saturates) {
    assert_op("quantize_linear", "", "f32[5] 1 3 5 1e30 -1e30; f32[] 2; u8[] 127",
              "u8[5] 127 129 129 255 0");
    assert_op("quantize_linear", "axis=0 output_dtype=i16", "f32[2,1] 8 -8; f32[2] 2 4",
              "i16[2,1] 4 -2");
    assert_op("dequantize_linear", "", "i8[2] -128 127; f16[] 0.5; i8[] 100", "f16[2] -114 13.5");
    assert_op("dequantize_linear", "block_size=2", "u8[1,3]; f32[1,2] 1 10", "f32[1,3] 1 2 30");
    assert_op("dynamic_quantize_linear", "", "f32[3] -110 0 400",
              "u8[3] 0 55 255; f32[] 2; u8[] 55");
    assert_op("dynamic_quantize_linear", "", "f32[1] 0", "u8[1] 0; f32[] 1; u8[] 0");
}

TEST(codes_pack_from_the_lowest_bit) {
    assert_op("pack", "bits=3", "u8[3] 7 0 5", "u8[2] 71 1");
    assert_op("pack", "bits=4 axis=0 output_type=u32", "u8[2,2]", "u32[1,2] 49 66");
    assert_op("pack", "radix=3 group_size=2", "u8[3] 2 1 2", "u8[1] 37");
    assert_op("unpack", "bits=3", "u8[2] 71 1; i64[] 3", "u8[3] 7 0 5");
    assert_op("unpack", "radix=3 group_size=2", "u8[1] 37; i64[] 3", "u8[3] 2 1 2");
}

TEST(quantised_products_are_exact) {
    assert_op("matmul_integer", "", "u8[1,2] 255 255; i8[2,1] -128 -128", "i32[1,1] -65280");
    assert_op("matmul_integer", "", "u8[2,1] 5 5; u8[1,2] 9 9; u8[2] 1 2; u8[2] 7 10",
              "i32[2,2] 8 -4 6 -3");
    assert_op("conv_integer", "pads=1,0", "u8[1,1,2] 5 6; u8[2,1,2]; u8[] 4; u8[2] 0 1",
              "i32[1,2,2] 2 5 3 8");
    assert_op("qlinear_matmul", "",
              "u8[1,1] 5; f32[] 2; u8[] 1; i8[1,2] 3 100; f32[2] 1 4; i8[] 0; f32[] 8; u8[] 10",
              "u8[1,2] 13 255");
    assert_op("qlinear_conv", "",
              "u8[1,1,1] 5; f32[] 2; u8[] 1; i8[2,1,1] 3 -3; f32[2] 1 2; i8[] 0; f32[] 4; i8[] 1; "
              "i32[2] 4 0",
              "i8[1,2,1] 9 -11");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reductions_take_axes),
        cmocka_unit_test(an_empty_reduction_gives_the_identity),
        cmocka_unit_test(ties_go_to_the_first),
        cmocka_unit_test(scans),
        cmocka_unit_test(searching_and_counting),
        cmocka_unit_test(ragged_matmul_gives_each_run_its_matrix),
        cmocka_unit_test(ctc_loss_sums_over_alignments),
        cmocka_unit_test(softmax_is_stable),
        cmocka_unit_test(norms),
        cmocka_unit_test(batch_normalization_in_both_modes),
        cmocka_unit_test(losses),
        cmocka_unit_test(matmul_follows_numpy),
        cmocka_unit_test(gemm_scales_and_transposes),
        cmocka_unit_test(grouped_matmul_selects_matrices),
        cmocka_unit_test(einsum_reads_every_form),
        cmocka_unit_test(determinants_pivot),
        cmocka_unit_test(quantising_rounds_then_shifts_then_saturates),
        cmocka_unit_test(codes_pack_from_the_lowest_bit),
        cmocka_unit_test(quantised_products_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
