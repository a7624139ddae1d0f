/* The tile of tile.h on Intel's matrix unit (AMX): up to 32 rows by 2 vectors of sums.
 *
 * The unit has eight registers, each of up to 16 rows of 16 words. Four hold the quarters of the
 * tile, two the upper and lower rows of the left operand, and two the halves of a panel, which is
 * already laid out as they need it. A step takes 16 words of depth. Left rows must be equally far
 * apart, so they are first lined up in a buffer, with zeros up to a whole step. */
#ifndef PB_CPU_KERNELS_MATRIX_TILE_H
#define PB_CPU_KERNELS_MATRIX_TILE_H

#define UNIT 16
#define UPPER_ROWS (TILE_ROWS < UNIT ? TILE_ROWS : UNIT)
#define LOWER_ROWS (TILE_ROWS - UPPER_ROWS)
_Static_assert(WIDTH == UNIT && TILE_VECTORS == 2 && LOWER_ROWS <= UNIT, "two by two registers");

/* An odd number of cache lines in each row spreads the rows over the cache's sets. */
typedef struct lined_rows {
    sum_vector at[TILE_ROWS][(BLOCK_SEGMENTS * BLOCK_LENGTH / UNIT + 1) | 1];
} lined_rows;

HOOK void line_up(lined_rows *lined, const SUM *(*starts)[TILE_ROWS], index_t segments,
                  index_t length) {
    UNROLL(1) for (int row = 0; row < TILE_ROWS; row++) {
        SUM *to = (SUM *)lined->at[row];
        if (segments * length % UNIT != 0) {
            lined->at[row][segments * length / UNIT] = (sum_vector){0};
        }
        UNROLL(1) for (index_t i = 0; i < segments; i++, to += length) {
            const SUM *from = starts[i][row];
            for (index_t done = 0; length >= UNIT && done < length; done += UNIT) {
                index_t first = smaller(done, length - UNIT);
                STORE_VECTOR(SUM, to + first, LOAD_VECTOR(SUM, from + first));
            }
            UNROLLED for (int word = 0; word < UNIT - 1; word++) {
                if (length < UNIT && word < length) {
                    to[word] = from[word];
                }
            }
        }
    }
}

/* The operand of ldtilecfg. */
typedef struct unit_setting {
    u8 palette, reserved[15];
    u16 row_bytes[16];
    u8 rows[16];
} unit_setting;

#if defined(__AMX_TILE__)

#if SUMS_FLOATS
#define UNIT_DOT "tdpbf16ps"
#else
#define UNIT_DOT "tdpbusd"
#endif

#define ON_MEMORY(text, pointer, pitch)                                                            \
    __asm__ volatile(text : : "r"(pointer), "r"((i64)(pitch)) : "memory")
