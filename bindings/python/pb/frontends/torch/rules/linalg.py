"""The ATen ops that torch.linalg comes down to. Their `info` is LAPACK's: 0, or the number from 1
of the pivot that failed. Pivots count from 1 too."""

import functools
from typing import Any

import torch

from pb import ops
from pb.frontends.formulas import is_finite, widened
from pb.frontends.matrices import (
    diagonal,
    identity_like,
    permutation_of,
    reflected,
    shorter_side,
    solve_triangular,
    transposed,
)
from pb.value import Value

from .call import ATEN, Call

_SINGULAR = "the input matrix is singular"
_INDEFINITE = "the input is not positive-definite"


def _nothing(call: Call) -> Value:
    """What stands for a result that was not asked for."""
    return call.full([0], 0)


def _info(call: Call, has_failed: Value, is_checked: bool, message: str) -> Value:
    if is_checked:
        call.graph.check(~has_failed, message)
    beyond = torch.iinfo(torch.int32).max
    numbers = (call.graph.positions(has_failed.shape[-1]) + 1).astype("i32")
    first = ops.where(has_failed, numbers, beyond).min(-1)
    return ops.where(first == beyond, 0, first)


# ---- Triangular matrices ----


@ATEN("linalg_solve_triangular")
def _solve_triangular(
    call: Call, a: Value, b: Value, /, upper: bool, left: bool, unitriangular: bool
) -> Value:
    return solve_triangular(a, b, not upper, False, left, unitriangular)


@ATEN("triangular_solve")
def _triangular_solve(
    call: Call, b: Value, a: Value, /, upper: bool, transpose: bool, unitriangular: bool
) -> list[Value]:
    x = solve_triangular(a, b, not upper, transpose, unit=unitriangular)
    return [x, a.broadcast_to([*x.shape[:-2], *a.shape[-2:]])]


@ATEN("linalg_cholesky_ex")
def _cholesky(call: Call, a: Value, /, upper: bool, check_errors: bool) -> list[Value]:
    lower = ops.cholesky(transposed(a, upper))
    info = _info(call, ops.is_nan(diagonal(lower)), check_errors, _INDEFINITE)
    return [transposed(lower, upper), info]


@ATEN("cholesky_solve", "_cholesky_solve_helper")
def _cholesky_solve(call: Call, b: Value, factor: Value, /, upper: bool) -> Value:
    return ops.cholesky_solve(transposed(factor, upper), b)


@ATEN("cholesky_inverse")
def _cholesky_inverse(call: Call, factor: Value, /, upper: bool) -> Value:
    call.graph.check(diagonal(factor) != 0, _SINGULAR)
    return _cholesky_solve(call, identity_like(factor, *factor.shape[-2:]), factor, upper)


# ---- LU ----


@ATEN("linalg_lu_factor_ex")
def _lu_factor(call: Call, a: Value, /, check_errors: bool = False) -> list[Value]:
    factors, _, pivots = ops.lu(a)
    return [factors, pivots + 1, _info(call, diagonal(factors) == 0, check_errors, _SINGULAR)]


def _unpacked(call: Call, factors: Value, permutation: Value) -> list[Value]:
    rows, count = factors.shape[-2], shorter_side(factors)
    lower = ops.trilu(factors.slice(-1, 0, count), -1, upper=False)
    return [
        call.graph.positions(rows).unsqueeze(1) == permutation.unsqueeze(-2),
        lower + identity_like(factors, rows, count),
        ops.trilu(factors.slice(-2, 0, count)),
    ]


ATEN["linalg_lu"] = lambda call, a, /: _unpacked(call, *ops.lu(a)[:2])


def _permutation(call: Call, factors: Value, pivots: Value) -> Value:
    rows = factors.shape[-2]
    is_row = (pivots >= 1) & (pivots.astype("i64") <= rows)
    call.graph.check(is_row, "pivots must be between 1 and the number of rows")
    return permutation_of(call.graph, pivots - 1, rows)


@ATEN("lu_unpack")
def _lu_unpack(
    call: Call, factors: Value, pivots: Value, /, unpack_data: bool, unpack_pivots: bool
) -> list[Value]:
    order = _permutation(call, factors, pivots) if unpack_pivots else call.graph.positions(1)
    parts = zip(_unpacked(call, factors, order), (unpack_pivots, *[unpack_data] * 2), strict=True)
    return [part if is_wanted else _nothing(call) for part, is_wanted in parts]


def _solved(factors: Value, permutation: Value, b: Value, left: bool, adjoint: bool) -> Value:
    x = ops.lu_solve(factors, permutation, transposed(b, not left), transposed=adjoint == left)
    return transposed(x, not left)


