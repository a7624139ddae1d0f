/* The ops that prepare features for a model. */
#include "import/onnx/ml/ml.h"

pb_value pb_ml_rows(const pb_onnx_call *call, int32_t position) {
    pb_value x = pb_onnx_ranked_input(call, position, 1, 2);
    return rank_of(call->graph, x) == 1 ? unsqueezed(call->graph, x, 0) : x;
}

pb_value pb_ml_vector(const pb_onnx_call *call, const char *name) {
    pb_graph *graph = call->graph;
    pb_onnx_attribute attribute = pb_onnx_list(call, name);
    if (attribute.tensor.message.data) {
        pb_array tensor = pb_onnx_tensor_decode(&call->importer->files, &attribute.tensor);
        return vector_literal(graph, tensor.type, tensor.data, tensor.count);
    }
    return attribute.integers.count > 0
               ? pb_integers_literal(graph, attribute.integers.items, attribute.integers.count)
               : pb_onnx_reals_literal(graph, attribute.reals.items, attribute.reals.count);
}

/* An attribute with one number, or one for each feature, in the type of x. */
static pb_value for_each_feature(const pb_onnx_call *call, const char *name, pb_value x) {
    pb_graph *graph = call->graph;
    pb_value numbers = cast_like(graph, pb_ml_vector(call, name), x);
    PB_REQUIRE(graph, !is_empty(graph, numbers), "%s needs the attribute '%s'", call->node->op_type,
               name);
    return pb_stretch(graph, numbers, shape_of(graph, x));
}

/* Integers become f32, and f64 stays so. */
static pb_value as_floats(pb_graph *graph, pb_value x) {
    return type_of(graph, x) == PB_F64 ? x : cast(graph, x, PB_F32);
}

static pb_value is_same(pb_graph *graph, pb_value a, pb_value b) {
    return either(graph, equal(graph, a, b), both(graph, is_nan(graph, a), is_nan(graph, b)));
}

static void scale(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = as_floats(graph, pb_onnx_ranked_input(call, 0, 1, 2));
    pb_value y = multiply(graph, subtract(graph, x, for_each_feature(call, "offset", x)),
                          for_each_feature(call, "scale", x));
    pb_onnx_give(call, 0, cast(graph, y, PB_F32));
}

/* A row whose norm is 0 stays as it is. */
static void normalize(const pb_onnx_call *call) {
    enum {
        MAX,
        L1,
        L2
    };
    static const char *const norms[] = {"MAX", "L1", "L2", NULL};
    pb_graph *graph = call->graph;
    pb_value x = cast(graph, pb_onnx_ranked_input(call, 0, 1, 2), PB_F32);
    int32_t norm = pb_onnx_choice(call, "norm", norms);
    if (norm != MAX) {
        pb_onnx_give(call, 0, PB_APPLY(graph, "lp_normalization", norm == L1 ? "p=1" : "p=2", x));
        return;
    }
    pb_value peak = reduce_across(graph, PB_MAX, x, axis_bit(rank_of(graph, x) - 1));
    pb_onnx_give(call, 0, choose(graph, is_zero(graph, peak), x, divide(graph, x, peak)));
}

static void impute(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = pb_onnx_ranked_input(call, 0, 1, 2);
    bool is_real = pb_type_is(type_of(graph, x), PB_FLOAT);
    pb_value missing =
        pb_ml_vector(call, is_real ? "replaced_value_float" : "replaced_value_int64");
    missing = is_empty(graph, missing) ? number(graph, x, 0) : cast_like(graph, missing, x);
    pb_value fill =
        for_each_feature(call, is_real ? "imputed_value_floats" : "imputed_value_int64s", x);
    pb_onnx_give(call, 0, choose(graph, is_same(graph, x, missing), fill, x));
}

static void binarize(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = pb_onnx_tensor_input(call, 0);
    pb_value reals = as_floats(graph, x);
    pb_add_check(graph, equal(graph, reals, reals), "a feature is NaN");
    pb_value threshold = number(graph, reals, pb_onnx_real(call, "threshold", 0));
    pb_onnx_give(call, 0, cast_like(graph, less(graph, threshold, reals), x));
}

/* Where a feature is no NaN, and was none before a cast to integers. pb casts a NaN to 0, which is
 * usually a category, and ONNX Runtime to the least integer, which is none. */
static pb_value is_present(pb_graph *graph, pb_value x) {
    const pb_node *node = pb_node_at(graph, x);
    x = node->kind == PB_NODE_MAP && node->op == PB_CAST ? node->inputs[0] : x;
    return equal(graph, x, x);
}

static void encode_one_hot(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = pb_onnx_tensor_input(call, 0);
    int32_t axis = rank_of(graph, x);
    pb_value matches = equal(graph, unsqueezed(graph, cast(graph, x, PB_I64), axis),
                             pb_ml_vector(call, "cats_int64s"));
    matches = both(graph, matches, unsqueezed(graph, is_present(graph, x), axis));
    if (!pb_onnx_integer(call, "zeros", 0, 1)) {
        pb_add_check(graph, reduce(graph, PB_OR, matches, axis_bit(axis)), "a category is unknown");
    }
    pb_onnx_give(call, 0, cast(graph, matches, PB_F32));
}

