/* The CPU back end's compile side: its machines, and its selectors. */
#include "codegen/backend.h"

#include <string.h>

#include "base/integer.h"
#include "codegen/custom.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/prune.h"
#include "cpu/compile/selectors.h"
#include "cpu/compile/toolchain.h"
#include "platform/processor.h"
#include "runtime/device.h"

enum {
    KILOBYTE = 1024,
    USUAL_CORES = 8,                 /* of laptops and small servers */
    SMALLEST_CACHE = 256 * KILOBYTE, /* that every tile's shallowest block fits */
    LARGEST_CACHE = 2048 * KILOBYTE, /* a larger second level is one that several cores share */
};

/* The levels are spelled out, since their names came only with gcc 11 and clang 12. Processors that
 * lack the prefetch for writing ignore it. Without V4's last flag, clang splits 512-bit vectors in
 * two. */
#define V2 "-march=x86-64", "-mtune=generic", "-mcx16", "-msahf", "-mpopcnt", "-msse4.2"
#define V3 V2, "-mavx2", "-mbmi", "-mbmi2", "-mf16c", "-mfma", "-mlzcnt", "-mmovbe", "-mprfchw"
#define V4                                                                                         \
    V3, "-mavx512f", "-mavx512bw", "-mavx512cd", "-mavx512dq", "-mavx512vl",                       \
        "-mprefer-vector-width=512"
/* clang-format off */
static const pb_cpu_machine machines[] = {
    {"x86-64-v2", "x86_64", {V2}, 4, 16, false, 256 * KILOBYTE, PB_FORMAT_I16},
    {"x86-64-v3", "x86_64", {V3}, 8, 16, true, 512 * KILOBYTE, PB_FORMAT_I16},
    {"x86-64-v3-vnni", "x86_64", {V3, "-mavxvnni"}, 8, 16, true, 512 * KILOBYTE, PB_FORMAT_U8},
    {"x86-64-v4", "x86_64", {V4}, 16, 32, true, 1024 * KILOBYTE, PB_FORMAT_I16},
    {"x86-64-v4-vnni", "x86_64", {V4, "-mavx512vnni"}, 16, 32, true, 1024 * KILOBYTE, PB_FORMAT_U8},
    {"x86-64-v4-bf16", "x86_64", {V4, "-mavx512vnni", "-mavx512bf16"}, 16, 32, true,
     1024 * KILOBYTE, PB_FORMAT_U8 | PB_FORMAT_BF16},
    {"x86-64-v4-amx", "x86_64", {V4, "-mavx512vnni", "-mavx512bf16", "-mamx-tile", "-mamx-int8",
     "-mamx-bf16"}, 16, 32, true, 2048 * KILOBYTE, PB_FORMAT_U8 | PB_FORMAT_BF16, true},
    {"aarch64", "aarch64", {"-march=armv8-a"}, 4, 32, true, 512 * KILOBYTE, PB_FORMAT_I16},
    {"aarch64-dot", "aarch64", {"-march=armv8.2-a+dotprod"}, 4, 32, true, 512 * KILOBYTE,
     PB_FORMAT_I8},
};
/* clang-format on */

static const char *list_machines(pb_arena *arena) {
    pb_text known = {.arena = arena};
    for (int32_t i = 0; i < PB_COUNT(machines); i++) {
        pb_print(&known, "%scpu:%s", i > 0 ? ", " : "", machines[i].architecture);
    }
    return pb_text_string(&known);
}

/* A row of the table stands for many processors, so it has a small cache and a middling number of
 * cores. The one at hand, if it is `device`, has its own. */
static const pb_cpu_machine *fit_machine(pb_arena *arena, const pb_cpu_machine *row,
                                         pb_device_info device) {
    pb_cpu_machine *machine = pb_duplicate(arena, row, 1, sizeof *row);
    machine->cores = device.processors > 0 ? device.processors : USUAL_CORES;
    if (device.l2_bytes > 0) {
        machine->cache_bytes =
            pb_smaller(pb_larger(device.l2_bytes, SMALLEST_CACHE), LARGEST_CACHE);
    }
    return machine;
}

