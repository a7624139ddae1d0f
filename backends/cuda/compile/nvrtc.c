/* NVRTC is found through PB_NVRTC_LIBRARY, else by the loader, else in the usual folders of the
 * CUDA toolkit. A failure to find it is not remembered, so a later call tries again. */
#include "cuda/compile/nvrtc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/compile/nvrtc_symbols.h"
#include "cuda/run/driver.h"
#include "gpu/compile/compiler.h"
#include "platform/loader.h"
#include "platform/process.h"
#include "platform/threads.h"

#define FIELD(name, ...) int (*name)(__VA_ARGS__);
typedef struct nvrtc_functions {
    PB_NVRTC_FUNCTIONS(FIELD)
} nvrtc_functions;

static nvrtc_functions bound; /* those of the library that was opened last */
#define ROW(name, ...) {#name, &bound.name},
static const pb_loader_symbol symbols[] = {PB_NVRTC_FUNCTIONS(ROW){0}};

#define VARIABLE "PB_NVRTC_LIBRARY"
static const char *const only_12[] = {"libnvrtc.so.12", NULL};
static const char *const only_13[] = {"libnvrtc.so.13", NULL};
static const char *const either[] = {"libnvrtc.so.13", "libnvrtc.so.12", NULL};
static const char *const roots[] = {"CUDA_HOME",       "CUDA_PATH", "CONDA_PREFIX",
                                    "/usr/local/cuda", "/opt/cuda", NULL};

#define LANGUAGE_OPTION "--std=c++17"
#define SPACE_OPTION "--device-as-default-execution-space"
#define QUIET_OPTION "--diag-suppress=177" /* a kernel leaves most of its prelude unused */

enum {
    MOST_ARCHITECTURES = 64
};

typedef struct compiler {
    nvrtc_functions calls;
    int capabilities[MOST_ARCHITECTURES]; /* 86 for sm_86; zeros follow those that it knows */
    pb_nvrtc_identity identity;           /* `major` is 0 until it has been opened */
} compiler;

static pb_lock lock;
static compiler preferred, other;

/* ---- Finding it ---- */

static pb_wanted_library library_named(const char *const *names) {
    const char *advice = "compiling for NVIDIA GPUs needs NVRTC 12 or 13: install the CUDA toolkit "
                         "or pip's nvidia-cuda-nvrtc";
    return (pb_wanted_library){"NVRTC", advice, VARIABLE, names, roots, symbols};
}

/* A library that the user has named is the only one. */
static bool can_choose(const char *const *names) {
    pb_wanted_library wanted = library_named(names);
    return !pb_environment(VARIABLE) && pb_loader_search(&wanted);
}

static pb_error *open_compiler(const char *const *names, compiler *nvrtc) {
    pb_wanted_library wanted = library_named(names);
    void *library = NULL;
    PB_RETURN_IF_ERROR(pb_loader_open(&wanted, &library));
    nvrtc->calls = bound;
    const char *path = pb_loader_path(library, symbols[0].name);
    int major = 0;
    int minor = 0;
    if (nvrtc->calls.nvrtcVersion(&major, &minor) != 0 || major < 12) {
        return pb_error_new(PB_UNAVAILABLE, "%s is NVRTC %d.%d; pb needs NVRTC 12 or 13", path,
                            major, minor);
    }

    int count = 0;
    if (nvrtc->calls.nvrtcGetNumSupportedArchs(&count) != 0 || count > MOST_ARCHITECTURES ||
        nvrtc->calls.nvrtcGetSupportedArchs(nvrtc->capabilities) != 0) {
        return pb_error_new(PB_UNAVAILABLE, "%s cannot list its architectures", path);
    }

    /* NVRTC opens its built-in headers' library by bare name, which finds nothing when its folder
     * is not on the loader's path, unless that library is loaded already. */
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    (void)pb_loader_open_beside(path, builtins);

    nvrtc->identity = (pb_nvrtc_identity){major, minor};
    snprintf(nvrtc->identity.cache_key, sizeof nvrtc->identity.cache_key,
             "nvrtc %d.%d %s " LANGUAGE_OPTION " " SPACE_OPTION, major, minor,
             pb_gpu_stamp_of(path).text);
    return NULL;
}

