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

/* A branch as a model states it. */
typedef struct question {
    test kind;
    int32_t feature;
    double threshold;
    bool is_true_of_nan;
    int32_t if_true, if_false;
} question;

typedef struct builder {
    pb_arena *arena;
    pb_type type; /* of the features */
    pb_forest forest;
} builder;

/* "Less than x" is "at most this". No number is at most NaN. */
static double number_before(const builder *made, double x) {
    if (x == -INFINITY) {
        return NAN;
    }
    return made->type == PB_F32 ? nextafterf((float)x, -INFINITY) : nextafter(x, -INFINITY);
}

/* To send NaN to the lower child, it asks whether -x is less than -limit, which picks the upper. */
static pb_tree_node at_most_branch(const builder *made, int32_t feature, double limit,
                                   bool is_nan_lower, int32_t lower, int32_t upper) {
    if (!is_nan_lower) {
        return (pb_tree_node){true, false, feature, {lower, upper}, limit};
    }
    double negated = isnan(limit) ? INFINITY : number_before(made, -limit);
    return (pb_tree_node){true, true, feature, {upper, lower}, negated};
}

static int32_t add_node(builder *made, pb_tree_node node) {
    PB_PUSH(made->arena, made->forest.nodes, node);
    return made->forest.nodes.count - 1;
}

/* A test for equality takes two branches, of which this adds the second. */
static pb_tree_node branch_for(builder *made, question asked) {
    double limit = made->type == PB_F32 ? (float)asked.threshold : asked.threshold;
    int32_t feature = asked.feature;
    if (asked.kind == UNEQUAL) {
        asked = (question){EQUAL, .if_true = asked.if_false, .if_false = asked.if_true};
    }
    if (asked.kind == EQUAL) {
        asked.if_true = add_node(made, at_most_branch(made, feature, number_before(made, limit),
                                                      false, asked.if_false, asked.if_true));
    }
    if (asked.kind == LESS || asked.kind == AT_LEAST) {
        limit = number_before(made, limit);
    }
    if ((asked.kind == AT_LEAST || asked.kind == GREATER) && !isnan(asked.threshold)) {
        return at_most_branch(made, feature, limit, !asked.is_true_of_nan, asked.if_false,
                              asked.if_true);
    }
    return at_most_branch(made, feature, limit, asked.is_true_of_nan, asked.if_true,
                          asked.if_false);
}

static void set_branch(builder *made, int32_t position, question asked) {
    pb_tree_node branch = branch_for(made, asked);
    made->forest.nodes.items[position] = branch;
}

static pb_value features_of(const pb_onnx_call *call) {
    pb_value x = pb_ml_rows(call, 0);
    return type_of(call->graph, x) == PB_F64 ? x : cast(call->graph, x, PB_F32);
}

