#include "graph/descent.h"

#include "graph/shorthand.h"

pb_value pb_node_descend(pb_graph *graph, pb_value x, pb_value links, pb_value thresholds,
                         int32_t tree_count) {
    const pb_value inputs[] = {x, links, thresholds};
    return pb_node_add(graph, &(pb_node){.kind = PB_NODE_DESCEND,
                                         .input_count = PB_COUNT(inputs),
                                         .inputs = inputs,
                                         .position = tree_count});
}

void pb_complete_descent(const pb_graph *graph, pb_node *node) {
    const pb_node *x = pb_node_at(graph, node->inputs[0]);
    const pb_node *links = pb_node_at(graph, node->inputs[1]);
    const pb_node *thresholds = pb_node_at(graph, node->inputs[2]);
    int64_t slots = 0;
    PB_REQUIRE(graph,
               (x->type == PB_F32 || x->type == PB_F64) && x->shape.rank == 2 &&
                   links->type == PB_U64 && links->shape.rank == 1 && thresholds->type == x->type &&
                   pb_tuple_equal(&thresholds->shape, &links->shape) &&
                   pb_index_is_constant(graph->indices, links->shape.at[0], &slots) &&
                   node->position > 0 && node->position <= slots && slots <= INT32_MAX,
               "descend needs an f32 or f64 matrix, and u64 links and thresholds of the matrix's "
               "type for %d slots or more, but has %s, %s and %s",
               node->position, pb_value_format(graph, node->inputs[0]),
               pb_value_format(graph, node->inputs[1]), pb_value_format(graph, node->inputs[2]));
    node->type = PB_I32;
    node->shape = TUPLE(x->shape.at[0], fixed(graph, node->position));
    node->axis = 1;
}

/* ---- The interpreter's ---- */

static double real_at(const pb_array *array, int64_t position) {
    return pb_bits_to_real(array->type, pb_bits_load(array->type, array->data, position));
}

/* The leaf, or -1 if the links lead to none. */
static int64_t descend(const pb_computation *work, int64_t row, int64_t slot) {
    const pb_array *x = &work->inputs[0];
    const pb_array *links = &work->inputs[1];
    for (int64_t step = 0; step < links->count && slot >= 0 && slot < links->count; step++) {
        pb_bits link = pb_bits_load(PB_U64, links->data, slot);
        int64_t feature = (uint32_t)link;
        if (feature >= x->shape[1]) {
            break;
        }
        bool passes = real_at(x, row * x->shape[1] + feature) <= real_at(&work->inputs[2], slot);
        int64_t next = (int64_t)(link >> PB_LINK_SHIFT) - passes;
        if (next == slot) {
            return slot;
        }
        slot = next;
    }
    return -1;
}

const char *pb_compute_descent(const pb_computation *work) {
    int64_t trees = work->result.shape[1];
    for (int64_t i = 0; i < work->result.count; i++) {
        int64_t leaf = descend(work, i / trees, i % trees);
        if (leaf < 0) {
            return "a tree's links lead out of range, or in a circle";
        }
        pb_bits_store(PB_I32, work->elements, i, (pb_bits)leaf);
    }
    return NULL;
}
