/* What this machine's processor can do. */
#ifndef PB_CPU_RUN_HOST_H
#define PB_CPU_RUN_HOST_H

#include <stddef.h>
#include <stdint.h>

/* The best architecture that the processor and the operating system support, as targets name it. A
 * processor below "x86-64-v2" is "x86-64", which no target is made for. */
const char *pb_host_architecture(void);

/* 0 if code for `architecture` cannot run on a processor whose best is `best`; else higher is
 * better. */
int32_t pb_host_rate(const char *best, const char *architecture);

void pb_host_model(char *model, size_t size);

#endif
