/* ONNX Runtime's attention ops, and its rotary embedding. Each brings its queries, keys and values
 * to [B, heads, S, D], turns its ways of hiding keys into a mask, and applies the op `attention`.
 */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "import/onnx/microsoft/microsoft.h"

typedef struct operands {
    pb_value q, k, v;
} operands;

/* ---- What the ops share ---- */

/* From [B, S, heads * D]. */
static pb_value split_heads(pb_graph *graph, pb_value x, int64_t heads) {
    x = pb_split_axis(graph, x, 2, fixed(graph, heads), "the hidden size");
    return pb_move_axis(graph, x, 2, 1);
}

static pb_value join_heads(pb_graph *graph, pb_value y) {
    pb_tuple shape = shape_of(graph, y);
    return reshape(
        graph, pb_move_axis(graph, y, 1, 2),
        TUPLE(shape.at[0], shape.at[2], pb_index_mul(graph->indices, shape.at[1], shape.at[3])));
}

/* Three parts that fill an axis. */
static operands cut_in_three(pb_graph *graph, pb_value x, int32_t axis, pb_tuple sizes) {
    pb_value parts[3];
    pb_op_apply(graph, pb_op_find("split"), (pb_value[]){x, pb_sizes_value(graph, sizes.at, 3)}, 2,
                pb_attributes_parse(graph, pb_format(graph->arena, "axis=%d", axis)), parts, 3);
    return (operands){parts[0], parts[1], parts[2]};
}

/* As text, which is empty for 0. */
static const char *real_attribute(const pb_graph *graph, const char *name, double value) {
    const char *digits = pb_format_real(graph->arena, value, FLT_DECIMAL_DIG);
    return value == 0 ? "" : pb_format(graph->arena, "%s=%s", name, digits);
}

enum {
    RESULT,
    PRESENT_KEY,
    PRESENT_VALUE,
    SCORES,
    RESULT_COUNT
};

/* A scale or a soft cap of 0 asks for the default. The scores are those that the softmax takes. */
static void attend(const pb_onnx_call *call, const pb_value *inputs, int32_t count, bool is_causal,
                   pb_value results[RESULT_COUNT]) {
    pb_graph *graph = call->graph;
    const char *attributes =
        pb_format(graph->arena, "qk_matmul_output_mode=2 is_causal=%d %s %s", is_causal,
                  real_attribute(graph, "scale", pb_onnx_real(call, "scale", 0)),
                  real_attribute(graph, "softcap", pb_onnx_real(call, "softcap", 0)));
    pb_op_apply(graph, pb_op_find("attention"), inputs, count,
                pb_attributes_parse(graph, attributes), results, RESULT_COUNT);
}

/* ---- Attention, QAttention and MultiHeadAttention ---- */

/* Whether each key is to be seen, in a shape that broadcasts to [B, 1, S, keys]. A vector has the
 * end of each batch's keys, and then perhaps their starts. */
static pb_value unpadded_keys(const pb_onnx_call *call, int32_t position, pb_index batch,
                              pb_index keys) {
    pb_graph *graph = call->graph;
    pb_value mask = pb_onnx_ranked_input(call, position, 1, 3);
    if (rank_of(graph, mask) > 1) {
        return pb_unsqueeze(graph, less(graph, number(graph, mask, 0), mask),
                            axes_between(1, 5 - rank_of(graph, mask)));
    }
    pb_index count = extent_of(graph, mask, 0);
    pb_index both_ends = pb_index_times(graph->indices, batch, 2);
    pb_index starts = pb_index_sub(graph->indices, count, batch);
    PB_REQUIRE(graph,
               pb_assume_equal(graph,
                               pb_index_mul(graph->indices, starts,
                                            pb_index_sub(graph->indices, count, both_ends)),
                               fixed(graph, 0)),
               "a mask of rank 1 must have one or two entries for each batch");
    pb_tuple shape = TUPLE(batch, fixed(graph, 1), fixed(graph, 1), keys);
    pb_index row = coordinates(graph, shape).at[0];
    pb_value key = cast_like(graph, positions(graph, shape, 3), mask);
    pb_value end = pb_padded_view(graph, mask, shape, TUPLE(row), 0);
    pb_value seen = less(graph, key, end);
    if (count == batch) {
        return seen;
    }
    pb_value start =
        pb_padded_view(graph, mask, shape, TUPLE(pb_index_add(graph->indices, row, batch)), 0);
    return both(graph, seen, at_most(graph, start, key));
}

