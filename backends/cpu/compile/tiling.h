/* How kernels/contract.c cuts up a contraction, chosen by estimating its cycles. */
#ifndef PB_CPU_COMPILE_TILING_H
#define PB_CPU_COMPILE_TILING_H

#include "cpu/compile/machine.h"

/* Sizes are typical ones, and at least 1. */
typedef struct pb_cpu_product {
    int64_t batch, rows, columns;
    int64_t segments, run;
    int32_t width;
    bool is_packed;         /* the right operand, when compiling */
    bool suits_matrix_unit; /* the machine has one that takes these operands */
    bool needs_spare;       /* a register for each product, before it is added */
    int32_t rank;           /* of the register tile to take, as in pb_emitter */
    int64_t sum_bytes;      /* of one element */
    int64_t panel_bytes;    /* of one element */

    /* Cycles for each element: to bring it into place for one task, and to store a result. */
    double left_cycles, right_cycles, store_cycles;
} pb_cpu_product;

typedef struct pb_cpu_tiling {
    int64_t tile_rows, tile_vectors;
    bool uses_matrix_unit;
    int64_t row_tasks, column_tasks;
    int64_t task_tiles, task_panels; /* the most that a task has, down and across */
    int64_t block_segments, block_length;
    double cycles; /* of all threads together, waiting included */
} pb_cpu_tiling;

/* Whether threads should divide the rows among them, or else the columns. Other kernels divide
 * rows, so that keeps the left operand and the result in one core's cache; but then every core
 * reads all of the right operand. */
bool pb_cpu_deals_rows(const pb_cpu_product *product);

/* Only the register tile, and the cycles of its multiplying. */
pb_cpu_tiling pb_cpu_choose_tile(const pb_cpu_machine *machine, const pb_cpu_product *product);

pb_cpu_tiling pb_cpu_choose_tiling(const pb_cpu_machine *machine, const pb_cpu_product *product);

#endif
