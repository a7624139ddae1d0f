/* Many rows are sorted into a run for each group, so that its matrices are read once or twice.
 *
 * The runs' lengths are data. Each is padded to whole blocks that are a little longer than the mean
 * run, so there are fewer than two blocks for each group, whatever the lengths. That makes it one
 * batched product of fixed sizes, and its gradients two more. Fewer rows than that are a block
 * each. */
#include "ops/linalg/groups.h"

#include "ops/linalg/product.h"

enum {
    BLOCKS_EACH = 2
};

/* ---- Runs ---- */

/* For each position up to `count`, the run that holds it, or the last one. */
static pb_value owners(pb_graph *graph, pb_value ends, pb_index count) {
    pb_value run =
        PB_APPLY(graph, "search_sorted", "side=right", ends, positions(graph, TUPLE(count), 0));
    return minimum(graph, run, last_position(graph, extent_of(graph, ends, 0), PB_I64));
}

/* Rows after the last run give zeros. */
static pb_value apply_to_runs(pb_graph *graph, pb_value x, pb_value ends,
                              pb_block_function function) {
    pb_index_pool *pool = graph->indices;
    pb_index rows = extent_of(graph, x, 0);
    pb_index runs = extent_of(graph, ends, 0);
    pb_value starts = pb_neighbours(graph, ends, 0, -1, 0);
    pb_index height = pb_index_plus(pool, pb_index_div(pool, rows, runs), 1);
    pb_index blocks = pb_index_min(pool, rows, pb_index_times(pool, runs, BLOCKS_EACH));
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
    pb_value results = function.apply(
        function.state, masked(graph, unsqueezed(graph, is_filled, 2), spread), block_runs);

    pb_value row_runs = owners(graph, ends, rows);
    pb_value own = positions(graph, TUPLE(rows), 0);
    pb_value is_used = less(graph, own, pb_take(graph, ends, row_runs, 0));
    pb_value slot = masked(graph, is_used, add(graph, own, pb_take(graph, moves, row_runs, 0)));
    pb_value places[] = {divide(graph, slot, step),
                         pb_elementwise(graph, PB_REM, slot, step, PB_NONE)};
    pb_value y = pb_look_up(graph, results, places, PB_COUNT(places));
    return masked(graph, unsqueezed(graph, is_used, 1), y);
}

/* ---- Groups in any order. Here x is [rows, K], and its groups [rows]. ---- */

static pb_value apply_to_each(pb_graph *graph, pb_value x, pb_value groups,
                              pb_block_function function) {
    pb_value y = function.apply(function.state, unsqueezed(graph, x, 1), groups);
    return pb_pick(graph, y, 1, fixed(graph, 0));
}

/* Looking the groups up checks them, and counts negative ones from the end. */
static pb_value apply_sorted(pb_graph *graph, pb_value x, pb_value groups, pb_index count,
                             pb_block_function function) {
    pb_value all = positions(graph, TUPLE(count), 0);
    groups = cast(graph, pb_take(graph, all, groups, 0), PB_I32);
    pb_value order = pb_node_sort(graph, groups, 0, false);
    pb_value ends = PB_APPLY(graph, "search_sorted", "side=right", pb_take(graph, groups, order, 0),
                             cast(graph, all, PB_I32));
    pb_value y = apply_to_runs(graph, pb_take(graph, x, order, 0), ends, function);
    return pb_take(graph, y, pb_node_sort(graph, cast(graph, order, PB_I32), 0, false), 0);
}

static pb_value apply_to_rows(pb_graph *graph, pb_value x, pb_value groups, pb_index count,
                              pb_block_function function) {
    pb_index_pool *pool = graph->indices;
    pb_index rows = extent_of(graph, x, 0);
    pb_index few = pb_index_times(pool, count, BLOCKS_EACH);
    if (pb_index_at(pool, count)->low < 1 ||
        pb_index_proves_nonnegative(pool, pb_index_sub(pool, few, rows))) {
        return apply_to_each(graph, x, groups, function);
    }
    if (pb_index_proves_less(pool, few, rows)) {
        return apply_sorted(graph, x, groups, count, function);
    }
    pb_value are_few =
        at_most(graph, pb_size_value(graph, rows, PB_I64), pb_size_value(graph, few, PB_I64));
    int32_t blocks[2] = {pb_block_begin(graph)};
    pb_value of_few = apply_to_each(graph, x, groups, function);
    pb_block_end(graph);
    blocks[1] = pb_block_begin(graph);
    pb_value of_many = apply_sorted(graph, x, groups, count, function);
    pb_block_end(graph);
    return pb_node_result(graph, pb_node_if(graph, are_few, blocks, &of_few, &of_many, 1), 0);
}

