/* Linear models, and support vector machines, which are linear in their kernels' values. */
#include "import/onnx/ml/ml.h"
#include "ops/loop.h"

static pb_value features_of(const pb_onnx_call *call) {
    return cast(call->graph, pb_ml_rows(call, 0), PB_F32);
}

static int32_t length_of(const pb_onnx_call *call, const char *name) {
    return pb_onnx_list(call, name).reals.count;
}

static pb_value matrix_of(const pb_onnx_call *call, const char *name, int64_t rows) {
    pb_graph *graph = call->graph;
    PB_REQUIRE(graph, rows > 0 && length_of(call, name) > 0 && length_of(call, name) % rows == 0,
               "the attribute '%s' does not hold %d rows of numbers", name, (int)rows);
    return pb_split_axis(graph, pb_ml_vector(call, name), 0, fixed(graph, rows), name);
}

/* The products of each row of x with each row of a matrix. */
static pb_value products(pb_graph *graph, pb_value x, pb_value matrix) {
    return PB_APPLY(graph, "gemm", "transB=1", x, matrix);
}

static pb_value best_class(pb_graph *graph, pb_value scores) {
    return pb_extreme_position(graph, PB_MAX, scores, 1, false);
}

static pb_value is_positive(pb_graph *graph, pb_value x) {
    return less(graph, number(graph, x, 0), x);
}

/* ---- Linear models ---- */

static pb_value linear_scores(const pb_onnx_call *call, int64_t count) {
    pb_graph *graph = call->graph;
    pb_value scores = products(graph, features_of(call), matrix_of(call, "coefficients", count));
    if (length_of(call, "intercepts") == 0) {
        return scores;
    }
    PB_REQUIRE(graph, length_of(call, "intercepts") == count, "each score needs one intercept");
    return add(graph, scores, pb_ml_vector(call, "intercepts"));
}

static void regress_linearly(const pb_onnx_call *call) {
    pb_value scores = linear_scores(call, pb_onnx_size(call, "targets", 1, 1));
    pb_onnx_give(call, 0, pb_ml_transformed(call->graph, pb_ml_transform_of(call), scores));
}

static void classify_linearly(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    int32_t classes = pb_ml_class_count(call);
    int32_t count = length_of(call, "intercepts") > 0 ? length_of(call, "intercepts") : classes;
    pb_value scores = linear_scores(call, count);
    pb_ml_transform transform = pb_ml_transform_of(call);
    pb_value chosen = count > 1 ? best_class(graph, scores)
                                : is_positive(graph, pb_pick(graph, scores, 1, fixed(graph, 0)));
    if (count == 1 && classes != 2) {
        pb_onnx_give(call, 0, cast(graph, chosen, PB_I64));
    } else {
        pb_ml_give_labels(call, chosen);
    }
    pb_onnx_give(call, 1,
                 count == 1 && classes == 2 ? pb_ml_both_classes(graph, transform, scores, true)
                                            : pb_ml_transformed(graph, transform, scores));
}

/* ---- Support vector machines ---- */

