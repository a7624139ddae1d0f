/* The tree ensembles. The two older ops list nodes and leaves together, by tree and number. The
 * newer TreeEnsemble lists them apart, and refers to them by position. Both become a forest. */
#include <math.h>
#include <string.h>

#include "import/onnx/ml/forest.h"
#include "import/onnx/ml/ml.h"

/* In the order of TreeEnsemble's numbers. */
typedef enum test {
    AT_MOST,
    LESS,
    AT_LEAST,
    GREATER,
    EQUAL,
    UNEQUAL,
    MEMBER,
    LEAF,
} test;

typedef enum aggregate {
    AVERAGE,
    SUM,
    MIN,
    MAX,
} aggregate;

/* ---- Attributes ---- */

static const int64_t *integers_of(const pb_onnx_call *call, const char *name, int32_t count) {
    pb_onnx_attribute attribute = pb_onnx_list(call, name);
    PB_REQUIRE(call->graph, attribute.integers.count == count,
               "the attribute '%s' must have %d integers, but has %d", name, count,
               attribute.integers.count);
    return attribute.integers.items;
}

/* From floats or from a tensor, which may stand under NAME_as_tensor. */
static pb_onnx_attribute numbers_of(const pb_onnx_call *call, const char *name) {
    pb_arena *arena = call->graph->arena;
    pb_onnx_attribute attribute = pb_onnx_list(call, pb_format(arena, "%s_as_tensor", name));
    attribute = attribute.tensor.message.data ? attribute : pb_onnx_list(call, name);
    if (attribute.tensor.message.data) {
        pb_array tensor = pb_onnx_tensor_decode(&call->importer->files, &attribute.tensor);
        for (int64_t i = 0; i < tensor.count; i++) {
            PB_PUSH(arena, attribute.reals,
                    pb_bits_to_real(tensor.type, pb_bits_load(tensor.type, tensor.data, i)));
        }
    }
    return attribute;
}

static const double *reals_of(const pb_onnx_call *call, const char *name, int32_t count) {
    pb_onnx_attribute attribute = numbers_of(call, name);
    PB_REQUIRE(call->graph, attribute.reals.count == count,
               "the attribute '%s' must have %d numbers, but has %d", name, count,
               attribute.reals.count);
    return attribute.reals.items;
}

static const int64_t *nan_flags(const pb_onnx_call *call, int32_t count) {
    static const char name[] = "nodes_missing_value_tracks_true";
    return pb_onnx_list(call, name).integers.count > 0 ? integers_of(call, name, count)
                                                       : PB_NEW(call->graph->arena, int64_t, count);
}

static int32_t within(const pb_onnx_call *call, int64_t number, int32_t count, const char *what) {
    PB_REQUIRE(call->graph, number >= 0 && number < count, "a tree names a %s that does not exist",
               what);
    return (int32_t)number;
}

/* ---- Branches ---- */

/* `node` has the true child first, and takes NaN there if the model says so. Every order is
 * "at most", of the threshold or the number before it, and perhaps with the children swapped. */
static pb_tree_node normalized(pb_tree_node node, test kind, pb_type type) {
    bool is_single = type == PB_F32;
    node.threshold = is_single ? (float)node.threshold : node.threshold;
    node.tests_equality = kind == EQUAL || kind == UNEQUAL;
    if (kind == UNEQUAL || ((kind == AT_LEAST || kind == GREATER) && !isnan(node.threshold))) {
        int32_t first = node.children[0];
        node.children[0] = node.children[1];
        node.children[1] = first;
        node.takes_nan = !node.takes_nan && kind != UNEQUAL;
    }
    if (kind == LESS || kind == AT_LEAST) {
        node.threshold = node.threshold == -INFINITY ? NAN
                         : is_single                 ? nextafterf((float)node.threshold, -INFINITY)
                                                     : nextafter(node.threshold, -INFINITY);
    }
    return node;
}

static pb_value features_of(const pb_onnx_call *call) {
    pb_value x = pb_ml_rows(call, 0);
    return type_of(call->graph, x) == PB_F64 ? x : cast(call->graph, x, PB_F32);
}

/* ---- The older ops ---- */

static test test_named(const pb_onnx_call *call, const char *name) {
    static const char *const names[] = {
        [AT_MOST] = "BRANCH_LEQ", [LESS] = "BRANCH_LT",  [AT_LEAST] = "BRANCH_GTE",
        [GREATER] = "BRANCH_GT",  [EQUAL] = "BRANCH_EQ", [UNEQUAL] = "BRANCH_NEQ",
        [LEAF] = "LEAF"};
    for (int32_t kind = 0; kind < PB_COUNT(names); kind++) {
        if (names[kind] && strcmp(names[kind], name) == 0) {
            return (test)kind;
        }
    }
    pb_graph_fail(call->graph, PB_INVALID, "a tree has a node of the unknown mode '%s'", name);
}

