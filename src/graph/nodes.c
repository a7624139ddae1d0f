/* The constructors of all nodes but views. Each makes its operands' extents agree where they may be
 * equal at run time, and leaves it to the rules to refuse those that cannot be. */
#include "base/integer.h"
#include "graph/graph.h"
#include "graph/type_check.h"

static pb_value add_leaf(pb_graph *graph, pb_node_kind kind, const char *name, pb_type type,
                         const pb_tuple *shape, const void *data) {
    return pb_node_add(
        graph, &(pb_node){.kind = kind, .type = type, .shape = *shape, .name = name, .data = data});
}

pb_value pb_node_input(pb_graph *graph, const char *name, pb_type type, const pb_tuple *shape) {
    return add_leaf(graph, PB_NODE_INPUT, name, type, shape, NULL);
}

pb_value pb_node_literal(pb_graph *graph, pb_type type, const pb_tuple *shape, const void *data) {
    return add_leaf(graph, PB_NODE_LITERAL, NULL, type, shape, data);
}

pb_value pb_node_weight(pb_graph *graph, const char *name, pb_type type, const pb_tuple *shape,
                        const void *data) {
    return add_leaf(graph, PB_NODE_WEIGHT, name, type, shape, data);
}

pb_value pb_note_folded(pb_graph *graph, const char *name, pb_value leaf) {
    pb_node *named = pb_duplicate(graph->arena, pb_node_at(graph, leaf), 1, sizeof *named);
    named->name = pb_duplicate_string(graph->arena, name);
    PB_PUSH(graph->arena, graph->folded, named);
    return leaf;
}

pb_value pb_node_variable(pb_graph *graph, const char *name, pb_type type, const pb_tuple *shape,
                          const void *data) {
    return add_leaf(graph, PB_NODE_VARIABLE, name, type, shape, data);
}

pb_value pb_node_index(pb_graph *graph, const pb_tuple *shape, pb_index expression) {
    return pb_node_add(
        graph, &(pb_node){.kind = PB_NODE_INDEX, .shape = *shape, .expression = expression});
}

/* Gives the values one shape but for axis `free_axis`, with constant extents where any has them. */
static void unify_shapes(pb_graph *graph, pb_value *values, int32_t count, int32_t free_axis) {
    pb_tuple common = {0};
    for (int32_t i = 0; i < count; i++) {
        const pb_tuple *shape = &pb_tensor_node(graph, values[i])->shape;
        if (i > 0 && shape->rank != common.rank) {
            return;
        }
        common.rank = shape->rank;
        for (int32_t axis = 0; axis < shape->rank; axis++) {
            if (i == 0 || (pb_index_is_constant(graph->indices, shape->at[axis], NULL) &&
                           !pb_index_is_constant(graph->indices, common.at[axis], NULL))) {
                common.at[axis] = shape->at[axis];
            }
        }
    }
    for (int32_t i = 0; i < count; i++) {
        if (free_axis >= 0 && free_axis < common.rank) {
            common.at[free_axis] = pb_node_at(graph, values[i])->shape.at[free_axis];
        }
        values[i] = pb_node_conform(graph, values[i], &common);
    }
}

enum {
    NO_AXIS = -1
};

static pb_value add_on(pb_graph *graph, pb_node node, const pb_value *inputs, int32_t count) {
    node.inputs = inputs;
    node.input_count = count;
    return pb_node_add(graph, &node);
}

pb_value pb_node_map(pb_graph *graph, pb_scalar_op op, pb_value a, pb_value b, pb_value c) {
    pb_value inputs[PB_MAX_OPERANDS] = {a, b, c};
    int32_t count = pb_scalar_infos[op].operand_count;
    unify_shapes(graph, inputs, count, NO_AXIS);
    return add_on(graph, (pb_node){.kind = PB_NODE_MAP, .op = op}, inputs, count);
}

