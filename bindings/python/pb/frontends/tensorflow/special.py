"""TensorFlow's special functions."""

import functools
import math

from pb import ops
from pb.frontends.formulas import Build
from pb.value import Value

from .call import OPS, Call


def _of_positive(build: Build) -> Build:
    """TensorFlow has no value for a first parameter of 0."""
    return lambda a, x: ops.where(a == 0, math.nan, build(a, x))


def _gamma_slope(a: Value, x: Value) -> Value:
    return ops.incomplete_gamma(a, x, results=2)[1]


def _sample_slope(a: Value, x: Value) -> Value:
    """How a gamma sample moves with its parameter, at the same quantile."""
    wide_a, wide_x = a.astype("f64"), x.astype("f64")
    density = ops.exp((wide_a - 1) * ops.log(wide_x) - wide_x - ops.lgamma(wide_a))
    return ops.where(x == 0, 0, -_gamma_slope(wide_a, wide_x) / density)


_FUNCTIONS: dict[str, Build] = {
    "Lgamma": ops.lgamma,
    "Digamma": lambda x: ops.where(x == 0, -math.inf, ops.digamma(x)),
    "Polygamma": ops.polygamma,
    "Zeta": ops.zeta,
    "Ndtri": ops.ndtri,
    "Igamma": lambda a, x: ops.where(x == 0, 0, _of_positive(ops.incomplete_gamma)(a, x)),
    "Igammac": _of_positive(functools.partial(ops.incomplete_gamma, upper=True)),
    "IgammaGradA": _of_positive(_gamma_slope),
    "RandomGammaGrad": _of_positive(_sample_slope),
    "Betainc": ops.incomplete_beta,
}
for _order in 0, 1:
    for _letter in "IJKY":
        _build = functools.partial(getattr(ops, f"bessel_{_letter.lower()}"), order=_order)
        _FUNCTIONS[f"Bessel{_letter}{_order}"] = _build
        if _letter in "IK":
            _FUNCTIONS[f"Bessel{_letter}{_order}e"] = functools.partial(_build, scaled=True)


@OPS.family(_FUNCTIONS)
def _function(build: Build, call: Call, *inputs: Value) -> Value:
    return build(*inputs)
