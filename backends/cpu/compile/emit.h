/* What the CPU's emitters share: the dialect, and hooks with lanes. */
#ifndef PB_CPU_COMPILE_EMIT_H
#define PB_CPU_COMPILE_EMIT_H

#include "codegen/kernel.h"

/* C with vector extensions, as cpu/kernels/prelude.h sets it up. */
extern const pb_dialect pb_cpu_dialect;

/* An emitter's first call, which gives the lanes in each of the kernel's vectors: 4, 8 or 16. For
 * scalar code, give the machine's width. */
void pb_cpu_begin(pb_kernel *kernel, int64_t width);

/* Its last. `skeleton` is a path such as "cpu/kernels/map.c". */
void pb_cpu_finish(pb_kernel *kernel, const char *skeleton, pb_index tasks, int64_t scratch_bytes);

/* Sets up kernels/tile.h. `dot` is the left operand's format in a packed dot product, or else 0. */
void pb_cpu_define_tile(pb_kernel *kernel, int64_t rows, int64_t vectors, pb_type sum,
                        pb_type panel, pb_number_format dot);

/* Prints a hook with lanes along the flat positions of `axes`, as `name_whole` and `name_tail`.
 * Their last parameter is the number of a chunk of lanes. The tail's spare lanes store nothing, and
 * give `padding`; with PB_NO_TERM they repeat the last real lane. */
void pb_cpu_lane_hook(pb_kernel *kernel, pb_hook hook, const pb_axes *axes, pb_term padding);

#endif
