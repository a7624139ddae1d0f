/* Hands a node to the op table, whose ops are those of the newest opset.
 *
 * Each change that ONNX has made to an op is a row in one of two tables: an attribute became an
 * input, or something else changed, which takes implied attributes or a function. A row applies to
 * models older than the opset that made the change. Most new opsets only add types, or attributes
 * whose default is the old behaviour, and need no row. */
#include <inttypes.h>
#include <string.h>

#include "graph/known_values.h"
#include "import/onnx/importer.h"

static void set_input(pb_onnx_table_call *node, int32_t position, pb_value value) {
    while (node->inputs.count <= position) {
        PB_PUSH(node->graph->arena, node->inputs, PB_NONE);
    }
    node->inputs.items[position] = value;
}

static pb_value required_input(const pb_onnx_table_call *node, int32_t position) {
    pb_value input = input_at(node, position);
    return input ? input : pb_onnx_tensor_input(node->call, position);
}

static pb_tuple input_shape(const pb_onnx_table_call *node, int32_t position) {
    return shape_of(node->graph, required_input(node, position));
}

/* Removes an attribute and returns it. Its name is NULL if the node has none. */
static pb_attribute take_attribute(pb_onnx_table_call *node, const char *name) {
    PB_EACH (attribute, node->attributes) {
        if (strcmp(attribute->name, name) == 0) {
            pb_attribute taken = *attribute;
            *attribute = node->attributes.items[--node->attributes.count];
            return taken;
        }
    }
    return (pb_attribute){0};
}

/* Sets attributes, given as text. */
static void set_attributes(pb_onnx_table_call *node, const char *text) {
    pb_attribute_vector parsed = pb_attributes_parse(node->graph, text);
    PB_EACH (attribute, parsed) {
        take_attribute(node, attribute->name);
        PB_PUSH(node->graph->arena, node->attributes, *attribute);
    }
}

/* These two supply what the node's own opset does not have, and so refuse a node that has it. */
static void imply_attributes(pb_onnx_table_call *node, const char *text) {
    pb_attribute_vector parsed = pb_attributes_parse(node->graph, text);
    PB_EACH (attribute, parsed) {
        PB_REQUIRE(node->graph, !pb_onnx_attribute_find(node->call->attributes, attribute->name),
                   "%s has no attribute '%s' in opset %" PRId64, node->call->node->op_type,
                   attribute->name, node->call->opset);
    }
    set_attributes(node, text);
}

static void imply_input(pb_onnx_table_call *node, int32_t position, pb_value value) {
    PB_REQUIRE(node->graph, !input_at(node, position),
               "%s cannot have input %d here, in opset %" PRId64, node->call->node->op_type,
               position, node->call->opset);
    set_input(node, position, value);
}

static bool has_word(const pb_onnx_table_call *node, const char *name, const char *word) {
    const pb_onnx_attribute *attribute = pb_onnx_attribute_find(node->call->attributes, name);
    return attribute && attribute->words.count == 1 && strcmp(attribute->words.items[0], word) == 0;
}

/* Two ops were renamed. */
const pb_op_info *pb_onnx_op_find(const char *op_type) {
    if (strcmp(op_type, "Scatter") == 0) {
        return pb_op_find_onnx("ScatterElements");
    }
    return pb_op_find_onnx(strcmp(op_type, "Upsample") == 0 ? "Resize" : op_type);
}

/* ---- Attributes that became inputs ---- */

typedef enum input_form {
    INTEGERS,
    REALS,
    ELEMENT, /* a scalar of the first input's type */
} input_form;

typedef struct moved_attribute {
    const char *op_type;
    int64_t opset;
    const char *name;
    int32_t position;
    input_form form;
} moved_attribute;

static const moved_attribute moved_attributes[] = {
    {"Clip", 11, "min", 1, ELEMENT},
    {"Clip", 11, "max", 2, ELEMENT},
    {"Dropout", 12, "ratio", 1, ELEMENT},
    {"Pad", 11, "pads", 1, INTEGERS},
    {"Pad", 11, "value", 2, ELEMENT},
    {"ReduceL1", 18, "axes", 1, INTEGERS},
    {"ReduceL2", 18, "axes", 1, INTEGERS},
    {"ReduceLogSum", 18, "axes", 1, INTEGERS},
    {"ReduceLogSumExp", 18, "axes", 1, INTEGERS},
    {"ReduceMax", 18, "axes", 1, INTEGERS},
    {"ReduceMean", 18, "axes", 1, INTEGERS},
    {"ReduceMin", 18, "axes", 1, INTEGERS},
    {"ReduceProd", 18, "axes", 1, INTEGERS},
    {"ReduceSum", 13, "axes", 1, INTEGERS},
    {"ReduceSumSquare", 18, "axes", 1, INTEGERS},
    {"Slice", 10, "starts", 1, INTEGERS},
    {"Slice", 10, "ends", 2, INTEGERS},
    {"Slice", 10, "axes", 3, INTEGERS},
    {"Split", 13, "split", 1, INTEGERS},
    {"Squeeze", 13, "axes", 1, INTEGERS},
    {"TopK", 10, "k", 1, INTEGERS},
    {"Unsqueeze", 13, "axes", 1, INTEGERS},
    {"Upsample", 9, "scales", 1, REALS},
};

