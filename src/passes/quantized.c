/* A value is taken apart from the top: scales first, then zero points, with casts anywhere. A view
 * on the way is pushed down onto the operands of the map under it. */
#include "passes/quantized.h"

enum {
    MOST_STEPS = 12, /* real models take four or five */
    SIGN_BIT = 0x80,
    E4M3_SHIFT = 7,
    E4M3_MASK = 0xbf80, /* clears the copy of the sign that widening leaves in the exponent */
};

static pb_value combine(pb_graph *graph, pb_scalar_op op, pb_value a, pb_value b) {
    return pb_node_map(graph, op, a, b, PB_NONE);
}

static pb_value with_number(pb_graph *graph, pb_scalar_op op, pb_value value, int64_t number) {
    pb_bits bits = pb_bits_from_integer(pb_node_at(graph, value)->type, number);
    return pb_node_map_with_bits(graph, op, value, bits);
}

static bool is_number(const pb_graph *graph, pb_value value, int64_t number) {
    pb_bits bits;
    pb_type type = pb_node_at(graph, value)->type;
    return pb_node_is_splat(graph, value, &bits) &&
           (pb_type_is(type, PB_FLOAT) ? pb_bits_to_real(type, bits) == (double)number
                                       : bits == pb_bits_from_integer(type, number));
}

bool pb_is_zero_splat(const pb_graph *graph, pb_value value) {
    return is_number(graph, value, 0);
}

/* ---- Views ---- */

pb_value pb_operand_source(const pb_graph *graph, pb_value operand) {
    const pb_node *node = pb_node_at(graph, operand);
    return node->kind == PB_NODE_VIEW && node->fill == 0 ? node->inputs[0] : operand;
}

pb_value pb_view_like(pb_graph *graph, pb_value operand, pb_value source, pb_bits fill) {
    const pb_node *view = pb_node_at(graph, operand);
    return pb_operand_source(graph, operand) == operand
               ? source
               : pb_node_guarded_view(graph, source, &view->shape, &view->subscripts, view->guard,
                                      fill);
}

pb_value pb_unguarded_view_like(pb_graph *graph, pb_value operand, pb_value source) {
    const pb_node *view = pb_node_at(graph, operand);
    if (pb_operand_source(graph, operand) == operand) {
        return source;
    }
    pb_index_pool *indices = graph->indices;
    const pb_tuple *shape = &pb_node_at(graph, source)->shape;
    pb_tuple subscripts = view->subscripts;
    for (int32_t axis = 0; view->guard.count > 0 && axis < shape->rank; axis++) {
        pb_index last = pb_index_plus(indices, shape->at[axis], -1);
        subscripts.at[axis] =
            pb_index_max(indices, pb_index_min(indices, subscripts.at[axis], last),
                         pb_index_constant(indices, 0));
    }
    return pb_node_view(graph, source, &view->shape, &subscripts);
}

/* A map, with its operands seen as the value that is a view of it sees them. */
typedef struct step {
    pb_scalar_op op; /* PB_COPY if there is no map */
    pb_value operands[2];
} step;

static step look_under(pb_graph *graph, pb_value value) {
    const pb_node *view = pb_node_at(graph, value);
    pb_value source = view->guard.count == 0 ? pb_operand_source(graph, value) : value;
    const pb_node *node = pb_node_at(graph, source);
    if (node->kind != PB_NODE_MAP || node->input_count > 2) {
        return (step){PB_COPY};
    }
    step found = {node->op};
    for (int32_t i = 0; i < node->input_count; i++) {
        found.operands[i] =
            source == value ? node->inputs[i] : pb_view_like(graph, value, node->inputs[i], 0);
    }
    return found;
}

/* ---- Integer codes ---- */

static bool is_byte(const pb_graph *graph, pb_value value) {
    pb_type type = pb_node_at(graph, value)->type;
    return type == PB_U8 || type == PB_I8;
}

static bool is_nibble(pb_graph *graph, pb_value value) {
    step top = look_under(graph, value);
    return top.op == PB_AND && is_number(graph, top.operands[1], PB_LARGEST_NIBBLE);
}

/* Whether the step is a cast that keeps the value, but for rounding a float. */
static bool keeps_value(const pb_graph *graph, pb_value value, step top) {
    if (top.op != PB_CAST && top.op != PB_NARROW) {
        return false;
    }
    pb_type to = pb_node_at(graph, value)->type;
    pb_type from = pb_node_at(graph, top.operands[0])->type;
    return pb_type_is(to, PB_FLOAT) || (pb_type_is(from, PB_INTEGER) && pb_type_is(to, PB_SIGNED) &&
                                        pb_type_size(to) > pb_type_size(from));
}

