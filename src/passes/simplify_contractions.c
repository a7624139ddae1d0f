/* Needs splats to be visible. Keeps results up to rounding.
 *
 * A contraction is fastest when its operands are plain views, so scalar factors under and over
 * those views move to its result, where they join the epilogue. And tiles pay only by reusing
 * elements, so a contraction that reuses none is better off as a product and a sum. */
#include <math.h>

#include "passes/contractions.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

/* The other operand of a product or quotient with a splat, whose factor joins `scale`. */
static pb_value multiplied_value(const pb_graph *graph, const pb_node *node, double *scale) {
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

/* The same, also where a 16-bit float is widened for it and rounded again, as PyTorch has it. */
static pb_value scaled_value(const pb_graph *graph, const pb_node *node, double *scale) {
    if (!pb_node_is_map(node, PB_CAST)) {
        return multiplied_value(graph, node, scale);
    }
    double factor = 1;
    const pb_node *product = pb_node_at(graph, node->inputs[0]);
    pb_value wide = product->type == PB_F32 && pb_type_widened(node->type) == PB_F32
                        ? multiplied_value(graph, product, &factor)
                        : PB_NONE;
    const pb_node *widening = wide ? pb_node_at(graph, wide) : NULL;
    if (!widening || !pb_node_is_map(widening, PB_CAST) ||
        pb_node_at(graph, widening->inputs[0])->type != node->type) {
        return PB_NONE;
    }
    *scale *= factor;
    return widening->inputs[0];
}

static bool is_linear_view(const pb_node *node) {
    return node->kind == PB_NODE_VIEW && node->fill == 0;
}

/* How many of each value's uses end in contractions, with only views and factors on the way. */
static int32_t *count_operand_uses(const pb_rewrite *rewrite) {
    int32_t *counts = PB_NEW(rewrite->to->arena, int32_t, rewrite->from->nodes.count);
    for (pb_value user = rewrite->from->nodes.count - 1; user > PB_NONE; user--) {
        const pb_node *node = pb_node_at(rewrite->from, user);
        bool passes_on = counts[user] == rewrite->use_counts[user] &&
                         (is_linear_view(node) || scaled_value(rewrite->from, node, &(double){1}));
        for (int32_t i = 0; rewrite->live[user] && i < node->input_count; i++) {
            counts[node->inputs[i]] += passes_on || node->kind == PB_NODE_CONTRACT;
        }
    }
    return counts;
}

static bool is_only_an_operand(pb_rewrite *rewrite, pb_value value) {
    if (!rewrite->entry_state) {
        rewrite->entry_state = count_operand_uses(rewrite);
    }
    return ((const int32_t *)rewrite->entry_state)[value] == rewrite->use_counts[value];
}

/* The operand in the new graph, without the factors that only contractions use. A constant keeps
 * its own: they cost nothing at run time. */
static pb_value without_factors(pb_rewrite *rewrite, pb_value operand, double *scale) {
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

/* Whether a tile would be mostly empty, while lanes could run along the batch. Sums in f32 have the
 * back ends' planar kernels for that. */
static bool has_narrow_groups(pb_graph *graph, const pb_node *node, contraction_sizes sizes) {
    const int64_t most_columns = 4;
    const int64_t fewest_groups = 8;
    return pb_type_widened(node->type) != PB_F32 &&
           pb_index_at(graph->indices, sizes.columns)->high <= most_columns &&
           pb_index_at(graph->indices, sizes.batch)->low >= fewest_groups;
}

static bool suits_product_and_sum(pb_graph *graph, const pb_node *node) {
    contraction_sizes sizes = sizes_of(graph, node);
    bool one_row = is_fixed_at(graph, sizes.rows, 1);
    bool one_column = is_fixed_at(graph, sizes.columns, 1);
    bool is_depthwise =
        !is_fixed_at(graph, sizes.batch, 1) &&
        (((one_column || has_narrow_groups(graph, node, sizes)) && is_windowed(graph, node, 0)) ||
         (one_row && is_windowed(graph, node, 1)));
    return node->shape.rank + node->contraction.sums <= PB_MAX_RANK &&
           (is_depthwise || (one_row && one_column) || is_fixed_at(graph, sizes.sums, 1));
}

static pb_value product_and_sum(pb_graph *graph, const pb_node *node) {
    int32_t first = node->contraction.batch + node->contraction.rows; /* of the sums */
    int32_t end = first + node->contraction.sums;
    /* Batch, rows, sums, columns: the columns come out innermost, as a contraction's do. */
    pb_tuple shape = joined(graph, shape_of(graph, node->inputs[0]), rest(node->shape, first));
    pb_tuple at = coordinates(graph, shape);
    pb_tuple element = spliced(graph, at, first, end, (pb_tuple){0});
    pb_value product = contraction_terms(graph, node, shape, element, part(at, first, end));
    pb_value sum = is_fixed_at(graph, sizes_of(graph, node).sums, 1)
                       ? reshape(graph, product, node->shape)
                       : pb_node_reduce(graph, PB_ADD, product, axes_between(first, end));
    return pb_node_narrow(graph, sum, node->type);
}

/* The 16-bit tensor that an operand only widens, viewed as the operand is; else none. */
static pb_value before_widening(pb_graph *graph, pb_value operand) {
    const pb_node *node = pb_node_at(graph, operand);
    if (is_linear_view(node)) {
        pb_value source = before_widening(graph, node->inputs[0]);
        return source ? pb_node_guarded_view(graph, source, &node->shape, &node->subscripts,
                                             node->guard, 0)
                      : PB_NONE;
    }
    bool widens = pb_node_is_map(node, PB_CAST) && node->type == PB_F32 &&
                  pb_type_widened(pb_node_at(graph, node->inputs[0])->type) == PB_F32;
    return widens ? node->inputs[0] : PB_NONE;
}

/* Products of 16-bit floats are exact in f32, so widening both operands first changes nothing.
 * Matrix units truncate their sums, though, which shows in f32 over more than an attention's head.
 */
static pb_value without_widening(pb_graph *graph, const pb_node *node) {
    const int64_t longest_sum = 256;
    if (node->kind != PB_NODE_CONTRACT ||
        pb_index_at(graph->indices, sizes_of(graph, node).sums)->high > longest_sum) {
        return PB_NONE;
    }
    pb_value a = before_widening(graph, node->inputs[0]);
    pb_value b = a ? before_widening(graph, node->inputs[1]) : PB_NONE;
    return b && pb_node_at(graph, a)->type == pb_node_at(graph, b)->type
               ? pb_node_contract(graph, a, b, node->contraction, node->type)
               : PB_NONE;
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
        return without_widening(graph, node);
    }
    /* The unscaled sum may not fit a 16-bit float. */
    pb_type wide = pb_type_widened(node->type);
    pb_value sum = pb_node_contract(graph, a, b, node->contraction, wide);
    pb_value narrower = without_widening(graph, pb_node_at(graph, sum));
    sum = narrower ? narrower : sum;
    pb_value factor = filled(graph, wide, node->shape, scale);
    return pb_node_narrow(graph, pb_node_map(graph, PB_MUL, sum, factor, PB_NONE), node->type);
}

pb_graph *pb_simplify_contractions(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, simplify, NULL);
}
