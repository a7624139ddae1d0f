/* ONNX's random ops, on the op table's, which are functions of a key.
 *
 * The model gets one variable, which starts as the option "seed" and moves on in every run. A
 * node's key is that variable mixed with the counters of the loops around it. The op table tells
 * nodes apart by counting them, unless they have seeds of their own. */
#include <string.h>

#include "import/onnx/importer.h"
#include "ops/loop.h"

static const char variable_name[] = "random_key";

/* Both are odd, and so lose nothing modulo 2^64. Their bits are well spread, so that nearby seeds
 * and counters do not lead to the same keys. */
static const pb_bits run_step = UINT64_C(0x9e3779b97f4a7c15);
static const pb_bits mixing_factor = UINT64_C(0xd1342543de82ef95);

/* Another model or entry point may have made it, or made it move on, already. */
static pb_value key_variable(const pb_onnx_importer *importer) {
    pb_graph *graph = importer->graph;
    pb_value key = pb_find_variable(graph, variable_name);
    if (!key) {
        int64_t *seed = PB_NEW(graph->arena, int64_t, 1);
        pb_raise_if(graph->arena,
                    pb_options_get_integer(importer->options, "seed", 0, INT64_MAX, seed));
        key = pb_node_variable(graph, variable_name, PB_U64, &(pb_tuple){0}, seed);
    }
    PB_EACH (assignment, pb_current_entry(graph)->assignments) {
        if (assignment->variable == key) {
            return key;
        }
    }
    int32_t block = graph->block;
    graph->block = 0;
    pb_add_assignment(graph, key, pb_node_map_with_bits(graph, PB_ADD, key, run_step));
    graph->block = block;
    return key;
}

static pb_value mixed(pb_graph *graph, pb_value key, pb_index count) {
    return add(graph, pb_node_map_with_bits(graph, PB_MUL, key, mixing_factor),
               pb_size_value(graph, count, PB_U64));
}

/* An unrolled loop, or a function, has its nodes translated several times. */
static pb_value key_for(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    uintptr_t address = (uintptr_t)call->node;
    int64_t earlier = pb_map_get(&call->importer->draws, &address, sizeof address, 0);
    pb_map_set(graph->arena, &call->importer->draws, &address, sizeof address, earlier + 1);
    pb_value key = mixed(graph, key_variable(call->importer), fixed(graph, earlier));
    for (int32_t block = graph->block; block != 0; block = graph->block_parents.items[block]) {
        pb_index counter = pb_block_counter(graph, block);
        key = counter ? mixed(graph, key, counter) : key;
    }
    return key;
}

static pb_type result_type(const pb_onnx_call *call, pb_type fallback) {
    int64_t number = pb_onnx_integer(call, "dtype", 0, 0);
    const char *what = pb_format(call->graph->arena, "%s: the result", call->graph->origin);
    return number ? pb_onnx_type(call->graph->arena, number, what) : fallback;
}

/* A node's seed is a float. Its bits are inverted to keep 0 apart from the first counted node. */
static pb_value draw(const pb_onnx_call *call, const char *op, pb_tuple shape, pb_type type) {
    pb_graph *graph = call->graph;
    const char *attributes = pb_format(graph->arena, "dtype=%s", pb_type_name(type));
    if (pb_onnx_attribute_find(call->attributes, "seed")) {
        uint32_t seed = ~(uint32_t)pb_bits_from_real(PB_F32, pb_onnx_real(call, "seed", 0));
        attributes = pb_format(graph->arena, "%s seed=%u", attributes, seed);
    }
    return PB_APPLY(graph, op, attributes, key_for(call),
                    pb_sizes_value(graph, shape.at, shape.rank));
}

