/* What every GPU generator uses to question its plan and to write a kernel's hooks. */
#ifndef PB_GPU_COMPILE_WRITER_H
#define PB_GPU_COMPILE_WRITER_H

#include "gpu/compile/gpu.h"

enum {
    PB_GPU_WIDEST_ACCESS = 16, /* in bytes */
    PB_GPU_MOST_LANES = 8,
};

typedef struct pb_gpu_writer {
    pb_emitter *emitter;
    const pb_plan *plan;
    const pb_gpu *gpu;
    pb_arena *arena;
    pb_index_pool *indices;
    pb_term_pool *terms;

    pb_kernel *kernel; /* between pb_gpu_begin and pb_gpu_finish */
    int32_t variable_count;
} pb_gpu_writer;

pb_gpu_writer pb_gpu_writer_for(pb_emitter *emitter, const pb_plan *plan);

/* A writer may write several kernels in turn. Finishing defines THREADS and SHARED_BYTES, and lets
 * the kernel start early where the GPU can. */
void pb_gpu_begin(pb_gpu_writer *writer);
void pb_gpu_finish(pb_gpu_writer *writer, const char *skeleton, pb_index blocks,
                   pb_kernel_traits traits);

/* A new index variable. */
pb_index pb_gpu_variable(pb_gpu_writer *writer, pb_index extent);
pb_index pb_gpu_fixed_variable(pb_gpu_writer *writer, int64_t extent);

/* group * size + member. */
pb_index pb_gpu_position(pb_gpu_writer *writer, pb_index group, int64_t size, pb_index member);

/* Binds all of `axes` to a chunk of them, which has an element for each of the hook's lanes. Those
 * must divide the last axis. */
void pb_gpu_bind_chunk(pb_gpu_writer *writer, pb_hook *hook, const pb_axes *axes, pb_index chunk);

/* How many groups of `size` cover `count`. The kernel's indices will reach the last group's end. */
pb_index pb_gpu_cover(pb_gpu_writer *writer, pb_index count, int64_t size);

pb_axes pb_gpu_join_axes(pb_gpu_writer *writer, const pb_axes *first, const pb_axes *second);

/* ---- Questions ---- */

/* A size of block that spreads this many threads over the whole GPU. */
int32_t pb_gpu_block_threads(const pb_gpu_writer *writer, int64_t threads);

int64_t pb_gpu_typical_size(pb_gpu_writer *writer, const pb_axes *axes);

/* The greatest power of two, up to `most`, that divides the last axis's extent; 1 with no axes. */
int32_t pb_gpu_lanes(pb_gpu_writer *writer, const pb_axes *axes, int32_t most);

/* The number of elements in the widest access, for the widest type that the plan loads or stores
 * along the last of `axes`. */
int32_t pb_gpu_widest_lanes(pb_gpu_writer *writer, const pb_axes *axes);

/* Whether neighbours along the last of `axes` are neighbours at `offset`. */
bool pb_gpu_runs_along(pb_gpu_writer *writer, pb_index offset, const pb_axes *axes);

/* The bytes for one point that `roots` load from neighbouring addresses along the last of `axes`.
 * Loads that do not depend on `other` axes count for little, since caches serve them. */
double pb_gpu_bytes_along(pb_gpu_writer *writer, pb_term_vector roots, const pb_axes *axes,
                          const pb_axes *other);

/* Whether a term may be evaluated before the kernel's predecessors have ended. */
bool pb_gpu_is_early(pb_gpu_writer *writer, pb_term term);

/* ---- Fetching ahead ----
 *
 * A compiler moves no load above a store or a barrier, so a hook that loads for itself waits for
 * memory each time. Instead its loads become hooks of their own, which the skeleton calls as early
 * as it likes, and passes on what they gave: see `fetched` in gpu/kernels/fetched.cuh. */

/* The loads that the roots and the stores are sure to make, and whose addresses depend on no given
 * value. */
pb_term_vector pb_gpu_sure_loads(pb_gpu_writer *writer, pb_term_vector roots,
                                 pb_store_vector stores);

/* The registers that one lane of each takes. */
double pb_gpu_load_registers(pb_gpu_writer *writer, pb_term_vector loads);

/* Writes a hook like `hook` for each load, defines `type` as the `fetched` that calls them, and
 * appends them to the hook's inputs. */
void pb_gpu_fetch(pb_gpu_writer *writer, const char *type, pb_hook *hook, pb_term_vector loads);

#endif