static void move_to_input(pb_onnx_table_call *node, const moved_attribute *moved) {
    pb_graph *graph = node->graph;
    pb_attribute attribute = take_attribute(node, moved->name);
    if (attribute.count == 0) {
        return;
    }
    pb_value value;
    if (moved->form == INTEGERS && attribute.integers) {
        value = pb_integers_literal(graph, attribute.integers, attribute.count);
    } else if (moved->form == REALS && attribute.reals) {
        value = pb_onnx_reals_literal(graph, attribute.reals, attribute.count);
    } else if (moved->form == ELEMENT && attribute.reals) {
        value = pb_real_literal(graph, type_of(graph, required_input(node, 0)), attribute.reals[0]);
    } else {
        pb_graph_fail(graph, PB_INVALID, "the attribute '%s' of %s must hold %s", moved->name,
                      moved->op_type, moved->form == INTEGERS ? "integers" : "floats");
    }
    imply_input(node, moved->position, value);
}

/* ---- Other changes. Each function ends by applying the op. ---- */

/* With spatial=0, every element of a sample had statistics of its own. */
static void batch_normalization_7(pb_onnx_table_call *node) {
    take_attribute(node, "spatial");
    if (pb_onnx_integer(node->call, "spatial", 0, 1)) {
        pb_onnx_apply_newest(node);
        return;
    }
    pb_tuple shape = input_shape(node, 0);
    pb_value all = pb_integers_literal(node->graph, (int64_t[]){-1}, 1);
    for (int32_t i = 1; i < node->inputs.count; i++) {
        pb_value statistics = pb_onnx_tensor_input(node->call, i);
        set_input(node, i, PB_APPLY(node->graph, "reshape", NULL, statistics, all));
    }
    set_input(node, 0, PB_APPLY(node->graph, "flatten", "axis=1", input_at(node, 0)));
    pb_onnx_apply_newest(node);
    node->results[0] = reshape(node->graph, node->results[0], shape);
}

static void dft_17(pb_onnx_table_call *node) {
    take_attribute(node, "axis");
    int64_t axis = pb_onnx_integer(node->call, "axis", 0, 1);
    imply_input(node, 2, pb_real_literal(node->graph, PB_I64, (double)axis));
    pb_onnx_apply_newest(node);
}

/* The mask had the type of the data. */
static void dropout_7(pb_onnx_table_call *node) {
    pb_onnx_apply_newest(node);
    if (node->result_count > 1) {
        node->results[1] = cast_like(node->graph, node->results[1], required_input(node, 0));
    }
}

static void grid_sample_16(pb_onnx_table_call *node) {
    if (has_word(node, "mode", "bilinear")) {
        set_attributes(node, "mode=linear");
    } else if (has_word(node, "mode", "bicubic")) {
        set_attributes(node, "mode=cubic");
    }
    pb_onnx_apply_newest(node);
}

/* The scale and the bias had an element for each group, not for each channel. */
static void group_normalization_18(pb_onnx_table_call *node) {
    pb_index_pool *pool = node->graph->indices;
    pb_tuple shape = input_shape(node, 0);
    for (int32_t i = 1; i <= 2; i++) {
        pb_tuple groups = input_shape(node, i);
        if (shape.rank < 2 || groups.rank != 1) {
            break;
        }
        pb_tuple channels = part(shape, 1, 2);
        pb_index scaled =
            pb_index_mul(pool, coordinates(node->graph, channels).at[0], groups.at[0]);
        pb_tuple group = TUPLE(pb_index_div(pool, scaled, shape.at[1]));
        set_input(node, i, view(node->graph, input_at(node, i), channels, group));
    }
    pb_onnx_apply_newest(node);
}

/* Tells the caller to convert the model, for the ops that meant something else before opset 7. The
 * others are either the same or have attributes that give them away. */
