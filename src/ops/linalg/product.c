/* Matrix products. All go through one labelled contraction, which sorts the axes by who has them:
 * both operands and the result (batch), one operand and the result (rows, columns), or not the
 * result (sums). An axis that an operand would only broadcast along counts as not had, so shared
 * weights are never copied and their product is one large matrix product. */
#include "ops/linalg/product.h"

#include <limits.h>
#include <math.h>
#include <string.h>

typedef struct label_sizes {
    pb_index of[UCHAR_MAX + 1];
} label_sizes;

static pb_index *size_at(label_sizes *sizes, char label) {
    return &sizes->of[(unsigned char)label];
}

static void note_sizes(pb_graph *graph, label_sizes *sizes, pb_value x, const char *labels) {
    for (int32_t axis = 0; labels[axis]; axis++) {
        pb_index *size = size_at(sizes, labels[axis]);
        pb_index extent = extent_of(graph, x, axis);
        if (!*size || is_fixed_at(graph, *size, 1)) {
            *size = extent;
        } else if (!is_fixed_at(graph, extent, 1)) {
            const char *what = pb_format(graph->arena, "the sizes of axis %d of %s and its partner",
                                         axis, pb_value_format(graph, x));
            *size = pb_same_size(graph, *size, extent, what);
        }
    }
}

/* A view of x with the axes `to`. An axis that `to` lacks must have size 1. */
static pb_value arranged(pb_graph *graph, label_sizes *sizes, pb_value x, const char *from,
                         const char *to) {
    pb_tuple shape = {0};
    for (const char *label = to; *label; label++) {
        append(graph, &shape, *size_at(sizes, *label));
    }
    pb_tuple at = coordinates(graph, shape);
    pb_tuple subscripts = {0};
    for (int32_t axis = 0; from[axis]; axis++) {
        const char *place = strchr(to, from[axis]);
        bool moves = place && !is_fixed_at(graph, extent_of(graph, x, axis), 1);
        append(graph, &subscripts, moves ? at.at[place - to] : fixed(graph, 0));
    }
    return view(graph, x, shape, subscripts);
}

pb_value pb_relabel(pb_graph *graph, pb_value x, const char *from, const char *to) {
    label_sizes sizes = {0};
    note_sizes(graph, &sizes, x, from);
    return arranged(graph, &sizes, x, from, to);
}

/* Whether x has an axis with this label that it does not merely broadcast along. */
static bool spans(pb_graph *graph, label_sizes *sizes, pb_value x, const char *labels, char label) {
    const char *place = strchr(labels, label);
    return place && (is_fixed_at(graph, *size_at(sizes, label), 1) ||
                     !is_fixed_at(graph, extent_of(graph, x, (int32_t)(place - labels)), 1));
}

static void add_label(char *labels, char label) {
    if (!strchr(labels, label)) {
        labels[strlen(labels)] = label;
    }
}

pb_value pb_sum_products(pb_graph *graph, pb_value a, const char *a_labels, pb_value b,
                         const char *b_labels, const char *result_labels, pb_type type) {
    pb_arena *arena = graph->arena;
    label_sizes sizes = {0};
    note_sizes(graph, &sizes, a, a_labels);
    note_sizes(graph, &sizes, b, b_labels);

    char batch[PB_MAX_RANK + 1] = "";
    char rows[PB_MAX_RANK + 1] = "";
    char columns[PB_MAX_RANK + 1] = "";
    char sums[2 * PB_MAX_RANK + 1] = "";
    for (const char *label = result_labels; *label; label++) {
        bool in_a = spans(graph, &sizes, a, a_labels, *label);
        bool in_b = spans(graph, &sizes, b, b_labels, *label);
        add_label(in_a && in_b ? batch : in_a ? rows : columns, *label);
    }
    for (const char *label = pb_format(arena, "%s%s", a_labels, b_labels); *label; label++) {
        if (!strchr(result_labels, *label)) {
            add_label(sums, *label);
        }
    }

    pb_value left =
        arranged(graph, &sizes, a, a_labels, pb_format(arena, "%s%s%s", batch, rows, sums));
    pb_value right =
        arranged(graph, &sizes, b, b_labels, pb_format(arena, "%s%s%s", batch, sums, columns));
    pb_contraction axes = {(int32_t)strlen(batch), (int32_t)strlen(rows), (int32_t)strlen(columns),
                           (int32_t)strlen(sums)};
    pb_value product = pb_node_contract(graph, left, right, axes, type);
    return arranged(graph, &sizes, product, pb_format(arena, "%s%s%s", batch, rows, columns),
                    result_labels);
}

