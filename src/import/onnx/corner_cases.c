/* Where an ONNX op is not quite the op table's, which serves other frameworks too: the data that
 * ONNX Runtime rejects, the values that it or the specification gives in corners, and the sizes
 * that may come from data.
 *
 * Inputs are those of the newest opset. A function that runs before the op may change them, and
 * leaves wrong types and shapes for the op to report. */
#include <string.h>

#include "graph/known_values.h"
#include "import/onnx/importer.h"

void pb_onnx_require(pb_graph *graph, pb_value condition, const char *message) {
    pb_value all = reduce(graph, PB_AND, condition, axes_between(0, rank_of(graph, condition)));
    const pb_index *known = pb_known_indices(graph, all);
    if (!known || !pb_assume(graph, pb_index_plus(graph->indices, *known, -1), message)) {
        pb_add_check(graph, condition, message);
    }
}

/* ---- Data that is an error ---- */

static void require_divisor(const pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    pb_value divisor = input_at(node, 1);
    if (pb_type_is(type_of(graph, divisor), PB_INTEGER)) {
        pb_onnx_require(graph, unequal(graph, divisor, number(graph, divisor, 0)),
                        "an integer is divided by zero");
    }
}

/* The op itself checks the upper limit, and would count these from the end. */
static void require_nonnegative(pb_graph *graph, pb_value indices) {
    if (indices) {
        pb_onnx_require(graph, at_most(graph, number(graph, indices, 0), indices),
                        "an index is negative");
    }
}

static void require_region_batches(const pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    require_nonnegative(graph,
                        cast(graph, pb_pick(graph, input_at(node, 1), 1, fixed(graph, 0)), PB_I64));
}

static void require_lengths(pb_graph *graph, pb_value lengths, pb_index most) {
    if (lengths) {
        pb_value fits = pb_is_within(graph, cast(graph, lengths, PB_I64),
                                     pb_index_plus(graph->indices, most, 1));
        pb_onnx_require(graph, fits,
                        "a sequence's length is negative, or more than the input holds");
    }
}

static void require_reversed_lengths(const pb_onnx_table_call *node) {
    pb_value x = input_at(node, 0);
    int32_t axis = pb_resolve_axis(node->graph, pb_onnx_integer(node->call, "time_axis", 0, 0),
                                   rank_of(node->graph, x));
    require_lengths(node->graph, input_at(node, 1), extent_of(node->graph, x, axis));
}

static void require_recurrent_lengths(const pb_onnx_table_call *node) {
    int32_t axis = pb_onnx_integer(node->call, "layout", 0, 0) != 0;
    require_lengths(node->graph, input_at(node, 4),
                    extent_of(node->graph, input_at(node, 0), axis));
}

static void require_key_lengths(const pb_onnx_table_call *node) {
    pb_value keys = input_at(node, 1);
    require_lengths(node->graph, input_at(node, 6),
                    extent_of(node->graph, keys, rank_of(node->graph, keys) - 2));
}

static void require_overlap_threshold(const pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    pb_value threshold = input_at(node, 3);
    if (threshold) {
        pb_onnx_require(graph, equal(graph, threshold, clamp(graph, threshold, 0, 1)),
                        "iou_threshold must be from 0 to 1");
    }
}

/* Only with num_outputs may a part be smaller than the others, and then only the last. */
static void require_even_parts(const pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    pb_index_pool *pool = graph->indices;
    pb_value x = input_at(node, 0);
    if (is_given(node, 1)) {
        return;
    }
    int32_t axis =
        pb_resolve_axis(graph, pb_onnx_integer(node->call, "axis", 0, 0), rank_of(graph, x));
    int64_t count = pb_onnx_integer(node->call, "num_outputs", 0, node->call->output_count);
    bool may_be_smaller = pb_onnx_attribute_find(node->call->attributes, "num_outputs") != NULL;
    pb_index size = extent_of(graph, x, axis);
    pb_index whole =
        pb_index_times(pool, pb_index_ceiling_div(pool, size, count), count - may_be_smaller);
    pb_nonnegative_size(graph, pb_index_sub(pool, size, whole),
                        "the axis cannot be split into so many equal parts");
}

/* ---- Values ---- */

/* Whether one of these types of op, among the next nodes, reads the result other than through a
 * matrix product. */
