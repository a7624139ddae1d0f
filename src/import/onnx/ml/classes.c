/* What classifiers share: the transforms of their scores, and their labels. */
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "import/onnx/ml/ml.h"

/* ---- Scores ---- */

pb_ml_transform pb_ml_transform_of(const pb_onnx_call *call) {
    static const char *const names[] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                        "SOFTMAX_ZERO", "PROBIT",  NULL};
    return (pb_ml_transform)pb_onnx_choice(call, "post_transform", names);
}

/* By Winitzki's formula for the inverse of erf, which is good to three digits. ONNX's reference and
 * ONNX Runtime both use it. */
static pb_value probit(pb_graph *graph, pb_value chance) {
    const double a = 0.147;
    pb_value x = plus(graph, times(graph, chance, 2), -1);
    pb_value logarithm = unary(graph, PB_LOG1P, unary(graph, PB_NEG, square(graph, x)));
    pb_value middle = plus(graph, times(graph, logarithm, 0.5), 2 / (M_PI * a));
    pb_value root = unary(graph, PB_SQRT,
                          subtract(graph, square(graph, middle), times(graph, logarithm, 1 / a)));
    pb_value size = unary(graph, PB_SQRT, times(graph, subtract(graph, root, middle), 2));
    return with_sign_of(graph, size, x);
}

/* Scores of zero take no part, and stay zero. */
static pb_value softmax_of_nonzero(pb_graph *graph, pb_value scores) {
    const double negligible = 1e-7;
    pb_value counts = less(graph, number(graph, scores, negligible), unary(graph, PB_ABS, scores));
    return pb_softmax_along(graph, choose(graph, counts, scores, number(graph, scores, -INFINITY)),
                            1);
}

pb_value pb_ml_transformed(pb_graph *graph, pb_ml_transform transform, pb_value scores) {
    if (transform == PB_ML_PROBIT) {
        return probit(graph, scores);
    }
    if (transform == PB_ML_NONE || is_fixed_at(graph, extent_of(graph, scores, 1), 1)) {
        return scores;
    }
    if (transform == PB_ML_LOGISTIC) {
        return PB_APPLY(graph, "sigmoid", NULL, scores);
    }
    return transform == PB_ML_SOFTMAX ? pb_softmax_along(graph, scores, 1)
                                      : softmax_of_nonzero(graph, scores);
}

pb_value pb_ml_both_classes(pb_graph *graph, pb_ml_transform transform, pb_value score,
                            bool is_probability) {
    if (transform == PB_ML_PROBIT) {
        pb_graph_fail(graph, PB_UNSUPPORTED,
                      "PROBIT is not supported for one score of two classes");
    }
    bool is_logistic = transform == PB_ML_LOGISTIC;
    pb_value is_first = is_zero(graph, positions(graph, TUPLE(fixed(graph, 2)), 0));
    pb_value first =
        is_probability && !is_logistic ? one_minus(graph, score) : unary(graph, PB_NEG, score);
    pb_value scores = choose(graph, is_first, first, score);
    return is_logistic ? pb_ml_transformed(graph, transform, scores) : scores;
}

/* ---- Labels ---- */

/* Of no values if the node lists none. */
static pb_onnx_attribute labels_of(const pb_onnx_call *call) {
    static const char *const names[] = {"classlabels_strings", "classlabels_ints",
                                        "classlabels_int64s"};
    pb_onnx_attribute labels = {0};
    for (int32_t i = 0; i < PB_COUNT(names) && !labels.words.count && !labels.integers.count; i++) {
        labels = pb_onnx_list(call, names[i]);
    }
    return labels;
}

int32_t pb_ml_class_count(const pb_onnx_call *call) {
    pb_onnx_attribute labels = labels_of(call);
    return labels.words.count > 0 ? labels.words.count : labels.integers.count;
}

static bool lists(pb_name_vector names, const char *name) {
    PB_EACH (listed, names) {
        if (strcmp(*listed, name) == 0) {
            return true;
        }
    }
    return false;
}

