#include "codegen/sort.h"

#include <inttypes.h>
#include <math.h>

enum {
    /* The given values that a skeleton passes, in the place of the plan's. */
    GIVEN_ORIGIN = PB_GIVEN_KEY + 1,
    GIVEN_BITS,
};

static pb_type unsigned_like(pb_type type) {
    static const pb_type by_size[] = {[1] = PB_U8, [2] = PB_U16, [4] = PB_U32, [8] = PB_U64};
    return by_size[pb_type_size(type)];
}

static void define_constants(pb_kernel *kernel, const pb_sort *sort) {
    pb_type type = sort->key_type;
    pb_kernel_size(kernel, "ROWS", sort->rows);
    pb_kernel_size(kernel, "LENGTH", sort->length);
    pb_kernel_size(kernel, "FIRST", sort->first);
    pb_kernel_size(kernel, "COUNT", sort->count);
    pb_kernel_constant(kernel, "DROPS_FIRST", pb_sort_drops_first(kernel->indices, sort));
    pb_kernel_constant(kernel, "DROPS_LAST", pb_sort_drops_last(kernel->indices, sort));
    pb_kernel_constant(kernel, "DESCENDING", kernel->plan->descending);
    pb_kernel_constant(kernel, "HAS_POSITIONS", sort->has_positions);
    pb_kernel_define(kernel, "POSITION", "%s", pb_type_name(sort->position_type));
    pb_kernel_define(kernel, "BITS", "%s", pb_type_name(unsigned_like(type)));
    pb_kernel_constant(kernel, "KEY_BITS", pb_type_bits(type));
    pb_kernel_constant(kernel, "IS_SIGNED", pb_type_is(type, PB_SIGNED));
    pb_kernel_define(kernel, "INFINITY_BITS", "0x%" PRIx64 "ull",
                     pb_type_is(type, PB_FLOAT) ? pb_bits_from_real(type, INFINITY) : 0);
}

static void write_store(pb_kernel *kernel, const pb_sort *sort) {
    const pb_plan *plan = kernel->plan;
    pb_term_pool *terms = kernel->terms;
    pb_type wide = pb_term_type(terms, plan->operands[0].term);
    pb_term origin = pb_term_given(terms, sort->position_type, GIVEN_ORIGIN);
    pb_term bits = pb_term_given(terms, unsigned_like(sort->key_type), GIVEN_BITS);
    pb_term key = pb_term_bitcast(terms, bits, sort->key_type);
    pb_substitution passed = {terms};
    pb_substitute_given(&passed, PB_GIVEN_POSITION, pb_term_cast(terms, origin, PB_I64));
    pb_substitute_given(&passed, PB_GIVEN_KEY, pb_term_cast(terms, key, wide));

    pb_hook hook = {.name = "store", .stores = pb_substitute_stores(&passed, plan->stores)};
    pb_term round_trip =
        pb_term_cast(terms, pb_term_given(terms, wide, PB_GIVEN_KEY), sort->key_type);
    for (int32_t i = 0; i < plan->stores.count; i++) {
        if (plan->stores.items[i].value == round_trip) {
            hook.stores.items[i].value = key;
        }
    }
    pb_hook_axes(kernel, &hook, &plan->rows);
    pb_hook_axes(kernel, &hook, &plan->columns);
    pb_hook_take(kernel, &hook, origin, false);
    pb_hook_take(kernel, &hook, bits, false);
    pb_kernel_hook(kernel, &hook);
}

pb_sort pb_kernel_sort(pb_kernel *kernel) {
    const pb_plan *plan = kernel->plan;
    pb_term_pool *terms = kernel->terms;
    pb_sort sort = pb_sort_of(kernel->schedule, plan);
    define_constants(kernel, &sort);

    pb_hook load = {.name = "load_key",
                    .result = pb_term_bitcast(terms, sort.key, unsigned_like(sort.key_type))};
    pb_hook_axes(kernel, &load, &plan->rows);
    pb_index place = pb_hook_axes(kernel, &load, &plan->inner);
    pb_kernel_hook(kernel, &load);

    pb_term origin = plan->operands[1].term;
    load.name = "load_origin";
    load.result = pb_term_cast(
        terms, origin != PB_NO_TERM && sort.has_positions ? origin : pb_term_index(terms, place),
        sort.position_type);
    pb_kernel_hook(kernel, &load);
    write_store(kernel, &sort);
    return sort;
}

pb_type pb_kernel_suppression(pb_kernel *kernel) {
    const pb_plan *plan = kernel->plan;
    pb_type type = pb_term_type(kernel->terms, plan->operands[0].term);
    pb_kernel_size(kernel, "ROWS", pb_axes_size(kernel->indices, &plan->rows));
    pb_kernel_size(kernel, "LENGTH", pb_axes_size(kernel->indices, &plan->inner));
    pb_kernel_define(kernel, "REAL", "%s", pb_type_name(type));

    pb_hook place = {0};
    pb_hook_axes(kernel, &place, &plan->rows);
    pb_hook_axes(kernel, &place, &plan->inner);
    static const char *const names[] = {"load_edge", "load_quota", "load_threshold"};
    for (int32_t i = 0; i < PB_COUNT(names); i++) {
        pb_hook load = place;
        load.name = names[i];
        load.result = plan->operands[i].term;
        if (i == 0) {
            pb_hook_axes(kernel, &load, &plan->depth);
        }
        pb_kernel_hook(kernel, &load);
    }
    place.name = "store";
    place.stores = plan->stores;
    pb_hook_take(kernel, &place, pb_term_given(kernel->terms, PB_BOOL, 0), false);
    pb_kernel_hook(kernel, &place);
    return type;
}
