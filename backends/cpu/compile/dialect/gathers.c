/* Prints subscripts that differ by lane, and loads at them, with the calls of kernels/gather.h. */
#include <math.h>

#include "cpu/compile/dialect/lane_printers.h"

enum {
    MOST_NARROWED_STEPS = 4, /* before a subscript: a cast, two bounds and a test of the sign */
};

/* An i64, clamped to lanes of i32. Clamping commutes with the steps that keep a position in range,
 * so those are done in 32 bits, for which there are vector instructions. */
static const char *saturated_source(pb_printer *state, pb_term term, int32_t steps) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    const pb_term *from = node->operands;
    pb_scalar_op op = node->kind == PB_TERM_OP && steps > 0 ? node->op : PB_COPY;
    pb_type source = op == PB_CAST ? pb_term_type(state->terms, from[0]) : PB_I64;
    if (source == PB_I32 || source == PB_F32) {
        const char *cast = source == PB_F32 ? "WIDE(cast_f32_i32)" : "";
        return pb_format(state->arena, "%s(%s)", cast, pb_vector_source(state, from[0]));
    }
    if (op == PB_MIN || op == PB_MAX) {
        const char *first = saturated_source(state, from[0], steps - 1);
        return pb_format(state->arena, "WIDE(%s_i32)(%s, %s)", pb_scalar_infos[op].name, first,
                         saturated_source(state, from[1], steps - 1));
    }
    pb_term zero = pb_term_constant(state->terms, PB_I64, 0);
    if (op == PB_SELECT && from[0] == pb_term_op(state->terms, PB_LT, from[2], zero, PB_NO_TERM)) {
        const char *first = saturated_source(state, from[2], steps - 1);
        return pb_format(state->arena, "unless_negative(%s, %s)", first,
                         saturated_source(state, from[1], steps - 1));
    }
    pb_local wide = pb_print_term(state, term);
    return pb_format(state->arena, wide.per_lane ? "saturated(&%s)" : "splat_saturated(%s)",
                     wide.name);
}

static bool is_narrow_subscript(const pb_printer *state, pb_term term) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    return node->kind == PB_TERM_SUBSCRIPT &&
           pb_index_at(state->indices, node->index)->high < INT32_MAX;
}

bool pb_cpu_print_subscripts(pb_printer *state, pb_term term, pb_local *result) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    pb_term named =
        node->kind == PB_TERM_INDEX ? pb_term_of_variable(state->terms, node->index) : PB_NO_TERM;
    if (named && is_narrow_subscript(state, named)) { /* it is used as a number */
        const char *source =
            pb_format(state->arena, "WIDE(cast_i32_i64)(%s)", pb_print_term(state, named).name);
        *result = pb_print_local(state, term, PB_I64, true, source);
        return true;
    }
    if (!is_narrow_subscript(state, term)) {
        return false;
    }
    const char *positions = saturated_source(state, node->operands[0], MOST_NARROWED_STEPS);
    const char *extent = pb_index_source(state, node->index);
    const char *status = pb_status_argument(state->kernel);
    const char *source =
        pb_format(state->arena, "subscripts(%s, %s, %s, %s, %s)", positions, extent, status,
                  pb_fault_argument(state->kernel, node->number), node->bits ? extent : "0");
    *result = pb_print_local(state, term, PB_I32, true, source);
    return true;
}

/* An address as a uniform base, plus each of some variables that differ by lane times a uniform
 * stride. Those are subscripts, and perhaps the lane itself. */
typedef struct lane_offsets {
    pb_index base;
    pb_index_vector variables, strides;
} lane_offsets;

/* False unless it has that form, with a subscript, and the sum of the products fits in 32 bits. */
static bool find_lane_offsets(pb_lanes *lanes, pb_index address, lane_offsets *found) {
    pb_index_vector variables = {0};
    pb_index_collect(lanes->indices, address, PB_INDEX_VARIABLE, &variables);
    *found = (lane_offsets){address};
    bool has_subscript = false;
    double reach = 0;
    PB_EACH (variable, variables) {
        pb_term subscript = pb_term_of_variable(lanes->terms, *variable);
        if (subscript ? !pb_varies_by_lane(lanes, subscript) : *variable != lanes->variable) {
            continue;
        }
        pb_index stride = pb_index_stride(lanes->indices, address, *variable);
        if (stride == PB_NO_INDEX || !pb_has_lane_stride(lanes, stride, 0)) {
            return false;
        }
        const pb_index_node *range = pb_index_at(lanes->indices, stride);
        reach += fmax(fmax((double)range->high, -(double)range->low), 1) *
                 ((double)pb_index_at(lanes->indices, *variable)->high + 1);
        has_subscript |= subscript != PB_NO_TERM;
        pb_index zero = pb_index_constant(lanes->indices, 0);
        found->base = pb_index_substitute(lanes->indices, found->base, variable, &zero, 1);
        PB_PUSH(lanes->arena, found->variables, *variable);
        PB_PUSH(lanes->arena, found->strides, stride);
    }
    return has_subscript && reach < INT32_MAX;
}

bool pb_cpu_print_gather(pb_printer *state, pb_term term, pb_local *result) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    lane_offsets offsets;
    if (node->kind != PB_TERM_LOAD || pb_hook_writes(state, node->number) ||
        pb_type_size(node->type) != sizeof(int32_t) ||
        !find_lane_offsets(&state->lanes, node->index, &offsets)) {
        return false;
    }
    pb_print_dependencies(state, term);
    pb_text sum = {.arena = state->arena};
    for (int32_t i = 0; i < offsets.variables.count; i++) {
        pb_term subscript = pb_term_of_variable(state->terms, offsets.variables.items[i]);
        const char *stride = pb_index_source(state, offsets.strides.items[i]);
        pb_print(&sum, "%s%s * (i32)(%s)", i > 0 ? " + " : "",
                 subscript ? pb_print_term(state, subscript).name : "lane_numbers()", stride);
    }
    const char *base = pb_element_source(state, node->number, offsets.base, PB_READS);
    const char *source = pb_format(state->arena, "GATHER_LANES(%s, &%s, %s)",
                                   pb_type_name(node->type), base, pb_text_string(&sum));
    *result = pb_print_local(state, term, node->type, true, source);
    return true;
}
