/* Needs nothing. A scatter adds its updates one by one into memory, and so rounds after each:
 * 16-bit floats stop growing after a few hundred, and a million in f32 lose all but two digits.
 * This has such a scatter work on a wider copy of its data. */
#include "graph/shorthand.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum {
    /* The most updates that one element may take in f32 for an error of about 1e-5. */
    SHORT_SUM = 1 << 10,
    /* With fewer updates than elements to copy, the copy is most of the work, and is made only
     * where more than this many could meet. */
    SHORT_SPARSE_SUM = 1 << 13,
};

/* The most updates that can reach one element. Those along an axis whose coordinate is itself an
 * index never meet. */
static int64_t most_collisions(pb_graph *graph, const pb_node *scatter) {
    pb_tuple extents = pb_node_at(graph, scatter->inputs[2])->shape;
    pb_tuple own = coordinates(graph, extents);
    for (int32_t i = 2; i < scatter->input_count; i++) {
        const pb_node *index = pb_node_at(graph, scatter->inputs[i]);
        for (int32_t axis = 0; index->kind == PB_NODE_INDEX && axis < own.rank; axis++) {
            if (index->expression == own.at[axis]) {
                extents.at[axis] = fixed(graph, 1);
            }
        }
    }
    return pb_index_at(graph->indices, volume(graph, extents))->high;
}

static pb_value widen(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    (void)original;
    pb_graph *graph = rewrite->to;
    if (node->kind != PB_NODE_SCATTER || node->op != PB_ADD || !pb_type_is(node->type, PB_FLOAT)) {
        return PB_NONE;
    }
    int64_t collisions = most_collisions(graph, node);
    bool is_sparse = pb_value_size(graph, node->inputs[1]) < pb_value_size(graph, node->inputs[0]);
    pb_type type = collisions > (is_sparse ? SHORT_SPARSE_SUM : SHORT_SUM) ? PB_F64
                   : collisions > 1 ? pb_type_widened(node->type)
                                    : node->type;
    pb_value sums = pb_node_scatter(graph, PB_ADD, cast(graph, node->inputs[0], type),
                                    cast(graph, node->inputs[1], type), node->inputs + 2,
                                    node->input_count - 2);
    return cast(graph, sums, node->type);
}

pb_graph *pb_widen_scatters(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, widen, NULL);
}
