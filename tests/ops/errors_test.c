/* A wrong call gives a message that names the layer, the cause and the values involved. */
#include "ops/cases.h"

#define assert_invalid(op, attributes, inputs, words)                                              \
    assert_op_fails(op, attributes, inputs, PB_INVALID, words)

TEST(unknown_names_suggest_the_nearest) {
    assert_invalid("softmx", "", "f32[2]", "unknown op 'softmx'; did you mean 'softmax'?");
    assert_invalid("LayerNormalization", "", "f32[2]", "did you mean 'layer_normalization'?");
    assert_invalid("zzzzzzzzzz", "", "f32[2]", "pb_ops.h lists the ops");
    assert_invalid("softmax", "axes=1", "f32[2]",
                   "softmax_1: softmax has no attribute 'axes'; did you mean 'axis'?");
    assert_invalid("arg_max", "colour=1", "f32[2]", "it has axis, keepdims, select_last_index");
    assert_invalid("relu", "alpha=1", "f32[2]", "relu takes no attributes, but is given 'alpha'");
    assert_invalid("rnn", "activations=Cube", "f32[1,1,1]; f32[1,1,1]; f32[1,1,1]",
                   "unknown activation 'Cube'; there are Relu, Tanh");
}

TEST(wrong_attributes) {
    assert_invalid("softmax", "axis = 1", "f32[2]", "write each as name=value");
    assert_invalid("softmax", "axis=0 axis=0", "f32[2]", "attribute 'axis' is given twice");
    assert_invalid("softmax", "axis=0.5", "f32[2]",
                   "attribute 'axis' of softmax must be one integer");
    assert_invalid("softmax", "axis=", "f32[2]", "must be one integer");
    assert_invalid("softmax", "axis=2", "f32[2]", "axis 2 is out of range for rank 1");
    assert_invalid("elu", "alpha=big", "f32[2]",
                   "attribute 'alpha' of elu must be made of numbers");
    assert_invalid("gelu", "approximate=1", "f32[2]", "must be one of none, tanh, but is '1'");
    assert_invalid("cast", "", "f32[2]", "cast needs the attribute 'to'");
    assert_invalid("cast", "to=float", "f32[2]", "must be a type, such as f32");
    assert_invalid("transpose", "perm=0,0", "f32[2,2]", "axis 0 is listed twice");
    assert_invalid("max_pool", "kernel_shape=2", "f32[1,1,2,2]",
                   "must be 2 integers for these inputs, but has 1");
    assert_invalid("max_pool", "kernel_shape=1 strides=0", "f32[1,1,2]", "must be from 1 to");
    assert_invalid("einsum", "equation=ij->k", "f32[2,2]", "must come from an input");
    assert_invalid("einsum", "equation=ijk", "f32[2,2]", "does not fit an input of rank 2");
    assert_invalid("einsum", "equation=i", "f32[2]; f32[2]", "one term for each input");
}

TEST(wrong_inputs) {
    assert_invalid("matmul_nbits", "k=2 n=1 block_size=2", "f32[2]; i8[1]; f32[1]",
                   "matmul_nbits_1: input 'b' must be u8");
    assert_invalid("matmul_nbits", "k=2 n=1 block_size=2", "f32[2]; u8[1]; f32[3]",
                   "matmul_nbits_1: input 'scales' must have 1 elements, but is f32[3]");
    assert_invalid("conv", "", "f32[1,1,1]", "input 'w' is missing from conv(x, w, bias_or_none)");
    assert_invalid("relu", "", "f32[1]; f32[1]", "2 inputs are too many for relu(x)");
    assert_invalid("concat", "axis=0", "f32[1]; _", "input 1 of concat is missing");
    assert_invalid("add", "", "f32[2]; i64[2]",
                   "input 'b' of add must be f32 like input 'a' (cast one of them), but is i64[2]");
    assert_invalid("exp", "", "i32[2]", "input 'x' of exp must hold floats, but is i32[2]");
    assert_invalid("gather", "", "f32[2]; f32[1]", "input 'indices' of gather must hold integers");
    assert_invalid("clip", "", "f32[2]; f32[2]", "input 'low' of clip must have one element");
    assert_invalid("bit_cast", "to=f16", "f32[2]", "types of one width, but has f32 and f16");
}

TEST(wrong_shapes) {
    assert_invalid("add", "", "f32[2,3]; f32[2]",
                   "add_1: the shapes [2, 3] and [2] do not broadcast");
    assert_invalid("matmul", "", "f32[2,3]; f32[4,5]",
                   "cannot multiply f32[2, 3] by f32[4, 5]: the first has 3 columns, but the "
                   "second has 4 rows");
    assert_invalid("reshape", "", "f32[2,3]; i64[2] 4 -1", "cannot reshape f32[2, 3] to [4, -1]");
    assert_invalid("reshape", "", "f32[2,3]; i64[2] -1 -1", "only one size may be -1");
    assert_invalid("expand", "", "f32[1]; i64[1] -2", "must hold no negative size, but is [-2]");
    assert_invalid("squeeze", "", "f32[2]; i64[1] 0", "its size is not 1");
    assert_invalid("concat", "axis=0", "f32[1,2]; f32[1,3]",
                   "input 1 of concat must have the shape [1, 2], but is f32[1, 3]");
    assert_invalid("split", "", "f32[4]; i64[2] 1 2", "must agree, but are 3 and 4");
    assert_invalid("slice", "", "f32[4]; i64[1] 0; i64[1] 4; _; i64[1] 0",
                   "step must be fixed and not 0");
    assert_invalid("conv", "", "f32[1,3,4]; f32[2,2,1]", "expects 2 channels");
    assert_invalid("conv", "", "f32[1,1,2]; f32[1,1,3]", "a window of 3 does not fit axis 2");
    assert_invalid("conv", "", "f32[1,1,2]; f32[2,1,1]; f32[3]",
                   "input 'bias' of conv must have the shape [2]");
    assert_invalid("group_normalization", "num_groups=2", "f32[1,3]; f32[3]; f32[3]",
                   "must be a multiple of 2, but is 3");
    assert_invalid("top_k", "", "f32[2]; i64[1] 3", "k must be from 0 to 2, but is 3");
    assert_invalid("resize", "", "f32[2]", "needs scales or sizes");
    assert_invalid("resize", "", "f32[2]; _; f32[1] nan", "a scale must be positive");
}

TEST(an_index_out_of_range_fails) {
    assert_invalid("gather", "", "f32[2]; const i64[] 2",
                   "index 2 is out of range for a size of 2");
    assert_invalid("gather", "", "f32[2]; i64[] -3", "gather_1");
}

TEST(limits) {
    assert_invalid("dropout", "", "f32[2]; f32[] 0.5; bool[] 1", "training mode");
    assert_op_fails("unsqueeze", "", "f32[1]; i64[16]", PB_LIMIT, "beyond the limit of 16");
    assert_op_fails("tile", "", "f32[4]; i64[1] 9223372036854775807", PB_LIMIT, "");
    assert_op_fails("dropout", "", "f32[2]; _; const bool[] 1", PB_UNSUPPORTED, "training mode");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_names_suggest_the_nearest),
        cmocka_unit_test(wrong_attributes),
        cmocka_unit_test(wrong_inputs),
        cmocka_unit_test(wrong_shapes),
        cmocka_unit_test(an_index_out_of_range_fails),
        cmocka_unit_test(limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
