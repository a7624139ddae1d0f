/* The sizes that Resize's scales give.
 *
 * The op table reads a scale as a simple fraction. ONNX Runtime multiplies by it in float32, and
 * where the product should be whole, it sometimes falls just short: 90 times 1.3f gives 116. Models
 * are made to fit those sizes. */
#include "ops/nn/resize.h"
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
    bool agrees = size->high - size->low <= most_tried_sizes && size->high <= INT32_MAX;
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

pb_value pb_onnx_scaled_sizes(const pb_onnx_call *call, pb_value x, pb_value scales) {
    pb_graph *graph = call->graph;
    const pb_onnx_attribute *axes = pb_onnx_attribute_find(call->attributes, "axes");
    bool has_axes = axes && axes->integers.count > 0;
    int32_t count = has_axes ? axes->integers.count : rank_of(graph, x);
    bool has_all = count <= PB_MAX_RANK && is_fixed_at(graph, size_of(graph, scales), count);
    const double *known = has_all ? pb_known_reals(graph, scales) : NULL;
    if (!known) {
        return PB_NONE;
    }
    pb_index sizes[PB_MAX_RANK];
    for (int32_t i = 0; i < count; i++) {
        int32_t axis =
            has_axes ? pb_resolve_axis(graph, axes->integers.items[i], rank_of(graph, x)) : i;
        sizes[i] = scaled_size(graph, extent_of(graph, x, axis), (float)known[i]);
    }
    return pb_sizes_value(graph, sizes, count);
}
