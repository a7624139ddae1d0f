/* Needs nothing, but sees more after constants are folded. Keeps every result exactly, except that
 * small powers become products and roots.
 *
 * Each rule looks at one node whose inputs are already simplified, and gives a cheaper value or
 * PB_NONE. Elementwise rules come first in this file, then those that move data. */
#include <math.h>

#include "graph/shorthand.h"
#include "graph/symbolic.h"
#include "passes/index_values.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

static pb_value splat_real(pb_graph *graph, const pb_node *like, double value) {
    return filled(graph, like->type, like->shape, value);
}

/* The operand of a value that is this map, or PB_NONE. */
static pb_value operand_of(const pb_graph *graph, pb_value value, pb_scalar_op op) {
    const pb_node *node = pb_node_at(graph, value);
    return pb_node_is_map(node, op) ? node->inputs[0] : PB_NONE;
}

/* ---- Maps ---- */

static pb_value map_of_splats(pb_graph *graph, const pb_node *node) {
    pb_bits operands[PB_MAX_OPERANDS] = {0};
    for (int32_t i = 0; i < node->input_count; i++) {
        if (!pb_node_is_splat(graph, node->inputs[i], &operands[i])) {
            return PB_NONE;
        }
    }
    pb_type type = pb_node_at(graph, node->inputs[node->input_count - 1])->type;
    return pb_node_splat(graph, node->type, &node->shape,
                         pb_scalar_evaluate(node->op, node->type, type, operands));
}

/* Arithmetic joins the index. A comparison stays one, unless the ranges decide it. */
static pb_value map_of_indices(pb_graph *graph, const pb_node *node) {
    if (node->type != PB_I64 && !pb_scalar_compares(node->op)) {
        return PB_NONE;
    }
    pb_index operands[PB_MAX_OPERANDS] = {0};
    for (int32_t i = 0; i < node->input_count; i++) {
        operands[i] = pb_as_expression(graph, node->inputs[i]);
        if (!operands[i]) {
            return PB_NONE;
        }
    }
    pb_index result = pb_scalar_symbolic(graph->indices, node->op, node->type, operands);
    int64_t number;
    if (result && pb_index_is_constant(graph->indices, result, &number)) {
        return pb_node_splat(graph, node->type, &node->shape, (pb_bits)number);
    }
    return result && node->type == PB_I64 ? pb_node_index(graph, &node->shape, result) : PB_NONE;
}

static bool is_lossless(pb_type from, pb_type to) {
    if (from == PB_BOOL || pb_type_bits(to) <= pb_type_bits(from)) {
        return from == PB_BOOL;
    }
    return pb_type_is(to, PB_FLOAT) || pb_type_is(from, PB_UNSIGNED) ||
           (pb_type_is(from, PB_SIGNED) && pb_type_is(to, PB_SIGNED));
}

static pb_value simplify_cast(pb_graph *graph, const pb_node *node) {
    pb_value source = operand_of(graph, node->inputs[0], PB_CAST);
    if (!source) {
        return PB_NONE;
    }
    pb_type first = type_of(graph, source);
    pb_type middle = type_of(graph, node->inputs[0]);
    /* By way of a float an integer saturates, where a direct cast would wrap. */
    bool saturates = pb_type_is(first, PB_INTEGER) && pb_type_is(middle, PB_FLOAT) &&
                     pb_type_is(node->type, PB_INTEGER) && node->type != first;
    return is_lossless(first, middle) && !saturates ? cast(graph, source, node->type) : PB_NONE;
}

static pb_value simplify_select(pb_graph *graph, const pb_node *node) {
    pb_bits condition = 1;
    if (pb_node_is_splat(graph, node->inputs[0], &condition) ||
        node->inputs[1] == node->inputs[2]) {
        return node->inputs[condition ? 1 : 2];
    }
    pb_value opposite = operand_of(graph, node->inputs[0], PB_NOT);
    return opposite ? pb_node_map(graph, PB_SELECT, opposite, node->inputs[2], node->inputs[1])
                    : PB_NONE;
}

