/* Kernels whose source the user wrote. */
#ifndef PB_CODEGEN_CUSTOM_H
#define PB_CODEGEN_CUSTOM_H

#include "codegen/kernel.h"
#include "graph/custom.h"

/* In the source of just those kernels. */
#define PB_USER_SOURCE_MARK "\n/* The user's source. */\n"

/* Writes the user's function for the target's back end, and `HOOK void run_task(a, task)` to call
 * it. `family` is the name that also serves this back end, or NULL. */
const pb_custom_kernel *pb_kernel_custom(pb_kernel *kernel, const char *family);

#endif
