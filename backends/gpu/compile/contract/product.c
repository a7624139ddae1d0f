/* A product's blocks: what they take of a processor, and how they finish. */
#include "gpu/compile/contract/product.h"

#include "base/integer.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"

enum {
    BAND_TILES = 8,         /* about the square root of the blocks that run at once */
    LAUNCHES_IN_A_COPY = 3, /* its first loads and its last stores overlap with nothing */
    MOST_HELD_ITERATIONS = 4,
    HELD_REGISTERS = 64,   /* that the hook's loads may take */
    ROOMY_REGISTERS = 128, /* a compiler is never held to fewer, since a hook may need them */
};

/* ---- Choosing ---- */

bool pb_gpu_is_transposed(pb_index_pool *indices, const pb_plan *plan) {
    pb_index offset = plan->stores.items[0].offset;
    int64_t down = pb_axes_last_stride(indices, offset, &plan->rows);
    int64_t across = pb_axes_last_stride(indices, offset, &plan->columns);
    return !plan->has_gates && !pb_runs_along(indices, offset, &plan->columns) &&
           (pb_runs_along(indices, offset, &plan->rows) || (down > 0 && down < across));
}

double pb_gpu_copying_cycles(const pb_gpu *gpu, double bytes) {
    return LAUNCHES_IN_A_COPY * pb_gpu_launch_cycles(gpu) + 2 * bytes / gpu->memory_rate;
}

static int64_t halved_to_fit(int64_t rows, int64_t most) {
    while (rows > 1 && rows / 2 >= most) {
        rows /= 2;
    }
    return rows;
}

int64_t pb_gpu_kept_rows(pb_index_pool *indices, const pb_gpu_matrix *left, int64_t rows) {
    return rows > PB_GPU_FRAGMENT || !left->along_sum
               ? rows
               : halved_to_fit(rows, pb_axes_most(indices, left->of.free));
}

/* There are other variants only if they can share the weights. */
int64_t pb_gpu_fewest_kept_rows(pb_schedule *schedule, const pb_plan *plan) {
    const int64_t rows_of_a_variant = 2; /* that is tuned for one */
    pb_index_pool *indices = schedule->indices;
    const pb_operand *right = &plan->operands[1];
    bool has_variants = plan->batch.extents.rank == 0 &&
                        pb_gpu_loads_only_weights(schedule, right->term) &&
                        (right->constant == PB_NONE || pb_gpu_packs_for_all(schedule, plan, 1));
    int64_t most = pb_axes_most(indices, &plan->rows);
    bool is_single = has_variants && pb_axes_typical(indices, &plan->rows) <= 1;
    return halved_to_fit(PB_GPU_FRAGMENT, is_single ? pb_smaller(most, rows_of_a_variant) : most);
}

/* A thread computes one cell of four gates at a time. */
int64_t pb_gpu_gated_lanes(pb_index_pool *indices, const pb_axes *columns, int64_t most) {
    pb_axes units = pb_axes_slice(columns, 0, columns->extents.rank - 1);
    int64_t gates = pb_axes_lanes(indices, columns, PB_MOST_GATES);
    return gates == PB_MOST_GATES
               ? gates
               : gates * pb_axes_lanes(indices, &units, pb_larger(most / gates, 1));
}

int64_t pb_gpu_part_bytes(const pb_gpu *gpu, const pb_gpu_tiling *tiling, pb_type sum) {
    return tiling->slices * tiling->kept_rows * (tiling->columns + gpu->part_margin) *
           (int64_t)pb_type_size(sum);
}

int64_t pb_gpu_resident_blocks(const pb_gpu *gpu, const pb_gpu_tiling *tiling) {
    if (tiling->shared_bytes > gpu->block_shared_bytes ||
        tiling->registers > PB_GPU_THREAD_REGISTERS) {
        return 0;
    }
    int64_t by_memory =
        gpu->processor_shared_bytes / (tiling->shared_bytes + gpu->reserved_shared_bytes);
    int64_t by_registers =
        gpu->processor_registers /
        (pb_round_up(tiling->registers, PB_GPU_REGISTER_GRANULE) * tiling->threads);
    return pb_smaller(pb_smaller(by_memory, by_registers),
                      gpu->processor_threads / tiling->threads);
}

static bool is_in_cluster(const pb_gpu *gpu, const pb_gpu_tiling *tiling) {
    return tiling->splits > 1 && tiling->splits <= gpu->largest_cluster;
}

