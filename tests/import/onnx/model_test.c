/* The structure of models: what becomes of nodes and initializers, and files that are wrong. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "platform/file.h"
#include "serialize/format.h"
#include "support/interpreted.h"
#include "support/onnx_writer.h"

/* A model from x, an f32[2], to y. */
static pb_bytes model_with(int64_t opset, pb_bytes nodes) {
    return onnx_model(opset, JOIN(onnx_input("x", ONNX_FLOAT, "2"), nodes, onnx_output("y")));
}

#define assert_refused(model, code, words)                                                         \
    assert_fails(error_of(import_model(model, "")), code, words)

static const pb_node *output_node(const pb_graph *graph, int32_t position) {
    assert_ok(error_of(graph));
    return pb_node_at(graph, graph->entries.items[0].outputs.items[position].value);
}

ONNX_TEST(initializers_are_weights_unless_they_are_structure) {
    pb_graph *graph = import_model(
        onnx_model(
            13,
            JOIN(onnx_input("w", ONNX_FLOAT, "2"),
                 onnx_initializer(onnx_tensor("w", ONNX_FLOAT, "2", onnx_raw(RAW(float, 1, 2)))),
                 onnx_initializer(onnx_tensor("scale", ONNX_FLOAT, "", onnx_raw(RAW(float, 1)))),
                 onnx_initializer(onnx_tensor("bias", ONNX_FLOAT, "1", onnx_raw(RAW(float, 1)))),
                 onnx_initializer(
                     onnx_tensor("axes", ONNX_INT64, "2", onnx_raw(RAW(int64_t, 0, 1)))),
                 onnx_initializer(onnx_tensor("unused", ONNX_STRING, "0", NOTHING)),
                 onnx_output("w"), onnx_output("scale"), onnx_output("axes"), onnx_output("bias"))),
        "");
    assert_int_equal(output_node(graph, 0)->kind, PB_NODE_WEIGHT);
    assert_string_equal(output_node(graph, 0)->name, "w");
    assert_int_equal(output_node(graph, 1)->kind, PB_NODE_LITERAL);
    assert_int_equal(output_node(graph, 2)->kind, PB_NODE_LITERAL);
    assert_int_equal(output_node(graph, 3)->kind, PB_NODE_WEIGHT);
    assert_int_equal(graph->folded.count, 2);
    assert_int_equal(graph->entries.items[0].inputs.count, 0);
}

ONNX_TEST(nodes_keep_their_origin) {
    pb_bytes named = onnx_node("Neg", "x", "y", proto_string(3, "/layer.0/Neg"));
    assert_string_equal(output_node(import_model(model_with(13, named), ""), 0)->origin,
                        "/layer.0/Neg");
    assert_string_equal(
        output_node(import_model(model_with(13, NODE("Neg", "x", "y")), ""), 0)->origin, "Neg(y)");
    assert_refused(
        model_with(13, onnx_node("Softmax", "x", "y", onnx_integer_attribute("axis", 5))),
        PB_INVALID, "model.onnx: Softmax(y): ");
}

ONNX_TEST(nodes_may_be_out_of_order_or_unused) {
    pb_graph *graph =
        import_model(model_with(13, JOIN(NODE("Add", "a x", "y"), NODE("Unheard", "y", "unused"),
                                         NODE("Abs", "x", "a"))),
                     "");
    assert_ok(error_of(graph));
    pb_array x = array_of(PB_F32, "2", RAW(float, -1, 2));
    assert_array(interpret_entry(arena, graph, &x, NULL), "f32[2] 0 4");
}

ONNX_TEST(a_long_chain_needs_no_deep_stack) {
    pb_text nodes = {.arena = arena};
    for (int32_t i = 50000; i > 0; i--) {
        pb_bytes node =
            NODE("Neg", i > 1 ? pb_format(arena, "v%d", i - 1) : "x", pb_format(arena, "v%d", i));
        pb_append(&nodes, node.data, node.size);
    }
    pb_bytes chain = JOIN(NODE("Neg", "v50000", "y"), {nodes.data, nodes.size});
    assert_ok(error_of(import_model(model_with(13, chain), "")));
}

ONNX_TEST(wrong_graphs) {
    assert_refused(model_with(13, JOIN(NODE("Neg", "a", "y"), NODE("Neg", "y", "a"))), PB_INVALID,
                   "depends on its own output");
    assert_refused(model_with(13, JOIN(NODE("Neg", "x", "y"), NODE("Abs", "x", "y"))), PB_INVALID,
                   "'y' is defined twice");
    assert_refused(model_with(13, NODE("Neg", "z", "y")), PB_INVALID, "'z' is not an input");
    assert_refused(model_with(13, NODE("If", "x", "y")), PB_INVALID, "'then_branch'");
    assert_refused(model_with(99, NODE("Neg", "x", "y")), PB_UNSUPPORTED, "opset 99");
    assert_refused(model_with(6, NODE("PRelu", "x x", "y")), PB_UNSUPPORTED, "version_converter");
    assert_refused(model_with(13, NODE("SequenceConstruct", "x", "y")), PB_UNSUPPORTED,
                   "the output 'y' is a sequence");
}

