/* One tiling cannot suit seven rows and sixteen thousand. A plan of symbolic size is therefore also
 * generated as if smaller and larger sizes were typical, and each variant's grid is empty outside
 * its share of the range, so that the runtime skips it. Back ends know nothing of this.
 *
 * A variant is dropped if it comes out the same as its neighbour, or if it would store the
 * weights again in another packing.
 *
 * Where a size has no limit, all these are generated for its usual range alone, and so may have
 * 32-bit indices. One general variant, which assumes nothing, takes the other sizes. */
#include "codegen/variants.h"

#include <math.h>
#include <string.h>

#include "codegen/backend.h"

/* A range that reaches no further than this from a variant's work needs no other. */
static const double least_scale = 3;

/* The most that a variant's sizes reach above its own work, if a larger one follows it. */
static const double farthest_border = 6;

/* The general variant is tuned for this multiple of the typical work. No size is tuned for more. */
static const double general_scale = 1024;

enum {
    BISECTIONS = 12,
    LARGE_LAYER = 1 << 21 /* weights, which take a GPU longer to read than a launch takes */
};

typedef struct variant {
    double work; /* that it is tuned for */
    int32_t first_launch, end_launch;
    pb_storage first_storage, end_storage;
    uint32_t thin_factors;
    pb_selection selection;
} variant;

/* What the variants of a plan have in common. */
typedef struct family {
    pb_schedule *schedule;
    const pb_plan *plan;
    pb_workload workload;
    pb_emitted *emitted;
    pb_tuple factors;        /* of the work, where they are symbolic */
    bool has_batch;          /* as the first of them. No tile spans it */
    bool may_read_cache;     /* the factor is a product's rows, and another side is symbolic too */
    pb_index_vector symbols; /* in those */
    const pb_symbol *declared; /* the symbols, with the typical sizes that they were given */
    variant typical;
} family;

/* Moves each typical size in the work a part of the way, by ratio, to the end of its range. */
static void shift_sizes(const family *state, bool upwards, double part) {
    pb_index_pool *indices = state->schedule->indices;
    PB_EACH (each, state->symbols) {
        int32_t i = pb_index_at(indices, *each)->number;
        const pb_symbol *symbol = &state->declared[i];
        int64_t most = indices->assumes_usual ? symbol->usual_maximum : symbol->maximum;
        double start = fmax(1, (double)symbol->typical);
        double end = fmax(1, (double)(upwards ? most : symbol->usual_minimum));
        double size = round(start * pow(fmin(end / start, general_scale), part));
        indices->symbols.items[i].typical = size < (double)most ? (int64_t)size : most;
    }
}

static void restore_sizes(const family *state) {
    pb_index_pool *indices = state->schedule->indices;
    memcpy(indices->symbols.items, state->declared,
           (size_t)indices->symbols.count * sizeof(pb_symbol));
}

static double typical_work(const pb_index_pool *indices, const pb_tuple *factors) {
    double work = 1;
    for (int32_t i = 0; i < factors->rank; i++) {
        work *= (double)pb_index_typical(indices, factors->at[i]);
    }
    return work;
}

/* Sets the typical sizes so that the work is as near to `wanted` as their ranges allow, and gives
 * that work. */
static double aim_sizes(const family *state, double wanted, bool upwards) {
    const pb_index_pool *indices = state->schedule->indices;
    double near = 0;
    double far = 1;
    for (int32_t i = 0; i < BISECTIONS; i++) {
        double middle = (near + far) / 2;
        shift_sizes(state, upwards, middle);
        *((typical_work(indices, &state->factors) < wanted) == upwards ? &near : &far) = middle;
    }
    shift_sizes(state, upwards, far);
    return typical_work(indices, &state->factors);
}

/* A bit for each factor that is too thin for tiles at the typical sizes. */
static uint32_t thin_factors(const family *state) {
    bool has_tiles = state->plan->kind == PB_PLAN_CONTRACT;
    uint32_t thin = 0;
    for (int32_t i = state->has_batch; has_tiles && i < state->factors.rank; i++) {
        int64_t size = pb_index_typical(state->schedule->indices, state->factors.at[i]);
        thin |= (uint32_t)(size < state->schedule->target->backend->thin_size) << i;
    }
    return thin;
}

