/* The ops on eight-bit integers. Most are one of ONNX's own ops, between a dequantisation of each
 * operand and a quantisation of the result. The dynamic ones find their input's scale in each run.
 */
#include <string.h>

#include "import/onnx/microsoft/microsoft.h"

enum {
    PARTS = 3 /* of a quantised operand: its codes, its scale and its zero point */
};

pb_microsoft_codes pb_microsoft_read_codes(const pb_onnx_call *call, int32_t codes, int32_t scale,
                                           int32_t zero_point) {
    return (pb_microsoft_codes){pb_onnx_tensor_input(call, codes),
                                pb_onnx_tensor_input(call, scale),
                                pb_onnx_optional_input(call, zero_point)};
}

static pb_value reals_of(pb_graph *graph, pb_microsoft_codes x, const char *attributes) {
    return PB_APPLY(graph, "dequantize_linear", attributes, x.codes, x.scale, x.zero_point);
}

/* ---- Static scales ---- */

static pb_value dequantized(const pb_onnx_call *call, int32_t first, const char *attributes) {
    return reals_of(call->graph, pb_microsoft_read_codes(call, first, first + 1, first + 2),
                    attributes);
}

/* With no zero point the result has the type of the operand at `model`. */
static void give_quantized(const pb_onnx_call *call, pb_value real, int32_t scale, int32_t model) {
    pb_graph *graph = call->graph;
    pb_value zero_point = pb_onnx_optional_input(call, scale + 1);
    if (!zero_point) {
        zero_point = number(graph, pb_onnx_tensor_input(call, model), 0);
    }
    pb_onnx_give(call, 0,
                 PB_APPLY(graph, "quantize_linear", NULL, real, pb_onnx_tensor_input(call, scale),
                          zero_point));
}

static const char *without_prefix(const pb_onnx_call *call) {
    return call->node->op_type + strlen("QLinear");
}

static void one_operand(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    bool is_last = pb_onnx_integer(call, "channels_last", 0, 0);
    pb_value x = dequantized(call, 0, NULL);
    x = is_last ? channels_first(graph, x) : x;
    int64_t opset = pb_onnx_integer(call, "opset", 0, PB_ONNX_NEWEST_OPSET);
    pb_value y = pb_onnx_delegate(call, without_prefix(call), opset, &x, 1);
    give_quantized(call, is_last ? channels_last(graph, y) : y, PARTS, 0);
}

static void two_operands(const pb_onnx_call *call) {
    pb_value y = PB_ONNX_DELEGATE(call, without_prefix(call), dequantized(call, 0, NULL),
                                  dequantized(call, PARTS, NULL));
    give_quantized(call, y, 2 * PARTS, 0);
}

static void selection(const pb_onnx_call *call) {
    pb_value y = PB_ONNX_DELEGATE(call, "Where", pb_onnx_tensor_input(call, 0),
                                  dequantized(call, 1, NULL), dequantized(call, 1 + PARTS, NULL));
    give_quantized(call, y, 1 + 2 * PARTS, 1);
}

/* The result's scale and zero point come first. */
static void concatenation(const pb_onnx_call *call) {
    const int32_t first = 2;
    int32_t count = call->input_count / PARTS;
    pb_value *operands = PB_NEW(call->graph->arena, pb_value, count);
    for (int32_t i = 0; i < count; i++) {
        operands[i] = dequantized(call, first + i * PARTS, NULL);
    }
    give_quantized(call, pb_onnx_delegate(call, "Concat", PB_ONNX_NEWEST_OPSET, operands, count), 0,
                   first);
}

static void convolution(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    bool is_last = pb_onnx_integer(call, "channels_last", 0, 0);
    pb_value inputs[3 * PARTS];
    for (int32_t i = 0; i < PB_COUNT(inputs); i++) {
        inputs[i] = pb_onnx_optional_input(call, i);
    }
    inputs[0] = is_last ? channels_first(graph, pb_onnx_tensor_input(call, 0)) : inputs[0];
    pb_value y =
        pb_onnx_delegate(call, "QLinearConv", PB_ONNX_NEWEST_OPSET, inputs, PB_COUNT(inputs));
    pb_onnx_give(call, 0, is_last ? channels_last(graph, y) : y);
}

/* The bias is in the steps of the integer product. With no scale of its own the result is real. */
static void general_product(const pb_onnx_call *call) {
    enum {
        A = 0,
        B = PARTS,
        BIAS = 2 * PARTS,
        Y_SCALE
    };
    pb_graph *graph = call->graph;
    const char *columns = pb_onnx_integer(call, "transB", 0, 0) ? "axis=0" : "axis=1";
    pb_value y =
        PB_ONNX_DELEGATE(call, "Gemm", dequantized(call, A, NULL), dequantized(call, B, columns));
    pb_value bias = pb_onnx_optional_input(call, BIAS);
    if (bias) {
        pb_value step =
            multiply(graph, pb_onnx_tensor_input(call, A + 1), pb_onnx_tensor_input(call, B + 1));
        step = times(graph, step, pb_onnx_real(call, "alpha", 1));
        y = add(graph, y, multiply(graph, cast_like(graph, bias, y), step));
    }
    pb_onnx_give(call, 0, y);
    if (pb_onnx_optional_input(call, Y_SCALE)) {
        give_quantized(call, y, Y_SCALE, A);
    }
}

