/* A product's blocks: what they take of a processor, and how they finish. */
#include "gpu/compile/product.h"

#include "base/integer.h"

enum {
    BAND_TILES = 8, /* about the square root of the blocks that run at once */
    MOST_HELD_TURNS = 4,
    HELD_REGISTERS = 64, /* that the hook's loads may take */
    THREAD_REGISTERS = 255,
    REGISTER_GRANULE = 8,
    ROOMY_REGISTERS = 128, /* a compiler is never held to fewer, since a hook may need them */
};

int32_t pb_gpu_kept_rows(pb_gpu_writer *writer, const pb_gpu_matrix *left, int32_t rows) {
    int64_t most = pb_index_at(writer->indices, pb_axes_size(writer->indices, left->free))->high;
    if (rows > PB_GPU_FRAGMENT || !left->along_sum) {
        return rows;
    }
    while (rows > 1 && rows / 2 >= most) {
        rows /= 2;
    }
    return rows;
}

int64_t pb_gpu_part_bytes(const pb_gpu *gpu, const pb_gpu_tiling *tiling, pb_type sum) {
    return (int64_t)tiling->slices * tiling->kept_rows * (tiling->columns + gpu->part_margin) *
           (int64_t)pb_type_size(sum);
}

int64_t pb_gpu_resident_blocks(const pb_gpu *gpu, const pb_gpu_tiling *tiling) {
    if (tiling->shared_bytes > gpu->block_shared_bytes || tiling->registers > THREAD_REGISTERS) {
        return 0;
    }
    int64_t by_memory =
        gpu->processor_shared_bytes / (tiling->shared_bytes + gpu->reserved_shared_bytes);
    int64_t by_registers = gpu->processor_registers /
                           (pb_round_up(tiling->registers, REGISTER_GRANULE) * tiling->threads);
    return pb_smaller(pb_smaller(by_memory, by_registers),
                      gpu->processor_threads / tiling->threads);
}

static bool is_in_cluster(const pb_gpu *gpu, const pb_gpu_tiling *tiling) {
    return tiling->splits > 1 && tiling->splits <= gpu->largest_cluster;
}

/* The compiler may take all the registers that this many blocks leave it. */
static void define_resident_blocks(pb_gpu_writer *writer, pb_gpu_tiling tiling) {
    tiling.registers = (int32_t)pb_larger(tiling.registers, ROOMY_REGISTERS);
    pb_kernel_constant(writer->kernel, "RESIDENT_BLOCKS",
                       pb_gpu_resident_blocks(writer->gpu, &tiling));
}

void pb_gpu_write_epilogue(pb_gpu_writer *writer, const pb_axes *rows, const pb_axes *columns,
                           int32_t lanes, int32_t number, pb_term_vector loads) {
    pb_index_pool *indices = writer->indices;
    pb_kernel *kernel = writer->kernel;
    const pb_plan *plan = writer->plan;
    pb_index chunks = pb_index_ceiling_div(indices, pb_axes_size(indices, columns), lanes);
    pb_index batch = pb_gpu_variable(writer, pb_axes_size(indices, &plan->batch));
    pb_index row = pb_gpu_variable(writer, pb_axes_size(indices, rows));
    pb_index chunk = pb_gpu_variable(writer, chunks);
    pb_hook hook = {.name = "store_chunk",
                    .parameters = {3, {batch, row, chunk}},
                    .lane = pb_gpu_fixed_variable(writer, lanes),
                    .stores = plan->stores};
    pb_hook_bind_flat(kernel, &hook, &plan->batch, batch);
    pb_hook_bind_flat(kernel, &hook, rows, row);
    pb_gpu_bind_chunk(writer, &hook, columns, chunk);
    PB_PUSH(writer->arena, hook.inputs,
            (pb_hook_input){pb_term_given(writer->terms, plan->accumulator, number), true});
    pb_gpu_fetch(writer, "FINISH_LOADS", &hook, loads);
    pb_kernel_hook(kernel, &hook);

    pb_kernel_size(kernel, "COLUMN_CHUNKS", chunks);
    pb_kernel_constant(kernel, "FINISH_LANES", lanes);
}

