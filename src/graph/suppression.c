#include "graph/suppression.h"

pb_value pb_node_suppress(pb_graph *graph, pb_value boxes, pb_value quotas, pb_value thresholds) {
    const pb_value inputs[] = {boxes, quotas, thresholds};
    return pb_node_add(
        graph,
        &(pb_node){.kind = PB_NODE_SUPPRESS, .input_count = PB_COUNT(inputs), .inputs = inputs});
}

void pb_complete_suppression(const pb_graph *graph, pb_node *node) {
    const pb_node *boxes = pb_node_at(graph, node->inputs[0]);
    const pb_node *quotas = pb_node_at(graph, node->inputs[1]);
    const pb_node *thresholds = pb_node_at(graph, node->inputs[2]);
    pb_tuple edges = quotas->shape;
    pb_tuple_append(graph->indices, &edges, pb_index_constant(graph->indices, PB_BOX_EDGES));
    PB_REQUIRE(graph,
               (boxes->type == PB_F32 || boxes->type == PB_F64) && quotas->type == PB_I64 &&
                   thresholds->type == boxes->type && quotas->shape.rank > 0 &&
                   pb_tuple_equal(&boxes->shape, &edges) &&
                   pb_tuple_equal(&thresholds->shape, &quotas->shape),
               "suppress needs f32 or f64 boxes [..., n, 4], i64 quotas [..., n] and thresholds "
               "[..., n] of the "
               "boxes' type, but has %s, %s and %s",
               pb_value_format(graph, node->inputs[0]), pb_value_format(graph, node->inputs[1]),
               pb_value_format(graph, node->inputs[2]));
    node->type = PB_BOOL;
    node->shape = quotas->shape;
    node->axis = quotas->shape.rank - 1;
}

/* ---- The interpreter's ---- */

typedef struct box {
    pb_bits edges[PB_BOX_EDGES];
} box;

static pb_bits apply(pb_scalar_op op, pb_type type, pb_bits a, pb_bits b) {
    return pb_scalar_evaluate(op, op == PB_LT ? PB_BOOL : type, type, (pb_bits[]){a, b});
}

static pb_bits area(pb_type type, const box *of) {
    pb_bits sides[2];
    for (int32_t axis = 0; axis < 2; axis++) {
        sides[axis] =
            apply(PB_MAX, type, apply(PB_SUB, type, of->edges[2 + axis], of->edges[axis]), 0);
    }
    return apply(PB_MUL, type, sides[0], sides[1]);
}

static pb_bits intersection_over_union(pb_type type, const box *a, const box *b) {
    box common;
    for (int32_t i = 0; i < PB_BOX_EDGES; i++) {
        common.edges[i] = apply(i < 2 ? PB_MAX : PB_MIN, type, a->edges[i], b->edges[i]);
    }
    pb_bits intersection = area(type, &common);
    pb_bits total = apply(PB_ADD, type, area(type, a), area(type, b));
    return apply(PB_DIV, type, intersection, apply(PB_SUB, type, total, intersection));
}

static void suppress_row(const pb_computation *work, int64_t start, int64_t end, box *kept) {
    pb_type type = work->inputs[0].type;
    int64_t count = 0;
    bool has_stopped = false;
    for (int64_t place = start; place < end; place++) {
        has_stopped |= count >= (int64_t)pb_bits_load(PB_I64, work->inputs[1].data, place);
        for (int32_t i = 0; i < PB_BOX_EDGES; i++) {
            kept[count].edges[i] =
                pb_bits_load(type, work->inputs[0].data, PB_BOX_EDGES * place + i);
        }
        pb_bits threshold = pb_bits_load(type, work->inputs[2].data, place);
        bool is_kept = !has_stopped;
        for (int64_t other = 0; is_kept && other < count; other++) {
            is_kept = !apply(PB_LT, type, threshold,
                             intersection_over_union(type, &kept[count], &kept[other]));
        }
        pb_bits_store(PB_BOOL, work->elements, place, is_kept);
        count += is_kept;
    }
}

void pb_compute_suppression(const pb_computation *work) {
    int64_t length = work->result.shape[work->node->axis];
    box *kept = PB_NEW(work->scratch, box, length);
    for (int64_t start = 0; start < work->result.count; start += length) {
        suppress_row(work, start, start + length, kept);
    }
}