/* ---- Dynamic scales ---- */

pb_value pb_microsoft_integer_product(pb_graph *graph, pb_microsoft_codes a, pb_microsoft_codes b) {
    pb_value sums =
        PB_APPLY(graph, "matmul_integer", NULL, a.codes, b.codes, a.zero_point, b.zero_point);
    pb_value step = multiply(graph, cast(graph, a.scale, PB_F32), cast(graph, b.scale, PB_F32));
    return multiply(graph, cast(graph, sums, PB_F32), step);
}

static pb_microsoft_codes quantized_by_range(pb_graph *graph, pb_value x) {
    pb_value parts[PARTS];
    pb_op_apply(graph, pb_op_find("dynamic_quantize_linear"), &x, 1, (pb_attribute_vector){0},
                parts, PARTS);
    return (pb_microsoft_codes){parts[0], parts[1], parts[2]};
}

static void give_product(const pb_onnx_call *call, pb_microsoft_codes a, pb_microsoft_codes b,
                         int32_t bias_position) {
    pb_value y = with_bias(call, pb_microsoft_integer_product(call->graph, a, b), bias_position);
    pb_onnx_give(call, 0, cast_like(call->graph, y, b.scale));
}

static void integer_product(const pb_onnx_call *call) {
    enum {
        A,
        B,
        A_SCALE,
        B_SCALE,
        A_ZERO_POINT,
        B_ZERO_POINT,
        BIAS
    };
    give_product(call, pb_microsoft_read_codes(call, A, A_SCALE, A_ZERO_POINT),
                 pb_microsoft_read_codes(call, B, B_SCALE, B_ZERO_POINT), BIAS);
}

static void dynamic_product(const pb_onnx_call *call) {
    give_product(call, quantized_by_range(call->graph, pb_onnx_tensor_input(call, 0)),
                 pb_microsoft_read_codes(call, 1, 2, 3), 1 + PARTS);
}

/* From [directions, depth, gates], with a scale for each direction or each of its gates, to the
 * order of ONNX's LSTM. */
static pb_value recurrent_weights(const pb_onnx_call *call, int32_t position, int32_t scale) {
    pb_graph *graph = call->graph;
    pb_value codes = pb_move_axis(graph, pb_onnx_ranked_input(call, position, 3, 3), 2, 1);
    pb_value parameters[2];
    for (int32_t i = 0; i < PB_COUNT(parameters); i++) {
        pb_value given = cast(graph, pb_onnx_ranked_input(call, scale + i, 1, 2), PB_F32);
        parameters[i] = pb_unsqueeze(graph, given, axes_between(rank_of(graph, given), 3));
    }
    return multiply(graph, subtract(graph, cast(graph, codes, PB_F32), parameters[1]),
                    parameters[0]);
}

/* The input is rounded as ONNX Runtime rounds it. The state is not: there its scale depends on how
 * the batch is divided among threads. */
static void dynamic_lstm(const pb_onnx_call *call) {
    enum {
        X,
        W,
        R,
        LSTM_INPUTS = 8,
        W_SCALE = LSTM_INPUTS,
        R_SCALE = W_SCALE + 2
    };
    pb_graph *graph = call->graph;
    pb_value inputs[LSTM_INPUTS] = {
        reals_of(graph, quantized_by_range(graph, pb_onnx_tensor_input(call, X)), NULL),
        recurrent_weights(call, W, W_SCALE), recurrent_weights(call, R, R_SCALE)};
    for (int32_t i = R + 1; i < LSTM_INPUTS; i++) {
        inputs[i] = pb_onnx_optional_input(call, i);
    }
    pb_onnx_delegate(call, "LSTM", PB_ONNX_NEWEST_OPSET, inputs, LSTM_INPUTS);
}

const pb_onnx_rule pb_microsoft_quantized_rules[] = {
    {"DequantizeLinear", pb_onnx_apply_op, PARTS, 1, "axis"},
    {"DynamicQuantizeLSTM", dynamic_lstm, 12, 3,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"DynamicQuantizeMatMul", dynamic_product, 5, 1, ""},
    {"MatMulIntegerToFloat", integer_product, 7, 1, ""},
    {"QGemm", general_product, 3 * PARTS, 1, "alpha transA transB"},
    {"QLinearAdd", two_operands, 3 * PARTS - 1, 1, ""},
    {"QLinearAveragePool", one_operand, 2 * PARTS - 1, 1,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"QLinearConcat", concatenation, PB_ONNX_MANY, 1, "axis"},
    {"QLinearConv", convolution, 3 * PARTS, 1,
     "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"QLinearGlobalAveragePool", one_operand, 2 * PARTS - 1, 1, "channels_last"},
    {"QLinearLeakyRelu", one_operand, 2 * PARTS - 1, 1, "alpha"},
    {"QLinearMul", two_operands, 3 * PARTS - 1, 1, ""},
    {"QLinearSigmoid", one_operand, 2 * PARTS - 1, 1, ""},
    {"QLinearSoftmax", one_operand, 2 * PARTS - 1, 1, "axis opset"},
    {"QLinearWhere", selection, 3 * PARTS, 1, ""},
    {"QuantizeLinear", pb_onnx_apply_op, PARTS, 1, "axis"},
    {0},
};