#define UNIT_LOAD(to, pointer, pitch) ON_MEMORY("tileloadd (%0,%1,1), %%tmm" #to, pointer, pitch)
#define UNIT_STREAM(to, pointer, pitch)                                                            \
    ON_MEMORY("tileloaddt1 (%0,%1,1), %%tmm" #to, pointer, pitch)
#define UNIT_STORE(from, pointer, pitch)                                                           \
    ON_MEMORY("tilestored %%tmm" #from ", (%0,%1,1)", pointer, pitch)
#define UNIT_ZERO(to) __asm__ volatile("tilezero %tmm" #to)
#define UNIT_MULTIPLY(to, left, right)                                                             \
    __asm__ volatile(UNIT_DOT " %tmm" #right ", %tmm" #left ", %tmm" #to)

HOOK unit_setting unit_setting_now(void) {
    unit_setting now;
    __asm__ volatile("sttilecfg %0" : "=m"(now));
    return now;
}

HOOK void set_unit(const unit_setting *setting) {
    __asm__ volatile("ldtilecfg %0" : : "m"(*setting));
}

#define UNIT_REGISTERS

#else /* what the instructions do, so that processors without them can test the rest */

#define UNIT_ROWS(number) ((number) >= 6 ? UNIT : (0x2c >> (number)) & 1 ? LOWER_ROWS : UPPER_ROWS)
#define EACH_UNIT_ROW(number) for (int row = 0; row < UNIT_ROWS(number); row++)
#define UNIT_ROW_AT(pointer, pitch) ((SUM *)((char *)(pointer) + row * (pitch)))
#define UNIT_LOAD(to, pointer, pitch)                                                              \
    EACH_UNIT_ROW(to) registers[to][row] = LOAD_VECTOR(SUM, UNIT_ROW_AT(pointer, pitch))
#define UNIT_STREAM UNIT_LOAD
#define UNIT_STORE(from, pointer, pitch)                                                           \
    EACH_UNIT_ROW(from) STORE_VECTOR(SUM, UNIT_ROW_AT(pointer, pitch), registers[from][row])
#define UNIT_ZERO(to)                                                                              \
    EACH_UNIT_ROW(to) registers[to][row] = (sum_vector) {                                          \
        0                                                                                          \
    }
#define UNIT_MULTIPLY(to, left, right)                                                             \
    EACH_UNIT_ROW(to)                                                                              \
    for (int word = 0; word < UNIT; word++)                                                        \
    registers[to][row] =                                                                           \
        DOT(registers[to][row], SPLAT(SUM, registers[left][row][word]), registers[right][word])
#define UNIT_REGISTERS sum_vector registers[8][UNIT]

HOOK unit_setting unit_setting_now(void) {
    return (unit_setting){0};
}

HOOK void set_unit(const unit_setting *setting) {
}

#endif

/* Returns the thread's own setting, which other libraries expect to find again. */
HOOK unit_setting claim_unit(void) {
    enum {
        UPPER = sizeof(sum_vector),
        LOWER = LOWER_ROWS > 0 ? UPPER : 0
    };
    static const unit_setting ours = {
        .palette = 1,
        .row_bytes = {UPPER, UPPER, LOWER, LOWER, UPPER, LOWER, UPPER, UPPER},
        .rows = {UPPER_ROWS, UPPER_ROWS, LOWER_ROWS, LOWER_ROWS, UPPER_ROWS, LOWER_ROWS, UNIT,
                 UNIT},
    };
    unit_setting theirs = unit_setting_now();
    set_unit(&ours);
    return theirs;
}

#define EACH_QUARTER(action)                                                                       \
    action(0, 0, 0);                                                                               \
    action(1, 0, 1);                                                                               \
    if (LOWER_ROWS > 0) {                                                                          \
        action(2, UNIT, 0);                                                                        \
        action(3, UNIT, 1);                                                                        \
    }
#define ZERO_QUARTER(number, down, across) UNIT_ZERO(number)
#define LOAD_QUARTER(number, down, across)                                                         \
    UNIT_LOAD(number, &sums->at[down][across], sizeof sums->at[0])
#define STORE_QUARTER(number, down, across)                                                        \
    UNIT_STORE(number, &sums->at[down][across], sizeof sums->at[0])

HOOK void multiply_in_unit(tile *sums, bool is_first, const lined_rows *left, const PANEL *panel,
                           index_t depth, prefetcher ahead) {
    UNIT_REGISTERS;
    const index_t whole_steps = depth / UNIT;
    sum_vector last_step[UNIT][TILE_VECTORS]; /* what follows the panel may not be read */
    for (int word = 0; depth % UNIT != 0 && word < UNIT; word++) {
        const PANEL *from = panel + (whole_steps * UNIT + word) * TILE_COLUMNS;
        UNROLLED for (int vector = 0; vector < TILE_VECTORS; vector++) {
            last_step[word][vector] =
                word < depth % UNIT ? LOAD_VECTOR(PANEL, from + vector * WIDTH) : (sum_vector){0};
        }
    }
    if (is_first) {
        EACH_QUARTER(ZERO_QUARTER)
    } else {
        EACH_QUARTER(LOAD_QUARTER)
    }
    UNROLL(1) for (index_t step = 0; step * UNIT < depth; step++) {
        const PANEL *right =
            step < whole_steps ? panel + step * UNIT * TILE_COLUMNS : (const PANEL *)last_step;
        UNIT_LOAD(4, &left->at[0][step], sizeof left->at[0]);
        UNIT_STREAM(6, right, sizeof last_step[0]);
        UNIT_MULTIPLY(0, 4, 6);
        UNIT_STREAM(7, right + WIDTH, sizeof last_step[0]);
        UNIT_MULTIPLY(1, 4, 7);
        if (LOWER_ROWS > 0) {
            UNIT_LOAD(5, &left->at[UNIT][step], sizeof left->at[0]);
            UNIT_MULTIPLY(2, 5, 6);
            UNIT_MULTIPLY(3, 5, 7);
        }
        UNROLLED for (int iteration = 0; iteration < UNIT / UNROLLED_STEPS; iteration++) {
            prefetch_some(&ahead);
        }
    }
    EACH_QUARTER(STORE_QUARTER)
}

#endif