static bool feeds(const pb_onnx_call *call, const char *const *op_types, int32_t farthest) {
    pb_map derived = {0};
    for (int32_t i = 0; i <= call->later_count && i < farthest; i++) {
        const pb_onnx_node *node = call->node + i;
        bool reads = i == 0;
        PB_EACH (name, node->inputs) {
            reads |= pb_map_get(&derived, *name, strlen(*name), false) != 0;
        }
        for (const char *const *type = op_types; reads && *type; type++) {
            if (strcmp(node->op_type, *type) == 0) {
                return true;
            }
        }
        const char *result = node->outputs.items[0];
        if (reads && strcmp(node->op_type, "MatMul") != 0) {
            pb_map_set(call->graph->arena, &derived, result, strlen(result), true);
        }
    }
    return false;
}

/* ONNX has no atan2, so exporters spell a phase as Atan(imaginary / real). That is NaN for a bin
 * which cancels exactly, as those of a constant signal can here. ONNX Runtime leaves rounding noise
 * in them, and models rely on that, so a part that is 0 gets a trace of it. The real part's is far
 * larger, which gives the phases that atan2 would: 0, or pi for a negative bin. */
static void keep_phases_defined(const pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    pb_value y = node->results[0];
    if (feeds(node->call, (const char *[]){"Atan", NULL}, INT32_MAX)) {
        pb_value is_real =
            is_zero(graph, positions(graph, shape_of(graph, y), rank_of(graph, y) - 1));
        pb_value trace =
            choose(graph, is_real, number(graph, y, 0x1p-90), number(graph, y, 0x1p-120));
        node->results[0] = choose(graph, is_zero(graph, y), trace, y);
    }
}

pb_value pb_onnx_is_greatest(pb_graph *graph, pb_value end) {
    return either(graph, equal(graph, end, number(graph, end, INT32_MAX)),
                  equal(graph, end, number(graph, end, (double)INT64_MAX)));
}

/* The greatest integer as an end means "all the way", backwards too. */
static void reverse_open_ends(const pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    pb_value ends = input_at(node, 2);
    pb_value steps = input_at(node, 4);
    if (!ends || !steps || !pb_known_data(graph, ends) || !pb_known_data(graph, steps) ||
        !pb_type_is(type_of(graph, ends), PB_SIGNED) ||
        !pb_type_is(type_of(graph, steps), PB_SIGNED) ||
        size_of(graph, ends) != size_of(graph, steps)) {
        return;
    }
    ends = cast(graph, ends, PB_I64);
    pb_value is_open = pb_onnx_is_greatest(graph, ends);
    node->inputs.items[2] = choose(graph, both(graph, is_open, is_negative(graph, steps)),
                                   number(graph, ends, (double)INT64_MIN), ends);
}

/* A limit that is left out is the type's largest finite number. */
static void clip_infinities(const pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    pb_value y = node->results[0];
    pb_type type = type_of(graph, y);
    if (pb_type_is(type, PB_FLOAT)) {
        double largest = pb_bits_to_real(type, pb_scalar_identity(PB_MIN, type) - 1);
        y = input_at(node, 1) ? y : maximum(graph, y, number(graph, y, -largest));
        node->results[0] = input_at(node, 2) ? y : minimum(graph, y, number(graph, y, largest));
    }
}

/* These are 0 wherever no comparison holds. */
static void zero_nan(const pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    node->results[0] =
        masked(graph, equal(graph, input_at(node, 0), input_at(node, 0)), node->results[0]);
}

static void zero_mean_of_nothing(const pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    pb_index size = pb_index_div(graph->indices, size_of(graph, input_at(node, 0)),
                                 size_of(graph, node->results[0]));
    if (pb_index_at(graph->indices, size)->low == 0) {
        pb_value count = pb_size_value(graph, size, PB_I64);
        node->results[0] =
            masked(graph, less(graph, number(graph, count, 0), count), node->results[0]);
    }
}

/* ---- Broadcasting ---- */

/* Whether a softmax, whole or written out, is among the next few readers of the node's result. */
static bool feeds_softmax(const pb_onnx_call *call) {
    const int32_t farthest = 64; /* nodes: exporters put arithmetic on shapes between the two */
    return feeds(call, (const char *[]){"Softmax", "LogSoftmax", "QLinearSoftmax", "Exp", NULL},
                 farthest);
}

/* The ops take any batch of products for attention's scores, and do not stretch it. A model shows
 * what comes next, so here only real scores are spared. */
static void stretch_products(pb_onnx_table_call *node) {
    pb_graph *graph = node->graph;
    bool has_product = false;
    PB_EACH (input, node->inputs) {
        has_product |= *input && pb_is_like_scores(graph, *input);
    }
    if (!has_product || feeds_softmax(node->call)) {
        return;
    }
    pb_tuple shape = {0};
    PB_EACH (input, node->inputs) {
        shape = pb_common_shape(graph, shape, shape_of(graph, *input));
    }
    PB_EACH (input, node->inputs) {
        if (*input && pb_is_like_scores(graph, *input)) {
            *input = pb_stretch(graph, *input, shape);
        }
    }
}

