/* The map skeleton. Points come in CHUNKS of a few neighbours, and each thread takes TURNS of them.
 * It makes all their loads before any of their stores, to keep enough bytes in flight. */
#include "gpu/kernels/fetched.cuh"

template <typename Work> HOOK void for_own_chunks(const arguments *a, Work work) {
    UNROLL
    for (int turn = 0; turn < TURNS; turn++) {
        index_t chunk = ((index_t)block_id(0) * TURNS + turn) * THREADS + thread_id();
        if (chunk < CHUNKS) {
            work(turn, chunk);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    LOADS loads[TURNS];

    for_own_chunks(a, [&](int turn, index_t chunk) { loads[turn].fetch<EARLY>(a, chunk); });
    take_turn(IS_SLIGHT);
    for_own_chunks(a, [&](int turn, index_t chunk) { loads[turn].fetch<LATE>(a, chunk); });
    for_own_chunks(a, [&](int turn, index_t chunk) { loads[turn].call<store_chunk>(a, chunk); });
}
