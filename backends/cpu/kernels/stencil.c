/* The stencil skeleton. A task is a strip of TASK_ROWS x TASK_CHUNKS, done from the top down. For
 * each row of the result, every line buffer gains one line. They stay in cache, so a place is
 * computed again only where strips meet.
 *
 * LINES(X) lists X(hook, extra rows, extra columns, extra chunks) for each line buffer, and last
 * for the result. A line buffer runs ahead of the result by its extra rows, and past the strip by
 * its extra chunks. */

#define ADD_LINE(hook, extra_rows, extra_columns, extra_chunks)                                    \
    if (row + (extra_rows) >= first_row) {                                                         \
        const index_t length = COLUMNS + (extra_columns);                                          \
        const index_t end = end_chunk + (extra_chunks);                                            \
        for (index_t chunk = first_chunk; chunk < smaller(end, length / WIDTH); chunk++) {         \
            hook##_whole(a, batch, row + (extra_rows), chunk);                                     \
        }                                                                                          \
        if (length % WIDTH != 0 && end > length / WIDTH) {                                         \
            hook##_tail(a, batch, row + (extra_rows), length / WIDTH);                             \
        }                                                                                          \
    }

/* The arguments come by value, so that they stay in registers: gcc reloads the target of a memcpy
 * after every store to a line buffer. */
HOOK void run_strip(arguments own, index_t task) {
    const arguments *a = &own;
    const index_t column_tasks = ceiling_quotient(COLUMNS, TASK_CHUNKS * WIDTH);
    const index_t row_tasks = ceiling_quotient(ROWS, TASK_ROWS);
    const index_t batch = quotient(task, column_tasks * row_tasks);
    const index_t first_row = residue(quotient(task, column_tasks), row_tasks) * TASK_ROWS;
    const index_t first_chunk = residue(task, column_tasks) * TASK_CHUNKS;
    const index_t end_chunk = first_chunk + TASK_CHUNKS;
    own.first_column = first_chunk * WIDTH;
    for (index_t row = first_row - LEAD; row < smaller(first_row + TASK_ROWS, ROWS); row++) {
        LINES(ADD_LINE)
    }
}

KERNEL_FUNCTION {
    arguments own;
    __builtin_memcpy(&own, a, __builtin_offsetof(arguments, line_buffers));
    own.line_buffers = scratch;
    for (index_t task = first_task; task < end_task; task++) {
        run_strip(own, task);
    }
}
