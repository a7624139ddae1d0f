#include "graph/factor.h"

#include <float.h>
#include <math.h>

#include "graph/shorthand.h"
#include "graph/type_check.h"

const char *const pb_factorization_names[] = {
    [PB_CHOLESKY] = "cholesky", [PB_LU] = "lu", [PB_EIGEN] = "eigen", [PB_SINGULAR] = "singular"};

/* ---- Nodes ---- */

pb_value pb_node_factor(pb_graph *graph, pb_factorization factorization, pb_value matrices) {
    const pb_tuple *shape = &pb_tensor_node(graph, matrices)->shape;
    if (factorization == PB_SINGULAR && shape->rank >= 2) {
        const char *message = "singular factors need at least as many rows as columns";
        const pb_index *rows = &shape->at[shape->rank - 2];
        PB_REQUIRE(graph, pb_assume(graph, pb_index_sub(graph->indices, rows[0], rows[1]), message),
                   "%s", message);
    }
    return pb_node_add(graph, &(pb_node){.kind = PB_NODE_FACTOR,
                                         .input_count = 1,
                                         .inputs = &matrices,
                                         .factorization = factorization});
}

pb_value pb_node_solve(pb_graph *graph, pb_value lower, pb_value b) {
    const pb_value inputs[] = {lower, b};
    return pb_node_add(
        graph,
        &(pb_node){.kind = PB_NODE_SOLVE, .input_count = PB_COUNT(inputs), .inputs = inputs});
}

/* Gives the node that input's type and shape. */
static void take_matrices(const pb_graph *graph, pb_node *node, int32_t position) {
    const pb_node *input = pb_node_at(graph, node->inputs[position]);
    PB_REQUIRE(graph, (input->type == PB_F32 || input->type == PB_F64) && input->shape.rank >= 2,
               "%s takes f32 or f64 with at least two axes, not %s", pb_node_kind_name(node->kind),
               pb_value_format(graph, node->inputs[position]));
    node->type = input->type;
    node->shape = input->shape;
}

void pb_complete_factor(const pb_graph *graph, pb_node *node) {
    pb_index_pool *pool = graph->indices;
    take_matrices(graph, node, 0);
    pb_index *rows = &node->shape.at[node->shape.rank - 2];
    pb_index *columns = rows + 1;
    bool is_symmetric = node->factorization == PB_CHOLESKY || node->factorization == PB_EIGEN;
    PB_REQUIRE(graph, !is_symmetric || *rows == *columns, "%s factors need square matrices, not %s",
               pb_factorization_names[node->factorization],
               pb_value_format(graph, node->inputs[0]));
    if (node->factorization == PB_LU) {
        *columns = pb_index_plus(pool, *columns, PB_LU_COLUMN_COUNT);
    } else if (node->factorization == PB_EIGEN) {
        *rows = pb_index_plus(pool, *rows, 1);
    } else if (node->factorization == PB_SINGULAR) {
        *rows = pb_index_plus(pool, pb_index_add(pool, *rows, *columns), 1);
    }
}

void pb_complete_solve(const pb_graph *graph, pb_node *node) {
    take_matrices(graph, node, 1);
    node->axis = node->shape.rank - 2;
    const pb_node *lower = pb_node_at(graph, node->inputs[0]);
    pb_tuple square = replaced(node->shape, node->axis + 1, node->shape.at[node->axis]);
    PB_REQUIRE(graph, lower->type == node->type && pb_tuple_equal(&lower->shape, &square),
               "solve needs [..., n, n] and [..., n, k] of one type, but has %s and %s",
               pb_value_format(graph, node->inputs[0]), pb_value_format(graph, node->inputs[1]));
}

/* ---- The interpreter's, in f64 ---- */

enum {
    MOST_SWEEPS = 60
};

typedef struct matrix {
    int64_t rows, columns;
    double *elements;
} matrix;

#define AT(of, row, column) (of).elements[(row) * (of).columns + (column)]

static matrix zeros_like(pb_arena *arena, const pb_array *array) {
    matrix made = {array->shape[array->rank - 2], array->shape[array->rank - 1]};
    made.elements = PB_NEW(arena, double, made.rows *made.columns + 1);
    return made;
}

static matrix load_matrix(const pb_computation *work, int32_t input, int64_t number) {
    const pb_array *array = &work->inputs[input];
    matrix loaded = zeros_like(work->scratch, array);
    int64_t size = loaded.rows * loaded.columns;
    for (int64_t i = 0; i < size; i++) {
        pb_bits bits = pb_bits_load(array->type, array->data, number * size + i);
        loaded.elements[i] = pb_bits_to_real(array->type, bits);
    }
    return loaded;
}

