/* Layers that take a state from the last call and give one for the next, as linear-time language
 * models use them. */
#include <string.h>

#include "ops/linalg/product.h"
#include "ops/loop.h"

/* A depthwise convolution over the state followed by the input, as a sum over its few taps. */
pb_value pb_op_causal_conv_with_state(const pb_call *call) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    pb_value x = pb_call_floats(call, 0, 3, 3);
    pb_tuple shape = shape_of(graph, x);
    pb_call_input_like(call, 1, 0);
    pb_index taps = extent_of(graph, pb_call_ranked(call, 1, 3, 3), 2);
    pb_value w = pb_call_shaped(call, 1, TUPLE(shape.at[1], fixed(graph, 1), taps));
    int64_t dilation = pb_call_size(call, "dilation", 1);
    pb_index gaps =
        pb_nonnegative_size(graph, pb_index_plus(pool, taps, -1), "the kernel is empty");
    pb_tuple state_shape = replaced(shape, 2, pb_index_times(pool, gaps, dilation));
    pb_value past = pb_call_shaped_like(call, 3, 0, state_shape);
    past = past ? past : filled(graph, type_of(graph, x), state_shape, 0);
    pb_value samples = pb_node_concat(graph, (pb_value[]){past, x}, 2, 2);
    pb_call_give(call, 1, pb_node_slice(graph, samples, 2, shape.at[2], state_shape.at[2]));

    pb_tuple windows = joined(graph, shape, TUPLE(taps));
    pb_tuple at = coordinates(graph, windows);
    pb_index time = pb_index_add(pool, at.at[2], pb_index_times(pool, at.at[3], dilation));
    pb_value tapped = view(graph, samples, windows, TUPLE(at.at[0], at.at[1], time));
    pb_value y =
        reduce(graph, PB_ADD, multiply(graph, widen(graph, tapped), widen(graph, w)), axis_bit(3));
    pb_call_input_like(call, 2, 0);
    y = pb_add_channel_bias(call, y, 2);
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
} token_inputs;

/* Input `position`, [B, T, heads * width], as [B, T, heads, width], widened. */
static pb_value unpack_heads(const pb_call *call, int32_t position, pb_index heads) {
    pb_graph *graph = call->graph;
    pb_call_input_like(call, position, QUERY);
    pb_index packed = extent_of(graph, pb_call_ranked(call, position, 3, 3), 2);
    pb_tuple shape = replaced(shape_of(graph, call->inputs[QUERY]), 2, packed);
    pb_index width = pb_exact_quotient(
        graph, packed, heads,
        pb_format(graph->arena, "the last axis of %s", pb_call_input_name(call, position)));
    return reshape(graph, widen(graph, pb_call_shaped(call, position, shape)),
                   spliced(graph, shape, 2, 3, TUPLE(heads, width)));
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
    pb_call_input(call, QUERY, PB_FLOAT);
    pb_index query_heads = fixed(graph, pb_call_size(call, "q_num_heads", 1));
    pb_index key_heads = fixed(graph, pb_call_size(call, "kv_num_heads", 1));
    int64_t value_heads = pb_call_size(call, "v_num_heads", 0);
    pb_index heads = value_heads ? fixed(graph, value_heads) : key_heads;
    PB_REQUIRE(graph, !value_heads || query_heads == key_heads,
               "with v_num_heads, q_num_heads must equal kv_num_heads");

    pb_value q = unpack_heads(call, QUERY, query_heads);
    q = value_heads ? repeat_heads(graph, q, heads) : q;
    pb_index sharing =
        pb_exact_quotient(graph, extent_of(graph, q, 2), heads, "the number of query heads");
    token_inputs tokens = {
        .q = reshape(graph, q, spliced(graph, shape_of(graph, q), 2, 3, TUPLE(heads, sharing)))};
    tokens.k = repeat_heads(graph, unpack_heads(call, KEY, key_heads), heads);
    tokens.v = unpack_heads(call, VALUE, heads);
    pb_same_size(graph, extent_of(graph, q, 3), extent_of(graph, tokens.k, 3),
                 "the head sizes of q and k");

    bool both_rules = pb_call_chose(call, "update_rule", "gated_delta");
    bool gated = both_rules || pb_call_chose(call, "update_rule", "gated");
    bool delta = both_rules || pb_call_chose(call, "update_rule", "delta");
    pb_value rate = pb_call_ranked(call, RATE, 3, 3);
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

/* Updates the state by one token, and gives the unscaled output: [B, H, queries of a head, V]. */
static pb_value absorb_token(pb_graph *graph, const token_inputs *tokens, pb_index time,
                             pb_value *state) {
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
    return pb_sum_products(graph, pb_pick(graph, tokens->q, 1, time), "bhgk", *state, "bhkv",
                           "bhgv", type);
}

enum {
    GOING,
    STATE,
    OUTPUTS, /* these two have the time as their first axis */
    HISTORY,
    CARRIED_COUNT
};

/* Updates the first `count` carried values by every token. */
static void absorb_tokens(pb_graph *graph, const token_inputs *tokens, pb_value *carried,
                          int32_t count) {
    pb_index steps = extent_of(graph, tokens->k, 1);
    if (is_fixed_at(graph, steps, 0)) {
        return;
    }
    if (is_fixed_at(graph, steps, 1)) {
        pb_value output = absorb_token(graph, tokens, fixed(graph, 0), &carried[STATE]);
        carried[OUTPUTS] = unsqueezed(graph, output, 0);
        carried[HISTORY] = unsqueezed(graph, carried[STATE], 0);
        return;
    }
    pb_open_loop loop = pb_loop_open(graph, pb_size_value(graph, steps, PB_I64), carried, count);
    pb_value next[CARRIED_COUNT] = {loop.carried[GOING], loop.carried[STATE]};
    pb_value output = absorb_token(graph, tokens, loop.counter, &next[STATE]);
    for (int32_t i = OUTPUTS; i < count; i++) {
        next[i] = pb_node_scatter(graph, PB_COPY, loop.carried[i],
                                  i == OUTPUTS ? output : next[STATE], &loop.carried[count], 1);
    }
    memcpy(carried, pb_loop_close(graph, &loop, next), (size_t)count * sizeof *carried);
}

pb_value pb_op_linear_attention(const pb_call *call) {
    pb_graph *graph = call->graph;
    token_inputs tokens = read_tokens(call);
    pb_type type = type_of(graph, tokens.k);
    pb_tuple keys = shape_of(graph, tokens.k);
    pb_tuple steps = TUPLE(keys.at[1]);
    pb_tuple state_shape = TUPLE(keys.at[0], keys.at[2], keys.at[3], extent_of(graph, tokens.v, 3));
    pb_tuple output_shape = replaced(state_shape, 2, extent_of(graph, tokens.q, 3));
    pb_call_input(call, PAST_STATE, PB_FLOAT);
    pb_value past = pb_call_shaped(call, PAST_STATE, state_shape);
    pb_value carried[CARRIED_COUNT] = {
        [GOING] = pb_real_literal(graph, PB_BOOL, 1),
        [STATE] = past ? cast(graph, past, type) : filled(graph, type, state_shape, 0),
        [OUTPUTS] = filled(graph, type, joined(graph, steps, output_shape), 0),
        [HISTORY] = filled(graph, type, joined(graph, steps, state_shape), 0),
    };
    absorb_tokens(graph, &tokens, carried, pb_call_wants(call, 2) ? CARRIED_COUNT : HISTORY);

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
