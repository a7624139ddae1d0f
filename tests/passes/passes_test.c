/* Each line gives a graph, a pass, and the nodes that must be left. Every result is also compared
 * with the original's in the interpreter. */
#include "passes/passes.h"

#include "passes/quantized.h"
#include "passes/rewrite.h"
#include "support/graph_text.h"
#include "support/random.h"
#include "support/random_graph.h"
#include "support/test.h"

#define ROUNDING 1e-5

/* The live nodes but leaves, in order. Splats are leaves too. */
static const char *outline(const pb_graph *graph) {
    const bool *live = pb_graph_live(graph, graph->entries.items);
    pb_text text = {.arena = graph->arena};
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (live[value] && node->kind > PB_NODE_VARIABLE && !pb_node_is_splat(graph, value, NULL)) {
            pb_print(&text, "%s%s", text.size ? " " : "",
                     node->kind == PB_NODE_MAP ? pb_scalar_infos[node->op].name
                                               : pb_node_kind_name(node->kind));
        }
    }
    return pb_text_string(&text);
}

static const char *after(pb_arena *arena, pb_graph *(*pass)(const pb_graph *), const char *text) {
    pb_graph *graph = graph_from_text(arena, pb_format(arena, "%s; output y", text));
    pb_graph *result = pass(pb_fold_constants(graph));
    pb_graph_verify(result);
    assert_same_results(graph, result, strstr(text, "f16") ? 0x1p-9 : ROUNDING);
    return outline(result);
}

#define FOLDS(text, left) assert_string_equal(after(arena, pb_fold_constants, text), left)
#define SIMPLIFIES(text, left) assert_string_equal(after(arena, pb_simplify, text), left)
#define CONTRACTS(text, left)                                                                      \
    assert_string_equal(after(arena, pb_simplify_contractions, text), left)
#define MERGES(text, left) assert_string_equal(after(arena, pb_merge_contractions, text), left)

#define X "x = input f32[4, 6];"
#define WITH(type, constant) "x = input " type "[9]; c = literal " type "[9] {" constant "};"

ARENA_TEST(small_constants_fold) {
    FOLDS("a = literal f32[2] {1, 4}; b = sqrt a; y = concat a, b along 0", "");
    FOLDS("a = weight f32[2] {1, 4}; y = sqrt a", "sqrt");
    FOLDS("a = literal f32[2] {1, 4}; y = broadcast a as [3, 2]", "view");
    FOLDS("dim n = 1:3:9; a = index n as [1]; b = literal i64[1] {7}; s = concat a, b along 0;"
          "y = reduce mul s along 0",
          "index");
    FOLDS("i = index i0 as [4, 4]; j = index i1 as [4, 4]; y = le j, i", "index index le");
    FOLDS(X "i = literal i64[] {9}; a = literal f32[2] {1, 4}; c = input \"c<1\" bool[];"
            "y = if c {; g = gather a, i; yield g; } else {; g = reduce add a along 0; yield g; }",
          "gather if result");
}

ARENA_TEST(a_branch_gives_only_what_is_read) {
    assert_string_equal(after(arena, pb_drop_results,
                              X
                              "c = input \"c<1\" bool[]; p, q, r = if c {; a = neg x; b = abs x;"
                              "yield a, b, a; } else {; d = exp x; yield x, d, x; }; y = add p, r"),
                        "neg if result add");
}

#define COMPOSES(text, left) assert_string_equal(after(arena, pb_compose_scatters, text), left)
#define PUT_ROW(row)                                                                               \
    "x = input f32[3, 5]; u = input f32[5]; p = view x[1, i0] as [5];" row                         \
    "; j = literal i64[] {1}; y = scatter copy x, q, j"
#define PUT_BACK(part, index)                                                                      \
    "x = input f32[3, 4, 5]; u = input f32[1, 5]; i = input \"i<2\" i64[1]; p = view " part ";"    \
    "q = scatter add p, u, i; j = literal i64[] {" index "}; y = scatter copy x, q, j"

ARENA_TEST(a_change_to_a_part_is_one_scatter) {
    COMPOSES(PUT_BACK("x[2, i0, i1] as [4, 5]", "-1"), "view index index scatter");
    COMPOSES(PUT_ROW("q = add p, u"), "index index scatter");
    COMPOSES(PUT_ROW("q = sub u, p"), "view sub scatter");
    COMPOSES(PUT_ROW("q = view x[1, i0] as [5]"), "");
    COMPOSES(PUT_BACK("x[1, i0, i1] as [4, 5]", "2"), "view scatter scatter");
    COMPOSES(PUT_BACK("x[2, 3 - i0, i1] as [4, 5]", "2"), "view scatter scatter");
}