static pb_value simplify_power(pb_graph *graph, const pb_node *node, double exponent) {
    const double largest = 4; /* each factor adds a rounding error */
    double size = fabs(exponent);
    bool is_float = pb_type_is(node->type, PB_FLOAT);
    if ((size != 0.5 && (size > largest || size != floor(size))) || (exponent < 0 && !is_float)) {
        return PB_NONE;
    }
    pb_value base = node->inputs[0];
    base = size == 0.5 ? unary(graph, PB_SQRT, base) : base;
    pb_value power = exponent == 0 ? splat_real(graph, node, 1) : base;
    for (int32_t factors = 1; factors < size; factors++) {
        power = pb_node_map(graph, PB_MUL, power, base, PB_NONE);
    }
    return exponent < 0 ? pb_node_map(graph, PB_DIV, splat_real(graph, node, 1), power, PB_NONE)
                        : power;
}

/* Only a power of two has an exact reciprocal. A subnormal one might be flushed to zero. */
static pb_value simplify_division(pb_graph *graph, const pb_node *node, double divisor) {
    double reciprocal = pb_bits_to_real(node->type, pb_bits_from_real(node->type, 1 / divisor));
    bool is_exact = fabs(frexp(divisor, &(int){0})) == 0.5 && reciprocal * divisor == 1 &&
                    (node->type == PB_F64 ? isnormal(reciprocal) : isnormal((float)reciprocal));
    return pb_type_is(node->type, PB_FLOAT) && is_exact
               ? pb_node_map(graph, PB_MUL, node->inputs[0], splat_real(graph, node, reciprocal),
                             PB_NONE)
               : PB_NONE;
}

/* `other op constant`, or for a combiner either way round. */
static pb_value map_with_constant(pb_graph *graph, const pb_node *node, pb_value other,
                                  pb_bits constant) {
    bool is_float = pb_type_is(node->type, PB_FLOAT);
    double number = pb_bits_to_real(node->type, constant);
    switch (node->op) {
    case PB_ADD: /* adding +0 would turn -0 into +0 */
        return constant == pb_bits_from_real(node->type, -0.0) ? other : PB_NONE;
    case PB_SUB:
    case PB_SHL:
    case PB_SHR:
        return constant == 0 ? other : PB_NONE;
    case PB_DIV:
        return number == 1 ? other : simplify_division(graph, node, number);
    case PB_POW:
        return simplify_power(graph, node, number);
    default:
        if (!pb_scalar_combines(node->op)) {
            return PB_NONE;
        }
        if (constant == pb_scalar_identity(node->op, node->type)) {
            return other;
        }
        bool absorbs = node->op == PB_OR ? constant == pb_scalar_identity(PB_AND, node->type)
                                         : constant == 0 && !is_float &&
                                               (node->op == PB_AND || node->op == PB_MUL);
        return absorbs ? pb_node_splat(graph, node->type, &node->shape, constant) : PB_NONE;
    }
}

static pb_value apply_identities(pb_graph *graph, const pb_node *node) {
    pb_bits constant;
    if (node->op == PB_NEG || node->op == PB_NOT) {
        return operand_of(graph, node->inputs[0], node->op);
    }
    if (node->op == PB_CAST) {
        return simplify_cast(graph, node);
    }
    if (node->op == PB_BITCAST) {
        pb_value source = operand_of(graph, node->inputs[0], PB_BITCAST);
        return source ? pb_node_bitcast(graph, source, node->type) : PB_NONE;
    }
    if (node->op == PB_SELECT) {
        return simplify_select(graph, node);
    }
    if (node->input_count == 2 && pb_node_is_splat(graph, node->inputs[1], &constant)) {
        return map_with_constant(graph, node, node->inputs[0], constant);
    }
    if (pb_scalar_combines(node->op) && pb_node_is_splat(graph, node->inputs[0], &constant)) {
        return map_with_constant(graph, node, node->inputs[1], constant);
    }
    return PB_NONE;
}

