/* The option "dump". Without it, these do nothing. */
#ifndef PB_COMPILE_DUMP_H
#define PB_COMPILE_DUMP_H

#include "compile/compilation.h"
#include "fuse/fuse.h"

void pb_dump_start(pb_compilation *compilation);
void pb_dump_graph(pb_compilation *compilation, const char *pass, const pb_graph *graph);
void pb_dump_layout(pb_compilation *compilation, const pb_target_build *build,
                    const pb_layout_plan *layout);
void pb_dump_fusion(pb_compilation *compilation, const pb_fusion *fusion, int32_t entry);
void pb_dump_launches(pb_compilation *compilation, const pb_schedule *schedule, pb_drafts drafts,
                      int32_t entry);
void pb_dump_memory(pb_compilation *compilation, const pb_schedule *schedule, pb_drafts drafts,
                    const pb_memory_plan *plan, int32_t entry);

void pb_dump_text(pb_compilation *compilation, const pb_target *target, const char *name,
                  const pb_text *text);

/* Writes the sources if `codes` is NULL, so that they are there when one fails to compile. */
void pb_dump_kernels(pb_compilation *compilation, const pb_target_build *build,
                     pb_kernel_source_vector sources, const pb_bytes *codes);

#endif
