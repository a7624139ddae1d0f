/* NVRTC is found through PB_NVRTC_LIBRARY, else by the loader, else in the usual folders of the
 * CUDA toolkit. A failure to find it is not remembered, so a later call tries again. */
#include "cuda/compile/nvrtc.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/compile/nvrtc_symbols.h"
#include "gpu/compile/compiler.h"
#include "gpu/run/library.h"

#define FIELD(name, ...) int (*name)(__VA_ARGS__);
typedef struct nvrtc_functions {
    PB_NVRTC_FUNCTIONS(FIELD)
} nvrtc_functions;

#define ROW(name, ...) {#name, offsetof(nvrtc_functions, name)},
static const pb_library_symbol symbols[] = {PB_NVRTC_FUNCTIONS(ROW)};

static const char *const library_names[] = {"libnvrtc.so.13", "libnvrtc.so.12", NULL};
static const char *const roots[] = {"CUDA_HOME",       "CUDA_PATH", "CONDA_PREFIX",
                                    "/usr/local/cuda", "/opt/cuda", NULL};

#define LANGUAGE_OPTION "--std=c++17"
#define SPACE_OPTION "--device-as-default-execution-space"
#define QUIET_OPTION "--diag-suppress=177" /* a kernel leaves most of its prelude unused */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static nvrtc_functions nvrtc;
static pb_nvrtc_identity opened; /* `major` is 0 until then */

/* ---- Finding it ---- */

static pb_error *identify(void *library) {
    Dl_info place = {0};
    const char *missing = pb_library_bind(library, symbols, PB_COUNT(symbols), &nvrtc);
    if (missing || !dladdr(dlsym(library, symbols[0].name), &place)) {
        return pb_error_new(PB_UNAVAILABLE, "the NVRTC library has no %s; pb needs NVRTC 12 or 13",
                            missing ? missing : "path");
    }
    int major = 0;
    int minor = 0;
    if (nvrtc.nvrtcVersion(&major, &minor) != 0 || major < 12) {
        return pb_error_new(PB_UNAVAILABLE, "%s is NVRTC %d.%d; pb needs NVRTC 12 or 13",
                            place.dli_fname, major, minor);
    }

    /* NVRTC opens its built-in headers' library by bare name, which finds nothing when its folder
     * is not on the loader's path, unless that library is loaded already. */
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    (void)pb_gpu_open_beside(place.dli_fname, builtins);

    opened = (pb_nvrtc_identity){major, minor, .minimum_driver = major * 1000};
    snprintf(opened.cache_key, sizeof opened.cache_key,
             "nvrtc %d.%d %s " LANGUAGE_OPTION " " SPACE_OPTION, major, minor,
             pb_gpu_stamp_of(place.dli_fname).text);
    return NULL;
}

static pb_error *open_library(void) {
    const char *path = pb_library_override("PB_NVRTC_LIBRARY");
    void *library =
        path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : pb_library_search(library_names, roots);
    if (library) {
        return identify(library);
    }
    if (path) {
        return pb_error_new(PB_UNAVAILABLE, "cannot open PB_NVRTC_LIBRARY: %s", dlerror());
    }
    return pb_error_new(PB_UNAVAILABLE,
                        "compiling for NVIDIA GPUs needs NVRTC 12 or 13, and libnvrtc.so was not "
                        "found; install the CUDA toolkit or pip's nvidia-cuda-nvrtc, and if need "
                        "be set PB_NVRTC_LIBRARY to the library's path");
}

pb_error *pb_nvrtc_identify(pb_nvrtc_identity *identity) {
    pthread_mutex_lock(&lock);
    pb_error *error = opened.major ? NULL : open_library();
    *identity = opened;
    pthread_mutex_unlock(&lock);
    return error;
}

/* ---- Compiling ---- */

static pb_error *explain(int status, const char *architecture, const char *log) {
    if (status == PB_NVRTC_ERROR_OUT_OF_MEMORY || !log) {
        return pb_out_of_memory();
    }
    if (status == PB_NVRTC_ERROR_INVALID_OPTION) {
        return pb_error_new(PB_UNSUPPORTED,
                            "NVRTC %d.%d cannot compile for %s; set PB_NVRTC_LIBRARY to one that "
                            "can",
                            opened.major, opened.minor, architecture);
    }
    return pb_error_new(status == PB_NVRTC_ERROR_COMPILATION ? PB_INTERNAL : PB_UNAVAILABLE,
                        "NVRTC failed with status %d:\n%s", status, log);
}

pb_error *pb_nvrtc_compile(const char *source, const char *architecture, pb_buffer *code,
                           char **report) {
    *code = (pb_buffer){0};
    if (report) {
        *report = NULL;
    }
    pb_nvrtc_identity identity;
    PB_RETURN_IF_ERROR(pb_nvrtc_identify(&identity));
    void *program = NULL;
    if (nvrtc.nvrtcCreateProgram(&program, source, "kernel.cu", 0, NULL, NULL) != 0) {
        return pb_out_of_memory();
    }

    char target_option[64];
    snprintf(target_option, sizeof target_option, "--gpu-architecture=%s", architecture);
    const char *options[] = {target_option, LANGUAGE_OPTION, SPACE_OPTION, QUIET_OPTION,
                             "--ptxas-options=-v"};
    int status = nvrtc.nvrtcCompileProgram(program, PB_COUNT(options) - !report, options);
    char *log =
        pb_gpu_fetch_result(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).data;

    pb_error *error = NULL;
    if (status != 0 || !log) {
        error = explain(status, architecture, log);
    } else {
        *code = strncmp(architecture, "compute_", strlen("compute_")) == 0
                    ? pb_gpu_fetch_result(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
                    : pb_gpu_fetch_result(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
        error = code->data ? NULL : pb_out_of_memory();
    }
    nvrtc.nvrtcDestroyProgram(&program);
    if (report && !error) {
        *report = log;
    } else {
        free(log);
    }
    return error;
}
