/* The method of kernels/planar.cu, for depthwise convolutions and those of narrow groups. */
#include "base/integer.h"
#include "codegen/convolution.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"
#include "select/packing.h"

enum {
    LONGEST_RUN = 8,
    MOST_LANES = 4,       /* of groups or planes: more would leave registers only for short runs */
    HELD_VALUES = 112,    /* sums and pixels, in a thread's registers */
    MOST_PRODUCTS = 1024, /* that are unrolled */
    SMALL_WINDOW = 9,     /* a channels-last one is a stencil, whose threads share lines as well */
    SHORT_SUM = 256,
    MOST_STORES =
        4, /* of a run with so little to compute, since each is a few bytes of many sectors */
    BLOCK_THREADS = 128,
    THREAD_REGISTERS = 168,
    BUSY_THREADS = 256, /* on each processor, below which shorter runs are worth their loads */
};

PB_SETTINGS(planar_tiling, run, group_lanes, plane_lanes, line_lanes, shift, channel_lanes,
            run_lanes);

/* ---- The source ---- */

/* Whether `condition` holds wherever the guard does. */
static bool follows_from(pb_index_pool *indices, pb_guard guard, pb_index condition) {
    bool follows = false;
    for (int32_t i = 0; i < guard.count; i++) {
        follows |= pb_index_proves_nonnegative(
            indices, pb_index_sub(indices, condition, guard.conditions[i]));
    }
    return follows;
}

/* The source at any position, with zeros past its ends. A load's conditions are put in terms of
 * chunks of `lanes`, so that those which hold for whole chunks lose the lane. */
static pb_term source_at(pb_schedule *schedule, const pb_convolution *conv, pb_index position,
                         int64_t lanes) {
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    const pb_axes *line = &conv->across.source;
    pb_term term = pb_term_substitute(terms, conv->source, line->variables.at, &position, 1);
    pb_guard ends = pb_guard_require_within(indices, (pb_guard){0}, position, line->extents.at[0]);
    const pb_term_node *node = pb_term_at(terms, term);
    pb_term narrow = node->kind == PB_TERM_OP && node->op == PB_CAST ? node->operands[0] : term;
    pb_access access;
    if (!pb_term_is_access(terms, narrow, &access)) {
        return pb_term_or_zero(terms, ends, pb_term_cast(terms, term, PB_F32));
    }
    pb_guard all = access.guard;
    for (int32_t i = 0; i < ends.count; i++) {
        all = follows_from(indices, access.guard, ends.conditions[i])
                  ? all
                  : pb_guard_require(indices, all, ends.conditions[i]);
    }
    pb_guard by_chunk = {0};
    for (int32_t i = 0; i < all.count; i++) {
        pb_index condition = all.conditions[i];
        pb_index coarse = pb_index_div(indices, condition, pb_index_constant(indices, lanes));
        bool is_simpler =
            pb_index_at(indices, coarse)->complexity == pb_index_at(indices, condition)->complexity;
        by_chunk = pb_guard_require(indices, by_chunk, is_simpler ? coarse : condition);
    }
    pb_term load = pb_term_load(terms, pb_term_type(terms, narrow), access.storage, access.offset);
    return pb_term_cast(terms, pb_term_or_zero(terms, by_chunk, load), PB_F32);
}

/* ---- Emitting ---- */

static int64_t span_chunks(pb_index_pool *indices, const pb_convolution *conv,
                           const planar_tiling *tiling) {
    return pb_ceiling_divide(tiling->shift +
                                 pb_window_reach_of(indices, &conv->across, tiling->run),
                             tiling->line_lanes);
}

/* A parameter for some axes, which counts chunks if the hook's lanes are theirs. */
static void add_axes(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes, int64_t lanes) {
    if (lanes > 1) {
        pb_hook_chunks(kernel, hook, axes, lanes);
    } else {
        pb_hook_axes(kernel, hook, axes);
    }
}

