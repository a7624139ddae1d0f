/* First the register tile that multiplies fastest, counting the lanes that a shape leaves idle.
 * Then the grid of tasks, by trying them all: small tasks share well among threads, but fetch or
 * pack each operand more often. The number of threads is unknown until the program runs, so a grid
 * is judged mostly on the machine's cores, and a little on other numbers. */
#include "cpu/compile/tiling.h"

#include <math.h>

#include "base/integer.h"

enum {
    PACKING_ROWS = 32,  /* make the packing of a right operand a small part of its product */
    MOST_TILE_ROWS = 8, /* each needs a general register for its pointer */
    MOST_TILE_VECTORS = 8,
    MANY_ROWS = 840, /* a multiple of every tile's */

    TILE_CYCLES = 30, /* to enter a tile and to put away its sums */

    RESUMING_CYCLES = 150, /* for each later block: the left rows' streams start again */
    TASK_CYCLES = 1000,
    SHARING_CYCLES = 2 * PB_CPU_LAUNCH_CYCLES, /* to wake other threads, and to wait for them */
    MOST_TASKS_EACH_WAY = 128,

    /* Deep enough to make up for resuming, and no more than a tile's scratch rows can hold. */
    SHALLOWEST_BLOCK = 128,
    DEEPEST_BLOCK = 4096,
    BLOCK_ALIGNMENT = 16, /* whole vectors, and whole iterations of the inner loop */

    /* The second cache holds the block in use and the one being prefetched, and sums, left rows and
     * results pass through it. */
    BLOCKS_IN_CACHE = 3,

    FEWEST_WIDENING_ROWS = 12, /* that repay a pass to widen the panels */