ONNX_TEST(all_unsupported_ops_are_listed_at_once) {
    pb_bytes branch = JOIN(NODE("StringConcat", "b b", "c"), onnx_output("c"));
    pb_bytes nodes = JOIN(NODE("Foo", "x", "a"), NODE("Foo", "a", "a2"),
                          onnx_node("CastMap", "a2", "b", onnx_domain("ai.onnx.ml")),
                          onnx_node("If", "b", "y", onnx_graph_attribute("then_branch", branch)));
    assert_refused(
        model_with(20, nodes), PB_UNSUPPORTED,
        "model.onnx: unsupported ops: Foo (at 'Foo(a)' and 1 more), ai.onnx.ml.CastMap (at "
        "'CastMap(b)'), StringConcat (at 'StringConcat(c)'); pb has only the ops of ONNX-ML that "
        "take and give numbers; pb has no strings");
}

ONNX_TEST(inputs_are_numeric_tensors) {
    pb_bytes map =
        proto_bytes(11, JOIN(proto_string(1, "y"), proto_bytes(2, proto_bytes(5, NOTHING))));
    assert_refused(model_with(13, map), PB_UNSUPPORTED, "the input 'y' is a map");
    assert_refused(model_with(13, onnx_input("y", ONNX_STRING, "1")), PB_UNSUPPORTED,
                   "the input 'y' has the type string");
}

/* The local function `name`, from x to y, whose body calls `callee` twice. */
static pb_bytes function_calling(const char *name, const char *callee) {
    pb_bytes first = JOIN(proto_string(1, "x"), proto_string(2, "t"), proto_string(4, callee));
    pb_bytes second = JOIN(proto_string(1, "t"), proto_string(2, "y"), proto_string(4, callee));
    return proto_bytes(25, JOIN(proto_string(1, name), proto_string(4, "x"), proto_string(5, "y"),
                                proto_bytes(7, first), proto_bytes(7, second)));
}

ONNX_TEST(nesting_and_expansion_are_limited) {
    pb_bytes nodes = NODE("Neg", "x", "y");
    for (int32_t depth = 0; depth < 100; depth++) {
        nodes = onnx_node("If", "x", "y",
                          onnx_graph_attribute("then_branch", JOIN(nodes, onnx_output("y"))));
    }
    assert_refused(model_with(13, nodes), PB_LIMIT, "nested more than 64 deep");
    assert_refused(JOIN(model_with(13, NODE("F", "x", "y")), function_calling("F", "F")), PB_LIMIT,
                   "nested more than 64 deep");

    pb_bytes doubling =
        JOIN(model_with(13, NODE("F40", "x", "y")), function_calling("F0", "Identity"));
    for (int32_t level = 1; level <= 40; level++) {
        doubling = JOIN(doubling, function_calling(pb_format(arena, "F%d", level),
                                                   pb_format(arena, "F%d", level - 1)));
    }
    assert_refused(doubling, PB_LIMIT, "with its functions and loops expanded");
}

ONNX_TEST(files_that_are_no_models) {
    assert_refused(NOTHING, PB_CORRUPT, "model.onnx: the file is empty");
    assert_refused(RAW(char, 'P', 'K', 3, 4, 0), PB_CORRUPT, "PyTorch checkpoint");
    assert_refused(((pb_bytes){PB_MAGIC, sizeof PB_MAGIC}), PB_CORRUPT, "a compiled artifact");
    assert_refused(onnx_tensor("x", ONNX_FLOAT, "0", NOTHING), PB_CORRUPT, "ONNX");
    pb_graph *graph = new_graph();
    pb_import(graph, "missing.onnx", NULL);
    assert_fails(error_of(graph), PB_IO, "missing.onnx");
    graph = new_graph();
    pb_import(graph, NULL, NULL);
    assert_fails(error_of(graph), PB_INVALID, "path");
}

ONNX_TEST(the_text_form_is_a_model_too) {
    char *text;
    assert_ok(
        pb_graph_describe(import_model(model_with(13, NODE("Neg", "x", "y")), ""), "text", &text));
    pb_bytes contents = {pb_adopt(arena, text), strlen(text)};
    pb_graph *graph = import_as("model.txt", contents, "");
    assert_ok(error_of(graph));
    pb_array x = array_of(PB_F32, "2", RAW(float, -1, 2));
    assert_array(interpret_entry(arena, graph, &x, NULL), "f32[2] 1 -2");
    assert_fails(error_of(import_as("model.txt", contents, "shape x=2")), PB_INVALID,
                 "takes no options");
}