/* Where a node has its padding mask and its bias of the scores, and the keys and values before. */
typedef struct context {
    int32_t mask_position, bias_position;
    pb_value past_k, past_v;
} context;

/* Padding lowers a score by a finite amount, so a row with nothing else still has weights. */
static void attend_with_padding(const pb_onnx_call *call, operands own, context around,
                                pb_value results[RESULT_COUNT]) {
    const double usual_penalty = -10000;
    pb_graph *graph = call->graph;
    pb_value mask = widen(graph, pb_onnx_optional_input(call, around.bias_position));
    if (pb_onnx_optional_input(call, around.mask_position)) {
        pb_index keys = extent_of(graph, own.k, 2);
        if (around.past_k) {
            keys = pb_index_add(graph->indices, keys, extent_of(graph, around.past_k, 2));
        }
        pb_value seen = unpadded_keys(call, around.mask_position, extent_of(graph, own.q, 0), keys);
        pb_type type = pb_type_widened(type_of(graph, own.q));
        double penalty = pb_onnx_real(call, "mask_filter_value", usual_penalty);
        pb_value padding =
            masked(graph, unary(graph, PB_NOT, seen), pb_real_literal(graph, type, penalty));
        mask = mask ? add(graph, mask, padding) : padding;
    }
    bool is_causal = pb_onnx_integer(call, "unidirectional", 0, 0) &&
                     !is_fixed_at(graph, extent_of(graph, own.q, 2), 1);
    const pb_value inputs[] = {own.q, own.k, own.v, mask, around.past_k, around.past_v};
    attend(call, inputs, PB_COUNT(inputs), is_causal, results);
    pb_onnx_give(call, 0, join_heads(graph, results[RESULT]));
}

/* `projected` has the queries, keys and values side by side. The past and the present are stacks of
 * keys and values. */
static void attend_to_self(const pb_onnx_call *call, pb_value projected, context around,
                           int32_t past_position) {
    pb_graph *graph = call->graph;
    int64_t heads = pb_onnx_size(call, "num_heads", 1, 0);
    pb_tuple sizes = {0};
    for (int32_t i = 0; i < 3; i++) {
        append(graph, &sizes,
               pb_onnx_list(call, "qkv_hidden_sizes").integers.count > 0
                   ? fixed(graph, pb_onnx_integer(call, "qkv_hidden_sizes", i, 0))
                   : pb_exact_quotient(graph, last_extent(graph, projected), fixed(graph, 3),
                                       "the columns of the weights"));
    }
    operands own = cut_in_three(graph, projected, 2, sizes);
    own = (operands){split_heads(graph, own.q, heads), split_heads(graph, own.k, heads),
                     split_heads(graph, own.v, heads)};
    pb_tuple cache = replaced(shape_of(graph, own.k), 2, ANY_SIZE);
    pb_value past =
        pb_onnx_shaped_input(call, past_position, joined(graph, TUPLE(fixed(graph, 2)), cache));
    if (past) {
        around.past_k = pb_pick(graph, past, 0, fixed(graph, 0));
        around.past_v = pb_pick(graph, past, 0, fixed(graph, 1));
    }
    pb_value results[RESULT_COUNT];
    attend_with_padding(call, own, around, results);
    if (pb_onnx_wants(call, 1)) {
        pb_onnx_give(call, 1, pb_stack(graph, &results[PRESENT_KEY], 2, 0));
    }
}

