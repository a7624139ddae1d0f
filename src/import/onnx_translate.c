/* Walks a graph's nodes in order, keeping a scope that maps ONNX's names to values.
 *
 * A subgraph's scope sees the scopes around it. A local function is inlined: its scope sees nothing
 * but its arguments and its attributes. An initializer is decoded when it is first used. */
#include <string.h>

#include "import/onnx_import.h"

/* Functions that call functions, and unrolled loops, can make a small file stand for a graph of any
 * size. The largest real models have some tens of thousands of nodes. */
enum {
    MAX_TRANSLATED_NODES = 1 << 20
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
    pb_map positions;
    PB_VECTOR(binding) bindings;
};

static void pass_on(const pb_onnx_call *call) {
    call->outputs[0] = pb_onnx_input(call, 0);
}

static const struct {
    const char *op_type;
    pb_onnx_translator translate;
} structural_ops[] = {
    {"ConcatFromSequence", pb_onnx_concat_from_sequence},
    {"Constant", pb_onnx_constant},
    {"Identity", pass_on},
    {"If", pb_onnx_if},
    {"Loop", pb_onnx_loop},
    {"Optional", pass_on},
    {"OptionalGetElement", pb_onnx_optional_get_element},
    {"OptionalHasElement", pb_onnx_optional_has_element},
    {"Scan", pb_onnx_scan},
    {"SequenceAt", pb_onnx_sequence_at},
    {"SequenceConstruct", pb_onnx_sequence_construct},
    {"SequenceEmpty", pb_onnx_sequence_empty},
    {"SequenceErase", pb_onnx_sequence_erase},
    {"SequenceInsert", pb_onnx_sequence_insert},
    {"SequenceLength", pb_onnx_sequence_length},
    {"SequenceMap", pb_onnx_sequence_map},
    {"SplitToSequence", pb_onnx_split_to_sequence},
};

static pb_onnx_translator find_built_in(const pb_onnx_node *node) {
    const char *op_type = node->op_type;
    if (node->domain[0]) {
        return strcmp(node->domain, "com.microsoft") == 0 ? pb_onnx_microsoft_translator(op_type)
                                                          : NULL;
    }
    for (int32_t i = 0; i < PB_COUNT(structural_ops); i++) {
        if (strcmp(structural_ops[i].op_type, op_type) == 0) {
            return structural_ops[i].translate;
        }
    }
    return pb_onnx_op_find(op_type) ? pb_onnx_apply_op : NULL;
}

pb_onnx_translator pb_onnx_find_translator(const pb_graph *graph, const pb_onnx_node *node) {
    pb_onnx_translator found = find_built_in(node);
    return !found && pb_onnx_definition_find(graph, node) ? pb_onnx_apply_definition : found;
}

/* ---- Scopes ---- */

static void bind(pb_onnx_scope *scope, const char *name, binding bound) {
    pb_arena *arena = scope->importer->arena;
    pb_map_set(arena, &scope->positions, name, strlen(name), scope->bindings.count);
    PB_PUSH(arena, scope->bindings, bound);
}