/* It starts with so many leaves. */
static builder start_forest(const pb_onnx_call *call, int32_t node_count, int64_t target_count) {
    pb_arena *arena = call->graph->arena;
    builder made = {arena,
                    type_of(call->graph, features_of(call)),
                    {.nodes = {PB_NEW(arena, pb_tree_node, node_count), node_count, node_count},
                     .target_count = (int32_t)target_count}};
    return made;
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

static void read_branches(const directory *nodes, builder *made) {
    const pb_onnx_call *call = nodes->call;
    const char *const *modes = pb_onnx_list(call, "nodes_modes").words.items;
    const int64_t *features = integers_of(call, "nodes_featureids", nodes->count);
    const int64_t *if_true = integers_of(call, "nodes_truenodeids", nodes->count);
    const int64_t *if_false = integers_of(call, "nodes_falsenodeids", nodes->count);
    const int64_t *takes_nan = nan_flags(call, nodes->count);
    const double *thresholds = reals_of(call, "nodes_values", nodes->count);
    for (int32_t i = 0; i < nodes->count; i++) {
        test kind = test_named(call, modes[i]);
        if (kind != LEAF) {
            set_branch(made, i,
                       (question){kind, within(call, features[i], INT32_MAX, "feature"),
                                  thresholds[i], takes_nan[i] != 0,
                                  position_of(nodes, nodes->trees[i], if_true[i]),
                                  position_of(nodes, nodes->trees[i], if_false[i])});
        }
    }
}

/* The attributes of the weights start with `prefix`. Some converters also give weights to branches,
 * where they mean nothing. */
static pb_forest read_forest(const pb_onnx_call *call, const char *prefix, int32_t target_count) {
    pb_arena *arena = call->graph->arena;
    builder made = start_forest(call, pb_onnx_list(call, "nodes_modes").words.count, target_count);
    directory nodes = list_nodes(call, &made.forest);
    read_branches(&nodes, &made);
    pb_forest forest = made.forest;
    pb_onnx_attribute weights = numbers_of(call, pb_format(arena, "%s_weights", prefix));
    int32_t count = weights.reals.count;
    const int64_t *trees = integers_of(call, pb_format(arena, "%s_treeids", prefix), count);
    const int64_t *leaves = integers_of(call, pb_format(arena, "%s_nodeids", prefix), count);
    const int64_t *targets = integers_of(call, pb_format(arena, "%s_ids", prefix), count);
    for (int32_t i = 0; i < count; i++) {
        int32_t leaf = position_of(&nodes, trees[i], leaves[i]);
        if (!forest.nodes.items[leaf].is_branch) {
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

/* A test for membership is a chain of tests for equality, of which this gives the first. Each set
 * ends with a NaN, and *next moves past it. */
static question chain_members(builder *made, question asked, const pb_onnx_attribute *members,
                              int32_t *next) {
    asked.kind = EQUAL;
    asked.threshold = NAN;
    for (; *next < members->reals.count && !isnan(members->reals.items[*next]); ++*next) {
        if (!isnan(asked.threshold)) {
            asked.if_false = add_node(made, branch_for(made, asked));
        }
        asked.threshold = members->reals.items[*next];
    }
    ++*next;
    return asked;
}

/* On the side "true" or "false". The leaves come after the branches. */
static const int32_t *children_of(const pb_onnx_call *call, const char *side, int32_t count,
                                  int32_t leaf_count) {
    pb_arena *arena = call->graph->arena;
    const int64_t *numbers = integers_of(call, pb_format(arena, "nodes_%snodeids", side), count);
    const int64_t *are_leaves = integers_of(call, pb_format(arena, "nodes_%sleafs", side), count);
    int32_t *children = PB_NEW(arena, int32_t, count);
    for (int32_t i = 0; i < count; i++) {
        children[i] = are_leaves[i] ? count + within(call, numbers[i], leaf_count, "leaf")
                                    : within(call, numbers[i], count, "node");
    }
    return children;
}

static pb_forest read_ensemble(const pb_onnx_call *call) {
    pb_onnx_attribute modes = numbers_of(call, "nodes_modes");
    pb_onnx_attribute weights = numbers_of(call, "leaf_weights");
    int32_t count = modes.reals.count;
    int32_t leaf_count = weights.reals.count;
    builder made = start_forest(call, count + leaf_count, pb_onnx_size(call, "n_targets", 1, 1));

    const int64_t *features = integers_of(call, "nodes_featureids", count);
    const int64_t *takes_nan = nan_flags(call, count);
    const double *thresholds = reals_of(call, "nodes_splits", count);
    const int32_t *if_true = children_of(call, "true", count, leaf_count);
    const int32_t *if_false = children_of(call, "false", count, leaf_count);
    pb_onnx_attribute members = numbers_of(call, "membership_values");
    int32_t next_member = 0;
    for (int32_t i = 0; i < count; i++) {
        double mode = modes.reals.items[i];
        PB_REQUIRE(call->graph, mode >= 0 && mode < LEAF, "a tree has a node of an unknown mode");
        question asked = {(test)mode,    within(call, features[i], INT32_MAX, "feature"),
                          thresholds[i], takes_nan[i] != 0,
                          if_true[i],    if_false[i]};
        set_branch(&made, i,
                   asked.kind == MEMBER ? chain_members(&made, asked, &members, &next_member)
                                        : asked);
    }

    const int64_t *targets = integers_of(call, "leaf_targetids", leaf_count);
    for (int32_t i = 0; i < leaf_count; i++) {
        PB_PUSH(made.arena, made.forest.weights,
                {count + i, within(call, targets[i], made.forest.target_count, "target"),
                 weights.reals.items[i]});
    }
    pb_onnx_attribute roots = pb_onnx_list(call, "tree_roots");
    PB_EACH (root, roots.integers) {
        PB_PUSH(made.arena, made.forest.roots, within(call, *root, count, "root"));
    }
    return made.forest;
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
