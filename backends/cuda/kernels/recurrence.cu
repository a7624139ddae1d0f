/* A recurrence whose weights take a cluster. Each block stores its units straight into every
 * block's state, where a barrier for each half counts the bytes. A half is free again by then: a
 * block has received a step's state only after every warp has finished reading the one before. */
#include "cuda/kernels/hopper_instructions.cuh"
#include "gpu/kernels/recurrence.cuh"

struct within_cluster {
    static constexpr int CHUNK_THREADS = CHUNK * MEMBERS;

    static HOOK u32 barrier_of(index_t step) {
        return shared_address(state_of(0) + 2 * STATE_SIZE) + (step & 1) * sizeof(u64);
    }

    static HOOK void open() {
        if (thread_id() == 0) {
            barrier_init(barrier_of(0), 1);
            barrier_init(barrier_of(1), 1);
            fence_barrier_init();
        }
        arrive_cluster();
        wait_cluster();
    }

    /* The threads of a chunk of units gather it, and share out the blocks to send it to. */
    static HOOK void send(index_t step, int unit, f32 value) {
        int own = (u32)thread_id() % CHUNK_THREADS;
        f32 chunk[CHUNK];
        EACH_LANE (CHUNK) {
            chunk[lane] = shuffle_from(value, (u32)thread_id() % WARP_SIZE - own + lane * MEMBERS);
        }
        u32 to = shared_address(state_of(step) + unit / CHUNK * CHUNK);
        UNROLL
        for (int first = 0; first < CLUSTER; first += CHUNK_THREADS) {
            if (first + own < CLUSTER) {
                store_remote(cluster_address(to, first + own), chunk,
                             cluster_address(barrier_of(step), first + own));
            }
        }
        if (thread_id() == 0) {
            barrier_expect(barrier_of(step), CLUSTER * BLOCK_UNITS * sizeof(f32));
        }
    }

    static HOOK void receive(index_t step) {
        barrier_wait(barrier_of(step), (step - 1) >> 1 & 1);
    }

    static HOOK void close() {
        arrive_cluster_relaxed();
        wait_cluster();
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    run_recurrence<within_cluster>(&held);
}
