/* Needs scalar factors to have left the operands of later contractions. Keeps results exactly.
 *
 * Projections of one value, such as attention's queries, keys and values, become one contraction
 * with their weights side by side, and their biases likewise: one launch reads the value once. Each
 * is then a slice of the result. An epilogue cannot apply to a slice, so a projection that feeds
 * other elementwise work is left to fuse with that instead. */
#include "graph/shorthand.h"
#include "passes/passes.h"
#include "passes/quantized_matrix.h"
#include "passes/rewrite.h"

typedef struct projection {
    pb_value contraction;
    pb_value bias; /* a view of a constant that varies only along the columns, or PB_NONE */
    pb_value end;  /* the contraction, or its sum with the bias */
} projection;

typedef PB_VECTOR(projection) projection_vector;

typedef struct merger {
    projection_vector projections;
    pb_value *slices; /* for each end that has been merged, its value in the new graph */
} merger;

static bool is_projection(const pb_rewrite *rewrite, const pb_node *node) {
    return node->kind == PB_NODE_CONTRACT && node->contraction.columns == 1 &&
           !pb_is_kept(rewrite->from, node) && !rewrite->is_constant[node->inputs[0]] &&
           rewrite->is_constant[node->inputs[1]];
}

static bool is_bias(const pb_rewrite *rewrite, pb_value value) {
    const pb_node *node = pb_node_at(rewrite->from, value);
    bool has_symbols = false;
    for (int32_t axis = 0; axis < node->subscripts.rank; axis++) {
        has_symbols |= pb_index_at(rewrite->to->indices, node->subscripts.at[axis])->has_symbols;
    }
    return node->kind == PB_NODE_VIEW && node->guard.count == 0 && !has_symbols &&
           rewrite->is_constant[node->inputs[0]] &&
           (pb_varying_axes(rewrite->from, value) & ~(1U << (node->shape.rank - 1))) == 0;
}

/* Walks from the outputs up, so that a value's users are seen before it. */
static merger *find_projections(const pb_rewrite *rewrite) {
    const pb_graph *graph = rewrite->from;
    pb_arena *arena = rewrite->to->arena;
    bool *feeds_map = PB_NEW(arena, bool, graph->nodes.count); /* directly or through views */
    pb_value *users = PB_NEW(arena, pb_value, graph->nodes.count);
    merger *state = PB_NEW(arena, merger, 1);
    state->slices = PB_NEW(arena, pb_value, graph->nodes.count);
    for (pb_value value = graph->nodes.count - 1; value > 0; value--) {
        const pb_node *node = pb_node_at(graph, value);
        for (int32_t i = 0; rewrite->live[value] && i < node->input_count; i++) {
            users[node->inputs[i]] = value;
            feeds_map[node->inputs[i]] |=
                node->kind == PB_NODE_MAP || (node->kind == PB_NODE_VIEW && feeds_map[value]);
        }
        if (!rewrite->live[value] || !is_projection(rewrite, node)) {
            continue;
        }
        projection found = {value, PB_NONE, value};
        const pb_node *user = pb_node_at(graph, users[value]);
        if (rewrite->use_counts[value] == 1 && pb_node_is_map(user, PB_ADD) &&
            user->block == node->block &&
            is_bias(rewrite, user->inputs[user->inputs[0] == value])) {
            found = (projection){value, user->inputs[user->inputs[0] == value], users[value]};
        }
        if (!feeds_map[found.end]) {
            PB_PUSH(arena, state->projections, found);
        }
    }
    return state;
}

static bool can_merge(const pb_graph *graph, const pb_node *a, const pb_node *b) {
    return pb_node_at(graph, a->inputs[1])->type == pb_node_at(graph, b->inputs[1])->type &&
           a->inputs[0] == b->inputs[0] && a->type == b->type && a->block == b->block &&
           a->contraction.batch == b->contraction.batch &&
           a->contraction.sums == b->contraction.sums &&
           a->contraction.may_round_left == b->contraction.may_round_left &&
           a->contraction.may_split_left == b->contraction.may_split_left;
}

