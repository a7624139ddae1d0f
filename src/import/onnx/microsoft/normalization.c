/* Norms, with the sums that come before them. */
#include "import/onnx/microsoft/microsoft.h"

static const double layer_epsilon = 1e-12;
static const double group_epsilon = 1e-5;

/* `more` is further attributes, as text. */
static void apply_norm(const pb_onnx_call *call, const char *op, double epsilon, const char *more,
                       const pb_value *inputs, int32_t input_count, pb_value *results,
                       int32_t result_count) {
    pb_graph *graph = call->graph;
    epsilon = pb_onnx_real(call, "epsilon", epsilon);
    pb_attribute_vector attributes = pb_attributes_parse(graph, more);
    PB_PUSH(graph->arena, attributes, {"epsilon", 1, .reals = &epsilon});
    pb_op_apply(graph, pb_op_find(op), inputs, input_count, attributes, results, result_count);
}

/* ---- Skip connections ---- */

enum {
    SKIP_MEAN = 1,
    SKIP_INVERSE_DEVIATION,
    SKIP_SUM
};

/* Gives it as an output too. */
static pb_value skip_sum(const pb_onnx_call *call, int32_t bias_position) {
    pb_graph *graph = call->graph;
    pb_value x = pb_onnx_ranked_input(call, 0, 1, PB_MAX_RANK);
    pb_value sum = add(graph, with_bias(call, widen(graph, x), bias_position),
                       widen(graph, pb_onnx_tensor_input(call, 1)));
    pb_onnx_give(call, SKIP_SUM, cast_like(graph, sum, x));
    return sum;
}

static void skip_layer_normalization(const pb_onnx_call *call) {
    const pb_value inputs[] = {skip_sum(call, 4), pb_onnx_tensor_input(call, 2),
                               pb_onnx_optional_input(call, 3)};
    pb_value results[SKIP_SUM];
    apply_norm(call, "layer_normalization", layer_epsilon, NULL, inputs, PB_COUNT(inputs), results,
               PB_COUNT(results));
    pb_onnx_give(call, 0, cast_like(call->graph, results[0], pb_onnx_tensor_input(call, 0)));
    pb_onnx_give(call, SKIP_MEAN, results[SKIP_MEAN]);
    pb_onnx_give(call, SKIP_INVERSE_DEVIATION, results[SKIP_INVERSE_DEVIATION]);
}

static void skip_rms_normalization(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value sum = skip_sum(call, 3);
    pb_value y;
    apply_norm(call, "rms_normalization", layer_epsilon, NULL,
               (pb_value[]){sum, pb_onnx_tensor_input(call, 2)}, 2, &y, 1);
    pb_onnx_give(call, 0, y);

    uint32_t last = axis_bit(rank_of(graph, sum) - 1);
    pb_value power = pb_unsqueeze(graph, pb_mean_over(graph, square(graph, sum), last), last);
    power = plus(graph, power, pb_onnx_real(call, "epsilon", layer_epsilon));
    pb_onnx_give(call, SKIP_MEAN, filled(graph, PB_F32, shape_of(graph, power), 0));
    pb_onnx_give(call, SKIP_INVERSE_DEVIATION, pb_fixed_power(graph, power, -0.5));
}

/* ---- Embeddings ---- */

enum {
    WORD_IDS,
    SEGMENT_IDS,
    WORD_TABLE,
    POSITION_TABLE,
    SEGMENT_TABLE,
    GAMMA,
    BETA,
    MASK,
    POSITION_IDS,
    /* In the quantised op, each input from WORD_TABLE to BETA has a scale and a zero point. */
    FIRST_SCALE = POSITION_IDS,
    FIRST_ZERO_POINT = FIRST_SCALE + MASK - WORD_TABLE,
    QUANTIZED_INPUT_COUNT = FIRST_ZERO_POINT + MASK - WORD_TABLE
};

static bool is_quantized(const pb_onnx_call *call) {
    return call->node->op_type[0] == 'Q';
}

/* `part` is some of the input at `position`. */
static pb_value as_reals(const pb_onnx_call *call, int32_t position, pb_value part) {
    if (!is_quantized(call)) {
        return widen(call->graph, part);
    }
    return PB_APPLY(call->graph, "dequantize_linear", NULL, part,
                    pb_onnx_tensor_input(call, FIRST_SCALE + position - WORD_TABLE),
                    pb_onnx_optional_input(call, FIRST_ZERO_POINT + position - WORD_TABLE));
}

static pb_value embedded(const pb_onnx_call *call, int32_t table_position, int32_t ids_position) {
    pb_graph *graph = call->graph;
    pb_value table = pb_onnx_ranked_input(call, table_position, 2, 2);
    pb_value ids = without_wrapping(graph, pb_onnx_ranked_input(call, ids_position, 2, 2),
                                    extent_of(graph, table, 0));
    return as_reals(call, table_position, pb_take(graph, table, ids, 0));
}

