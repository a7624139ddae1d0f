/* Every tiling that the skeletons can run is tried against a model of one processor's time.
 *
 * A processor has a throughput for loads from the L2 cache, for shared memory and for products,
 * which its blocks share; and each block has a chain of latencies, which blocks that are resident
 * together overlap. A large problem comes down to the first, and so gets large tiles. A small one
 * comes down to the second, and to how little any one processor must load once its predecessors
 * have ended, and so gets many small tiles. */
#include "gpu/compile/contract/tiling.h"

#include <math.h>

#include "base/integer.h"
#include "gpu/compile/contract/dequantize.h"
#include "gpu/compile/contract/prologue.h"

enum {
    MOST_STAGES = 8,
    MOST_SPLITS = 256,
    DEEPEST_PLAIN_STEP = 512,
    FEW_ROWS = 4,
    DEQUANTIZING_WARPS = 16, /* that hide its long chains of arithmetic */
    EXACT_DEPTH = 16,
    SHORT_EXACT_SUM = 56,
};

/* In cycles, and in bytes or operations a cycle, for one processor. */
static const double crowded_cycles = 1200; /* when neighbouring kernels cannot overlap */
static const double load_cycles = 700;
static const double memory_cycles = 1500; /* a load from a busy memory */
static const double step_cycles = 70;
static const double fragment_cycles = 25;
static const double cluster_cycles = 700;
static const double combining_cycles = 2500; /* of partial sums, through memory */
static const double cache_rate = 40;
static const double cluster_rate = 16;
static const double shared_rate = 128;
static const double exposed_share = 0.3; /* of the lesser of two costs that should overlap */

typedef struct search {
    pb_candidates *list;
    const pb_method *method;
    const pb_plan *plan;
    const pb_gpu *gpu;
    const pb_gpu_contraction *contraction;
    int64_t batch, rows, columns, depth, gates;
    int64_t most_batch, most_rows, most_columns, most_depth;
    int64_t fewest_kept_rows;
    double element_bytes;
    double finish_instructions; /* for one result */
} search;

static double overlapped(double a, double b) {
    return fmax(a, b) + exposed_share * fmin(a, b);
}

/* The instructions that bring one element to shared memory. */
static double load_instructions(const pb_gpu_matrix *matrix) {
    switch (matrix->source) {
    case PB_GPU_COPIED:
        return 4.0 / PB_GPU_RUN;
    case PB_GPU_LOOKED_UP:
        return 8.0 / PB_GPU_RUN;
    case PB_GPU_GATHERED:
        return 6;
    default:
        return 12.0 / (double)matrix->lanes;
    }
}

static bool streams_codes(const search *s, const pb_gpu_tiling *t) {
    return s->contraction->right.codes && t->kept_rows <= FEW_ROWS;
}

/* One step's products, with the shared memory and the instructions that feed them. */
static double product_cycles(const search *s, const pb_gpu_tiling *t, int64_t resident) {
    double products = (double)t->rows * t->columns * t->depth;
    double reads = products * (1.0 / t->own_rows + 1.0 / t->own_columns);
    double feeding = (t->kept_rows * load_instructions(&s->contraction->left) +
                      t->columns * load_instructions(&s->contraction->right)) *
                     t->depth / PB_GPU_INSTRUCTIONS_PER_CYCLE;
    feeding += products / t->own_rows * pb_gpu_dequantizing_instructions(&s->contraction->right) /
               PB_GPU_INSTRUCTIONS_PER_CYCLE;
    double warps = (double)resident * t->threads / s->gpu->warp_size;
    double busy = fmin(1, warps / PB_GPU_SCHEDULERS);
    if (streams_codes(s, t)) {
        feeding /= fmin(1, warps / DEQUANTIZING_WARPS);
    }
    if (s->contraction->is_exact) {
        return ((products + reads) / PB_GPU_INSTRUCTIONS_PER_CYCLE + feeding) / busy;
    }
    double writes = (double)(t->kept_rows + t->columns) * t->depth;
    return overlapped(products / s->gpu->matrix_rate / busy,
                      (reads + writes) * s->element_bytes / shared_rate) +
           feeding;
}

/* A step of a recurrent layer waits for its cells, which a thread computes one after another; and
 * for a state that has just been written, and that all blocks read at once. */
