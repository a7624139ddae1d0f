/* Copies into the program what its callers see: dimensions, entry points and variables. */
#include "compile/compilation.h"

pb_port pb_port_of(pb_compilation *compilation, const char *name, const pb_node *node) {
    pb_port port = {pb_duplicate_string(&compilation->program->arena, name), node->type,
                    node->shape.rank, .initial = -1};
    for (int32_t axis = 0; axis < port.rank; axis++) {
        pb_index extent = node->shape.at[axis];
        port.shape[axis] = pb_slot_of(compilation, extent);
        port.bounds[axis] =
            pb_slot_of(compilation, pb_index_upper_bound(compilation->indices, extent));
    }
    return port;
}

static pb_signature signature_of(pb_compilation *compilation, const pb_graph *graph,
                                 const pb_graph_entry_point *entry) {
    pb_arena *arena = &compilation->program->arena;
    pb_signature signature = {pb_duplicate_string(arena, entry->name)};
    if (entry->outputs.count == 0 && entry->assignments.count == 0) {
        pb_fail(arena, PB_INVALID, "entry point \"%s\" has no outputs: add one with pb_output",
                entry->name);
    }
    PB_EACH (input, entry->inputs) {
        const pb_node *node = pb_node_at(graph, *input);
        PB_PUSH(arena, signature.inputs, pb_port_of(compilation, node->name, node));
    }
    PB_EACH (output, entry->outputs) {
        for (int32_t input = 0; input < entry->inputs.count; input++) {
            if (entry->inputs.items[input] == output->updated) {
                PB_PUSH(arena, signature.updates, {input, signature.outputs.count});
            }
        }
        PB_PUSH(arena, signature.outputs,
                pb_port_of(compilation, output->name, pb_node_at(graph, output->value)));
    }
    return signature;
}

void pb_declare_interface(pb_compilation *compilation, const pb_graph *graph) {
    pb_program *program = compilation->program;
    pb_arena *arena = &program->arena;
    PB_EACH (symbol, compilation->indices->symbols) {
        bool is_capacity = symbol->kind == PB_SYMBOL_CAPACITY;
        PB_PUSH(arena, program->symbols,
                {pb_duplicate_string(arena, symbol->name),
                 (symbol->kind == PB_SYMBOL_DIMENSION && !symbol->operands[0]) || is_capacity,
                 symbol->minimum, symbol->typical, symbol->maximum, is_capacity});
    }
    PB_EACH (entry, graph->entries) {
        PB_PUSH(arena, program->entries, signature_of(compilation, graph, entry));
    }
    PB_EACH (variable, graph->variables) {
        const pb_node *node = pb_node_at(graph, *variable);
        pb_port port = pb_port_of(compilation, node->name, node);
        if (node->data) {
            port.initial = pb_add_constant(compilation, pb_node_bytes(compilation, node));
        }
        PB_PUSH(arena, program->variables, port);
    }
}
