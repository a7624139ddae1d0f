/* Forward substitution. The systems of SIZE equations are BATCH x SYSTEMS, with lanes along the
 * second. Those are the right-hand sides of one matrix, or else different matrices. */

HOOK void solve_chunk(const arguments *a, index_t batch, index_t chunk, bool is_tail) {
    VECTOR(REAL) unknowns[SIZE];
    for (index_t row = 0; row < SIZE; row++) {
        VECTOR(REAL) left = ON_CHUNK(load_right, is_tail, a, batch, row, chunk);
        for (index_t column = 0; column < row; column++) {
            VECTOR(REAL) factor = ON_CHUNK(load_coefficient, is_tail, a, batch, row, column, chunk);
            left = multiply_add(-factor, unknowns[column], left);
        }
        unknowns[row] = left / ON_CHUNK(load_coefficient, is_tail, a, batch, row, row, chunk);
        ON_CHUNK(store, is_tail, a, batch, row, chunk, unknowns[row]);
    }
}

KERNEL_FUNCTION {
    const index_t chunks = ceiling_quotient(SYSTEMS, WIDTH);
    const index_t end = smaller(end_task * TASK_CHUNKS, BATCH * chunks);
    for (index_t next = first_task * TASK_CHUNKS; next < end; next++) {
        index_t chunk = residue(next, chunks);
        if (SYSTEMS % WIDTH == 0 || chunk < SYSTEMS / WIDTH) {
            solve_chunk(a, quotient(next, chunks), chunk, false);
        } else {
            solve_chunk(a, quotient(next, chunks), chunk, true);
        }
    }
}