#define TAPS(count)                                                                                \
    "x = input f32[3, 9]; i = input \"i<9\" i64[" count ", 5]; c = index i1 as [" count ", 3, 5];" \
    "j = view i[i0, i2] as [" count ", 3, 5]; g = gather x, c, j; y = reduce add g along 0"

ARENA_TEST(a_few_gathered_taps_are_unrolled) {
    assert_string_equal(after(arena, pb_unroll_taps, TAPS("2")), "index view gather view view add");
    assert_string_equal(after(arena, pb_unroll_taps, TAPS("17")), "index view gather reduce");
}

ARENA_TEST(only_exact_identities_apply) {
    SIMPLIFIES(WITH("f32", "1") "y = mul c, x; y = div y, c", "");
    SIMPLIFIES(WITH("f32", "-0") "y = add x, c", "");
    SIMPLIFIES(WITH("f32", "0") "y = sub x, c", "");
    SIMPLIFIES(WITH("f32", "0") "y = add x, c; y = mul y, c; y = sub c, y", "add mul sub");
    SIMPLIFIES(WITH("f32", "-inf") "y = max x, c", "");
    SIMPLIFIES(WITH("i32", "0") "y = mul x, c; y = add y, x", "");
    SIMPLIFIES(WITH("i32", "2") "y = div x, c", "div");
    SIMPLIFIES(WITH("bool", "true") "y = or x, c; y = and x, y; y = not y; y = not y", "");
    SIMPLIFIES(WITH("bool", "false") "a = not x; y = select c, a, x", "");
    SIMPLIFIES(X "c = input bool[4, 6]; c = not c; n = neg x; y = select c, n, x", "neg select");
    SIMPLIFIES(X "y = neg x; y = neg y", "");
}

ARENA_TEST(only_lossless_casts_go) {
    SIMPLIFIES(X "y = cast x to f64; y = cast y to f32", "");
    SIMPLIFIES(X "y = cast x to f16; y = cast y to f32", "cast cast");
    SIMPLIFIES("x = input u8[99]; y = cast x to i32; y = cast y to f32", "cast");
    SIMPLIFIES("x = input i8[99]; y = cast x to u16; y = cast y to i32", "cast cast");
    SIMPLIFIES("x = input i16[99]; y = cast x to f32; y = cast y to i8", "cast cast");
    SIMPLIFIES("x = input i32[99]; y = cast x to f32; y = cast y to i32", "cast cast");
    SIMPLIFIES("x = input bool[99]; y = cast x to f32; y = cast y to bool", "");
}

ARENA_TEST(powers_and_quotients_get_cheaper) {
    SIMPLIFIES(WITH("f32", "0.5") "y = pow x, c", "sqrt");
    SIMPLIFIES(WITH("f32", "-0.5") "y = pow x, c", "sqrt div");
    SIMPLIFIES(WITH("f32", "3") "y = pow x, c", "mul mul");
    SIMPLIFIES(WITH("f32", "-1") "y = pow x, c", "div");
    SIMPLIFIES(WITH("f32", "0") "y = pow x, c", "");
    SIMPLIFIES(WITH("f32", "2.5") "y = pow x, c", "pow");
    SIMPLIFIES(WITH("f32", "nan") "y = pow x, c", "pow");
    SIMPLIFIES(WITH("i32", "-2") "y = pow x, c", "pow");
    SIMPLIFIES(WITH("f32", "3") "y = div x, c", "div");
    SIMPLIFIES(WITH("f32", "-0.25") "y = div x, c", "mul");
    SIMPLIFIES(WITH("f32", "3e38") "y = div x, c", "div");
    SIMPLIFIES(WITH("f16", "3") "y = div x, c", "div");
    SIMPLIFIES(WITH("f16", "8") "y = div x, c", "mul");
}

#define DIVIDES(text, left)                                                                        \
    assert_string_equal(after(arena, pb_use_reciprocals, WITH("f32", "3") "q = div x, c;" text),   \
                        left)

