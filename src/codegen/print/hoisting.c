#include "codegen/print/hoisting.h"

enum {
    BRANCHES = 2 /* a guard's first dependencies */
};

static bool has(const pb_map *set, pb_term term) {
    return pb_map_get(set, &term, sizeof term, false);
}

static void add(pb_term_pool *terms, pb_map *set, pb_term term) {
    pb_map_set(terms->indices->arena, set, &term, sizeof term, true);
}

static bool is_guard(const pb_term_pool *terms, pb_term term) {
    return pb_term_at(terms, term)->kind == PB_TERM_GUARD;
}

static bool reaches_guard(pb_term_pool *terms, const pb_term *roots, int32_t count) {
    pb_term_vector all = pb_term_closure(terms, roots, count);
    bool found = false;
    PB_EACH (term, all) {
        found |= is_guard(terms, *term);
    }
    return found;
}

/* Adds to `reached` the dependencies of what it has, or of a guard only those of its conditions. */
static void add_unconditional(pb_term_pool *terms, pb_term root, pb_map *reached) {
    pb_term_vector all = pb_term_closure(terms, &root, 1);
    add(terms, reached, root);
    for (int32_t i = all.count - 1; i >= 0; i--) {
        if (has(reached, all.items[i])) {
            pb_term_vector next = pb_term_dependencies(terms, all.items[i]);
            for (int32_t k = is_guard(terms, all.items[i]) ? BRANCHES : 0; k < next.count; k++) {
                add(terms, reached, next.items[k]);
            }
        }
    }
}

pb_term_vector pb_terms_to_hoist(pb_term_pool *terms, pb_term root, pb_term guard) {
    pb_term_node node = *pb_term_at(terms, guard);
    pb_term_vector shared = {0};
    if (!reaches_guard(terms, node.operands, BRANCHES)) {
        return shared;
    }
    pb_map needed = {0};
    add_unconditional(terms, root, &needed);
    pb_map used = {0};
    add(terms, &used, node.operands[0]);
    add(terms, &used, node.operands[1]);
    pb_term_vector inside = pb_term_closure(terms, node.operands, BRANCHES);
    for (int32_t i = inside.count - 1; i >= 0; i--) {
        pb_term term = inside.items[i];
        if (has(&used, term) && has(&needed, term)) {
            PB_PUSH(terms->indices->arena, shared, term);
        } else if (has(&used, term)) {
            pb_term_vector next = pb_term_dependencies(terms, term);
            PB_EACH (dependency, next) {
                add(terms, &used, *dependency);
            }
        }
    }
    return reaches_guard(terms, shared.items, shared.count) ? shared : (pb_term_vector){0};
}
