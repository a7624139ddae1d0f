"""What the importer itself decides, against ONNX Runtime: old opsets, control flow, sequences.

Models are written in ONNX's text syntax. Each is compiled once and run on all of its inputs.
"""

import numpy as np
import pytest

import folders
from engines import Engine, Refusal


def floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


@pytest.fixture
def compare(save):
    def compare(opset, text, *runs, settings=()):
        path = save(opset, text)
        engine, peer = Engine(path, settings), folders.onnx_runtime(path)
        for inputs in runs:
            given = {name: np.asarray(value) for name, value in inputs.items()}
            folders.assert_same(engine.run(given), peer.run(None, given), 1e-4, 1e-5)

    return compare


SCALES = "s = Constant<value = float[4] {1, 1, %s}>()"
OLD_OPSETS = {
    "clip": (7, "y = Clip<min = -0.5, max = 0.25>(x)"),
    "clip_one_side": (10, "y = Clip<max = 0.25>(x)"),
    "dropout": (7, "y = Dropout<ratio = 0.3>(x)"),
    "pad": (10, "y = Pad<pads = [0, 0, 1, 2, 0, 1, -1, 0], value = 1.5>(x)"),
    "pad_reflect": (7, 'y = Pad<pads = [0, 0, 1, 2, 0, 0, 2, 0], mode = "reflect">(x)'),
    "reduce_sum": (12, "y = ReduceSum<axes = [1, -1], keepdims = 0>(x)"),
    "reduce_mean": (17, "y = ReduceMean<axes = [2]>(x)"),
    "reduce_all": (7, "y = ReduceMax(x)"),
    "slice": (9, "y = Slice<starts = [1, -3], ends = [100, -1], axes = [1, 3]>(x)"),
    "split": (11, "a, y = Split<axis = 3, split = [2, 3]>(x)"),
    "split_evenly": (13, "a, y = Split<axis = 1>(x)"),
    "squeeze": (11, "a = Unsqueeze<axes = [0, -1]>(x) y = Squeeze<axes = [0]>(a)"),
    "top_k": (9, "y, i = TopK<k = 2>(x)"),
    "softmax": (11, "y = Softmax(x)"),
    "log_softmax": (7, "y = LogSoftmax<axis = 2>(x)"),
    "hardmax": (12, "y = Hardmax<axis = -3>(x)"),
    "upsample_7": (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)"),
    "upsample_9": (9, SCALES % "2, 3" + ' y = Upsample<mode = "linear">(x, s)'),
    "resize_nearest": (10, SCALES % "0.7, 1.7" + " y = Resize(x, s)"),
    "resize_linear": (10, SCALES % "0.7, 1.7" + ' y = Resize<mode = "linear">(x, s)'),
    "resize_empty_inputs": (
        11,
        "e = Constant<value = float[0] {}>() s = Constant<value = int64[4] {2, 4, 5, 9}>()"
        " y = Resize(x, e, e, s)",
    ),
    "scatter": (
        9,
        "i = Constant<value = int64[1, 1, 1, 2] {3, 1}>()"
        " u = Constant<value = float[1, 1, 1, 2] {7, 8}>() y = Scatter<axis = 3>(x, i, u)",
    ),
    "grid_sample": (16, 'g = Slice(x, starts, ends, axes) y = GridSample<mode = "bicubic">(x, g)'),
    "batch_norm_per_element": (
        7,
        "m = ReduceMean<axes = [0], keepdims = 0>(x) v = Abs(m)"
        " y = BatchNormalization<spatial = 0>(x, m, v, m, v)",
    ),
    "group_norm": (
        18,
        "s = Constant<value = float[2] {2, 3}>() y = GroupNormalization<num_groups = 2>(x, s, s)",
    ),
    "roi_align": (
        10,
        "r = Constant<value = float[1, 4] {0.5, 0, 3, 2}>()"
        " y = RoiAlign<output_height = 2, output_width = 2>(x, r, starts)",
    ),
    "hamming_window": (17, "n = Constant<value = int64 {7}>() y = HammingWindow(n)"),
}