static pb_value embedded_positions(const pb_onnx_call *call, pb_index count) {
    pb_graph *graph = call->graph;
    if (!is_quantized(call) && pb_onnx_optional_input(call, POSITION_IDS)) {
        return embedded(call, POSITION_TABLE, POSITION_IDS);
    }
    pb_value table = pb_onnx_ranked_input(call, POSITION_TABLE, 2, 2);
    pb_nonnegative_size(graph, pb_index_sub(graph->indices, extent_of(graph, table, 0), count),
                        "the sequence is longer than the table of positions");
    pb_value rows = fitted(graph, table, replaced(shape_of(graph, table), 0, count));
    return as_reals(call, POSITION_TABLE, rows);
}

/* Its second output counts the ones in each row of the mask. */
static void embed_and_normalize(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value sum = embedded(call, WORD_TABLE, WORD_IDS);
    sum = add(graph, sum, embedded_positions(call, extent_of(graph, sum, 1)));
    if (pb_onnx_optional_input(call, SEGMENT_IDS) || pb_onnx_optional_input(call, SEGMENT_TABLE)) {
        sum = add(graph, sum, embedded(call, SEGMENT_TABLE, SEGMENT_IDS));
    }
    const pb_value inputs[] = {sum, as_reals(call, GAMMA, pb_onnx_tensor_input(call, GAMMA)),
                               as_reals(call, BETA, pb_onnx_tensor_input(call, BETA))};
    pb_value y;
    apply_norm(call, "layer_normalization", layer_epsilon, NULL, inputs, PB_COUNT(inputs), &y, 1);
    pb_value like = is_quantized(call) ? y : pb_onnx_tensor_input(call, WORD_TABLE);
    pb_onnx_give(call, 0, cast_like(graph, y, like));
    pb_onnx_give(call, 2, cast_like(graph, sum, like));

    pb_tuple tokens = part(shape_of(graph, sum), 0, 2);
    pb_value mask = pb_onnx_shaped_input(call, MASK, tokens);
    pb_value ones = mask ? cast(graph, equal(graph, mask, number(graph, mask, 1)), PB_I32)
                         : filled(graph, PB_I32, tokens, 0);
    pb_onnx_give(call, 1, reduce(graph, PB_ADD, ones, axis_bit(1)));
}

/* ---- Groups ---- */

/* A skip of rank 2 is [N, C]. */
static void group_normalization(const pb_onnx_call *call) {
    enum {
        SKIP = 3,
        BIAS
    };
    pb_graph *graph = call->graph;
    pb_value input = pb_onnx_ranked_input(call, 0, 3, PB_MAX_RANK);
    bool is_last = pb_onnx_integer(call, "channels_last", 0, 1);
    pb_value x = widen(graph, is_last ? input : channels_last(graph, input));
    pb_value skip = widen(graph, pb_onnx_optional_input(call, SKIP));
    if (skip && rank_of(graph, skip) == 2) {
        x = add(graph, x, pb_unsqueeze(graph, skip, axes_between(1, rank_of(graph, x) - 1)));
    } else if (skip) {
        x = add(graph, x, is_last ? skip : channels_last(graph, skip));
    }
    x = channels_first(graph, with_bias(call, x, BIAS));

    pb_value y;
    const char *groups =
        pb_format(graph->arena, "num_groups=%d", (int)pb_onnx_size(call, "groups", 1, 0));
    apply_norm(call, "group_normalization", group_epsilon, groups,
               (pb_value[]){x, pb_onnx_tensor_input(call, 1), pb_onnx_tensor_input(call, 2)}, 3, &y,
               1);
    y = pb_onnx_integer(call, "activation", 0, 0) ? PB_APPLY(graph, "swish", NULL, y) : y;
    pb_onnx_give(call, 0, cast_like(graph, is_last ? channels_last(graph, y) : y, input));
    pb_onnx_give(call, 1, cast_like(graph, is_last ? channels_last(graph, x) : x, input));
}

/* A mask_index_type only says whether the second output is of use. */
const pb_onnx_rule pb_microsoft_normalization_rules[] = {
    {"EmbedLayerNormalization", embed_and_normalize, POSITION_IDS + 1, 3,
     "epsilon mask_index_type"},
    {"GroupNorm", group_normalization, 3, 1, "activation channels_last epsilon groups"},
    {"QEmbedLayerNormalization", embed_and_normalize, QUANTIZED_INPUT_COUNT, 2, "epsilon"},
    {"SkipGroupNorm", group_normalization, 5, 2, "activation channels_last epsilon groups"},
    {"SkipLayerNormalization", skip_layer_normalization, 5, 4, "epsilon"},
    {"SkipSimplifiedLayerNormalization", skip_rms_normalization, 4, 4, "epsilon"},
    {0},
};
