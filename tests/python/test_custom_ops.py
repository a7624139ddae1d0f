"""Ops that users define, by index expressions and by kernel source."""

import numpy as np
import onnx
import onnx.parser
import pytest

import pb

EXPRESSIONS = """
# Min-plus product.
op shortest(a[m, k], b[k, n]) -> y[m, n]
    y[i, j] = min(l < k: a[i, l] + b[l, j])

op project(a[m, k], b[k, n], gain = 1) -> y[n, m]
    y[j, i] = tanh(gain * sum(l < k: a[i, l] * b[l, j]))

op blur(x[..., n], reach = 1) -> y[..., n]
    y[..., i] = sum(t < 2 * reach + 1: x[..., i + t - reach]) / (2 * reach + 1)

op standardize(x[..., n]) -> y[..., n], mean[...]
    mean[...] = sum(i < n: x[..., i]) / n
    gap[..., i < n] = x[..., i] - mean[...]
    y[..., i] = gap[..., i] / sqrt(sum(j < n: gap[..., j] * gap[..., j]) / n)

op pick(table[v, c], ids: i64[n]) -> y[n, c]
    y[i, j] = select(j <= i, table[ids[i], j], -inf)
"""

KERNELS = """op acme.Extent(x: f32[..., n], margin = 0) -> low[...], high[...]
kernel cpu tasks leading
    void kernel(const f32 *x, f32 *low, f32 *high, i64 rows, i64 n, f64 margin, i64 row) {
        low[row] = high[row] = x[row * n];
        for (i64 i = row * n; i < (row + 1) * n; i++) {
            low[row] = min_f32(low[row], x[i] - margin);
            high[row] = max_f32(high[row], x[i] + margin);
        }
    }
end
kernel gpu tasks (leading + 63) / 64 threads 64
    __device__ void kernel(const f32 *x, f32 *low, f32 *high, i64 rows, i64 n, f64 margin, i64 at) {
        i64 row = 64 * at + thread_id();
        for (i64 i = 0; row < rows && i < n; i++) {
            f32 element = x[row * n + i];
            low[row] = min_f32(i ? low[row] : element, element - margin);
            high[row] = max_f32(i ? high[row] : element, element + margin);
        }
    }
end
"""

RANDOM = np.random.default_rng(0)
A, B = RANDOM.standard_normal((33, 20)), RANDOM.standard_normal((20, 17))
X = RANDOM.standard_normal((3, 40, 9)).astype(np.float32)


def applied(text, name, arrays, results=1, **attributes):
    graph = pb.Graph()
    graph.define_ops(text)
    inputs = [graph.input(f"x{i}", x.dtype, x.shape) for i, x in enumerate(arrays)]
    return graph, inputs, graph.op(name, inputs, results, **attributes)


def run(name, *arrays, results=1, **attributes):
    graph, _, outputs = applied(EXPRESSIONS, name, arrays, results, **attributes)
    for i, y in enumerate(outputs):
        graph.output(f"y{i}", y)
    return pb.compile(graph)(*arrays)


def test_expressions_mean_what_they_say():
    np.testing.assert_allclose(run("shortest", A, B), (A[:, :, None] + B).min(1))
    np.testing.assert_allclose(run("project", A, B, gain=0.25), np.tanh(A @ B / 4).T)
    padded = np.pad(X, [(0, 0), (0, 0), (2, 2)])
    blurred = sum(padded[..., t : t + 9] for t in range(5)) / 5
    np.testing.assert_allclose(run("blur", X, reach=2), blurred, atol=1e-6)
    y, mean = run("standardize", X, results=2)
    np.testing.assert_allclose(mean, X.mean(-1), atol=1e-6)
    np.testing.assert_allclose(y, (X - mean[..., None]) / X.std(-1, keepdims=True), atol=1e-5)
    ids = np.int64([5, 0, -1, 5])
    np.testing.assert_array_equal(run("pick", B, ids), np.where(np.tri(4, 17), B[ids], -np.inf))


def test_an_expression_fuses_and_differentiates():
    graph, inputs, (y,) = applied(EXPRESSIONS, "project", [A, B])
    graph.output("y", y + 1)
    assert "contract" in graph.describe()
    assert pb.compile(graph).describe()["targets"][0]["launches"] == 1
    graph.output("slope", graph.gradients(y, inputs)[0])
    np.testing.assert_allclose(pb.compile(graph)(A, B)[1], (1 - np.tanh(A @ B) ** 2) @ B.T)