/* [rows, vectors]. The kernel's parameters are a factor, a term and a degree. */
static pb_value kernel_values(const pb_onnx_call *call, int64_t count) {
    enum {
        LINEAR,
        POLYNOMIAL,
        RADIAL,
        SIGMOID
    };
    static const char *const kernels[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
    pb_graph *graph = call->graph;
    pb_value x = features_of(call);
    pb_value vectors = matrix_of(call, "support_vectors", count);
    int32_t kernel = pb_onnx_choice(call, "kernel_type", kernels);
    if (kernel == LINEAR) {
        return products(graph, x, vectors);
    }
    PB_REQUIRE(graph, length_of(call, "kernel_params") == 3, "a kernel needs three kernel_params");
    const double *parameters = pb_onnx_list(call, "kernel_params").reals.items;
    if (kernel == RADIAL) {
        pb_same_size(graph, last_extent(graph, x), last_extent(graph, vectors),
                     "the features and those of the support vectors");
        pb_value differences = subtract(graph, unsqueezed(graph, x, 1), vectors);
        pb_value distances = reduce(graph, PB_ADD, square(graph, differences), axis_bit(2));
        return unary(graph, PB_EXP, times(graph, distances, -parameters[0]));
    }
    pb_value y =
        plus(graph, times(graph, products(graph, x, vectors), parameters[0]), parameters[1]);
    return kernel == SIGMOID ? unary(graph, PB_TANH, y) : pb_fixed_power(graph, y, parameters[2]);
}

/* With no support vectors, the coefficients multiply the features themselves. */
static pb_value plain_scores(const pb_onnx_call *call, pb_value x, int64_t count) {
    PB_REQUIRE(call->graph, length_of(call, "rho") > 0, "the attribute 'rho' is missing");
    return plus(call->graph, products(call->graph, x, matrix_of(call, "coefficients", count)),
                pb_onnx_list(call, "rho").reals.items[0]);
}

static void regress_by_vectors(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    int64_t count = pb_onnx_size(call, "n_supports", 0, 0);
    pb_value y = plain_scores(call, count > 0 ? kernel_values(call, count) : features_of(call), 1);
    if (pb_onnx_integer(call, "one_class", 0, 0)) {
        y = choose(graph, is_positive(graph, y), number(graph, y, 1), number(graph, y, -1));
    }
    pb_onnx_give(call, 0, y);
}

/* Each two classes have a classifier, whose score is positive for the earlier one. */
typedef struct pairing {
    int32_t classes, count;
    int32_t *earlier, *later; /* for each pair */
    int32_t *numbers;         /* of the pair, for [class, class] in either order */
} pairing;

static pairing pair_classes(const pb_onnx_call *call) {
    pb_arena *arena = call->graph->arena;
    int64_t classes = pb_ml_class_count(call);
    PB_REQUIRE(call->graph,
               classes > 1 && length_of(call, "rho") == classes * (classes - 1) / 2 &&
                   pb_onnx_list(call, "vectors_per_class").integers.count == classes,
               "each class needs a count of vectors, and each two classes a rho");
    pairing pairs = {(int32_t)classes, 0, PB_NEW(arena, int32_t, length_of(call, "rho")),
                     PB_NEW(arena, int32_t, length_of(call, "rho")),
                     PB_NEW(arena, int32_t, classes * classes)};
    for (int32_t i = 0; i < classes; i++) {
        for (int32_t j = i + 1; j < classes; j++) {
            pairs.earlier[pairs.count] = i;
            pairs.later[pairs.count] = j;
            pairs.numbers[i * classes + j] = pairs.numbers[j * classes + i] = pairs.count++;
        }
    }
    return pairs;
}

/* [rows, pairs]. A vector has a coefficient against each class but its own. */
static pb_value pair_scores(const pb_onnx_call *call, const pairing *pairs) {
    pb_graph *graph = call->graph;
    const int64_t *counts = pb_onnx_list(call, "vectors_per_class").integers.items;
    int64_t total = 0;
    for (int32_t i = 0; i < pairs->classes; i++) {
        PB_REQUIRE(graph, counts[i] >= 0 && counts[i] <= INT32_MAX, "a count of vectors is wrong");
        total += counts[i];
    }
    PB_REQUIRE(graph, length_of(call, "coefficients") == total * (pairs->classes - 1),
               "each support vector needs a coefficient for each other class");
    const double *coefficients = pb_onnx_list(call, "coefficients").reals.items;
    float *weights = PB_NEW(graph->arena, float, total * pairs->count);
    int64_t first = 0;
    for (int32_t own = 0; own < pairs->classes; first += counts[own++]) {
        for (int32_t row = 0; row < pairs->classes - 1; row++) {
            int64_t pair = pairs->numbers[(int64_t)own * pairs->classes + row + (row >= own)];
            for (int64_t vector = first; vector < first + counts[own]; vector++) {
                weights[pair * total + vector] = (float)coefficients[row * total + vector];
            }
        }
    }
    pb_tuple shape = TUPLE(fixed(graph, pairs->count), fixed(graph, total));
    pb_value scores = products(graph, kernel_values(call, total),
                               pb_node_literal(graph, PB_F32, &shape, weights));
    return add(graph, scores, pb_ml_vector(call, "rho"));
}

static pb_value most_voted(pb_graph *graph, const pairing *pairs, pb_value scores) {
    pb_value winners = choose(graph, is_positive(graph, scores),
                              vector_literal(graph, PB_I32, pairs->earlier, pairs->count),
                              vector_literal(graph, PB_I32, pairs->later, pairs->count));
    pb_tuple shape = TUPLE(fixed(graph, pairs->classes), fixed(graph, 1));
    pb_value votes = equal(graph, unsqueezed(graph, winners, 1),
                           cast(graph, positions(graph, shape, 0), PB_I32));
    return best_class(graph, reduce(graph, PB_ADD, cast(graph, votes, PB_I32), axis_bit(2)));
}

/* The chances p of the classes minimise p'Qp, under a sum of 1: the second method of Wu, Lin and
 * Weng, "Probability estimates for multi-class classification by pairwise coupling". */
typedef struct coupling {
    pb_value q;          /* [rows, classes, classes] */
    pb_value is_running; /* [rows, 1] */
} coupling;

/* Qp - p'Qp, which is 0 at the minimum. */
static pb_value residuals(pb_graph *graph, pb_value q, pb_value p) {
    pb_value qp = reduce(graph, PB_ADD, multiply(graph, q, unsqueezed(graph, p, 1)), axis_bit(2));
    return subtract(graph, qp, reduce_across(graph, PB_ADD, multiply(graph, p, qp), axis_bit(1)));
}

static void improve_class(pb_graph *graph, const void *context, pb_index own, pb_value *p) {
    const coupling *state = context;
    pb_value diagonal = pb_pick(graph, pb_pick(graph, state->q, 2, own), 1, own);
    pb_value excess =
        divide(graph, pb_pick(graph, residuals(graph, state->q, *p), 1, own), diagonal);
    excess = masked(graph, state->is_running, unsqueezed(graph, excess, 1));
    pb_value is_own =
        equal(graph, positions(graph, shape_of(graph, *p), 1), pb_size_value(graph, own, PB_I64));
    *p =
        divide(graph, subtract(graph, *p, masked(graph, is_own, excess)), one_minus(graph, excess));
}

/* A row stops where LIBSVM stops it, since that decides the third digit. */
static pb_value couple(pb_graph *graph, pb_value q, int32_t classes) {
    const double most_sweeps = 100;
    const double tolerance = 0.005 / classes;
    const pb_value initial[] = {
        pb_real_literal(graph, PB_BOOL, 1),
        filled(graph, PB_F32, part(shape_of(graph, q), 0, 2), 1.0 / classes)};
    pb_open_loop loop = pb_loop_open(graph, pb_real_literal(graph, PB_I64, most_sweeps), initial,
                                     PB_COUNT(initial));
    pb_value p = loop.carried[1];
    pb_value error =
        reduce(graph, PB_MAX, unary(graph, PB_ABS, residuals(graph, q, p)), axis_bit(1));
    pb_value is_running = at_most(graph, number(graph, error, tolerance), error);
    pb_repeat(graph, fixed(graph, classes), &p, 1, improve_class,
              &(coupling){q, unsqueezed(graph, is_running, 1)});
    pb_value goes_on = reduce(graph, PB_OR, is_running, axis_bit(0));
    return pb_loop_close(graph, &loop, (pb_value[]){goes_on, p})[1];
}

/* Platt's scaling gives the chance that each class beats each other one. */
static pb_value class_chances(const pb_onnx_call *call, const pairing *pairs, pb_value scores) {
    const double margin = 1e-7;
    pb_graph *graph = call->graph;
    PB_REQUIRE(graph,
               length_of(call, "prob_a") == pairs->count &&
                   length_of(call, "prob_b") == pairs->count,
               "each two classes need a prob_a and a prob_b");
    pb_value odds = add(graph, multiply(graph, scores, pb_ml_vector(call, "prob_a")),
                        pb_ml_vector(call, "prob_b"));
    pb_value chances = PB_APPLY(graph, "sigmoid", NULL, unary(graph, PB_NEG, odds));
    pb_tuple grid = TUPLE(fixed(graph, pairs->classes), fixed(graph, pairs->classes));
    chances = pb_take(graph, clamp(graph, chances, margin, 1 - margin),
                      pb_node_literal(graph, PB_I32, &grid, pairs->numbers), 1);
    pb_value own = positions(graph, grid, 0);
    pb_value other = positions(graph, grid, 1);
    pb_value losses =
        masked(graph, unequal(graph, own, other),
               choose(graph, less(graph, own, other), one_minus(graph, chances), chances));
    pb_value q = choose(graph, equal(graph, own, other),
                        reduce_across(graph, PB_ADD, square(graph, losses), axis_bit(2)),
                        multiply(graph, losses, plus(graph, losses, -1)));
    return couple(graph, q, pairs->classes);
}

static void classify_by_vectors(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_ml_transform transform = pb_ml_transform_of(call);
    if (length_of(call, "support_vectors") == 0) {
        pb_value scores = plain_scores(call, features_of(call), pb_ml_class_count(call));
        pb_ml_give_labels(call, best_class(graph, scores));
        pb_onnx_give(call, 1, pb_ml_transformed(graph, transform, scores));
        return;
    }
    pairing pairs = pair_classes(call);
    pb_value scores = pair_scores(call, &pairs);
    pb_ml_give_labels(call, most_voted(graph, &pairs, scores));
    if (length_of(call, "prob_a") > 0) {
        scores = class_chances(call, &pairs, scores);
    }
    pb_onnx_give(call, 1,
                 is_fixed_at(graph, extent_of(graph, scores, 1), 1)
                     ? pb_ml_both_classes(graph, transform, scores, transform != PB_ML_NONE)
                     : pb_ml_transformed(graph, transform, scores));
}

#define MACHINE_ATTRIBUTES "coefficients kernel_params kernel_type rho support_vectors"

/* multi_class only says how the model was trained. */
const pb_onnx_rule pb_ml_linear_rules[] = {
    {"LinearClassifier", classify_linearly, 1, 2,
     "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform"},
    {"LinearRegressor", regress_linearly, 1, 1, "coefficients intercepts post_transform targets"},
    {"SVMClassifier", classify_by_vectors, 1, 2,
     MACHINE_ATTRIBUTES " classlabels_ints classlabels_strings post_transform prob_a prob_b "
                        "vectors_per_class"},
    {"SVMRegressor", regress_by_vectors, 1, 1,
     MACHINE_ATTRIBUTES " n_supports one_class post_transform=NONE"},
    {0},
};
