"""What the option `quantize` makes of weights, as a product by the identity shows."""

import platform

import numpy as np
import pytest
import safetensors

import pb
from agreement import only_in_full
from checkpoints import FEW_SIZES, write_llama

DEPTH, COLUMNS = 96, 200


def draw(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "f4")


def error_of(found, expected):
    return np.linalg.norm(found - expected.astype("f8")) / np.linalg.norm(expected.astype("f8"))


def compile_layers(*matrices, **options):
    graph = pb.Graph()
    x = graph.input("x", matrices[0].dtype, (DEPTH, DEPTH))
    for number, matrix in enumerate(matrices):
        x = x @ graph.weight(f"w{number}", matrix)
    graph.output("y", x)
    return pb.compile(graph, **{"quantize": "int4-weights", **options})


def rounded(weights, **options):
    return compile_layers(weights, **options)(np.eye(DEPTH, dtype=weights.dtype))


def to_nearest(weights):
    """Q4_0's rounding, with scales that bf16 holds."""
    groups = weights.reshape(-1, 32, weights.shape[1])
    scales = np.take_along_axis(groups, abs(groups).argmax(1, keepdims=True), 1) / -8
    scales = (scales.view("u4") & 0xFFFF0000).view("f4")
    return (np.rint(groups / scales).clip(-8, 7) * scales).reshape(weights.shape)


@pytest.mark.parametrize("size", [1, 2.0**-100, 2.0**100])
def test_weights_that_the_format_holds_are_kept(size):
    weights = to_nearest(draw(DEPTH, COLUMNS)) * np.float32(size)
    weights[:32, 7] = 0
    np.testing.assert_array_equal(rounded(weights), weights)


@pytest.mark.parametrize("mode", ["int4-weights", pytest.param("int8-weights", marks=only_in_full)])
def test_a_few_rows_lose_little_by_being_split(tmp_path, mode):
    graph = pb.Graph()
    rows = graph.input("x", "f32", (graph.dim("rows", 1, 1, 512), 512))
    graph.output("y", rows @ graph.weight("w", draw(512, 75)))
    program = pb.compile(graph, quantize=mode, dump=tmp_path)
    assert "parts=2" in next(tmp_path.glob("*/launches-0.txt")).read_text()
    weights, x = program(np.eye(512, dtype="f4")), draw(3, 512, seed=1) ** 3
    for count in 1, 3:
        assert error_of(program(x[:count]), x[:count].astype("f8") @ weights) < 5e-5
    x[1, 5] = np.inf
    assert np.isfinite(program(x)).sum(1).tolist() == [75, 0, 75]


def test_searched_scales_beat_those_from_the_extremes():
    weights = draw(DEPTH, COLUMNS)
    assert error_of(rounded(weights), weights) < 0.98 * error_of(to_nearest(weights), weights)


def test_samples_lower_the_error_on_other_inputs_like_them():
    weights, mixing = draw(DEPTH, COLUMNS), draw(8, DEPTH, seed=1)
    *samples, x = (draw(DEPTH, 8, seed=n) @ mixing + draw(DEPTH, DEPTH) / 4 for n in range(2, 7))
    errors = [error_of(compile_layers(weights, samples=s)(x), x @ weights) for s in ([], samples)]
    assert errors[1] < errors[0] / 2


@only_in_full
def test_threads_and_empty_samples_do_no_harm():
    weights = draw(DEPTH, COLUMNS)
    found = [rounded(weights, samples=[draw(DEPTH, DEPTH)], jobs=jobs) for jobs in (1, 3)]
    np.testing.assert_array_equal(*found)
    assert error_of(rounded(weights, samples=[np.zeros((DEPTH, DEPTH), "f4")]), weights) < 0.09


@pytest.mark.parametrize(
    ("peaks", "widened"), [((0, 0, 0), {3}), ((0, 0, 30), {2, 3}), ((0, 30, 60), {2, 3})]
)
def test_the_last_layer_and_outliers_get_more_bits(tmp_path, peaks, widened):
    sizes = [DEPTH, 384, 96, 192, 96]
    matrices = [draw(*sizes[n : n + 2], seed=n) for n in range(4)]
    for matrix, peak in zip(matrices, peaks, strict=False):
        matrix[0, 0] = peak
    program = compile_layers(*matrices, save_weights=tmp_path / "w.safetensors")
    saved = safetensors.safe_open(tmp_path / "w.safetensors", "np")
    codes = [saved.get_tensor(f"w{n}/codes") for n in range(4)]
    assert {n for n in range(4) if codes[n].size == matrices[n].size} == widened
    assert f"at {4.5 + len(widened) / 3:.3g} bits" in program.quantization


def test_a_small_table_gets_bytes():
    table, graph = draw(200, DEPTH), pb.Graph()
    rows = pb.ops.gather(graph.weight("table", table), graph.input("ids", "i64", (3,)))
    graph.output("rows", rows)
    graph.output("y", rows @ graph.weight("w", draw(DEPTH, 64 * 200)))
    found, _ = pb.compile(graph, quantize="int4-weights")(np.arange(3))
    assert 0.001 < error_of(found, table[:3]) < 0.01


@only_in_full
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_what_is_not_finite_is_refused(dtype):
    weights = draw(DEPTH, COLUMNS).astype(dtype)
    with pytest.raises(pb.Error, match="on a sample, its input is not finite"):
        rounded(weights, samples=[np.full((DEPTH, DEPTH), np.nan, dtype)])
    weights[5, 5] = np.inf
    with pytest.raises(pb.Error, match="its weights are not finite"):
        rounded(weights)


@pytest.mark.parametrize("channels", [456, pytest.param(460, marks=only_in_full)])
def test_winograd_is_exact_for_the_largest_bytes(tmp_path, channels):
    """Beyond 456 channels, patches of 4 x 2 would lose the sums' high bit."""
    random = np.random.default_rng(0)
    x = np.full((1, channels, 18, 18), 255, "u1")
    x[:, :, 9:] *= random.integers(0, 2, (9, 18), "u1")
    w = np.full((64, channels, 3, 3), -128, "i1")
    w[32:] = random.choice(np.array([-128, 127], "i1"), (32, 1, 3, 3))
    graph = pb.Graph()
    graph.output("y", pb.ops.conv_integer(graph.input("x", "u8", x.shape), graph.weight("w", w)))
    target = "cpu:x86-64-v2" if platform.machine() == "x86_64" else "cpu:aarch64"
    found = pb.compile(graph, target=target, dump=tmp_path)(x)
    assert "winograd" in next(tmp_path.glob("*/launches-0.txt")).read_text()
    windows = np.lib.stride_tricks.sliding_window_view(x[0].astype("f8"), (3, 3), (1, 2))
    np.testing.assert_array_equal(found[0], np.tensordot(w, windows, ((1, 2, 3), (0, 3, 4))))


@only_in_full
def test_a_checkpoints_samples_are_token_ids(tmp_path):
    folder = write_llama(tmp_path, hidden_size=160, intermediate_size=192, vocab_size=128)
    options = {"quantize": "int4-weights", "dim": FEW_SIZES}
    program = pb.compile(folder, samples=[range(20), np.ones((2, 9), "i4")], **options)
    assert "logits: a relative error of 0." in program.quantization
    assert len(program.generate([[1, 2, 3]], max_tokens=4)[0]) == 4
    for wrong, words in ([0.5], "token ids, not of f64"), ([2**32], "the token id 4294967296"):
        with pytest.raises(pb.Error, match=words):
            pb.compile(folder, samples=[wrong], **options)
