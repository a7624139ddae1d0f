/* Each case gives a graph with one loop, and what its body is left with after all the passes. Every
 * result is also compared with the original's in the interpreter. */
#include "compile/compilation.h"
#include "graph/loop.h"
#include "support/graph_text.h"
#include "support/test.h"

/* The trips if it is counted, or "?"; then the live nodes of its body, but for views and splats. */
static const char *body_after_passes(pb_arena *arena, const char *text) {
    pb_graph *original = graph_from_text(
        arena,
        pb_format(arena,
                  "dim n = 0:7:50; counter t = 0:3:2147483647; counter u = 0:3:5;"
                  "x = input f32[6, 3, 4]; w = input f32[4, 4]; start = input f32[3, 4];"
                  "yes = literal bool[] {true}; six = literal i64[] {6};"
                  "endless = literal i64[] {9223372036854775807};"
                  "zero = literal i32[] {0}; one = literal i32[] {1}; five = literal i32[] {5};"
                  "%s; output y",
                  text));
    const pb_graph *graph =
        pb_run_passes(&(pb_compilation){arena, .indices = original->indices}, original);
    assert_same_results(original, graph, 1e-5);
    const bool *live = pb_graph_live(graph, graph->entries.items);
    pb_text body = {.arena = arena};
    pb_index trips = PB_NO_INDEX;
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (live[value] && node->kind == PB_NODE_LOOP) {
            trips = pb_counted_trips(graph, node);
        } else if (live[value] && node->block != 0 && node->kind != PB_NODE_VIEW) {
            pb_print(&body, " %s",
                     node->kind == PB_NODE_MAP ? pb_scalar_infos[node->op].name
                                               : pb_node_kind_name(node->kind));
        }
    }
    return pb_format(arena, "%s:%s", trips ? pb_index_format(graph->indices, trips) : "?",
                     pb_text_string(&body));
}

#define LEAVES(text, body) assert_string_equal(body_after_passes(arena, text), body)

/* A loop that adds row i of x to its state, while `more` holds. */
#define OVER_ROWS(begins, first, step)                                                             \
    "_, last, y = loop endless counting t with go = " begins ", i = " first ", h = start {;"       \
    "row = gather x, i; sum = add h, row;" step "; yield more, next, sum; }; output last"

#define COUNTED(body)                                                                              \
    "_, y = loop six counting u with go = yes, h = start {;" body "; yield go, r; }"

ARENA_TEST(a_carried_index_counts_its_loop) {
    LEAVES(OVER_ROWS("yes", "zero", "next = add i, one; more = lt next, five"),
           "5: parameter parameter add");
    LEAVES(OVER_ROWS("yes", "zero", "next = add one, i; more = le next, five"),
           "6: parameter parameter add");
    LEAVES(OVER_ROWS("yes", "five", "next = sub i, one; more = lt one, next"),
           "4: parameter parameter add");
    LEAVES("three = literal i32[] {3};" OVER_ROWS("yes", "one",
                                                  "next = add i, three; more = lt next, five"),
           "2: parameter parameter add");
    LEAVES("size = index n as []; end = cast size to i32; begins = lt zero, end;"
           "_, _, y = loop endless counting t with go = begins, i = zero, h = start {;"
           "r = sin h; next = add i, one; more = lt next, end; yield more, next, r; }",
           "n: parameter parameter sin");
}

ARENA_TEST(other_loops_are_not_counted) {
    /* Its first iteration does not follow from the comparison. */
    LEAVES(OVER_ROWS("yes", "five", "next = add i, one; more = lt next, one"),
           "?: parameter parameter parameter gather add add lt");
    LEAVES("end = input \"end<5\" i32[];" OVER_ROWS("yes", "zero",
                                                    "next = add i, one; more = lt next, end"),
           "?: parameter parameter parameter gather add add lt");
    LEAVES(OVER_ROWS("yes", "one", "next = add i, i; more = lt next, five"),
           "?: parameter parameter parameter gather add add lt");
}

ARENA_TEST(what_is_constant_or_unread_is_not_carried) {
    LEAVES("_, _, _, y = loop six counting u with go = yes, same = w, unread = w, h = start {;"
           "e = exp same; r = contract h, e; yield go, same, e, r; }",
           "6: parameter parameter contract");
}

ARENA_TEST(invariant_work_leaves_a_loop) {
    LEAVES(
        COUNTED("e = exp start; s = reduce add e along 0; b = view s[i1] as [3, 4]; r = mul h, b"),
        "6: parameter parameter mul");
    /* The loop never starts, and so its index is never out of range. */
    LEAVES("none = input \"none<1\" i64[]; far = literal i64[] {9};"
           "_, y = loop none counting t with go = yes, h = start {;"
           "row = gather x, far; r = add h, row; yield go, r; }",
           "?: parameter parameter gather add");
}

ARENA_TEST(products_of_slices_are_made_all_at_once) {
    LEAVES(
        COUNTED("a = view x[5 - u, i0, i1] as [3, 4]; e = tanh a; p = contract e, w; r = add h, p"),
        "6: parameter parameter add");
    LEAVES(COUNTED("a = view x[u, i1, i0] as [4, 3]; p = contract w, a;"
                   "q = view p[i1, i0] as [3, 4]; r = add h, q"),
           "6: parameter parameter add");
    LEAVES("ids = input \"ids<4\" i64[6, 3];" COUNTED(
               "i = view ids[u, i0] as [3]; a = gather w, i; p = contract a, w; r = add h, p"),
           "6: parameter parameter add");
    LEAVES(COUNTED("a = view x[u, i0, i1] as [3, 4]; s = add a, h; r = contract s, w"),
           "6: parameter parameter add contract");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_carried_index_counts_its_loop),
        cmocka_unit_test(other_loops_are_not_counted),
        cmocka_unit_test(what_is_constant_or_unread_is_not_carried),
        cmocka_unit_test(invariant_work_leaves_a_loop),
        cmocka_unit_test(products_of_slices_are_made_all_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
