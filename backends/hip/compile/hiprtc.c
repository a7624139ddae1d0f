/* hiprtc is found through PB_HIPRTC_LIBRARY, else by the loader, else in the usual folders of ROCm.
 * A failure to find it is not remembered, so a later call tries again. */
#include "hip/compile/hiprtc.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu/compile/compiler.h"
#include "gpu/run/library.h"
#include "hip/compile/hiprtc_symbols.h"
#include "hip/run/vendor.h"

#define FIELD(name, ...) int (*name)(__VA_ARGS__);
typedef struct compiler_functions {
    PB_HIPRTC_FUNCTIONS(FIELD)
    PB_COMGR_FUNCTIONS(FIELD)
    pb_comgr_version_function amd_comgr_get_version;
} compiler_functions;

#define ROW(name, ...) {#name, offsetof(compiler_functions, name)},
static const pb_library_symbol hiprtc_symbols[] = {PB_HIPRTC_FUNCTIONS(ROW)};
static const pb_library_symbol comgr_symbols[] = {PB_COMGR_FUNCTIONS(ROW)
                                                      ROW(amd_comgr_get_version, )};

static const char *const hiprtc_names[] = {"libhiprtc.so.7", "libhiprtc.so.6", NULL};
static const char *const comgr_names[] = {"libamd_comgr.so.3", "libamd_comgr.so.2",
                                          "libamd_comgr.so"};

static const char *const fixed_options[] = {
    "-O3",
    "-std=c++17",
    "-w",
    "-mllvm",
    "-amdgpu-early-inline-all=true", /* a call would put the tiles of sums in memory */
    "-mllvm",
    "-amdgpu-function-calls=false",
    "-mllvm",
    "-pragma-unroll-threshold=1000000", /* and so would a loop that is left rolled */
    "-fuse-cuid=none",                  /* or each compilation gives other bytes */
    "-mcode-object-version=5",          /* what ROCm 6 and 7 both load */
};

/* hiprtc's own header clashes with the preludes, and parsing it takes most of a small kernel's
 * time. The option that leaves it out came with ROCm 6.3. Up to that release, which is the last
 * with comgr 2, headers are written to files in order, so a later one of the same name replaces it.
 */
static const char *const builtin_header = "hiprtc_runtime.h";
static const char *const blank_header = "\n"; /* an empty one is refused */
static const char no_header_option[] = "--hiprtc-no-builtin-header";

static bool replaces_header;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static compiler_functions compiler;
static pb_hiprtc_identity opened; /* its name is empty until then */

/* ---- Finding it ---- */

/* hiprtc either links it, or opens it by bare name and then gets the one that is loaded here. */
static void *open_comgr(void *hiprtc, const char *path) {
    void *library = dlsym(hiprtc, comgr_symbols[0].name) ? hiprtc : NULL;
    for (int32_t i = 0; !library && i < PB_COUNT(comgr_names); i++) {
        library = pb_gpu_open_beside(path, comgr_names[i]);
    }
    return library;
}

static const char *path_of(void *library, const pb_library_symbol *symbol) {
    Dl_info place = {0};
    return dladdr(dlsym(library, symbol->name), &place) ? place.dli_fname : "";
}

static pb_error *identify(void *library) {
    const char *missing =
        pb_library_bind(library, hiprtc_symbols, PB_COUNT(hiprtc_symbols), &compiler);
    if (missing) {
        return pb_error_new(PB_UNAVAILABLE, "the hiprtc library has no %s; pb needs ROCm 6 or 7",
                            missing);
    }
    const char *path = path_of(library, hiprtc_symbols);
    void *comgr = open_comgr(library, path);
    if (!comgr || pb_library_bind(comgr, comgr_symbols, PB_COUNT(comgr_symbols), &compiler)) {
        return pb_error_new(PB_UNAVAILABLE,
                            "%s has no libamd_comgr beside it; install ROCm's comgr", path);
    }

    size_t major = 0;
    size_t minor = 0;
    compiler.amd_comgr_get_version(&major, &minor);
    replaces_header = major < 3;

    /* hiprtcVersion is the same in all releases. */
    char real[PATH_MAX];
    snprintf(opened.name, sizeof opened.name, "%s",
             basename(realpath(path, real) ? real : "hiprtc"));
    size_t length = (size_t)snprintf(opened.cache_key, sizeof opened.cache_key,
                                     "hiprtc %s comgr %s", pb_gpu_stamp_of(path).text,
                                     pb_gpu_stamp_of(path_of(comgr, comgr_symbols)).text);
    for (int32_t i = 0; i < PB_COUNT(fixed_options) && length < sizeof opened.cache_key; i++) {
        length += (size_t)snprintf(opened.cache_key + length, sizeof opened.cache_key - length,
                                   " %s", fixed_options[i]);
    }
    return NULL;
}

