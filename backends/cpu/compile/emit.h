/* What the CPU's emitters share: the dialect, and hooks with lanes. */
#ifndef PB_CPU_COMPILE_EMIT_H
#define PB_CPU_COMPILE_EMIT_H

#include "codegen/kernel.h"

/* C with vector extensions, as cpu/kernels/prelude.h sets it up. */
extern const pb_dialect pb_cpu_dialect;

/* The same with a register's worth of bytes in each vector, and whether that serves a map whose
 * lanes run along `axis`. An emitter sets it before it begins. */
extern const pb_dialect pb_cpu_byte_dialect;
bool pb_cpu_suits_byte_dialect(pb_schedule *schedule, const pb_plan *map, const pb_axes *axis);

/* An emitter's first call, which gives the lanes in each of the kernel's vectors: 4, 8 or 16, and
 * for bytes up to 64. For scalar code, give the machine's width. */
void pb_cpu_begin(pb_kernel *kernel, int64_t width);

/* Its last. `skeleton` is a path such as "cpu/kernels/map.c". */
void pb_cpu_finish(pb_kernel *kernel, const char *skeleton, pb_index tasks, int64_t scratch_bytes);

/* Sets up kernels/tile.h. `dot` is the left operand's format in a packed dot product, or else 0. */
void pb_cpu_define_tile(pb_kernel *kernel, int64_t rows, int64_t vectors, pb_type sum,
                        pb_type panel, pb_number_format dot);

/* Defines a macro of x, a vector of that type, that gives it as a vector of SUM. */
void pb_cpu_define_widening(pb_kernel *kernel, const char *macro, pb_type type);

/* Prints a hook with lanes along the flat positions of `axes`, as `name_whole` and `name_tail`.
 * Their last parameter is the number of a chunk of lanes. The tail's spare lanes store nothing, and
 * give `padding`; with PB_NO_TERM they repeat the last real lane. */
void pb_cpu_lane_hook(pb_kernel *kernel, pb_hook hook, const pb_axes *axes, pb_term padding);

bool pb_cpu_uses_any(pb_term_pool *terms, pb_term term, const pb_axes *axes);

/* The subscripts that all of a hook's lanes along `axes` share, and that no guard can skip. */
pb_term_vector pb_cpu_shared_subscripts(pb_term_pool *terms, const pb_hook *hook,
                                        const pb_axes *axes);

/* Makes those the hook's last inputs, so that the skeleton can load and check them once for several
 * chunks, with FIND_SUBSCRIPTS and SUBSCRIPTS. Call it before pb_cpu_lane_hook. */
void pb_cpu_hoist_subscripts(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes);

#endif
