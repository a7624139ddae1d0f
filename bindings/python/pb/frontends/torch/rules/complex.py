"""ATen's ops on complex tensors."""

import functools
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from pb import ops
from pb._types import type_name
from pb.frontends.complex_numbers import FUNCTIONS, Complex, on_each_part
from pb.frontends.table import Rule
from pb.graph import Graph
from pb.value import Value

from . import control, counting, elementwise, indexing, reductions, shapes  # noqa: F401  # for their rules
from .call import ATEN, COMPLEX, Call

TYPES = torch.complex64, torch.complex128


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
        "angle": lambda call, z, /: z.angle(),
        "isnan": lambda call, z, /: ops.is_nan(z.real) | ops.is_nan(z.imag),
        "isinf": lambda call, z, /: ops.is_inf(z.real) | ops.is_inf(z.imag),
    }
)
ATEN["_neg_view"] = lambda call, x, /: -x  # the imaginary part of a conjugate


@COMPLEX("_conj", "_conj_physical", "conj_physical")
def _conjugate(call: Call, z: Any, /) -> Complex:
    """A backward pass applies it to Python's numbers too."""
    return _operand(call, z).conjugate()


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
        if not call.result.is_complex():
            named |= {x: _convert(call, _operand(call, named[x], "f64")) for x in numbers}
            return rule(call, *positional, **named)  # which reads only a complex operand's shape
        named |= {name: _operand(call, named[name]) for name in numbers}
        return on_each_part(rule)(_of_parts(call), *positional, **named)

    return apply


_MOVEMENTS = """alias clone detach lift_fresh_copy prims.copy_strided view.default _unsafe_view
    reshape expand squeeze unsqueeze repeat unfold diagonal slice select permute flip tril triu
    split_with_sizes index_select gather index _unsafe_index empty empty_strided empty_permuted
    new_empty_strided reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d
    reflection_pad3d replication_pad3d _efficientzerotensor masked_select embedding col2im"""
_WITH_ELEMENTS = {
    "full": "fill_value",
    "full_like": "fill_value",
    "fill": "value",
    "constant_pad_nd": "value",
    "copy": "src",
    "slice_scatter": "src",
    "select_scatter": "src",
    "diagonal_scatter": "src",
    "scatter_add": "src",
    "index_copy": "source",
    "masked_scatter": "source",
}
for _name in _MOVEMENTS.split():
    COMPLEX[_name] = _on_each_part(ATEN[_name.removesuffix(".default")])
for _name, _argument in _WITH_ELEMENTS.items():
    COMPLEX[_name] = _on_each_part(ATEN[_name], _argument)
for _name in "sym_size.int", "sym_numel", "sym_stride.int", "sym_storage_offset":
    COMPLEX[_name] = ATEN[_name]
COMPLEX["_assert_tensor_metadata"] = ATEN["_assert_tensor_metadata"]
COMPLEX["scalar_tensor"] = lambda call, number, /: _operand(call, number)
COMPLEX["neg"] = lambda call, z, /: -z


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


@COMPLEX("cumsum")
def _running_sum(call: Call, x: Any, /, dim: int) -> Any:
    if not call.result.is_complex():
        return ATEN["cumsum"](call, _convert(call, x), dim)
    return _on_each_part(ATEN["cumsum"])(call, _operand(call, x), dim)


# ---- Arithmetic ----


@COMPLEX("mul")
def _multiply(call: Call, a: Any, b: Any, /) -> Complex:
    """A real factor scales both parts."""
    a, b = (b, a) if _is_real(a) else (a, b)
    y, z = _operand(call, a), _operand(call, b)
    return y.each(lambda part: part * z.real) if _is_real(b) else y * z


@COMPLEX.family({"add": Complex.__add__, "sub": Complex.__sub__})
def _sum(combine: Rule, call: Call, a: Any, b: Any, /, alpha: Any = 1) -> Any:
    is_plain = isinstance(alpha, int | float) and alpha == 1
    y, z = _operand(call, a), _operand(call, b if is_plain else _multiply(call, b, alpha))
    return combine(y, z)


@COMPLEX("div")
def _divide(call: Call, a: Any, b: Any, /) -> Complex:
    y, z = _operand(call, a), _operand(call, b)
    return y.each(lambda part: part / z.real) if _is_real(b) else y / z


COMPLEX.update(
    {
        "reciprocal": lambda call, z, /: _divide(call, 1, z),
        "abs": lambda call, z, /: abs(z),
        "silu": lambda call, z, /: z * FUNCTIONS["sigmoid"](z),
    }
)
COMPLEX("mm", "bmm", "matmul")(lambda call, a, b, /: a.product(b, ops.matmul))
COMPLEX.family(FUNCTIONS)(lambda function, call, z, /: function(z))


@COMPLEX("pow")
def _power(call: Call, base: Any, exponent: Any, /) -> Complex:
    is_plain = isinstance(exponent, int | float)
    return _operand(call, base) ** (exponent if is_plain else _operand(call, exponent))


@COMPLEX("addmm")
def _addmm(call: Call, bias: Any, a: Complex, b: Complex, /, beta: Any, alpha: Any) -> Complex:
    product = _multiply(call, a.product(b, ops.matmul), alpha)
    is_dropped = abs(_operand(call, beta)) == 0
    return product + _multiply(call, bias, beta).each(lambda part: ops.where(is_dropped, 0, part))


@COMPLEX("var.correction")
def _variance(call: Call, z: Complex, /, dim: Any, correction: Any, keepdim: bool) -> Value:
    parts = (ATEN["var.correction"](call, x, dim, correction, keepdim)[0] for x in (z.real, z.imag))
    return ops.sum(*parts)


@COMPLEX("sgn")
def _direction(call: Call, z: Complex, /) -> Complex:
    size = abs(z)
    return z.each(lambda part: ops.where(size == 0, 0, part / size))


@COMPLEX.family({"eq": True, "ne": False})
def _compare(asks_equal: bool, call: Call, a: Any, b: Any, /) -> Value:
    type = type_name(torch.result_type(call.fake(0), call.fake(1)).to_real())
    is_equal = _operand(call, a, type).equals(_operand(call, b, type))
    return is_equal if asks_equal else ~is_equal