static pb_error *open_library(void) {
    const char *path = pb_library_override("PB_HIPRTC_LIBRARY");
    void *library =
        path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : pb_library_search(hiprtc_names, pb_rocm_roots);
    if (library) {
        return identify(library);
    }
    if (path) {
        return pb_error_new(PB_UNAVAILABLE, "cannot open PB_HIPRTC_LIBRARY: %s", dlerror());
    }
    return pb_error_new(
        PB_UNAVAILABLE,
        "compiling for AMD GPUs needs hiprtc from ROCm 6 or 7, and libhiprtc.so was "
        "not found; install ROCm or conda-forge's hip-runtime-amd, and if need be "
        "set ROCM_PATH to its folder");
}

pb_error *pb_hiprtc_identify(pb_hiprtc_identity *identity) {
    pthread_mutex_lock(&lock);
    pb_error *error = opened.name[0] ? NULL : open_library();
    *identity = opened;
    pthread_mutex_unlock(&lock);
    return error;
}

/* comgr's names are such as "amdgcn-amd-amdhsa--gfx942". */
const char *pb_hiprtc_architecture(int32_t number) {
    size_t count = 0;
    const char *name = NULL;
    if (compiler.amd_comgr_get_isa_count(&count) != 0 || (size_t)number >= count ||
        compiler.amd_comgr_get_isa_name((size_t)number, &name) != 0) {
        return NULL;
    }
    const char *dashes = strstr(name, "--");
    return dashes ? dashes + 2 : name;
}

pb_error *pb_hiprtc_require(const char *architecture) {
    pb_hiprtc_identity identity;
    PB_RETURN_IF_ERROR(pb_hiprtc_identify(&identity));
    const char *known;
    for (int32_t i = 0; (known = pb_hiprtc_architecture(i)); i++) {
        if (strcmp(known, architecture) == 0) {
            return NULL;
        }
    }
    return pb_error_new(PB_UNSUPPORTED,
                        "%s cannot compile for %s; set ROCM_PATH to a ROCm that can", identity.name,
                        architecture);
}

/* ---- Compiling ---- */

/* hiprtc works in files, and gives no reason when it cannot make them. */
static pb_error *require_temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    folder = folder ? folder : P_tmpdir;
    if (access(folder, W_OK | X_OK) != 0) {
        return pb_error_new(PB_UNAVAILABLE,
                            "hiprtc cannot write in %s; set TMPDIR to another folder", folder);
    }
    return NULL;
}

static int run_compiler(void *program, const char *architecture) {
    char target_option[64];
    snprintf(target_option, sizeof target_option, "--offload-arch=%s", architecture);
    const char *options[PB_COUNT(fixed_options) + 2] = {target_option};
    memcpy((void *)(options + 1), (const void *)fixed_options, sizeof fixed_options);
    options[PB_COUNT(options) - 1] = no_header_option;
    return compiler.hiprtcCompileProgram(program, PB_COUNT(options) - replaces_header, options);
}

pb_error *pb_hiprtc_compile(const char *source, const char *architecture, pb_buffer *code) {
    *code = (pb_buffer){0};
    PB_RETURN_IF_ERROR(pb_hiprtc_require(architecture));
    PB_RETURN_IF_ERROR(require_temporary_folder());
    void *program = NULL;
    if (compiler.hiprtcCreateProgram(&program, source, "kernel.hip", replaces_header, &blank_header,
                                     &builtin_header) != 0) {
        return pb_out_of_memory();
    }
    int status = run_compiler(program, architecture);
    char *log =
        pb_gpu_fetch_result(program, compiler.hiprtcGetProgramLogSize, compiler.hiprtcGetProgramLog)
            .data;
    if (status == 0 && log) {
        *code = pb_gpu_fetch_result(program, compiler.hiprtcGetCodeSize, compiler.hiprtcGetCode);
    }
    compiler.hiprtcDestroyProgram(&program);

    pb_error *error = NULL;
    if (status != 0 && status != PB_HIPRTC_ERROR_OUT_OF_MEMORY && log) {
        error = pb_error_new(PB_INTERNAL, "hiprtc failed with status %d:\n%s", status, log);
    } else if (!code->data) {
        error = pb_out_of_memory();
    }
    free(log);
    return error;
}
