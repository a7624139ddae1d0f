/* The methods for scatter plans that have files of their own. */
#ifndef PB_GPU_COMPILE_SCATTER_METHODS_H
#define PB_GPU_COMPILE_SCATTER_METHODS_H

#include "select/candidates.h"

/* Gives false for a plan that it does not suit. */
bool pb_gpu_offer_bins(pb_candidates *list, const pb_plan *plan);

/* For any combiner but PB_COPY. */
bool pb_gpu_offer_segments(pb_candidates *list, const pb_plan *plan);

#endif
