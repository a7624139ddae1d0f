/* Cholesky and LU factors. MATRIX_THREADS threads take a matrix into shared memory, column by
 * column, and eliminate there. Each thread keeps the same rows throughout.
 *
 * Cholesky's columns stay unscaled until they are stored, so that a step has only one barrier. If
 * its rows fit a warp, they are eliminated IN_REGISTERS instead, with none. */

constexpr bool SPANS_WARPS = MATRIX_THREADS > WARP_SIZE;
constexpr int RUN = 4; /* accesses that a thread has in flight together */

#define AT(row, column) work[(column)*STRIDE + (row)]

HOOK int member() {
    return (u32)thread_id() % MATRIX_THREADS;
}

HOOK void sync_matrix() {
    if (SPANS_WARPS) {
        sync_block();
    } else {
        sync_warp();
    }
}

#define EACH_OWN_ROW(first)                                                                        \
    for (index_t row = (first) + ((member() - (first)) & (MATRIX_THREADS - 1)); row < ROWS;        \
         row += MATRIX_THREADS)

struct place {
    index_t row, column;
};

/* Neighbouring numbers are neighbours in memory. */
template <bool is_down_columns, int columns>
HOOK place place_of(const arguments *a, index_t number) {
    return is_down_columns ? place{residue(number, ROWS), quotient(number, ROWS)}
                           : place{quotient(number, columns), residue(number, columns)};
}

HOOK void load_matrix(const arguments *a, index_t matrix, REAL *work) {
    constexpr int LOADS = 2 * RUN;
    const index_t count = ROWS * COLUMNS;
    for (index_t first = member(); first < count; first += LOADS * MATRIX_THREADS) {
        place at[LOADS];
        REAL loaded[LOADS];
        EACH_LANE (LOADS) {
            index_t number = first + lane * MATRIX_THREADS;
            at[lane] = place_of<LOADS_DOWN_COLUMNS, COLUMNS>(a, number < count ? number : first);
            loaded[lane] = load(a, matrix, at[lane].row, at[lane].column);
        }
        EACH_LANE (LOADS) {
            AT(at[lane].row, at[lane].column) = loaded[lane];
        }
    }
    if (IS_LU) {
        EACH_OWN_ROW(0) {
            AT(row, PERMUTATION_COLUMN) = AT(row, PIVOT_COLUMN) = (REAL)row;
        }
    }
}

HOOK REAL positive_or_nan(REAL x) {
    return x > 0 ? x : (REAL)bits_f32(0x7fc00000u);
}

HOOK REAL root_of(REAL pivot) {
    return sizeof pivot == 4 ? sqrt_f32(positive_or_nan(pivot)) : sqrt_f64(positive_or_nan(pivot));
}

HOOK void store_matrix(const arguments *a, index_t matrix, const REAL *work) {
    for (index_t number = member(); number < ROWS * RESULT_COLUMNS; number += MATRIX_THREADS) {
        place at = place_of<STORES_DOWN_COLUMNS, RESULT_COLUMNS>(a, number);
        REAL value = AT(at.row, at.column);
        if (!IS_LU && !IN_REGISTERS) {
            REAL root = root_of(AT(at.column, at.column));
            value = at.row > at.column ? value / root : at.row == at.column ? root : 0;
        }
        store(a, matrix, at.row, at.column, value);
    }
}

struct candidate {
    REAL size;
    index_t row;
};

template <int threads> HOOK candidate best_of(candidate own) {
    UNROLL
    for (int distance = threads / 2; distance > 0; distance /= 2) {
        candidate other = {shuffle_xor(own.size, distance), shuffle_xor(own.row, distance)};
        own =
            other.size > own.size || (other.size == own.size && other.row < own.row) ? other : own;
    }
    return own;
}

