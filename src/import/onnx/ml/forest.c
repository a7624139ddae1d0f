/* Every row walks every tree at once, with no branches: a step is three look-ups and a comparison.
 *
 * The nodes are laid out in slots, a tree at a time and by levels, with the two children of a
 * branch side by side. A slot has a threshold and a word, which packs the slot of the second child,
 * the feature and two flags. A leaf's test always fails and its second child is itself, so a walk
 * may take more steps than it needs. */
#include "import/onnx/ml/forest.h"

#include <math.h>

#include "base/integer.h"
#include "ops/loop.h"

enum {
    NO_TARGET = -1,
    SEVERAL_TARGETS = -2,
    EMPTY_SLOT = 0, /* a leaf with no weights, which stands in for a missing tree */
    NO_NODE = -1,
};

/* What is known of the nodes from one downwards. */
typedef struct subtree {
    int32_t depth;
    int32_t target;
    int32_t first_slot; /* of its children; 0 until they are laid out */
} subtree;

typedef struct layout {
    pb_graph *graph;
    const pb_forest *forest;
    subtree *subtrees;
    PB_VECTOR(int32_t) slots; /* the node in each */
    int32_t *root_slots;
    int32_t depth, feature_count;
    bool tests_equality, takes_nan; /* anywhere */
} layout;

/* ---- Laying out ---- */

static int32_t common_target(int32_t a, int32_t b) {
    return a == NO_TARGET || a == b ? b : b == NO_TARGET ? a : SEVERAL_TARGETS;
}

/* Depth first, on a stack of its own, since a tree may be a long chain. */
static void measure(layout *laid, int32_t root, uint8_t *progress) {
    enum {
        UNSEEN,
        OPEN,
        DONE
    };
    PB_VECTOR(int32_t) stack = {0};
    PB_PUSH(laid->graph->arena, stack, root);
    while (stack.count > 0) {
        int32_t top = stack.items[stack.count - 1];
        const pb_tree_node *node = &laid->forest->nodes.items[top];
        subtree *own = &laid->subtrees[top];
        bool is_new = progress[top] == UNSEEN;
        progress[top] = is_new ? OPEN : DONE;
        stack.count -= !is_new;
        for (int32_t side = 0; side < 2 && !node->is_leaf; side++) {
            int32_t child = node->children[side];
            PB_REQUIRE(laid->graph, progress[child] != OPEN, "a tree has a cycle");
            if (is_new) {
                PB_PUSH(laid->graph->arena, stack, child);
            } else {
                own->depth = (int32_t)pb_larger(own->depth, laid->subtrees[child].depth + 1);
                own->target = common_target(own->target, laid->subtrees[child].target);
            }
        }
    }
}

static void place_tree(layout *laid, int32_t root) {
    pb_arena *arena = laid->graph->arena;
    PB_PUSH(arena, laid->slots, root);
    for (int32_t slot = laid->slots.count - 1; slot < laid->slots.count; slot++) {
        const pb_tree_node *node = &laid->forest->nodes.items[laid->slots.items[slot]];
        subtree *own = &laid->subtrees[laid->slots.items[slot]];
        if (!node->is_leaf && own->first_slot == 0) {
            own->first_slot = laid->slots.count;
            PB_PUSH(arena, laid->slots, node->children[0]);
            PB_PUSH(arena, laid->slots, node->children[1]);
            laid->feature_count = (int32_t)pb_larger(laid->feature_count, node->feature + 1);
            laid->tests_equality |= node->tests_equality;
            laid->takes_nan |= node->takes_nan;
        }
    }
}

