#ifndef PB_EMULATOR_AMD_CHIP_H
#define PB_EMULATOR_AMD_CHIP_H

/* What PB_EMULATOR_AMD_ARCHITECTURE says, such as "gfx942". */
const char *amd_architecture(void);

#endif
