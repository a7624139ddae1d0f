/* The CPU's generators. Each adds the launches that carry out a plan of its skeleton, perhaps by
 * rewriting it as plans for the others. */
#ifndef PB_CPU_COMPILE_GENERATE_H
#define PB_CPU_COMPILE_GENERATE_H

#include "codegen/kernel.h"

void pb_cpu_generate_map(pb_emitter *emitter, const pb_plan *plan);
void pb_cpu_generate_stencil(pb_emitter *emitter, const pb_plan *plan); /* with line buffers */
void pb_cpu_generate_reduce(pb_emitter *emitter, const pb_plan *plan);
void pb_cpu_generate_contract(pb_emitter *emitter, const pb_plan *plan);
void pb_cpu_generate_sort(pb_emitter *emitter, const pb_plan *plan);
void pb_cpu_generate_attention(pb_emitter *emitter, const pb_plan *plan);

/* A map without inner axes that also sets `alarm`, an i32, if `size` is NaN or reaches `limit` at
 * any point. `size` is an f32 that is never negative; neighbouring points' may count together. */
typedef struct pb_cpu_watch {
    pb_term size;
    double limit;
    pb_storage alarm;
} pb_cpu_watch;

void pb_cpu_generate_watched_map(pb_emitter *emitter, const pb_plan *plan, pb_cpu_watch watch);

/* As pb_target has it. */
bool pb_cpu_fuses_attention(const pb_target *target, pb_type type, int64_t depth,
                            int64_t value_depth);

#endif