/* At the sizes that are typical now. A cache is often far longer than that in a step of one row. */
static bool matters(const family *state) {
    pb_index_pool *indices = state->schedule->indices;
    double least = state->schedule->target->backend->least_share;
    return least == 0 || (state->may_read_cache && typical_work(indices, &state->factors) == 1) ||
           pb_workload_share(indices, state->workload) >= least;
}

static variant choose(const family *state, pb_preference *preference, double work) {
    variant made = {work, .first_storage = state->schedule->storages.count,
                    .thin_factors = thin_factors(state),
                    .selection = {state->schedule, preference}};
    pb_select(&made.selection, state->plan);
    return made;
}

static variant emit(const family *state, variant chosen) {
    chosen.first_launch = state->emitted->launches.count;
    PB_EACH (choice, chosen.selection.launches) {
        pb_emit(state->schedule, choice, state->emitted);
    }
    chosen.end_launch = state->emitted->launches.count;
    chosen.end_storage = state->schedule->storages.count;
    return chosen;
}

/* Each variant adds to the time of compiling. */
static bool is_worth_emitting(const family *state, const variant *other, const variant *neighbour) {
    int32_t count = other->selection.launches.count;
    bool differs = state->schedule->target->backend->thin_size == 0 ||
                   other->thin_factors != neighbour->thin_factors ||
                   count != neighbour->selection.launches.count;
    for (int32_t i = 0; !differs && i < count; i++) {
        differs = other->selection.launches.items[i].configuration.method !=
                  neighbour->selection.launches.items[i].configuration.method;
    }
    return differs;
}

static bool uses_storage(const pb_emitted *emitted, variant range, pb_storage storage) {
    bool found = false;
    for (int32_t i = range.first_launch; i < range.end_launch; i++) {
        PB_EACH (argument, emitted->launches.items[i].arguments) {
            found |= argument->storage == storage;
        }
    }
    return found;
}

static bool is_worth_keeping(const family *state, variant other, variant neighbour) {
    const pb_launch *launches = state->emitted->launches.items;
    int32_t count = other.end_launch - other.first_launch;
    bool differs = count != neighbour.end_launch - neighbour.first_launch;
    for (int32_t i = 0; i < count; i++) {
        const pb_launch *launch = &launches[other.first_launch + i];
        differs = differs || launch->kernel != launches[neighbour.first_launch + i].kernel ||
                  launch->tasks != launches[neighbour.first_launch + i].tasks;
        PB_EACH (argument, launch->arguments) {
            if (argument->storage != PB_NO_STORAGE &&
                state->schedule->storages.items[argument->storage].region == PB_REGION_CONSTANT &&
                !uses_storage(state->emitted, neighbour, argument->storage)) {
                return false;
            }
        }
    }
    return differs;
}

/* Empties a variant's grids and its own temporaries where `condition` is negative. */
static void restrict_to(const family *state, variant range, pb_index condition) {
    pb_index_pool *indices = state->schedule->indices;
    pb_index holds =
        pb_index_max(indices, pb_index_plus(indices, condition, 1), pb_index_constant(indices, 0));
    holds = pb_index_min(indices, holds, pb_index_constant(indices, 1));
    for (int32_t i = range.first_launch; i < range.end_launch; i++) {
        pb_index *tasks = &state->emitted->launches.items[i].tasks;
        *tasks = pb_index_mul(indices, *tasks, holds);
    }
    for (pb_storage storage = range.first_storage; storage < range.end_storage; storage++) {
        pb_storage_info *info = &state->schedule->storages.items[storage];
        if (info->region == PB_REGION_WORKSPACE) {
            info->size = pb_index_mul(indices, info->size, holds);
        }
    }
}

