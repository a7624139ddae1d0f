/* The public calls for gradients and training. */
#include <string.h>

#include "gradient/optimizers.h"
#include "gradient/sweep.h"
#include "ops/call.h"

static void require_float(pb_graph *graph, pb_value value, const char *what) {
    pb_require_value(graph, value, what);
    PB_REQUIRE(graph, pb_type_is(type_of(graph, value), PB_FLOAT), "%s must be a float, but is %s",
               what, pb_value_format(graph, value));
}

/* Equal nodes are one, and views are composed, so only a leaf has uses that are surely its own.
 * What stop_gradient gives is as good, since no gradient goes through it. */
static pb_value_vector read_sources(pb_graph *graph, pb_value result, const pb_value *given,
                                    size_t count) {
    require_float(graph, result, "what is differentiated");
    PB_REQUIRE(graph, count < INT32_MAX && (given || count == 0),
               "the list of %zu values is NULL or too long", count);
    pb_value_vector sources = {0};
    for (size_t i = 0; i < count; i++) {
        const char *what = pb_format(graph->arena, "value %zu of the list", i);
        require_float(graph, given[i], what);
        const pb_node *node = pb_node_at(graph, given[i]);
        bool is_leaf = node->input_count == 0 && node->kind != PB_NODE_LITERAL;
        PB_REQUIRE(graph, is_leaf || pb_node_is_map(node, PB_BITCAST),
                   "%s must be an input, a weight, a variable or what a loop carries, but is a %s; "
                   "for the gradient of a computed value, use what stop_gradient gives for it",
                   what, pb_node_kind_name(node->kind));
        PB_PUSH(graph->arena, sources, given[i]);
    }
    return sources;
}

void pb_gradients(pb_graph *graph, pb_value result, const pb_value *sources, pb_value *gradients,
                  size_t count) {
    PB_CATCH_IN_GRAPH(graph) {
        pb_hand_over(gradients, count, NULL);
        return;
    }
    pb_value_vector leaves = read_sources(graph, result, sources, count);
    PB_REQUIRE(graph, gradients || count == 0, "`gradients` is NULL");
    pb_hand_over(gradients, count, pb_differentiate(graph, result, leaves));
}

static pb_value_vector variables_behind(pb_graph *graph, pb_value loss) {
    const bool *is_reached = pb_reached_by_gradient(graph, loss);
    pb_value_vector variables = {0};
    PB_EACH (variable, graph->variables) {
        if (is_reached[*variable] && pb_type_is(type_of(graph, *variable), PB_FLOAT)) {
            PB_PUSH(graph->arena, variables, *variable);
        }
    }
    PB_REQUIRE(graph, variables.count > 0,
               "the loss depends on no variable; declare with pb_variable what is to be learned, "
               "or import it with the option 'trainable'");
    return variables;
}

void pb_minimize(pb_graph *graph, pb_value loss, pb_value rate, const pb_value *variables,
                 size_t count, const pb_options *options) {
    PB_CATCH_IN_GRAPH(graph) {
        return;
    }
    pb_value_vector learned = read_sources(graph, loss, variables, count);
    pb_raise_if(graph->arena, pb_options_verify(options, PB_FOR_MINIMIZE));
    pb_require_top_level(graph);
    require_float(graph, rate, "the rate");
    PB_REQUIRE(graph, is_fixed_at(graph, size_of(graph, rate), 1),
               "the rate must be one number, but is %s", pb_value_format(graph, rate));
    PB_EACH (variable, learned) {
        const pb_node *node = pb_node_at(graph, *variable);
        PB_REQUIRE(graph, node->kind == PB_NODE_VARIABLE,
                   "only variables can be learned, and '%s' is declared as %s", node->name,
                   node->kind == PB_NODE_INPUT ? "an input" : "a weight");
    }
    learned = learned.count > 0 ? learned : variables_behind(graph, loss);
    pb_descend(graph, learned, pb_differentiate(graph, loss, learned),
               reshape(graph, rate, (pb_tuple){0}), options);
}

pb_value pb_find_variable(const pb_graph *graph, const char *name) {
    for (int32_t i = 0; graph && name && i < graph->variables.count; i++) {
        if (strcmp(pb_node_at(graph, graph->variables.items[i])->name, name) == 0) {
            return graph->variables.items[i];
        }
    }
    return PB_NONE;
}
