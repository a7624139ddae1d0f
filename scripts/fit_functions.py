#!/usr/bin/env python3
"""Writes src/ops/math/fits.c, from mpmath's functions. Run clang-format on it afterwards."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mpmath import mp

Function = Callable[[Any], Any]

mp.dps = 40
NODES = 64
NEGLIGIBLE = mp.mpf(2) ** -57  # of the first coefficient
HEAD = """\
/* Written by scripts/fit_functions.py, which interpolates each function at 64 Chebyshev nodes in
 * 40 digits. fits.h says what they are. */
#include "ops/math/fits.h"
"""


def of_reciprocal(function: Function) -> Function:
    return lambda u: function(1 / u)


def stirling_error(x: Any) -> Any:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def normal_tail(log_depth: Any) -> Any:
    depth = mp.exp(log_depth)
    z = mp.findroot(lambda z: mp.log(4 * mp.ncdf(z) * mp.ncdf(-z)) + depth, mp.sqrt(2 * depth))
    return z / mp.sqrt(depth)


def hankel(order: int, x: Any) -> Any:
    return mp.mpc(mp.besselj(order, x), mp.bessely(order, x)) * mp.expj(-x) * mp.sqrt(x)


def airy(zeta: Any, decays: bool) -> Any:
    x = mp.cbrt(1.5 * zeta) ** 2
    if decays:
        return mp.airyai(x) * mp.exp(zeta) * mp.root(x, 4)
    return mp.mpc(mp.airyai(-x), -mp.airybi(-x)) * mp.expj(-zeta) * mp.root(x, 4)


def series(function: Function, low: float, high: float) -> str:
    """The initialiser of a pb_fit, or of a pair of them for a complex function."""
    angles = [mp.pi * (i + 0.5) / NODES for i in range(NODES)]
    values = [function(low + (high - mp.mpf(low)) * (1 + mp.cos(angle)) / 2) for angle in angles]
    found = [
        mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * (2 if k else 1) / NODES
        for k in range(NODES)
    ]
    while abs(found[-1]) < NEGLIGIBLE * abs(found[0]):
        found.pop()
    parts = [mp.re, mp.im] if isinstance(found[0], mp.mpc) else [mp.re]
    lists = (", ".join(repr(float(part(c))) for c in found) for part in parts)
    fits = [f"{{{low}, {high}, {len(found)}, (const double[]){{{each}}}}}" for each in lists]
    return fits[0] if len(fits) == 1 else "{" + ", ".join(fits) + "}"


def by_order(function: Callable[[int, Any], Any], high: float) -> str:
    fits = (series(of_reciprocal(functools.partial(function, n)), 0, high) for n in (0, 1))
    return "{" + ", ".join(fits) + "}"


root = mp.findroot(mp.digamma, 1.5)
FITS = {
    "near_log_gamma": series(lambda t: mp.loggamma(1 + t) / (t * (t - 1)), 0, 2),
    "stirling_error": series(of_reciprocal(lambda x: x * stirling_error(x)), 0, 0.5),
    "near_digamma": series(lambda x: mp.digamma(x) / (x - root), 1, 3),
    "far_digamma": series(of_reciprocal(lambda x: x * (mp.log(x) - mp.digamma(x))), 0, 0.34),
    "normal_tail": series(normal_tail, 2.7, 6.62),
    "bessel_i[2]": by_order(lambda n, x: mp.besseli(n, x) * mp.exp(-x) * mp.sqrt(x), 0.125),
    "bessel_k[2]": by_order(lambda n, x: mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x), 1),
    "hankel[2][2]": by_order(hankel, 0.5),
    "airy_decay": series(of_reciprocal(lambda zeta: airy(zeta, True)), 0, 1),
    "airy_wave[2]": series(of_reciprocal(lambda zeta: airy(zeta, False)), 0, 0.5),
}
text = HEAD + "".join(f"\nconst pb_fit pb_fit_{name} = {fit};\n" for name, fit in FITS.items())
(Path(__file__).parents[1] / "src/ops/math/fits.c").write_text(text)