ONNX_TEST(text_cannot_pass_for_onnx) {
    static const char source[] = "pb graph 1\nx = input f32[2]\noutput x\n";
    pb_bytes text = {source, strlen(source)};
    assert_fails(error_of(import_as("model.onnx", text, "")), PB_INVALID, "can hold native code");
    assert_fails(error_of(import_as("MODEL.ONNX", text, "")), PB_INVALID, "can hold native code");
    assert_fails(error_of(import_as("m.onnx.1", text, "")), PB_INVALID, "can hold native code");
    assert_ok(error_of(import_as("model.onnx.txt", text, "")));
    assert_ok(error_of(import_as("upload", text, "")));
    assert_fails(error_of(import_as("upload", text, "model_format onnx")), PB_INVALID,
                 "can hold native code");
    assert_ok(error_of(import_as("model.onnx", text, "model_format text; map on")));

    pb_bytes onnx = model_with(13, NODE("Neg", "x", "y"));
    assert_ok(error_of(import_as("upload", onnx, "model_format onnx")));
    assert_fails(error_of(import_model(onnx, "model_format text")), PB_CORRUPT, "not in pb's text");
    assert_fails(error_of(import_model(onnx, "model_format json")), PB_INVALID, "'onnx' or 'text'");
}

/* ---- Damaged files ---- */

static pb_code import_once(pb_bytes contents, const char *description) {
    write_file("model.onnx", contents);
    pb_graph *graph = pb_graph_create();
    pb_import(graph, "model.onnx", NULL);
    pb_code code = pb_error_code(pb_graph_error(graph));
    if (code == PB_INTERNAL) {
        fail_msg("%s: %s", description, pb_error_message(pb_graph_error(graph)));
    }
    pb_graph_free(graph);
    return code;
}

static pb_bytes model_with_a_loop(void) {
    pb_bytes body =
        JOIN(onnx_input("i", ONNX_INT64, ""), onnx_input("go", ONNX_BOOL, ""),
             onnx_input("sum", ONNX_FLOAT, "2"), NODE("SplitToSequence", "sum", "parts"),
             NODE("SequenceAt", "parts i", "part"), NODE("Add", "part x", "next"),
             onnx_output("go"), onnx_output("next"), onnx_output("part"));
    return model_with(
        13, JOIN(onnx_initializer(onnx_tensor("n", ONNX_INT64, "", proto_integer(7, 2))),
                 onnx_node("Loop", "n  x", "last y", onnx_graph_attribute("body", body))));
}

ONNX_TEST(every_cut_of_a_file_is_an_error) {
    pb_bytes model = model_with_a_loop();
    assert_int_equal(import_once(model, "the whole"), PB_OK);
    for (size_t size = 0; size < model.size; size++) {
        assert_int_equal(import_once((pb_bytes){model.data, size}, "a cut"), PB_CORRUPT);
    }
}

/* An altered file may still be a model. It must never be a crash, a leak or an internal error. */
static void alter(pb_arena *arena, pb_bytes model, const char *name) {
    const char *all = getenv("PB_TEST_ALL");
    int32_t rounds = all && strcmp(all, "1") == 0 ? 5000 : 150;
    uint8_t *altered = PB_NEW(arena, uint8_t, model.size);
    int32_t refused = 0;
    for (int32_t round = 0; round < rounds; round++) {
        uint64_t random = pb_hash(&round, sizeof round);
        size_t position = (random >> 16) % model.size;
        memcpy(altered, model.data, model.size);
        altered[position] = round % 2 ? (uint8_t)random : altered[position] ^ 1 << random % 8;
        const char *description =
            pb_format(arena, "%s with %d at %zu", name, altered[position], position);
        refused += import_once((pb_bytes){altered, model.size}, description) != PB_OK;
    }
    assert_true(refused > 0);
}

ONNX_TEST(altered_files_are_survived) {
    alter(arena, model_with_a_loop(), "the loop");
    DIR *cases = opendir(PB_SOURCE_DIR "/tests/onnx/cases");
    assert_non_null(cases);
    for (const struct dirent *entry = readdir(cases); entry; entry = readdir(cases)) {
        if (!strchr(entry->d_name, '.')) {
            const char *path =
                pb_format(arena, PB_SOURCE_DIR "/tests/onnx/cases/%s/model.onnx", entry->d_name);
            alter(arena, pb_file_map(arena, path, NULL), entry->d_name);
        }
    }
    closedir(cases);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(initializers_are_weights_unless_they_are_structure),
        cmocka_unit_test(nodes_keep_their_origin),
        cmocka_unit_test(nodes_may_be_out_of_order_or_unused),
        cmocka_unit_test(a_long_chain_needs_no_deep_stack),
        cmocka_unit_test(wrong_graphs),
        cmocka_unit_test(all_unsupported_ops_are_listed_at_once),
        cmocka_unit_test(inputs_are_numeric_tensors),
        cmocka_unit_test(nesting_and_expansion_are_limited),
        cmocka_unit_test(files_that_are_no_models),
        cmocka_unit_test(the_text_form_is_a_model_too),
        cmocka_unit_test(text_cannot_pass_for_onnx),
        cmocka_unit_test(every_cut_of_a_file_is_an_error),
        cmocka_unit_test(altered_files_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
