"""The promises of docs/numbers.md that a tolerance would hide, on the CPU and on emulated GPUs.

The emulator fuses no products by itself. PB_TEST_TARGET=cuda or hip adds this machine's GPU.
"""

import json
import os
import re

import numpy as np
import onnx
import pytest

ARCHITECTURES = ["cpu", "sm_80", *(["gfx942"] if os.environ.get("PB_TEST_ALL") else [])]
ARCHITECTURES += {os.environ.get("PB_TEST_TARGET")} & {"cuda", "hip"}
everywhere = pytest.mark.parametrize("architecture", ARCHITECTURES)
TYPES = {"float16": "f16", "float32": "f32", "float64": "f64", "int64": "i64"}


@pytest.fixture
def run(pb, place, tmp_path):
    """Runs statements of the text form on named arrays, and gives the outputs by name."""

    def run(architecture, text, *flags, **inputs):
        device, environment = place(architecture)
        lines, files = ["pb graph 1"], []
        for name, x in inputs.items():
            np.save(tmp_path / f"{name}.npy", x)
            files += ["--input", f"{name}={tmp_path / name}.npy"]
            lines.append(f"{name} = input {TYPES[x.dtype.name]}{list(x.shape)}")
        model, artifact, folder = (tmp_path / name for name in ("m.pb", "m.pbart", "out"))
        model.write_text("\n".join([*lines, *text.split(";"), ""]))
        pb("compile", model, "-o", artifact, "--target", device, *flags, env=environment)
        pb("run", artifact, "--device", device, *files, "--output-dir", folder, env=environment)
        names = re.findall(r"output (\w+)", text)
        return {name: np.load(folder / f"{i}.npy") for i, name in enumerate(names)}

    return run


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@everywhere
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_division_is_correctly_rounded(run, architecture, dtype):
    x, given = np.arange(2500, dtype=dtype), np.array([49], dtype)
    y = run(
        architecture,
        f"""c = literal {TYPES[x.dtype.name]}[2500] {{41}}; q = div x, c; output q
        b = broadcast given as [2500]; r = div x, b; output r""",
        x=x,
        given=given,
    )
    np.testing.assert_array_equal(y["q"], x / dtype(41))
    np.testing.assert_array_equal(y["r"], x / given)


@everywhere
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_whole_power_is_whole(run, architecture, dtype):
    base, exponent = np.mgrid[-11:12, 0:7].reshape(2, -1)
    y = run(
        architecture,
        "p = pow base, exponent; output p",
        base=np.append(base, [2, 4, 0.5]).astype(dtype),
        exponent=np.append(exponent, [-1, -0.5, 2]).astype(dtype),
    )
    np.testing.assert_array_equal(y["p"][:-3], base**exponent)
    np.testing.assert_allclose(y["p"][-3:], [0.5, 0.5, 0.25], rtol=1e-6)


@everywhere
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_whole_power_of_two_is_exact(run, architecture, dtype):
    limits = np.finfo(dtype)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    y = run(architecture, "y = exp2 x; output y", x=exponents.astype(dtype))["y"]
    np.testing.assert_array_equal(y, np.ldexp(1.0, exponents))


@everywhere
def test_what_is_compared_or_cut_is_not_fused(run, architecture):
    x, scale = normal(6, 40) * 1e6, normal(40, 6).T * 1e4
    y = run(
        architecture,
        """p = mul x, scale; top = reduce max p along 1; all = view top[i0] as [6, 40]
        minus = neg all; gap = add p, minus; output gap
        difference = sub p, all; output difference
        q = mul x, x; s = add q, scale; whole = cast s to i64; output whole
        r = mul x, other; excess = sub r, saved; weight = exp excess; output weight""",
        x=x,
        scale=scale,
        other=scale * 3,
        saved=x * (scale * 3),
    )
    np.testing.assert_array_equal(y["weight"], 1)
    np.testing.assert_array_equal(y["gap"], x * scale - (x * scale).max(1, keepdims=True))
    np.testing.assert_array_equal(y["difference"], y["gap"])
    np.testing.assert_array_equal(y["whole"], (x * x + scale).astype(np.int64))


