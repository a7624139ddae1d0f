/* A recurrence whose weights fit in one block. */
#include "gpu/kernels/recurrence.cuh"

struct within_block {
    static HOOK void open() {
        sync_block();
    }

    static HOOK void send(index_t step, int unit, f32 value) {
        if (thread_id() % MEMBERS == 0) {
            state_of(step)[unit] = value;
        }
    }

    static HOOK void receive(index_t) {
        sync_block();
    }

    static HOOK void close() {
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    run_recurrence<within_block>(&held);
}