static layout lay_out(pb_graph *graph, const pb_forest *forest) {
    pb_arena *arena = graph->arena;
    layout laid = {graph, forest, PB_NEW(arena, subtree, forest->nodes.count),
                   .root_slots = PB_NEW(arena, int32_t, forest->roots.count)};
    for (int32_t i = 0; i < forest->nodes.count; i++) {
        laid.subtrees[i].target = NO_TARGET;
    }
    PB_EACH (weight, forest->weights) {
        int32_t *target = &laid.subtrees[weight->leaf].target;
        *target = common_target(*target, weight->target);
    }
    uint8_t *progress = PB_NEW(arena, uint8_t, forest->nodes.count);
    PB_PUSH(arena, laid.slots, NO_NODE);
    for (int32_t i = 0; i < forest->roots.count; i++) {
        int32_t root = forest->roots.items[i];
        measure(&laid, root, progress);
        laid.depth = (int32_t)pb_larger(laid.depth, laid.subtrees[root].depth);
        laid.root_slots[i] = laid.slots.count;
        place_tree(&laid, root);
    }
    return laid;
}

/* The slots of the roots, as [groups, trees]. If each tree gives to one target, as in boosting,
 * each target's trees are a group, and a leaf needs only one weight. Otherwise there is one group.
 */
static pb_value grouped_roots(const layout *laid) {
    pb_graph *graph = laid->graph;
    const pb_forest *forest = laid->forest;
    int32_t *sizes = PB_NEW(graph->arena, int32_t, forest->target_count);
    int64_t largest = 1;
    PB_EACH (root, forest->roots) {
        int32_t target = laid->subtrees[*root].target;
        if (target == SEVERAL_TARGETS) {
            pb_tuple shape = TUPLE(fixed(graph, 1), fixed(graph, forest->roots.count));
            return pb_node_literal(graph, PB_U32, &shape, laid->root_slots);
        }
        largest = target == NO_TARGET ? largest : pb_larger(largest, ++sizes[target]);
    }
    int32_t *slots = PB_NEW(graph->arena, int32_t, forest->target_count * largest);
    for (int32_t i = forest->roots.count - 1; i >= 0; i--) {
        int32_t target = laid->subtrees[forest->roots.items[i]].target;
        if (target != NO_TARGET) {
            slots[target * largest + --sizes[target]] = laid->root_slots[i];
        }
    }
    pb_tuple shape = TUPLE(fixed(graph, forest->target_count), fixed(graph, largest));
    return pb_node_literal(graph, PB_U32, &shape, slots);
}

/* As [slots, width], where the width is 1 or the number of targets. */
static pb_value leaf_weights(const layout *laid, pb_type type, int64_t width,
                             pb_scalar_op combiner) {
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
    void *table =
        pb_allocate(graph->arena, (size_t)(laid->slots.count * width), pb_type_size(type));
    for (int64_t i = 0; i < laid->slots.count * width; i++) {
        pb_bits_store(type, table, i, pb_scalar_identity(combiner, type));
    }
    for (int32_t slot = EMPTY_SLOT + 1; slot < laid->slots.count; slot++) {
        for (int32_t link = firsts[laid->slots.items[slot]]; link > 0; link = nexts[link]) {
            const pb_leaf_weight *weight = &forest->weights.items[link - 1];
            int64_t place = slot * width + weight->target % width;
            const pb_bits operands[] = {pb_bits_load(type, table, place),
                                        pb_bits_from_real(type, weight->value)};
            pb_bits_store(type, table, place, pb_scalar_evaluate(combiner, type, type, operands));
        }
    }
    return pb_node_literal(graph, type,
                           &TUPLE(fixed(graph, laid->slots.count), fixed(graph, width)), table);
}

/* ---- Walking ---- */

/* From the lowest bit, a word has the feature, the flags that any node needs, and the child. */
typedef struct walk {
    pb_value x, thresholds, words;
    int32_t feature_bits, child_shift;
    uint64_t equality_flag, nan_flag;
} walk;

static int32_t bits_for(int64_t count) {
    return count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 0;
}

