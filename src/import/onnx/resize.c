/* The sizes that Resize's scales give.
 *
 * The op table reads a scale as a simple fraction. ONNX Runtime multiplies by it in float32, and
 * where the product should be whole, it sometimes falls just short: 90 times 1.3f gives 116. Models
 * are made to fit those sizes. */
#include "ops/nn/resize.h"
#include "graph/elements.h"
#include "graph/known_values.h"
#include "import/onnx/importer.h"

/* A longer range of sizes takes too long to try. */
static const int64_t most_tried_sizes = 1 << 22;

static int64_t rounded_product(float scale, int64_t size) {
    return (int64_t)(scale * (float)size);
}

static bool agrees_throughout(float scale, pb_fraction fraction, const pb_index_node *size) {
    if ((double)scale * (double)fraction.under == (double)fraction.over) {
        return true;
    }
    bool agrees = size->high <= INT32_MAX && size->high - size->low <= most_tried_sizes;
    for (int64_t n = size->low; agrees && n <= size->high; n++) {
        agrees = rounded_product(scale, n) == n * fraction.over / fraction.under;
    }
    return agrees;
}

/* Where no fraction will do, the run computes it. */
static pb_index scaled_size(pb_graph *graph, pb_index size, float scale) {
    pb_index_pool *pool = graph->indices;
    pb_fraction fraction = pb_scale_fraction(graph, scale);
    pb_index exact =
        pb_index_div(pool, pb_index_times(pool, size, fraction.over), fixed(graph, fraction.under));
    int64_t known;
    if (pb_index_is_constant(pool, size, &known) && known <= INT32_MAX) {
        return fixed(graph, rounded_product(scale, known));
    }
    if (agrees_throughout(scale, fraction, pb_index_at(pool, size))) {
        return exact;
    }
    /* The fraction and the product are each within 2^-24 of the scale, by ratio. */
    pb_index slack = pb_index_plus(pool, pb_index_div(pool, exact, fixed(graph, 1 << 23)), 1);
    pb_value product = times(graph, pb_size_value(graph, size, PB_F32), scale);
    return pb_add_size(graph, cast(graph, product, PB_I64), pb_index_add(pool, exact, slack));
}

static pb_index size_scaled_in_run(const pb_onnx_call *call, pb_index size, pb_value scale) {
    pb_graph *graph = call->graph;
    pb_onnx_require(graph, less(graph, number(graph, scale, 0), scale), "a scale is not positive");
    pb_value product =
        multiply(graph, pb_size_value(graph, size, PB_F32), cast(graph, scale, PB_F32));
    return pb_onnx_read_size(
        graph, product, pb_onnx_room(call->importer, pb_index_typical(graph->indices, size), size));
}

pb_value pb_onnx_scaled_sizes(const pb_onnx_call *call, pb_value x, pb_value scales) {
    pb_graph *graph = call->graph;
    const pb_onnx_attribute *axes = pb_onnx_attribute_find(call->attributes, "axes");
    bool has_axes = axes && axes->integers.count > 0;
    int32_t count = has_axes ? axes->integers.count : rank_of(graph, x);
    if (count > PB_MAX_RANK || !is_fixed_at(graph, size_of(graph, scales), count) ||
        !pb_type_is(type_of(graph, scales), PB_FLOAT)) {
        return PB_NONE;
    }
    pb_index sizes[PB_MAX_RANK];
    for (int32_t i = 0; i < count; i++) {
        int32_t axis =
            has_axes ? pb_resolve_axis(graph, axes->integers.items[i], rank_of(graph, x)) : i;
        pb_index size = extent_of(graph, x, axis);
        pb_value scale = pb_element_of(graph, scales, i);
        const double *known = pb_known_reals(graph, scale);
        sizes[i] =
            known ? scaled_size(graph, size, (float)*known) : size_scaled_in_run(call, size, scale);
    }
    return pb_sizes_value(graph, sizes, count);
}
