/* The counter-based generators of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
 * pb's own ops use Threefry, as JAX does. Philox is TensorFlow's. */
#include "ops/random/generators.h"

#include <math.h>
#include <string.h>

enum {
    WORD_BITS = 32,
    THREEFRY_ROUNDS = 20,
    ROUNDS_PER_KEY = 4,
    KEY_PARITY = 0x1bd11bda,
    PHILOX_ROUNDS = 10,
};

static pb_value exclusive_or(pb_graph *graph, pb_value a, pb_value b) {
    return pb_elementwise(graph, PB_XOR, a, b, PB_NONE);
}

static pb_words words_of(pb_graph *graph, pb_value integer) {
    pb_value wide = cast(graph, integer, PB_U64);
    pb_value high = shifted(graph, PB_SHR, wide, WORD_BITS);
    return (pb_words){cast(graph, high, PB_U32), cast(graph, wide, PB_U32)};
}

static pb_value word_input(const pb_call *call, int32_t position) {
    pb_type type = type_of(call->graph, call->inputs[position]);
    PB_REQUIRE(call->graph, type == PB_U32, "'%s' must be u32, but is %s",
               pb_call_input_name(call, position), pb_type_name(type));
    return call->inputs[position];
}

static pb_words threefry(pb_graph *graph, pb_words key, pb_value x, pb_value y) {
    static const int32_t rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    pb_value keys[] = {key.high, key.low, exclusive_or(graph, key.high, key.low)};
    keys[2] = exclusive_or(graph, keys[2], number(graph, x, KEY_PARITY));
    for (int32_t round = 0;; round++) {
        int32_t injection = round / ROUNDS_PER_KEY;
        if (round % ROUNDS_PER_KEY == 0) {
            x = add(graph, x, keys[injection % PB_COUNT(keys)]);
            /* In this order, so that no sum of scalars alone gets a kernel of its own. */
            y = plus(graph, add(graph, y, keys[(injection + 1) % PB_COUNT(keys)]), injection);
        }
        if (round == THREEFRY_ROUNDS) {
            return (pb_words){x, y};
        }
        int32_t rotation = rotations[round % PB_COUNT(rotations)];
        x = add(graph, x, y);
        y = either(graph, shifted(graph, PB_SHL, y, rotation),
                   shifted(graph, PB_SHR, y, WORD_BITS - rotation));
        y = exclusive_or(graph, y, x);
    }
}

OP(threefry) {
    pb_words key = {word_input(call, 0), word_input(call, 1)};
    pb_words result = threefry(graph, key, word_input(call, 2), word_input(call, 3));
    pb_call_give(call, 1, result.low);
    return result.high;
}

OP(philox) {
    static const double multipliers[] = {0xd2511f53, 0xcd9e8d57};
    static const double key_steps[] = {0x9e3779b9, 0xbb67ae85};
    pb_value key[] = {word_input(call, 0), word_input(call, 1)};
    pb_value x[2][2] = {{word_input(call, 2), word_input(call, 3)},
                        {word_input(call, 4), word_input(call, 5)}};
    for (int32_t round = 0; round < PHILOX_ROUNDS; round++) {
        pb_words products[2];
        for (int32_t i = 0; i < 2; i++) {
            pb_value wide = cast(graph, x[i][0], PB_U64);
            products[i] = words_of(graph, times(graph, wide, multipliers[i]));
        }
        for (int32_t i = 0; i < 2; i++) {
            pb_words other = products[1 - i];
            x[i][0] = exclusive_or(graph, exclusive_or(graph, other.high, x[i][1]), key[i]);
            x[i][1] = other.low;
            key[i] = plus(graph, key[i], key_steps[i]);
        }
    }
    for (int32_t i = 1; i < 4; i++) {
        pb_call_give(call, i, x[i / 2][i % 2]);
    }
    return x[0][0];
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

pb_words pb_call_key(const pb_call *call, int32_t position) {
    pb_words key = words_of(call->graph, pb_call_scalar(call, position, PB_INTEGER));
    key.high = plus(call->graph, key.high, seed_of(call));
    return key;
}

pb_words pb_derived_key(pb_graph *graph, pb_words key, pb_value first, int32_t second) {
    return threefry(graph, key, cast(graph, first, PB_U32), number(graph, key.low, second));
}

pb_words pb_random_words(pb_graph *graph, pb_words key, pb_tuple shape) {
    pb_index_pool *pool = graph->indices;
    pb_tuple at = coordinates(graph, shape);
    pb_index position = pb_flatten(pool, &at, &shape);
    pb_index upper = pb_index_div(pool, position, fixed(graph, INT64_C(1) << WORD_BITS));
    pb_words words = threefry(graph, key, cast(graph, indexed(graph, shape, upper), PB_U32),
                              cast(graph, indexed(graph, shape, position), PB_U32));
    words.high = exclusive_or(graph, words.high, words.low);
    return words;
}

static int32_t digits_of(pb_type type) {
    return type == PB_F64 ? 53 : type == PB_F32 ? 24 : type == PB_F16 ? 11 : 8;
}

/* That many of the leading bits, as an integer in the widened type. */
static pb_value leading_bits(pb_graph *graph, pb_words words, int32_t count, pb_type type) {
    if (count < WORD_BITS) {
        pb_value bits = shifted(graph, PB_SHR, words.high, WORD_BITS - count);
        return cast(graph, cast(graph, bits, PB_I32), pb_type_widened(type));
    }
    pb_value rest = leading_bits(graph, (pb_words){.high = words.low}, count - WORD_BITS, type);
    pb_value high = cast(graph, words.high, type);
    return add(graph, times(graph, high, ldexp(1, count - WORD_BITS)), rest);
}

pb_value pb_uniform(pb_graph *graph, pb_words key, pb_tuple shape, pb_type type) {
    int32_t digits = digits_of(type);
    pb_value steps = leading_bits(graph, pb_random_words(graph, key, shape), digits, type);
    return cast(graph, times(graph, steps, ldexp(1, -digits)), type);
}

/* The inverse of the distribution function, at the middles of equal steps. */
pb_value pb_normal(pb_graph *graph, pb_words key, pb_tuple shape, pb_type type) {
    pb_type wide = pb_type_widened(type);
    pb_value starts = plus(graph, times(graph, pb_uniform(graph, key, shape, wide), 2), -1);
    pb_value middles = plus(graph, starts, ldexp(1, -digits_of(wide)));
    return cast(graph, times(graph, PB_APPLY(graph, "erf_inv", NULL, middles), M_SQRT2), type);
}
