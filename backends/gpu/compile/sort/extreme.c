/* Has a search for an extreme's position read each row once, as one reduction. */
#include "select/extreme.h"

#include "gpu/compile/selectors.h"

bool pb_gpu_propose_extreme(pb_candidates *list, const pb_plan *plan) {
    pb_extreme extreme;
    if (!pb_find_extreme(list->schedule, plan, &extreme)) {
        return false;
    }
    const pb_plan *packed = pb_pack_extreme(list->schedule, plan, &extreme);
    return packed && pb_propose(list, packed);
}
