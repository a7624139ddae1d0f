/* A plan of symbolic size, as several sets of launches of which a run takes one. */
#ifndef PB_CODEGEN_VARIANTS_H
#define PB_CODEGEN_VARIANTS_H

#include "codegen/launch.h"
#include "codegen/workload.h"

/* Selects and emits a plan's launches, for every variant. The preference, which may be NULL, is for
 * the typical sizes. */
void pb_generate_variants(pb_schedule *schedule, const pb_plan *plan, pb_workload workload,
                          pb_preference *preference, pb_emitted *emitted);

#endif
