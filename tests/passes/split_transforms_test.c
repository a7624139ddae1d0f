/* Each transform is split for a kernel of very few points, and compared with the original in the
 * interpreter. The graphs also go through the text form. */
#include <string.h>

#include "graph/fourier.h"
#include "passes/passes.h"
#include "plan/fourier.h"
#include "support/graph_text.h"
#include "support/test.h"

enum {
    MOST_POINTS = 24
};

/* Gives the number of kernels that it takes. `length` may be the symbol n. */
static int32_t split(pb_arena *arena, const char *length, const char *statements) {
    pb_graph *graph = graph_from_text(
        arena, pb_format(arena, "dim n = 1:37:300; a = input f64[2, %s]; b = input f64[2, %s]; %s",
                         length, length, statements));
    const pb_graph *result = pb_split_transforms(graph, 2 * sizeof(double) * MOST_POINTS);
    pb_graph_verify(result);
    assert_same_results(graph, result, 1e-12);
    assert_same_results(result, graph_from_text(arena, strchr(text_of(result), '\n')), 0);

    const bool *live = pb_graph_live(result, result->entries.items);
    int32_t kernels = 0;
    for (pb_value value = 1; value < result->nodes.count; value++) {
        const pb_node *node = pb_node_at(result, value);
        if (live[value] && node->kind == PB_NODE_FOURIER) {
            int64_t known = 0;
            assert_true(
                pb_index_is_constant(result->indices, pb_fourier_length(result, node), &known));
            assert_true(pb_fourier_has_radices(known));
            assert_in_range(pb_fourier_points(node->form, known), 2, MOST_POINTS);
            kernels += !live[pb_fourier_earlier_part(result, value)];
        }
    }
    return kernels;
}

#define BOTH_PARTS(transform)                                                                      \
    "x = fourier " transform " part 0; y = fourier " transform " part 1; output x; output y"
#define TO_REAL(length) "x = fourier a, b to_real " length "; output x"

ARENA_TEST(complex_transforms) {
    assert_int_equal(split(arena, "1", BOTH_PARTS("a, b forward")), 0);
    assert_int_equal(split(arena, "24", BOTH_PARTS("a, b forward")), 1);
    assert_int_equal(split(arena, "29", BOTH_PARTS("a, b inverse")), 0);
    assert_int_equal(split(arena, "360", BOTH_PARTS("a, b inverse")), 2);
    assert_int_equal(split(arena, "1050", BOTH_PARTS("a, b forward")), 4);
    assert_int_equal(split(arena, "131", BOTH_PARTS("a, b forward")), 6);
    split(arena, "n", BOTH_PARTS("a, b inverse"));
    split(arena, "20*n", BOTH_PARTS("a, b forward"));
}

ARENA_TEST(real_transforms) {
    assert_int_equal(split(arena, "48", BOTH_PARTS("a from_real")), 1);
    assert_int_equal(split(arena, "25", TO_REAL("48")), 1);
    const char *const lengths[] = {"1", "2", "3", "31", "50", "105", "134", "256", "n"};
    for (int32_t i = 0; i < PB_COUNT(lengths); i++) {
        split(arena, lengths[i], BOTH_PARTS("a from_real"));
        split(arena, pb_format(arena, "%s/2 + 1", lengths[i]),
              pb_format(arena, TO_REAL("%s"), lengths[i]));
    }
}

ARENA_TEST(only_the_first_results_are_read) {
    assert_int_equal(split(arena, "16",
                           "x = fourier a, b forward part 0; y = fourier a, b forward part 1;"
                           "p = view x[i0, i1] as [2, 5]; q = view y[i0, 2*i1] as [2, 4];"
                           "output p; output q"),
                     1);
    split(arena, "9", "x = fourier a, b to_real 16 first 7; output x");
    split(arena, "131", "x = fourier a from_real part 1 first 7; output x");
}

ARENA_TEST(wrong_transforms_are_refused) {
    (void)arena;
    assert_fails(text_failure("a = input f16[4]; y = fourier a from_real part 0"), PB_INVALID,
                 "f32 or f64");
    assert_fails(text_failure("a = input f32[0]; y = fourier a from_real part 0"), PB_INVALID,
                 "positive");
    assert_fails(text_failure("a = input f32[4]; y = fourier a, a to_real 4"), PB_INVALID,
                 "needs 3 bins");
    assert_fails(text_failure("a = input f32[4]; y = fourier a from_real part 0 first 4"),
                 PB_INVALID, "cannot keep");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(complex_transforms),
        cmocka_unit_test(real_transforms),
        cmocka_unit_test(only_the_first_results_are_read),
        cmocka_unit_test(wrong_transforms_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