static pb_value simplify_sort(pb_graph *graph, const pb_node *node) {
    if (!is_fixed_at(graph, extent_of(graph, node->inputs[0], node->axis), 1)) {
        return PB_NONE;
    }
    return node->gives_keys ? pb_node_broadcast(graph, node->inputs[0], &node->shape)
                            : splat_real(graph, node, 0);
}

static pb_value simplify_node(pb_graph *graph, const pb_node *node);

static pb_value add_simplified(pb_graph *graph, const pb_node *node) {
    pb_value simpler = simplify_node(graph, node);
    return simpler ? simpler : pb_node_add(graph, node);
}

/* Where every operand repeats along an axis, the map is done once and then broadcast. */
static pb_value map_before_broadcast(pb_graph *graph, const pb_node *node) {
    uint32_t repeated = UINT32_MAX;
    for (int32_t i = 0; i < node->input_count; i++) {
        repeated &= pb_repeated_axes(graph, node->inputs[i]);
    }
    pb_node smaller = *node;
    for (int32_t axis = 0; axis < node->shape.rank; axis++) {
        if (repeated >> axis & 1) {
            smaller.shape.at[axis] = fixed(graph, 1);
        }
    }
    if (pb_tuple_equal(&smaller.shape, &node->shape)) {
        return PB_NONE;
    }
    pb_value inputs[PB_MAX_OPERANDS];
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_node operand = *pb_node_at(graph, node->inputs[i]);
        if (operand.kind != PB_NODE_VIEW && operand.kind != PB_NODE_INDEX) {
            return PB_NONE; /* it seemed to repeat only because its axis has at most one element */
        }
        operand.shape = smaller.shape;
        inputs[i] = add_simplified(graph, &operand);
    }
    smaller.inputs = inputs;
    return pb_node_broadcast(graph, add_simplified(graph, &smaller), &node->shape);
}

static pb_value simplify_map(pb_graph *graph, const pb_node *node) {
    if (node->op == PB_COPY) {
        return PB_NONE;
    }
    pb_value simpler = node->op == PB_DEQUANTIZE ? PB_NONE : map_of_splats(graph, node);
    simpler = simpler ? simpler : map_of_indices(graph, node);
    simpler = simpler ? simpler : map_before_broadcast(graph, node);
    return simpler ? simpler : apply_identities(graph, node);
}

/* ---- Moving and combining data ---- */

/* The same view of the one piece that it reads, or PB_NONE. */
static pb_value view_of_piece(pb_graph *graph, const pb_node *view, const pb_node *concat) {
    pb_tuple subscripts = view->subscripts;
    pb_index *along = &subscripts.at[concat->axis];
    for (int32_t i = 0; i < concat->input_count; i++) {
        pb_index extent = extent_of(graph, concat->inputs[i], concat->axis);
        if (pb_proves_within(graph->indices, *along, extent)) {
            return pb_node_guarded_view(graph, concat->inputs[i], &view->shape, &subscripts,
                                        view->guard, view->fill);
        }
        *along = pb_index_sub(graph->indices, *along, extent);
    }
    return PB_NONE;
}

static pb_value simplify_view(pb_graph *graph, const pb_node *node) {
    pb_value value = pb_node_rebuild(graph, node);
    for (const pb_node *view; (view = pb_node_at(graph, value))->kind == PB_NODE_VIEW;) {
        const pb_node *source = pb_node_at(graph, view->inputs[0]);
        pb_bits bits;
        pb_index expression =
            source->kind == PB_NODE_INDEX ? pb_as_expression(graph, value) : PB_NO_INDEX;
        if (expression) {
            return pb_node_index(graph, &view->shape, expression);
        }
        if (pb_node_is_splat(graph, view->inputs[0], &bits) && bits == view->fill) {
            return pb_node_splat(graph, view->type, &view->shape, bits);
        }
        pb_value piece =
            source->kind == PB_NODE_CONCAT ? view_of_piece(graph, view, source) : PB_NONE;
        if (!piece) {
            break;
        }
        value = piece;
    }
    return value;
}

