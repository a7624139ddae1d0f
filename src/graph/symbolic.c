/* Shape arithmetic, element by element. A bool is an expression that is 0 or 1, and a comparison is
 * a difference clamped to that range, so the simplifier decides whatever the ranges decide. A float
 * is followed while it is a whole number. A result that might not fit its type is unknown. */
#include "graph/symbolic.h"

#include <float.h>

#include "graph/primitives.h"

static pb_index is_positive(pb_index_pool *pool, pb_index index) {
    return pb_index_min(pool, pb_index_max(pool, index, pb_index_constant(pool, 0)),
                        pb_index_constant(pool, 1));
}

static pb_index opposite(pb_index_pool *pool, pb_index truth) {
    return pb_index_sub(pool, pb_index_constant(pool, 1), truth);
}

static pb_index magnitude(pb_index_pool *pool, pb_index index) {
    return pb_index_max(pool, index, pb_index_times(pool, index, -1));
}

/* Rounds towards zero, as the scalar operation does. */
static pb_index truncated_quotient(pb_index_pool *pool, pb_index a, pb_index b) {
    pb_index zero = pb_index_constant(pool, 0);
    if (!pb_index_proves_less(pool, zero, b)) {
        return PB_NO_INDEX;
    }
    pb_index above = pb_index_max(pool, a, zero);
    pb_index below = pb_index_max(pool, pb_index_times(pool, a, -1), zero);
    return pb_index_sub(pool, pb_index_div(pool, above, b), pb_index_div(pool, below, b));
}

static pb_index apply(pb_index_pool *pool, pb_scalar_op op, pb_type type,
                      const pb_index *operands) {
    pb_index a = operands[0];
    pb_index b = operands[pb_scalar_infos[op].operand_count > 1];
    pb_index quotient;
    switch (op) {
    case PB_CAST:
        return type == PB_BOOL ? is_positive(pool, magnitude(pool, a)) : a;
    case PB_COPY:
    case PB_FLOOR:
    case PB_CEIL:
    case PB_ROUND:
        return a;
    case PB_NEG:
        return pb_index_times(pool, a, -1);
    case PB_ABS:
        return magnitude(pool, a);
    case PB_ADD:
        return pb_index_add(pool, a, b);
    case PB_SUB:
        return pb_index_sub(pool, a, b);
    case PB_MUL:
        return pb_index_mul(pool, a, b);
    case PB_DIV:
        quotient = truncated_quotient(pool, a, b);
        return quotient && (!pb_type_is(type, PB_FLOAT) || pb_index_mul(pool, quotient, b) == a)
                   ? quotient
                   : PB_NO_INDEX;
    case PB_REM:
        quotient = truncated_quotient(pool, a, b);
        if (quotient && pb_index_proves_nonnegative(pool, a)) {
            return pb_index_mod(pool, a, b);
        }
        return quotient ? pb_index_sub(pool, a, pb_index_mul(pool, quotient, b)) : PB_NO_INDEX;
    case PB_MIN:
        return pb_index_min(pool, a, b);
    case PB_MAX:
        return pb_index_max(pool, a, b);
    case PB_NOT:
        return type == PB_BOOL ? opposite(pool, a) : PB_NO_INDEX;
    case PB_AND:
        return type == PB_BOOL ? pb_index_min(pool, a, b) : PB_NO_INDEX;
    case PB_OR:
        return type == PB_BOOL ? pb_index_max(pool, a, b) : PB_NO_INDEX;
    case PB_XOR:
        return type == PB_BOOL ? magnitude(pool, pb_index_sub(pool, a, b)) : PB_NO_INDEX;
    case PB_EQ:
        return opposite(pool, is_positive(pool, magnitude(pool, pb_index_sub(pool, a, b))));
    case PB_NE:
        return is_positive(pool, magnitude(pool, pb_index_sub(pool, a, b)));
    case PB_LT:
        return is_positive(pool, pb_index_sub(pool, b, a));
    case PB_LE:
        return opposite(pool, is_positive(pool, pb_index_sub(pool, a, b)));
    case PB_SELECT:
        return pb_index_add(pool, pb_index_mul(pool, a, b),
                            pb_index_mul(pool, opposite(pool, a), operands[2]));
    default:
        return PB_NO_INDEX;
    }
}

/* Whether the type holds every whole number from zero to `end`. A float that holds two neighbours
 * holds all that are smaller. */
static bool reaches(pb_type type, int64_t end) {
    int64_t neighbour = end - (end > 0) + (end < 0);
    return pb_bits_to_integer(type, pb_bits_from_integer(type, end)) == end &&
           pb_bits_to_integer(type, pb_bits_from_integer(type, neighbour)) == neighbour &&
           (end >= 0 || type != PB_U64);
}

enum {
    /* Past these an expression is no longer about shapes, and chains of them would grow fast. */
    MAX_COMPLEXITY = 32,
    MAX_PRODUCTS = 32,
};

