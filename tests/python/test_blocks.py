"""GGUF's block formats, against the `gguf` package's dequantisation."""

import gguf
import numpy as np
import pytest

import pb
from agreement import only_in_full
from checkpoints import draw_blocks

FORMATS = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q4_k", "q5_k", "q6_k"]
COLUMNS, DEPTH = 203, 512


def random_blocks(name, rows=COLUMNS):
    """Random bytes, but that their weights are of a modest size. Gives them and those weights."""
    kind = gguf.GGMLQuantizationType[name.upper()]
    blocks = draw_blocks(np.random.default_rng(rows), kind, (rows, DEPTH), (0.1, 4))
    return blocks, gguf.dequantize(blocks, kind)


def rounded(x, step):
    steps = x.reshape(len(x), -1, step)
    largest = np.abs(steps).max(axis=2, keepdims=True)
    return (np.rint(steps * (np.float32(127) / largest)) * largest / 127).reshape(x.shape)


def assert_close(actual, x, weights):
    expected = x.astype(np.float64) @ weights.T
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-6 * np.abs(expected).max())


def rows_input(graph):
    return graph.input("x", "f32", [graph.dim("rows", 1, 4, 200), DEPTH])


def activations(rows):
    return np.random.default_rng(1).standard_normal((rows, DEPTH), np.float32)


def test_each_format_gives_the_same_weights():
    graph, cases = pb.Graph(), [random_blocks(name, 2) for name in FORMATS]
    for name, (blocks, _) in zip(FORMATS, cases, strict=True):
        graph.output(
            name,
            pb.ops.unpack_blocks(graph.input(f"{name} blocks", "u8", blocks.shape), format=name),
        )
    results = pb.compile(graph, target="cpu")(*[blocks for blocks, _ in cases])
    for result, (_, weights) in zip(results, cases, strict=True):
        np.testing.assert_array_equal(result, weights)


@pytest.mark.parametrize(
    "name", [name if name == "q4_k" else pytest.param(name, marks=only_in_full) for name in FORMATS]
)
def test_products_and_look_ups_share_one_packed_copy(name, tmp_path):
    blocks, weights = random_blocks(name, 1003)
    graph = pb.Graph()
    x, table = rows_input(graph), graph.weight("w", blocks)
    ids = graph.input("ids", "i64", [3])
    graph.output("exact", pb.ops.matmul_blocks(x, table, format=name))
    graph.output("rounded", pb.ops.matmul_blocks(x, table, format=name, accuracy_level=4))
    graph.output("rows", pb.ops.gather(pb.ops.unpack_blocks(table, format=name), ids))
    program = pb.compile(graph, target="cpu")

    x, ids = activations(150), np.array([1002, 0, 77])
    exact, in_bytes, rows = program(x, ids)
    np.testing.assert_array_equal(rows, weights[ids])
    assert_close(exact, x, weights)
    assert_close(in_bytes, rounded(x, 16 if name == "q6_k" else 32), weights)
    for count in 1, 2, 7:
        exact, fewer, _ = program(x[:count], ids)
        assert_close(exact, x[:count], weights)
        np.testing.assert_array_equal(fewer, in_bytes[:count])

    program.save(tmp_path / "m.pbart")
    code_bytes = 60_000
    assert (tmp_path / "m.pbart").stat().st_size < 1.01 * blocks.nbytes + code_bytes


@only_in_full
@pytest.mark.parametrize("name", ["q5_1", "q4_k"])
def test_a_table_that_is_only_looked_up_stays_as_it_is(name, tmp_path):
    blocks, weights = random_blocks(name, 1003)
    graph = pb.Graph()
    table = pb.ops.unpack_blocks(graph.weight("w", blocks), format=name)
    graph.output("rows", pb.ops.gather(table, graph.input("ids", "i64", [2])))
    program = pb.compile(graph, target="cpu")
    np.testing.assert_array_equal(program(np.array([5, -1])), weights[[5, -1]])
    program.save(tmp_path / "m.pbart")
    assert (tmp_path / "m.pbart").stat().st_size < blocks.nbytes + 30_000


@only_in_full
def test_projections_merge_only_where_their_formats_agree(tmp_path):
    names = ["q4_k", "q6_k", "q4_k"]
    matrices = [random_blocks(name, COLUMNS + i) for i, name in enumerate(names)]
    graph = pb.Graph()
    x = graph.input("x", "f32", [1, DEPTH])
    for i, (name, (blocks, _)) in enumerate(zip(names, matrices, strict=True)):
        graph.output(f"y{i}", pb.ops.matmul_blocks(x, graph.weight(f"w{i}", blocks), format=name))
    x = activations(1)
    results = pb.compile(graph, target="cpu", dump=tmp_path)(x)
    for result, (_, weights) in zip(results, matrices, strict=True):
        assert_close(result, x, weights)
    assert next(tmp_path.glob("*/launches-0.txt")).read_text().count(": codes") == 2


@only_in_full
def test_special_values_stay_in_their_rows():
    blocks, weights = random_blocks("q4_0")
    graph = pb.Graph()
    table = graph.weight("w", blocks)
    graph.output(
        "y", pb.ops.matmul_blocks(rows_input(graph), table, format="q4_0", accuracy_level=4)
    )
    x = activations(5)
    x[0, 40], x[1, 500], x[2], x[3] = np.nan, -np.inf, 0, x[3] * 1e-30
    y = pb.compile(graph, target="cpu")(x)
    assert np.isnan(y[0]).all() and not np.isfinite(y[1]).any() and not y[2].any()
    for row in 3, 4:
        assert_close(y[[row]], rounded(x[[row]], 32), weights)


def test_a_row_must_be_whole_blocks():
    graph = pb.Graph()
    with pytest.raises(pb.Error, match="bytes in a row of q4_0"):
        pb.ops.unpack_blocks(graph.input("w", "u8", [2, 20]), format="q4_0")
