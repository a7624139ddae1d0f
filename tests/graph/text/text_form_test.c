#include "graph/text/text_form.h"

#include <cjson/cJSON.h>

#include "support/graph_text.h"
#include "support/random.h"
#include "support/random_graph.h"
#include "support/test.h"

static pb_graph *parse(pb_arena *arena, const char *text) {
    pb_bytes contents = {text, strlen(text)};
    assert_true(pb_is_text_form(contents));
    pb_graph *graph = empty_graph(arena);
    pb_graph_parse(graph, "model.txt", contents);
    return graph;
}

/* One of everything, as the printer writes it. */
static const char everything[] =
    "pb graph 1\n"
    "dim n = 1:4:9\n"
    "dim \"i0\" = 0:2:5\n"
    "size k = 0:2:9 <= n\n"
    "counter t = 0:2:9\n"
    "dim n_4 = like n\n"
    "dim n_5 = broadcast n, n_4\n"
    "total = variable f16[2] {0.0999756, -0}\n"
    "\n"
    "entry \"first \\\"one\\\"\"\n"
    "v1 = input \"a\\\\b\\x0a#\xc3\xa9\" f32[n, \"i0\"]\n"
    "v2 = input \"v1\" f32[n]\n"
    "output = input bool[]\n"
    "origin \"layer %s\"\n"
    "v3 = literal f32[6] {nan, -nan, bits(0x7f800123), -inf, 1.4013e-45, 16777216}\n"
    "layer.0.w = weight u64[2] {0, 18446744073709551615}\n"
    "v4 = index -n + 2*((i0 + 1)/2) + min(i0, 3) as [n]\n"
    "v5 = view v3[i0%6] as [n] where i0 - 1 >= 0 else -inf\n"
    "v6 = concat v2, v5 along 0\n"
    "v7 = gather v6, v4\n"
    "v8 = scatter max v6, v7, v4\n"
    "v9 = scan mul v8 along 0\n"
    "v10 = sort v9 along 0 descending\n"
    "v11 = contract v2, v1 batch 0 sums 1 to f64 rounding\n"
    "v12 = literal i64[] {2}\n"
    "check n - 2 >= 0 else \"too short\"\n"
    "read k from v12\n"
    "v13, v14 = loop v12 counting t with v15 = output, v16 = total {\n"
    "    v17 = if v15 {\n"
    "        v18 = add v16, total\n"
    "        yield v18\n"
    "    } else {\n"
    "        yield v16\n"
    "    }\n"
    "    yield v15, v17\n"
    "}\n"
    "v19 = bitcast layer.0.w to f64\n"
    "output \"\" = v10\n"
    "output b = v11\n"
    "output c = v19\n"
    "assign total = v14\n"
    "\n"
    "entry second\n"
    "v20 = input \"4-bit\" i8[6]\n"
    "edges = input f32[4, 4]\n"
    "v21 = reduce xor layer.0.w along 0\n"
    "v22 = dequantize v20, v3, v3 from i4\n"
    "v23 = sort v20 along 0 keys window [1, 4]\n"
    "v24 = cast v23 to i64\n"
    "v25 = cast v23 to f32\n"
    "v26 = suppress edges, v24, v25\n"
    "v27 = cast v23 to u64\n"
    "v28 = descend edges, v27, v25 trees 2\n"
    "output kept = v26\n"
    "output leaves = v28\n"
    "output y = v21\n"
    "output z = v22\n";

ARENA_TEST(text_survives_a_round_trip) {
    assert_string_equal(text_of(parse(arena, everything)), everything);
}

ARENA_TEST(random_graphs_survive_a_round_trip) {
    for (int32_t seed = 0; seed < sample_size(60, 2000); seed++) {
        pb_arena scratch = {.outer = arena};
        pb_graph *graph = empty_graph(&scratch);
        build_random_graph(graph, (uint64_t)seed, 8);
        pb_graph *copy = parse(&scratch, text_of(graph));
        assert_string_equal(text_of(copy), text_of(graph));
        assert_same_results(graph, copy, 0);
        pb_arena_release(&scratch);
    }
}

ARENA_TEST(files_may_be_saved_in_any_ordinary_way) {
    pb_graph *graph = parse(arena, "\xef\xbb\xbf# A model.\r\n\r\npb graph 1\r\n"
                                   "\tx = literal i8[2,\r\n 2] { 1, 2, # first row\r\n 3, 4, }\r\n"
                                   "output x # no newline");
    assert_non_null(strstr(text_of(graph), "i8[2, 2] {1, 2, 3, 4}"));
    assert_false(pb_is_text_form((pb_bytes){"pb grap", 7}));
    assert_false(pb_is_text_form((pb_bytes){NULL, 0}));
}

static void parse_a_later_version(pb_arena *arena) {
    parse(arena, "\npb graph 2\n");
}