static void self_attention(const pb_onnx_call *call) {
    enum {
        X,
        WEIGHTS,
        BIAS,
        MASK,
        PAST,
        SCORE_BIAS
    };
    pb_value projected = PB_APPLY(call->graph, "matmul", NULL, pb_onnx_ranked_input(call, X, 3, 3),
                                  pb_onnx_ranked_input(call, WEIGHTS, 2, 2));
    attend_to_self(call, with_bias(call, projected, BIAS), (context){MASK, SCORE_BIAS}, PAST);
}

static void quantized_attention(const pb_onnx_call *call) {
    enum {
        X,
        WEIGHTS,
        BIAS,
        X_SCALE,
        WEIGHT_SCALE,
        MASK,
        X_ZERO_POINT,
        WEIGHT_ZERO_POINT,
        PAST,
        NO_SCORE_BIAS
    };
    pb_onnx_ranked_input(call, X, 3, 3);
    pb_onnx_ranked_input(call, WEIGHTS, 2, 2);
    pb_microsoft_codes x = pb_microsoft_read_codes(call, X, X_SCALE, X_ZERO_POINT);
    pb_value projected = pb_microsoft_integer_product(
        call->graph, x, pb_microsoft_read_codes(call, WEIGHTS, WEIGHT_SCALE, WEIGHT_ZERO_POINT));
    projected = cast_like(call->graph, with_bias(call, projected, BIAS), x.scale);
    attend_to_self(call, projected, (context){MASK, NO_SCORE_BIAS}, PAST);
}

/* One of the parts of [B, S, heads, parts, D]. */
static pb_value packed_part(const pb_onnx_call *call, int32_t position, int64_t heads,
                            int32_t parts, int32_t number) {
    pb_graph *graph = call->graph;
    pb_value packed = pb_onnx_shaped_input(
        call, position,
        TUPLE(ANY_SIZE, ANY_SIZE, fixed(graph, heads), fixed(graph, parts), ANY_SIZE));
    return pb_move_axis(graph, pb_pick(graph, packed, 3, fixed(graph, number)), 2, 1);
}

static pb_value unpacked_operand(const pb_onnx_call *call, int32_t position, int64_t heads) {
    pb_value x = pb_onnx_ranked_input(call, position, 3, position == 0 ? 3 : 4);
    return rank_of(call->graph, x) == 3 ? split_heads(call->graph, x, heads) : x;
}

/* Queries may be packed with keys and values, or keys with values. */
static operands read_operands(const pb_onnx_call *call, int64_t heads) {
    if (!pb_onnx_optional_input(call, 1) && !pb_onnx_optional_input(call, 2)) {
        pb_onnx_tensor_input(call, 0);
        return (operands){packed_part(call, 0, heads, 3, 0), packed_part(call, 0, heads, 3, 1),
                          packed_part(call, 0, heads, 3, 2)};
    }
    pb_value q = unpacked_operand(call, 0, heads);
    if (!pb_onnx_optional_input(call, 2)) {
        return (operands){q, packed_part(call, 1, heads, 2, 0), packed_part(call, 1, heads, 2, 1)};
    }
    return (operands){q, unpacked_operand(call, 1, heads), unpacked_operand(call, 2, heads)};
}

static pb_value with_head_bias(pb_graph *graph, pb_value x, pb_value bias) {
    pb_tuple shape = shape_of(graph, x);
    return add(graph, x, reshape(graph, bias, TUPLE(shape.at[1], fixed(graph, 1), shape.at[3])));
}

static pb_index hidden_size(pb_graph *graph, pb_value x) {
    return pb_index_mul(graph->indices, extent_of(graph, x, 1), extent_of(graph, x, 3));
}

