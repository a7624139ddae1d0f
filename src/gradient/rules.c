/* One rule for each primitive. Each builds primitives, so gradients fuse, and have gradients too.
 */
#include "gradient/rules.h"

#include "ops/tensor.h"

pb_value pb_accumulate(pb_graph *graph, pb_value total, pb_value term) {
    return total ? add(graph, total, term) : term;
}

pb_value pb_or_zeros(pb_graph *graph, pb_value total, pb_value value) {
    return total ? total : filled(graph, type_of(graph, value), shape_of(graph, value), 0);
}

bool pb_is_differentiable(const pb_node *node) {
    bool is_flat = node->kind == PB_NODE_MAP && (node->op == PB_FLOOR || node->op == PB_CEIL ||
                                                 node->op == PB_ROUND || node->op == PB_BITCAST);
    return node->type && pb_type_is(node->type, PB_FLOAT) && !is_flat;
}

bool pb_is_linear(const pb_node *node) {
    bool is_plain = node->op == PB_COPY || node->op == PB_ADD;
    if (node->kind == PB_NODE_MAP) {
        return is_plain || node->op == PB_SUB || node->op == PB_NEG || node->op == PB_SELECT ||
               pb_scalar_converts(node->op);
    }
    return node->kind == PB_NODE_FOURIER ||
           (is_plain && node->kind >= PB_NODE_VIEW && node->kind <= PB_NODE_SCAN);
}

static pb_value through_concat(const pb_backward_step *step, int32_t input) {
    pb_graph *graph = step->graph;
    const pb_node *node = step->node;
    pb_index start = fixed(graph, 0);
    for (int32_t i = 0; i < input; i++) {
        start = pb_index_add(graph->indices, start, extent_of(graph, node->inputs[i], node->axis));
    }
    return pb_node_slice(graph, step->gradient, node->axis, start,
                         extent_of(graph, node->inputs[input], node->axis));
}

/* ---- Reductions and scatters, which both combine groups of elements ---- */

/* Something of the result's shape, at each element of an input. */
static pb_value spread(const pb_backward_step *step, int32_t input, pb_value value) {
    pb_graph *graph = step->graph;
    const pb_node *node = step->node;
    if (node->kind == PB_NODE_REDUCE) {
        return pb_place(graph, value, shape_of(graph, node->inputs[0]), ~node->axes);
    }
    return input == 0 ? value
                      : pb_node_gather(graph, value, node->inputs + 2, node->input_count - 2);
}

typedef pb_value measure(const pb_backward_step *step, int32_t input);

/* Combines a measure of each element over its group. */
static pb_value combined(const pb_backward_step *step, pb_scalar_op op, measure *of) {
    const pb_node *node = step->node;
    pb_value first = of(step, 0);
    return node->kind == PB_NODE_REDUCE ? reduce(step->graph, op, first, node->axes)
                                        : pb_node_scatter(step->graph, op, first, of(step, 1),
                                                          node->inputs + 2, node->input_count - 2);
}

static pb_value is_chosen(const pb_backward_step *step, int32_t input) {
    pb_value x = step->node->inputs[input];
    return equal(step->graph, x, spread(step, input, step->result));
}

static pb_value chosen_count(const pb_backward_step *step, int32_t input) {
    return cast(step->graph, is_chosen(step, input), pb_type_widened(step->node->type));
}

static pb_value zero_count(const pb_backward_step *step, int32_t input) {
    return cast(step->graph, is_zero(step->graph, step->node->inputs[input]), PB_I32);
}

static pb_value nonzero_factor(const pb_backward_step *step, int32_t input) {
    pb_graph *graph = step->graph;
    pb_value x = step->node->inputs[input];
    return choose(graph, is_zero(graph, x), number(graph, x, 1), x);
}

/* The product of the others is 0 if any of them is, and else needs no division by 0. */
static pb_value through_product(const pb_backward_step *step, int32_t input) {
    pb_graph *graph = step->graph;
    pb_value scaled = multiply(graph, step->gradient, combined(step, PB_MUL, nonzero_factor));
    pb_value zeros = spread(step, input, combined(step, PB_ADD, zero_count));
    return masked(graph, equal(graph, zeros, zero_count(step, input)),
                  divide(graph, spread(step, input, scaled), nonzero_factor(step, input)));
}

