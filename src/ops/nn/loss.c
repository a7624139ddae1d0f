/* Classification losses, over scores [N, classes, D...] and labels [N, D...]. */
#include "ops/call.h"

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
