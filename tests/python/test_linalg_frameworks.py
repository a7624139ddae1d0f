"""Linear algebra and special functions in each framework, with what it makes of bad matrices and of
the edges of domains. PyTorch's ordinary cases are in test_torch_opinfo.py."""

import numpy as np
import pytest

import pb
from agreement import IS_FULL_RUN, check_expressions

random = np.random.default_rng(0)
SQUARES = random.normal(size=(2, 3, 3)) + 2 * np.eye(3)
ARRAYS = {
    "a": SQUARES,
    "s": SQUARES @ SQUARES.swapaxes(1, 2),
    "b": random.normal(size=(2, 3, 2)),
    "bad": np.array([[[1, 2], [2, 1]], [[2, 1], [1, 2]], [[1, 2], [2, 4]]]),
    "x": random.uniform(0.1, 4, 6),
    "e": np.array([0, -0.0, 1, -1, -2, 0.5, -0.5, 3, np.inf, -np.inf, np.nan]),
}
slow = pytest.mark.skipif(not IS_FULL_RUN, reason="it compiles many kernels; set PB_TEST_ALL=1")

TORCH = {
    "infos": """
        la.cholesky_ex(bad)[1], la.lu_factor_ex(bad), la.inv_ex(bad)[1], la.slogdet(bad)
        la.solve(a, b)
    """,
    "edges": """
        sp.gammaln(e), sp.digamma(e), sp.polygamma(2, e[:8]), sp.erfcx(e)
        sp.log_ndtr(e), sp.ndtri(e)
        sp.i0(e), sp.i1(e), sp.i0e(e), sp.i1e(e), sp.airy_ai(e), sp.spherical_bessel_j0(e)
        sp.bessel_j0(e), sp.bessel_j1(e), sp.bessel_y0(e), sp.bessel_y1(e), sp.modified_bessel_i1(e)
        sp.modified_bessel_k0(e), sp.modified_bessel_k1(e), sp.scaled_modified_bessel_k0(e)
        sp.gammainc(e[:, None], e), sp.gammaincc(e[:, None], e), sp.zeta(e[:8, None], e[:8])
        sp.shifted_chebyshev_polynomial_v(x, e[:8, None]), sp.hermite_polynomial_h(x, 3)
        sp.chebyshev_polynomial_u(x - 2, 4), sp.chebyshev_polynomial_w(0.5, x)
    """,
}
JAX = {
    "solving": """
        la.cholesky(bad), la.solve(a, b), la.slogdet(bad), sl.lu_factor(a)
    """,
    "factors": """
        la.inv(a), la.qr(b, "complete"), la.qr(b, "raw"), sl.lu(b[0]), sl.cho_solve((a, True), b)
        lax.linalg.triangular_solve(a, b.mT, lower=True, transpose_a=True)
        sl.solve_triangular(a, b)
        [abs(y) for y in (*la.eigh(a, "U", False), *la.svd(b.mT, False))], la.pinv(b), sl.expm(a[0])
        lax.linalg.tridiagonal_solve(a[:, 0].at[:, 0].set(0), a[:, 1], a[:, 2].at[:, 2].set(0), b)
        lax.linalg.lu_pivots_to_permutation(sl.lu_factor(a)[1], 4), la.lstsq(b[0], a[0])[:3]
        jax.grad(lambda s: la.cholesky(s).sum() + la.slogdet(s)[1][1] + la.eigvalsh(s)[0, 0])(s)
    """,
    "edges": """
        lax.lgamma(e), lax.digamma(e), lax.polygamma(2.0, x), lax.bessel_i0e(e), lax.bessel_i1e(e)
        lax.igamma(e[2:, None], e[None]), lax.igammac(e[:, None], e[None]), lax.zeta(x + 1, x)
        lax.betainc(*jnp.meshgrid(e, e, e)), jax.grad(lambda a: sp.gammainc(a, x[::-1]).sum())(x)
    """,
}
TENSORFLOW = {
    # Above the diagonal of a failed Cholesky, TensorFlow's result differs from run to run.
    "solving": """
        la.band_part(la.cholesky(bad), -1, 0), la.cholesky(s)
        la.solve(a, b, adjoint=True), la.slogdet(bad), la.lu(a)
    """,
    "factors": """
        la.inv(a), la.det(a), la.qr(b, True), la.triangular_solve(a, b, False, True), la.logdet(s)
        [abs(y) for y in (*la.eigh(a), *la.svd(b))], la.eigvalsh(a), la.tridiagonal_solve(a, b)
        [tf.raw_ops.MatrixSolveLs(matrix=y, rhs=y, l2_regularizer=0.5) for y in (b, a[:, :2])]
        la.triangular_solve(bad * 0, bad), la.tridiagonal_solve(a * 0, b)
    """,
    "edges": """
        tm.lgamma(e), tm.digamma(e), tm.polygamma(2.0, x), tm.zeta(x + 1, x), tm.ndtri(e)
        tm.igamma(abs(e[:8, None]), abs(e[:8])), tm.igammac(x, x[::-1]), tm.betainc(x, x + 1, x / 4)
        tf.raw_ops.IgammaGradA(a=x, x=x[::-1]), tf.raw_ops.RandomGammaGrad(alpha=x, sample=x[::-1])
        [getattr(tm.special, f"bessel_{n}")(x) for n in ("i0", "i1e", "j1", "k0e", "k1", "y0")]
    """,
}


def families(table):
    """The first is quick."""
    names = list(table)
    return pytest.mark.parametrize(
        "family", [names[0], *(pytest.param(name, marks=slow) for name in names[1:])]
    )


def arguments(convert):
    return {name: convert(array.astype(np.float32)) for name, array in ARRAYS.items()}


@families(TORCH)
def test_pytorch(family):
    import torch

    names = {"la": torch.linalg, "sp": torch.special}
    flatten = torch.utils._pytree.tree_leaves
    check_expressions(TORCH[family], names, arguments(torch.tensor), pb.jit, flatten)


@pytest.mark.parametrize("freeze", [False, True])
def test_pytorch_fails_where_a_matrix_has_no_factors(freeze):
    import torch

    bad = arguments(torch.tensor)["bad"]
    both = pb.jit(lambda s, a: (torch.linalg.cholesky(s), torch.linalg.inv(a)), freeze=freeze)
    torch.testing.assert_close(both(bad[1], bad[0])[1], torch.linalg.inv(bad[0]))
    with pytest.raises(pb.Error, match="not positive-definite"):
        both(bad[0], bad[1])
    with pytest.raises(pb.Error, match="singular"):
        both(bad[1], bad[2])


@families(JAX)
def test_jax(family):
    import jax

    names = {"jax": jax, "lax": jax.lax, "jnp": jax.numpy, "la": jax.numpy.linalg}
    names |= {"sl": jax.scipy.linalg, "sp": jax.scipy.special}
    check_expressions(JAX[family], names, arguments(jax.numpy.asarray), pb.jit, jax.tree.leaves)


@families(TENSORFLOW)
def test_tensorflow(family):
    import tensorflow as tf

    names = {"tf": tf, "la": tf.linalg, "tm": tf.math}
    check_expressions(TENSORFLOW[family], names, arguments(tf.constant), pb.jit, tf.nest.flatten)


def test_tensorflow_fails_where_a_matrix_is_singular():
    import tensorflow as tf

    with pytest.raises(pb.Error, match="not invertible"):
        pb.jit(tf.linalg.inv)(arguments(tf.constant)["bad"])
