/* Mixtures of experts. A router's logits pick k experts for each token, each of which is a network
 * of two layers, and weigh their results. */
#include <math.h>

#include "import/onnx/microsoft/microsoft.h"
#include "ops/linalg/groups.h"

enum {
    X,
    ROUTER,
    FIRST_LAYER
};

/* In the order of the inputs. The third, if there is one, multiplies the first's activations. */
typedef enum layer {
    UP,
    DOWN,
    GATED,
    LAYER_COUNT
} layer;

static bool is_quantized(const pb_onnx_call *call) {
    return call->node->op_type[0] == 'Q';
}

/* A layer's inputs are its weights, their scales if they are quantised, and its bias. */
static int32_t position_of(const pb_onnx_call *call, int32_t which) {
    return FIRST_LAYER + which * (is_quantized(call) ? 3 : 2);
}

/* Those of experts[blocks], as [blocks, outputs, depth]. That is the order in which they lie, even
 * where an older shape says otherwise. */
static pb_value chosen_weights(const pb_onnx_call *call, layer which, pb_index depth,
                               pb_value experts) {
    pb_graph *graph = call->graph;
    int32_t position = position_of(call, which);
    pb_value weights = pb_onnx_ranked_input(call, position, 3, 3);
    pb_tuple shape = shape_of(graph, weights);
    int64_t bits = is_quantized(call) ? pb_onnx_size(call, "expert_weight_bits", 1, 4) : CHAR_BIT;
    pb_index row = pb_exact_quotient(graph, pb_index_times(graph->indices, depth, bits),
                                     fixed(graph, CHAR_BIT), "the bits of a row");
    pb_index outputs =
        pb_exact_quotient(graph, volume(graph, rest(shape, 1)), row, "an expert's weights");
    weights = pb_take(graph, reshape(graph, weights, TUPLE(shape.at[0], outputs, row)), experts, 0);
    if (!is_quantized(call)) {
        return weights;
    }
    pb_microsoft_codes packed = {
        weights, pb_take(graph, pb_onnx_ranked_input(call, position + 1, 2, 3), experts, 0)};
    int64_t block_size = pb_onnx_size(call, "block_size", 0, 0);
    if (rank_of(graph, packed.scale) == 2) {
        packed.scale = unsqueezed(graph, packed.scale, 2);
        block_size = INT32_MAX;
    }
    int32_t zeros = position_of(call, LAYER_COUNT) + (int32_t)which;
    if (pb_onnx_optional_input(call, zeros)) {
        packed.zero_point = pb_take(graph, pb_onnx_ranked_input(call, zeros, 3, 3), experts, 0);
    }
    return pb_microsoft_expand_blocks(graph, packed, bits, block_size);
}

/* From x[blocks, rows, depth] to [blocks, rows, outputs]. */
static pb_value apply_layer(const pb_onnx_call *call, layer which, pb_value x, pb_value experts) {
    pb_graph *graph = call->graph;
    pb_value weights = chosen_weights(call, which, last_extent(graph, x), experts);
    pb_value y = pb_multiply_blocks(graph, cast_like(graph, x, weights), weights);
    pb_value bias = pb_onnx_shaped_input(call, position_of(call, (int32_t)which + 1) - 1,
                                         TUPLE(ANY_SIZE, last_extent(graph, y)));
    return bias
               ? add(graph, y, unsqueezed(graph, widen(graph, pb_take(graph, bias, experts, 0)), 1))
               : y;
}

static pb_value limited_swiglu(const pb_onnx_call *call, pb_value gate, pb_value x) {
    pb_graph *graph = call->graph;
    double limit = pb_onnx_real(call, "swiglu_limit", INFINITY);
    gate = minimum(graph, gate, number(graph, gate, limit));
    pb_value scaled = times(graph, gate, pb_onnx_real(call, "activation_alpha", 1));
    x = plus(graph, clamp(graph, x, -limit, limit), pb_onnx_real(call, "activation_beta", 0));
    return multiply(graph, multiply(graph, gate, PB_APPLY(graph, "sigmoid", NULL, scaled)), x);
}

/* Unless a third layer gives them, what SwiGLU gates comes from the first: in every other column,
 * or in the second half. */
