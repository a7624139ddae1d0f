/* Finds the keys that an attention's kernel can skip. */
#ifndef PB_FUSE_MASKS_H
#define PB_FUSE_MASKS_H

#include "plan/plan.h"

/* As a pb_plan's `visible` and `visible_score`. */
typedef struct pb_masks {
    pb_guard visible;
    pb_term visible_score;
} pb_masks;

/* `key` is the variable of the keys' axis. */
pb_masks pb_find_masks(pb_term_pool *terms, pb_term score, pb_index key);

#endif
