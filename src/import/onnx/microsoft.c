/* The ops of the domain com.microsoft that ONNX Runtime's quantisers write. Most are one of ONNX's
 * own ops, between a dequantisation of each operand and a quantisation of the result. */
#include <string.h>

#include "import/onnx/importer.h"

enum {
    PARTS = 3 /* of a quantised operand: its codes, its scale and its zero point */
};

static pb_value optional_input(const pb_onnx_call *call, int32_t position) {
    return pb_onnx_input(call, position).tensor;
}

static pb_value dequantized(const pb_onnx_call *call, int32_t first, const char *attributes) {
    return PB_APPLY(call->graph, "dequantize_linear", attributes, pb_onnx_tensor_input(call, first),
                    pb_onnx_tensor_input(call, first + 1), optional_input(call, first + 2));
}

/* With no zero point the result has the type of the operand at `model`. */
static void give_quantized(const pb_onnx_call *call, pb_value real, int32_t scale, int32_t model) {
    pb_graph *graph = call->graph;
    pb_value zero_point = optional_input(call, scale + 1);
    if (!zero_point) {
        zero_point = number(graph, pb_onnx_tensor_input(call, model), 0);
    }
    call->outputs[0] = pb_onnx_value_of(PB_APPLY(graph, "quantize_linear", NULL, real,
                                                 pb_onnx_tensor_input(call, scale), zero_point));
}

/* ONNX's op of this name, with the attributes that both have. */
static pb_value apply_own(const pb_onnx_call *call, const char *op_type,
                          const pb_onnx_value *inputs, int32_t count) {
    pb_onnx_node node = *call->node;
    node.op_type = op_type;
    pb_onnx_call own = *call;
    own.node = &node;
    own.opset = pb_onnx_integer(call, "opset", 0, PB_ONNX_NEWEST_OPSET);
    own.inputs = inputs;
    own.input_count = count;
    own.attributes = (pb_onnx_attribute_vector){0};
    PB_EACH (attribute, call->attributes) {
        if (strcmp(attribute->name, "opset") != 0 &&
            strcmp(attribute->name, "channels_last") != 0) {
            PB_PUSH(call->graph->arena, own.attributes, *attribute);
        }
    }
    pb_onnx_apply_op(&own);
    return own.outputs[0].tensor;
}

static const char *without_prefix(const pb_onnx_call *call) {
    return call->node->op_type + strlen("QLinear");
}

static void one_operand(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = dequantized(call, 0, NULL);
    int32_t last = rank_of(graph, x) - 1;
    bool is_moved = pb_onnx_integer(call, "channels_last", 0, 0) && last > 1;
    pb_onnx_value operand = pb_onnx_value_of(is_moved ? pb_move_axis(graph, x, last, 1) : x);
    pb_value y = apply_own(call, without_prefix(call), &operand, 1);
    give_quantized(call, is_moved ? pb_move_axis(graph, y, 1, last) : y, PARTS, 0);
}

static void two_operands(const pb_onnx_call *call) {
    pb_onnx_value operands[] = {pb_onnx_value_of(dequantized(call, 0, NULL)),
                                pb_onnx_value_of(dequantized(call, PARTS, NULL))};
    give_quantized(call, apply_own(call, without_prefix(call), operands, 2), 2 * PARTS, 0);
}

/* The result's scale and zero point come first. */
static void concatenation(const pb_onnx_call *call) {
    const int32_t first = 2;
    int32_t count = call->input_count / PARTS;
    pb_onnx_value *operands = PB_NEW(call->graph->arena, pb_onnx_value, count);
    for (int32_t i = 0; i < count; i++) {
        operands[i] = pb_onnx_value_of(dequantized(call, first + i * PARTS, NULL));
    }
    give_quantized(call, apply_own(call, "Concat", operands, count), 0, first);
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
    pb_onnx_value operands[] = {pb_onnx_value_of(dequantized(call, A, NULL)),
                                pb_onnx_value_of(dequantized(call, B, columns))};
    pb_value y = apply_own(call, "Gemm", operands, 2);
    if (optional_input(call, BIAS)) {
        const pb_onnx_attribute *alpha = pb_onnx_attribute_find(call->attributes, "alpha");
        pb_value step = multiply(graph, optional_input(call, A + 1), optional_input(call, B + 1));
        step = times(graph, step, alpha && alpha->reals.count == 1 ? alpha->reals.items[0] : 1);
        y = add(graph, y, multiply(graph, cast_like(graph, optional_input(call, BIAS), y), step));
    }
    call->outputs[0] = pb_onnx_value_of(y);
    if (optional_input(call, Y_SCALE)) {
        give_quantized(call, y, Y_SCALE, A);
    }
}

static void product_in_blocks(const pb_onnx_call *call) {
    enum {
        A,
        B,
        SCALES,
        ZERO_POINTS,
        GROUP_INDICES,
        BIAS
    };
    pb_graph *graph = call->graph;
    if (optional_input(call, GROUP_INDICES)) {
        pb_graph_fail(graph, PB_UNSUPPORTED,
                      "MatMulNBits cannot have 'g_idx': quantise the model without reordering");
    }
    const char *attributes = pb_format(graph->arena, "k=%lld n=%lld bits=%lld block_size=%lld",
                                       (long long)pb_onnx_integer(call, "K", 0, 0),
                                       (long long)pb_onnx_integer(call, "N", 0, 0),
                                       (long long)pb_onnx_integer(call, "bits", 0, 4),
                                       (long long)pb_onnx_integer(call, "block_size", 0, 0));
    call->outputs[0] =
        pb_onnx_value_of(PB_APPLY(graph, "matmul_nbits", attributes, pb_onnx_tensor_input(call, A),
                                  pb_onnx_tensor_input(call, B), pb_onnx_tensor_input(call, SCALES),
                                  optional_input(call, ZERO_POINTS), optional_input(call, BIAS)));
}

/* An accuracy_level only allows less precision than pb's. */
const pb_onnx_rule pb_onnx_microsoft_rules[] = {
    {"DequantizeLinear", pb_onnx_apply_op, PARTS, 1, "axis"},
    {"MatMulNBits", product_in_blocks, 6, 1,
     "K N bits block_size accuracy_level weight_prepacked=0"},
    {"QGemm", general_product, 3 * PARTS, 1, "alpha transA transB"},
    {"QLinearAdd", two_operands, 3 * PARTS - 1, 1, ""},
    {"QLinearAveragePool", one_operand, 2 * PARTS - 1, 1,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"QLinearConcat", concatenation, PB_ONNX_MANY, 1, "axis"},
    {"QLinearGlobalAveragePool", one_operand, 2 * PARTS - 1, 1, "channels_last"},
    {"QLinearLeakyRelu", one_operand, 2 * PARTS - 1, 1, "alpha"},
    {"QLinearMul", two_operands, 3 * PARTS - 1, 1, ""},
    {"QLinearSigmoid", one_operand, 2 * PARTS - 1, 1, ""},
    {"QLinearSoftmax", one_operand, 2 * PARTS - 1, 1, "axis opset"},
    {"QuantizeLinear", pb_onnx_apply_op, PARTS, 1, "axis"},
    {0},
};