ARENA_TEST(a_reciprocal_stands_in_only_before_other_rounding) {
    DIVIDES("y = exp q", "mul exp");
    DIVIDES("y = cast q to f16", "mul cast");
    DIVIDES("y = mul q, q; y = reduce add y along 0", "mul mul reduce");
    DIVIDES("a = view q[i0] as [8]; b = view q[i0 + 1] as [8]; y = add a, b", "mul view view add");
    DIVIDES("a = view q[i0] as [8]; b = view q[i0 + 1] as [8]; y = add a, b; y = add y, a",
            "mul view view add add");
    DIVIDES("y = add q, x", "div add");
    DIVIDES("y = floor q; y = reduce add y along 0", "div floor reduce");
    DIVIDES("y = exp q; y = mul y, q", "div exp mul");
}

ARENA_TEST(indices_stay_indices) {
    SIMPLIFIES("i = index i0 as [300]; c = literal i64[300] {3}; y = mul i, c; y = add y, i",
               "index");
    SIMPLIFIES("i = index i0 as [300]; c = literal i64[300] {300}; y = lt i, c", "");
    SIMPLIFIES("i = index i0 as [40]; r = view i[i1] as [2, 40, 40]; c = view i[i2] as [2, 40, "
               "40]; y = le c, r",
               "index index le view");
    SIMPLIFIES(X "i = literal i32[] {-1}; y = gather x, i", "view");
    SIMPLIFIES(X "i = literal i64[2, 2] {3, 1, 2, 0}; y = gather x, i", "view");
    SIMPLIFIES(X "i = literal i64[3] {0, 1, 3}; y = gather x, i", "gather");
    SIMPLIFIES(X "dim n = 1:3:4; i = index i0 as [n]; i = cast i to i32; y = gather x, i", "view");
    SIMPLIFIES(X "dim n = 1:3:5; i = index i0 as [n]; y = gather x, i", "index gather");
}

ARENA_TEST(movement_and_empty_work_go) {
    SIMPLIFIES(X "e = exp x; c = concat e, x along 0; y = view c[i0 + 4, i1] as [4, 6]", "");
    SIMPLIFIES(X "e = exp x; c = concat e, x along 0; y = view c[i0 + 3, i1] as [4, 6]",
               "exp concat view");
    SIMPLIFIES(X "e = input f32[0, 6]; e = exp e; y = concat e, x along 0", "");
    SIMPLIFIES("x = input f32[4, 1]; y = scan add x along 1; y = reduce max y along 1", "view");
    SIMPLIFIES("x = input f32[4, 0]; y = reduce max x along 1", "");
    SIMPLIFIES("a = input f32[4, 0]; b = input f32[0, 3]; y = contract a, b", "");
    SIMPLIFIES("dim n = 0:0:9; v = input f32[n]; b = view v[0] as [n]; y = exp b", "view exp");
    SIMPLIFIES("v = input f32[6]; b = broadcast v as [4, 6]; e = exp b; y = mul e, b",
               "view exp mul view");
}

#define QK "q = input f32[5, 2, 8]; k = input f32[7, 2, 8]; s = literal f32[5, 2, 8] {0.5};"

ARENA_TEST(sixteen_bit_operands_stay_narrow) {
#define WIDENED(depth)                                                                             \
    "a = input f16[4, " depth "]; b = input f16[" depth ", 3]; w = cast a to f32;"
    CONTRACTS(WIDENED("8") "s = literal f32[4, 8] {0.3}; w = mul w, s; a = cast w to f16;"
                           "y = contract a, b",
              "contract mul narrow");
    CONTRACTS(WIDENED("8") "b = cast b to f32; y = contract w, b", "contract");
    CONTRACTS(WIDENED("300") "b = cast b to f32; y = contract w, b", "cast cast contract");
}

ARENA_TEST(factors_leave_operands) {
    CONTRACTS(QK "q = mul s, q; q = transpose q to 1, 0, 2; k = transpose k to 1, 2, 0;"
                 "t = literal f32[2, 8, 7] {4}; k = div k, t; y = contract q, k batch 1",
              "view view contract mul");
    CONTRACTS(X
              "s = literal f32[4, 6] {3}; x = mul x, s; t = transpose x to 1, 0; y = contract x, t",
              "view contract mul");
    CONTRACTS(QK "q = mul q, s; output q; k = transpose k to 1, 2, 0; y = contract q, k sums 2",
              "mul view contract");
    CONTRACTS(
        X "w = weight f32[6, 3] {2}; s = literal f32[6, 3] {3}; w = mul w, s; y = contract x, w",
        "mul contract");
    CONTRACTS(X "s = literal f32[4, 6] {3}; x = mul x, s; w = input f32[7, 3];"
                "x = view x[i0, i1] as [4, 7] where i1 < 6 else 1; y = contract x, w",
              "mul view contract");
    CONTRACTS("x = input f16[4, 4]; s = literal f16[4, 4] {0.25}; a = mul x, s; y = contract a, x",
              "contract mul narrow");
}

