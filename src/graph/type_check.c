/* The rules for each kind of node: which inputs it takes, and what type and shape follow. Building
 * and verifying both come here, so these messages are what users see for wrong shapes and types. */
#include "graph/type_check.h"

#include "base/integer.h"
#include "graph/descent.h"
#include "graph/factor.h"
#include "graph/fourier.h"
#include "graph/suppression.h"

const pb_node *pb_tensor_node(const pb_graph *graph, pb_value value) {
    PB_REQUIRE(graph, value != PB_NONE, "an operand is missing");
    PB_REQUIRE(graph, value > 0 && value < graph->nodes.count, "value %d is not of this graph",
               value);
    const pb_node *node = pb_node_at(graph, value);
    PB_REQUIRE(graph, node->type != 0, "value %d (%s) is not a tensor", value,
               pb_node_kind_name(node->kind));
    return node;
}

static const pb_node *input_of(const pb_graph *graph, const pb_node *node, int32_t position) {
    return pb_tensor_node(graph, position < node->input_count ? node->inputs[position] : PB_NONE);
}

static const char *title(const pb_node *node) {
    return node->kind == PB_NODE_MAP ? pb_scalar_infos[node->op].name
                                     : pb_node_kind_name(node->kind);
}

static void require_input_count(const pb_graph *graph, const pb_node *node, int32_t count) {
    PB_REQUIRE(graph, node->input_count == count, "%s takes %d operand%s, not %d", title(node),
               count, count == 1 ? "" : "s", node->input_count);
}

/* Fails with "<kind> needs <what>, but got <one input> and <another>". */
static void require_pair(const pb_graph *graph, const pb_node *node, bool holds, const char *what,
                         int32_t first, int32_t second) {
    PB_REQUIRE(graph, holds, "%s needs %s, but got %s and %s", title(node), what,
               pb_value_format(graph, node->inputs[first]),
               pb_value_format(graph, node->inputs[second]));
}

static void require_same_type(const pb_graph *graph, const pb_node *node, int32_t a, int32_t b) {
    require_pair(graph, node, input_of(graph, node, a)->type == input_of(graph, node, b)->type,
                 "operands of one type (add a cast)", a, b);
}

static void require_alike(const pb_graph *graph, const pb_node *node, const char *what, int32_t a,
                          int32_t b) {
    const pb_node *x = input_of(graph, node, a);
    const pb_node *y = input_of(graph, node, b);
    require_pair(graph, node, x->type == y->type && pb_tuple_equal(&x->shape, &y->shape), what, a,
                 b);
}

static void require_scalar(const pb_graph *graph, const pb_node *node, int32_t position,
                           pb_type type, const char *role) {
    const pb_node *input = input_of(graph, node, position);
    PB_REQUIRE(graph, input->type == type && input->shape.rank == 0,
               "%s must be a scalar %s, not %s", role, pb_type_name(type),
               pb_value_format(graph, node->inputs[position]));
}

static void require_class(const pb_graph *graph, pb_scalar_op op, pb_value operand) {
    pb_type_class classes = pb_scalar_infos[op].classes;
    PB_REQUIRE(graph, pb_type_is(pb_node_at(graph, operand)->type, classes),
               "%s takes %s, not %s (add a cast)", pb_scalar_infos[op].name,
               classes == PB_FLOAT     ? "floats"
               : classes == PB_NUMBER  ? "numbers"
               : classes == PB_INTEGER ? "integers"
                                       : "integers or bools",
               pb_value_format(graph, operand));
}

static void require_combiner(const pb_graph *graph, const pb_node *node) {
    PB_REQUIRE(graph, pb_scalar_combines(node->op),
               "%s combines with add, mul, min, max, and, or or xor, not with %s", title(node),
               pb_scalar_infos[node->op].name);
    require_class(graph, node->op, node->inputs[0]);
}

