/* Layers that take a state from the last call and give one for the next, as linear-time language
 * models use them. */

#include "ops/linalg/product.h"
#include "ops/loop.h"

/* A depthwise convolution over the state followed by the input, as a sum over its few taps. */
OP(causal_conv_with_state) {
    pb_index_pool *pool = graph->indices;
    pb_value x = pb_call_ranked(call, 0, PB_FLOAT, 3, 3);
    pb_tuple shape = shape_of(graph, x);
    pb_value w = pb_call_shaped(call, 1, LIKE(0), TUPLE(shape.at[1], fixed(graph, 1), ANY_SIZE));
    pb_index taps = extent_of(graph, w, 2);
    int64_t dilation = pb_call_size(call, "dilation", 1);
    pb_index gaps =
        pb_nonnegative_size(graph, pb_index_plus(pool, taps, -1), "the kernel is empty");
    pb_tuple state_shape = replaced(shape, 2, pb_index_times(pool, gaps, dilation));
    pb_value past = pb_call_shaped(call, 3, LIKE(0), state_shape);
    past = past ? past : filled(graph, type_of(graph, x), state_shape, 0);
    pb_value samples = pb_node_concat(graph, (pb_value[]){past, x}, 2, 2);
    pb_call_give(call, 1, pb_node_slice(graph, samples, 2, shape.at[2], state_shape.at[2]));

    pb_tuple windows = joined(graph, shape, TUPLE(taps));
    pb_tuple at = coordinates(graph, windows);
    pb_index time = pb_index_add(pool, at.at[2], pb_index_times(pool, at.at[3], dilation));
    pb_value tapped = view(graph, samples, windows, TUPLE(at.at[0], at.at[1], time));
    pb_value y =
        reduce(graph, PB_ADD, multiply(graph, widen(graph, tapped), widen(graph, w)), axis_bit(3));
    y = pb_add_channel_bias(graph, call, y, 2, LIKE(0));
    return cast_like(
        graph, pb_call_chose(call, "activation", "none") ? y : PB_APPLY(graph, "swish", NULL, y),
        x);
}

/* ---- Linear attention ---- */

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_STATE,
    DECAY,
    RATE
};

/* Each is [B, T, H, ...] for the H heads of the state, which is [B, H, K, V]. */
typedef struct token_inputs {
    pb_value q;     /* [B, T, H, queries of a head, K] */
    pb_value k;     /* [B, T, H, K] */
    pb_value v;     /* [B, T, H, V] */
    pb_value decay; /* like k, or none */
    pb_value rate;  /* like v, or none */
    bool keeps_history;
} token_inputs;

/* Input `position`, [B, T, heads * width], as [B, T, heads, width], widened. */
static pb_value unpack_heads(const pb_call *call, int32_t position, pb_index heads) {
    pb_graph *graph = call->graph;
    pb_tuple shape =
        replaced(shape_of(graph, pb_call_ranked(call, QUERY, PB_FLOAT, 3, 3)), 2, ANY_SIZE);
    pb_value x = widen(graph, pb_call_shaped(call, position, LIKE(QUERY), shape));
    const char *what =
        pb_format(graph->arena, "the last axis of %s", pb_call_input_name(call, position));
    return pb_split_axis(graph, x, 2, heads, what);
}

/* Repeats each head of [B, T, heads, width] in place, until there are `count`. */
static pb_value repeat_heads(pb_graph *graph, pb_value x, pb_index count) {
    pb_index repeats =
        pb_exact_quotient(graph, count, extent_of(graph, x, 2), "the number of value heads");
    pb_tuple shape = replaced(shape_of(graph, x), 2, count);
    pb_tuple at = coordinates(graph, shape);
    return view(graph, x, shape, replaced(at, 2, pb_index_div(graph->indices, at.at[2], repeats)));
}

