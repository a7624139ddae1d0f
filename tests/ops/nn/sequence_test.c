/* Attention, recurrent layers and signals. */
#include "ops/cases.h"

/* With queries of 0 all scores are equal, so each output is the mean of the values it may see. */
#define BLIND "f32[1,1,3,1] 0 0 0; f32[1,1,3,1]; f32[1,1,3,1] 2 4 12"

TEST(attention_weighs_by_scaled_scores) {
    const char *inputs = "f32[1,1,1,4] 1 1 0 0; f32[1,1,2,4] 0 0 9 9 1 1 9 9; f32[1,1,2,1] 0 1";
    assert_op("attention", "", inputs, "f32[1,1,1,1] 0.731059; _; _; f32[1,1,1,2] 0 1");
    assert_op("attention", "scale=1 qk_matmul_output_mode=3", inputs,
              "f32[1,1,1,1] 0.880797; _; _; f32[1,1,1,2] 0.119203 0.880797");
    assert_op("attention", "softcap=1 qk_matmul_output_mode=1", inputs,
              "f32[1,1,1,1] 0.681700; _; _; f32[1,1,1,2] 0 0.761594");
}

TEST(attention_hides_keys) {
    assert_op("attention", "is_causal=1", BLIND, "f32[1,1,3,1] 2 3 6");
    assert_op("attention", "is_causal=1 left_window_size=1", BLIND, "f32[1,1,3,1] 2 3 8");
    assert_op("attention", "left_window_size=0 right_window_size=1", BLIND, "f32[1,1,3,1] 3 8 12");
    assert_op("attention", "", BLIND "; bool[3,3] 1 0 1  0 0 0  0 1 0", "f32[1,1,3,1] 7 0 4");
    assert_op("attention", "", BLIND "; f32[2] -inf 0", "f32[1,1,3,1] 4 4 4");
    assert_op("attention", "is_causal=1", BLIND "; _; _; _; i64[1] 2", "f32[1,1,3,1] 0 2 3");
}

TEST(attention_continues_a_past) {
    assert_op(
        "attention", "is_causal=1",
        "f32[1,1,2,1] 0 0; f32[1,1,2,1] 8 9; f32[1,1,2,1] 4 12; _; f32[1,1,1,1] 7; f32[1,1,1,1] 2",
        "f32[1,1,2,1] 3 6; f32[1,1,3,1] 7 8 9; f32[1,1,3,1] 2 4 12");
}

TEST(adjacent_query_heads_share_a_key_head) {
    assert_op("attention", "q_num_heads=4 kv_num_heads=2", "f32[1,1,4]; f32[1,1,2]; f32[1,1,2] 5 7",
              "f32[1,1,4] 5 5 7 7");
    assert_op("attention", "",
              "f16[1,2,1,1] 0 0; f16[1,1,2,1]; f16[1,1,2,1] 5 7; bool[2,1,2] 1 0 0 1",
              "f16[1,2,1,1] 5 7");
}

TEST(rotary_embedding_turns_pairs) {
    /* The first pair is turned by a right angle, and the second not at all. */
    const char *inputs = "f32[1,1,1,4]; f32[1,1,2] 0 1; f32[1,1,2] 1 0";
    assert_op("rotary_embedding", "", inputs, "f32[1,1,1,4] -3 2 1 4");
    assert_op("rotary_embedding", "interleaved=1", inputs, "f32[1,1,1,4] -2 1 3 4");
    assert_op("rotary_embedding", "num_heads=1 rotary_embedding_dim=2",
              "f32[1,2,3]; f32[2,1] 1 0; f32[2,1] 0 1; i64[1,2] 1 0", "f32[1,2,3] -2 1 3 4 5 6");
}

TEST(rnn_runs_in_each_direction) {
    /* With a relu, h = x + 10 * h writes the inputs so far as digits. */
    assert_op("rnn", "activations=Relu", "f32[3,1,1]; f32[1,1,1] 1; f32[1,1,1] 10",
              "f32[3,1,1,1] 1 12 123; f32[1,1,1] 123");
    assert_op("rnn", "activations=Relu,Relu direction=bidirectional",
              "f32[3,1,1]; f32[2,1,1] 1 1; f32[2,1,1] 10 10; _; i32[1] 2",
              "f32[3,2,1,1] 1 21 12 2 0 0; f32[2,1,1] 12 21");
    assert_op("rnn", "activations=Relu layout=1",
              "f32[2,2,1]; f32[1,1,1] 1; f32[1,1,1] 10; _; _; f32[2,1,1] 7 8",
              "f32[2,2,1,1] 71 712 83 834; f32[2,1,1] 712 834");
    assert_op("rnn", "activations=Affine activation_alpha=2 activation_beta=1 clip=5",
              "f32[1,2,1] 1 9; f32[1,1,1] 1; f32[1,1,1] 0; f32[1,2] 1 2", "f32[1,1,2,1] 9 11");
    assert_op("rnn", "", "f32[1,1,1]; f32[1,1,1]; f32[1,1,1]", "f32[1,1,1,1] 0.761594");
}

TEST(gru_resets_before_or_after_its_product) {
    /* update = 0.25 and reset = 0.5, from h = 4; the candidate is 1 + 2 * 0.5 * 4 + 6, or else
     * 1 + 0.5 * (2 * 4 + 6). */
    const char *inputs = "f32[1,1,1] 1; f32[1,3,1] 0.25 0.5 1; f32[1,3,1] 0 0 2; f32[1,6] 0 0 0 0 "
                         "0 6; _; f32[1,1,1] 4";
    assert_op("gru", "activations=Relu,Relu", inputs, "f32[1,1,1,1] 9.25");
    assert_op("gru", "activations=Relu,Relu linear_before_reset=1", inputs, "f32[1,1,1,1] 7");
}

