/* Every tiling that fits a processor gets an estimate of the busiest processor's time. Large
 * problems come down to the matrix units, to how evenly tiles divide among processors, and to
 * hiding the hooks. Small ones come down to how few lines any one processor must copy. */
#include "cuda/compile/hopper/tiling.h"

#include <math.h>

#include "base/integer.h"
#include "cuda/compile/hopper/block.h"
#include "cuda/compile/hopper/sliding.h"
#include "gpu/compile/loads.h"

enum {
    MOST_COLUMNS = 256,
    MOST_STAGES = 12,
    MOST_SPLITS = 8,
    MOST_RESIDENT = 3,
    /* A thread's hooks are unrolled. Many more would take seconds to compile. */
    MOST_HOOK_INSTRUCTIONS = 8192,
    BASE_REGISTERS = 32, /* for addresses, counters and the hook's own values */
    WARP_RUN_BYTES = 32 * PB_HOPPER_RUN * (int)sizeof(float),
};

/* The model's numbers, fitted to the times of a thousand tilings of the layers of common networks.
 * Times are in cycles, and rates are for one processor in a cycle. */
static const double setup_cycles = 500; /* of barriers and tensor maps */
static const double cluster_cycles = 120;
static const double sliding_cycles = 3000; /* a stage of several taps is late to fill at first */
static const double column_rate = 2;       /* of one product: the matrix units' peak */
static const double read_rate = 5.6;       /* lines of a slice, from shared memory */
static const double line_cycles = 1.56;
static const double pixel_cycles = 3.5;    /* the copy engine is slower in im2col mode */
static const double request_cycles = 0.08; /* for each line asked of the cache, which all share */
static const double copy_cycles = 910;     /* from a stage's release until it is full again */
static const double handover_cycles = 160; /* a step's barriers and waits */
static const double instruction_rate = 76;
static const double packed_instructions = 2; /* for each result, beside the hook's own */
static const double shuffled_instructions = 5;
static const double narrow_instructions = 14; /* to exchange a result, and store it by itself */
static const double store_rate = 56;
static const double fetch_cycles = 250; /* a group whose loads were not made ahead */
static const double combining_cycles = 770;
static const double combining_rate = 14;
static const double crowding_share = 0.26; /* blocks may double up while a processor is idle */

/* These are for the whole chip. A part of a large problem's bytes is still in the cache. */
static const double usable_cache_share = 0.8;
static const double cache_rate = 3500;
static const double cached_gain = 1.3125;

/* Sizes are the typical ones. */
typedef struct problem {
    pb_candidates *list;
    const pb_method *method;
    const pb_plan *plan; /* that is offered */
    const pb_gpu *gpu;
    const pb_hopper_contraction *contraction;
    const pb_hopper_operand *left, *right;
    int64_t batch, rows, columns;
    int64_t slices, steps, fewest_steps, most_steps;
    double memory_bytes; /* of all that it reads and writes */
    double instructions; /* of the hook, for one result */
    int64_t stored_lanes;
    double result_bytes; /* that the hook loads and stores for one result */
    /* That the hook's loads for a run take: those that vary with the row, and the others. */
    int64_t row_registers, column_registers;
} problem;

static int64_t bands_of(const pb_hopper_tiling *t) {
    return t->rows * t->tiles_in_flight / t->consumers / PB_HOPPER_PRODUCT_ROWS;
}

/* By each consumer thread. */
static int64_t held_sums(const pb_hopper_tiling *t) {
    return bands_of(t) * t->columns / 2;
}

static int64_t job_count(const problem *p, const pb_hopper_tiling *t) {
    return p->batch * pb_ceiling_divide(p->rows, t->rows * t->down) *
           pb_ceiling_divide(p->columns, t->columns * t->across);
}

int64_t pb_hopper_resident_clusters(const pb_gpu *gpu, const pb_hopper_tiling *tiling) {
    return gpu->processors / pb_hopper_cluster_size(tiling) * tiling->resident;
}

static int64_t left_lines(const problem *p, const pb_hopper_tiling *t) {
    return pb_hopper_stage_lines(p->contraction, p->left, t->rows, t->across);
}

static int64_t right_lines(const problem *p, const pb_hopper_tiling *t) {
    return pb_hopper_stage_lines(p->contraction, p->right, t->columns, t->down);
}

static bool has_pixels(const problem *p) {
    return p->left->layout == PB_HOPPER_PIXELS || p->right->layout == PB_HOPPER_PIXELS;
}

