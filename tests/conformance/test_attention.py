"""Attention is one launch however it is spelled, and agrees with the interpreter.

Each runs on the CPU, on an emulated Hopper and on one other GPU in turn; with PB_TEST_ALL=1, on
all. PB_TEST_TARGET=cuda or hip adds this machine's GPU.
"""

import json
import os
import re

import numpy as np
import onnx
import pytest

# Hopper's own skeleton takes 16 bits, and sm_75 and gfx1030 multiply f32 without matrix units.
GPUS = [("sm_90", "float16"), ("gfx942", "float"), ("sm_80", "float"), ("gfx1100", "float16")]
GPUS += [("sm_75", "float"), ("sm_90", "float"), ("gfx1030", "float"), ("sm_80", "float16")]
PRESENT = {os.environ.get("PB_TEST_TARGET")} & {"cuda", "hip"}
TYPES = {"float16": np.float16, "float": np.float32, "bool": np.bool_, "int64": np.int64}

QUERIES, KEYS, DEPTH = 70, 200, 32
SHAPES = {
    "q": (2, QUERIES, DEPTH),
    "few": (2, 3, DEPTH),
    "k": (2, KEYS, DEPTH),
    "v": (2, KEYS, DEPTH),
    "sink": (2, 1, 1),
    "column": (2, QUERIES, 1),
    "bias": (QUERIES, KEYS),
    "mask": (QUERIES, KEYS),
    "pages": (150,),
    "is_real": (2, 1, KEYS),
}
NUMBERS = {"zero": 0, "one": 1, "two": 2, "five": 5, "scale": 0.3, "hidden": -np.inf}
NUMBERS["lowest"] = -65504
SIZES = {"last": [-1], "start": [0], "second": [1], "end": [KEYS], "beyond": [KEYS + 1]}

PRODUCT = "kt = Transpose<perm=[0,2,1]>(k); r = MatMul(q, kt);"
SCORES = PRODUCT + "s = Mul(r, scale);"
MASKED = PRODUCT + "u = Mul(r, scale); s = Where(mask, u, hidden);"
POWERS = "m = ReduceMax(s, last); d = Sub(s, m); e = Exp(d);"
SOFTMAX = "p = Softmax(s); y = MatMul(p, v)"
LATE = "o = MatMul(e, v); t = ReduceSum(e, last); y = Div(o, t)"
ATTEND = "kt = Transpose<perm=[0,2,1]>(gk); r = MatMul(few, kt); p = Softmax(r); y = MatMul(p, gv)"