static pb_value convert(pb_graph *graph, pb_scalar_op op, pb_value value, pb_type type) {
    if (pb_tensor_node(graph, value)->type == type) {
        return value;
    }
    return add_on(graph, (pb_node){.kind = PB_NODE_MAP, .op = op, .type = type}, &value, 1);
}

pb_value pb_node_map_with_bits(pb_graph *graph, pb_scalar_op op, pb_value a, pb_bits b) {
    const pb_node *node = pb_tensor_node(graph, a);
    return pb_node_map(graph, op, a, pb_node_splat(graph, node->type, &node->shape, b), PB_NONE);
}

pb_value pb_node_cast(pb_graph *graph, pb_value value, pb_type type) {
    return convert(graph, PB_CAST, value, type);
}

pb_value pb_node_narrow(pb_graph *graph, pb_value value, pb_type type) {
    bool narrows = pb_tensor_node(graph, value)->type == pb_type_widened(type);
    return convert(graph, narrows ? PB_NARROW : PB_CAST, value, type);
}

pb_value pb_node_bitcast(pb_graph *graph, pb_value value, pb_type type) {
    return convert(graph, PB_BITCAST, value, type);
}

pb_value pb_node_dequantize(pb_graph *graph, pb_number_format format, pb_value codes,
                            pb_value zeros, pb_value scales) {
    const pb_node *like = pb_tensor_node(graph, scales ? scales : zeros);
    pb_bits one = pb_bits_from_integer(like->type, 1);
    pb_value inputs[] = {codes, zeros ? zeros : pb_node_splat(graph, like->type, &like->shape, 0),
                         scales ? scales : pb_node_splat(graph, like->type, &like->shape, one)};
    unify_shapes(graph, inputs, PB_COUNT(inputs), NO_AXIS);
    return add_on(graph, (pb_node){.kind = PB_NODE_MAP, .op = PB_DEQUANTIZE, .format = format},
                  inputs, PB_COUNT(inputs));
}

pb_value pb_node_decode(pb_graph *graph, pb_number_format format, pb_value codes) {
    const pb_node *node = pb_tensor_node(graph, codes);
    return format == pb_format_of_type(node->type)
               ? codes
               : pb_node_dequantize(graph, format, codes,
                                    pb_node_splat(graph, node->type, &node->shape, 0), PB_NONE);
}

static void append_values(pb_graph *graph, pb_value_vector *list, const pb_value *values,
                          int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        PB_PUSH(graph->arena, *list, values[i]);
    }
}

pb_value pb_node_concat(pb_graph *graph, const pb_value *inputs, int32_t count, int32_t axis) {
    pb_value *pieces = pb_duplicate(graph->arena, inputs, (size_t)count, sizeof *inputs);
    if (count == 1 && axis >= 0 && axis < pb_tensor_node(graph, pieces[0])->shape.rank) {
        return pieces[0];
    }
    unify_shapes(graph, pieces, count, axis);
    return add_on(graph, (pb_node){.kind = PB_NODE_CONCAT, .axis = axis}, pieces, count);
}

pb_value pb_node_gather(pb_graph *graph, pb_value data, const pb_value *indices, int32_t count) {
    pb_value_vector inputs = {0};
    append_values(graph, &inputs, &data, 1);
    append_values(graph, &inputs, indices, count);
    unify_shapes(graph, inputs.items + 1, count, NO_AXIS);
    return add_on(graph, (pb_node){.kind = PB_NODE_GATHER}, inputs.items, inputs.count);
}