static bool reads(const pb_onnx_node *node, const char *name) {
    bool is_read = lists(node->inputs, name);
    PB_EACH (attribute, node->attributes) {
        is_read |= attribute->graph && lists(attribute->graph->captures, name);
    }
    return is_read;
}

/* Whether the node only moves the elements of its first input, and has no other of these names. */
static bool only_moves(const pb_onnx_node *node, pb_name_vector names) {
    static const char *const movers[] = {"Identity", "Reshape", "Gather", "ArrayFeatureExtractor"};
    bool moves = false;
    for (int32_t i = 0; i < PB_COUNT(movers); i++) {
        moves |= strcmp(node->op_type, movers[i]) == 0;
    }
    for (int32_t i = 1; i < node->inputs.count; i++) {
        moves &= !lists(names, node->inputs.items[i]);
    }
    return moves;
}

/* The model's outputs that the value `first` becomes. It stands in for strings or maps, so nothing
 * may compute with it. */
static pb_name_vector outputs_from(const pb_onnx_importer *importer, const char *first) {
    pb_name_vector names = {0};
    PB_PUSH(importer->arena, names, first);
    bool is_computed_with = false;
    PB_EACH (node, importer->model->graph.nodes) {
        bool is_read = false;
        PB_EACH (name, names) {
            is_read |= reads(node, *name);
        }
        if (is_read) {
            is_computed_with |= !only_moves(node, names);
            PB_PUSH(importer->arena, names, node->outputs.items[0]);
        }
    }
    pb_name_vector outputs = {0};
    PB_EACH (output, importer->model->graph.outputs) {
        if (lists(names, output->name)) {
            PB_PUSH(importer->arena, outputs, output->name);
        }
    }
    if (is_computed_with || outputs.count == 0) {
        pb_graph_fail(importer->graph, PB_UNSUPPORTED,
                      "strings and maps are supported only as the model's outputs, and '%s' goes "
                      "into another node",
                      first);
    }
    return outputs;
}

/* Under the key OUTPUT.labels, as a JSON list. */
static void note_labels(const pb_onnx_importer *importer, const char *value,
                        pb_onnx_attribute labels) {
    pb_graph *graph = importer->graph;
    pb_json document = pb_json_document(graph->arena);
    pb_json list = pb_json_list(document, NULL);
    PB_EACH (word, labels.words) {
        pb_json_string(list, NULL, *word);
    }
    PB_EACH (integer, labels.integers) {
        pb_json_integer(list, NULL, *integer);
    }
    pb_name_vector outputs = outputs_from(importer, value);
    PB_EACH (output, outputs) {
        pb_metadata_set(graph->arena, &graph->metadata,
                        pb_format(graph->arena, "%s.labels", *output), pb_json_print(document));
    }
}

pb_value pb_onnx_label_positions(const pb_onnx_importer *importer, const char *name,
                                 pb_name_vector labels) {
    pb_graph *graph = importer->graph;
    note_labels(importer, name, (pb_onnx_attribute){.words = labels});
    return positions(graph, TUPLE(fixed(graph, labels.count)), 0);
}

void pb_ml_give_labels(const pb_onnx_call *call, pb_value classes) {
    pb_graph *graph = call->graph;
    pb_onnx_attribute labels = labels_of(call);
    classes = cast(graph, classes, PB_I64);
    if (labels.words.count > 0 && pb_onnx_wants(call, 0)) {
        note_labels(call->importer, call->node->outputs.items[0], labels);
    } else if (labels.integers.count > 0) {
        classes = pb_take(graph, pb_ml_vector(call, labels.name), classes, 0);
    }
    pb_onnx_give(call, 0, classes);
}

void pb_ml_zip_map(const pb_onnx_call *call) {
    pb_value scores = pb_ml_rows(call, 0);
    pb_same_size(call->graph, extent_of(call->graph, scores, 1),
                 fixed(call->graph, pb_ml_class_count(call)), "the scores and the labels");
    note_labels(call->importer, call->node->outputs.items[0], labels_of(call));
    pb_onnx_give(call, 0, scores);
}
