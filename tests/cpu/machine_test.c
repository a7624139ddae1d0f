#include "codegen/backend.h"
#include "cpu/compile/tiling.h"
#include "platform/threads.h"
#include "support/test.h"

static pb_cpu_machine machine_for(pb_arena *arena, const char *architecture) {
    pb_target target = {&pb_cpu_backend, .precision = PB_F32};
    pb_cpu_backend.describe(arena, architecture, NULL, &target);
    return *pb_cpu_machine_of(&target);
}

ARENA_TEST(the_machine_at_hand_has_its_own_cores) {
    assert_int_equal(machine_for(arena, NULL).cores, pb_processor_count());
}

static int64_t tasks_for(pb_arena *arena, int32_t cores) {
    pb_cpu_machine machine = machine_for(arena, NULL);
    machine.cores = cores;
    pb_cpu_product product = {&machine,
                              1,
                              512,
                              512,
                              1,
                              512,
                              machine.width,
                              .sum_bytes = 4,
                              .panel_bytes = 4,
                              .left_cycles = 0.1,
                              .right_cycles = 2};
    pb_cpu_tile tile = pb_cpu_list_tiles(arena, &product).items[0];
    pb_cpu_tiling tiling = pb_cpu_choose_tiling(&product, tile, &(double){0});
    return tiling.row_tasks * tiling.column_tasks;
}

ARENA_TEST(more_cores_get_more_tasks) {
    assert_true(tasks_for(arena, 64) > tasks_for(arena, 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_machine_at_hand_has_its_own_cores),
        cmocka_unit_test(more_cores_get_more_tasks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
