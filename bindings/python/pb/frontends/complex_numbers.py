"""Complex tensors, each of which is a pair of real values, for the rules of every framework.

A front end looks an op that takes or gives one up in a table of its own. So the rules for real
tensors never see one, and an op that has no rule there is refused.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from pb import ops
from pb._library import unsupported
from pb.value import Size, Value

from .table import Rule

# For each type: a size whose square is safe, and a factor that brings any larger one below it.
_SCALES = {"f32": (2.0**50, 2.0**-100), "f64": (2.0**400, 2.0**-700)}


@dataclasses.dataclass(frozen=True, eq=False)
class Complex:
    real: Value
    imag: Value

    @staticmethod
    def of(x: Value | Complex) -> Complex:
        return x if isinstance(x, Complex) else Complex(x, x.operand(0).broadcast_to(x.shape))

    @staticmethod
    def of_pairs(pairs: Value) -> Complex:
        """From a last axis of real and imaginary parts."""
        return Complex(pairs[..., 0], pairs[..., 1])

    def pairs(self) -> Value:
        return ops.concat(self.real[..., None], self.imag[..., None], axis=-1)

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.real.shape

    def each(self, function: Callable[[Value], Value]) -> Complex:
        return Complex(function(self.real), function(self.imag))

    def astype(self, type: Any) -> Complex:
        """With parts of that type. Either may have lacked axes that the other has."""
        shape = (self.real + self.imag).shape
        return self.each(lambda part: part.astype(type).broadcast_to(shape))

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def equals(self, other: Complex) -> Value:
        return (self.real == other.real) & (self.imag == other.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Complex) -> Complex:
        return self.product(other, ops.mul)

    def product(self, other: Complex, multiply: Callable[[Value, Value], Value]) -> Complex:
        real = multiply(self.real, other.real) - multiply(self.imag, other.imag)
        return Complex(real, multiply(self.real, other.imag) + multiply(self.imag, other.real))

    def __truediv__(self, other: Complex) -> Complex:
        """Smith's method, which divides by the larger part first so that no square overflows."""
        is_flat = abs(other.real) >= abs(other.imag)
        larger = ops.where(is_flat, other.real, other.imag)
        smaller = ops.where(is_flat, other.imag, other.real)
        ratio = ops.where(larger == 0, 0, smaller / larger)
        divisor = ops.where(larger == 0, 0, larger + smaller * ratio)
        reduced = Complex(ops.where(is_flat, 1, ratio), ops.where(is_flat, ratio, 1))
        return (self * reduced.conjugate()).each(lambda part: part / divisor)

    def __pow__(self, exponent: Any) -> Complex:
        if isinstance(exponent, int | float) and exponent in (1, 2, 3):
            return functools.reduce(Complex.__mul__, [self] * int(exponent))
        if isinstance(exponent, int | float | complex):
            exponent = Complex(*map(self.real.operand, (exponent.real, exponent.imag)))
        exponent = Complex.of(exponent)
        power = (exponent * self.log()).exp()
        is_one = (exponent.real == 0) & (exponent.imag == 0)
        is_zero = (self.real == 0) & (self.imag == 0) & (exponent.real > 0)
        real, imag = (ops.where(is_one | is_zero, 0, part) for part in (power.real, power.imag))
        return Complex(ops.where(is_one, 1, real), imag)

    def __abs__(self) -> Value:
        """Parts whose squares would overflow or underflow are scaled by a power of two first."""
        limit, shrinking = _SCALES[self.real.type]
        real, imag = abs(self.real), abs(self.imag)
        total = real + imag

        def factor(if_large: float) -> Value:
            if_not = ops.where(total < 1 / limit, total.operand(1 / if_large), total.operand(1))
            return ops.where(total > limit, total.operand(if_large), if_not)

        x, y = real * factor(shrinking), imag * factor(shrinking)
        size = ops.sqrt(x * x + y * y) * factor(1 / shrinking)
        return ops.where((real == math.inf) | (imag == math.inf), math.inf, size)

    def angle(self) -> Value:
        return ops.atan2(self.imag, self.real)

    def sqrt(self) -> Complex:
        """On the negative axis, the sign of the imaginary zero chooses the side."""
        larger = ops.sqrt(abs(self.each(lambda part: part / 4)) / 2 + abs(self.real) / 8) * 2
        smaller = ops.where(larger == 0, 0, abs(self.imag) / (2 * larger))
        smaller = ops.where(abs(self.imag) == math.inf, math.inf, smaller)
        imag = ops.where(self.real < 0, larger, smaller)
        is_below = (self.imag < 0) | (1 / self.imag < 0)
        return Complex(ops.where(self.real < 0, smaller, larger), ops.where(is_below, -imag, imag))

    def exp(self) -> Complex:
        """The size is in two factors, since it may overflow where a part does not."""
        root = ops.exp(self.real / 2)
        imag = ops.where(self.imag == 0, self.imag, root * ops.sin(self.imag) * root)
        return Complex(root * ops.cos(self.imag) * root, imag)

    def log(self) -> Complex:
        return Complex(ops.log(abs(self)), self.angle())

    def plus(self, term: int) -> Complex:
        """It keeps the sign of an imaginary zero, which chooses the side of a branch cut."""
        return Complex(self.real + term, self.imag)


# ---- Elementary functions. Those with branch cuts follow Kahan's formulas. ----


def _log1p(z: Complex) -> Complex:
    far, near = z.plus(1).log(), ops.log1p(z.real * (z.real + 2) + z.imag * z.imag) / 2
    return Complex(ops.where(abs(z) < 0.5, near, far.real), far.imag)