pb_value pb_node_scatter(pb_graph *graph, pb_scalar_op combiner, pb_value data, pb_value updates,
                         const pb_value *indices, int32_t count) {
    pb_value_vector inputs = {0};
    append_values(graph, &inputs, (pb_value[]){data, updates}, 2);
    append_values(graph, &inputs, indices, count);
    unify_shapes(graph, inputs.items + 2, count, NO_AXIS);
    const pb_tuple *whole = &pb_tensor_node(graph, data)->shape;
    if (count > 0 && count <= whole->rank) {
        pb_tuple rest = pb_tuple_slice(whole, count, whole->rank - count);
        pb_tuple shape =
            pb_tuple_join(graph->indices, &pb_node_at(graph, inputs.items[2])->shape, &rest);
        inputs.items[1] = pb_node_conform(graph, updates, &shape);
    }
    return add_on(graph, (pb_node){.kind = PB_NODE_SCATTER, .op = combiner}, inputs.items,
                  inputs.count);
}

pb_value pb_node_reduce(pb_graph *graph, pb_scalar_op combiner, pb_value source, uint32_t axes) {
    if (axes == 0) {
        return source;
    }
    return add_on(graph, (pb_node){.kind = PB_NODE_REDUCE, .op = combiner, .axes = axes}, &source,
                  1);
}

pb_value pb_node_scan(pb_graph *graph, pb_scalar_op combiner, pb_value source, int32_t axis) {
    return add_on(graph, (pb_node){.kind = PB_NODE_SCAN, .op = combiner, .axis = axis}, &source, 1);
}

pb_value pb_node_sort(pb_graph *graph, pb_value source, int32_t axis, bool descending) {
    const pb_tuple *shape = &pb_tensor_node(graph, source)->shape;
    pb_index zero = pb_index_constant(graph->indices, 0);
    bool has_axis = axis >= 0 && axis < shape->rank; /* adding the node reports one that is not */
    return pb_node_sort_window(graph, source, axis, descending, zero,
                               has_axis ? shape->at[axis] : zero);
}

pb_value pb_node_sort_window(pb_graph *graph, pb_value source, int32_t axis, bool descending,
                             pb_index first, pb_index count) {
    pb_node sort = {.kind = PB_NODE_SORT,
                    .shape = pb_tensor_node(graph, source)->shape,
                    .expression = first,
                    .axis = axis,
                    .descending = descending};
    for (int32_t i = 0; i < sort.shape.rank; i++) {
        sort.shape.at[i] = i == axis ? count : sort.shape.at[i];
    }
    return add_on(graph, sort, &source, 1);
}

pb_value pb_node_contract(pb_graph *graph, pb_value a, pb_value b, pb_contraction axes,
                          pb_type type) {
    pb_tuple left = pb_tensor_node(graph, a)->shape;
    pb_tuple right = pb_tensor_node(graph, b)->shape;
    int32_t shared = axes.batch + axes.sums;
    if (axes.rows >= 0 && left.rank == shared + axes.rows && right.rank >= shared) {
        for (int32_t axis = 0; axis < shared; axis++) {
            pb_index *x = &left.at[axis < axes.batch ? axis : axis + axes.rows];
            pb_index *y = &right.at[axis];
            *x = *y = pb_index_is_constant(graph->indices, *y, NULL) ? *y : *x;
        }
    }
    pb_value inputs[] = {pb_node_conform(graph, a, &left), PB_NONE};
    inputs[1] = pb_node_conform(graph, b, &right);
    return add_on(graph, (pb_node){.kind = PB_NODE_CONTRACT, .type = type, .contraction = axes},
                  inputs, 2);
}

/* ---- Control flow and sizes ---- */

pb_value pb_node_parameter(pb_graph *graph, int32_t position, pb_type type, const pb_tuple *shape) {
    return pb_node_add(
        graph,
        &(pb_node){.kind = PB_NODE_PARAMETER, .type = type, .shape = *shape, .position = position});
}

/* Appends the values, each conformed to its model's shape within `block`. A shape that depends on
 * data is left alone, since its symbol may not be set in that block. */
