/* Says what kernels/vector_ops.h and its neighbours do on whole vectors. */
#include "cpu/compile/dialect/lane_printers.h"
#include "cpu/compile/emit.h"

static bool is_byte(pb_type type) {
    return type == PB_I8 || type == PB_U8;
}

static bool is_narrow(pb_type type) {
    return is_byte(type) || type == PB_I16 || type == PB_U16;
}

static bool is_wide_float(pb_type type) {
    return type == PB_F32 || type == PB_F64;
}

static bool casts_vectors(pb_type from, pb_type to) {
    if (from == to || from == PB_U64 || to == PB_U64) {
        return false;
    }
    if (from == PB_U32 || to == PB_U32) {
        return from == PB_I32 || to == PB_I32;
    }
    if (from == PB_F32 || (to == PB_F32 && pb_type_is(from, PB_FLOAT))) {
        return true;
    }
    if (pb_type_is(from, PB_FLOAT)) {
        return from == PB_F64 && (to == PB_I32 || to == PB_I64);
    }
    if (pb_type_is(to, PB_FLOAT)) {
        return is_wide_float(to) && from != PB_I64;
    }
    return !is_narrow(from) || !is_narrow(to) || (is_byte(from) && (is_byte(to) || to == PB_I16));
}

static bool has_vector_form(const pb_target *target, pb_scalar_op op, pb_type type,
                            pb_type result_type, int32_t lanes) {
    (void)target;
    (void)lanes;
    if (op == PB_CAST) {
        return casts_vectors(type, result_type);
    }
    if (op == PB_COPY || type == PB_U64 || result_type == PB_U64) {
        return false;
    }
    if (op == PB_BITCAST) {
        return is_wide_float(type) != is_wide_float(result_type);
    }
    if (type == PB_BOOL) {
        return op == PB_NOT || op == PB_AND || op == PB_OR || op == PB_XOR || op == PB_EQ ||
               op == PB_NE || op == PB_SELECT;
    }
    if (pb_type_is(type, PB_FLOAT)) {
        return type == PB_F32 || (type == PB_F64 && op != PB_REM);
    }
    if (op == PB_DIV || op == PB_REM) {
        return type != PB_U32;
    }
    return op == PB_ABS ? pb_type_is(type, PB_SIGNED) : op != PB_POW;
}

static bool is_cast(const pb_term_node *node) {
    return node->kind == PB_TERM_OP && node->op == PB_CAST;
}

/* Floats that are quantised to narrow integers and dequantised at once, as in a QDQ model. */
static bool print_round_trip(pb_printer *state, pb_term term, pb_local *result) {
    const pb_term_node *back = pb_term_at(state->terms, term);
    if (!is_cast(back) || back->type != PB_F32) {
        return false;
    }
    const pb_term_node *there = pb_term_at(state->terms, back->operands[0]);
    if (!is_cast(there) || !pb_type_is(there->type, PB_INTEGER) || pb_type_bits(there->type) > 16 ||
        pb_term_type(state->terms, there->operands[0]) != PB_F32) {
        return false;
    }
    const char *source = pb_format(state->arena, "WIDE(through_%s)(%s)", pb_type_name(there->type),
                                   pb_vector_source(state, there->operands[0]));
    *result = pb_print_local(state, term, PB_F32, true, source);
    return true;
}

static bool print_lanes(pb_printer *state, pb_term term, pb_local *result) {
    return state->lanes.count == state->kernel->width &&
           (pb_cpu_print_subscripts(state, term, result) ||
            pb_cpu_print_gather(state, term, result) ||
            pb_cpu_print_strided_load(state, term, result) ||
            pb_cpu_print_straightened_load(state, term, result) ||
            pb_cpu_print_tail_load(state, term, result) || print_round_trip(state, term, result) ||
            pb_cpu_print_count(state, term, result) ||
            pb_cpu_print_masked_load(state, term, result) ||
            pb_cpu_print_narrowed(state, term, result));
}

static int32_t join_stores(pb_printer *state, const pb_store *stores, int32_t count) {
    if (state->lanes.count != state->kernel->width) {
        return 0;
    }
    return pb_cpu_print_tail_store(state, stores)
               ? 1
               : pb_cpu_print_strided_stores(state, stores, count);
}

const pb_dialect pb_cpu_dialect = {
    .prelude = "cpu/kernels/prelude.h",
    .prefers_wide_indices = true,
    .has_few_registers = true,
    .has_cheap_arguments = true,
    .ignores_alignment = true,
    .rolls_long_loops = true,
    .spells_out_fma = true,
    .has_vector_form = has_vector_form,
    .print_lanes = print_lanes,
    .join_stores = join_stores,
};