static pb_hook start_hook(pb_kernel *kernel, const char *name, const planar_tiling *tiling) {
    pb_hook hook = {name, .lane = pb_index_constant(kernel->indices, 0)};
    add_axes(kernel, &hook, &kernel->plan->batch, tiling->group_lanes);
    return hook;
}

static void write_source(pb_kernel *kernel, const pb_convolution *conv,
                         const planar_tiling *tiling) {
    pb_index_pool *indices = kernel->indices;
    int64_t lanes = tiling->line_lanes;
    pb_hook hook = start_hook(kernel, "source", tiling);
    pb_hook_axes(kernel, &hook, &conv->images);
    add_axes(kernel, &hook, &conv->planes, tiling->plane_lanes);
    pb_hook_axes(kernel, &hook, &conv->down.source);
    pb_index last_run =
        pb_index_plus(indices, pb_axes_tiles(indices, &conv->across.place, tiling->run), -1);
    pb_index chunks = pb_index_plus(
        indices, pb_index_times(indices, last_run, tiling->run * conv->across.stride / lanes),
        span_chunks(indices, conv, tiling));
    pb_index position = pb_hook_parameter(kernel, &hook, chunks);
    if (lanes > 1) {
        position =
            pb_position_in_tile(indices, position, lanes, pb_hook_lanes(kernel, &hook, lanes));
    }
    hook.result =
        source_at(kernel->schedule, conv, pb_index_plus(indices, position, -tiling->shift), lanes);
    pb_kernel_hook(kernel, &hook);
}

static void write_weights(pb_kernel *kernel, const pb_convolution *conv,
                          const planar_tiling *tiling) {
    const pb_plan *plan = kernel->plan;
    pb_hook hook = start_hook(kernel, "weights", tiling);
    pb_hook_axes(kernel, &hook, &conv->planes);
    pb_hook_axes(kernel, &hook, &conv->down.tap);
    pb_hook_axes(kernel, &hook, &conv->across.tap);
    add_axes(kernel, &hook, &plan->columns, pb_axes_most(kernel->indices, &plan->columns));
    pb_term term = plan->operands[1].term;

    /* The groups of neighbouring threads lie together. */
    pb_matrix weights = pb_matrix_of(kernel->schedule, plan, 1);
    if (weights.is_weights) {
        pb_index_pool *indices = kernel->indices;
        pb_packing packing = {
            3,
            {{weights.sum, pb_axes_size(indices, weights.sum), conv->is_planar},
             {&weights.batch, pb_axes_size(indices, &weights.batch), !conv->is_planar},
             {weights.free, pb_axes_size(indices, weights.free), 2}}};
        term = pb_packed_operand(kernel->schedule, &weights, &packing).term;
    }
    hook.result = pb_term_cast(kernel->terms, term, PB_F32);
    pb_kernel_hook(kernel, &hook);
}

static void write_stores(pb_kernel *kernel, const pb_convolution *conv,
                         const planar_tiling *tiling) {
    pb_axes channels = pb_axes_join(kernel->indices, &kernel->plan->batch, &kernel->plan->columns);
    pb_hook hook = {"store_chunk", .lane = pb_index_constant(kernel->indices, 0)};
    add_axes(kernel, &hook, &channels, tiling->channel_lanes);
    pb_hook_axes(kernel, &hook, &conv->images);
    pb_hook_axes(kernel, &hook, &conv->down.place);
    add_axes(kernel, &hook, &conv->across.place, tiling->run_lanes);
    hook.stores = kernel->plan->stores;
    pb_hook_take(kernel, &hook, pb_term_given(kernel->terms, PB_F32, 0), true);
    pb_kernel_hook(kernel, &hook);
}

/* Groups, images, lines and runs. */
static pb_tuple workers_of(pb_index_pool *indices, const pb_plan *plan, const pb_convolution *conv,
                           const planar_tiling *tiling) {
    return (pb_tuple){4,
                      {pb_axes_tiles(indices, &plan->batch, tiling->group_lanes),
                       pb_axes_size(indices, &conv->images),
                       pb_axes_size(indices, &conv->down.place),
                       pb_axes_tiles(indices, &conv->across.place, tiling->run)}};
}

