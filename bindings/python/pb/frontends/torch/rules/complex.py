"""ATen's ops on complex tensors, each of which is a pair of real values.

An op that takes or gives a complex tensor is looked up in COMPLEX alone, so the rules for real
tensors never see one, and an op that is not here is refused.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves, tree_map

from pb import ops
from pb._library import unsupported
from pb._types import type_name
from pb.frontends.table import Rule
from pb.graph import Graph
from pb.value import Size, Value

from . import control, elementwise, indexing, reductions, shapes  # noqa: F401  # for their rules
from .call import ATEN, COMPLEX, Call

TYPES = torch.complex64, torch.complex128


@dataclasses.dataclass(frozen=True)
class Complex:
    real: Value
    imag: Value

    @staticmethod
    def of_pairs(pairs: Value) -> "Complex":
        """From a last axis of real and imaginary parts, as in torch.view_as_complex."""
        return Complex(pairs[..., 0], pairs[..., 1])

    def pairs(self) -> Value:
        return ops.concat(self.real[..., None], self.imag[..., None], axis=-1)

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.real.shape

    def each(self, function: Callable[[Value], Value]) -> "Complex":
        return Complex(function(self.real), function(self.imag))

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def __mul__(self, other: "Complex") -> "Complex":
        real = self.real * other.real - self.imag * other.imag
        return Complex(real, self.real * other.imag + self.imag * other.real)


def is_complex(item: Any) -> bool:
    return isinstance(item, complex) or (isinstance(item, torch.Tensor) and item.is_complex())


def involves_complex(node: Node) -> bool:
    given = torch.fx.map_arg((node.args, node.kwargs), lambda each: each.meta.get("val"))
    return any(map(is_complex, tree_leaves((given, node.meta.get("val")))))


def as_pairs(tensor: Any) -> Any:
    """A complex tensor as the real one that a program takes. Anything else stays as it is."""
    return torch.view_as_real(tensor.detach().resolve_conj()) if is_complex(tensor) else tensor


def constant(graph: Graph, tensor: torch.Tensor) -> Value | Complex:
    value = graph.constant(as_pairs(tensor))
    return Complex.of_pairs(value) if tensor.is_complex() else value


class _PartCall(Call):
    """The call as a rule for real tensors must see it, to work on one part."""

    @property
    def type(self) -> str:
        return type_name(self.result.dtype.to_real())


def _of_parts(call: Call) -> Call:
    return _PartCall(call.symbols, call.values, call.node)


def _operand(call: Call, item: Any, type: str | None = None) -> Complex:
    """A tensor or a number, with parts of the result's type or of another."""
    parts = _of_parts(call)
    if isinstance(item, Complex | complex):
        return Complex(parts.cast(item.real, type), parts.cast(item.imag, type))
    real = parts.cast(item, type)
    return Complex(real, parts.full(real.shape, 0, type))


def _is_real(item: Any) -> bool:
    return not isinstance(item, Complex | complex)


# ---- Between real and complex ----

COMPLEX.update(
    {
        "view_as_real": lambda call, z, /: z.pairs(),
        "view_as_complex": lambda call, pairs, /: Complex.of_pairs(pairs),
        "complex": lambda call, real, imag, /: Complex(real, imag),
        "polar": lambda call, size, angle, /: Complex(size * ops.cos(angle), size * ops.sin(angle)),
        "angle": lambda call, z, /: ops.atan2(z.imag, z.real),
        "isnan": lambda call, z, /: ops.is_nan(z.real) | ops.is_nan(z.imag),
    }
)
COMPLEX("_conj", "_conj_physical", "conj_physical")(lambda call, z, /: z.conjugate())
ATEN["_neg_view"] = lambda call, x, /: -x  # the imaginary part of a conjugate


@COMPLEX("_to_copy", "prims.convert_element_type")
def _convert(call: Call, x: Any, /) -> Any:
    if call.result.is_complex():
        return _operand(call, x)
    if call.type == "bool":
        return (x.real != 0) | (x.imag != 0)
    return ATEN["_to_copy"](call, x.real)


# ---- Ops that treat the two parts alike ----


def _on_each_part(rule: Rule, *numbers: str) -> Rule:
    """`numbers` are the arguments that may be a number or a real tensor, and stand for elements."""

    @functools.wraps(rule)
    def apply(call: Call, /, *positional: Any, **named: Any) -> Any:
        named |= {name: _operand(call, named[name]) for name in numbers}

        def on(part: str) -> Any:
            def pick(item: Any) -> Any:
                return getattr(item, part) if isinstance(item, Complex) else item

            given, by_name = tree_map(pick, (positional, named))
            return rule(_of_parts(call), *given, **by_name)

        real, imag = on("real"), on("imag")
        return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)

    return apply


_MOVEMENTS = """alias clone detach lift_fresh_copy prims.copy_strided view.default _unsafe_view
    reshape expand squeeze unsqueeze repeat unfold diagonal slice select permute flip tril triu
    split_with_sizes index_select gather index _unsafe_index empty empty_strided empty_permuted
    new_empty_strided reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d"""
_WITH_ELEMENTS = {
    "full": "fill_value",
    "full_like": "fill_value",
    "fill": "value",
    "constant_pad_nd": "value",
    "copy": "src",
    "slice_scatter": "src",
    "select_scatter": "src",
}
for _name in _MOVEMENTS.split():
    COMPLEX[_name] = _on_each_part(ATEN[_name.removesuffix(".default")])
for _name, _argument in _WITH_ELEMENTS.items():
    COMPLEX[_name] = _on_each_part(ATEN[_name], _argument)
