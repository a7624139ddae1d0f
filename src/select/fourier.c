#include "select/fourier.h"

#include <stdlib.h>

#include "base/integer.h"
#include "plan/fourier.h"

/* ---- Pairs ---- */

/* Whether the parts are plain loads of neighbouring elements. */
static bool loads_pairs(pb_term_pool *terms, const pb_term *loads) {
    const pb_term_node *real = pb_term_at(terms, loads[0]);
    return real->kind == PB_TERM_LOAD &&
           loads[1] == pb_term_load(terms, real->type, real->number,
                                    pb_index_plus(terms->indices, real->index, 1));
}

static pb_term with_given(pb_term_pool *terms, pb_term term, int32_t number, pb_term value) {
    pb_substitution substitution = {terms};
    pb_substitute_given(&substitution, number, value);
    return pb_substitute_term(&substitution, term);
}

/* The store of the real part, if the only other one stores the same function of the imaginary part
 * right after it. Otherwise NULL. */
static const pb_store *store_of_pairs(pb_term_pool *terms, const pb_transform *transform) {
    for (int32_t i = 0; transform->stores.count == 2 && i < 2; i++) {
        const pb_store *real = &transform->stores.items[i];
        const pb_store *imaginary = &transform->stores.items[1 - i];
        pb_term parts[] = {pb_term_given(terms, transform->type, 0),
                           pb_term_given(terms, transform->type, 1)};
        if (real->storage == imaginary->storage &&
            imaginary->offset == pb_index_plus(terms->indices, real->offset, 1) &&
            imaginary->value == with_given(terms, real->value, 0, parts[1]) &&
            real->value == with_given(terms, imaginary->value, 1, parts[0])) {
            return real;
        }
    }
    return NULL;
}

/* Gives the side an axis for the parts, and returns its variable. */
static pb_index pair_up(pb_index_pool *indices, const pb_plan *plan, pb_transform_side *side) {
    pb_axes parts =
        pb_plan_fresh_axes(indices, plan, &(pb_tuple){1, {pb_index_constant(indices, 2)}}, 0);
    side->is_paired = true;
    side->axes = pb_axes_join(indices, &side->axes, &parts);
    return parts.variables.at[0];
}

static void find_pairs(pb_schedule *schedule, const pb_plan *plan, pb_transform *transform) {
    pb_term_pool *terms = &schedule->terms;
    pb_index_pool *indices = schedule->indices;
    if (!transform->input.is_paired && loads_pairs(terms, transform->loads)) {
        const pb_term_node *real = pb_term_at(terms, transform->loads[0]);
        pb_index part = pair_up(indices, plan, &transform->input);
        transform->loads[0] =
            pb_term_load(terms, real->type, real->number, pb_index_add(indices, real->index, part));
    }
    const pb_store *real = transform->output.is_paired ? NULL : store_of_pairs(terms, transform);
    if (real) {
        pb_index part = pair_up(indices, plan, &transform->output);
        transform->stores = (pb_store_vector){0};
        PB_PUSH(schedule->arena, transform->stores,
                {real->storage, pb_index_add(indices, real->offset, part), real->value});
    }
}

/* ---- Directions in memory ---- */

/* How far an offset moves from the first position of some axes to the second. */
static int64_t first_step(pb_index_pool *indices, pb_index offset, const pb_axes *axes) {
    if (axes->variables.rank == 0) {
        return 0;
    }
    pb_index one = pb_index_constant(indices, 1);
    const pb_index *last = &axes->variables.at[axes->variables.rank - 1];
    pb_index moved = pb_index_substitute(indices, offset, last, &one, 1);
    return llabs(pb_index_typical(indices, moved) - pb_index_typical(indices, offset));
}

/* The access to the largest storage decides. */
typedef struct direction {
    int64_t storage_size;
    bool runs_across;
} direction;

static void weigh_access(pb_schedule *schedule, const pb_axes *rows, const pb_axes *points,
                         pb_access access, direction *found) {
    pb_index_pool *indices = schedule->indices;
    int64_t size = pb_index_typical(indices, schedule->storages.items[access.storage].size);
    int64_t across = first_step(indices, access.offset, rows);
    if (across > 0 && size > found->storage_size) {
        *found = (direction){size, across < first_step(indices, access.offset, points)};
    }
}

static void find_directions(pb_schedule *schedule, const pb_plan *plan, pb_transform *transform) {
    direction input = {0};
    pb_term_vector terms = pb_term_closure(&schedule->terms, transform->loads, 2);
    PB_EACH (term, terms) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        if (node->kind == PB_TERM_LOAD) {
            weigh_access(schedule, &plan->rows, &plan->inner,
                         (pb_access){node->number, node->index}, &input);
        }
    }
    direction output = {0};
    PB_EACH (store, plan->stores) {
        weigh_access(schedule, &plan->rows, &plan->columns,
                     (pb_access){store->storage, store->offset}, &output);
    }
    transform->input.runs_across = input.runs_across;
    transform->output.runs_across = output.runs_across;
}

pb_transform pb_transform_of(pb_schedule *schedule, const pb_plan *plan) {
    int64_t points = pb_fourier_points(plan->form, plan->length);
    bool is_packed = points < plan->length;
    pb_transform transform = {
        plan->accumulator,
        points,
        is_packed,
        {is_packed && plan->form == PB_FOURIER_FROM_REAL, plan->inner},
        {is_packed && plan->form == PB_FOURIER_TO_REAL, plan->columns},
        {plan->operands[0].term, plan->operands[1].term},
        plan->stores,
    };
    if (plan->form == PB_FOURIER_FROM_REAL) {
        transform.loads[1] = pb_term_real(&schedule->terms, transform.type, 0);
    }
    find_directions(schedule, plan, &transform);
    find_pairs(schedule, plan, &transform);
    return transform;
}

/* ---- Radices ---- */

pb_radices pb_choose_radices(pb_arena *arena, int64_t points, int64_t widest) {
    pb_radices radices = {0};
    /* Going down, two threes become one nine. Other composites cost more than their factors do. */
    for (int64_t radix = PB_LARGEST_RADIX; radix > 1; radix -= 2) {
        while (points % radix == 0 && (radix % 3 != 0 || radix <= 9)) {
            PB_PUSH(arena, radices, radix);
            points /= radix;
        }
    }
    /* The first takes all that it can, and the rest share what is left. */
    int64_t widest_bits = __builtin_ctzll((uint64_t)widest);
    int64_t bits = __builtin_ctzll((uint64_t)points);
    for (int64_t taken = pb_smaller(bits, widest_bits); taken > 0;) {
        PB_PUSH(arena, radices, INT64_C(1) << taken);
        bits -= taken;
        taken = bits > 0 ? pb_ceiling_divide(bits, pb_ceiling_divide(bits, widest_bits)) : 0;
    }
    return radices;
}
