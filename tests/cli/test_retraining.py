"""A retrained model's weights, bound to the first model's artifact, give the retrained model's
result or are refused by name."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

X = np.float32([[1, 2]])


@pytest.fixture
def retrained(pb, save_model):
    """Compiles the model for two sets of values, and gives the flags that run the first on the
    weights of the second."""

    def retrained(text, old, new, *flags):
        np.save("x.npy", X)
        for name, values in ("old", old), ("new", new):
            model = save_model("g (float[1, 2] x) => (float[] y)" + text % values, f"{name}.onnx")
            saving = "--weights", "replaceable", "--save-weights", name
            pb("compile", model, "-o", f"{name}.pbart", *saving, *flags)
        return "run", "old.pbart", "--input", "x=x.npy", "--output-dir", "."

    return retrained


AFFINE = "<float[2, 1] w = {%s}, float[1] b = {%s}> { y = Gemm(x, w, b) }"


@pytest.mark.parametrize("old", [("1, 1", 0.5), ("0, 0", 0), ("1, 1", 1)])
def test_weights_of_one_element_or_one_value(pb, retrained, old):
    run = retrained(AFFINE, old, ("2, 3", -20))
    pb("compile", "new.onnx", "-o", "stored.pbart", "--save-weights", "stored")
    assert Path("stored").read_bytes() == Path("new").read_bytes()
    pb(*run, "--weights", "new")
    assert np.load("0.npy").tolist() == [[-12]]


BRANCHES = """{
    sum = ReduceSum<keepdims = 0>(x)
    c = Cast<to = 9>(sum)
    a = If(c) <then_branch = t () => (float[] u) <float[2] k = {%s}> { u = Mul(x, k) },
               else_branch = e () => (float[] v) <float[2] k = {%s}> { v = Add(x, k) }>
    y = If(c) <then_branch = t () => (float[] u) <float[2] k = {%s}> { u = Mul(a, k) },
               else_branch = e () => (float[] v) { v = Neg(a) }>
}"""
CODES = """<int8[2, 2] w = {3, 5, 7, 9}, float[2] s = {1, 1}, int8[2] k = {%s}> {
    real = DequantizeLinear<axis = 0>(w, s, k)
    y = MatMul(x, real)
}"""
MANY_CODES = f"""<int8[2, 65] w = {{{"3, " * 129}5}}, float[65] s = {{{"1, " * 64}2}},
                  int8[65] k = {{%s}}> {{
    real = DequantizeLinear<axis = 1>(w, s, k)
    y = MatMul(x, real)
}}"""

BUILT_IN = {
    "a scalar": ("<float k = {%s}> { y = Mul(x, k) }", 1, 2),
    "a Constant": ("{ k = Constant<value = float[2] {%s}>() y = Add(x, k) }", "1, 2", "1, 3"),
    "a list": ("{ k = Constant<value_floats = [%s]>() y = Add(x, k) }", "1.0, 2.0", "1.0, 3.0"),
    "indices": ("<int64[2] k = {%s}> { y = Gather<axis = 1>(x, k) }", "0, 1", "1, 0"),
    "an exponent that is a factor too": (
        "<float[1] k = {%s}> { p = Pow(x, k) y = Mul(p, k) }",
        2,
        3,
    ),
    "zero points": (CODES, "0, 0", "0, 1"),
    "zero points that were all the same": (MANY_CODES, "0, " * 64 + "0", "0, " * 64 + "1"),
    "merged weights": (BRANCHES, ("1, 2", "1, 2", "3, 4"), ("1, 2", "3, 4", "3, 4")),
}


@pytest.mark.parametrize("kind", BUILT_IN)
def test_a_changed_value_that_is_built_in(pb, retrained, kind):
    run = retrained(*BUILT_IN[kind])
    pb(*run, "--weights", "old")
    for flags in [], ["--ignore-extra-weights"]:
        assert "the new weights change 'k" in pb(*run, "--weights", "new", *flags, status=1).stderr


def test_a_weight_that_only_the_new_model_has_built_in(pb, retrained):
    run = retrained(MANY_CODES, "0, " * 64 + "1", "0, " * 64 + "0")
    assert "lack 'k'" in pb(*run, "--weights", "new", "--ignore-extra-weights", status=1).stderr


def test_a_checkpoint_with_a_scalar(pb, retrained):
    run = retrained("<float k = {%s}> { y = Mul(x, k) }", 2, 2)
    for name, value in ("same", 2), ("other", 3):
        safetensors.numpy.save_file({"k": np.array(value, np.float32)}, name)
    pb(*run, "--weights", "same")
    assert "'k'" in pb(*run, "--weights", "other", "--ignore-extra-weights", status=1).stderr


@pytest.mark.parametrize("form", ["float %s = {2}", "float[2] %s = {2, 3}"])
def test_tensors_that_the_exporter_merged(pb, retrained, form):
    text = "<%s> { t = Mul(x, a) y = Add(t, %s) }"
    run = retrained(text, (f"{form % 'a'}, {form % 'b'}", "b"), (form % "a", "a"))
    assert "has no 'b'" in pb(*run, "--weights", "new", status=1).stderr
    reverse = "run", "new.pbart", *run[2:], "--weights", "old"
    assert "no weight named 'b'" in pb(*reverse, status=1).stderr


def test_ranges_from_other_samples(pb, retrained):
    text = """<float[2, 2] v = {%s}, float[2, 2] w = {1, 2, 3, 4}> {
        t = MatMul(x, v) r = Relu(t) y = MatMul(r, w)
    }"""
    run = retrained(text, "1, 2, 3, 4", "9, 2, 3, 4", "--quantize", "int8", "--sample", "x=x.npy")
    pb(*run, "--weights", "old")
    assert "change 'w/range" in pb(*run, "--weights", "new", status=1).stderr


def test_an_index_of_shards(pb, retrained):
    run = retrained(AFFINE, ("1, 1", 0.5), ("2, 3", -20))
    Path("shards").mkdir()
    shards = {"w": "model-1.safetensors", "b": "model-2.safetensors"}
    for name, array in safetensors.numpy.load_file("new").items():
        safetensors.numpy.save_file({name: array}, f"shards/{shards[name]}", {"format": "pt"})
    index = Path("shards/model.safetensors.index.json")
    index.write_text(json.dumps({"metadata": {"total_size": 12}, "weight_map": shards}, indent=2))
    pb(*run, "--weights", index)
    assert np.load("0.npy").tolist() == [[-12]]
    over_a_shard = "--weights", index, "--trace", f"shards/{shards['w']}"
    assert "a file of weights" in pb("bench", run[1], *over_a_shard, status=1).stderr

    for contents, cause in (
        ({"weight_map": {"w": "absent"}}, "'shards/absent': No such file"),
        ({"weight_map": {"w": "../new"}}, "outside its folder"),
        ({"weight_map": {"w": index.name}}, "it is JSON"),
        ({"hidden_size": 2}, "no index of shards"),
    ):
        index.write_text(json.dumps(contents))
        assert cause in pb(*run, "--weights", index, status=1).stderr