static void multi_head_attention(const pb_onnx_call *call) {
    enum {
        KEY = 1,
        BIAS = 3,
        MASK,
        SCORE_BIAS,
        PAST_KEY,
        PAST_VALUE
    };
    pb_graph *graph = call->graph;
    operands own = read_operands(call, pb_onnx_size(call, "num_heads", 1, 0));
    if (pb_onnx_optional_input(call, BIAS)) {
        operands bias = cut_in_three(
            graph, pb_onnx_ranked_input(call, BIAS, 1, 1), 0,
            TUPLE(hidden_size(graph, own.q), hidden_size(graph, own.k), hidden_size(graph, own.v)));
        own.q = with_head_bias(graph, own.q, bias.q);
        /* Keys and values that come in heads are an earlier run's, and have their bias already. */
        if (own.k != pb_onnx_optional_input(call, KEY)) {
            own.k = with_head_bias(graph, own.k, bias.k);
            own.v = with_head_bias(graph, own.v, bias.v);
        }
    }
    pb_tuple cache = replaced(shape_of(graph, own.k), 2, ANY_SIZE);
    context around = {MASK, SCORE_BIAS, pb_onnx_shaped_input(call, PAST_KEY, cache),
                      pb_onnx_optional_input(call, PAST_VALUE)};
    pb_value results[RESULT_COUNT];
    attend_with_padding(call, own, around, results);
    for (int32_t i = PRESENT_KEY; i < RESULT_COUNT; i++) {
        pb_onnx_give(call, i, results[i]);
    }
}

/* ---- RotaryEmbedding ---- */

/* `firsts`, one for all or one for each batch, plus each position of x[B, heads, S, D]. */
static pb_value counting_from(pb_graph *graph, pb_value firsts, pb_value x) {
    pb_tuple shape = TUPLE(extent_of(graph, x, 0), extent_of(graph, x, 2));
    firsts = reshape(graph, firsts, TUPLE(size_of(graph, firsts), fixed(graph, 1)));
    return add(graph, cast(graph, firsts, PB_I64), positions(graph, shape, 1));
}

/* Turns as many elements of each head as the cosines at `table`, and the sines after them, cover.
 */
static pb_value rotate(const pb_onnx_call *call, pb_value x, pb_value rows, int32_t table,
                       bool is_interleaved) {
    pb_graph *graph = call->graph;
    pb_value cosines = pb_onnx_ranked_input(call, table, 2, 2);
    int64_t pairs = 0;
    PB_REQUIRE(graph, pb_index_is_constant(graph->indices, extent_of(graph, cosines, 1), &pairs),
               "the table of cosines must have a fixed number of columns");
    const char *attributes = pb_format(graph->arena, "interleaved=%d rotary_embedding_dim=%" PRId64,
                                       is_interleaved, 2 * pairs);
    return PB_APPLY(graph, "rotary_embedding", attributes, x, cosines,
                    pb_onnx_tensor_input(call, table + 1),
                    without_wrapping(graph, rows, extent_of(graph, cosines, 0)));
}

static void rotary_embedding(const pb_onnx_call *call) {
    enum {
        X,
        POSITIONS,
        COSINES
    };
    pb_graph *graph = call->graph;
    pb_value input = pb_onnx_ranked_input(call, X, 3, 4);
    pb_index turned = pb_index_times(
        graph->indices, last_extent(graph, pb_onnx_ranked_input(call, COSINES, 2, 2)), 2);
    int64_t asked = pb_onnx_size(call, "rotary_embedding_dim", 0, 0);
    int64_t listed_heads = pb_onnx_size(call, "num_heads", 0, 0);
    pb_value x = input;
    if (rank_of(graph, input) == 3) {
        pb_index heads = listed_heads ? fixed(graph, listed_heads)
                                      : pb_exact_quotient(graph, last_extent(graph, input), turned,
                                                          "the hidden size");
        x = pb_move_axis(graph, pb_split_axis(graph, input, 2, heads, "the hidden size"), 2, 1);
    }
    pb_same_size(graph, asked ? fixed(graph, asked) : last_extent(graph, x), turned,
                 "the rotated size and twice the columns of the cosines");
    pb_value rows = pb_onnx_ranked_input(call, POSITIONS, 0, 2);
    if (rank_of(graph, rows) < 2) {
        rows = counting_from(graph, reshape(graph, rows, (pb_tuple){0}), x);
    }
    pb_value y = rotate(call, x, rows, COSINES, pb_onnx_integer(call, "interleaved", 0, 0));
    pb_onnx_give(call, 0, x == input ? y : join_heads(graph, y));
}

