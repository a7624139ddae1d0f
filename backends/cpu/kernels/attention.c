/* The attention skeleton: softmax(queries x keys) x values, without ever storing all the scores.
 *
 * A task is up to TASK_TILES rows of register tiles (tile.h) of one head's queries. It takes the
 * keys in blocks, which it packs, keys transposed. For each row of tiles it then makes the block's
 * scores, turns them into weights, and adds the weighted values to the results. Weights are
 * relative to the greatest score so far, so whenever that grows the results are scaled down.
 *
 * Packing does not pay for a few queries, as in a decoder's step. Their keys and values are
 * multiplied as they are loaded, by GROUP_ROWS queries at once, which divides ROWS. */
#include "cpu/kernels/tile.h"

#define TASK_ROWS (TASK_TILES * TILE_ROWS)
#define BLOCK_KEYS (BLOCK_PANELS * TILE_COLUMNS)
#define DEPTH_CHUNKS ((DEPTH + WIDTH - 1) / WIDTH)
#define VALUE_CHUNKS ((COLUMNS + WIDTH - 1) / WIDTH)
#define VALUE_PANELS ((COLUMNS + TILE_COLUMNS - 1) / TILE_COLUMNS)

#define HAS_FEW_QUERIES (ROWS <= smaller(FEW_QUERIES, TILE_ROWS))

#define KEY_CHUNK(batch, place, chunk)                                                             \
    ON_CHUNK(key, (chunk) == DEPTH / WIDTH, a, batch, place, chunk SUBSCRIPTS(key))
#define VALUE_CHUNK(batch, place, chunk)                                                           \
    ON_CHUNK(value, (chunk) == COLUMNS / WIDTH, a, batch, place, chunk SUBSCRIPTS(value))

typedef struct memory {
    floats queries[TASK_ROWS][DEPTH_CHUNKS];
    floats keys[BLOCK_PANELS][DEPTH_CHUNKS * WIDTH][TILE_VECTORS];
    floats values[VALUE_PANELS][BLOCK_KEYS][TILE_VECTORS];
    floats scores[TILE_ROWS][BLOCK_PANELS * TILE_VECTORS];
    tile results[TASK_TILES][VALUE_PANELS];
    floats totals[TASK_ROWS]; /* of the weights, in parts that are still to be added up */
    f32 greatest[TASK_ROWS];
} memory;
_Static_assert(sizeof(memory) <= SCRATCH_BYTES, "the generator reserves enough");

/* Some queries against some keys. */
typedef struct patch {
    index_t batch;
    index_t first_row, rows;
    index_t first_key, keys;
} patch;

/* Adds left[TILE_ROWS, length] x panel to *sums, or with `starts_afresh` stores it there. */
HOOK void multiply(tile *sums, bool starts_afresh, const floats *left, index_t left_stride,
                   const floats *panel, index_t length) {
    const f32 *starts[TILE_ROWS];
    UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
        starts[row] = (const f32 *)(left + row * left_stride);
    }
    tile running;
    EACH_SUM(TILE_ROWS) {
        running.at[row][vector] = starts_afresh ? splat(0) : sums->at[row][vector];
    }
    multiply_run(&running, TILE_ROWS, starts, (const f32 *)panel, length, &(prefetcher){0});
    EACH_SUM(TILE_ROWS) {
        sums->at[row][vector] = running.at[row][vector];
    }
}

/* ---- Packing ---- */

/* Rows that only fill the last tile repeat the last query. */
HOOK void start_task(const arguments *a, memory *room, patch job) {
    for (index_t i = 0; i < ceiling_quotient(job.rows, TILE_ROWS) * TILE_ROWS; i++) {
        index_t row = job.first_row + smaller(i, job.rows - 1);
        for (index_t chunk = 0; chunk < DEPTH_CHUNKS; chunk++) {
            room->queries[i][chunk] =
                ON_CHUNK(query, chunk == DEPTH / WIDTH, a, job.batch, row, chunk);
        }
        for (index_t panel = 0; panel < VALUE_PANELS; panel++) {
            UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
                room->results[i / TILE_ROWS][panel].at[i % TILE_ROWS][vector] = splat(0);
            }
        }
        room->totals[i] = splat(0);
        room->greatest[i] = -INFINITY_F32;
    }
}