/* Gives the number of its elements. */
static int64_t store_matrix(const pb_computation *work, int64_t number, matrix result) {
    pb_type type = work->result.type;
    int64_t size = result.rows * result.columns;
    for (int64_t i = 0; i < size; i++) {
        pb_bits_store(type, work->elements, number * size + i,
                      pb_bits_from_real(type, result.elements[i]));
    }
    return size;
}

static void swap(double *a, double *b) {
    double held = *a;
    *a = *b;
    *b = held;
}

static void factor_by_cholesky(matrix a, matrix l) {
    for (int64_t j = 0; j < a.columns; j++) {
        for (int64_t i = j; i < a.rows; i++) {
            double left = AT(a, i, j);
            for (int64_t k = 0; k < j; k++) {
                left -= AT(l, i, k) * AT(l, j, k);
            }
            AT(l, i, j) = i > j ? left / AT(l, j, j) : left > 0 ? sqrt(left) : NAN;
        }
    }
}

/* The first row from `first` up to `end` with the largest magnitude. NaN counts as infinite. */
static int64_t largest_in_column(matrix a, int64_t column, int64_t first, int64_t end) {
    int64_t best = first;
    for (int64_t i = first; i < end; i++) {
        double size = fmin(fabs(AT(a, i, column)), INFINITY);
        best = size > fabs(AT(a, best, column)) ? i : best;
    }
    return best;
}

static void factor_by_lu(matrix a, matrix lu) {
    int64_t n = a.columns;
    for (int64_t i = 0; i < lu.rows; i++) {
        for (int64_t j = 0; j < lu.columns; j++) {
            AT(lu, i, j) = j < n ? AT(a, i, j) : (double)i;
        }
    }
    for (int64_t step = 0; step < lu.rows && step < n; step++) {
        int64_t best = largest_in_column(lu, step, step, lu.rows);
        AT(lu, step, n + PB_LU_PIVOTS) = (double)best;
        for (int64_t j = 0; j <= n + PB_LU_PERMUTATION; j++) {
            swap(&AT(lu, step, j), &AT(lu, best, j));
        }
        for (int64_t i = step + 1; i < lu.rows; i++) {
            AT(lu, i, step) /= AT(lu, step, step) == 0 ? 1 : AT(lu, step, step);
            for (int64_t j = step + 1; j < n; j++) {
                AT(lu, i, j) -= AT(lu, i, step) * AT(lu, step, j);
            }
        }
    }
}

static double column_product(matrix a, int64_t p, int64_t q) {
    double sum = 0;
    for (int64_t i = 0; i < a.rows; i++) {
        sum += AT(a, i, p) * AT(a, i, q);
    }
    return sum;
}

static void rotate(double *x, double *y, double angle) {
    double first = cos(angle) * *x - sin(angle) * *y;
    *y = sin(angle) * *x + cos(angle) * *y;
    *x = first;
}

/* One of Jacobi's rotations, of `a` on both sides or on one, and of the columns of `v`. False if
 * none is needed. */
static bool decouple(matrix a, matrix v, bool is_symmetric, int64_t p, int64_t q) {
    double first = is_symmetric ? AT(a, p, p) : column_product(a, p, p);
    double second = is_symmetric ? AT(a, q, q) : column_product(a, q, q);
    double coupling = is_symmetric ? AT(a, q, p) : column_product(a, p, q);
    if (fabs(coupling) <= DBL_EPSILON * sqrt(fabs(first * second))) {
        return false;
    }
    double angle = atan(2 * coupling / (second - first)) / 2;
    for (int64_t i = 0; i < a.rows; i++) {
        rotate(&AT(a, i, p), &AT(a, i, q), angle);
    }
    for (int64_t i = 0; i < v.rows; i++) {
        rotate(&AT(v, i, p), &AT(v, i, q), angle);
        if (is_symmetric) {
            rotate(&AT(a, p, i), &AT(a, q, i), angle);
        }
    }
    return true;
}

/* Makes each column a unit vector that is orthogonal to those before it. Where too little of one is
 * left, the identity's columns are tried in turn. */
