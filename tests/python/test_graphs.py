"""Graphs, programs and contexts."""

import ctypes
import pickle
import re
import threading

import numpy as np
import pytest

import pb
from agreement import assert_close
from pb import _library, ops

X = np.arange(12, dtype=np.float32).reshape(3, 4) - 5


@pytest.fixture(scope="module")
def affine():
    graph = pb.Graph()
    x = graph.input("x", "f32", [graph.dim("rows", 0, 3, 100), 4])
    shift = graph.input("shift", np.float32, [])
    graph.output("y", ops.relu(x @ graph.weight("w", X.T) + shift))
    return pb.compile(graph)


def test_checks_of_sizes_and_of_data_fail_the_run():
    graph = pb.Graph()
    rows = graph.dim("rows", 0, 4, 100)
    x = graph.input("x", "f32", [rows])
    graph.check(graph.constant(rows % 2) == 0, "rows must be even")
    graph.check(x >= 0, 'no element may be "negative", or NaN')
    graph.output("y", x + 1)
    program = pb.compile(graph)
    for wrong, message in ([1, 2, 3], "must be even"), ([1, -2], 'be "negative", or NaN'):
        with pytest.raises(pb.Error, match=message):
            program(wrong)
        assert program([1, 2]).tolist() == [2, 3]


def test_a_check_sees_each_element_of_broadcast_operands():
    graph = pb.Graph()
    x = graph.input("x", "i32", [4, 3])
    graph.check(x < graph.input("limits", "i32", [3]), "too large")
    graph.output("y", x + 1)
    program = pb.compile(graph)
    assert program([[0, 1, 8]] * 4, [1, 2, 9]).tolist() == [[1, 2, 9]] * 4
    with pytest.raises(pb.Error, match="too large"):
        program([[0, 1, 8]] * 3 + [[0, 2, 0]], [1, 2, 9])


