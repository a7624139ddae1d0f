/* A double of NVRTC. It plays the version in its file's name, as in libnvrtc.so.12, or else that in
 * PB_EMULATOR_NVRTC. */
#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/compile/nvrtc_symbols.h"
#include "emulator/compiler.h"

PB_NVRTC_FUNCTIONS(EXPORT)

enum {
    INVALID_OPTION = 5
};

/* With the first and last versions that know each. */
static const struct {
    int capability, first, last;
} architectures[] = {
    {75, 0, INT_MAX},      {80, 0, INT_MAX},      {86, 0, INT_MAX},      {87, 0, INT_MAX},
    {89, 0, INT_MAX},      {90, 0, INT_MAX},      {100, 12080, INT_MAX}, {101, 12080, 12090},
    {103, 12090, INT_MAX}, {110, 13000, INT_MAX}, {120, 12080, INT_MAX}, {121, 12090, INT_MAX},
};
enum {
    ARCHITECTURE_COUNT = sizeof architectures / sizeof *architectures
};

/* 12040 for 12.4. */
static int version(void) {
    Dl_info own;
    const char *suffix = dladdr(architectures, &own) ? strstr(own.dli_fname, "nvrtc.so.") : NULL;
    const char *setting = getenv("PB_EMULATOR_NVRTC");
    return suffix    ? (int)strtol(suffix + strlen("nvrtc.so."), NULL, 10) * 1000
           : setting ? (int)strtol(setting, NULL, 10)
                     : 13000;
}

int nvrtcVersion(int *major, int *minor) {
    *major = version() / 1000;
    *minor = version() % 1000 / 10;
    return 0;
}

static int list_known(int *capabilities) {
    int count = 0;
    for (int i = 0; i < ARCHITECTURE_COUNT; i++) {
        if (architectures[i].first <= version() && version() <= architectures[i].last) {
            capabilities[count++] = architectures[i].capability;
        }
    }
    return count;
}

int nvrtcGetNumSupportedArchs(int *count) {
    *count = list_known((int[ARCHITECTURE_COUNT]){0});
    return 0;
}

int nvrtcGetSupportedArchs(int *capabilities) {
    list_known(capabilities);
    return 0;
}

int nvrtcCompileProgram(void *program, int option_count, const char *const *options) {
    const char *architecture = "_0";
    for (int i = 0; i < option_count; i++) {
        architecture =
            strstr(options[i], "--gpu-architecture=") ? strchr(options[i], '=') + 1 : architecture;
    }
    int capability = (int)strtol(strchr(architecture, '_') + 1, NULL, 10);
    char number[32];
    snprintf(number, sizeof number, "-D__CUDA_ARCH__=%d0", capability);
    char *features = strcmp(architecture, "sm_90a") == 0 ? "-D__CUDA_ARCH_FEAT_SM90_ALL" : NULL;

    compilation *job = program;
    job->compiler_version = version();
    if (version() < 12040 && strstr(job->source, "#define FORMAT format::e4m3")) {
        return fail_compilation(job, "mma with e4m3 needs PTX 8.4");
    }
    int known[ARCHITECTURE_COUNT];
    for (int i = list_known(known) - 1; i >= 0; i--) {
        if (capability == known[i]) {
            return compile_for_host(program, architecture, (char *[]){number, features});
        }
    }
    return INVALID_OPTION;
}

PROGRAM_FUNCTIONS(nvrtc)
RESULT_FUNCTIONS(nvrtcGetProgramLog, log)
RESULT_FUNCTIONS(nvrtcGetCUBIN, module)
RESULT_FUNCTIONS(nvrtcGetPTX, module)