/* ---- GroupQueryAttention ----
 *
 * Each batch has a length of its own, and its new keys go right after its old ones. The cache
 * either grows to the total length, or has room to spare and keeps its size. A run whose queries
 * are the whole sequence is a prompt: it starts at 0, and its shorter rows end in padding. */

enum {
    GROUP_PAST_KEY = 3,
    GROUP_PAST_VALUE,
    GROUP_LAST_KEYS,
    GROUP_TOTAL,
    GROUP_COSINES,
    GROUP_POSITIONS = GROUP_COSINES + 2,
    GROUP_SCORE_BIAS,
    GROUP_SINKS,
    GROUP_KEY_SCALE,
    GROUP_VALUE_SCALE,
    GROUP_QUERY_NORM,
    GROUP_KEY_NORM,
    GROUP_INPUT_COUNT
};

/* Positions in the sequence, as i64[B]. */
typedef struct span {
    pb_index total; /* the longest batch's number of keys */
    pb_value is_prompt;
    pb_value firsts; /* of the queries */
    pb_value lasts;  /* of the keys */
} span;

static operands read_groups(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    int64_t heads = pb_onnx_size(call, "num_heads", 1, 0);
    int64_t groups = pb_onnx_size(call, "kv_num_heads", 1, 0);
    pb_value q = pb_onnx_ranked_input(call, 0, 3, 3);
    if (!pb_onnx_optional_input(call, 1) && !pb_onnx_optional_input(call, 2)) {
        return cut_in_three(graph, split_heads(graph, q, heads + 2 * groups), 1,
                            TUPLE(fixed(graph, heads), fixed(graph, groups), fixed(graph, groups)));
    }
    return (operands){split_heads(graph, q, heads),
                      split_heads(graph, pb_onnx_ranked_input(call, 1, 3, 3), groups),
                      split_heads(graph, pb_onnx_ranked_input(call, 2, 3, 3), groups)};
}

static span read_span(const pb_onnx_call *call, pb_value q, pb_value past) {
    pb_graph *graph = call->graph;
    pb_index queries = extent_of(graph, q, 2);
    pb_value given = pb_onnx_tensor_input(call, GROUP_TOTAL);
    pb_index total = pb_onnx_known_scalar(call, given);
    if (!total) {
        pb_index most =
            past ? pb_index_add(graph->indices, extent_of(graph, past, 2), queries) : queries;
        total = pb_add_size(graph, cast(graph, reshape(graph, given, (pb_tuple){0}), PB_I64), most);
    }
    pb_index before = pb_nonnegative_size(graph, pb_index_sub(graph->indices, total, queries),
                                          "the total length is less than the number of queries");
    pb_value lasts = cast(graph, pb_onnx_tensor_input(call, GROUP_LAST_KEYS), PB_I64);
    lasts = reshape(graph, lasts, TUPLE(extent_of(graph, q, 0)));
    pb_value is_prompt = is_zero(graph, pb_size_value(graph, before, PB_I64));
    pb_value firsts = masked(graph, unary(graph, PB_NOT, is_prompt),
                             subtract(graph, lasts, last_position(graph, queries, PB_I64)));
    pb_add_check(graph,
                 both(graph, pb_is_within(graph, lasts, total), pb_is_within(graph, firsts, total)),
                 "seqlens_k is beyond the total length, or leaves no room for the queries");
    return (span){total, is_prompt, firsts, lasts};
}

