/* A convolution with few outputs in a group, whose lanes run along a line of pixels.
 *
 * A task takes one group of one image: a band of its lines, and a strip of their chunks. It first
 * copies the pixels under those into a block, border included. The block has PLANES, one for each
 * channel and for each tap that slides along neither of its axes. Every other tap is then a load at
 * a constant offset.
 *
 * A register tile (tile.h) has TILE_ROWS outputs of TILE_VECTORS chunks, which may be of different
 * lines. The task copies its group's few weights too, in the order in which tiles read them. */
#include "cpu/kernels/tile.h"

#define CHUNKS ceiling_quotient(LINE_LENGTH, WIDTH)
#define BANDS ceiling_quotient(LINES, BAND_LINES)
#define STRIPS ceiling_quotient(CHUNKS, STRIP_CHUNKS)
#define OUTPUT_TILES ((OUTPUTS + TILE_ROWS - 1) / TILE_ROWS)

typedef SUM plane[BLOCK_LINES][BLOCK_CHUNKS * WIDTH];

typedef struct memory {
    plane block[PLANES];
    SUM weights[OUTPUT_TILES][PLANES][TAPS_DOWN][TAPS_ACROSS][TILE_ROWS];
} memory;
_Static_assert(sizeof(memory) <= SCRATCH_BYTES, "the generator reserves enough");

typedef struct task {
    index_t batch, image;
    index_t first_line, lines;
    index_t first_chunk, chunks;
} task;

/* In the order in which the source lies. */
HOOK task task_at(const arguments *a, index_t number) {
    index_t places = IMAGES * BANDS * STRIPS;
    index_t place = SOURCE_IS_PLANAR ? residue(number, places) : quotient(number, BATCH);
    index_t first_chunk = residue(place, STRIPS) * STRIP_CHUNKS;
    index_t first_line = residue(quotient(place, STRIPS), BANDS) * BAND_LINES;
    return (task){
        .batch = SOURCE_IS_PLANAR ? quotient(number, places) : residue(number, BATCH),
        .image = quotient(place, STRIPS * BANDS),
        .first_line = first_line,
        .lines = smaller(BAND_LINES, LINES - first_line),
        .first_chunk = first_chunk,
        .chunks = smaller(STRIP_CHUNKS, CHUNKS - first_chunk),
    };
}

HOOK void copy_chunk(const arguments *a, plane *block, task job, index_t number, index_t line,
                     index_t chunk) {
    bool is_tail = SOURCE_LENGTH % WIDTH != 0 && job.first_chunk + chunk == SOURCE_LENGTH / WIDTH;
    STORE_VECTOR(SUM, &block[number][line][chunk * WIDTH],
                 ON_CHUNK(source, is_tail, a, job.batch, job.image, number,
                          job.first_line * LINE_STEP + line, job.first_chunk + chunk));
}

OUT_OF_LINE void copy_block(const arguments *a, plane *block, task job) {
    index_t lines = BLOCK_LINES - (BAND_LINES - job.lines) * LINE_STEP;
    index_t chunks =
        smaller(BLOCK_CHUNKS, ceiling_quotient(SOURCE_LENGTH, WIDTH) - job.first_chunk);
    for (index_t outer = 0; outer < (SOURCE_IS_PLANAR ? PLANES : 1); outer++) {
        for (index_t line = 0; line < lines; line++) {
            for (index_t chunk = 0; chunk < chunks; chunk++) {
                for (index_t inner = 0; inner < (SOURCE_IS_PLANAR ? 1 : PLANES); inner++) {
                    copy_chunk(a, block, job, outer + inner, line, chunk);
                }
            }
            /* Spare lanes read on, and would be slow if they met a subnormal number. */
            for (index_t inner = 0;
                 chunks < BLOCK_CHUNKS && inner < (SOURCE_IS_PLANAR ? 1 : PLANES); inner++) {
                STORE_VECTOR(SUM, &block[outer + inner][line][chunks * WIDTH], (sum_vector){0});
            }
        }
    }
}