FUSED = {
    "late division": SCORES + POWERS + LATE,
    "sink column": MASKED + "c = Concat<axis=2>(s, column); m = ReduceMax(c, last); d = Sub(c, m);"
    "w = Softmax(d); p = Slice(w, start, end, last); y = MatMul(p, v)",
    "sink column first": SCORES + "c = Concat<axis=2>(column, s); w = Softmax(c);"
    "p = Slice(w, second, beyond, last); y = MatMul(p, v)",
    "sink logit": MASKED + "g = ReduceMax(s, last); m = Max(g, sink); d = Sub(s, m); e = Exp(d);"
    "t = ReduceSum(e, last); a = Sub(sink, m); b = Exp(a); c = Add(t, b); p = Div(e, c);"
    "y = MatMul(p, v)",
    "sink logit and a late division": SCORES + POWERS + "t = ReduceSum(e, last);"
    "a = Sub(sink, m); b = Exp(a); c = Add(t, b); o = MatMul(e, v); y = Div(o, c)",
    "late reciprocal": SCORES + POWERS + "t = ReduceSum(e, last); i = Reciprocal(t);"
    "o = MatMul(e, v); y = Mul(o, i)",
    "early reciprocal": SCORES + POWERS + "t = ReduceSum(e, last); i = Div(one, t); p = Mul(i, e);"
    "y = MatMul(p, v)",
    "no maximum": SCORES + "e = Exp(s);" + LATE,
    "log of the sum as an output": SCORES + "z = ReduceLogSumExp(s, last); d = Sub(s, z);"
    "p = Exp(d); y = MatMul(p, v)",
    "log of the sum afterwards": SCORES + SOFTMAX + "; z = ReduceLogSumExp<keepdims=0>(s, last)",
    "soft cap": SCORES + "a = Div(s, five); b = Tanh(a); c = Mul(b, five); p = Softmax(c);"
    "y = MatMul(p, v)",
    "added mask": SCORES + "a = Add(s, bias); p = Softmax(a); y = MatMul(p, v)",
    "mask before the scale": PRODUCT + "u = Where(mask, r, hidden); s = Mul(u, scale);"
    "w = Softmax(s); n = IsNaN(w); p = Where(n, zero, w); y = MatMul(p, v)",
    "NaN and infinities replaced": MASKED + "w = Softmax(s); n = Equal(w, w);"
    "a = Where(n, w, zero); i = Equal(w, hidden); p = Where(i, five, a); y = MatMul(p, v)",
    "widened operands": "a = Cast<to=1>(q); b = Cast<to=1>(k); kt = Transpose<perm=[0,2,1]>(b);"
    "s = MatMul(a, kt); w = Softmax(s); p = CastLike(w, v); y = MatMul(p, v)",
    "mask repeated on the weights": MASKED + "w = Softmax(s); p = Where(mask, w, zero);"
    "y = MatMul(p, v)",
    "mask of the lowest number, repeated": SCORES + "c = Where(mask, lowest, s); w = Softmax(c);"
    "p = Where(mask, zero, w); y = MatMul(p, v)",
    "scaled operands": "a = Mul(q, scale); b = Div(k, two); kt = Transpose<perm=[0,2,1]>(b);"
    "s = MatMul(a, kt);" + SOFTMAX,
    "scale after the maximum": PRODUCT + "m = ReduceMax(r, last); d = Sub(r, m);"
    "s = Mul(d, scale); e = Pow(two, s);" + LATE,
    "scaled maximum": SCORES + "g = ReduceMax(r, last); m = Mul(g, scale); d = Sub(s, m);"
    "e = Exp(d);" + LATE,
    "weights scaled by head": SCORES + "w = Softmax(s); p = Mul(w, sink); y = MatMul(p, v)",
    "values first": "qt = Transpose<perm=[0,2,1]>(q); vt = Transpose<perm=[0,2,1]>(v);"
    "s = MatMul(k, qt); p = Softmax<axis=1>(s); o = MatMul(vt, p); y = Transpose<perm=[0,2,1]>(o)",
    "padded keys": SCORES + "c = Where(is_real, s, hidden); p = Softmax(c); y = MatMul(p, v)",
    "padded keys of a few queries": "kt = Transpose<perm=[0,2,1]>(k); r = MatMul(few, kt);"
    "n = Not(is_real); b = Where(n, hidden, zero); s = Add(r, b);" + SOFTMAX,
    "gathered keys": "gk = Gather<axis=1>(k, pages); gv = Gather<axis=1>(v, pages);" + ATTEND,
}

# Each is a step away from attention, and would be wrong as one kernel.
UNFUSED = {
    "two rates": SCORES + POWERS + "a = Add(d, d); b = Exp(a); t = ReduceSum(b, last);"
    "o = MatMul(e, v); y = Div(o, t)",
    "a falling exponent": SCORES + "m = ReduceMax(s, last); d = Sub(m, s); a = Mul(d, scale);"
    "e = Exp(a);" + LATE,
    "a sum over the queries": SCORES + POWERS + "t = ReduceSum(e, second); y = MatMul(e, v);"
    "z = Neg(t)",
    "values that need the sum": SCORES + POWERS + "t = ReduceSum(e, last);"
    "a = ReduceMax(t, second); b = Div(v, a); y = MatMul(e, b)",
    "NaN replaced before the sum": MASKED + POWERS + "n = IsNaN(e); f = Where(n, zero, e);"
    "t = ReduceSum(f, last); a = Add(t, one); p = Div(f, a); y = MatMul(p, v)",
    "the opposite mask": MASKED + "w = Softmax(s); a = Where(mask, zero, w); n = IsNaN(a);"
    "p = Where(n, zero, a); y = MatMul(p, v)",
    "weights masked afterwards": SCORES + "w = Softmax(s); p = Where(mask, w, zero);"
    "y = MatMul(p, v)",
}


def make_inputs(kind):
    random = np.random.default_rng(0)
    inputs = {name: random.standard_normal(x).astype(TYPES[kind]) for name, x in SHAPES.items()}
    inputs["mask"] = random.random(SHAPES["mask"]) < 0.6
    inputs["mask"][5], inputs["mask"][6, :150], inputs["mask"][7] = False, False, True
    inputs["pages"] = random.integers(KEYS, size=SHAPES["pages"])
    inputs["is_real"] = np.arange(KEYS) < np.reshape([49, KEYS - 1], (2, 1, 1))
    return inputs


