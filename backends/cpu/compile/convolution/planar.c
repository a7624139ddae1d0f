/* The method of kernels/planar.c, for convolutions whose groups have too few outputs to fill the
 * lanes of a tile, or to pay for finding each tap's pixel. */
#include "base/integer.h"
#include "codegen/convolution.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    MOST_TILE_VECTORS = 8, /* each needs a general register for its pointer */
    MOST_UNROLLED_TAPS = 7,
    LONGEST_STRIP = 16,  /* chunks in a line; then the halo is a small part of it */
    TASK_CHUNKS = 64,    /* few enough for a block of a few planes to stay in the first cache */
    BLOCKS_IN_CACHE = 2, /* the source and the results pass through it too */
};

PB_SETTINGS(planar_tiling, tile_rows, tile_vectors, band_lines, strip_chunks);

static int64_t block_chunks(pb_index_pool *indices, const pb_convolution *conv,
                            const planar_tiling *tiling, int64_t width) {
    return pb_ceiling_divide(
        pb_window_reach_of(indices, &conv->across, tiling->strip_chunks * width), width);
}

static int64_t block_bytes(pb_index_pool *indices, const pb_convolution *conv,
                           const planar_tiling *tiling, int64_t width) {
    return pb_axes_most(indices, &conv->planes) *
           pb_window_reach_of(indices, &conv->down, tiling->band_lines) *
           block_chunks(indices, conv, tiling, width) * width * (int64_t)sizeof(float);
}

/* ---- Emitting ---- */

static void write_hooks(pb_kernel *kernel, const pb_convolution *conv) {
    const pb_plan *plan = kernel->plan;
    pb_hook image = {0};
    pb_hook_axes(kernel, &image, &plan->batch);

    pb_hook weight = image;
    weight.name = "weight";
    weight.result = pb_term_cast(kernel->terms, plan->operands[1].term, PB_F32);
    pb_hook_axes(kernel, &weight, &plan->columns);
    pb_hook_axes(kernel, &weight, &conv->planes);
    pb_hook_axes(kernel, &weight, &conv->down.tap);
    pb_hook_axes(kernel, &weight, &conv->across.tap);
    pb_kernel_hook(kernel, &weight);

    pb_hook_axes(kernel, &image, &conv->images);

    pb_hook source = image;
    source.name = "source";
    source.result = pb_term_cast(kernel->terms, conv->source, PB_F32);
    pb_hook_axes(kernel, &source, &conv->planes);
    pb_hook_axes(kernel, &source, &conv->down.source);
    pb_cpu_lane_hook(kernel, source, &conv->across.source, PB_NO_TERM);

    pb_hook store = image;
    store.name = "store";
    store.stores = plan->stores;
    pb_hook_axes(kernel, &store, &plan->columns);
    pb_hook_axes(kernel, &store, &conv->down.place);
    pb_hook_take(kernel, &store, pb_term_given(kernel->terms, PB_F32, 0), true);
    pb_cpu_lane_hook(kernel, store, &conv->across.place, PB_NO_TERM);
}

