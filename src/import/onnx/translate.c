/* Walks a graph's nodes in order, keeping a scope that maps ONNX's names to values.
 *
 * A subgraph's scope sees the scopes around it. A local function is inlined: its scope sees nothing
 * but its arguments and its attributes. An initializer is decoded when it is first used.
 *
 * A rank may depend on the run: a Squeeze without axes drops a symbolic size where that is 1, and
 * an If's branches may differ. The rest of the graph is then translated for both cases. If that
 * graph is a branch or a function, and its outputs still differ, the node that holds it is
 * translated again, this time with what follows that node. */
#include <string.h>

#include "import/onnx/importer.h"

/* Functions that call functions, and unrolled loops, can make a small file stand for a graph of any
 * size. The largest real models have some tens of thousands of nodes. */
enum {
    MAX_TRANSLATED_NODES = 1 << 20,
    MOST_RANK_FORKS = 4, /* within one another. Each may double what follows it */
};

typedef struct binding {
    pb_onnx_value value;
    const pb_onnx_tensor *initializer; /* if set, it gives the value */
} binding;

struct pb_onnx_scope {
    pb_onnx_importer *importer;
    const pb_onnx_scope *enclosing;
    int32_t depth;
    int64_t opset;
    const char *caller; /* the origin of the function call that this is part of, or NULL */
    pb_onnx_attribute_vector arguments, defaults; /* that function's attributes */
    pb_onnx_ending ending;
    struct {
        pb_map positions;
        PB_VECTOR(binding) bindings;
    } names;
};

/* The nodes of a graph from `first` on. */
struct pb_onnx_remainder {
    const pb_onnx_scope *scope;
    const pb_onnx_graph *body;
    int32_t first;
};

/* ---- Scopes ---- */

static pb_onnx_scope scope_within(const pb_onnx_scope *enclosing) {
    pb_onnx_scope scope = *enclosing;
    scope.enclosing = enclosing;
    scope.depth++;
    memset(&scope.names, 0, sizeof scope.names);
    return scope;
}

static void bind(pb_onnx_scope *scope, const char *name, binding bound) {
    pb_arena *arena = scope->importer->arena;
    pb_map_set(arena, &scope->names.positions, name, strlen(name), scope->names.bindings.count);
    PB_PUSH(arena, scope->names.bindings, bound);
}

static const binding *find_binding(const pb_onnx_scope *scope, const char *name) {
    int64_t position = pb_map_get(&scope->names.positions, name, strlen(name), -1);
    return position < 0 ? NULL : &scope->names.bindings.items[position];
}

static pb_onnx_value look_up(const pb_onnx_scope *scope, const char *name, const char *reader) {
    if (!name[0]) {
        return pb_onnx_value_of(PB_NONE);
    }
    for (const pb_onnx_scope *outer = scope; outer; outer = outer->enclosing) {
        const binding *bound = find_binding(outer, name);
        if (bound && bound->initializer) {
            return pb_onnx_value_of(
                pb_onnx_add_initializer(scope->importer, bound->initializer, reader));
        }
        if (bound) {
            return bound->value;
        }
    }
    pb_graph_fail(scope->importer->graph, PB_INVALID,
                  "'%s' is not an input, an initializer or the output of a node", name);
}

/* An attribute that refers to one which the function's caller left out is itself left out. */
static pb_onnx_attribute_vector resolve_attributes(const pb_onnx_scope *scope,
                                                   const pb_onnx_node *node) {
    pb_onnx_attribute_vector resolved = {0};
    PB_EACH (attribute, node->attributes) {
        const pb_onnx_attribute *source = attribute;
        if (attribute->reference[0]) {
            source = pb_onnx_attribute_find(scope->arguments, attribute->reference);
            source =
                source ? source : pb_onnx_attribute_find(scope->defaults, attribute->reference);
        }
        if (source) {
            PB_PUSH(scope->importer->arena, resolved, *source);
            resolved.items[resolved.count - 1].name = attribute->name;
        }
    }
    return resolved;
}

/* ---- The walk ---- */