static void require_axis(const pb_graph *graph, const pb_node *node, int32_t axis) {
    PB_REQUIRE(graph, axis >= 0 && axis < input_of(graph, node, 0)->shape.rank,
               "%s is along axis %d, which %s does not have", title(node), axis,
               pb_value_format(graph, node->inputs[0]));
}

/* Of a node that states its own type and shape. */
static void require_tensor(const pb_graph *graph, pb_node *node) {
    pb_index_pool *pool = graph->indices;
    PB_REQUIRE(graph, pb_type_name(node->type), "%d is not an element type", node->type);
    for (int32_t axis = 0; axis < node->shape.rank; axis++) {
        const pb_index_node *extent = pb_index_at(pool, node->shape.at[axis]);
        PB_REQUIRE(graph, extent->high >= 0 && !extent->has_variables, "%s is not a shape",
                   pb_tuple_format(pool, &node->shape));
    }
}

/* pb_index_typical wraps. Where it might, substituting refuses a size that leaves 64 bits. */
static int64_t checked_typical(pb_index_pool *pool, pb_index extent) {
    pb_index_vector symbols = {0};
    if (pb_index_at(pool, extent)->high == INT64_MAX) {
        pb_index_collect(pool, extent, PB_INDEX_SYMBOL, &symbols);
    }
    PB_EACH (symbol, symbols) {
        pb_index size = pb_index_constant(pool, pb_index_typical(pool, *symbol));
        extent = pb_index_substitute(pool, extent, symbol, &size, 1);
    }
    return pb_index_typical(pool, extent);
}

/* Cost models multiply typical sizes by tiles, threads and bytes, unchecked. This leaves them room.
 * An empty axis does not excuse the others, which a kernel may take apart from it. */
static void require_sensible_size(const pb_graph *graph, const pb_tuple *shape) {
    enum {
        MOST_ELEMENTS_POWER = 48
    };
    double elements = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        elements *= (double)pb_larger(checked_typical(graph->indices, shape->at[axis]), 1);
    }
    if (elements > (double)(INT64_C(1) << MOST_ELEMENTS_POWER)) {
        pb_graph_fail(
            graph, PB_LIMIT,
            "a tensor of shape %s is too large: the limit is 2^%d elements at typical sizes",
            pb_tuple_format(graph->indices, shape), MOST_ELEMENTS_POWER);
    }
}

static void complete_leaf(const pb_graph *graph, pb_node *node) {
    node->type = node->kind == PB_NODE_INDEX ? PB_I64 : node->type;
    require_tensor(graph, node);
    bool is_named = node->kind == PB_NODE_INPUT || node->kind == PB_NODE_WEIGHT ||
                    node->kind == PB_NODE_VARIABLE;
    bool is_constant = node->kind == PB_NODE_LITERAL || node->kind == PB_NODE_WEIGHT;
    PB_REQUIRE(graph, node->name || !is_named, "every %s needs a name", title(node));
    bool may_grow = node->kind == PB_NODE_VARIABLE && !node->data;
    for (int32_t axis = 0;
         (is_constant || node->kind == PB_NODE_VARIABLE) && axis < node->shape.rank; axis++) {
        pb_index extent = node->shape.at[axis];
        PB_REQUIRE(graph,
                   pb_index_is_constant(graph->indices, extent, NULL) ||
                       (may_grow && pb_index_is_capacity(graph->indices, extent)),
                   "a %s needs a fixed shape, not %s", title(node),
                   pb_tuple_format(graph->indices, &node->shape));
    }
    PB_REQUIRE(graph,
               !is_constant || node->data ||
                   pb_index_equals(graph->indices, pb_shape_size(graph->indices, &node->shape), 0),
               "a %s needs data", title(node));
    PB_REQUIRE(graph, node->kind != PB_NODE_PARAMETER || node->block != 0,
               "a parameter belongs in the body of a loop");
}

