/* A double of hiprtc and comgr. Like them, it ends the process for an unknown architecture. */
#include <stdlib.h>

#include "emulator/compiler.h"
#include "hip/compile/hiprtc_symbols.h"

PB_HIPRTC_FUNCTIONS(EXPORT)
PB_COMGR_FUNCTIONS(EXPORT)

#define ISA "amdgcn-amd-amdhsa--"
static const char *const known[] = {ISA "gfx803",  ISA "gfx906",  ISA "gfx90a",  ISA "gfx942",
                                    ISA "gfx1030", ISA "gfx1031", ISA "gfx1032", ISA "gfx1100",
                                    ISA "gfx1102", ISA "gfx1201"};

int amd_comgr_get_isa_count(size_t *count) {
    *count = sizeof known / sizeof *known;
    return 0;
}

int amd_comgr_get_isa_name(size_t number, const char **name) {
    *name = known[number];
    return 0;
}

int hiprtcCompileProgram(void *program, int option_count, const char *const *options) {
    const char *architecture = "";
    for (int i = 0; i < option_count; i++) {
        architecture =
            strstr(options[i], "--offload-arch=") ? strchr(options[i], '=') + 1 : architecture;
    }
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (strcmp(known[i] + strlen(ISA), architecture) == 0) {
            return compile_for_host(program, architecture, (char *[]){"-D__AMDGCN__", NULL});
        }
    }
    abort();
}

PROGRAM_FUNCTIONS(hiprtc)
RESULT_FUNCTIONS(hiprtcGetProgramLog, log)
RESULT_FUNCTIONS(hiprtcGetCode, module)