def test_a_check_that_always_holds_needs_no_kernel():
    graph = pb.Graph()
    x = graph.input("x", "i32", [graph.dim("n", 0, 4, 1000)])
    graph.check((graph.constant(4) != 0).broadcast_to(x.shape), "a division by zero")
    graph.check(graph.constant([1, 2]) > 0, "a width is negative")
    graph.output("y", x // 4)
    kernels = pb.compile(graph).describe()["targets"][0]["kernels"]
    assert {kernel["label"] for kernel in kernels} == {"floor_div_1"}


def test_a_floored_quotient_does_not_overflow():
    graph = pb.Graph()
    graph.output("y", graph.input("a", "i32", [4]) // graph.input("b", "i32", [4]))
    a, b = [-(2**31), 1, 2**31 - 1, -7], [3, -(2**31), -2, -2]
    assert pb.compile(graph)(a, b).tolist() == [x // y for x, y in zip(a, b, strict=True)]


def expected(x, shift):
    return np.maximum(x @ X.T + np.float32(shift), 0)


def test_prototypes_are_those_of_the_header(root):
    header = re.sub(r"/\*.*?\*/", "", (root / "include/pb.h").read_text(), flags=re.S)
    letters = {"void": "v", "double": "d", "size_t": "z", "int64_t": "l", "pb_dim": "l"}
    letters |= {"pb_body": "B", "pb_progress_callback": "P", "pb_buffer": "M"}

    def letter(declaration):
        if "*" in declaration:
            return "s" if re.match(r"\s*const char \*(?!\*)", declaration) else "p"
        return letters.get(declaration.split()[0], "i")

    for name, ours in _library.PROTOTYPES.items():
        result, parameters = re.search(rf"PB_API ([^;(]*)\b{name}\(([^)]*)\)", header).groups()
        listed = [] if parameters == "void" else parameters.split(",")
        assert ours == "".join(map(letter, [result, *listed])), name
    assert ctypes.sizeof(_library.Buffer) == 2 * ctypes.sizeof(ctypes.c_void_p)


def test_operators_and_indexing_follow_numpy():
    def function(x, i):
        return [
            *(2 - x * x / 3, x**2 % 3, abs(-x) // 2, (x > 0) & ~(x >= 3), x != 1, i << 1 | 1),
            *(x[1], x[::-1, None, 1:], x[..., i], x.T.reshape([2, -1]), x.sum(0), x.max()),
            X + x,
        ]

    indices = np.array([3, -1, 0])
    graph = pb.Graph()
    for number, y in enumerate(
        function(graph.input("x", "f32", [3, 4]), graph.input("i", "i64", [3]))
    ):
        graph.output(f"y{number}", y)
    assert_close(pb.compile(graph)(X, indices), function(X, indices))


def test_ops_come_from_the_table():
    graph = pb.Graph()
    x = graph.input("x", "f32", [graph.dim("n", 1, 3, 9), 4])
    values, indices = ops.top_k(x, [2], axis=1)
    assert (values.shape, indices.type) == ((x.shape[0], 2), "i64")
    assert [part.shape[1] for part in ops.split(x, [1, 3], axis=-1)] == [1, 3]
    assert x.reshape([-1]).shape == (x.shape[0] * 4,)
    assert ops.and_(x > 0, True).type == "bool"
    assert "strides" in ops.conv.__doc__ and "softmax" in dir(ops)
    with pytest.raises(pb.Error, match="did you mean 'axis'"):
        ops.softmax(x, axes=1)


def test_control_flow():
    graph = pb.Graph()
    x = graph.input("x", "f32", [])
    (halved,) = graph.while_loop(lambda y: y > 1, lambda y: [y / 2], [x])
    (summed,) = graph.repeat(4, lambda turn, y: [y + turn.astype("f32")], [halved])
    graph.output("y", *graph.if_else(x > 0, lambda: [summed], lambda: [-x]))
    program = pb.compile(graph)
    assert (program(12), program(-3)) == (6.75, 3)


def test_an_exception_leaves_a_body():
    graph = pb.Graph()
    with pytest.raises(ZeroDivisionError):
        graph.repeat(2, lambda turn, y: [y + 1 / 0], [graph.constant(1.0)])


def test_variables_and_entry_points():
    graph = pb.Graph()
    total = graph.variable("total", np.float32(1))
    graph.entry("add")
    graph.assign(total, total + graph.input("x", "f32", []))
    graph.entry("read")
    graph.output("total", total * 1)
    program = pb.compile(graph)
    program["add"](2)
    assert (program["read"](), program.context().run("read")) == (3, 1)
    program.variables["total"] = 7
    assert dict(program.variables) == {"total": 7}
    program.variables.reset()
    assert program["read"]() == 1


@pytest.mark.parametrize("count, reduction", [(1, "none"), (1, "add"), (5000, "add")])
def test_a_bad_index_spoils_no_element_of_a_variable(count, reduction):
    graph = pb.Graph()
    table = graph.variable("table", np.float32([1, 2, 3]))
    at, new = graph.input("at", "i64", [count]), graph.input("new", "f32", [count])
    graph.assign(table, pb.ops.scatter_elements(table, at, new, reduction=reduction))
    program = pb.compile(graph)
    with pytest.raises(pb.Error, match="out of range"):
        program(np.full(count, 3), np.ones(count, np.float32))
    assert list(program.variables["table"]) == [1, 2, 3]


def test_arrays_come_in_order_or_by_name(affine):
    assert_close([affine(X, 1), affine(shift=2, x=X[:1])], [expected(X, 1), expected(X[:1], 2)])
    assert affine(X[:0], shift=0).shape == (0, 3)


def test_any_layout_works(affine):
    readonly = X.copy()
    readonly.flags.writeable = False
    for x in (
        np.asfortranarray(X),
        X[::-1],
        X.astype(">f4"),
        np.broadcast_to(X[0], (5, 4)),
        readonly,
    ):
        assert_close([affine(x, 0)], [expected(np.array(x, np.float32), 0)])


def test_any_producer_of_dlpack_works(affine):
    class Foreign:
        def __init__(self, array):
            self.__dlpack_device__ = array.__dlpack_device__
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    for x in X, X[::2]:
        assert_close([affine(Foreign(x), 0)], [expected(x, 0)])


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ((X.astype(float), 0), "'x' must be float32, but is float64"),
        ((X.T, 0), "'x'"),
        ((np.zeros((101, 4), np.float32), 0), "rows"),
        ((X,), r"takes \['x', 'shift'\]"),
        ((X.astype(np.complex64), 0), "no type for complex64"),
    ],
)
def test_a_wrong_call_loses_nothing(affine, inputs, words):
    with pytest.raises(pb.Error, match=words):
        affine(*inputs)
    assert_close([affine(X, 1)], [expected(X, 1)])


def test_a_size_that_depends_on_data():
    graph = pb.Graph()
    graph.output("places", ops.non_zero(graph.input("x", "f32", [3, 4])))
    program = pb.compile(graph)
    for x in X, np.maximum(X, 0), X:
        assert_close([program(x)], [np.array(np.nonzero(x))])


def test_an_output_with_no_bound_has_any_size(tmp_path):
    (tmp_path / "model.txt").write_text(f"""pb graph 1
        capacity room = 1:4:{2**40}
        size n = 0:4:{2**40} <= room
        count = input i64[]
        read n from count
        y = index i0 as [n]
        output y""")
    context = pb.compile(tmp_path / "model.txt").context()
    for count in 3, 100_000, 0, 200_000:
        assert np.array_equal(context(count), np.arange(count))
    assert context.profile(0, 300_000)
    with pytest.raises(pb.Error, match="out of memory: the output 'y'"):
        context(2**39)
    assert list(context(2)) == [0, 1]


def test_saving_and_loading(affine, tmp_path):
    path = tmp_path / "a model é.pbart"
    affine.save(path)
    for loaded in pb.load(path), pb.load(path.read_bytes()), pickle.loads(pickle.dumps(affine)):
        assert_close([loaded(X, 1)], [expected(X, 1)])
    with pytest.raises(pb.Error) as caught:
        pb.load(path.read_bytes()[:-1])
    assert pickle.loads(pickle.dumps(caught.value)).code == pb.Code.CORRUPT


def test_an_onnx_file_with_options(tmp_path):
    import onnx

    text = """<ir_version: 9, opset_import: ["": 20]>
        g (float[n, 4] x) => (float[n, 4] y) { y = Neg(x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    program = pb.compile(tmp_path / "m.onnx", dim={"n": (1, 2, 5)}, target=["cpu"], cache=False)
    assert_close([program(X)], [-X])
    assert program.dimensions == [{"name": "n", "minimum": 1, "typical": 2, "maximum": 5}]


def test_compile_knows_every_option_of_importing(tmp_path):
    with pytest.raises(pb.Error, match="this call takes") as refusal:
        pb.Graph().add_model(tmp_path, nothing_like_it=1)
    keys = str(refusal.value).split("takes: ")[1].split(", ")
    assert {*keys, "constant"} == set(pb.program._IMPORT_OPTIONS)


@pytest.mark.parametrize("is_external", [False, True])
def test_a_model_may_be_overwritten_once_it_is_imported(tmp_path, is_external):
    import onnx

    text = """<ir_version: 9, opset_import: ["": 20]>
        g (float[1] x) => (float[9000] y) { y = Add(x, w) }"""
    model, weights = onnx.parser.parse_model(text), np.arange(9000, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=is_external)
    graph = pb.Graph()
    graph.add_model(tmp_path / "m.onnx")
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    assert_close([pb.compile(graph)(np.float32([1]))], [weights + 1])


def test_threads_share_a_program(affine):
    wrong = []

    def call(rows):
        x = np.resize(X, (rows, 4))
        wrong.extend(
            rows for _ in range(300) if not np.array_equal(affine(x, rows), expected(x, rows))
        )

    threads = [threading.Thread(target=call, args=(rows,)) for rows in range(1, 7)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong


def test_a_run_releases_the_gil_and_can_be_cancelled():
    graph = pb.Graph()
    graph.output(
        "y", *graph.while_loop(lambda y: y > 0, lambda y: [y + 1], [graph.input("x", "f32", [])])
    )
    context = pb.compile(graph).context()
    is_over = threading.Event()

    def keep_cancelling():
        while not is_over.wait(0.05):
            context.cancel()

    threading.Thread(target=keep_cancelling).start()
    with pytest.raises(pb.Error, match="cancelled"):
        try:
            context(1)
        finally:
            is_over.set()