/* Tiles are taken in bands, for the cache's sake, where a row of them is long. */
static int64_t choose_band(pb_schedule *schedule, const pb_plan *plan, pb_gpu_result result,
                           const pb_gpu_tiling *tiling) {
    pb_index_pool *indices = schedule->indices;
    int64_t across = pb_ceiling_divide(pb_axes_typical(indices, result.columns), tiling->columns);
    int64_t down = pb_ceiling_divide(pb_axes_typical(indices, result.rows), tiling->rows);
    bool is_wide = across > BAND_TILES && pb_axes_typical(indices, &plan->batch) * down * across >
                                              pb_gpu_of(schedule)->processors;
    return is_wide ? BAND_TILES : 1;
}

void pb_gpu_choose_finish(pb_schedule *schedule, const pb_plan *plan, pb_gpu_result result,
                          pb_gpu_tiling *tiling) {
    const pb_gpu *gpu = pb_gpu_of(schedule);

    /* Chunks are no wider than leaves one for every thread. */
    int64_t threads = tiling->threads * (is_in_cluster(gpu, tiling) ? tiling->splits : 1);
    int64_t elements = tiling->kept_rows * tiling->columns;
    int64_t lanes = plan->has_gates ? PB_GPU_RUN : pb_gpu_lanes(schedule, plan, result.columns);
    while (lanes > 1 && elements / (lanes / 2) <= threads) {
        lanes /= 2;
    }
    if (plan->has_gates) {
        lanes = pb_gpu_gated_lanes(schedule->indices, result.columns, lanes);
    }
    int64_t iterations = pb_ceiling_divide(elements / lanes, threads);
    int64_t registers_each =
        (int64_t)(pb_gpu_load_registers(schedule, pb_gpu_store_loads(schedule, plan->stores)) *
                  (double)pb_larger(lanes, 2));
    int64_t held = pb_smaller(iterations, MOST_HELD_ITERATIONS);
    while (held > 1 && held * registers_each > HELD_REGISTERS) {
        held /= 2;
    }
    pb_gpu_tiling fetching = *tiling;
    fetching.registers += iterations * registers_each;
    tiling->finish_lanes = lanes;
    tiling->held_iterations = held;
    tiling->fetches_ahead = held == iterations && pb_gpu_resident_blocks(gpu, &fetching) >= 2;

    /* The compiler may take all the registers that this many blocks leave it. */
    pb_gpu_tiling roomy = tiling->fetches_ahead ? fetching : *tiling;
    roomy.registers = pb_larger(roomy.registers, ROOMY_REGISTERS);
    tiling->resident_blocks = pb_gpu_resident_blocks(gpu, &roomy);
    tiling->band_tiles = choose_band(schedule, plan, result, tiling);
}

/* ---- Emitting ---- */

/* A chunk is some units' gates, and the hook takes each gate's sums apart. */
static void take_gates(pb_kernel *kernel, pb_hook *hook, const pb_axes *columns, int64_t lanes) {
    int64_t gates = pb_axes_lanes(kernel->indices, columns, PB_MOST_GATES);
    pb_axes units = pb_axes_slice(columns, 0, columns->extents.rank - 1);
    pb_hook_chunks(kernel, hook, &units, lanes / gates);
    for (int32_t gate = 0; gate < PB_MOST_GATES; gate++) {
        pb_hook_take(kernel, hook, pb_term_given(kernel->terms, kernel->plan->accumulator, gate),
                     true);
    }
    pb_kernel_constant(kernel, "GATES", gates);
}

void pb_gpu_write_epilogue(pb_kernel *kernel, pb_gpu_result result, int64_t lanes) {
    const pb_plan *plan = kernel->plan;
    pb_hook hook = {.name = "store_chunk", .stores = plan->stores};
    pb_hook_axes(kernel, &hook, &plan->batch);
    pb_hook_axes(kernel, &hook, result.rows);
    if (plan->has_gates) {
        take_gates(kernel, &hook, result.columns, lanes);
    } else {
        pb_hook_chunks(kernel, &hook, result.columns, lanes);
        pb_hook_take(kernel, &hook, pb_term_given(kernel->terms, plan->accumulator, result.number),
                     true);
    }
    if (plan->kind == PB_PLAN_ATTENTION) {
        pb_hook_take_row_statistics(kernel, &hook);
    }
    pb_gpu_fetch(kernel, "FINISH_LOADS", &hook, pb_gpu_store_loads(kernel->schedule, plan->stores));
    pb_kernel_hook(kernel, &hook);

    pb_kernel_size(kernel, "COLUMN_CHUNKS", pb_axes_tiles(kernel->indices, result.columns, lanes));
    pb_kernel_constant(kernel, "FINISH_LANES", lanes);
}

