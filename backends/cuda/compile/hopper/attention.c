/* The method of hopper_attention.cu. Few queries over many keys are left to the portable
 * skeleton, which shares the keys among blocks. */
#include <math.h>

#include "base/integer.h"
#include "cuda/compile/hopper/block.h"
#include "cuda/compile/hopper/selectors.h"
#include "gpu/compile/contract/formats.h"
#include "gpu/compile/emit.h"

enum {
    MOST_CONSUMERS = 3,
    MOST_KEYS = 256,                  /* in a step */
    MOST_KEYS_OF_SEVERAL_STEPS = 128, /* more leave the assembler no room to overlap two steps */
    STAGES = 2,
    FEWEST_ROWS = 33,        /* more than half of a product's */
    LONGEST_LONE_WALK = 512, /* keys that are not worth sharing out among idle processors */
};

/* A warpgroup's cycles, fitted to the times of fifty tilings of heads of 32 to 128. */
static const double slice_cycles = 0.5;     /* of a product, for each key and column */
static const double weighing_cycles = 6.1;  /* for each key */
static const double shrinking_cycles = 1.3; /* for each column, in each step */
static const double storing_cycles = 5.8;   /* for each column */
static const double step_cycles = 40;
static const double byte_cycles = 0.019; /* of a block's keys and values */

typedef struct attention {
    pb_index_pool *indices;
    const pb_plan *plan;
    const pb_gpu *gpu;
    pb_hopper_operand query, key, value;
    int64_t batch, rows, keys; /* typically */
    int64_t most_keys, stored_lanes;
    int64_t depth, columns; /* as the products take them */
} attention;

PB_SETTINGS(tiling, consumers, keys, resident, consumer_registers, query_stages, shared_bytes,
            has_spare_weights);

/* False if the skeleton cannot take the plan. */
static bool arrange(pb_schedule *schedule, const pb_plan *plan, attention *work) {
    pb_index_pool *indices = schedule->indices;
    const pb_index_node *keys = pb_index_at(indices, pb_axes_size(indices, &plan->inner));
    *work = (attention){
        .indices = indices,
        .plan = plan,
        .gpu = pb_gpu_of(schedule),
        .batch = pb_axes_planned(indices, &plan->batch),
        .rows = pb_axes_typical(indices, &plan->rows),
        .keys = pb_axes_typical(indices, &plan->inner),
        .most_keys = keys->high,
        .stored_lanes = pb_hopper_stored_lanes(indices, plan, &plan->columns),
        .depth = pb_round_up(pb_axes_most(indices, &plan->depth), PB_HOPPER_SLICE),
        .columns = pb_round_up(pb_axes_most(indices, &plan->columns), PB_HOPPER_GROUP),
    };
    return pb_gpu_suits_matrix_units(schedule, plan) && keys->low >= 1 &&
           plan->inner.extents.rank == 1 && plan->depth.extents.rank == 1 &&
           pb_hopper_map_operand(schedule, plan, 0, &work->query) &&
           pb_hopper_map_operand(schedule, plan, 1, &work->key) &&
           pb_hopper_map_operand(schedule, plan, 2, &work->value) &&
           work->query.layout != PB_HOPPER_ALONG_FREE && work->key.layout == PB_HOPPER_ALONG_SUM &&
           work->value.layout == PB_HOPPER_ALONG_FREE;
}

/* ---- The cost model ---- */

static int64_t job_count(const attention *work, const tiling *t) {
    return work->batch * pb_ceiling_divide(work->rows, t->consumers * PB_HOPPER_PRODUCT_ROWS);
}

/* With one step, the scores are gone before the sums begin. */
static bool fit(const attention *work, tiling *t) {
    int64_t held = work->most_keys <= t->keys
                       ? pb_larger(t->keys / 2, t->keys / 4 + work->columns / 2)
                       : t->keys / 2 + t->keys / 4 + work->columns / 2;
    int64_t registers = pb_hopper_equal_registers(t->consumers, t->resident);
    int64_t raised =
        pb_hopper_raised_registers(t->consumers, t->resident, pb_larger(t->keys, work->columns));
    t->consumer_registers = raised > registers ? raised : 0;
    t->has_spare_weights =
        work->most_keys > t->keys &&
        PB_GPU_BASE_REGISTERS + held + t->keys / 4 <= pb_larger(registers, raised);

    int64_t row_bytes = pb_round_up(work->depth, PB_HOPPER_LINE) * (int64_t)sizeof(uint16_t);
    int64_t value_bytes = pb_round_up(work->columns, PB_HOPPER_LINE) * (int64_t)sizeof(uint16_t);
    int64_t query_bytes = row_bytes * t->consumers * PB_HOPPER_PRODUCT_ROWS;
    int64_t room = pb_hopper_shared_room(work->gpu, t->resident);
    int64_t others = PB_HOPPER_BARRIER_BYTES +
                     pb_hopper_exchange_bytes(t->consumers, work->stored_lanes) +
                     (row_bytes + value_bytes) * t->keys * STAGES;
    t->query_stages = others + STAGES * query_bytes <= room ? STAGES : 1;
    t->shared_bytes = others + t->query_stages * query_bytes;
    return (work->most_keys <= t->keys || t->keys <= MOST_KEYS_OF_SEVERAL_STEPS) &&
           t->shared_bytes <= room && PB_GPU_BASE_REGISTERS + held <= pb_larger(registers, raised);
}