/* The nodes' trees and numbers. Converters list a tree's nodes together and in order, so only those
 * that stand elsewhere need a map. */
typedef struct directory {
    const pb_onnx_call *call;
    const int64_t *trees, *numbers;
    int32_t count;
    pb_map roots, strays;
} directory;

static int32_t root_of(const directory *nodes, int64_t tree) {
    return (int32_t)pb_map_get(&nodes->roots, &tree, sizeof tree, -1);
}

static int32_t position_of(const directory *nodes, int64_t tree, int64_t number) {
    int32_t root = within(nodes->call, root_of(nodes, tree), nodes->count, "tree");
    if (number >= 0 && number < nodes->count - root && nodes->trees[root + number] == tree &&
        nodes->numbers[root + number] == number) {
        return root + (int32_t)number;
    }
    const int64_t key[] = {tree, number};
    return within(nodes->call, pb_map_get(&nodes->strays, key, sizeof key, -1), nodes->count,
                  "node");
}

/* A tree's first node is its root. */
static directory list_nodes(const pb_onnx_call *call, pb_forest *forest) {
    pb_arena *arena = call->graph->arena;
    int32_t count = pb_onnx_list(call, "nodes_modes").words.count;
    directory nodes = {call, integers_of(call, "nodes_treeids", count),
                       integers_of(call, "nodes_nodeids", count), count};
    for (int32_t i = 0; i < count; i++) {
        const int64_t key[] = {nodes.trees[i], nodes.numbers[i]};
        if (root_of(&nodes, key[0]) < 0) {
            pb_map_set(arena, &nodes.roots, &key[0], sizeof key[0], i);
            PB_PUSH(arena, forest->roots, i);
        }
        if (i - root_of(&nodes, key[0]) != key[1]) {
            pb_map_set(arena, &nodes.strays, key, sizeof key, i);
        }
    }
    return nodes;
}

static void read_nodes(const directory *nodes, pb_type type, pb_forest *forest) {
    const pb_onnx_call *call = nodes->call;
    const char *const *modes = pb_onnx_list(call, "nodes_modes").words.items;
    const int64_t *features = integers_of(call, "nodes_featureids", nodes->count);
    const int64_t *if_true = integers_of(call, "nodes_truenodeids", nodes->count);
    const int64_t *if_false = integers_of(call, "nodes_falsenodeids", nodes->count);
    const int64_t *takes_nan = nan_flags(call, nodes->count);
    const double *thresholds = reals_of(call, "nodes_values", nodes->count);
    for (int32_t i = 0; i < nodes->count; i++) {
        test kind = test_named(call, modes[i]);
        pb_tree_node node = {.is_leaf = true};
        if (kind != LEAF) {
            node = (pb_tree_node){.takes_nan = takes_nan[i] != 0,
                                  .feature = within(call, features[i], INT32_MAX, "feature"),
                                  .children = {position_of(nodes, nodes->trees[i], if_true[i]),
                                               position_of(nodes, nodes->trees[i], if_false[i])},
                                  .threshold = thresholds[i]};
        }
        PB_PUSH(call->graph->arena, forest->nodes, normalized(node, kind, type));
    }
}

/* The attributes of the weights start with `prefix`. Some converters also give weights to branches,
 * where they mean nothing. */
static pb_forest read_forest(const pb_onnx_call *call, const char *prefix, int32_t target_count) {
    pb_arena *arena = call->graph->arena;
    pb_forest forest = {.target_count = target_count};
    directory nodes = list_nodes(call, &forest);
    read_nodes(&nodes, type_of(call->graph, features_of(call)), &forest);
    pb_onnx_attribute weights = numbers_of(call, pb_format(arena, "%s_weights", prefix));
    int32_t count = weights.reals.count;
    const int64_t *trees = integers_of(call, pb_format(arena, "%s_treeids", prefix), count);
    const int64_t *leaves = integers_of(call, pb_format(arena, "%s_nodeids", prefix), count);
    const int64_t *targets = integers_of(call, pb_format(arena, "%s_ids", prefix), count);
    for (int32_t i = 0; i < count; i++) {
        int32_t leaf = position_of(&nodes, trees[i], leaves[i]);
        if (forest.nodes.items[leaf].is_leaf) {
            PB_PUSH(arena, forest.weights,
                    {leaf, within(call, targets[i], target_count, prefix), weights.reals.items[i]});
        }
    }
    return forest;
}

