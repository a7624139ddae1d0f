/* The kernel that visits every chunk of a BATCH x ROWS x COLUMNS space, with lanes along the
 * columns. A task is a tile of TASK_ROWS x TASK_CHUNKS. Whoever includes this defines `visit`. */

KERNEL_FUNCTION {
    const index_t whole_chunks = COLUMNS / WIDTH;
    const index_t column_tasks = ceiling_quotient(COLUMNS, TASK_CHUNKS * WIDTH);
    const index_t row_tasks = ceiling_quotient(ROWS, TASK_ROWS);
    for (index_t task = first_task; task < end_task; task++) {
        index_t first_chunk = residue(task, column_tasks) * TASK_CHUNKS;
        index_t first_row = residue(quotient(task, column_tasks), row_tasks) * TASK_ROWS;
        index_t batch = quotient(task, column_tasks * row_tasks);
        index_t end_chunk = smaller(first_chunk + TASK_CHUNKS, whole_chunks);
        bool has_tail = COLUMNS % WIDTH != 0 && first_chunk + TASK_CHUNKS > whole_chunks;

        for (index_t row = first_row; row < smaller(first_row + TASK_ROWS, ROWS); row++) {
            for (index_t chunk = first_chunk; chunk < end_chunk; chunk++) {
                visit(a, batch, row, chunk, false);
            }
            if (has_tail) {
                visit(a, batch, row, whole_chunks, true);
            }
        }
    }
}
