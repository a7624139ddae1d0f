/* Calls the user's own function on every thread of a block for each task. */

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    take_turn();
    run_task(&held, block_id(0));
}