HOOK void pack_keys(const arguments *a, memory *room, patch block) {
    for (index_t group = 0; group < ceiling_quotient(block.keys, TILE_COLUMNS) * TILE_VECTORS;
         group++) {
        for (index_t chunk = 0; chunk < DEPTH_CHUNKS; chunk++) {
            floats square[WIDTH];
            UNROLL(4) for (int i = 0; i < WIDTH; i++) {
                index_t place = block.first_key + smaller(group * WIDTH + i, block.keys - 1);
                FIND_SUBSCRIPTS(key, a, block.batch, place)
                square[i] = KEY_CHUNK(block.batch, place, chunk);
            }
            transpose(square);
            EACH_LANE (WIDTH) {
                room->keys[group / TILE_VECTORS][chunk * WIDTH + lane][group % TILE_VECTORS] =
                    square[lane];
            }
        }
    }
}

HOOK void pack_values(const arguments *a, memory *room, patch block) {
    for (index_t i = 0; i < block.keys; i++) {
        FIND_SUBSCRIPTS(value, a, block.batch, block.first_key + i)
        UNROLL(8) for (index_t chunk = 0; chunk < VALUE_PANELS * TILE_VECTORS; chunk++) {
            room->values[chunk / TILE_VECTORS][i][chunk % TILE_VECTORS] =
                chunk < VALUE_CHUNKS ? VALUE_CHUNK(block.batch, block.first_key + i, chunk)
                                     : splat(0);
        }
    }
}

/* ---- The two products, of packed keys and values ---- */

HOOK void multiply_packed_keys(memory *room, patch part, index_t down) {
    for (index_t panel = 0; panel < ceiling_quotient(part.keys, TILE_COLUMNS); panel++) {
        tile products;
        multiply(&products, true, room->queries[down * TILE_ROWS], DEPTH_CHUNKS,
                 room->keys[panel][0], DEPTH);
        EACH_SUM(TILE_ROWS) {
            room->scores[row][panel * TILE_VECTORS + vector] = products.at[row][vector];
        }
    }
}

HOOK void add_packed_values(memory *room, patch part, index_t down) {
    for (index_t panel = 0; panel < VALUE_PANELS; panel++) {
        multiply(&room->results[down][panel], false, room->scores[0], BLOCK_PANELS * TILE_VECTORS,
                 room->values[panel][0], part.keys);
    }
}

/* ---- The two products, for a few queries ---- */

#define EACH_QUERY UNROLLED for (int query = 0; query < GROUP_ROWS; query++)

/* The lanes of each result add up to a dot product. */
HOOK void multiply_key(const arguments *a, floats results[GROUP_ROWS][WIDTH], int lane,
                       const floats queries[][DEPTH_CHUNKS], index_t batch, index_t place) {
    FIND_SUBSCRIPTS(key, a, batch, place)
    floats sums[GROUP_ROWS] = {0};
    UNROLL(8) for (index_t chunk = 0; chunk < DEPTH / WIDTH; chunk++) {
        floats loaded = key_whole(a, batch, place, chunk SUBSCRIPTS(key));
        EACH_QUERY {
            sums[query] = accumulate(sums[query], queries[query][chunk], loaded);
        }
    }
    if (DEPTH % WIDTH != 0) {
        floats loaded = key_tail(a, batch, place, DEPTH / WIDTH SUBSCRIPTS(key));
        EACH_QUERY {
            floats products = queries[query][DEPTH_CHUNKS - 1] * loaded;
            sums[query] += choose(lane_numbers() < DEPTH % WIDTH, products, splat(0));
        }
    }
    EACH_QUERY {
        results[query][lane] = sums[query];
    }
}

HOOK void multiply_keys(const arguments *a, memory *room, patch part, index_t row) {
    for (index_t chunk = 0; chunk < ceiling_quotient(part.keys, WIDTH); chunk++) {
        floats squares[GROUP_ROWS][WIDTH];
        EACH_LANE_ROLLED(WIDTH) {
            index_t place = part.first_key + smaller(chunk * WIDTH + lane, part.keys - 1);
            multiply_key(a, squares, lane, &room->queries[row], part.batch, place);
        }
        UNROLL(1) for (int query = 0; query < GROUP_ROWS; query++) {
            room->scores[row + query][chunk] = sum_of_each(squares[query]);
        }
    }
}