@pytest.mark.parametrize(("opset", "nodes"), OLD_OPSETS.values(), ids=OLD_OPSETS)
def test_old_opset(compare, opset, nodes):
    constants = "<int64[1] starts = {0}, int64[1] ends = {2}, int64[1] axes = {3}>"
    ports = "(float[2, 4, 3, 5] x) => (float[] y)"
    compare(opset, f"{ports} {constants} {{ {nodes} }}", {"x": floats(2, 4, 3, 5)})


def test_if_on_a_symbolic_shape_is_folded(compare):
    text = """(float[n, 3] x) => (float[] y) <int64[1] zero = {0}> {
        n = Shape<end = 1>(x)
        c = Greater(n, zero)
        y = If(c) <then_branch = a () => (float[] t) { t = Neg(x) },
                   else_branch = b () => (float[] e) { e = Unsqueeze(x, zero) }>
    }"""
    compare(17, text, {"x": floats(1, 3)}, {"x": floats(4, 3)})


def test_branches_differ_in_shape(compare):
    text = """(float[n, 3] x, bool c) => (float[] y) {
        z = If(c) <then_branch = a () => (float[] t) { t = Concat<axis = 0>(x, x) },
                   else_branch = b () => (float[] e) { e = ReduceMax<axes = [1]>(x) }>
        y = Exp(z)
    }"""
    compare(17, text, {"x": floats(2, 3), "c": True}, {"x": floats(5, 3), "c": False})


def test_a_branch_that_cannot_fit_fails_only_when_taken(save):
    text = """(float[6] x, bool c) => (float[] y) <int64[2] good = {2, 3}, int64[2] bad = {2, 4}> {
        y = If(c) <then_branch = a () => (float[] t) { t = Reshape(x, good) },
                   else_branch = b () => (float[] e) { e = Reshape(x, bad) }>
    }"""
    engine, x = Engine(save(17, text)), floats(6)
    np.testing.assert_array_equal(engine.run({"x": x, "c": np.array(True)})[0], x.reshape(2, 3))
    with pytest.raises(Refusal, match=r"else branch cannot run.*Reshape\(e\)"):
        engine.run({"x": x, "c": np.array(False)})


COUNTED_LOOP = """(float[2] x, int64 n) => (float[2] y, float[] rows) {
    y, rows = Loop(n, "", x) <body = g (int64 i, bool go, float[2] v)
                                 => (bool on, float[2] w, float[2] row) {
        on = Identity(go)
        f = Cast<to = 1>(i)
        w = Add(v, f)
        row = Mul(w, x)
    }>
}"""


def test_loop_with_a_run_time_count(compare):
    compare(17, COUNTED_LOOP, *({"x": floats(2), "n": n} for n in (5, 1, 0)))


def test_loop_results_have_only_the_bound_that_is_given(save, compare):
    inputs = {"x": floats(2), "n": np.array(4097)}
    compare(17, COUNTED_LOOP, inputs)
    with pytest.raises(Refusal, match="data_size"):
        Engine(save(17, COUNTED_LOOP), [("dim", "data_size=4096")]).run(inputs)


def test_while_loop_with_a_growing_value(compare):
    text = """(float[1] x, float limit) => (float[] y) {
        go = Less(x, limit)
        y = Loop("", go, x) <body = g (int64 i, bool[1] c, float[] v) => (bool[1] on, float[] w) {
            total = ReduceSum(v)
            w = Concat<axis = 0>(v, total)
            on = Less(total, limit)
        }>
    }"""
    compare(17, text, *({"x": np.float32([1]), "limit": np.float32(n)} for n in (100, 3, 0)))


def test_shapes_depend_on_the_counter(compare):
    text = """(float[n, 2] x) => (float[] y) <int64[1] zero = {0}, int64[1] one = {1}> {
        s = Shape<end = 1>(x)
        n = Squeeze(s)
        y = Loop(n, "") <body = g (int64 i, bool go) => (bool on, float[2] row) {
            on = Identity(go)
            end = Add(i, one)
            front = Slice(x, zero, end)
            row = ReduceMean<axes = [0], keepdims = 0>(front)
        }>
    }"""
    compare(17, text, {"x": floats(5, 2)}, {"x": floats(1, 2)})


