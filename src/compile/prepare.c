/* Computes what depends only on weights: folded batch norms, casts, packed operands.
 *
 * Those values are the outputs of a small graph whose inputs are the weights. It is compiled for
 * this machine like any other, and run once, straight into the program's constants. */
#include "compile/compilation.h"

#include <string.h>

/* The number of a constant with these bytes; a new number if there is none, which is remembered. */
static int32_t number_for(pb_compilation *compilation, pb_bytes contents) {
    const pb_program *program = compilation->program;
    uint64_t hash = pb_hash(contents.data, contents.size);
    int64_t number = pb_map_get(&compilation->constant_numbers, &hash, sizeof hash, -1);
    if (number < 0 || program->constants.items[number].size != contents.size ||
        (contents.size > 0 &&
         memcmp(program->constants.items[number].data, contents.data, contents.size) != 0)) {
        number = program->constants.count;
        pb_map_set(compilation->arena, &compilation->constant_numbers, &hash, sizeof hash, number);
    }
    return (int32_t)number;
}

/* Adds bytes that are in the program's own memory already, unless an equal constant is there. */
static int32_t keep_constant(pb_compilation *compilation, pb_bytes contents) {
    pb_program *program = compilation->program;
    int32_t number = number_for(compilation, contents);
    if (number == program->constants.count) {
        PB_PUSH(&program->arena, program->constants, contents);
    }
    return number;
}

int32_t pb_add_constant(pb_compilation *compilation, pb_bytes contents) {
    pb_program *program = compilation->program;
    int32_t number = number_for(compilation, contents);
    if (number == program->constants.count) {
        void *copy = pb_program_allocate_constant(program, contents.size);
        if (contents.size > 0) {
            memcpy(copy, contents.data, contents.size);
        }
        PB_PUSH(&program->arena, program->constants, {copy, contents.size});
    }
    return number;
}

pb_bytes pb_node_bytes(const pb_graph *graph, const pb_node *node) {
    int64_t count = pb_index_typical(graph->indices, pb_shape_size(graph->indices, &node->shape));
    return (pb_bytes){node->data, (size_t)count * pb_type_size(node->type)};
}

typedef struct preparation {
    pb_graph *graph;
    PB_VECTOR(pb_bytes) inputs;
    PB_VECTOR(pb_buffer) outputs;
} preparation;

/* Copies what `wanted` needs into the prepare graph, and gives each value's place there. */
static pb_value *extract(const pb_graph *from, const pb_graph_entry_point *wanted,
                         preparation *to) {
    pb_arena *arena = from->arena;
    const bool *live = pb_graph_live(from, wanted);
    pb_value *moved = PB_NEW(arena, pb_value, from->nodes.count);
    for (pb_value value = 1; value < from->nodes.count; value++) {
        pb_node node = *pb_node_at(from, value);
        if (!live[value]) {
            continue;
        }
        to->graph->origin = node.origin;
        if (node.kind == PB_NODE_WEIGHT ||
            (node.kind == PB_NODE_LITERAL &&
             pb_node_bytes(from, &node).size != pb_type_size(node.type))) {
            moved[value] =
                pb_node_input(to->graph, pb_format(arena, "%d", value), node.type, &node.shape);
            PB_PUSH(arena, to->inputs, pb_node_bytes(from, &node));
            continue;
        }
        pb_value *inputs = PB_NEW(arena, pb_value, node.input_count);
        for (int32_t i = 0; i < node.input_count; i++) {
            inputs[i] = moved[node.inputs[i]];
        }
        node.inputs = inputs;
        moved[value] = pb_node_add(to->graph, &node);
    }
    return moved;
}

static void run(pb_compilation *outer, const pb_target *served, const preparation *work) {
    pb_arena *arena = outer->arena;
    pb_compilation *inner = PB_NEW(arena, pb_compilation, 1);
    *inner = (pb_compilation){arena, outer->options, .indices = outer->indices};
    pb_target_vector host = {0};
    PB_PUSH(arena, host, pb_preparing_target(arena, outer->options, served));
    pb_compile_for(inner, work->graph, host);

    pb_context *context;
    pb_error *error = pb_context_create(inner->program, NULL, &context);
    if (!error) {
        error = pb_run(context, 0, work->inputs.items, (size_t)work->inputs.count,
                       work->outputs.items, (size_t)work->outputs.count);
    }
    pb_context_free(context);
    pb_raise_if(arena, pb_error_wrap(error, "preparing the weights"));
}

static bool is_ready(const pb_graph *graph, pb_pending_constant constant) {
    const pb_node *node = pb_node_at(graph, constant.value);
    return (node->kind == PB_NODE_WEIGHT || node->kind == PB_NODE_LITERAL) &&
           node->type == constant.type;
}

/* The bytes of each pending constant that is not a leaf as it stands, in order. */
static const pb_buffer *compute(pb_compilation *compilation, const pb_target_build *build) {
    pb_arena *arena = compilation->arena;
    pb_graph_entry_point wanted = {0};
    PB_EACH (constant, build->pending) {
        if (!is_ready(build->graph, *constant)) {
            PB_PUSH(arena, wanted.outputs, {"", constant->value});
        }
    }
    if (wanted.outputs.count == 0) {
        return NULL;
    }
    preparation work = {pb_graph_new(arena, compilation->indices)};
    const pb_value *moved = extract(build->graph, &wanted, &work);
    PB_EACH (constant, build->pending) {
        if (!is_ready(build->graph, *constant)) {
            pb_value result = pb_node_cast(work.graph, moved[constant->value], constant->type);
            size_t size = pb_node_bytes(work.graph, pb_node_at(work.graph, result)).size;
            pb_add_output(work.graph, pb_format(arena, "result %d", work.outputs.count), result);
            PB_PUSH(arena, work.outputs,
                    {pb_program_allocate_constant(compilation->program, size), size});
        }
    }
    pb_dump_graph(compilation, "prepare", work.graph);
    run(compilation, build->target, &work);
    return work.outputs.items;
}

void pb_prepare_constants(pb_compilation *compilation, pb_target_build *build) {
    const pb_buffer *computed = compute(compilation, build);
    int32_t *numbers = PB_NEW(compilation->arena, int32_t, build->pending.count);
    for (int32_t i = 0; i < build->pending.count; i++) {
        pb_pending_constant constant = build->pending.items[i];
        if (is_ready(build->graph, constant)) {
            const pb_node *leaf = pb_node_at(build->graph, constant.value);
            numbers[i] = pb_add_constant(compilation, pb_node_bytes(build->graph, leaf));
        } else if (computed) {
            numbers[i] = keep_constant(compilation, (pb_bytes){computed->data, computed->size});
            computed++;
        }
    }
    PB_EACH (routine, build->code.routines) {
        PB_EACH (step, routine->steps) {
            PB_EACH (argument, step->launch.arguments) {
                if (argument->place.region == PB_REGION_CONSTANT) {
                    argument->place.number = numbers[argument->place.number];
                }
            }
        }
    }
}
