/* Pooling, resizing and sampling. convolution_test.c has the geometry of windows at large. */
#include "ops/cases.h"

TEST(max_pool_finds_first_maxima) {
    assert_op("max_pool", "kernel_shape=2 pads=1,0", "f32[1,2,2] -5 -5 -inf nan",
              "f32[1,2,2] -5 -5 -inf nan; i64[1,2,2] 0 0 2 3");
    assert_op("max_pool", "kernel_shape=2,2 storage_order=1", "i8[1,1,2,3] 1 9 1 1 1 1",
              "i8[1,1,1,2] 9 9; i64[1,1,1,2] 2 2");
    assert_op("max_pool", "kernel_shape=2 dilations=2", "f32[1,1,4] 1 9 3 2", "f32[1,1,2] 3 9");
    assert_op("max_pool", "kernel_shape=1 strides=2 ceil_mode=1", "f32[1,1,2]", "f32[1,1,1] 1");
    assert_op("max_unpool", "kernel_shape=2 strides=2", "f32[1,1,2] 5 6; i64[1,1,2] 1 2",
              "f32[1,1,4] 0 5 6 0");
}

TEST(average_pool_never_counts_an_overhang) {
    assert_op("average_pool", "kernel_shape=3 strides=2 pads=1,0 ceil_mode=1", "f32[1,1,5]",
              "f32[1,1,3] 1.5 3 4.5");
    assert_op("average_pool", "kernel_shape=3 strides=2 pads=1,0 ceil_mode=1 count_include_pad=1",
              "f32[1,1,5]", "f32[1,1,3] 1 3 4.5");
    assert_op("average_pool", "kernel_shape=2 dilations=2 pads=1,1", "f32[1,1,3]",
              "f32[1,1,3] 2 2 2");
    assert_op("average_pool", "kernel_shape=2 auto_pad=SAME_UPPER", "f32[1,1,3]",
              "f32[1,1,3] 1.5 2.5 3");
    assert_op("average_pool", "kernel_shape=2 auto_pad=SAME_LOWER", "f32[1,1,3]",
              "f32[1,1,3] 1 1.5 2.5");
}

TEST(other_pools) {
    assert_op("lp_pool", "kernel_shape=2", "f32[1,1,3] 3 -4 0", "f32[1,1,2] 5 4");
    assert_op("global_max_pool", "", "f32[1,2,2,2]", "f32[1,2,1,1] 4 8");
    assert_op("global_average_pool", "", "f32[1,2,2,2]", "f32[1,2,1,1] 2.5 6.5");
    assert_op("global_lp_pool", "p=1", "f32[1,1,2] 3 -4", "f32[1,1,1] 7");
    assert_op("col2im", "", "f32[1,2,3]; i64[1] 4; i64[1] 2", "f32[1,1,4] 1 6 8 6");
    assert_op("col2im", "strides=3 pads=1,0", "f32[1,2,2]; i64[1] 4; i64[1] 2",
              "f32[1,1,4] 3 0 2 4");
}

#define MODE "coordinate_transformation_mode="

TEST(nearest_resizing_rounds_as_told) {
    const char *doubled = "i32[2]; _; f32[1] 2";
    assert_op("resize", "", doubled, "i32[4] 1 1 2 2");
    assert_op("resize", MODE "asymmetric", doubled, "i32[4] 1 1 2 2");
    assert_op("resize", MODE "asymmetric nearest_mode=round_prefer_ceil", doubled,
              "i32[4] 1 2 2 2");
    assert_op("resize", "nearest_mode=floor", doubled, "i32[4] 1 1 1 2");
    assert_op("resize", "nearest_mode=ceil", doubled, "i32[4] 1 2 2 2");
    assert_op("resize", MODE "tf_half_pixel_for_nn", "i32[4]; _; _; i64[1] 2", "i32[2] 2 4");
    assert_op("resize", MODE "asymmetric nearest_mode=floor", "i32[10]; f32[0]; f32[1] 0.7",
              "i32[7] 1 2 3 5 6 8 9");
}

TEST(linear_resizing_in_each_coordinate_mode) {
    assert_op("resize", "mode=linear", "f32[2]; _; f32[1] 2", "f32[4] 1 1.25 1.75 2");
    assert_op("resize", "mode=linear", "u8[2] 0 3; _; f32[1] 2", "u8[4] 0 1 2 3");
    assert_op("resize", "mode=linear " MODE "asymmetric", "f32[2]; _; f32[1] 2",
              "f32[4] 1 1.5 2 2");
    assert_op("resize", "mode=linear " MODE "align_corners", "f32[2,2]; _; _; i64[2] 3 3",
              "f32[3,3] 1 1.5 2 2 2.5 3 3 3.5 4");
    assert_op("resize", "mode=linear " MODE "pytorch_half_pixel", "f32[4]; _; _; i64[1] 1",
              "f32[1] 1");
    assert_op("resize", "mode=linear " MODE "half_pixel_symmetric", "f32[5]; _; f32[1] 0.5",
              "f32[2] 2 4");
    assert_op("resize", "mode=linear extrapolation_value=9 " MODE "tf_crop_and_resize",
              "f32[3]; f32[2] 0.25 1.25; _; i64[1] 3", "f32[3] 1.5 2.5 9");
}