/* A strip is as many chunks of each query's results as half of the fewest registers hold. */
#define STRIP_CHUNKS (8 / GROUP_ROWS)
#define EACH_IN_STRIP                                                                              \
    UNROLLED for (int i = 0; i < STRIP_CHUNKS;                                                     \
                  i++) if (VALUE_CHUNKS % STRIP_CHUNKS == 0 || first + i < VALUE_CHUNKS)

HOOK floats *result_at(memory *room, index_t row, index_t chunk) {
    return &room->results[0][chunk / TILE_VECTORS].at[row][chunk % TILE_VECTORS];
}

HOOK void add_values(const arguments *a, memory *room, patch part, index_t row) {
    UNROLL(1) for (index_t first = 0; first < VALUE_CHUNKS; first += STRIP_CHUNKS) {
        floats sums[GROUP_ROWS][STRIP_CHUNKS] = {0};
        UNROLL(1) for (index_t key = 0; key < part.keys; key++) {
            FIND_SUBSCRIPTS(value, a, part.batch, part.first_key + key)
            floats weights[GROUP_ROWS];
            EACH_QUERY {
                weights[query] = splat(((const f32 *)room->scores[row + query])[key]);
            }
            EACH_IN_STRIP {
                floats loaded = VALUE_CHUNK(part.batch, part.first_key + key, first + i);
                EACH_QUERY {
                    sums[query][i] = accumulate(sums[query][i], weights[query], loaded);
                }
            }
        }
        EACH_QUERY EACH_IN_STRIP {
            *result_at(room, row + query, first + i) += sums[query][i];
        }
    }
}

/* ---- Scores and weights ---- */

/* Whether a mask that depends on data lets the query see a key of the chunks from `first` to
 * `last`. */
HOOK bool shows_any(const arguments *a, index_t batch, index_t row, index_t first, index_t last) {
#if HAS_DATA_MASK
    mask shown = {0};
    for (index_t chunk = first; chunk <= last; chunk++) {
        shown |= ON_CHUNK(shows, chunk == KEYS / WIDTH, a, batch, row, chunk) != 0;
    }
    return is_any_set(shown);
#else
    return true;
#endif
}

/* Drops whole panels from the end of a patch while none of its queries can see them. */
HOOK patch trim(const arguments *a, patch part) {
    while (part.keys > 0) {
        index_t start = (part.keys - 1) / TILE_COLUMNS * TILE_COLUMNS;
        index_t first = part.first_key + start, last = part.first_key + part.keys - 1;
        for (index_t row = part.first_row + part.rows - 1; row >= part.first_row; row--) {
            if (may_see(a, part.batch, row, first, last) &&
                shows_any(a, part.batch, row, first / WIDTH, last / WIDTH)) {
                return part;
            }
        }
        part.keys = start;
    }
    return part;
}

HOOK floats finish_scores(const arguments *a, index_t batch, index_t row, index_t chunk,
                          bool is_tail, floats products) {
    floats scores = ON_CHUNK(score, is_tail, a, batch, row, chunk, products);
    index_t first = chunk * WIDTH;
    index_t last = is_tail ? KEYS - 1 : first + WIDTH - 1;
    if (!sees_all(a, batch, row, first, last)) {
        for (index_t place = first; place <= last; place++) {
            scores[place - first] =
                sees(a, batch, row, place) ? scores[place - first] : -INFINITY_F32;
        }
    }
    return scores;
}

