/* Has kernels write variables directly, where that is safe. */
#ifndef PB_FUSE_IN_PLACE_H
#define PB_FUSE_IN_PLACE_H

#include "plan/schedule.h"

/* The actions without the copies to those variables. They name the schedule's storages and terms.
 */
pb_action_vector pb_update_in_place(pb_schedule *schedule, pb_action_vector actions);

#endif
