/* Every tiling that fits a processor gets an estimate of the busiest processor's time. Large
 * problems come down to the matrix units, to how evenly tiles divide among processors, and to
 * hiding the hooks. Small ones come down to how few lines any one processor must copy. */
#include "cuda/compile/hopper_tiling.h"

#include <math.h>

#include "base/integer.h"
#include "cuda/compile/hopper_kernel.h"

enum {
    MOST_COLUMNS = 256,
    MOST_STAGES = 12,
    MOST_SPLITS = 8,
    MOST_RESIDENT = 3,
    /* A thread's hooks are unrolled. Many more would take seconds to compile. */
    MOST_HOOK_INSTRUCTIONS = 8192,
    BASE_REGISTERS = 32, /* for addresses, counters and the hook's own values */
    PARCEL_BYTES = 32 * PB_HOPPER_RUN * (int)sizeof(float),
};

/* The model's numbers, fitted to the times of a thousand tilings of the layers of common networks.
 * Times are in cycles, and rates are for one processor in a cycle. */
static const double launch_cycles = 1900;
static const double cluster_cycles = 120;
static const double column_rate = 2; /* of one product: the matrix units' peak */
static const double read_rate = 5.6; /* lines of a slice, from shared memory */
static const double line_cycles = 1.56;
static const double pixel_cycles = 3.5;    /* the copy engine is slower in im2col mode */
static const double request_cycles = 0.08; /* for each line asked of the cache, which all share */
static const double copy_cycles = 910;     /* from a stage's release until it is full again */
static const double handover_cycles = 160; /* a step's barriers and waits */
static const double instruction_rate = 76;
static const double packed_instructions = 2; /* for each result, beside the hook's own */
static const double shuffled_instructions = 5;
static const double store_rate = 56;
static const double fetch_cycles = 250; /* a group whose loads were not made ahead */
static const double meeting_cycles = 770;
static const double meeting_rate = 14;
static const double crowding_share = 0.26; /* blocks may double up while a processor is idle */

/* These are for the whole chip. */
static const double cache_bytes = 40e6;
static const double cache_rate = 3500;
static const double memory_rate = 2250;

static int32_t bands_of(const pb_hopper_tiling *t) {
    return t->rows * t->teams / t->consumers / PB_HOPPER_PRODUCT_ROWS;
}

/* By each consumer thread. */
static int32_t held_sums(const pb_hopper_tiling *t) {
    return bands_of(t) * t->columns / 2;
}

static int64_t job_count(const pb_hopper_problem *p, const pb_hopper_tiling *t) {
    return p->batch * pb_ceiling_divide(p->rows, (int64_t)t->rows * t->down) *
           pb_ceiling_divide(p->columns, (int64_t)t->columns * t->across);
}

int64_t pb_hopper_resident_clusters(const pb_gpu *gpu, const pb_hopper_tiling *tiling) {
    return gpu->processors / pb_hopper_cluster_size(tiling) * tiling->resident;
}

/* ---- The model ---- */

double pb_hopper_with_traffic(const pb_hopper_problem *problem, double cycles) {
    double bytes = problem->memory_bytes;
    return pb_hopper_together(cycles, bytes / (bytes > cache_bytes ? memory_rate : cache_rate));
}

/* A cluster lies within one group of processors, and groups differ in size, so large clusters
 * leave some processors idle. */
static double usable_processors(const pb_gpu *gpu, int32_t cluster) {
    return gpu->processors * (cluster <= 2 ? 1 : cluster <= 4 ? 0.91 : 0.8);
}

static double product_cycles(const pb_hopper_problem *p, const pb_hopper_tiling *t) {
    double products = (double)p->slices * t->rows / PB_HOPPER_PRODUCT_ROWS;
    return products *
           fmax(t->columns / column_rate, (PB_HOPPER_PRODUCT_ROWS + t->columns) / read_rate);
}

