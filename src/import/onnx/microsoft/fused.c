/* Activations, and products and convolutions with what ONNX Runtime fuses into them. Also the ops
 * that it had before ONNX did. */
#include <string.h>

#include "import/onnx/microsoft/microsoft.h"
#include "ops/linalg/product.h"

/* ---- Activations ---- */

/* Input 0, widened, plus the bias that follows it. */
static pb_value biased_input(const pb_onnx_call *call) {
    return with_bias(call, widen(call->graph, pb_onnx_tensor_input(call, 0)), 1);
}

static void give_narrowed(const pb_onnx_call *call, pb_value y) {
    pb_onnx_give(call, 0, cast_like(call->graph, y, pb_onnx_tensor_input(call, 0)));
}

static void gelu(const pb_onnx_call *call) {
    give_narrowed(call, PB_APPLY(call->graph, "gelu", NULL, biased_input(call)));
}

static void fast_gelu(const pb_onnx_call *call) {
    give_narrowed(call, PB_APPLY(call->graph, "gelu", "approximate=tanh", biased_input(call)));
}

static void quick_gelu(const pb_onnx_call *call) {
    const double usual_alpha = 1.702;
    pb_graph *graph = call->graph;
    pb_value x = biased_input(call);
    pb_value gate = times(graph, x, pb_onnx_real(call, "alpha", usual_alpha));
    give_narrowed(call, multiply(graph, x, PB_APPLY(graph, "sigmoid", NULL, gate)));
}

/* The second half of the last axis gates the first. */
static void split_gelu(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    int32_t last = rank_of(graph, pb_onnx_ranked_input(call, 0, 1, PB_MAX_RANK)) - 1;
    pb_value halves =
        pb_split_axis(graph, biased_input(call), last, fixed(graph, 2), "the hidden size");
    give_narrowed(call,
                  PB_APPLY(graph, "geglu", NULL, pb_pick(graph, halves, last, fixed(graph, 1)),
                           pb_pick(graph, halves, last, fixed(graph, 0))));
}

static void bias_add(const pb_onnx_call *call) {
    pb_value skip = widen(call->graph, pb_onnx_tensor_input(call, 2));
    give_narrowed(call, add(call->graph, biased_input(call), skip));
}

/* ---- Products ---- */

/* A convolution lists its activation's attributes, and a product names each. */
static pb_onnx_attribute_vector activation_attributes(const pb_onnx_call *call) {
    static const char *const names[] = {"alpha", "beta", "gamma"};
    pb_arena *arena = call->graph->arena;
    pb_onnx_attribute listed = pb_onnx_list(call, "activation_params");
    pb_onnx_attribute_vector attributes = {0};
    for (int32_t i = 0; i < PB_COUNT(names); i++) {
        pb_onnx_attribute own = pb_onnx_list(call, pb_format(arena, "activation_%s", names[i]));
        if (i < listed.reals.count) {
            PB_PUSH(arena, own.reals, listed.reals.items[i]);
        }
        own.name = names[i];
        if (own.reals.count > 0) {
            PB_PUSH(arena, attributes, own);
        }
    }
    return attributes;
}

static pb_value activated(const pb_onnx_call *call, pb_value y) {
    static const char *const op_types[] = {"Identity",
                                           "Clip",
                                           "Elu",
                                           "HardSigmoid",
                                           "HardSwish",
                                           "LeakyRelu",
                                           "Relu",
                                           "Selu",
                                           "Sigmoid",
                                           "Softplus",
                                           "Softsign",
                                           "Tanh",
                                           "ThresholdedRelu",
                                           "ScaledTanh",
                                           "ParametricSoftplus",
                                           NULL};
    const char *op_type = op_types[pb_onnx_choice(call, "activation", op_types)];
    pb_onnx_call activation = *call;
    activation.attributes = activation_attributes(call);
    if (strcmp(op_type, "Clip") != 0) {
        return PB_ONNX_DELEGATE(&activation, op_type, y);
    }
    PB_REQUIRE(call->graph, activation.attributes.count == 2, "Clip needs two activation_params");
    return clamp(call->graph, y, pb_onnx_real(&activation, "alpha", 0),
                 pb_onnx_real(&activation, "beta", 0));
}

static void convolution(const pb_onnx_call *call) {
    pb_value y = PB_ONNX_DELEGATE(call, "Conv", pb_onnx_tensor_input(call, 0),
                                  pb_onnx_tensor_input(call, 1), pb_onnx_optional_input(call, 2));
    pb_value skip = pb_onnx_shaped_input(call, 3, shape_of(call->graph, y));
    pb_onnx_give(call, 0, activated(call, skip ? add(call->graph, y, skip) : y));
}

/* Its weights are channels-last too. */
static void channels_last_convolution(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value y = PB_ONNX_DELEGATE(
        call, "Conv", channels_first(graph, pb_onnx_tensor_input(call, 0)),
        channels_first(graph, pb_onnx_tensor_input(call, 1)), pb_onnx_optional_input(call, 2));
    pb_onnx_give(call, 0, channels_last(graph, y));
}