def test_a_loop_that_doubles_a_shape_is_unrolled(compare):
    text = """(float[2] x) => (float[] y) <int64 n = {3}> {
        y = Loop(n, "", x) <body = g (int64 i, bool go, float[] v) => (bool on, float[] w) {
            on = Identity(go)
            negated = Neg(v)
            w = Concat<axis = 0>(v, negated)
        }>
    }"""
    compare(17, text, {"x": floats(2)})


def test_nested_loops_and_a_branch(compare):
    text = """(float[2] x, int64 n) => (float[2] y) <int64 two = {2}> {
        y = Loop(n, "", x) <body = g (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
            on = Identity(go)
            w = Loop(i, "", v) <body = h (int64 j, bool c, float[2] a) => (bool d, float[2] b) {
                d = Identity(c)
                early = Less(j, two)
                b = If(early) <then_branch = p () => (float[2] t) { t = Add(a, x) },
                               else_branch = q () => (float[2] e) { e = Mul(a, v) }>
            }>
        }>
    }"""
    compare(17, text, {"x": floats(2), "n": 4}, {"x": floats(2), "n": 0})


@pytest.mark.parametrize("steps", ["5", "n"])
def test_unbind_append_and_stack_as_scripts_export_them(compare, steps):
    text = f"""(float[2, {steps}, 3] x, float[2, 3] h) => (float[] y, float[] flat) {{
        parts = SplitToSequence<axis = 1, keepdims = 0>(x)
        n = SequenceLength(parts)
        empty = SequenceEmpty()
        last, all = Loop(n, "", h, empty) <body = g
            (int64 i, bool go, float[2, 3] v, seq(float[2, 3]) s)
            => (bool on, float[2, 3] w, seq(float[2, 3]) t) {{
            on = Identity(go)
            part = SequenceAt(parts, i)
            w = Add(v, part)
            t = SequenceInsert(s, w)
        }}>
        y = ConcatFromSequence<axis = -1, new_axis = 1>(all)
        flat = ConcatFromSequence<axis = 1>(all)
    }}"""
    compare(17, text, {"x": floats(2, 5, 3), "h": floats(2, 3)})


def test_a_list_with_elements_is_appended_to_before_other_states(compare):
    text = """(float[n, 3] x, float[3] h) => (float[] y, float[3] last, float[] negated) {
        parts = SplitToSequence<keepdims = 0>(x)
        n = SequenceLength(parts)
        first = SequenceConstruct(h)
        all, last, negated = Loop(n, "", first, h) <body = g
            (int64 i, bool go, seq(float[3]) s, float[3] v)
            => (bool on, seq(float[3]) t, float[3] w, float[3] row) {
            on = Identity(go)
            part = SequenceAt(parts, i)
            w = Add(v, part)
            t = SequenceInsert(s, w)
            row = Neg(w)
        }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
    }"""
    compare(17, text, *({"x": floats(n, 3), "h": floats(3)} for n in (4, 1)))


def test_a_loop_appends_elements_of_different_shapes(compare):
    text = """(float[4] x) => (float[] y) <int64 n = {3}, int64[1] zero = {0}, int64[1] one = {1}> {
        empty = SequenceEmpty()
        all = Loop(n, "", empty) <body = g (int64 i, bool go, seq(float[]) s)
                                     => (bool on, seq(float[]) t) {
            on = Identity(go)
            end = Add(i, one)
            front = Slice(x, zero, end)
            t = SequenceInsert(s, front)
        }>
        y = ConcatFromSequence<axis = 0>(all)
    }"""
    compare(17, text, {"x": floats(4)})


def test_lists_of_tensors(compare):
    text = """(float[n, 7] x) => (float[] y, float[] z, int64 count)
        <int64 three = {3}, int64 back = {-2}, int64[2] sizes = {5, 2}> {
        thirds = SplitToSequence<axis = 1>(x, three)
        uneven = SplitToSequence<axis = -1>(x, sizes)
        z = SequenceAt(uneven, back)
        more = SequenceInsert(thirds, z, back)
        fewer = SequenceErase(more, three)
        mapped = SequenceMap(fewer) <body = g (float[] a) => (float[] b) { b = Neg(a) }>
        count = SequenceLength(mapped)
        y = ConcatFromSequence<axis = 1>(mapped)
    }"""
    compare(17, text, {"x": floats(3, 7)})