/* One step, when `blocks` share the processor. */
static double step_cycles(const pb_hopper_problem *p, const pb_hopper_tiling *t, double blocks,
                          bool reuses_stages) {
    double filled = (double)p->slices * PB_HOPPER_SLICE / PB_HOPPER_LINE;
    double left_lines = filled * t->rows / t->across;
    double right_lines = filled * t->columns / t->down;
    double pixels = (p->left.layout == PB_HOPPER_PIXELS) * left_lines +
                    (p->right.layout == PB_HOPPER_PIXELS) * right_lines;
    double copying = fmax(pixels * pixel_cycles, filled * (t->rows + t->columns) * line_cycles);
    double waiting =
        fmax(handover_cycles, reuses_stages ? copy_cycles / fmax(t->stages - 1, 1) : 0);
    return pb_hopper_together(pb_hopper_together(product_cycles(p, t), copying), waiting / blocks) +
           (left_lines + right_lines) * request_cycles;
}

static double estimate(const pb_hopper_problem *p, const pb_hopper_tiling *t) {
    int32_t cluster = pb_hopper_cluster_size(t);
    double tiles = ceil((double)job_count(p, t) * cluster / usable_processors(p->gpu, cluster));
    double blocks = fmin(t->resident, tiles);
    double steps = (double)pb_ceiling_divide(p->steps, t->splits);
    double summing = steps * step_cycles(p, t, blocks, steps * ceil(tiles / blocks) > t->stages);

    double sums = (double)t->rows * t->columns;
    double instructions =
        p->instructions + (p->right.is_packed ? packed_instructions : shuffled_instructions);
    double hooks =
        pb_hopper_together(instructions / instruction_rate, p->result_bytes / store_rate) * sums /
        t->splits;
    int32_t late_groups = p->row_registers > 0 ? t->columns / PB_HOPPER_GROUP - t->ahead : 0;
    double finishing = hooks + (t->splits > 1 ? meeting_cycles + sums * sizeof(float) / meeting_rate
                                              : late_groups * fetch_cycles);

    /* Teams and blocks hide each other's finishing, but not that of the last tile. */
    double alone = summing + finishing;
    double others = t->teams * blocks;
    double working =
        alone + (tiles - 1) *
                    (others > 1 ? fmax(pb_hopper_together(summing, hooks), alone / others) : alone);
    working += t->resident > 1 ? crowding_share * steps * product_cycles(p, t) : 0;
    return pb_hopper_with_traffic(p, working) + launch_cycles + (cluster > 1 ? cluster_cycles : 0);
}

/* ---- The candidates ---- */

/* Gives the consumers registers for their sums and for the hook's loads, if there are enough. */
static bool fit_registers(const pb_hopper_problem *p, pb_hopper_tiling *t) {
    int32_t groups = t->columns / PB_HOPPER_GROUP;
    int32_t sums = held_sums(t);
    int32_t group_loads = 2 * bands_of(t) * p->row_registers + p->column_registers;
    int32_t all_loads = groups * group_loads;
    if (t->splits > 1) {
        int32_t turns = (int32_t)pb_ceiling_divide(sums / PB_HOPPER_RUN, t->splits);
        all_loads = group_loads = turns * (p->row_registers + p->column_registers);
    }
    int32_t registers = pb_hopper_equal_registers(t->consumers, t->resident);
    int32_t raised = pb_hopper_raised_registers(t->consumers, t->resident, t->columns);
    t->consumer_registers = 0;
    if (registers < BASE_REGISTERS + sums + all_loads && raised > registers) {
        registers = t->consumer_registers = raised;
    }
    int32_t spare = registers - BASE_REGISTERS - sums;
    t->ahead = (int32_t)pb_smaller(groups, spare / pb_larger(group_loads, 1));
    t->fetch_pace = 1 + sums / groups / (int32_t)pb_larger(group_loads, 1);
    return spare >= (t->splits > 1 ? group_loads : group_loads / 2);
}

