/* Ops that move, cut, make and index elements. */
#include "ops/cases.h"

TEST(shapes) {
    assert_op("identity", "", "i32[2]", "i32[2]");
    assert_op("dropout", "", "f32[2]; f32[] 0.5; const bool[] 0", "f32[2]; bool[2] 1 1");
    assert_op("dropout", "", "f32[2]; f32[] 0; bool[] 1", "f32[2]");
    assert_op("shape", "", "f32[2,3,4]", "i64[3] 2 3 4");
    assert_op("shape", "start=-2 end=9", "f32[2,3,4]", "i64[2] 3 4");
    assert_op("shape", "start=2 end=1", "f32[2,3,4]", "i64[0]");
    assert_op("size", "", "f32[2,3]", "i64[] 6");
}

TEST(reshaping) {
    assert_op("reshape", "", "i32[2,3,2]; i64[2] 0 -1", "i32[2,6]");
    assert_op("reshape", "", "i32[2,3,2]; i64[2] -1 4", "i32[3,4]");
    assert_op("reshape", "allowzero=1", "i32[0,3]; i64[2] 3 0", "i32[3,0]");
    assert_op("reshape", "", "i32[1,1]; i64[0]", "i32[] 1");
    assert_op("flatten", "axis=-1", "i32[2,3,2]", "i32[6,2]");
    assert_op("flatten", "axis=2", "i32[2,3]", "i32[6,1]");
    assert_op("squeeze", "", "i32[1,3,1]", "i32[3]");
    assert_op("squeeze", "", "i32[1,3,1]; i64[1] -1", "i32[1,3]");
    assert_op("unsqueeze", "", "i32[2,3]; i64[2] -1 1", "i32[2,1,3,1]");
}

TEST(rearranging) {
    assert_op("transpose", "", "i32[2,3]", "i32[3,2] 1 4 2 5 3 6");
    assert_op("transpose", "perm=1,2,0", "i32[2,1,3]", "i32[1,3,2] 1 4 2 5 3 6");
    assert_op("expand", "", "i32[2,1]; i64[3] 1 1 2", "i32[1,2,2] 1 1 2 2");
    assert_op("tile", "", "i32[2,2]; i64[2] 1 2", "i32[2,4] 1 2 1 2 3 4 3 4");
    assert_op("depth_to_space", "blocksize=2", "i32[1,8,1,1]", "i32[1,2,2,2] 1 3 5 7 2 4 6 8");
    assert_op("depth_to_space", "blocksize=2 mode=CRD", "i32[1,8,1,1]", "i32[1,2,2,2]");
    assert_op("space_to_depth", "blocksize=2", "i32[1,2,2,2]", "i32[1,8,1,1] 1 5 2 6 3 7 4 8");
    assert_op("space_to_depth", "blocksize=2", "i32[1,1,2,4]", "i32[1,4,1,2] 1 3 2 4 5 7 6 8");
}

TEST(slices_clamp_their_bounds) {
    assert_op("slice", "", "i32[5]; i64[1] 1; i64[1] -1", "i32[3] 2 3 4");
    assert_op("slice", "", "i32[5]; i64[1] -2; i64[1] 9223372036854775807", "i32[2] 4 5");
    assert_op("slice", "", "i32[5]; i64[1] 9; i64[1] -9223372036854775808; _; i64[1] -2",
              "i32[3] 5 3 1");
    assert_op("slice", "", "i32[5]; i64[1] 4; i64[1] 2", "i32[0]");
    assert_op("slice", "", "i32[2,3]; i32[1] 0; i32[1] 3; i32[1] -1; i32[1] 2", "i32[2,2] 1 3 4 6");
}

TEST(splitting_and_joining) {
    assert_op("split", "", "i32[5]; i64[3] 2 0 3", "i32[2] 1 2; i32[0]; i32[3] 3 4 5");
    assert_op("split", "num_outputs=3", "i32[5]", "i32[2] 1 2; i32[2] 3 4; i32[1] 5");
    assert_op("split", "axis=1", "i32[2,2]", "i32[2,1] 1 3; i32[2,1] 2 4");
    assert_op("concat", "axis=-1", "i32[2,1] 8 9; i32[2,0]; i32[2,2]", "i32[2,3] 8 1 2 9 3 4");
}

