/* NVIDIA's GPUs as targets: the portable generators, in the CUDA dialect, compiled by NVRTC. */
#include "codegen/backend.h"

#include <string.h>

#include "cuda/compile/decision.h"
#include "cuda/compile/hopper/selectors.h"
#include "cuda/compile/nvrtc.h"
#include "cuda/run/driver.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

static const pb_dialect dialect = {.prelude = "cuda/kernels/prelude.cuh",
                                   .has_vector_form = pb_gpu_has_vector_form};

static const pb_selector selectors[] = {PB_GPU_SELECTORS};
static const pb_selector hopper_selectors[] = {{PB_PLAN_CONTRACT, pb_gpu_propose_prologue_first},
                                               {PB_PLAN_CONTRACT, pb_hopper_propose_contraction},
                                               {PB_PLAN_ATTENTION, pb_hopper_propose_attention},
                                               PB_GPU_SELECTORS};

enum {
    SM_80_FORMATS = PB_FORMAT_TF32 | PB_FORMAT_I8 | PB_FORMAT_U8
};

/* Limits are those of the CUDA programming guide's table of compute capabilities. Rates are from
 * the data sheet of the chip named, except the H100's, which were measured. */
#define GPU(name, shared_kib, cluster, processor_count, threads, gigahertz, products, gigabytes,   \
            megabytes)                                                                             \
    {                                                                                              \
        .architecture = "sm_" #name, .dialect = &dialect, .warp_size = 32,                         \
        .block_shared_bytes = (shared_kib)*1024, .largest_cluster = (cluster),                     \
        .copies_asynchronously = (name) >= 80, .multiplies_bf16 = (name) >= 80,                    \
        .starts_early = (name) >= 90, .has_matrix_units = true, .fragment_registers = 4,           \
        .formats = (name) >= 89   ? SM_80_FORMATS | PB_FORMAT_E4M3                                 \
                   : (name) >= 80 ? SM_80_FORMATS                                                  \
                                  : 0,                                                             \
        .sums_in_f16 = (name) >= 80, .part_margin = 8, .processor_registers = 65536,               \
        .processor_shared_bytes = ((shared_kib) + 1) * 1024, .reserved_shared_bytes = 1024,        \
        .processors = (processor_count), .processor_threads = (threads),                           \
        .cycles_per_second = (gigahertz)*1e9, .matrix_rate = (products),                           \
        .memory_rate = (gigabytes) / (gigahertz), .cache_bytes = (megabytes)*1e6,                  \
        .launch_seconds = 0.8e-6, .longest_stencil_run = 8                                         \
    }

static const pb_gpu gpus[] = {
    GPU(75, 64, 1, 40, 1024, 1.59, 512, 320, 4),        /* T4 */
    GPU(80, 163, 1, 108, 2048, 1.41, 1024, 1555, 40),   /* A100 */
    GPU(86, 99, 1, 72, 1536, 1.7, 512, 600, 6),         /* A10 */
    GPU(87, 163, 1, 16, 1536, 1.3, 1024, 205, 4),       /* Jetson AGX Orin */
    GPU(89, 99, 1, 128, 1536, 2.52, 256, 1008, 72),     /* RTX 4090 */
    GPU(90, 227, 8, 132, 2048, 1.75, 1300, 3000, 50),   /* H100 */
    GPU(100, 227, 8, 148, 2048, 1.85, 1024, 8000, 126), /* B200 */
    GPU(101, 227, 8, 20, 1536, 1.57, 1024, 273, 32),    /* sm_110, as CUDA 12 calls it */
    GPU(103, 227, 8, 148, 2048, 1.85, 1024, 8000, 126), /* B300 */
    GPU(110, 227, 8, 20, 1536, 1.57, 1024, 273, 32),    /* Jetson AGX Thor */
    GPU(120, 99, 1, 170, 1536, 2.41, 256, 1792, 96),    /* RTX 5090 */
    GPU(121, 99, 1, 48, 1536, 2.4, 512, 273, 24),       /* DGX Spark */
};

static const char machine_prefix[] = "sm_";
static const char portable_prefix[] =
    "compute_"; /* PTX, which the driver compiles for later GPUs */
static const char hopper[] = "sm_90";

static bool is_portable(const char *architecture) {
    return strncmp(architecture, portable_prefix, strlen(portable_prefix)) == 0;
}

static const pb_gpu *find_gpu(pb_arena *arena, const char *architecture) {
    const char *machine = architecture;
    if (is_portable(architecture)) {
        machine = pb_format(arena, "%s%s", machine_prefix, architecture + strlen(portable_prefix));
    }
    pb_text known = {.arena = arena};
    for (int32_t i = 0; i < PB_COUNT(gpus); i++) {
        if (strcmp(gpus[i].architecture, machine) == 0) {
            return &gpus[i];
        }
        pb_print(&known, "%s, ", gpus[i].architecture);
    }
    pb_fail(
        arena, PB_UNSUPPORTED,
        "unknown NVIDIA architecture '%s': choose one of %sor compute_80 for PTX that any later "
        "GPU runs",
        architecture, pb_text_string(&known));
}

