/* Turning sources into machine code: in parallel, and through the disk cache. */
#ifndef PB_CODEGEN_BUILD_H
#define PB_CODEGEN_BUILD_H

#include "codegen/backend.h"

/* The machine code of each source, in `arena`. It reads the options "cache" and "jobs", and reports
 * progress, which may cancel it. An error names the label of the source that failed.
 *
 * With `may_join`, some sources' code may be in that of an earlier one, and their own empty. */
pb_bytes *pb_build_kernels(pb_arena *arena, const pb_target *target, const pb_options *options,
                           pb_kernel_source_vector sources, bool may_join);

#endif