/* A node that shares another layer's cache has no new keys or values. */
static pb_value extended_cache(const pb_onnx_call *call, pb_value fresh, int32_t past_position,
                               span at) {
    pb_graph *graph = call->graph;
    pb_tuple shape = replaced(shape_of(graph, fresh), 2, ANY_SIZE);
    pb_value past = pb_onnx_shaped_input(call, past_position, shape);
    if (!past) {
        pb_same_size(graph, extent_of(graph, fresh, 2), at.total,
                     "with no past, the keys and the total length");
        return fresh;
    }
    shape.at[2] = pb_index_max(graph->indices, extent_of(graph, past, 2), at.total);
    pb_value room = pb_onnx_state_room(call->importer, past, 2, shape.at[2]);
    room = room ? room : fitted(graph, past, shape);
    if (!is_empty(graph, fresh)) {
        room = PB_APPLY(graph, "tensor_scatter", NULL, room, fresh, at.firsts);
    }
    return fitted(graph, room, shape);
}

/* Of given positions, a prompt takes only the first, and counts on from there. */
static pb_value group_positions(const pb_onnx_call *call, pb_value x, span at) {
    pb_graph *graph = call->graph;
    if (!pb_onnx_optional_input(call, GROUP_POSITIONS)) {
        return counting_from(graph, at.firsts, x);
    }
    pb_value given = cast(graph, pb_onnx_ranked_input(call, GROUP_POSITIONS, 2, 2), PB_I64);
    pb_value first = fitted(graph, given, TUPLE(fixed(graph, 1), fixed(graph, 1)));
    return choose(graph, at.is_prompt, counting_from(graph, first, x), given);
}

/* The norm, and then the rotation. */
static pb_value positioned(const pb_onnx_call *call, pb_value x, int32_t norm_position, span at) {
    pb_graph *graph = call->graph;
    if (pb_onnx_optional_input(call, norm_position)) {
        const char *own = norm_position == GROUP_KEY_NORM ? "k_norm_epsilon" : "q_norm_epsilon";
        double epsilon = pb_onnx_real(call, own, pb_onnx_real(call, "qk_norm_epsilon", 1e-6));
        x = PB_APPLY(graph, "rms_normalization", real_attribute(graph, "epsilon", epsilon), x,
                     pb_onnx_tensor_input(call, norm_position));
    }
    if (!pb_onnx_integer(call, "do_rotary", 0, 0) || is_empty(graph, x)) {
        return x;
    }
    return rotate(call, x, group_positions(call, x, at), GROUP_COSINES,
                  pb_onnx_integer(call, "rotary_interleaved", 0, 0));
}

/* Positions as [B, 1, S, 1], in the type that a kernel compares fastest. */
static pb_value for_each_row(pb_graph *graph, pb_value places) {
    return pb_unsqueeze(graph, cast(graph, places, PB_I32), axis_bit(1) | axis_bit(3));
}

static pb_value group_mask(const pb_onnx_call *call, pb_value q, span at) {
    pb_graph *graph = call->graph;
    pb_value own = counting_from(graph, at.firsts, q);
    pb_value last = unsqueezed(graph, at.lasts, 1);
    last = pb_onnx_integer(call, "causal", 0, 1) ? minimum(graph, own, last) : last;
    pb_value key = cast(graph, positions(graph, TUPLE(at.total), 0), PB_I32);
    pb_value seen = at_most(graph, key, for_each_row(graph, last));
    int64_t window = pb_onnx_size(call, "local_window_size", -1, -1);
    if (window >= 0) {
        pb_value before = for_each_row(graph, plus(graph, own, (double)-window));
        seen = both(graph, seen, less(graph, before, key));
    }
    if (!pb_onnx_optional_input(call, GROUP_SCORE_BIAS)) {
        return seen;
    }
    pb_value bias = pb_onnx_ranked_input(call, GROUP_SCORE_BIAS, 4, 4);
    return choose(graph, seen, bias, number(graph, bias, -INFINITY));
}