static pb_value simplify_gather(pb_graph *graph, const pb_node *node) {
    pb_index_pool *pool = graph->indices;
    const pb_tuple *extents = &pb_node_at(graph, node->inputs[0])->shape;
    pb_tuple own = coordinates(graph, node->shape);
    pb_node view = {.kind = PB_NODE_VIEW, .shape = node->shape, .inputs = node->inputs};
    for (int32_t axis = 0; axis < node->input_count - 1; axis++) {
        pb_index at = pb_as_subscript(graph, node->inputs[1 + axis], extents->at[axis]);
        if (!at) {
            return PB_NONE;
        }
        pb_tuple_append(pool, &view.subscripts, at);
    }
    int32_t whole_axes = extents->rank - view.subscripts.rank;
    view.subscripts = joined(graph, view.subscripts, rest(own, own.rank - whole_axes));
    return simplify_view(graph, &view);
}

static pb_value simplify_concat(pb_graph *graph, const pb_node *node) {
    pb_value_vector pieces = {0};
    for (int32_t i = 0; i < node->input_count; i++) {
        if (!is_empty(graph, node->inputs[i])) {
            PB_PUSH(graph->arena, pieces, node->inputs[i]);
        }
    }
    return pb_node_concat(graph, pieces.items, pieces.count, node->axis);
}

static pb_value simplify_reduce(pb_graph *graph, const pb_node *node) {
    if (is_empty(graph, node->inputs[0])) {
        return pb_node_splat(graph, node->type, &node->shape,
                             pb_scalar_identity(node->op, node->type));
    }
    const pb_tuple *shape = &pb_node_at(graph, node->inputs[0])->shape;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (node->axes >> axis & 1 && !is_fixed_at(graph, shape->at[axis], 1)) {
            return PB_NONE;
        }
    }
    return reshape(graph, node->inputs[0], node->shape);
}

static pb_value simplify_node(pb_graph *graph, const pb_node *node) {
    pb_index_pool *pool = graph->indices;
    if (pb_node_computes(node) && is_fixed_at(graph, volume(graph, node->shape), 0)) {
        return splat_real(graph, node, 0);
    }
    int64_t number;
    switch (node->kind) {
    case PB_NODE_INDEX:
        return pb_index_is_constant(pool, node->expression, &number)
                   ? pb_node_splat(graph, PB_I64, &node->shape, (pb_bits)number)
                   : PB_NONE;
    case PB_NODE_MAP:
        return simplify_map(graph, node);
    case PB_NODE_VIEW:
        return simplify_view(graph, node);
    case PB_NODE_CONCAT:
        return simplify_concat(graph, node);
    case PB_NODE_GATHER:
        return simplify_gather(graph, node);
    case PB_NODE_SCATTER:
        return is_empty(graph, node->inputs[1]) ? node->inputs[0] : PB_NONE;
    case PB_NODE_REDUCE:
        return simplify_reduce(graph, node);
    case PB_NODE_SCAN:
        return is_fixed_at(graph, node->shape.at[node->axis], 1) ? node->inputs[0] : PB_NONE;
    case PB_NODE_SORT:
        return simplify_sort(graph, node);
    case PB_NODE_CONTRACT:
        return is_empty(graph, node->inputs[0]) ? splat_real(graph, node, 0) : PB_NONE;
    default:
        return PB_NONE;
    }
}

static pb_value simplify(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    /* The least root is the root of the least, and both are NaN if anything is negative. */
    pb_value square = node->kind == PB_NODE_REDUCE && node->op == PB_MIN
                          ? operand_of(rewrite->to, node->inputs[0], PB_SQRT)
                          : PB_NONE;
    if (square && rewrite->use_counts[pb_node_at(rewrite->from, original)->inputs[0]] == 1) {
        return unary(rewrite->to, PB_SQRT, pb_node_reduce(rewrite->to, PB_MIN, square, node->axes));
    }
    return simplify_node(rewrite->to, node);
}

pb_graph *pb_simplify(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, simplify, NULL);
}