/* Threads come in the order in which the source lies. Gives their number. */
static pb_index write_order(pb_kernel *kernel, const pb_convolution *conv,
                            const planar_tiling *tiling) {
    static const char *const names[] = {"own_group", "own_image", "own_line", "own_run"};
    static const int32_t planar[] = {1, 0, 2, 3};
    static const int32_t channels_last[] = {1, 3, 2, 0}; /* a block's lines share their taps down */
    const int32_t *order = conv->is_planar ? planar : channels_last;
    pb_tuple counts = workers_of(kernel->indices, kernel->plan, conv, tiling);
    pb_tuple grid = {counts.rank};
    for (int32_t i = 0; i < grid.rank; i++) {
        grid.at[i] = counts.at[order[i]];
    }
    pb_index workers = pb_shape_size(kernel->indices, &grid);
    pb_hook hook = {0};
    pb_tuple place =
        pb_unflatten(kernel->indices, pb_hook_parameter(kernel, &hook, workers), &grid);
    for (int32_t i = 0; i < grid.rank; i++) {
        pb_kernel_index_hook(kernel, names[order[i]], &hook, place.at[i]);
    }
    return workers;
}

static void emit(pb_kernel *kernel, const void *settings) {
    const planar_tiling *tiling = settings;
    pb_index_pool *indices = kernel->indices;
    pb_convolution conv = pb_convolution_of(kernel->schedule, kernel->plan, true);
    write_source(kernel, &conv, tiling);
    write_weights(kernel, &conv, tiling);
    write_stores(kernel, &conv, tiling);
    pb_index workers = write_order(kernel, &conv, tiling);

    pb_define_convolution(kernel, &conv);
    pb_kernel_size(kernel, "WORKERS", workers);
    pb_kernel_size(kernel, "LINE_CHUNKS",
                   pb_axes_tiles(indices, &conv.across.place, tiling->run_lanes));
    pb_kernel_constant(kernel, "STRIDE", conv.across.stride);
    pb_kernel_constant(kernel, "RUN", tiling->run);
    pb_kernel_constant(kernel, "SHIFT", tiling->shift);
    pb_kernel_constant(kernel, "GROUP_LANES", tiling->group_lanes);
    pb_kernel_constant(kernel, "PLANE_LANES", tiling->plane_lanes);
    pb_kernel_constant(kernel, "LINE_LANES", tiling->line_lanes);
    pb_kernel_constant(kernel, "CHANNEL_LANES", tiling->channel_lanes);
    pb_kernel_constant(kernel, "RUN_LANES", tiling->run_lanes);
    pb_kernel_constant(kernel, "RESIDENT_BLOCKS",
                       pb_gpu_of(kernel->schedule)->processor_registers /
                           (BLOCK_THREADS * THREAD_REGISTERS));
    pb_gpu_finish(kernel, "gpu/kernels/planar.cu", pb_kernel_cover(kernel, workers, BLOCK_THREADS),
                  (pb_gpu_block){BLOCK_THREADS});
}

/* ---- Choosing ---- */

/* The widest chunks of a line that a load has aligned, if they start early enough. */
static void align_chunks(pb_schedule *schedule, const pb_convolution *conv, planar_tiling *tiling) {
    pb_index_pool *indices = schedule->indices;
    const pb_term_node *load = pb_load_along(schedule, conv->source, &conv->across.source);
    pb_index start = pb_index_sub(indices, load->index, conv->across.source.variables.at[0]);
    int64_t first = pb_index_typical(indices, start);
    int64_t divisor = pb_index_at(indices, pb_index_plus(indices, start, -first))->divisor;
    int64_t widest = PB_GPU_WIDEST_ACCESS / (int64_t)pb_type_size(load->type);
    tiling->line_lanes = pb_greatest_common_divisor(pb_greatest_common_divisor(divisor, widest),
                                                    tiling->run * conv->across.stride);
    tiling->shift = pb_floor_modulo(first, tiling->line_lanes);
}