def _expm1(z: Complex) -> Complex:
    far, near = z.exp(), ops.expm1(z.real) * ops.cos(z.imag) - 2 * ops.sin(z.imag / 2) ** 2
    return Complex(ops.where(z.real < 1, near, far.real - 1), far.imag)


def _hyperbolic(same: Rule, other: Rule, z: Complex) -> Complex:
    """A real number gives a real one, even if that overflows."""
    imag = ops.where(z.imag == 0, z.imag, other(z.real) * ops.sin(z.imag))
    return Complex(same(z.real) * ops.cos(z.imag), imag)


def _tanh(z: Complex) -> Complex:
    """All is divided by cosh(x) squared, so nothing overflows."""
    inverse = 1 / ops.cosh(z.real)
    real, shrunk = ops.tanh(z.real), ops.cos(z.imag) * inverse
    parts = Complex(real, ops.sin(z.imag) * inverse * shrunk)
    return parts.each(lambda part: part / (real * real + shrunk * shrunk))


def _asin(z: Complex) -> Complex:
    below, above = (-z).plus(1).sqrt(), z.plus(1).sqrt()
    imag = ops.asinh((below.conjugate() * above).imag)
    return Complex(ops.atan2(z.real, (below * above).real), imag)


def _acos(z: Complex) -> Complex:
    below, above = (-z).plus(1).sqrt(), z.plus(1).sqrt()
    imag = ops.asinh((above.conjugate() * below).imag)
    return Complex(2 * ops.atan2(below.real, above.real), imag)


def _acosh(z: Complex) -> Complex:
    below, above = z.plus(-1).sqrt(), z.plus(1).sqrt()
    real = ops.asinh((below.conjugate() * above).real)
    return Complex(real, 2 * ops.atan2(below.imag, above.real))


def _atanh(z: Complex) -> Complex:
    return (_log1p(z) - _log1p(-z)).each(lambda part: part / 2)


def _times_i(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def _turned(odd: Callable[[Complex], Complex]) -> Callable[[Complex], Complex]:
    """A circular function from the hyperbolic one, or the other way round."""
    return lambda z: -_times_i(odd(_times_i(z)))


def _inverse(z: Complex) -> Complex:
    return Complex.of(z.real.operand(1)) / z


def _sigmoid(z: Complex) -> Complex:
    """Of the two forms, that whose exponential is at most 1."""
    is_left = z.real < 0
    small = z.each(lambda part: ops.where(is_left, part, -part)).exp()
    top = Complex(ops.where(is_left, small.real, 1), ops.where(is_left, small.imag, 0))
    return top / small.plus(1)


_sinh = functools.partial(_hyperbolic, ops.sinh, ops.cosh)
_cosh = functools.partial(_hyperbolic, ops.cosh, ops.sinh)
FUNCTIONS: dict[str, Callable[[Complex], Complex]] = {
    "sqrt": Complex.sqrt,
    "rsqrt": lambda z: _inverse(z.sqrt()),
    "exp": Complex.exp,
    "exp2": lambda z: z.each(lambda part: part * math.log(2)).exp(),
    "expm1": _expm1,
    "log": Complex.log,
    "log2": lambda z: z.log().each(lambda part: part / math.log(2)),
    "log10": lambda z: z.log().each(lambda part: part / math.log(10)),
    "log1p": _log1p,
    "sigmoid": _sigmoid,
    "sin": _turned(_sinh),
    "cos": lambda z: _cosh(_times_i(z)),
    "tan": _turned(_tanh),
    "asin": _asin,
    "acos": _acos,
    "atan": _turned(_atanh),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "asinh": _turned(_asin),
    "acosh": _acosh,
    "atanh": _atanh,
}


# ---- For the tables of rules ----


def _part(item: Any, name: str) -> Any:
    if type(item) in (list, tuple):
        return [_part(each, name) for each in item]
    return getattr(item, name) if isinstance(item, Complex) else item


def on_each_part(rule: Rule) -> Rule:
    """For an op that treats the two parts alike, from its rule for real tensors."""

    @functools.wraps(rule)
    def apply(*positional: Any, **named: Any) -> Any:
        real, imag = (
            rule(*_part(positional, part), **{key: _part(x, part) for key, x in named.items()})
            for part in ("real", "imag")
        )
        return Complex(real, imag) if isinstance(real, Value) else list(map(Complex, real, imag))

    return apply


def refuse_complex_results(results: Sequence[Any], remedy: str = "return its parts") -> None:
    if any(isinstance(result, Complex) for result in results):
        raise unsupported(f"the function's result is complex: {remedy}")


# ---- Fourier transforms. Axes count from 0, and an inverse divides by the size. ----


def transform(z: Complex, axes: Sequence[int], inverse: bool = False) -> Complex:
    for axis in reversed(axes):
        z = Complex.of_pairs(ops.dft(z.pairs(), None, axis, inverse=inverse))
    return z


def transform_from_real(x: Value, axes: Sequence[int], onesided: bool = True) -> Complex:
    """The last of the axes is the one that is cut to half."""
    pairs = ops.dft(x[..., None], None, axes[-1], onesided=onesided)
    return transform(Complex.of_pairs(pairs), axes[:-1])


def transform_to_real(z: Complex, axes: Sequence[int], length: Size) -> Value:
    pairs = transform(z, axes[:-1], inverse=True).pairs()
    return ops.dft(pairs, length, axes[-1], inverse=True, onesided=True)[..., 0]