/* Under a causal mask a block takes a long tile and a short one together, if it takes several. */
static pb_index jobs_at_once(pb_index_pool *indices, const pb_plan *plan, pb_index jobs,
                             int64_t blocks) {
    pb_index some = pb_index_max(indices, pb_index_plus(indices, jobs, 1 - blocks),
                                 pb_index_constant(indices, 1));
    return pb_index_min(indices, some, pb_index_constant(indices, plan->visible.count > 0 ? 2 : 1));
}

/* A processor's warpgroups share its matrix units, its issue slots and its copy engine, and hide
 * the rest of each other's work. */
static double estimate(const attention *work, const tiling *t) {
    pb_index_pool *indices = work->indices;
    int64_t at_once = pb_index_typical(
        indices, jobs_at_once(indices, work->plan, pb_index_constant(indices, job_count(work, t)),
                              work->gpu->processors * t->resident));
    double tiles =
        (double)(at_once * pb_ceiling_divide(job_count(work, t), at_once * work->gpu->processors));
    double blocks = fmin(t->resident, tiles);
    double steps = (double)pb_ceiling_divide(work->keys, t->keys);
    if (work->plan->visible.count > 0) {
        steps = (steps + fmax(1, (double)t->consumers * PB_HOPPER_PRODUCT_ROWS / t->keys)) / 2;
    }
    double elements = steps * t->keys * (work->depth + work->columns);
    double products = elements * slice_cycles / PB_HOPPER_SLICE;
    double rest = steps * (t->keys * weighing_cycles + work->columns * shrinking_cycles) +
                  work->columns * storing_cycles;
    double shared = pb_hopper_together(t->consumers * pb_hopper_together(products, rest),
                                       elements * sizeof(uint16_t) * byte_cycles);
    return tiles / blocks *
           pb_hopper_together(products + rest + steps * step_cycles, blocks * shared);
}

/* ---- Emitting ---- */

static bool has_constant_slope(pb_index_pool *indices, pb_index index, pb_index variable,
                               int64_t *slope) {
    pb_index stride = pb_index_stride(indices, index, variable);
    return stride != PB_NO_INDEX && pb_index_is_constant(indices, stride, slope);
}

/* Hooks for the keys that some of the rows from `top` to `bottom` may see, and for those that all
 * are sure to. A condition that is linear in the row is extreme at one of the two. */
static void write_key_ranges(pb_kernel *kernel) {
    pb_index_pool *indices = kernel->indices;
    const pb_plan *plan = kernel->plan;
    pb_index zero = pb_index_constant(indices, 0);
    pb_hook at_top = {0};
    pb_hook_axes(kernel, &at_top, &plan->batch);
    pb_index top = pb_hook_axes(kernel, &at_top, &plan->rows);
    pb_index bottom = pb_hook_parameter(kernel, &at_top, pb_axes_size(indices, &plan->rows));

    pb_gpu_key_range seen = {zero, pb_axes_size(indices, &plan->inner)};
    pb_gpu_key_range clear = seen;
    for (int32_t i = 0; i < plan->visible.count; i++) {
        pb_index ends[2] = {pb_hook_apply(kernel, &at_top, plan->visible.conditions[i])};
        ends[1] = pb_index_substitute(indices, ends[0], &top, &bottom, 1);
        int64_t slope;
        if (!has_constant_slope(indices, ends[0], top, &slope) ||
            !pb_gpu_narrow_keys(kernel, ends[slope > 0], &seen) ||
            !pb_gpu_narrow_keys(kernel, ends[slope < 0], &clear)) {
            clear.end = zero;
        }
    }

    const char *names[] = {"first_seen", "end_seen", "first_clear", "end_clear"};
    pb_index bounds[] = {seen.first, seen.end, clear.first, clear.end};
    for (int32_t i = 0; i < PB_COUNT(names); i++) {
        pb_kernel_index_hook(kernel, names[i], &(pb_hook){.parameters = at_top.parameters},
                             bounds[i]);
    }
}

