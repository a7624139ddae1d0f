/* The contract skeleton: for each of a batch, left[ROWS, DEPTH] times right[DEPTH, COLUMNS].
 *
 * The result is cut into register tiles (tile.h), and a task is a rectangle of them. It walks the
 * depth in blocks. A block of the right operand, as wide as the task, stays in the second-level
 * cache while each row of tiles passes over it; the few rows of the left operand that those tiles
 * share stay in the first. After the last block a tile goes through the `store` hook.
 *
 * The right operand is in panels, each one tile wide. A constant is packed so when compiling
 * (RIGHT_IS_PACKED), and since it usually comes from main memory, each block prefetches the next.
 * With one row of tiles, memory sets the pace, and is fastest read just STREAMING_LEAD bytes ahead.
 * Any other operand is packed here, a block at a time. For many rows, panels that are STORED as
 * f16 are widened so too.
 *
 * The depth is SEGMENTS runs of RUN elements. Where those runs are contiguous in memory
 * (LEFT_IS_IN_PLACE), as the channels under each tap of a convolution are, the left operand is read
 * through a pointer for each row and segment, and padding is a pointer to zeros. Otherwise there is
 * one segment, and rows are copied through their hook.
 *
 * microkernel.c multiplies the tiles, or with USES_MATRIX_UNIT matrix_tile.h does. */
#include "cpu/kernels/microkernel.h"
#if USES_MATRIX_UNIT
#include "cpu/kernels/matrix_tile.h"
#endif

#define DEPTH (SEGMENTS * RUN)
#define PANELS ceiling_quotient(COLUMNS, TILE_COLUMNS)
#define ROW_TILES ceiling_quotient(ROWS, TILE_ROWS)

/* A block is either several whole runs, or a piece of one. */
#define BLOCK_DEPTH (BLOCK_SEGMENTS * BLOCK_LENGTH)
#define PIECES larger(ceiling_quotient(RUN, BLOCK_LENGTH), 1)
#define BLOCKS (larger(ceiling_quotient(SEGMENTS, BLOCK_SEGMENTS), 1) * PIECES)

#if LEFT_IS_IN_PLACE && BLOCK_SEGMENTS == 1 && !USES_MATRIX_UNIT
#define FINDING_UNROLL TILE_ROWS
#else
#define FINDING_UNROLL 1
#endif

typedef struct task {
    index_t batch;
    index_t first_tile, end_tile;
    index_t first_panel, end_panel;
} task;

typedef struct block {
    index_t first_segment, segments;
    index_t start, length; /* within each run */
} block;

typedef struct memory {
    tile sums[KEPT_TILES]; /* one, or all of a task's if they must last from block to block */
#if USES_MATRIX_UNIT
    lined_rows lined;
#endif
    PANEL right[COPIED_PANELS][BLOCK_DEPTH][TILE_COLUMNS];
    SUM left[LEFT_IS_IN_PLACE ? 0 : TILE_ROWS][BLOCK_LENGTH + WIDTH];
    const SUM *starts[BLOCK_SEGMENTS][TILE_ROWS];
} memory;
_Static_assert(sizeof(memory) <= SCRATCH_BYTES, "the generator reserves enough");

/* Neighbouring tasks go to one thread, so the order decides what is dealt out among the threads. */
HOOK task task_at(const arguments *a, index_t number) {
    index_t down = residue(quotient(number, DOWN_STRIDE), ROW_TASKS);
    index_t across = residue(quotient(number, ACROSS_STRIDE), COLUMN_TASKS);
    return (task){
        .batch = residue(quotient(number, BATCH_STRIDE), BATCH),
        .first_tile = share_start(ROW_TILES, ROW_TASKS, down),
        .end_tile = share_start(ROW_TILES, ROW_TASKS, down + 1),
        .first_panel = share_start(PANELS, COLUMN_TASKS, across),
        .end_panel = share_start(PANELS, COLUMN_TASKS, across + 1),
    };
}

HOOK block block_at(const arguments *a, index_t number) {
    index_t first_segment = quotient(number, PIECES) * BLOCK_SEGMENTS;
    index_t start = residue(number, PIECES) * BLOCK_LENGTH;
    return (block){
        .first_segment = first_segment,
        .segments = smaller(BLOCK_SEGMENTS, SEGMENTS - first_segment),
        .start = start,
        .length = smaller(BLOCK_LENGTH, RUN - start),
    };
}

/* The last tiles are one row short, so that the rows come out even and no work is wasted. Only when
 * even that is too many does the last tile repeat a row. */
HOOK index_t first_row_of(const arguments *a, index_t row_tile) {
    index_t full_tiles = larger(ROWS - ROW_TILES * (TILE_ROWS - 1), 0);
    return row_tile * (TILE_ROWS - 1) + smaller(row_tile, full_tiles);
}

