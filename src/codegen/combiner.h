/* What a skeleton with one combiner, a scan or a scatter, is told about it. */
#ifndef PB_CODEGEN_COMBINER_H
#define PB_CODEGEN_COMBINER_H

#include "codegen/kernel.h"

/* Of the elements that such a plan combines. */
static inline pb_type pb_combined_type(const pb_term_pool *terms, const pb_plan *plan) {
    return pb_term_type(terms, plan->reductions.items[0].operand);
}

/* Defines the type ELEMENT, its IDENTITY, the scalar function COMBINE, and IS_COMPENSATED for a sum
 * of floats. A CPU's kernel also gets the hook `combine(a, earlier, later)`, on whole vectors.
 * Only that hook serves PB_COPY. */
void pb_kernel_combiner(pb_kernel *kernel, const pb_reduction *reduction);

#endif