ARENA_TEST(appended_elements_leave_a_contraction) {
#define APPENDED(pieces, depth)                                                                    \
    after(arena, pb_split_contractions,                                                            \
          X "u = input f32[4, 1]; w = input f32[" #depth ", 5];"                                   \
            "c = concat " pieces " along 1; y = contract c, w")
    assert_string_equal(APPENDED("u, x, u", 8),
                        "concat view view contract view view mul add view view mul add");
    assert_string_equal(APPENDED("x, x, u", 13), "concat contract");
}

ARENA_TEST(the_least_root_is_the_root_of_the_least) {
    SIMPLIFIES(X "r = sqrt x; y = reduce min r along 1", "reduce sqrt");
    SIMPLIFIES(X "r = sqrt x; y = reduce max r along 1", "sqrt reduce");
}

ARENA_TEST(contractions_without_reuse_become_sums) {
    CONTRACTS(
        X
        "w = weight f32[4, 3] {2}; v = view x[i0, i1 + i2] as [4, 4, 3]; y = contract v, w batch 1",
        "view view mul reduce");
    CONTRACTS(X "y = contract x, x batch 1", "mul reduce");
    CONTRACTS("b = input i8[50]; y = contract b, b to i32", "cast mul reduce");
    CONTRACTS("a = input f32[4, 1]; b = input f32[1, 3]; y = contract a, b", "view view mul view");
    CONTRACTS(X "v = input f32[6]; y = contract x, v", "contract");
    CONTRACTS("m = input f32[2, 4, 6]; v = input f32[2, 6]; y = contract m, v batch 1", "contract");
}

#define PROJECTIONS                                                                                \
    "dim n = 1:3:9; x = input f32[n, 2]; a = weight f32[2, 2] {1, 2, 3, 4}; p = contract x, a;"    \
    "bias = weight f32[2] {5, 6}; bias = broadcast bias as [n, 2]; y = add bias, p;"               \
    "b = weight f32[2, 3] {6, 5, 4, 3, 2, 1}; q = contract x, b;"

/* The format of the right operand after the pass, and the nodes that are left. */
static void assert_finds(pb_arena *arena, const char *weights, const char *format,
                         const char *left) {
    const char *text =
        pb_format(arena,
                  X "u = weight u8[6, 2] {1, 200, 37, 90, 255, 8, 7, 128, 66, 15, 16, 99};"
                    "i = weight i8[6, 2] {1, -56, 37, 90, -1, 8, 7, -128, 66, 15, 16, 99};"
                    "s = weight f32[6, 2] {0.5}; z = literal f32[6, 2] {3}; %s; y = contract x, w",
                  weights);
    assert_string_equal(after(arena, pb_find_formats, text), left);

    pb_graph *graph = pb_find_formats(
        pb_fold_constants(graph_from_text(arena, pb_format(arena, "%s; output y", text))));
    pb_quantized found;
    bool is_found =
        pb_as_quantized(graph, pb_node_at(graph, output_of(graph, 0))->inputs[1], &found);
    assert_string_equal(is_found ? found.format->name : "none", format);
}

ARENA_TEST(spelled_out_formats_are_found) {
#define SCALED "w = cast c to f32; w = sub w, z; w = mul s, w"
    assert_finds(arena, "w = cast i to f32; w = add w, z; w = mul w, s", "i8",
                 "dequantize contract");
    assert_finds(arena, "m = literal u8[6, 2] {15}; c = and u, m;" SCALED, "u4",
                 "dequantize dequantize contract");
    assert_finds(
        arena,
        "m = literal i8[6, 2] {15}; h = literal i8[6, 2] {8}; c = and i, m; c = sub c, h;" SCALED,
        "i4", "dequantize dequantize contract");
    assert_finds(arena, "m = literal u8[6, 2] {14}; c = and u, m;" SCALED, "u8",
                 "and dequantize contract");
    assert_finds(arena, "w = cast u to f32; w = sub w, s; w = mul w, s", "none",
                 "cast sub mul contract");
    assert_finds(arena, "w = cast u to f32; w = mul w, s; w = sub w, z", "none",
                 "cast mul sub contract");
    assert_finds(arena, "w = dequantize u, z, s from u4", "u4", "dequantize contract");
}