/* Moves the score's positive constant factors into `scale`. */
static pb_term without_factors(const pb_term_pool *terms, pb_term score, double *scale) {
    const pb_term_node *node = pb_term_at(terms, score);
    for (int32_t i = 0;
         node->kind == PB_TERM_OP && node->op == PB_MUL && node->type == PB_F32 && i < 2; i++) {
        const pb_term_node *factor = pb_term_at(terms, node->operands[i]);
        double value = factor->kind == PB_TERM_CONSTANT ? pb_bits_to_real(PB_F32, factor->bits) : 0;
        if (value > 0 && isnormal((float)(*scale * value))) {
            *scale *= value;
            score = node->operands[1 - i];
            node = pb_term_at(terms, score);
            i = -1;
        }
    }
    return score;
}

static void write_score(pb_kernel *kernel, const tiling *t) {
    pb_index_pool *indices = kernel->indices;
    const pb_plan *plan = kernel->plan;
    pb_index keys = pb_axes_size(indices, &plan->inner);
    pb_hook hook = {.name = "score_of"};
    pb_hook_axes(kernel, &hook, &plan->batch);
    pb_hook_axes(kernel, &hook, &plan->rows);
    pb_hook of_key = hook;
    pb_tuple_append(indices, &of_key.parameters, plan->inner.variables.at[0]);
    pb_kernel_guard_hook(kernel, "is_visible", &of_key, plan->visible);

    /* A thread's keys come in pairs. */
    int64_t lanes = pb_axes_lanes(indices, &plan->inner, 2);
    double scale = M_LOG2E;
    pb_term product = pb_term_given(kernel->terms, PB_F32, 0);
    hook.result = without_factors(kernel->terms,
                                  pb_term_cast(kernel->terms, plan->visible_score, PB_F32), &scale);
    pb_hook_chunks(kernel, &hook, &plan->inner, lanes);
    pb_hook_take(kernel, &hook, product, true);
    pb_kernel_hook(kernel, &hook);

    pb_kernel_real(kernel, "EXPONENT_SCALE", scale);
    pb_kernel_real(kernel, "SCORE_FACTOR", scale / M_LOG2E);
    pb_kernel_real(kernel, "EXACT_SCALE", exp2(logb(scale)));
    pb_kernel_constant(kernel, "SCORE_IS_PRODUCT", hook.result == product);
    pb_kernel_constant(kernel, "SCORE_LANES", lanes);
    pb_kernel_size(kernel, "KEYS", keys);
    pb_kernel_reach(kernel, pb_index_plus(indices, keys, t->keys));
    pb_kernel_constant(kernel, "KEYS_ARE_WHOLE",
                       pb_index_at(indices, keys)->divisor % t->keys == 0);
    pb_kernel_constant(kernel, "IS_ONE_STEP", pb_index_at(indices, keys)->high <= t->keys);
}

/* Defines the jobs, and gives the blocks that do them. */
static pb_index write_jobs(pb_kernel *kernel, const tiling *t) {
    pb_index_pool *indices = kernel->indices;
    const pb_plan *plan = kernel->plan;
    int64_t blocks = (int64_t)pb_gpu_of(kernel->schedule)->processors * t->resident;
    pb_index row_tiles = pb_kernel_cover(kernel, pb_axes_size(indices, &plan->rows),
                                         t->consumers * PB_HOPPER_PRODUCT_ROWS);
    pb_index jobs = pb_index_mul(indices, pb_axes_size(indices, &plan->batch), row_tiles);
    pb_kernel_size(kernel, "ROW_TILES", row_tiles);
    pb_kernel_size(kernel, "JOBS", jobs);
    pb_index at_once = jobs_at_once(indices, plan, jobs, blocks);
    pb_kernel_size(kernel, "JOBS_AT_ONCE", at_once);
    pb_kernel_reach(kernel, pb_index_plus(indices, jobs, 2 * blocks));
    pb_index turns = pb_index_div(
        indices, pb_index_add(indices, jobs, pb_index_plus(indices, at_once, -1)), at_once);
    return pb_index_min(indices, turns, pb_index_constant(indices, blocks));
}