TEST(wider_filters) {
    /* Half way between samples, the cubic's weights are -3/32, 19/32, 19/32 and -3/32. */
    assert_op("resize", "mode=cubic", "f32[4] 0 32 0 0; _; f32[1] 0.5", "f32[2] 19 -3");
    assert_op("resize", "mode=cubic exclude_outside=1", "f32[4] 0 35 0 0; _; f32[1] 0.5",
              "f32[2] 19 -3");
    assert_op("resize", "mode=linear antialias=1", "f32[4] 0 8 0 0; _; _; i64[1] 2", "f32[2] 3 1");
    assert_op("resize", "mode=linear antialias=1", "f32[9] 3 3 3 3 nan 3 3 3 3; _; _; i64[1] 3",
              "f32[3] 3 nan 3");
    assert_op("resize", "mode=nearest coordinate_transformation_mode=asymmetric",
              "f32[6]; _; f32[1] 0.5; i64[1] 2", "f32[2] 1 3");
}

TEST(resizing_keeps_an_aspect_ratio) {
    const char *inputs = "i32[1,2,4]; _; _; i64[2] 2 2";
    assert_op("resize", "axes=1,2 keep_aspect_ratio_policy=not_larger", inputs, "i32[1,1,2] 1 3");
    assert_op("resize", "axes=1,2 keep_aspect_ratio_policy=not_smaller", inputs, "i32[1,2,4]");
}

TEST(grid_sample_treats_borders) {
    /* With corners aligned, the places are -1.5, 0.5 and 3. */
    const char *inputs = "f32[1,1,3] 2 4 8; f32[1,3,1] -2.5 -0.5 2";
    assert_op("grid_sample", "align_corners=1", inputs, "f32[1,1,3] 0 3 0");
    assert_op("grid_sample", "align_corners=1 padding_mode=border", inputs, "f32[1,1,3] 2 3 8");
    assert_op("grid_sample", "align_corners=1 padding_mode=reflection", inputs, "f32[1,1,3] 6 3 4");
    assert_op("grid_sample", "align_corners=1 mode=nearest", inputs, "f32[1,1,3] 0 2 0");
    assert_op("grid_sample", "align_corners=1 mode=cubic", inputs, "f32[1,1,3] -0.1875 2.8125 0");
    assert_op("grid_sample", "", "f32[1,2,2,2]; f32[1,1,2,2] 0.5 -0.5 0 1",
              "f32[1,2,1,2] 2 1.75 6 3.75");
    assert_op("grid_sample", "padding_mode=reflection", "f32[1,1,2]; f32[1,2,1] 2 -7.5",
              "f32[1,1,2] 1.5 2");
}

TEST(affine_grid_lists_x_first) {
    assert_op("affine_grid", "", "f32[1,2,3] 2 0 10 0 1 20; i64[4] 1 1 1 2",
              "f32[1,1,2,2] 9 20 11 20");
    assert_op("affine_grid", "align_corners=1", "f32[1,2,3] 0 3 0 0 1 0; i64[4] 1 1 2 1",
              "f32[1,2,1,2] -3 -1 3 1");
}

TEST(regions) {
    /* The image is linear, so a bin's mean is the value at its centre. */
    const char *inputs = "f32[2,1,4,4]; f32[2,4] 0 0 4 4  1 1 3 2; i64[2] 0 1";
    assert_op("roi_align", "output_width=2", inputs, "f32[2,1,1,2] 7.5 9.5 22 23");
    assert_op("roi_align", "sampling_ratio=2", inputs, "f32[2,1,1,1] 8.5 22.5");
    assert_op("roi_align", "mode=max", inputs, "f32[2,1,1,1] 16 23");
    assert_op("max_roi_pool", "pooled_shape=1,2", "f32[1,1,4,4]; f32[2,5] 0 0 0 2 1  0 9 9 9 9",
              "f32[2,1,1,2] 6 7 0 0");
}

TEST(deform_conv_moves_its_taps) {
    assert_op("deform_conv", "",
              "f32[1,1,2,2]; f32[1,1,1,2] 1 10; f32[1,4,2,1] 0.5 0  0 0  0 0  0 0.5; f32[1] 100; "
              "f32[1,2,2,1] 1 2 1 1",
              "f32[1,1,2,1] 122 126");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(max_pool_finds_first_maxima),
        cmocka_unit_test(average_pool_never_counts_an_overhang),
        cmocka_unit_test(other_pools),
        cmocka_unit_test(nearest_resizing_rounds_as_told),
        cmocka_unit_test(linear_resizing_in_each_coordinate_mode),
        cmocka_unit_test(wider_filters),
        cmocka_unit_test(resizing_keeps_an_aspect_ratio),
        cmocka_unit_test(grid_sample_treats_borders),
        cmocka_unit_test(affine_grid_lists_x_first),
        cmocka_unit_test(regions),
        cmocka_unit_test(deform_conv_moves_its_taps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