@everywhere
@pytest.mark.parametrize(
    "use, expected",
    [
        ("reduce max s along 1", lambda s, t: s.max(1)),
        ("eq s, t", lambda s, t: s == t),
        ("le s, t", lambda s, t: s <= t),
        ("cast s to i32", lambda s, t: s.astype(np.int32)),
        ("cast s to f32", lambda s, t: s.astype(np.float32)),
    ],
)
def test_sixteen_bit_values_are_seen_rounded(run, architecture, use, expected):
    x, gain = normal(30, 40, dtype=np.float16) * 99, normal(40, 30, dtype=np.float16).T
    t = x * gain + x
    text = f"p = mul x, gain; s = add p, x; y = {use}; output y"
    np.testing.assert_array_equal(run(architecture, text, x=x, gain=gain, t=t)["y"], expected(t, t))


@everywhere
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_running_sum_keeps_its_digits(run, architecture, dtype):
    x = np.full((3, 100_000), 0.1, dtype)
    x[1, 50], x[2, 50], x[2, 60] = np.inf, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        exact = np.arange(1, 100_001) * float(x[0, 0]) + np.cumsum(np.where(x == x[0], 0, x), 1)
    y = run(architecture, "y = scan add x along 1; output y", x=x)["y"]
    np.testing.assert_allclose(y, exact, rtol=2 * np.finfo(dtype).eps)


@everywhere
@pytest.mark.parametrize("shape, axis", [((300_001,), 0), ((5, 4000), 1), ((20_000, 4), 0)])
def test_a_running_sum_is_level_across_zeros_and_never_falls(run, architecture, shape, axis):
    x = np.maximum(normal(*shape), 0) ** 8
    y = run(architecture, f"y = scan add x along {axis}; output y", x=x)["y"]
    rises = np.diff(y, axis=axis, prepend=0)
    assert (rises >= 0).all() and (rises[x == 0] == 0).all()
    np.testing.assert_allclose(y, np.cumsum(x, axis, np.float64), rtol=5e-7)


def test_a_running_product_stays_zero_on_a_cpu(run):
    x = np.full(100_000, 1e30, np.float32)
    x[1] = 0
    assert not run("cpu", "y = scan mul x along 0; output y", x=x)["y"][1:].any()


@pytest.mark.parametrize(
    "architecture, shape, axis",
    [("cpu", (200_000, 600), 0), ("cpu", (40, 1_000_000), 1), ("sm_80", (20_000_000, 2), 0)],
)
def test_a_long_sum_keeps_its_digits(run, architecture, shape, axis):
    x = np.full(shape[1 - axis], 0.1, np.float32)
    x[1] = np.inf
    text = (
        f"wide = view x[i{1 - axis}] as {list(shape)}; y = reduce add wide along {axis}; output y"
    )
    np.testing.assert_allclose(run(architecture, text, x=x)["y"], x * shape[axis], rtol=1e-6)


def test_a_deep_product_is_summed_in_blocks(run):
    x = np.full((16, 200_000), 0.1, np.float32)
    y = run("cpu", "y = contract x, ones; output y", x=x, ones=np.ones_like(x.T, order="C"))["y"]
    np.testing.assert_allclose(y, 20_000, rtol=1e-4)


@everywhere
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name, combine", [("max", np.maximum), ("min", np.minimum)])
def test_a_scatter_of_extremes_keeps_nan(run, architecture, dtype, name, combine):
    start, x = normal(40, dtype=dtype), normal(400, dtype=dtype)
    at = np.arange(400) * 7 % 40
    start[:2], x[50:56] = (np.nan, -np.nan), (np.nan, -np.nan, np.inf, -np.inf, 0, -0.0)
    text = f"y = scatter {name} start, x, at; output y"
    y = run(architecture, text, start=start, x=x, at=at)["y"]
    with np.errstate(invalid="ignore"):
        combine.at(start, at, x)
    np.testing.assert_array_equal(y, start)


