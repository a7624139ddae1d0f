"""Where a model could get a wrong answer without a word: data that ONNX Runtime rejects, corners of
ops, ranks that depend on a size, and attributes and inputs that pb does not honour."""

import numpy as np
import pytest

import folders
from engines import Engine, Refusal


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) / 8


def agree(engine, peer, **given):
    folders.assert_same(engine.run(given), peer.run(None, given), 1e-5, 1e-6)


RNN = """(float[3, 2, 1] x, int32[2] i) => (float[?, ?, ?] y)
    <float[1, 1, 1] w = {0.5}, float[1, 2, 1] h = {1, 2}>
    { all, y = RNN<hidden_size = 1>(x, w, w, "", i, h) }"""

# A model of x and i, the shape of x, an i that is right, and one that is not.
REJECTED = {
    "Div": (
        "(float[2] x, int64[2] i) => (int64[2] y) { w = Cast<to = 7>(x) y = Div(w, i) }",
        (2,), [1, -1], [1, 0],
    ),
    "ReverseSequence": (
        "(float[3, 2] x, int64[2] i) => (float[3, 2] y) { y = ReverseSequence(x, i) }",
        (3, 2), [3, 0], [1, -1],
    ),
    "RNN": (RNN, (3, 2, 1), np.int32([3, 0]), np.int32([4, 1])),
    "MaxUnpool": (
        """(float[1, 1, 2] x, int64[1, 1, 2] i) => (float[1, 1, 4] y)
        { y = MaxUnpool<kernel_shape = [2], strides = [2]>(x, i) }""",
        (1, 1, 2), [[[0, 3]]], [[[0, -1]]],
    ),
    "RoiAlign": (
        """(float[2, 1, 3, 3] x, int64[1] i) => (float[1, 1, 1, 1] y) <float[1, 4] r = {0, 0, 2, 2}>
        { y = RoiAlign(x, r, i) }""",
        (2, 1, 3, 3), [1], [-1],
    ),
    "RotaryEmbedding": (
        """(float[1, 1, 1, 2] x, int64[1, 1] i) => (float[1, 1, 1, 2] y) <float[2, 1] c = {1, 2}>
        { y = RotaryEmbedding(x, c, c, i) }""",
        (1, 1, 1, 2), [[1]], [[-1]],
    ),
    "TensorScatter": (
        """(float[1, 3, 1] x, int64[1] i) => (float[1, 3, 1] y) <float[1, 1, 1] u = {7}>
        { y = TensorScatter(x, u, i) }""",
        (1, 3, 1), [2], [-1],
    ),
}  # fmt: skip


@pytest.mark.parametrize("op", REJECTED)
def test_data_that_onnx_runtime_rejects_fails_the_run(save, op):
    text, shape, right, wrong = REJECTED[op]
    path = save(21 if op in ("RoiAlign", "RNN", "MaxUnpool") else 24, text)
    engine, peer = Engine(path), folders.onnx_runtime(path)
    agree(engine, peer, x=counting(*shape), i=np.array(right))
    given = {"x": counting(*shape), "i": np.array(wrong)}
    with pytest.raises(Exception, match=op):
        peer.run(None, given)
    with pytest.raises(Refusal, match=op):
        engine.run(given)


def test_dividing_by_constants_and_sizes_needs_no_kernel_to_check(save):
    text = """(int64[n] x) => (int64[n] y) <int64 three = {3}>
        { size = Shape(x) third = Div(x, three) y = Mod(third, size) }"""
    assert Engine(save(21, text), [("dim", "n=4:5:6")]).launches() in (1, None)


ODD = np.float32([np.nan, np.inf, -np.inf, 2, -2, 0])
CORNERS = {
    "clip_of_infinity": "y = Clip(x)",
    "thresholded_nan": "y = ThresholdedRelu(x)",
    "shrunk_nan": "y = Shrink(x)",
    "backwards_to_the_greatest_integer": "y = Slice(x, back, most, zero, back)",
    "mean_of_nothing": "e = Slice(x, zero, zero) y = ReduceMean(e)",
}


@pytest.mark.parametrize("name", CORNERS)
def test_corner(save, name):
    constants = f"int64[1] back = {{-1}}, int64[1] zero = {{0}}, int64[1] most = {{{2**63 - 1}}}"
    path = save(21, f"(float[6] x) => (float[?] y) <{constants}> {{ {CORNERS[name]} }}")
    agree(Engine(path), folders.onnx_runtime(path), x=ODD)


def test_a_grid_far_outside_samples_the_border(save):
    text = """(float[1, 1, 2, 2] x, float[1, 1, 1, 2] grid) => (float[1, 1, 1, 1] y)
        { y = GridSample<padding_mode = "border">(x, grid) }"""
    x, grid = counting(1, 1, 2, 2), np.float32([[[[1e9, 1e9]]]])
    assert Engine(save(21, text)).run({"x": x, "grid": grid})[0].item() == x[0, 0, 1, 1]


def test_a_split_must_be_even_without_num_outputs(save):
    engine = Engine(save(13, "(float[n] x) => (float[?] y) { first, y = Split(x) }"))
    assert engine.run({"x": counting(4)})[0].shape == (2,)
    with pytest.raises(Refusal, match="equal parts"):
        engine.run({"x": counting(5)})