/* Of updates that replace one element, only the last counts. */
static pb_value through_replacement(const pb_backward_step *step, int32_t input) {
    pb_graph *graph = step->graph;
    const pb_value *places = step->node->inputs + 2;
    int32_t count = step->node->input_count - 2;
    if (input == 0) {
        return pb_node_scatter(graph, PB_COPY, step->gradient,
                               pb_or_zeros(graph, PB_NONE, step->node->inputs[1]), places, count);
    }
    pb_value gradient = spread(step, input, step->gradient);
    pb_tuple shape = shape_of(graph, places[0]);
    if (is_fixed_at(graph, volume(graph, shape), 1)) {
        return gradient;
    }
    pb_tuple at = coordinates(graph, shape);
    pb_value order = indexed(graph, shape, pb_flatten(graph->indices, &at, &shape));
    pb_value nobody = filled(graph, PB_I64, part(step->node->shape, 0, count), -1);
    pb_value last = pb_node_scatter(graph, PB_COPY, nobody, order, places, count);
    pb_value is_last = equal(graph, pb_node_gather(graph, last, places, count), order);
    return masked(graph,
                  pb_place(graph, is_last, shape_of(graph, gradient), axes_between(0, shape.rank)),
                  gradient);
}

static pb_value through_combination(const pb_backward_step *step, int32_t input) {
    pb_graph *graph = step->graph;
    switch (step->node->op) {
    case PB_COPY:
        return through_replacement(step, input);
    case PB_ADD:
        return spread(step, input, step->gradient);
    case PB_MUL:
        return through_product(step, input);
    default: { /* equal extremes share alike */
        pb_value share =
            divide(graph, widen(graph, step->gradient), combined(step, PB_ADD, chosen_count));
        share = pb_node_narrow(graph, share, step->node->type);
        return masked(graph, is_chosen(step, input), spread(step, input, share));
    }
    }
}

/* ---- Scans ---- */

static pb_value sums_to_the_end(pb_graph *graph, pb_value x, int32_t axis) {
    return pb_flip(graph, pb_node_scan(graph, PB_ADD, pb_flip(graph, x, axis), axis), axis);
}

/* Before the first 0, dividing is safe. At it, the later products are taken without it. */
static pb_value through_running_product(const pb_backward_step *step) {
    pb_graph *graph = step->graph;
    int32_t axis = step->node->axis;
    pb_value x = step->node->inputs[0];
    pb_value zeros = pb_node_scan(graph, PB_ADD, zero_count(step, 0), axis);
    pb_value is_first =
        both(graph, is_zero(graph, x), equal(graph, zeros, number(graph, zeros, 1)));
    pb_value without =
        pb_node_scan(graph, PB_MUL, choose(graph, is_first, number(graph, x, 1), x), axis);
    pb_value before = sums_to_the_end(graph, multiply(graph, step->gradient, step->result), axis);
    pb_value at_first = sums_to_the_end(graph, multiply(graph, step->gradient, without), axis);
    return choose(graph, is_zero(graph, zeros), divide(graph, before, x),
                  masked(graph, is_first, at_first));
}

static pb_value through_scan(const pb_backward_step *step) {
    pb_graph *graph = step->graph;
    const pb_node *node = step->node;
    if (node->op == PB_ADD) {
        return sums_to_the_end(graph, step->gradient, node->axis);
    }
    if (node->op == PB_MUL) {
        return through_running_product(step);
    }
    pb_value places[PB_MAX_RANK];
    for (int32_t axis = 0; axis < node->shape.rank; axis++) {
        places[axis] = positions(graph, node->shape, axis);
    }
    pb_value records =
        masked(graph, equal(graph, node->inputs[0], step->result), places[node->axis]);
    places[node->axis] = pb_node_scan(graph, PB_MAX, records, node->axis);
    return pb_node_scatter(graph, PB_ADD, pb_or_zeros(graph, PB_NONE, step->result), step->gradient,
                           places, node->shape.rank);
}

/* ---- Contractions ---- */

/* From [batch..., first..., second...] to [batch..., second..., first...]. */
static pb_value swapped(pb_graph *graph, pb_value x, int32_t batch, int32_t first, int32_t second) {
    int32_t order[PB_MAX_RANK];
    for (int32_t axis = 0; axis < batch + first + second; axis++) {
        order[axis] = axis < batch ? axis : axis < batch + second ? axis + first : axis - second;
    }
    return pb_node_transpose(graph, x, order);
}

