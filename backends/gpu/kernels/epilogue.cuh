/* Calls a product's hook on a chunk of sums, with the loads that were fetched for it. With GATES,
 * so many neighbouring columns are one unit's, and the hook takes each gate's sums apart. */
#ifndef PB_GPU_EPILOGUE_CUH
#define PB_GPU_EPILOGUE_CUH

#include "gpu/kernels/fetched.cuh"

template <typename Loads, typename... More>
HOOK void run_epilogue(const Loads &loads, const arguments *a, index_t batch, index_t row,
                       index_t chunk, lanes<SUM, FINISH_LANES> sums, More... more) {
#ifdef GATES
    auto gate = [&](int number) {
        lanes<SUM, FINISH_LANES / GATES> own;
        EACH_LANE (FINISH_LANES / GATES) {
            own[lane] = sums[lane * GATES + number % GATES];
        }
        return own;
    };
    loads.template call<store_chunk>(a, batch, row, chunk, gate(0), gate(1), gate(2), gate(3));
#else
    loads.template call<store_chunk>(a, batch, row, chunk, sums, more...);
#endif
}

#endif