static planar_tiling tiling_of_run(pb_schedule *schedule, const pb_plan *plan,
                                   const pb_convolution *conv, int64_t run) {
    pb_index_pool *indices = schedule->indices;
    planar_tiling tiling = {run, 1, 1, 1, 0, 1, 1};
    if (conv->is_planar) {
        align_chunks(schedule, conv, &tiling);
    } else if (pb_load_along(schedule, conv->source, &conv->planes)) {
        tiling.plane_lanes = pb_axes_lanes(indices, &conv->planes, MOST_LANES);
    } else if (plan->columns.extents.rank == 0) {
        tiling.group_lanes = pb_axes_lanes(indices, &plan->batch, MOST_LANES);
    }
    pb_index offset = plan->stores.items[0].offset;
    if (pb_runs_along(indices, offset, &conv->across.place)) {
        tiling.run_lanes = pb_axes_lanes(indices, &conv->across.place, run);
    } else {
        tiling.channel_lanes =
            tiling.group_lanes * pb_axes_lanes(indices, &plan->columns, PB_GPU_RUN);
    }
    return tiling;
}

static bool fits(pb_index_pool *indices, const pb_plan *plan, const pb_convolution *conv,
                 const planar_tiling *tiling) {
    int64_t sums = tiling->run * tiling->group_lanes * pb_axes_most(indices, &plan->columns);
    int64_t taps = pb_axes_most(indices, &conv->across.tap);
    int64_t pixels =
        pb_smaller(span_chunks(indices, conv, tiling) * tiling->line_lanes, tiling->run * taps);
    return sums + pixels * tiling->group_lanes * tiling->plane_lanes <= HELD_VALUES &&
           sums * taps * tiling->plane_lanes <= MOST_PRODUCTS &&
           span_chunks(indices, conv, tiling) <= MOST_PRODUCTS;
}

bool pb_gpu_propose_planar(pb_candidates *list, const pb_plan *given) {
    static const pb_method method = {"planar", PB_WITH_SETTINGS(planar_tiling), .emit = emit};
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    const pb_plan *plan = given->has_gates ? NULL : pb_as_narrow_contraction(schedule, given);
    if (!plan) {
        return false;
    }
    pb_convolution conv = pb_convolution_of(schedule, plan, true);
    bool is_small = pb_axes_most(indices, &plan->inner) <= SMALL_WINDOW;
    bool is_stencil = given != plan && is_small && !conv.is_planar;
    bool slides =
        conv.across.tap.extents.rank > 0 || (given == plan && conv.down.tap.extents.rank > 0);
    if (!slides || (is_stencil && conv.across.stride == 1)) {
        return false;
    }

    /* Reductions and tiles can share a sum among threads, but tiles are mostly empty. */
    bool may_idle = given == plan && pb_axes_most(indices, &plan->inner) <= SHORT_SUM;
    int64_t busy = (int64_t)pb_gpu_of(schedule)->processors * BUSY_THREADS;
    int64_t shortest = is_stencil ? LONGEST_RUN : 1; /* a strided one gains only from long runs */
    for (int64_t run = LONGEST_RUN; run >= shortest; run /= 2) {
        planar_tiling tiling = tiling_of_run(schedule, plan, &conv, run);
        pb_tuple workers = workers_of(indices, plan, &conv, &tiling);
        bool is_busy = pb_index_typical(indices, pb_shape_size(indices, &workers)) >= busy;
        bool scatters = is_small && conv.is_planar && run > MOST_STORES * tiling.run_lanes;
        if (fits(indices, plan, &conv, &tiling) && !scatters &&
            (is_busy || (run == 1 && may_idle))) {
            return pb_offer(list, &method, plan, &tiling, 0);
        }
    }
    return false;
}
