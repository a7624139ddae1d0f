/* A large reduction over small windows is a stencil. Written out term by term it is a map plan, in
 * which a thread can take a run of points and load and widen only once what their windows share. */
#include "gpu/compile/writer.h"

enum {
    LARGEST_WINDOW = 9,  /* the loads of a run of larger ones do not fit in registers */
    POINTS_A_THREAD = 8, /* at least, on a full GPU: with fewer, parallelism is worth more */
};

static pb_term write_out(pb_gpu_writer *writer, const pb_reduction *reduction, int64_t size) {
    const pb_axes *inner = &writer->plan->inner;
    pb_term total = PB_NO_TERM;
    for (int64_t tap = 0; tap < size; tap++) {
        pb_tuple point =
            pb_unflatten(writer->indices, pb_index_constant(writer->indices, tap), &inner->extents);
        pb_term term = pb_term_substitute(writer->terms, reduction->operand, inner->variables.at,
                                          point.at, point.rank);
        total = tap == 0 ? term
                         : pb_term_op(writer->terms, reduction->combiner, total, term, PB_NO_TERM);
    }
    return total;
}

bool pb_gpu_map_windows(pb_emitter *emitter, const pb_plan *plan) {
    pb_gpu_writer writer = pb_gpu_writer_for(emitter, plan);
    int64_t full = (int64_t)writer.gpu->processors * writer.gpu->processor_threads;
    int64_t size;
    if (plan->reductions.count != 1 || plan->stores.count > 0 || plan->inner.extents.rank < 2 ||
        !pb_index_is_constant(writer.indices, pb_axes_size(writer.indices, &plan->inner), &size) ||
        size == 0 || size > LARGEST_WINDOW ||
        pb_gpu_typical_size(&writer, &plan->rows) < full * POINTS_A_THREAD) {
        return false;
    }

    pb_term total = write_out(&writer, &plan->reductions.items[0], size);
    pb_term given = pb_term_given(writer.terms, pb_term_at(writer.terms, total)->type, 0);
    pb_substitution result = {writer.terms};
    pb_map_set(writer.arena, &result.done, &given, sizeof given, total);
    pb_plan map = {.skeleton = PB_SKELETON_MAP,
                   .label = plan->label,
                   .rows = plan->rows,
                   .stores = pb_substitute_stores(&result, plan->row_stores)};
    pb_tile_stencil(emitter->schedule, &map);
    if (map.stores.count == plan->row_stores.count) {
        return false;
    }
    pb_gpu_map(emitter, &map);
    return true;
}