/* Whether a window fills at most half of each line. */
static bool has_short_pixels(const problem *p) {
    return has_pixels(p) && 2 * p->slices * PB_HOPPER_SLICE <= PB_HOPPER_LINE;
}

/* ---- The model ---- */

/* What the cycles of a processor's own work come to, once the chip must move the problem's bytes.
 */
static double with_traffic(const problem *p, double cycles) {
    bool is_cached = p->memory_bytes <= usable_cache_share * p->gpu->cache_bytes;
    return pb_hopper_together(
        cycles, p->memory_bytes / (is_cached ? cache_rate : cached_gain * p->gpu->memory_rate));
}

/* A cluster lies within one group of processors, and groups differ in size, so large clusters
 * leave some processors idle. */
static double usable_processors(const pb_gpu *gpu, int64_t cluster) {
    return gpu->processors * (cluster <= 2 ? 1 : cluster <= 4 ? 0.91 : 0.8);
}

static double product_cycles(const problem *p, const pb_hopper_tiling *t) {
    double products = (double)(p->slices * t->taps) * t->rows / PB_HOPPER_PRODUCT_ROWS;
    return products *
           fmax(t->columns / column_rate, (PB_HOPPER_PRODUCT_ROWS + t->columns) / read_rate);
}

/* One step, when `blocks` share the processor. */
static double step_cycles(const problem *p, const pb_hopper_tiling *t, double blocks,
                          bool reuses_stages) {
    double filled = has_pixels(p) ? 1 : (double)p->slices * PB_HOPPER_SLICE / PB_HOPPER_LINE;
    double left = filled * (double)left_lines(p, t);
    double right = filled * (double)right_lines(p, t);
    double own_left = left / t->across;
    double own_right = right / t->down;

    /* Beside a window whose lines are filled up with zeros, the other operand's are as slow. */
    double pixels = has_short_pixels(p) ? left + right
                                        : (p->left->layout == PB_HOPPER_PIXELS) * own_left +
                                              (p->right->layout == PB_HOPPER_PIXELS) * own_right;
    double copying = fmax(pixels * pixel_cycles, (left + right) * line_cycles);
    double waiting =
        fmax(handover_cycles, reuses_stages ? copy_cycles / fmax(t->stages - 1, 1) : 0);
    return pb_hopper_together(pb_hopper_together(product_cycles(p, t), copying), waiting / blocks) +
           (own_left + own_right) * request_cycles;
}

static double estimate(const problem *p, const pb_hopper_tiling *t) {
    int64_t cluster = pb_hopper_cluster_size(t);
    double tiles = ceil((double)job_count(p, t) * cluster / usable_processors(p->gpu, cluster));
    double blocks = fmin(t->resident, tiles);
    double steps = (double)pb_ceiling_divide(p->steps, t->splits);
    double summing = steps * step_cycles(p, t, blocks, steps * ceil(tiles / blocks) > t->stages);

    double sums = (double)t->rows * t->columns;
    /* Of a run's exchanges and single stores, its chunks need this share. */
    double narrow_share =
        ((double)PB_HOPPER_RUN / (double)p->stored_lanes - 1) / (PB_HOPPER_RUN - 1);
    double instructions = p->instructions + narrow_share * narrow_instructions +
                          (p->right->of.is_weights ? packed_instructions : shuffled_instructions);
    double hooks =
        pb_hopper_together(instructions / instruction_rate, p->result_bytes / store_rate) * sums /
        t->splits;
    int64_t late_groups = p->row_registers > 0 ? t->columns / PB_HOPPER_GROUP - t->ahead : 0;
    double finishing =
        hooks + (t->splits > 1 ? combining_cycles + sums * sizeof(float) / combining_rate
                               : late_groups * fetch_cycles);

    /* Tiles in flight, and blocks, hide each other's finishing, but not that of the last tile. */
    double alone = summing + finishing;
    double others = t->tiles_in_flight * blocks;
    double working =
        alone + (tiles - 1) *
                    (others > 1 ? fmax(pb_hopper_together(summing, hooks), alone / others) : alone);
    working += t->resident > 1 ? crowding_share * steps * product_cycles(p, t) : 0;
    return with_traffic(p, working) + (pb_gpu_launch_cycles(p->gpu) + setup_cycles) +
           (cluster > 1 ? cluster_cycles : 0) + (t->taps > 1 ? sliding_cycles : 0);
}

/* ---- The candidates ---- */