static void require_codes(const pb_graph *graph, const pb_node *node) {
    PB_ASSERT(graph->arena, node->format);
    const pb_format_info *format = pb_format_info_of(node->format);
    PB_REQUIRE(graph, pb_type_size(format->type) == 1,
               "dequantize takes codes that fit a byte, not %s", format->name);
    PB_REQUIRE(graph, input_of(graph, node, 0)->type == format->type,
               "the codes of %s must be %s, not %s", format->name, pb_type_name(format->type),
               pb_value_format(graph, node->inputs[0]));
    PB_REQUIRE(graph,
               format->class != PB_FLOAT || pb_type_is(input_of(graph, node, 2)->type, PB_FLOAT),
               "the scales of %s must be floats, not %s", format->name,
               pb_value_format(graph, node->inputs[2]));
}

static void complete_map(const pb_graph *graph, pb_node *node) {
    require_input_count(graph, node, pb_scalar_infos[node->op].operand_count);
    int32_t last = node->input_count - 1;
    const pb_node *operand = input_of(graph, node, last);
    for (int32_t i = 0; i < last; i++) {
        const pb_node *other = input_of(graph, node, i);
        if (node->op == PB_SELECT && i == 0) {
            PB_REQUIRE(graph, other->type == PB_BOOL, "select needs a bool condition, not %s",
                       pb_value_format(graph, node->inputs[0]));
        } else if (node->op == PB_DEQUANTIZE && i == 0) {
            require_codes(graph, node);
        } else {
            require_same_type(graph, node, i, last);
        }
        require_pair(graph, node, pb_tuple_equal(&other->shape, &operand->shape),
                     "operands of one shape", i, last);
    }
    require_class(graph, node->op, node->inputs[last]);
    node->shape = operand->shape;
    if (!pb_scalar_converts(node->op)) {
        node->type = pb_scalar_compares(node->op) ? PB_BOOL : operand->type;
    }
    PB_REQUIRE(graph, pb_type_name(node->type), "%d is not an element type", node->type);
    PB_REQUIRE(graph, node->op != PB_NARROW || pb_type_widened(node->type) == operand->type,
               "narrow goes from f32 to a 16-bit float, not from %s to %s",
               pb_type_name(operand->type), pb_type_name(node->type));
    PB_REQUIRE(graph,
               node->op != PB_BITCAST || (pb_type_is(node->type, PB_NUMBER) &&
                                          pb_type_bits(node->type) == pb_type_bits(operand->type)),
               "bitcast needs numbers of one width, but got %s and %s", pb_type_name(operand->type),
               pb_type_name(node->type));
}

static void complete_view(const pb_graph *graph, pb_node *node) {
    const pb_node *source = input_of(graph, node, 0);
    node->type = source->type;
    node->fill = node->guard.count > 0 ? node->fill : 0;
    require_tensor(graph, node);
    PB_REQUIRE(graph, node->subscripts.rank == source->shape.rank,
               "a view of %s needs %d subscripts, not %d", pb_value_format(graph, node->inputs[0]),
               source->shape.rank, node->subscripts.rank);
}

static void complete_concat(const pb_graph *graph, pb_node *node) {
    const pb_node *first = input_of(graph, node, 0);
    require_axis(graph, node, node->axis);
    node->type = first->type;
    node->shape = first->shape;
    for (int32_t i = 1; i < node->input_count; i++) {
        require_same_type(graph, node, 0, i);
        pb_tuple shape = input_of(graph, node, i)->shape;
        pb_index extent = shape.at[node->axis];
        shape.at[node->axis] = first->shape.at[node->axis];
        PB_REQUIRE(graph, pb_tuple_equal(&shape, &first->shape),
                   "concat needs shapes that differ only along axis %d, but got %s and %s",
                   node->axis, pb_value_format(graph, node->inputs[0]),
                   pb_value_format(graph, node->inputs[i]));
        node->shape.at[node->axis] =
            pb_index_add(graph->indices, node->shape.at[node->axis], extent);
    }
}

