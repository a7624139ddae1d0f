/* left[ROWS, DEPTH] times quantised weights [DEPTH, COLUMNS], which go from memory to registers as
 * codes, in the panels of layout/panels.h.
 *
 * A weight is code * scale + offset, with the last two from hooks. They are the same for at least
 * STEP neighbours along the depth. The left operand is floats, or with any PARTS the bytes that
 * round.c makes of them. Then each step is a sum of integers, which is scaled once. If all offsets
 * are one multiple of their scales (IS_SHIFTED), round.c puts that into the activations' totals.
 *
 * A task takes TASK_PANELS panels, one after the other, and passes over each with TASK_ROWS rows, a
 * register tile at a time. So each weight comes from memory once, in order, and the rows stay in
 * the second cache. A few rows that are left over go one by one, as a decoder's only row does. */
#include "cpu/kernels/codes/rounded.h"

#define PANEL_COLUMNS (PANEL_VECTORS * WIDTH)
#define PANELS ceiling_quotient(COLUMNS, PANEL_COLUMNS)
#define COLUMN_TASKS ceiling_quotient(PANELS, TASK_PANELS)

/* A block has a word of each column for each bit of a code. */
#define BLOCK 32
#define BLOCKS (DEPTH / BLOCK)
#define STEPS (DEPTH / STEP)
#define STEP_QUADS (STEP / 4)
#define EACH_BYTE 0x01010101u

#define CACHE_LINE 64
#define LEADING_BLOCKS 8 /* how far ahead codes are fetched: about the latency of memory */

typedef struct tile {
    floats at[TILE_ROWS][PANEL_VECTORS];
} tile;

#define EACH_VECTOR UNROLLED for (int vector = 0; vector < PANEL_VECTORS; vector++)
#define EACH_SUM(rows) UNROLLED for (int row = 0; row < (rows); row++) EACH_VECTOR

/* ---- Codes ---- */

/* `block` counts through all the panels. */
HOOK const u32 *block_in(const u32 *plane, int bits, index_t block) {
    return plane + block * bits * PANEL_COLUMNS;
}

/* A quad's fields, moved to bit `place` of their bytes. */
HOOK words read_plane(const u32 *plane, int bits, u32 place, index_t block, u32 quad, int vector) {
    const u32 *row = block_in(plane, bits, block) + quad * bits / 8 * PANEL_COLUMNS;
    const u32 start = quad * bits % 8;
    words word = LOAD_VECTOR(u32, row + vector * WIDTH);
    word = start < place ? word << (place - start) : word >> (start - place);
    return word & (((1 << bits) - 1) * EACH_BYTE << place);
}

HOOK void prefetch_plane(const u32 *plane, int bits, index_t block) {
    const char *start = (const char *)block_in(plane, bits, block + LEADING_BLOCKS);
    UNROLLED for (int byte = 0; byte < bits * PANEL_COLUMNS * 4; byte += CACHE_LINE) {
        __builtin_prefetch(start + byte);
    }
}

/* Four neighbours along the depth, in each lane. */
HOOK words read_quad(const arguments *a, index_t block, u32 quad, int vector) {
    words codes = read_plane(a->low, LOW_BITS, 0, block, quad, vector);
#if HIGH_BITS > 0
    codes |= read_plane(a->high, HIGH_BITS, LOW_BITS, block, quad, vector);
#endif
    return codes;
}

HOOK void prefetch_codes(const arguments *a, index_t block) {
    prefetch_plane(a->low, LOW_BITS, block);
#if HIGH_BITS > 0
    prefetch_plane(a->high, HIGH_BITS, block);
#endif
}

/* ---- Scales and offsets ---- */

typedef struct groups {
    floats scales[PANEL_VECTORS], offsets[HAS_OFFSETS ? PANEL_VECTORS : 0];
} groups;

/* The hooks take a step's number as a run of RUN_STEPS and a place in that. */
HOOK void load_groups(const arguments *a, groups *own, index_t panel, index_t run, int place) {
    EACH_VECTOR {
        own->scales[vector] = group_scale(a, panel, run, place, vector);
#if HAS_OFFSETS
        own->offsets[vector] = group_offset(a, panel, run, place, vector);
#endif
    }
}

#if RUN_STEPS > 1

_Static_assert(STEPS * sizeof(groups) <= SCRATCH_BYTES, "the generator reserves enough");

/* TABLES(X) lists X(name, elements in a panel) for what the hooks read. They are read in bursts,
 * which no processor foresees. */
#define PREFETCH_TABLE(name, elements)                                                             \
    for (index_t i = 0; i < (elements); i += CACHE_LINE / sizeof *a->name) {                       \
        __builtin_prefetch(a->name + (panel + 1) * (elements) + i);                                \
    }

