/* Builds the nodes of a finished block again. Each copy of a loop or a size gets a new symbol. */
#include "gradient/sweep.h"
#include "graph/custom.h"
#include "ops/tensor.h"

static void replace_symbol(pb_sweep *sweep, pb_index symbol, pb_index replacement) {
    for (int32_t i = 0; i < sweep->symbols.count; i++) {
        if (sweep->symbols.items[i] == symbol) {
            sweep->replacements.items[i] = replacement;
            return;
        }
    }
    PB_PUSH(sweep->graph->arena, sweep->symbols, symbol);
    PB_PUSH(sweep->graph->arena, sweep->replacements, replacement);
}

static pb_index moved_index(const pb_sweep *sweep, pb_index index) {
    return pb_index_substitute(sweep->graph->indices, index, sweep->symbols.items,
                               sweep->replacements.items, sweep->symbols.count);
}

pb_value *pb_moved_inputs(const pb_sweep *sweep, const pb_node *node, int32_t first, int32_t count,
                          int32_t spare) {
    pb_value *inputs = PB_NEW(sweep->graph->arena, pb_value, count + spare);
    for (int32_t i = 0; i < count; i++) {
        inputs[i] = sweep->moved[node->inputs[first + i]];
    }
    return inputs;
}

pb_node pb_moved_node(const pb_sweep *sweep, pb_value value) {
    pb_graph *graph = sweep->graph;
    pb_index_pool *pool = graph->indices;
    pb_node node = *pb_node_at(graph, value);
    node.inputs = pb_moved_inputs(sweep, &node, 0, node.input_count, 0);
    if (sweep->symbols.count == 0 || !pb_node_has_symbols(graph, &node)) {
        return node;
    }
    /* A coordinate knows its extent, so it changes with the shape. */
    pb_index_vector from = {sweep->symbols.items, sweep->symbols.count, sweep->symbols.count};
    pb_index_vector to = {sweep->replacements.items, from.count, from.count};
    for (int32_t axis = 0; axis < node.shape.rank; axis++) {
        PB_PUSH(graph->arena, from, pb_index_variable(pool, axis, node.shape.at[axis]));
        node.shape.at[axis] = moved_index(sweep, node.shape.at[axis]);
        PB_PUSH(graph->arena, to, pb_index_variable(pool, axis, node.shape.at[axis]));
    }
    for (int32_t axis = 0; axis < node.subscripts.rank; axis++) {
        node.subscripts.at[axis] =
            pb_index_substitute(pool, node.subscripts.at[axis], from.items, to.items, from.count);
    }
    node.guard = pb_guard_substitute(pool, node.guard, from.items, to.items, from.count);
    if (node.kind == PB_NODE_INDEX) {
        node.expression =
            pb_index_substitute(pool, node.expression, from.items, to.items, from.count);
    }
    return node;
}

/* The original's range is kept, since memory is reserved by it. */
void pb_replay_body(pb_sweep *sweep, const pb_node *loop, const pb_value *carried,
                    pb_index counter) {
    pb_graph *graph = sweep->graph;
    pb_index_pool *pool = graph->indices;
    pb_index last = pb_index_upper_bound(pool, loop->expression);
    replace_symbol(sweep, loop->expression,
                   at_least_zero(graph, pb_index_min(pool, counter, last)));
    int32_t count = pb_control_result_count(loop);
    for (int32_t i = 0; i < count; i++) {
        sweep->moved[loop->inputs[1 + count + i]] = carried[i];
    }
    pb_replay_block(sweep, loop->blocks[0]);
}

static pb_value replay_loop(pb_sweep *sweep, const pb_node *node) {
    pb_graph *graph = sweep->graph;
    int32_t count = pb_control_result_count(node);
    pb_open_loop loop = pb_loop_open(graph, sweep->moved[node->inputs[0]],
                                     pb_moved_inputs(sweep, node, 1, count, 0), count);
    pb_replay_body(sweep, node, loop.carried, loop.counter);
    const pb_value *results =
        pb_loop_close(graph, &loop, pb_moved_inputs(sweep, node, 1 + 2 * count, count, 0));
    return pb_node_at(graph, results[0])->inputs[0];
}

static pb_value replay_if(pb_sweep *sweep, const pb_node *node) {
    pb_graph *graph = sweep->graph;
    int32_t count = pb_control_result_count(node);
    int32_t blocks[2];
    for (int32_t side = 0; side < 2; side++) {
        blocks[side] = pb_block_begin(graph);
        pb_replay_block(sweep, node->blocks[side]);
        pb_block_end(graph);
    }
    const pb_value *inputs = pb_moved_inputs(sweep, node, 0, node->input_count, 0);
    return pb_node_if(graph, inputs[0], blocks, inputs + 1, inputs + 1 + count, count);
}

static void replay_size(pb_sweep *sweep, const pb_node *node) {
    pb_graph *graph = sweep->graph;
    const pb_symbol *size =
        &graph->indices->symbols.items[pb_index_at(graph->indices, node->expression)->number];
    pb_index bound = size->bound ? size->bound : fixed(graph, size->maximum);
    replace_symbol(sweep, node->expression,
                   pb_add_size(graph, sweep->moved[node->inputs[0]], bound));
}

static void require_same_sizes(const pb_sweep *sweep, const pb_custom_call *call) {
    for (int32_t i = 0; i < call->sizes.rank; i++) {
        if (moved_index(sweep, call->sizes.at[i]) != call->sizes.at[i]) {
            pb_graph_fail(
                sweep->graph, PB_UNSUPPORTED,
                "in a body that is differentiated, a kernel from source cannot have sizes "
                "that change from trip to trip");
        }
    }
}

static pb_value replay_node(pb_sweep *sweep, pb_value value) {
    pb_graph *graph = sweep->graph;
    const pb_node *original = pb_node_at(graph, value);
    graph->origin = original->origin;
    if (original->kind == PB_NODE_CUSTOM) {
        require_same_sizes(sweep, original->data);
    }
    switch (original->kind) {
    case PB_NODE_PARAMETER:
    case PB_NODE_CHECK: /* it has passed once */
        return sweep->moved[value];
    case PB_NODE_SIZE:
        replay_size(sweep, original);
        return value;
    case PB_NODE_IF:
        return replay_if(sweep, original);
    case PB_NODE_LOOP:
        return replay_loop(sweep, original);
    default: {
        pb_node node = pb_moved_node(sweep, value);
        return pb_node_rebuild(graph, &node);
    }
    }
}

void pb_replay_block(pb_sweep *sweep, int32_t block) {
    const char *origin = sweep->graph->origin;
    PB_EACH (value, sweep->members[block]) {
        sweep->moved[*value] = replay_node(sweep, *value);
    }
    sweep->graph->origin = origin;
}
