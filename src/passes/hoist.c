/* Needs loops to have been counted. Keeps results, but for the order of a contraction's sum.
 *
 * Work that is the same in every iteration moves out of its loop. So does a contraction that
 * depends on the iteration only through the counter, such as a recurrent cell's product with row t
 * of its input: it is computed for all iterations at once, and each takes its slice. For that,
 * every such value gets a *stacked* twin before the loop, whose first axis is the iteration. Twins
 * that no contraction needs are dead. */
#include "graph/loop.h"
#include "graph/shorthand.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum {
    /* With more rows, one iteration's product already makes full use of its weights. */
    MOST_THIN_ROWS = 512,
    MOST_STACKED_ELEMENTS = 1 << 26, /* which then take workspace */
};

typedef struct hoister {
    const pb_node **loops; /* by block of the old graph */
    pb_value *twins;       /* by old value */
} hoister;

/* ---- Invariant work ---- */

static bool has_varying_expression(const pb_graph *graph, const pb_node *loop,
                                   const pb_node *node) {
    pb_index_vector all = pb_node_expressions(graph->arena, node);
    bool varies = false;
    PB_EACH (expression, all) {
        varies |= pb_varies_in_loop(graph->indices, loop, *expression);
    }
    return varies;
}

/* What a loop reads from outside is stored, so elementwise work on a broadcast stays in. */
static bool outgrows_its_sources(const pb_graph *graph, const pb_node *node) {
    bool outgrows = node->kind == PB_NODE_MAP;
    for (int32_t i = 0; i < node->input_count; i++) {
        outgrows &= pb_typical_size(graph, &node->shape) >
                    pb_value_size(graph, pb_under_views(graph, node->inputs[i]));
    }
    return outgrows;
}

/* Whether a node of the new graph's current block can be computed before that block's loop. An
 * index that is out of range must not fail a run in which the loop never starts. */
static bool can_leave(const pb_rewrite *rewrite, const pb_node *loop, const pb_node *node) {
    const pb_graph *graph = rewrite->to;
    pb_index trips = pb_counted_trips(rewrite->from, loop);
    bool is_safe = (node->kind != PB_NODE_GATHER && node->kind != PB_NODE_SCATTER) ||
                   (trips && pb_index_at(graph->indices, trips)->low > 0);
    for (int32_t i = 0; i < node->input_count; i++) {
        is_safe &= pb_node_at(graph, node->inputs[i])->block != graph->block;
    }
    return is_safe && !has_varying_expression(graph, loop, node) &&
           !outgrows_its_sources(graph, node);
}

/* ---- Work that follows the counter ---- */

typedef struct stacker {
    pb_graph *graph; /* the new one, set to the block around the loop */
    pb_index counter, trips;
    const pb_node *node;
    pb_value twins[PB_MAX_OPERANDS]; /* of its inputs; PB_NONE for those from outside the loop */
    pb_tuple shape;                  /* of its own twin */
    pb_tuple from, to; /* the counter and the node's coordinates, and the twin's coordinates */
} stacker;

/* The twin of an input, even of one that is the same in every iteration. */
static pb_value stacked_input(const stacker *state, int32_t input) {
    pb_value same = state->node->inputs[input];
    pb_tuple shape = joined(state->graph, TUPLE(state->trips), shape_of(state->graph, same));
    return state->twins[input] ? state->twins[input]
                               : pb_node_broadcast(state->graph, same, &shape);
}

static pb_value stack_view(const stacker *state) {
    pb_graph *graph = state->graph;
    const pb_node *node = state->node;
    pb_tuple subscripts =
        pb_tuple_substitute(graph->indices, &node->subscripts, &state->from, &state->to);
    pb_guard guard = pb_guard_substitute(graph->indices, node->guard, state->from.at, state->to.at,
                                         state->from.rank);
    if (state->twins[0]) {
        subscripts = joined(graph, TUPLE(state->to.at[0]), subscripts);
    }
    return pb_node_guarded_view(graph, state->twins[0] ? state->twins[0] : node->inputs[0],
                                &state->shape, &subscripts, guard, node->fill);
}

/* `x` with its axis `from` at `to`, where one of the two is 0. */
static pb_value with_axis_moved(pb_graph *graph, pb_value x, int32_t from, int32_t to) {
    int32_t order[PB_MAX_RANK];
    for (int32_t axis = 0, next = 0; axis < rank_of(graph, x); axis++) {
        next += next == from && axis != to;
        order[axis] = axis == to ? from : next++;
    }
    return pb_node_transpose(graph, x, order);
}

