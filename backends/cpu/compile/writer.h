/* What the generators share in writing a kernel: the dialect, and hooks with lanes. */
#ifndef PB_CPU_COMPILE_WRITER_H
#define PB_CPU_COMPILE_WRITER_H

#include "codegen/kernel.h"

typedef struct pb_cpu_writer {
    pb_kernel *kernel;
    pb_arena *arena;
    pb_index_pool *indices;
    pb_term_pool *terms;
    int32_t width; /* lanes in each of the kernel's vectors */
    int32_t variable_count;
    pb_number_format dot_format; /* of the left operand, in a packed dot product */
} pb_cpu_writer;

pb_cpu_writer pb_cpu_begin(pb_emitter *emitter, const pb_plan *plan, int32_t width);

/* `skeleton` is a file of cpu/kernels. */
void pb_cpu_finish(pb_cpu_writer *writer, const char *skeleton, pb_index tasks,
                   int64_t scratch_bytes);

/* Sets up kernels/tile.h. */
void pb_cpu_define_tile(pb_cpu_writer *writer, int64_t rows, int64_t vectors, pb_type sum,
                        pb_type panel);

/* A variable for a hook's lanes. */
pb_index pb_cpu_lane(pb_cpu_writer *writer);

/* Adds a parameter to a hook, and returns it. */
pb_index pb_cpu_parameter(pb_cpu_writer *writer, pb_hook *hook, pb_index extent);

/* Adds one that is a flat position in some axes, and binds them to it. */
pb_index pb_cpu_bind(pb_cpu_writer *writer, pb_hook *hook, const pb_axes *axes);

void pb_cpu_input(pb_cpu_writer *writer, pb_hook *hook, pb_term term, bool per_lane);

/* Prints a hook with lanes along the flat positions of `axes`, as `name_whole` and `name_tail`.
 * Their last parameter is the number of a chunk of lanes. The tail's spare lanes store nothing, and
 * give `padding`; with PB_NO_TERM they repeat the last real lane. */
void pb_cpu_lane_hook(pb_cpu_writer *writer, pb_hook hook, const pb_axes *axes, pb_term padding);

#endif