/* A zero point as an i16, or PB_NONE if it may be anything but a small integer. */
static pb_value as_zero_point(pb_graph *graph, pb_value value, bool is_negated) {
    const pb_node *node = pb_node_at(graph, value);
    pb_bits bits;
    if (pb_node_is_splat(graph, value, &bits)) {
        double real = pb_bits_to_real(node->type, bits) * (is_negated ? -1 : 1);
        bits = pb_bits_from_real(PB_I16, real);
        bool fits =
            real >= -UINT8_MAX && real <= UINT8_MAX && pb_bits_to_real(PB_I16, bits) == real;
        return fits ? pb_node_splat(graph, PB_I16, &node->shape, bits) : PB_NONE;
    }
    for (step top;
         !is_byte(graph, value) && keeps_value(graph, value, top = look_under(graph, value));) {
        value = top.operands[0];
    }
    if (!is_byte(graph, value) || is_negated) {
        return PB_NONE;
    }
    /* The cast goes under the view, which says where the zero point varies. */
    return pb_view_like(graph, value, pb_node_cast(graph, pb_operand_source(graph, value), PB_I16),
                        0);
}

static pb_value add_to_zero(pb_graph *graph, pb_value zero, int64_t amount) {
    const pb_node *node = pb_node_at(graph, zero);
    pb_bits bits;
    if (pb_node_is_splat(graph, zero, &bits)) {
        return pb_node_splat(
            graph, PB_I16, &node->shape,
            pb_bits_from_integer(PB_I16, pb_bits_to_integer(PB_I16, bits) + amount));
    }
    return pb_view_like(graph, zero,
                        with_number(graph, PB_ADD, pb_operand_source(graph, zero), amount), 0);
}

static bool find_codes(pb_graph *graph, pb_value value, int32_t steps, pb_quantized *found) {
    if (steps == MOST_STEPS) {
        return false;
    }
    step top = look_under(graph, value);
    pb_bits bits;
    if (is_byte(graph, value)) {
        const pb_node *node = pb_node_at(graph, value);
        found->zero = found->zero ? found->zero : pb_node_splat(graph, PB_I16, &node->shape, 0);
        /* A signed nibble is an unsigned one, less a number. */
        if (node->type == PB_I8 && top.op == PB_SUB && is_nibble(graph, top.operands[0]) &&
            pb_node_is_splat(graph, top.operands[1], &bits) && bits <= PB_LARGEST_NIBBLE) {
            found->zero = add_to_zero(graph, found->zero, (int64_t)bits);
            value = top.operands[0];
        }
        found->codes = value;
        found->is_nibbles = is_nibble(graph, value);
        return true;
    }
    if (keeps_value(graph, value, top)) {
        return find_codes(graph, top.operands[0], steps + 1, found);
    }
    pb_type type = pb_node_at(graph, value)->type;
    if ((top.op == PB_SUB || top.op == PB_ADD) && !found->zero && !pb_type_is(type, PB_UNSIGNED)) {
        found->zero = as_zero_point(graph, top.operands[1], top.op == PB_ADD);
        return found->zero && find_codes(graph, top.operands[0], steps + 1, found);
    }
    for (int32_t side = 0; top.op == PB_MUL && pb_type_is(type, PB_FLOAT) && !found->zero &&
                           !found->scale && side < 2;
         side++) {
        pb_quantized scaled = {.scale = top.operands[!side]};
        if (find_codes(graph, top.operands[side], steps + 1, &scaled)) {
            *found = scaled;
            return true;
        }
    }
    return false;
}

bool pb_find_quantized(pb_graph *graph, pb_value value, pb_quantized *found) {
    *found = (pb_quantized){0};
    return find_codes(graph, value, 0, found);
}

pb_quantized pb_flip_sign(pb_graph *graph, pb_quantized number) {
    bool was_signed = pb_node_at(graph, number.codes)->type == PB_I8;
    pb_value flipped = with_number(graph, PB_XOR, pb_operand_source(graph, number.codes), SIGN_BIT);
    flipped = pb_node_cast(graph, flipped, was_signed ? PB_U8 : PB_I8);
    return (pb_quantized){pb_view_like(graph, number.codes, flipped, 0),
                          add_to_zero(graph, number.zero, was_signed ? SIGN_BIT : -SIGN_BIT),
                          number.scale};
}

/* ---- e4m3 ---- */

pb_value pb_e4m3_as_f16(pb_graph *graph, pb_value codes) {
    pb_value shifted = with_number(graph, PB_SHL, pb_node_cast(graph, codes, PB_I16), E4M3_SHIFT);
    return pb_node_bitcast(graph, with_number(graph, PB_AND, shifted, E4M3_MASK), PB_F16);
}

