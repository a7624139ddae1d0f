/* Map plans without inner axes. The axis along which the stores run goes last, and a thread takes a
 * chunk of it in one access. A load that runs along another axis gets the transposing skeleton. */
#include "base/integer.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

enum {
    MOST_ITERATIONS = 4,
    FETCH_REGISTERS = 48, /* leaves room to compute, at half of full occupancy */
    GUARDED_FETCH_REGISTERS = 104,
    SHORTEST_TRANSPOSED_EXTENT = 8, /* the lines of a shorter axis share cache lines anyway */

    /* A block samples few planes, so with the largest blocks the fewest planes share a cache. Those
     * leave a thread registers for only so many loads. */
    SAMPLING_THREADS = 1024,
    MOST_LOADS_IN_SAMPLING_BLOCK = 24,
};

/* Takes out of `axes` the one along which `offset` runs. The result is empty if there is none. */
static pb_axes take_running_axis(pb_index_pool *indices, pb_axes *axes, pb_index offset) {
    for (int32_t axis = 0; axis < axes->variables.rank; axis++) {
        pb_axes single = pb_axes_slice(axes, axis, 1);
        if (pb_runs_along(indices, offset, &single)) {
            return pb_axes_take(indices, axes, axis);
        }
    }
    return (pb_axes){0};
}

/* ---- In chunks ---- */

/* Each thread takes `iterations` chunks, and may fetch the loads of all before it computes any. */
PB_SETTINGS(chunking, lanes, iterations, threads, fetches);

static pb_axes in_order_of_stores(pb_index_pool *indices, const pb_plan *plan) {
    pb_axes others = plan->rows;
    pb_axes across = take_running_axis(indices, &others, plan->stores.items[0].offset);
    return pb_axes_join(indices, &others, &across);
}

static void emit_chunks(pb_kernel *kernel, const void *settings) {
    const chunking *chosen = settings;
    pb_axes axes = in_order_of_stores(kernel->indices, kernel->plan);
    pb_hook hook = {.name = "store_chunk", .stores = kernel->plan->stores};
    pb_hook_chunks(kernel, &hook, &axes, chosen->lanes);
    pb_gpu_fetch(kernel, "LOADS", &hook,
                 chosen->fetches ? pb_gpu_store_loads(kernel->schedule, hook.stores)
                                 : (pb_term_vector){0});
    pb_kernel_hook(kernel, &hook);

    pb_index chunks = pb_axes_tiles(kernel->indices, &axes, chosen->lanes);
    pb_kernel_size(kernel, "CHUNKS", chunks);
    pb_kernel_constant(kernel, "ITERATIONS", chosen->iterations);
    pb_gpu_finish(kernel, "gpu/kernels/map.cu",
                  pb_kernel_cover(kernel, chunks, chosen->iterations * chosen->threads),
                  (pb_gpu_block){chosen->threads});
}

/* Whether a subscript that differs along the last axis is computed from floats. Such positions tend
 * to run smoothly, so a warp reads the fewest lines if its threads take neighbouring points. */
static bool samples_along(pb_term_pool *terms, const pb_plan *plan, const pb_axes *axes) {
    pb_term_vector all = pb_plan_terms(terms, plan);
    PB_EACH (term, all) {
        if (pb_term_at(terms, *term)->kind != PB_TERM_SUBSCRIPT || axes->variables.rank == 0 ||
            !pb_term_uses(terms, *term, axes->variables.at[axes->variables.rank - 1])) {
            continue;
        }
        pb_term_vector parts = pb_term_closure(terms, term, 1);
        PB_EACH (part, parts) {
            if (pb_type_is(pb_term_type(terms, *part), PB_FLOAT)) {
                return true;
            }
        }
    }
    return false;
}

/* A chunk that is stored off its alignment goes piece by piece, and each piece of a warp's then
 * touches all of its sectors. So chunks are no wider than their stores are aligned. */
