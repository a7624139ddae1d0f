#include "support/interpreted.h"

#include <inttypes.h>

static void take_sizes(pb_arena *arena, const pb_graph *graph, const pb_node *input,
                       const pb_array *given, int64_t *symbols) {
    if (given->type != input->type || given->rank != input->shape.rank) {
        pb_fail(arena, PB_INVALID, "the input '%s' has another type or rank", input->name);
    }
    for (int32_t axis = 0; axis < given->rank; axis++) {
        const pb_index_node *size = pb_index_at(graph->indices, input->shape.at[axis]);
        if (given->shape[axis] < size->low || given->shape[axis] > size->high) {
            pb_fail(arena, PB_INVALID, "axis %d of '%s' cannot have the size %" PRId64, axis,
                    input->name, given->shape[axis]);
        }
        if (size->kind == PB_INDEX_SYMBOL) {
            symbols[size->number] = given->shape[axis];
        }
    }
}

const pb_array *interpret_entry(pb_arena *arena, const pb_graph *graph, const pb_array *inputs,
                                const void **variables) {
    const pb_graph_entry_point *entry = &graph->entries.items[graph->entries.count - 1];
    const void **elements = PB_NEW(arena, const void *, entry->inputs.count);
    pb_interpretation run = {.arena = arena,
                             .graph = graph,
                             .entry = entry,
                             .symbols = PB_NEW(arena, int64_t, graph->indices->symbols.count),
                             .inputs = elements,
                             .variables = variables};
    for (int32_t i = 0; i < graph->indices->symbols.count; i++) {
        run.symbols[i] = graph->indices->symbols.items[i].typical;
    }
    for (int32_t i = 0; i < entry->inputs.count; i++) {
        take_sizes(arena, graph, pb_node_at(graph, entry->inputs.items[i]), &inputs[i],
                   run.symbols);
        elements[i] = inputs[i].data;
    }
    pb_interpret(&run);
    for (int32_t i = 0; variables && i < entry->assignments.count; i++) {
        for (int32_t k = 0; k < graph->variables.count; k++) {
            if (graph->variables.items[k] == entry->assignments.items[i].variable) {
                variables[k] = run.assigned[i].data;
            }
        }
    }
    return run.outputs;
}
