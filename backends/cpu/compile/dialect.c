/* Says which operations kernels/vector_ops.h and its neighbours do on whole vectors. */
#include "cpu/compile/emit.h"

static bool is_byte(pb_type type) {
    return type == PB_I8 || type == PB_U8;
}

static bool casts_vectors(pb_type from, pb_type to) {
    pb_type other = from == PB_F32 ? to : from;
    if (from == PB_F32 || to == PB_F32) {
        bool is_small = other == PB_BOOL || other == PB_I16;
        return (pb_type_is(other, PB_FLOAT) && other != PB_F32) || is_byte(other) ||
               other == PB_I32 || (to == PB_F32 && is_small);
    }
    if (to == PB_F64) {
        return from == PB_BOOL || from == PB_I32;
    }
    return from != to && (is_byte(from) ? is_byte(to) || to == PB_I16 || to == PB_I32
                                        : from == PB_I16 && to == PB_I32);
}

static bool has_vector_form(const pb_target *target, pb_scalar_op op, pb_type type,
                            pb_type result_type, int32_t lanes) {
    (void)target;
    (void)lanes;
    bool is_narrow_integer = pb_type_is(type, PB_INTEGER) && pb_type_size(type) <= sizeof(int32_t);
    bool is_float = type == PB_F32 || type == PB_F64;
    switch (op) {
    case PB_CAST:
        return casts_vectors(type, result_type);
    case PB_COPY:
    case PB_BITCAST:
    case PB_REM:
    case PB_SHL:
        return false;
    case PB_SHR:
        return type == PB_I32;
    case PB_NOT:
        return type == PB_BOOL;
    case PB_AND:
    case PB_OR:
    case PB_XOR:
        return type == PB_BOOL || is_narrow_integer;
    case PB_MIN:
    case PB_MAX:
    case PB_ADD:
    case PB_SUB:
    case PB_MUL:
        return is_float || is_narrow_integer;
    case PB_EQ:
    case PB_NE:
    case PB_LT:
    case PB_LE:
    case PB_SELECT:
        return is_float || type == PB_I32;
    default:
        return is_float;
    }
}

const pb_dialect pb_cpu_dialect = {
    .prelude = "cpu/kernels/prelude.h",
    .prefers_wide_indices = true,
    .has_few_registers = true,
    .rolls_long_borders = true,
    .spells_out_fma = true,
    .gathers_lanes = true,
    .has_vector_form = has_vector_form,
};