def test_optionals(compare):
    text = """(float[2] x) => (float[2] y) {
        maybe = Optional(x)
        has = OptionalHasElement(maybe)
        y = If(has) <then_branch = a () => (float[2] t) { t = OptionalGetElement(maybe) },
                     else_branch = b () => (float[2] e) { e = Neg(x) }>
    }"""
    compare(17, text, {"x": floats(2)})


def test_scan_along_any_axis_in_either_direction(compare):
    text = """(float[2] h, float[2, n] a, float[n, 2] b) => (float[2] last, float[] y, float[] z) {
        last, y, z = Scan(h, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [0, 1], scan_output_axes = [1, 0],
            scan_output_directions = [0, 1],
            body = g (float[2] v, float[2] p, float[2] q) => (float[2] w, float[2] r, float[2] s) {
                r = Mul(v, p)
                w = Add(r, q)
                s = Neg(w)
            }>
    }"""
    compare(17, text, *({"h": floats(2), "a": floats(2, n), "b": floats(n, 2)} for n in (4, 1)))


def test_functions_have_defaults_and_their_own_subgraphs(compare):
    text = """(float[4] x, bool c) => (float[4] y) {
        a = local.leaky(x, c)
        y = local.leaky<slope = 0.25>(a, c)
    }
    <domain: "local", opset_import: ["" : 17]>
    leaky <slope: float = 0.5> (x, c) => (y) {
        y = If(c) <then_branch = a () => (float[4] t) { t = LeakyRelu<alpha: float = @slope>(x) },
                   else_branch = b () => (float[4] e) { e = Identity(x) }>
    }"""
    compare(17, text, {"x": floats(4), "c": True}, {"x": floats(4), "c": False})


def test_the_refusal_of_run_time_axes_names_the_input(save):
    text = "(float[6] x, int64[1] wanted) => (float[] y) { y = Unsqueeze(x, wanted) }"
    with pytest.raises(Refusal, match="depends on the input 'wanted'"):
        Engine(save(17, text)).run({"x": floats(6), "wanted": np.array([1])})


def test_a_size_that_is_taken_to_be_steady_is_checked(save):
    text = """(float[3] x, int64 n) => (float[] y) <int64[1] zero = {0}, int64[1] one = {1}> {
        y = Loop(n, "") <body = g (int64 i, bool go) => (bool on, float[] row) {
            on = Identity(go)
            start = Add(i, zero)
            end = Add(i, one)
            row = Slice(x, start, end)
        }>
    }"""
    engine, x = Engine(save(17, text)), floats(3)
    np.testing.assert_array_equal(engine.run({"x": x, "n": np.array(3)})[0], x[:, None])
    with pytest.raises(Refusal, match=r"Loop\(y\)"):
        engine.run({"x": x, "n": np.array(4)})


def test_sizes_computed_from_data(compare):
    text = """(float[n, 3] x) => (float[] y, int64[] steps, float[] front)
        <int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] three = {3}> {
        magnitude = ReduceL1<keepdims = 0>(x)
        count = Cast<to = 7>(magnitude)
        steps = Range(zero, count, one)
        counts = Unsqueeze(count, first)
        shape = Concat<axis = 0>(counts, three)
        row = ReduceMax<axes = [0]>(x)
        y = Expand(row, shape)
        quarter = Div(counts, three)
        front = Slice(x, first, quarter)
    }"""
    compare(17, text, {"x": floats(9, 3)}, {"x": floats(2, 3)}, {"x": floats(1, 3) / 100})


def test_sizes_from_an_input_when_a_bound_is_given(compare):
    text = "(float[12] x, int64[2] wanted) => (float[] y) { y = Reshape(x, wanted) }"
    runs = [{"x": floats(12), "wanted": shape} for shape in ([2, 6], [4, 3])]
    compare(17, text, *runs, settings=[("dim", "data_size=12")])
