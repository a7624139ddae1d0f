/* AMD's GPUs as targets: the portable generators, on a family's prelude, compiled by hiprtc. */
#include "codegen/backend.h"

#include <string.h>

#include "base/text.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"
#include "hip/compile/hiprtc.h"
#include "runtime/device.h"

#define DIALECT(family)                                                                            \
    (&(const pb_dialect){.prelude = "hip/kernels/" #family ".cuh",                                 \
                         .has_vector_form = pb_gpu_has_vector_form})

/* A processor has four SIMD units: it is a compute unit where waves are of 64, and otherwise a
 * workgroup processor. Limits are those of the instruction set manuals, and rates are from the data
 * sheet of the chip named. Stencils' runs are short, since the compiler makes all their loads
 * first. */
#define GPU(family, wave, registers, held, products, bf16, bytes, count, gigahertz, gigabytes)     \
    {                                                                                              \
        .dialect = DIALECT(family), .warp_size = (wave), .block_shared_bytes = 64 * 1024,          \
        .largest_cluster = 1, .has_matrix_units = (products) > 0, .multiplies_bf16 = (bf16),       \
        .formats = (pb_number_format)(bytes), .fragment_registers = (held), .part_margin = 4,      \
        .pads_across = true, .processors = (count), .processor_registers = (registers)*1024,       \
        .processor_shared_bytes = ((wave) == 64 ? 64 : 128) * 1024, .processor_threads = 2048,     \
        .cycles_per_second = (gigahertz)*1e9, .matrix_rate = (products),                           \
        .memory_rate = (gigabytes) / (gigahertz), .launch_seconds = 0.8e-6,                        \
        .longest_stencil_run = 2                                                                   \
    }

enum {
    SIGNED = PB_FORMAT_I8,
    EITHER = PB_FORMAT_I8 | PB_FORMAT_U8
};

typedef struct family {
    const char *pattern; /* of its members' names */
    bool is_portable;    /* "portable" has them: ROCm's releases run on them */
    pb_gpu gpu;
} family;

static const family families[] = {
    {"gfx906", true, GPU(vega, 64, 64, 8, 0, true, 0, 60, 1.7, 1024)},             /* MI50 */
    {"gfx908", true, GPU(cdna, 64, 64, 2, 512, false, SIGNED, 120, 1.5, 1229)},    /* MI100 */
    {"gfx90a", true, GPU(cdna, 64, 128, 2, 512, true, SIGNED, 104, 1.7, 1638)},    /* MI210 */
    {"gfx90?", false, GPU(vega, 64, 64, 8, 0, true, 0, 64, 1.5, 484)},             /* Vega 64 */
    {"gfx942", true, GPU(cdna3, 64, 128, 2, 1024, true, SIGNED, 304, 2.1, 5300)},  /* MI300X */
    {"gfx950", true, GPU(cdna3, 64, 128, 2, 1024, true, SIGNED, 256, 2.4, 8000)},  /* MI355X */
    {"gfx101?", false, GPU(rdna, 32, 128, 8, 0, true, 0, 20, 1.9, 448)},           /* RX 5700 XT */
    {"gfx103?", true, GPU(rdna, 32, 128, 8, 0, true, 0, 36, 2.2, 512)},            /* RX 6800 XT */
    {"gfx11[05]?", true, GPU(rdna3, 32, 128, 8, 512, true, EITHER, 48, 2.5, 960)}, /* RX 7900 XTX */
    {"gfx120?", true, GPU(rdna4, 32, 128, 4, 1024, true, EITHER, 32, 2.9, 640)},   /* RX 9070 XT */
};

enum {
    OLDEST_RUNTIME = 6000 /* that loads its code objects, as pb_program_target has it */
};

static const pb_selector selectors[] = {PB_GPU_SELECTORS};

static const family *family_of(const char *architecture) {
    for (int32_t i = 0; i < PB_COUNT(families); i++) {
        if (pb_matches_pattern(architecture, families[i].pattern)) {
            return &families[i];
        }
    }
    return NULL;
}

static void describe(pb_arena *arena, const char *architecture, const pb_options *options,
                     pb_target *target) {
    (void)options;
    pb_device_info device =
        architecture ? (pb_device_info){0} : pb_gpu_present(arena, &pb_hip_driver, "gfx942");
    architecture = pb_duplicate_string(arena, architecture ? architecture : device.architecture);
    const family *found = family_of(architecture);
    if (!found) {
        pb_fail(arena, PB_UNSUPPORTED,
                "unknown AMD architecture '%s': choose one from gfx900 to gfx1201, such as gfx90a, "
                "gfx942, gfx1030 or gfx1100",
                architecture);
    }
    pb_gpu *gpu = pb_duplicate(arena, &found->gpu, 1, sizeof *gpu);
    pb_gpu_fit(gpu, &device);
    pb_gpu_describe(gpu, target);
    target->selectors = selectors;
    target->fuses_attention = pb_gpu_fuses_attention;
    target->name = pb_format(arena, "hip:%s", architecture);
    target->architecture = architecture;
    target->minimum_driver = OLDEST_RUNTIME;
    pb_hiprtc_describe(arena, target);
}

/* Machine code runs on one chip alone, so this is every member that the compiler knows. */
static const char *const *list_portable(pb_arena *arena) {
    pb_architecture_vector known = pb_hiprtc_architectures(arena);
    pb_architecture_vector members = {0};
    PB_EACH (architecture, known) {
        const family *found = family_of(*architecture);
        if (found && found->is_portable) {
            PB_PUSH(arena, members, *architecture);
        }
    }
    PB_PUSH(arena, members, NULL);
    return members.items;
}

const pb_backend pb_hip_backend = {
    .name = "hip",
    .describe = describe,
    .list_portable = list_portable,
    .variant_scales = PB_GPU_VARIANT_SCALES,
    .streaming_rows = PB_GPU_STREAMING_ROWS,
    .compile = pb_hiprtc_compile,
    .source_suffix = ".hip",
    .code_suffix = ".hsaco",
};