    SMALL_OPERAND_BYTES = 32768, /* read once, and then not worth prefetching */
    STREAMING_LEAD = 512, /* bytes. Further ahead, they compete with what the processor fetches */
    UNROLLED_STEPS = 4,   /* as in kernels/tile.h */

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

static const struct { double threads, weight; } other_threads[] = {{4, 0.15}, {8, 0.1}, {16, 0.05}};
static const double own_threads_weight = 0.7;

static const double widening_cycles = 0.5; /* for each element, mostly to wait for it */

/* Other kernels divide rows among the threads, so doing the same keeps the left operand and the
 * result in one core's cache; but then every core reads all of the right operand. */
static bool deals_rows(const pb_cpu_product *product) {
    double depth = (double)product->segments * (double)product->run;
    return (double)product->rows * (double)(product->run + product->columns) >
           depth * (double)product->columns;
}

/* For one step through the depth. */
static double step_cycles(int64_t rows, int64_t vectors) {
    double multiplying = (double)(rows * vectors) / PB_CPU_INSTRUCTIONS_PER_CYCLE;
    double loading = (double)(rows + vectors) / PB_CPU_INSTRUCTIONS_PER_CYCLE;
    return fmax(fmax(multiplying, loading), PB_CPU_MULTIPLY_ADD_LATENCY) +
           exposed_loading * loading;
}

/* The tallest tile of this width that fits the registers and divides the rows evenly. */
static pb_cpu_tile tile_of_width(const pb_cpu_product *product, int64_t registers,
                                 int64_t vectors) {
    int64_t tiles =
        pb_ceiling_divide(product->rows, pb_smaller(registers / vectors - 1, MOST_TILE_ROWS));
    int64_t rows = pb_ceiling_divide(product->rows, tiles);
    int64_t short_tiles = tiles * rows - product->rows;
    int64_t panels = pb_ceiling_divide(product->columns, vectors * product->width);
    double steps = (double)(tiles - short_tiles) * step_cycles(rows, vectors) +
                   (double)short_tiles * step_cycles(rows - 1, vectors);
    double depth = (double)product->segments * (double)product->run;
    return (pb_cpu_tile){.rows = rows,
                         .vectors = vectors,
                         .cycles = (double)product->batch * (double)panels * steps * depth};
}

static pb_cpu_tile tile_in_unit(const pb_cpu_product *product) {
    int64_t tiles = pb_ceiling_divide(product->rows, UNIT_TILE_ROWS);
    int64_t panels =
        pb_ceiling_divide(product->columns, UNIT_TILE_VECTORS * (int64_t)product->width);
    double depth = (double)product->segments * (double)product->run;
    return (pb_cpu_tile){.rows = pb_ceiling_divide(product->rows, tiles),
                         .vectors = UNIT_TILE_VECTORS,
                         .uses_matrix_unit = true,
                         .cycles = (double)product->batch * (double)(tiles * panels) * depth *
                                   UNIT_STEP_CYCLES};
}

/* Weights are packed to the tile's width, so theirs is the best one for many rows, whatever the
 * rows are. Entry points, and the kernels for a range of sizes, then share one copy. */
pb_cpu_tiles pb_cpu_list_tiles(pb_arena *arena, const pb_cpu_product *product) {
    int64_t registers_each = pb_ceiling_divide(product->width * product->sum_bytes,
                                               product->machine->width * (int64_t)sizeof(float));
    int64_t registers = product->machine->registers / registers_each -
                        (product->machine->has_fma && !product->needs_spare ? 1 : 2);
    pb_cpu_tiles tiles = {0};
    if (product->suits_matrix_unit) {
        PB_PUSH(arena, tiles,
                product->rows >= UNIT_FEWEST_ROWS
                    ? tile_in_unit(product)
                    : tile_of_width(product, registers, UNIT_TILE_VECTORS));
        tiles.items[0].cost = 1;
        return tiles;
    }
    pb_cpu_product judged = *product;
    judged.rows = product->is_packed ? MANY_ROWS : product->rows;
    int64_t unit = product->pairs_vectors ? 2 : 1;
    for (int64_t vectors = unit; vectors <= pb_smaller(MOST_TILE_VECTORS, registers / 2);
         vectors += unit) {
        pb_cpu_tile tile = tile_of_width(product, registers, vectors);
        tile.cost = tile_of_width(&judged, registers, vectors).cycles;
        PB_PUSH(arena, tiles, tile);
        for (int32_t i = tiles.count - 1; i > 0 && tile.cost < tiles.items[i - 1].cost; i--) {
            tiles.items[i] = tiles.items[i - 1];
            tiles.items[i - 1] = tile;
        }
    }
    for (int32_t i = tiles.count - 1; i >= 0; i--) {
        tiles.items[i].cost /= tiles.items[0].cost;
    }
    return tiles;
}

/* With one tile's rows, the right operand is read just once. */
static bool streams(const pb_cpu_product *product, const pb_cpu_tiling *tiling) {
    return product->rows <= tiling->tile_rows;
}

/* Cuts the depth into even blocks that fit the cache, which a stream of weights need not. Returns
 * their number, or 0 if none fits. */
static int64_t choose_blocks(const pb_cpu_product *product, pb_cpu_tiling *tiling) {
    int64_t columns = tiling->task_panels * tiling->tile_vectors * product->width;
    int64_t budget = product->is_packed && streams(product, tiling)
                         ? INT64_MAX
                         : product->machine->cache_bytes / BLOCKS_IN_CACHE;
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
    return groups * pieces == 1 || kept_bytes <= pb_cpu_most_kept_bytes(product->machine)
               ? groups * pieces
               : 0;
}

/* `unevenness` is how much longer the largest task is than the mean. */
static double cycles_on(double threads, double cycles, double tasks, double unevenness) {
    double longest =
        cycles / tasks * (ceil(tasks / threads) + unevenness / 2 + (tasks > 1 ? drift_tasks : 0));
    return threads * (longest + (tasks > 1 ? SHARING_CYCLES : 0));
}

static double shared_cycles(const pb_cpu_machine *machine, double cycles, double tasks,
                            double unevenness) {
    double total = own_threads_weight * cycles_on(machine->cores, cycles, tasks, unevenness);
    for (int32_t i = 0; i < PB_COUNT(other_threads); i++) {
        total += other_threads[i].weight *
                 cycles_on(other_threads[i].threads, cycles, tasks, unevenness);
    }
    return total;
}

/* Completes a tiling that has its tile and its grid of tasks, and returns its cycles. */
static double try_grid(const pb_cpu_product *product, pb_cpu_tile tile, pb_cpu_tiling *tiling) {
    int64_t tiles = pb_ceiling_divide(product->rows, tile.rows);
    int64_t panels = pb_ceiling_divide(product->columns, tile.vectors * product->width);
    int64_t row_tasks = tiling->row_tasks;
    int64_t column_tasks = tiling->column_tasks;
    tiling->task_tiles = pb_ceiling_divide(tiles, row_tasks);
    tiling->task_panels = pb_ceiling_divide(panels, column_tasks);
    int64_t blocks = choose_blocks(product, tiling);
    if (blocks == 0) {
        return INFINITY;
    }

    double batch = (double)product->batch;
    double rows = (double)product->rows;
    double columns = (double)product->columns;
    double depth = (double)product->segments * (double)product->run;
    double grid = (double)row_tasks * (double)column_tasks;
    double all_tiles = (double)tiles * (double)panels;
    double left_cycles = product->left_cycles + (tile.uses_matrix_unit ? lining_cycles : 0);
    double fetching = depth * (rows * left_cycles * (double)column_tasks +
                               columns * product->right_cycles * (double)row_tasks);
    double rest = all_tiles * (TILE_CYCLES + (double)(blocks - 1) * RESUMING_CYCLES) +
                  rows * columns * product->store_cycles + grid * TASK_CYCLES;
    if (tiling->deals_rows && row_tasks % 2 != 0) {
        rest += rows / (double)row_tasks * (columns + (double)product->run) * shared_element_cycles;
    }
    double largest = (double)(tiling->task_tiles * tiling->task_panels) * grid / all_tiles;
    return shared_cycles(product->machine, tile.cycles + batch * (fetching + rest), batch * grid,
                         largest - 1);
}

/* Counts of tasks for `items`: all the small ones, then doubling, up to one for each item. */
static int64_t next_count(int64_t count, int64_t items) {
    int64_t next = count < MOST_TASKS_EACH_WAY ? count + 1 : 2 * count;
    return count < items ? pb_smaller(next, items) : 0;
}

/* Unless it streams, a task fetches the next block of packed weights a little in each of its tiles.
 */
static void choose_prefetching(const pb_cpu_product *product, pb_cpu_tiling *tiling) {
    int64_t step_bytes = tiling->tile_vectors * product->width * product->panel_bytes;
    double right_bytes = (double)product->batch * (double)product->columns *
                         (double)(product->segments * product->run * product->panel_bytes);
    tiling->streaming_lead = streams(product, tiling) ? STREAMING_LEAD : 0;
    if (product->is_packed && right_bytes > SMALL_OPERAND_BYTES) {
        tiling->prefetch_lines =
            pb_ceiling_divide(UNROLLED_STEPS * step_bytes, tiling->task_tiles * PB_CPU_CACHE_LINE);
    }
}

/* Rows beyond a task's make another task, which packs the right operand all over again. So a tiling
 * for a few rows leaves room for more. */
static void make_room_for_rows(const pb_cpu_product *product, pb_cpu_tiling *tiling) {
    pb_cpu_tiling taller = *tiling;
    taller.task_tiles = pb_ceiling_divide(PACKING_ROWS, tiling->tile_rows);
    if (product->may_have_more_rows && !product->is_packed && tiling->row_tasks == 1 &&
        taller.task_tiles > tiling->task_tiles && choose_blocks(product, &taller) > 0) {
        *tiling = taller;
    }
}

static pb_cpu_tiling best_tiling(const pb_cpu_product *product, pb_cpu_tile tile, double *cycles) {
    int64_t tiles = pb_ceiling_divide(product->rows, tile.rows);
    int64_t panels = pb_ceiling_divide(product->columns, tile.vectors * product->width);
    pb_cpu_tiling t = {tile.vectors, tile.rows, tile.uses_matrix_unit, .task_tiles = 1,
                       .deals_rows = deals_rows(product)};
    pb_cpu_tiling best = t;
    *cycles = INFINITY;
    for (t.row_tasks = 1; t.row_tasks > 0; t.row_tasks = next_count(t.row_tasks, tiles)) {
        for (t.column_tasks = 1; t.column_tasks > 0;
             t.column_tasks = next_count(t.column_tasks, panels)) {
            double tried = try_grid(product, tile, &t);
            if (tried < *cycles) {
                best = t;
                *cycles = tried;
            }
        }
    }
    make_room_for_rows(product, &best);
    choose_prefetching(product, &best);
    return best;
}

/* Panels that are widened first are like an operand that is not packed yet. */
pb_cpu_tiling pb_cpu_choose_tiling(const pb_cpu_product *product, pb_cpu_tile tile,
                                   double *cycles) {
    bool widens = product->has_f16 && product->rows >= FEWEST_WIDENING_ROWS;
    pb_cpu_product seen = *product;
    if (widens) {
        seen.is_packed = false;
        seen.panel_bytes = product->sum_bytes;
        seen.right_cycles += widening_cycles;
    }
    pb_cpu_tiling best = best_tiling(&seen, tile, cycles);
    best.widens_panels = widens;
    return best;
}
