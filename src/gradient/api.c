/* The public calls for gradients and training. */
#include <string.h>

#include "gradient/optimizers.h"
#include "gradient/sweep.h"
#include "ops/call.h"

typedef struct request {
    pb_graph *graph;
    pb_value result;
    const pb_value *sources;
    size_t count;
    const pb_value *room; /* the caller's, for the gradients */
    pb_value rate;
    const pb_options *options;
    pb_value *made;
} request;

static void require_float(pb_graph *graph, pb_value value, const char *what) {
    pb_require_value(graph, value, what);
    PB_REQUIRE(graph, pb_type_is(type_of(graph, value), PB_FLOAT), "%s must be a float, but is %s",
               what, pb_value_format(graph, value));
}

/* Equal nodes are one, and views are composed, so only a leaf has uses that are surely its own. */
static pb_value_vector read_sources(const request *asked, const char *call) {
    pb_graph *graph = asked->graph;
    graph->origin = graph->label ? graph->label : call;
    require_float(graph, asked->result, "what is differentiated");
    PB_REQUIRE(graph, asked->count < INT32_MAX && (asked->sources || asked->count == 0),
               "the list of %zu values is NULL or too long", asked->count);
    pb_value_vector sources = {0};
    for (size_t i = 0; i < asked->count; i++) {
        const char *what = pb_format(graph->arena, "value %zu of the list", i);
        require_float(graph, asked->sources[i], what);
        const pb_node *node = pb_node_at(graph, asked->sources[i]);
        PB_REQUIRE(graph, node->input_count == 0 && node->kind != PB_NODE_LITERAL,
                   "%s must be an input, a weight, a variable or what a loop carries, but is a %s; "
                   "for the gradient of a computed value, add a weight of zeros to it",
                   what, pb_node_kind_name(node->kind));
        PB_PUSH(graph->arena, sources, asked->sources[i]);
    }
    return sources;
}

static pb_value *gradients_of(pb_graph *graph, pb_value result, pb_value_vector sources) {
    pb_value *gradients = PB_NEW(graph->arena, pb_value, sources.count);
    pb_differentiate(graph, result, sources.items, gradients, sources.count);
    return gradients;
}

static void add_gradients(void *data) {
    request *asked = data;
    pb_value_vector sources = read_sources(asked, "pb_gradients");
    PB_REQUIRE(asked->graph, asked->room || asked->count == 0, "`gradients` is NULL");
    asked->made = gradients_of(asked->graph, asked->result, sources);
}

void pb_gradients(pb_graph *graph, pb_value result, const pb_value *sources, pb_value *gradients,
                  size_t count) {
    request asked = {graph, result, sources, count, gradients};
    bool is_done = pb_graph_attempt(graph, add_gradients, &asked);
    for (size_t i = 0; gradients && count < INT32_MAX && i < count; i++) {
        gradients[i] = is_done ? asked.made[i] : PB_NONE;
    }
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

static void add_descent(void *data) {
    request *asked = data;
    pb_graph *graph = asked->graph;
    pb_value_vector variables = read_sources(asked, "pb_minimize");
    pb_raise_if(graph->arena, pb_options_verify(asked->options, PB_FOR_MINIMIZE));
    PB_REQUIRE(graph, graph->block == 0, "this cannot be called in the body of an if or a loop");
    require_float(graph, asked->rate, "the rate");
    PB_REQUIRE(graph, is_fixed_at(graph, size_of(graph, asked->rate), 1),
               "the rate must be one number, but is %s", pb_value_format(graph, asked->rate));
    PB_EACH (variable, variables) {
        const pb_node *node = pb_node_at(graph, *variable);
        PB_REQUIRE(graph, node->kind == PB_NODE_VARIABLE,
                   "only variables can be learned, and '%s' is declared as %s", node->name,
                   node->kind == PB_NODE_INPUT ? "an input" : "a weight");
    }
    variables = variables.count > 0 ? variables : variables_behind(graph, asked->result);
    pb_descend(graph, variables, gradients_of(graph, asked->result, variables),
               reshape(graph, asked->rate, (pb_tuple){0}), asked->options);
}

void pb_minimize(pb_graph *graph, pb_value loss, pb_value rate, const pb_value *variables,
                 size_t count, const pb_options *options) {
    pb_graph_attempt(graph, add_descent,
                     &(request){graph, loss, variables, count, .rate = rate, .options = options});
}

pb_value pb_find_variable(const pb_graph *graph, const char *name) {
    for (int32_t i = 0; graph && name && i < graph->variables.count; i++) {
        if (strcmp(pb_node_at(graph, graph->variables.items[i])->name, name) == 0) {
            return graph->variables.items[i];
        }
    }
    return PB_NONE;
}
