/* Lays a forest out for the primitive `descend`, and looks up the weights of the leaves it finds.
 *
 * The roots come first. Each tree follows by levels, with the two children of a branch side by
 * side. A leaf's test always fails, and its second child is itself. */
#include "import/onnx/ml/forest.h"

#include <math.h>

#include "base/integer.h"
#include "graph/descent.h"

enum {
    NO_TARGET = -1,
    SEVERAL_TARGETS = -2,
    NO_NODE = -1, /* in a slot: a leaf with no weights, which stands in for a missing tree */
};

/* What is known of the nodes from one downwards. */
typedef struct subtree {
    enum {
        UNSEEN,
        OPEN,
        DONE
    } progress;
    int32_t target;
    int32_t first_slot; /* of its children; 0 until they are laid out */
} subtree;

typedef struct layout {
    pb_graph *graph;
    const pb_forest *forest;
    subtree *subtrees;
    PB_VECTOR(int32_t) slots; /* the node in each */
    /* If each tree gives to one target, as in boosting, each target's trees are a group, and a leaf
     * needs only one weight. Otherwise there is one group. */
    int32_t group_count, group_size;
} layout;

/* ---- Slots ---- */

static int32_t common_target(int32_t a, int32_t b) {
    return a == NO_TARGET || a == b ? b : b == NO_TARGET ? a : SEVERAL_TARGETS;
}

/* Depth first, on a stack of its own, since a tree may be a long chain. */
static void find_targets(layout *laid) {
    pb_arena *arena = laid->graph->arena;
    for (int32_t i = 0; i < laid->forest->nodes.count; i++) {
        laid->subtrees[i].target = NO_TARGET;
    }
    PB_EACH (weight, laid->forest->weights) {
        int32_t *target = &laid->subtrees[weight->leaf].target;
        *target = common_target(*target, weight->target);
    }
    PB_VECTOR(int32_t) stack = {0};
    PB_EACH (root, laid->forest->roots) {
        PB_PUSH(arena, stack, *root);
    }
    while (stack.count > 0) {
        int32_t top = stack.items[stack.count - 1];
        const pb_tree_node *node = &laid->forest->nodes.items[top];
        subtree *own = &laid->subtrees[top];
        own->progress = own->progress == UNSEEN ? OPEN : DONE;
        stack.count -= own->progress == DONE;
        for (int32_t side = 0; side < 2 && node->is_branch; side++) {
            const subtree *child = &laid->subtrees[node->children[side]];
            PB_REQUIRE(laid->graph, child->progress != OPEN, "a tree has a cycle");
            if (own->progress == OPEN) {
                PB_PUSH(arena, stack, node->children[side]);
            } else {
                own->target = common_target(own->target, child->target);
            }
        }
    }
}

static int32_t group_of(const layout *laid, int32_t root) {
    return laid->group_count > 1 ? (int32_t)pb_larger(laid->subtrees[root].target, 0) : 0;
}

static void place_roots(layout *laid) {
    pb_arena *arena = laid->graph->arena;
    laid->group_count = laid->forest->target_count;
    PB_EACH (root, laid->forest->roots) {
        laid->group_count = laid->subtrees[*root].target == SEVERAL_TARGETS ? 1 : laid->group_count;
    }
    int32_t *sizes = PB_NEW(arena, int32_t, laid->group_count);
    laid->group_size = 1;
    PB_EACH (root, laid->forest->roots) {
        laid->group_size = (int32_t)pb_larger(laid->group_size, ++sizes[group_of(laid, *root)]);
    }
    for (int64_t i = 0; i < (int64_t)laid->group_count * laid->group_size; i++) {
        PB_PUSH(arena, laid->slots, NO_NODE);
    }
    for (int32_t i = laid->forest->roots.count - 1; i >= 0; i--) {
        int32_t root = laid->forest->roots.items[i];
        int32_t group = group_of(laid, root);
        laid->slots.items[group * laid->group_size + --sizes[group]] = root;
    }
}

/* NULL for a leaf. */
static const pb_tree_node *branch_in(const layout *laid, int32_t slot) {
    int32_t position = laid->slots.items[slot];
    bool is_branch = position != NO_NODE && laid->forest->nodes.items[position].is_branch;
    return is_branch ? &laid->forest->nodes.items[position] : NULL;
}

static void place_children(layout *laid, int32_t slot) {
    const pb_tree_node *branch = branch_in(laid, slot);
    if (branch && laid->subtrees[laid->slots.items[slot]].first_slot == 0) {
        laid->subtrees[laid->slots.items[slot]].first_slot = laid->slots.count;
        PB_PUSH(laid->graph->arena, laid->slots, branch->children[0]);
        PB_PUSH(laid->graph->arena, laid->slots, branch->children[1]);
    }
}

static layout lay_out(pb_graph *graph, const pb_forest *forest) {
    layout laid = {graph, forest, PB_NEW(graph->arena, subtree, forest->nodes.count)};
    find_targets(&laid);
    place_roots(&laid);
    int32_t root_count = laid.slots.count;
    for (int32_t root = 0; root < root_count; root++) {
        int32_t slot = laid.slots.count;
        for (place_children(&laid, root); slot < laid.slots.count; slot++) {
            place_children(&laid, slot);
        }
    }
    return laid;
}

/* ---- Tables ---- */

