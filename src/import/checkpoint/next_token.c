/* A token is drawn by adding Gumbel noise to the scaled logits and taking the greatest. The noise
 * is a function of the seed, the sequence's length and the token, so no other sequence affects it.
 * Unlike a search of the running sums, this is hardly ever changed by the logits' last bits, which
 * may depend on the batch. Only the rows that are drawn get sorted. */
#include <math.h>

#include "import/checkpoint/batch.h"
#include "ops/tensor.h"

enum {
    ALONG_VOCABULARY = 1 << 1,
    WORD_BITS = 32,
};

static pb_value column(const pb_batch_values *batch, pb_decoder_input input) {
    return unsqueezed(batch->graph, batch->inputs[input], 1);
}

/* The least logit that top-k and then top-p keep in each row, as a column. */
static pb_value least_kept(const pb_batch_values *batch, pb_value sorted, pb_value greatest) {
    pb_graph *graph = batch->graph;
    pb_value k = cast(graph, column(batch, PB_DECODER_TOP_K), PB_I64);
    pb_value ranks = positions(graph, shape_of(graph, sorted), 1);
    pb_value is_kept = either(graph, less(graph, ranks, k), is_zero(graph, k));

    pb_value scaled =
        divide(graph, subtract(graph, sorted, greatest), column(batch, PB_DECODER_TEMPERATURE));
    pb_value weights = masked(graph, is_kept, unary(graph, PB_EXP, scaled));
    pb_value before = subtract(graph, pb_node_scan(graph, PB_ADD, weights, 1), weights);
    pb_value p = column(batch, PB_DECODER_TOP_P);
    pb_value enough = multiply(graph, p, reduce_across(graph, PB_ADD, weights, ALONG_VOCABULARY));
    pb_value is_needed =
        either(graph, less(graph, before, enough), at_most(graph, number(graph, p, 1), p));
    pb_value kept = choose(graph, both(graph, is_kept, is_needed), sorted, greatest);
    return unsqueezed(graph, reduce(graph, PB_MIN, kept, ALONG_VOCABULARY), 1);
}

/* An unlikely token wins by a small uniform number, and floats are finest there. */
static pb_value gumbel_noise(const pb_batch_values *batch, pb_tuple shape) {
    const double below_one = 1 - 0x1p-24;
    pb_graph *graph = batch->graph;
    pb_value seeds = column(batch, PB_DECODER_SEEDS);
    pb_value rows =
        pb_node_slice(graph, column(batch, PB_DECODER_CHOSEN), 0, fixed(graph, 0), shape.at[0]);
    pb_value lengths = pb_take(graph, batch->inputs[PB_DECODER_LENGTHS], rows, 0);
    pb_value bits = PB_APPLY(graph, "threefry", NULL,
                             cast(graph, shifted(graph, PB_SHR, seeds, WORD_BITS), PB_U32),
                             cast(graph, seeds, PB_U32), cast(graph, lengths, PB_U32),
                             cast(graph, positions(graph, shape, 1), PB_U32));
    pb_value steps = cast(graph, cast(graph, shifted(graph, PB_SHR, bits, 1), PB_I32), PB_F32);
    pb_value uniform = times(graph, plus(graph, steps, 0.5), ldexp(1, 1 - WORD_BITS));
    uniform = minimum(graph, uniform, number(graph, uniform, below_one));
    pb_value waiting = PB_APPLY(graph, "log1p", NULL, unary(graph, PB_NEG, uniform));
    return unary(graph, PB_NEG, unary(graph, PB_LOG, unary(graph, PB_NEG, waiting)));
}

/* The position of each row's greatest score, or no token if the model's numbers overflowed.
 * Testing that after pb_extreme_position would cost a CPU another launch. */
static pb_value winner(pb_graph *graph, pb_value scores) {
    pb_value greatest = reduce_across(graph, PB_MAX, scores, ALONG_VOCABULARY);
    pb_tuple shape = shape_of(graph, scores);
    pb_value ids = positions(graph, shape, 1);
    pb_value found = choose(graph, equal(graph, scores, greatest), ids,
                            pb_size_value(graph, shape.at[1], PB_I64));
    pb_value is_finite =
        less(graph, unary(graph, PB_ABS, greatest), number(graph, scores, INFINITY));
    found = choose(graph, is_finite, found, number(graph, ids, PB_DECODER_NO_TOKEN));
    return reduce(graph, PB_MIN, found, ALONG_VOCABULARY);
}

static pb_value draw(const pb_batch_values *batch, pb_value logits) {
    pb_graph *graph = batch->graph;
    pb_value sorted = pb_take_along(graph, logits, pb_node_sort(graph, logits, 1, true), 1);
    pb_value greatest = pb_node_slice(graph, sorted, 1, fixed(graph, 0), fixed(graph, 1));
    pb_value scaled =
        divide(graph, subtract(graph, logits, greatest), column(batch, PB_DECODER_TEMPERATURE));
    pb_value noisy = add(graph, scaled, gumbel_noise(batch, shape_of(graph, logits)));
    pb_value is_dropped = less(graph, logits, least_kept(batch, sorted, greatest));
    noisy = choose(graph, is_dropped, number(graph, noisy, -INFINITY), noisy);
    return winner(graph, noisy);
}

pb_value pb_choose_next(const pb_batch_values *batch, pb_value logits) {
    pb_graph *graph = batch->graph;
    pb_index chosen = extent_of(graph, logits, 0);
    pb_index drawn = extent_of(graph, batch->inputs[PB_DECODER_SEEDS], 0);
    pb_index greedy = pb_nonnegative_size(graph, pb_index_sub(graph->indices, chosen, drawn),
                                          "there are more seeds than chosen tokens");
    pb_value parts[] = {
        draw(batch, pb_node_slice(graph, logits, 0, fixed(graph, 0), drawn)),
        winner(graph, pb_node_slice(graph, logits, 0, drawn, greedy)),
    };
    pb_value next = cast(graph, pb_node_concat(graph, parts, PB_COUNT(parts), 0), PB_I32);
    return pb_node_slice(graph, next, 0, fixed(graph, 0), chosen);
}
