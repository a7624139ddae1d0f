"""Sizes that only a run knows, against ONNX Runtime: broadcasts, sizes from inputs and floats,
ranks that vary, and values that grow. Each model is compiled once, with no options.
"""

import os

import numpy as np
import pytest

import folders
from engines import Engine, Interpreted, Refusal

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1},
    int64[1] back = {-1}, float nought = {0}, bool yes = {1}, float[0] none = {}>"""


def floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def graph(ports, nodes):
    return f"{ports} {CONSTANTS} {{ {nodes} }}"


def branches(then, otherwise):
    """An If's attributes, from the nodes that give `t` and those that give `e`."""
    return f"<then_branch = a () => (t) {{ {then} }}, else_branch = b () => (e) {{ {otherwise} }}>"


def body(state, nodes):
    """A Loop's attribute, from the nodes that turn the state `v` into `w`."""
    return f"""<body = g (int64 i, bool go, {state} v) => (bool on, {state} w) {{
        on = Identity(go) {nodes} }}>"""


ATTENTION = """
    kt = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(x, kt)  m = Unsqueeze(mask, second)
    masked = Add(s, m)  p = Softmax(masked)  y = MatMul(p, x)"""
RESIZE = 'y = Resize<mode = "{}", coordinate_transformation_mode = "{}">(x, "", s)'
SCALED = "(float[1, 2, h, w] x, float[4] s) => (float[] y)"
SCALINGS = [
    (floats(1, 2, 5, 7), np.float32([1, 1, 2.5, 0.7])),
    (floats(1, 2, 9, 3), np.float32([1, 1, 0.2, 1.7])),
]
COUNT_ROWS = "rows = Shape<end = 1>(x)  n = Squeeze(rows)"
PIECES = "parts = SplitToSequence(x, lengths)"
PIECED = "(float[n, 2] x, int64[k] lengths, int64 at) => (float[] y)"
PIECINGS = [(floats(7, 2), ints(2, 0, 4, 1), 2), (floats(3, 2), ints(1, 2), -1)]