static bool find_codes(const pb_rewrite *rewrite, pb_node node, pb_dequantization *found) {
    node.inputs = (pb_value[]){PB_NONE, rewrite->moved[node.inputs[1]]};
    return pb_find_dequantization(rewrite->to, &node, found);
}

/* Side by side with any other weights, quantised ones would have to be expanded. */
static bool are_stored_alike(const pb_rewrite *rewrite, const pb_node *a, const pb_node *b) {
    pb_dequantization codes[2];
    bool is_quantized = find_codes(rewrite, *a, &codes[0]);
    return is_quantized == find_codes(rewrite, *b, &codes[1]) &&
           (!is_quantized || pb_are_quantized_alike(&codes[0], &codes[1]));
}

/* One element for each column. Without a bias it is -0, which adds nothing to any number. */
static pb_value bias_vector(const pb_rewrite *rewrite, const projection *member) {
    pb_graph *graph = rewrite->to;
    const pb_node *node = pb_node_at(rewrite->from, member->contraction);
    pb_tuple shape = pb_tuple_slice(&node->shape, node->shape.rank - 1, 1);
    if (!member->bias) {
        return pb_node_splat(graph, node->type, &shape, pb_bits_from_real(node->type, -0.0));
    }
    const pb_node *view = pb_node_at(rewrite->from, member->bias);
    pb_tuple column = {1, {pb_index_variable(graph->indices, node->shape.rank - 1, shape.at[0])}};
    pb_tuple own = coordinates(graph, shape);
    pb_tuple subscripts = pb_tuple_substitute(graph->indices, &view->subscripts, &column, &own);
    return pb_node_view(graph, rewrite->moved[view->inputs[0]], &shape, &subscripts);
}

static void merge(const pb_rewrite *rewrite, const pb_node *first, projection_vector members) {
    pb_graph *graph = rewrite->to;
    merger *state = rewrite->entry_state;
    pb_value *weights = PB_NEW(graph->arena, pb_value, members.count);
    pb_value *biases = PB_NEW(graph->arena, pb_value, members.count);
    bool has_bias = false;
    for (int32_t i = 0; i < members.count; i++) {
        weights[i] =
            rewrite->moved[pb_node_at(rewrite->from, members.items[i].contraction)->inputs[1]];
        biases[i] = bias_vector(rewrite, &members.items[i]);
        has_bias |= members.items[i].bias != PB_NONE;
    }
    pb_contraction axes = first->contraction;
    pb_value weight = pb_node_concat(graph, weights, members.count, axes.batch + axes.sums);
    pb_value merged = pb_node_contract(graph, first->inputs[0], weight, axes, first->type);
    if (has_bias) {
        pb_value bias = pb_node_broadcast(graph, pb_node_concat(graph, biases, members.count, 0),
                                          &pb_node_at(graph, merged)->shape);
        merged = pb_node_map(graph, PB_ADD, merged, bias, PB_NONE);
    }
    pb_index start = fixed(graph, 0);
    for (int32_t i = 0; i < members.count; i++) {
        pb_index count = extent_of(graph, biases[i], 0);
        state->slices[members.items[i].end] =
            pb_node_slice(graph, merged, first->shape.rank - 1, start, count);
        start = pb_index_add(graph->indices, start, count);
    }
}

static pb_value merge_at_first(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    if (!rewrite->entry_state) {
        rewrite->entry_state = find_projections(rewrite);
    }
    const merger *state = rewrite->entry_state;
    projection_vector members = {0};
    for (int32_t i = state->projections.count - 1; node->kind == PB_NODE_CONTRACT && i >= 0; i--) {
        projection other = state->projections.items[i];
        const pb_node *a = pb_node_at(rewrite->from, original);
        const pb_node *b = pb_node_at(rewrite->from, other.contraction);
        if (can_merge(rewrite->from, a, b) && (a == b || are_stored_alike(rewrite, a, b))) {
            PB_PUSH(rewrite->to->arena, members, other);
        }
    }
    if (members.count > 1 && members.items[0].contraction == original) {
        merge(rewrite, node, members);
    }
    return state->slices[original];
}

pb_graph *pb_merge_contractions(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, merge_at_first, NULL);
}
