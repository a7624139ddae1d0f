/* Running GPU programs with no GPU: see docs/emulator.md. */
#ifndef PB_TESTS_SUPPORT_EMULATOR_H
#define PB_TESTS_SUPPORT_EMULATOR_H

#include "emulator/counts.h"

/* Makes a back end's target and device an emulated GPU of an architecture such as "sm_80" or
 * "gfx942", in this process and its children, and gives that back end's name. The first call must
 * come before any use of it, since libraries are opened once. A later one changes the architecture.
 */
const char *use_emulator(const char *architecture);

/* These two are of the vendor that was named last. */
const emulated_counts *emulator_counts_now(void);
void *emulator_symbol(const char *name);

#endif