@ATEN("linalg_lu_solve")
def _lu_solve(
    call: Call, factors: Value, pivots: Value, b: Value, /, left: bool, adjoint: bool
) -> Value:
    return _solved(factors, _permutation(call, factors, pivots), b, left, adjoint)


@functools.cache
def _transposes_rows(op: Any) -> bool:
    """Some releases factor the transpose of a row-major matrix, and their backward passes expect
    those factors."""
    with torch.utils._python_dispatch._disable_current_modes():
        probe = torch.tensor([[2.0, 1.0], [0.0, 2.0]], device="cpu")
        results = op(probe, probe) if op is torch.ops.aten._linalg_solve_ex.default else op(probe)
        return bool(next(x for x in results[1:] if x.ndim == 2)[0, 1] == 0)


def _factors_transpose(call: Call) -> bool:
    return bool(_transposes_rows(call.node.target) and call.fake(0).is_contiguous())


@ATEN("_linalg_solve_ex")
def _solve(call: Call, a: Value, b: Value, /, left: bool, check_errors: bool) -> list[Value]:
    is_vector, flips = call.result.ndim < a.rank, _factors_transpose(call)
    a = transposed(a, flips)
    factors, permutation, _ = ops.lu(a)
    x = _solved(factors, permutation, b.unsqueeze(-1) if is_vector else b, left, flips)
    return [x.squeeze(-1) if is_vector else x, *_lu_factor(call, a, check_errors)]


@ATEN("linalg_inv_ex")
def _inverse(call: Call, a: Value, /, check_errors: bool) -> list[Value]:
    return [ops.inverse(a), _lu_factor(call, a, check_errors)[2]]


@ATEN.family({"_linalg_det": lambda a: [ops.det(a)], "_linalg_slogdet": ops.log_det})
def _determinant(build: Any, call: Call, a: Value, /) -> list[Value]:
    a = transposed(a, _factors_transpose(call))
    return [*build(a), *_lu_factor(call, a)[:2]]


# ---- Orthogonal factors ----


@ATEN("linalg_qr")
def _qr(call: Call, a: Value, /, mode: str) -> list[Value]:
    q, r = ops.qr(a, complete=mode == "complete")
    return [_nothing(call) if mode == "r" else q, r]


ATEN["geqrf"] = lambda call, a, /: ops.householder_qr(a)
ATEN["linalg_householder_product"] = lambda call, a, scales, /: ops.householder_product(a, scales)
ATEN["ormqr"] = lambda call, a, scales, x, /, left, transpose: reflected(
    a, scales, x, left, transpose
)


@ATEN("_linalg_eigh")
def _eigh(call: Call, a: Value, /, UPLO: str, compute_v: bool) -> list[Value]:
    values, vectors = ops.eigh(transposed(a, UPLO.upper() == "U"))
    return [values, vectors if compute_v else _nothing(call)]


def _finite(call: Call, a: Value) -> Value:
    call.graph.check(is_finite(a), "the input matrix contains non-finite values")
    return a


@ATEN("_linalg_svd")
def _svd(call: Call, a: Value, /, full_matrices: bool, compute_uv: bool) -> list[Value]:
    values, u, v = ops.svd(_finite(call, a), complete=full_matrices)
    return [u, values, transposed(v)] if compute_uv else [_nothing(call), values, _nothing(call)]


@ATEN("linalg_pinv.atol_rtol_tensor")
def _pseudo_inverse(call: Call, a: Value, /, atol: Any, rtol: Any, hermitian: bool) -> Value:
    """A positive absolute tolerance puts an end to the usual relative one."""
    a = widened(a if hermitian else _finite(call, a))
    atol, rtol = (x if x is None else call.cast(x, a.type) for x in (atol, rtol))
    if atol is not None and rtol is None:
        longer = ops.max([call.cast(size, a.type) for size in a.shape[-2:]])
        rtol = ops.where(atol > 0, 0, longer * torch.finfo(call.result.dtype).eps)
    return ops.pseudo_inverse(a, rtol, atol, symmetric=hermitian)


@ATEN("linalg_polar")
def _polar(call: Call, a: Value, /) -> list[Value]:
    values, u, v = ops.svd(_finite(call, a))
    return [u @ transposed(v), (v * values.unsqueeze(-2)) @ transposed(v)]


@ATEN("linalg_matrix_sqrth")
def _square_root(call: Call, a: Value, /) -> Value:
    values, vectors = ops.eigh(a)
    return (vectors * ops.sqrt(ops.relu(values)).unsqueeze(-2)) @ transposed(vectors)


ATEN["linalg_matrix_exp"] = lambda call, a, /: ops.matrix_exp(a)
