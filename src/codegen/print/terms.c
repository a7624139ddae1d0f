/* Prints one statement for each term, in the order of need.
 *
 * In a hook with lanes, a term is either uniform, and one scalar, or varies with the lane. A
 * varying term is computed for all lanes at once where there is a way (neighbouring addresses, a
 * vector form in the dialect), and otherwise by the scalar code inside a loop over the lanes. */
#include <inttypes.h>

#include "codegen/print/hoisting.h"
#include "codegen/print/statements.h"
#include "codegen/sharing.h"

enum {
    /* Behind a guard, in the loop for a border. Unrolling more takes a C compiler minutes. */
    MOST_UNROLLED_TERMS = 8,
};

static const char *as_vector(pb_printer *state, pb_local value) {
    return value.per_lane ? value.name
                          : pb_format(state->arena, "splat_%sx%" PRId64 "(%s)",
                                      pb_type_name(pb_term_type(state->terms, value.term)),
                                      state->lanes.count, value.name);
}

const char *pb_vector_source(pb_printer *state, pb_term term) {
    return as_vector(state, pb_print_term(state, term));
}

static pb_local print_operand(pb_printer *state, const pb_term_node *node, int32_t number) {
    pb_term term = node->operands[number];
    return pb_passes_operand(state->kernel, node->op, pb_term_at(state->terms, term))
               ? (pb_local){term, pb_constant_argument(state->kernel, term), false}
               : pb_print_term(state, term);
}

/* A sum with a product in it as one operation on all lanes, or NULL. A difference is never fused:
 * a product less its own rounded maximum must be 0. */
static const char *fma_source(pb_printer *state, const pb_term_node *node) {
    bool is_sum =
        node->kind == PB_TERM_OP && node->op == PB_ADD && pb_type_is(node->type, PB_FLOAT);
    for (int32_t i = 1; is_sum && state->kernel->dialect.spells_out_fma && i >= 0; i--) {
        const pb_term_node *product = pb_term_at(state->terms, node->operands[i]);
        if (product->kind == PB_TERM_OP && product->op == PB_MUL &&
            pb_varies_by_lane(&state->lanes, node->operands[i])) {
            const char *addend = as_vector(state, print_operand(state, node, 1 - i));
            const char *first = as_vector(state, print_operand(state, product, 0));
            return pb_format(state->arena, "multiply_add(%s, %s, %s)", first,
                             as_vector(state, print_operand(state, product, 1)), addend);
        }
    }
    return NULL;
}

static const char *op_source(pb_printer *state, const pb_term_node *node, bool per_lane) {
    const char *suffix = per_lane ? pb_format(state->arena, "x%" PRId64, state->lanes.count) : "";
    const char *operands[PB_MAX_OPERANDS] = {0};
    pb_type type = 0;
    for (int32_t i = 0; i < pb_scalar_infos[node->op].operand_count; i++) {
        type = pb_term_at(state->terms, node->operands[i])->type;
        pb_local operand = print_operand(state, node, i);
        operands[i] = per_lane ? as_vector(state, operand) : pb_local_source(state, operand);
    }
    return pb_print_op(state->kernel, node->op, type, node->type, suffix, operands);
}

static const char *subscript_source(pb_printer *state, const pb_term_node *node) {
    pb_kernel_helper(state->kernel, "CHECKED_SUBSCRIPT");
    const char *position = pb_local_source(state, pb_print_term(state, node->operands[0]));
    const char *extent = pb_index_source(state, node->index);
    const char *status = pb_status_argument(state->kernel);
    return pb_format(state->arena, "subscript(%s, %s, %s, %s, %s)", position, extent, status,
                     pb_fault_argument(state->kernel, node->number), node->bits ? extent : "0");
}

static const char *scalar_source(pb_printer *state, const pb_term_node *node) {
    switch (node->kind) {
    case PB_TERM_INDEX:
        return pb_index_source(state, node->index);
    case PB_TERM_LOAD: {
        const char *source = pb_element_source(state, node->number, node->index, PB_READS);
        if (!pb_hook_writes(state, node->number)) {
            source = pb_format(state->arena, "LOAD(&%s)", source);
        }
        return node->type == PB_BOOL ? pb_format(state->arena, "%s != 0", source) : source;
    }
    case PB_TERM_OP:
        return op_source(state, node, false);
    case PB_TERM_SUBSCRIPT:
        return subscript_source(state, node);
    default:
        pb_fail(state->arena, PB_INTERNAL, "internal error: hook %s lacks given value %d",
                state->hook->name, node->number);
    }
}

/* A GPU's compiler takes a store of one element and a load of several for different memory. */
static bool may_be_written_by_lane(pb_printer *state, pb_storage storage) {
    PB_EACH (store, state->hook->stores) {
        if (store->storage == storage && !pb_guard_is_uniform(&state->lanes, store->guard)) {
            return true;
        }
    }
    return false;
}

/* Source for all lanes at once, or NULL. */
static const char *all_lanes_source(pb_printer *state, const pb_term_node *node) {
    if (node->kind == PB_TERM_LOAD && !may_be_written_by_lane(state, node->number)) {
        const char *lanes = pb_lanes_in_memory(state, node->number, node->index, PB_READS);
        return lanes ? pb_cast_lanes(state, pb_type_in_memory(node->type), node->type,
                                     pb_format(state->arena, "LOAD_LANES(%s)", lanes))
                     : NULL;
    }
    if (node->kind != PB_TERM_OP) {
        return NULL;
    }
    pb_term last = node->operands[pb_scalar_infos[node->op].operand_count - 1];
    bool has_form =
        pb_has_vector_form(state, node->op, pb_term_type(state->terms, last), node->type);
    return has_form ? op_source(state, node, true) : NULL;
}