static void require_present_driver(pb_arena *arena, const pb_nvrtc_identity *nvrtc) {
    int32_t driver = pb_cuda_driver_version();
    if (driver < nvrtc->minimum_driver) {
        pb_fail(arena, PB_UNAVAILABLE,
                "this machine's driver is for CUDA %d.%d, and cannot run the code of NVRTC %d.%d; "
                "update it, or install NVRTC %d (pip's nvidia-cuda-nvrtc-cu%d)",
                driver / 1000, driver % 1000 / 10, nvrtc->major, nvrtc->minor, driver / 1000,
                driver / 1000);
    }
}

static void describe(pb_arena *arena, const char *architecture, const pb_options *options,
                     pb_target *target) {
    (void)options;
    bool is_for_this_machine = !architecture;
    pb_device_info device =
        is_for_this_machine ? pb_gpu_present(arena, &pb_cuda_driver, hopper) : (pb_device_info){0};
    architecture =
        pb_duplicate_string(arena, is_for_this_machine ? device.architecture : architecture);
    pb_gpu *gpu = pb_duplicate(arena, find_gpu(arena, architecture), 1, sizeof *gpu);
    pb_gpu_fit(gpu, &device);
    if (is_portable(architecture)) {
        /* A later GPU may have less shared memory than this one, but none has less than sm_120. */
        int32_t least = find_gpu(arena, "sm_120")->block_shared_bytes;
        gpu->block_shared_bytes = gpu->block_shared_bytes < least ? gpu->block_shared_bytes : least;
        gpu->processor_shared_bytes = gpu->block_shared_bytes + gpu->reserved_shared_bytes;
    }
    pb_nvrtc_identity nvrtc;
    pb_raise_if(arena, pb_nvrtc_identify(architecture, &nvrtc));
    if (is_for_this_machine) {
        require_present_driver(arena, &nvrtc);
    }
    if (nvrtc.major == 12 && nvrtc.minor < 4) { /* mma takes e4m3 from PTX 8.4 */
        gpu->formats &= ~PB_FORMAT_E4M3;
    }

    pb_gpu_describe(gpu, target);
    target->selectors = strcmp(architecture, hopper) == 0 ? hopper_selectors : selectors;
    bool has_conditionals = nvrtc.major > 12 || nvrtc.minor >= 4; /* older ones cannot link them */
    target->decision = has_conditionals ? &pb_cuda_decision : NULL;
    target->fuses_attention = pb_gpu_fuses_attention;
    target->name = pb_format(arena, "cuda:%s", architecture);
    target->architecture = architecture;
    target->toolchain = pb_format(arena, "NVRTC %d.%d", nvrtc.major, nvrtc.minor);
    target->cache_key = pb_format(arena, "%s %s", nvrtc.cache_key, architecture);
    target->minimum_driver = nvrtc.minimum_driver;
}

/* Hopper's own instructions exist only in sm_90a. */
static pb_error *compile(const pb_target *target, const char *source, pb_buffer *code) {
    bool is_hopper = strcmp(target->architecture, hopper) == 0;
    return pb_nvrtc_compile(source, is_hopper ? "sm_90a" : target->architecture, code, NULL);
}

/* Machine code also runs on the later desktop GPUs of its family, if they have as much shared
 * memory, which sm_86 and sm_89 have not. A Jetson runs only its own. The PTX is for GPUs that are
 * newer than the compiler. */
static const char *const *list_portable(pb_arena *arena) {
    static const char *const wanted[] = {"sm_75",  "sm_80",  "sm_86",  "sm_87",  "sm_90",
                                         "sm_100", "sm_101", "sm_110", "sm_120", "compute_80"};
    PB_VECTOR(const char *) known = {0};
    for (int32_t i = 0; i < PB_COUNT(wanted); i++) {
        pb_nvrtc_identity nvrtc;
        pb_error *error = pb_nvrtc_identify(wanted[i], &nvrtc);
        if (pb_error_code(error) == PB_UNSUPPORTED) {
            pb_error_free(error);
            continue;
        }
        pb_raise_if(arena, error);
        PB_PUSH(arena, known, wanted[i]);
    }
    PB_PUSH(arena, known, NULL);
    return known.items;
}

const pb_backend pb_cuda_backend = {
    .name = "cuda",
    .describe = describe,
    .list_portable = list_portable,
    .variant_scales = PB_GPU_VARIANT_SCALES,
    .streaming_rows = PB_GPU_STREAMING_ROWS,
    .compile = compile,
    .source_suffix = ".cu",
    .code_suffix = ".cubin",
};
