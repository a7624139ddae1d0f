/* A double of NVRTC. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/compile/nvrtc_symbols.h"
#include "emulator/compiler.h"

PB_NVRTC_FUNCTIONS(EXPORT)

int nvrtcCompileProgram(void *program, int option_count, const char *const *options) {
    static const int known[] = {75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121};
    const char *architecture = "_0";
    for (int i = 0; i < option_count; i++) {
        architecture =
            strstr(options[i], "--gpu-architecture=") ? strchr(options[i], '=') + 1 : architecture;
    }
    int capability = (int)strtol(strchr(architecture, '_') + 1, NULL, 10);
    char number[32];
    snprintf(number, sizeof number, "-D__CUDA_ARCH__=%d0", capability);
    char *features = strcmp(architecture, "sm_90a") == 0 ? "-D__CUDA_ARCH_FEAT_SM90_ALL" : NULL;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (capability == known[i]) {
            return compile_for_host(program, architecture, (char *[]){number, features});
        }
    }
    return PB_NVRTC_ERROR_INVALID_OPTION;
}

int nvrtcVersion(int *major, int *minor) {
    *major = 13;
    *minor = 0;
    return 0;
}

PROGRAM_FUNCTIONS(nvrtc)
RESULT_FUNCTIONS(nvrtcGetProgramLog, log)
RESULT_FUNCTIONS(nvrtcGetCUBIN, module)
RESULT_FUNCTIONS(nvrtcGetPTX, module)
