/* Reduce plans. Lanes go along whichever of the rows and the inner axes the loads run along. Teams
 * are as small as fills the GPU and lets a row stay in registers; rows are split only when the
 * largest teams still leave it mostly idle. gpu/kernels/reduce.cu explains the terms. */
#include <inttypes.h>

#include "base/integer.h"
#include "gpu/compile/writer.h"

enum {
    LARGEST_TEAM = 512,         /* leaves each thread 128 registers */
    LARGEST_BLOCK_ACROSS = 256, /* each thread posts up to 128 bytes in shared memory */
    FEWEST_UNITS_ACROSS = 4,    /* in a block, so that its loads take whole sectors */
    SHORT_RUN = 4,              /* turns whose loads a thread has in flight at once */
    SHORT_WINDOW = 16,        /* a thread does this much alone sooner than a team could share it */
    MOST_UNROLLED_TURNS = 64, /* a window of 8 x 8, whose coordinates then are constants */
    KEPT_REGISTERS = 80,
    BUSY_THREADS = 512,   /* on each processor, to hide the latency of memory */
    TURNS_OF_A_SPLIT = 4, /* with fewer, another launch costs more than it saves */
};

typedef struct layout {
    bool across_rows;
    int32_t lanes;
    pb_index units, chunks;
    int32_t team, threads;
    int64_t splits;
    int64_t most_turns; /* 0 for too many to unroll */
    pb_term_vector chunk_loads, unit_loads;
} layout;

static pb_term_vector operands_of(pb_gpu_writer *writer) {
    pb_term_vector operands = {0};
    PB_EACH (reduction, writer->plan->reductions) {
        PB_PUSH(writer->arena, operands, reduction->operand);
    }
    return operands;
}

/* Whether lanes along the last of `axes` would each need a load of their own. */
static bool scatters(pb_gpu_writer *writer, pb_term_vector operands, const pb_axes *axes) {
    bool found = axes->variables.rank == 0;
    pb_term_vector all = pb_term_closure(writer->terms, operands.items, operands.count);
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(writer->terms, *term);
        found = found ||
                (node->kind == PB_TERM_LOAD && !pb_gpu_runs_along(writer, node->index, axes) &&
                 pb_term_uses(writer->terms, *term, axes->variables.at[axes->variables.rank - 1]));
    }
    return found;
}

static void choose_direction(pb_gpu_writer *writer, layout *chosen) {
    const pb_plan *plan = writer->plan;
    pb_index_pool *indices = writer->indices;
    pb_term_vector operands = operands_of(writer);
    double along_inner = pb_gpu_bytes_along(writer, operands, &plan->inner, &plan->rows);
    double along_rows = pb_gpu_bytes_along(writer, operands, &plan->rows, &plan->inner);
    chosen->across_rows =
        along_rows > along_inner || (along_rows > 0 && scatters(writer, operands, &plan->inner) &&
                                     !scatters(writer, operands, &plan->rows));

    const pb_axes *axes = chosen->across_rows ? &plan->rows : &plan->inner;
    chosen->lanes = pb_gpu_lanes(writer, axes, pb_gpu_widest_lanes(writer, axes));
    chosen->units = pb_axes_size(indices, &plan->rows);
    chosen->chunks = pb_axes_size(indices, &plan->inner);
    pb_index *laned = chosen->across_rows ? &chosen->units : &chosen->chunks;
    *laned = pb_index_ceiling_div(indices, *laned, chosen->lanes);
}

static void choose_team(pb_gpu_writer *writer, layout *chosen) {
    const pb_gpu *gpu = writer->gpu;
    const pb_plan *plan = writer->plan;
    int64_t units = pb_larger(1, pb_index_typical(writer->indices, chosen->units));
    int64_t chunks = pb_index_typical(writer->indices, chosen->chunks);
    int64_t busy = (int64_t)gpu->processors * BUSY_THREADS;
    bool rereads = plan->reductions.count > 1 || plan->stores.count > 0;
    bool is_window = plan->inner.extents.rank > 1 && chunks <= MOST_UNROLLED_TURNS;

    int64_t team = 1;
    int64_t largest = LARGEST_TEAM;
    if (chosen->across_rows) {
        largest = LARGEST_BLOCK_ACROSS / pb_smaller(units, FEWEST_UNITS_ACROSS);
    }
    if (chunks <= SHORT_WINDOW && (is_window || chosen->across_rows)) {
        largest = 1;
    }
    for (; 2 * team <= largest && chunks > team; team *= 2) {
        bool is_long = chunks > team * SHORT_RUN;
        bool coalesces = !chosen->across_rows && !is_window && team < gpu->warp_size;
        bool keeps = !chosen->across_rows && rereads;
        if (!(units * team < busy || (is_long && (coalesces || keeps)))) {
            break;
        }
    }
    chosen->team = (int32_t)team;

    int64_t least_block = chosen->across_rows ? team * FEWEST_UNITS_ACROSS : team;
    chosen->threads = (int32_t)pb_larger(pb_gpu_block_threads(writer, units * team), least_block);
    if (chosen->across_rows) {
        chosen->threads = (int32_t)pb_smaller(chosen->threads, LARGEST_BLOCK_ACROSS);
    }
    int64_t splits = pb_smaller(busy / (units * team), chunks / (team * TURNS_OF_A_SPLIT));
    chosen->splits = splits > 2 ? splits : 1;
}