@pytest.fixture
def launches(pb, place, tmp_path):
    """Checks statements of ONNX's text against the interpreter, and counts their launches."""

    def launches(text, architecture, kind, *flags):
        device, environment = place(architecture)
        words = set(re.findall(r"\w+", text))
        inputs = {name: x for name, x in make_inputs(kind).items() if name in words}
        graph = onnx.parser.parse_graph(f"g () => () {{ {text.replace(';', ' ')} }}")
        files = []
        for name, x in inputs.items():
            np.save(tmp_path / f"{name}.npy", x)
            files += ["--input", f"{name}={tmp_path / name}.npy"]
            element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, element, x.shape))
        constants = {name: np.array(x, TYPES[kind]) for name, x in NUMBERS.items()}
        for name, x in (constants | {name: np.array(x) for name, x in SIZES.items()}).items():
            graph.initializer.append(onnx.numpy_helper.from_array(x, name))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(words & {"y", "z"}))

        model, artifact = tmp_path / "m.onnx", tmp_path / "m.pbart"
        opsets = [onnx.helper.make_opsetid("", 20)]
        onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), model)
        target = ["--target", device, *flags]
        pb("check", model, *target, "--device", device, *files, env=environment)
        pb("compile", model, "-o", artifact, *target, env=environment)
        return json.loads(pb("inspect", artifact, "--json").stdout)["targets"][0]["launches"]

    return launches


def trials():
    for number, name in enumerate(FUSED):
        gpus = GPUS if os.environ.get("PB_TEST_ALL") else {GPUS[0], GPUS[number % len(GPUS)]}
        present = [(device, kind) for device in PRESENT for kind in ("float16", "float")]
        yield from ((name, *chosen) for chosen in [("cpu", "float"), *sorted(gpus), *present])


@pytest.mark.parametrize(("name", "architecture", "kind"), list(trials()))
def test_a_spelling_is_one_launch(launches, name, architecture, kind):
    assert launches(FUSED[name], architecture, kind) == 1


@pytest.mark.parametrize("name", UNFUSED)
def test_other_algebra_is_not_taken_for_attention(launches, name):
    assert launches(UNFUSED[name], "cpu", "float") > 2


@pytest.mark.parametrize("architecture", ["sm_80", "sm_75", "gfx942", *PRESENT])
def test_float32_keeps_its_digits_and_its_infinities(pb, place, tmp_path, architecture):
    """Values of one sign, over many keys, would show a bias in the sums."""
    device, environment = place(architecture)
    random = np.random.default_rng(0)
    q, k = (random.standard_normal((1, count, 32), np.float32) for count in (20, 3000))
    v = 1 + random.random((1, 3000, 32), np.float32)
    v[0, 7, 0], v[0, 9, 1], v[0, 0, 2] = np.inf, -np.inf, np.finfo(np.float32).max
    model, artifact = tmp_path / "m.onnx", tmp_path / "m.pbart"
    text = """<ir_version: 10, opset_import: ["": 23]>
        g (float[1, 20, 32] q, float[1, 3000, 32] k, float[1, 3000, 32] v) => (float[1, 20, 32] y)
        { y = Attention<q_num_heads=1, kv_num_heads=1>(q, k, v) }"""
    onnx.save(onnx.parser.parse_model(text), model)
    files = []
    for name, x in {"q": q, "k": k, "v": v}.items():
        np.save(tmp_path / f"{name}.npy", x)
        files += ["--input", f"{name}={tmp_path / name}.npy"]
    pb("compile", model, "-o", artifact, "--target", device, env=environment)
    pb("run", artifact, "--device", device, *files, "--output-dir", tmp_path / "y", env=environment)

    powers = np.exp(q[0].astype(np.float64) @ k[0].T / np.sqrt(32))
    with np.errstate(invalid="ignore"):
        expected = powers / powers.sum(1, keepdims=True) @ v[0]
    np.testing.assert_allclose(np.load(tmp_path / "y/0.npy")[0], expected, rtol=2e-6)
    assert json.loads(pb("inspect", artifact, "--json").stdout)["targets"][0]["launches"] == 1


def test_tf32_leaves_attention_fused(launches):
    assert launches(SCORES + SOFTMAX, "sm_80", "float", "--precision", "tf32") == 1