TEST(padding) {
    assert_op("pad", "", "i32[3]; i64[2] 2 -1", "i32[4] 0 0 1 2");
    assert_op("pad", "", "f32[2] nan 2; i64[2] 1 1; f32[] 7", "f32[4] 7 nan 2 7");
    assert_op("pad", "", "i32[2,1]; i64[2] 0 1; const i32[] 7; i64[1] -1", "i32[2,2] 1 7 2 7");
    assert_op("pad", "mode=edge", "i32[3]; i64[2] 2 1", "i32[6] 1 1 1 2 3 3");
    assert_op("pad", "mode=reflect", "i32[3]; i64[2] 2 1", "i32[6] 3 2 1 2 3 2");
    assert_op("pad", "mode=reflect", "i32[2]; i64[2] 3 0", "i32[5] 2 1 2 1 2");
    assert_op("pad", "mode=reflect", "i32[1]; i64[2] 1 1", "i32[3] 1 1 1");
    assert_op("pad", "mode=wrap", "i32[4]; i64[2] -1 2", "i32[5] 2 3 4 2 3");
    assert_op("center_crop_pad", "", "i32[5]; i64[1] 2", "i32[2] 2 3");
    assert_op("center_crop_pad", "axes=1", "i32[1,2]; i64[1] 5", "i32[1,5] 0 1 2 0 0");
}

TEST(new_tensors) {
    assert_op("trilu", "", "i32[2,3]", "i32[2,3] 1 2 3 0 5 6");
    assert_op("trilu", "upper=0", "i32[1,2,3]; i64[] -1", "i32[1,2,3] 0 0 0 4 0 0");
    assert_op("constant_of_shape", "", "i64[1] 2; f32[] 1.5", "f32[2] 1.5 1.5");
    assert_op("constant_of_shape", "", "i64[1] 2", "f32[2] 0 0");
    assert_op("constant_of_shape", "", "i64[2] 1 2; i8[1] 7", "i8[1,2] 7 7");
    assert_op("range", "", "i32[] 10; i32[] 3; i32[] -3", "i32[3] 10 7 4");
    assert_op("range", "", "i64[] 3; i64[] 1; i64[] 1", "i64[0]");
    assert_op("range", "", "f32[] 1; f32[] 2.25; f32[] 0.5", "f32[3] 1 1.5 2");
    assert_op("eye_like", "k=1 dtype=u8", "f32[2,3]", "u8[2,3] 0 1 0 0 0 1");
    assert_op("one_hot", "", "i64[1] 1; i64[] 3; f32[2] 5 7", "f32[1,3] 5 7 5");
    assert_op("one_hot", "", "i64[3] 0 -1 2; i64[] 2; i32[2] 5 9", "i32[3,2] 9 5 5 9 5 5");
    assert_op("one_hot", "axis=0", "f32[2] 1.5 0; f32[] 2; bool[2] 0 1", "bool[2,2] 0 1 1 0");
}

TEST(gathers) {
    assert_op("gather", "", "i32[3,2]; i32[2] -1 0", "i32[2,2] 5 6 1 2");
    assert_op("gather", "axis=1", "i32[2,3]; i64[1,2] 2 -3", "i32[2,1,2] 3 1 6 4");
    assert_op("gather", "axis=1", "i32[2,3]; const i64[] -1", "i32[2] 3 6");
    assert_op("gather", "", "i32[5]; const i64[3] 4 2 0", "i32[3] 5 3 1");
    assert_op("gather", "", "i32[5]; const i64[3] 0 1 3", "i32[3] 1 2 4");
    assert_op("gather_elements", "axis=1", "i32[2,3]; i64[2,1] 2 -3", "i32[2,1] 3 4");
    assert_op("gather_nd", "", "i32[2,3]; i64[2,2!] 1 0 0 -1", "i32[2] 4 3");
    assert_op("gather_nd", "batch_dims=1", "i32[2,2,2]; i64[2,1] 1 0", "i32[2,2] 3 4 5 6");
    assert_op("reverse_sequence", "", "i32[3,2]; i64[2] 2 3", "i32[3,2] 3 6 1 4 5 2");
}

TEST(scatters) {
    const char *repeated = "i32[3]; i64[3] 0 -3 2; i32[3] -10 4 7";
    assert_op("scatter_elements", "axis=1", "i32[2,2]; i64[2,1] 1 0; i32[2,1] 8 9",
              "i32[2,2] 1 8 9 4");
    assert_op("scatter_elements", "reduction=add", repeated, "i32[3] -5 2 10");
    assert_op("scatter_elements", "reduction=mul", repeated, "i32[3] -40 2 21");
    assert_op("scatter_elements", "reduction=max", repeated, "i32[3] 4 2 7");
    assert_op("scatter_elements", "reduction=min", repeated, "i32[3] -10 2 3");
    assert_op("scatter_elements", "reduction=mean", repeated, "i32[3] -2 2 5");
    assert_op("scatter_nd", "", "i32[2,2]; i64[1,1] 1; i32[1,2] 8 9", "i32[2,2] 1 2 8 9");
    assert_op("scatter_nd", "reduction=add", "i32[2]; i64[2,0]; i32[2,2]", "i32[2] 5 8");
    assert_op("tensor_scatter", "", "i32[2,2,1]; i32[2,1,1] 8 9; i64[2] 1 0", "i32[2,2,1] 1 8 9 4");
    assert_op("tensor_scatter", "mode=circular axis=1", "i32[1,3]; i32[1,2] 8 9; i64[1] 5",
              "i32[1,3] 9 2 8");
}

