"""JAX's reductions, scans, sorts and products."""

import functools
import string
from typing import Any

import jax
from jax._src.lax import lax

from pb import ops
from pb._library import unsupported
from pb._types import bit_count, is_float
from pb.frontends.formulas import Build, as_number, flipped
from pb.value import Size, Value

from .arithmetic import in_total_order
from .call import PRIMITIVES, Call


@PRIMITIVES.family({f"reduce_{x}": getattr(Value, x) for x in ("sum", "prod", "max", "min")})
def _reduce(reduce: Build, call: Call, x: Value, axes: list[int]) -> Value:
    return reduce(x, axes)


@PRIMITIVES.family({"argmax": ops.arg_max, "argmin": ops.arg_min})
def _position(find: Build, call: Call, x: Value, axes: list[int]) -> Value:
    return find(as_number(x), axis=axes[0], keepdims=0)


@PRIMITIVES.family({f"cum{x}": getattr(ops, f"cum_{x}") for x in ("sum", "prod", "max", "min")})
def _running(scan: Build, call: Call, x: Value, axis: int, reverse: bool) -> Value:
    return scan(as_number(x), axis, reverse=reverse)


@PRIMITIVES("cumlogsumexp")
def _running_log_sum_exp(call: Call, x: Value, axis: int, reverse: bool) -> Value:
    axes = [axis] if reverse else []
    return flipped(ops.log_cum_sum_exp(flipped(x, axes), axis=axis), axes)


@PRIMITIVES("top_k")
def _top_k(call: Call, x: Value, k: Size, axis: int = -1) -> list[Value]:
    """Unlike a sort, it tells the signs of zeros and of NaNs apart."""
    indices = ops.top_k(in_total_order(x), [k], axis=axis)[1]
    return [ops.gather_elements(x, indices, axis=axis), indices]


@PRIMITIVES("approx_top_k")
def _approximate_top_k(call: Call, x: Value, reduction_dimension: int, is_max_k: bool) -> Any:
    """It is exact, as XLA's is except on a TPU."""
    count = call.shape[reduction_dimension]
    return ops.top_k(x, [count], axis=reduction_dimension, largest=is_max_k)


@PRIMITIVES("sort")
def _sort(call: Call, *operands: Value, dimension: int, num_keys: int) -> list[Value]:
    """Stable sorts, from the least significant key to the most."""
    moved = list(operands)
    for number in reversed(range(num_keys)):
        key = as_number(moved[number])
        order = ops.top_k(key, [key.shape[dimension]], axis=dimension, largest=0)[1]
        moved = [ops.gather_elements(x, order, axis=dimension) for x in moved]
    return moved


def as_factors(call: Call, a: Value, b: Value, precision: Any) -> tuple[Value, Value]:
    """The operands of a product, in one type that loses nothing of either, or of the result.

    A Precision is only a lower bound, which pb's products meet. An algorithm prescribes roundings.
    """
    for each in precision if isinstance(precision, list) else [precision]:
        # One that rounds operands to the type that they have, and sums in f32, changes nothing.
        own = f"{a.type}_{b.type}_F32".upper() if a.type in ("f16", "bf16") else "DEFAULT"
        is_plain = (
            getattr(each, "name", None) in ("DEFAULT", "F32_F32_F32", own) and a.type != "f64"
        )
        if not (each is None or isinstance(each, jax.lax.Precision) or is_plain):
            raise unsupported(f"a product with precision={each} is not supported")
    floats = {type for type in (a.type, b.type, call.type) if is_float(type)}
    if len(floats) > 1:
        type = max(*floats, "f32", key=bit_count)
    else:
        type = floats.pop() if floats else "i32" if call.type == "bool" else call.type
    return a.astype(type), b.astype(type)


@PRIMITIVES("ragged_dot", "ragged_dot_general")
def _ragged_dot(
    call: Call,
    a: Value,
    b: Value,
    sizes: Value,
    precision: Any,
    ragged_dot_dimension_numbers: Any = None,
) -> Any:
    """Any form but rows in groups is a product of masked copies, as JAX defines it."""
    numbers = ragged_dot_dimension_numbers
    if numbers is None or (numbers == lax._BASIC_RAGGED_DOT_DIMENSION_NUMBERS and a.rank == 2):
        return ops.ragged_matmul(*as_factors(call, a, b, precision), ops.cum_sum(sizes, 0))
    names = "ragged_dot_dimension_numbers", "precision", "preferred_element_type"
    settings = {name: call.equation.params[name] for name in names}
    return call.decompose(functools.partial(lax._ragged_dot_general_impl, **settings), a, b, sizes)


@PRIMITIVES("dot_general")
def _dot(call: Call, a: Value, b: Value, dimension_numbers: Any, precision: Any) -> Value:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    left = string.ascii_lowercase[: a.rank]
    shared = dict(zip(b_summed + b_batch, a_summed + a_batch, strict=True))
    right = [left[shared[i]] if i in shared else string.ascii_uppercase[i] for i in range(b.rank)]
    result = [left[axis] for axis in a_batch] + [letter for letter in left if letter not in right]
    result += [letter for letter in right if letter.isupper()]
    equation = f"{left},{''.join(right)}->{''.join(result)}"
    return ops.einsum(as_factors(call, a, b, precision), equation=equation)