/* ---- The right operand ---- */

#if RIGHT_IS_PACKED

HOOK index_t packed_offset(const arguments *a, task job, block part, index_t panel) {
    index_t matrix = right_matrix(a, job.batch);
    index_t depth = part.first_segment * RUN + part.start;
    return ((matrix * PANELS + job.first_panel + panel) * DEPTH + depth) * TILE_COLUMNS;
}

#endif

HOOK const PANEL *panel_of(const arguments *a, const memory *room, task job, block part,
                           index_t panel) {
#if COPIED_PANELS > 0
    return room->right[panel][0];
#else
    return a->right + packed_offset(a, job, part, panel);
#endif
}

#if COPIED_PANELS == 0

HOOK void pack_right(const arguments *a, memory *room, task job, block part) {
}

#elif RIGHT_IS_PACKED

HOOK void pack_right(const arguments *a, memory *room, task job, block part) {
    for (index_t panel = 0; panel < job.end_panel - job.first_panel; panel++) {
        const STORED *from = a->right + packed_offset(a, job, part, panel);
        for (index_t i = 0; i < part.segments * part.length * TILE_COLUMNS; i += WIDTH) {
            STORE_VECTOR(PANEL, room->right[panel][0] + i,
                         WIDEN_STORED(LOAD_VECTOR(STORED, from + i)));
        }
    }
}

#else

HOOK void pack_step(const arguments *a, PANEL *to, index_t batch, index_t depth, index_t panel) {
    const index_t whole_chunks = COLUMNS / WIDTH;
    UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
        index_t chunk = panel * TILE_VECTORS + vector;
        sum_vector values = {0};
        if (COLUMNS % TILE_COLUMNS == 0 || chunk < whole_chunks) {
            values = right_whole(a, batch, depth, chunk);
        }
        STORE_VECTOR(PANEL, to + vector * WIDTH, values);
    }
    if (COLUMNS % WIDTH != 0 && panel == PANELS - 1) {
        STORE_VECTOR(PANEL, to + whole_chunks % TILE_VECTORS * WIDTH,
                     right_tail(a, batch, depth, whole_chunks));
    }
}

/* Codes lie panel by panel, and finding a panel's is most of the work of a step, so that is done
 * once. Any other operand is likely to lie row by row. */
HOOK void pack_right(const arguments *a, memory *room, task job, block part) {
    const index_t first_depth = part.first_segment * RUN + part.start;
    const index_t steps = part.segments * part.length;
    const index_t panels = job.end_panel - job.first_panel;
    for (index_t outer = 0; outer < (RIGHT_HAS_CODES ? panels : steps); outer++) {
        for (index_t inner = 0; inner < (RIGHT_HAS_CODES ? steps : panels); inner++) {
            index_t panel = RIGHT_HAS_CODES ? outer : inner;
            index_t step = RIGHT_HAS_CODES ? inner : outer;
            pack_step(a, room->right[panel][step], job.batch, first_depth + step,
                      job.first_panel + panel);
        }
    }
}

#endif

/* ---- The left operand ---- */

#if LEFT_IS_IN_PLACE

HOOK void find_row(const arguments *a, memory *room, index_t batch, block part, index_t row,
                   int place) {
    static const SUM zeros[BLOCK_LENGTH];
    for (index_t i = 0; i < part.segments; i++) {
        index_t segment = part.first_segment + i;
        room->starts[i][place] = left_exists(a, batch, row, segment)
                                     ? a->left + left_offset(a, batch, row, segment) + part.start
                                     : zeros;
    }
}

#else

HOOK void find_row(const arguments *a, memory *room, index_t batch, block part, index_t row,
                   int place) {
    SUM *copy = room->left[place];
    index_t first_chunk = part.start / WIDTH;
    index_t whole_chunks = part.length / WIDTH;
    for (index_t i = 0; i < whole_chunks; i++) {
        STORE_VECTOR(SUM, copy + i * WIDTH, left_whole(a, batch, row, first_chunk + i));
    }
    if (RUN % WIDTH != 0 && part.length % WIDTH != 0) {
        STORE_VECTOR(SUM, copy + whole_chunks * WIDTH, left_tail(a, batch, row, RUN / WIDTH));
    }
    room->starts[0][place] = copy;
}

#endif

/* ---- Tiles ---- */

#if USES_MATRIX_UNIT

/* A function of its own, so that the hooks' values do not compete with it for registers. */
OUT_OF_LINE void multiply_tile(const arguments *a, tile *kept, index_t rows, index_t block_number,
                               const memory *room, const PANEL *panel, const char *upcoming,
                               index_t stride) {
    block part = block_at(a, BLOCKS == 1 ? 0 : block_number);
    multiply_in_unit(kept, BLOCKS == 1 || block_number == 0, &room->lined, panel,
                     part.segments * part.length, prefetcher_for(panel, upcoming, stride));
}