static void append_conformed(pb_graph *graph, pb_value_vector *list, int32_t block,
                             const pb_value *values, const pb_value *models, int32_t count) {
    int32_t outer = graph->block;
    graph->block = block;
    for (int32_t i = 0; i < count; i++) {
        const pb_tuple *shape = &pb_tensor_node(graph, models[i])->shape;
        bool is_set = true;
        for (int32_t axis = 0; axis < shape->rank; axis++) {
            is_set &= pb_index_upper_bound(graph->indices, shape->at[axis]) == shape->at[axis];
        }
        PB_PUSH(graph->arena, *list, is_set ? pb_node_conform(graph, values[i], shape) : values[i]);
    }
    graph->block = outer;
}

pb_value pb_node_if(pb_graph *graph, pb_value condition, const int32_t blocks[2],
                    const pb_value *then_results, const pb_value *else_results, int32_t count) {
    pb_value_vector inputs = {0};
    append_values(graph, &inputs, &condition, 1);
    append_values(graph, &inputs, then_results, count);
    append_conformed(graph, &inputs, blocks[1], else_results, then_results, count);
    return add_on(graph, (pb_node){.kind = PB_NODE_IF, .blocks = {blocks[0], blocks[1]}},
                  inputs.items, inputs.count);
}

pb_value pb_node_loop(pb_graph *graph, pb_value trip_count, int32_t block, pb_index counter,
                      const pb_value *initial, const pb_value *parameters, const pb_value *next,
                      int32_t count) {
    pb_value_vector inputs = {0};
    append_values(graph, &inputs, &trip_count, 1);
    append_conformed(graph, &inputs, graph->block, initial, parameters, count);
    append_values(graph, &inputs, parameters, count);
    append_conformed(graph, &inputs, block, next, parameters, count);
    return add_on(graph, (pb_node){.kind = PB_NODE_LOOP, .expression = counter, .blocks = {block}},
                  inputs.items, inputs.count);
}

pb_value pb_node_result(pb_graph *graph, pb_value control, int32_t position) {
    return add_on(graph, (pb_node){.kind = PB_NODE_RESULT, .position = position}, &control, 1);
}

pb_value *pb_node_results(pb_graph *graph, pb_value control) {
    int32_t count = pb_control_result_count(pb_node_at(graph, control));
    pb_value *results = PB_NEW(graph->arena, pb_value, count);
    for (int32_t i = 0; i < count; i++) {
        results[i] = pb_node_result(graph, control, i);
    }
    return results;
}

pb_index pb_size_read_from(const pb_graph *graph, pb_value scalar, pb_index bound) {
    PB_EACH (effect, pb_current_entry(graph)->effects) {
        const pb_node *node = pb_node_at(graph, *effect);
        if (node->kind == PB_NODE_SIZE && node->inputs[0] == scalar &&
            pb_block_encloses(graph, node->block, graph->block) &&
            (!bound || pb_index_as_symbol(graph->indices, node->expression)->bound == bound)) {
            return node->expression;
        }
    }
    return PB_NO_INDEX;
}

pb_index pb_add_size(pb_graph *graph, pb_value scalar, pb_index bound) {
    pb_index_pool *pool = graph->indices;
    pb_index most =
        pb_index_max(pool, pb_index_upper_bound(pool, bound), pb_index_constant(pool, 0));
    int64_t maximum = pb_index_at(pool, most)->high;
    maximum = pb_smaller(maximum, pb_larger(PB_UNBOUNDED, pb_index_typical(pool, most)));
    pb_index size = pb_size_read_from(graph, scalar, most);
    if (!size) {
        size = pb_index_symbol(
            pool,
            (pb_symbol){.name = pb_format(graph->arena, "size%d", pool->symbols.count),
                        .kind = PB_SYMBOL_DATA,
                        .typical = pb_index_typical(pool, most),
                        .maximum = maximum > 0 ? maximum : 1, /* a constant could not be set */
                        .bound = most});
        add_on(graph, (pb_node){.kind = PB_NODE_SIZE, .expression = size}, &scalar, 1);
    }
    if (most != bound) {
        pb_assume(graph, pb_index_sub(pool, bound, size), "a size that is read exceeds its bound");
    }
    return size;
}

