#include "select/extreme.h"

static pb_term binary(pb_term_pool *terms, pb_scalar_op op, pb_term a, pb_term b) {
    return pb_term_op(terms, op, a, b, PB_NO_TERM);
}

static pb_term unary(pb_term_pool *terms, pb_scalar_op op, pb_term a) {
    return binary(terms, op, a, PB_NO_TERM);
}

static pb_term with_number(pb_term_pool *terms, pb_scalar_op op, pb_term a, int64_t number) {
    pb_type type = pb_term_type(terms, a);
    return binary(terms, op, a, pb_term_constant(terms, type, pb_bits_from_integer(type, number)));
}

pb_reduction pb_extreme_place(pb_term_pool *terms, const pb_extreme *extreme, pb_term position,
                              pb_index length) {
    pb_term x = extreme->element;
    pb_type type = pb_term_type(terms, x);
    pb_term holds = binary(terms, PB_EQ, x, pb_term_given(terms, type, extreme->number));
    if (pb_type_is(type, PB_FLOAT)) {
        holds = binary(terms, PB_OR, holds, binary(terms, PB_NE, x, x));
    }
    pb_term outside =
        pb_term_index(terms, extreme->is_last ? pb_index_constant(terms->indices, -1) : length);
    return (pb_reduction){extreme->is_last ? PB_MAX : PB_MIN,
                          pb_term_op(terms, PB_SELECT, holds, position, outside)};
}

bool pb_find_extreme(pb_schedule *schedule, const pb_plan *plan, pb_extreme *found) {
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    pb_term position = pb_term_index(terms, pb_axes_position(indices, &plan->inner));
    for (int32_t i = 0; i + 1 < plan->reductions.count; i++) {
        const pb_reduction *both = &plan->reductions.items[i];
        if (both[0].combiner != PB_MAX && both[0].combiner != PB_MIN) {
            continue;
        }
        *found = (pb_extreme){i, both[0].operand, both[0].combiner == PB_MAX,
                              both[1].combiner == PB_MAX};
        pb_reduction place =
            pb_extreme_place(terms, found, position, pb_axes_size(indices, &plan->inner));
        if (place.combiner == both[1].combiner && place.operand == both[1].operand) {
            return true;
        }
    }
    return false;
}

/* ---- Packing ----
 *
 * The high half is a key: an i32 that is the greater, the more extreme its element is. The low half
 * is greater for the position that wins a tie. Its last bit is a float's sign, which a zero's key
 * lacks. */

/* What is its own inverse: between a number and its key, and between a position and its low half.
 */
static pb_term flip_unless(pb_term_pool *terms, bool stays, pb_term number) {
    return stays ? number : with_number(terms, PB_XOR, number, -1);
}

static pb_term float_key(pb_term_pool *terms, const pb_extreme *extreme, pb_term bits) {
    pb_term size = with_number(terms, PB_AND, bits, INT32_MAX);
    pb_term sides[] = {size, unary(terms, PB_NEG, size)};
    pb_term key = pb_term_op(terms, PB_SELECT, with_number(terms, PB_LT, bits, 0),
                             sides[extreme->is_greatest], sides[!extreme->is_greatest]);
    return pb_term_op(terms, PB_SELECT, binary(terms, PB_NE, extreme->element, extreme->element),
                      pb_term_constant(terms, PB_I32, INT32_MAX), key);
}

static pb_term pack(pb_term_pool *terms, const pb_extreme *extreme, pb_index position) {
    pb_term x = extreme->element;
    pb_term place = pb_term_cast(terms, pb_term_index(terms, position), PB_U32);
    pb_term low = with_number(terms, PB_SHL, flip_unless(terms, extreme->is_last, place), 1);
    pb_term key;
    if (pb_term_type(terms, x) == PB_F32) {
        key = float_key(terms, extreme, pb_term_bitcast(terms, x, PB_I32));
        low = binary(terms, PB_OR, low,
                     with_number(terms, PB_SHR, pb_term_bitcast(terms, x, PB_U32), 31));
    } else {
        key = flip_unless(terms, extreme->is_greatest, pb_term_cast(terms, x, PB_I32));
    }
    pb_term high = with_number(terms, PB_SHL, pb_term_cast(terms, key, PB_I64), 32);
    return binary(terms, PB_OR, high, pb_term_cast(terms, low, PB_I64));
}

static pb_term unpack_element(pb_term_pool *terms, const pb_extreme *extreme, pb_term packed) {
    pb_type type = pb_term_type(terms, extreme->element);
    pb_term key = pb_term_cast(terms, with_number(terms, PB_SHR, packed, 32), PB_I32);
    if (type != PB_F32) {
        return pb_term_cast(terms, flip_unless(terms, extreme->is_greatest, key), type);
    }
    pb_term sign = with_number(terms, PB_SHL, pb_term_cast(terms, packed, PB_I32), 31);
    return pb_term_bitcast(terms, binary(terms, PB_OR, unary(terms, PB_ABS, key), sign), PB_F32);
}

static pb_term unpack_position(pb_term_pool *terms, const pb_extreme *extreme, pb_term packed) {
    pb_term low = flip_unless(terms, extreme->is_last, pb_term_cast(terms, packed, PB_U32));
    return pb_term_cast(terms, with_number(terms, PB_SHR, low, 1), PB_I64);
}

const pb_plan *pb_pack_extreme(pb_schedule *schedule, const pb_plan *plan,
                               const pb_extreme *extreme) {
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    pb_type type = pb_term_type(terms, extreme->element);
    if (pb_type_bits(type) > 32 || type == PB_U32 ||
        pb_axes_most(indices, &plan->inner) > INT32_MAX) {
        return NULL;
    }
    pb_term packed = pb_term_given(terms, PB_I64, extreme->number);
    pb_term unpacked[] = {unpack_element(terms, extreme, packed),
                          unpack_position(terms, extreme, packed)};
    pb_guard has_elements = pb_guard_require(
        indices, (pb_guard){0}, pb_index_plus(indices, pb_axes_size(indices, &plan->inner), -1));
    pb_substitution results = {terms};
    pb_plan *shorter = pb_plan_copy(schedule->arena, plan);
    shorter->reductions = (pb_plan){0}.reductions;
    for (int32_t i = 0; i < plan->reductions.count; i++) {
        pb_reduction old = plan->reductions.items[i];
        pb_type own = pb_term_type(terms, old.operand);
        int32_t part = i - extreme->number;
        if (part != 0 && part != 1) {
            PB_PUSH(schedule->arena, shorter->reductions,
                    {old.combiner, pb_substitute_term(&results, old.operand)});
            pb_substitute_given(&results, i,
                                pb_term_given(terms, own, shorter->reductions.count - 1));
            continue;
        }
        if (part == 0) {
            PB_PUSH(schedule->arena, shorter->reductions,
                    {PB_MAX, pack(terms, extreme, pb_axes_position(indices, &plan->inner))});
        }
        pb_term identity = pb_term_constant(terms, own, pb_scalar_identity(old.combiner, own));
        pb_substitute_given(&results, i,
                            pb_term_guard(terms, has_elements, unpacked[part], identity));
    }
    shorter->row_stores = pb_substitute_stores(&results, plan->row_stores);
    shorter->stores = pb_substitute_stores(&results, plan->stores);
    return shorter;
}
