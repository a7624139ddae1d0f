"""What keeps compiling short: layers that share a kernel, and kernels that share a unit."""

import numpy as np

import pb
from pb import ops

X = np.random.default_rng(0).normal(size=(5, 1000)).astype(np.float32)


def kernel_count(program):
    return program.describe()["targets"][0]["distinct_kernels"]


def test_layers_that_differ_in_scales_and_slices_share_a_kernel():
    graph = pb.Graph()
    x, layers = graph.input("x", "f32", X.shape), [(100, 0.37), (300, -1.9), (701, 41.0)]
    for start, scale in layers:
        graph.output(f"from{start}", ops.cum_sum(x[:, start : start + 21] * scale, 1))
    program = pb.compile(graph)
    for result, (start, scale) in zip(program(X), layers, strict=True):
        np.testing.assert_allclose(result, (X[:, start : start + 21] * scale).cumsum(1), 1e-4, 1e-4)
    assert kernel_count(program) == 1


def test_interleaved_branches_keep_their_own_reductions():
    graph, shape = pb.Graph(), (512, 512)
    branches = [graph.input(f"x{i}", "f32", shape) for i in range(3)]
    means = [x.mean(1, keepdims=True) for x in branches]
    for i, (x, mean) in enumerate(zip(branches, means, strict=True)):
        graph.output(f"y{i}", ((x - mean) * (x - mean)).mean(1))
    program, given = pb.compile(graph), np.random.default_rng(0).random((3, *shape), np.float32)
    np.testing.assert_allclose(program(*given), given.var(2), 1e-5)
    assert kernel_count(program) == 1


WORK = [
    (lambda x: ops.cum_sum(x, 1), lambda x: x.cumsum(1)),
    (lambda x: x @ x.transpose([1, 0]), lambda x: x @ x.T),
    (lambda x: x.max(1), lambda x: x.max(1)),
    (lambda x: x.sum(0), lambda x: x.sum(0)),
    (lambda x: (x * 64).astype("i64") + 1, lambda x: (x * 64).astype(np.int64) + 1),
]


def test_a_large_programs_code_does_not_depend_on_the_cache(tmp_path):
    widths = range(9, 16)

    def compiled(**options):
        graph = pb.Graph()
        for width in widths:
            for number, (ours, _) in enumerate(WORK):
                x = graph.input(f"x{width}_{number}", "f32", [5, width])
                graph.output(f"y{width}_{number}", ours(x))
        return pb.compile(graph, **options)

    program = compiled(cache=tmp_path / "cache", dump=tmp_path / "dump")
    cases = [(X[:, :width].copy(), theirs) for width in widths for _, theirs in WORK]
    for result, (x, theirs) in zip(program(*(x for x, _ in cases)), cases, strict=True):
        np.testing.assert_allclose(result, theirs(x), 1e-4, 1e-5)
    assert len([*tmp_path.glob("dump/*/*.o")]) < kernel_count(program)

    for entry in sorted((tmp_path / "cache").glob("*.kernel"))[::4]:
        entry.unlink()
    program.save(tmp_path / "first.pbart")
    compiled(cache=tmp_path / "cache").save(tmp_path / "second.pbart")
    assert (tmp_path / "first.pbart").read_bytes() == (tmp_path / "second.pbart").read_bytes()