ARENA_TEST(padded_codes_change_sign_with_their_padding) {
    const char *left = after(arena, pb_make_contractions_integer,
                             "a = input u8[4, 8]; b = input u8[6, 4];"
                             "b = view b[i0 - 1, i1] as [8, 4] where i0 >= 1, i0 < 7 else 0;"
                             "a = cast a to i16; b = cast b to i16; y = contract a, b to i32");
    assert_non_null(strstr(left, "xor"));
}

ARENA_TEST(projections_of_one_value_merge) {
    MERGES(PROJECTIONS "output q", "concat contract concat view add view view");
    MERGES(PROJECTIONS "q = transpose q to 1, 0; q = tanh q; output q",
           "contract view add contract view tanh");
    MERGES(PROJECTIONS "output p; output q", "contract view add contract");
    MERGES(X "w = input f32[6, 2]; v = weight f32[6, 2] {1}; p = contract x, w; output p; y = "
             "contract x, v",
           "contract contract");
}

ARENA_TEST(rewriting_keeps_entries_blocks_and_effects) {
    pb_graph *graph = graph_from_text(
        arena,
        "dim n = 1:3:9; counter t = 0:1:9; unused = variable i8[1]; v = variable f32[2] {1, 2};"
        "entry a; x = input f32[n]; spare = input f32[]; check n > 1 else \"short\"; dead = exp x;"
        "trips = index n as []; yes = literal bool[] {true};"
        "_, y = loop trips counting t with go = yes, h = v {; h = add h, v; yield go, h; }; assign "
        "v = y;"
        "entry b; output y");
    pb_arena other = {.outer = arena};
    pb_index_pool pool = pb_index_pool_clone(&other, graph->indices);
    pb_graph *copy = pb_rewrite_graph(&other, &pool, graph, NULL, NULL);
    pb_graph_verify(copy);
    assert_string_equal(outline(copy), "check index parameter parameter add loop result");
    assert_int_equal(copy->variables.count, 2);
    assert_int_equal(copy->entries.items[0].inputs.count, 2);
    assert_same_results(graph, copy, 0);
    pb_arena_release(&other);
}

/* The shape of the graph's one contraction, once it is trimmed. */
static const char *trimmed_product(pb_arena *arena, const char *text) {
    pb_graph *graph =
        graph_from_text(arena, pb_format(arena,
                                         "dim n = 2:9:50; x = input f32[n, 6]; w = input f32[6, 8];"
                                         "p = contract x, w; e = exp p; s = reduce add e along 1;"
                                         "b = view s[i0] as [n, 8]; q = div e, b; %s; output y",
                                         text));
    pb_graph *result = pb_trim(graph);
    pb_graph_verify(result);
    assert_same_results(graph, result, 0);
    pb_value value = 1;
    while (pb_node_at(result, value)->kind != PB_NODE_CONTRACT) {
        value++;
    }
    return pb_value_format(result, value);
}

#define TRIMS(text, shape) assert_string_equal(trimmed_product(arena, text), shape)

static pb_graph *unroll_pairs(const pb_graph *graph) {
    return pb_simplify(pb_unroll_pairs(graph));
}

ARENA_TEST(reductions_of_pairs_unroll) {
    assert_string_equal(after(arena, unroll_pairs,
                              "a = input f32[5, 1]; b = input f32[5, 1]; z = concat a, b along 1;"
                              "s = mul z, z; y = reduce add s along 1"),
                        "view mul view mul add");
    assert_string_equal(after(arena, unroll_pairs, "z = input f32[5, 2]; y = reduce max z along 1"),
                        "reduce");
}

ARENA_TEST(pairs_interleave_unless_they_are_an_epilogue) {
    assert_string_equal(after(arena, pb_interleave_pairs,
                              "a = input f32[5, 1]; b = neg a; y = concat a, b along 1"),
                        "neg index eq view view select");
    assert_string_equal(after(arena, pb_interleave_pairs,
                              "x = input f32[5, 1, 3]; a = reduce add x along 2; b = neg a;"
                              "y = concat a, b along 1"),
                        "reduce neg concat");
}