static void orthonormalize(matrix u) {
    for (int64_t j = 0, tried = 0; j < u.columns;) {
        double before = column_product(u, j, j);
        for (int64_t k = 0; k < j; k++) {
            double share = column_product(u, j, k);
            for (int64_t i = 0; i < u.rows; i++) {
                AT(u, i, j) -= share * AT(u, i, k);
            }
        }
        double left = column_product(u, j, j);
        bool is_kept = isnormal(left) && left * 2 * (double)u.rows > before;
        for (int64_t i = 0; i < u.rows; i++) {
            AT(u, i, j) = is_kept ? AT(u, i, j) / sqrt(left) : i == tried % u.rows;
        }
        *(is_kept ? &j : &tried) += 1;
    }
}

/* Sorts the columns by their first row, and gives them their signs. */
static void arrange_columns(matrix result, bool ascends) {
    for (int64_t j = 0; j < result.columns; j++) {
        for (int64_t k = j; k > 0 && AT(result, 0, k - ascends) > AT(result, 0, k - !ascends);
             k--) {
            for (int64_t i = 0; i < result.rows; i++) {
                swap(&AT(result, i, k), &AT(result, i, k - 1));
            }
        }
    }
    for (int64_t j = 0; j < result.columns; j++) {
        bool flips = AT(result, largest_in_column(result, j, 1, 1 + result.columns), j) < 0;
        for (int64_t i = 1; flips && i < result.rows; i++) {
            AT(result, i, j) = -AT(result, i, j);
        }
    }
}

/* Scales it by a power of two, so that no square overflows, and gives the factor to undo that. */
static double normalize(matrix a) {
    double largest = DBL_MIN;
    for (int64_t i = 0; i < a.rows * a.columns; i++) {
        largest = isnan(a.elements[i]) ? INFINITY : fmax(largest, fabs(a.elements[i]));
    }
    double scale = exp2(logb(largest));
    for (int64_t i = 0; i < a.rows * a.columns; i++) {
        a.elements[i] /= scale;
    }
    return scale;
}

static void factor_by_jacobi(matrix given, matrix result, bool is_symmetric) {
    int64_t n = given.columns;
    matrix v = {n, n, &AT(result, 1, 0)};
    matrix a = is_symmetric ? given : (matrix){given.rows, n, &AT(result, 1 + n, 0)};
    for (int64_t j = 0; j < n; j++) {
        AT(v, j, j) = 1;
        for (int64_t i = 0; i < a.rows; i++) {
            AT(a, i, j) = is_symmetric && i < j ? AT(given, j, i) : AT(given, i, j);
        }
    }
    double scale = normalize(a);
    if (isinf(scale)) {
        for (int64_t i = 0; i < result.rows * n; i++) {
            result.elements[i] = NAN;
        }
        return;
    }
    bool has_rotated = true;
    for (int32_t sweep = 0; has_rotated && sweep < MOST_SWEEPS; sweep++) {
        has_rotated = false;
        for (int64_t pair = 0; pair < n * n; pair++) {
            has_rotated |= pair / n < pair % n && decouple(a, v, is_symmetric, pair / n, pair % n);
        }
    }
    for (int64_t j = 0; j < n; j++) {
        AT(result, 0, j) = scale * (is_symmetric ? AT(a, j, j) : sqrt(column_product(a, j, j)));
    }
    arrange_columns(result, is_symmetric);
    if (!is_symmetric) {
        orthonormalize(a);
    }
}

void pb_compute_factor(const pb_computation *work) {
    pb_factorization factorization = work->node->factorization;
    for (int64_t number = 0, done = 0; done < work->result.count; number++) {
        matrix a = load_matrix(work, 0, number);
        matrix result = zeros_like(work->scratch, &work->result);
        if (factorization == PB_CHOLESKY) {
            factor_by_cholesky(a, result);
        } else if (factorization == PB_LU) {
            factor_by_lu(a, result);
        } else {
            factor_by_jacobi(a, result, factorization == PB_EIGEN);
        }
        done += store_matrix(work, number, result);
    }
}

void pb_compute_solve(const pb_computation *work) {
    for (int64_t number = 0, done = 0; done < work->result.count; number++) {
        matrix l = load_matrix(work, 0, number);
        matrix x = load_matrix(work, 1, number);
        for (int64_t i = 0; i < x.rows; i++) {
            for (int64_t j = 0; j < x.columns; j++) {
                for (int64_t k = 0; k < i; k++) {
                    AT(x, i, j) -= AT(l, i, k) * AT(x, k, j);
                }
                AT(x, i, j) /= AT(l, i, i);
            }
        }
        done += store_matrix(work, number, x);
    }
}
