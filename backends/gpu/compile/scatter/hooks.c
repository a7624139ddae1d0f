#include "gpu/compile/scatter/hooks.h"

#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"

static pb_hook hook_of(pb_kernel *kernel, const char *name, const pb_axes *batch,
                       const pb_axes *within) {
    pb_hook hook = {name};
    pb_hook_axes(kernel, &hook, batch);
    pb_hook_axes(kernel, &hook, within);
    return hook;
}

void pb_gpu_place_hook(pb_kernel *kernel, const pb_gpu_scatter_axes *axes, pb_index place) {
    pb_hook hook = hook_of(kernel, "find_place", &axes->batch, &axes->updates);
    hook.result = pb_term_index(kernel->terms, place);
    pb_gpu_fetch(kernel, "PLACE_LOADS", &hook, pb_gpu_subscript_loads(kernel->schedule, &place, 1));
    pb_kernel_hook(kernel, &hook);
}

/* The indices by which whole slices of updates are gathered, as a graph's messages are. */
static pb_term_vector gathering_loads(pb_kernel *kernel, const pb_axes *slice) {
    pb_term_vector sure = pb_gpu_sure_loads(
        kernel->schedule, pb_reduced_terms(kernel->arena, kernel->plan), (pb_store_vector){0});
    pb_index_vector offsets = {0};
    PB_EACH (load, sure) {
        if (pb_term_at(kernel->terms, *load)->kind == PB_TERM_LOAD) {
            PB_PUSH(kernel->arena, offsets, pb_term_at(kernel->terms, *load)->index);
        }
    }
    pb_term_vector all = pb_gpu_subscript_loads(kernel->schedule, offsets.items, offsets.count);
    pb_term_vector shared = {0};
    PB_EACH (load, all) {
        bool is_shared = true;
        for (int32_t axis = 0; axis < slice->variables.rank; axis++) {
            is_shared &= !pb_term_uses(kernel->terms, *load, slice->variables.at[axis]);
        }
        if (is_shared) {
            PB_PUSH(kernel->arena, shared, *load);
        }
    }
    return shared;
}

void pb_gpu_update_hook(pb_kernel *kernel, const pb_gpu_scatter_axes *axes, int64_t lanes) {
    pb_hook hook = hook_of(kernel, "load_update", &axes->batch, &axes->updates);
    hook.result = kernel->plan->reductions.items[0].operand;
    pb_gpu_fetch(kernel, "UPDATE_LOADS", &hook, gathering_loads(kernel, &axes->slice));
    pb_hook_chunks(kernel, &hook, &axes->slice, lanes);
    pb_kernel_hook(kernel, &hook);
}

void pb_gpu_total_hook(pb_kernel *kernel, const pb_gpu_scatter_axes *axes, int64_t lanes) {
    pb_type type = pb_term_type(kernel->terms, kernel->plan->reductions.items[0].operand);
    pb_hook hook = hook_of(kernel, "store_total", &axes->batch, &axes->places);
    pb_hook_chunks(kernel, &hook, &axes->slice, lanes);
    hook.stores = kernel->plan->stores;
    pb_hook_take(kernel, &hook, pb_term_given(kernel->terms, type, 0), true);
    pb_gpu_fetch(kernel, "OLD_VALUE", &hook, pb_gpu_store_loads(kernel->schedule, hook.stores));
    pb_kernel_hook(kernel, &hook);
}
