"""Runs each fragment of C in the manual, between a setting for it and a check of what it did."""

import re

import numpy as np
import onnx
import pytest
import safetensors.numpy

FRAME = """
#include <assert.h>
#include <pb.h>
#include <stdio.h>
#include <stdlib.h>
#include "detector.h"

#define INPUT(name, type, ...) pb_value name = pb_input(g, #name, type, SHAPE(__VA_ARGS__))
#define SHAPE(...) (pb_dim[]){__VA_ARGS__}, sizeof (pb_dim[]){__VA_ARGS__} / sizeof(pb_dim)
float weights[7840], initial[7840], pixels[10], scores[10], boxes[10], bias[10] = {7};
int64_t batch = 1, length = 10;
pb_graph *g, *graph;
pb_options *options;
pb_program *program;
pb_context *context;
pb_error *error;
FUNCTIONS
int main(void) {
    g = graph = pb_graph_create();
    options = pb_options_create();
    STATEMENTS
}
"""
COMPILES = "assert(!pb_compile(g, NULL, &program));"
OPENS = (
    'assert(!pb_load("model.pbart", NULL, &program) && !pb_context_create(program, 0, &context));'
)
RUNS = "assert(!pb_run(context, 0, &(pb_bytes){pixels, 40}, 1, &(pb_buffer){scores, 40}, 1));"

# For each page, what goes before and after each of its fragments.
SETTINGS = {
    "embedding": [("", "assert(!error && boxes[9] == 1);")],
    "graphs": [
        ("", "assert(!error);"),
        (
            "INPUT(x, PB_F32, 2, 3, 4);",
            'pb_output(g, "y", pb_reshape(g, flat, pb_shape(g, x, NULL), NULL));'
            'pb_output(g, "half", half);' + COMPILES,
        ),
        ("", COMPILES),
        (
            'pb_value x = pb_input(g, "x", PB_F32, NULL, 0);',
            'pb_output(g, "y", state[1]);' + COMPILES,
        ),
    ],
    "ops": [
        (
            "INPUT(a, PB_F32, 3, 3); INPUT(b, PB_F32, 3, 3);"
            "INPUT(x, PB_F32, 1, 2, 6, 6); INPUT(w, PB_F32, 4, 2, 3, 3);",
            'pb_output(g, "y", y); pb_output(g, "best", best[1]);' + COMPILES,
        )
    ],
    "options": [
        (
            'INPUT(x, PB_F32, 2); pb_output(g, "y", pb_neg(g, x));',
            "assert(!error || pb_error_code(error) == PB_UNAVAILABLE); /* NVRTC may be absent */",
        )
    ],
    "running": [
        ("", "assert(scores[9] == 1);"),
        (OPENS, "assert(!error);"),
        (
            'INPUT(x, PB_F32, 10); pb_output(g, "y", pb_non_zero(g, x));'
            + COMPILES
            + "assert(!pb_context_create(program, 0, &context)); pb_bytes text = {bias, 40};",
            "assert(!error && *(int64_t *)samples.data == 0);",
        ),
        (
            'pb_options_set(options, "threads", "2");',
            "pb_options_set_parallel(options, run_on_openmp, NULL);"
            + OPENS.replace("program, 0,", "program, options,")
            + RUNS,
        ),
    ],
    "streams": [(OPENS, "assert(!error && scores[9] == 1);")],
    "training": [("INPUT(images, PB_F32, 4, 784); INPUT(labels, PB_I64, 4);", COMPILES)],
    "weights": [
        (
            "",
            "assert(!error && !pb_context_create(program, NULL, &context));"
            + RUNS
            + "assert(scores[0] == 7);",
        )
    ],
}


def fragments(page):
    """Those that are statements, and not a table's row."""
    return re.findall(r"```c\n([^{].*?)```", page.read_text(), re.S)


@pytest.fixture(scope="module")
def folder(pb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        add (float[batch, 10] input_ids) => (float[batch, 10] y) { y = Add(input_ids, bias) }""")
    model.graph.node[0].input[1] = "head.bias"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(10, "f4"), "head.bias"))
    onnx.save(model, folder / "model.onnx")
    safetensors.numpy.save_file({"head.bias": np.zeros(10, "f4")}, folder / "tuned.safetensors")
    words = ["compile", "model.onnx", "--dim", "batch=1:1:4"]
    pb(*words, "-o", "model.pbart", "--weights", "replaceable", cwd=folder)
    pb(*words, "-o", "libdetector.a", "--emit", "lib", cwd=folder)
    return folder


def test_every_fragment_has_a_setting(root):
    counts = {page.stem: len(fragments(page)) for page in root.glob("docs/*.md")}
    del counts["architecture"], counts["extending"]  # test_architecture.py checks their C
    assert {page: len(each) for page, each in SETTINGS.items()} == {
        page: count for page, count in counts.items() if count
    }


@pytest.mark.parametrize(
    ("page", "number"), [(page, i) for page, each in SETTINGS.items() for i in range(len(each))]
)
def test_a_fragment_runs(root, build, execute, folder, page, number):
    fragment = fragments(root / f"docs/{page}.md")[number]
    functions, statements = re.fullmatch(r"(static .*?\n}\n)?(.*)", fragment, re.S).groups("")
    before, after = SETTINGS[page][number]
    source = FRAME.replace("FUNCTIONS", functions)
    (folder / "main.c").write_text(
        source.replace("STATEMENTS", f"{before} {{{statements}{after}}}")
    )
    libraries = ["libdetector.a", build / "libpb.a", "-lcjson", "-lz", "-lm", "-ldl", "-pthread"]
    execute(
        "cc", "-Wall", "-Werror", "-fopenmp", f"-I{root}/include", "main.c", *libraries, cwd=folder
    )
    assert execute("./a.out", cwd=folder).stderr == ""
