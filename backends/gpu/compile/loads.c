#include "gpu/compile/loads.h"

#include "base/integer.h"
#include "gpu/compile/machine.h"

/* What a load that caches serve is worth, beside one from memory. */
static const double cached_share = 0.125;

static int64_t widest_stored(pb_schedule *schedule, pb_store_vector stores, const pb_axes *axes) {
    int64_t widest = 1;
    PB_EACH (store, stores) {
        if (pb_runs_along(schedule->indices, store->offset, axes)) {
            pb_type type = pb_term_type(&schedule->terms, store->value);
            widest = pb_larger(widest, (int64_t)pb_type_size(type));
        }
    }
    return widest;
}

int64_t pb_gpu_widest_lanes(pb_schedule *schedule, const pb_plan *plan, const pb_axes *axes) {
    int64_t widest = pb_larger(widest_stored(schedule, plan->stores, axes),
                               widest_stored(schedule, plan->row_stores, axes));
    pb_term_vector all = pb_plan_terms(&schedule->terms, plan);
    PB_EACH (term, all) {
        /* Weights in a wider type are small beside the tensors that they scale. */
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        if (node->kind == PB_TERM_LOAD && pb_runs_along(schedule->indices, node->index, axes) &&
            !pb_gpu_loads_only_weights(schedule, *term)) {
            widest = pb_larger(widest, (int64_t)pb_type_size(node->type));
        }
    }
    return pb_smaller(PB_GPU_WIDEST_ACCESS / widest, PB_GPU_RUN);
}

int64_t pb_gpu_lanes(pb_schedule *schedule, const pb_plan *plan, const pb_axes *axes) {
    return pb_axes_lanes(schedule->indices, axes, pb_gpu_widest_lanes(schedule, plan, axes));
}

double pb_gpu_bytes_along(pb_schedule *schedule, pb_term_vector roots, const pb_axes *axes,
                          const pb_axes *other) {
    double bytes = 0;
    pb_term_vector all = pb_term_closure(&schedule->terms, roots.items, roots.count);
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        if (node->kind == PB_TERM_LOAD && pb_runs_along(schedule->indices, node->index, axes)) {
            bool varies = false;
            for (int32_t axis = 0; axis < other->variables.rank; axis++) {
                varies |= pb_term_uses(&schedule->terms, *term, other->variables.at[axis]);
            }
            bytes += (varies ? 1 : cached_share) * (double)pb_type_size(node->type);
        }
    }
    return bytes;
}

bool pb_gpu_lies_along(pb_schedule *schedule, pb_term_vector roots, const pb_axes *axes,
                       const pb_axes *other) {
    return pb_gpu_bytes_along(schedule, roots, axes, other) >
           pb_gpu_bytes_along(schedule, roots, other, axes);
}

static bool loads_only(pb_schedule *schedule, pb_term term, bool may_load_inputs) {
    pb_term_vector all = pb_term_closure(&schedule->terms, &term, 1);
    PB_EACH (part, all) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *part);
        bool may_record_fault = node->kind == PB_TERM_SUBSCRIPT;
        pb_region region = node->kind == PB_TERM_LOAD
                               ? schedule->storages.items[node->number].region
                               : PB_REGION_CONSTANT;
        if (may_record_fault ||
            !(region == PB_REGION_CONSTANT || (may_load_inputs && region == PB_REGION_INPUT))) {
            return false;
        }
    }
    return true;
}

bool pb_gpu_loads_only_weights(pb_schedule *schedule, pb_term term) {
    return loads_only(schedule, term, false);
}

static bool loads_a_temporary(pb_schedule *schedule, const pb_plan *plan) {
    pb_storage own = plan->prologue ? plan->prologue->stores.items[0].storage : PB_NO_STORAGE;
    pb_term_vector all = pb_plan_terms(&schedule->terms, plan);
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        if (node->kind == PB_TERM_LOAD && node->number != own &&
            schedule->storages.items[node->number].region == PB_REGION_WORKSPACE) {
            return true;
        }
    }
    return false;
}

bool pb_gpu_is_early(pb_schedule *schedule, const pb_plan *plan, pb_term term) {
    return loads_only(schedule, term, loads_a_temporary(schedule, plan));
}

/* A load, perhaps with a constant outside a guard. */
static bool is_load(const pb_term_pool *terms, const pb_term_node *node) {
    if (node->kind == PB_TERM_GUARD) {
        return pb_term_at(terms, node->operands[0])->kind == PB_TERM_LOAD &&
               pb_term_at(terms, node->operands[1])->kind == PB_TERM_CONSTANT;
    }
    return node->kind == PB_TERM_LOAD;
}

pb_term_vector pb_gpu_sure_loads(pb_schedule *schedule, pb_term_vector roots,
                                 pb_store_vector stores) {
    pb_term_vector pending = pb_stored_values(schedule->arena, roots, stores);
    pb_term_vector loads = {0};
    bool *seen = PB_NEW(schedule->arena, bool, schedule->terms.nodes.count);
    for (int32_t next = 0; next < pending.count; next++) {
        pb_term term = pending.items[next];
        if (term == PB_NO_TERM || seen[term]) {
            continue;
        }
        seen[term] = true;
        const pb_term_node *node = pb_term_at(&schedule->terms, term);
        if (is_load(&schedule->terms, node) && !pb_term_uses_given(&schedule->terms, term)) {
            PB_PUSH(schedule->arena, loads, term);
        }
        for (int32_t i = 0; node->kind == PB_TERM_OP && i < PB_MAX_OPERANDS; i++) {
            PB_PUSH(schedule->arena, pending, node->operands[i]);
        }
    }
    return loads;
}

pb_term_vector pb_gpu_store_loads(pb_schedule *schedule, pb_store_vector stores) {
    return pb_gpu_sure_loads(schedule, (pb_term_vector){0}, stores);
}

pb_term_vector pb_gpu_subscript_loads(pb_schedule *schedule, const pb_index *offsets,
                                      int32_t count) {
    pb_term_vector positions = {0};
    for (int32_t i = 0; i < count; i++) {
        pb_index_subscripts(&schedule->terms, offsets[i], &positions);
    }
    PB_EACH (position, positions) {
        *position = pb_term_at(&schedule->terms, *position)->operands[0];
    }
    return pb_gpu_sure_loads(schedule, positions, (pb_store_vector){0});
}

double pb_gpu_load_registers(pb_schedule *schedule, pb_term_vector loads) {
    double bytes = 0;
    PB_EACH (load, loads) {
        pb_type type = pb_term_type(&schedule->terms, *load);
        bytes += (double)(type == PB_BOOL ? sizeof(int32_t) : pb_type_size(type));
    }
    return bytes / sizeof(int32_t);
}
