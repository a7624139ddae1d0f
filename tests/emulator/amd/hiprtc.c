/* A double of hiprtc and comgr. Like them, it ends the process for an unknown architecture, and has
 * a header of its own that pb's source cannot follow. */
#include <stdbool.h>
#include <stdlib.h>

#include "emulator/compiler.h"
#include "hip/compile/hiprtc_symbols.h"

PB_HIPRTC_FUNCTIONS(EXPORT)
PB_COMGR_FUNCTIONS(EXPORT)
__attribute__((visibility("default"))) void amd_comgr_get_version(size_t *major, size_t *minor);

#define ISA "amdgcn-amd-amdhsa--"
static const char *const known[] = {ISA "gfx803",  ISA "gfx906",  ISA "gfx90a",  ISA "gfx942",
                                    ISA "gfx1030", ISA "gfx1031", ISA "gfx1032", ISA "gfx1100",
                                    ISA "gfx1102", ISA "gfx1201"};

/* The release of ROCm, as 603 for 6.3. */
static long release(void) {
    const char *version = getenv("PB_EMULATOR_HIP_VERSION");
    return version ? strtol(version, NULL, 10) / 100000 : 603;
}

void amd_comgr_get_version(size_t *major, size_t *minor) {
    *major = release() <= 603 ? 2 : 3;
    *minor = 0;
}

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
    bool omits_header = false;
    for (int i = 0; i < option_count; i++) {
        omits_header |= strcmp(options[i], "--hiprtc-no-builtin-header") == 0;
        architecture =
            strstr(options[i], "--offload-arch=") ? strchr(options[i], '=') + 1 : architecture;
    }
    compilation *job = program;
    if (omits_header && release() < 603) {
        return fail_compilation(job, "unsupported option '--hiprtc-no-builtin-header'");
    }
    if (!omits_header && (release() > 603 || strcmp(job->header_name, "hiprtc_runtime.h") != 0)) {
        return fail_compilation(job, "redefinition of what hiprtc_runtime.h defines");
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