pb_index pb_add_capacity(pb_graph *graph, const char *name, int64_t typical) {
    pb_index_pool *pool = graph->indices;
    pb_index known = name ? pb_index_find_capacity(pool, name) : PB_NO_INDEX;
    pb_symbol capacity = {name ? name : pb_format(graph->arena, "capacity%d", pool->symbols.count),
                          PB_SYMBOL_CAPACITY, 1, pb_larger(typical, 1), PB_UNBOUNDED};
    return known ? known : pb_index_symbol(pool, capacity);
}

void pb_reserve(pb_graph *graph, pb_index room, pb_index size, const char *what) {
    pb_index spare = pb_index_sub(graph->indices, room, size);
    if (!pb_index_is_capacity(graph->indices, room)) {
        pb_assume(graph, spare, what);
    } else if (!pb_index_proves_nonnegative(graph->indices, spare)) {
        pb_add_size(graph, pb_node_index(graph, &(pb_tuple){0}, size), room);
    }
}

bool pb_assume(pb_graph *graph, pb_index condition, const char *what) {
    pb_index_pool *pool = graph->indices;
    if (pb_index_proves_nonnegative(pool, condition)) {
        return true;
    }
    if (pb_index_proves_less(pool, condition, pb_index_constant(pool, 0))) {
        return false;
    }
    pb_node_add(graph, &(pb_node){.kind = PB_NODE_CHECK, .name = what, .expression = condition});
    return true;
}

bool pb_is_assumed(const pb_graph *graph, pb_index condition) {
    PB_EACH (effect, pb_current_entry(graph)->effects) {
        const pb_node *node = pb_node_at(graph, *effect);
        if (node->expression == condition && node->kind == PB_NODE_CHECK &&
            pb_block_encloses(graph, node->block, graph->block)) {
            return true;
        }
    }
    return pb_index_proves_nonnegative(graph->indices, condition);
}

bool pb_is_assumed_equal(const pb_graph *graph, pb_index a, pb_index b) {
    return a == b || (pb_is_assumed(graph, pb_index_sub(graph->indices, a, b)) &&
                      pb_is_assumed(graph, pb_index_sub(graph->indices, b, a)));
}

/* A constant, else a broadcast, which what follows it has already, else a bare symbol. */
static int32_t plainness(const pb_index_pool *pool, pb_index size) {
    return pb_index_is_constant(pool, size, NULL) ? 3
           : pb_index_broadcast_operands(pool, size).rank > 0
               ? 2
               : pb_index_as_symbol(pool, size) != NULL;
}

pb_index pb_simpler_size(const pb_graph *graph, pb_index a, pb_index b) {
    int32_t lead = plainness(graph->indices, a) - plainness(graph->indices, b);
    return lead > 0 || (lead == 0 && a < b) ? a : b;
}

void pb_add_check(pb_graph *graph, pb_value condition, const char *what) {
    add_on(graph, (pb_node){.kind = PB_NODE_CHECK, .name = what}, &condition, 1);
}

bool pb_assume_equal(pb_graph *graph, pb_index a, pb_index b) {
    pb_index_pool *pool = graph->indices;
    if (a == b) {
        return true;
    }
    if (pb_index_proves_less(pool, a, b) || pb_index_proves_less(pool, b, a)) {
        return false;
    }
    /* In one order, so that asking either way round gives the same checks. */
    const char *what =
        pb_format(graph->arena, "the sizes %s and %s must be equal",
                  pb_index_format(pool, a < b ? a : b), pb_index_format(pool, a < b ? b : a));
    return pb_assume(graph, pb_index_sub(pool, a, b), what) &&
           pb_assume(graph, pb_index_sub(pool, b, a), what);
}