static void mistakes_give_their_line(void **state) {
    (void)state;
    assert_fails(run_in_arena(parse_a_later_version), PB_UNSUPPORTED,
                 "model.txt:2: the text form is version 2");
    assert_fails(text_failure("x = input f32[2];; y = exp z"), PB_CORRUPT,
                 "test:4: 'z' is not defined");
    assert_fails(text_failure("x = input f33[2]"), PB_CORRUPT,
                 "a type such as f32, but found 'f33[2]'");
    assert_fails(text_failure("x = input f32[n]"), PB_CORRUPT, "'n' is not declared");
    assert_fails(text_failure("x = input f32[2] 7"), PB_CORRUPT, "the end of the line");
    assert_fails(text_failure("x = input f32[5]; y = sort x along 0 window [2, 4]"), PB_INVALID,
                 "ends beyond its axis");
    assert_fails(text_failure("x = input f32[5]; y = suppress x, x, x"), PB_INVALID,
                 "boxes [..., n, 4]");
    assert_fails(text_failure("x = input f32[5]; y = descend x, x, x trees 1"), PB_INVALID,
                 "u64 links");
    assert_fails(text_failure("x = input f32[-2]"), PB_INVALID, "negative extent");
    assert_fails(text_failure("x = relu x"), PB_CORRUPT, "a primitive");
    assert_fails(text_failure("x = literal i8[3] {1,;2}"), PB_CORRUPT,
                 "test:3: the shape needs 3 elements, not 2");
    assert_fails(text_failure("x = literal u8[] {256}"), PB_CORRUPT, "from 0 to 255");
    assert_fails(text_failure("x = literal u8[2] bytes \"ff\""), PB_CORRUPT,
                 "4 hexadecimal digits");
    assert_fails(text_failure("x = input \"x f32[]"), PB_CORRUPT, "a closing quote");
    assert_fails(text_failure("x = index i1 as [4]"), PB_CORRUPT, "no coordinate i1");
    assert_fails(text_failure("x = index i0/(i0 - 2) as [4]"), PB_INVALID, "may be negative");
    assert_fails(text_failure("x = input f32[4]; y = view x[i0 + 1] as [4]"), PB_INVALID,
                 "leave the shape [4]");
#define CODES "c = input u8[2]; s = input f32[2]; n = input i16[2];"
    assert_fails(text_failure(CODES "y = dequantize c, s, s from u99"), PB_CORRUPT,
                 "a number format");
    assert_fails(text_failure(CODES "y = dequantize c, s, s from f16"), PB_INVALID, "fit a byte");
    assert_fails(text_failure(CODES "y = dequantize c, s, s from i4"), PB_INVALID, "must be i8");
    assert_fails(text_failure(CODES "y = dequantize c, n, s from u4"), PB_INVALID, "of one type");
    assert_fails(text_failure(CODES "c = cast c to i8; y = dequantize c, n, n from e4m3"),
                 PB_INVALID, "must be floats");
    assert_fails(text_failure("dim n = 5:2:9"), PB_CORRUPT, "from 5 to");
}

typedef struct cut_text {
    pb_arena arena;
    size_t size;
} cut_text;

static void parse_cut_text(void *data) {
    cut_text *cut = data;
    pb_graph_parse(empty_graph(&cut->arena), "cut", (pb_bytes){everything, cut->size});
}

static void a_cut_file_is_a_shorter_graph_or_an_error(void **state) {
    (void)state;
    for (cut_text cut = {0}; cut.size < sizeof everything; cut.size++) {
        pb_error *error = pb_try(&cut.arena, parse_cut_text, &cut);
        assert_true(!error || strncmp(pb_error_message(error), "cut:", 4) == 0);
        pb_error_free(error);
        pb_arena_release(&cut.arena);
    }
}

static const char *describe(const pb_graph *graph, const char *format) {
    char *text;
    assert_ok(pb_graph_describe(graph, format, &text));
    return pb_adopt(graph->arena, text);
}

ARENA_TEST(graphs_are_described) {
    pb_graph *graph =
        graph_from_text(arena, "dim n = 1:4:9; x = input f32[n, 2]; w = weight f32[2, 3] {1};"
                               "origin \"a\\\"b\"; y = contract x, w; output y");
    assert_string_equal(describe(graph, "text"), text_of(graph));
    assert_string_equal(
        describe(graph, "json"),
        "{\"dimensions\":[{\"name\":\"n\",\"minimum\":1,\"typical\":4,\"maximum\":9}],"
        "\"entries\":[{\"name\":\"main\",\"inputs\":[{\"name\":\"x\",\"type\":\"f32\",\"shape\":["
        "\"n\",2]}],"
        "\"outputs\":[{\"name\":\"y\",\"type\":\"f32\",\"shape\":[\"n\",3]}]}],\"variables\":[],"
        "\"weight_bytes\":24,\"nodes\":3,\"node_counts\":{\"input\":1,\"weight\":1,\"contract\":1}"
        "}");
    assert_non_null(strstr(describe(graph, "dot"),
                           "v3 [label=\"contract f32[n, 3]\\na\\\"b\"];\n    v1 -> v3;"));
    cJSON *json = cJSON_Parse(describe(parse(arena, everything), "json"));
    assert_int_equal(cJSON_GetArraySize(cJSON_GetObjectItem(json, "entries")), 2);
    cJSON_Delete(json);
    char *text;
    assert_fails(pb_graph_describe(graph, "xml", &text), PB_INVALID, "text, json or dot");
    assert_null(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_survives_a_round_trip),
        cmocka_unit_test(random_graphs_survive_a_round_trip),
        cmocka_unit_test(files_may_be_saved_in_any_ordinary_way),
        cmocka_unit_test(mistakes_give_their_line),
        cmocka_unit_test(a_cut_file_is_a_shorter_graph_or_an_error),
        cmocka_unit_test(graphs_are_described),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
