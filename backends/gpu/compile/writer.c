#include "gpu/compile/writer.h"

#include "base/integer.h"

enum {
    SMALL_BLOCK = 64,  /* whole warps, on any GPU */
    LARGE_BLOCK = 256, /* enough that starting blocks costs nothing */
};

/* What a load that caches serve is worth, beside one from memory. */
static const double cached_share = 0.125;

pb_gpu_writer pb_gpu_writer_for(pb_emitter *emitter, const pb_plan *plan) {
    pb_schedule *schedule = emitter->schedule;
    return (pb_gpu_writer){.emitter = emitter,
                           .plan = plan,
                           .gpu = pb_gpu_of(emitter),
                           .arena = schedule->arena,
                           .indices = schedule->indices,
                           .terms = &schedule->terms};
}

void pb_gpu_begin(pb_gpu_writer *writer) {
    writer->kernel = pb_kernel_begin(writer->emitter, writer->plan, writer->gpu->dialect);
    writer->variable_count = 0;
}

void pb_gpu_finish(pb_gpu_writer *writer, const char *skeleton, pb_index blocks,
                   pb_kernel_traits traits) {
    pb_kernel_constant(writer->kernel, "THREADS", traits.threads);
    pb_kernel_constant(writer->kernel, "SHARED_BYTES", traits.scratch_bytes);
    pb_kernel_constant(writer->kernel, "IS_SLIGHT",
                       pb_index_typical(writer->indices, blocks) <=
                           writer->gpu->processors * LARGE_BLOCK / traits.threads);
    traits.starts_early = writer->gpu->starts_early;

    /* Only a grid's first axis is long enough for any tensor. */
    pb_kernel_finish(writer->kernel, skeleton, &(pb_tuple){1, {blocks}}, traits);
    writer->kernel = NULL;
}

pb_index pb_gpu_variable(pb_gpu_writer *writer, pb_index extent) {
    int32_t number = PB_FIRST_BACKEND_VARIABLE + writer->variable_count++;
    PB_ASSERT(writer->arena, number < PB_FIRST_PRINTER_VARIABLE);
    return pb_index_variable(writer->indices, number, extent);
}

pb_index pb_gpu_fixed_variable(pb_gpu_writer *writer, int64_t extent) {
    return pb_gpu_variable(writer, pb_index_constant(writer->indices, extent));
}

pb_index pb_gpu_position(pb_gpu_writer *writer, pb_index group, int64_t size, pb_index member) {
    return pb_index_add(writer->indices, pb_index_times(writer->indices, group, size), member);
}

void pb_gpu_bind_chunk(pb_gpu_writer *writer, pb_hook *hook, const pb_axes *axes, pb_index chunk) {
    int32_t last = axes->extents.rank - 1;
    if (last < 0) {
        return;
    }
    int64_t lanes = pb_index_at(writer->indices, hook->lane)->high + 1;
    pb_tuple shape = axes->extents;
    shape.at[last] = pb_index_ceiling_div(writer->indices, shape.at[last], lanes);
    pb_tuple point = pb_unflatten(writer->indices, chunk, &shape);
    point.at[last] = pb_gpu_position(writer, point.at[last], lanes, hook->lane);
    for (int32_t axis = 0; axis <= last; axis++) {
        pb_hook_bind(writer->kernel, hook, axes->variables.at[axis], point.at[axis]);
    }
}

pb_index pb_gpu_cover(pb_gpu_writer *writer, pb_index count, int64_t size) {
    pb_kernel_reach(writer->kernel, pb_index_plus(writer->indices, count, size));
    return pb_index_ceiling_div(writer->indices, count, size);
}

pb_axes pb_gpu_join_axes(pb_gpu_writer *writer, const pb_axes *first, const pb_axes *second) {
    return (pb_axes){pb_tuple_join(writer->indices, &first->variables, &second->variables),
                     pb_tuple_join(writer->indices, &first->extents, &second->extents)};
}

/* ---- Questions ---- */

int32_t pb_gpu_block_threads(const pb_gpu_writer *writer, int64_t threads) {
    int32_t size = LARGE_BLOCK;
    while (size > SMALL_BLOCK && threads / size < writer->gpu->processors) {
        size /= 2;
    }
    return size;
}

int64_t pb_gpu_typical_size(pb_gpu_writer *writer, const pb_axes *axes) {
    return pb_index_typical(writer->indices, pb_axes_size(writer->indices, axes));
}

int32_t pb_gpu_lanes(pb_gpu_writer *writer, const pb_axes *axes, int32_t most) {
    if (axes->extents.rank == 0) {
        return 1;
    }
    pb_index extent = axes->extents.at[axes->extents.rank - 1];
    return (int32_t)pb_greatest_common_divisor(pb_index_at(writer->indices, extent)->divisor, most);
}

bool pb_gpu_runs_along(pb_gpu_writer *writer, pb_index offset, const pb_axes *axes) {
    if (axes->variables.rank == 0) {
        return false;
    }
    pb_index last = axes->variables.at[axes->variables.rank - 1];
    pb_index stride = pb_index_stride(writer->indices, offset, last);
    return stride != PB_NO_INDEX && pb_index_equals(writer->indices, stride, 1);
}

static int64_t widest_stored(pb_gpu_writer *writer, pb_store_vector stores, const pb_axes *axes) {
    int64_t widest = 1;
    PB_EACH (store, stores) {
        if (pb_gpu_runs_along(writer, store->offset, axes)) {
            pb_type type = pb_term_at(writer->terms, store->value)->type;
            widest = pb_larger(widest, (int64_t)pb_type_size(type));
        }
    }
    return widest;
}