static const pb_onnx_value *translate_graph(pb_onnx_scope *scope, const pb_onnx_graph *body,
                                            const pb_onnx_value *inputs);

/* The scope of a branch or a function, which ends as the call says. */
static pb_onnx_scope scope_inside(const pb_onnx_call *call, const pb_onnx_graph *body) {
    pb_onnx_scope scope = scope_within(call->scope);
    scope.ending = call->ending;
    scope.ending.graph = call->ending.remainder ? call->ending.graph : body;
    return scope;
}

static void inline_function(const pb_onnx_call *call, const pb_onnx_function *function) {
    const pb_onnx_graph *body = &function->body;
    int32_t output_count = call->node->outputs.count;
    PB_REQUIRE(call->graph,
               call->input_count <= body->inputs.count && output_count <= body->outputs.count,
               "the function %s has %d inputs and %d outputs, but is called with %d and %d",
               call->node->op_type, body->inputs.count, body->outputs.count, call->input_count,
               output_count);
    pb_onnx_value *inputs = PB_NEW(call->graph->arena, pb_onnx_value, body->inputs.count);
    memcpy(inputs, call->inputs, (size_t)call->input_count * sizeof *inputs);
    pb_onnx_scope scope = scope_inside(call, body);
    scope.enclosing = NULL;
    scope.opset = function->opset ? function->opset : call->opset;
    scope.caller = call->graph->origin;
    scope.arguments = call->attributes;
    scope.defaults = function->defaults;
    const pb_onnx_value *outputs = translate_graph(&scope, body, inputs);
    memcpy(call->outputs, outputs, (size_t)call->output_count * sizeof *outputs);
}

static bool may_fork(const pb_onnx_scope *scope) {
    return scope->ending.fork_count < MOST_RANK_FORKS;
}

static pb_onnx_call prepare_call(const pb_onnx_scope *scope, const pb_onnx_node *node) {
    pb_onnx_importer *importer = scope->importer;
    pb_onnx_value *inputs = PB_NEW(importer->arena, pb_onnx_value, node->inputs.count);
    for (int32_t i = 0; i < node->inputs.count; i++) {
        inputs[i] = look_up(scope, node->inputs.items[i], node->op_type);
    }
    return (pb_onnx_call){
        .importer = importer,
        .graph = importer->graph,
        .scope = scope,
        .node = node,
        .opset = scope->opset,
        .attributes = resolve_attributes(scope, node),
        .inputs = inputs,
        .input_count = node->inputs.count,
        .outputs = PB_NEW(importer->arena, pb_onnx_value, node->outputs.count),
        .output_count = node->outputs.count,
        .ending = {.fork_count = scope->ending.fork_count, .may_be_unsettled = may_fork(scope)}};
}

static void apply(const pb_onnx_call *call) {
    pb_onnx_importer *importer = call->importer;
    const pb_onnx_rule *rule = pb_onnx_find_rule(importer->graph, call->node, call->opset);
    if (rule) {
        pb_onnx_apply_rule(call, rule);
    } else {
        const pb_onnx_function *function =
            pb_onnx_function_find(importer->arena, importer->model, call->node);
        PB_ASSERT(importer->arena, function);
        inline_function(call, function);
    }
}

static void bind_outputs(pb_onnx_scope *scope, const pb_onnx_node *node,
                         const pb_onnx_value *outputs) {
    for (int32_t i = 0; i < node->outputs.count; i++) {
        bind(scope, node->outputs.items[i], (binding){.value = outputs[i]});
    }
}

static const pb_onnx_value *translate_nodes(pb_onnx_scope *scope, const pb_onnx_graph *body,
                                            int32_t first);

/* ---- Ranks that depend on the run ---- */

/* If the call is a Squeeze without axes, this fixes the sizes of its input that are known to be 1,
 * and gives one that may or may not be. Past the most forks, the op checks such sizes. */
