/* Lets a device run repeats, branches and loops by itself.
 *
 * A repeat is only unrolled, with new arguments for each iteration. A loop's launches are the same
 * in every iteration, so its kernels read the counter from memory. There a *decision* keeps it: a
 * kernel that runs before the loop and after each iteration, or before a branch. */
#ifndef PB_CODEGEN_CONTROL_H
#define PB_CODEGEN_CONTROL_H

#include "codegen/generate.h"

/* The settings of a target's method for decisions. A branch has only a condition. */
typedef struct pb_decision {
    pb_storage condition, trips, counter;
    pb_index symbol;
} pb_decision;

/* The draft of a step that is not a launch, which must be made before those of its body. */
pb_draft pb_draft_control(pb_schedule *schedule, const pb_action *action, pb_emitted *emitted);

/* Sets `is_self_contained` in each draft of control flow, once all have their lengths. */
void pb_find_self_contained(const pb_schedule *schedule, pb_drafts drafts);

#endif
