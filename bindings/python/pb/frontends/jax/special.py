"""JAX's special functions."""

import functools

from pb import ops
from pb.frontends.formulas import Build
from pb.value import Value

from .call import PRIMITIVES, Call

_FUNCTIONS: dict[str, Build] = {
    "lgamma": ops.lgamma,
    "digamma": ops.digamma,
    "polygamma": ops.polygamma,
    "zeta": ops.zeta,
    "igamma": ops.incomplete_gamma,
    "igammac": functools.partial(ops.incomplete_gamma, upper=True),
    "igamma_grad_a": lambda a, x: ops.incomplete_gamma(a, x, results=2)[1],
    "regularized_incomplete_beta": ops.incomplete_beta,
    "bessel_i0e": functools.partial(ops.bessel_i, order=0, scaled=True),
    "bessel_i1e": functools.partial(ops.bessel_i, order=1, scaled=True),
}


@PRIMITIVES.family(_FUNCTIONS)
def _function(build: Build, call: Call, *operands: Value) -> Value:
    return build(*operands)
