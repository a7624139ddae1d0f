/* Which kernels a dimension with no maximum gets, and what happens at sizes beyond memory. */
#include "support/test.h"

#include <string.h>

#include "codegen/generate.h"
#include "compile/compilation.h"
#include "fuse/fuse.h"
#include "support/emulator.h"
#include "support/graph_text.h"

#define ROWS(typical) "dim n = 0:" #typical ":1099511627776 (usually 1:4096);"

/* Only the sources: nothing is compiled. */
static pb_emitted kernels_of(pb_arena *arena, const char *target_name, const char *text) {
    pb_options *options = pb_options_create();
    pb_options_set(options, "target", target_name);
    const pb_target *target = pb_targets_from_options(arena, options).items;
    pb_options_free(options);
    pb_graph *graph = graph_from_text(arena, text);
    pb_layout_plan layout = pb_plan_layout(graph, target);
    pb_emitted emitted = {0};
    pb_generate_kernels(pb_fuse(graph, graph->entries.items, &layout, target).schedule, 0,
                        &emitted);
    return emitted;
}

ARENA_TEST(a_gpu_has_one_kernel_with_wide_indices) {
    pb_emitted emitted =
        kernels_of(arena, "cuda", ROWS(128) "x = input f32[n, 64]; y = exp x; output y");
    int32_t wide = 0;
    PB_EACH (kernel, emitted.kernels) {
        wide += strstr(kernel->text, "typedef long long index_t") != NULL;
    }
    assert_int_equal(wide, 1);
    assert_true(emitted.kernels.count > 1);
}

ARENA_TEST(the_parts_of_a_concatenation_share_a_kernel) {
    const int32_t parts = 10;
    pb_text inputs = {.arena = arena};
    pb_text names = {.arena = arena};
    for (int32_t i = 0; i < parts; i++) {
        pb_print(&inputs, "x%d = input f32[9, 8];", i);
        pb_print(&names, "%sx%d", i > 0 ? ", " : "", i);
    }
    pb_emitted emitted = kernels_of(arena, "cpu",
                                    pb_format(arena, "%sy = concat %s along 1; output y",
                                              pb_text_string(&inputs), pb_text_string(&names)));
    assert_int_equal(emitted.kernels.count, 2); /* the first part starts at 0 */
}

ARENA_TEST(the_general_kernel_shares_hoppers_weights) {
    pb_emitted emitted =
        kernels_of(arena, "cuda:sm_90",
                   ROWS(4096) "x = input f16[n, 256];"
                              "w = weight f16[256, 256] {1}; y = contract x, w; output y");
    const pb_launch *typical = emitted.launches.items;
    const pb_launch *general = &emitted.launches.items[emitted.launches.count - 1];
    assert_string_equal(typical->choice->configuration.method->name, "hopper-tiles");
    assert_string_equal(general->choice->configuration.method->name, "tiles");
    int32_t shared = 0;
    PB_EACH (argument, general->arguments) {
        PB_EACH (other, typical->arguments) {
            shared += argument->storage != PB_NO_STORAGE && argument->storage == other->storage;
        }
    }
    assert_int_equal(shared, 3); /* the input, the weights and the output */
}

#define LAYER "x = input f32[n, 256]; w = weight f32[256, 256] {1}; y = contract x, w; output y;"

ARENA_TEST(a_cpu_has_another_kernel_only_for_thin_products_that_matter) {
    const char *slight =
        "u = input f32[n, 4]; v = weight f32[4, 16] {1}; z = contract u, v; output z";
    assert_int_equal(
        kernels_of(arena, "cpu", ROWS(128) "x = input f32[n]; y = exp x; output y").kernels.count,
        1);
    assert_int_equal(kernels_of(arena, "cpu", ROWS(128) LAYER).kernels.count, 2);
    assert_int_equal(kernels_of(arena, "cpu", ROWS(1) LAYER).kernels.count, 2);
    assert_int_equal(
        kernels_of(arena, "cpu", pb_format(arena, ROWS(128) LAYER "%s", slight)).kernels.count, 3);
}

ARENA_TEST(a_size_beyond_memory_fails_at_once) {
    pb_graph *graph =
        graph_from_text(arena, ROWS(128) "x = input u8[n]; square = broadcast x as [n, n];"
                                         "wide = cast square to f32; sums = scan add wide along 0;"
                                         "y = reduce add sums along 0, 1; output y");
    pb_program *program;
    pb_context *context;
    assert_ok(pb_compile(graph, NULL, &program));
    pb_adopt_program(arena, program);
    assert_ok(pb_context_create(program, NULL, &context));
    const int64_t sizes[] = {1 << 22, 3};
    uint8_t *x = memset(PB_NEW(arena, uint8_t, sizes[0]), 1, (size_t)sizes[0]);
    float y = 0;
    pb_error *errors[PB_COUNT(sizes)];
    for (int32_t i = 0; i < PB_COUNT(sizes); i++) {
        assert_ok(pb_set_shape(context, 0, 0, &sizes[i], 1));
        errors[i] =
            pb_run(context, 0, &(pb_bytes){x, (size_t)sizes[i]}, 1, &(pb_buffer){&y, sizeof y}, 1);
    }
    pb_context_free(context);
    assert_fails(errors[0], PB_OUT_OF_MEMORY, "the workspace: out of memory");
    assert_ok(errors[1]);
    assert_true(y == 3 * (1 + 2 + 3));
}

int main(void) {
    use_emulator("sm_80");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_has_one_kernel_with_wide_indices),
        cmocka_unit_test(the_parts_of_a_concatenation_share_a_kernel),
        cmocka_unit_test(the_general_kernel_shares_hoppers_weights),
        cmocka_unit_test(a_cpu_has_another_kernel_only_for_thin_products_that_matter),
        cmocka_unit_test(a_size_beyond_memory_fails_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
