#include "plan/plan.h"

#include "base/integer.h"

const char *pb_plan_kind_name(pb_plan_kind kind) {
    static const char *const names[PB_PLAN_KIND_COUNT] = {
        [PB_PLAN_MAP] = "map",           [PB_PLAN_REDUCE] = "reduce",
        [PB_PLAN_SCAN] = "scan",         [PB_PLAN_SCATTER] = "scatter",
        [PB_PLAN_CONTRACT] = "contract", [PB_PLAN_ATTENTION] = "attention",
        [PB_PLAN_SORT] = "sort",         [PB_PLAN_SUPPRESS] = "suppress",
        [PB_PLAN_GATES] = "gates",       [PB_PLAN_RECURRENCE] = "recurrence",
        [PB_PLAN_CUSTOM] = "custom",     [PB_PLAN_FOURIER] = "fourier",
        [PB_PLAN_FACTOR] = "factor",     [PB_PLAN_SOLVE] = "solve",
        [PB_PLAN_DESCEND] = "descend",
    };
    return names[kind];
}

bool pb_plan_is_static(pb_index_pool *indices, const pb_plan *plan) {
    const pb_axes *groups[] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner};
    bool is_static = true;
    for (int32_t i = 0; i < PB_COUNT(groups); i++) {
        is_static &= pb_shape_is_static(indices, &groups[i]->extents);
    }
    return is_static;
}

pb_plan *pb_plan_copy(pb_arena *arena, const pb_plan *plan) {
    return pb_duplicate(arena, plan, 1, sizeof *plan);
}

pb_axes pb_plan_fresh_axes(pb_index_pool *indices, const pb_plan *plan, const pb_tuple *extents,
                           int32_t taken) {
    const pb_axes *groups[] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner,
                               &plan->depth};
    int64_t first = PB_FIRST_PLAN_VARIABLE;
    for (int32_t i = 0; i < PB_COUNT(groups); i++) {
        for (int32_t axis = 0; axis < groups[i]->variables.rank; axis++) {
            first =
                pb_larger(first, pb_index_at(indices, groups[i]->variables.at[axis])->number + 1);
        }
    }
    pb_tuple kept = {0};
    for (int32_t axis = 0; axis < extents->rank; axis++) {
        if (!pb_index_equals(indices, extents->at[axis], 1)) {
            pb_tuple_append(indices, &kept, extents->at[axis]);
        }
    }
    return pb_axes_make(indices, (int32_t)first + taken, &kept);
}

pb_term_vector pb_reduced_terms(pb_arena *arena, const pb_plan *plan) {
    pb_term_vector operands = {0};
    PB_EACH (reduction, plan->reductions) {
        PB_PUSH(arena, operands, reduction->operand);
    }
    return operands;
}

pb_term_vector pb_stored_values(pb_arena *arena, pb_term_vector others, pb_store_vector stores) {
    others.capacity = others.count; /* so that the caller's list stays as it is */
    PB_EACH (store, stores) {
        PB_PUSH(arena, others, store->value);
    }
    return others;
}

double pb_store_instructions(pb_term_pool *terms, pb_store_vector stores) {
    pb_term_vector values = pb_stored_values(terms->indices->arena, (pb_term_vector){0}, stores);
    pb_term_vector all = pb_term_closure(terms, values.items, values.count);
    double instructions = 0;
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(terms, *term);
        instructions += node->kind == PB_TERM_OP ? pb_scalar_infos[node->op].cost : 0;
    }
    return instructions;
}

pb_store_vector pb_substitute_stores(pb_substitution *substitution, pb_store_vector stores) {
    pb_store_vector result = {0};
    PB_EACH (store, stores) {
        PB_PUSH(substitution->terms->indices->arena, result,
                {store->storage, pb_substitute_index(substitution, store->offset),
                 pb_substitute_term(substitution, store->value),
                 pb_substitute_guard(substitution, store->guard)});
    }
    return result;
}