/* The last tile of outputs is filled up with the last output. */
OUT_OF_LINE void copy_weights(const arguments *a, memory *room, index_t batch) {
    for (index_t output = 0; output < OUTPUT_TILES * TILE_ROWS; output++) {
        for (index_t number = 0; number < PLANES; number++) {
            for (index_t down = 0; down < TAPS_DOWN; down++) {
                for (index_t across = 0; across < TAPS_ACROSS; across++) {
                    room->weights[output / TILE_ROWS][number][down][across][output % TILE_ROWS] =
                        weight(a, batch, smaller(output, OUTPUTS - 1), number, down, across);
                }
            }
        }
    }
}

/* A function of its own, so that the hooks' values do not compete with the tile for registers. */
OUT_OF_LINE void multiply_tile(tile *result, const SUM *const *corners, const SUM *weights) {
    tile sums;
    EACH_SUM(TILE_ROWS) {
        sums.at[row][vector] = (sum_vector){0};
    }
    UNROLL(1) for (index_t number = 0; number < PLANES; number++) {
        UNROLL(1) for (index_t down = 0; down < TAPS_DOWN; down++) {
            index_t start = (number * BLOCK_LINES + down * DILATION_DOWN) * BLOCK_CHUNKS * WIDTH;
            UNROLL(UNROLLED_TAPS) for (index_t across = 0; across < TAPS_ACROSS; across++) {
                sum_vector pixels[TILE_VECTORS];
                UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
                    pixels[vector] =
                        LOAD_VECTOR(SUM, corners[vector] + start + across * DILATION_ACROSS);
                }
                EACH_SUM(TILE_ROWS) {
                    sums.at[row][vector] =
                        add_product(sums.at[row][vector], SPLAT(SUM, weights[row]), pixels[vector]);
                }
                weights += TILE_ROWS;
            }
        }
    }
    EACH_SUM(TILE_ROWS) {
        result->at[row][vector] = sums.at[row][vector];
    }
}

/* A chunk of a task. */
typedef struct place {
    index_t line, chunk;
} place;

HOOK void store_chunk(const arguments *a, task job, place at, const tile *sums, int vector) {
    index_t chunk = job.first_chunk + at.chunk;
    bool is_tail = LINE_LENGTH % WIDTH != 0 && chunk == LINE_LENGTH / WIDTH;
    for (index_t output = 0; output < OUTPUTS; output++) {
        ON_CHUNK(store, is_tail, a, job.batch, job.image, output, job.first_line + at.line, chunk,
                 sums[output / TILE_ROWS].at[output % TILE_ROWS][vector]);
    }
}

/* The last tile of a task may be filled up with its first chunk. */
HOOK void run_task(const arguments *a, memory *room, task job) {
    copy_block(a, room->block, job);
    for (place next = {0, 0}; next.line < job.lines;) {
        place places[TILE_VECTORS];
        const SUM *corners[TILE_VECTORS];
        UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
            place at = next.line < job.lines ? next : (place){0, 0};
            corners[vector] = &room->block[0][at.line * LINE_STEP][at.chunk * WIDTH];
            places[vector] = next;
            next = next.chunk + 1 < job.chunks ? (place){next.line, next.chunk + 1}
                                               : (place){next.line + 1, 0};
        }
        tile sums[OUTPUT_TILES];
        for (index_t i = 0; i < OUTPUT_TILES; i++) {
            multiply_tile(&sums[i], corners, (const SUM *)room->weights[i]);
        }
        UNROLL(1)
        for (int vector = 0; vector < TILE_VECTORS && places[vector].line < job.lines; vector++) {
            store_chunk(a, job, places[vector], sums, vector);
        }
    }
}

KERNEL_FUNCTION {
    index_t copied_batch = -1;
    for (index_t number = first_task; number < end_task; number++) {
        task job = task_at(a, number);
        if (job.batch != copied_batch) {
            copied_batch = job.batch;
            copy_weights(a, scratch, job.batch);
        }
        run_task(a, scratch, job);
    }
}