/* A target that no leaf gives to is 0. */
static pb_value aggregated(const pb_onnx_call *call, const pb_forest *forest, aggregate kind) {
    pb_graph *graph = call->graph;
    pb_scalar_op combiner = kind == MIN ? PB_MIN : kind == MAX ? PB_MAX : PB_ADD;
    pb_value y = pb_forest_evaluate(graph, forest, features_of(call), combiner);
    if (combiner != PB_ADD) {
        pb_value nothing = number(graph, y, kind == MIN ? INFINITY : -INFINITY);
        return masked(graph, unequal(graph, y, nothing), y);
    }
    return kind == AVERAGE ? divide(graph, y, number(graph, y, forest->roots.count)) : y;
}

static pb_value with_base_values(const pb_onnx_call *call, pb_value scores) {
    pb_graph *graph = call->graph;
    pb_onnx_attribute bases = numbers_of(call, "base_values");
    if (bases.reals.count == 0) {
        return scores;
    }
    pb_value listed = vector_literal(graph, PB_F64, bases.reals.items, bases.reals.count);
    return add(graph, scores,
               pb_stretch(graph, cast_like(graph, listed, scores), shape_of(graph, scores)));
}

static void regress(const pb_onnx_call *call) {
    static const char *const names[] = {"SUM", "AVERAGE", "MIN", "MAX", NULL};
    static const aggregate kinds[] = {SUM, AVERAGE, MIN, MAX};
    pb_graph *graph = call->graph;
    pb_forest forest = read_forest(call, "target", (int32_t)pb_onnx_size(call, "n_targets", 1, 1));
    pb_value y =
        aggregated(call, &forest, kinds[pb_onnx_choice(call, "aggregate_function", names)]);
    y = pb_ml_transformed(graph, pb_ml_transform_of(call), with_base_values(call, y));
    pb_onnx_give(call, 0, cast(graph, y, PB_F32));
}

/* Two classes, with weights for only the first, which are the score of the second. It is a
 * probability if no weight is negative. */
static void classify_by_one_score(const pb_onnx_call *call, pb_forest *forest) {
    pb_graph *graph = call->graph;
    bool is_probability = true;
    forest->target_count = 1;
    PB_EACH (weight, forest->weights) {
        is_probability &= weight->value >= 0;
    }
    pb_value score = with_base_values(call, aggregated(call, forest, SUM));
    pb_ml_give_labels(call, less(graph, number(graph, score, is_probability ? 0.5 : 0),
                                 pb_pick(graph, score, 1, fixed(graph, 0))));
    pb_value scores = pb_ml_both_classes(graph, pb_ml_transform_of(call), score, is_probability);
    pb_onnx_give(call, 1, cast(graph, scores, PB_F32));
}

static void classify(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_forest forest = read_forest(call, "class", pb_ml_class_count(call));
    bool has_one_score =
        forest.target_count == 2 && numbers_of(call, "base_values").reals.count < 2;
    PB_EACH (weight, forest.weights) {
        has_one_score &= weight->target == 0;
    }
    if (has_one_score) {
        classify_by_one_score(call, &forest);
        return;
    }
    pb_value scores = with_base_values(call, aggregated(call, &forest, SUM));
    pb_ml_give_labels(call, pb_extreme_position(graph, PB_MAX, scores, 1, false));
    scores = pb_ml_transformed(graph, pb_ml_transform_of(call), scores);
    pb_onnx_give(call, 1, cast(graph, scores, PB_F32));
}

/* ---- TreeEnsemble ---- */

/* A test for membership is a chain of tests for equality, of which `node` becomes the first. Each
 * set ends with a NaN, and *next moves past it. */
static pb_tree_node chain_members(const pb_onnx_call *call, pb_forest *forest, pb_tree_node node,
                                  const pb_onnx_attribute *members, int32_t *next) {
    pb_type type = type_of(call->graph, features_of(call));
    node.threshold = NAN;
    for (; *next < members->reals.count && !isnan(members->reals.items[*next]); ++*next) {
        if (!isnan(node.threshold)) {
            PB_PUSH(call->graph->arena, forest->nodes, normalized(node, EQUAL, type));
            node.children[1] = forest->nodes.count - 1;
        }
        node.threshold = members->reals.items[*next];
    }
    ++*next;
    return normalized(node, EQUAL, type);
}