/* Scales that are codes themselves are expanded once for a panel, and a run at a time, so that
 * their shifts are constants and their loads shared. */
OUT_OF_LINE void expand_groups(const arguments *a, groups *restrict expanded, index_t panel) {
    UNROLL(1) for (index_t run = 0; run * RUN_STEPS < STEPS; run++) {
        UNROLLED for (int place = 0; place < RUN_STEPS; place++) {
            if (STEPS % RUN_STEPS == 0 || run * RUN_STEPS + place < STEPS) {
                load_groups(a, &expanded[run * RUN_STEPS + place], panel, run, place);
            }
        }
    }
    TABLES(PREFETCH_TABLE)
}

#endif

/* A place in the depth of a panel. */
typedef struct step {
    index_t panel, number;
    const groups *expanded;
    index_t block;
    u32 first_quad; /* within that */
} step;

HOOK groups groups_at(const arguments *a, step here) {
    if (RUN_STEPS > 1) {
        return here.expanded[here.number];
    }
    groups own;
    load_groups(a, &own, here.panel, here.number, 0);
    return own;
}

#if PARTS > 0

/* ---- Times bytes ---- */

typedef rounded_step left_element;

HOOK const left_element *left_row(const arguments *a, index_t row) {
    return (const rounded_step *)a->left + row * STEPS * PARTS;
}

/* How many quads' pairs of products add up within 16 bits. */
#define LARGEST_CODE (CODE_BIAS ? CODE_BIAS : (1 << (LOW_BITS + HIGH_BITS)) - 1)
#define SHORT_QUADS (32767 / (2 * LARGEST_BYTE * LARGEST_CODE))

typedef struct integer_sum {
    integers whole;
    short_pairs recent;
} integer_sum;

HOOK void add_quad(integer_sum *sum, int quad, integers codes, integers bytes) {
#if defined(DOT)
    sum->whole = DOT(sum->whole, codes, bytes);
#else
    sum->recent +=
        CODE_BIAS ? signed_pair_products(codes, bytes) : small_pair_products(codes, bytes);
    if ((quad + 1) % SHORT_QUADS == 0 || quad == STEP_QUADS - 1) {
        *sum = (integer_sum){added_by_now(sum->whole + add_pairs(sum->recent))};
    } else {
        sum->recent = (short_pairs)added_by_now((integers)sum->recent);
    }
#endif
}

HOOK const rounded_step *part_of(const left_element *const *left, step here, int number) {
    return &left[number / PARTS][here.number * PARTS + number % PARTS];
}

/* Each part is multiplied as a row of its own. */
HOOK void multiply_step(const arguments *a, tile *sums, int rows, const left_element *const *left,
                        step here) {
    const int parts = rows * PARTS;
    integer_sum dots[TILE_ROWS * PARTS][PANEL_VECTORS];
    EACH_SUM(parts) {
        dots[row][vector] = (integer_sum){0};
    }
    UNROLLED for (int quad = 0; quad < STEP_QUADS; quad++) {
        words codes[PANEL_VECTORS];
        EACH_VECTOR {
            codes[vector] =
                read_quad(a, here.block, here.first_quad + quad, vector) ^ CODE_BIAS * EACH_BYTE;
        }
        EACH_SUM(parts) {
            add_quad(&dots[row][vector], quad, (integers)codes[vector],
                     SPLAT(i32, part_of(left, here, row)->quads[quad]));
        }
    }
    const groups group = groups_at(a, here);
    EACH_SUM(parts) {
        const rounded_step *own = part_of(left, here, row);
        floats *sum = &sums->at[row / PARTS][vector];
        floats dot = CONVERT(dots[row][vector].whole, f32);
        dot =
            IS_SHIFTED ? multiply_add(dot, splat(own->scale), splat(own->total)) : dot * own->scale;
        *sum = multiply_add(dot, group.scales[vector], *sum);
#if HAS_OFFSETS
        *sum = multiply_add(splat(own->total), group.offsets[vector], *sum);
#endif
    }
}

#define CHAINS(rows) 1

#else

/* ---- Times floats ---- */

typedef f32 left_element;

HOOK const left_element *left_row(const arguments *a, index_t row) {
    return a->left + left_offset(a, row);
}

/* A single row's sums would wait for each other, so it also uses those of the next. */
#define CHAINS(rows) ((rows) == 1 ? 2 : 1)

