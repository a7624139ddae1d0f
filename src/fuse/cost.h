/* The cost model of fusion: storing a value against computing it wherever it is read. Each question
 * is asked once the tally has all the value's reads, and before it has any that computing it makes.
 */
#ifndef PB_FUSE_COST_H
#define PB_FUSE_COST_H

#include "fuse/reads.h"

/* Whether a value that its readers could recompute is better given a kernel of its own. */
bool pb_should_be_stored(const pb_read_tally *tally, pb_value value);

/* Whether a member of a group is better left for its one reader to compute. */
bool pb_is_better_deferred(const pb_read_tally *tally, pb_value value);

#endif