/* Gives the consumers registers for their sums and for the hook's loads, if there are enough. */
static bool fit_registers(const problem *p, pb_hopper_tiling *t) {
    int64_t groups = t->columns / PB_HOPPER_GROUP;
    int64_t sums = held_sums(t);
    int64_t group_loads = 2 * bands_of(t) * p->row_registers + p->column_registers;
    int64_t all_loads = groups * group_loads;
    if (t->splits > 1) {
        int64_t iterations = pb_ceiling_divide(sums / PB_HOPPER_RUN, t->splits);
        all_loads = group_loads = iterations * (p->row_registers + p->column_registers);
    }
    int64_t registers = pb_hopper_equal_registers(t->consumers, t->resident);
    int64_t raised = pb_hopper_raised_registers(t->consumers, t->resident, t->columns);
    t->consumer_registers = 0;
    if (registers < BASE_REGISTERS + sums + all_loads && raised > registers) {
        registers = t->consumer_registers = raised;
    }
    int64_t spare = registers - BASE_REGISTERS - sums;
    t->ahead = pb_smaller(groups, spare / pb_larger(group_loads, 1));
    t->fetch_pace = 1 + sums / groups / pb_larger(group_loads, 1);
    return spare >= (t->splits > 1 ? group_loads : group_loads / 2);
}

/* As many stages as fit, and as a block can use. */
static bool fit_stages(const problem *p, pb_hopper_tiling *t) {
    int64_t warp_runs = t->rows * t->columns * (int64_t)sizeof(float) / WARP_RUN_BYTES;
    int64_t fixed = PB_HOPPER_BARRIER_BYTES +
                    pb_hopper_exchange_bytes(t->consumers, p->stored_lanes) +
                    (t->splits > 1 ? pb_round_up(warp_runs, t->splits) * WARP_RUN_BYTES : 0);
    int64_t room = pb_hopper_shared_room(p->gpu, t->resident);
    int64_t stage_bytes = (left_lines(p, t) + right_lines(p, t)) * PB_HOPPER_LINE_BYTES;
    int64_t own_jobs = pb_ceiling_divide(job_count(p, t), pb_hopper_resident_clusters(p->gpu, t));
    int64_t useful = pb_smaller(
        MOST_STAGES, own_jobs * pb_ceiling_divide(pb_smaller(p->most_steps, INT32_MAX), t->splits));
    t->stages = pb_smaller((room - fixed) / stage_bytes, useful);
    t->shared_bytes = fixed + t->stages * stage_bytes;
    return t->stages >= (p->most_steps > t->splits ? 2 : 1) &&
           (t->tiles_in_flight == 1 || own_jobs > 1) && (t->splits == 1 || own_jobs == 1);
}

static void try_residents(const problem *p, pb_hopper_tiling t) {
    if (pb_hopper_cluster_size(&t) > p->gpu->processors) {
        return;
    }
    for (t.resident = 1; t.resident <= MOST_RESIDENT; t.resident++) {
        if (fit_registers(p, &t) && fit_stages(p, &t)) {
            pb_offer(p->list, p->method, p->plan, &t, estimate(p, &t));
        }
    }
}

static void try_clusters(const problem *p, pb_hopper_tiling alone) {
    int64_t most_splits = alone.tiles_in_flight > 1 ? 1 : pb_smaller(MOST_SPLITS, p->fewest_steps);
    for (pb_hopper_tiling t = alone; t.splits <= most_splits; t.splits++) {
        try_residents(p, t);
    }
    if (has_short_pixels(p)) {
        return; /* their copies set the pace, and sharing those makes them slower */
    }
    if (p->rows > alone.rows) {
        pb_hopper_tiling t = alone;
        t.down = 2;
        try_residents(p, t);
    }
    if (p->columns > alone.columns) {
        pb_hopper_tiling t = alone;
        t.across = 2;
        try_residents(p, t);
    }
}

static void try_shapes(const problem *p) {
    static const struct {
        int32_t rows, consumers, tiles_in_flight;
    } shapes[] = {{64, 1, 1}, {128, 1, 1}, {128, 2, 1}, {256, 2, 1}, {192, 3, 1},
                  {64, 2, 2}, {128, 2, 2}, {64, 3, 3},  {128, 3, 3}};
    int64_t granule = p->right->layout == PB_HOPPER_ALONG_FREE ? PB_HOPPER_LINE : PB_HOPPER_GROUP;
    int64_t tallest = pb_round_up(p->rows, PB_HOPPER_PRODUCT_ROWS);
    int64_t widest = pb_smaller(MOST_COLUMNS, pb_round_up(p->columns, granule));
    for (int32_t i = 0; i < PB_COUNT(shapes); i++) {
        pb_hopper_tiling t = {
            shapes[i].rows,      granule, shapes[i].tiles_in_flight, shapes[i].consumers, 1, 1, 1,
            p->contraction->taps};
        for (; t.rows <= tallest && t.columns <= widest; t.columns += granule) {
            if ((double)held_sums(&t) * p->instructions <= MOST_HOOK_INSTRUCTIONS) {
                try_clusters(p, t);
            }
        }
    }
}