for _name in "sym_size.int", "sym_numel", "sym_stride.int", "sym_storage_offset":
    COMPLEX[_name] = ATEN[_name]
COMPLEX["_assert_tensor_metadata"] = ATEN["_assert_tensor_metadata"]
COMPLEX["scalar_tensor"] = lambda call, number, /: _operand(call, number)
COMPLEX["neg"] = lambda call, z, /: z.each(lambda part: -part)


@COMPLEX("cat")
def _cat(call: Call, pieces: list[Any], /, dim: int) -> Any:
    return _on_each_part(ATEN["cat"])(call, [_operand(call, x) for x in pieces], dim=dim)


@COMPLEX("where.self")
def _where(call: Call, mask: Value, a: Any, b: Any, /) -> Any:
    return _on_each_part(ATEN["where.self"])(call, mask, _operand(call, a), _operand(call, b))


@COMPLEX("index_put", "_unsafe_index_put")
def _index_put(call: Call, z: Complex, /, indices: Any, values: Any, accumulate: bool) -> Any:
    return _on_each_part(ATEN["index_put"])(call, z, indices, _operand(call, values), accumulate)


@COMPLEX.family({name: ATEN[name] for name in ("sum", "mean")})
def _reduce(rule: Rule, call: Call, x: Any, /, dim: Any = None, keepdim: bool = False) -> Any:
    if not call.result.is_complex():
        return rule(call, _convert(call, x), dim, keepdim)
    return _on_each_part(rule)(call, _operand(call, x), dim, keepdim)


# ---- Arithmetic ----


@COMPLEX("mul")
def _multiply(call: Call, a: Any, b: Any, /) -> Complex:
    """A real factor scales both parts."""
    a, b = (b, a) if _is_real(a) else (a, b)
    y, z = _operand(call, a), _operand(call, b)
    return y.each(lambda part: part * z.real) if _is_real(b) else y * z


@COMPLEX.family({"add": ops.add, "sub": ops.sub})
def _sum(combine: Rule, call: Call, a: Any, b: Any, /, alpha: Any = 1) -> Complex:
    is_plain = isinstance(alpha, int | float) and alpha == 1
    y, z = _operand(call, a), _operand(call, b if is_plain else _multiply(call, b, alpha))
    return Complex(combine(y.real, z.real), combine(y.imag, z.imag))


@COMPLEX("div")
def _divide(call: Call, a: Any, b: Any, /) -> Complex:
    """Smith's method, which divides by the larger part first so that no square overflows."""
    y, z = _operand(call, a), _operand(call, b)
    if _is_real(b):
        return y.each(lambda part: part / z.real)
    is_flat = abs(z.real) >= abs(z.imag)
    larger, smaller = ops.where(is_flat, z.real, z.imag), ops.where(is_flat, z.imag, z.real)
    ratio = ops.where(larger == 0, 0, smaller / larger)
    divisor = ops.where(larger == 0, 0, larger + smaller * ratio)
    reduced = Complex(ops.where(is_flat, 1, ratio), ops.where(is_flat, ratio, 1))
    return (y * reduced.conjugate()).each(lambda part: part / divisor)


COMPLEX["reciprocal"] = lambda call, z, /: _divide(call, 1, z)


@COMPLEX("pow.Tensor_Scalar")
def _power(call: Call, z: Complex, exponent: Any, /) -> Complex:
    if not (isinstance(exponent, int | float) and exponent in (1, 2, 3)):
        raise unsupported(f"a complex number to the power of {exponent} is not supported")
    return functools.reduce(Complex.__mul__, [z] * int(exponent))


@COMPLEX("abs")
def _magnitude(call: Call, z: Complex, /) -> Value:
    """Parts whose squares would overflow or underflow are scaled by a power of two first."""
    limit = 2.0 ** (50 if z.real.type == "f32" else 400)
    step = 2.0 ** (100 if z.real.type == "f32" else 700)
    real, imag = abs(z.real), abs(z.imag)
    total = real + imag

    def factor(if_large: float) -> Value:
        if_not = ops.where(total < 1 / limit, total.operand(1 / if_large), total.operand(1))
        return ops.where(total > limit, total.operand(if_large), if_not)

    x, y = real * factor(1 / step), imag * factor(1 / step)
    size = ops.sqrt(x * x + y * y) * factor(step)
    return ops.where((real == math.inf) | (imag == math.inf), math.inf, size)


@COMPLEX("sgn")
def _direction(call: Call, z: Complex, /) -> Complex:
    size = _magnitude(call, z)
    return z.each(lambda part: ops.where(size == 0, 0, part / size))


@COMPLEX("exp")
def _exp(call: Call, z: Complex, /) -> Complex:
    """The size is in two factors, since it may overflow where a part does not."""
    root = ops.exp(z.real / 2)
    imag = ops.where(z.imag == 0, z.imag, root * ops.sin(z.imag) * root)
    return Complex(root * ops.cos(z.imag) * root, imag)


@COMPLEX.family({"eq": True, "ne": False})
def _compare(asks_equal: bool, call: Call, a: Any, b: Any, /) -> Value:
    type = type_name(torch.result_type(call.fake(0), call.fake(1)).to_real())
    y, z = _operand(call, a, type), _operand(call, b, type)
    is_equal = (y.real == z.real) & (y.imag == z.imag)
    return is_equal if asks_equal else ~is_equal


@COMPLEX("mm", "bmm", "matmul")
def _product(call: Call, a: Complex, b: Complex, /) -> Complex:
    return Complex(a.real @ b.real - a.imag @ b.imag, a.real @ b.imag + a.imag @ b.real)