/* The leaves come after the `count` branches. */
static void read_children(const pb_onnx_call *call, pb_forest *forest, int32_t count,
                          int32_t side) {
    const int64_t *numbers =
        integers_of(call, side == 0 ? "nodes_truenodeids" : "nodes_falsenodeids", count);
    const int64_t *are_leaves =
        integers_of(call, side == 0 ? "nodes_trueleafs" : "nodes_falseleafs", count);
    for (int32_t i = 0; i < count; i++) {
        forest->nodes.items[i].children[side] =
            are_leaves[i] ? count + within(call, numbers[i], forest->weights.count, "leaf")
                          : within(call, numbers[i], count, "node");
    }
}

static pb_forest read_ensemble(const pb_onnx_call *call) {
    pb_arena *arena = call->graph->arena;
    pb_forest forest = {.target_count = (int32_t)pb_onnx_size(call, "n_targets", 1, 1)};
    pb_onnx_attribute modes = numbers_of(call, "nodes_modes");
    int32_t count = modes.reals.count;
    const int64_t *features = integers_of(call, "nodes_featureids", count);
    const int64_t *takes_nan = nan_flags(call, count);
    const double *thresholds = reals_of(call, "nodes_splits", count);
    for (int32_t i = 0; i < count; i++) {
        PB_PUSH(arena, forest.nodes,
                {.takes_nan = takes_nan[i] != 0,
                 .feature = within(call, features[i], INT32_MAX, "feature"),
                 .threshold = thresholds[i]});
    }
    pb_onnx_attribute weights = numbers_of(call, "leaf_weights");
    const int64_t *targets = integers_of(call, "leaf_targetids", weights.reals.count);
    for (int32_t i = 0; i < weights.reals.count; i++) {
        PB_PUSH(arena, forest.nodes, {.is_leaf = true});
        PB_PUSH(arena, forest.weights,
                {count + i, within(call, targets[i], forest.target_count, "target"),
                 weights.reals.items[i]});
    }
    read_children(call, &forest, count, 0);
    read_children(call, &forest, count, 1);

    pb_type type = type_of(call->graph, features_of(call));
    pb_onnx_attribute members = numbers_of(call, "membership_values");
    int32_t next_member = 0;
    for (int32_t i = 0; i < count; i++) {
        double mode = modes.reals.items[i];
        PB_REQUIRE(call->graph, mode >= 0 && mode < LEAF, "a tree has a node of an unknown mode");
        pb_tree_node node = forest.nodes.items[i];
        node = (test)mode == MEMBER ? chain_members(call, &forest, node, &members, &next_member)
                                    : normalized(node, (test)mode, type);
        forest.nodes.items[i] = node;
    }
    pb_onnx_attribute roots = pb_onnx_list(call, "tree_roots");
    PB_EACH (root, roots.integers) {
        PB_PUSH(arena, forest.roots, within(call, *root, count, "root"));
    }
    return forest;
}

static void ensemble(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    int64_t kind = pb_onnx_size(call, "aggregate_function", 0, SUM);
    int64_t transform = pb_onnx_size(call, "post_transform", 0, PB_ML_NONE);
    PB_REQUIRE(graph, kind <= MAX && transform <= PB_ML_PROBIT,
               "the aggregate_function or the post_transform is unknown");
    pb_forest forest = read_ensemble(call);
    pb_value y = pb_ml_transformed(graph, (pb_ml_transform)transform,
                                   aggregated(call, &forest, (aggregate)kind));
    pb_onnx_give(call, 0, cast_like(graph, y, pb_onnx_tensor_input(call, 0)));
}

/* Hit rates are hints that change no result. */
#define NODE_ATTRIBUTES                                                                            \
    "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true "          \
    "nodes_modes nodes_truenodeids post_transform "
#define OLDER_ATTRIBUTES                                                                           \
    NODE_ATTRIBUTES "base_values base_values_as_tensor nodes_hitrates_as_tensor nodes_nodeids "    \
                    "nodes_treeids nodes_values nodes_values_as_tensor "

const pb_onnx_rule pb_ml_tree_rules[] = {
    {"TreeEnsemble", ensemble, 1, 1,
     NODE_ATTRIBUTES "aggregate_function leaf_targetids leaf_weights membership_values n_targets "
                     "nodes_falseleafs nodes_splits nodes_trueleafs tree_roots"},
    {"TreeEnsembleClassifier", classify, 1, 2,
     OLDER_ATTRIBUTES "class_ids class_nodeids class_treeids class_weights class_weights_as_tensor "
                      "classlabels_int64s classlabels_strings"},
    {"TreeEnsembleRegressor", regress, 1, 1,
     OLDER_ATTRIBUTES "aggregate_function n_targets target_ids target_nodeids target_treeids "
                      "target_weights target_weights_as_tensor"},
    {0},
};
