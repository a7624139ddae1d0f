/* The microkernel that multiplies one block of the depth into a register tile, for contract.c.
 *
 * It knows nothing of a product's sizes or hooks, so the hooks' values do not compete with the tile
 * for registers, and it is compiled once for all the products that have its kind of tile. */
#include "cpu/kernels/microkernel.h"

HOOK void multiply_rows(tile *kept, int rows, tile_start start, const tile_operands *from,
                        index_t length, prefetcher ahead) {
    tile sums;
    if (start == FROM_KEPT) {
        EACH_SUM(rows) {
            sums.at[row][vector] = kept->at[row][vector];
        }
    } else {
        EACH_SUM(rows) {
            sums.at[row][vector] = (sum_vector){0};
        }
    }
    UNROLL(1) for (index_t i = 0; i < from->segments; i++) {
        multiply_run(&sums, rows, from->starts[i], from->panel + i * length * TILE_COLUMNS, length,
                     &ahead);
    }
    if (MAY_SUM_APART && start == APART_FROM_KEPT) {
        EACH_SUM(rows) {
            sums.at[row][vector] += kept->at[row][vector];
        }
    }
    EACH_SUM(rows) {
        kept->at[row][vector] = sums.at[row][vector];
    }
}

HIDDEN void KERNEL(MICROKERNEL_PARAMETERS) {
    const tile_operands *restrict from = operands;
    const index_t length = ONLY_LENGTH ? ONLY_LENGTH : from->length;
    const prefetcher ahead = prefetcher_for(from->panel, upcoming, stride);
    if (!HAS_SHORT_TILES || rows == TILE_ROWS) {
        multiply_rows(kept, TILE_ROWS, start, from, length, ahead);
    } else {
        multiply_rows(kept, TILE_ROWS - 1, start, from, length, ahead);
    }
}