static pb_error *open_preferred(void) {
    int32_t driver = pb_environment(VARIABLE) ? 0 : pb_cuda_driver_version();
    bool wants_12 = driver > 0 && driver < 13000 && can_choose(only_12);
    return open_compiler(wants_12 ? only_12 : either, &preferred);
}

/* There need be no other. */
static pb_error *open_other(void) {
    const char *const *names = preferred.identity.major == 12 ? only_13 : only_12;
    return can_choose(names) ? open_compiler(names, &other) : NULL;
}

static bool knows(const compiler *nvrtc, const char *architecture) {
    long capability = strtol(architecture + strcspn(architecture, "0123456789"), NULL, 10);
    for (int32_t i = 0; i < MOST_ARCHITECTURES && nvrtc->capabilities[i] != 0; i++) {
        if (nvrtc->capabilities[i] == capability) {
            return true;
        }
    }
    return false;
}

static pb_error *choose_while_locked(const char *architecture, const compiler **chosen) {
    PB_RETURN_IF_ERROR(preferred.identity.major ? NULL : open_preferred());
    if (knows(&preferred, architecture)) {
        return NULL;
    }
    PB_RETURN_IF_ERROR(other.identity.major ? NULL : open_other());
    if (knows(&other, architecture)) {
        *chosen = &other;
        return NULL;
    }
    return pb_error_new(PB_UNSUPPORTED,
                        "NVRTC %d.%d cannot compile for %s; set PB_NVRTC_LIBRARY to one that can",
                        preferred.identity.major, preferred.identity.minor, architecture);
}

static pb_error *choose(const char *architecture, const compiler **chosen) {
    *chosen = &preferred;
    pb_lock_take(&lock);
    pb_error *error = choose_while_locked(architecture, chosen);
    pb_lock_release(&lock);
    return error;
}

static bool is_ptx(const char *architecture) {
    return strncmp(architecture, "compute_", strlen("compute_")) == 0;
}

/* Any driver of the same major version loads a cubin, but compiles no PTX newer than itself. */
pb_error *pb_nvrtc_identify(const char *architecture, pb_nvrtc_identity *identity) {
    *identity = (pb_nvrtc_identity){0};
    const compiler *nvrtc;
    PB_RETURN_IF_ERROR(choose(architecture, &nvrtc));
    *identity = nvrtc->identity;
    identity->minimum_driver =
        identity->major * 1000 + (is_ptx(architecture) ? identity->minor * 10 : 0);
    return NULL;
}

/* ---- Compiling ---- */

pb_error *pb_nvrtc_compile(const char *source, const char *architecture, pb_buffer *code,
                           char **report) {
    *code = (pb_buffer){0};
    if (report) {
        *report = NULL;
    }
    const compiler *chosen;
    PB_RETURN_IF_ERROR(choose(architecture, &chosen));
    const nvrtc_functions *nvrtc = &chosen->calls;
    void *program = NULL;
    if (nvrtc->nvrtcCreateProgram(&program, source, "kernel.cu", 0, NULL, NULL) != 0) {
        return pb_out_of_memory();
    }

    char target_option[64];
    snprintf(target_option, sizeof target_option, "--gpu-architecture=%s", architecture);
    const char *options[] = {target_option, LANGUAGE_OPTION, SPACE_OPTION, QUIET_OPTION,
                             "--ptxas-options=-v"};
    pb_gpu_result ptx = {nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX};
    pb_gpu_result cubin = {nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN};
    pb_gpu_compiler calls = {"NVRTC", nvrtc->nvrtcCompileProgram, nvrtc->nvrtcDestroyProgram,
                             .log = {nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog},
                             .code = is_ptx(architecture) ? ptx : cubin};
    return pb_gpu_compile(&calls, program, options, PB_COUNT(options) - !report, code, report);
}
