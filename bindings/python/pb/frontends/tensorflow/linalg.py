"""TensorFlow's ops of linear algebra."""

import math

from pb import ops
from pb.frontends.formulas import is_finite
from pb.frontends.matrices import (
    diagonal,
    has_any,
    identity_like,
    solve_triangular,
    transposed,
)
from pb.value import Value

from .call import OPS, Call


@OPS("Cholesky")
def _cholesky(call: Call, a: Value) -> Value:
    lower = ops.cholesky(a)
    failed = ops.where(has_any(ops.is_nan(diagonal(lower))), math.nan, lower)
    return ops.trilu(failed, upper=False)


@OPS("MatrixTriangularSolve")
def _triangular_solve(call: Call, a: Value, b: Value, lower: bool, adjoint: bool) -> Value:
    return solve_triangular(a, b, lower, adjoint)


@OPS("TridiagonalSolve")
def _tridiagonal_solve(call: Call, diagonals: Value, b: Value) -> Value:
    above, middle, below = (diagonals[..., i, :] for i in range(3))
    x = ops.tridiagonal_solve(below, middle, above, b)
    return ops.where(has_any(~is_finite(x).min(-1)), math.nan, x)


@OPS("Lu")
def _lu(call: Call, a: Value) -> list[Value]:
    factors, permutation, _ = ops.lu(a)
    call.check(diagonal(factors) != 0, "the input is not invertible")
    return [factors, permutation]


@OPS("MatrixSolve")
def _solve(call: Call, a: Value, b: Value, adjoint: bool) -> Value:
    return ops.lu_solve(*_lu(call, transposed(a, adjoint)), b)


@OPS("MatrixInverse")
def _inverse(call: Call, a: Value, adjoint: bool) -> Value:
    return _solve(call, a, identity_like(a, *a.shape[-2:]), adjoint)


@OPS("MatrixSolveLs")
def _least_squares(call: Call, a: Value, b: Value, weight: Value, fast: bool) -> Value:
    """The fast way solves the smaller of the two systems of normal equations."""
    if not fast:
        return ops.pseudo_inverse(a) @ b

    def solved(gram: Value, right: Value) -> Value:
        lower = ops.cholesky(gram + weight.astype(a.type) * identity_like(a, *gram.shape[-2:]))
        call.check(~ops.is_nan(diagonal(lower)), "the input is rank deficient or ill-conditioned")
        return ops.cholesky_solve(lower, right)

    return call.graph.if_else(
        call.size(a.shape[-2]) >= a.shape[-1],
        lambda: [solved(transposed(a) @ a, transposed(a) @ b)],
        lambda: [transposed(a) @ solved(a @ transposed(a), b)],
    )[0]


@OPS("SelfAdjointEigV2")
def _eigh(call: Call, a: Value, compute_v: bool) -> list[Value]:
    return list(ops.eigh(a)) if compute_v else [ops.eigh(a)[0], call.graph.full([0], 0, a.type)]


@OPS("Svd")
def _svd(call: Call, a: Value, compute_uv: bool, full_matrices: bool) -> list[Value]:
    results = ops.svd(a, complete=full_matrices)
    return list(results) if compute_uv else [results[0], *[call.graph.full([0], 0, a.type)] * 2]


OPS["MatrixDeterminant"] = lambda call, a: ops.det(a)
OPS["LogMatrixDeterminant"] = lambda call, a: ops.log_det(a)
OPS["Qr"] = lambda call, a, full_matrices: ops.qr(a, complete=full_matrices)
