/* A product in which each run of rows has a matrix of its own, as in a mixture of experts.
 *
 * The runs' lengths are data. Each is padded to whole blocks that are a little longer than the mean
 * run, so there are fewer than two blocks for each matrix, whatever the lengths. That makes it one
 * batched product of fixed sizes, and its gradients two more.
 */
#include "ops/linalg/product.h"

/* For each position up to `count`, the run that holds it, or the last one. */
static pb_value owners(pb_graph *graph, pb_value ends, pb_index count) {
    pb_value run =
        PB_APPLY(graph, "search_sorted", "side=right", ends, positions(graph, TUPLE(count), 0));
    return minimum(graph, run, last_position(graph, extent_of(graph, ends, 0), PB_I64));
}

OP(ragged_matmul) {
    pb_index_pool *pool = graph->indices;
    pb_value x = pb_call_ranked(call, 0, PB_FLOAT, 2, 2);
    pb_value w =
        pb_call_shaped(call, 1, LIKE(0), TUPLE(ANY_SIZE, extent_of(graph, x, 1), ANY_SIZE));
    pb_index rows = extent_of(graph, x, 0);
    pb_index runs = extent_of(graph, w, 0);
    pb_nonnegative_size(graph, pb_index_plus(pool, runs, -1), "there are no matrices");
    pb_value ends = pb_call_indices(call, 2, TUPLE(runs));
    pb_value starts = pb_neighbours(graph, ends, 0, -1, 0);
    pb_value is_inside = at_most(graph, ends, pb_size_value(graph, rows, PB_I64));
    pb_add_check(graph, both(graph, at_most(graph, starts, ends), is_inside),
                 "the ends of the runs must rise from 0 to at most the number of rows");

    pb_index height = pb_index_plus(pool, pb_index_div(pool, rows, runs), 1);
    pb_index blocks = pb_index_min(pool, rows, pb_index_times(pool, runs, 2));
    pb_value step = pb_size_value(graph, height, PB_I64);
    pb_value padded = add(graph, subtract(graph, ends, starts), plus(graph, step, -1));
    pb_value block_ends = pb_node_scan(graph, PB_ADD, divide(graph, padded, step), 0);
    /* How far each run's rows move, to their slots in the blocks. */
    pb_value moves =
        subtract(graph, multiply(graph, pb_neighbours(graph, block_ends, 0, -1, 0), step), starts);

    pb_value block_runs = owners(graph, block_ends, blocks);
    pb_value slot_runs = unsqueezed(graph, block_runs, 1);
    pb_value slots = reshape(graph, positions(graph, TUPLE(pb_index_mul(pool, blocks, height)), 0),
                             TUPLE(blocks, height));
    pb_value sources = subtract(graph, slots, pb_take(graph, moves, slot_runs, 0));
    pb_value is_filled = less(graph, sources, pb_take(graph, ends, slot_runs, 0));
    pb_value spread = pb_take(graph, x, masked(graph, is_filled, sources), 0);
    pb_value products =
        pb_matrix_product(graph, masked(graph, unsqueezed(graph, is_filled, 2), spread),
                          pb_take(graph, w, block_runs, 0), pb_type_widened(type_of(graph, x)));

    pb_value row_runs = owners(graph, ends, rows);
    pb_value own = positions(graph, TUPLE(rows), 0);
    pb_value is_used = less(graph, own, pb_take(graph, ends, row_runs, 0));
    pb_value slot = masked(graph, is_used, add(graph, own, pb_take(graph, moves, row_runs, 0)));
    pb_value places[] = {divide(graph, slot, step),
                         pb_elementwise(graph, PB_REM, slot, step, PB_NONE)};
    pb_value y = pb_look_up(graph, cast_like(graph, products, x), places, PB_COUNT(places));
    return masked(graph, unsqueezed(graph, is_used, 1), y);
}
