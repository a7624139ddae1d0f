/* One tiling cannot suit seven rows and sixteen thousand. A plan of symbolic size is therefore also
 * generated as if smaller and larger sizes were typical, and each variant's grid is empty outside
 * its share of the range, so that the runtime skips it. Back ends know nothing of this.
 *
 * A variant is dropped if it comes out the same as its neighbour, or if it would store the
 * weights again in another packing. */
#include "codegen/variants.h"

#include <math.h>
#include <string.h>

#include "codegen/backend.h"

/* A range that reaches no further than this from a variant's work needs no other. */
static const double least_scale = 3;

enum {
    BISECTIONS = 12
};

typedef struct variant {
    double work; /* that it is tuned for */
    int32_t first_launch, end_launch;
    pb_storage first_storage, end_storage;
} variant;

/* What the variants of a plan have in common. */
typedef struct family {
    pb_schedule *schedule;
    const pb_plan *plan;
    pb_emitted *emitted;
    pb_tuple factors; /* of the work, where they are symbolic */
    const pb_symbol *usual;
    variant typical;
} family;

static variant generate(const family *state, pb_preference *preference, double work) {
    variant made = {work, state->emitted->launches.count,
                    .first_storage = state->schedule->storages.count};
    pb_selection selection = {state->schedule, preference};
    pb_select(&selection, state->plan);
    PB_EACH (choice, selection.launches) {
        pb_emit(state->schedule, choice, state->emitted);
    }
    made.end_launch = state->emitted->launches.count;
    made.end_storage = state->schedule->storages.count;
    return made;
}

/* Moves every typical size a part of the way, by ratio, to its maximum or its minimum. */
static void shift_sizes(pb_index_pool *indices, const pb_symbol *usual, bool upwards, double part) {
    for (int32_t i = 0; i < indices->symbols.count; i++) {
        double start = fmax(1, (double)usual[i].typical);
        double end = fmax(1, (double)(upwards ? usual[i].maximum : usual[i].minimum));
        double size = round(start * pow(end / start, part));
        indices->symbols.items[i].typical =
            size < (double)usual[i].maximum ? (int64_t)size : usual[i].maximum;
    }
}

static double typical_work(const pb_index_pool *indices, const pb_tuple *factors) {
    double work = 1;
    for (int32_t i = 0; i < factors->rank; i++) {
        work *= (double)pb_index_typical(indices, factors->at[i]);
    }
    return work;
}

/* Sets the typical sizes so that the work is as near to `wanted` as their ranges allow. */
static void aim_sizes(pb_index_pool *indices, const pb_symbol *usual, const pb_tuple *factors,
                      double wanted, bool upwards) {
    double near = 0;
    double far = 1;
    for (int32_t i = 0; i < BISECTIONS; i++) {
        double middle = (near + far) / 2;
        shift_sizes(indices, usual, upwards, middle);
        *((typical_work(indices, factors) < wanted) == upwards ? &near : &far) = middle;
    }
    shift_sizes(indices, usual, upwards, far);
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
    aim_sizes(indices, state->usual, &state->factors, work, upwards);
    work = typical_work(indices, &state->factors);
    bool is_far = (upwards ? work / outermost->work : outermost->work / work) >= least_scale;
    pb_emitted before = *state->emitted;
    variant other = is_far ? generate(state, NULL, work) : *outermost;
    memcpy(indices->symbols.items, state->usual,
           (size_t)indices->symbols.count * sizeof(pb_symbol));
    if (!is_far || !is_worth_keeping(state, other, *outermost)) {
        state->emitted->kernels.count = before.kernels.count;
        state->emitted->launches.count = before.launches.count;
        state->emitted->counter_bytes = before.counter_bytes;
        return;
    }
    /* The border is halfway between the two, by ratio. */
    int64_t border = (int64_t)fmin(sqrt(work * outermost->work), 0x1p62);
    pb_index above = pb_index_plus(indices, pb_shape_size(indices, &state->factors), -border - 1);
    pb_index below = pb_index_plus(indices, pb_index_times(indices, above, -1), -1);
    restrict_to(state, other, upwards ? above : below);
    restrict_to(state, *outermost, upwards ? below : above);
    *outermost = other;
}

void pb_generate_variants(pb_schedule *schedule, const pb_plan *plan, pb_preference *preference,
                          pb_emitted *emitted) {
    pb_index_pool *indices = schedule->indices;
    family state = {schedule, plan, emitted};
    const pb_axes *groups[] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner};
    for (int32_t i = 0; i < PB_COUNT(groups); i++) {
        pb_index size = pb_axes_size(indices, groups[i]);
        if (!pb_index_is_constant(indices, size, NULL)) {
            pb_tuple_append(indices, &state.factors, size);
        }
    }
    state.typical = generate(&state, preference, fmax(1, typical_work(indices, &state.factors)));
    if (state.factors.rank == 0) {
        return;
    }
    state.usual = pb_duplicate(indices->arena, indices->symbols.items,
                               (size_t)indices->symbols.count, sizeof(pb_symbol));
    variant smallest = state.typical;
    variant largest = state.typical;
    const double *scales = schedule->target->backend->variant_scales;
    for (int32_t i = 0; i < PB_MOST_VARIANTS && scales[i] > 0; i++) {
        add_variant(&state, state.typical.work * scales[i], scales[i] > 1 ? &largest : &smallest);
    }
}