def test_a_kernel_is_one_launch_and_survives_the_text_form(tmp_path):
    graph = pb.Graph()
    graph.define_ops(KERNELS)
    x = graph.input("x", "f32", [graph.dim("batch", 1, 2, 8), 40, 9])
    low, high = graph.op("acme.Extent", [x], 2, margin=0.5)
    graph.output("width", high - low)
    assert pb.compile(graph).describe()["targets"][0]["launches"] <= 3  # two sizes of the map
    (tmp_path / "graph.txt").write_text(graph.describe())
    for source in graph, tmp_path / "graph.txt":
        np.testing.assert_allclose(pb.compile(source)(X), np.ptp(X, -1) + 1, rtol=1e-6)
    with pytest.raises(pb.Error, match="has no gradient"):
        graph.gradients(high, [x])


@pytest.fixture
def model(tmp_path):
    """An ONNX model with an op of each kind, as ops.txt defines them."""
    text = """<ir_version: 9, opset_import: ["": 18, "acme": 1]>
    unknown (float[3, 40, 9] x) => (float[3, 40] y) {
        smooth = acme.blur<reach = 0>(x)
        doubled = Add(smooth, x)
        low, high = acme.Extent<margin = 1.0>(doubled)
        y = Sub(high, low)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    (tmp_path / "ops.txt").write_text(KERNELS + EXPRESSIONS, "utf-8-sig", newline="\r\n")
    return "compile", tmp_path / "model.onnx", "-o", tmp_path / "m.pbart"


def test_unknown_onnx_ops_run_in_a_runtime_only_program(build, execute, model, tmp_path):
    assert "acme.Extent" in execute(build / "pb", *model, status=1).stderr
    execute(build / "pb", *model, "--ops", tmp_path / "ops.txt")
    X.tofile(tmp_path / "x")
    execute(build / "examples/runner", "m.pbart", "x", "y", cwd=tmp_path, env={"PATH": ""})
    found = np.fromfile(tmp_path / "y", np.float32)
    np.testing.assert_allclose(found, 2 * np.ptp(X, -1).ravel() + 2, rtol=1e-6)


@pytest.mark.parametrize("architecture", ["sm_90", "gfx942", "cuda"])
def test_a_kernel_runs_on_a_gpu(build, execute, place, model, tmp_path, architecture):
    if architecture == "cuda" and not any(each["name"] == "cuda:0" for each in pb.devices()):
        pytest.skip("it needs a GPU")
    device, environment = place(architecture)
    options = {"cwd": tmp_path, "env": environment}
    execute(build / "pb", *model, "--ops", "ops.txt", "--target", device, **options)
    np.save(tmp_path / "x.npy", X)
    execute(build / "pb", "run", "m.pbart", "--input=x=x.npy", "--output-dir=.", **options)
    np.testing.assert_allclose(np.load(tmp_path / "0.npy"), 2 * np.ptp(X, -1) + 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "old", "new", "complaint"),
    [
        ("cpu", "x[i] - margin", "x[i] - nothing", r"acme\.Extent:6:\d+: error: .*nothing"),
        ("cpu", "void kernel(const f32", "void kernel(const f64", r"Extent:3:\d+: error: conflict"),
        ("cuda:sm_90", "thread_id()", "nothing", r"acme\.Extent\(13\): error: .*nothing"),
        ("cpu", "kernel cpu", "kernel hip", "has no kernel for cpu"),
    ],
)
def test_the_compiler_speaks_of_the_users_lines(target, old, new, complaint):
    graph, _, (low,) = applied(KERNELS.replace(old, new, 1), "acme.Extent", [X])
    graph.output("low", low)
    with pytest.raises(pb.Error) as caught:
        pb.compile(graph, target=target)
    if caught.value.code == pb.Code.UNAVAILABLE and target != "cpu":
        pytest.skip(str(caught.value))
    caught.match(complaint)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("f(x[m, n]) -> y[n]", "line 1 .*expected 'op'"),
        ("op add(x[m, n]) -> y[n]", "already an op named 'add'"),
        ("op f(x[n]) -> y[n]", "needs 1 axes, but is f64.33, 20"),
        ("op f(x[n, n]) -> y[n]", "sizes called 'n'"),
        ("op f(x: f32[m, n]) -> y[n]", "must be f32"),
        ("op f(x[m, n]) -> y[n]", "no line defines the result 'y'"),
        ("op f(x[m, n]) -> y[n]\n\n y[i] = x[i]", "op 'f', line 3: .*takes 2 subscripts"),
        ("op f(x[m, n]) -> y[n]\n y[i] = ext(x[0, i])", "did you mean 'exp'"),
        ("op f(x[m, n]) -> y[n]\n y[i] = x[j, i]", "'j' is not declared"),
        ("op f(x[m, n]) -> y[n]\n y[i] = sum(j < i: x[j, i])", "depends on another index"),
        ("op f(x[m, n]) -> y[n]\n y[i] = " + "(" * 9999, "nested more than"),
        ("op f(x[m, n]) -> y[n]\nkernel cpu\n void kernel() {}", "just 'end'"),
    ],
)
def test_mistakes_are_explained(text, complaint):
    with pytest.raises(pb.Error, match=complaint):
        applied(text, "f", [A])