static void assign_branch(pb_printer *state, pb_local result, pb_term value) {
    pb_term outer = state->root;
    state->root = PB_NO_TERM;
    pb_print_assignment(state, result, pb_print_term(state, value));
    state->root = outer;
}

static void assign_branches(pb_printer *state, pb_local result, const pb_term_node *node) {
    int32_t mark = pb_open_if(state, node->guard);
    assign_branch(state, result, node->operands[0]);
    pb_open_else(state, mark);
    assign_branch(state, result, node->operands[1]);
    pb_close_block(state, mark);
}

static pb_local evaluate_guard(pb_printer *state, pb_term term, bool per_lane) {
    pb_term_vector shared = pb_terms_to_hoist(state->terms, state->root, term);
    PB_EACH (each, shared) {
        pb_print_term(state, *each);
    }
    const pb_term_node *node = pb_term_at(state->terms, term);
    pb_local result = pb_declare_term(state, term, per_lane, NULL);
    if (!per_lane || pb_guard_is_uniform(&state->lanes, node->guard)) {
        assign_branches(state, result, node);
        return result;
    }
    /* Away from borders every lane is inside. Only a call that straddles one goes lane by lane. */
    pb_guard all;
    bool has_interior = pb_guard_all_lanes(&state->lanes, node->guard, &all);
    int32_t mark = 0;
    if (has_interior) {
        mark = pb_open_if(state, all);
        assign_branch(state, result, node->operands[0]);
        pb_open_else(state, mark);
    }
    int32_t loop =
        pb_open_loop(state, pb_term_closure(state->terms, &term, 1).count > MOST_UNROLLED_TERMS);
    assign_branches(state, result, node);
    pb_close_lane_loop(state, loop);
    if (has_interior) {
        pb_close_block(state, mark);
    }
    return result;
}

/* A load along an axis that is a broadcast in some runs, and whole in the others. It has no name if
 * this is not one. */
static pb_local evaluate_stretched(pb_printer *state, pb_term term) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    pb_index stride =
        node->kind == PB_TERM_LOAD ? pb_lane_stride(&state->lanes, node->index) : PB_NO_INDEX;
    const pb_index_node *range = stride ? pb_index_at(state->indices, stride) : NULL;
    if (!range || range->has_variables || range->low != 0 || range->high != 1) {
        return (pb_local){0};
    }
    pb_term_node first = *node;
    pb_term_node whole = *node;
    first.index = pb_at_lane(&state->lanes, node->index, 0);
    whole.index = pb_index_add(state->indices, first.index, state->lanes.variable);
    const char *source = all_lanes_source(state, &whole);
    if (!source) {
        return (pb_local){0};
    }
    pb_local result = pb_declare_term(state, term, true, NULL);
    pb_index is_whole = pb_index_plus(state->indices, stride, -1);
    int32_t mark = pb_open_if(state, (pb_guard){1, &is_whole});
    pb_print_line(state, "%s = %s;", result.name, source);
    pb_open_else(state, mark);
    pb_print_assignment(state, result,
                        pb_declare_term(state, term, false, scalar_source(state, &first)));
    pb_close_block(state, mark);
    return result;
}

void pb_print_dependencies(pb_printer *state, pb_term term) {
    pb_term_vector dependencies = pb_term_dependencies(state->terms, term);
    PB_EACH (dependency, dependencies) {
        pb_print_term(state, *dependency);
    }
}

static pb_local evaluate_anew(pb_printer *state, pb_term term) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    bool per_lane = !state->in_lane_loop && pb_varies_by_lane(&state->lanes, term);
    if (node->kind == PB_TERM_CONSTANT) {
        return (pb_local){term, pb_kernel_literal(state->kernel, node->type, node->bits), false};
    }
    if (node->kind == PB_TERM_GUARD) {
        return evaluate_guard(state, term, per_lane);
    }
    const pb_dialect *dialect = &state->kernel->dialect;
    pb_local special;
    if (per_lane && dialect->print_lanes && dialect->print_lanes(state, term, &special)) {
        return (pb_local){term, special.name, special.per_lane};
    }
    const char *fused = per_lane ? fma_source(state, node) : NULL;
    if (fused) {
        return pb_declare_term(state, term, true, fused);
    }
    pb_print_dependencies(state, term);
    pb_local stretched = per_lane ? evaluate_stretched(state, term) : (pb_local){0};
    if (stretched.name) {
        return stretched;
    }
    const char *source = per_lane ? all_lanes_source(state, node) : scalar_source(state, node);
    pb_local result = pb_declare_term(state, term, per_lane, source);
    if (!source) {
        int32_t mark = pb_open_lane_loop(state);
        pb_print_line(state, "%s = %s;", pb_local_source(state, result),
                      scalar_source(state, node));
        pb_close_lane_loop(state, mark);
    }
    return result;
}

pb_local pb_print_term(pb_printer *state, pb_term term) {
    for (int32_t i = state->scope.count - 1; i >= 0; i--) {
        if (state->scope.items[i].term == term) {
            return state->scope.items[i];
        }
    }
    pb_term outer = state->root;
    state->root = outer ? outer : term;
    pb_local result = evaluate_anew(state, term);
    state->root = outer;
    PB_PUSH(state->arena, state->scope, result);
    return result;
}
