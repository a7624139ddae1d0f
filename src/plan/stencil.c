/* Stencils: chains of windowed operations, fused into one map plan, recompute what neighbouring
 * points share. Giving each point of the plan a short run of neighbours brings that back, with no
 * analysis of regions: terms are interned, so the copies share whatever is equal, and the
 * intermediate values live in registers. The last axis is left to the back end's vector lanes.
 *
 * Gathers gain in the same way, from a run along an axis that their subscripts do not depend on,
 * such as the channels of an image that is sampled.
 *
 * Where the run does not divide an axis, the last run moves back to end with it. It stores only its
 * own elements, since another place in a run may round differently. */
#include "plan/schedule.h"

#include "base/integer.h"

/* A tile takes registers and compile time, so it must save a fair part of the work. */
static const double least_saving = 0.15;

/* Counting from the end, and the test of the range. */
static const double subscript_instructions = 4;

/* Of all the plan's points. */
static double instructions_of(pb_schedule *schedule, const pb_plan *plan) {
    pb_term_pool *terms = &schedule->terms;
    pb_term_vector all = pb_plan_terms(terms, plan);
    double instructions = plan->stores.count;
    PB_EACH (buffer, plan->line_buffers) {
        instructions += buffer->stores.count;
    }
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(terms, *term);
        instructions += node->kind == PB_TERM_OP          ? pb_scalar_infos[node->op].cost
                        : node->kind == PB_TERM_SUBSCRIPT ? subscript_instructions
                                                          : node->kind != PB_TERM_CONSTANT;
    }
    return instructions * pb_typical_size(schedule->graph, &plan->rows.extents);
}

bool pb_stencil_is_cheaper(pb_schedule *schedule, const pb_plan *plan, const pb_plan *other) {
    return instructions_of(schedule, plan) < (1 - least_saving) * instructions_of(schedule, other);
}

/* Whether it reads some storage at several places. */
static bool has_window(pb_term_pool *terms, const pb_plan *plan) {
    pb_term_vector all = pb_plan_terms(terms, plan);
    pb_map loaded = {0};
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(terms, *term);
        if (node->kind != PB_TERM_LOAD) {
            continue;
        }
        if (pb_map_get(&loaded, &node->number, sizeof node->number, false)) {
            return true;
        }
        pb_map_set(terms->indices->arena, &loaded, &node->number, sizeof node->number, true);
    }
    return false;
}

/* Whether a subscript differs along the last axis. Otherwise the lanes share it already. */
static bool gathers_elements(pb_term_pool *terms, const pb_plan *plan) {
    pb_term_vector all = pb_plan_terms(terms, plan);
    const pb_tuple *variables = &plan->rows.variables;
    PB_EACH (term, all) {
        if (pb_term_at(terms, *term)->kind == PB_TERM_SUBSCRIPT && variables->rank > 0 &&
            pb_term_uses(terms, *term, variables->at[variables->rank - 1])) {
            return true;
        }
    }
    return false;
}

static pb_plan tile(pb_term_pool *terms, const pb_plan *plan, int32_t axis, int64_t length) {
    pb_index_pool *indices = terms->indices;
    pb_index variable = plan->rows.variables.at[axis];
    pb_index extent = plan->rows.extents.at[axis];
    pb_plan tiled = *plan;
    tiled.rows.extents.at[axis] = pb_index_ceiling_div(indices, extent, length);
    tiled.rows.variables.at[axis] = pb_index_variable(
        indices, pb_index_at(indices, variable)->number, tiled.rows.extents.at[axis]);
    pb_index first_own = pb_index_times(indices, tiled.rows.variables.at[axis], length);
    pb_index start = pb_index_min(indices, first_own, pb_index_plus(indices, extent, -length));
    tiled.stores = (pb_store_vector){0};
    for (int64_t step = 0; step < length; step++) {
        pb_index position = pb_index_plus(indices, start, step);
        pb_substitution substitution = {terms, &variable, &position, 1};
        pb_store_vector stores = pb_substitute_stores(&substitution, plan->stores);
        PB_EACH (store, stores) {
            store->guard =
                pb_guard_require(indices, store->guard, pb_index_sub(indices, position, first_own));
            PB_PUSH(indices->arena, tiled.stores, *store);
        }
    }
    return tiled;
}

void pb_tile_stencil(pb_schedule *schedule, pb_plan *plan) {
    pb_term_pool *terms = &schedule->terms;
    const pb_target *target = schedule->target;
    bool gathers = gathers_elements(terms, plan);
    if (plan->kind != PB_PLAN_MAP || !(gathers || has_window(terms, plan))) {
        return;
    }
    /* A kernel that takes no longer than its launch needs its parallelism more. */
    if (instructions_of(schedule, plan) < target->launch_cost) {
        return;
    }
    pb_plan best = *plan;
    for (int32_t axis = plan->rows.extents.rank - 2; axis >= 0; axis--) {
        int64_t shortest = pb_index_at(schedule->indices, plan->rows.extents.at[axis])->low;
        int64_t longest = pb_smaller(shortest, gathers ? target->longest_gather_run
                                                       : target->longest_stencil_run);
        for (int64_t length = 2; length <= longest; length *= 2) {
            bool takes_all = shortest == longest && 2 * length > longest;
            pb_plan tiled = tile(terms, plan, axis, takes_all ? longest : length);
            if (pb_plan_terms(terms, &tiled).count <= PB_MOST_FUSED_TERMS &&
                pb_stencil_is_cheaper(schedule, &tiled, &best)) {
                best = tiled;
            }
        }
    }
    *plan = best;
}
