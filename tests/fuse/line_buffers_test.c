/* Seeded random image pipelines, compared with the interpreter. About half get line buffers;
 * those that repeat their edges cannot. */
#include "support/test.h"

#include "compile/compilation.h"
#include "fuse/fuse.h"
#include "support/model.h"
#include "support/random.h"

enum {
    ROWS_AXIS = 1,
    COLUMNS_AXIS = 2
};

static pb_value shifted(pb_graph *graph, pb_value x, pb_dim axis, pb_dim shift, pb_dim reach) {
    pb_dim end = shift == reach ? INT64_MAX : shift - reach;
    return OP("slice", NULL, x, DIMS(shift), DIMS(end), DIMS(axis));
}

/* A few taps along one axis, perhaps after padding it. */
static pb_value filter(pb_graph *graph, uint64_t *seed, pb_value x) {
    static const char *const modes[] = {"mode=constant", "mode=constant", "mode=edge"};
    pb_dim axis = random_between(seed, ROWS_AXIS, COLUMNS_AXIS);
    pb_dim reach = random_one_in(seed, 5) ? 9 : random_between(seed, 1, 3);
    if (reach > 3 || random_one_in(seed, 3)) {
        pb_dim before = random_between(seed, 0, (int32_t)reach);
        x = OP("pad", modes[random_between(seed, 0, 2)], x, DIMS(before, reach - before),
               SCALAR(0.5), DIMS(axis));
    }
    pb_value sum = OP("sub", NULL, shifted(graph, x, axis, 0, reach),
                      OP("mul", NULL, shifted(graph, x, axis, reach, reach), SCALAR(0.5)));
    return reach > 1 ? OP("add", NULL, sum, shifted(graph, x, axis, 1, reach)) : sum;
}

static void build_pipeline(pb_graph *graph, uint64_t seed) {
    static const int32_t widths[] = {80, 93, 131, 4500, 9000};
    pb_dim columns = widths[random_between(&seed, 0, PB_COUNT(widths) - 1)];
    pb_dim rows = columns > 1000 ? 16 : random_between(&seed, 16, 200);
    if (random_one_in(&seed, 3)) {
        rows = pb_graph_dim(graph, "rows", 16, rows, 999);
        columns = pb_graph_dim(graph, "columns", 16, columns, 9999);
    }
    pb_type type = random_one_in(&seed, 4) ? PB_F64 : PB_F32;
    pb_value x =
        OP("cast", "to=f32", TYPED_INPUT(type, random_between(&seed, 1, 2), rows, columns));
    for (int32_t depth = random_between(&seed, 3, 4); depth > 0; depth--) {
        x = filter(graph, &seed, x);
        x = OP("mul", NULL, x,
               OP("sub", NULL, SCALAR(1), OP("abs", NULL, OP("softsign", NULL, x))));
    }
    OUTPUT(x);
    if (random_one_in(&seed, 3)) {
        OUTPUT(OP("relu", NULL, x));
    }
}

static bool gets_line_buffers(pb_arena *arena, const pb_graph *graph) {
    pb_index_pool indices = pb_index_pool_clone(arena, graph->indices);
    pb_compilation compilation = {arena, .indices = &indices};
    const pb_target *target = pb_targets_from_options(arena, NULL).items;
    pb_graph *copied = pb_copy_operands(pb_run_passes(&compilation, graph), target);
    pb_layout_plan layout = pb_plan_layout(copied, target);
    const pb_schedule *schedule = pb_fuse(copied, copied->entries.items, &layout, target).schedule;
    bool found = false;
    PB_EACH (action, schedule->actions) {
        found |= action->plan && action->plan->line_buffers.count > 0;
    }
    return found;
}

ARENA_TEST(pipelines_with_line_buffers_are_right) {
    int32_t count = sample_size(10, 200);
    int32_t buffered = 0;
    for (int32_t seed = 0; seed < count; seed++) {
        pb_arena scratch = {.outer = arena};
        pb_graph *graph = pb_graph_create();
        build_pipeline(graph, (uint64_t)seed);
        assert_ok(pb_error_wrap(model_check(graph, NULL), "seed %d", seed));
        buffered += gets_line_buffers(&scratch, graph);
        pb_arena_release(&scratch);
        pb_graph_free(graph);
    }
    assert_in_range(buffered, count / 3, count);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(pipelines_with_line_buffers_are_right)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