TEST(lstm_orders_its_gates) {
    /* input = 2, output = 3, forget = 5 and candidate = 7, so c is 14 and then 5 * 14 + 14. */
    assert_op("lstm", "activations=Relu,Relu,Relu",
              "f32[2,1,1] 1 1; f32[1,4,1] 2 3 5 7; f32[1,4,1] 0 0 0 0",
              "f32[2,1,1,1] 42 252; f32[1,1,1] 252; f32[1,1,1] 84");
    /* From c = 1, peepholes make input = 3 and forget = 8; then c = 29 and output = 3 + 2 * 29. */
    assert_op(
        "lstm", "activations=Relu,Relu,Relu",
        "f32[1,1,1] 1; f32[1,4,1] 2 3 5 7; f32[1,4,1] 0 0 0 0; _; _; _; f32[1,1,1] 1; f32[1,3]",
        "f32[1,1,1,1] 1769; _; f32[1,1,1] 29");
    assert_op("lstm", "", "f32[1,1,1] 1; f32[1,4,1] 0 0 0 1; f32[1,4,1]",
              "f32[1,1,1,1] 0.181700; _; f32[1,1,1] 0.380797");
}

TEST(causal_conv_continues_from_its_state) {
    assert_op("causal_conv_with_state", "", "f32[1,1,3]; f32[1,1,2] 10 1",
              "f32[1,1,3] 1 12 23; f32[1,1,1] 3");
    assert_op("causal_conv_with_state", "dilation=2",
              "f32[1,1,1]; f32[1,1,2] 10 1; f32[1] 100; f32[1,1,2] 7 8",
              "f32[1,1,1] 171; f32[1,1,2] 8 1");
    assert_op("causal_conv_with_state", "activation=silu", "f32[1,1,1]; f32[1,1,1]",
              "f32[1,1,1] 0.731059; f32[1,1,0]");
}

TEST(linear_attention_updates_its_state) {
    /* The state sums k * v: 3, and then 3 + 8. */
    assert_op("linear_attention", "q_num_heads=2 kv_num_heads=1 update_rule=linear",
              "f32[1,2,2]; f32[1,2,1]; f32[1,2,1] 3 4",
              "f32[1,2,2] 3 6 33 44; f32[1,1,1,1] 11; f32[1,2,1,1,1] 3 11");
    /* The state of 8 decays to 4, recalls 8 for k = 2, and gains 2 * 0.5 * (10 - 8). */
    assert_op("linear_attention", "q_num_heads=1 kv_num_heads=1 scale=10",
              "f32[1,1,1] 1; f32[1,1,1] 2; f32[1,1,1] 10; f32[1,1,1,1] 8; f32[1,1,1] -0.6931472; "
              "f32[1,1,1] 0.5",
              "f32[1,1,1] 60; f32[1,1,1,1] 6");
}

TEST(fourier_transforms) {
    assert_op("dft", "", "f32[1,4,1]", "f32[1,4,2] 10 0 -2 2 -2 0 -2 -2");
    assert_op("dft", "inverse=1", "f32[1,4,2!] 10 0 -2 2 -2 0 -2 -2", "f32[1,4,2] 1 0 2 0 3 0 4 0");
    assert_op("dft", "inverse=1 onesided=1", "f32[1,3,2!] 10 0 -2 2 -2 0", "f32[1,4,1]");
    assert_op("dft", "onesided=1", "f32[2,1,1]; i64[] 4; i64[] 0", "f32[3,1,2] 3 0 1 -2 -1 0");
    assert_op("dft", "onesided=1", "f32[1,3,1]", "f32[1,2,2] 6 0 -1.5 0.8660254");
    assert_op("dft", "onesided=1", "f32[1,2,2!]", "f32[1,2,2] 4 6 -2 -2");
    assert_op("dft", "inverse=1 onesided=1", "f32[1,2,2!] 6 9 -1.5 0.8660254; i64[] 3",
              "f32[1,3,1]");
    assert_op("stft", "", "f32[1,5,1]; i64[] 2; f32[2] 1 10", "f32[1,2,2,2] 21 0 -19 0 43 0 -37 0");
}

TEST(windows) {
    assert_op("hann_window", "", "i64[] 4", "f32[4] 0 0.5 1 0.5");
    assert_op("hamming_window", "periodic=0", "i64[] 3", "f32[3] 0.08 1 0.08");
    assert_op("blackman_window", "output_datatype=f64", "i64[] 4", "f64[4] 0 0.34 1 0.34");
    /* The corners are at 0, 700 and 2100 hertz, which are bins 0, 1 and 3. */
    assert_op("mel_weight_matrix", "", "i64[] 1; i64[] 8; i64[] 6000; f32[] 0; f32[] 4900",
              "f32[5,1] 0 1 0.5 0 0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_weighs_by_scaled_scores),
        cmocka_unit_test(attention_hides_keys),
        cmocka_unit_test(attention_continues_a_past),
        cmocka_unit_test(adjacent_query_heads_share_a_key_head),
        cmocka_unit_test(rotary_embedding_turns_pairs),
        cmocka_unit_test(rnn_runs_in_each_direction),
        cmocka_unit_test(gru_resets_before_or_after_its_product),
        cmocka_unit_test(lstm_orders_its_gates),
        cmocka_unit_test(causal_conv_continues_from_its_state),
        cmocka_unit_test(linear_attention_updates_its_state),
        cmocka_unit_test(fourier_transforms),
        cmocka_unit_test(windows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
