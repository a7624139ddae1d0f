/* Attention and rotary embedding.
 *
 * Attention is written as exporters decompose it (product, scale, mask, softmax, product), and
 * fusion recognises both alike. Query heads that share a key head are further rows of its
 * products, so keys and values are never repeated.
 */
#include <math.h>

#include "base/integer.h"
#include "ops/linalg/product.h"

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    LENGTHS
};

/* An input as [B, heads, S, D]. One of rank 3 is [B, S, heads * D]. */
static pb_value split_heads(const pb_call *call, int32_t position, const char *attribute) {
    pb_graph *graph = call->graph;
    pb_value x = pb_call_ranked(call, position, PB_FLOAT, 3, 4);
    if (rank_of(graph, x) == 4) {
        return x;
    }
    PB_REQUIRE(graph, pb_call_attribute(call, attribute),
               "inputs of rank 3 need the attribute '%s'", attribute);
    pb_index heads = fixed(graph, pb_call_size(call, attribute, 1));
    return pb_move_axis(graph, pb_split_axis(graph, x, 2, heads, "the hidden size"), 2, 1);
}

/* [B, heads, S, D] in the form of input 0. */
static pb_value join_heads(const pb_call *call, pb_value y) {
    pb_graph *graph = call->graph;
    if (rank_of(graph, call->inputs[0]) == 4) {
        return y;
    }
    pb_tuple shape = shape_of(graph, y);
    pb_index hidden = pb_index_mul(graph->indices, shape.at[1], shape.at[3]);
    return reshape(graph, pb_move_axis(graph, y, 1, 2), TUPLE(shape.at[0], shape.at[2], hidden));
}

/* The keys or the values, after those of the past. */
static pb_value with_past(const pb_call *call, int32_t position, int32_t past_position) {
    pb_graph *graph = call->graph;
    pb_value current = split_heads(call, position, "kv_num_heads");
    pb_tuple shape = replaced(shape_of(graph, current), 2, ANY_SIZE);
    pb_value past = pb_call_shaped(call, past_position, LIKE(position), shape);
    return past ? pb_node_concat(graph, (pb_value[]){past, current}, 2, 2) : current;
}

static pb_value only_where(pb_graph *graph, pb_value allowed, pb_value scores) {
    return choose(graph, allowed, scores, number(graph, scores, -INFINITY));
}

/* `full` is [B, query heads, Q, K]. A mask that is short of K hides the remaining keys. */
static pb_value apply_mask(const pb_call *call, pb_value scores, pb_tuple full) {
    pb_graph *graph = call->graph;
    pb_value mask = pb_call_ranked(call, MASK, PB_ANY_CLASS, 1, 4);
    bool selects = type_of(graph, mask) == PB_BOOL;
    mask = selects ? mask : cast_like(graph, mask, scores);
    int32_t last = rank_of(graph, mask) - 1;
    pb_index length = extent_of(graph, mask, last);
    if (length != full.at[3] && !is_fixed_at(graph, length, 1)) {
        pb_nonnegative_size(graph, pb_index_sub(graph->indices, full.at[3], length),
                            "the mask is longer than the keys");
        pb_tuple padded = replaced(shape_of(graph, mask), last, full.at[3]);
        pb_bits hidden = selects ? 0 : pb_bits_from_real(type_of(graph, mask), -INFINITY);
        mask = pb_padded_view(graph, mask, padded, coordinates(graph, padded), hidden);
    }
    mask = reshape(graph, pb_stretch(graph, mask, full), shape_of(graph, scores));
    return selects ? only_where(graph, mask, scores) : add(graph, scores, mask);
}

/* For each score, its query's position among the keys, plus `shift`. The queries come after the
 * past, or else are the last of their batch's valid keys. */
static pb_value query_positions(const pb_call *call, pb_tuple shape, pb_value lengths,
                                int64_t shift) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    int32_t axis = shape.rank - 2;
    pb_index position = pb_index_plus(pool, coordinates(graph, shape).at[axis], shift);
    if (lengths) {
        return add(graph, lengths,
                   indexed(graph, shape, pb_index_sub(pool, position, shape.at[axis])));
    }
    pb_value past = pb_call_input(call, PAST_KEY, PB_FLOAT);
    return indexed(graph, shape,
                   past ? pb_index_add(pool, position, extent_of(graph, past, 2)) : position);
}