/* A sink is one more score in each row, whose value is zero: the result shrinks by its share. A
 * smooth softmax has a sink of 0. */
static pb_value with_sinks(const pb_onnx_call *call, pb_value y, pb_value scores) {
    pb_graph *graph = call->graph;
    pb_value sinks = pb_onnx_shaped_input(call, GROUP_SINKS, TUPLE(extent_of(graph, y, 1)));
    if (!sinks && pb_onnx_integer(call, "smooth_softmax", 0, 0) != 1) {
        return y;
    }
    pb_value axis = pb_integers_literal(graph, (int64_t[]){-1}, 1);
    pb_value odds = PB_APPLY(graph, "reduce_log_sum_exp", NULL, widen(graph, scores), axis);
    if (sinks) {
        odds = subtract(graph, odds, pb_unsqueeze(graph, widen(graph, sinks), axes_between(1, 3)));
    }
    pb_value share = PB_APPLY(graph, "sigmoid", NULL, odds);
    return cast_like(graph, multiply(graph, widen(graph, y), share), y);
}

static void group_query_attention(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    if (pb_onnx_optional_input(call, GROUP_KEY_SCALE) ||
        pb_onnx_optional_input(call, GROUP_VALUE_SCALE)) {
        pb_graph_fail(graph, PB_UNSUPPORTED, "a quantised cache is not supported");
    }
    operands own = read_groups(call);
    pb_tuple cache = replaced(shape_of(graph, own.k), 2, ANY_SIZE);
    span at = read_span(call, own.q, pb_onnx_shaped_input(call, GROUP_PAST_KEY, cache));
    pb_value k =
        extended_cache(call, positioned(call, own.k, GROUP_KEY_NORM, at), GROUP_PAST_KEY, at);
    pb_value v = extended_cache(call, own.v, GROUP_PAST_VALUE, at);
    pb_onnx_give(call, PRESENT_KEY, k);
    pb_onnx_give(call, PRESENT_VALUE, v);

    pb_index zero = fixed(graph, 0);
    const pb_value inputs[] = {
        positioned(call, own.q, GROUP_QUERY_NORM, at), pb_node_slice(graph, k, 2, zero, at.total),
        pb_node_slice(graph, v, 2, zero, at.total), group_mask(call, own.q, at)};
    pb_value results[RESULT_COUNT];
    attend(call, inputs, PB_COUNT(inputs), false, results);
    pb_onnx_give(call, 0, join_heads(graph, with_sinks(call, results[RESULT], results[SCORES])));
}

const pb_onnx_rule pb_microsoft_attention_rules[] = {
    {"Attention", self_attention, 6, 2,
     "num_heads qkv_hidden_sizes scale unidirectional mask_filter_value do_rotary=0 "
     "rotary_embedding_dim=0 past_present_share_buffer=0"},
    {"GroupQueryAttention", group_query_attention, GROUP_INPUT_COUNT, 3,
     "num_heads kv_num_heads scale softcap local_window_size do_rotary rotary_interleaved "
     "smooth_softmax qk_norm_epsilon qk_output=0 k_quant_type=NONE v_quant_type=NONE "
     "kv_cache_bit_width=0 sliding_window_cache=0 causal q_norm_epsilon k_norm_epsilon"},
    {"MultiHeadAttention", multi_head_attention, 8, RESULT_COUNT,
     "num_heads scale unidirectional mask_filter_value"},
    {"QAttention", quantized_attention, 9, 2,
     "num_heads scale unidirectional mask_filter_value do_rotary=0 past_present_share_buffer=0"},
    {"RotaryEmbedding", rotary_embedding, 4, 1,
     "interleaved num_heads rotary_embedding_dim scale=1 is_packed_batching=0"},
    {0},
};
