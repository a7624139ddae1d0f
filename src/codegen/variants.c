/* One tiling cannot suit seven rows and sixteen thousand. A plan of symbolic size is therefore also
 * generated as if a small and a large size were typical, and each variant's grid is empty outside
 * its share of the range, so that the runtime skips it. Back ends know nothing of this.
 *
 * A variant is dropped if it comes out the same as the typical one, or if it would store the
 * weights again in another packing. */
#include "codegen/backend.h"
#include "codegen/launch.h"

#include <math.h>
#include <string.h>

/* The work at which each other variant is tuned, relative to the typical. */
static const double scales[] = {1.0 / 16, 32};

/* A range that reaches no further than this from the typical work needs no variant. */
static const double least_scale = 4;

enum {
    BISECTIONS = 12
};

typedef struct variant {
    int32_t first_launch, end_launch;
    pb_storage first_storage, end_storage;
} variant;

static variant generate(pb_emitter *emitter, const pb_plan *plan) {
    variant made = {emitter->emitted->launches.count,
                    .first_storage = emitter->schedule->storages.count};
    emitter->schedule->target->backend->generate(emitter, plan);
    made.end_launch = emitter->emitted->launches.count;
    made.end_storage = emitter->schedule->storages.count;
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

static bool is_worth_keeping(const pb_emitter *emitter, variant other, variant typical) {
    const pb_launch *launches = emitter->emitted->launches.items;
    int32_t count = other.end_launch - other.first_launch;
    bool differs = count != typical.end_launch - typical.first_launch;
    for (int32_t i = 0; i < count; i++) {
        const pb_launch *launch = &launches[other.first_launch + i];
        differs = differs || launch->kernel != launches[typical.first_launch + i].kernel ||
                  !pb_tuple_equal(&launch->grid, &launches[typical.first_launch + i].grid);
        PB_EACH (argument, launch->arguments) {
            if (argument->storage != PB_NO_STORAGE &&
                emitter->schedule->storages.items[argument->storage].region == PB_REGION_CONSTANT &&
                !uses_storage(emitter->emitted, typical, argument->storage)) {
                return false;
            }
        }
    }
    return differs;
}

/* Empties a variant's grids and its own temporaries where `condition` is negative. */
static void restrict_to(pb_emitter *emitter, variant range, pb_index condition) {
    pb_index_pool *indices = emitter->schedule->indices;
    pb_index holds =
        pb_index_max(indices, pb_index_plus(indices, condition, 1), pb_index_constant(indices, 0));
    holds = pb_index_min(indices, holds, pb_index_constant(indices, 1));
    for (int32_t i = range.first_launch; i < range.end_launch; i++) {
        pb_index *width = &emitter->emitted->launches.items[i].grid.at[0];
        *width = pb_index_mul(indices, *width, holds);
    }
    for (pb_storage storage = range.first_storage; storage < range.end_storage; storage++) {
        pb_storage_info *info = &emitter->schedule->storages.items[storage];
        if (info->region == PB_REGION_WORKSPACE) {
            info->size = pb_index_mul(indices, info->size, holds);
        }
    }
}

void pb_generate_plan(pb_emitter *emitter, const pb_plan *plan) {
    pb_index_pool *indices = emitter->schedule->indices;
    variant typical = generate(emitter, plan);
    pb_tuple factors = {0};
    const pb_axes *groups[] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner};
    for (int32_t i = 0; i < PB_COUNT(groups); i++) {
        pb_index size = pb_axes_size(indices, groups[i]);
        if (!pb_index_is_constant(indices, size, NULL)) {
            pb_tuple_append(indices, &factors, size);
        }
    }
    if (factors.rank == 0) {
        return;
    }
    size_t symbol_bytes = (size_t)indices->symbols.count * sizeof(pb_symbol);
    const pb_symbol *usual = pb_duplicate(indices->arena, indices->symbols.items, symbol_bytes, 1);
    double usual_work = fmax(1, typical_work(indices, &factors));
    for (int32_t i = 0; i < PB_COUNT(scales); i++) {
        bool upwards = scales[i] > 1;
        aim_sizes(indices, usual, &factors, usual_work * scales[i], upwards);
        double scale = typical_work(indices, &factors) / usual_work;
        pb_emitter untuned = {emitter->schedule, emitter->emitted};
        pb_emitted before = *emitter->emitted;
        bool is_far = upwards ? scale >= least_scale : scale <= 1 / least_scale;
        variant other = is_far ? generate(&untuned, plan) : typical;
        memcpy(indices->symbols.items, usual, symbol_bytes);
        if (!is_far || !is_worth_keeping(emitter, other, typical)) {
            emitter->emitted->kernels.count = before.kernels.count;
            emitter->emitted->launches.count = before.launches.count;
            emitter->emitted->counter_bytes = before.counter_bytes;
            continue;
        }
        /* The border is halfway between the two, by ratio. */
        int64_t border = (int64_t)fmin(usual_work * sqrt(scale), 0x1p62);
        pb_index above = pb_index_plus(indices, pb_shape_size(indices, &factors), -border - 1);
        pb_index below = pb_index_plus(indices, pb_index_times(indices, above, -1), -1);
        restrict_to(emitter, other, upwards ? above : below);
        restrict_to(emitter, typical, upwards ? below : above);
    }
}
