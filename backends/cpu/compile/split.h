/* Reductions whose rows are few and long. */
#ifndef PB_CPU_COMPILE_SPLIT_H
#define PB_CPU_COMPILE_SPLIT_H

#include "codegen/kernel.h"

/* Generates a reduce plan in pieces, if its skeleton would have only `parallel_items` things to
 * share among threads and that is too few. Otherwise it does nothing, and returns false. */
bool pb_cpu_split_reduction(pb_emitter *emitter, const pb_plan *plan, double parallel_items);

#endif
