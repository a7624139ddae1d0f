/* First the register tile that multiplies fastest, counting the lanes that a shape leaves idle.
 * Then the grid of tasks, by trying them all: small tasks share well among threads, but fetch or
 * pack each operand more often. The number of threads is unknown until the program runs, so a grid
 * is judged on several. */
#include "cpu/compile/tiling.h"

#include <math.h>

#include "base/error.h"
#include "base/integer.h"

enum {
    MOST_TILE_ROWS = 8, /* each needs a general register for its pointer */
    MOST_TILE_VECTORS = 8,
    MANY_ROWS = 840, /* a multiple of every tile's */
    MULTIPLY_ADDS_PER_CYCLE = 2,
    MULTIPLY_ADD_LATENCY = 4,
    LOADS_PER_CYCLE = 2,

    TILE_CYCLES = 30, /* to enter a tile and to put away its sums */

    RESUMING_CYCLES = 150, /* for each later block: the left rows' streams start again */
    TASK_CYCLES = 1000,
    SHARING_CYCLES = 6000, /* to wake other threads and wait for the last */
    MOST_TASKS_EACH_WAY = 128,

    /* Deep enough to make up for resuming, and no more than a tile's scratch rows can hold. */
    SHALLOWEST_BLOCK = 128,
    DEEPEST_BLOCK = 4096,
    BLOCK_ALIGNMENT = 16, /* whole vectors, and whole turns of the inner loop */

    /* The second cache holds the block in use and the one being prefetched, and sums, left rows and
     * results pass through it. */
    BLOCKS_IN_CACHE = 3,

    /* The matrix unit's tile, as in kernels/matrix_tile.h. Its rows should fit the first cache. */
    UNIT_TILE_ROWS = 32,
    UNIT_TILE_VECTORS = 2,
    UNIT_DEEPEST_BLOCK = 288,
    UNIT_STEP_CYCLES = 6, /* for each word of depth: panels come from the second cache */
    UNIT_FEWEST_ROWS = 4,
};

/* For each word that is lined up for the matrix unit. */
static const double lining_cycles = 0.15;

/* Loads never overlap the arithmetic quite perfectly. */
static const double exposed_loading = 0.2;

/* For each element in a band of rows that two cores divide, and so pass between their caches. */
static const double shared_element_cycles = 0.25;

/* Threads never run at quite the same speed, so at the end some wait for about this many tasks. */
static const double drift_tasks = 1.5;

static const struct {
    double threads, weight;
} likely_threads[] = {{2, 0.7}, {4, 0.15}, {8, 0.1}, {16, 0.05}};

bool pb_cpu_deals_rows(const pb_cpu_product *product) {
    double depth = (double)product->segments * (double)product->run;
    return (double)product->rows * (double)(product->run + product->columns) >
           depth * (double)product->columns;
}

/* For one step through the depth. */
static double step_cycles(int64_t rows, int64_t vectors) {
    double multiplying = (double)(rows * vectors) / MULTIPLY_ADDS_PER_CYCLE;
    double loading = (double)(rows + vectors) / LOADS_PER_CYCLE;
    return fmax(fmax(multiplying, loading), MULTIPLY_ADD_LATENCY) + exposed_loading * loading;
}

/* The tallest tile of this width that fits the registers and divides the rows evenly. */
static pb_cpu_tiling tile_of_width(const pb_cpu_product *product, int64_t registers,
                                   int64_t vectors) {
    int64_t tiles =
        pb_ceiling_divide(product->rows, pb_smaller(registers / vectors - 1, MOST_TILE_ROWS));
    int64_t rows = pb_ceiling_divide(product->rows, tiles);
    int64_t short_tiles = tiles * rows - product->rows;
    int64_t panels = pb_ceiling_divide(product->columns, vectors * product->width);
    double steps = (double)(tiles - short_tiles) * step_cycles(rows, vectors) +
                   (double)short_tiles * step_cycles(rows - 1, vectors);
    double depth = (double)product->segments * (double)product->run;
    return (pb_cpu_tiling){.tile_rows = rows,
                           .tile_vectors = vectors,
                           .cycles = (double)product->batch * (double)panels * steps * depth};
}

static pb_cpu_tiling tile_in_unit(const pb_cpu_product *product) {
    int64_t tiles = pb_ceiling_divide(product->rows, UNIT_TILE_ROWS);
    int64_t panels =
        pb_ceiling_divide(product->columns, UNIT_TILE_VECTORS * (int64_t)product->width);
    double depth = (double)product->segments * (double)product->run;
    return (pb_cpu_tiling){.tile_rows = pb_ceiling_divide(product->rows, tiles),
                           .tile_vectors = UNIT_TILE_VECTORS,
                           .uses_matrix_unit = true,
                           .cycles = (double)product->batch * (double)(tiles * panels) * depth *
                                     UNIT_STEP_CYCLES};
}

/* Weights are packed to the tile's width, so theirs is the best one for many rows, whatever the
 * rows are. Entry points, and the kernels for a range of sizes, then share one copy. */
pb_cpu_tiling pb_cpu_choose_tile(const pb_cpu_machine *machine, const pb_cpu_product *product) {
    int64_t registers_each = pb_ceiling_divide(product->width * product->sum_bytes,
                                               machine->width * (int64_t)sizeof(float));
    int64_t registers =
        machine->registers / registers_each - (machine->has_fma && !product->needs_spare ? 1 : 2);
    if (product->suits_matrix_unit) {
        return product->rows >= UNIT_FEWEST_ROWS
                   ? tile_in_unit(product)
                   : tile_of_width(product, registers, UNIT_TILE_VECTORS);
    }
    pb_cpu_product judged = *product;
    judged.rows = product->is_packed ? MANY_ROWS : product->rows;

    pb_cpu_tiling ranked[MOST_TILE_VECTORS] = {0};
    int32_t count = 0;
    for (int64_t vectors = 1; vectors <= pb_smaller(MOST_TILE_VECTORS, registers / 2); vectors++) {
        pb_cpu_tiling tile = tile_of_width(&judged, registers, vectors);
        int32_t place = count++;
        for (; place > 0 && tile.cycles < ranked[place - 1].cycles; place--) {
            ranked[place] = ranked[place - 1];
        }
        ranked[place] = tile;
    }
    return tile_of_width(
        product, registers,
        pb_larger(ranked[product->rank < count ? product->rank : 0].tile_vectors, 1));
}