@pytest.mark.parametrize("size", ["90", "width"])
def test_a_scaled_size_is_rounded_in_float32(save, size):
    text = f"""(float[1, {size}] x) => (float[1, ?] y) <float[2] s = {{1, 1.3}}>
        {{ y = Resize<mode = "linear">(x, "", s) }}"""
    path = save(21, text)
    engine, peer = Engine(path), folders.onnx_runtime(path)
    for width in [90] if size == "90" else [10, 90, 91]:
        agree(engine, peer, x=counting(1, width))


def test_slices_of_slices_compile(save):
    steps = " ".join(f"s{i} = Slice(x{i}, one, last) x{i + 1} = Relu(s{i})" for i in range(40))
    constants = "int64[1] one = {1}, int64[1] last = {-1}"
    path = save(
        21, f"(float[1, n] x) => (float[?] x40) <{constants}> {{ x0 = Reshape(x, last) {steps} }}"
    )
    engine, peer = Engine(path), folders.onnx_runtime(path)
    for size in 1, 80, 90:
        agree(engine, peer, x=counting(1, size))


# What follows `s = Squeeze(x)`, the declared result, shapes that run, and shapes that must fail.
SQUEEZED = {
    "declared_with_the_axis": ("y = Neg(s)", "[?, ?]", [(2, 3)], [(1, 3), (2, 1)]),
    "declared_without_one": ("y = Neg(s)", "[?]", [(1, 3), (2, 1)], [(2, 3), (1, 1)]),
    "the_rank_shows_in_values": (
        "m = Softmax<axis = 0>(s) y = Flatten<axis = 0>(m)",
        "[1, ?]", [(2, 3), (1, 3), (2, 1)], [(1, 1)],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", SQUEEZED)
def test_squeeze_drops_a_size_that_is_1_in_the_run(save, name):
    nodes, declared, right, wrong = SQUEEZED[name]
    path = save(21, f"(float[a, b] x) => (float{declared} y) {{ s = Squeeze(x) {nodes} }}")
    engine, peer = Engine(path), folders.onnx_runtime(path)
    for shape in right:
        agree(engine, peer, x=counting(*shape))
    for shape in wrong:
        with pytest.raises(Refusal, match="so Squeeze"):
            engine.run({"x": counting(*shape)})


def test_squeeze_drops_a_size_that_comes_from_data(save):
    text = """(float[4] x) => (int64[?] y)
        { at = NonZero(x) s = Squeeze(at) size = Shape(s) y = Shape(size) }"""
    path = save(21, text)
    engine, peer = Engine(path), folders.onnx_runtime(path)
    for x in [0, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 1]:
        agree(engine, peer, x=np.float32(x))


def test_the_phase_of_a_bin_that_cancels_is_a_number(save):
    text = """(float[1, 40, 1] x) => (float[1, 5, 11] y)
        <int64 step = {5}, int64 length = {20}, int64 first = {0}, int64 second = {1}>
        { bins = STFT(x, step, "", length) re = Gather<axis = 3>(bins, first)
          im = Gather<axis = 3>(bins, second) slope = Div(im, re) y = Atan(slope) }"""
    (phases,) = Engine(save(21, text)).run({"x": np.full((1, 40, 1), 0.25, np.float32)})
    assert np.isfinite(phases).all() and abs(phases[..., 0]).max() < 1e-6


BRANCH = "g () => (float[2] z) { z = Neg(x) }"
UNHONOURED = [
    (21, "y = Relu<slope = 2>(x)", "slope"),
    (21, "y = Identity<scale = 2>(x)", "scale"),
    (21, "y = Identity(x, x)", "input 1"),
    (21, "y, z = Identity(x)", "output 1"),
    (21, f"y = If<then_branch = {BRANCH}, else_branch = {BRANCH}, both = 1>(x)", "both"),
    (21, "s = SplitToSequence<reverse = 1>(x) y = ConcatFromSequence<axis = 0>(s)", "reverse"),
    (9, f"y = Scan<body = {BRANCH}, num_scan_inputs = 1, directions = [1]>(x)", "directions"),
    (10, 'y = Resize<nearest_mode = "ceil">(x, x)', "nearest_mode"),
    (10, "y = Clip<min = 0.0>(x, x)", "input 1"),
    (21, 'y = Resize(x, "", x, x)', "not both"),
    (21, "y = com.microsoft.MatMulNBits<weight_prepacked = 1>(x, x, x)", "weight_prepacked"),
    (21, "y = com.microsoft.QGemm<beta = 2.0>(x, x, x, x, x, x)", "beta"),
    (21, "y = com.microsoft.QLinearSigmoid(x, x, x, x, x, x)", "input 5"),
]


@pytest.mark.parametrize("opset, nodes, named", UNHONOURED)
def test_what_a_rule_does_not_honour_is_refused(save, opset, nodes, named):
    path = save(opset, f"(float[2] x) => (float[2] y) {{ {nodes} }}")
    with pytest.raises(Refusal, match=named):
        Engine(path).run({"x": counting(2)})
