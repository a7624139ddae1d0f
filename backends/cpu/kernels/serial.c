/* The map skeleton for a scatter whose rows share no vectors: each goes through its STEPS in order,
 * one element at a time. */

KERNEL_FUNCTION {
    index_t end_row = smaller(end_task * TASK_ROWS, ROWS);
    for (index_t row = first_task * TASK_ROWS; row < end_row; row++) {
        for (index_t step = 0; step < STEPS; step++) {
            store_step(a, row, step);
        }
    }
}
