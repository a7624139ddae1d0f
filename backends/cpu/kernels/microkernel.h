/* What contract.c and microkernel.c agree on. */
#ifndef PB_CPU_KERNELS_MICROKERNEL_H
#define PB_CPU_KERNELS_MICROKERNEL_H

#include "cpu/kernels/tile.h"

/* In a long sum each block is summed from zero and then added, so that its small products are not
 * rounded away against a large total. */
typedef enum tile_start {
    FROM_ZERO,
    FROM_KEPT,
    APART_FROM_KEPT,
} tile_start;

/* `segments` runs of `length` steps. Each has a pointer for each row of the left operand. */
typedef struct tile_operands {
    const SUM *const (*starts)[TILE_ROWS];
    const PANEL *panel;
    index_t segments, length;
} tile_operands;

/* `kept` is a tile, `start` a tile_start and `operands` a tile_operands. `rows` is TILE_ROWS, or
 * with HAS_SHORT_TILES perhaps one less. */
#define MICROKERNEL_PARAMETERS                                                                     \
    void *restrict kept, index_t rows, int start, const void *restrict operands,                   \
        const char *upcoming, index_t stride

HOOK prefetcher prefetcher_for(const PANEL *panel, const char *upcoming, index_t stride) {
    if (STREAMING_LEAD > 0) {
        return (prefetcher){(const char *)panel + STREAMING_LEAD,
                            UNROLLED_STEPS * TILE_COLUMNS * sizeof(PANEL), PREFETCH_LINES, true};
    }
    return (prefetcher){upcoming, stride, PREFETCH_LINES};
}

#endif