static void refuse(pb_onnx_table_call *node) {
    pb_graph_fail(node->graph, PB_UNSUPPORTED,
                  "%s of opset %" PRId64 " is too old: bring the model to opset 7 or later with "
                  "onnx.version_converter",
                  node->call->node->op_type, node->call->opset);
}

/* The op table would take both scales and sizes. A policy concerns only sizes. */
static void resize(pb_onnx_table_call *node) {
    enum {
        SCALES = 2,
        SIZES
    };
    set_attributes(node, "float32_coordinates=1");
    if (!is_given(node, SCALES)) {
        pb_onnx_apply_newest(node);
        return;
    }
    PB_REQUIRE(node->graph, !is_given(node, SIZES), "Resize takes scales or sizes, and not both");
    take_attribute(node, "keep_aspect_ratio_policy");
    pb_value x = required_input(node, 0);
    set_input(node, SIZES, pb_onnx_scaled_sizes(node->call, x, input_at(node, SCALES)));
    pb_onnx_apply_newest(node);
    set_input(node, SIZES, PB_NONE);
}

static void resize_by(pb_onnx_table_call *node, pb_value scales, const char *attributes) {
    set_input(node, 2, scales);
    set_attributes(node, attributes);
    resize(node);
    set_input(node, 0, node->results[0]);
}

/* The inputs were the data and the scales, and coordinates were asymmetric. The nearest neighbour
 * was the one below where an axis grows, and the one above where it shrinks. */
static void resize_10(pb_onnx_table_call *node) {
    pb_value given = required_input(node, 1);
    imply_input(node, 2, given);
    set_input(node, 1, PB_NONE);
    imply_attributes(node, "coordinate_transformation_mode=asymmetric nearest_mode=floor");
    bool is_linear = has_word(node, "mode", "linear") || has_word(node, "mode", "bilinear");
    set_attributes(node, is_linear ? "mode=linear" : NULL);
    pb_graph *graph = node->graph;
    bool only_grows =
        strcmp(node->call->node->op_type, "Upsample") == 0 && !pb_known_data(graph, given);
    if (is_linear || only_grows) {
        resize(node);
        return;
    }
    resize_by(node, minimum(graph, given, number(graph, given, 1)), "nearest_mode=ceil");
    resize_by(node, maximum(graph, given, number(graph, given, 1)), "nearest_mode=floor");
}

/* The op worked on all the axes from `axis` on, as one. */
static void softmax_1(pb_onnx_table_call *node) {
    pb_tuple shape = input_shape(node, 0);
    int32_t axis =
        pb_resolve_axis(node->graph, pb_onnx_integer(node->call, "axis", 0, 1), shape.rank);
    pb_tuple rows = part(shape, 0, axis);
    append(node->graph, &rows, volume(node->graph, rest(shape, axis)));
    set_input(node, 0, reshape(node->graph, input_at(node, 0), rows));
    set_attributes(node, "axis=-1");
    pb_onnx_apply_newest(node);
    node->results[0] = reshape(node->graph, node->results[0], shape);
}

typedef struct change {
    const char *op_type;
    int64_t opset;
    void (*translate)(pb_onnx_table_call *node);
    const char *implied; /* attributes that give the old behaviour */
} change;

/* The last row that applies counts. */
static const change changes[] = {
    {"BatchNormalization", 9, batch_normalization_7},
    {"DFT", 20, dft_17},
    {"Dropout", 10, dropout_7},
    {"GridSample", 20, grid_sample_16},
    {"GroupNormalization", 21, group_normalization_18},
    {"HammingWindow", 29, pb_onnx_apply_newest,
     "alpha=0.5434782608695652 beta=0.45652173913043476"}, /* 25/46 and 21/46 */
    {"Hardmax", 13, softmax_1},
    {"LogSoftmax", 13, softmax_1},
    {"PRelu", 7, refuse},
    {"Resize", PB_ONNX_NEWEST_OPSET + 1, resize},
    {"Resize", 11, resize_10},
    {"RoiAlign", 16, pb_onnx_apply_newest, "coordinate_transformation_mode=output_half_pixel"},
    {"Selu", 6, refuse},
    {"Softmax", 13, softmax_1},
    {"Upsample", PB_ONNX_NEWEST_OPSET + 1, resize_10},
};

/* ---- From ONNX's form to the op table's ---- */

