/* The register tile at the heart of every product: up to TILE_ROWS x TILE_VECTORS sums of type SUM.
 *
 * Each step loads one row of a panel of the right operand, TILE_VECTORS wide, and multiplies it by
 * one broadcast element of each row of the left operand. Those rows are read where they lie. A
 * panel's elements are of type PANEL, which WIDEN turns into SUM. If DOT is defined, each element
 * is a word of narrower ones, and that multiplies them. */
#ifndef PB_CPU_KERNELS_TILE_H
#define PB_CPU_KERNELS_TILE_H

#define TILE_COLUMNS (TILE_VECTORS * WIDTH)
#define CACHE_LINE 64

/* Steps in one iteration of the inner loop, and so between one prefetch and the next. */
#define UNROLLED_STEPS 4

typedef VECTOR(SUM) sum_vector;

typedef struct tile {
    sum_vector at[TILE_ROWS][TILE_VECTORS];
} tile;

/* `rows` must be known when compiling, wherever a tile is to stay in registers. */
#define EACH_SUM(rows)                                                                             \
    UNROLLED for (int row = 0; row < (rows); row++)                                                \
        UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++)

HOOK sum_vector add_product(sum_vector sum, sum_vector x, sum_vector y) {
#if defined(DOT)
    return DOT(sum, x, y);
#elif SUMS_FLOATS
    return accumulate(sum, x, y);
#else
    return sum + x * y;
#endif
}

/* With PAIRS_VECTORS, bf16 panels have the columns of each two vectors interleaved. A load, or one
 * that starts an element sooner, then has a vector's in the high halves of its lanes, and a mask
 * widens them. Shifts and shuffles would compete with the multiplications. */
HOOK sum_vector load_columns(const PANEL *row, int vector, bool may_start_sooner) {
#if defined(PAIRS_VECTORS)
    const bool is_low = vector % 2 == 0;
    words pairs;
    __builtin_memcpy(&pairs, row + vector / 2 * 2 * WIDTH - (is_low && may_start_sooner),
                     sizeof pairs);
    return (sum_vector)(is_low && !may_start_sooner ? pairs << 16 : pairs & 0xffff0000);
#else
    return WIDEN(LOAD_VECTOR(PANEL, row + vector * WIDTH));
#endif
}

HOOK void multiply_step(tile *sums, int rows, const SUM *const *left, index_t step,
                        const PANEL *panel, bool may_start_sooner) {
    sum_vector right[TILE_VECTORS];
    UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
        right[vector] = load_columns(panel + step * TILE_COLUMNS, vector, may_start_sooner);
    }
    EACH_SUM(rows) {
        sums->at[row][vector] =
            add_product(sums->at[row][vector], SPLAT(SUM, left[row][step]), right[vector]);
    }
}

/* Memory that will be needed later, to be fetched a little in each iteration: `lines` cache lines,
 * after which `next` moves on by `stride` bytes. They go to the second cache, or if needed soon the
 * first. */
typedef struct prefetcher {
    const char *next;
    index_t stride;
    int lines;
    bool is_needed_soon;
} prefetcher;

HOOK void prefetch_some(prefetcher *ahead) {
    UNROLLED for (int line = 0; line < ahead->lines; line++) {
        if (ahead->is_needed_soon) {
            __builtin_prefetch(ahead->next + line * CACHE_LINE, 0, 3);
        } else {
            __builtin_prefetch(ahead->next + line * CACHE_LINE, 0, 2);
        }
    }
    ahead->next += ahead->stride;
}

HOOK void multiply_run(tile *sums, int rows, const SUM *const *starts, const PANEL *panel,
                       index_t length, prefetcher *ahead) {
    const SUM *left[TILE_ROWS];
    UNROLLED for (int row = 0; row < rows; row++) {
        left[row] = starts[row];
    }
    index_t step = 0;
#if defined(PAIRS_VECTORS)
    if (length > 0) { /* there may be no memory before the first step's */
        multiply_step(sums, rows, left, step++, panel, false);
    }
#endif
    UNROLL(1) for (; step + UNROLLED_STEPS <= length; step += UNROLLED_STEPS) {
        prefetch_some(ahead);
        UNROLLED for (int i = 0; i < UNROLLED_STEPS; i++) {
            multiply_step(sums, rows, left, step + i, panel, true);
        }
    }
    UNROLL(1) for (; step < length; step++) {
        multiply_step(sums, rows, left, step, panel, true);
    }
}

#endif