static pb_index open_size(const pb_onnx_scope *scope, pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    const pb_onnx_attribute *listed = pb_onnx_attribute_find(call->attributes, "axes");
    pb_value axes = pb_onnx_input(call, 1).tensor;
    if (call->node->domain[0] || strcmp(call->node->op_type, "Squeeze") != 0 ||
        (listed && listed->integers.count > 0) || (axes && !is_empty(graph, axes))) {
        return PB_NO_INDEX;
    }
    pb_value x = pb_onnx_tensor_input(call, 0);
    pb_tuple shape = shape_of(graph, x);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (pb_is_assumed_equal(graph, shape.at[axis], fixed(graph, 1))) {
            shape.at[axis] = fixed(graph, 1);
        } else if (may_fork(scope) &&
                   !pb_is_assumed(graph, pb_differs_from_one(graph, shape.at[axis]))) {
            return shape.at[axis];
        }
    }
    pb_onnx_value *inputs =
        pb_duplicate(graph->arena, call->inputs, (size_t)call->input_count, sizeof *inputs);
    inputs[0].tensor = pb_node_conform(graph, x, &shape);
    call->inputs = inputs;
    return PB_NO_INDEX;
}

/* Nodes that wait to know whether `size` is 1. */
typedef struct size_fork {
    pb_onnx_remainder waiting;
    pb_index size;
} size_fork;

static const pb_onnx_value *translate_case(const void *data, int32_t side) {
    const size_fork *fork = data;
    pb_onnx_scope scope = scope_within(fork->waiting.scope);
    pb_graph *graph = scope.importer->graph;
    scope.ending.fork_count++;
    PB_REQUIRE(graph,
               side == 0 ? pb_assume_equal(graph, fork->size, fixed(graph, 1))
                         : pb_assume(graph, pb_differs_from_one(graph, fork->size),
                                     "the run is in the wrong branch"),
               "no run has that size");
    return translate_nodes(&scope, fork->waiting.body, fork->waiting.first);
}

static const pb_onnx_value *fork_on_size(const size_fork *fork) {
    const pb_onnx_ending *ending = &fork->waiting.scope->ending;
    pb_graph *graph = fork->waiting.scope->importer->graph;
    pb_value size = pb_size_value(graph, fork->size, PB_I64);
    const char *name = index_text(graph, fork->size);
    return pb_onnx_take_fork(&(pb_onnx_fork){
        graph,
        equal(graph, size, number(graph, size, 1)),
        ending->graph->outputs.count,
        translate_case,
        fork,
        {pb_format(graph->arena, "%s is 1, so Squeeze drops that axis, and what follows cannot run",
                   name),
         pb_format(graph->arena,
                   "%s is not 1, so Squeeze keeps that axis, and what follows cannot run", name)},
        .usual_side = 1,
        ending->may_be_unsettled,
        ending->graph});
}

/* Translates a call again, with each of its graphs going on into the nodes after it. */
static const pb_onnx_value *apply_to_the_end(pb_onnx_call call, const pb_onnx_remainder *after) {
    call.ending = after->scope->ending;
    call.ending.remainder = after;
    call.output_count = call.ending.graph->outputs.count;
    call.outputs = PB_NEW(call.graph->arena, pb_onnx_value, call.output_count);
    apply(&call);
    return call.outputs;
}

/* Goes on after the node whose branch or function `inner` was. */
static const pb_onnx_value *resume(const pb_onnx_scope *inner, const pb_onnx_value *outputs) {
    const pb_onnx_remainder *after = inner->ending.remainder;
    pb_onnx_scope scope = scope_within(after->scope);
    scope.ending.fork_count = inner->ending.fork_count;
    bind_outputs(&scope, &after->body->nodes.items[after->first - 1], outputs);
    return translate_nodes(&scope, after->body, after->first);
}

/* ---- Nodes and graphs ---- */

