/* NVRTC is found through PB_NVRTC_LIBRARY, else by the loader, else in the usual folders of the
 * CUDA toolkit. A failure to find it is not remembered, so a later call tries again. */
#include "cuda/compile/nvrtc.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/compile/nvrtc_symbols.h"
#include "cuda/run/driver.h"
#include "gpu/compile/compiler.h"
#include "gpu/run/library.h"

#define FIELD(name, ...) int (*name)(__VA_ARGS__);
typedef struct nvrtc_functions {
    PB_NVRTC_FUNCTIONS(FIELD)
} nvrtc_functions;

#define ROW(name, ...) {#name, offsetof(nvrtc_functions, name)},
static const pb_library_symbol symbols[] = {PB_NVRTC_FUNCTIONS(ROW)};

#define NVRTC_12 "libnvrtc.so.12"
#define NVRTC_13 "libnvrtc.so.13"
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

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static compiler preferred, other;

/* ---- Finding it ---- */

static pb_error *identify(void *library, compiler *nvrtc) {
    Dl_info place = {0};
    const char *missing = pb_library_bind(library, symbols, PB_COUNT(symbols), &nvrtc->calls);
    if (missing || !dladdr(dlsym(library, symbols[0].name), &place)) {
        return pb_error_new(PB_UNAVAILABLE, "the NVRTC library has no %s; pb needs NVRTC 12 or 13",
                            missing ? missing : "path");
    }
    int major = 0;
    int minor = 0;
    if (nvrtc->calls.nvrtcVersion(&major, &minor) != 0 || major < 12) {
        return pb_error_new(PB_UNAVAILABLE, "%s is NVRTC %d.%d; pb needs NVRTC 12 or 13",
                            place.dli_fname, major, minor);
    }

    int count = 0;
    if (nvrtc->calls.nvrtcGetNumSupportedArchs(&count) != 0 || count > MOST_ARCHITECTURES ||
        nvrtc->calls.nvrtcGetSupportedArchs(nvrtc->capabilities) != 0) {
        return pb_error_new(PB_UNAVAILABLE, "%s cannot list its architectures", place.dli_fname);
    }

    /* NVRTC opens its built-in headers' library by bare name, which finds nothing when its folder
     * is not on the loader's path, unless that library is loaded already. */
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    (void)pb_gpu_open_beside(place.dli_fname, builtins);

    nvrtc->identity = (pb_nvrtc_identity){major, minor};
    snprintf(nvrtc->identity.cache_key, sizeof nvrtc->identity.cache_key,
             "nvrtc %d.%d %s " LANGUAGE_OPTION " " SPACE_OPTION, major, minor,
             pb_gpu_stamp_of(place.dli_fname).text);
    return NULL;
}

static void *search_for_driver(void) {
    int32_t driver = pb_cuda_driver_version();
    void *library = driver > 0 && driver < 13000
                        ? pb_library_search((const char *[]){NVRTC_12, NULL}, roots)
                        : NULL;
    return library ? library : pb_library_search((const char *[]){NVRTC_13, NVRTC_12, NULL}, roots);
}

static pb_error *open_preferred(void) {
    const char *path = pb_library_override("PB_NVRTC_LIBRARY");
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : search_for_driver();
    if (library) {
        return identify(library, &preferred);
    }
    if (path) {
        return pb_error_new(PB_UNAVAILABLE, "cannot open PB_NVRTC_LIBRARY: %s", dlerror());
    }
    return pb_error_new(PB_UNAVAILABLE,
                        "compiling for NVIDIA GPUs needs NVRTC 12 or 13, and libnvrtc.so was not "
                        "found; install the CUDA toolkit or pip's nvidia-cuda-nvrtc, and if need "
                        "be set PB_NVRTC_LIBRARY to the library's path");
}

/* There need be no other. */
static pb_error *open_other(void) {
    const char *names[] = {preferred.identity.major == 12 ? NVRTC_13 : NVRTC_12, NULL};
    void *library =
        pb_library_override("PB_NVRTC_LIBRARY") ? NULL : pb_library_search(names, roots);
    return library ? identify(library, &other) : NULL;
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
    pthread_mutex_lock(&lock);
    pb_error *error = choose_while_locked(architecture, chosen);
    pthread_mutex_unlock(&lock);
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

static pb_error *explain(int status, const char *log) {
    if (status == PB_NVRTC_ERROR_OUT_OF_MEMORY || !log) {
        return pb_out_of_memory();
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
    int status = nvrtc->nvrtcCompileProgram(program, PB_COUNT(options) - !report, options);
    char *log =
        pb_gpu_fetch_result(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog).data;

    pb_error *error = NULL;
    if (status != 0 || !log) {
        error = explain(status, log);
    } else {
        *code = is_ptx(architecture)
                    ? pb_gpu_fetch_result(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX)
                    : pb_gpu_fetch_result(program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN);
        error = code->data ? NULL : pb_out_of_memory();
    }
    nvrtc->nvrtcDestroyProgram(&program);
    if (report && !error) {
        *report = log;
    } else {
        free(log);
    }
    return error;
}