/* Whether the right operand is a view of a tensor that runs along the sum, as most weights do. Its
 * gradient is then made that way round too. */
static bool is_stored_transposed(pb_graph *graph, const pb_node *contraction) {
    pb_contraction axes = contraction->contraction;
    const pb_node *right = pb_node_at(graph, contraction->inputs[1]);
    while (right->kind == PB_NODE_MAP) {
        right = pb_node_at(graph, right->inputs[0]);
    }
    int32_t rank = right->subscripts.rank;
    return rank > 0 &&
           !(pb_axes_used(graph->indices, &right->shape, &right->subscripts.at[rank - 1], 1) &
             axes_between(axes.batch + axes.sums, right->shape.rank));
}

static pb_value through_contraction(const pb_backward_step *step, int32_t input) {
    pb_graph *graph = step->graph;
    pb_contraction axes = step->node->contraction;
    pb_value other = step->node->inputs[!input];
    pb_type type = type_of(graph, other);
    pb_value gradient = pb_node_narrow(graph, step->gradient, type);
    if (input == 0) {
        return pb_node_contract(
            graph, gradient, swapped(graph, other, axes.batch, axes.sums, axes.columns),
            (pb_contraction){axes.batch, axes.rows, axes.sums, axes.columns}, type);
    }
    if (!is_stored_transposed(graph, step->node)) {
        return pb_node_contract(
            graph, swapped(graph, other, axes.batch, axes.rows, axes.sums), gradient,
            (pb_contraction){axes.batch, axes.sums, axes.columns, axes.rows}, type);
    }
    pb_value transposed = pb_node_contract(
        graph, swapped(graph, gradient, axes.batch, axes.rows, axes.columns), other,
        (pb_contraction){axes.batch, axes.columns, axes.sums, axes.rows}, type);
    return swapped(graph, transposed, axes.batch, axes.columns, axes.sums);
}

/* Sorted keys are a gather at the sort's positions. */
static pb_value through_sort(const pb_backward_step *step, pb_value total) {
    pb_graph *graph = step->graph;
    const pb_node *node = step->node;
    pb_value x = node->inputs[0];
    pb_value order = pb_node_sort_window(graph, x, node->axis, node->descending, node->expression,
                                         node->shape.at[node->axis]);
    const pb_node *gather = pb_node_at(graph, pb_take_along(graph, x, order, node->axis));
    return pb_node_scatter(graph, PB_ADD, pb_or_zeros(graph, total, x), step->gradient,
                           gather->inputs + 1, gather->input_count - 1);
}

pb_value pb_pull_back(const pb_backward_step *step, int32_t input, pb_value total) {
    pb_graph *graph = step->graph;
    const pb_node *node = step->node;
    switch (node->kind) {
    case PB_NODE_MAP:
        return pb_accumulate(graph, total, pb_pull_back_map(step, input));
    case PB_NODE_VIEW:
        return pb_pull_back_view(step, total);
    case PB_NODE_CONCAT:
        return pb_accumulate(graph, total, through_concat(step, input));
    case PB_NODE_GATHER:
        return pb_node_scatter(graph, PB_ADD, pb_or_zeros(graph, total, node->inputs[0]),
                               step->gradient, node->inputs + 1, node->input_count - 1);
    case PB_NODE_SCATTER:
    case PB_NODE_REDUCE:
        return pb_accumulate(graph, total, through_combination(step, input));
    case PB_NODE_SCAN:
        return pb_accumulate(graph, total, through_scan(step));
    case PB_NODE_FOURIER:
        return pb_pull_back_fourier(step, input, total);
    case PB_NODE_FACTOR:
        return pb_accumulate(graph, total, pb_pull_back_factor(step));
    case PB_NODE_SOLVE:
        return pb_accumulate(graph, total, pb_pull_back_solve(step, input));
    case PB_NODE_SORT:
        return through_sort(step, total);
    case PB_NODE_CONTRACT:
        return pb_accumulate(graph, total, through_contraction(step, input));
    default:
        pb_graph_fail(graph, PB_UNSUPPORTED,
                      "a kernel from source has no gradient; define the op by an expression, or "
                      "put stop_gradient before it");
    }
}
