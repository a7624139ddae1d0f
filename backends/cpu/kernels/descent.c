/* The descent skeleton. A row goes down GROUP trees at once, with no branch but the test for the
 * end, so that their loads overlap and nothing is mispredicted. A task takes those trees for
 * TASK_ROWS rows, while they are in cache. */
#include "codegen/kernels/descent.h"

HOOK void descend(const arguments *a, index_t row, index_t first_tree) {
    index_t slots[GROUP];
    UNROLLED for (int i = 0; i < GROUP; i++) {
        slots[i] = smaller(first_tree + i, TREES - 1);
    }
    for (index_t moved = 1; moved;) {
        moved = 0;
        UNROLLED for (int i = 0; i < GROUP; i++) {
            index_t next = step_down(a, row, slots[i]);
            moved |= next ^ slots[i];
            slots[i] = next;
        }
    }
    UNROLLED for (int i = 0; i < GROUP; i++) {
        if (first_tree + i < TREES) {
            store(a, row, first_tree + i, (i32)slots[i]);
        }
    }
}

KERNEL_FUNCTION {
    const index_t tree_tasks = ceiling_quotient(TREES, TASK_GROUPS * GROUP);
    for (index_t task = first_task; task < end_task; task++) {
        index_t first_row = quotient(task, tree_tasks) * TASK_ROWS;
        index_t first_tree = residue(task, tree_tasks) * TASK_GROUPS * GROUP;
        index_t end_row = smaller(first_row + TASK_ROWS, ROWS);
        index_t end_tree = smaller(first_tree + TASK_GROUPS * GROUP, TREES);
        for (index_t tree = first_tree; tree < end_tree; tree += GROUP) {
            for (index_t row = first_row; row < end_row; row++) {
                descend(a, row, tree);
            }
        }
    }
}