/* The shape of what the indices, from input `first` on, select in the data. */
static pb_tuple selected_shape(const pb_graph *graph, const pb_node *node, int32_t first) {
    const pb_node *data = input_of(graph, node, 0);
    const pb_node *indices = input_of(graph, node, first);
    int32_t count = node->input_count - first;
    PB_REQUIRE(graph, count <= data->shape.rank,
               "%s has indices for %d axes, which %s does not have", title(node), count,
               pb_value_format(graph, node->inputs[0]));
    for (int32_t i = first; i < node->input_count; i++) {
        const pb_node *other = input_of(graph, node, i);
        PB_REQUIRE(graph, pb_type_is(other->type, PB_INTEGER), "%s needs integer indices, not %s",
                   title(node), pb_value_format(graph, node->inputs[i]));
        require_pair(graph, node, pb_tuple_equal(&other->shape, &indices->shape),
                     "indices of one shape", first, i);
    }
    pb_tuple rest = pb_tuple_slice(&data->shape, count, data->shape.rank - count);
    return pb_tuple_join(graph->indices, &indices->shape, &rest);
}

static void complete_gather(const pb_graph *graph, pb_node *node) {
    node->shape = selected_shape(graph, node, 1);
    node->type = input_of(graph, node, 0)->type;
}

static void complete_scatter(const pb_graph *graph, pb_node *node) {
    pb_tuple selected = selected_shape(graph, node, 2);
    require_same_type(graph, node, 0, 1);
    PB_REQUIRE(graph, pb_tuple_equal(&selected, &input_of(graph, node, 1)->shape),
               "scatter needs updates of shape %s, not %s",
               pb_tuple_format(graph->indices, &selected), pb_value_format(graph, node->inputs[1]));
    if (node->op != PB_COPY) {
        require_combiner(graph, node);
    }
    node->type = input_of(graph, node, 0)->type;
    node->shape = input_of(graph, node, 0)->shape;
}

static void complete_reduce(const pb_graph *graph, pb_node *node) {
    const pb_node *source = input_of(graph, node, 0);
    require_combiner(graph, node);
    node->type = source->type;
    node->shape = (pb_tuple){0};
    for (int32_t axis = 0; axis < (int32_t)(8 * sizeof node->axes); axis++) {
        if (node->axes >> axis & 1) {
            require_axis(graph, node, axis);
        } else if (axis < source->shape.rank) {
            pb_tuple_append(graph->indices, &node->shape, source->shape.at[axis]);
        }
    }
}

static void complete_scan(const pb_graph *graph, pb_node *node) {
    require_axis(graph, node, node->axis);
    require_combiner(graph, node);
    node->type = input_of(graph, node, 0)->type;
    node->shape = input_of(graph, node, 0)->shape;
}

static void complete_sort(const pb_graph *graph, pb_node *node) {
    require_axis(graph, node, node->axis);
    pb_index window = node->shape.at[node->axis];
    node->type = node->gives_keys ? input_of(graph, node, 0)->type : PB_I64;
    node->shape = input_of(graph, node, 0)->shape;
    node->shape.at[node->axis] = window;
}

static bool can_accumulate(pb_type operand, pb_type result) {
    if (pb_type_is(operand, PB_INTEGER) && pb_type_is(result, PB_INTEGER)) {
        return result == PB_I32 || pb_type_bits(result) >= pb_type_bits(operand);
    }
    return pb_type_is(operand, PB_FLOAT) && pb_type_is(result, PB_FLOAT) &&
           (result == operand || pb_type_bits(result) > pb_type_bits(operand));
}

