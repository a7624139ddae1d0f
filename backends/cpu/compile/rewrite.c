/* Terms are rebuilt operands first. A given value may also reach an address, through a subscript,
 * so the variables that stand for rebuilt subscripts are replaced in every index on the way. */
#include "cpu/compile/rewrite.h"

#include "base/integer.h"

pb_axes pb_cpu_fresh_axes(pb_schedule *schedule, const pb_plan *plan, const pb_tuple *extents,
                          int32_t taken) {
    pb_index_pool *indices = schedule->indices;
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

pb_store_vector pb_cpu_substitute_stores(pb_term_pool *terms, pb_store_vector stores,
                                         const pb_index *from, const pb_index *to, int32_t count) {
    pb_store_vector substituted = {0};
    PB_EACH (store, stores) {
        PB_PUSH(terms->indices->arena, substituted,
                {store->storage,
                 pb_index_substitute(terms->indices, store->offset, from, to, count),
                 pb_term_substitute(terms, store->value, from, to, count),
                 pb_guard_substitute(terms->indices, store->guard, from, to, count)});
    }
    return substituted;
}

typedef struct replacer {
    pb_term_pool *terms;
    const pb_term *values;
    pb_map rebuilt;
    pb_index_vector from, to; /* the variables of subscripts */
} replacer;

static pb_term rebuilt(const replacer *work, pb_term term) {
    return (pb_term)pb_map_get(&work->rebuilt, &term, sizeof term, PB_NO_TERM);
}

static pb_index rebuilt_index(const replacer *work, pb_index index) {
    return pb_index_substitute(work->terms->indices, index, work->from.items, work->to.items,
                               work->from.count);
}

static pb_guard rebuilt_guard(const replacer *work, pb_guard guard) {
    return pb_guard_substitute(work->terms->indices, guard, work->from.items, work->to.items,
                               work->from.count);
}

static pb_term rebuild(replacer *work, pb_term term) {
    pb_term_pool *terms = work->terms;
    const pb_term_node *node = pb_term_at(terms, term);
    pb_term a = rebuilt(work, node->operands[0]);
    pb_term b = rebuilt(work, node->operands[1]);
    switch (node->kind) {
    case PB_TERM_GIVEN:
        return work->values[node->number];
    case PB_TERM_INDEX:
        return pb_term_index(terms, rebuilt_index(work, node->index));
    case PB_TERM_LOAD:
        return pb_term_load(terms, node->type, node->number, rebuilt_index(work, node->index));
    case PB_TERM_GUARD:
        return pb_term_guard(terms, rebuilt_guard(work, node->guard), a, b);
    case PB_TERM_SUBSCRIPT:
        PB_PUSH(terms->indices->arena, work->from,
                pb_term_subscript(terms, node->operands[0], node->index, node->number));
        PB_PUSH(terms->indices->arena, work->to,
                pb_term_subscript(terms, a, node->index, node->number));
        return PB_NO_TERM; /* it is used only through its variable */
    case PB_TERM_OP:
        return node->op == PB_CAST ? pb_term_cast(terms, a, node->type)
               : node->op == PB_BITCAST
                   ? pb_term_bitcast(terms, a, node->type)
                   : pb_term_op(terms, node->op, a, b, rebuilt(work, node->operands[2]));
    default:
        return term;
    }
}

static pb_term replace(replacer *work, pb_term root) {
    pb_term_vector closure = pb_term_closure(work->terms, &root, 1);
    PB_EACH (term, closure) {
        if (pb_map_get(&work->rebuilt, term, sizeof *term, -1) < 0) {
            pb_map_set(work->terms->indices->arena, &work->rebuilt, term, sizeof *term,
                       rebuild(work, *term));
        }
    }
    return rebuilt(work, root);
}

pb_term pb_cpu_replace_given(pb_term_pool *terms, pb_term term, const pb_term *values) {
    return replace(&(replacer){terms, values}, term);
}

pb_store_vector pb_cpu_replace_given_in(pb_term_pool *terms, pb_store_vector stores,
                                        const pb_term *values) {
    replacer work = {terms, values};
    pb_store_vector replaced = {0};
    PB_EACH (store, stores) {
        pb_store copy = *store;
        copy.value = replace(&work, store->value);
        PB_PUSH(terms->indices->arena, replaced, copy);
    }
    return replaced;
}
