/* The dialect of kernels/byte_prelude.h. */
#include "cpu/compile/dialect/lane_printers.h"
#include "cpu/compile/emit.h"

static bool has_vector_form(const pb_target *target, pb_scalar_op op, pb_type type,
                            pb_type result_type, int32_t lanes) {
    (void)target;
    (void)lanes;
    bool has_instruction = op != PB_DIV && op != PB_REM && op != PB_POW && op != PB_SHL &&
                           op != PB_SHR && op != PB_BITCAST;
    return has_instruction && pb_type_size(type) == 1 && pb_type_size(result_type) == 1;
}

const pb_dialect pb_cpu_byte_dialect = {
    .prelude = "cpu/kernels/byte_prelude.h",
    .prefers_wide_indices = true,
    .has_few_registers = true,
    .has_vector_form = has_vector_form,
    .print_lanes = pb_cpu_print_strided_load,
    .join_stores = pb_cpu_print_strided_stores,
};

/* Whether elements of this type at `offset` are bytes that follow each other along `axis`, or do so
 * backwards. */
static bool is_byte_run(pb_index_pool *indices, pb_type type, pb_index offset,
                        const pb_axes *axis) {
    return pb_type_size(type) == 1 &&
           (pb_runs_along(indices, offset, axis) ||
            (type != PB_BOOL && pb_runs_along(indices, pb_index_times(indices, offset, -1), axis)));
}

/* Whether a term that differs along `axis` is one operation on a vector of bytes. */
static bool is_byte_vector(pb_schedule *schedule, const pb_term_node *node, const pb_axes *axis) {
    pb_term_pool *terms = &schedule->terms;
    switch (node->kind) {
    case PB_TERM_LOAD:
        return is_byte_run(terms->indices, node->type, node->index, axis);
    case PB_TERM_OP: {
        pb_term last = node->operands[pb_scalar_infos[node->op].operand_count - 1];
        return has_vector_form(schedule->target, node->op, pb_term_type(terms, last), node->type,
                               0);
    }
    default:
        return false;
    }
}

bool pb_cpu_suits_byte_dialect(pb_schedule *schedule, const pb_plan *map, const pb_axes *axis) {
    pb_term_pool *terms = &schedule->terms;
    bool suits = axis->extents.rank == 1;
    PB_EACH (store, map->stores) {
        suits = suits && store->guard.count == 0 &&
                is_byte_run(terms->indices, pb_term_type(terms, store->value), store->offset, axis);
    }
    pb_term_vector all = suits ? pb_plan_terms(terms, map) : (pb_term_vector){0};
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(terms, *term);
        suits = suits && (pb_term_uses(terms, *term, axis->variables.at[0])
                              ? is_byte_vector(schedule, node, axis)
                              : !pb_type_is(node->type, PB_FLOAT));
    }
    return suits;
}
