/* A tail is a vector too, whose spare lanes repeat the last position. So it reads nothing beyond a
 * tensor, it gives the same bits as a whole chunk would, and it pays for its arithmetic once. */
#include "cpu/compile/emit.h"

#include "select/packed_dot.h"

void pb_cpu_begin(pb_kernel *kernel, int64_t width) {
    PB_ASSERT(kernel->arena, width >= 4 && (width & (width - 1)) == 0);
    kernel->width = width;
    pb_kernel_constant(kernel, "WIDTH", width);
    if (kernel->plan->only_if != PB_NO_STORAGE) {
        pb_kernel_constant(kernel, "IS_CONDITIONAL", true);
        pb_kernel_pointer(kernel, "condition", kernel->plan->only_if, PB_READS);
    }
}

void pb_cpu_finish(pb_kernel *kernel, const char *skeleton, pb_index tasks, int64_t scratch_bytes) {
    pb_kernel_constant(kernel, "SCRATCH_BYTES", scratch_bytes);
    pb_kernel_finish(kernel, skeleton, tasks, (pb_kernel_traits){.scratch_bytes = scratch_bytes});
}

void pb_cpu_define_widening(pb_kernel *kernel, const char *macro, pb_type type) {
    if (pb_type_widened(type) != type) {
        pb_kernel_define(kernel, macro, "CONVERT(WIDE(cast_%s_f32)(x), SUM)", pb_type_name(type));
    } else {
        pb_kernel_define(kernel, macro, "CONVERT(x, SUM)");
    }
}

void pb_cpu_define_tile(pb_kernel *kernel, int64_t rows, int64_t vectors, pb_type sum,
                        pb_type panel, pb_number_format dot) {
    pb_kernel_constant(kernel, "TILE_ROWS", rows);
    pb_kernel_constant(kernel, "TILE_VECTORS", vectors);
    pb_kernel_define(kernel, "SUM", "%s", pb_type_name(sum));
    pb_kernel_constant(kernel, "SUMS_FLOATS", pb_type_is(sum, PB_FLOAT));
    if (dot) {
        pb_kernel_define(kernel, "DOT", "dot_%s", pb_format_name(dot));
    }
    pb_kernel_define(kernel, "PANEL", "%s", pb_type_name(panel));
    if (panel == PB_U16 && dot == PB_FORMAT_I16) {
        pb_kernel_define(kernel, "WIDEN", "widen_pairs");
    } else {
        pb_cpu_define_widening(kernel, "WIDEN(x)", panel);
    }
}

static void print_whole(pb_kernel *kernel, pb_hook hook, const pb_axes *axes, pb_index chunks) {
    pb_index chunk = pb_hook_parameter(kernel, &hook, chunks);
    pb_hook_bind_flat(kernel, &hook, axes,
                      pb_position_in_tile(kernel->indices, chunk, kernel->width, hook.lane));
    pb_kernel_hook(kernel, &hook);
}

static void print_tail(pb_kernel *kernel, pb_hook hook, const pb_axes *axes, pb_index chunks,
                       pb_term padding) {
    pb_index_pool *indices = kernel->indices;
    pb_index last = pb_index_plus(indices, pb_axes_size(indices, axes), -1);
    pb_index position = pb_position_in_tile(indices, chunks, kernel->width, hook.lane);
    pb_index is_real = pb_index_sub(indices, last, position);
    hook.tail_margin = is_real;
    pb_hook_parameter(kernel, &hook, pb_index_constant(indices, 1));
    pb_hook_bind_flat(kernel, &hook, axes, pb_index_min(indices, position, last));

    pb_store_vector stores = {0};
    PB_EACH (store, hook.stores) {
        pb_store guarded = *store;
        guarded.guard = pb_guard_require(indices, store->guard, is_real);
        PB_PUSH(kernel->arena, stores, guarded);
    }
    hook.stores = stores;
    if (padding) {
        /* Unlike positions, these are known to fit 32 bits. */
        pb_index count = pb_index_mod(indices, pb_axes_size(indices, axes),
                                      pb_index_constant(indices, kernel->width));
        pb_term spare = pb_term_op(kernel->terms, PB_LE, pb_term_index(kernel->terms, count),
                                   pb_term_index(kernel->terms, hook.lane), PB_NO_TERM);
        hook.result = pb_term_op(kernel->terms, PB_SELECT, spare, padding, hook.result);
    }
    pb_kernel_hook(kernel, &hook);
}

