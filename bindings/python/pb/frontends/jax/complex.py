"""JAX's primitives on complex arrays. A call's type is then that of the result's parts."""

import functools
import operator
from typing import Any

from pb._library import unsupported
from pb.frontends import complex_numbers
from pb.frontends.complex_numbers import Complex, on_each_part
from pb.value import Value

from . import arithmetic, control, indexing, reductions  # noqa: F401  # for their rules
from .call import COMPLEX, PRIMITIVES, Call

_MOST_FACTORS = 8
_AS_THEY_ARE = """jit pjit closed_call call remat2 checkpoint custom_jvp_call custom_vjp_call copy
    stop_gradient name"""
_ON_EACH_PART = """squeeze transpose rev tile concatenate stack unstack split broadcast_in_dim
    reshape slice pad dynamic_slice dynamic_update_slice select_n reduce_sum cumsum"""
COMPLEX.update({name: PRIMITIVES[name] for name in _AS_THEY_ARE.split()})
COMPLEX.update({name: on_each_part(PRIMITIVES[name]) for name in _ON_EACH_PART.split()})


@COMPLEX.family({name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")})
@COMPLEX.family({"add_any": operator.add, "div": operator.truediv, "exp": Complex.exp})
@COMPLEX.family({"real": operator.attrgetter("real"), "imag": operator.attrgetter("imag")})
@COMPLEX.family({"complex": Complex, "eq": Complex.equals, "ne": lambda a, b: ~a.equals(b)})
def _plain(build: Any, call: Call, *operands: Any) -> Any:
    return build(*operands)


COMPLEX["conj"] = lambda call, z, input_dtype: Complex.of(z).conjugate()
COMPLEX["sqrt"] = lambda call, z: z.sqrt()
COMPLEX["square"] = lambda call, z: z * z
COMPLEX["integer_pow"] = lambda call, z, y: z**y


@COMPLEX("convert_element_type")
def _convert(call: Call, x: Any, new_dtype: Any) -> Any:
    if new_dtype.kind == "c":
        return Complex.of(x)
    return (x.real != 0) | (x.imag != 0) if call.type == "bool" else x.real


@COMPLEX("reduce_prod")
def _few_factors(call: Call, z: Complex, axes: Any) -> Complex:
    """jnp.fft's norms multiply the lengths of the axes as complex numbers."""
    count = z.shape[0] if list(axes) == [0] else None
    if not (isinstance(count, int) and 1 <= count <= _MOST_FACTORS):
        raise unsupported("a product of many complex numbers is not supported")
    factors = (z.each(operator.itemgetter(i)) for i in range(count))
    return functools.reduce(operator.mul, factors)


@COMPLEX("dot_general")
def _product(call: Call, a: Any, b: Any, dimension_numbers: Any, precision: Any) -> Complex:
    def multiply(x: Value, y: Value) -> Any:
        rule = PRIMITIVES["dot_general"]
        return rule(call, x, y, dimension_numbers=dimension_numbers, precision=precision)

    return Complex.of(a).product(Complex.of(b), multiply)


@COMPLEX("fft")
def _transform(call: Call, x: Any, fft_type: Any, fft_lengths: Any) -> Any:
    axes = range(len(x.shape) - len(fft_lengths), len(x.shape))
    if fft_type.name == "RFFT":
        return complex_numbers.transform_from_real(x, axes)
    if fft_type.name == "IRFFT":
        return complex_numbers.transform_to_real(x, axes, fft_lengths[-1])
    return complex_numbers.transform(x, axes, inverse=fft_type.name == "IFFT")
