/* One row, or each of a few, times a large matrix right[DEPTH, COLUMNS] of floats. Memory sets the
 * pace, and one core reads it fastest in several long streams at once. So the columns are cut into
 * strips, and a task takes STREAMS strips that lie far apart. The next task goes on from each.
 *
 * With IS_PACKED a strip is one of contract.c's panels, and the lanes run along its columns.
 * Otherwise each column lies along the depth, and a strip is WIDTH of them. */
#include "cpu/kernels/tile.h"

#define STREAMS TILE_ROWS /* a tile has the sums of each */
#define STRIPS ceiling_quotient(COLUMNS, TILE_COLUMNS)
#define COLUMN_TASKS ceiling_quotient(STRIPS, STREAMS)
#define DEPTH_CHUNKS ((DEPTH + WIDTH - 1) / WIDTH)

#define LEAD 512 /* bytes. Further ahead, prefetches compete with the processor's own */

#define EACH_STREAM UNROLLED for (int stream = 0; stream < STREAMS; stream++)
#define EACH_VECTOR UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++)

typedef floats left_row[DEPTH_CHUNKS];
_Static_assert(TASK_ROWS * sizeof(left_row) <= SCRATCH_BYTES, "the generator reserves enough");

/* Past the last strip, that one is repeated. */
HOOK index_t strip_of(index_t task, int stream) {
    return smaller(stream * COLUMN_TASKS + task, STRIPS - 1);
}

/* Past the outer caches, memory is read a little faster, but the next run finds nothing there. */
HOOK void prefetch(const PANEL *from, int elements) {
    UNROLLED for (int byte = 0; byte < elements * (int)sizeof(PANEL); byte += CACHE_LINE) {
        __builtin_prefetch((const char *)from + LEAD + byte, 0, MAY_STAY_CACHED ? 3 : 0);
    }
}

#if IS_PACKED

HOOK void multiply(const arguments *a, tile *results, const floats *left, index_t task) {
    tile sums = {0};
    const PANEL *panels[STREAMS];
    EACH_STREAM {
        panels[stream] = a->right + strip_of(task, stream) * DEPTH * TILE_COLUMNS;
    }
    UNROLL(1) for (index_t first = 0; first < DEPTH; first += UNROLLED_STEPS) {
        EACH_STREAM {
            prefetch(panels[stream] + first * TILE_COLUMNS, UNROLLED_STEPS * TILE_COLUMNS);
        }
        UNROLLED for (int i = 0; i < UNROLLED_STEPS; i++) {
            if (DEPTH % UNROLLED_STEPS != 0 && first + i == DEPTH) {
                break;
            }
            const floats factor = splat(((const f32 *)left)[first + i]);
            EACH_STREAM EACH_VECTOR {
                floats weights =
                    load_columns(panels[stream] + (first + i) * TILE_COLUMNS, vector, false);
                sums.at[stream][vector] = accumulate(sums.at[stream][vector], factor, weights);
            }
        }
    }
    EACH_STREAM EACH_VECTOR {
        results->at[stream][vector] = sums.at[stream][vector];
    }
}

#else

#define CHAINS 4

/* The lanes of each result add up to a column's dot product. */
HOOK void multiply_columns(const arguments *a, floats results[STREAMS][WIDTH], int place,
                           const floats *left, index_t task) {
    floats sums[STREAMS][CHAINS] = {0};
    const PANEL *columns[STREAMS];
    EACH_STREAM {
        index_t column = smaller(strip_of(task, stream) * WIDTH + place, COLUMNS - 1);
        columns[stream] = a->right + right_offset(a, column);
    }
    UNROLL(1) for (index_t first = 0; first < DEPTH_CHUNKS; first += CHAINS) {
        EACH_STREAM {
            prefetch(columns[stream] + first * WIDTH, CHAINS * WIDTH);
        }
        UNROLLED for (int chain = 0; chain < CHAINS; chain++) {
            if (DEPTH_CHUNKS % CHAINS != 0 && first + chain == DEPTH_CHUNKS) {
                break;
            }
            EACH_STREAM {
                floats weights = load_columns(columns[stream] + first * WIDTH, chain, false);
                sums[stream][chain] = accumulate(sums[stream][chain], left[first + chain], weights);
            }
        }
    }
    EACH_STREAM {
        results[stream][place] = sums[stream][0];
        UNROLLED for (int chain = 1; chain < CHAINS; chain++) {
            results[stream][place] += sums[stream][chain];
        }
    }
}

HOOK void multiply(const arguments *a, tile *results, const floats *left, index_t task) {
    _Static_assert(DEPTH % WIDTH == 0, "a column is whole vectors");
    floats squares[STREAMS][WIDTH];
    UNROLL(1) for (int place = 0; place < WIDTH; place++) {
        multiply_columns(a, squares, place, left, task);
    }
    UNROLL(1) for (int stream = 0; stream < STREAMS; stream++) {
        results->at[stream][0] = sum_of_each(squares[stream]);
    }
}

#endif

HOOK void copy_row(const arguments *a, floats *copy, index_t row) {
    for (index_t chunk = 0; chunk < DEPTH / WIDTH; chunk++) {
        copy[chunk] = left_whole(a, row, chunk);
    }
    if (DEPTH % WIDTH != 0) {
        copy[DEPTH / WIDTH] = left_tail(a, row, DEPTH / WIDTH);
    }
}

/* A repeated strip is not stored again, since a store may update its tensor in place. */
HOOK void store_strips(const arguments *a, const tile *results, index_t row, index_t task) {
    UNROLL(1) for (int stream = 0; stream < STREAMS; stream++) {
        UNROLL(1) for (int vector = 0; vector < TILE_VECTORS; vector++) {
            index_t chunk = (stream * COLUMN_TASKS + task) * TILE_VECTORS + vector;
            if (chunk < COLUMNS / WIDTH) {
                store_whole(a, row, chunk, results->at[stream][vector]);
            } else if (COLUMNS % WIDTH != 0 && chunk == COLUMNS / WIDTH) {
                store_tail(a, row, chunk, results->at[stream][vector]);
            }
        }
    }
}

/* All rows but a task's first find its strips in the cache. */
KERNEL_FUNCTION {
    left_row *left = scratch;
    for (index_t number = first_task; number < end_task; number++) {
        const index_t task = residue(number, COLUMN_TASKS);
        const index_t first_row = quotient(number, COLUMN_TASKS) * TASK_ROWS;
        for (index_t i = 0; i < smaller(TASK_ROWS, ROWS - first_row); i++) {
            if (number == first_task || task == 0) {
                copy_row(a, left[i], first_row + i);
            }
            tile results;
            multiply(a, &results, left[i], task);
            store_strips(a, &results, first_row + i, task);
        }
    }
}