static double gate_cycles(const search *s, const pb_gpu_tiling *t, double state_bytes) {
    const double cell_cycles = 300;
    int64_t cells = t->kept_rows * t->columns / PB_MOST_GATES / t->splits;
    return s->gates == PB_MOST_GATES ? (double)pb_ceiling_divide(cells, t->threads) * cell_cycles +
                                           state_bytes / cache_rate
                                     : 0;
}

static double estimate(const search *s, const pb_gpu_tiling *t, int64_t room) {
    const pb_gpu_contraction *c = s->contraction;
    int64_t blocks = s->batch * pb_ceiling_divide(s->rows, t->kept_rows) *
                     pb_ceiling_divide(s->columns, t->columns) * t->splits;
    int64_t own_blocks = pb_ceiling_divide(blocks, s->gpu->processors);
    int64_t resident = pb_smaller(room, own_blocks);
    double waves = (double)pb_ceiling_divide(own_blocks, resident);
    double steps = (double)pb_ceiling_divide(s->depth, (int64_t)t->depth * t->splits);
    bool is_crowded = 2 * resident > room;

    double left_bytes = (double)pb_smaller(t->kept_rows, s->rows) * t->depth * s->element_bytes;
    double right_bytes = c->right.codes ? (double)pb_gpu_tile_bytes(&c->right, t->columns, t->depth)
                                        : (double)t->columns * t->depth * s->element_bytes;
    double bytes = (double)own_blocks * steps * (left_bytes + right_bytes);
    if (s->gpu->starts_early && !is_crowded) {
        bytes -= (double)resident * fmin(steps, t->ahead) *
                 (c->left.is_early * left_bytes + c->right.is_early * right_bytes);
    }

    double results = (double)t->kept_rows * t->columns;
    double part_bytes = results * t->slices * sizeof(float);
    double finishing = 2 * part_bytes / shared_rate +
                       results / t->splits * s->finish_instructions / PB_GPU_INSTRUCTIONS_PER_CYCLE;
    double combining = 0;
    if (t->splits > s->gpu->largest_cluster) {
        combining = combining_cycles + (t->splits + 1) * part_bytes / cache_rate;
    } else if (t->splits > 1) {
        combining = cluster_cycles;
        finishing += part_bytes / cluster_rate;
    }
    double throughput = overlapped(bytes / cache_rate,
                                   (double)own_blocks * steps * product_cycles(s, t, resident)) +
                        (double)own_blocks * finishing;

    bool copies = pb_gpu_is_copied(&c->left) && pb_gpu_is_copied(&c->right);
    double refills = fmax(0, steps - t->ahead) / (copies ? t->ahead : 1);
    if (streams_codes(s, t)) { /* its steps are too short to hide a load, or a cluster's start */
        throughput += waves * (fmax(0, steps - t->ahead) + (t->splits > 1)) * memory_cycles;
    }
    double chain =
        steps * (step_cycles + fragment_cycles * t->depth / (t->slices * PB_GPU_FRAGMENT));
    double latency = overlapped(refills * load_cycles, chain);
    return pb_gpu_launch_cycles(s->gpu) + is_crowded * crowded_cycles +
           gate_cycles(s, t, (double)own_blocks * steps * left_bytes) +
           waves * (load_cycles + combining) + overlapped(throughput, waves * latency);
}

static int64_t stage_bytes(const search *s, const pb_gpu_tiling *t) {
    const pb_gpu_contraction *c = s->contraction;
    if (c->is_exact) {
        int64_t margins = 8;
        return (t->rows + t->columns + margins) * t->depth *
               (int64_t)pb_type_size(s->plan->accumulator);
    }
    return (s->plan->prologue ? 0 : pb_gpu_tile_bytes(&c->left, t->kept_rows, t->depth)) +
           pb_gpu_tile_bytes(&c->right, t->columns, t->depth);
}

