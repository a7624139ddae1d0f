/* Runs each node through the rules again, and checks what no single node shows: order, the scope of
 * coordinates, and that each entry point sets the inputs and symbols that it uses. */
#include "graph/graph.h"
#include "graph/type_check.h"

/* The atoms of one kind in all of a node's expressions. */
static pb_index_vector atoms_of(pb_index_pool *pool, const pb_node *node, pb_index_kind kind) {
    pb_index_vector atoms = {0};
    for (int32_t axis = 0; axis < node->shape.rank; axis++) {
        pb_index_collect(pool, node->shape.at[axis], kind, &atoms);
    }
    for (int32_t axis = 0; axis < node->subscripts.rank; axis++) {
        pb_index_collect(pool, node->subscripts.at[axis], kind, &atoms);
    }
    for (int32_t i = 0; i < node->guard.count; i++) {
        pb_index_collect(pool, node->guard.conditions[i], kind, &atoms);
    }
    if (node->expression) {
        pb_index_collect(pool, node->expression, kind, &atoms);
    }
    return atoms;
}

static void verify_node(pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    graph->origin = node->origin;
    for (int32_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] >= value) {
            pb_graph_fail(graph, PB_INTERNAL, "node %d comes before its input", value);
        }
    }
    pb_node completed = *node;
    pb_node_complete(graph, &completed);
    if (completed.type != node->type || !pb_tuple_equal(&completed.shape, &node->shape)) {
        pb_graph_fail(graph, PB_INTERNAL, "node %d is %s, which does not follow from its inputs",
                      value, pb_value_format(graph, value));
    }
    pb_tuple own = pb_shape_coordinates(graph->indices, &node->shape);
    pb_index_vector variables = atoms_of(graph->indices, node, PB_INDEX_VARIABLE);
    PB_EACH (variable, variables) {
        int32_t axis = pb_index_at(graph->indices, *variable)->number;
        if (axis >= own.rank || own.at[axis] != *variable) {
            pb_graph_fail(graph, PB_INTERNAL, "node %d uses i%d, which is not its own coordinate",
                          value, axis);
        }
    }
}

static void verify_nodes(pb_graph *graph) {
    PB_CATCH(graph->arena, error) {
        pb_raise_if(graph->arena, pb_error_code(error) == PB_OUT_OF_MEMORY ? error : NULL);
        pb_adopt_error(graph->arena, error);
        pb_fail(graph->arena, PB_INTERNAL, "internal error: %s", pb_error_message(error));
    }
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        verify_node(graph, value);
    }
}

static void verify_entry(pb_graph *graph, const pb_graph_entry_point *entry) {
    pb_index_pool *pool = graph->indices;
    const bool *live = pb_graph_live(graph, entry);
    bool *is_listed = PB_NEW(graph->arena, bool, graph->nodes.count);
    bool *is_set = PB_NEW(graph->arena, bool, pool->symbols.count);
    PB_EACH (input, entry->inputs) {
        is_listed[*input] = true;
    }
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (!live[value]) {
            continue;
        }
        graph->origin = node->origin;
        if (node->kind == PB_NODE_INPUT && !is_listed[value]) {
            pb_graph_fail(graph, PB_INVALID,
                          "entry point '%s' uses input '%s' of another; declare it in both",
                          entry->name, node->name);
        }
        pb_index_vector symbols = atoms_of(pool, node, PB_INDEX_SYMBOL);
        PB_EACH (symbol, symbols) {
            int32_t number = pb_index_at(pool, *symbol)->number;
            is_set[number] |= node->kind == PB_NODE_SIZE;
            if (!is_set[number] && pool->symbols.items[number].kind == PB_SYMBOL_DATA) {
                pb_graph_fail(graph, PB_INVALID,
                              "entry point '%s' uses the size %s before it is set", entry->name,
                              pool->symbols.items[number].name);
            }
        }
    }
}

void pb_graph_verify(const pb_graph *graph) {
    pb_graph inspected = *graph; /* a copy, whose origin follows the node in hand */
    verify_nodes(&inspected);
    PB_EACH (entry, graph->entries) {
        verify_entry(&inspected, entry);
    }
}
