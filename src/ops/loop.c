/* A loop's counter is a symbol, so the body can slice by it with views. Its range comes from the
 * trip count where that is known. */
#include "ops/loop.h"

#include <string.h>

#include "base/integer.h"
#include "graph/known_values.h"
#include "graph/loop.h"
#include "ops/tensor.h"

pb_index pb_loop_counter(pb_graph *graph, pb_value trip_count) {
    const pb_index *trips = pb_known_indices(graph, trip_count);
    pb_index counter = pb_loop_counter_below(graph->indices, trips ? *trips : PB_NO_INDEX);
    int32_t body = graph->block_parents.count;
    pb_map_set(graph->arena, &graph->loop_counters, &body, sizeof body, counter);
    return counter;
}

pb_index pb_block_counter(const pb_graph *graph, int32_t block) {
    return (pb_index)pb_map_get(&graph->loop_counters, &block, sizeof block, PB_NO_INDEX);
}

pb_open_loop pb_loop_open(pb_graph *graph, pb_value trip_count, const pb_value *initial,
                          int32_t count) {
    pb_open_loop loop = {
        .counter = pb_loop_counter(graph, trip_count),
        .carried = PB_NEW(graph->arena, pb_value, (size_t)count + 1),
        .count = count,
        .trip_count = trip_count,
        .initial = pb_duplicate(graph->arena, initial, (size_t)count, sizeof *initial),
    };
    loop.block = pb_block_begin(graph);
    for (int32_t i = 0; i < count; i++) {
        const pb_node *node = pb_node_at(graph, initial[i]);
        loop.carried[i] = pb_node_parameter(graph, i, node->type, &node->shape);
    }
    loop.carried[count] = pb_size_value(graph, loop.counter, PB_I64);
    return loop;
}

const pb_value *pb_loop_close(pb_graph *graph, const pb_open_loop *loop, const pb_value *next) {
    pb_block_end(graph);
    pb_value node = pb_node_loop(graph, loop->trip_count, loop->block, loop->counter, loop->initial,
                                 loop->carried, next, loop->count);
    return pb_node_results(graph, node);
}

void pb_repeat(pb_graph *graph, pb_index steps, pb_value *values, int32_t count, pb_loop_step *step,
               const void *context) {
    if (is_fixed_at(graph, steps, 1)) {
        step(graph, context, fixed(graph, 0), values);
    } else if (!is_fixed_at(graph, steps, 0)) {
        size_t size = (size_t)count * sizeof *values;
        pb_value *carried = PB_NEW(graph->arena, pb_value, 1 + count);
        carried[0] = pb_real_literal(graph, PB_BOOL, 1);
        memcpy(carried + 1, values, size);
        pb_value trips = pb_size_value(graph, steps, PB_I64);
        pb_open_loop loop = pb_loop_open(graph, trips, carried, 1 + count);
        /* Where sizes follow the counter, kernels are tuned for the middle step. */
        pb_index_pool *pool = graph->indices;
        pool->symbols.items[pb_index_at(pool, loop.counter)->number].typical =
            pb_larger(pb_index_typical(pool, steps) - 1, 0) / 2;
        memcpy(carried, loop.carried, sizeof *carried + size);
        step(graph, context, loop.counter, carried + 1);
        memcpy(values, pb_loop_close(graph, &loop, carried) + 1, size);
    }
}

pb_value pb_with_row(pb_graph *graph, pb_value stack, pb_index place, pb_value row) {
    if (is_fixed_at(graph, extent_of(graph, stack, 0), 1)) {
        return unsqueezed(graph, row, 0);
    }
    pb_value slot = pb_size_value(graph, place, PB_I64);
    return pb_node_scatter(graph, PB_COPY, stack, row, &slot, 1);
}