static void emit(pb_kernel *kernel, const void *settings) {
    const tiling *t = settings;
    const pb_plan *plan = kernel->plan;
    attention work;
    PB_ASSERT(kernel->arena, arrange(kernel->schedule, plan, &work));
    int64_t rows = t->consumers * PB_HOPPER_PRODUCT_ROWS;
    pb_hopper_write_operand(kernel, "query", "QUERY", &work.query,
                            (pb_hopper_cut){rows, PB_HOPPER_LINE, 1});
    pb_hopper_write_operand(kernel, "key", "KEY", &work.key,
                            (pb_hopper_cut){t->keys, PB_HOPPER_LINE, 1});
    pb_hopper_write_operand(kernel, "value", "VALUE", &work.value,
                            (pb_hopper_cut){pb_round_up(work.columns, PB_HOPPER_LINE), t->keys, 1});
    write_key_ranges(kernel);
    write_score(kernel, t);
    pb_hopper_write_stores(kernel, (pb_gpu_result){&plan->rows, &plan->columns, 1}, t->consumers,
                           rows, work.columns);
    pb_index blocks = write_jobs(kernel, t);

    pb_kernel_constant(kernel, "DEPTH_SLICES", work.depth / PB_HOPPER_SLICE);
    pb_kernel_constant(kernel, "TILE_KEYS", t->keys);
    pb_kernel_constant(kernel, "TILE_COLUMNS", work.columns);
    pb_kernel_constant(kernel, "STAGES", STAGES);
    pb_kernel_constant(kernel, "QUERY_STAGES", t->query_stages);
    pb_kernel_constant(kernel, "HAS_SPARE_WEIGHTS", t->has_spare_weights);
    pb_kernel_constant(kernel, "USES_STATISTICS", pb_uses_row_statistics(kernel->terms, plan));
    pb_kernel_zeroed_rows(kernel);
    pb_gpu_define_format(kernel, 0);
    int64_t threads =
        pb_hopper_write_roles(kernel, t->consumers, t->resident, t->consumer_registers);
    pb_gpu_finish(kernel, "cuda/kernels/hopper_attention.cu", blocks,
                  (pb_gpu_block){threads, t->shared_bytes});
}

/* One tensor map may not reach rows of several axes, such as those of heads that share their keys.
 * All but the longest of those can as well be the batch's. */
static const pb_plan *with_one_row_axis(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    const pb_tuple *extents = &plan->rows.extents;
    int32_t longest = 0;
    for (int32_t axis = 1; axis < extents->rank; axis++) {
        bool is_longer = pb_index_typical(indices, extents->at[axis]) >
                         pb_index_typical(indices, extents->at[longest]);
        longest = is_longer ? axis : longest;
    }
    pb_plan *moved = pb_plan_copy(schedule->arena, plan);
    pb_axes others = plan->rows;
    moved->rows = pb_axes_take(indices, &others, longest);
    moved->batch = pb_axes_join(indices, &plan->batch, &others);
    return moved;
}

bool pb_hopper_propose_attention(pb_candidates *list, const pb_plan *plan) {
    static const pb_method method = {"hopper-attention", PB_WITH_SETTINGS(tiling), 3, .emit = emit};
    attention work;
    if (!arrange(list->schedule, plan, &work)) {
        return plan->rows.extents.rank > 1 &&
               pb_hopper_propose_attention(list, with_one_row_axis(list->schedule, plan));
    }
    if (work.rows < FEWEST_ROWS) {
        return false;
    }
    int64_t tiles = work.batch * pb_ceiling_divide(work.rows, PB_HOPPER_PRODUCT_ROWS);
    if (2 * tiles < work.gpu->processors && work.keys > LONGEST_LONE_WALK) {
        return false;
    }

    /* Masked tiles go in pairs. Only short ones then divide evenly among the processors at sizes
     * that the estimate has not seen, and narrow heads cost little to load for each. A third block
     * would leave them too few registers. */
    bool is_uneven = plan->visible.count > 0 && work.columns <= PB_HOPPER_LINE &&
                     !pb_shape_is_static(work.indices, &plan->rows.extents);
    int64_t most_consumers = is_uneven ? 1 : MOST_CONSUMERS;
    int64_t most_warpgroups = is_uneven ? 2 : MOST_CONSUMERS + 1;
    for (tiling t = {.consumers = 1}; t.consumers <= most_consumers; t.consumers++) {
        for (t.resident = 1; t.resident * t.consumers <= most_warpgroups; t.resident++) {
            for (t.keys = PB_HOPPER_GROUP; t.keys <= MOST_KEYS; t.keys += PB_HOPPER_GROUP) {
                if (fit(&work, &t)) {
                    pb_offer(list, &method, plan, &t, estimate(&work, &t));
                }
            }
        }
    }
    return list->best.count > 0;
}