/* Swaps the pivot's row into place. NaN counts as infinite. */
HOOK void choose_pivot(const arguments *a, REAL *work, index_t step) {
    candidate best = {-1, step};
    EACH_OWN_ROW(step) {
        REAL x = AT(row, step);
        REAL size = x < 0 ? -x : x == x ? x : (REAL)bits_f32(0x7f800000u);
        best = size > best.size ? candidate{size, row} : best;
    }
    best = best_of < SPANS_WARPS ? WARP_SIZE : MATRIX_THREADS > (best);
    constexpr int WARPS = SPANS_WARPS ? MATRIX_THREADS / WARP_SIZE : 1;
    candidate *candidates = (candidate *)shared_memory();
    if (SPANS_WARPS && member() % WARP_SIZE == 0) {
        candidates[member() / WARP_SIZE] = best;
    }
    sync_matrix();
    if (SPANS_WARPS) {
        best = best_of<WARPS>(candidates[member() % WARPS]);
    }
    for (int column = member(); column <= PERMUTATION_COLUMN; column += MATRIX_THREADS) {
        REAL held = AT(step, column);
        AT(step, column) = AT(best.row, column);
        AT(best.row, column) = held;
    }
    if (member() == 0) {
        AT(step, PIVOT_COLUMN) = (REAL)best.row;
    }
}

HOOK void eliminate(const arguments *a, REAL *work, int step) {
    REAL pivot = AT(step, step);
    pivot = !IS_LU ? positive_or_nan(pivot) : pivot == 0 ? 1 : pivot;
    EACH_OWN_ROW(step + 1) {
        REAL factor = AT(row, step) / pivot;
        if (IS_LU) {
            AT(row, step) = factor;
        }
        for (int first = step + 1; first < COLUMNS; first += RUN) {
            REAL changed[RUN];
            EACH_LANE (RUN) {
                int column = first + lane < COLUMNS ? first + lane : first;
                changed[lane] =
                    AT(row, column) - factor * (IS_LU ? AT(step, column) : AT(column, step));
            }
            EACH_LANE (RUN) {
                if (first + lane < COLUMNS) {
                    AT(row, first + lane) = changed[lane];
                }
            }
        }
    }
}

/* A thread has one row. What it holds above the diagonal means nothing, and reaches no result. */
HOOK void factor_in_registers(const arguments *a, REAL *work) {
    const int row = member();
    const int first_lane = (u32)thread_id() % WARP_SIZE - row;
    REAL own[COLUMNS];
    EACH_LANE (COLUMNS) {
        own[lane] = row < COLUMNS ? AT(row, lane) : 0;
    }
    UNROLL
    for (int step = 0; step < COLUMNS; step++) {
        REAL root = root_of(shuffle_from(own[step], first_lane + step));
        REAL factor = (row > step ? own[step] : root) / root; /* a stray subnormal would be slow */
        if (row < COLUMNS) {
            AT(row, step) = row > step ? factor : row == step ? root : 0;
        }
        UNROLL
        for (int column = step + 1; column < COLUMNS; column++) {
            own[column] -= factor * shuffle_from(factor, first_lane + column);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    start_in_order(IS_SMALL);
    const int in_block = (u32)thread_id() / MATRIX_THREADS;
    const index_t matrix = (index_t)block_id(0) * (THREADS / MATRIX_THREADS) + in_block;
#if IN_SHARED
    REAL *work = (REAL *)(shared_memory() + CANDIDATE_BYTES) + in_block * RESULT_COLUMNS * STRIDE;
#else
    REAL *work = a->work + matrix * RESULT_COLUMNS * STRIDE;
#endif
    load_matrix(a, smaller(matrix, MATRICES - 1), work); /* spare threads keep step with a warp */
    sync_matrix();
    if constexpr (IN_REGISTERS) {
        factor_in_registers(a, work);
    } else {
        for (int step = 0; step < smaller(ROWS, COLUMNS); step++) {
            if (IS_LU) {
                choose_pivot(a, work, step);
            }
            sync_matrix();
            eliminate(a, work, step);
        }
    }
    sync_matrix();
    if (matrix < MATRICES) {
        store_matrix(a, matrix, work);
    }
}
