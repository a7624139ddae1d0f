/* Ops of ONNX's own domain that its specification does not have: the experimental ones that opset
 * 10 dropped, which ONNX Runtime still runs, and one that ONNX Runtime added. */
#include "import/onnx/importer.h"

static pb_value wide_input(const pb_onnx_call *call) {
    return widen(call->graph, pb_onnx_tensor_input(call, 0));
}

static void give_narrowed(const pb_onnx_call *call, pb_value y) {
    pb_onnx_give(call, 0, cast_like(call->graph, y, pb_onnx_tensor_input(call, 0)));
}

static void affine(const pb_onnx_call *call) {
    pb_value scaled = times(call->graph, wide_input(call), pb_onnx_real(call, "alpha", 1));
    give_narrowed(call, plus(call->graph, scaled, pb_onnx_real(call, "beta", 0)));
}

static void scale(const pb_onnx_call *call) {
    give_narrowed(call, times(call->graph, wide_input(call), pb_onnx_real(call, "scale", 1)));
}

/* alpha * op(beta * x) */
static void give_between_scales(const pb_onnx_call *call, const char *op) {
    pb_graph *graph = call->graph;
    pb_value x = times(graph, wide_input(call), pb_onnx_real(call, "beta", 1));
    give_narrowed(call, times(graph, PB_APPLY(graph, op, NULL, x), pb_onnx_real(call, "alpha", 1)));
}

static void scaled_tanh(const pb_onnx_call *call) {
    give_between_scales(call, "tanh");
}

static void parametric_softplus(const pb_onnx_call *call) {
    give_between_scales(call, "softplus");
}

static void image_scaler(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value y = widen(graph, pb_onnx_ranked_input(call, 0, 4, 4));
    y = times(graph, y, pb_onnx_real(call, "scale", 1));
    pb_onnx_attribute listed = pb_onnx_list(call, "bias");
    if (listed.reals.count > 0) {
        pb_same_size(graph, extent_of(graph, y, 1), fixed(graph, listed.reals.count),
                     "the channels and the entries of 'bias'");
        pb_value bias = pb_onnx_reals_literal(graph, listed.reals.items, listed.reals.count);
        y = add(graph, y, pb_unsqueeze(graph, cast_like(graph, bias, y), axes_between(1, 3)));
    }
    give_narrowed(call, y);
}

/* The border is left, top, right, bottom. A scale, which is a height and a width, replaces the last
 * two. */
static void crop(const pb_onnx_call *call) {
    static const char refusal[] = "the border and the scale must lie within the image";
    pb_graph *graph = call->graph;
    pb_value x = pb_onnx_ranked_input(call, 0, 4, 4);
    for (int32_t side = 0; side < 2; side++) {
        int32_t axis = 3 - side;
        int64_t before = pb_onnx_integer(call, "border", side, -1);
        int64_t after = pb_onnx_integer(call, "border", 2 + side, -1);
        PB_REQUIRE(graph, before >= 0 && after >= 0, "%s", refusal);
        pb_index room = pb_index_plus(graph->indices, extent_of(graph, x, axis), -before);
        pb_index size = pb_index_plus(graph->indices, room, -after);
        if (pb_onnx_list(call, "scale").integers.count > 0) {
            size = fixed(graph, pb_onnx_integer(call, "scale", 1 - side, 0));
            pb_nonnegative_size(graph, pb_index_sub(graph->indices, room, size), refusal);
        }
        x = pb_node_slice(graph, x, axis, fixed(graph, before),
                          pb_nonnegative_size(graph, size, refusal));
    }
    pb_onnx_give(call, 0, x);
}

static void dynamic_slice(const pb_onnx_call *call) {
    PB_ONNX_DELEGATE(call, "Slice", pb_onnx_tensor_input(call, 0), pb_onnx_tensor_input(call, 1),
                     pb_onnx_tensor_input(call, 2), pb_onnx_optional_input(call, 3));
}

static void standardize(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = widen(graph, pb_onnx_ranked_input(call, 0, 4, 4));
    bool spans_channels = pb_onnx_integer(call, "across_channels", 0, 0);
    if (pb_onnx_integer(call, "normalize_variance", 0, 1)) {
        const char *axes = spans_channels ? "axes=0,1,2,3" : "axes=0,2,3";
        give_narrowed(call, PB_APPLY(graph, "mean_variance_normalization", axes, x));
        return;
    }
    uint32_t axes = axes_between(0, 4) & ~(spans_channels ? 0 : axis_bit(1));
    give_narrowed(call,
                  subtract(graph, x, pb_unsqueeze(graph, pb_mean_over(graph, x, axes), axes)));
}

static void simplified_layer_normalization(const pb_onnx_call *call) {
    PB_ONNX_DELEGATE(call, "RMSNormalization", pb_onnx_tensor_input(call, 0),
                     pb_onnx_tensor_input(call, 1));
}

const pb_onnx_rule pb_onnx_experimental_rules[] = {
    {"Affine", affine, 1, 1, "alpha beta"},
    {"Crop", crop, 1, 1, "border scale"},
    {"DynamicSlice", dynamic_slice, 4, 1, ""},
    {"ImageScaler", image_scaler, 1, 1, "bias scale"},
    {"MeanVarianceNormalization", standardize, 1, 1, "across_channels normalize_variance",
     .before_opset = 9},
    {"ParametricSoftplus", parametric_softplus, 1, 1, "alpha beta"},
    {"Scale", scale, 1, 1, "scale"},
    {"ScaledTanh", scaled_tanh, 1, 1, "alpha beta"},
    {"SimplifiedLayerNormalization", simplified_layer_normalization, 2, 1,
     "axis epsilon stash_type"},
    {0},
};
