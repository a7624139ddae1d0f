#include "support/test.h"

#include "plan/plan.h"

/* The extents and the load's address, once a copy from `offset` to a dense tensor is normalised. */
static const char *normalized(pb_index_pool *indices, const pb_axes *axes, pb_index offset) {
    pb_term_pool terms = {indices};
    pb_plan plan = {PB_PLAN_MAP, .rows = *axes};
    PB_PUSH(indices->arena, plan.stores,
            {1, pb_flatten(indices, &axes->variables, &axes->extents),
             pb_term_load(&terms, PB_F32, 2, offset)});
    pb_plan_normalize(&terms, &plan);
    pb_text text = {.arena = indices->arena};
    pb_print(&text, "%s, strides", pb_tuple_format(indices, &plan.rows.extents));
    for (int32_t i = 0; i < plan.rows.variables.rank; i++) {
        pb_index stride =
            pb_index_stride(indices, pb_term_at(&terms, plan.stores.items[0].value)->index,
                            plan.rows.variables.at[i]);
        pb_print(&text, " %s", stride ? pb_index_format(indices, stride) : "uneven");
    }
    return pb_text_string(&text);
}

static pb_axes axes_of(pb_index_pool *indices, int64_t a, int64_t b, int64_t c) {
    pb_tuple extents = pb_tuple_of_constants(indices, (int64_t[]){a, b, c}, 3);
    return pb_axes_make(indices, PB_FIRST_PLAN_VARIABLE, &extents);
}

ARENA_TEST(dense_axes_merge) {
    pb_index_pool indices = {arena};
    pb_axes axes = axes_of(&indices, 3, 1, 5);
    assert_string_equal(
        normalized(&indices, &axes, pb_flatten(&indices, &axes.variables, &axes.extents)),
        "[15], strides 1");
}

ARENA_TEST(a_broadcast_keeps_its_axis_apart) {
    pb_index_pool indices = {arena};
    pb_axes axes = axes_of(&indices, 3, 4, 5);
    assert_string_equal(normalized(&indices, &axes, axes.variables.at[2]), "[12, 5], strides 0 1");
}

ARENA_TEST(a_division_splits_its_axis) {
    pb_index_pool indices = {arena};
    pb_axes axes = axes_of(&indices, 1, 1, 24);
    pb_index six = pb_index_constant(&indices, 6);
    pb_index transposed = pb_index_add(
        &indices, pb_index_div(&indices, axes.variables.at[2], six),
        pb_index_times(&indices, pb_index_mod(&indices, axes.variables.at[2], six), 4));
    assert_string_equal(normalized(&indices, &axes, transposed), "[4, 6], strides 1 4");
}

ARENA_TEST(a_division_that_leaves_a_remainder_stays) {
    pb_index_pool indices = {arena};
    pb_axes axes = axes_of(&indices, 1, 1, 25);
    pb_index half = pb_index_div(&indices, axes.variables.at[2], pb_index_constant(&indices, 2));
    assert_string_equal(normalized(&indices, &axes, half), "[25], strides uneven");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dense_axes_merge),
        cmocka_unit_test(a_broadcast_keeps_its_axis_apart),
        cmocka_unit_test(a_division_splits_its_axis),
        cmocka_unit_test(a_division_that_leaves_a_remainder_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