static int64_t aligned_lanes(pb_index_pool *indices, pb_index offset, const pb_axes *axes,
                             int64_t lanes) {
    if (axes->variables.rank == 0 || pb_axes_last_stride(indices, offset, axes) != 1) {
        return lanes;
    }
    pb_index zero = pb_index_constant(indices, 0);
    pb_index start = pb_index_substitute(indices, offset,
                                         &axes->variables.at[axes->variables.rank - 1], &zero, 1);
    while (pb_index_at(indices, start)->divisor % lanes != 0) {
        lanes /= 2;
    }
    return lanes;
}

bool pb_gpu_propose_map(pb_candidates *list, const pb_plan *plan) {
    static const pb_method method = {"map", PB_WITH_SETTINGS(chunking), .emit = emit_chunks};
    pb_schedule *schedule = list->schedule;
    const pb_gpu *gpu = pb_gpu_of(schedule);
    pb_axes axes = in_order_of_stores(schedule->indices, plan);
    bool samples = samples_along(&schedule->terms, plan, &axes);
    int64_t widest = samples ? 1 : pb_gpu_widest_lanes(schedule, plan, &axes);
    int64_t lanes = aligned_lanes(schedule->indices, plan->stores.items[0].offset, &axes,
                                  pb_axes_lanes(schedule->indices, &axes, widest));

    /* A compiler spreads plain loads through a hook well enough, but would wait for guarded ones
     * one by one. Fetching those is worth more registers, and narrower chunks. */
    pb_term_vector loads = pb_gpu_store_loads(schedule, plan->stores);
    bool has_guard = false;
    PB_EACH (load, loads) {
        has_guard |= pb_term_at(&schedule->terms, *load)->kind == PB_TERM_GUARD;
    }
    double registers = pb_gpu_load_registers(schedule, loads);
    double budget = has_guard ? GUARDED_FETCH_REGISTERS : FETCH_REGISTERS;
    if (has_guard && lanes == widest && lanes > 1 && registers * (double)lanes > budget) {
        lanes /= 2;
    }

    /* Narrow chunks make up for it with more iterations, once there are threads to fill the GPU. */
    int64_t chunks = pb_ceiling_divide(pb_axes_typical(schedule->indices, &axes), lanes);
    int64_t fills = chunks / ((int64_t)gpu->processors * gpu->processor_threads);
    int64_t iterations =
        pb_larger(1, pb_smaller(pb_smaller(widest / lanes, fills), MOST_ITERATIONS));
    if (registers * (double)(lanes * iterations) > FETCH_REGISTERS) {
        iterations = 1;
    }
    /* Fetching sampled loads would work out and check their subscripts anew for each. */
    chunking chosen = {lanes, iterations, pb_gpu_block_threads(gpu, chunks / iterations),
                       !samples && registers * (double)lanes <= budget};
    if (samples && fills > 1 && loads.count <= MOST_LOADS_IN_SAMPLING_BLOCK) {
        chosen.threads = SAMPLING_THREADS;
    }
    return pb_offer(list, &method, plan, &chosen, 0);
}

/* ---- Transposing ---- */

/* A thread transposes a square of one of the sure loads, and a warp a patch of such squares. */
PB_SETTINGS(squares, load, height, width, patch_width, threads);

/* A load that runs `down` one axis, while the stores run `across` another. */
typedef struct transposition {
    pb_term load;
    pb_axes planes, down, across;
} transposition;

/* `down` is empty unless the load is such. */
static transposition transposition_of(pb_schedule *schedule, const pb_plan *plan, pb_term load) {
    pb_index_pool *indices = schedule->indices;
    transposition found = {load, plan->rows};
    found.across = take_running_axis(indices, &found.planes, plan->stores.items[0].offset);
    pb_access access;
    if (pb_term_is_access(&schedule->terms, load, &access) &&
        pb_uses_axes(indices, access.offset, &found.across) &&
        !pb_runs_along(indices, access.offset, &found.across)) {
        found.down = take_running_axis(indices, &found.planes, access.offset);
    }
    return found;
}

typedef struct patches {
    pb_index squares_across, squares_down, across, down, count;
} patches;