static void complete_contract(const pb_graph *graph, pb_node *node) {
    if (node->type != PB_I32 || !pb_type_is(input_of(graph, node, 1)->type, PB_INTEGER)) {
        require_same_type(graph, node, 0, 1);
    }
    const pb_tuple *a = &input_of(graph, node, 0)->shape;
    const pb_tuple *b = &input_of(graph, node, 1)->shape;
    pb_contraction axes = node->contraction;
    require_pair(
        graph, node,
        pb_smaller(pb_smaller(axes.batch, axes.rows), pb_smaller(axes.columns, axes.sums)) >= 0 &&
            a->rank == axes.batch + axes.rows + axes.sums &&
            b->rank == axes.batch + axes.sums + axes.columns,
        "an axis for each of its batch, row, column and summed axes", 0, 1);
    for (int32_t axis = 0; axis < axes.batch + axes.sums; axis++) {
        bool is_batch = axis < axes.batch;
        require_pair(graph, node, a->at[is_batch ? axis : axis + axes.rows] == b->at[axis],
                     is_batch ? "equal batch sizes" : "equal sizes on the axes that it sums", 0, 1);
    }
    pb_type operand = input_of(graph, node, 0)->type;
    PB_REQUIRE(graph, axes.format || can_accumulate(operand, node->type),
               "a contraction of %s cannot give %s", pb_type_name(operand),
               pb_type_name(node->type) ? pb_type_name(node->type) : "that");
    pb_tuple outer = pb_tuple_slice(a, 0, axes.batch + axes.rows);
    pb_tuple columns = pb_tuple_slice(b, axes.batch + axes.sums, axes.columns);
    node->shape = pb_tuple_join(graph->indices, &outer, &columns);
}

static void complete_control(const pb_graph *graph, pb_node *node) {
    bool is_loop = node->kind == PB_NODE_LOOP;
    int32_t count = pb_control_result_count(node);
    require_input_count(graph, node, 1 + (is_loop ? 3 : 2) * count);
    for (int32_t i = 0; i < (is_loop ? 1 : 2); i++) {
        PB_REQUIRE(graph,
                   node->blocks[i] > 0 && node->blocks[i] < graph->block_parents.count &&
                       graph->block_parents.items[node->blocks[i]] == node->block,
                   "%s needs blocks that were made directly within its own", title(node));
    }
    if (!is_loop) {
        require_scalar(graph, node, 0, PB_BOOL, "the condition of an if");
        for (int32_t i = 1; i <= count; i++) {
            require_alike(graph, node, "branches that give the same types and shapes", i,
                          count + i);
        }
        return;
    }
    require_scalar(graph, node, 0, PB_I64, "the trip count of a loop");
    require_scalar(graph, node, 1, PB_BOOL, "the first value that a loop carries");
    for (int32_t i = 1; i <= count; i++) {
        const pb_node *parameter = input_of(graph, node, count + i);
        PB_REQUIRE(graph,
                   parameter->kind == PB_NODE_PARAMETER && parameter->block == node->blocks[0],
                   "a loop's parameters must be those of its body");
        require_alike(graph, node, "parameters like its initial values", i, count + i);
        require_alike(graph, node, "carried values to keep their type and shape", i, 2 * count + i);
    }
}

static void complete_result(const pb_graph *graph, pb_node *node) {
    const pb_node *control = pb_node_at(graph, node->inputs[0]);
    PB_REQUIRE(graph, control->kind == PB_NODE_IF || control->kind == PB_NODE_LOOP,
               "only an if or a loop has results");
    PB_REQUIRE(graph, node->position >= 0 && node->position < pb_control_result_count(control),
               "this %s has no result %d", title(control), node->position);
    node->type = input_of(graph, control, 1 + node->position)->type;
    node->shape = input_of(graph, control, 1 + node->position)->shape;
}

/* The block from which a node reads one of its inputs. */
static int32_t reading_block(const pb_node *node, int32_t position) {
    if (position == 0 || (node->kind != PB_NODE_IF && node->kind != PB_NODE_LOOP)) {
        return node->block;
    }
    bool is_later = position > pb_control_result_count(node);
    if (node->kind == PB_NODE_IF) {
        return node->blocks[is_later];
    }
    return is_later ? node->blocks[0] : node->block;
}

