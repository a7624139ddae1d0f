/* What this machine's processor can do. */
#ifndef PB_PLATFORM_PROCESSOR_H
#define PB_PLATFORM_PROCESSOR_H

#include <stddef.h>
#include <stdint.h>

/* A set of architectures. */
typedef uint32_t pb_cpu_levels;

/* Those that the processor and the operating system support. */
pb_cpu_levels pb_host_levels(void);

/* An architecture and all that it extends; none for an unknown name. */
pb_cpu_levels pb_levels_within(const char *architecture);

/* The best of the host's, as targets name it. A processor below "x86-64-v2" is "x86-64", which no
 * target is made for. */
const char *pb_host_architecture(void);

/* 0 if code for `architecture` cannot run on a processor with these levels; else higher is better.
 */
int32_t pb_host_rate(pb_cpu_levels supported, const char *architecture);

void pb_host_model(char *model, size_t size);

/* The memory of the machine or its container, and one core's second-level cache. 0 if the system
 * does not tell. */
int64_t pb_host_memory_bytes(void);
int64_t pb_host_l2_bytes(void);

#endif