/* The columns that the branches test: each feature that any does, or its negation, or both. */
typedef struct columns {
    pb_map positions;
    PB_VECTOR(int32_t) features;
    PB_VECTOR(bool) are_negated;
} columns;

static int64_t column_of(pb_arena *arena, columns *used, const pb_tree_node *branch) {
    const int32_t key[] = {branch->feature, branch->is_negated};
    int64_t position = pb_map_get(&used->positions, key, sizeof key, used->features.count);
    if (position == used->features.count) {
        pb_map_set(arena, &used->positions, key, sizeof key, position);
        PB_PUSH(arena, used->features, branch->feature);
        PB_PUSH(arena, used->are_negated, branch->is_negated);
    }
    return position;
}

static pb_value columns_of(pb_graph *graph, const columns *used, pb_value x) {
    pb_tuple count = TUPLE(fixed(graph, used->features.count));
    x = pb_take(graph, x, pb_node_literal(graph, PB_I32, &count, used->features.items), 1);
    return choose(graph, pb_node_literal(graph, PB_BOOL, &count, used->are_negated.items),
                  unary(graph, PB_NEG, x), x);
}

/* The slots of the leaves, as [rows, trees]. A forest that negates nothing reads x in place. */
static pb_value find_leaves(const layout *laid, pb_value x) {
    pb_graph *graph = laid->graph;
    int64_t last_feature = 0;
    bool negates = false;
    PB_EACH (node, laid->forest->nodes) {
        last_feature = pb_larger(last_feature, node->feature);
        negates |= node->is_negated;
    }
    pb_nonnegative_size(graph,
                        pb_index_plus(graph->indices, extent_of(graph, x, 1), -1 - last_feature),
                        "the trees test a feature that the input lacks");
    pb_type type = type_of(graph, x);
    uint64_t *links = PB_NEW(graph->arena, uint64_t, laid->slots.count);
    void *thresholds = pb_allocate(graph->arena, (size_t)laid->slots.count, pb_type_size(type));
    columns used = {0};
    for (int32_t slot = 0; slot < laid->slots.count; slot++) {
        const pb_tree_node *branch = branch_in(laid, slot);
        int64_t second = branch ? laid->subtrees[laid->slots.items[slot]].first_slot + 1 : slot;
        int64_t column = !branch   ? 0
                         : negates ? column_of(graph->arena, &used, branch)
                                   : branch->feature;
        links[slot] = (uint64_t)(second << PB_LINK_SHIFT | column);
        pb_bits_store(type, thresholds, slot,
                      pb_bits_from_real(type, branch ? branch->threshold : NAN));
    }
    pb_tuple count = TUPLE(fixed(graph, laid->slots.count));
    return pb_node_descend(graph, used.features.count > 0 ? columns_of(graph, &used, x) : x,
                           pb_node_literal(graph, PB_U64, &count, links),
                           pb_node_literal(graph, type, &count, thresholds),
                           laid->group_count * laid->group_size);
}

/* As [slots, the targets of a group]. */
static pb_value leaf_weights(const layout *laid, pb_type type, pb_scalar_op combiner) {
    pb_graph *graph = laid->graph;
    const pb_forest *forest = laid->forest;
    /* A node's weights are a list, linked from 1 up. */
    int32_t *firsts = PB_NEW(graph->arena, int32_t, forest->nodes.count);
    int32_t *nexts = PB_NEW(graph->arena, int32_t, forest->weights.count + 1);
    for (int32_t link = forest->weights.count; link > 0; link--) {
        int32_t *first = &firsts[forest->weights.items[link - 1].leaf];
        nexts[link] = *first;
        *first = link;
    }
    int64_t width = forest->target_count / laid->group_count;
    int64_t count = laid->slots.count * width;
    void *table = pb_allocate(graph->arena, (size_t)count, pb_type_size(type));
    for (int64_t i = 0; i < count; i++) {
        pb_bits_store(type, table, i, pb_scalar_identity(combiner, type));
    }
    for (int32_t slot = 0; slot < laid->slots.count; slot++) {
        int32_t node = laid->slots.items[slot];
        for (int32_t link = node == NO_NODE ? 0 : firsts[node]; link > 0; link = nexts[link]) {
            const pb_leaf_weight *weight = &forest->weights.items[link - 1];
            int64_t place = slot * width + weight->target % width;
            const pb_bits operands[] = {pb_bits_load(type, table, place),
                                        pb_bits_from_real(type, weight->value)};
            pb_bits_store(type, table, place, pb_scalar_evaluate(combiner, type, type, operands));
        }
    }
    pb_tuple shape = TUPLE(fixed(graph, laid->slots.count), fixed(graph, width));
    return pb_node_literal(graph, type, &shape, table);
}

pb_value pb_forest_evaluate(pb_graph *graph, const pb_forest *forest, pb_value x,
                            pb_scalar_op combiner) {
    PB_REQUIRE(graph, forest->target_count > 0, "the ensemble has no classes or targets");
    layout laid = lay_out(graph, forest);
    pb_value leaves =
        pb_split_axis(graph, find_leaves(&laid, x), 1, fixed(graph, laid.group_count), "the trees");
    pb_value weights = pb_take(graph, leaf_weights(&laid, type_of(graph, x), combiner), leaves, 0);
    return reshape(graph, reduce(graph, combiner, weights, axis_bit(2)),
                   TUPLE(extent_of(graph, x, 0), fixed(graph, forest->target_count)));
}