static void complete_size(const pb_graph *graph, pb_node *node) {
    require_scalar(graph, node, 0, PB_I64, "a size");
}

static void complete_check(const pb_graph *graph, pb_node *node) {
    require_input_count(graph, node, node->expression == PB_NO_INDEX);
    PB_REQUIRE(graph, node->input_count == 0 || input_of(graph, node, 0)->type == PB_BOOL,
               "check needs a bool condition, not %s", pb_value_format(graph, node->inputs[0]));
}

enum {
    VARIES = -1
};

static const struct {
    const char *name;
    int32_t input_count;
    void (*complete)(const pb_graph *graph, pb_node *node);
} kinds[] = {
    [PB_NODE_INPUT] = {"input", 0, complete_leaf},
    [PB_NODE_LITERAL] = {"literal", 0, complete_leaf},
    [PB_NODE_WEIGHT] = {"weight", 0, complete_leaf},
    [PB_NODE_VARIABLE] = {"variable", 0, complete_leaf},
    [PB_NODE_INDEX] = {"index", 0, complete_leaf},
    [PB_NODE_PARAMETER] = {"parameter", 0, complete_leaf},
    [PB_NODE_MAP] = {"map", VARIES, complete_map},
    [PB_NODE_VIEW] = {"view", 1, complete_view},
    [PB_NODE_CONCAT] = {"concat", VARIES, complete_concat},
    [PB_NODE_GATHER] = {"gather", VARIES, complete_gather},
    [PB_NODE_SCATTER] = {"scatter", VARIES, complete_scatter},
    [PB_NODE_REDUCE] = {"reduce", 1, complete_reduce},
    [PB_NODE_SCAN] = {"scan", 1, complete_scan},
    [PB_NODE_SORT] = {"sort", 1, complete_sort},
    [PB_NODE_SUPPRESS] = {"suppress", 3, pb_complete_suppression},
    [PB_NODE_DESCEND] = {"descend", 3, pb_complete_descent},
    [PB_NODE_FOURIER] = {"fourier", VARIES, pb_complete_fourier},
    [PB_NODE_FACTOR] = {"factor", 1, pb_complete_factor},
    [PB_NODE_SOLVE] = {"solve", 2, pb_complete_solve},
    [PB_NODE_CONTRACT] = {"contract", 2, complete_contract},
    [PB_NODE_CUSTOM] = {"custom", VARIES, require_tensor},
    [PB_NODE_IF] = {"if", VARIES, complete_control},
    [PB_NODE_LOOP] = {"loop", VARIES, complete_control},
    [PB_NODE_RESULT] = {"result", 1, complete_result},
    [PB_NODE_SIZE] = {"size", 1, complete_size},
    [PB_NODE_CHECK] = {"check", VARIES, complete_check},
};

const char *pb_node_kind_name(pb_node_kind kind) {
    return kinds[kind].name;
}

void pb_node_complete(const pb_graph *graph, pb_node *node) {
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value input = node->inputs[i];
        if (node->kind != PB_NODE_RESULT || input <= 0 || input >= graph->nodes.count) {
            pb_tensor_node(graph, input);
        }
    }
    if (kinds[node->kind].input_count != VARIES) {
        require_input_count(graph, node, kinds[node->kind].input_count);
    }
    kinds[node->kind].complete(graph, node);
    require_sensible_size(graph, &node->shape);
    for (int32_t i = 0; i < node->input_count; i++) {
        PB_REQUIRE(
            graph,
            pb_block_encloses(graph, pb_node_at(graph, node->inputs[i])->block,
                              reading_block(node, i)),
            "%s uses a value from inside a branch or loop body; make it a result of that body",
            title(node));
    }
}