pb_value pb_find_e4m3(pb_graph *graph, pb_value value) {
    static const struct {
        pb_type type;
        pb_scalar_op op;
        int64_t number;
    } steps[] = {{PB_F16, PB_BITCAST},
                 {PB_I16, PB_AND, E4M3_MASK},
                 {PB_I16, PB_SHL, E4M3_SHIFT},
                 {PB_I16, PB_CAST}};
    for (int32_t i = 0; i < PB_COUNT(steps); i++) {
        step top = look_under(graph, value);
        if (pb_node_at(graph, value)->type != steps[i].type || top.op != steps[i].op ||
            (top.operands[1] && !is_number(graph, top.operands[1], steps[i].number))) {
            return PB_NONE;
        }
        value = top.operands[0];
    }
    return pb_node_at(graph, value)->type == PB_I8 ? value : PB_NONE;
}

/* ---- Contractions ---- */

/* Of a contraction's operand, a bit for each. */
static uint32_t summed_axes(pb_contraction axes, int32_t side) {
    return ((1U << axes.sums) - 1) << (side == 0 ? axes.batch + axes.rows : axes.batch);
}

pb_value pb_spread_over_result(pb_graph *graph, const pb_node *contraction, int32_t side,
                               pb_value value) {
    pb_contraction axes = contraction->contraction;
    pb_tuple own = pb_shape_coordinates(graph->indices, &contraction->shape);
    pb_tuple batch = pb_tuple_slice(&own, 0, axes.batch);
    pb_tuple free = side == 0 ? pb_tuple_slice(&own, axes.batch, axes.rows)
                              : pb_tuple_slice(&own, axes.batch + axes.rows, axes.columns);
    pb_tuple subscripts = pb_tuple_join(graph->indices, &batch, &free);
    return pb_node_view(graph, value, &contraction->shape, &subscripts);
}

pb_value pb_hoist_out_of_sums(pb_graph *graph, const pb_node *contraction, int32_t side,
                              pb_value value) {
    uint32_t sums = summed_axes(contraction->contraction, side);
    const pb_tuple *whole = &pb_node_at(graph, value)->shape;
    pb_tuple shape = {0};
    pb_tuple subscripts = {whole->rank};
    for (int32_t axis = 0; axis < whole->rank; axis++) {
        if (sums >> axis & 1) {
            bool varies = pb_varying_axes(graph, value) >> axis & 1 &&
                          !pb_index_equals(graph->indices, whole->at[axis], 1);
            if (varies || pb_index_at(graph->indices, whole->at[axis])->low < 1) {
                return PB_NONE;
            }
            subscripts.at[axis] = pb_index_constant(graph->indices, 0);
        } else {
            subscripts.at[axis] = pb_index_variable(graph->indices, shape.rank, whole->at[axis]);
            pb_tuple_append(graph->indices, &shape, whole->at[axis]);
        }
    }
    return pb_spread_over_result(graph, contraction, side,
                                 pb_node_view(graph, value, &shape, &subscripts));
}

pb_value pb_map_sparingly(pb_graph *graph, pb_scalar_op op, pb_value a, pb_value b) {
    uint32_t varying = pb_varying_axes(graph, a) | pb_varying_axes(graph, b);
    const pb_tuple *whole = &pb_node_at(graph, a)->shape;
    pb_tuple shape = *whole;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (!(varying >> axis & 1) && pb_index_at(graph->indices, shape.at[axis])->low > 0) {
            shape.at[axis] = pb_index_constant(graph->indices, 1);
        }
    }
    pb_tuple own = pb_shape_coordinates(graph->indices, &shape);
    a = pb_node_cast(graph, pb_node_view(graph, a, &shape, &own), pb_node_at(graph, b)->type);
    return pb_node_broadcast(graph, combine(graph, op, a, pb_node_view(graph, b, &shape, &own)),
                             whole);
}

pb_value pb_correct_for_zero(pb_graph *graph, const pb_node *contraction, pb_value sums,
                             int32_t side, pb_value zero, pb_value other) {
    if (pb_is_zero_splat(graph, zero)) {
        return sums;
    }
    pb_value totals = pb_node_reduce(graph, PB_ADD, pb_node_cast(graph, other, PB_I32),
                                     summed_axes(contraction->contraction, !side));
    pb_value zeros = pb_hoist_out_of_sums(graph, contraction, side, zero);
    pb_value excess = pb_map_sparingly(graph, PB_MUL, zeros,
                                       pb_spread_over_result(graph, contraction, !side, totals));
    return combine(graph, PB_SUB, sums, excess);
}
