"""Lower precisions and quantisation, on the CPU and on both vendors' emulated GPUs."""

import json
import os

import numpy as np
import onnx
import pytest

ROWS, DEPTH, HIDDEN, COLUMNS = 24, 256, 192, 128
GPUS = ["sm_90", "gfx942", "gfx1100"]


def error_of(found, expected):
    return np.linalg.norm(found.astype(np.float64) - expected) / np.linalg.norm(expected)


@pytest.fixture
def layers(save_model):
    """Saves two dense layers and their input, and gives the exact result."""

    def layers(gain=1, rows=ROWS):
        random = np.random.default_rng(0)
        x = random.standard_normal((rows, DEPTH), np.float32)
        up = random.standard_normal((DEPTH, HIDDEN), np.float32) * gain / 16
        down = random.standard_normal((HIDDEN, COLUMNS), np.float32) / gain / 14
        model = onnx.load(
            save_model(f"""
            layers (float[{rows}, {DEPTH}] x) => (float[{rows}, {COLUMNS}] y) {{
                [first] product = MatMul(x, up)
                [bend] hidden = Relu(product)
                [second] y = MatMul(hidden, down)
            }}""")
        )
        for name, weight in ("up", up), ("down", down):
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
        onnx.save(model, "model.onnx")
        np.save("x.npy", x)
        return np.maximum(x.astype(np.float64) @ up, 0) @ down

    return layers


@pytest.fixture
def result(pb, place):
    def result(architecture, *flags, threads=2):
        device, environment = place(architecture)
        pb("compile", "model.onnx", "-o", "m.pbart", "--target", device, *flags, env=environment)
        files = "--input", "x=x.npy", "--output-dir", "."
        pb("run", "m.pbart", *files, "--device", device, "--threads", threads, env=environment)
        return np.load("0.npy")

    return result


@pytest.mark.parametrize(
    ("flags", "limit", "share"),
    [
        ("--quantize int8-weights", 0.01, 0.33),
        ("--quantize int4-weights", 0.13, 0.2),
        ("--quantize int8 --sample x=x.npy", 0.02, 0.3),
        ("--quantize fp8 --sample x=x.npy", 0.06, 0.3),
    ],
)
@pytest.mark.parametrize("architecture", ["cpu", *GPUS[: None if os.getenv("PB_TEST_ALL") else 1]])
def test_quantised_weights_are_small_and_close(
    pb, layers, result, architecture, flags, limit, share
):
    expected = layers()
    assert limit / 4 < error_of(result(architecture, *flags.split()), expected) < limit
    described = json.loads(pb("inspect", "m.pbart", "--json").stdout)
    assert described["weight_bytes"] < share * 4 * HIDDEN * (DEPTH + COLUMNS)


def test_dynamic_modes_round_activations_too(layers, result):
    expected = layers()
    floats, rounded = (
        result("cpu", "--quantize", f"int8-{mode}") for mode in ("weights", "dynamic")
    )
    assert error_of(floats, expected) < error_of(rounded, expected) < 0.015


def test_the_reported_error_is_the_real_one(pb, layers, result):
    flags = "--quantize", "int8", "--sample", "x=x.npy"
    expected = layers()
    report = pb("compile", "model.onnx", "-o", "m.pbart", *flags).stderr
    reported = float(report.split("y: a relative error of ")[1].split()[0])
    assert reported == pytest.approx(error_of(result("cpu", *flags), expected), rel=0.1)


def test_a_kept_layer_is_not_quantised(pb, layers):
    layers()
    flags = "--quantize", "int4-weights", "--keep", "sec*"
    assert "1 matrices" in pb("compile", "model.onnx", "-o", "m.pbart", *flags).stderr