/* Hides keys by their position: padding, the future, and what is outside the window. */
static pb_value apply_limits(const pb_call *call, pb_value scores) {
    pb_graph *graph = call->graph;
    pb_tuple shape = shape_of(graph, scores);
    pb_value lengths = pb_call_indices(call, LENGTHS, TUPLE(shape.at[0]));
    int64_t left = pb_call_size(call, "left_window_size", -1);
    int64_t right =
        pb_call_flag(call, "is_causal") ? 0 : pb_call_size(call, "right_window_size", -1);
    if (!lengths && left < 0 && right < 0) {
        return scores;
    }
    pb_value keys = positions(graph, shape, shape.rank - 1);
    if (lengths) {
        lengths = pb_place(graph, lengths, shape, axis_bit(0));
        scores = only_where(graph, less(graph, keys, lengths), scores);
    }
    if (right >= 0) {
        pb_value last = query_positions(call, shape, lengths, right);
        scores = only_where(graph, at_most(graph, keys, last), scores);
    }
    if (left >= 0) {
        pb_value first = query_positions(call, shape, lengths, -left);
        scores = only_where(graph, at_most(graph, first, keys), scores);
    }
    return scores;
}

static pb_value scale_scores(const pb_call *call, pb_value scores, pb_index width) {
    pb_graph *graph = call->graph;
    int64_t constant = 0;
    if (pb_call_attribute(call, "scale")) {
        return times(graph, scores, pb_call_real(call, "scale"));
    }
    if (pb_index_is_constant(graph->indices, width, &constant)) {
        return times(graph, scores, 1 / sqrt((double)pb_larger(constant, 1)));
    }
    pb_value size = pb_size_value(graph, width, type_of(graph, scores));
    return multiply(graph, scores, pb_fixed_power(graph, size, -0.5));
}

static pb_value cap_scores(const pb_call *call, pb_value scores) {
    pb_graph *graph = call->graph;
    double cap = pb_call_real(call, "softcap");
    return cap > 0 ? times(graph, unary(graph, PB_TANH, times(graph, scores, 1 / cap)), cap)
                   : scores;
}

/* A row with every key hidden has weights of 0. Causality alone leaves each row a key. */
static pb_value weigh_scores(const pb_call *call, pb_value scores) {
    pb_graph *graph = call->graph;
    if (pb_call_type(call, "softmax_precision", PB_F32) == PB_F64) {
        scores = cast(graph, scores, PB_F64);
    }
    pb_value weights = pb_softmax_along(graph, scores, rank_of(graph, scores) - 1);
    bool may_hide_all = pb_call_input(call, MASK, PB_ANY_CLASS) ||
                        pb_call_input(call, LENGTHS, PB_INTEGER) ||
                        pb_call_integer(call, "left_window_size") >= 0;
    if (!may_hide_all) {
        return weights;
    }
    uint32_t keys = axis_bit(rank_of(graph, scores) - 1);
    pb_value peak = reduce(graph, PB_MAX, scores, keys);
    pb_value is_hidden = equal(graph, peak, number(graph, peak, -INFINITY));
    return choose(graph, pb_place(graph, is_hidden, shape_of(graph, scores), ~keys),
                  number(graph, weights, 0), weights);
}

OP(attention) {
    pb_value past = pb_call_input(call, PAST_KEY, PB_FLOAT);
    PB_REQUIRE(graph, !past == !pb_call_input(call, PAST_VALUE, PB_FLOAT),
               "past keys and past values must be given together");
    PB_REQUIRE(graph, !past || !pb_call_input(call, LENGTHS, PB_INTEGER),
               "lengths cannot be given with past keys");
    pb_call_input(call, KEY, LIKE(QUERY));
    pb_value q = split_heads(call, QUERY, "q_num_heads");
    pb_value k = with_past(call, KEY, PAST_KEY);
    pb_value v = with_past(call, VALUE, PAST_VALUE);
    pb_call_give(call, 1, k);
    pb_call_give(call, 2, v);

    pb_tuple queries = shape_of(graph, q);
    pb_index width =
        pb_same_size(graph, queries.at[3], extent_of(graph, k, 3), "the head sizes of q and k");
    pb_index length = pb_same_size(graph, extent_of(graph, k, 2), extent_of(graph, v, 2),
                                   "the lengths of k and v");
    pb_index heads =
        pb_same_size(graph, extent_of(graph, k, 1), extent_of(graph, v, 1), "the heads of k and v");
    pb_index sharing = pb_exact_quotient(graph, queries.at[1], heads, "the number of query heads");
    bool grouped = !is_fixed_at(graph, sharing, 1);
    q = grouped ? reshape(graph, q, spliced(graph, queries, 1, 2, TUPLE(heads, sharing))) : q;
    const char *query_labels = grouped ? "bhgqd" : "bhqd";
    const char *score_labels = grouped ? "bhgqk" : "bhqk";
    pb_type type = type_of(graph, q);
    pb_tuple full = replaced(queries, 3, length);

    pb_value steps[4]; /* in the order of qk_matmul_output_mode */
    pb_value scores =
        pb_sum_products(graph, q, query_labels, k, "bhkd", score_labels, pb_type_widened(type));
    steps[0] = scale_scores(call, scores, width);
    steps[1] = cap_scores(call, steps[0]);
    scores = pb_call_input(call, MASK, PB_ANY_CLASS) ? apply_mask(call, steps[1], full) : steps[1];
    steps[2] = apply_limits(call, scores);
    steps[3] = weigh_scores(call, steps[2]);
    if (pb_call_wants(call, 3)) {
        int64_t mode = pb_call_size(call, "qk_matmul_output_mode", 0);
        PB_REQUIRE(graph, mode < PB_COUNT(steps),
                   "attribute 'qk_matmul_output_mode' must be from 0 to 3");
        pb_call_give(call, 3, reshape(graph, cast(graph, steps[mode], type), full));
    }

    pb_value y = pb_sum_products(graph, cast_like(graph, steps[3], v), score_labels, v, "bhkd",
                                 query_labels, type_of(graph, v));
    y = reshape(graph, cast(graph, y, type), replaced(queries, 3, extent_of(graph, v, 3)));
    return join_heads(call, y);
}

