/* Eigenvalues and singular values, by the primitive `factor`, and the pseudo-inverse. */
#include "ops/linalg/matrix.h"

static pb_spectrum eigen_factors(pb_graph *graph, pb_value a) {
    pb_spectrum found = pb_unpack_spectrum(graph, pb_node_factor(graph, PB_EIGEN, a));
    found.left = found.right;
    return found;
}

/* The first where `a` has at least as many rows as columns, in that size. */
static pb_value if_tall(pb_graph *graph, pb_value a, pb_value tall, pb_value wide,
                        pb_index height) {
    pb_index excess = pb_index_sub(graph->indices, height_of(graph, a), width_of(graph, a));
    pb_index width = shorter_side(graph, a);
    return choose(graph, is_negative(graph, pb_size_value(graph, excess, PB_I64)),
                  resized(graph, wide, height, width), resized(graph, tall, height, width));
}

/* A wide matrix is factored as its transpose. With symbolic sizes, only the run knows which it is.
 */
static pb_spectrum singular_factors(pb_graph *graph, pb_value a) {
    pb_index height = pb_index_max(graph->indices, height_of(graph, a), width_of(graph, a));
    pb_value tall = if_tall(graph, a, a, transposed(graph, a), height);
    pb_spectrum found = pb_unpack_spectrum(graph, pb_node_factor(graph, PB_SINGULAR, tall));
    return (pb_spectrum){found.values,
                         if_tall(graph, a, found.right, found.left, width_of(graph, a)),
                         if_tall(graph, a, found.left, found.right, height_of(graph, a))};
}

static pb_value values_of(const pb_call *call, pb_spectrum found) {
    pb_graph *graph = call->graph;
    pb_value values = pb_pick(graph, found.values, row_axis(graph, found.values), fixed(graph, 0));
    return cast_like(graph, values, call->inputs[0]);
}

OP(eigh) {
    pb_spectrum found = eigen_factors(graph, pb_call_squares(call, 0));
    pb_call_give(call, 1, cast_like(graph, found.right, call->inputs[0]));
    return values_of(call, found);
}

/* Orthonormal columns, with further ones that make them a square. */
static pb_value completed(pb_graph *graph, pb_value vectors) {
    pb_index size = height_of(graph, vectors);
    if (width_of(graph, vectors) == size) {
        return vectors;
    }
    pb_value square = pb_orthonormalize(graph, vectors, size);
    return choose(graph, is_before(graph, column_numbers(graph, square), width_of(graph, vectors)),
                  resized(graph, vectors, size, size), square);
}

OP(svd) {
    pb_spectrum found = singular_factors(graph, pb_call_matrices(call, 0));
    for (int32_t i = 1; i < call->result_count; i++) {
        pb_value vectors = i == 1 ? found.left : found.right;
        vectors = pb_call_flag(call, "complete") ? completed(graph, vectors) : vectors;
        pb_call_give(call, i, cast_like(graph, vectors, call->inputs[0]));
    }
    return values_of(call, found);
}

/* An input with a number for each matrix, as [..., 1, 1]. */
static pb_value tolerance(const pb_call *call, int32_t position, pb_value otherwise) {
    pb_graph *graph = call->graph;
    pb_value given = widen(graph, pb_call_input(call, position, LIKE(0)));
    pb_value one = given ? given : otherwise;
    return unsqueezed(graph, unsqueezed(graph, one, rank_of(graph, one)), rank_of(graph, one));
}

OP(pseudo_inverse) {
    bool is_symmetric = pb_call_flag(call, "symmetric");
    pb_value a = (is_symmetric ? pb_call_squares : pb_call_matrices)(call, 0);
    pb_spectrum found = (is_symmetric ? eigen_factors : singular_factors)(graph, a);
    pb_value sizes = unary(graph, PB_ABS, found.values);
    pb_value largest = reduce_across(graph, PB_MAX, sizes, axis_bit(row_axis(graph, a) + 1));
    pb_index longer = pb_index_max(graph->indices, height_of(graph, a), width_of(graph, a));
    pb_type type = type_of(graph, a);
    pb_value usual = times(graph, pb_size_value(graph, longer, type), pb_epsilon(type));
    pb_value limit = maximum(graph, multiply(graph, largest, tolerance(call, 1, usual)),
                             tolerance(call, 2, number(graph, a, 0)));
    pb_value weights = choose(graph, at_most(graph, sizes, limit), number(graph, a, 0),
                              reciprocal(graph, found.values));
    pb_value y =
        product(graph, multiply(graph, found.right, weights), transposed(graph, found.left));
    return cast_like(graph, y, call->inputs[0]);
}