static const pb_cpu_machine *find_machine(pb_arena *arena, const char *architecture) {
    for (int32_t i = 0; i < PB_COUNT(machines); i++) {
        if (strcmp(machines[i].architecture, architecture) == 0) {
            return fit_machine(arena, &machines[i], (pb_device_info){0});
        }
    }
    pb_fail(arena, PB_INVALID, "unknown target \"cpu:%s\": the CPU targets are %s", architecture,
            list_machines(arena));
}

/* The best that this processor runs and its compiler knows, which may be the older of the two. */
static void find_own_compiler(pb_arena *arena, const pb_options *options, pb_target *target) {
    pb_cpu_levels supported = pb_host_levels();
    pb_device_info device;
    pb_raise_if(arena, pb_cpu_driver.describe(0, &device));
    const char *obstacle = NULL;
    for (int32_t i = PB_COUNT(machines) - 1; i >= 0; i--) {
        if (pb_host_rate(supported, machines[i].architecture) > 0) {
            const char *found = pb_cpu_find_compiler(
                arena, fit_machine(arena, &machines[i], device), options, target);
            if (!found) {
                return;
            }
            obstacle = obstacle ? obstacle : found;
        }
    }
    if (obstacle) {
        pb_fail(arena, PB_UNAVAILABLE, "%s", obstacle);
    }
    pb_fail(arena, PB_UNSUPPORTED,
            "this processor (%s) is too old for any target: compile for another machine, with "
            "one of %s",
            pb_host_architecture(), list_machines(arena));
}

static void emit_custom(pb_kernel *kernel, const void *settings) {
    (void)settings;
    pb_cpu_begin(kernel, pb_cpu_machine_of(kernel->schedule->target)->width);
    pb_cpu_finish(kernel, "cpu/kernels/custom.c", pb_kernel_custom(kernel, NULL)->tasks, 0);
}

static bool propose_custom(pb_candidates *list, const pb_plan *plan) {
    static const pb_method method = {"custom", .emit = emit_custom};
    return pb_offer(list, &method, plan, NULL, 0);
}

static const pb_selector selectors[] = {
    {PB_PLAN_MAP, pb_cpu_propose_stencil},
    {PB_PLAN_MAP, pb_cpu_propose_serial},
    {PB_PLAN_MAP, pb_cpu_propose_map},
    {PB_PLAN_REDUCE, pb_cpu_propose_extreme},
    {PB_PLAN_REDUCE, pb_cpu_propose_grouped},
    {PB_PLAN_REDUCE, pb_cpu_propose_planar},
    {PB_PLAN_REDUCE, pb_cpu_propose_reduction},
    {PB_PLAN_SCAN, pb_cpu_propose_scan},
    {PB_PLAN_CONTRACT, pb_cpu_propose_grouped},
    {PB_PLAN_CONTRACT, pb_cpu_propose_planar},
    {PB_PLAN_SCATTER, pb_cpu_propose_scatter},
    {PB_PLAN_CONTRACT, pb_cpu_propose_codes},
    {PB_PLAN_CONTRACT, pb_cpu_propose_winograd},
    {PB_PLAN_CONTRACT, pb_cpu_propose_contraction},
    {PB_PLAN_ATTENTION, pb_cpu_propose_attention},
    {PB_PLAN_SORT, pb_cpu_propose_sort},
    {PB_PLAN_SUPPRESS, pb_cpu_propose_suppression},
    {PB_PLAN_DESCEND, pb_cpu_propose_descent},
    {PB_PLAN_FOURIER, pb_cpu_propose_fourier},
    {PB_PLAN_FACTOR, pb_cpu_propose_factor},
    {PB_PLAN_SOLVE, pb_cpu_propose_solve},
    {PB_PLAN_CUSTOM, propose_custom},
    {0},
};