/* Gives a variant for about this much work the sizes beyond `outermost`, which it then replaces. */
static void add_variant(const family *state, double work, variant *outermost) {
    pb_index_pool *indices = state->schedule->indices;
    bool upwards = work > state->typical.work;
    work = aim_sizes(state, work, upwards);
    double ratio = upwards ? work / outermost->work : outermost->work / work;
    bool is_wanted = ratio >= least_scale && matters(state);
    variant other = is_wanted ? choose(state, NULL, work) : *outermost;
    bool is_emitted = is_wanted && is_worth_emitting(state, &other, outermost);
    pb_emitted before = *state->emitted;
    other = is_emitted ? emit(state, other) : other;
    restore_sizes(state);
    if (!is_emitted || !is_worth_keeping(state, other, *outermost)) {
        state->emitted->kernels.count = before.kernels.count;
        state->emitted->microkernels.count = before.microkernels.count;
        state->emitted->launches.count = before.launches.count;
        state->emitted->counter_bytes = before.counter_bytes;
        return;
    }
    /* The border is halfway between the two, by ratio. */
    int64_t border =
        (int64_t)fmin(fmin(work, outermost->work) * fmin(sqrt(ratio), farthest_border), 0x1p62);
    pb_index above = pb_index_plus(indices, pb_shape_size(indices, &state->factors), -border - 1);
    pb_index below = pb_index_plus(indices, pb_index_times(indices, above, -1), -1);
    restrict_to(state, other, upwards ? above : below);
    restrict_to(state, *outermost, upwards ? below : above);
    *outermost = other;
}

static void add_factor(family *state, const pb_axes *axes) {
    pb_index_pool *indices = state->schedule->indices;
    pb_index size = pb_axes_size(indices, axes);
    if (!pb_index_is_constant(indices, size, NULL)) {
        pb_tuple_append(indices, &state->factors, size);
        pb_index_collect(indices, size, PB_INDEX_SYMBOL, &state->symbols);
        state->has_batch |= axes == &state->plan->batch;
    }
}

/* Whether the plan is a large layer, of which only the rows are symbolic. */
static bool streams_weights(const family *state) {
    pb_index_pool *indices = state->schedule->indices;
    const pb_plan *plan = state->plan;
    const pb_operand *right = &plan->operands[1];
    return (right->constant != PB_NONE || right->dequantization.format) &&
           state->factors.rank == 1 && state->factors.at[0] == pb_axes_size(indices, &plan->rows) &&
           pb_axes_most(indices, &plan->columns) * pb_axes_most(indices, &plan->inner) >=
               LARGE_LAYER;
}

/* Adds the variants on one side of the typical one. `all` is those so far, and grows. */
static void add_variants(const family *state, bool upwards, variant *all) {
    const double *scales = state->schedule->target->backend->variant_scales;
    variant outermost = *all;
    outermost.work = state->typical.work;
    outermost.thin_factors = thin_factors(state);
    const int64_t *rows = state->schedule->target->backend->streaming_rows;
    bool streams = !upwards && rows[0] > 0 && streams_weights(state);
    for (int32_t i = 0; state->factors.rank > 0 && i < PB_MOST_VARIANTS && scales[i] > 0; i++) {
        double work = state->typical.work * scales[i];
        if ((scales[i] > 1) == upwards && (!streams || work >= least_scale * (double)rows[0])) {
            add_variant(state, work, &outermost);
        }
    }
    for (int32_t i = 0; streams && i < PB_MOST_VARIANTS && rows[i] > 0; i++) {
        if (least_scale * (double)rows[i] <= outermost.work) {
            add_variant(state, (double)rows[i], &outermost);
        }
    }
    all->end_launch = state->emitted->launches.count;
    all->end_storage = state->schedule->storages.count;
}

/* Gives all that it generates, as one. Where tiles suit all but thin sizes, a product is small if
 * its rows are few: a decoder's step has one, however long its cache is. */