int32_t pb_gpu_widest_lanes(pb_gpu_writer *writer, const pb_axes *axes) {
    const pb_plan *plan = writer->plan;
    int64_t widest = pb_larger(widest_stored(writer, plan->stores, axes),
                               widest_stored(writer, plan->row_stores, axes));
    pb_term_vector all = pb_plan_terms(writer->terms, plan);
    PB_EACH (term, all) {
        /* Weights in a wider type are small beside the tensors that they scale. */
        const pb_term_node *node = pb_term_at(writer->terms, *term);
        if (node->kind == PB_TERM_LOAD && pb_gpu_runs_along(writer, node->index, axes) &&
            !pb_gpu_is_early(writer, *term)) {
            widest = pb_larger(widest, (int64_t)pb_type_size(node->type));
        }
    }
    return (int32_t)pb_smaller(PB_GPU_WIDEST_ACCESS / widest, PB_GPU_MOST_LANES);
}

static bool uses_any(pb_gpu_writer *writer, pb_index index, const pb_axes *axes) {
    for (int32_t axis = 0; axis < axes->variables.rank; axis++) {
        if (pb_index_uses(writer->indices, index, axes->variables.at[axis])) {
            return true;
        }
    }
    return false;
}

double pb_gpu_bytes_along(pb_gpu_writer *writer, pb_term_vector roots, const pb_axes *axes,
                          const pb_axes *other) {
    double bytes = 0;
    pb_term_vector all = pb_term_closure(writer->terms, roots.items, roots.count);
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(writer->terms, *term);
        if (node->kind == PB_TERM_LOAD && pb_gpu_runs_along(writer, node->index, axes)) {
            double share = uses_any(writer, node->index, other) ? 1 : cached_share;
            bytes += share * (double)pb_type_size(node->type);
        }
    }
    return bytes;
}

bool pb_gpu_is_early(pb_gpu_writer *writer, pb_term term) {
    const pb_storage_info *storages = writer->emitter->schedule->storages.items;
    pb_term_vector all = pb_term_closure(writer->terms, &term, 1);
    PB_EACH (part, all) {
        const pb_term_node *node = pb_term_at(writer->terms, *part);
        bool may_record_fault = node->kind == PB_TERM_SUBSCRIPT;
        if (may_record_fault ||
            (node->kind == PB_TERM_LOAD && storages[node->number].region != PB_REGION_CONSTANT)) {
            return false;
        }
    }
    return true;
}

/* ---- Fetching ahead ---- */

/* A load, perhaps with a constant outside a guard. */
static bool is_load(const pb_term_pool *terms, const pb_term_node *node) {
    if (node->kind == PB_TERM_GUARD) {
        return pb_term_at(terms, node->operands[0])->kind == PB_TERM_LOAD &&
               pb_term_at(terms, node->operands[1])->kind == PB_TERM_CONSTANT;
    }
    return node->kind == PB_TERM_LOAD;
}

static bool needs_given(pb_term_pool *terms, pb_term term) {
    pb_term_vector all = pb_term_closure(terms, &term, 1);
    PB_EACH (part, all) {
        if (pb_term_at(terms, *part)->kind == PB_TERM_GIVEN) {
            return true;
        }
    }
    return false;
}

pb_term_vector pb_gpu_sure_loads(pb_gpu_writer *writer, pb_term_vector roots,
                                 pb_store_vector stores) {
    pb_term_vector pending = {0};
    PB_EACH (root, roots) {
        PB_PUSH(writer->arena, pending, *root);
    }
    PB_EACH (store, stores) {
        PB_PUSH(writer->arena, pending, store->value);
    }

    pb_term_vector loads = {0};
    bool *seen = PB_NEW(writer->arena, bool, writer->terms->nodes.count);
    for (int32_t next = 0; next < pending.count; next++) {
        pb_term term = pending.items[next];
        if (term == PB_NO_TERM || seen[term]) {
            continue;
        }
        seen[term] = true;
        const pb_term_node *node = pb_term_at(writer->terms, term);
        if (is_load(writer->terms, node) && !needs_given(writer->terms, term)) {
            PB_PUSH(writer->arena, loads, term);
        }
        for (int32_t i = 0; node->kind == PB_TERM_OP && i < PB_MAX_OPERANDS; i++) {
            PB_PUSH(writer->arena, pending, node->operands[i]);
        }
    }
    return loads;
}

double pb_gpu_load_registers(pb_gpu_writer *writer, pb_term_vector loads) {
    double bytes = 0;
    PB_EACH (load, loads) {
        pb_type type = pb_term_at(writer->terms, *load)->type;
        bytes += (double)(type == PB_BOOL ? sizeof(int32_t) : pb_type_size(type));
    }
    return bytes / sizeof(int32_t);
}

void pb_gpu_fetch(pb_gpu_writer *writer, const char *type, pb_hook *hook, pb_term_vector loads) {
    pb_text list = {.arena = writer->arena};
    for (int32_t i = 0; i < loads.count; i++) {
        pb_term load = loads.items[i];
        pb_hook fetch = {.name = pb_format(writer->arena, "%s_load_%d", hook->name, i),
                         .parameters = hook->parameters,
                         .lane = hook->lane,
                         .bound = hook->bound,
                         .bindings = hook->bindings,
                         .result = load};
        pb_kernel_hook(writer->kernel, &fetch);
        pb_print(&list, "%s%s<%s>", i > 0 ? ", " : "",
                 pb_gpu_is_early(writer, load) ? "early" : "late", fetch.name);
        PB_PUSH(writer->arena, hook->inputs, (pb_hook_input){load, hook->lane != PB_NO_INDEX});
    }
    pb_kernel_define(writer->kernel, type, "fetched<%s>", pb_text_string(&list));
}