static void define_sizes(pb_kernel *kernel, const pb_convolution *conv) {
    pb_index_pool *indices = kernel->indices;
    int64_t taps_across = pb_axes_most(indices, &conv->across.tap);
    pb_define_convolution(kernel, conv);
    pb_kernel_size(kernel, "BATCH", pb_axes_size(indices, &kernel->plan->batch));
    pb_kernel_size(kernel, "IMAGES", pb_axes_size(indices, &conv->images));
    pb_kernel_size(kernel, "LINES", pb_axes_size(indices, &conv->down.place));
    pb_kernel_size(kernel, "LINE_LENGTH", pb_axes_size(indices, &conv->across.place));
    pb_kernel_size(kernel, "SOURCE_LENGTH", pb_axes_size(indices, &conv->across.source));
    pb_kernel_constant(kernel, "UNROLLED_TAPS", pb_smaller(taps_across, MOST_UNROLLED_TAPS));
    pb_kernel_constant(kernel, "SOURCE_IS_PLANAR", conv->is_planar);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const planar_tiling *tiling = settings;
    pb_index_pool *indices = kernel->indices;
    int64_t width = pb_cpu_machine_of(kernel->schedule->target)->width;
    pb_convolution conv = pb_convolution_of(kernel->schedule, kernel->plan, false);
    pb_cpu_begin(kernel, width);
    pb_cpu_define_tile(kernel, tiling->tile_rows, tiling->tile_vectors, PB_F32, PB_F32, 0);
    define_sizes(kernel, &conv);
    pb_kernel_constant(kernel, "BAND_LINES", tiling->band_lines);
    pb_kernel_constant(kernel, "STRIP_CHUNKS", tiling->strip_chunks);
    pb_kernel_constant(kernel, "BLOCK_LINES",
                       pb_window_reach_of(indices, &conv.down, tiling->band_lines));
    pb_kernel_constant(kernel, "BLOCK_CHUNKS", block_chunks(indices, &conv, tiling, width));
    write_hooks(kernel, &conv);

    pb_tuple grid = {4,
                     {pb_axes_size(indices, &conv.images),
                      pb_axes_tiles(indices, &conv.down.place, tiling->band_lines),
                      pb_axes_tiles(indices, &conv.across.place, tiling->strip_chunks * width),
                      pb_axes_size(indices, &kernel->plan->batch)}};
    int64_t weights = pb_axes_most(indices, &kernel->plan->inner) *
                      pb_round_up(pb_axes_most(indices, &kernel->plan->columns), tiling->tile_rows);
    int64_t bytes = block_bytes(indices, &conv, tiling, width) + weights * (int64_t)sizeof(float);
    pb_cpu_finish(kernel, "cpu/kernels/planar.c", pb_shape_size(indices, &grid),
                  pb_round_up(bytes, PB_CPU_CACHE_LINE));
}

/* ---- Choosing ---- */

/* Whether it is a convolution whose lines fill half of the lanes. */
static bool suits(pb_schedule *schedule, const pb_convolution *conv) {
    pb_index_pool *indices = schedule->indices;
    return conv->down.tap.extents.rank + conv->across.tap.extents.rank > 0 &&
           2 * pb_axes_typical(indices, &conv->across.place) >=
               pb_cpu_machine_of(schedule->target)->width;
}

bool pb_cpu_propose_planar(pb_candidates *list, const pb_plan *given) {
    static const pb_method method = {"planar", PB_WITH_SETTINGS(planar_tiling), .emit = emit};
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    const pb_cpu_machine *machine = pb_cpu_machine_of(schedule->target);
    const pb_plan *plan = pb_as_narrow_contraction(schedule, given);
    if (!plan) {
        return false;
    }

    /* A channels-last depthwise convolution fills its lanes with groups. */
    pb_convolution conv = pb_convolution_of(schedule, plan, false);
    if (!suits(schedule, &conv) || (given->kind == PB_PLAN_REDUCE && !conv.is_planar)) {
        return false;
    }

    /* Besides the sums, registers hold a vector of each chunk, a weight, and perhaps a product. */
    int64_t registers = machine->registers - (machine->has_fma ? 1 : 2);
    planar_tiling tiling = {
        pb_even_part(pb_axes_most(indices, &plan->columns), machine->registers / 4)};
    tiling.tile_vectors = pb_smaller(registers / (tiling.tile_rows + 1), MOST_TILE_VECTORS);

    int64_t lines = pb_axes_planned(indices, &conv.down.place);
    int64_t chunks =
        pb_ceiling_divide(pb_axes_planned(indices, &conv.across.place), machine->width);
    tiling.strip_chunks = pb_even_part(chunks, lines > 1 ? LONGEST_STRIP : TASK_CHUNKS);
    tiling.band_lines =
        pb_even_part(lines, TASK_CHUNKS / pb_smaller(tiling.strip_chunks, LONGEST_STRIP / 2));
    while (block_bytes(indices, &conv, &tiling, machine->width) >
           machine->cache_bytes / BLOCKS_IN_CACHE) {
        int64_t *longer =
            tiling.band_lines > tiling.strip_chunks ? &tiling.band_lines : &tiling.strip_chunks;
        if (*longer == 1) {
            return false;
        }
        *longer = pb_ceiling_divide(*longer, 2);
    }
    return pb_offer(list, &method, plan, &tiling, 0);
}