/* ---- Sizes that the run reads ---- */

static void read_slice(pb_onnx_table_call *node) {
    pb_onnx_read_slice(node);
    reverse_open_ends(node);
}

/* Input 1 counts positions along the axis that the attribute names. */
static void read_counts(pb_onnx_table_call *node, int64_t default_axis) {
    pb_value x = input_at(node, 0);
    if (x) {
        int32_t axis =
            pb_resolve_axis(node->graph, pb_onnx_integer(node->call, "axis", 0, default_axis),
                            rank_of(node->graph, x));
        pb_onnx_read_sizes(node, 1, extent_of(node->graph, x, axis));
    }
}

static void read_parts(pb_onnx_table_call *node) {
    read_counts(node, 0);
}

static void read_top_count(pb_onnx_table_call *node) {
    read_counts(node, -1);
}

typedef struct corner_case {
    const char *op_type;
    void (*after)(const pb_onnx_table_call *node);
    void (*before)(pb_onnx_table_call *node);
    void (*instead)(pb_onnx_table_call *node);
    int32_t nonnegative_input; /* 0, or one that holds indices which cannot count from the end */
    uint32_t size_inputs;      /* a bit for each that holds sizes, which the run reads if need be */
} corner_case;

static const corner_case cases[] = {
    {"Add", .before = stretch_products},
    {"AffineGrid", .size_inputs = 1 << 1},
    {"Attention", require_key_lengths},
    {"BlackmanWindow", .size_inputs = 1 << 0},
    {"CenterCropPad", .size_inputs = 1 << 1},
    {"Clip", clip_infinities},
    {"Col2Im", .size_inputs = 1 << 1 | 1 << 2},
    {"ConstantOfShape", .size_inputs = 1 << 0},
    {"DFT", keep_phases_defined, .size_inputs = 1 << 1},
    {"Div", require_divisor, stretch_products},
    {"Expand", .size_inputs = 1 << 1},
    {"GRU", require_recurrent_lengths},
    {"HammingWindow", .size_inputs = 1 << 0},
    {"HannWindow", .size_inputs = 1 << 0},
    {"LSTM", require_recurrent_lengths},
    {"MaxRoiPool", require_region_batches},
    {"MaxUnpool", .nonnegative_input = 1, .size_inputs = 1 << 2},
    {"MelWeightMatrix", .size_inputs = 1 << 0 | 1 << 1},
    {"Mod", require_divisor},
    {"Mul", .before = stretch_products},
    {"NonMaxSuppression", require_overlap_threshold},
    {"OneHot", .size_inputs = 1 << 1},
    {"Pad", .before = pb_onnx_read_pads},
    {"RNN", require_recurrent_lengths},
    {"Range", .instead = pb_onnx_range},
    {"ReduceMean", zero_mean_of_nothing},
    {"Reshape", .before = pb_onnx_read_reshape},
    {"Resize", .size_inputs = 1 << 3},
    {"ReverseSequence", require_reversed_lengths},
    {"RoiAlign", .nonnegative_input = 2},
    {"RotaryEmbedding", .nonnegative_input = 3},
    {"STFT", keep_phases_defined, .size_inputs = 1 << 1 | 1 << 3},
    {"Shrink", zero_nan},
    {"Slice", .before = read_slice},
    {"Split", require_even_parts, read_parts},
    {"Sub", .before = stretch_products},
    {"TensorScatter", .nonnegative_input = 2},
    {"ThresholdedRelu", zero_nan},
    {"Tile", .size_inputs = 1 << 1},
    {"TopK", .before = read_top_count},
    {"Where", .before = stretch_products},
};

void pb_onnx_apply_as_is(pb_onnx_table_call *node) {
    pb_op_apply(node->graph, node->op, node->inputs.items, node->inputs.count, node->attributes,
                node->results, node->result_count);
}

void pb_onnx_apply_newest(pb_onnx_table_call *node) {
    corner_case row = {0};
    for (int32_t i = 0; i < PB_COUNT(cases); i++) {
        row = strcmp(cases[i].op_type, node->op->onnx_name) == 0 ? cases[i] : row;
    }
    for (int32_t position = 0; row.size_inputs >> position; position++) {
        if (row.size_inputs >> position & 1) {
            pb_onnx_read_sizes(node, position, PB_NO_INDEX);
        }
    }
    if (row.before) {
        row.before(node);
    }
    (row.instead ? row.instead : pb_onnx_apply_as_is)(node);
    if (row.after) {
        row.after(node);
    }
    if (row.nonnegative_input) {
        require_nonnegative(node->graph, input_at(node, row.nonnegative_input));
    }
}