/* ---- Rotary embedding ---- */

/* The cosines or sines, broadcast from [B, S, pairs] to `shape`, which is [B, heads, S, 2 * pairs].
 */
static pb_value angle_table(const pb_call *call, int32_t position, pb_tuple shape, pb_index pairs,
                            pb_index pair) {
    pb_graph *graph = call->graph;
    pb_value table = pb_call_input(call, position, LIKE(0));
    pb_value rows = pb_call_ranked(call, 3, PB_INTEGER, 2, 2);
    if (rows) {
        table = pb_take(graph, pb_call_ranked(call, position, LIKE(0), 2, 2), rows, 0);
    }
    table = pb_stretch(graph, widen(graph, table), TUPLE(shape.at[0], shape.at[2], pairs));
    pb_tuple at = coordinates(graph, shape);
    return view(graph, table, shape, TUPLE(at.at[0], at.at[2], pair));
}

/* Each element is x * cos plus or minus its partner * sin, so the whole is one map. */
OP(rotary_embedding) {
    pb_index_pool *pool = graph->indices;
    pb_value whole = split_heads(call, 0, "num_heads");
    pb_index width = extent_of(graph, whole, 3);
    int64_t asked = pb_call_size(call, "rotary_embedding_dim", 0);
    pb_index rotated = asked ? fixed(graph, asked) : width;
    pb_index unrotated =
        pb_nonnegative_size(graph, pb_index_sub(pool, width, rotated),
                            "attribute 'rotary_embedding_dim' exceeds the head size");
    pb_index two = fixed(graph, 2);
    pb_index pairs = pb_exact_quotient(graph, rotated, two, "the rotated size");

    pb_value x = widen(graph, pb_node_slice(graph, whole, 3, fixed(graph, 0), rotated));
    pb_tuple shape = shape_of(graph, x);
    pb_tuple at = coordinates(graph, shape);
    bool interleaved = pb_call_flag(call, "interleaved");
    pb_index pair =
        interleaved ? pb_index_div(pool, at.at[3], two) : pb_index_mod(pool, at.at[3], pairs);
    pb_index member =
        interleaved ? pb_index_mod(pool, at.at[3], two) : pb_index_div(pool, at.at[3], pairs);
    pb_index other = pb_index_sub(pool, fixed(graph, 1), member);
    pb_index partner = interleaved ? pb_index_add(pool, pb_index_times(pool, pair, 2), other)
                                   : pb_index_add(pool, pair, pb_index_mul(pool, other, pairs));

    pb_value kept = multiply(graph, x, angle_table(call, 1, shape, pairs, pair));
    pb_value turned = multiply(graph, view(graph, x, shape, replaced(at, 3, partner)),
                               angle_table(call, 2, shape, pairs, pair));
    pb_value is_first = is_zero(graph, indexed(graph, shape, member));
    pb_value y = choose(graph, is_first, subtract(graph, kept, turned), add(graph, kept, turned));
    y = cast_like(graph, y, whole);
    if (!is_fixed_at(graph, unrotated, 0)) {
        y = pb_node_concat(
            graph, (pb_value[]){y, pb_node_slice(graph, whole, 3, rotated, unrotated)}, 2, 3);
    }
    return join_heads(call, y);
}
