/* The kernel that visits every chunk of a BATCH x ROWS x COLUMNS space, with lanes along the
 * columns. A task is a tile of TASK_ROWS x TASK_CHUNKS. Whoever includes this defines `visit`,
 * which takes GROUP neighbouring chunks wherever there are so many, and otherwise one. */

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
            index_t chunk = first_chunk;
            for (; chunk + GROUP <= end_chunk; chunk += GROUP) {
                visit(a, batch, row, chunk, GROUP, false);
            }
            for (; whole_chunks % GROUP != 0 && chunk < end_chunk; chunk++) {
                visit(a, batch, row, chunk, 1, false);
            }
            if (has_tail) {
                visit(a, batch, row, whole_chunks, 1, true);
            }
        }
    }
}
