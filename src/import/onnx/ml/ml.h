/* The domain ai.onnx.ml: classical models, as converters from scikit-learn, LightGBM and XGBoost
 * write them. Their parameters are attributes, which become literals. The specification says little
 * about models of two classes, so there the ops mean what ONNX Runtime computes. */
#ifndef PB_IMPORT_ONNX_ML_ML_H
#define PB_IMPORT_ONNX_ML_ML_H

#include "import/onnx/importer.h"

/* The last rule of each list has no op_type. */
extern const pb_onnx_rule pb_ml_feature_rules[];
extern const pb_onnx_rule pb_ml_linear_rules[];
extern const pb_onnx_rule pb_ml_tree_rules[];

/* `data` must live as long as the graph. */
static inline pb_value vector_literal(pb_graph *graph, pb_type type, const void *data,
                                      int64_t count) {
    return pb_node_literal(graph, type, &TUPLE(fixed(graph, count)), data);
}

/* ---- features.c ---- */

/* The input at `position` as [rows, features]. A vector is one row. */
pb_value pb_ml_rows(const pb_onnx_call *call, int32_t position);

/* The numbers of an attribute as a vector: f32, i64, or of its tensor's type. It is empty if the
 * node lacks the attribute. */
pb_value pb_ml_vector(const pb_onnx_call *call, const char *name);

/* ---- classes.c ---- */

typedef enum pb_ml_transform {
    PB_ML_NONE,
    PB_ML_SOFTMAX,
    PB_ML_LOGISTIC,
    PB_ML_SOFTMAX_ZERO,
    PB_ML_PROBIT,
} pb_ml_transform;

/* The attribute post_transform, where that is a string. */
pb_ml_transform pb_ml_transform_of(const pb_onnx_call *call);

/* Of scores[rows, n]. A single column takes no transform but the probit. */
pb_value pb_ml_transformed(pb_graph *graph, pb_ml_transform transform, pb_value scores);

/* The scores of two classes, from the second's, [rows, 1]: a probability, or else a margin. Only
 * the logistic transform applies, and it takes either for a margin. */
pb_value pb_ml_both_classes(pb_graph *graph, pb_ml_transform transform, pb_value score,
                            bool is_probability);

/* How many labels the node lists. */
int32_t pb_ml_class_count(const pb_onnx_call *call);

/* Sets the first output to the labels of the classes at these positions. Where labels are strings,
 * it gives the positions, and lists the strings in the graph's metadata. */
void pb_ml_give_labels(const pb_onnx_call *call, pb_value classes);

void pb_ml_zip_map(const pb_onnx_call *call);

#endif
