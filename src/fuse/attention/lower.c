/* An attention's terms: its operands and its score, and then the graph's own reductions and result,
 * from what the skeleton gives. softmax.h has the algebra. */
#include "fuse/lowering.h"

#include <math.h>

static pb_term combine(pb_term_pool *terms, pb_scalar_op op, pb_term a, pb_term b) {
    return pb_term_op(terms, op, a, b, PB_NO_TERM);
}

static pb_term scaled(pb_term_pool *terms, pb_term term, double factor) {
    return factor == 1 ? term : combine(terms, PB_MUL, term, pb_term_real(terms, PB_F32, factor));
}

/* `term`, or if a symbolic size leaves no keys, what `op` makes of nothing. */
static pb_term unless_empty(pb_lowering *lowering, pb_term term, pb_scalar_op op) {
    pb_term_pool *terms = &lowering->schedule->terms;
    pb_index last = pb_index_plus(terms->indices, lowering->group->space.inner.extents.at[0], -1);
    return pb_term_guard(terms, pb_guard_require(terms->indices, (pb_guard){0}, last), term,
                         pb_term_constant(terms, PB_F32, pb_scalar_identity(op, PB_F32)));
}

static void lower_operands(pb_lowering *lowering, const pb_attention *match, pb_plan *plan) {
    const pb_graph *graph = lowering->input->graph;
    pb_type type =
        pb_operand_type(graph, lowering->input->target, pb_node_at(graph, match->root), 0);
    for (int32_t i = 0; i < 2; i++) {
        plan->operands[i ^ match->keys_come_first].term =
            pb_lower_operand(lowering, match->product, i, type, &match->operand_points[i]).term;
    }
    plan->operands[2].term = pb_lower_operand(lowering, match->root, !match->values_come_first,
                                              type, &match->value_point)
                                 .term;
}

/* `total` is the skeleton's, and the operand is already lowered at the greatest score. */
static pb_term lower_reduction(pb_lowering *lowering, const pb_key_reduction *reduction,
                               pb_term total) {
    pb_term_pool *terms = &lowering->schedule->terms;
    pb_scalar_op op = pb_node_at(lowering->input->graph, reduction->value)->op;
    pb_element at = reduction->operand;
    pb_term result = pb_lower(lowering, at.value, &at.point);
    result =
        unless_empty(lowering, op == PB_ADD ? combine(terms, PB_MUL, result, total) : result, op);

    pb_index keys = lowering->group->space.inner.extents.at[0];
    for (int64_t sink = 0; sink < reduction->sinks; sink++) {
        at.point.at[reduction->axis] = sink < reduction->sinks_before
                                           ? pb_index_constant(terms->indices, sink)
                                           : pb_index_plus(terms->indices, keys, sink);
        result = combine(terms, op, result, pb_lower(lowering, at.value, &at.point));
    }
    return result;
}

/* The key with the greatest score is hidden only if that score is the mask's own number. */
static void lower_mask(pb_lowering *lowering, pb_element select, pb_term greatest) {
    pb_term_pool *terms = &lowering->schedule->terms;
    const pb_value *inputs = pb_node_at(lowering->input->graph, select.value)->inputs;
    bool hides_if_true = pb_node_is_splat(lowering->input->graph, inputs[1], &(pb_bits){0});
    pb_term filling = pb_lower(lowering, inputs[hides_if_true ? 1 : 2], &select.point);
    const double after_rounding = 1 - 0x1p-8; /* a cast to bf16 may leave so little of it */
    pb_term is_hidden = combine(terms, PB_LE, greatest, scaled(terms, filling, after_rounding));
    pb_lower_element_as(lowering, (pb_element){inputs[0], select.point},
                        hides_if_true ? is_hidden : combine(terms, PB_NOT, is_hidden, PB_NO_TERM));
}

/* From here on, what depends on the key is lowered for the key with the greatest score. Gives the
 * total. */
static pb_term move_to_greatest(pb_lowering *lowering, const pb_attention *match) {
    pb_term_pool *terms = &lowering->schedule->terms;

    /* A skeleton's total is NaN if a score is infinite, and its maximum may pass over NaN. */
    pb_term greatest = pb_term_given(terms, PB_F32, PB_GIVEN_GREATEST);
    pb_term is_infinite = combine(terms, PB_EQ, greatest, pb_term_real(terms, PB_F32, INFINITY));
    pb_term total = pb_term_op(terms, PB_SELECT, is_infinite, pb_term_real(terms, PB_F32, 1),
                               pb_term_given(terms, PB_F32, PB_GIVEN_TOTAL));
    greatest = pb_term_op(terms, PB_SELECT, combine(terms, PB_EQ, total, total), greatest, total);
    pb_lower_as(lowering, match->score.value, scaled(terms, greatest, 1 / match->rate));
    if (match->repeated_mask.value) {
        lower_mask(lowering, match->repeated_mask, greatest);
    }

    /* Both lists are in the graph's order, and each step needs only earlier ones. */
    int32_t cast = 0;
    for (int32_t i = 0; i <= match->reductions.count; i++) {
        pb_value next = i < match->reductions.count ? match->reductions.items[i].value : INT32_MAX;
        for (; cast < match->dropped_casts.count && match->dropped_casts.items[cast].value < next;
             cast++) {
            pb_element at = match->dropped_casts.items[cast];
            pb_value source = pb_node_at(lowering->input->graph, at.value)->inputs[0];
            pb_lower_as(lowering, at.value, pb_lower(lowering, source, &at.point));
        }
        if (i < match->reductions.count) {
            pb_lower_as(lowering, next,
                        lower_reduction(lowering, &match->reductions.items[i], total));
        }
    }
    return total;
}

void pb_lower_attention(pb_lowering *lowering, pb_plan *plan) {
    pb_term_pool *terms = &lowering->schedule->terms;
    const pb_attention *match = lowering->group->attention;
    plan->kind = PB_PLAN_ATTENTION;
    plan->accumulator = PB_F32;
    plan->zeroed_rows = match->zeroed_rows;
    pb_lower_as_given(lowering, match->product, 0);
    lower_operands(lowering, match, plan);
    plan->score = pb_lower(lowering, match->score.value, &match->score.point);
    pb_find_masks(terms, plan);
    plan->score = scaled(terms, plan->score, match->rate);
    plan->visible_score = scaled(terms, plan->visible_score, match->rate);

    pb_term total = move_to_greatest(lowering, match);
    pb_term result = pb_term_given(terms, PB_F32, 1);
    if (!match->is_softmax) {
        /* Beside a sink, a row that sees no key has weights of 0, and a softmax of NaN. */
        pb_term weight = pb_lower(lowering, match->weight.value, &match->weight.point);
        pb_term zero = pb_term_real(terms, PB_F32, 0);
        result = combine(terms, PB_MUL, result, combine(terms, PB_MUL, weight, total));
        result = pb_term_op(terms, PB_SELECT, combine(terms, PB_EQ, weight, zero), zero, result);
    }
    pb_lower_as(lowering, match->root, unless_empty(lowering, result, PB_ADD));
}
