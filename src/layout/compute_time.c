/* Sorts values by when they can be computed, in one pass from inputs to outputs. */
#include "layout/layout.h"

#include <math.h>

enum {
    /* Up to this many operations, making a value from coordinates is no dearer than loading it. */
    MOST_GENERATING_NODES = 16,
    MOST_GENERATING_DIVISIONS = 1024, /* by a bound that is far above the truth for real masks */
    /* Preparing must not blow weights up: a result may be this many times what it is made from
     * (padding, the zeros of a transposed convolution), or else small. */
    MOST_GROWTH = 4,
    SMALL_TENSOR = 1 << 16,
    SMALL_CODES = 1 << 14, /* of quantised weights, which otherwise stay as narrow as they came */
};

static bool outgrows(const pb_graph *graph, const pb_node *node) {
    double sources = 0;
    for (int32_t i = 0; i < node->input_count; i++) {
        sources += pb_value_size(graph, pb_under_views(graph, node->inputs[i]));
    }
    double size = pb_typical_size(graph, &node->shape);
    return size > SMALL_TENSOR && size > MOST_GROWTH * sources;
}

/* Whether the node holds a large tensor's codes in more bits, or goes on with one that does. */
static bool is_expanded(const pb_graph *graph, const pb_node *node, const bool *expanded) {
    bool has_wide_input = false;
    bool unpacks = false;
    for (int32_t i = 0; i < node->input_count; i++) {
        const pb_node *input = pb_node_at(graph, node->inputs[i]);
        double bytes = pb_value_size(graph, pb_under_views(graph, node->inputs[i]));
        bool is_bytes = pb_type_is(input->type, PB_INTEGER) && pb_type_size(input->type) == 1;
        bool is_codes = is_bytes && bytes > SMALL_CODES;
        has_wide_input |= expanded[node->inputs[i]] || is_codes;
        unpacks |= is_codes &&
                   (expanded[node->inputs[i]] ||
                    (pb_node_is_map(node, PB_SHR) && pb_typical_size(graph, &node->shape) > bytes));
    }
    bool keeps_size =
        node->kind == PB_NODE_MAP || node->kind == PB_NODE_VIEW || node->kind == PB_NODE_CONCAT;
    return has_wide_input && keeps_size && (unpacks || pb_type_size(node->type) > 1);
}

pb_compute_time *pb_find_compute_times(const pb_graph *graph, const pb_target *target) {
    pb_compute_time *compute_times = PB_NEW(graph->arena, pb_compute_time, graph->nodes.count);
    int32_t *node_counts = PB_NEW(graph->arena, int32_t, graph->nodes.count);
    double *divisions = PB_NEW(graph->arena, double, graph->nodes.count);
    bool *is_fixed = PB_NEW(graph->arena, bool, graph->nodes.count); /* the same in every run */
    bool *expanded = PB_NEW(graph->arena, bool, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        bool is_scalar = node->kind == PB_NODE_LITERAL && pb_typical_size(graph, &node->shape) == 1;
        bool generated = is_scalar || node->kind == PB_NODE_INDEX || node->kind == PB_NODE_VIEW ||
                         (node->kind == PB_NODE_MAP && node->op != PB_COPY);
        bool is_data = node->kind == PB_NODE_LITERAL || node->kind == PB_NODE_WEIGHT;
        bool fixed = (is_data || pb_node_computes(node)) && !pb_node_has_symbols(graph, node);
        bool is_free = is_scalar || (node->kind == PB_NODE_VIEW && node->guard.count == 0);
        int32_t node_count = !is_free;
        for (int32_t i = 0; i < node->input_count; i++) {
            generated &= compute_times[node->inputs[i]] == PB_GENERATED;
            fixed &= is_fixed[node->inputs[i]];
            node_count += generated ? node_counts[node->inputs[i]] : 0;
            divisions[value] = fmax(divisions[value], divisions[node->inputs[i]]);
        }
        /* A view puts its own into each of its source's. */
        divisions[value] +=
            (divisions[value] + 1) * (double)pb_tuple_complexity(graph->indices, &node->subscripts);
        generated &= divisions[value] <= MOST_GENERATING_DIVISIONS;
        bool is_leaf = node->input_count == 0;
        expanded[value] = fixed && is_expanded(graph, node, expanded);
        if (generated && node_count <= MOST_GENERATING_NODES) {
            compute_times[value] = PB_GENERATED;
            node_counts[value] = node_count;
        } else if (fixed && !target->is_preparing && !expanded[value] &&
                   (is_leaf || node->kind == PB_NODE_VIEW || !outgrows(graph, node))) {
            compute_times[value] = PB_PREPARED;
        } else {
            compute_times[value] = PB_RUN_TIME;
        }
        is_fixed[value] = fixed && (compute_times[value] != PB_RUN_TIME || expanded[value]);
    }
    return compute_times;
}

bool pb_is_packable(const pb_graph *graph, const pb_compute_time *compute_times, pb_value operand) {
    const pb_node *node = pb_node_at(graph, operand);
    return compute_times[operand] == PB_PREPARED &&
           (node->kind != PB_NODE_VIEW || !outgrows(graph, node));
}