/* The first of three attributes that has numbers, or else an empty vector. */
static pb_value first_listed(const pb_onnx_call *call, const char *tensor, const char *integers,
                             const char *reals) {
    pb_value found = pb_ml_vector(call, tensor);
    found = is_empty(call->graph, found) ? pb_ml_vector(call, integers) : found;
    return is_empty(call->graph, found) ? pb_ml_vector(call, reals) : found;
}

static pb_value default_value(const pb_onnx_call *call, pb_value values) {
    pb_graph *graph = call->graph;
    bool is_real = pb_type_is(type_of(graph, values), PB_FLOAT);
    pb_value given = first_listed(call, "default_tensor", is_real ? "" : "default_int64",
                                  is_real ? "default_float" : "");
    return is_empty(graph, given) ? number(graph, values, is_real ? -0.0 : -1)
                                  : reshape(graph, cast_like(graph, given, values), (pb_tuple){0});
}

/* The position of the first key that is x, or else the number of keys. */
static pb_value find_among(pb_graph *graph, pb_value keys, pb_value x) {
    const int64_t most_compared = 32; /* a binary search of more is quicker */
    pb_index count = extent_of(graph, keys, 0);
    pb_value none = pb_size_value(graph, count, PB_I32);
    if (pb_index_typical(graph->indices, count) <= most_compared) {
        int32_t axis = rank_of(graph, x);
        pb_value places = choose(graph, is_same(graph, unsqueezed(graph, x, axis), keys),
                                 cast(graph, positions(graph, TUPLE(count), 0), PB_I32), none);
        return reduce(graph, PB_MIN, places, axis_bit(axis));
    }
    pb_value order = pb_node_sort(graph, keys, 0, false);
    pb_value sorted = pb_take(graph, keys, order, 0);
    pb_value rank = minimum(graph, PB_APPLY(graph, "search_sorted", NULL, sorted, x),
                            last_position(graph, count, PB_I64));
    return choose(graph, is_same(graph, pb_take(graph, sorted, rank, 0), x),
                  pb_take(graph, cast(graph, order, PB_I32), rank, 0), none);
}

static void encode_labels(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = pb_onnx_tensor_input(call, 0);
    pb_value keys = first_listed(call, "keys_tensor", "keys_int64s", "keys_floats");
    pb_value values = first_listed(call, "values_tensor", "values_int64s", "values_floats");
    pb_index count = pb_same_size(graph, extent_of(graph, keys, 0), extent_of(graph, values, 0),
                                  "the keys and the values");
    pb_value places = find_among(graph, keys, x);
    if (!pb_type_is(type_of(graph, x), PB_FLOAT)) {
        places = choose(graph, is_present(graph, x), places, pb_size_value(graph, count, PB_I32));
    }
    const pb_value parts[] = {values, unsqueezed(graph, default_value(call, values), 0)};
    pb_onnx_give(call, 0,
                 pb_take(graph, pb_node_concat(graph, parts, PB_COUNT(parts), 0), places, 0));
}

static void extract(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = pb_onnx_ranked_input(call, 0, 1, PB_MAX_RANK);
    x = rank_of(graph, x) == 1 ? unsqueezed(graph, x, 0) : x;
    pb_value indices = pb_onnx_tensor_input(call, 1);
    indices = without_wrapping(graph, reshape(graph, indices, TUPLE(size_of(graph, indices))),
                               last_extent(graph, x));
    pb_onnx_give(call, 0, PB_APPLY(graph, "gather", "axis=-1", x, indices));
}

/* Each input is cut, or padded with zeros, to the features that the node lists for it. */
static void join(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value *parts = PB_NEW(graph->arena, pb_value, call->input_count);
    for (int32_t i = 0; i < call->input_count; i++) {
        pb_value x = cast(graph, pb_ml_rows(call, i), PB_F32);
        pb_index features = fixed(graph, pb_onnx_integer(call, "inputdimensions", i, -1));
        parts[i] = fitted(graph, x, replaced(shape_of(graph, x), 1, features));
    }
    pb_onnx_give(call, 0, pb_op_apply_named(graph, "concat", "axis=1", parts, call->input_count));
}

/* A default_string is of no use to numeric values. */
const pb_onnx_rule pb_ml_feature_rules[] = {
    {"ArrayFeatureExtractor", extract, 2, 1, ""},
    {"Binarizer", binarize, 1, 1, "threshold"},
    {"FeatureVectorizer", join, PB_ONNX_MANY, 1, "inputdimensions"},
    {"Imputer", impute, 1, 1,
     "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"LabelEncoder", encode_labels, 1, 1,
     "keys_floats keys_int64s keys_tensor values_floats values_int64s values_tensor default_float "
     "default_int64 default_string default_tensor"},
    {"Normalizer", normalize, 1, 1, "norm"},
    {"OneHotEncoder", encode_one_hot, 1, 1, "cats_int64s zeros"},
    {"Scaler", scale, 1, 1, "offset scale"},
    {"ZipMap", pb_ml_zip_map, 1, 1, "classlabels_int64s classlabels_strings"},
    {0},
};
