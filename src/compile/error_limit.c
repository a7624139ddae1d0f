#include "compile/error_limit.h"

#include <math.h>
#include <string.h>

#include "passes/quantized_matrix.h"

/* The 16-bit limits allow about forty roundings, which a deep network gathers. */
static const double f32_limit = 1e-4;
static const double f16_limit = 2e-2;
static const double bf16_limit = 1.5e-1;
static const double unquantized_limit = 5e-1; /* it tells only a ruined model from a rounded one */

/* For one product, and at most for any number. The errors of several add in squares. */
static const double byte_limit = 1.5e-2;
static const double split_limit = 6e-5;
static const double most_roundings = 10;

int32_t pb_count_rounded_products(pb_graph *graph) {
    int32_t count = 0;
    for (pb_value value = 1, end = graph->nodes.count; value < end; value++) {
        const pb_node *node = pb_node_at(graph, value);
        count += node->contraction.may_round_left &&
                 pb_find_dequantization(graph, node, &(pb_dequantization){0});
    }
    return count;
}

static bool is_asked_for(const pb_options *options, const char *format, const char *unless) {
    PB_EACH (setting, options->settings) {
        if ((strcmp(setting->key, "precision") == 0 || strcmp(setting->key, "target") == 0) &&
            strstr(setting->value, format) && !(unless && strstr(setting->value, unless))) {
            return true;
        }
    }
    return false;
}

bool pb_narrows_to_f16(const pb_options *options) {
    return is_asked_for(options, "f16", "bf16");
}

/* Weights and scales that are only stored in 16 bits cost nothing. */
static bool may_round(const pb_node *node) {
    return node->input_count > 0 && node->kind != PB_NODE_VIEW && node->kind != PB_NODE_CONCAT &&
           node->kind != PB_NODE_GATHER && !pb_node_is_map(node, PB_BITCAST) &&
           !pb_node_is_map(node, PB_NEG) && !pb_node_is_map(node, PB_COPY);
}

double pb_error_limit(pb_graph *graph, const pb_options *options,
                      const pb_format_info *activations) {
    if (pb_options_get(options, "quantize", NULL)) {
        return unquantized_limit;
    }
    bool rounds_to[PB_TYPE_END] = {[PB_BF16] = is_asked_for(options, "bf16", NULL),
                                   [PB_F16] = pb_narrows_to_f16(options) ||
                                              is_asked_for(options, "tf32", NULL)};
    int32_t products = 0;
    int32_t splits = 0;
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        rounds_to[node->type] |= may_round(node);
        products += node->kind == PB_NODE_CONTRACT;
        splits += node->contraction.may_split_left;
    }
    double limit = rounds_to[PB_BF16] ? bf16_limit : rounds_to[PB_F16] ? f16_limit : f32_limit;
    limit = fmax(limit, split_limit * fmin(sqrt(splits), most_roundings));

    /* Where both sides round, the least difference before that may become a whole step. */
    double each = activations && activations->class == PB_FLOAT
                      ? ldexp(1, -activations->fraction_bits - 1)
                      : byte_limit;
    double roundings = sqrt(activations ? products : pb_count_rounded_products(graph));
    return fmax(limit, each * fmin(roundings, most_roundings));
}
