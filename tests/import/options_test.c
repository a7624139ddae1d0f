/* What the import options make of a model's inputs and outputs. */
#include "support/interpreted.h"
#include "support/onnx_writer.h"

/* y = a + b */
static pb_bytes sum_of(const char *a_dims, const char *b_dims) {
    return onnx_model(13,
                      JOIN(onnx_input("a", ONNX_FLOAT, a_dims), onnx_input("b", ONNX_FLOAT, b_dims),
                           NODE("Add", "a b", "y"), onnx_output("y")));
}

/* Such as "a: f32[2], b: f32[2] -> y: f32[2]". */
static const char *signature(const pb_graph *graph) {
    assert_ok(error_of(graph));
    const pb_graph_entry_point *entry = &graph->entries.items[graph->entries.count - 1];
    pb_text text = {.arena = graph->arena};
    PB_EACH (input, entry->inputs) {
        pb_print(&text, "%s: %s ", pb_node_at(graph, *input)->name, pb_value_format(graph, *input));
    }
    pb_print(&text, "->");
    PB_EACH (output, entry->outputs) {
        pb_print(&text, " %s: %s", output->name, pb_value_format(graph, output->value));
    }
    return pb_text_string(&text);
}

static const char *ranges(const pb_graph *graph) {
    assert_ok(error_of(graph));
    pb_text text = {.arena = graph->arena};
    PB_EACH (symbol, graph->indices->symbols) {
        pb_print(&text, "%s%s=%d:%d:", text.size ? " " : "", symbol->name, (int)symbol->minimum,
                 (int)symbol->typical);
        if (symbol->maximum != PB_UNBOUNDED) {
            pb_print(&text, "%d", (int)symbol->maximum);
        }
    }
    return pb_text_string(&text);
}

static const char *default_ranges(int32_t type, const char *dims) {
    return ranges(
        import_model(onnx_model(13, JOIN(onnx_input("x", type, dims), onnx_output("x"))), ""));
}

ONNX_TEST(dimensions_have_only_typical_sizes_by_default) {
    assert_string_equal(default_ranges(ONNX_INT64, "batch_size sequence_length"),
                        "batch_size=0:1: sequence_length=0:128:");
    assert_string_equal(default_ranges(ONNX_FLOAT, "N 3 ? -1"), "N=0:1: x.2=0:224: x.3=0:224:");
    assert_string_equal(default_ranges(ONNX_FLOAT, "seq Batch 8"), "seq=0:128: Batch=0:1:");
    assert_string_equal(default_ranges(ONNX_FLOAT, "1 2 past_length 8"), "past_length=0:128:");
    assert_string_equal(default_ranges(ONNX_FLOAT, "1 t"), "t=0:16000:");
}

ONNX_TEST(dim_sets_a_size_or_a_range) {
    pb_graph *graph = import_model(sum_of("n m", "n m"), "dim n=9; dim n=3; dim m=2:4:8");
    assert_string_equal(signature(graph), "a: f32[3, m] b: f32[3, m] -> y: f32[3, m]");
    assert_string_equal(ranges(graph), "m=2:4:8");
    assert_string_equal(ranges(import_model(sum_of("n", "1"), "dim n=1:500:")), "n=1:500:");
}

ONNX_TEST(shape_fixes_the_dimensions_that_it_covers) {
    assert_string_equal(signature(import_model(sum_of("n m", "m"), "shape b=5")),
                        "a: f32[n, 5] b: f32[5] -> y: f32[n, 5]");
    assert_string_equal(signature(import_model(sum_of(NULL, NULL), "shape a=2x3; shape b=")),
                        "a: f32[2, 3] b: f32[] -> y: f32[2, 3]");
    assert_fails(error_of(import_model(sum_of(NULL, "1"), "")), PB_INVALID,
                 "'a' has no declared shape");
}

ONNX_TEST(names_split_at_the_last_equals_sign) {
    pb_bytes model = onnx_model(13, JOIN(onnx_input("a=b", ONNX_FLOAT, "n"), onnx_output("a=b")));
    assert_string_equal(signature(import_model(model, "shape a=b=4")),
                        "a=b: f32[4] -> a=b: f32[4]");
}

