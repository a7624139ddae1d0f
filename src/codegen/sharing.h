/* Numbers that differ from layer to layer, where a kernel is no faster for knowing them: the start
 * of a slice, a scale, a zero point. They are passed as arguments, so that the layers share a
 * kernel. */
#ifndef PB_CODEGEN_SHARING_H
#define PB_CODEGEN_SHARING_H

#include "codegen/kernel.h"

enum {
    PB_LONGEST_PRINTED_SUM = 8 /* of sizes, in products, such as a concatenation's widths */
};

/* Whether an index has no variables, and is so long that it is to be passed whole. */
bool pb_passes_index(const pb_kernel *kernel, pb_index index);

/* The part of an offset to pass as the start of its storage, or 0. */
int64_t pb_start_to_pass(pb_kernel *kernel, pb_index offset);

/* Whether an operand of this operation is a constant to pass. */
bool pb_passes_operand(const pb_kernel *kernel, pb_scalar_op op, const pb_term_node *operand);

#endif
