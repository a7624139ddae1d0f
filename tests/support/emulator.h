/* Running CUDA programs with no GPU: see docs/emulator.md. */
#ifndef PB_TESTS_SUPPORT_EMULATOR_H
#define PB_TESTS_SUPPORT_EMULATOR_H

#include "emulator/counts.h"

/* Makes the target "cuda" and the device "cuda:0" an emulated GPU of an architecture such as
 * "sm_80", in this process and its children. The first call must come before any use of CUDA, since
 * the libraries are opened once. A later call changes the architecture. */
void use_emulator(const char *architecture);

/* These two need use_emulator first. */
const emulated_counts *emulator_counts_now(void);
void *emulator_symbol(const char *name);

#endif
