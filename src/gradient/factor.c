/* The derivatives of factorisations and triangular solves. A prime is a transpose. */
#include "gradient/rules.h"
#include "ops/linalg/matrix.h"

pb_value pb_pull_back_solve(const pb_backward_step *step, int32_t input) {
    pb_graph *graph = step->graph;
    pb_value of_b = pb_solve_upper(graph, transposed(graph, step->node->inputs[0]), step->gradient);
    if (input == 1) {
        return of_b;
    }
    pb_value outer = product(graph, of_b, transposed(graph, step->result));
    return lower_triangle(graph, unary(graph, PB_NEG, outer));
}

static pb_value with_half_diagonal(pb_graph *graph, pb_value x) {
    return lower_triangle(graph, choose(graph, is_on_diagonal(graph, x), times(graph, x, 0.5), x));
}

/* From the gradient of a symmetric matrix, that of the lower triangle that stands for it. */
static pb_value folded(pb_graph *graph, pb_value x) {
    return with_half_diagonal(graph, add(graph, x, transposed(graph, x)));
}

/* left^-1 x right'^-1, for two upper triangles. */
static pb_value solved_on_both_sides(pb_graph *graph, pb_value left, pb_value x, pb_value right) {
    pb_value halfway = transposed(graph, pb_solve_upper(graph, left, x));
    return transposed(graph, pb_solve_upper(graph, right, halfway));
}

/* dL is L times the lower triangle of L^-1 dA L'^-1, with half of its diagonal. */
static pb_value through_cholesky(const pb_backward_step *step) {
    pb_graph *graph = step->graph;
    pb_value upper = transposed(graph, step->result);
    pb_value inner = product(graph, upper, lower_triangle(graph, step->gradient));
    return folded(graph,
                  solved_on_both_sides(graph, upper, with_half_diagonal(graph, inner), upper));
}

/* L and U are the columns and rows of the steps that divide, with the identity's after them. What
 * those steps leave of the matrix is S. Then F = L^-1 P dA U^-1 has L^-1 dL, dU U^-1 and dS in
 * separate parts. The last pivot is in S, so a determinant has its gradient where it is 0. */
static pb_value through_lu(const pb_backward_step *step) {
    pb_graph *graph = step->graph;
    pb_lu_factors lu = pb_unpack_lu(graph, step->result);
    pb_index m = height_of(graph, lu.packed);
    pb_index n = width_of(graph, lu.packed);
    pb_index steps = pb_index_min(graph->indices, pb_index_plus(graph->indices, m, -1), n);
    pb_value gradient = resized(graph, step->gradient, m, n);
    pb_value in_l = is_below_diagonal(graph, gradient);
    pb_value in_u = both(graph, unary(graph, PB_NOT, in_l),
                         is_before(graph, row_numbers(graph, gradient), steps));

    pb_value l = with_unit_diagonal(graph, resized(graph, masked(graph, in_l, lu.packed), m, m));
    pb_value u = resized(graph, masked(graph, in_u, lu.packed), n, n);
    u = choose(graph, is_before(graph, row_numbers(graph, u), steps), u,
               pb_identity_like(graph, u, n, n));
    pb_value of_l = product(graph, transposed(graph, l), masked(graph, in_l, gradient));
    pb_value of_u = product(graph, masked(graph, in_u, gradient), transposed(graph, u));
    pb_value of_f = choose(graph, in_l, of_l, choose(graph, in_u, of_u, gradient));
    return pb_permute_rows(graph, solved_on_both_sides(graph, transposed(graph, l), of_f, u),
                           inverse_permutation(graph, lu.permutation));
}

/* Equal values have no gap, but then their vectors usually have no gradient either. */
static pb_value over(pb_graph *graph, pb_value x, pb_value gap) {
    pb_value is_unused = both(graph, is_zero(graph, x), is_zero(graph, gap));
    return divide(graph, x, choose(graph, is_unused, number(graph, gap, 1), gap));
}

static pb_value skew(pb_graph *graph, pb_value x) {
    return subtract(graph, x, transposed(graph, x));
}

/* V' dA V has the values' changes on its diagonal, and V' dV times their gaps elsewhere. */
static pb_value through_eigen(const pb_backward_step *step) {
    pb_graph *graph = step->graph;
    pb_spectrum y = pb_unpack_spectrum(graph, step->result);
    pb_spectrum gradient = pb_unpack_spectrum(graph, step->gradient);
    pb_value turns = skew(graph, product(graph, transposed(graph, y.right), gradient.right));
    pb_value gaps = times(graph, skew(graph, y.values), 2);
    pb_value inner =
        choose(graph, is_on_diagonal(graph, turns), gradient.values, over(graph, turns, gaps));
    return folded(graph,
                  product(graph, product(graph, y.right, inner), transposed(graph, y.right)));
}

/* Likewise U' dA V. The vectors on the left may also leave the space that they span. */
static pb_value through_singular(const pb_backward_step *step) {
    pb_graph *graph = step->graph;
    pb_spectrum y = pb_unpack_spectrum(graph, step->result);
    pb_spectrum gradient = pb_unpack_spectrum(graph, step->gradient);
    pb_value left = product(graph, transposed(graph, y.left), gradient.left);
    pb_value right = product(graph, transposed(graph, y.right), gradient.right);
    pb_value sums = add(graph, y.values, transposed(graph, y.values));
    pb_value together = over(graph, skew(graph, add(graph, left, right)), skew(graph, y.values));
    pb_value apart = over(graph, skew(graph, subtract(graph, left, right)), sums);
    pb_value inner = choose(graph, is_on_diagonal(graph, left), gradient.values,
                            times(graph, add(graph, together, apart), 0.5));
    pb_value total = product(graph, y.left, inner);
    if (height_of(graph, y.left) != width_of(graph, y.left)) {
        pb_value outside = subtract(graph, gradient.left, product(graph, y.left, left));
        total = add(graph, total, over(graph, outside, y.values));
    }
    return product(graph, total, transposed(graph, y.right));
}

pb_value pb_pull_back_factor(const pb_backward_step *step) {
    static pb_value (*const rules[])(const pb_backward_step *) = {
        [PB_CHOLESKY] = through_cholesky,
        [PB_LU] = through_lu,
        [PB_EIGEN] = through_eigen,
        [PB_SINGULAR] = through_singular,
    };
    return rules[step->node->factorization](step);
}
