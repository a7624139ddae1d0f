/* An ensemble of decision trees, and its evaluation. */
#ifndef PB_IMPORT_ONNX_ML_FOREST_H
#define PB_IMPORT_ONNX_ML_FOREST_H

#include "ops/tensor.h"

/* A branch goes to its first child if the feature, or for some its negation, is at most the
 * threshold. So NaN goes to the second. Several branches may share a child. A leaf is all zeros. */
typedef struct pb_tree_node {
    bool is_branch;
    bool is_negated;
    int32_t feature;
    int32_t children[2];
    double threshold; /* a number of the features' type */
} pb_tree_node;

/* What a leaf gives to one of the results. */
typedef struct pb_leaf_weight {
    int32_t leaf, target;
    double value;
} pb_leaf_weight;

/* Every number that names a node or a target is in range, and no feature is negative. */
typedef struct pb_forest {
    PB_VECTOR(pb_tree_node) nodes;
    PB_VECTOR(int32_t) roots;
    PB_VECTOR(pb_leaf_weight) weights;
    int32_t target_count;
} pb_forest;

/* For x[rows, features], of f32 or f64: the weights of the leaves that each row reaches, combined
 * by PB_ADD, PB_MIN or PB_MAX, as [rows, targets]. A target that gets none has the combiner's
 * identity. It fails if the nodes form a cycle. */
pb_value pb_forest_evaluate(pb_graph *graph, const pb_forest *forest, pb_value x,
                            pb_scalar_op combiner);

#endif
