/* Cholesky and LU factors. A task takes one matrix at a time into its room, column by column, and
 * eliminates there, with lanes down the columns. */

typedef VECTOR(REAL) reals;

#define COLUMN(number) ((reals *)work + (number)*COLUMN_VECTORS)
#define AT(row, column) work[(column)*COLUMN_VECTORS * WIDTH + (row)]

/* Runs a statement for each `row` and `column`, in the order in which memory has them. */
#define EACH_ELEMENT(is_down_columns, columns, statement)                                          \
    for (index_t outer = 0; outer < ((is_down_columns) ? (columns) : ROWS); outer++) {             \
        for (index_t inner = 0; inner < ((is_down_columns) ? ROWS : (columns)); inner++) {         \
            const index_t row = (is_down_columns) ? inner : outer;                                 \
            const index_t column = (is_down_columns) ? outer : inner;                              \
            statement;                                                                             \
        }                                                                                          \
    }

HOOK void load_matrix(const arguments *a, index_t matrix, REAL *restrict work) {
    for (index_t column = 0; column < COLUMNS; column++) { /* spare lanes must not be subnormal */
        COLUMN(column)[larger(ROWS - 1, 0) / WIDTH] = (reals){0};
    }
    EACH_ELEMENT(LOADS_DOWN_COLUMNS, COLUMNS, AT(row, column) = load(a, matrix, row, column))
    for (index_t row = 0; IS_LU && row < ROWS; row++) {
        AT(row, PERMUTATION_COLUMN) = AT(row, PIVOT_COLUMN) = (REAL)row;
    }
}

HOOK void store_matrix(const arguments *a, index_t matrix, const REAL *restrict work){
    EACH_ELEMENT(STORES_DOWN_COLUMNS, RESULT_COLUMNS,
                 store(a, matrix, row, column, IS_LU || row >= column ? AT(row, column) : 0))}

/* Magnitudes are in the order of their bits. NaN counts as infinite. */
HOOK u64 magnitude(REAL x) {
    const u64 infinity = sizeof x == 4 ? 0x7f800000 : 0x7ff0000000000000;
    __typeof__(_Generic(x, f32 : (u32)0, f64 : (u64)0)) bits;
    COPY_BITS(bits, x);
    bits = bits << 1 >> 1;
    return bits < infinity ? bits : infinity;
}

/* Swaps the pivot's row into place, and gives what divides its column. */
HOOK REAL choose_pivot(const arguments *a, REAL *work, index_t step) {
    index_t best = step;
    u64 largest = 0;
    for (index_t row = step; row < ROWS; row++) {
        u64 size = magnitude(AT(row, step));
        best = size > largest ? row : best;
        largest = size > largest ? size : largest;
    }
    AT(step, PIVOT_COLUMN) = (REAL)best;
    for (index_t column = 0; best != step && column <= PERMUTATION_COLUMN; column++) {
        REAL held = AT(step, column);
        AT(step, column) = AT(best, column);
        AT(best, column) = held;
    }
    return largest == 0 ? 1 : AT(step, step);
}

/* The step's first vector may hold finished rows of U, which stay as they are. */
HOOK reals below(index_t step, reals changed, reals unchanged) {
    truths is_below = -(lane_numbers() > (i32)(step % WIDTH));
    return IS_LU ? WIDE(JOIN(select_, REAL))(is_below, changed, unchanged) : changed;
}

HOOK void eliminate(const arguments *a, REAL *work, index_t step) {
    const index_t first = step / WIDTH;
    const index_t end = ceiling_quotient(ROWS, WIDTH);
    REAL diagonal = AT(step, step);
    REAL divisor = IS_LU ? choose_pivot(a, work, step)
                         : JOIN(sqrt_, REAL)(diagonal > 0 ? diagonal : __builtin_nanf(""));
    reals *factors = COLUMN(step);
    const reals leading = factors[first] / divisor;
    factors[first] = below(step, leading, factors[first]);
    for (index_t vector = first + 1; vector < end; vector++) {
        factors[vector] /= divisor;
    }
    for (index_t column = step + 1; column < COLUMNS; column++) {
        reals *changed = COLUMN(column);
        reals multiple = -SPLAT(REAL, IS_LU ? AT(step, column) : AT(column, step));
        changed[first] =
            below(step, multiply_add(leading, multiple, changed[first]), changed[first]);
        for (index_t vector = first + 1; vector < end; vector++) {
            changed[vector] = multiply_add(factors[vector], multiple, changed[vector]);
        }
    }
    if (!IS_LU) {
        AT(step, step) = divisor;
    }
}

KERNEL_FUNCTION {
    for (index_t task = first_task; task < end_task; task++) {
        REAL *work = a->work + task * ROOM;
        const index_t end = share_start(MATRICES, TASKS, task + 1);
        for (index_t matrix = share_start(MATRICES, TASKS, task); matrix < end; matrix++) {
            load_matrix(a, matrix, work);
            for (index_t step = 0; step < smaller(ROWS, COLUMNS); step++) {
                eliminate(a, work, step);
            }
            store_matrix(a, matrix, work);
        }
    }
}
