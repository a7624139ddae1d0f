/* Calls the user's own function for each task. */
KERNEL_FUNCTION {
    for (i64 task = first_task; task < end_task; task++) {
        run_task(a, task);
    }
}