static void write_stores(pb_gpu_writer *writer, const pb_gpu_tiling *tiling, const pb_axes *rows,
                         const pb_axes *columns, int32_t number) {
    pb_kernel *kernel = writer->kernel;
    const pb_plan *plan = writer->plan;

    /* Chunks are no wider than leaves one for every thread. */
    int64_t finishers = is_in_cluster(writer->gpu, tiling) ? tiling->splits : 1;
    int64_t elements = (int64_t)tiling->kept_rows * tiling->columns;
    int32_t lanes = pb_gpu_lanes(writer, columns, pb_gpu_widest_lanes(writer, columns));
    while (lanes > 1 && elements / (lanes / 2) <= finishers * tiling->threads) {
        lanes /= 2;
    }
    int64_t turns = pb_ceiling_divide(elements / lanes, finishers * tiling->threads);

    pb_term_vector loads = pb_gpu_sure_loads(writer, (pb_term_vector){0}, plan->stores);
    int64_t turn_registers =
        (int64_t)(pb_gpu_load_registers(writer, loads) * (double)pb_larger(lanes, 2));
    int64_t held_turns = pb_smaller(turns, MOST_HELD_TURNS);
    while (held_turns > 1 && held_turns * turn_registers > HELD_REGISTERS) {
        held_turns /= 2;
    }
    pb_gpu_tiling fetching = *tiling;
    fetching.registers += (int32_t)(turns * turn_registers);
    bool fetches_ahead = held_turns == turns && pb_gpu_resident_blocks(writer->gpu, &fetching) >= 2;

    pb_gpu_write_epilogue(writer, rows, columns, lanes, number, loads);
    pb_kernel_constant(kernel, "HELD_TURNS", held_turns);
    pb_kernel_constant(kernel, "FETCHES_AHEAD", fetches_ahead);
    define_resident_blocks(writer, fetches_ahead ? fetching : *tiling);
}

/* Where blocks that share a sum, and no cluster, leave their parts. */
static void write_meeting_place(pb_gpu_writer *writer, const pb_gpu_tiling *tiling,
                                pb_index tiles) {
    pb_type sum = writer->plan->accumulator;
    int64_t block_size = pb_gpu_part_bytes(writer->gpu, tiling, sum) / (int64_t)pb_type_size(sum);
    pb_index size = pb_index_times(writer->indices, tiles, tiling->splits * block_size);
    pb_kernel_pointer(writer->kernel, "parts",
                      pb_storage_temporary(writer->emitter->schedule, sum, size),
                      PB_READS | PB_WRITES);
    pb_kernel_counters(writer->kernel, "arrivals", pb_index_at(writer->indices, tiles)->high);
    pb_kernel_reach(writer->kernel, size);
}

static void define_tiling(pb_gpu_writer *writer, const pb_gpu_tiling *tiling) {
    pb_kernel *kernel = writer->kernel;
    const char *sum = pb_type_name(writer->plan->accumulator);
    pb_kernel_define(kernel, "SUM", "%s", sum);
    pb_kernel_define(kernel, "ADD", "add_%s", sum);
    pb_kernel_constant(kernel, "TILE_ROWS", tiling->rows);
    pb_kernel_constant(kernel, "TILE_COLUMNS", tiling->columns);
    pb_kernel_constant(kernel, "TILE_DEPTH", tiling->depth);
    pb_kernel_constant(kernel, "KEPT_ROWS", tiling->kept_rows);
    pb_kernel_constant(kernel, "PART_MARGIN", writer->gpu->part_margin);
    pb_kernel_constant(kernel, "SLICES", tiling->slices);
    pb_kernel_constant(kernel, "SPLITS", tiling->splits);
    pb_kernel_constant(kernel, "IN_CLUSTER", is_in_cluster(writer->gpu, tiling));
    pb_kernel_constant(kernel, "STAGES", tiling->stages);
    pb_kernel_constant(kernel, "AHEAD", tiling->ahead);
}

void pb_gpu_finish_product(pb_gpu_writer *writer, const char *skeleton, const pb_gpu_tiling *tiling,
                           const pb_axes *rows, const pb_axes *columns, int32_t number) {
    pb_index_pool *indices = writer->indices;
    pb_kernel *kernel = writer->kernel;
    define_tiling(writer, tiling);
    write_stores(writer, tiling, rows, columns, number);

    pb_index row_tiles = pb_gpu_cover(writer, pb_axes_size(indices, rows), tiling->rows);
    pb_index column_tiles = pb_gpu_cover(writer, pb_axes_size(indices, columns), tiling->columns);
    pb_index tiles = pb_index_mul(indices, pb_axes_size(indices, &writer->plan->batch),
                                  pb_index_mul(indices, row_tiles, column_tiles));
    bool is_wide = pb_index_typical(indices, column_tiles) > BAND_TILES &&
                   pb_index_typical(indices, tiles) > writer->gpu->processors;
    pb_kernel_size(kernel, "ROWS", pb_axes_size(indices, rows));
    pb_kernel_size(kernel, "ROW_TILES", row_tiles);
    pb_kernel_size(kernel, "COLUMN_TILES", column_tiles);
    pb_kernel_constant(kernel, "BAND_TILES", is_wide ? BAND_TILES : 1);

    bool in_cluster = is_in_cluster(writer->gpu, tiling);
    if (tiling->splits > 1 && !in_cluster) {
        write_meeting_place(writer, tiling, tiles);
    }
    pb_gpu_finish(writer, skeleton, pb_index_times(indices, tiles, tiling->splits),
                  (pb_kernel_traits){.threads = tiling->threads,
                                     .cluster = in_cluster ? tiling->splits : 0,
                                     .scratch_bytes = tiling->shared_bytes});
}
