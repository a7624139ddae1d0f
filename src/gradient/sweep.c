/* Reverse-mode differentiation: find what varies with the sources, then visit those nodes from the
 * last to the first, so that each one's gradient is whole before it is handed on. */
#include "gradient/sweep.h"

#include "gradient/rules.h"
#include "ops/tensor.h"

static bool is_control(const pb_node *node) {
    return node->kind == PB_NODE_IF || node->kind == PB_NODE_LOOP;
}

/* The values that a node's gradient goes to directly. `loops` gives each body's loop. */
static int32_t feeders_of(const pb_graph *graph, const pb_node *node, const pb_node *const *loops,
                          pb_value pair[2], const pb_value **feeders) {
    *feeders = pair;
    if (!pb_is_differentiable(node)) {
        return 0;
    }
    const pb_node *control = node->kind == PB_NODE_RESULT      ? pb_node_at(graph, node->inputs[0])
                             : node->kind == PB_NODE_PARAMETER ? loops[node->block]
                                                               : NULL;
    if (!control) {
        *feeders = node->inputs;
        return node->input_count;
    }
    int32_t count = pb_control_result_count(control);
    pair[0] = control->inputs[1 + node->position];
    pair[1] = control->inputs[1 + node->position + (control->kind == PB_NODE_LOOP ? 2 : 1) * count];
    return 2;
}

static const pb_node *const *find_loops(const pb_graph *graph) {
    const pb_node **loops = PB_NEW(graph->arena, const pb_node *, graph->block_parents.count);
    PB_EACH (node, graph->nodes) {
        if ((*node)->kind == PB_NODE_LOOP) {
            loops[(*node)->blocks[0]] = *node;
        }
    }
    return loops;
}

/* Marks the users of marked values, or with `backwards` their feeders. A loop's next values feed
 * its parameters, which come earlier, so this repeats until nothing changes. */
static void spread_marks(const pb_graph *graph, bool *is_marked, bool backwards) {
    const pb_node *const *loops = find_loops(graph);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (pb_value step = 1; step < graph->nodes.count; step++) {
            pb_value value = backwards ? graph->nodes.count - step : step;
            pb_value pair[2];
            const pb_value *feeders;
            int32_t count = feeders_of(graph, pb_node_at(graph, value), loops, pair, &feeders);
            for (int32_t i = 0; i < count; i++) {
                bool *to = &is_marked[backwards ? feeders[i] : value];
                if (is_marked[backwards ? value : feeders[i]] && !*to) {
                    *to = has_changed = true;
                }
            }
        }
    }
}

bool *pb_reached_by_gradient(const pb_graph *graph, pb_value result) {
    bool *is_reached = PB_NEW(graph->arena, bool, graph->nodes.count);
    is_reached[result] = true;
    spread_marks(graph, is_reached, true);
    return is_reached;
}

void pb_sweep_add(pb_sweep *sweep, pb_value value, pb_value gradient) {
    if (gradient && sweep->is_active[value]) {
        sweep->gradients[value] = pb_accumulate(sweep->graph, sweep->gradients[value], gradient);
    }
}

void pb_sweep_primitive(pb_sweep *sweep, pb_value value) {
    pb_graph *graph = sweep->graph;
    const pb_node *original = pb_node_at(graph, value);
    pb_node node = pb_moved_node(sweep, value);
    pb_backward_step step = {graph, &node, sweep->moved[value], sweep->gradients[value]};
    for (int32_t i = 0; i < node.input_count; i++) {
        step.has_constant_input |= !sweep->is_active[original->inputs[i]];
    }
    for (int32_t i = 0; i < node.input_count; i++) {
        pb_value *total = &sweep->gradients[original->inputs[i]];
        *total = sweep->is_active[original->inputs[i]] ? pb_pull_back(&step, i, *total) : *total;
    }
}

static void sweep_node(pb_sweep *sweep, pb_value value) {
    pb_graph *graph = sweep->graph;
    const pb_node *node = pb_node_at(graph, value);
    if ((!sweep->gradients[value] && !sweep->results[value]) || node->input_count == 0) {
        return;
    }
    graph->origin = pb_format(graph->arena, "%s/gradient", node->origin);
    if (node->kind == PB_NODE_RESULT) {
        pb_value **results = &sweep->results[node->inputs[0]];
        int32_t count = pb_control_result_count(pb_node_at(graph, node->inputs[0]));
        *results = *results ? *results : PB_NEW(graph->arena, pb_value, count);
        (*results)[node->position] = value;
    } else if (is_control(node)) {
        (node->kind == PB_NODE_IF ? pb_sweep_if : pb_sweep_loop)(sweep, value);
    } else if (!pb_sweep_softmax(sweep, value) && !pb_sweep_formula(sweep, value)) {
        pb_sweep_primitive(sweep, value);
    }
}

void pb_sweep_block(pb_sweep *sweep, int32_t block) {
    const char *origin = sweep->graph->origin;
    for (int32_t i = sweep->members[block].count - 1; i >= 0; i--) {
        sweep_node(sweep, sweep->members[block].items[i]);
    }
    sweep->graph->origin = origin;
}

static pb_sweep start_sweep(pb_graph *graph, pb_value result, pb_value_vector sources) {
    pb_arena *arena = graph->arena;
    int32_t count = graph->nodes.count;
    pb_sweep sweep = {
        .graph = graph,
        .members = PB_NEW(arena, pb_value_vector, graph->block_parents.count),
        .is_active = PB_NEW(arena, bool, count),
        .moved = PB_NEW(arena, pb_value, count),
        .gradients = PB_NEW(arena, pb_value, count),
        .results = PB_NEW(arena, pb_value *, count),
    };
    PB_EACH (source, sources) {
        sweep.is_active[*source] = true;
    }
    spread_marks(graph, sweep.is_active, false);
    const bool *is_reached = pb_reached_by_gradient(graph, result);
    for (pb_value value = 1; value < count; value++) {
        sweep.is_active[value] &= is_reached[value];
        sweep.moved[value] = value;
        PB_PUSH(arena, sweep.members[pb_node_at(graph, value)->block], value);
    }
    return sweep;
}

pb_value *pb_differentiate(pb_graph *graph, pb_value result, pb_value_vector sources) {
    pb_sweep sweep = start_sweep(graph, result, sources);
    pb_sweep_add(&sweep, result, filled(graph, type_of(graph, result), shape_of(graph, result), 1));
    for (int32_t block = graph->block; block != 0; block = graph->block_parents.items[block]) {
        pb_sweep_block(&sweep, block);
    }
    pb_sweep_block(&sweep, 0);
    pb_value *gradients = PB_NEW(graph->arena, pb_value, sources.count);
    for (int32_t i = 0; i < sources.count; i++) {
        gradients[i] = pb_or_zeros(graph, sweep.gradients[sources.items[i]], sources.items[i]);
    }
    return gradients;
}
