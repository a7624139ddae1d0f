/* The Fourier skeleton. It transforms WIDTH rows at once, one in each lane, so that a butterfly
 * needs no shuffles whatever its radix. The passes go back and forth between two buffers.
 *
 * The rows are BATCH x ROWS, with lanes along the second. Where memory runs across them, so do the
 * hooks' lanes. Otherwise those run along one row, and squares of lanes are transposed. */

#define PART VECTOR(ELEMENT)
#define SPREAD(element) SPLAT(ELEMENT, element)
#define TABLE static const __attribute__((unused))

#include "codegen/kernels/fourier.h"

/* Element `place` of the sequence of one part, or of paired parts. */
HOOK PART *element_at(point *points, bool is_paired, int part, index_t place) {
    return (PART *)points + (is_paired ? place : 2 * place + part);
}

/* ---- Loading and storing. `group` counts the chunks of rows. ---- */

#if INPUT_IS_PAIRED
#define LOAD_PART(part, is_tail, ...) ON_CHUNK(load_real, is_tail, __VA_ARGS__)
#else
#define LOAD_PART(part, is_tail, ...)                                                              \
    ((part) == 0 ? ON_CHUNK(load_real, is_tail, __VA_ARGS__)                                       \
                 : ON_CHUNK(load_imaginary, is_tail, __VA_ARGS__))
#endif

#if OUTPUT_IS_PAIRED
#define STORE_PARTS(is_tail, real, imaginary, ...) ON_CHUNK(store, is_tail, __VA_ARGS__, real)
#else
#define STORE_PARTS(is_tail, real, imaginary, ...)                                                 \
    ON_CHUNK(store, is_tail, __VA_ARGS__, real, imaginary)
#endif

enum {
    INPUT_PARTS = INPUT_IS_PAIRED ? 1 : 2,
    OUTPUT_PARTS = OUTPUT_IS_PAIRED ? 1 : 2
};

HOOK void load_across(const arguments *a, index_t batch, index_t group, bool is_tail,
                      point *points) {
    for (index_t place = 0; place < INPUT_LENGTH; place++) {
        UNROLLED for (int part = 0; part < INPUT_PARTS; part++) {
            *element_at(points, INPUT_IS_PAIRED, part, place) =
                LOAD_PART(part, is_tail, a, batch, place, group);
        }
    }
}

HOOK void store_across(const arguments *a, index_t batch, index_t group, bool is_tail,
                       point *points) {
    for (index_t place = 0; place < OUTPUT_LENGTH; place++) {
        STORE_PARTS(is_tail, *element_at(points, OUTPUT_IS_PAIRED, 0, place),
                    points[place].imaginary, a, batch, place, group);
    }
}

/* Spare lanes repeat the last row. */
HOOK void load_square(const arguments *a, index_t batch, index_t group, index_t chunk, bool is_tail,
                      point *points) {
    UNROLLED for (int part = 0; part < INPUT_PARTS; part++) {
        PART square[WIDTH];
        EACH_LANE (WIDTH) {
            index_t row = smaller(group * WIDTH + lane, ROWS - 1);
            square[lane] = LOAD_PART(part, is_tail, a, batch, row, chunk);
        }
        transpose(square);
        const int count = is_tail ? INPUT_LENGTH % WIDTH : WIDTH;
        EACH_LANE (count) {
            *element_at(points, INPUT_IS_PAIRED, part, chunk * WIDTH + lane) = square[lane];
        }
    }
}