const char *pb_trailing_labels(int32_t count) {
    static const char labels[PB_MAX_RANK + 1] = "0123456789#$%&*+";
    return labels + PB_MAX_RANK - count;
}

/* With the sizes of `batch` on its first `count` axes, except where it has a fixed 1. */
static pb_value with_batch(pb_graph *graph, pb_value x, int32_t count, pb_tuple batch) {
    pb_tuple shape = shape_of(graph, x);
    for (int32_t axis = 0; axis < count; axis++) {
        if (!is_fixed_at(graph, shape.at[axis], 1)) {
            shape.at[axis] = batch.at[batch.rank - count + axis];
        }
    }
    return pb_stretch(graph, x, shape);
}

pb_value pb_matrix_product(pb_graph *graph, pb_value a, pb_value b, pb_type type) {
    pb_arena *arena = graph->arena;
    pb_tuple left = shape_of(graph, a);
    pb_tuple right = shape_of(graph, b);
    PB_REQUIRE(graph, left.rank > 0 && right.rank > 0,
               "a matrix product takes no scalars, but has %s and %s; use mul",
               pb_value_format(graph, a), pb_value_format(graph, b));
    /* A vector is a matrix without its row or column axis. */
    const char *row = left.rank > 1 ? "m" : "";
    const char *column = right.rank > 1 ? "n" : "";
    int32_t left_batch = left.rank > 1 ? left.rank - 2 : 0;
    int32_t right_batch = right.rank > 1 ? right.rank - 2 : 0;
    pb_index depth = left.at[left.rank - 1];
    PB_REQUIRE(graph, pb_assume_equal(graph, depth, right.at[right_batch]),
               "cannot multiply %s by %s: the first has %s columns, but the second has %s rows",
               pb_value_format(graph, a), pb_value_format(graph, b), index_text(graph, depth),
               index_text(graph, right.at[right_batch]));
    pb_tuple batch = pb_common_shape(graph, part(left, 0, left_batch), part(right, 0, right_batch));
    a = with_batch(graph, a, left_batch, batch);
    b = with_batch(graph, b, right_batch, batch);
    return pb_sum_products(graph, a, pb_format(arena, "%s%sk", pb_trailing_labels(left_batch), row),
                           b, pb_format(arena, "%sk%s", pb_trailing_labels(right_batch), column),
                           pb_format(arena, "%s%s%s", pb_trailing_labels(batch.rank), row, column),
                           type);
}

OP(matmul) {
    pb_value a = pb_call_input(call, 0, PB_NUMBER);
    return pb_matrix_product(graph, a, pb_call_input(call, 1, LIKE(0)), type_of(graph, a));
}

static pb_value transposed_if(pb_graph *graph, pb_value x, bool transposed) {
    int32_t rank = rank_of(graph, x);
    return transposed && rank > 1 ? pb_move_axis(graph, x, rank - 1, rank - 2) : x;
}

/* Integers are scaled by way of floats, unless the factor is whole. */
static pb_value scaled(pb_graph *graph, pb_value x, double factor, bool fractional) {
    return times(graph, fractional ? to_float(graph, x) : widen(graph, x), factor);
}

OP(gemm) {
    pb_value a =
        transposed_if(graph, pb_call_input(call, 0, PB_NUMBER), pb_call_flag(call, "transA"));
    pb_value b =
        transposed_if(graph, pb_call_ranked(call, 1, LIKE(0), 2, 2), pb_call_flag(call, "transB"));
    double alpha = pb_call_real(call, "alpha");
    double beta = pb_call_real(call, "beta");
    pb_value c = beta != 0 ? pb_call_input(call, 2, LIKE(0)) : PB_NONE;
    if (!c && alpha == 1) {
        return pb_matrix_product(graph, a, b, type_of(graph, a));
    }
    bool fractional = alpha != floor(alpha) || beta != floor(beta);
    pb_value y = pb_matrix_product(graph, a, b, pb_type_widened(type_of(graph, a)));
    y = scaled(graph, y, alpha, fractional);
    if (c) {
        y = add(graph, y,
                pb_stretch(graph, scaled(graph, c, beta, fractional), shape_of(graph, y)));
    }
    return cast_like(graph, y, a);
}