static bool names_a_type(const char *attribute_name) {
    static const char *const names[] = {
        "to",         "dtype",     "output_dtype",      "output_datatype",
        "stash_type", "precision", "softmax_precision", "output_type"};
    for (int32_t i = 0; i < PB_COUNT(names); i++) {
        if (strcmp(names[i], attribute_name) == 0) {
            return true;
        }
    }
    return false;
}

static void add_attribute(pb_onnx_table_call *node, const pb_onnx_attribute *attribute) {
    pb_arena *arena = node->graph->arena;
    const char *name = attribute->name;
    const int64_t *integers = attribute->integers.items;
    int32_t count = attribute->integers.count;
    if (attribute->tensor.message.data && strcmp(node->op->onnx_name, "ConstantOfShape") == 0) {
        imply_input(node, 1, pb_onnx_add_attribute_tensor(node->call, &attribute->tensor));
    } else if (attribute->tensor.message.data || attribute->graph) {
        pb_graph_fail(node->graph, PB_INVALID, "the attribute '%s' of %s cannot be a %s", name,
                      node->call->node->op_type, attribute->graph ? "graph" : "tensor");
    } else if (attribute->words.count > 0) {
        PB_PUSH(arena, node->attributes,
                {name, attribute->words.count, .words = attribute->words.items});
    } else if (attribute->reals.count > 0) {
        PB_PUSH(arena, node->attributes,
                {name, attribute->reals.count, .reals = attribute->reals.items});
    } else if (count > 1 || (count == 1 && !names_a_type(name))) {
        PB_PUSH(arena, node->attributes, {name, count, .integers = integers});
    } else if (count == 1 && integers[0] != 0) { /* ONNX's type 0 asks for the default */
        const char *what = pb_format(arena, "%s: the attribute '%s'", node->graph->origin, name);
        const char *type = pb_type_name(pb_onnx_type(arena, integers[0], what));
        PB_PUSH(arena, node->attributes,
                {name, 1, .words = pb_duplicate(arena, &type, 1, sizeof type)});
    }
}

static pb_onnx_table_call begin_call(const pb_onnx_call *call) {
    pb_onnx_table_call node = {.call = call,
                               .graph = call->graph,
                               .op = pb_onnx_op_find(call->node->op_type),
                               .results = PB_NEW(call->graph->arena, pb_value, call->output_count),
                               .result_count = call->output_count};
    /* Trailing outputs that have no name are not asked for, but Split's still count as parts. */
    while (!call->node->outputs.items[node.result_count - 1][0] &&
           strcmp(call->node->op_type, "Split") != 0) {
        node.result_count--;
    }
    for (int32_t i = 0; i < call->input_count; i++) {
        if (call->inputs[i].kind != PB_ONNX_NOTHING) {
            set_input(&node, i, pb_onnx_tensor_input(call, i));
        }
    }
    PB_EACH (attribute, call->attributes) {
        add_attribute(&node, attribute);
    }
    return node;
}

const pb_definition *pb_onnx_definition_find(const pb_graph *graph, const pb_onnx_node *node) {
    if (graph->definitions.count == 0) {
        return NULL;
    }
    const pb_definition *found =
        pb_definition_find(graph, pb_format(graph->arena, "%s.%s", node->domain, node->op_type));
    return found ? found : pb_definition_find(graph, node->op_type);
}

void pb_onnx_apply_definition(const pb_onnx_call *call) {
    pb_onnx_table_call node = begin_call(call);
    pb_definition_apply(node.graph, pb_onnx_definition_find(node.graph, call->node),
                        node.inputs.items, node.inputs.count, node.attributes, node.results,
                        node.result_count);
    for (int32_t i = 0; i < node.result_count; i++) {
        call->outputs[i] = pb_onnx_value_of(node.results[i]);
    }
}

void pb_onnx_apply_op(const pb_onnx_call *call) {
    const char *op_type = call->node->op_type;
    pb_onnx_table_call node = begin_call(call);
    for (int32_t i = 0; i < PB_COUNT(moved_attributes); i++) {
        const moved_attribute *moved = &moved_attributes[i];
        if (call->opset < moved->opset && strcmp(moved->op_type, op_type) == 0) {
            move_to_input(&node, moved);
        }
    }
    change row = {.translate = pb_onnx_apply_newest};
    for (int32_t i = 0; i < PB_COUNT(changes); i++) {
        if (call->opset < changes[i].opset && strcmp(changes[i].op_type, op_type) == 0) {
            row = changes[i];
        }
    }
    imply_attributes(&node, row.implied);
    row.translate(&node);
    for (int32_t i = 0; i < node.result_count; i++) {
        call->outputs[i] = pb_onnx_value_of(node.results[i]);
    }
}
