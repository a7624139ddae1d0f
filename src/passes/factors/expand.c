/* Needs nothing. Keeps results, but for rounding.
 *
 * A kernel gives a matrix to one core or one block of threads, so it takes only a small, fixed
 * number of columns. Wider matrices go by blocks. No kernel finds eigenvalues or singular values.
 */
#include "base/integer.h"
#include "passes/factors/expansions.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum {
    LARGEST_BLOCK = 32, /* a GPU's thread has a register for each unknown of a solve */
    BLOCK_GRANULE = 8,
    WIDEST_FACTORS = 64, /* beyond this, contractions are quicker */
};

static bool fits_a_kernel(const pb_graph *graph, pb_value a, int64_t most) {
    int64_t width = 0;
    return pb_index_is_constant(graph->indices, width_of(graph, a), &width) && width <= most;
}

/* Equal blocks leave the least to pad. */
static int64_t block_for(const pb_graph *graph, pb_value a) {
    int64_t size = pb_larger(pb_index_typical(graph->indices, shorter_side(graph, a)), 1);
    return pb_round_up(pb_even_part(size, LARGEST_BLOCK), BLOCK_GRANULE);
}

static pb_value expand_factor(pb_graph *graph, const pb_node *node, bool *has_rotations) {
    pb_value a = node->inputs[0];
    if (is_empty(graph, a)) { /* only the row numbers of LU can be left */
        return cast(graph, positions(graph, node->shape, row_axis(graph, a)), node->type);
    }
    if (node->factorization == PB_EIGEN || node->factorization == PB_SINGULAR) {
        *has_rotations = true;
        return pb_factor_by_rotations(graph, a, node->factorization == PB_EIGEN);
    }
    if (fits_a_kernel(graph, a, WIDEST_FACTORS)) {
        return PB_NONE;
    }
    return (node->factorization == PB_LU ? pb_lu_in_blocks
                                         : pb_cholesky_in_blocks)(graph, a, block_for(graph, a));
}

static pb_value expand(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    (void)original;
    pb_graph *graph = rewrite->to;
    if (node->kind == PB_NODE_FACTOR) {
        return expand_factor(graph, node, rewrite->state);
    }
    if (node->kind != PB_NODE_SOLVE || fits_a_kernel(graph, node->inputs[0], LARGEST_BLOCK)) {
        return PB_NONE;
    }
    return pb_solve_in_blocks(graph, node->inputs[0], node->inputs[1],
                              block_for(graph, node->inputs[0]));
}

pb_graph *pb_expand_factors(const pb_graph *graph) {
    bool has_rotations = false;
    pb_graph *expanded =
        pb_rewrite_graph(graph->arena, graph->indices, graph, expand, &has_rotations);
    /* Singular vectors are made orthogonal by a solve of their full width. */
    return has_rotations ? pb_expand_factors(expanded) : expanded;
}