/* Loads are fetched ahead, and kept, where they fit in registers. */
static void choose_loads(pb_gpu_writer *writer, layout *chosen) {
    const pb_plan *plan = writer->plan;
    int64_t most_chunks = pb_index_at(writer->indices, chosen->chunks)->high;
    int64_t turns = pb_ceiling_divide(most_chunks, chosen->team * chosen->splits);
    bool is_window = chosen->team == 1 && plan->inner.extents.rank > 1;
    chosen->most_turns = turns <= (is_window ? MOST_UNROLLED_TURNS : SHORT_WINDOW) ? turns : 0;
    if (chosen->splits > 1) {
        return;
    }

    double spare = KEPT_REGISTERS;
    pb_term_vector loads = pb_gpu_sure_loads(writer, operands_of(writer), plan->stores);
    double needed = pb_gpu_load_registers(writer, loads) * (double)(chosen->lanes * turns);
    if (chosen->most_turns > 0 && needed <= spare) {
        chosen->chunk_loads = loads;
        spare -= needed;
    }
    loads = pb_gpu_sure_loads(writer, (pb_term_vector){0}, plan->row_stores);
    if (pb_gpu_load_registers(writer, loads) * (chosen->across_rows ? chosen->lanes : 1) <= spare) {
        chosen->unit_loads = loads;
    }
}

/* `hook`, taking the results of the first `count` reductions before its own inputs. */
static void write_with_results(pb_gpu_writer *writer, const layout *chosen, pb_hook hook,
                               int32_t count) {
    pb_hook loads = hook;
    hook.inputs = (pb_hook){0}.inputs;
    for (int32_t i = 0; i < count; i++) {
        pb_type type = pb_term_at(writer->terms, writer->plan->reductions.items[i].operand)->type;
        PB_PUSH(writer->arena, hook.inputs,
                (pb_hook_input){pb_term_given(writer->terms, type, i), chosen->across_rows});
    }
    PB_EACH (input, loads.inputs) {
        PB_PUSH(writer->arena, hook.inputs, *input);
    }
    pb_kernel_hook(writer->kernel, &hook);
}

static void write_operands(pb_gpu_writer *writer, const layout *chosen, pb_hook hook) {
    pb_index turns =
        pb_index_ceiling_div(writer->indices, chosen->chunks, chosen->team * chosen->splits);
    pb_text list = {.arena = writer->arena};
    for (int32_t i = 0; i < writer->plan->reductions.count; i++) {
        const pb_reduction *reduction = &writer->plan->reductions.items[i];
        pb_type type = pb_term_at(writer->terms, reduction->operand)->type;
        hook.name = pb_format(writer->arena, "operand_%d", i);
        hook.result = reduction->operand;
        write_with_results(writer, chosen, hook, i);
        pb_print(&list, "%sreduction<%s, %s, %s_%s, 0x%" PRIx64 "ull, %d>", i > 0 ? ", " : "",
                 pb_type_name(type), hook.name, pb_scalar_infos[reduction->combiner].name,
                 pb_type_name(type), pb_scalar_identity(reduction->combiner, type),
                 pb_is_long_sum(writer->terms, reduction, turns));
    }
    pb_kernel_define(writer->kernel, "REDUCTIONS", "%s", pb_text_string(&list));
}