# By name: the ports, the nodes, and the inputs of each run.
WIDTHS = range(12)
MODELS = {
    **{
        f"nearest by {how} and {rounding}": (
            "(float[1, 1, 1, w] x, float[1, 1, 1, v] like) => (float[] y)",
            f"""s = Shape(like)  y = Resize<coordinate_transformation_mode = "{how}",
            nearest_mode = "{rounding}">(x, "", "", s)""",
            [(floats(1, 1, 1, w), floats(1, 1, 1, v)) for w, v in [(26, 64), (14, 16), (20, 6)]],
        )
        for how, rounding in [("asymmetric", "floor"), ("half_pixel", "round_prefer_floor")]
    },
    "many pieces of their own widths": (
        f"({', '.join(f'float[n, w{i}] x{i}' for i in WIDTHS)}) => (float[] y)",
        f"y = Concat<axis = 1>({', '.join(f'x{i}' for i in WIDTHS)})",
        [[floats(3, i * step % 11) for i in WIDTHS] for step in (1, 7)],
    ),
    "either side broadcasts": (
        "(float[n, m] a, float[n, m] b) => (float[] y)",
        "s = Add(a, b)  y = Mul(s, a)",
        [
            (floats(*a), floats(*b))
            for a, b in [((3, 40), (3, 40)), ((1, 40), (4, 1)), ((5, 1), (1, 1)), ((0, 3), (1, 3))]
        ],
    ),
    "three broadcast": (
        "(bool[?] c, float[?] a, float[?] b) => (float[] y, int64[1] size)",
        "y = Where(c, a, b)  size = Shape(y)",
        [(floats(c) > 0, floats(a), floats(b)) for c, a, b in [(1, 1, 9), (9, 1, 1), (1, 9, 9)]],
    ),
    "a symbol broadcasts to a constant": (
        "(float[n, 3] a, float[4, 3] b) => (float[] y)",
        "y = Sub(a, b)",
        [(floats(n, 3), floats(4, 3)) for n in (1, 4)],
    ),
    "the last row broadcasts": (
        "(float[n, 3] x) => (float[] y)",
        "end = Shape<end = 1>(x)  last = Slice(x, back, end)  y = Sub(x, last)",
        [(floats(n, 3),) for n in (5, 1, 0)],
    ),
    "batches of products broadcast": (
        "(float[n, 2, 3] a, float[n, 3, 4] b) => (float[] y)",
        "y = MatMul(a, b)",
        [(floats(a, 2, 3), floats(b, 3, 4)) for a, b in [(1, 3), (3, 1), (2, 2)]],
    ),
    "a product stretches where no softmax follows": (
        "(float[n, 2, 3] a, float[n, 3, k] b, float[n, 2, k] c) => (float[] y)",
        'p = Einsum<equation = "bij,bjk->bik">(a, b)  y = Add(p, c)',
        [
            (floats(a, 2, 3), floats(b, 3, k), floats(c, 2, 4))
            for a, b, c, k in [(1, 1, 3, 4), (1, 3, 1, 1), (2, 2, 2, 4)]
        ],
    ),
    "a mask broadcasts": (
        "(float[batch, length, 8] x, float[batch, length] mask) => (float[] y)",
        ATTENTION,
        [(floats(3, 20, 8), floats(*shape)) for shape in [(3, 20), (1, 20), (3, 1)]],
    ),
    "a count from data broadcasts": (
        "(float[n] x, float[m] b) => (float[] y)",
        "good = Greater(x, nought)  kept = Compress(x, good)  y = Add(kept, b)",
        [(np.float32(x), floats(m)) for x, m in [([1, -1], 4), ([1, 2], 1), ([-1], 1)]],
    ),
    "unrelated sizes share a name": (
        "(float[n, n] a, float[n] b) => (float[] y, float[] z)",
        "y = Neg(a)  z = Concat<axis = 0>(b, b)",
        [(floats(2, 3), floats(5))],
    ),
    "reshape": (
        "(float[n, 6] x, int64[3] shape) => (float[] y)",
        "r = Reshape(x, shape)  y = ReduceSum(r, second)",
        [(floats(4, 6), ints(*shape)) for shape in [(2, 3, 4), (0, -1, 2), (-1, 0, 1)]],
    ),
    "expand and tile": (
        "(float[n, 1] x, int64[2] shape) => (float[] y, float[] z, float[] zeros)",
        "y = Expand(x, shape)  z = Tile(x, shape)  zeros = ConstantOfShape(shape)",
        [(floats(3, 1), ints(1, 4)), (floats(1, 1), ints(2, 5)), (floats(2, 1), ints(2, 0))],
    ),
    "slice": (
        "(float[n, 3] x, int64[1] start, int64[1] end) => (float[] y)",
        "y = Slice(x, start, end)",
        [(floats(6, 3), ints(a), ints(b)) for a, b in [(1, 4), (-3, 2**63 - 1), (4, 2), (-9, -1)]],
    ),
    "slice with steps": (
        "(float[3, n] x, int64[1] start, int64[1] end, int64[1] step) => (float[] y)",
        "y = Slice(x, start, end, back, step)",
        [
            (floats(3, 7), *map(ints, bounds))
            for bounds in [(1, 7, 2), (-1, -(2**63), -1), (9, 2**63 - 1, -3), (5, 1, -(2**63))]
        ],
    ),
    "pad": (
        "(float[n, 4] x, int64[2] pads) => (float[] y, float[] z)",
        'y = Pad(x, pads, "", back)  z = Pad<mode = "reflect">(x, pads, "", back)',
        [(floats(2, 4), ints(*pads)) for pads in [(1, 2), (0, -2), (-1, 2)]],
    ),
    "top k and split": (
        "(float[n] x, int64[2] parts) => (float[] y, int64[] places, float[] z)",
        "k = Slice(parts, first, second)  y, places = TopK(x, k)  head, z = Split(x, parts)",
        [(floats(9), ints(3, 6)), (floats(4), ints(4, 0))],
    ),
    "range": (
        "(int64 start, int64 limit, int64 step) => (int64[] y)",
        "y = Range(start, limit, step)",
        [(2, 11, 4), (5, -3, -3), (3, 1, 1), (0, 5000, 1)],
    ),
    **{
        f"resize {mode} {transformation}": (SCALED, RESIZE.format(mode, transformation), SCALINGS)
        for mode, transformation in [
            ("nearest", "half_pixel"),
            ("linear", "pytorch_half_pixel"),
            ("linear", "align_corners"),
            ("linear", "half_pixel_symmetric"),
        ]
    },
    "the side of a square": (
        "(float[n] x) => (float[] y)",
        """size = Shape(x)  real = Cast<to = 1>(size)  root = Sqrt(real)  side = Cast<to = 7>(root)
        shape = Concat<axis = 0>(side, side)  y = Reshape(x, shape)""",
        [(floats(n),) for n in (49, 1, 144)],
    ),
    "half of a size": (
        "(float[n] x) => (float[] y) ",
        """size = Shape(x)  narrow = Cast<to = 6>(size)  real = Cast<to = 1>(narrow)
        two = Constant<value = float {2}>()  half = Div(real, two)  up = Ceil(half)
        end = Cast<to = 7>(up)  y = Slice(x, first, end)""",
        [(floats(n),) for n in (7, 0, 10)],
    ),
    "what follows a branch has either rank": (
        "(float[2, 3] x, bool c) => (float[] y, int64 rank)",
        f"""z = If(c) {branches("t = ReduceMax<keepdims = 0>(x, second)", "e = Neg(x)")}
        shape = Shape(z)  rank = Size(shape)  y = Flatten<axis = 0>(z)""",
        [(floats(2, 3), c) for c in (True, False)],
    ),
    "a rank leaves the branch that it varies in": (
        "(float[n, 3] x, bool c) => (float[] y)",
        f"""z = If(c) {branches("t = Squeeze(x)", "e = Neg(x)")}
        sums = CumSum(z, zero)  y = Flatten<axis = 0>(sums)""",
        [(floats(n, 3), c) for n in (1, 2) for c in (True, False)],
    ),
    "a branch reads its size": (
        "(float[n] x, bool c) => (float[] y)",
        f"""y = If(c) {branches("p = Less(x, nought)  t = Compress(x, p)", "e = Neg(x)")}""",
        [(floats(9), c) for c in (True, False)],
    ),
    "a state shrinks": (
        "(float[n] x, int64 count) => (float[] y)",
        f"""y = Loop(count, yes, x) {
            body("float[]", "mean = ReduceMean(v)  p = Less(v, mean)  w = Compress(v, p)")
        }""",
        [(floats(300), 3), (floats(5), 0), (floats(40), 2)],
    ),
    "a state doubles": (
        "(float[2] x, int64 count) => (float[] y)",
        f"""y = Loop(count, yes, x) {body("float[]", "u = Neg(v)  w = Concat<axis = 0>(v, u)")}""",
        [(floats(2), count) for count in (2, 9, 0)],
    ),
    "a state shares a name with the rows": (
        "(float[n, batch] x, float[batch] h) => (float[] y)",
        f"""{COUNT_ROWS} y = Loop(n, yes, h) {body("float[]", "r = Gather(x, i) w = Add(v, r)")}""",
        [(floats(4, 3), floats(3)), (floats(4, 1), floats(3))],
    ),
    "a loop appends some rows": (
        "(float[n, 3] x) => (float[] y)",
        f"""{COUNT_ROWS}  empty = SequenceEmpty()
        all = Loop(n, yes, empty) <body = g (int64 i, bool go, seq(float[]) v)
                                             => (bool on, seq(float[]) w) {{
            on = Identity(go)  row = Gather(x, i)  sum = ReduceSum(row)  c = Less(nought, sum)
            w = If(c) {branches("t = SequenceInsert(v, row)", "e = Identity(v)")} }}>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(all)""",
        [(floats(n, 3),) for n in (6, 200)],
    ),
    "a loop reads the sequence that it appends to": (
        "(float[2] x, int64 count) => (float[] y)",
        f"""start = SequenceConstruct(x)  all = Loop(count, yes, start) {
            body(
                "seq(float[])",
                "last = SequenceAt(v, i)  u = Concat<axis = 0>(last, x)  w = SequenceInsert(v, u)",
            )
        }  y = ConcatFromSequence<axis = 0>(all)""",
        [(floats(2), count) for count in (3, 0, 70)],
    ),
    "a piece is taken": (PIECED, f"{PIECES}  y = SequenceAt(parts, at)", PIECINGS),
    "a piece is moved": (
        PIECED,
        f"""{PIECES}  fewer = SequenceErase(parts, at)  more = SequenceInsert(fewer, x, one)
        y = ConcatFromSequence<axis = 0>(more)""",
        PIECINGS,
    ),
    "the last piece is shorter": (
        "(float[2, n] x, int64 size) => (float[] y, int64 count)",
        """parts = SplitToSequence<axis = 1>(x, size)  count = SequenceLength(parts)
        last = Sub(count, one)  y = SequenceAt(parts, last)""",
        [(floats(2, 7), 3), (floats(2, 6), 2), (floats(2, 2), 5)],
    ),
}
COMPILED = [
    "either side broadcasts",
    "slice",
    "many pieces of their own widths",
]  # beside those of cases/


