/* The NVIDIA GPU that PB_EMULATOR_ARCHITECTURE names, from the programming guide's table of compute
 * capabilities. */
#include <stdlib.h>
#include <string.h>

#include "emulator/driver.h"

chip device_chip(void) {
    int capability = (int)setting("PB_EMULATOR_ARCHITECTURE", 90);
    int kibibytes = capability == 75                       ? 64
                    : capability == 80 || capability == 87 ? 163
                    : capability >= 90 && capability < 120 ? 227
                                                           : 99;
    return (chip){capability, 32, 48 * 1024, kibibytes * 1024, UINT64_MAX};
}

static bool is_tegra(int capability) {
    return capability == 87 || capability == 101 || capability == 110;
}

bool device_runs(const char *architecture) {
    const char *underscore = strchr(architecture, '_');
    int capability = underscore ? (int)strtol(underscore + 1, NULL, 10) : 0;
    int device = device_chip().capability;
    if (strstr(architecture, "compute_")) {
        return capability <= device;
    }
    bool runs_only_there = architecture[strlen(architecture) - 1] == 'a' || is_tegra(capability);
    return runs_only_there || is_tegra(device)
               ? capability == device
               : capability <= device && capability / 10 == device / 10;
}