/* Where blocks that share a sum, and no cluster, leave their partial sums. */
static void write_partial_sums(pb_kernel *kernel, const pb_gpu_tiling *tiling, pb_index tiles) {
    pb_type sum = kernel->plan->accumulator;
    int64_t block_size =
        pb_gpu_part_bytes(pb_gpu_of(kernel->schedule), tiling, sum) / (int64_t)pb_type_size(sum);
    pb_index size = pb_index_times(kernel->indices, tiles, tiling->splits * block_size);
    pb_kernel_pointer(kernel, "parts", pb_storage_temporary(kernel->schedule, sum, size),
                      PB_READS | PB_WRITES);
    pb_kernel_counters(kernel, "arrivals", pb_index_at(kernel->indices, tiles)->high);
    pb_kernel_reach(kernel, size);
}

static void define_tiling(pb_kernel *kernel, const pb_gpu_tiling *tiling) {
    const char *sum = pb_type_name(kernel->plan->accumulator);
    pb_kernel_define(kernel, "SUM", "%s", sum);
    pb_kernel_define(kernel, "ADD", "add_%s", sum);
    pb_kernel_constant(kernel, "TILE_ROWS", tiling->rows);
    pb_kernel_constant(kernel, "TILE_COLUMNS", tiling->columns);
    pb_kernel_constant(kernel, "TILE_DEPTH", tiling->depth);
    pb_kernel_constant(kernel, "KEPT_ROWS", tiling->kept_rows);
    pb_kernel_constant(kernel, "PART_MARGIN", pb_gpu_of(kernel->schedule)->part_margin);
    pb_kernel_constant(kernel, "SLICES", tiling->slices);
    pb_kernel_constant(kernel, "SPLITS", tiling->splits);
    pb_kernel_constant(kernel, "IN_CLUSTER", is_in_cluster(pb_gpu_of(kernel->schedule), tiling));
    pb_kernel_constant(kernel, "STAGES", tiling->stages);
    pb_kernel_constant(kernel, "AHEAD", tiling->ahead);
}

void pb_gpu_finish_product(pb_kernel *kernel, const char *skeleton, const pb_gpu_tiling *tiling,
                           pb_gpu_result result) {
    pb_index_pool *indices = kernel->indices;
    define_tiling(kernel, tiling);
    pb_gpu_write_epilogue(kernel, result, tiling->finish_lanes);
    pb_kernel_constant(kernel, "HELD_ITERATIONS", tiling->held_iterations);
    pb_kernel_constant(kernel, "FETCHES_AHEAD", tiling->fetches_ahead);
    pb_kernel_constant(kernel, "RESIDENT_BLOCKS", tiling->resident_blocks);

    pb_index rows = pb_axes_size(indices, result.rows);
    pb_index row_tiles = pb_kernel_cover(kernel, rows, tiling->kept_rows);
    pb_index column_tiles =
        pb_kernel_cover(kernel, pb_axes_size(indices, result.columns), tiling->columns);
    pb_index tiles = pb_index_mul(indices, pb_axes_size(indices, &kernel->plan->batch),
                                  pb_index_mul(indices, row_tiles, column_tiles));
    pb_kernel_size(kernel, "ROWS", rows);
    pb_kernel_size(kernel, "ROW_TILES", row_tiles);
    pb_kernel_size(kernel, "COLUMN_TILES", column_tiles);
    pb_kernel_constant(kernel, "BAND_TILES", tiling->band_tiles);

    bool in_cluster = is_in_cluster(pb_gpu_of(kernel->schedule), tiling);
    if (tiling->splits > 1 && !in_cluster) {
        write_partial_sums(kernel, tiling, tiles);
    }
    pb_gpu_finish(
        kernel, skeleton, pb_index_times(indices, tiles, tiling->splits),
        (pb_gpu_block){tiling->threads, tiling->shared_bytes, in_cluster ? tiling->splits : 1});
}