TEST(sizes_that_depend_on_data) {
    assert_op("non_zero", "", "f32[2,3] 0 nan 0 2 0 3", "i64[2,3] 0 1 1 1 0 2");
    assert_op("non_zero", "", "bool[2] 0 0", "i64[1,0]");
    assert_op("compress", "axis=1", "i32[2,3]; bool[2] 0 1", "i32[2,1] 2 5");
    assert_op("compress", "", "i32[2,2]; bool[4] 1 0 0 1", "i32[2] 1 4");
    assert_op("unique", "", "i32[5] 7 3 7 9 3",
              "i32[3] 3 7 9; i64[3] 1 0 3; i64[5] 1 0 1 2 0; i64[3] 2 2 1");
    assert_op("unique", "sorted=0", "i32[4] 9 3 7 9",
              "i32[3] 9 3 7; i64[3] 0 1 2; i64[4] 0 1 2 0; i64[3] 2 1 1");
    assert_op("unique", "axis=0", "i32[4,2] 2 1 1 5 2 1 1 4", "i32[3,2] 1 4 1 5 2 1; i64[3] 3 1 0");
}

/* Boxes 0 and 1 overlap by 1/3, as do 1 and 2; boxes 0 and 2 only touch. */
#define BOXES "f32[1,3,4] 0 0 1 2  1 3 0 1  0 2 1 4; "

TEST(a_suppressed_box_suppresses_no_other) {
    assert_op("non_max_suppression", "", BOXES "f32[1,2,3] 3 2 1  1 3 2; i64[1] 9; f32[1] 0.3",
              "i64[3,3] 0 0 0  0 0 2  0 1 1");
    assert_op("non_max_suppression", "", BOXES "f32[1,1,3] 1 2 3; const i64[1] 2; f32[1] 0.5",
              "i64[2,3] 0 0 2  0 0 1");
    assert_op("non_max_suppression", "", BOXES "f32[1,1,3] 1 2 3; i64[1] 9; f32[1] 0.5; f32[1] 2",
              "i64[1,3] 0 0 2");
    assert_op("non_max_suppression", "center_point_box=1",
              "f32[1,2,4] 1 1 2 2  2 1 2 2; f32[1,1,2] 1 1; i64[1] 9; f32[1] 0.3",
              "i64[1,3] 0 0 0");
}

TEST(regions_move_to_fit) {
    assert_op("dynamic_slice", "", "i32[3,2!]; i32[2!] 1 9; i64[2] 2 1", "i32[2,1] 4 6");
    assert_op("dynamic_slice", "", "i32[3,2!]; const i64[2] -5 0; i64[2] 1 2", "i32[1,2] 1 2");
    assert_op("dynamic_update_slice", "", "i32[3,2]; i32[1,2] 8 9; i64[2!] 7 1",
              "i32[3,2] 1 2 3 4 8 9");
    assert_op_fails("dynamic_slice", "", "i32[3]; i64[1] 0; i64[1] 4", PB_INVALID, "larger");
}

TEST(spacing_and_windows) {
    assert_op("dilate", "factors=1,3", "i32[2,2]", "i32[2,4] 1 0 0 2 3 0 0 4");
    assert_op("dilate", "factors=2", "i32[3]; i32[] 9", "i32[5] 1 9 2 9 3");
    assert_op("windows", "strides=2 dilations=2", "i32[6]; i64[1] 2", "i32[2,2] 1 3 3 5");
    assert_op("cum_max", "", "i32[4] 2 1 5 3; i64[] 0", "i32[4] 2 2 5 5");
    assert_op("cum_min", "reverse=1 exclusive=1", "f32[3] 2 1 5; i64[] 0", "f32[3] 1 5 inf");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes),
        cmocka_unit_test(reshaping),
        cmocka_unit_test(rearranging),
        cmocka_unit_test(slices_clamp_their_bounds),
        cmocka_unit_test(splitting_and_joining),
        cmocka_unit_test(padding),
        cmocka_unit_test(regions_move_to_fit),
        cmocka_unit_test(spacing_and_windows),
        cmocka_unit_test(new_tensors),
        cmocka_unit_test(gathers),
        cmocka_unit_test(scatters),
        cmocka_unit_test(sizes_that_depend_on_data),
        cmocka_unit_test(a_suppressed_box_suppresses_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
