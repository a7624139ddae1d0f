/* The AMD GPU that PB_EMULATOR_AMD_ARCHITECTURE names. */
#include "emulator/amd/chip.h"

#include <stdlib.h>
#include <string.h>

#include "emulator/driver.h"

const char *amd_architecture(void) {
    const char *name = getenv("PB_EMULATOR_AMD_ARCHITECTURE");
    return name ? name : "gfx942";
}

/* A name's digits are hexadecimal, and all but the last two are the generation. */
chip device_chip(void) {
    long number = strtol(amd_architecture() + strlen("gfx"), NULL, 16);
    long generation = number >> 8;
    bool is_cdna = generation == 9 && (number == 0x908 || number == 0x90a || number >= 0x940);
    int shared_bytes = (int)setting("PB_EMULATOR_LDS", 64L * 1024);
    return (chip){.warp_size = generation == 9 ? 64 : 32,
                  .default_shared_bytes = shared_bytes,
                  .most_shared_bytes = shared_bytes,
                  .most_threads = UINT32_MAX,
                  .has_rocm_graphs = true,
                  .family = is_cdna              ? EMULATED_CDNA
                            : generation == 0x11 ? EMULATED_RDNA3
                            : generation == 0x12 ? EMULATED_RDNA4
                                                 : 0};
}

bool device_runs(const char *architecture) {
    return strcmp(architecture, amd_architecture()) == 0;
}
