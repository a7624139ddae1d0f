#include "support/model.h"

#include <stdio.h>
#include <stdlib.h>

#include "graph/graph.h"

/* In [0, 1). */
static double next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (double)(state >> 40) / (1 << 24);
}

static const char *fresh_name(const char *kind) {
    static char name[32];
    static int count;
    snprintf(name, sizeof name, "%s%d", kind, count++);
    return name;
}

pb_value model_input(pb_graph *graph, pb_type type, const pb_dim *shape, size_t rank) {
    return pb_input(graph, fresh_name("input"), type, shape, rank);
}

pb_value model_weight(pb_graph *graph, const pb_dim *shape, size_t rank) {
    size_t count = 1;
    for (size_t i = 0; i < rank; i++) {
        count *= (size_t)shape[i];
    }
    float *data = malloc(count * sizeof *data);
    for (size_t i = 0; data && i < count; i++) {
        data[i] = (float)(0.1 + 0.5 * next_random());
    }
    pb_value weight =
        pb_weight(graph, fresh_name("weight"), PB_F32, shape, rank, data, count * sizeof *data);
    free(data);
    return weight;
}

void model_output(pb_graph *graph, pb_value value) {
    pb_output(graph, fresh_name("output"), value);
}

pb_error *model_check(const pb_graph *graph, const pb_options *options) {
    enum {
        MOST_INPUTS = 1024
    };
    static pb_bytes inputs[MOST_INPUTS];
    pb_value_vector values = graph->entries.items[0].inputs;
    for (int32_t i = 0; i < values.count; i++) {
        const pb_node *node = pb_node_at(graph, values.items[i]);
        int64_t count = 1;
        for (int32_t axis = 0; axis < node->shape.rank; axis++) {
            count *= pb_index_typical(graph->indices, node->shape.at[axis]);
        }
        size_t size = (size_t)count * pb_type_size(node->type);
        void *data = malloc(size + 1);
        for (int64_t k = 0; data && k < count; k++) {
            double value = 2 * next_random() - pb_type_is(node->type, PB_FLOAT);
            pb_bits_store(node->type, data, k, pb_bits_from_real(node->type, value));
        }
        inputs[i] = (pb_bytes){data, size};
    }
    char *report = NULL;
    pb_error *error = pb_check(graph, options, inputs, (size_t)values.count, &report);
    pb_string_free(report);
    for (int32_t i = 0; i < values.count; i++) {
        free((void *)inputs[i].data);
    }
    return error;
}
