#include "graph/loop.h"

#include "base/integer.h"
#include "graph/symbolic.h"

pb_index pb_loop_counter_below(pb_index_pool *pool, pb_index trips) {
    pb_symbol counter = {
        .name = pb_format(pool->arena, "counter%d", pool->symbols.count),
        .kind = PB_SYMBOL_COUNTER,
        .maximum = INT32_MAX,
    };
    if (trips && pb_index_typical(pool, trips) <= INT32_MAX) {
        /* A range of one value would make the counter a constant. */
        counter.maximum =
            pb_smaller(pb_larger(pb_index_at(pool, trips)->high, 2) - 1, PB_UNBOUNDED);
        if (!pb_index_is_constant(pool, trips, NULL)) {
            counter.bound = pb_index_plus(pool, pb_index_upper_bound(pool, trips), -1);
        }
    }
    return pb_index_symbol(pool, counter);
}

pb_index_vector pb_node_expressions(pb_arena *arena, const pb_node *node) {
    pb_index_vector all = {0};
    const pb_tuple *tuples[] = {&node->shape, &node->subscripts};
    for (int32_t i = 0; i < PB_COUNT(tuples); i++) {
        for (int32_t axis = 0; axis < tuples[i]->rank; axis++) {
            PB_PUSH(arena, all, tuples[i]->at[axis]);
        }
    }
    for (int32_t i = 0; i < node->guard.count; i++) {
        PB_PUSH(arena, all, node->guard.conditions[i]);
    }
    if (node->expression) {
        PB_PUSH(arena, all, node->expression);
    }
    return all;
}

bool pb_node_uses(const pb_graph *graph, const pb_node *node, pb_index symbol) {
    if (!pb_node_has_symbols(graph, node)) {
        return false;
    }
    pb_index_vector all = pb_node_expressions(graph->arena, node);
    bool found = false;
    PB_EACH (expression, all) {
        found |= pb_index_uses(graph->indices, *expression, symbol);
    }
    return found;
}

const pb_node **pb_loops_by_block(const pb_graph *graph, const bool *live, int32_t value_count) {
    const pb_node **loops = PB_NEW(graph->arena, const pb_node *, graph->block_parents.count);
    for (pb_value value = 1; value < value_count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (live[value] && node->kind == PB_NODE_LOOP) {
            loops[node->blocks[0]] = node;
        }
    }
    return loops;
}

int32_t pb_carry_place(const pb_node *loop, pb_value parameter) {
    pb_carries carries = pb_carries_of(loop);
    int32_t place = 0;
    while (place < carries.count && carries.parameters[place] != parameter) {
        place++;
    }
    return place;
}

pb_index pb_scalar_as_index(const pb_graph *graph, pb_value scalar) {
    const pb_node *node = pb_node_at(graph, scalar);
    pb_type type = node->type;
    if (node->shape.rank > 0 || (type != PB_BOOL && type != PB_I32 && type != PB_I64)) {
        return PB_NO_INDEX;
    }
    pb_bits bits;
    if (pb_node_is_splat(graph, scalar, &bits)) {
        return pb_index_constant(graph->indices, pb_bits_to_integer(type, bits));
    }
    node = pb_node_is_map(node, PB_CAST) ? pb_node_at(graph, node->inputs[0]) : node;
    return node->kind == PB_NODE_INDEX
               ? pb_scalar_symbolic(graph->indices, PB_CAST, type, &node->expression)
               : PB_NO_INDEX;
}

bool pb_varies_in_loop(pb_index_pool *indices, const pb_node *loop, pb_index index) {
    pb_index_vector symbols = {0};
    pb_index_collect(indices, index, PB_INDEX_SYMBOL, &symbols);
    bool varies = false;
    PB_EACH (symbol, symbols) {
        int32_t number = pb_index_at(indices, *symbol)->number;
        varies |=
            indices->symbols.items[number].kind == PB_SYMBOL_DATA || *symbol == loop->expression;
    }
    return varies;
}

static bool uses_only_dimensions(pb_index_pool *pool, pb_index index) {
    pb_index_vector symbols = {0};
    pb_index_collect(pool, index, PB_INDEX_SYMBOL, &symbols);
    bool all = true;
    PB_EACH (symbol, symbols) {
        all &= pool->symbols.items[pb_index_at(pool, *symbol)->number].kind == PB_SYMBOL_DIMENSION;
    }
    return all;
}

/* The one element of a value, if at most `depth` maps and views make it from dimensions. */
static pb_index from_dimensions(const pb_graph *graph, pb_value value, int32_t depth) {
    pb_index_pool *pool = graph->indices;
    const pb_node *node = pb_node_at(graph, value);
    pb_bits bits;
    if (pb_type_is(node->type, PB_FLOAT) || node->type == PB_U64 || node->guard.count > 0 ||
        !pb_index_equals(pool, pb_shape_size(pool, &node->shape), 1)) {
        return PB_NO_INDEX;
    }
    if (pb_node_is_splat(graph, value, &bits)) {
        return pb_index_constant(pool, pb_bits_to_integer(node->type, bits));
    }
    if (node->kind == PB_NODE_INDEX) {
        return uses_only_dimensions(pool, node->expression) ? node->expression : PB_NO_INDEX;
    }
    if (depth == 0 || (node->kind != PB_NODE_MAP && node->kind != PB_NODE_VIEW)) {
        return PB_NO_INDEX;
    }
    pb_index operands[PB_MAX_OPERANDS] = {0};
    for (int32_t i = 0; i < node->input_count; i++) {
        operands[i] = from_dimensions(graph, node->inputs[i], depth - 1);
        if (!operands[i]) {
            return PB_NO_INDEX;
        }
    }
    return node->kind == PB_NODE_VIEW ? operands[0]
                                      : pb_scalar_symbolic(pool, node->op, node->type, operands);
}

pb_index pb_known_condition(const pb_graph *graph, const pb_node *branch) {
    const int32_t deepest = 6; /* a few comparisons, joined and reshaped */
    return from_dimensions(graph, branch->inputs[0], deepest);
}

static bool is_true(const pb_graph *graph, pb_value condition) {
    pb_index known = pb_scalar_as_index(graph, condition);
    return known != PB_NO_INDEX && !pb_index_equals(graph->indices, known, 0);
}

pb_index pb_counted_trips(const pb_graph *graph, const pb_node *loop) {
    pb_carries carries = pb_carries_of(loop);
    pb_index trips = pb_scalar_as_index(graph, loop->inputs[0]);
    bool goes_on = is_true(graph, carries.initial[0]) &&
                   (carries.next[0] == carries.parameters[0] || is_true(graph, carries.next[0]));
    return goes_on && trips != PB_NO_INDEX
               ? pb_index_max(graph->indices, trips, pb_index_constant(graph->indices, 0))
               : PB_NO_INDEX;
}