/* The iteration becomes the first of the rows, or of the columns. */
static pb_value stack_contraction(const stacker *state) {
    pb_graph *graph = state->graph;
    const pb_node *node = state->node;
    pb_contraction axes = node->contraction;
    int32_t side = state->twins[1] != PB_NONE;
    pb_tuple free = side == 0 ? part(node->shape, axes.batch, axes.batch + axes.rows)
                              : rest(node->shape, axes.batch + axes.rows);
    if (!state->twins[0] == !state->twins[1] || pb_typical_size(graph, &free) > MOST_THIN_ROWS ||
        pb_typical_size(graph, &state->shape) > MOST_STACKED_ELEMENTS ||
        pb_value_size(graph, state->twins[side]) > MOST_STACKED_ELEMENTS) {
        return PB_NONE;
    }
    pb_value operands[] = {node->inputs[0], node->inputs[1]};
    operands[side] = with_axis_moved(graph, state->twins[side], 0, axes.batch + side * axes.sums);
    int32_t place = axes.batch + side * axes.rows;
    *(side == 0 ? &axes.rows : &axes.columns) += 1;
    return with_axis_moved(
        graph, pb_node_contract(graph, operands[0], operands[1], axes, node->type), place, 0);
}

static pb_value stack_node(const stacker *state) {
    pb_graph *graph = state->graph;
    pb_node twin = *state->node;
    pb_value inputs[PB_MAX_OPERANDS];
    twin.inputs = inputs;
    twin.shape = state->shape;
    switch (twin.kind) {
    case PB_NODE_INDEX:
        return indexed(graph, state->shape,
                       pb_index_substitute(graph->indices, twin.expression, state->from.at,
                                           state->to.at, state->from.rank));
    case PB_NODE_VIEW:
        return stack_view(state);
    case PB_NODE_CONTRACT:
        return stack_contraction(state);
    case PB_NODE_MAP:
    case PB_NODE_GATHER: {
        bool is_gather = twin.kind == PB_NODE_GATHER;
        for (int32_t i = 0; i < twin.input_count; i++) {
            inputs[i] = is_gather && i == 0 ? state->node->inputs[0] : stacked_input(state, i);
        }
        return is_gather && state->twins[0] ? PB_NONE : pb_node_add(graph, &twin);
    }
    default:
        return PB_NONE;
    }
}

/* The twin of a node in a loop's body, or PB_NONE. */
static pb_value find_twin(const pb_rewrite *rewrite, const pb_node *loop, pb_value original,
                          const pb_node *node) {
    const hoister *known = rewrite->entry_state;
    pb_graph *graph = rewrite->to;
    stacker state = {graph, loop->expression, pb_counted_trips(rewrite->from, loop), node};
    if (!state.trips || pb_varies_in_loop(graph->indices, loop, state.trips) ||
        node->input_count > PB_MAX_OPERANDS || node->shape.rank == PB_MAX_RANK) {
        return PB_NONE;
    }
    pb_index_vector all = pb_node_expressions(graph->arena, node);
    for (int32_t i = 0; i < all.count; i++) {
        pb_index first = fixed(graph, 0);
        pb_index but_counter =
            i < node->shape.rank
                ? all.items[i]
                : pb_index_substitute(graph->indices, all.items[i], &state.counter, &first, 1);
        if (pb_varies_in_loop(graph->indices, loop, but_counter)) {
            return PB_NONE;
        }
    }
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value input = pb_node_at(rewrite->from, original)->inputs[i];
        bool is_inside = pb_node_at(graph, node->inputs[i])->block == node->block;
        state.twins[i] = is_inside ? known->twins[input] : PB_NONE;
        if (is_inside && !state.twins[i]) {
            return PB_NONE;
        }
    }
    state.shape = joined(graph, TUPLE(state.trips), node->shape);
    state.from = joined(graph, TUPLE(state.counter), coordinates(graph, node->shape));
    state.to = coordinates(graph, state.shape);
    graph->block = graph->block_parents.items[node->block];
    pb_value twin = stack_node(&state);
    graph->block = node->block;
    return twin;
}

static pb_value hoist(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    const pb_graph *old = rewrite->from;
    pb_graph *graph = rewrite->to;
    if (!rewrite->entry_state) {
        hoister made = {pb_loops_by_block(old, rewrite->live, old->nodes.count),
                        PB_NEW(graph->arena, pb_value, old->nodes.count)};
        rewrite->entry_state = pb_duplicate(graph->arena, &made, 1, sizeof made);
    }
    const hoister *known = rewrite->entry_state;
    int32_t block = pb_node_at(old, original)->block;
    const pb_node *loop = known->loops[block];
    if (!loop || !pb_node_computes(node)) {
        return PB_NONE;
    }
    while (known->loops[block] && can_leave(rewrite, known->loops[block], node)) {
        block = old->block_parents.items[block];
        graph->block = graph->block_parents.items[graph->block];
    }
    if (graph->block != node->block) {
        return pb_node_rebuild(graph, node);
    }
    pb_value twin = known->twins[original] = find_twin(rewrite, loop, original, node);
    if (!twin || node->kind != PB_NODE_CONTRACT) {
        return PB_NONE;
    }
    return view(graph, twin, node->shape,
                joined(graph, TUPLE(loop->expression), coordinates(graph, node->shape)));
}

pb_graph *pb_hoist(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, hoist, NULL);
}
