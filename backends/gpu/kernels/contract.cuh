/* How a block of either contraction skeleton starts. */
#ifndef PB_GPU_CONTRACT_CUH
#define PB_GPU_CONTRACT_CUH

#include "gpu/kernels/finish.cuh"
#include "gpu/kernels/operands.cuh"

template <typename Operands>
HOOK Operands operands_at(const arguments *a, const tile_place &place) {
    return {{{a, place.batch, place.row_tile}},
            {{a, place.batch, place.column_tile}},
            shared_memory(),
            place.split * STEPS,
            STEPS};
}

/* Begins the loads of the first steps and of the epilogue: with EARLY before the kernel waits for
 * its predecessors, and with LATE after. */
template <timing now, typename Operands> HOOK void start_loads(Operands &tiles, finisher &ending) {
    tiles.template fill<now>();
    ending.fetch_ahead<now>();
}

#endif