@everywhere
@pytest.mark.parametrize("dtype, count", [(np.float16, 1000), (np.float32, 100_000)])
def test_a_long_scatter_keeps_its_digits(run, architecture, dtype, count):
    start, x, at = np.zeros(2, dtype), np.full(count, 0.1, dtype), np.zeros(count, np.int64)
    y = run(architecture, "y = scatter add start, x, at; output y", start=start, x=x, at=at)["y"]
    np.testing.assert_allclose(y, [count * float(x[0]), 0], rtol=np.finfo(dtype).eps)


@everywhere
@pytest.mark.parametrize("places, repeats", [(12, 1), (12, 3000), (9000, 600)])
def test_a_scatter_adds_numbers_of_any_size(run, architecture, places, repeats):
    inf, nan, least = np.inf, np.nan, 2.0**-149
    pairs = [(inf, 1), (-inf, -inf), (inf, -inf), (1, nan), (-nan, inf), (least, 2 * least)]
    pairs += [(2.0**110, -(2.0**109)), (2.0**-120, -(2.0**-127)), (3, -3), (3e38, 3e38), (0, 0)]
    x = np.tile(np.float32(pairs).ravel(), repeats)
    at = np.tile(np.arange(len(pairs)).repeat(2), repeats)
    start = np.zeros(places, np.float32)
    start[-1] = -0.0
    y = run(architecture, "y = scatter add start, x, at; output y", start=start, x=x, at=at)["y"]
    with np.errstate(invalid="ignore", over="ignore"):
        np.testing.assert_array_equal(y, np.float32(np.bincount(at, x, places)))
    assert np.signbit(y[-1])


@pytest.mark.parametrize("odd", [np.nan, np.inf, -3e38])
def test_winograd_keeps_an_odd_value_in_its_windows(run, tmp_path, odd):
    x = normal(30, 30, 80)
    x[13, 18, 5] = odd
    text = """w = weight f32[3, 3, 64, 64] {0.015625}
        windows = view x[i0 + i2, i1 + i3, i4] as [28, 28, 3, 3, 64]
        y = contract windows, w sums 3; output y"""
    y = run("cpu", text, "--dump", tmp_path / "dump", x=x)["y"]
    assert any("alarm" in path.read_text() for path in (tmp_path / "dump").rglob("*.c"))
    windows = np.lib.stride_tricks.sliding_window_view(np.float64(x[..., :64]), (3, 3, 64))
    exact = windows.sum((3, 4, 5)).repeat(64, 2) / 64
    np.testing.assert_allclose(y, exact, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("architecture", ["cpu", "sm_80", "sm_90"])
def test_attention_zeroes_hidden_rows_but_not_nan(pb, place, tmp_path, architecture):
    device, environment = place(architecture)
    model, artifact = tmp_path / "m.onnx", tmp_path / "m.pbart"
    text = """<ir_version: 10, opset_import: ["": 23]>
        g (float16[1, 2, 128, 64] q, float16[1, 2, 128, 64] k, bool[128, 128] mask)
        => (float16[1, 2, 128, 64] y) { y = Attention(q, k, k, mask) }"""
    onnx.save(onnx.parser.parse_model(text), model)
    k, mask = normal(1, 2, 128, 64, dtype=np.float16), np.ones((128, 128), bool)
    q = k.copy()
    q[0, :, 3, 0], mask[5] = np.nan, False
    files = []
    for name, x in {"q": q, "k": k, "mask": mask}.items():
        np.save(tmp_path / f"{name}.npy", x)
        files += ["--input", f"{name}={tmp_path / name}.npy"]
    pb("compile", model, "-o", artifact, "--target", device, env=environment)
    pb("run", artifact, "--device", device, *files, "--output-dir", tmp_path / "y", env=environment)
    y = np.load(tmp_path / "y/0.npy")
    assert np.isnan(y[0, :, 3]).all() and np.isnan(y).sum() == 128 and not y[0, :, 5].any()
    assert json.loads(pb("inspect", artifact, "--json").stdout)["targets"][0]["launches"] == 1
