/* hiprtc is found through PB_HIPRTC_LIBRARY, else by the loader, else in the usual folders of ROCm.
 * A failure to find it is not remembered, so a later call tries again. */
#include "hip/compile/hiprtc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/compile/compiler.h"
#include "hip/compile/hiprtc_symbols.h"
#include "hip/run/driver.h"
#include "platform/folder.h"
#include "platform/loader.h"

#define FIELD(name, ...) int (*name)(__VA_ARGS__);
static struct {
    PB_HIPRTC_FUNCTIONS(FIELD)
    PB_COMGR_FUNCTIONS(FIELD)
    pb_comgr_version_function amd_comgr_get_version;
} compiler;

#define ROW(name, ...) {#name, &compiler.name},
static const pb_wanted_library hiprtc_library = {
    .title = "hiprtc",
    .advice = "compiling for AMD GPUs needs ROCm 6 or 7: install it or conda-forge's "
              "hip-runtime-amd, and set ROCM_PATH to its folder",
    .variable = "PB_HIPRTC_LIBRARY",
    .names = (const char *[]){"libhiprtc.so.7", "libhiprtc.so.6", NULL},
    .roots = pb_rocm_roots,
    .symbols = (const pb_loader_symbol[]){PB_HIPRTC_FUNCTIONS(ROW){0}},
};

static const pb_loader_symbol comgr_symbols[] = {PB_COMGR_FUNCTIONS(ROW)
                                                     ROW(amd_comgr_get_version, ){0}};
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
static pb_once started;
static char file_name[64]; /* which has the release's number */
static pb_gpu_stamp hiprtc_stamp, comgr_stamp;

/* ---- Finding it ---- */

/* hiprtc either links it, or opens it by bare name and then gets the one that is loaded here. */
static void *open_comgr(void *hiprtc, const char *path) {
    void *library = pb_loader_address(hiprtc, comgr_symbols[0].name) ? hiprtc : NULL;
    for (int32_t i = 0; !library && i < PB_COUNT(comgr_names); i++) {
        library = pb_loader_open_beside(path, comgr_names[i]);
    }
    return library;
}

static pb_error *start(void) {
    void *library = NULL;
    PB_RETURN_IF_ERROR(pb_loader_open(&hiprtc_library, &library));
    const char *path = pb_loader_path(library, hiprtc_library.symbols[0].name);
    void *comgr = open_comgr(library, path);
    if (!comgr || pb_loader_bind(comgr, comgr_symbols)) {
        return pb_error_new(PB_UNAVAILABLE,
                            "%s has no libamd_comgr beside it; install ROCm's comgr", path);
    }

    size_t major = 0;
    size_t minor = 0;
    compiler.amd_comgr_get_version(&major, &minor);
    replaces_header = major < 3;

    /* hiprtcVersion is the same in all releases. */
    char *real = pb_file_resolve(path);
    snprintf(file_name, sizeof file_name, "%s", real ? strrchr(real, '/') + 1 : "hiprtc");
    free(real);
    hiprtc_stamp = pb_gpu_stamp_of(path);
    comgr_stamp = pb_gpu_stamp_of(pb_loader_path(comgr, comgr_symbols[0].name));
    return NULL;
}

/* comgr's names are such as "amdgcn-amd-amdhsa--gfx942". */
pb_architecture_vector pb_hiprtc_architectures(pb_arena *arena) {
    pb_raise_if(arena, pb_run_once(&started, start));
    pb_architecture_vector known = {0};
    size_t count = 0;
    const char *name = NULL;
    bool is_counted = compiler.amd_comgr_get_isa_count(&count) == 0;
    for (size_t i = 0; is_counted && i < count && !compiler.amd_comgr_get_isa_name(i, &name); i++) {
        const char *dashes = strstr(name, "--");
        PB_PUSH(arena, known, dashes ? dashes + 2 : name);
    }
    return known;
}

void pb_hiprtc_describe(pb_arena *arena, pb_target *target) {
    pb_architecture_vector architectures = pb_hiprtc_architectures(arena);
    bool is_known = false;
    PB_EACH (architecture, architectures) {
        is_known |= strcmp(*architecture, target->architecture) == 0;
    }
    if (!is_known) {
        pb_fail(arena, PB_UNSUPPORTED, "%s cannot compile for %s; set ROCM_PATH to a ROCm that can",
                file_name, target->architecture);
    }
    pb_text key = {.arena = arena};
    pb_print(&key, "hiprtc %s comgr %s", hiprtc_stamp.text, comgr_stamp.text);
    for (int32_t i = 0; i < PB_COUNT(fixed_options); i++) {
        pb_print(&key, " %s", fixed_options[i]);
    }
    target->cache_key = pb_format(arena, "%s %s", pb_text_string(&key), target->architecture);
    target->toolchain = file_name;
}

/* ---- Compiling ---- */

pb_error *pb_hiprtc_compile(const pb_target *target, const char *source, pb_buffer *code) {
    /* hiprtc works in files, and gives no reason when it cannot make them. */
    if (!pb_folder_is_writable(pb_temporary_root())) {
        return pb_error_new(PB_UNAVAILABLE,
                            "hiprtc cannot write in %s; set TMPDIR to another folder",
                            pb_temporary_root());
    }
    void *program = NULL;
    if (compiler.hiprtcCreateProgram(&program, source, "kernel.hip", replaces_header, &blank_header,
                                     &builtin_header) != 0) {
        return pb_out_of_memory();
    }

    char target_option[64];
    snprintf(target_option, sizeof target_option, "--offload-arch=%s", target->architecture);
    const char *options[PB_COUNT(fixed_options) + 2] = {target_option};
    memcpy((void *)(options + 1), (const void *)fixed_options, sizeof fixed_options);
    options[PB_COUNT(options) - 1] = no_header_option;
    pb_gpu_compiler calls = {
        "hiprtc", compiler.hiprtcCompileProgram, compiler.hiprtcDestroyProgram,
        .log = {compiler.hiprtcGetProgramLogSize, compiler.hiprtcGetProgramLog},
        .code = {compiler.hiprtcGetCodeSize, compiler.hiprtcGetCode}};
    return pb_gpu_compile(&calls, program, options, PB_COUNT(options) - replaces_header, code,
                          NULL);
}