static variant generate_tuned(family *state, pb_preference *preference) {
    pb_index_pool *indices = state->schedule->indices;
    state->typical =
        emit(state, choose(state, preference, fmax(1, typical_work(indices, &state->factors))));
    variant all = state->typical;
    if (state->schedule->target->backend->thin_size == 0 || state->plan->kind != PB_PLAN_CONTRACT ||
        pb_shape_is_static(indices, &state->plan->rows.extents)) {
        variant largest = all;
        add_variants(state, false, &all);
        add_variants(state, true, &largest);
        all.end_launch = largest.end_launch;
        all.end_storage = largest.end_storage;
        return all;
    }
    family by_rows = {state->schedule, state->plan, state->workload, state->emitted,
                      .declared = state->declared};
    add_factor(&by_rows, &state->plan->rows);
    by_rows.may_read_cache = state->factors.rank > state->has_batch + 1;
    by_rows.typical.work = fmax(1, typical_work(indices, &by_rows.factors));
    add_variants(state, true, &all);
    add_variants(&by_rows, false, &all);
    return all;
}

static variant generate_general(const family *state) {
    if (state->factors.rank == 0) {
        return emit(state, choose(state, NULL, 1));
    }
    double work = aim_sizes(state, state->typical.work * general_scale, true);
    variant general = emit(state, choose(state, NULL, work));
    restore_sizes(state);
    return general;
}

/* All the expressions whose ranges a back end may rely on. */
static pb_index_vector expressions_of(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_vector all = pb_plan_indices(&schedule->terms, plan);
    const pb_axes none = {0};
    const pb_axes *groups[] = {&plan->batch,   &plan->rows,
                               &plan->columns, &plan->inner,
                               &plan->depth,   plan->recurrence ? &plan->recurrence->steps : &none};
    for (int32_t i = 0; i < PB_COUNT(groups); i++) {
        for (int32_t axis = 0; axis < groups[i]->extents.rank; axis++) {
            PB_PUSH(schedule->arena, all, groups[i]->extents.at[axis]);
        }
    }
    const pb_index others[] = {plan->first_rank, plan->rank_count,
                               plan->recurrence ? plan->recurrence->runs : PB_NO_INDEX};
    for (int32_t i = 0; i < PB_COUNT(others); i++) {
        if (others[i]) {
            PB_PUSH(schedule->arena, all, others[i]);
        }
    }
    return all;
}

/* Negative at the sizes that the general variant takes; PB_NO_INDEX if there is to be none. */
static pb_index usual_margin(const family *state) {
    pb_schedule *schedule = state->schedule;
    const pb_plan *plan = state->plan;
    pb_index_pool *indices = schedule->indices;
    const pb_backend *backend = schedule->target->backend;
    bool has_unusual = false;
    PB_EACH (symbol, indices->symbols) {
        has_unusual |=
            symbol->usual_minimum > symbol->minimum || symbol->usual_maximum < symbol->maximum;
    }
    if (!has_unusual || plan->kind == PB_PLAN_CUSTOM || !matters(state) ||
        (backend->gains_from_usual_sizes && !backend->gains_from_usual_sizes(schedule, plan))) {
        return PB_NO_INDEX;
    }
    return pb_index_usual_margin(indices, expressions_of(schedule, plan));
}

void pb_generate_variants(pb_schedule *schedule, const pb_plan *plan, pb_workload workload,
                          pb_preference *preference, pb_emitted *emitted) {
    pb_index_pool *indices = schedule->indices;
    family state = {schedule, plan, workload, emitted};
    const pb_axes *groups[] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner};
    for (int32_t i = 0; i < PB_COUNT(groups); i++) {
        add_factor(&state, groups[i]);
    }
    if (state.factors.rank > 0) {
        state.declared = pb_duplicate(indices->arena, indices->symbols.items,
                                      (size_t)indices->symbols.count, sizeof(pb_symbol));
    }
    pb_index margin = usual_margin(&state);
    if (!margin || pb_index_equals(indices, margin, 0)) {
        generate_tuned(&state, preference);
        return;
    }
    pb_index_assume_usual(indices, true);
    variant usual = generate_tuned(&state, preference);
    pb_index_assume_usual(indices, false);
    restrict_to(&state, usual, margin);
    restrict_to(&state, generate_general(&state),
                pb_index_plus(indices, pb_index_times(indices, margin, -1), -1));
}