#else

HIDDEN void MICROKERNEL(MICROKERNEL_PARAMETERS);

HOOK void multiply_tile(const arguments *a, tile *kept, index_t rows, index_t block_number,
                        const memory *room, const PANEL *panel, const char *upcoming,
                        index_t stride) {
    block part = block_at(a, block_number);
    tile_start start = block_number == 0 ? FROM_ZERO
                       : DEPTH > LONG_DEPTH ? APART_FROM_KEPT
                                            : FROM_KEPT;
    MICROKERNEL(kept, rows, start,
                &(tile_operands){room->starts, panel, part.segments, part.length}, upcoming,
                stride);
}

#endif

/* STREAMS(X) lists X(name, is_written) for tensors that `store` will touch. They are often in
 * another core's cache, and can come from there while the tile is multiplied. */
#define PREFETCH_STREAM(name, is_written)                                                          \
    UNROLLED for (index_t byte = 0; byte < TILE_COLUMNS * sizeof *a->name; byte += CACHE_LINE) {   \
        __builtin_prefetch((const char *)&a->name[name(a, batch, row, panel * TILE_COLUMNS)] +     \
                               byte + CACHE_LINE / 2,                                              \
                           is_written);                                                            \
    }

HOOK void prefetch_streams(const arguments *a, index_t batch, index_t first_row, index_t rows,
                           index_t panel) {
    for (index_t row = first_row; row < first_row + rows; row++) {
        STREAMS(PREFETCH_STREAM)
    }
}

HOOK void store_row(const arguments *a, const sum_vector *sums, index_t batch, index_t row,
                    index_t panel) {
    const index_t whole_chunks = COLUMNS / WIDTH;
    const index_t first_chunk = panel * TILE_VECTORS;
    UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
        if (COLUMNS % TILE_COLUMNS == 0 || first_chunk + vector < whole_chunks) {
            store_whole(a, batch, row, first_chunk + vector, sums[vector]);
        }
    }
    if (COLUMNS % WIDTH != 0 && panel == PANELS - 1) {
        store_tail(a, batch, row, whole_chunks, sums[whole_chunks % TILE_VECTORS]);
    }
}

/* `upcoming` is the first panel of the block that comes next. Each tile prefetches its share of the
 * matching panel there. */
HOOK void run_block(const arguments *a, memory *room, task job, index_t number,
                    const PANEL *upcoming) {
    block part = block_at(a, number);
    index_t row_tiles = job.end_tile - job.first_tile;
    index_t panels = job.end_panel - job.first_panel;
    index_t stride = ceiling_quotient(UNROLLED_STEPS * TILE_COLUMNS * sizeof(PANEL), row_tiles);
    pack_right(a, room, job, part);

    for (index_t down = 0; down < row_tiles; down++) {
        index_t first_row = first_row_of(a, job.first_tile + down);
        index_t rows = smaller(first_row_of(a, job.first_tile + down + 1), ROWS) - first_row;
        UNROLL(FINDING_UNROLL) for (int place = 0; place < TILE_ROWS; place++) {
            find_row(a, room, job.batch, part, first_row + smaller(place, rows - 1), place);
        }
#if USES_MATRIX_UNIT
        line_up(&room->lined, room->starts, part.segments, part.length);
#endif
        const char *share = (const char *)upcoming + down * (BLOCK_DEPTH / UNROLLED_STEPS) * stride;
        for (index_t panel = 0; panel < panels; panel++) {
            tile *sums = &room->sums[KEPT_TILES == 1 ? 0 : down * panels + panel];
            if (number == BLOCKS - 1) {
                prefetch_streams(a, job.batch, first_row, rows, job.first_panel + panel);
            }
            const char *next = share + panel * DEPTH * TILE_COLUMNS * sizeof(PANEL);
            multiply_tile(a, sums, rows, number, room, panel_of(a, room, job, part, panel), next,
                          stride);
            for (index_t row = 0; number == BLOCKS - 1 && row < rows; row++) {
                store_row(a, sums->at[row], job.batch, first_row + row, job.first_panel + panel);
            }
        }
    }
}

KERNEL_FUNCTION {
#if USES_MATRIX_UNIT
    const unit_setting theirs = claim_unit();
#endif
    for (index_t number = first_task; number < end_task; number++) {
        task job = task_at(a, number);
        task next_job = task_at(a, smaller(number + 1, TASKS - 1));
        for (index_t i = 0; i < BLOCKS; i++) {
            bool is_last = i == BLOCKS - 1;
            block next_part = block_at(a, is_last ? 0 : i + 1);
            run_block(a, scratch, job, i,
                      panel_of(a, scratch, is_last ? next_job : job, next_part, 0));
        }
    }
#if USES_MATRIX_UNIT
    set_unit(&theirs);
#endif
}
