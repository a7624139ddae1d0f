"""The ATen ops of torch.special."""

import functools
import math
from typing import Any

from pb import ops
from pb.frontends.formulas import Build, widened
from pb.value import Value

from .call import ATEN, Call


def _nan_at_infinity(build: Build, **attributes: Any) -> Build:
    """Where PyTorch's formula gives NaN, and pb's the limit."""
    return lambda x: ops.where(ops.is_inf(x), math.nan, build(x, **attributes))


def _spherical_j0(x: Value) -> Value:
    return ops.where(x == 0, 1, ops.where(ops.is_inf(x), 0, ops.sin(x) / x))


def _incomplete_gamma(a: Value, x: Value, upper: bool = False) -> Value:
    """PyTorch gives the limits at 0 and at infinity even if the other operand is NaN."""
    a = ops.where(ops.is_nan(a) & ((x == 0) | (x == math.inf)), 1, a)
    return ops.incomplete_gamma(a, ops.where(ops.is_nan(x) & (a == math.inf), 1, x), upper=upper)


_UNARY: dict[str, Build] = {
    "lgamma": ops.lgamma,
    "digamma": ops.digamma,
    "i0": _nan_at_infinity(ops.bessel_i),
    "special_i1": _nan_at_infinity(ops.bessel_i, order=1),
    "special_erfcx": ops.erfcx,
    "special_log_ndtr": ops.log_ndtr,
    "special_ndtri": ops.ndtri,
    "special_airy_ai": _nan_at_infinity(ops.airy_ai),
    "special_spherical_bessel_j0": _spherical_j0,
}
for _order in 0, 1:
    _UNARY |= {
        f"special_bessel_j{_order}": _nan_at_infinity(ops.bessel_j, order=_order),
        f"special_bessel_y{_order}": _nan_at_infinity(ops.bessel_y, order=_order),
        f"special_modified_bessel_i{_order}": _nan_at_infinity(ops.bessel_i, order=_order),
        f"special_modified_bessel_k{_order}": functools.partial(ops.bessel_k, order=_order),
        f"special_i{_order}e": functools.partial(ops.bessel_i, order=_order, scaled=True),
        f"special_scaled_modified_bessel_k{_order}": functools.partial(
            ops.bessel_k, order=_order, scaled=True
        ),
    }
_BINARY: dict[str, Build] = {
    "polygamma": ops.polygamma,
    "special_zeta": ops.zeta,
    "igamma": _incomplete_gamma,
    "igammac": functools.partial(_incomplete_gamma, upper=True),
}
# pb's family, and whether it is shifted to [0, 1].
_POLYNOMIALS = {
    "special_hermite_polynomial_h": ("hermite_h", False),
    "special_hermite_polynomial_he": ("hermite_he", False),
    "special_laguerre_polynomial_l": ("laguerre", False),
    "special_legendre_polynomial_p": ("legendre", False),
} | {
    f"special_{prefix}chebyshev_polynomial_{kind}": (f"chebyshev_{kind}", bool(prefix))
    for prefix in ("", "shifted_")
    for kind in "tuvw"
}


@ATEN.family(_UNARY)
def _unary(build: Build, call: Call, x: Any, /) -> Value:
    return build(call.cast(x))


@ATEN.family(_BINARY)
def _binary(build: Build, call: Call, a: Any, b: Any, /) -> Value:
    return build(*call.promoted(a, b))


@ATEN.family(_POLYNOMIALS)
def _polynomial(kind: tuple[str, bool], call: Call, x: Any, n: Any, /) -> Value:
    x, (family, is_shifted) = widened(call.cast(x)), kind
    degree = call.cast(n).astype("i64")
    return ops.orthogonal_polynomial(2 * x - 1 if is_shifted else x, degree, family=family)
