/* The map skeleton. Points come in CHUNKS of a few neighbours, and each thread takes ITERATIONS of
 * them. It makes all their loads before any of their stores, to keep enough bytes in flight. */
#include "gpu/kernels/fetched.cuh"

template <typename Work> HOOK void for_own_chunks(const arguments *a, Work work) {
    UNROLL
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        index_t chunk = ((index_t)block_id(0) * ITERATIONS + iteration) * THREADS + thread_id();
        if (chunk < CHUNKS) {
            work(iteration, chunk);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    LOADS loads[ITERATIONS];

    for_own_chunks(a,
                   [&](int iteration, index_t chunk) { loads[iteration].fetch<EARLY>(a, chunk); });
    start_in_order(IS_SMALL);
    for_own_chunks(a,
                   [&](int iteration, index_t chunk) { loads[iteration].fetch<LATE>(a, chunk); });
    for_own_chunks(
        a, [&](int iteration, index_t chunk) { loads[iteration].call<store_chunk>(a, chunk); });
}