HOOK void store_square(const arguments *a, index_t batch, index_t group, index_t chunk,
                       bool is_tail, point *points) {
    PART squares[OUTPUT_PARTS][WIDTH];
    UNROLLED for (int part = 0; part < OUTPUT_PARTS; part++) {
        EACH_LANE (WIDTH) {
            index_t place =
                is_tail ? smaller(chunk * WIDTH + lane, OUTPUT_LENGTH - 1) : chunk * WIDTH + lane;
            squares[part][lane] = *element_at(points, OUTPUT_IS_PAIRED, part, place);
        }
        transpose(squares[part]);
    }
    EACH_LANE_ROLLED(smaller(WIDTH, ROWS - group * WIDTH)) {
        STORE_PARTS(is_tail, squares[0][lane], squares[1][lane], a, batch, group * WIDTH + lane,
                    chunk);
    }
}

/* Calls a function of those above for a whole group of rows. */
#define ACROSS(function)                                                                           \
    if (ROWS % WIDTH == 0 || group < ROWS / WIDTH) {                                               \
        function(a, batch, group, false, points);                                                  \
    } else {                                                                                       \
        function(a, batch, group, true, points);                                                   \
    }
#define BY_SQUARES(function, length)                                                               \
    for (index_t chunk = 0; chunk < (length) / WIDTH; chunk++) {                                   \
        function(a, batch, group, chunk, false, points);                                           \
    }                                                                                              \
    if ((length) % WIDTH != 0) {                                                                   \
        function(a, batch, group, (length) / WIDTH, true, points);                                 \
    }

HOOK void load_rows(const arguments *a, index_t batch, index_t group, point *restrict points) {
#if LOADS_ACROSS
    ACROSS(load_across)
#else
    BY_SQUARES(load_square, INPUT_LENGTH)
#endif
}

HOOK void store_rows(const arguments *a, index_t batch, index_t group, point *restrict points) {
#if STORES_ACROSS
    ACROSS(store_across)
#else
    BY_SQUARES(store_square, OUTPUT_LENGTH)
#endif
}

/* ---- Transforming ---- */

HOOK void repack_bins(point *points) {
    for (int k = 0; k <= POINTS / 2; k++) {
        point low = points[k];
        point high = points[FROM_REAL && k == 0 ? 0 : POINTS - k];
        repack(&low, &high, k);
        points[POINTS - k] = high;
        points[k] = low;
    }
}

HOOK void run_pass(const point *restrict from, point *restrict to, int pass, int radix, int done) {
    const index_t butterflies = POINTS / radix;
    for (index_t first = 0; first < butterflies; first += done) {
        for (index_t k = 0; k < done; k++) {
            point x[LARGEST_RADIX];
            UNROLLED for (int leg = 0; leg < radix; leg++) {
                x[leg].real = from[first + k + leg * butterflies].real;
                x[leg].imaginary = from[first + k + leg * butterflies].imaginary;
            }
            butterfly(x, pass, radix, done, (int)k);
            UNROLLED for (int leg = 0; leg < radix; leg++) {
                to[first * radix + k + leg * done].real = x[leg].real;
                to[first * radix + k + leg * done].imaginary = x[leg].imaginary;
            }
        }
    }
}

#define RUN_PASS(pass, radix, done)                                                                \
    run_pass(buffers[(pass) % 2], buffers[1 - (pass) % 2], pass, radix, done);                     \
    points = buffers[1 - (pass) % 2];

KERNEL_FUNCTION {
    _Static_assert(2 * (POINTS + 1) * sizeof(point) <= SCRATCH_BYTES, "two buffers fit");
    point *const buffers[] = {scratch, (point *)scratch + POINTS + 1};
    const index_t row_groups = ceiling_quotient(ROWS, WIDTH);
    const index_t end = smaller(end_task * TASK_GROUPS, BATCH * row_groups);
    for (index_t next = first_task * TASK_GROUPS; next < end; next++) {
        index_t batch = quotient(next, row_groups);
        index_t group = residue(next, row_groups);
        point *points = buffers[0];
        load_rows(a, batch, group, points);
        if (TO_REAL) {
            repack_bins(points);
        }
        PASSES(RUN_PASS)
        if (FROM_REAL) {
            repack_bins(points);
        }
        store_rows(a, batch, group, points);
    }
}