static void describe(pb_arena *arena, const char *architecture, const pb_options *options,
                     pb_target *target) {
    if (architecture) {
        const char *obstacle =
            pb_cpu_find_compiler(arena, find_machine(arena, architecture), options, target);
        if (obstacle) {
            pb_fail(arena, PB_UNAVAILABLE, "%s", obstacle);
        }
    } else {
        find_own_compiler(arena, options, target);
    }
    const pb_cpu_machine *machine = pb_cpu_machine_of(target);
    target->name = pb_format(arena, "cpu:%s", machine->architecture);
    target->architecture = machine->architecture;
    target->selectors = selectors;
    target->dialect = &pb_cpu_dialect;

    double instructions_per_cycle = PB_CPU_INSTRUCTIONS_PER_CYCLE * machine->width;
    target->byte_cost = instructions_per_cycle / PB_CPU_MEMORY_BYTES_PER_CYCLE;
    target->launch_cost = instructions_per_cycle * PB_CPU_LAUNCH_CYCLES;
    target->cached_bytes = PB_CPU_CACHED_BYTES;
    /* Rows a power of two apart share a set of the first cache, which has as few as eight ways. */
    target->longest_stencil_run = 4;
    target->longest_gather_run = 8; /* more planes than a cache has ways would evict each other */
    /* Long lines keep memory's streams running, which is worth more than fitting the first cache.
     * This holds a 4K image's row and its margins, and is an odd number of cache lines. */
    target->line_buffer_width = 4336;
    /* A transform has two buffers with a row in each lane, which take half of the second cache. */
    target->fourier_bytes = machine->cache_bytes / (4 * (int64_t)machine->width);
    /* With more, a tile's lanes are full, and each pixel that it finds serves two vectors. */
    target->most_planar_outputs = pb_larger(machine->width, 12);
    target->formats = machine->formats;
    target->narrows_only_weights =
        target->precision == PB_BF16 && !pb_target_takes(target, PB_FORMAT_BF16);
    target->panel_columns = PB_CPU_PANEL_VECTORS * machine->width;
    target->fuses_attention = pb_cpu_fuses_attention;
}

static const char *const *list_portable(pb_arena *arena) {
    static const char *const levels[] = {"x86-64-v2", "x86-64-v3", "x86-64-v4", NULL};
    (void)arena;
    return levels;
}

/* Indices have 64 bits anyway. But a row that is known to be short can be kept in scratch memory
 * and counted in 32-bit lanes, and a small table can be gathered from in vectors. */
static bool gains_from_usual_sizes(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    bool reads_rows_once = plan->kind == PB_PLAN_CONTRACT || plan->kind == PB_PLAN_ATTENTION ||
                           plan->kind == PB_PLAN_SCAN ||
                           (plan->kind == PB_PLAN_REDUCE && plan->stores.count == 0);
    bool gains = !reads_rows_once && !pb_shape_is_static(indices, &plan->inner.extents);
    pb_term_vector terms = pb_plan_terms(&schedule->terms, plan);
    PB_EACH (term, terms) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        gains |= node->kind == PB_TERM_SUBSCRIPT && pb_index_at(indices, node->index)->has_symbols;
    }
    return gains;
}

const pb_backend pb_cpu_backend = {
    .name = "cpu",
    .describe = describe,
    .list_portable = list_portable,
    .variant_scales = {1.0 / 16, 1.0 / 256, 32, 1024},
    .thin_size = 16, /* rows: a few register tiles */
    .least_share = 0.02,
    .gains_from_usual_sizes = gains_from_usual_sizes,
    .find_families = pb_cpu_find_families,
    .write_units = pb_cpu_write_units,
    .compile = pb_cpu_compile,
    .link = pb_cpu_link,
    .source_suffix = ".c",
    .code_suffix = ".o",
};