HOOK void multiply_step(const arguments *a, tile *sums, int rows, const left_element *const *left,
                        step here) {
    const groups group = groups_at(a, here);
    UNROLL(1) for (index_t quad = 0; quad < STEP_QUADS; quad++) {
        UNROLLED for (int byte = 0; byte < 4; byte++) {
            floats weights[PANEL_VECTORS];
            EACH_VECTOR {
                words codes = read_quad(a, here.block, here.first_quad + quad, vector);
                floats code = CONVERT((integers)(codes >> 8 * byte & 0xff), f32);
#if HAS_OFFSETS
                weights[vector] = multiply_add(code, group.scales[vector], group.offsets[vector]);
#else
                weights[vector] = code * group.scales[vector];
#endif
            }
            EACH_SUM(rows) {
                floats *sum = &sums->at[row + byte % CHAINS(rows)][vector];
                *sum = accumulate(*sum, splat(left[row][here.number * STEP + quad * 4 + byte]),
                                  weights[vector]);
            }
        }
    }
}

#endif

/* ---- Tiles ---- */

/* Each so many are summed from zero, so that their products are not rounded away against a large
 * total. */
#define SPAN_BLOCKS (16384 / BLOCK)

HOOK void multiply_span(const arguments *a, tile *sums, int rows, const left_element *const *left,
                        index_t panel, const groups *expanded, index_t first_block) {
    EACH_SUM(rows * CHAINS(rows)) {
        sums->at[row][vector] = (floats){0};
    }
    const index_t end_block = smaller(first_block + SPAN_BLOCKS, BLOCKS);
    UNROLL(1) for (index_t block = first_block; block < end_block; block++) {
        prefetch_codes(a, panel * BLOCKS + block);
        UNROLLED for (int part = 0; part < BLOCK / STEP; part++) {
            step here = {panel, block * (BLOCK / STEP) + part, expanded, panel * BLOCKS + block,
                         part * STEP_QUADS};
            multiply_step(a, sums, rows, left, here);
        }
    }
    EACH_SUM(CHAINS(rows) - 1) {
        sums->at[0][vector] += sums->at[1 + row][vector];
    }
}

/* Where fewer than `rows` are left, the last is repeated. */
HOOK void multiply(const arguments *a, tile *result, int rows, index_t first_row, index_t panel,
                   const groups *expanded) {
    const left_element *left[TILE_ROWS];
    UNROLLED for (int row = 0; row < rows; row++) {
        left[row] = left_row(a, smaller(first_row + row, ROWS - 1));
    }
    UNROLL(1) for (index_t block = 0; block < BLOCKS; block += SPAN_BLOCKS) {
        tile sums;
        multiply_span(a, &sums, rows, left, panel, expanded, block);
        EACH_SUM(rows) {
            floats sum = sums.at[row][vector];
            result->at[row][vector] = block == 0 ? sum : result->at[row][vector] + sum;
        }
    }
}

/* A function of its own, so that the stores' values do not compete with the tile for registers. */
OUT_OF_LINE void multiply_rows(const arguments *a, tile *result, index_t rows, index_t first_row,
                               index_t panel, const groups *expanded) {
    if (ROWS <= MOST_SINGLE_ROWS || rows == 1) {
        multiply(a, result, 1, first_row, panel, expanded);
    } else {
        multiply(a, result, TILE_ROWS, first_row, panel, expanded);
    }
}

HOOK void store_row(const arguments *a, const floats *sums, index_t row, index_t panel) {
    const index_t whole_chunks = COLUMNS / WIDTH;
    EACH_VECTOR {
        index_t chunk = panel * PANEL_VECTORS + vector;
        if (COLUMNS % PANEL_COLUMNS == 0 || chunk < whole_chunks) {
            store_whole(a, row, chunk, sums[vector]);
        }
    }
    if (COLUMNS % WIDTH != 0 && panel == PANELS - 1) {
        store_tail(a, row, whole_chunks, sums[whole_chunks % PANEL_VECTORS]);
    }
}

HOOK void run_panel(const arguments *a, index_t first_row, index_t end_row, index_t panel,
                    groups *expanded) {
#if RUN_STEPS > 1
    expand_groups(a, expanded, panel);
#endif
    while (first_row < end_row) {
        index_t rows = smaller(end_row - first_row, TILE_ROWS);
        rows = rows <= MOST_SINGLE_ROWS ? 1 : rows;
        tile sums;
        multiply_rows(a, &sums, rows, first_row, panel, expanded);
        UNROLL(1) for (index_t row = 0; row < rows; row++) {
            store_row(a, sums.at[row], first_row + row, panel);
        }
        first_row += rows;
    }
}

KERNEL_FUNCTION {
    for (index_t task = first_task; task < end_task; task++) {
        index_t first_row = quotient(task, COLUMN_TASKS) * TASK_ROWS;
        index_t first_panel = residue(task, COLUMN_TASKS) * TASK_PANELS;
        index_t end_panel = smaller(first_panel + TASK_PANELS, PANELS);
        for (index_t panel = first_panel; panel < end_panel; panel++) {
            run_panel(a, first_row, smaller(first_row + TASK_ROWS, ROWS), panel, scratch);
        }
    }
}
