/* Random numbers are a function of a key and each element's position, so they need no state, fuse
 * like any arithmetic, and are the same on every device.
 *
 * The function is Threefry-2x32 with 20 rounds (Salmon and others, "Parallel random numbers: as
 * easy as 1, 2, 3"), with the two words that it gives combined as JAX combines them. */
#include <math.h>
#include <string.h>

#include "ops/call.h"

enum {
    WORD_BITS = 32,
    ROUNDS = 20,
    ROUNDS_PER_KEY = 4,
    KEY_PARITY = 0x1bd11bda,
    F32_DIGITS = 24,
};

static pb_value exclusive_or(pb_graph *graph, pb_value a, pb_value b) {
    return pb_elementwise(graph, PB_XOR, a, b, PB_NONE);
}

static pb_value threefry(pb_graph *graph, const pb_value key[2], pb_value x, pb_value y) {
    static const int32_t rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    pb_value keys[] = {key[0], key[1], exclusive_or(graph, key[0], key[1])};
    keys[2] = exclusive_or(graph, keys[2], number(graph, x, KEY_PARITY));
    for (int32_t round = 0;; round++) {
        int32_t injection = round / ROUNDS_PER_KEY;
        if (round % ROUNDS_PER_KEY == 0) {
            x = add(graph, x, keys[injection % PB_COUNT(keys)]);
            y = add(graph, y, plus(graph, keys[(injection + 1) % PB_COUNT(keys)], injection));
        }
        if (round == ROUNDS) {
            return exclusive_or(graph, x, y);
        }
        int32_t rotation = rotations[round % PB_COUNT(rotations)];
        x = add(graph, x, y);
        y = either(graph, shifted(graph, PB_SHL, y, rotation),
                   shifted(graph, PB_SHR, y, WORD_BITS - rotation));
        y = exclusive_or(graph, y, x);
    }
}

/* Ops that are given no seed count themselves, so that two with one key still differ. */
static uint32_t seed_of(const pb_call *call) {
    static const char counter[] = "random ops";
    pb_graph *graph = call->graph;
    if (pb_call_attribute(call, "seed")) {
        return (uint32_t)pb_call_integer(call, "seed");
    }
    int64_t count = pb_map_get(&graph->op_counts, counter, strlen(counter), 0);
    pb_map_set(graph->arena, &graph->op_counts, counter, strlen(counter), count + 1);
    return (uint32_t)count;
}

static pb_value random_words(const pb_call *call, int32_t key_position, pb_tuple shape) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    pb_value key = cast(graph, pb_call_scalar(call, key_position, PB_INTEGER), PB_U64);
    pb_value high = cast(graph, shifted(graph, PB_SHR, key, WORD_BITS), PB_U32);
    pb_value words[] = {plus(graph, high, seed_of(call)), cast(graph, key, PB_U32)};
    pb_tuple at = coordinates(graph, shape);
    pb_index position = pb_flatten(pool, &at, &shape);
    pb_index upper = pb_index_div(pool, position, fixed(graph, INT64_C(1) << WORD_BITS));
    return threefry(graph, words, cast(graph, indexed(graph, shape, upper), PB_U32),
                    cast(graph, indexed(graph, shape, position), PB_U32));
}

/* Multiples of 2^-digits, from 0 up to but without 1. */
static pb_value fractions(pb_graph *graph, pb_value words, int32_t digits) {
    pb_value steps = cast(graph, shifted(graph, PB_SHR, words, WORD_BITS - digits), PB_I32);
    return times(graph, cast(graph, steps, PB_F32), ldexp(1, -digits));
}

static pb_type float_type(const pb_call *call) {
    pb_type type = pb_call_type(call, "dtype", PB_F32);
    PB_REQUIRE(call->graph, pb_type_is(type, PB_FLOAT), "dtype must be a float, not %s",
               pb_type_name(type));
    return type;
}

OP(random_bits) {
    return random_words(call, 0, pb_call_known_shape(call, 1));
}

/* A 16-bit float takes only the digits that it has, or it could round up to 1. */
OP(random_uniform) {
    pb_type type = float_type(call);
    int32_t digits = type == PB_F16 ? 11 : type == PB_BF16 ? 8 : F32_DIGITS;
    return cast(graph, fractions(graph, pb_op_random_bits(graph, call), digits), type);
}

/* The inverse of the distribution function, at the middles of equal steps. */
OP(random_normal) {
    pb_value steps = fractions(graph, pb_op_random_bits(graph, call), F32_DIGITS);
    pb_value middles = plus(graph, plus(graph, times(graph, steps, 2), -1), ldexp(1, -F32_DIGITS));
    return cast(graph, times(graph, PB_APPLY(graph, "erf_inv", NULL, middles), M_SQRT2),
                float_type(call));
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
    pb_value draws = fractions(graph, random_words(call, 3, shape_of(graph, x)), F32_DIGITS);
    pb_value is_kept = at_most(graph, cast(graph, ratio, PB_F32), draws);
    pb_call_give(call, 1, is_kept);
    pb_value gain = masked(graph, less(graph, ratio, number(graph, x, 1)),
                           reciprocal(graph, one_minus(graph, ratio)));
    return cast_like(graph, masked(graph, is_kept, multiply(graph, x, gain)), input);
}