static patches patches_of(pb_schedule *schedule, const transposition *axes, const squares *chosen) {
    pb_index_pool *indices = schedule->indices;
    patches all = {pb_axes_tiles(indices, &axes->across, chosen->width),
                   pb_axes_tiles(indices, &axes->down, chosen->height)};
    all.across = pb_index_ceiling_div(indices, all.squares_across, chosen->patch_width);
    all.down = pb_index_ceiling_div(indices, all.squares_down,
                                    pb_gpu_of(schedule)->warp_size / chosen->patch_width);
    all.count = pb_index_mul(indices, pb_axes_size(indices, &axes->planes),
                             pb_index_mul(indices, all.across, all.down));
    return all;
}

static void emit_transpose(pb_kernel *kernel, const void *settings) {
    const squares *chosen = settings;
    pb_schedule *schedule = kernel->schedule;
    pb_term_vector loads = pb_gpu_store_loads(schedule, kernel->plan->stores);
    transposition axes = transposition_of(schedule, kernel->plan, loads.items[chosen->load]);

    pb_hook load = {.name = "load_column", .result = axes.load};
    pb_hook_axes(kernel, &load, &axes.planes);
    pb_hook_axes(kernel, &load, &axes.across);
    pb_hook_chunks(kernel, &load, &axes.down, chosen->height);
    pb_kernel_hook(kernel, &load);

    pb_hook store = {.name = "store_row", .stores = kernel->plan->stores};
    pb_hook_axes(kernel, &store, &axes.planes);
    pb_hook_axes(kernel, &store, &axes.down);
    pb_hook_chunks(kernel, &store, &axes.across, chosen->width);
    pb_hook_take(kernel, &store, axes.load, true);
    pb_kernel_hook(kernel, &store);

    patches all = patches_of(schedule, &axes, chosen);
    pb_kernel_define(kernel, "ELEMENT", "%s", pb_type_name(pb_term_type(kernel->terms, axes.load)));
    pb_kernel_constant(kernel, "SQUARE_WIDTH", chosen->width);
    pb_kernel_constant(kernel, "SQUARE_HEIGHT", chosen->height);
    pb_kernel_constant(kernel, "PATCH_WIDTH", chosen->patch_width);
    pb_kernel_size(kernel, "SQUARES_ACROSS", all.squares_across);
    pb_kernel_size(kernel, "SQUARES_DOWN", all.squares_down);
    pb_kernel_size(kernel, "PATCHES_ACROSS", all.across);
    pb_kernel_size(kernel, "PATCHES_DOWN", all.down);
    pb_kernel_size(kernel, "PLANES", pb_axes_size(kernel->indices, &axes.planes));
    pb_gpu_finish(
        kernel, "gpu/kernels/transpose.cu",
        pb_kernel_cover(kernel, all.count, chosen->threads / pb_gpu_of(schedule)->warp_size),
        (pb_gpu_block){chosen->threads});
}

bool pb_gpu_propose_transpose(pb_candidates *list, const pb_plan *plan) {
    static const pb_method method = {"transpose", PB_WITH_SETTINGS(squares),
                                     .emit = emit_transpose};
    pb_schedule *schedule = list->schedule;
    const pb_gpu *gpu = pb_gpu_of(schedule);
    PB_ASSERT(schedule->arena, plan->stores.count > 0);
    pb_term_vector loads = pb_gpu_store_loads(schedule, plan->stores);
    for (int32_t i = 0; i < loads.count; i++) {
        transposition axes = transposition_of(schedule, plan, loads.items[i]);
        if (pb_axes_typical(schedule->indices, &axes.across) < SHORTEST_TRANSPOSED_EXTENT ||
            pb_axes_typical(schedule->indices, &axes.down) < SHORTEST_TRANSPOSED_EXTENT) {
            continue;
        }
        squares chosen = {i, pb_gpu_lanes(schedule, plan, &axes.down),
                          pb_gpu_lanes(schedule, plan, &axes.across), 1};

        /* The patch is as near to a square of elements as the warp allows. */
        while (chosen.patch_width * chosen.width <
               gpu->warp_size / chosen.patch_width * chosen.height) {
            chosen.patch_width *= 2;
        }
        int64_t warps =
            pb_index_typical(schedule->indices, patches_of(schedule, &axes, &chosen).count);
        chosen.threads = pb_gpu_block_threads(gpu, warps * gpu->warp_size);
        return pb_offer(list, &method, plan, &chosen, 0);
    }
    return false;
}