/* Cuts the depth into even blocks that fit the cache. Returns their number, or 0 if none fits. */
static int64_t choose_blocks(const pb_cpu_machine *machine, const pb_cpu_product *product,
                             pb_cpu_tiling *tiling) {
    int64_t columns = tiling->task_panels * tiling->tile_vectors * product->width;
    int64_t budget = machine->cache_bytes / BLOCKS_IN_CACHE;
    int64_t deepest = pb_smaller(budget / (columns * product->panel_bytes),
                                 tiling->uses_matrix_unit ? UNIT_DEEPEST_BLOCK : DEEPEST_BLOCK);
    if (deepest < pb_smaller(product->segments * product->run, SHALLOWEST_BLOCK)) {
        return 0;
    }
    int64_t pieces = pb_ceiling_divide(product->run, deepest);
    int64_t groups = pb_ceiling_divide(product->segments, pb_larger(deepest / product->run, 1));
    tiling->block_segments = pb_ceiling_divide(product->segments, groups);
    tiling->block_length =
        pieces == 1 ? product->run
                    : pb_round_up(pb_ceiling_divide(product->run, pieces), BLOCK_ALIGNMENT);
    int64_t kept_bytes = tiling->task_tiles * tiling->tile_rows * columns * product->sum_bytes;
    return groups * pieces == 1 || kept_bytes <= machine->cache_bytes / 2 ? groups * pieces : 0;
}

/* `unevenness` is how much longer the largest task is than the mean. */
static double shared_cycles(double cycles, double tasks, double unevenness) {
    double mean = cycles / tasks;
    double total = 0;
    for (int32_t i = 0; i < PB_COUNT(likely_threads); i++) {
        double threads = likely_threads[i].threads;
        double longest =
            mean * (ceil(tasks / threads) + unevenness / 2 + (tasks > 1 ? drift_tasks : 0));
        total += likely_threads[i].weight * threads * (longest + (tasks > 1 ? SHARING_CYCLES : 0));
    }
    return total;
}

static pb_cpu_tiling try_grid(const pb_cpu_machine *machine, const pb_cpu_product *product,
                              pb_cpu_tiling tiling, int64_t row_tasks, int64_t column_tasks) {
    int64_t tiles = pb_ceiling_divide(product->rows, tiling.tile_rows);
    int64_t panels = pb_ceiling_divide(product->columns, tiling.tile_vectors * product->width);
    tiling.row_tasks = row_tasks;
    tiling.column_tasks = column_tasks;
    tiling.task_tiles = pb_ceiling_divide(tiles, row_tasks);
    tiling.task_panels = pb_ceiling_divide(panels, column_tasks);
    int64_t blocks = choose_blocks(machine, product, &tiling);
    if (blocks == 0) {
        tiling.cycles = INFINITY;
        return tiling;
    }

    double batch = (double)product->batch;
    double rows = (double)product->rows;
    double columns = (double)product->columns;
    double depth = (double)product->segments * (double)product->run;
    double grid = (double)row_tasks * (double)column_tasks;
    double all_tiles = (double)tiles * (double)panels;
    double left_cycles = product->left_cycles + (tiling.uses_matrix_unit ? lining_cycles : 0);
    double fetching = depth * (rows * left_cycles * (double)column_tasks +
                               columns * product->right_cycles * (double)row_tasks);
    double rest = all_tiles * (TILE_CYCLES + (double)(blocks - 1) * RESUMING_CYCLES) +
                  rows * columns * product->store_cycles + grid * TASK_CYCLES;
    if (pb_cpu_deals_rows(product) && row_tasks % 2 != 0) {
        rest += rows / (double)row_tasks * (columns + (double)product->run) * shared_element_cycles;
    }
    double largest = (double)(tiling.task_tiles * tiling.task_panels) * grid / all_tiles;
    tiling.cycles =
        shared_cycles(tiling.cycles + batch * (fetching + rest), batch * grid, largest - 1);
    return tiling;
}

/* Counts of tasks for `items`: all the small ones, then doubling, up to one for each item. */
static int64_t next_count(int64_t count, int64_t items) {
    int64_t next = count < MOST_TASKS_EACH_WAY ? count + 1 : 2 * count;
    return count < items ? pb_smaller(next, items) : 0;
}

pb_cpu_tiling pb_cpu_choose_tiling(const pb_cpu_machine *machine, const pb_cpu_product *product) {
    pb_cpu_tiling tile = pb_cpu_choose_tile(machine, product);
    int64_t tiles = pb_ceiling_divide(product->rows, tile.tile_rows);
    int64_t panels = pb_ceiling_divide(product->columns, tile.tile_vectors * product->width);
    pb_cpu_tiling best = {.cycles = INFINITY};
    for (int64_t down = 1; down > 0; down = next_count(down, tiles)) {
        for (int64_t across = 1; across > 0; across = next_count(across, panels)) {
            pb_cpu_tiling tiling = try_grid(machine, product, tile, down, across);
            best = tiling.cycles < best.cycles ? tiling : best;
        }
    }
    return best;
}
