/* Needs splats to be visible. Keeps results up to rounding.
 *
 * A contraction is fastest when its operands are plain views, so scalar factors under and over
 * those views move to its result, where they join the epilogue. And tiles pay only by reusing
 * elements, so a contraction that reuses none is better off as a product and a sum. */
#include <math.h>

#include "passes/passes.h"
#include "passes/rewrite.h"

/* The other operand of a product or quotient with a splat, whose factor joins `scale`. */
static pb_value scaled_value(const pb_graph *graph, const pb_node *node, double *scale) {
    bool scales = node->kind == PB_NODE_MAP && (node->op == PB_MUL || node->op == PB_DIV);
    for (int32_t side = node->op == PB_DIV; scales && side < 2; side++) {
        pb_bits bits;
        if (pb_node_is_splat(graph, node->inputs[side], &bits)) {
            double factor = pb_bits_to_real(node->type, bits);
            *scale *= node->op == PB_DIV ? 1 / factor : factor;
            return node->inputs[!side];
        }
    }
    return PB_NONE;
}

static bool is_linear_view(const pb_node *node) {
    return node->kind == PB_NODE_VIEW && node->fill == 0;
}

/* How many of each value's uses end in contractions, with only views and factors on the way. */
typedef struct operand_uses {
    const pb_graph_entry_point *entry; /* that they were counted for */
    int32_t *counts;
} operand_uses;

static bool is_only_an_operand(const pb_rewrite *rewrite, pb_value value) {
    operand_uses *uses = rewrite->state;
    if (uses->entry != rewrite->entry) {
        *uses = (operand_uses){rewrite->entry,
                               PB_NEW(rewrite->to->arena, int32_t, rewrite->from->nodes.count)};
        for (pb_value user = rewrite->from->nodes.count - 1; user > PB_NONE; user--) {
            const pb_node *node = pb_node_at(rewrite->from, user);
            bool passes_on =
                uses->counts[user] == rewrite->use_counts[user] &&
                (is_linear_view(node) || scaled_value(rewrite->from, node, &(double){1}));
            for (int32_t i = 0; rewrite->live[user] && i < node->input_count; i++) {
                uses->counts[node->inputs[i]] += passes_on || node->kind == PB_NODE_CONTRACT;
            }
        }
    }
    return uses->counts[value] == rewrite->use_counts[value];
}

/* The operand in the new graph, without the factors that only contractions use. A constant keeps
 * its own: they cost nothing at run time. */
static pb_value without_factors(const pb_rewrite *rewrite, pb_value operand, double *scale) {
    pb_value_vector views = {0};
    int32_t views_above = 0;
    pb_value core = operand;
    for (pb_value value = operand;
         value && !rewrite->is_constant[value] && is_only_an_operand(rewrite, value);) {
        const pb_node *node = pb_node_at(rewrite->from, value);
        if (is_linear_view(node)) {
            PB_PUSH(rewrite->to->arena, views, value);
            value = node->inputs[0];
        } else if ((value = scaled_value(rewrite->from, node, scale))) {
            core = value;
            views_above = views.count;
        }
    }
    pb_value result = rewrite->moved[core];
    for (int32_t i = views_above - 1; i >= 0; i--) {
        const pb_node *view = pb_node_at(rewrite->from, views.items[i]);
        result = pb_node_guarded_view(rewrite->to, result, &view->shape, &view->subscripts,
                                      view->guard, 0);
    }
    return result;
}

static uint32_t axis_run(int32_t first, int32_t count) {
    return ((1U << count) - 1) << first;
}

static bool holds_one_element(pb_graph *graph, pb_value value, int32_t first, int32_t count) {
    pb_tuple axes = pb_tuple_slice(&pb_node_at(graph, value)->shape, first, count);
    return pb_index_equals(graph->indices, pb_shape_size(graph->indices, &axes), 1);
}

/* Whether one subscript of a view mixes an axis of each set, as a sliding window's does. */
static bool is_windowed(pb_graph *graph, pb_value value, uint32_t free_axes, uint32_t summed_axes) {
    const pb_node *node = pb_node_at(graph, value);
    for (int32_t axis = 0; axis < node->subscripts.rank; axis++) {
        uint32_t used = pb_axes_used(graph->indices, &node->shape, &node->subscripts.at[axis], 1);
        if (used & free_axes && used & summed_axes) {
            return true;
        }
    }
    return false;
}

