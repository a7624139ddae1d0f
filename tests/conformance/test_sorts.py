"""Each method of sorting and selecting gives the bits of NumPy's stable sort.

The keys are those that random numbers never are: ties, both zeros, NaNs of both signs, and rows
that are in order already. PB_TEST_TARGET=cuda or hip adds this machine's GPU.
"""

import os

import numpy as np
import onnx
import pytest

ARCHITECTURES = ["cpu", "sm_80", *(["gfx942", "gfx1100"] if os.environ.get("PB_TEST_ALL") else [])]
ARCHITECTURES += {os.environ.get("PB_TEST_TARGET")} & {"cuda", "hip"}

# The type, the rows' length or lengths, the window's first and count, and a GPU's method.
CASES = [
    ("f32", [23], "0", "n", "sorting-network"),
    ("f64", [300], "7", "200", "sorting-network"),
    ("f16", [2], "1", "1", "sorting-network"),
    ("f32", [700], "0", "n", "block-sort"),
    ("i64", [2100], "100", "1900", "block-sort"),
    ("f32", [33001], "0", "n", "radix-sort"),
    ("u8", [70001], "5", "60000", "radix-sort"),
    ("f32", [1000], "0", "10", "radix-select"),
    ("i16", [3000], "1499", "2", "radix-select"),
    ("f32", [40000], "3", "47", "radix-select"),
    ("f64", [33000], "n - 20", "20", "radix-select"),
    ("f32", [20001], "10000", "1", "radix-select"),
    ("f16", [20000], "0", "4000", "radix-select"),
    ("i32", [20000], "n - 3000", "3000", "radix-select"),
    ("f16", [0, 1, 32, 33, 600, 9000], "0", "n", "by-length"),
    ("f32", [0, 3, 512, 513, 8193, 50000], "0", "min(n, 5)", "by-length"),
    ("i8", [1, 700, 20000], "n / 2", "1", "by-length"),
]


def ends(dtype):
    return [-np.inf, np.inf] if dtype.kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max]


def rows_of(name, length):
    """A row of each kind."""
    dtype, random = np.dtype(f"{name[0]}{int(name[1:]) // 8}"), np.random.default_rng(length)
    any_bits = random.integers(0, 256, length * dtype.itemsize, np.uint8).view(dtype)
    edges = np.array([0, 1, *ends(dtype), *[-0.0, np.nan, -np.nan] * (dtype.kind == "f")], dtype)
    return np.stack([any_bits, random.choice(edges, length), np.sort(any_bits)])


def stable_order(x, descending):
    if not descending:
        return np.argsort(x, axis=1, kind="stable")
    return (x.shape[1] - 1 - np.argsort(x[:, ::-1], axis=1, kind="stable"))[:, ::-1]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1][-1]}-{case[3]}")
def test_a_window_of_a_sort(pb, place, tmp_path, architecture, case):
    name, lengths, first, count, method = case
    device, environment = place(architecture)
    descending = CASES.index(case) % 2 == 1
    sort = f"sort x along 1 {'descending' * descending}"
    window = f"window [{first}, {count}]"
    model, artifact = tmp_path / "m.pb", tmp_path / "m.pbart"
    model.write_text(
        f"pb graph 1\ndim n = {lengths[0]}:{lengths[len(lengths) // 2]}:{lengths[-1]}\n"
        f"x = input {name}[3, n]\n"
        f"order = {sort} {window}\nkeys = {sort} keys {window}\noutput order\noutput keys\n"
    )
    pb("compile", model, "-o", artifact, "--target", device, "--dump", tmp_path, env=environment)
    if architecture != "cpu":
        assert method in next(tmp_path.glob("*/launches-0.txt")).read_text()

    for length in lengths:
        x = rows_of(name, length)
        np.save(tmp_path / "x.npy", x)
        files = "--input", f"x={tmp_path / 'x.npy'}", "--output-dir", tmp_path / str(length)
        pb("run", artifact, "--device", device, *files, env=environment)
        order, keys = (np.load(tmp_path / str(length) / f"{i}.npy") for i in range(2))
        start, size = (int(eval(text, {"n": length})) for text in (first, count))
        expected = stable_order(x, descending)[:, start : start + size]
        np.testing.assert_array_equal(order, expected)
        assert keys.tobytes() == np.take_along_axis(x, expected, 1).tobytes()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("name", "length", "axis"),
    [("f32", 5, 1), ("f32", 70001, 1), ("f16", 9001, 0), ("f64", 77, 1), ("i8", 300, 0)],
)
def test_the_position_of_an_extreme(pb, place, tmp_path, architecture, name, length, axis):
    device, environment = place(architecture)
    rows = rows_of(name, length)
    numbers = np.where(rows == rows, rows, rows.dtype.type(0))
    x = np.concatenate(
        [
            rows,
            numbers,
            np.copysign(0, numbers).astype(rows.dtype),
            *(np.full_like(rows, end) for end in ends(rows.dtype)),
        ]
    )
    x = np.ascontiguousarray(np.moveaxis(x, 1, axis))
    searches = [(op, last) for op in ("ArgMax", "ArgMin") for last in (0, 1)]
    helper, model, artifact = onnx.helper, tmp_path / "m.onnx", tmp_path / "m.pbart"
    nodes = [
        helper.make_node(op, ["x"], [f"{op}{last}"], axis=axis, keepdims=0, select_last_index=last)
        for op, last in searches
    ]
    given = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    results = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    graph = helper.make_graph(nodes, "searches", [given], results)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), model)
    np.save(tmp_path / "x.npy", x)
    files = "--input", f"x={tmp_path / 'x.npy'}", "--output-dir", tmp_path
    pb("compile", model, "-o", artifact, "--target", device, "--dump", tmp_path, env=environment)
    pb("run", artifact, "--device", device, *files, env=environment)
    if architecture == "cpu":
        assert "extreme" in next(tmp_path.glob("*/launches-0.txt")).read_text()
    for i, (op, last) in enumerate(searches):
        find = np.argmax if op == "ArgMax" else np.argmin
        expected = length - 1 - find(np.flip(x, axis), axis) if last else find(x, axis)
        np.testing.assert_array_equal(np.load(tmp_path / f"{i}.npy"), expected)
