/* Calls the user's own function on every thread of a block for each task. */

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    start_in_order();
    run_task(&held, block_id(0));
}