static walk prepare_walk(const layout *laid, pb_value x) {
    pb_graph *graph = laid->graph;
    walk made = {x, .feature_bits = bits_for(laid->feature_count)};
    made.child_shift = made.feature_bits;
    made.equality_flag = laid->tests_equality ? UINT64_C(1) << made.child_shift++ : 0;
    made.nan_flag = laid->takes_nan ? UINT64_C(1) << made.child_shift++ : 0;
    int32_t count = laid->slots.count;
    pb_type word_type = made.child_shift + bits_for(count) <= 32 ? PB_U32 : PB_U64;
    pb_type type = type_of(graph, x);
    void *words = pb_allocate(graph->arena, (size_t)count, pb_type_size(word_type));
    void *thresholds = pb_allocate(graph->arena, (size_t)count, pb_type_size(type));
    for (int32_t slot = 0; slot < count; slot++) {
        int32_t position = laid->slots.items[slot];
        const pb_tree_node *node = slot == EMPTY_SLOT ? NULL : &laid->forest->nodes.items[position];
        uint64_t word = (uint64_t)slot << made.child_shift;
        double threshold = NAN;
        if (node && !node->is_leaf) {
            word = (uint64_t)(laid->subtrees[position].first_slot + 1) << made.child_shift |
                   (uint64_t)node->feature | (node->tests_equality ? made.equality_flag : 0) |
                   (node->takes_nan ? made.nan_flag : 0);
            threshold = node->threshold;
        }
        pb_bits_store(word_type, words, slot, word);
        pb_bits_store(type, thresholds, slot, pb_bits_from_real(type, threshold));
    }
    made.words = pb_node_literal(graph, word_type, &TUPLE(fixed(graph, count)), words);
    made.thresholds = pb_node_literal(graph, type, &TUPLE(fixed(graph, count)), thresholds);
    return made;
}

static pb_value has_flag(pb_graph *graph, pb_value word, uint64_t flag) {
    return cast(graph, pb_node_map_with_bits(graph, PB_AND, word, flag), PB_BOOL);
}

/* `slots` is [rows, groups, trees]. */
static pb_value step_down(pb_graph *graph, const walk *tables, pb_value slots) {
    pb_value word = pb_take(graph, tables->words, slots, 0);
    pb_value threshold = pb_take(graph, tables->thresholds, slots, 0);
    pb_value feature =
        pb_node_map_with_bits(graph, PB_AND, word, (UINT64_C(1) << tables->feature_bits) - 1);
    const pb_value place[] = {positions(graph, shape_of(graph, slots), 0), feature};
    pb_value x = pb_look_up(graph, tables->x, place, PB_COUNT(place));
    pb_value passes = at_most(graph, x, threshold);
    if (tables->equality_flag) {
        passes = choose(graph, has_flag(graph, word, tables->equality_flag),
                        equal(graph, x, threshold), passes);
    }
    if (tables->nan_flag) {
        passes = either(graph, passes,
                        both(graph, is_nan(graph, x), has_flag(graph, word, tables->nan_flag)));
    }
    pb_value second = cast_like(graph, shifted(graph, PB_SHR, word, tables->child_shift), slots);
    return subtract(graph, second, cast_like(graph, passes, slots));
}

static void take_steps(pb_graph *graph, const void *tables, __attribute__((unused)) pb_index number,
                       pb_value *slots) {
    *slots = step_down(graph, tables, *slots);
}

pb_value pb_forest_evaluate(pb_graph *graph, const pb_forest *forest, pb_value x,
                            pb_scalar_op combiner) {
    PB_REQUIRE(graph, forest->target_count > 0, "the ensemble has no classes or targets");
    layout laid = lay_out(graph, forest);
    pb_index rows = extent_of(graph, x, 0);
    pb_nonnegative_size(graph,
                        pb_index_plus(graph->indices, extent_of(graph, x, 1), -laid.feature_count),
                        "the trees test a feature that the input lacks");
    walk tables = prepare_walk(&laid, x);
    pb_value roots = grouped_roots(&laid);
    pb_value slots = pb_stretch(graph, roots, joined(graph, TUPLE(rows), shape_of(graph, roots)));
    pb_repeat(graph, fixed(graph, laid.depth), &slots, 1, take_steps, &tables);
    int64_t width = is_fixed_at(graph, extent_of(graph, roots, 0), 1) ? forest->target_count : 1;
    pb_value weights =
        pb_take(graph, leaf_weights(&laid, type_of(graph, x), width, combiner), slots, 0);
    return reshape(graph, reduce(graph, combiner, weights, axis_bit(2)),
                   TUPLE(rows, fixed(graph, forest->target_count)));
}