static void try_stages(search *s, pb_gpu_tiling t) {
    const pb_gpu_contraction *c = s->contraction;
    int64_t most_steps = pb_ceiling_divide(s->most_depth, t.depth * t.splits);
    bool copies = pb_gpu_is_copied(&c->left) || pb_gpu_is_copied(&c->right);
    const pb_plan *prologue = s->plan->prologue;
    int64_t held_bytes =
        prologue ? pb_gpu_prologue_bytes(s->list->schedule->indices, prologue, &t) : 0;
    for (t.stages = 1; t.stages <= pb_smaller(MOST_STAGES, most_steps); t.stages++) {
        bool holds_all = t.stages == most_steps;
        t.ahead = holds_all ? t.stages : t.stages - 1;

        /* A gathered window's places are constants only in steps that the ring starts with. */
        bool must_hold_all = c->left.source == PB_GPU_GATHERED && most_steps <= MOST_STAGES &&
                             most_steps * stage_bytes(s, &t) <= s->gpu->block_shared_bytes;
        if (t.ahead == 0 || (must_hold_all && !holds_all) ||
            (!copies && t.stages > 2 && !must_hold_all)) {
            continue;
        }
        t.shared_bytes = pb_larger(t.stages * stage_bytes(s, &t) + held_bytes,
                                   pb_gpu_part_bytes(s->gpu, &t, s->plan->accumulator));
        int64_t room = pb_gpu_resident_blocks(s->gpu, &t);
        if (room > 0) {
            pb_offer(s->list, s->method, s->plan, &t, estimate(s, &t, room));
        }
    }
}

static void try_splits(search *s, pb_gpu_tiling t) {
    double most_tiles = (double)s->most_batch *
                        (double)pb_ceiling_divide(s->most_rows, t.kept_rows) *
                        (double)pb_ceiling_divide(s->most_columns, t.columns);
    int64_t tiles =
        s->batch * pb_ceiling_divide(s->rows, t.rows) * pb_ceiling_divide(s->columns, t.columns);
    int64_t most = most_tiles <= PB_GPU_MOST_COUNTED_TILES ? MOST_SPLITS : s->gpu->largest_cluster;
    most = pb_smaller(pb_smaller(most, pb_ceiling_divide(s->depth, t.depth)),
                      pb_larger(1, 8 * (int64_t)s->gpu->processors / tiles));
    for (t.splits = 1; t.splits <= most; t.splits += t.splits < 4   ? 1
                                                     : t.splits < 8 ? 2
                                                                    : t.splits) {
        try_stages(s, t);
    }
}

static void try_depths(search *s, pb_gpu_tiling t) {
    static const int32_t depths[] = {16, 32, 64, 128, 256, 512, 1024, 2048};
    const pb_gpu_contraction *c = s->contraction;
    pb_schedule *schedule = s->list->schedule;
    t.kept_rows = pb_gpu_kept_rows(schedule->indices, &c->left, t.rows);
    if (t.rows == PB_GPU_FRAGMENT && c->left.along_sum && c->left.of.number == 0) {
        t.kept_rows = s->fewest_kept_rows;
    }
    int64_t first_registers =
        s->plan->prologue ? pb_gpu_prologue_registers(schedule, s->plan->prologue, &t) : 0;
    if ((c->left.source == PB_GPU_GATHERED && t.threads % t.kept_rows != 0) ||
        (c->right.source == PB_GPU_GATHERED && t.threads % t.columns != 0)) {
        return;
    }
    int64_t least = t.slices * pb_gpu_warp_depth(&c->right);
    least = c->right.codes ? pb_larger(least, c->right.codes->group) : least;
    for (int32_t i = 0; i < PB_COUNT(depths); i++) {
        t.depth = depths[i];
        if (t.depth < least || t.depth >= 2 * pb_larger(least, s->depth) ||
            (t.depth > DEEPEST_PLAIN_STEP && !c->right.codes)) {
            continue;
        }
        int64_t left = t.kept_rows * t.depth;
        int64_t right = t.columns * t.depth * PB_GPU_FRAGMENT / pb_gpu_warp_depth(&c->right);
        int64_t sums = t.own_rows * t.own_columns / s->gpu->warp_size;
        int64_t fragments = /* for this depth and the next */
            2 * (int64_t)s->gpu->fragment_registers * (t.own_rows + t.own_columns) /
            PB_GPU_FRAGMENT;
        int64_t addresses = (left + right) / PB_GPU_RUN / t.threads;
        t.registers = PB_GPU_BASE_REGISTERS + sums + fragments + addresses +
                      pb_gpu_held_registers(&c->left, left, t.threads) +
                      pb_gpu_held_registers(&c->right, right, t.threads);
        t.registers = pb_larger(t.registers, PB_GPU_BASE_REGISTERS + first_registers);
        try_splits(s, t);
    }
}