static token_inputs read_tokens(const pb_call *call) {
    pb_graph *graph = call->graph;
    pb_index query_heads = fixed(graph, pb_call_size(call, "q_num_heads", 1));
    pb_index key_heads = fixed(graph, pb_call_size(call, "kv_num_heads", 1));
    int64_t value_heads = pb_call_size(call, "v_num_heads", 0);
    pb_index heads = value_heads ? fixed(graph, value_heads) : key_heads;
    PB_REQUIRE(graph, !value_heads || query_heads == key_heads,
               "with v_num_heads, q_num_heads must equal kv_num_heads");

    pb_value q = unpack_heads(call, QUERY, query_heads);
    q = value_heads ? repeat_heads(graph, q, heads) : q;
    token_inputs tokens = {.keeps_history = pb_call_wants(call, 2)};
    tokens.q = pb_split_axis(graph, q, 2, heads, "the number of query heads");
    tokens.k = repeat_heads(graph, unpack_heads(call, KEY, key_heads), heads);
    tokens.v = unpack_heads(call, VALUE, heads);
    pb_same_size(graph, extent_of(graph, q, 3), extent_of(graph, tokens.k, 3),
                 "the head sizes of q and k");

    bool both_rules = pb_call_chose(call, "update_rule", "gated_delta");
    bool gated = both_rules || pb_call_chose(call, "update_rule", "gated");
    bool delta = both_rules || pb_call_chose(call, "update_rule", "delta");
    pb_value rate = pb_call_ranked(call, RATE, PB_ANY_CLASS, 3, 3);
    PB_REQUIRE(graph,
               gated == (pb_call_input(call, DECAY, PB_FLOAT) != PB_NONE) &&
                   delta == (rate != PB_NONE),
               "the gated update rules, and only they, take a decay, and the delta rules a beta");
    if (gated) {
        tokens.decay = pb_stretch(graph, unary(graph, PB_EXP, unpack_heads(call, DECAY, heads)),
                                  shape_of(graph, tokens.k));
    }
    if (delta) {
        tokens.rate = pb_stretch(graph, unpack_heads(call, RATE, extent_of(graph, rate, 2)),
                                 shape_of(graph, tokens.v));
    }
    return tokens;
}

enum {
    STATE,
    OUTPUTS, /* unscaled: [T, B, H, queries of a head, V] */
    HISTORY, /* the state after each token */
    CARRIED_COUNT
};

static void absorb_token(pb_graph *graph, const void *context, pb_index time, pb_value *carried) {
    const token_inputs *tokens = context;
    pb_value *state = &carried[STATE];
    pb_tuple shape = shape_of(graph, *state);
    pb_type type = type_of(graph, *state);
    const uint32_t key_axes = ~axis_bit(3);
    pb_value k = pb_pick(graph, tokens->k, 1, time);
    pb_value update = pb_pick(graph, tokens->v, 1, time);
    if (tokens->decay) {
        *state = multiply(graph, *state,
                          pb_place(graph, pb_pick(graph, tokens->decay, 1, time), shape, key_axes));
    }
    if (tokens->rate) {
        pb_value recalled = pb_sum_products(graph, k, "bhk", *state, "bhkv", "bhv", type);
        update = multiply(graph, pb_pick(graph, tokens->rate, 1, time),
                          subtract(graph, update, recalled));
    }
    pb_value outer = multiply(graph, pb_place(graph, k, shape, key_axes),
                              pb_place(graph, update, shape, ~axis_bit(2)));
    *state = add(graph, *state, outer);
    pb_value q = pb_pick(graph, tokens->q, 1, time);
    pb_value output = pb_sum_products(graph, q, "bhgk", *state, "bhkv", "bhgv", type);
    carried[OUTPUTS] = pb_with_row(graph, carried[OUTPUTS], time, output);
    if (tokens->keeps_history) {
        carried[HISTORY] = pb_with_row(graph, carried[HISTORY], time, *state);
    }
}

OP(linear_attention) {
    token_inputs tokens = read_tokens(call);
    pb_type type = type_of(graph, tokens.k);
    pb_tuple keys = shape_of(graph, tokens.k);
    pb_tuple steps = TUPLE(keys.at[1]);
    pb_tuple state_shape = TUPLE(keys.at[0], keys.at[2], keys.at[3], extent_of(graph, tokens.v, 3));
    pb_tuple output_shape = replaced(state_shape, 2, extent_of(graph, tokens.q, 3));
    pb_value past = pb_call_shaped(call, PAST_STATE, PB_FLOAT, state_shape);
    pb_value carried[CARRIED_COUNT] = {
        [STATE] = past ? cast(graph, past, type) : filled(graph, type, state_shape, 0),
        [OUTPUTS] = filled(graph, type, joined(graph, steps, output_shape), 0),
        [HISTORY] = filled(graph, type, joined(graph, steps, state_shape), 0),
    };
    int32_t count = tokens.keeps_history ? CARRIED_COUNT : HISTORY;
    pb_repeat(graph, keys.at[1], carried, count, absorb_token, &tokens);

    pb_value state_model = past ? past : call->inputs[QUERY];
    pb_call_give(call, 1, cast_like(graph, carried[STATE], state_model));
    pb_call_give(call, 2,
                 cast_like(graph, pb_move_axis(graph, carried[HISTORY], 0, 1), state_model));
    double scale = pb_call_real(call, "scale");
    pb_value factor = scale != 0
                          ? pb_real_literal(graph, type, scale)
                          : pb_fixed_power(graph, pb_size_value(graph, keys.at[3], type), -0.5);
    pb_value y = pb_move_axis(graph, multiply(graph, carried[OUTPUTS], factor), 0, 1);
    y = reshape(graph, y, TUPLE(keys.at[0], keys.at[1], volume(graph, rest(output_shape, 1))));
    return cast_like(graph, y, call->inputs[QUERY]);
}