static const binding *find_binding(const pb_onnx_scope *scope, const char *name) {
    int64_t position = pb_map_get(&scope->positions, name, strlen(name), -1);
    return position < 0 ? NULL : &scope->bindings.items[position];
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

static void inline_function(const pb_onnx_call *call, const pb_onnx_function *function) {
    const pb_onnx_graph *body = &function->body;
    if (call->input_count > body->inputs.count || call->output_count > body->outputs.count) {
        pb_graph_fail(call->graph, PB_INVALID,
                      "the function %s has %d inputs and %d outputs, but is called with %d and %d",
                      call->node->op_type, body->inputs.count, body->outputs.count,
                      call->input_count, call->output_count);
    }
    pb_onnx_value *inputs = PB_NEW(call->graph->arena, pb_onnx_value, body->inputs.count);
    memcpy(inputs, call->inputs, (size_t)call->input_count * sizeof *inputs);
    pb_onnx_scope scope = {.importer = call->importer,
                           .depth = call->scope->depth + 1,
                           .opset = function->opset ? function->opset : call->opset,
                           .caller = call->graph->origin,
                           .arguments = call->attributes,
                           .defaults = function->defaults};
    const pb_onnx_value *outputs = translate_graph(&scope, body, inputs);
    memcpy(call->outputs, outputs, (size_t)call->output_count * sizeof *outputs);
}

static pb_onnx_call prepare_call(const pb_onnx_scope *scope, const pb_onnx_node *node) {
    pb_onnx_importer *importer = scope->importer;
    pb_onnx_value *inputs = PB_NEW(importer->arena, pb_onnx_value, node->inputs.count);
    for (int32_t i = 0; i < node->inputs.count; i++) {
        inputs[i] = look_up(scope, node->inputs.items[i], node->op_type);
    }
    return (pb_onnx_call){.importer = importer,
                          .graph = importer->graph,
                          .scope = scope,
                          .node = node,
                          .opset = scope->opset,
                          .attributes = resolve_attributes(scope, node),
                          .inputs = inputs,
                          .input_count = node->inputs.count,
                          .outputs = PB_NEW(importer->arena, pb_onnx_value, node->outputs.count),
                          .output_count = node->outputs.count};
}

static void translate_node(pb_onnx_scope *scope, const pb_onnx_node *node) {
    pb_onnx_importer *importer = scope->importer;
    const char *origin = pb_onnx_node_origin(importer->arena, node);
    importer->graph->origin =
        scope->caller ? pb_format(importer->arena, "%s/%s", scope->caller, origin) : origin;
    if (++importer->translated_nodes > MAX_TRANSLATED_NODES) {
        pb_graph_fail(importer->graph, PB_LIMIT,
                      "with its functions and loops expanded, the model has more than %d nodes",
                      MAX_TRANSLATED_NODES);
    }
    pb_onnx_call call = prepare_call(scope, node);
    pb_onnx_translator translate = pb_onnx_find_translator(importer->graph, node);
    if (translate) {
        translate(&call);
    } else {
        const pb_onnx_function *function =
            pb_onnx_function_find(importer->arena, importer->model, node);
        PB_ASSERT(importer->arena, function);
        inline_function(&call, function);
    }
    for (int32_t i = 0; i < call.output_count; i++) {
        bind(scope, node->outputs.items[i], (binding){.value = call.outputs[i]});
    }
}

static const pb_onnx_value *translate_graph(pb_onnx_scope *scope, const pb_onnx_graph *body,
                                            const pb_onnx_value *inputs) {
    pb_graph *graph = scope->importer->graph;
    const char *origin = graph->origin;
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
    PB_EACH (node, body->nodes) {
        translate_node(scope, node);
    }
    graph->origin = origin;
    pb_onnx_value *outputs = PB_NEW(graph->arena, pb_onnx_value, body->outputs.count);
    for (int32_t i = 0; i < body->outputs.count; i++) {
        outputs[i] = look_up(scope, body->outputs.items[i].name, "");
    }
    return outputs;
}

const pb_onnx_value *pb_onnx_translate_model(pb_onnx_importer *importer,
                                             const pb_onnx_value *inputs) {
    pb_onnx_scope scope = {.importer = importer, .opset = importer->model->opset};
    return translate_graph(&scope, &importer->model->graph, inputs);
}

const pb_onnx_value *pb_onnx_translate_subgraph(const pb_onnx_call *call, const pb_onnx_graph *body,
                                                const pb_onnx_value *inputs) {
    const pb_onnx_scope *enclosing = call->scope;
    pb_onnx_scope scope = {.importer = call->importer,
                           .enclosing = enclosing,
                           .depth = enclosing->depth + 1,
                           .opset = enclosing->opset,
                           .caller = enclosing->caller,
                           .arguments = enclosing->arguments,
                           .defaults = enclosing->defaults};
    return translate_graph(&scope, body, inputs);
}