static void channels_last_pooling(const pb_onnx_call *call) {
    pb_value x = channels_first(call->graph, pb_onnx_tensor_input(call, 0));
    pb_onnx_give(call, 0, channels_last(call->graph, PB_ONNX_DELEGATE(call, "MaxPool", x)));
}

static void general_product(const pb_onnx_call *call) {
    pb_value y = PB_ONNX_DELEGATE(call, "Gemm", pb_onnx_tensor_input(call, 0),
                                  pb_onnx_tensor_input(call, 1), pb_onnx_optional_input(call, 2));
    pb_onnx_give(call, 0, activated(call, y));
}

/* With transBatch, the rows come before the batch's axes. */
static pb_value matrix_operand(const pb_onnx_call *call, int32_t position) {
    pb_graph *graph = call->graph;
    pb_value x = pb_onnx_tensor_input(call, position);
    int32_t last = rank_of(graph, x) - 1;
    if (last > 0 && pb_onnx_integer(call, position ? "transBatchB" : "transBatchA", 0, 0)) {
        x = pb_move_axis(graph, x, 0, last - 1);
    }
    if (last > 0 && pb_onnx_integer(call, position ? "transB" : "transA", 0, 0)) {
        x = pb_move_axis(graph, x, last, last - 1);
    }
    return x;
}

static void matrix_product(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value a = matrix_operand(call, 0);
    pb_value y =
        pb_matrix_product(graph, a, matrix_operand(call, 1), pb_type_widened(type_of(graph, a)));
    give_narrowed(call, times(graph, y, pb_onnx_real(call, "alpha", 1)));
}

static void distances(const pb_onnx_call *call) {
    static const char *const metrics[] = {"sqeuclidean", "euclidean", NULL};
    pb_graph *graph = call->graph;
    pb_value differences =
        subtract(graph, unsqueezed(graph, pb_onnx_ranked_input(call, 0, 2, 2), 1),
                 pb_onnx_ranked_input(call, 1, 2, 2));
    pb_value y = reduce(graph, PB_ADD, square(graph, differences), axis_bit(2));
    pb_onnx_give(call, 0, pb_onnx_choice(call, "metric", metrics) ? unary(graph, PB_SQRT, y) : y);
}

/* ---- Ops that ONNX took over ---- */

static void namesake(const pb_onnx_call *call) {
    pb_value *inputs = PB_NEW(call->graph->arena, pb_value, call->input_count);
    for (int32_t i = 0; i < call->input_count; i++) {
        inputs[i] = pb_onnx_optional_input(call, i);
    }
    pb_onnx_delegate(call, call->node->op_type, PB_ONNX_NEWEST_OPSET, inputs, call->input_count);
}

static void grid_sample(const pb_onnx_call *call) {
    const int64_t first_opset = 16;
    const pb_value inputs[] = {pb_onnx_tensor_input(call, 0), pb_onnx_tensor_input(call, 1)};
    pb_onnx_delegate(call, "GridSample", first_opset, inputs, PB_COUNT(inputs));
}

static void expand_dims(const pb_onnx_call *call) {
    PB_ONNX_DELEGATE(call, "Unsqueeze", pb_onnx_tensor_input(call, 0),
                     pb_onnx_tensor_input(call, 1));
}

#define CONVOLUTION_ATTRIBUTES "auto_pad dilations group kernel_shape pads strides"

const pb_onnx_rule pb_microsoft_fused_rules[] = {
    {"BiasAdd", bias_add, 3, 1, ""},
    {"BiasGelu", gelu, 2, 1, ""},
    {"BiasSplitGelu", split_gelu, 2, 1, ""},
    {"CausalConvWithState", namesake, 4, 2,
     "activation dilation ndim=1 state_channels_last=0 state_update_capacity=0 state_window=0"},
    {"CDist", distances, 2, 1, "metric"},
    {"ExpandDims", expand_dims, 2, 1, ""},
    {"FastGelu", fast_gelu, 2, 1, ""},
    {"FusedConv", convolution, 4, 1, CONVOLUTION_ATTRIBUTES " activation activation_params"},
    {"FusedGemm", general_product, 3, 1,
     "alpha beta transA transB activation activation_alpha activation_beta activation_gamma"},
    {"FusedMatMul", matrix_product, 2, 1, "alpha transA transB transBatchA transBatchB"},
    {"GatherND", pb_onnx_apply_op, 2, 1, ""},
    {"Gelu", gelu, 1, 1, ""},
    {"GridSample", grid_sample, 2, 1, "align_corners mode padding_mode"},
    {"LinearAttention", namesake, 6, 2,
     "chunk_size kv_num_heads q_num_heads scale update_rule state_window=0"},
    {"NhwcConv", channels_last_convolution, 3, 1, CONVOLUTION_ATTRIBUTES},
    {"NhwcMaxPool", channels_last_pooling, 1, 1,
     "auto_pad ceil_mode dilations kernel_shape pads strides"},
    {"QuickGelu", quick_gelu, 1, 1, "alpha"},
    {"TransposeMatMul", matrix_product, 2, 1, "alpha transA transB"},
    {"Trilu", pb_onnx_apply_op, 2, 1, "upper"},
    {0},
};