static bool has_unbounded_symbol(pb_index_pool *pool, pb_index index) {
    pb_index_vector symbols = {0};
    pb_index_collect(pool, index, PB_INDEX_SYMBOL, &symbols);
    bool found = false;
    PB_EACH (symbol, symbols) {
        found |= pb_index_at(pool, *symbol)->high == PB_UNBOUNDED;
    }
    return found;
}

static bool fits_type(pb_index_pool *pool, pb_type type, pb_index index, pb_guard *premises) {
    const pb_index_node *range = pb_index_at(pool, index);
    if (type == PB_BOOL || (reaches(type, range->low) && reaches(type, range->high))) {
        return true;
    }
    /* So much room must be left at the typical sizes that only a giant input runs out of it. */
    const int64_t headroom = 64;
    int64_t most = type == PB_F32 ? 1 << FLT_MANT_DIG : type == PB_I32 ? INT32_MAX : 0;
    most = type == PB_F64 ? INT64_C(1) << DBL_MANT_DIG : most;
    int64_t typical = pb_index_typical(pool, index);
    if (!premises || typical >= most / headroom || typical <= -most / headroom ||
        !has_unbounded_symbol(pool, index)) {
        return false;
    }
    pb_index limit = pb_index_constant(pool, most);
    *premises = pb_guard_require(pool, *premises, pb_index_sub(pool, limit, index));
    *premises = pb_guard_require(pool, *premises, pb_index_add(pool, limit, index));
    return true;
}

pb_index pb_scalar_premised(pb_index_pool *pool, pb_scalar_op op, pb_type type,
                            const pb_index *operands, pb_guard *premises) {
    PB_CATCH(pool->arena, error) {
        pb_raise_if(pool->arena, pb_error_code(error) != PB_LIMIT ? error : NULL);
        pb_error_free(error); /* the operation wraps, which an expression cannot */
        return PB_NO_INDEX;
    }
    pb_index result = apply(pool, op, type, operands);
    const pb_index_node *node = result ? pb_index_at(pool, result) : NULL;
    bool fits = node && node->complexity <= MAX_COMPLEXITY && node->product_count <= MAX_PRODUCTS &&
                fits_type(pool, type, result, premises);
    return fits ? result : PB_NO_INDEX;
}

pb_index pb_scalar_symbolic(pb_index_pool *pool, pb_scalar_op op, pb_type type,
                            const pb_index *operands) {
    return pb_scalar_premised(pool, op, type, operands, NULL);
}

/* ---- Tensors ---- */

/* Combines the source's elements that a reduction or a scan brings to the result's point `at`. */
static pb_index combined_element(pb_graph *graph, const pb_node *node, const pb_index *elements,
                                 const int64_t *at, pb_guard *premises) {
    pb_array source =
        pb_array_for(graph->arena, graph->indices, pb_node_at(graph, node->inputs[0]), NULL);
    pb_index total = PB_NO_INDEX;
    int64_t point[PB_MAX_RANK] = {0};
    for (int64_t i = 0; i < source.count; i++, pb_next_point(&source, point)) {
        bool belongs = true;
        for (int32_t axis = 0, kept = 0; axis < source.rank; axis++) {
            if (!(node->axes >> axis & 1)) {
                bool runs = node->kind == PB_NODE_SCAN && axis == node->axis;
                belongs &= runs ? point[axis] <= at[kept] : point[axis] == at[kept];
                kept++;
            }
        }
        if (belongs) {
            pb_index pair[PB_MAX_OPERANDS] = {total, elements[i]};
            total = total ? pb_scalar_premised(graph->indices, node->op, node->type, pair, premises)
                          : pair[1];
            if (!total) {
                break;
            }
        }
    }
    return total;
}

const pb_index *pb_compute_symbolic(pb_graph *graph, const pb_node *node,
                                    const pb_index *const *inputs, pb_guard *premises) {
    pb_index_pool *pool = graph->indices;
    pb_array array = pb_array_for(graph->arena, pool, node, NULL);
    pb_index *elements = PB_NEW(graph->arena, pb_index, array.count);
    int64_t point[PB_MAX_RANK] = {0};
    for (int64_t i = 0; i < array.count; i++, pb_next_point(&array, point)) {
        if (node->kind == PB_NODE_INDEX) {
            pb_tuple own = pb_shape_coordinates(pool, &node->shape);
            pb_tuple here = pb_tuple_of_constants(pool, point, own.rank);
            elements[i] = pb_index_substitute(pool, node->expression, own.at, here.at, own.rank);
        } else if (node->kind == PB_NODE_MAP) {
            pb_index operands[PB_MAX_OPERANDS] = {0};
            for (int32_t k = 0; k < node->input_count; k++) {
                operands[k] = inputs[k][i];
            }
            elements[i] = pb_scalar_premised(pool, node->op, node->type, operands, premises);
        } else if (node->kind == PB_NODE_REDUCE || node->kind == PB_NODE_SCAN) {
            elements[i] = combined_element(graph, node, inputs[0], point, premises);
        }
        if (!elements[i]) {
            return NULL;
        }
    }
    return elements;
}