def compare(save, name, make_engine):
    ports, nodes, runs = MODELS[name]
    path = save(19, graph(ports, nodes))
    engine, peer = make_engine(path), folders.onnx_runtime(path)
    for inputs in runs:
        given = {
            port.name: np.asarray(x) for port, x in zip(peer.get_inputs(), inputs, strict=True)
        }
        folders.assert_same(engine.run(given), peer.run(None, given), 1e-4, 1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_onnx_runtime(save, name):
    compare(save, name, Interpreted)


@pytest.mark.parametrize("name", MODELS if os.environ.get("PB_TEST_ALL") == "1" else COMPILED)
def test_it_compiles(save, name):
    compare(save, name, Engine)


def test_a_mask_with_sizes_of_its_own_costs_no_launch(save):
    path = save(19, graph(MODELS["a mask broadcasts"][0], ATTENTION))
    fixed = Engine(path, [("dim", "batch=2"), ("dim", "length=128")])
    assert Engine(path).launches() == fixed.launches()


def test_sizes_that_do_not_broadcast_fail_the_run(save):
    engine = Engine(save(19, "(float[n] a, float[m] b) => (float[] y) { y = Add(a, b) }"))
    with pytest.raises(
        Refusal, match=r"Add\(y\): the size m must be 1, or equal the other operand's, n"
    ):
        engine.run({"a": floats(2), "b": floats(3)})


def test_an_op_that_needs_two_sizes_equal_checks_them(save):
    text = "(float[n, 2] a, float[n, 2] b) => (float[] y) { y = Concat<axis = 1>(a, b) }"
    with pytest.raises(Refusal, match="must be equal"):
        Interpreted(save(19, text)).run({"a": floats(1, 2), "b": floats(3, 2)})


def test_an_output_keeps_its_declared_rank(save):
    nodes = f"y = If(c) {branches('t = Neg(x)', 'e = ReduceMax<keepdims = 0>(x)')}"
    engine, x = Interpreted(save(19, graph("(float[6] x, bool c) => (float y)", nodes))), floats(6)
    assert engine.run({"x": x, "c": np.array(False)})[0] == x.max()
    with pytest.raises(Refusal, match="another rank"):
        engine.run({"x": x, "c": np.array(True)})