ONNX_TEST(wrong_options_say_what_is_wrong) {
    static const char *const cases[][2] = {
        {"dim batch_sise=1", "no dimension 'batch_sise'; did you mean 'batch_size'?"},
        {"shape nothing=1", "no input 'nothing'; it has 'a', 'b'"},
        {"layout nothing=0", "no input or output 'nothing'"},
        {"state a=nothing", "no output 'nothing'"},
        {"state c*=y*", "no input 'c*'"},
        {"state c*=y", "one * on each side"},
        {"state *=next.*", "no output 'next.a'"},
        {"shape a", "NAME=VALUE"},
        {"shape a=2,3", "like 1x3x224x224"},
        {"shape a=2x-3", "like 1x3x224x224"},
        {"shape a=2x4", "declares the shape [batch_size, 3]"},
        {"shape a=2", "declares the shape [batch_size, 3]"},
        {"shape a=2x3; dim batch_size=4", "contradicts dim batch_size=4"},
        {"dim batch_size=4:2:8", "MIN:TYPICAL:MAX"},
        {"dim batch_size=1:2", "MIN:TYPICAL:MAX"},
        {"layout a=0,0", "each of the tensor's 2 axes once"},
        {"layout y=nhwc", "each of the tensor's 2 axes once"},
        {"state a=y", "set the dimension 'batch_size' to one size"},
        {"state b=y", "the input is f32[3], but the output is f32[batch_size, 3]"},
        {"shapes a=2x3", "shape"},
    };
    for (int32_t i = 0; i < PB_COUNT(cases); i++) {
        assert_fails(error_of(import_model(sum_of("batch_size 3", "3"), cases[i][0])), PB_INVALID,
                     cases[i][1]);
    }
}

ONNX_TEST(layout_permutes_at_the_boundary) {
    pb_bytes model = onnx_model(
        13, JOIN(onnx_input("x", ONNX_FLOAT, "1 2 1 3"), NODE("Neg", "x", "y"), onnx_output("y")));
    pb_graph *graph = import_model(model, "layout x=nhwc");
    assert_string_equal(signature(graph), "x: f32[1, 1, 3, 2] -> y: f32[1, 2, 1, 3]");
    pb_array x = array_of(PB_F32, "1 1 3 2", RAW(float, 1, 2, 3, 4, 5, 6));
    assert_array(interpret_entry(arena, graph, &x, NULL), "f32[1, 2, 1, 3] -1 -3 -5 -2 -4 -6");
    graph = import_model(model, "layout x=NHWC; layout y=0,2,3,1");
    assert_array(interpret_entry(arena, graph, &x, NULL), "f32[1, 1, 3, 2] -1 -2 -3 -4 -5 -6");
}

static pb_graph *import_with_constant(const char *name, pb_type type) {
    write_file("model.onnx", sum_of("n", "n"));
    pb_options *options = pb_options_create();
    pb_options_set_constant(options, name, type, (int64_t[]){2}, 1, (float[]){10, 20}, 8);
    pb_graph *graph = new_graph();
    pb_import(graph, "model.onnx", options);
    pb_options_free(options);
    return graph;
}

ONNX_TEST(a_constant_replaces_an_input) {
    pb_graph *graph = import_with_constant("b", PB_F32);
    assert_string_equal(signature(graph), "a: f32[2] -> y: f32[2]");
    pb_array a = array_of(PB_F32, "2", RAW(float, 1, 2));
    assert_array(interpret_entry(arena, graph, &a, NULL), "f32[2] 11 22");
    assert_fails(error_of(import_with_constant("b", PB_I32)), PB_INVALID, "it is i32");
    assert_fails(error_of(import_with_constant("weights", PB_F32)), PB_INVALID,
                 "no input 'weights'");
}

ONNX_TEST(state_is_kept_between_runs) {
    pb_bytes model =
        onnx_model(13, JOIN(onnx_input("x", ONNX_FLOAT, "2"), onnx_input("sum", ONNX_FLOAT, "2"),
                            NODE("Add", "x sum", "next"), NODE("Neg", "next", "y"),
                            onnx_output("next"), onnx_output("y")));
    pb_graph *graph = import_model(model, "state sum=next");
    assert_string_equal(signature(graph), "x: f32[2] -> y: f32[2]");
    pb_array x = array_of(PB_F32, "2", RAW(float, 1, 2));
    const void *variables[1] = {NULL};
    assert_array(interpret_entry(arena, graph, &x, variables), "f32[2] -1 -2");
    assert_array(interpret_entry(arena, graph, &x, variables), "f32[2] -2 -4");
}

static void run_once(void *data) {
    void **arguments = data;
    interpret_entry(arguments[0], arguments[1], arguments[2], arguments[3]);
}

