"""JAX's primitives of linear algebra. A matrix that has no factors gives NaN, never an error."""

import math
from typing import Any

from pb import ops
from pb._library import unsupported
from pb.frontends.matrices import (
    diagonal,
    has_any,
    permutation_of,
    reflected,
    solve_triangular,
    transposed,
)
from pb.value import Value

from .call import PRIMITIVES, Call


@PRIMITIVES("cholesky")
def _cholesky(call: Call, a: Value) -> Value:
    lower = ops.cholesky(a)
    return ops.where(has_any(ops.is_nan(diagonal(lower))), math.nan, lower)


@PRIMITIVES("triangular_solve")
def _triangular_solve(
    call: Call,
    a: Value,
    b: Value,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    unit_diagonal: bool,
) -> Value:
    return solve_triangular(a, b, lower, transpose_a, left_side, unit_diagonal)


@PRIMITIVES("tridiagonal_solve")
def _tridiagonal_solve(call: Call, *operands: Value, perturb_singular: bool = False) -> Value:
    if perturb_singular:
        raise unsupported("tridiagonal_solve with perturb_singular=True is not supported")
    return ops.tridiagonal_solve(*operands)


@PRIMITIVES("custom_linear_solve")
def _linear_solve(call: Call, *operands: Value, const_lengths: Any, jaxprs: Any) -> list[Value]:
    """The operands are the constants of four functions, and then the right-hand sides. Only
    derivatives need the other three."""
    first = const_lengths.matvec + const_lengths.vecmat
    constants = operands[first : first + const_lengths.solve]
    return call.apply(jaxprs.solve, [*constants, *operands[sum(const_lengths) :]])


@PRIMITIVES("lu")
def _lu(call: Call, a: Value) -> list[Value]:
    factors, permutation, pivots = ops.lu(a)
    return [factors, pivots, permutation]


@PRIMITIVES("qr")
def _qr(call: Call, a: Value, full_matrices: bool, pivoting: bool = False) -> list[Value]:
    if pivoting:
        raise unsupported("qr with pivoting=True is not supported")
    return list(ops.qr(a, complete=full_matrices))


def _subset(x: Value, bounds: Any) -> Value:
    return x if bounds is None else x.slice(-1, *bounds)


@PRIMITIVES("eigh")
def _eigh(call: Call, a: Value, lower: bool, subset_by_index: Any) -> list[Value]:
    return [_subset(x, subset_by_index) for x in reversed(ops.eigh(transposed(a, not lower)))]


@PRIMITIVES("svd")
def _svd(
    call: Call, a: Value, full_matrices: bool, compute_uv: bool, subset_by_index: Any
) -> list[Value]:
    bounds = None if full_matrices else subset_by_index
    values, u, v = (_subset(x, bounds) for x in ops.svd(a, complete=full_matrices))
    return [values, u, transposed(v)] if compute_uv else [values]


PRIMITIVES["geqrf"] = lambda call, a: ops.householder_qr(a)
PRIMITIVES["householder_product"] = lambda call, a, scales: ops.householder_product(a, scales)
PRIMITIVES["ormqr"] = lambda call, a, scales, x, left, transpose: reflected(
    a, scales, x, left, transpose
)
PRIMITIVES["lu_pivots_to_permutation"] = lambda call, pivots, permutation_size: permutation_of(
    call.graph, pivots, permutation_size
)
PRIMITIVES["symmetric_product"] = lambda call, a, c, alpha, beta: (
    alpha * (a @ transposed(a)) + beta * c
)