/* Replaces a query's products with their weights. Returns the scale for its earlier results. */
HOOK floats weigh_row(const arguments *a, patch part, index_t row, floats *scores, f32 *greatest,
                      floats *total) {
    const index_t first_chunk = part.first_key / WIDTH;
    const index_t whole_chunks = part.keys / WIDTH;
    floats top = splat(*greatest);
    UNROLL(2) for (index_t i = 0; i < whole_chunks; i++) {
        scores[i] = finish_scores(a, part.batch, row, first_chunk + i, false, scores[i]);
        top = greater_of(scores[i], top);
    }
    if (KEYS % WIDTH != 0 && part.keys % WIDTH != 0) {
        floats *tail = &scores[whole_chunks];
        *tail = finish_scores(a, part.batch, row, first_chunk + whole_chunks, true, *tail);
        top = greater_of(*tail, top);
    }
    EACH_LEVEL {
        top = greater_of(top, EXCHANGE(top, level));
    }

    /* While every score is minus infinity, subtracting the greatest would make NaN. */
    floats shift = choose(top == -INFINITY_F32, splat(0), top);
    floats fading = decay(*greatest - shift);
    floats sum = *total * fading;
    UNROLL(2) for (index_t i = 0; i < ceiling_quotient(part.keys, WIDTH); i++) {
        scores[i] = decay(scores[i] - shift);
        sum += scores[i];
    }
    *greatest = top[0];
    *total = sum;
    return fading;
}

/* `part` is the row of tiles number `down` of the task. */
HOOK void attend(const arguments *a, memory *room, patch part, index_t down) {
    const index_t top = down * TILE_ROWS;
    if (HAS_FEW_QUERIES) {
        for (index_t row = 0; row < part.rows; row += GROUP_ROWS) {
            multiply_keys(a, room, part, row);
        }
    } else {
        multiply_packed_keys(room, part, down);
    }
    for (index_t row = 0; row < part.rows; row++) {
        floats fading = weigh_row(a, part, part.first_row + row, room->scores[row],
                                  &room->greatest[top + row], &room->totals[top + row]);
        for (index_t panel = 0; panel < VALUE_PANELS; panel++) {
            UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
                room->results[down][panel].at[row][vector] *= fading;
            }
        }
    }
    if (HAS_FEW_QUERIES) {
        for (index_t row = 0; row < part.rows; row += GROUP_ROWS) {
            add_values(a, room, part, row);
        }
    } else {
        add_packed_values(room, part, down);
    }
}

HOOK void finish_task(const arguments *a, const memory *room, patch job) {
    for (index_t i = 0; i < job.rows; i++) {
        floats total = room->totals[i];
        EACH_LEVEL {
            total += EXCHANGE(total, level);
        }
        floats inverse = 1 / total;
        mask is_zeroed = ZEROES_NAN_ROWS     ? ~(total > 0)
                         : ZEROES_EMPTY_ROWS ? total == 0
                                             : (mask){0};
        for (index_t chunk = 0; chunk < VALUE_CHUNKS; chunk++) {
            const tile *results = &room->results[i / TILE_ROWS][chunk / TILE_VECTORS];
            floats sum = results->at[i % TILE_ROWS][chunk % TILE_VECTORS];
            ON_CHUNK(store, chunk == COLUMNS / WIDTH, a, job.batch, job.first_row + i, chunk,
                     choose(is_zeroed, splat(0), sum * inverse), room->greatest[i], total[0]);
        }
    }
}

HOOK void run_task(const arguments *a, memory *room, patch job) {
    start_task(a, room, job);
    for (job.first_key = 0; job.first_key < KEYS; job.first_key += BLOCK_KEYS) {
        job.keys = smaller(BLOCK_KEYS, KEYS - job.first_key);
        patch block = trim(a, job);
        if (!HAS_FEW_QUERIES) {
            pack_keys(a, room, block);
            pack_values(a, room, block);
        }
        for (index_t down = 0; down * TILE_ROWS < job.rows; down++) {
            patch part = block;
            part.first_row += down * TILE_ROWS;
            part.rows = smaller(TILE_ROWS, job.rows - down * TILE_ROWS);
            part = trim(a, part);
            if (part.keys > 0) {
                attend(a, room, part, down);
            }
        }
    }
    finish_task(a, room, job);
}

KERNEL_FUNCTION {
    const index_t row_tasks = ceiling_quotient(ROWS, TASK_ROWS);
    for (index_t task = first_task; task < end_task; task++) {
        index_t first_row = residue(task, row_tasks) * TASK_ROWS;
        run_task(
            a, scratch,
            (patch){quotient(task, row_tasks), first_row, smaller(TASK_ROWS, ROWS - first_row)});
    }
}