void pb_cpu_lane_hook(pb_kernel *kernel, pb_hook hook, const pb_axes *axes, pb_term padding) {
    pb_index_pool *indices = kernel->indices;
    pb_index width = pb_index_constant(indices, kernel->width);
    pb_index size = pb_axes_size(indices, axes);
    pb_index chunks = pb_index_div(indices, size, width);
    const char *whole = pb_format(kernel->arena, "%s_whole", hook.name);
    const char *tail = pb_format(kernel->arena, "%s_tail", hook.name);
    pb_hook_lanes(kernel, &hook, kernel->width);

    /* A form that is never called is only a second name for the other. */
    bool has_tail = !pb_index_equals(indices, pb_index_mod(indices, size, width), 0);
    if (has_tail && pb_index_equals(indices, chunks, 0)) {
        pb_kernel_define(kernel, whole, "%s", tail);
    } else {
        hook.name = whole;
        print_whole(kernel, hook, axes, chunks);
    }
    if (has_tail) {
        hook.name = tail;
        print_tail(kernel, hook, axes, chunks, padding);
    } else {
        pb_kernel_define(kernel, tail, "%s", whole);
    }
}

/* ---- Subscripts that chunks share ---- */

bool pb_cpu_uses_any(pb_term_pool *terms, pb_term term, const pb_axes *axes) {
    bool found = false;
    for (int32_t axis = 0; axis < axes->variables.rank; axis++) {
        found |= pb_term_uses(terms, term, axes->variables.at[axis]);
    }
    return found;
}

pb_term_vector pb_cpu_shared_subscripts(pb_term_pool *terms, const pb_hook *hook,
                                        const pb_axes *axes) {
    pb_arena *arena = terms->indices->arena;
    pb_term_vector reached = pb_stored_values(arena, (pb_term_vector){0}, hook->stores);
    if (hook->result) {
        PB_PUSH(arena, reached, hook->result);
    }
    pb_term_vector shared = {0};
    pb_map seen = {0};
    for (int32_t next = 0; next < reached.count; next++) {
        pb_term term = reached.items[next];
        pb_term_kind kind = pb_term_at(terms, term)->kind;
        if (kind == PB_TERM_GUARD || pb_map_get(&seen, &term, sizeof term, false)) {
            continue;
        }
        pb_map_set(arena, &seen, &term, sizeof term, true);
        if (kind == PB_TERM_SUBSCRIPT && !pb_cpu_uses_any(terms, term, axes)) {
            PB_PUSH(arena, shared, term);
            continue;
        }
        pb_term_vector dependencies = pb_term_dependencies(terms, term);
        PB_EACH (dependency, dependencies) {
            PB_PUSH(arena, reached, *dependency);
        }
    }
    return shared;
}

void pb_cpu_hoist_subscripts(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes) {
    pb_term_vector shared = pb_cpu_shared_subscripts(kernel->terms, hook, axes);
    pb_text declarations = {.arena = kernel->arena};
    pb_text names = {.arena = kernel->arena};
    for (int32_t i = 0; i < shared.count; i++) {
        pb_hook find = {pb_format(kernel->arena, "%s_subscript_%d", hook->name, i),
                        hook->parameters, .bound = hook->bound, .bindings = hook->bindings,
                        .result = shared.items[i]};
        pb_kernel_hook(kernel, &find);
        pb_hook_take(kernel, hook, shared.items[i], false);
        pb_print(&declarations, " const i64 subscript_%d = %s(__VA_ARGS__);", i, find.name);
        pb_print(&names, ", subscript_%d", i);
    }
    pb_kernel_define(kernel, pb_format(kernel->arena, "FIND_SUBSCRIPTS_%s(...)", hook->name), "%s",
                     pb_text_string(&declarations));
    pb_kernel_define(kernel, pb_format(kernel->arena, "SUBSCRIPTS_%s", hook->name), "%s",
                     pb_text_string(&names));
}
