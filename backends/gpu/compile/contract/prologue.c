/* A product of a few rows computes its prologue in every block. Any other has it run first. */
#include "gpu/compile/contract/prologue.h"

#include <inttypes.h>

#include "base/integer.h"
#include "gpu/compile/contract/formats.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/selectors.h"
#include "select/select.h"

enum {
    MOST_ROWS = 4,         /* each has a warp, even in the smallest block */
    MOST_REGISTERS = 64,   /* that its loads take in a large block */
    MOST_BYTES = 32 << 10, /* of the rows, which leaves any GPU room for a ring */
    FEWEST_COLUMNS = 64,   /* with fewer, the product may not run in tiles at all */
};

static pb_term_vector loads_of(pb_schedule *schedule, const pb_plan *prologue) {
    return pb_gpu_sure_loads(schedule, pb_reduced_terms(schedule->arena, prologue),
                             prologue->stores);
}

int64_t pb_gpu_prologue_registers(pb_schedule *schedule, const pb_plan *prologue,
                                  const pb_gpu_tiling *tiling) {
    int64_t chunks = pb_axes_most(schedule->indices, &prologue->inner) / PB_GPU_RUN;
    double each = PB_GPU_RUN * pb_gpu_load_registers(schedule, loads_of(schedule, prologue));
    return pb_ceiling_divide(chunks * tiling->kept_rows, tiling->threads) * (int64_t)each;
}

int64_t pb_gpu_prologue_bytes(pb_index_pool *indices, const pb_plan *prologue,
                              const pb_gpu_tiling *tiling) {
    int64_t width =
        pb_round_up(pb_axes_most(indices, &prologue->inner), tiling->depth * tiling->splits);
    return tiling->kept_rows * (width + PB_GPU_RUN) * (int64_t)sizeof(uint16_t) +
           prologue->reductions.count * tiling->threads; /* ample for a word from each warp */
}

/* ---- Choosing ---- */

static bool is_held(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    const pb_plan *prologue = plan->prologue;
    pb_gpu_tiling usual = {.kept_rows = pb_gpu_fewest_kept_rows(schedule, plan),
                           .depth = PB_GPU_FRAGMENT,
                           .splits = 1,
                           .threads = PB_GPU_LARGE_BLOCK};
    bool fits = usual.kept_rows <= MOST_ROWS && pb_gpu_suits_matrix_units(schedule, plan) &&
                (plan->kind == PB_PLAN_GATES || !pb_gpu_is_transposed(indices, plan)) &&
                pb_axes_most(indices, &plan->columns) >= FEWEST_COLUMNS &&
                pb_axes_lanes(indices, &prologue->inner, PB_GPU_RUN) == PB_GPU_RUN &&
                pb_gpu_prologue_bytes(indices, prologue, &usual) <= MOST_BYTES &&
                pb_gpu_prologue_registers(schedule, prologue, &usual) <= MOST_REGISTERS;
    PB_EACH (reduction, prologue->reductions) {
        fits &= pb_term_type(&schedule->terms, reduction->operand) == PB_F32;
    }
    return fits;
}

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    (void)settings;
    pb_plan *product = pb_plan_copy(selection->schedule->arena, plan);
    product->prologue = NULL;
    pb_select(selection, plan->prologue);
    pb_select(selection, product);
}

bool pb_gpu_propose_prologue_first(pb_candidates *list, const pb_plan *plan) {
    static const pb_method method = {"prologue-first", .expand = expand};
    return plan->prologue && !is_held(list->schedule, plan) &&
           pb_offer(list, &method, plan, NULL, 0);
}

/* ---- Emitting ---- */

/* `fetching` takes the fetched loads, and this hook the first `count` results before those. */
static void write_hook(pb_kernel *kernel, const pb_hook *fetching, const char *name, pb_term result,
                       int32_t count) {
    pb_hook hook = *fetching;
    hook.name = name;
    hook.result = result;
    hook.inputs = (pb_hook){0}.inputs;
    for (int32_t i = 0; i < count; i++) {
        pb_hook_take(kernel, &hook, pb_term_given(kernel->terms, PB_F32, i), false);
    }
    PB_EACH (input, fetching->inputs) {
        PB_PUSH(kernel->arena, hook.inputs, *input);
    }
    pb_kernel_hook(kernel, &hook);
}

void pb_gpu_write_prologue(pb_kernel *kernel) {
    const pb_plan *prologue = kernel->plan->prologue;
    pb_hook hook = {.name = "prologue"};
    pb_hook_axes(kernel, &hook, &prologue->rows);
    pb_hook_chunks(kernel, &hook, &prologue->inner, PB_GPU_RUN);
    pb_gpu_fetch(kernel, "PROLOGUE_LOADS", &hook, loads_of(kernel->schedule, prologue));

    pb_text list = {.arena = kernel->arena};
    for (int32_t i = 0; i < prologue->reductions.count; i++) {
        const pb_reduction *reduction = &prologue->reductions.items[i];
        const char *name = pb_format(kernel->arena, "prologue_operand_%d", i);
        write_hook(kernel, &hook, name, reduction->operand, i);
        pb_print(&list, "%srow_reduction<%s, %s_f32, 0x%" PRIx64 "u>", i > 0 ? ", " : "", name,
                 pb_scalar_infos[reduction->combiner].name,
                 pb_scalar_identity(reduction->combiner, PB_F32));
    }
    write_hook(kernel, &hook, "prologue_result", prologue->stores.items[0].value,
               prologue->reductions.count);
    pb_kernel_define(kernel, "PROLOGUE", "reductions<%s>", pb_text_string(&list));
    pb_kernel_size(kernel, "PROLOGUE_CHUNKS",
                   pb_axes_tiles(kernel->indices, &prologue->inner, PB_GPU_RUN));
    pb_kernel_define(kernel, "LEFT", "held_rows");
}