ARENA_TEST(only_what_is_read_is_computed) {
    TRIMS("y = view q[0, i0] as [8]", "f32[1, 8]");
    TRIMS("y = view q[n - 1, i0 + 2] as [3]", "f32[1, 8]");
    TRIMS("y = view e[i0, i1 + 5] as [n, 2]", "f32[n, 2]");
    TRIMS("y = view e[i0, i1 + 1] as [n, 7]", "f32[n, 8]");
    TRIMS("y = view e[1, i0 - 2] as [4] where i0 >= 2 else 7", "f32[1, 2]");
    TRIMS("a = view q[0, i0] as [8]; c = view e[1, i0] as [8]; y = add a, c", "f32[2, 8]");
    TRIMS("a = view q[0, i0] as [8]; c = view e[n - 1, i0] as [8]; y = add a, c", "f32[n, 8]");
    TRIMS("y = view q[0, i0] as [8]; output s", "f32[n, 8]");
    TRIMS("r = scan add q along 0; y = view r[0, i0] as [8]", "f32[n, 8]");
}

/* The window of the graph's one sort, and what it gives. */
static const char *trimmed_sort(pb_arena *arena, const char *text) {
    pb_graph *graph = graph_from_text(
        arena,
        pb_format(arena,
                  "dim n = 0:9:50; x = input f32[6, n]; z = input f32[6, n];"
                  "order = sort x along 1; rows = index i0 as [6, n];"
                  "keys = gather x, rows, order; other = gather z, rows, order; %s; output y",
                  text));
    pb_graph *result = pb_trim(pb_take_sorted_keys(graph));
    pb_graph_verify(result);
    assert_same_results(graph, result, 0);
    pb_value value = 1;
    while (pb_node_at(result, value)->kind != PB_NODE_SORT) {
        value++;
    }
    return pb_format(arena, "%s from %s", pb_value_format(result, value),
                     pb_index_format(result->indices, pb_node_at(result, value)->expression));
}

#define SELECTS(text, window) assert_string_equal(trimmed_sort(arena, text), window)

ARENA_TEST(a_slice_of_a_sort_is_a_window) {
    SELECTS("y = neg keys", "f32[6, n] from 0");
    SELECTS("y = view keys[i0, i1] as [6, min(n, 3)]", "f32[6, min(n, 3)] from 0");
    SELECTS("y = view order[2, i0 + n / 2] as [n / 4]", "i64[1, n/4] from n/2");
    SELECTS("y = view other[i1, i0] as [min(n, 2), 6]", "i64[6, min(n, 2)] from 0");
}

ARENA_TEST(random_graphs_keep_their_results) {
    pb_graph *(*const passes[])(const pb_graph *) = {
        pb_take_sorted_keys,      pb_fold_constants,    pb_simplify, pb_compose_scatters, pb_trim,
        pb_simplify_contractions, pb_merge_contractions};
    for (int32_t seed = 0; seed < sample_size(100, 3000); seed++) {
        pb_arena scratch = {.outer = arena};
        pb_graph *graph = empty_graph(&scratch);
        build_random_graph(graph, (uint64_t)seed, 8);
        pb_graph *result = graph;
        for (int32_t i = 0; i < PB_COUNT(passes); i++) {
            result = passes[i](result);
            pb_graph_verify(result);
        }
        assert_same_results(graph, result, ROUNDING);
        pb_arena_release(&scratch);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_constants_fold),
        cmocka_unit_test(a_branch_gives_only_what_is_read),
        cmocka_unit_test(a_change_to_a_part_is_one_scatter),
        cmocka_unit_test(a_few_gathered_taps_are_unrolled),
        cmocka_unit_test(only_exact_identities_apply),
        cmocka_unit_test(only_lossless_casts_go),
        cmocka_unit_test(powers_and_quotients_get_cheaper),
        cmocka_unit_test(a_reciprocal_stands_in_only_before_other_rounding),
        cmocka_unit_test(indices_stay_indices),
        cmocka_unit_test(movement_and_empty_work_go),
        cmocka_unit_test(sixteen_bit_operands_stay_narrow),
        cmocka_unit_test(factors_leave_operands),
        cmocka_unit_test(appended_elements_leave_a_contraction),
        cmocka_unit_test(the_least_root_is_the_root_of_the_least),
        cmocka_unit_test(contractions_without_reuse_become_sums),
        cmocka_unit_test(spelled_out_formats_are_found),
        cmocka_unit_test(padded_codes_change_sign_with_their_padding),
        cmocka_unit_test(projections_of_one_value_merge),
        cmocka_unit_test(reductions_of_pairs_unroll),
        cmocka_unit_test(pairs_interleave_unless_they_are_an_epilogue),
        cmocka_unit_test(only_what_is_read_is_computed),
        cmocka_unit_test(rewriting_keeps_entries_blocks_and_effects),
        cmocka_unit_test(a_slice_of_a_sort_is_a_window),
        cmocka_unit_test(random_graphs_keep_their_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
