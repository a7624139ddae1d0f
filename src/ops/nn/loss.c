/* Classification losses. */
#include <math.h>

#include "ops/call.h"
#include "ops/loop.h"

/* ---- Of scores [N, classes, D...] and labels [N, D...] ---- */

/* Minus the weighted score of each label, reduced as the attributes say. An ignored label has no
 * weight, and is never used as an index. */
static pb_value label_loss(const pb_call *call, pb_value scores) {
    pb_graph *graph = call->graph;
    pb_tuple shape = shape_of(graph, scores);
    pb_tuple samples = pb_entries_at(graph, shape, ~axis_bit(1));
    pb_value labels = pb_call_indices(call, 1, samples);
    pb_value counts = filled(graph, PB_BOOL, samples, 1);
    if (pb_call_attribute(call, "ignore_index")) {
        pb_index ignored = fixed(graph, pb_call_integer(call, "ignore_index"));
        counts = unequal(graph, labels, pb_size_value(graph, ignored, PB_I64));
        labels = masked(graph, counts, labels);
    }
    pb_value given = widen(graph, pb_call_shaped(call, 2, LIKE(0), TUPLE(shape.at[1])));
    pb_value weights = given ? pb_take(graph, given, labels, 0)
                             : filled(graph, type_of(graph, scores), samples, 1);
    pb_value picked = pb_take_along(graph, scores, unsqueezed(graph, labels, 1), 1);
    pb_value loss =
        multiply(graph, unary(graph, PB_NEG, pb_pick(graph, picked, 1, fixed(graph, 0))), weights);
    loss = masked(graph, counts, loss);

    uint32_t all = axes_between(0, samples.rank);
    if (!pb_call_chose(call, "reduction", "none")) {
        loss = reduce(graph, PB_ADD, loss, all);
    }
    if (pb_call_chose(call, "reduction", "mean")) {
        loss = divide(graph, loss, reduce(graph, PB_ADD, masked(graph, counts, weights), all));
    }
    return cast_like(graph, loss, call->inputs[0]);
}

static pb_value wide_scores(const pb_call *call) {
    return widen(call->graph, pb_call_ranked(call, 0, PB_FLOAT, 2, PB_MAX_RANK));
}

OP(negative_log_likelihood_loss) {
    return label_loss(call, wide_scores(call));
}

OP(softmax_cross_entropy_loss) {
    pb_value log_probabilities = pb_log_softmax_along(graph, wide_scores(call), 1);
    pb_call_give(call, 1, cast_like(graph, log_probabilities, call->inputs[0]));
    return label_loss(call, log_probabilities);
}

/* ---- Connectionist temporal classification ---- */

/* An alignment passes through the states blank, label 0, blank, label 1, ... blank. */
typedef struct alignments {
    pb_value emissions; /* [T, N, states] */
    pb_value may_skip;  /* [N, states]: whether it may be entered past the blank before it */
    pb_value lengths;   /* [N, 1] */
} alignments;

/* `sums` has the log-probability of all the alignments so far that end in each state. */
static void extend_alignments(pb_graph *graph, const void *context, pb_index time, pb_value *sums) {
    const alignments *all = context;
    pb_bits never = pb_bits_from_real(type_of(graph, *sums), -INFINITY);
    pb_value ways[] = {*sums, pb_neighbours(graph, *sums, 1, -1, never),
                       choose(graph, all->may_skip, pb_neighbours(graph, *sums, 1, -2, never),
                              number(graph, *sums, -INFINITY))};
    pb_value next = add(graph, pb_log_add_exp(graph, ways, PB_COUNT(ways)),
                        pb_pick(graph, all->emissions, 0, time));
    *sums =
        choose(graph, less(graph, pb_size_value(graph, time, PB_I64), all->lengths), next, *sums);
}

/* An input of lengths, as [N, 1]. */
static pb_value read_lengths(const pb_call *call, int32_t position, pb_index batch, pb_index most) {
    pb_graph *graph = call->graph;
    pb_value lengths = pb_call_indices(call, position, TUPLE(batch));
    pb_add_check(graph, pb_is_within(graph, lengths, pb_index_plus(graph->indices, most, 1)),
                 "a length is negative, or exceeds its axis");
    return unsqueezed(graph, lengths, 1);
}

OP(ctc_loss) {
    pb_value x = widen(graph, pb_call_ranked(call, 0, PB_FLOAT, 3, 3));
    pb_tuple shape = shape_of(graph, x);
    pb_value labels = pb_call_indices(call, 1, TUPLE(shape.at[1], ANY_SIZE));
    pb_index longest = extent_of(graph, labels, 1);
    pb_value ends = times(graph, read_lengths(call, 3, shape.at[1], longest), 2);

    pb_index doubled = pb_index_times(graph->indices, longest, 2);
    pb_tuple states = TUPLE(shape.at[1], pb_index_plus(graph->indices, doubled, 1));
    pb_tuple at = coordinates(graph, states);
    pb_value state = positions(graph, states, 1);
    pb_value is_odd =
        cast(graph, indexed(graph, states, pb_index_mod(graph->indices, at.at[1], fixed(graph, 2))),
             PB_BOOL);
    pb_tuple halved = replaced(at, 1, pb_index_div(graph->indices, at.at[1], fixed(graph, 2)));
    pb_value classes = choose(graph, both(graph, is_odd, less(graph, state, ends)),
                              pb_padded_view(graph, labels, states, halved, 0),
                              number(graph, labels, (double)pb_call_size(call, "blank", 0)));
    pb_add_check(graph, pb_is_within(graph, classes, shape.at[2]), "a label is out of range");

    alignments all = {
        .emissions = pb_take_along(graph, x,
                                   pb_stretch(graph, classes, replaced(shape, 2, states.at[1])), 2),
        .may_skip = unequal(graph, classes, pb_neighbours(graph, classes, 1, -2, 0)),
        .lengths = read_lengths(call, 2, shape.at[1], shape.at[0]),
    };
    pb_value never = number(graph, x, -INFINITY);
    pb_value sums = choose(graph, is_zero(graph, state), number(graph, x, 0), never);
    pb_repeat(graph, shape.at[0], &sums, 1, extend_alignments, &all);

    pb_value before =
        pb_neighbours(graph, sums, 1, -1, pb_bits_from_real(type_of(graph, x), -INFINITY));
    pb_value finals[] = {pb_take_along(graph, sums, ends, 1),
                         pb_take_along(graph, before, ends, 1)};
    pb_value total = pb_pick(graph, pb_log_add_exp(graph, finals, 2), 1, fixed(graph, 0));
    return cast_like(graph, unary(graph, PB_NEG, total), call->inputs[0]);
}