void pb_plan_substitute(pb_term_pool *terms, pb_plan *plan, const pb_index *from,
                        const pb_index *to, int32_t count) {
    pb_substitution substitution = {terms, from, to, count};
    plan->stores = pb_substitute_stores(&substitution, plan->stores);
    plan->row_stores = pb_substitute_stores(&substitution, plan->row_stores);
    /* A copy of a plan shares its lists with the original, which must not change. */
    plan->reductions.items = pb_duplicate(terms->indices->arena, plan->reductions.items,
                                          (size_t)plan->reductions.count, sizeof(pb_reduction));
    plan->reductions.capacity = plan->reductions.count;
    PB_EACH (reduction, plan->reductions) {
        reduction->operand = pb_substitute_term(&substitution, reduction->operand);
    }
    for (int32_t i = 0; i < PB_COUNT(plan->operands); i++) {
        plan->operands[i].term = pb_substitute_term(&substitution, plan->operands[i].term);
    }
    plan->score = pb_substitute_term(&substitution, plan->score);
    plan->visible_score = pb_substitute_term(&substitution, plan->visible_score);
    plan->visible = pb_substitute_guard(&substitution, plan->visible);
}

static void add_store_terms(pb_term_pool *terms, pb_store_vector stores, pb_term_vector *roots) {
    PB_EACH (store, stores) {
        PB_PUSH(terms->indices->arena, *roots, store->value);
        pb_index_subscripts(terms, store->offset, roots);
        for (int32_t i = 0; i < store->guard.count; i++) {
            pb_index_subscripts(terms, store->guard.conditions[i], roots);
        }
    }
}

pb_term_vector pb_plan_terms(pb_term_pool *terms, const pb_plan *plan) {
    pb_arena *arena = terms->indices->arena;
    pb_term_vector roots = {0};
    for (int32_t i = 0; i < PB_COUNT(plan->operands); i++) {
        PB_PUSH(arena, roots, plan->operands[i].term);
    }
    PB_PUSH(arena, roots, plan->score);
    for (int32_t i = 0; plan->recurrence && i < plan->recurrence->count; i++) {
        PB_PUSH(arena, roots, plan->recurrence->initial[i]);
    }
    PB_EACH (reduction, plan->reductions) {
        PB_PUSH(arena, roots, reduction->operand);
    }
    PB_EACH (buffer, plan->line_buffers) {
        add_store_terms(terms, buffer->stores, &roots);
    }
    if (plan->prologue) {
        pb_term_vector earlier = pb_plan_terms(terms, plan->prologue);
        PB_EACH (term, earlier) {
            PB_PUSH(arena, roots, *term);
        }
    }
    add_store_terms(terms, plan->row_stores, &roots);
    add_store_terms(terms, plan->stores, &roots);
    return pb_term_closure(terms, roots.items, roots.count);
}

static void add_conditions(pb_arena *arena, pb_guard guard, pb_index_vector *indices) {
    for (int32_t i = 0; i < guard.count; i++) {
        PB_PUSH(arena, *indices, guard.conditions[i]);
    }
}

static void add_store_indices(pb_arena *arena, pb_store_vector stores, pb_index_vector *indices) {
    PB_EACH (store, stores) {
        PB_PUSH(arena, *indices, store->offset);
        add_conditions(arena, store->guard, indices);
    }
}

pb_index_vector pb_plan_indices(pb_term_pool *terms, const pb_plan *plan) {
    pb_arena *arena = terms->indices->arena;
    pb_index_vector indices = {0};
    pb_term_vector all = pb_plan_terms(terms, plan);
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(terms, *term);
        if (node->index != PB_NO_INDEX) {
            PB_PUSH(arena, indices, node->index);
        }
        add_conditions(arena, node->guard, &indices);
    }
    add_store_indices(arena, plan->row_stores, &indices);
    add_store_indices(arena, plan->stores, &indices);
    add_conditions(arena, plan->visible, &indices);
    return indices;
}

bool pb_uses_row_statistics(pb_term_pool *terms, const pb_plan *plan) {
    pb_term_vector values =
        pb_stored_values(terms->indices->arena, (pb_term_vector){0}, plan->stores);
    pb_term_vector all = pb_term_closure(terms, values.items, values.count);
    bool found = false;
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(terms, *term);
        found |= node->kind == PB_TERM_GIVEN && node->number >= PB_GIVEN_GREATEST;
    }
    return found;
}

bool pb_is_long_sum(const pb_term_pool *terms, const pb_reduction *reduction, pb_index steps) {
    const int64_t longest_plain_sum = 256; /* its error is at most a few parts in a million */
    return reduction->combiner == PB_ADD &&
           pb_type_is(pb_term_at(terms, reduction->operand)->type, PB_FLOAT) &&
           pb_index_at(terms->indices, steps)->high > longest_plain_sum;
}