ONNX_TEST(state_grows_like_a_key_value_cache) {
    pb_bytes model = onnx_model(
        13, JOIN(onnx_input("x", ONNX_FLOAT, "2 n"), onnx_input("cache", ONNX_FLOAT, "2 past"),
                 onnx_node("Concat", "cache x", "present", onnx_integer_attribute("axis", 1)),
                 NODE("Identity", "present", "y"), onnx_output("y"), onnx_output("present")));
    pb_graph *graph = import_model(model, "state cache=present; dim past=0:2:4");
    assert_ok(error_of(graph));
    pb_array two = array_of(PB_F32, "2 2", RAW(float, 1, 2, 3, 4));
    pb_array one = array_of(PB_F32, "2 1", RAW(float, 5, 6));
    const void *variables[2] = {NULL};
    assert_array(interpret_entry(arena, graph, &two, variables), "f32[2, 2] 1 2 3 4");
    assert_array(interpret_entry(arena, graph, &one, variables), "f32[2, 3] 1 2 5 3 4 6");
    assert_fails(pb_try(arena, run_once, (void *[]){arena, graph, &two, variables}), PB_INVALID,
                 "the state is full");
}

ONNX_TEST(entry_points_share_dimensions_weights_and_state) {
    pb_bytes weight = onnx_tensor("w", ONNX_FLOAT, "2", onnx_raw(RAW(float, 1, 2)));
    pb_bytes model =
        onnx_model(13, JOIN(onnx_input("x", ONNX_FLOAT, "n 2"), onnx_input("s", ONNX_FLOAT, "2"),
                            onnx_initializer(weight), NODE("Add", "s w", "t"),
                            NODE("Add", "x t", "y"), onnx_output("y"), onnx_output("t")));
    pb_graph *graph = import_model(model, "state s=t");
    pb_graph_entry(graph, "again");
    pb_import(graph, "model.onnx", options_from("state s=t"));
    assert_string_equal(ranges(graph), "n=0:1:");
    assert_int_equal(graph->variables.count, 1);
    int32_t weights = 0;
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        weights += pb_node_at(graph, value)->kind == PB_NODE_WEIGHT;
    }
    assert_int_equal(weights, 1);
}

static pb_graph *call_with(const char *settings, pb_dim columns, size_t input_count) {
    write_file("model.onnx", sum_of("n 2", "2"));
    pb_graph *graph = new_graph();
    pb_value x = pb_input(graph, "x", PB_F32, (pb_dim[]){1, columns}, 2);
    pb_value inputs[] = {x, pb_literal(graph, PB_F32, (pb_dim[]){2}, 1, (float[]){10, 20}, 8)};
    pb_value results[] = {x};
    pb_import_call(graph, "model.onnx", options_from(settings), inputs, input_count, results, 1);
    assert_true(pb_graph_error(graph) ? results[0] == PB_NONE : results[0] != x);
    pb_output(graph, "z", results[0]);
    return graph;
}

ONNX_TEST(a_model_applies_to_the_callers_values) {
    pb_graph *graph = call_with("", 2, 2);
    assert_string_equal(signature(graph), "x: f32[1, 2] -> z: f32[1, 2]");
    pb_array x = array_of(PB_F32, "1 2", RAW(float, 1, 2));
    assert_array(interpret_entry(arena, graph, &x, NULL), "f32[1, 2] 11 22");
    assert_fails(error_of(call_with("", 3, 2)), PB_INVALID,
                 "'a' is declared as f32[n, 2], but is given f32[1, 3]");
    assert_fails(error_of(call_with("", 2, 1)), PB_INVALID, "the model has 2 inputs");
    assert_fails(error_of(call_with("dim n=1", 2, 2)), PB_INVALID, "takes shapes from its inputs");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dimensions_have_only_typical_sizes_by_default),
        cmocka_unit_test(dim_sets_a_size_or_a_range),
        cmocka_unit_test(shape_fixes_the_dimensions_that_it_covers),
        cmocka_unit_test(names_split_at_the_last_equals_sign),
        cmocka_unit_test(wrong_options_say_what_is_wrong),
        cmocka_unit_test(layout_permutes_at_the_boundary),
        cmocka_unit_test(a_constant_replaces_an_input),
        cmocka_unit_test(state_is_kept_between_runs),
        cmocka_unit_test(state_grows_like_a_key_value_cache),
        cmocka_unit_test(entry_points_share_dimensions_weights_and_state),
        cmocka_unit_test(a_model_applies_to_the_callers_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
