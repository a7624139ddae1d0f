/* NVRTC is found through PB_NVRTC_LIBRARY, else by the loader, else in the usual folders of the
 * CUDA toolkit. A failure to find it is not remembered, so a later call tries again. */
#include "cuda/compile/nvrtc.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cuda/compile/nvrtc_symbols.h"
#include "gpu/run/library.h"

#define FIELD(name, ...) int (*name)(__VA_ARGS__);
typedef struct nvrtc_functions {
    PB_NVRTC_FUNCTIONS(FIELD)
} nvrtc_functions;

#define ROW(name, ...) {#name, offsetof(nvrtc_functions, name)},
static const pb_library_symbol symbols[] = {PB_NVRTC_FUNCTIONS(ROW)};

static const int supported_majors[] = {13, 12};
#define LANGUAGE_OPTION "--std=c++17"
#define SPACE_OPTION "--device-as-default-execution-space"
#define QUIET_OPTION "--diag-suppress=177" /* a kernel leaves most of its prelude unused */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static nvrtc_functions nvrtc;
static pb_nvrtc_identity opened; /* `major` is 0 until then */

/* ---- Finding it ---- */

static void *open_in(const char *root, const char *folder, int major) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s%slibnvrtc.so.%d", root, folder, major);
    return length < (int)sizeof path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

static void *search(void) {
    const char *roots[] = {pb_library_override("CUDA_HOME"), pb_library_override("CUDA_PATH"),
                           pb_library_override("CONDA_PREFIX"), "/usr/local/cuda", "/opt/cuda"};
    void *library = NULL;
    for (int32_t i = 0; !library && i < PB_COUNT(supported_majors); i++) {
        library = open_in("", "", supported_majors[i]);
    }
    for (int32_t root = 0; root < PB_COUNT(roots); root++) {
        for (int32_t i = 0; roots[root] && !library && i < PB_COUNT(supported_majors); i++) {
            library = open_in(roots[root], "/lib64/", supported_majors[i]);
            library = library ? library : open_in(roots[root], "/lib/", supported_majors[i]);
        }
    }
    return library;
}

/* NVRTC opens its built-in headers' library by bare name, which finds nothing when its folder is
 * not on the loader's path, unless that library is loaded already. */
static void open_builtins(const char *path, int major, int minor) {
    const char *slash = strrchr(path, '/');
    char builtins[PATH_MAX];
    snprintf(builtins, sizeof builtins, "%.*slibnvrtc-builtins.so.%d.%d",
             slash ? (int)(slash + 1 - path) : 0, path, major, minor);
    (void)dlopen(builtins, RTLD_NOW | RTLD_LOCAL);
}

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
    open_builtins(place.dli_fname, major, minor);

    /* Patch releases share a version number, but not a file. */
    struct stat file = {0};
    (void)stat(place.dli_fname, &file);
    opened = (pb_nvrtc_identity){major, minor, .minimum_driver = major * 1000};
    snprintf(opened.cache_key, sizeof opened.cache_key,
             "nvrtc %d.%d size %lld time %lld " LANGUAGE_OPTION " " SPACE_OPTION, major, minor,
             (long long)file.st_size, (long long)file.st_mtime);
    return NULL;
}

static pb_error *open_library(void) {
    const char *path = pb_library_override("PB_NVRTC_LIBRARY");
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : search();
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

/* One of a program's results, from malloc. `data` is NULL if it cannot be had. */
static pb_buffer fetch(void *program, int (*get_size)(void *, size_t *),
                       int (*get)(void *, char *)) {
    pb_buffer result = {0};
    if (get_size(program, &result.size) == 0) {
        result.data = calloc(result.size + 1, 1);
    }
    if (result.data && get(program, result.data) != 0) {
        free(result.data);
        result.data = NULL;
    }
    return result;
}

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
    char *log = fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).data;

    pb_error *error = NULL;
    if (status != 0 || !log) {
        error = explain(status, architecture, log);
    } else {
        *code = strncmp(architecture, "compute_", strlen("compute_")) == 0
                    ? fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
                    : fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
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