static pb_value activate(const pb_onnx_call *call, pb_value up, pb_value gated) {
    enum {
        RELU,
        GELU,
        SILU,
        IDENTITY,
        SWIGLU
    };
    static const char *const names[] = {"relu", "gelu", "silu", "identity", "swiglu", NULL};
    const int64_t in_halves = 2;
    pb_graph *graph = call->graph;
    int32_t kind = pb_onnx_choice(call, "activation_type", names);
    if (kind == SWIGLU && gated) {
        return limited_swiglu(call, up, gated);
    }
    if (kind == SWIGLU) {
        pb_index two = fixed(graph, 2);
        pb_index half = pb_exact_quotient(graph, last_extent(graph, up), two, "SwiGLU's columns");
        int32_t axis = pb_onnx_integer(call, "swiglu_fusion", 0, 0) == in_halves ? 2 : 3;
        pb_value pairs = pb_split_axis(graph, up, 2, axis == 2 ? two : half, "SwiGLU's columns");
        return limited_swiglu(call, pb_pick(graph, pairs, axis, fixed(graph, 0)),
                              pb_pick(graph, pairs, axis, fixed(graph, 1)));
    }
    pb_value y = PB_APPLY(graph, kind == SILU ? "swish" : names[kind],
                          kind == GELU ? "approximate=tanh" : NULL, up);
    return gated ? multiply(graph, y, gated) : y;
}

/* Of experts with equal logits ONNX Runtime takes the last, so they are counted from the end. */
static pb_value apply_experts(const void *state, pb_value x, pb_value from_end) {
    const pb_onnx_call *call = state;
    pb_index count = extent_of(call->graph, pb_onnx_tensor_input(call, FIRST_LAYER), 0);
    pb_value experts = subtract(
        call->graph, last_position(call->graph, count, type_of(call->graph, from_end)), from_end);
    bool has_third = pb_onnx_optional_input(call, position_of(call, GATED));
    pb_value gated = has_third ? apply_layer(call, GATED, x, experts) : PB_NONE;
    pb_value hidden = activate(call, apply_layer(call, UP, x, experts), gated);
    return apply_layer(call, DOWN, hidden, experts);
}

static void mix_experts(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value input = pb_onnx_ranked_input(call, X, 2, 3);
    pb_tuple shape = shape_of(graph, input);
    pb_index tokens = volume(graph, part(shape, 0, shape.rank - 1));
    pb_index count = extent_of(graph, pb_onnx_ranked_input(call, FIRST_LAYER, 3, 3), 0);
    pb_onnx_tensor_input(call, ROUTER);
    pb_value logits = widen(graph, pb_onnx_shaped_input(call, ROUTER, TUPLE(tokens, count)));
    logits = pb_flip(graph, logits, 1);

    /* ONNX Runtime's QMoE makes the shares sum to 1, whatever the attribute says. */
    bool normalizes =
        is_quantized(call) || pb_onnx_integer(call, "normalize_routing_weights", 0, 0);
    pb_value x = reshape(graph, input, TUPLE(tokens, last_extent(graph, input)));
    pb_value y = pb_mix_experts(graph, x, logits, pb_onnx_size(call, "k", 1, 1), normalizes,
                                (pb_block_function){apply_experts, call});
    pb_onnx_give(call, 0, reshape(graph, cast_like(graph, y, input), shape));
}

#define EXPERT_ATTRIBUTES                                                                          \
    "activation_type activation_alpha activation_beta k normalize_routing_weights swiglu_fusion "  \
    "swiglu_limit swiglu_limit_after_activation=0 use_sparse_mixer=0"

/* An accuracy_level only allows less precision than pb's. */
const pb_onnx_rule pb_microsoft_expert_rules[] = {
    {"MoE", mix_experts, FIRST_LAYER + 2 * LAYER_COUNT, 1, EXPERT_ATTRIBUTES},
    {"QMoE", mix_experts, FIRST_LAYER + 4 * LAYER_COUNT, 1,
     EXPERT_ATTRIBUTES
     " accuracy_level block_size expert_weight_bits quant_type=int weights_prepacked=0"},
    {0},
};