static void write_hooks(pb_gpu_writer *writer, const layout *chosen, bool is_last_pass) {
    const pb_plan *plan = writer->plan;
    pb_index unit = pb_gpu_variable(writer, chosen->units);
    pb_index chunk = pb_gpu_variable(writer, chosen->chunks);
    pb_index lane = pb_gpu_fixed_variable(writer, chosen->lanes);
    pb_hook of_unit = {.name = "store_unit", .parameters = {1, {unit}}};
    pb_hook of_chunk = {.name = "store_chunk", .parameters = {2, {unit, chunk}}, .lane = lane};
    if (chosen->across_rows) {
        of_unit.lane = lane;
        pb_gpu_bind_chunk(writer, &of_unit, &plan->rows, unit);
        pb_gpu_bind_chunk(writer, &of_chunk, &plan->rows, unit);
        pb_hook_bind_flat(writer->kernel, &of_chunk, &plan->inner, chunk);
    } else {
        pb_hook_bind_flat(writer->kernel, &of_unit, &plan->rows, unit);
        pb_hook_bind_flat(writer->kernel, &of_chunk, &plan->rows, unit);
        pb_gpu_bind_chunk(writer, &of_chunk, &plan->inner, chunk);
    }
    pb_gpu_fetch(writer, "UNIT_LOADS", &of_unit, chosen->unit_loads);
    pb_gpu_fetch(writer, "CHUNK_LOADS", &of_chunk, chosen->chunk_loads);
    write_operands(writer, chosen, of_chunk);

    if (is_last_pass) {
        of_unit.stores = plan->row_stores;
        of_chunk.stores = plan->stores;
    }
    write_with_results(writer, chosen, of_unit, plan->reductions.count);
    write_with_results(writer, chosen, of_chunk, plan->reductions.count);
}

static int32_t result_lanes(const layout *chosen) {
    return chosen->across_rows ? chosen->lanes : 1;
}

static int64_t shared_bytes(pb_gpu_writer *writer, const layout *chosen) {
    int32_t span = chosen->across_rows ? chosen->threads : chosen->team;
    if (chosen->team == 1 || span <= writer->gpu->warp_size) {
        return 0;
    }
    return 2 * (int64_t)chosen->threads * result_lanes(chosen) * (int64_t)sizeof(pb_bits);
}

static void write_pass(pb_gpu_writer *writer, const layout *chosen, int32_t pass,
                       pb_storage partials) {
    const pb_plan *plan = writer->plan;
    bool is_last = pass == plan->reductions.count;
    int64_t launched_splits = is_last && plan->stores.count == 0 ? 1 : chosen->splits;

    pb_gpu_begin(writer);
    pb_kernel *kernel = writer->kernel;
    write_hooks(writer, chosen, is_last);
    if (chosen->splits > 1) {
        pb_kernel_pointer(kernel, "partials", partials, is_last ? PB_READS : PB_READS | PB_WRITES);
    }
    pb_kernel_constant(kernel, "ACROSS_ROWS", chosen->across_rows);
    pb_kernel_constant(kernel, "CHUNK_LANES", chosen->lanes);
    pb_kernel_constant(kernel, "TEAM", chosen->team);
    pb_kernel_constant(kernel, "MOST_TURNS", chosen->most_turns);
    pb_kernel_constant(kernel, "KEEPS_LOADS", chosen->chunk_loads.count > 0);
    pb_kernel_constant(kernel, "SPLITS", chosen->splits);
    pb_kernel_constant(kernel, "LAUNCHED_SPLITS", launched_splits);
    pb_kernel_constant(kernel, "PASS", pass);
    pb_kernel_size(kernel, "UNITS", chosen->units);
    pb_kernel_size(kernel, "CHUNKS", chosen->chunks);
    pb_kernel_reach(kernel,
                    pb_index_plus(writer->indices, chosen->chunks, chosen->team * chosen->splits));

    pb_index groups = pb_gpu_cover(writer, chosen->units, chosen->threads / chosen->team);
    pb_gpu_finish(writer, "gpu/kernels/reduce.cu",
                  pb_index_times(writer->indices, groups, launched_splits),
                  (pb_kernel_traits){.threads = chosen->threads,
                                     .scratch_bytes = shared_bytes(writer, chosen)});
}

void pb_gpu_reduce(pb_emitter *emitter, const pb_plan *plan) {
    if (pb_gpu_map_windows(emitter, plan)) {
        return;
    }
    pb_gpu_writer writer = pb_gpu_writer_for(emitter, plan);
    layout chosen = {0};
    choose_direction(&writer, &chosen);
    choose_team(&writer, &chosen);
    choose_loads(&writer, &chosen);

    int32_t count = plan->reductions.count;
    pb_storage partials = 0;
    if (chosen.splits > 1) {
        pb_index size = pb_index_times(writer.indices, chosen.units,
                                       count * chosen.splits * result_lanes(&chosen));
        partials = pb_storage_temporary(emitter->schedule, PB_U64, size);
    }
    for (int32_t pass = chosen.splits > 1 ? 0 : count; pass <= count; pass++) {
        write_pass(&writer, &chosen, pass, partials);
    }
}
