"""The kernels and loops of linear algebra, by what defines their results. The matrices include
singular, badly scaled and degenerate ones."""

import numpy as np
import pytest

import pb
from agreement import IS_FULL_RUN
from pb import ops

random = np.random.default_rng(0)
# Symbolic sizes serve every shape with one program, by blocks. Fixed small ones take a kernel.
KINDS = [("f32", None), ("f32", (5, 5)), ("f64", (40, 19))]
pytestmark = pytest.mark.skipif(
    not IS_FULL_RUN, reason="it compiles many kernels; set PB_TEST_ALL=1"
)


def transposed(x):
    return x.swapaxes(-1, -2)


def matrices(rows, columns):
    a = random.normal(size=(8, rows, columns))
    a[1] = 0
    a[2] = np.eye(rows, columns)
    a[3] = 1
    a[4] *= 1e-25
    a[5] *= 1e25
    a[6] *= 0.5 ** np.arange(columns)
    return a


def assert_near(ours, exact, like):
    """Of each matrix, beside the size of `like`'s."""
    scale = abs(like).max((-2, -1), initial=0, keepdims=True) * (max(like.shape[1:]) + 8)
    assert ours.shape == exact.shape
    assert (abs(ours - exact) <= 4 * np.finfo(like.dtype).eps * scale).all()


def assert_orthonormal(q):
    identity = np.broadcast_to(np.eye(q.shape[-1], dtype=q.dtype), (len(q), *[q.shape[-1]] * 2))
    assert_near(transposed(q) @ q, identity, np.ones_like(q))


def cases(type, shape, build, is_square=False):
    """The matrices, and then the results of `build`."""
    graph = pb.Graph()
    rows, columns = shape or (graph.dim(name, 0, 8, 99) for name in "mn")
    sizes = [graph.dim("batch", 0, 8, 8), rows, rows if is_square else columns]
    for number, y in enumerate(build(graph.input("a", type, sizes))):
        graph.output(f"y{number}", y)
    program = pb.compile(graph)
    for rows, columns in [shape] if shape else [(1, 1), (0, 3), (2, 7), (16, 16), (37, 20)]:
        a = matrices(rows, rows if is_square else columns).astype(type.replace("f", "float"))
        yield a, *program(a)


@pytest.mark.parametrize(("type", "shape"), KINDS)
def test_triangular_factors_multiply_to_the_matrix(type, shape):
    for a, packed, permutation in cases(type, shape, lambda a: ops.lu(a)[:2]):
        count = min(a.shape[1:])
        lower = np.tril(packed, -1)[..., :count] + np.eye(a.shape[1], count)
        rows = np.take_along_axis(a, permutation[..., None], 1)
        assert_near(lower @ np.triu(packed)[:, :count], rows, a)
        assert (abs(lower) <= 1).all()


@pytest.mark.parametrize(("type", "shape"), KINDS)
def test_cholesky_solves_or_is_nan_from_the_pivot_that_fails(type, shape):
    def build(a):
        signs = ops.sign(a)
        gram = signs @ signs.moveaxis(-1, -2)
        definite = gram + ops.eye_like(gram[0]) * gram.graph.constant(a.shape[1], type)
        lower = ops.cholesky(definite - ops.trilu(gram, 1))
        return definite, lower, ops.cholesky_solve(lower, signs), ops.cholesky(gram)

    for a, definite, lower, x, failed in cases(type, shape, build, is_square=True):
        assert_near(lower, np.linalg.cholesky(definite.astype(np.float64)), lower)
        assert_near(definite @ x, np.sign(a), np.sign(a))
        assert (np.isnan(failed[1]) == np.tri(a.shape[1])).all()


@pytest.mark.parametrize(("type", "shape"), KINDS)
def test_orthogonal_factors_multiply_to_the_matrix(type, shape):
    for a, q, r, values, u, v in cases(type, shape, lambda a: [*ops.qr(a), *ops.svd(a)]):
        assert_near(q @ np.triu(r), a, a)
        assert_near(u * values[:, None] @ transposed(v), a, a)
        assert (np.diff(values) <= 0).all()
        for each in q, u, v:
            assert_orthonormal(each)


@pytest.mark.parametrize(("type", "shape"), KINDS)
def test_eigenvectors_diagonalize_the_lower_triangle(type, shape):
    for a, values, vectors in cases(type, shape, ops.eigh, is_square=True):
        symmetric = np.tril(a) + transposed(np.tril(a, -1))
        assert_near(vectors * values[:, None] @ transposed(vectors), symmetric, a)
        assert (np.diff(values) >= 0).all()
        assert_orthonormal(vectors)