@pytest.mark.parametrize(
    "mode", ["int4-weights", "int8-dynamic"][: None if os.getenv("PB_TEST_ALL") else 1]
)
def test_check_finds_a_scale_that_is_slightly_wrong(pb, layers, tmp_path, mode):
    """The C compiler here makes each product's scales 1% too large."""
    layers(rows=1)
    flags = "--quantize", mode, "--input", "x=x.npy"
    assert "same quantised weights" in pb("check", "model.onnx", *flags).stdout
    faulty = tmp_path / "faulty-cc"
    faulty.write_text(
        '#!/bin/sh\ncase "$*" in *-version*) exec cc "$@";; esac\n'
        """sed 's/= group_scale(/= 1.01f * group_scale(/' | cc "$@"\n"""
    )
    faulty.chmod(0o755)
    failure = pb("check", "model.onnx", *flags, "--cc", faulty, status=1).stderr
    assert "the first node that differs is 'first'" in failure


def test_check_names_an_overflow_and_its_cure(pb, layers, result):
    expected = layers(gain=40000)
    flags = "--precision", "f16", "--input", "x=x.npy"
    message = pb("check", "model.onnx", *flags, status=1).stderr
    assert "first" in message
    assert "overflows" in message
    assert "--keep" in message
    kept = "--keep", "first", "--keep", "bend", "--keep", "second"
    assert error_of(result("cpu", "--precision", "f16", *kept), expected) < 1e-5


@pytest.mark.parametrize("architecture", GPUS)
def test_sums_in_f16_are_an_option(layers, result, architecture):
    expected = layers()
    found = result(architecture, "--precision", "f16", "--accumulate", "f16")
    assert error_of(found, expected) < 3e-3


@pytest.mark.parametrize("architecture", ["cpu", *GPUS])
def test_a_million_halves_are_rounded_once(save_model, result, architecture):
    """Near the total, an f16 is far coarser than any element."""
    save_model("""
        sums (float16[1000003] x) => (float16[2] y) {
            total = ReduceSum(x)
            product = MatMul(x, x)
            one = Constant<value_ints = [1]>()
            squares = Reshape(product, one)
            y = Concat<axis = 0>(total, squares)
        }""")
    x = np.random.default_rng(0).uniform(0, 0.1, 1_000_003).astype(np.float16)
    np.save("x.npy", x)
    exact = x.astype(np.float64)
    for threads in (1, 3) if architecture == "cpu" else (1,):
        found = result(architecture, threads=threads)
        np.testing.assert_array_equal(found, np.float16([exact.sum(), exact @ exact]))


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--quantize nonsense", "int4-weights, int8-dynamic, int4-dynamic, int8 or fp8"),
        ("--quantize int8", "needs sample inputs"),
        ("--quantize int4-weights --group-size 48", "16, 32, 64 or 128"),
        ("--group-size 32", "need the option 'quantize'"),
        ("--quantize int8 --sample y=x.npy", "'y'"),
        ("--quantize int8 --sample x=wide.npy", "f64"),
        ("--quantize int8-weights --keep *", "no layer"),
        ("--precision f16 --keep third", "third"),
        ("--precision f16 --accumulate bf16", "f32 or f16"),
    ],
)
def test_mistakes_are_explained(pb, layers, flags, complaint):
    layers()
    np.save("wide.npy", np.load("x.npy").astype(np.float64))
    assert complaint in pb("compile", "model.onnx", "-o", "m", *flags.split(), status=1).stderr


def test_the_help_lists_every_mode_of_quantize(pb, model):
    refusal = pb("compile", model, "-o", "m", "--quantize", "nonsense", status=1).stderr
    modes = refusal.split("'quantize' is ")[1].split(", not ")[0]
    assert f"  {modes}\n" in pb("compile", "--help").stdout


def test_scores_are_not_narrowed_before_they_are_scaled(save_model, result):
    save_model("""
        scores (float[64, 64] x) => (float[64, 64] y) {
            product = MatMul(x, x)
            scale = Constant<value_float = 1024.0>()
            scaled = Div(product, scale)
            y = Softmax(scaled)
        }""")
    np.save("x.npy", np.random.default_rng(0).integers(32, 64, (64, 64)).astype(np.float32))
    assert error_of(result("cpu", "--precision", "f16"), result("cpu")) < 1e-5
