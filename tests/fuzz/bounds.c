/* Compiled code trusts views to stay inside their sources, and the fuzzers run none of it. So the
 * interpreter, which checks every subscript, runs each graph that is small enough in its place. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "fuzzing.h"
#include "graph/interpret.h"

enum {
    TRIALS = 6,
    MOST_WORK = 100000, /* elements, over all nodes */
};

/* The typical sizes, the least ones, and then small ones that differ from each other. */
static int64_t choose_size(const pb_symbol *symbol, int32_t number, int32_t trial) {
    if (symbol->kind != PB_SYMBOL_DIMENSION && symbol->kind != PB_SYMBOL_CAPACITY) {
        return symbol->maximum;
    }
    int64_t excess = (trial - 1) * (number + 1) % 7;
    return trial == 0 ? symbol->typical
                      : symbol->minimum + pb_smaller(excess, symbol->maximum - symbol->minimum);
}

static double points_of(const pb_interpretation *run, const pb_tuple *shape, int32_t first_axis,
                        int32_t end_axis) {
    double points = 1;
    for (int32_t axis = first_axis; axis < end_axis; axis++) {
        int64_t extent =
            pb_index_evaluate(run->graph->indices, shape->at[axis], run->symbols, NULL);
        points *= (double)pb_larger(extent, 1);
    }
    return points;
}

static double estimate_work(const pb_interpretation *run) {
    const pb_graph *graph = run->graph;
    double work = 0;
    double trips = 1;
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        double points = points_of(run, &node->shape, 0, node->shape.rank);
        if (node->kind == PB_NODE_CONTRACT) {
            const pb_tuple *left = &pb_node_at(graph, node->inputs[0])->shape;
            points *= points_of(run, left, left->rank - node->contraction.sums, left->rank);
        } else if (node->kind == PB_NODE_LOOP) {
            trips *= (double)pb_index_at(graph->indices, node->expression)->high + 1;
        }
        work += points;
    }
    return work * trips;
}

static void interpret_if_small(void *data) {
    pb_interpretation *run = data;
    if (estimate_work(run) <= MOST_WORK) {
        pb_interpret(run);
    }
}

void require_views_in_bounds(const pb_graph *graph) {
    char *text = NULL; /* printing verifies the graph, as compiling does */
    if (!survives(pb_graph_describe(graph, "text", &text))) {
        return;
    }
    pb_string_free(text);
    int32_t count = graph->indices->symbols.count;
    int64_t *symbols = calloc((size_t)count + 1, sizeof *symbols);
    for (int32_t trial = 0; trial < (count > 0 ? TRIALS : 1); trial++) {
        PB_EACH (entry, graph->entries) {
            for (int32_t i = 0; i < count; i++) {
                symbols[i] = choose_size(&graph->indices->symbols.items[i], i, trial);
            }
            pb_arena arena = {0};
            pb_error *error = pb_try(&arena, interpret_if_small,
                                     &(pb_interpretation){&arena, graph, entry, symbols});
            if (error && strstr(pb_error_message(error), "a view reads position")) {
                fprintf(stderr, "finding: %s\n", pb_error_message(error));
                abort();
            }
            survives(error);
            pb_arena_release(&arena);
        }
    }
    free(symbols);
}