static void try_warps(search *s, int64_t own_rows, int64_t own_columns) {
    for (int64_t warps = PB_GPU_SCHEDULERS; warps <= 2 * PB_GPU_SCHEDULERS; warps *= 2) {
        for (int64_t down = 1; down <= warps; down *= 2) {
            for (int64_t across = 1; down * across <= warps; across *= 2) {
                pb_gpu_tiling t = {.rows = down * own_rows,
                                   .columns = across * own_columns,
                                   .own_rows = own_rows,
                                   .own_columns = own_columns,
                                   .slices = warps / (down * across),
                                   .threads = warps * s->gpu->warp_size};
                /* Half of such a tile would be empty. */
                if ((t.rows < 2 * s->rows || t.rows == PB_GPU_FRAGMENT) &&
                    (t.columns < 2 * s->columns || t.columns == PB_GPU_FRAGMENT)) {
                    try_depths(s, t);
                }
            }
        }
    }
}

/* Of two elements on their way to shared memory. Narrow chunks and windows need more addresses. */
static int64_t exact_registers(const pb_gpu_matrix *matrix) {
    bool is_plain = matrix->of.is_weights || (matrix->of.kind == PB_MATRIX_STRIDED &&
                                              !matrix->of.is_windowed && matrix->lanes > 2);
    return is_plain ? 1 : 6;
}

static void try_exact(search *s) {
    static const struct {
        int64_t rows, columns, own_rows, own_columns;
    } shapes[] = {{128, 128, 8, 8}, {128, 64, 8, 8}, {128, 64, 8, 4},
                  {64, 64, 4, 4},   {128, 32, 4, 4}, {32, 64, 4, 4},
                  {32, 32, 4, 4},   {16, 64, 4, 4},  {64, 16, 4, 4}};
    /* Shallower steps are slower, but may leave much less of the last one empty. */
    int64_t depth =
        s->depth <= SHORT_EXACT_SUM && pb_round_up(s->depth, EXACT_DEPTH / 2) % EXACT_DEPTH != 0
            ? EXACT_DEPTH / 2
            : EXACT_DEPTH;
    int64_t words = pb_type_size(s->plan->accumulator) > sizeof(float) ? 2 : 1;
    for (int32_t i = 0; i < PB_COUNT(shapes); i++) {
        pb_gpu_tiling t = {.rows = shapes[i].rows,
                           .columns = shapes[i].columns,
                           .depth = depth,
                           .kept_rows = shapes[i].rows,
                           .own_rows = shapes[i].own_rows,
                           .own_columns = shapes[i].own_columns,
                           .slices = 1};
        int64_t sums = t.own_rows * t.own_columns;
        t.threads = t.rows * t.columns / sums;
        int64_t held = (t.rows * exact_registers(&s->contraction->left) +
                        t.columns * exact_registers(&s->contraction->right)) *
                       t.depth / t.threads;
        t.registers =
            PB_GPU_BASE_REGISTERS + words * (sums + t.own_rows + t.own_columns + held / 2);
        try_splits(s, t);
    }
}

void pb_gpu_offer_tilings(pb_candidates *list, const pb_method *method,
                          const pb_gpu_contraction *contraction) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    const pb_matrix *left = &contraction->left.of;
    const pb_matrix *right = &contraction->right.of;
    const pb_plan *plan = left->plan;
    int64_t gates = plan->has_gates ? pb_axes_lanes(indices, &plan->columns, PB_MOST_GATES) : 1;
    search s = {
        .list = list,
        .method = method,
        .plan = plan,
        .gpu = pb_gpu_of(schedule),
        .contraction = contraction,
        .batch = pb_axes_planned(indices, &plan->batch),
        .rows = pb_axes_planned(indices, left->free),
        .columns = pb_axes_planned(indices, right->free),
        .depth = pb_axes_planned(indices, &plan->inner),
        .gates = gates,
        .most_batch = pb_axes_most(indices, &plan->batch),
        .most_rows = pb_axes_most(indices, left->free),
        .most_columns = pb_axes_most(indices, right->free),
        .most_depth = pb_axes_most(indices, &plan->inner),
        .fewest_kept_rows = pb_gpu_fewest_kept_rows(schedule, plan),
        .element_bytes =
            (double)pb_type_size(pb_term_type(&schedule->terms, plan->operands[0].term)),
        .finish_instructions =
            2 + pb_store_instructions(&schedule->terms, plan->stores) / (double)gates,
    };
    if (contraction->is_exact) {
        try_exact(&s);
    } else {
        for (int64_t rows = PB_GPU_FRAGMENT; rows <= 4 * PB_GPU_FRAGMENT; rows *= 2) {
            for (int64_t across = 1; across <= 4; across++) {
                try_warps(&s, rows, across * PB_GPU_FRAGMENT);
            }
        }
    }
}