/* For one row, a reduction reads each matrix where it lies, with no tile left empty. */
pb_value pb_multiply_blocks(pb_graph *graph, pb_value x, pb_value w) {
    if (!is_fixed_at(graph, extent_of(graph, x, 1), 1)) {
        return pb_sum_products(graph, x, "bhk", w, "bnk", "bhn",
                               pb_type_widened(type_of(graph, x)));
    }
    pb_value products = multiply(graph, widen(graph, x), widen(graph, w));
    return unsqueezed(graph, reduce(graph, PB_ADD, products, axis_bit(2)), 1);
}

pb_value pb_apply_by_group(pb_graph *graph, pb_value x, pb_value groups, pb_index count,
                           pb_block_function function) {
    pb_tuple routes = shape_of(graph, groups);
    pb_index rows = volume(graph, routes);
    pb_index width = extent_of(graph, x, 1);
    x = pb_stretch(graph, unsqueezed(graph, x, 1), joined(graph, routes, TUPLE(width)));
    pb_value y = apply_to_rows(graph, reshape(graph, x, TUPLE(rows, width)),
                               reshape(graph, groups, TUPLE(rows)), count, function);
    return reshape(graph, y, joined(graph, routes, TUPLE(extent_of(graph, y, 1))));
}

pb_value pb_mix_experts(pb_graph *graph, pb_value x, pb_value logits, int64_t k, bool normalizes,
                        pb_block_function expert) {
    pb_value inputs[] = {logits, pb_real_literal(graph, PB_I64, (double)k)};
    pb_value best[2];
    pb_op_apply(graph, pb_op_find("top_k"), inputs, PB_COUNT(inputs), (pb_attribute_vector){0},
                best, PB_COUNT(best));
    pb_value shares = normalizes
                          ? pb_softmax_along(graph, best[0], 1)
                          : pb_take_along(graph, pb_softmax_along(graph, logits, 1), best[1], 1);
    pb_value y = pb_apply_by_group(graph, x, best[1], extent_of(graph, logits, 1), expert);
    return reduce(graph, PB_ADD, multiply(graph, y, unsqueezed(graph, shares, 2)), axis_bit(1));
}

/* ---- The ops ---- */

typedef struct layer {
    pb_graph *graph;
    pb_value weights; /* [groups, N, K] */
    pb_value bias;    /* [groups, N], or PB_NONE */
} layer;

static pb_value apply_layer(const void *state, pb_value x, pb_value groups) {
    const layer *own = state;
    pb_graph *graph = own->graph;
    pb_value y = pb_multiply_blocks(graph, x, pb_take(graph, own->weights, groups, 0));
    if (own->bias) {
        y = add(graph, y, unsqueezed(graph, widen(graph, pb_take(graph, own->bias, groups, 0)), 1));
    }
    return cast_like(graph, y, x);
}

OP(grouped_matmul) {
    pb_value x = pb_call_ranked(call, 0, PB_FLOAT, 2, 2);
    pb_value w = pb_call_ranked(call, 1, LIKE(0), 3, 3);
    w = pb_call_flag(call, "transB") ? w : pb_move_axis(graph, w, 1, 2);
    pb_same_size(graph, extent_of(graph, x, 1), extent_of(graph, w, 2),
                 "the columns of x and the rows of each matrix");
    pb_value groups = pb_call_shaped(call, 2, PB_INTEGER, TUPLE(extent_of(graph, x, 0), ANY_SIZE));
    layer own = {graph, w, pb_call_shaped(call, 3, LIKE(0), part(shape_of(graph, w), 0, 2))};
    return pb_apply_by_group(graph, x, groups, extent_of(graph, w, 0),
                             (pb_block_function){apply_layer, &own});
}

OP(ragged_matmul) {
    pb_value x = pb_call_ranked(call, 0, PB_FLOAT, 2, 2);
    pb_value w =
        pb_call_shaped(call, 1, LIKE(0), TUPLE(ANY_SIZE, extent_of(graph, x, 1), ANY_SIZE));
    pb_index runs = extent_of(graph, w, 0);
    pb_nonnegative_size(graph, pb_index_plus(graph->indices, runs, -1), "there are no matrices");
    pb_value ends = pb_call_indices(call, 2, TUPLE(runs));
    pb_value starts = pb_neighbours(graph, ends, 0, -1, 0);
    pb_value is_inside = at_most(graph, ends, pb_size_value(graph, extent_of(graph, x, 0), PB_I64));
    pb_add_check(graph, both(graph, at_most(graph, starts, ends), is_inside),
                 "the ends of the runs must rise from 0 to at most the number of rows");
    layer own = {graph, pb_move_axis(graph, w, 1, 2)};
    return apply_to_runs(graph, x, ends, (pb_block_function){apply_layer, &own});
}