/* offset + factor * draws, in the shape of the input or else of the attribute. */
static void give_scaled(const pb_onnx_call *call, const char *op, double offset, double factor) {
    pb_graph *graph = call->graph;
    pb_tuple shape = {0};
    pb_type type = PB_F32;
    if (strstr(call->node->op_type, "Like")) {
        shape = shape_of(graph, pb_onnx_tensor_input(call, 0));
        type = type_of(graph, pb_onnx_tensor_input(call, 0));
    }
    pb_onnx_attribute listed = pb_onnx_list(call, "shape");
    PB_EACH (size, listed.integers) {
        append(graph, &shape, fixed(graph, *size));
    }
    type = result_type(call, type);
    pb_value draws = widen(graph, draw(call, op, shape, type));
    pb_onnx_give(call, 0, cast(graph, plus(graph, times(graph, draws, factor), offset), type));
}

static void normal(const pb_onnx_call *call) {
    give_scaled(call, "random_normal", pb_onnx_real(call, "mean", 0),
                pb_onnx_real(call, "scale", 1));
}

static void uniform(const pb_onnx_call *call) {
    double low = pb_onnx_real(call, "low", 0);
    give_scaled(call, "random_uniform", low, pb_onnx_real(call, "high", 1) - low);
}

static void bernoulli(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = pb_onnx_tensor_input(call, 0);
    pb_value chances = widen(graph, x);
    pb_value draws = draw(call, "random_uniform", shape_of(graph, x), type_of(graph, chances));
    pb_onnx_give(call, 0,
                 cast(graph, less(graph, draws, chances), result_type(call, type_of(graph, x))));
}

/* The greatest of the logits, each plus Gumbel noise, is a sample of their softmax. The noise is
 * finite, so that a class whose logit is -inf never wins. */
static void multinomial(const pb_onnx_call *call) {
    const double least_draw = 0x1p-25;
    pb_graph *graph = call->graph;
    pb_value logits = widen(graph, pb_onnx_ranked_input(call, 0, 2, 2));
    logits = subtract(graph, logits, reduce_across(graph, PB_MAX, logits, axis_bit(1)));
    pb_index samples = fixed(graph, pb_onnx_size(call, "sample_size", 1, 1));
    pb_tuple shape = spliced(graph, shape_of(graph, logits), 1, 1, TUPLE(samples));
    pb_value draws = draw(call, "random_uniform", shape, type_of(graph, logits));
    draws = maximum(graph, draws, number(graph, draws, least_draw));
    pb_value waits = unary(graph, PB_NEG, unary(graph, PB_LOG, draws));
    pb_value noisy = subtract(graph, unsqueezed(graph, logits, 1), unary(graph, PB_LOG, waits));
    pb_value chosen = pb_extreme_position(graph, PB_MAX, noisy, 2, false);
    pb_onnx_give(call, 0, cast(graph, chosen, result_type(call, PB_I32)));
}

static bool is_known_zero(pb_graph *graph, pb_value value) {
    double known = 1;
    return value && pb_known_scalar(graph, value, &known) && known == 0;
}

/* It takes a key only if it may drop something, so that a model for inference has no variable. */
static void dropout(const pb_onnx_call *call) {
    enum {
        RATIO = 1,
        TRAINING_MODE,
        KEY
    };
    pb_value training = pb_onnx_optional_input(call, TRAINING_MODE);
    pb_onnx_call keyed = *call;
    pb_onnx_value inputs[KEY + 1];
    if (training && !is_known_zero(call->graph, training) &&
        !is_known_zero(call->graph, pb_onnx_optional_input(call, RATIO))) {
        memcpy(inputs, call->inputs, KEY * sizeof *inputs);
        inputs[KEY] = pb_onnx_value_of(key_for(call));
        keyed.inputs = inputs;
        keyed.input_count = PB_COUNT(inputs);
    }
    pb_onnx_apply_op(&keyed);
}

const pb_onnx_rule pb_onnx_random_rules[] = {
    {"Bernoulli", bernoulli, 1, 1, "dtype seed"},
    {"Dropout", dropout, 3, 2},
    {"Multinomial", multinomial, 1, 1, "dtype sample_size seed"},
    {"RandomNormal", normal, 0, 1, "dtype mean scale seed shape"},
    {"RandomNormalLike", normal, 1, 1, "dtype mean scale seed"},
    {"RandomUniform", uniform, 0, 1, "dtype high low seed shape"},
    {"RandomUniformLike", uniform, 1, 1, "dtype high low seed"},
    {0},
};