/* As many stages as fit, and as a block can use. */
static bool fit_stages(const pb_hopper_problem *p, pb_hopper_tiling *t) {
    int64_t parcels = (int64_t)t->rows * t->columns * (int64_t)sizeof(float) / PARCEL_BYTES;
    int64_t fixed = PB_HOPPER_BARRIER_BYTES +
                    (t->splits > 1 ? pb_round_up(parcels, t->splits) * PARCEL_BYTES : 0);
    int64_t room = pb_hopper_shared_room(p->gpu, t->resident);
    int64_t stage_bytes = (int64_t)(t->rows + t->columns) * PB_HOPPER_LINE_BYTES;
    int64_t own_jobs = pb_ceiling_divide(job_count(p, t), pb_hopper_resident_clusters(p->gpu, t));
    int64_t useful = pb_smaller(
        MOST_STAGES, own_jobs * pb_ceiling_divide(pb_smaller(p->most_steps, INT32_MAX), t->splits));
    t->stages = (int32_t)pb_smaller((room - fixed) / stage_bytes, useful);
    t->shared_bytes = fixed + t->stages * stage_bytes;
    return t->stages >= (p->most_steps > t->splits ? 2 : 1) && (t->teams == 1 || own_jobs > 1) &&
           (t->splits == 1 || own_jobs == 1);
}

typedef struct search {
    pb_arena *arena;
    const pb_hopper_problem *problem;
    pb_hopper_tilings found;
} search;

static void try_residents(search *s, pb_hopper_tiling t) {
    for (t.resident = 1; t.resident <= MOST_RESIDENT; t.resident++) {
        if (fit_registers(s->problem, &t) && fit_stages(s->problem, &t)) {
            t.cycles = estimate(s->problem, &t);
            PB_PUSH(s->arena, s->found, t);
        }
    }
}

static void try_clusters(search *s, pb_hopper_tiling alone) {
    int64_t most_splits = alone.teams > 1 ? 1 : pb_smaller(MOST_SPLITS, s->problem->fewest_steps);
    for (pb_hopper_tiling t = alone; t.splits <= most_splits; t.splits++) {
        try_residents(s, t);
    }
    if (s->problem->rows > alone.rows) {
        pb_hopper_tiling t = alone;
        t.down = 2;
        try_residents(s, t);
    }
    if (s->problem->columns > alone.columns) {
        pb_hopper_tiling t = alone;
        t.across = 2;
        try_residents(s, t);
    }
}

pb_hopper_tilings pb_hopper_list_tilings(pb_arena *arena, const pb_hopper_problem *problem) {
    static const struct {
        int32_t rows, consumers, teams;
    } shapes[] = {{64, 1, 1}, {128, 1, 1}, {128, 2, 1}, {256, 2, 1}, {192, 3, 1},
                  {64, 2, 2}, {128, 2, 2}, {64, 3, 3},  {128, 3, 3}};
    int32_t granule =
        problem->right.layout == PB_HOPPER_ALONG_FREE ? PB_HOPPER_LINE : PB_HOPPER_GROUP;
    int64_t tallest = pb_round_up(problem->rows, PB_HOPPER_PRODUCT_ROWS);
    int64_t widest = pb_smaller(MOST_COLUMNS, pb_round_up(problem->columns, granule));
    search s = {arena, problem};
    for (int32_t i = 0; i < PB_COUNT(shapes); i++) {
        pb_hopper_tiling t = {
            shapes[i].rows, granule, shapes[i].consumers, shapes[i].teams, 1, 1, 1};
        for (; t.rows <= tallest && t.columns <= widest; t.columns += granule) {
            if (held_sums(&t) * problem->instructions <= MOST_HOOK_INSTRUCTIONS) {
                try_clusters(&s, t);
            }
        }
    }
    return s.found;
}
