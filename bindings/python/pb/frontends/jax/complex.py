"""JAX's primitives on complex arrays. A call's type is then that of the result's parts."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from pb._library import unsupported
from pb.frontends import complex_numbers
from pb.frontends.complex_numbers import Complex, on_each_part
from pb.frontends.table import Rule
from pb.value import Value

from . import arithmetic, control, indexing, reductions, windows  # noqa: F401  # for their rules
from .call import COMPLEX, PRIMITIVES, Call, is_complex

_MOST_FACTORS = 8
_FUNCTIONS = "sqrt rsqrt exp expm1 log log1p sin cos tan sinh cosh tanh"
_AS_THEY_ARE = "copy stage stop_gradient name device_put optimization_barrier"
_ON_EACH_PART = """squeeze transpose rev tile concatenate stack unstack split broadcast_in_dim
    reshape slice pad dynamic_slice dynamic_update_slice select_n reduce_sum cumsum empty empty2
    reduce_window_sum scatter scatter-add scatter-sub"""
COMPLEX.update({name: PRIMITIVES[name] for name in [*_AS_THEY_ARE.split(), *control.CALLS]})
COMPLEX.update({name: on_each_part(PRIMITIVES[name]) for name in _ON_EACH_PART.split()})


def _on_pairs(rule: Rule) -> Rule:
    """For a branch or a loop, which carries a complex array as one of pairs."""

    def as_pairs(items: Sequence[Any]) -> list[Value]:
        return [x.pairs() if isinstance(x, Complex) else x for x in items]

    def from_pairs(values: Sequence[Value], variables: Sequence[Any]) -> list[Any]:
        both = zip(values, variables, strict=True)
        return [Complex.of_pairs(x) if is_complex(each.aval) else x for x, each in both]

    @functools.wraps(rule)
    def apply(call: Call, *operands: Any, **parameters: Any) -> list[Any]:
        def build(jaxpr: Any, inputs: Sequence[Value]) -> list[Value]:
            variables = getattr(jaxpr, "jaxpr", jaxpr).invars
            return as_pairs(call.apply(jaxpr, from_pairs(inputs, variables)))

        both = zip(call.results, call.equation.outvars, strict=True)
        results = [(type, shape + [2] * is_complex(each.aval)) for (type, shape), each in both]
        made = rule(call._replace(results=results, apply=build), *as_pairs(operands), **parameters)
        return from_pairs(made, call.equation.outvars)

    return apply


COMPLEX.update({name: _on_pairs(PRIMITIVES[name]) for name in ("cond", "while", "scan")})


@COMPLEX.family({name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")})
@COMPLEX.family({name: complex_numbers.FUNCTIONS[name] for name in _FUNCTIONS.split()})
@COMPLEX.family({"add_any": operator.add, "div": operator.truediv})
@COMPLEX.family({"real": operator.attrgetter("real"), "imag": operator.attrgetter("imag")})
@COMPLEX.family({"complex": Complex, "eq": Complex.equals, "ne": lambda a, b: ~a.equals(b)})
def _plain(build: Any, call: Call, *operands: Any) -> Any:
    return build(*operands)


COMPLEX["conj"] = lambda call, z: Complex.of(z).conjugate()
COMPLEX["square"] = lambda call, z: z * z
COMPLEX["integer_pow"] = lambda call, z, y: z**y


@COMPLEX("gather")
def _gather(
    call: Call,
    z: Complex,
    indices: Value,
    dimension_numbers: Any,
    slice_sizes: Any,
    mode: Any,
    fill_value: Any,
) -> Complex:
    fill = complex(0 if fill_value is None else fill_value)
    rule = PRIMITIVES["gather"]
    named = {"dimension_numbers": dimension_numbers, "slice_sizes": slice_sizes, "mode": mode}
    parts = (z.real, fill.real), (z.imag, fill.imag)
    return Complex(*(rule(call, x, indices, **named, fill_value=each) for x, each in parts))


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
