/* An activation such as gelu is several maps of one tensor. Map by map, its gradient would read
 * most of their values, and each would have to be stored until the backward pass. Its slope needs
 * no gradient, so that is computed with the forward pass, and is the only one stored.
 *
 * For the same reason a softmax has a rule of its own, which reads only its result. */
#include <string.h>

#include "gradient/rules.h"
#include "gradient/sweep.h"
#include "ops/tensor.h"

enum {
    LONGEST_FORMULA = 32,
    FEWEST_CURVED_MAPS = 2, /* with fewer, the rules read only one value anyway */
};

/* ---- Functions of one tensor ---- */

typedef struct formula {
    pb_value maps[LONGEST_FORMULA]; /* from the last */
    int32_t count;
    int32_t curved_count;
    pb_value argument;
} formula;

/* A map whose other operands are single numbers. */
static bool is_formula_map(const pb_sweep *sweep, pb_value value) {
    const pb_node *node = pb_node_at(sweep->graph, value);
    bool fits = node->kind == PB_NODE_MAP && !pb_scalar_converts(node->op);
    for (int32_t i = node->op == PB_SELECT; fits && i < node->input_count; i++) {
        fits = sweep->is_active[node->inputs[i]] ||
               pb_varying_axes(sweep->graph, node->inputs[i]) == 0;
    }
    return fits;
}

static bool is_curved(const pb_sweep *sweep, const pb_node *node) {
    return !pb_is_linear(node) && (node->op != PB_MUL || (sweep->is_active[node->inputs[0]] &&
                                                          sweep->is_active[node->inputs[1]]));
}

/* Goes back from a value, always from the latest of those that are still open. Wherever only one is
 * open, all paths meet. The formula goes to the last such place that gains a curved map. */
static formula find_formula(const pb_sweep *sweep, pb_value value) {
    const pb_graph *graph = sweep->graph;
    pb_value open[PB_MAX_OPERANDS * LONGEST_FORMULA] = {value};
    int32_t open_count = 1;
    formula walked = {0};
    formula best = {0};
    while (open_count > 0 && walked.count < LONGEST_FORMULA) {
        pb_value latest = open[--open_count];
        const pb_node *node = pb_node_at(graph, latest);
        if (!is_formula_map(sweep, latest) || node->block != pb_node_at(graph, value)->block) {
            break;
        }
        walked.maps[walked.count++] = latest;
        walked.curved_count += is_curved(sweep, node);
        for (int32_t i = 0; i < node->input_count; i++) {
            int32_t place = 0;
            while (place < open_count && open[place] < node->inputs[i]) {
                place++;
            }
            if (sweep->is_active[node->inputs[i]] &&
                (place == open_count || open[place] != node->inputs[i])) {
                memmove(open + place + 1, open + place,
                        (size_t)(open_count++ - place) * sizeof *open);
                open[place] = node->inputs[i];
            }
        }
        walked.argument = open[0];
        best = open_count == 1 && walked.curved_count > best.curved_count ? walked : best;
    }
    return best;
}

bool pb_sweep_formula(pb_sweep *sweep, pb_value value) {
    pb_graph *graph = sweep->graph;
    formula found = find_formula(sweep, value);
    if (found.curved_count < FEWEST_CURVED_MAPS) {
        return false;
    }
    /* The ordinary rules give the slope, from a gradient of 1 and nothing else. */
    pb_value *gradients = sweep->gradients;
    pb_value before[LONGEST_FORMULA] = {0};
    for (int32_t i = 0; i < found.count; i++) {
        before[i] = gradients[found.maps[i]];
        gradients[found.maps[i]] = PB_NONE;
    }
    pb_value total = gradients[found.argument];
    gradients[found.argument] = PB_NONE;
    gradients[value] = filled(graph, type_of(graph, before[0]), shape_of(graph, before[0]), 1);
    for (int32_t i = 0; i < found.count; i++) {
        pb_sweep_primitive(sweep, found.maps[i]);
        gradients[found.maps[i]] = before[i];
    }
    pb_value term =
        pb_unless_unused(graph, before[0], multiply(graph, before[0], gradients[found.argument]));
    gradients[found.argument] = pb_accumulate(graph, total, term);
    return true;
}

/* ---- Softmax ---- */

/* The axes that `total` sums `terms` along, if it is that sum broadcast back; else 0. */
static uint32_t axes_summed(pb_graph *graph, pb_value total, pb_value terms) {
    const pb_node *spread = pb_node_at(graph, total);
    const pb_node *sum =
        spread->kind == PB_NODE_VIEW ? pb_node_at(graph, spread->inputs[0]) : spread;
    if (sum->kind != PB_NODE_REDUCE || sum->op != PB_ADD || sum->inputs[0] != terms ||
        spread->guard.count > 0) {
        return 0;
    }
    pb_tuple kept = pb_entries_at(graph, coordinates(graph, spread->shape), ~sum->axes);
    return pb_tuple_equal(&kept, &spread->subscripts) ? sum->axes : 0;
}

bool pb_sweep_softmax(pb_sweep *sweep, pb_value value) {
    pb_graph *graph = sweep->graph;
    const pb_node *quotient = pb_node_at(graph, value);
    const pb_node *terms =
        pb_node_is_map(quotient, PB_DIV) ? pb_node_at(graph, quotient->inputs[0]) : quotient;
    uint32_t axes =
        terms != quotient && pb_node_is_map(terms, PB_EXP) && terms->block == quotient->block
            ? axes_summed(graph, quotient->inputs[1], quotient->inputs[0])
            : 0;
    if (axes == 0) {
        return false;
    }
    pb_value y = sweep->moved[value];
    pb_value gradient = sweep->gradients[value];
    pb_value mean = reduce_across(graph, PB_ADD, multiply(graph, gradient, y), axes);
    pb_value term = multiply(graph, subtract(graph, gradient, mean), y);
    /* A row that is wholly masked is NaN, which a select may have kept out of the result. */
    pb_value is_unused = both(graph, is_nan(graph, term), is_zero(graph, gradient));
    pb_sweep_add(sweep, terms->inputs[0], choose(graph, is_unused, gradient, term));
    return true;
}