/* NULL, unless the node had to be translated with all that follows it: then those outputs. */
static const pb_onnx_value *translate_node(pb_onnx_scope *scope, const pb_onnx_graph *body,
                                           int32_t position) {
    pb_onnx_importer *importer = scope->importer;
    const pb_onnx_node *node = &body->nodes.items[position];
    const char *origin = pb_onnx_node_origin(importer->arena, node);
    importer->graph->origin =
        scope->caller ? pb_format(importer->arena, "%s/%s", scope->caller, origin) : origin;
    if (++importer->translated_nodes > MAX_TRANSLATED_NODES) {
        pb_graph_fail(importer->graph, PB_LIMIT,
                      "with its functions and loops expanded, the model has more than %d nodes",
                      MAX_TRANSLATED_NODES);
    }
    pb_onnx_call call = prepare_call(scope, node);
    call.later_count = body->nodes.count - position - 1;
    pb_index size = open_size(scope, &call);
    if (size) {
        return fork_on_size(&(size_fork){{scope, body, position}, size});
    }
    pb_onnx_mark start = pb_onnx_mark_here(importer->graph);
    apply(&call);
    if (call.outputs[0].kind == PB_ONNX_UNSETTLED) {
        pb_onnx_go_back(importer->graph, start);
        return apply_to_the_end(call, &(pb_onnx_remainder){scope, body, position + 1});
    }
    bind_outputs(scope, node, call.outputs);
    return NULL;
}

/* Gives the outputs of the graph in which the scope ends. */
static const pb_onnx_value *translate_nodes(pb_onnx_scope *scope, const pb_onnx_graph *body,
                                            int32_t first) {
    pb_graph *graph = scope->importer->graph;
    const char *origin = graph->origin;
    const pb_onnx_value *ended = NULL;
    for (int32_t i = first; !ended && i < body->nodes.count; i++) {
        ended = translate_node(scope, body, i);
    }
    graph->origin = origin;
    if (ended) {
        return ended;
    }
    pb_onnx_value *outputs = PB_NEW(graph->arena, pb_onnx_value, body->outputs.count);
    for (int32_t i = 0; i < body->outputs.count; i++) {
        const pb_onnx_port *output = &body->outputs.items[i];
        outputs[i] = pb_onnx_leave_graph(scope->importer, output, look_up(scope, output->name, ""));
    }
    return scope->ending.remainder ? resume(scope, outputs) : outputs;
}

static const pb_onnx_value *translate_graph(pb_onnx_scope *scope, const pb_onnx_graph *body,
                                            const pb_onnx_value *inputs) {
    pb_graph *graph = scope->importer->graph;
    if (scope->depth > PB_ONNX_MAX_NESTING) {
        pb_graph_fail(graph, PB_LIMIT, "graphs and functions are nested more than %d deep",
                      PB_ONNX_MAX_NESTING);
    }
    PB_EACH (initializer, body->initializers) {
        bind(scope, initializer->name, (binding){.initializer = initializer});
    }
    for (int32_t i = 0; i < body->inputs.count; i++) {
        const char *name = body->inputs.items[i].name;
        if (inputs[i].kind != PB_ONNX_NOTHING || !find_binding(scope, name)) {
            bind(scope, name, (binding){.value = inputs[i]});
        }
    }
    return translate_nodes(scope, body, 0);
}

const pb_onnx_value *pb_onnx_translate_model(pb_onnx_importer *importer,
                                             const pb_onnx_value *inputs) {
    pb_onnx_scope scope = {.importer = importer,
                           .opset = importer->model->opset,
                           .ending.graph = &importer->model->graph};
    return translate_graph(&scope, &importer->model->graph, inputs);
}

const pb_onnx_value *pb_onnx_translate_subgraph(const pb_onnx_call *call, const pb_onnx_graph *body,
                                                const pb_onnx_value *inputs) {
    pb_onnx_scope scope = scope_within(call->scope);
    scope.ending = (pb_onnx_ending){body, .fork_count = scope.ending.fork_count};
    return translate_graph(&scope, body, inputs);
}

const pb_onnx_value *pb_onnx_translate_branch(const pb_onnx_call *call, const pb_onnx_graph *body) {
    pb_onnx_scope scope = scope_inside(call, body);
    return translate_graph(&scope, body,
                           PB_NEW(call->graph->arena, pb_onnx_value, body->inputs.count));
}
