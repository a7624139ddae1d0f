/* The cost model of kernels/contract.c, which chooses how it cuts up a contraction. */
#ifndef PB_CPU_COMPILE_TILING_H
#define PB_CPU_COMPILE_TILING_H

#include "cpu/compile/machine.h"
#include "select/candidates.h"

/* Sizes are typical ones, and at least 1. */
typedef struct pb_cpu_product {
    const pb_cpu_machine *machine;
    int64_t batch, rows, columns;
    int64_t segments, run;
    int64_t width;
    bool is_packed;     /* the right operand, when compiling */
    bool has_f16;       /* there, which are slow to widen */
    bool pairs_vectors; /* so a tile has an even number */
    bool may_have_more_rows;
    bool suits_matrix_unit; /* the machine has one that takes these operands */
    bool needs_spare;       /* a register for a mask, or for each product before it is added */
    int64_t sum_bytes;      /* of one element */
    int64_t panel_bytes;    /* of one element */

    /* Cycles for each element: to bring it into place for one task, and to store a result. */
    double left_cycles, right_cycles, store_cycles;
} pb_cpu_product;

/* The sums that stay in registers. */
typedef struct pb_cpu_tile {
    int64_t rows, vectors;
    bool uses_matrix_unit;
    double cycles; /* of its multiplying, in all */
    double cost;   /* beside that of the best tile */
} pb_cpu_tile;

typedef PB_VECTOR(pb_cpu_tile) pb_cpu_tiles;

/* At least one, and the best first. */
pb_cpu_tiles pb_cpu_list_tiles(pb_arena *arena, const pb_cpu_product *product);

PB_SETTINGS(pb_cpu_tiling, tile_vectors, tile_rows, uses_matrix_unit,
            right_operand,           /* of the plan: the lanes run along its free axes */
            row_tasks, column_tasks, /* at the typical sizes */
            task_tiles, task_panels, /* the most that a task has, down and across */
            deals_rows,              /* threads divide the rows among them, and not the columns */
            block_segments, block_length, /* of the depth that a task takes at once */
            widens_panels, /* a block of them at a time, and not again in each tile */
            streaming_lead, prefetch_lines);

/* Of the sums that a task keeps from one block of the depth to the next. */
static inline int64_t pb_cpu_most_kept_bytes(const pb_cpu_machine *machine) {
    return machine->cache_bytes / 2;
}

/* The best tasks and blocks for a tile. `cycles` are those of all threads, waiting included. */
pb_cpu_tiling pb_cpu_choose_tiling(const pb_cpu_product *product, pb_cpu_tile tile, double *cycles);

#endif