/* ---- The problem ---- */

static void measure_hook(pb_schedule *schedule, const pb_plan *plan, problem *p) {
    pb_term_pool *terms = &schedule->terms;
    const pb_tuple *rows = &p->left->of.free->variables;
    p->instructions = pb_store_instructions(terms, plan->stores);
    p->stored_lanes = pb_hopper_stored_lanes(schedule->indices, plan, p->right->of.free);
    PB_EACH (store, plan->stores) {
        p->result_bytes += (double)pb_type_size(pb_term_type(terms, store->value));
    }
    pb_term_vector loads = pb_gpu_store_loads(schedule, plan->stores);
    PB_EACH (load, loads) {
        bool varies = false;
        for (int32_t axis = 0; axis < rows->rank; axis++) {
            varies |= pb_term_uses(terms, *load, rows->at[axis]);
        }
        *(varies ? &p->row_registers : &p->column_registers) +=
            (int64_t)(PB_HOPPER_RUN * pb_gpu_load_registers(schedule, (pb_term_vector){load, 1}));
        p->result_bytes += varies ? (double)pb_type_size(pb_term_type(terms, *load)) : 0;
    }
}

/* A window reads its tensor many times over, but only once from memory. */
static double operand_bytes(pb_schedule *schedule, const pb_matrix *matrix) {
    pb_index_pool *indices = schedule->indices;
    double elements = (double)pb_axes_typical(indices, &matrix->plan->batch) *
                      (double)pb_axes_typical(indices, matrix->free) *
                      (double)pb_axes_typical(indices, matrix->sum);
    if (!matrix->is_weights) {
        pb_index size = schedule->storages.items[matrix->access.storage].size;
        elements = fmin(elements, (double)pb_index_typical(indices, size));
    }
    return elements * sizeof(uint16_t);
}

static problem problem_of(pb_candidates *list, const pb_method *method, const pb_plan *offered,
                          const pb_hopper_contraction *contraction) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    const pb_plan *plan = contraction->left.of.plan;
    pb_index steps = pb_index_div(indices, pb_hopper_steps(indices, &plan->inner, PB_HOPPER_LINE),
                                  pb_index_constant(indices, contraction->taps));
    problem p = {list,
                 method,
                 offered,
                 pb_gpu_of(schedule),
                 contraction,
                 &contraction->left,
                 &contraction->right,
                 .batch = pb_axes_planned(indices, &plan->batch),
                 .rows = pb_axes_planned(indices, contraction->left.of.free),
                 .columns = pb_axes_planned(indices, contraction->right.of.free),
                 .slices = contraction->slices,
                 .steps = pb_index_typical(indices, steps),
                 .fewest_steps = pb_index_at(indices, steps)->low,
                 .most_steps = pb_index_at(indices, steps)->high};
    measure_hook(schedule, plan, &p);
    double results = (double)p.batch * (double)pb_axes_planned(indices, &offered->rows) *
                     (double)pb_axes_planned(indices, &offered->columns);
    p.memory_bytes = operand_bytes(schedule, &p.left->of) + operand_bytes(schedule, &p.right->of) +
                     results * p.result_bytes;
    return p;
}

void pb_hopper_offer_tilings(pb_candidates *list, const pb_method *method,
                             const pb_hopper_contraction *contraction,
                             const pb_candidates *rivals) {
    const pb_plan *plan = contraction->left.of.plan;
    problem p = problem_of(list, method, plan, contraction);
    try_shapes(&p);
    pb_hopper_contraction sliding;
    if (pb_hopper_slide(list->schedule, contraction, &sliding)) {
        problem with_halo = problem_of(list, method, plan, &sliding);
        try_shapes(&with_halo);
    }

    /* A rival without an estimate has found the plan too thin for any kind of tile. */
    PB_EACH (rival, rivals->best) {
        pb_offer(list, rival->configuration.method, rival->plan, rival->configuration.settings,
                 rival->cost > 0 ? with_traffic(&p, rival->cost) : 0);
    }
}