/* Whether a tile would be mostly empty, while lanes could run along the batch. */
static bool has_narrow_groups(pb_graph *graph, const pb_node *node) {
    const int64_t most_columns = 4;
    const int64_t fewest_groups = 8;
    pb_contraction axes = node->contraction;
    pb_tuple batch = pb_tuple_slice(&node->shape, 0, axes.batch);
    pb_tuple columns = pb_tuple_slice(&node->shape, axes.batch + axes.rows, axes.columns);
    return pb_index_at(graph->indices, pb_shape_size(graph->indices, &columns))->high <=
               most_columns &&
           pb_index_at(graph->indices, pb_shape_size(graph->indices, &batch))->low >= fewest_groups;
}

static bool suits_product_and_sum(pb_graph *graph, const pb_node *node) {
    pb_contraction axes = node->contraction;
    pb_value a = node->inputs[0];
    pb_value b = node->inputs[1];
    bool one_row = holds_one_element(graph, a, axes.batch, axes.rows);
    bool one_column = holds_one_element(graph, b, axes.batch + axes.sums, axes.columns);
    bool is_depthwise =
        !holds_one_element(graph, a, 0, axes.batch) &&
        (((one_column || has_narrow_groups(graph, node)) &&
          is_windowed(graph, a, axis_run(axes.batch, axes.rows),
                      axis_run(axes.batch + axes.rows, axes.sums))) ||
         (one_row && is_windowed(graph, b, axis_run(axes.batch + axes.sums, axes.columns),
                                 axis_run(axes.batch, axes.sums))));
    return node->shape.rank + axes.sums <= PB_MAX_RANK &&
           (is_depthwise || (one_row && one_column) ||
            holds_one_element(graph, b, axes.batch, axes.sums));
}

static pb_value product_and_sum(pb_graph *graph, const pb_node *node) {
    pb_index_pool *pool = graph->indices;
    pb_contraction axes = node->contraction;
    int32_t outer = axes.batch + axes.rows;
    pb_tuple widths = pb_tuple_slice(&node->shape, outer, axes.columns);
    /* Batch, rows, sums, columns: the columns come out innermost, as a contraction's do. */
    pb_tuple shape = pb_tuple_join(pool, &pb_node_at(graph, node->inputs[0])->shape, &widths);
    pb_tuple own = pb_shape_coordinates(pool, &shape);
    pb_tuple batch = pb_tuple_slice(&own, 0, axes.batch);
    pb_tuple sums_and_columns = pb_tuple_slice(&own, outer, axes.sums + axes.columns);
    pb_tuple subscripts[] = {pb_tuple_slice(&own, 0, outer + axes.sums),
                             pb_tuple_join(pool, &batch, &sums_and_columns)};
    pb_value factors[2];
    for (int32_t side = 0; side < 2; side++) {
        factors[side] =
            pb_node_cast(graph, pb_node_view(graph, node->inputs[side], &shape, &subscripts[side]),
                         pb_type_widened(node->type));
    }
    pb_value product = pb_node_map(graph, PB_MUL, factors[0], factors[1], PB_NONE);
    pb_value sum = holds_one_element(graph, product, outer, axes.sums)
                       ? pb_node_reshape(graph, product, &node->shape)
                       : pb_node_reduce(graph, PB_ADD, product, axis_run(outer, axes.sums));
    return pb_node_narrow(graph, sum, node->type);
}

static pb_value simplify(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    if (node->kind != PB_NODE_CONTRACT) {
        return PB_NONE;
    }
    if (suits_product_and_sum(graph, node)) {
        return product_and_sum(graph, node);
    }
    if (!pb_type_is(node->type, PB_FLOAT)) {
        return PB_NONE;
    }
    double scale = 1;
    pb_value a = without_factors(rewrite, pb_node_at(rewrite->from, original)->inputs[0], &scale);
    pb_value b = without_factors(rewrite, pb_node_at(rewrite->from, original)->inputs[1], &scale);
    /* An extreme factor is there to keep the products in range. */
    const double largest_factor = 0x1p16;
    bool is_modest = fabs(scale) <= largest_factor && fabs(scale) >= 1 / largest_factor;
    if ((a == node->inputs[0] && b == node->inputs[1]) || !is_modest) {
        return PB_NONE;
    }
    /* The unscaled sum may not fit a 16-bit float. */
    pb_type wide = pb_type_widened(node->type);
    pb_value sum = pb_node_contract(graph, a, b, node->contraction, wide);
    pb_value factor = pb_node_splat(graph, wide, &node->shape, pb_bits_from_real(wide, scale));
    return pb_node_narrow(graph, pb_node_map(graph, PB_MUL, sum, factor, PB_NONE), node->type);
}

pb_graph *pb_simplify_contractions(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, simplify, &(operand_uses){0});
}
