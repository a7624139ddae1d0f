/* The random ops whose every element takes one draw, so that each is a single map. */
#include "ops/random/generators.h"

static pb_type float_type(const pb_call *call) {
    pb_type type = pb_call_type(call, "dtype", PB_F32);
    PB_REQUIRE(call->graph, pb_type_is(type, PB_FLOAT), "dtype must be a float, not %s",
               pb_type_name(type));
    return type;
}

OP(random_bits) {
    pb_words words = pb_random_words(graph, pb_call_key(call, 0), pb_call_known_shape(call, 1));
    return words.high;
}

OP(random_uniform) {
    return pb_uniform(graph, pb_call_key(call, 0), pb_call_known_shape(call, 1), float_type(call));
}

OP(random_normal) {
    return pb_normal(graph, pb_call_key(call, 0), pb_call_known_shape(call, 1), float_type(call));
}

/* Fails, now or at run time, if anything should have been dropped. */
static pb_value drop_nothing(const pb_call *call, pb_value ratio, pb_value training) {
    static const char refusal[] =
        "training mode is not supported without a key; export a model for inference";
    pb_graph *graph = call->graph;
    double known = 1;
    if (training && !(pb_known_scalar(graph, training, &known) && known == 0)) {
        pb_value drops = ratio ? both(graph, training, cast(graph, ratio, PB_BOOL)) : training;
        if (!pb_known_scalar(graph, drops, &known)) {
            pb_add_check(graph, unary(graph, PB_NOT, drops), refusal);
        } else if (known != 0) {
            pb_graph_fail(graph, PB_UNSUPPORTED, "%s", refusal);
        }
    }
    pb_call_give(call, 1, filled(graph, PB_BOOL, shape_of(graph, call->inputs[0]), 1));
    return call->inputs[0];
}

OP(dropout) {
    pb_value ratio = pb_call_scalar(call, 1, PB_FLOAT);
    pb_value training = pb_call_scalar(call, 2, PB_BOOLEAN);
    if (!pb_call_input(call, 3, PB_INTEGER)) {
        return drop_nothing(call, ratio, training);
    }
    pb_value input = pb_call_input(call, 0, PB_FLOAT);
    pb_value x = widen(graph, input);
    ratio = ratio ? cast_like(graph, ratio, x) : number(graph, x, 0.5);
    ratio = training ? masked(graph, training, ratio) : ratio;
    pb_value draws = pb_uniform(graph, pb_call_key(call, 3), shape_of(graph, x), PB_F32);
    pb_value is_kept = at_most(graph, cast(graph, ratio, PB_F32), draws);
    pb_call_give(call, 1, is_kept);
    pb_value gain = masked(graph, less(graph, ratio, number(graph, x, 1)),
                           reciprocal(graph, one_minus(graph, ratio)));
    return cast_like(graph, masked(graph, is_kept, multiply(graph, x, gain)), input);
}
