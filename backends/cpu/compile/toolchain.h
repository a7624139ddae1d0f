/* The system's C compiler, which turns kernels into one shared object. */
#ifndef PB_CPU_COMPILE_TOOLCHAIN_H
#define PB_CPU_COMPILE_TOOLCHAIN_H

#include "base/options.h"
#include "cpu/compile/machine.h"

/* Finds a compiler for the machine, and sets the target's details, toolchain and cache key. If
 * there is none, it gives the reason and the way out. */
const char *pb_cpu_find_compiler(pb_arena *arena, const pb_cpu_machine *machine,
                                 const pb_options *options, pb_target *target);

/* The source with its macros expanded, from malloc. */
pb_error *pb_cpu_preprocess(const pb_target *target, const char *source, pb_buffer *text);

/* As pb_backend has them. There must be at least one object to link. */
pb_error *pb_cpu_compile(const pb_target *target, const char *source, pb_buffer *code);
pb_error *pb_cpu_link(const pb_target *target, const pb_bytes *codes, int32_t count,
                      pb_buffer *module);

#endif
