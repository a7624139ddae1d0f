"""NumPy's universal functions in pb's ops. Each takes operands of the types of NumPy's own loop."""

import operator
import sys

import numpy as np

from pb._library import unsupported
from pb._types import is_float
from pb.frontends.formulas import Build, as_number
from pb.value import Value


def _op(name: str, **attributes: object) -> Build:
    return lambda *operands: operands[0].graph.op(name, operands, 1, **attributes)[0]


_where = _op("where")


def _on_numbers(build: Build) -> Build:
    """A result that is cast back to a bool is NumPy's."""
    return lambda *operands: build(*map(as_number, operands))


def _on_floats(build: Build, otherwise: Build) -> Build:
    return lambda x: build(x) if is_float(x.type) else otherwise(x)


def _on_truths(build: Build) -> Build:
    return lambda *operands: build(*(x.astype("bool") for x in operands))


def _comparing(compare: Build) -> Build:
    def build(a: Value, b: Value) -> Value:
        if a.type == b.type:
            return compare(a, b)
        # One is i64 and the other u64, which no type holds both of.
        is_negative = (a if a.type == "i64" else b) < 0
        if_negative = compare(0, 1) if a.type == "i64" else compare(1, 0)
        as_unsigned = compare(a.astype("u64"), b.astype("u64"))
        return _where(is_negative, is_negative.operand(if_negative), as_unsigned)

    return _on_numbers(build)


def _power(base: Value, exponent: Value) -> Value:
    if not is_float(base.type):
        base.graph.check(exponent >= 0, "an integer's exponent is negative")
    return base**exponent


def _never(x: Value) -> Value:
    return x.graph.constant(False)


_SAME_NAMES = "cos cosh erf erfc exp expm1 log log1p log2 log10 sin sinh softplus sqrt tan tanh"
_BY_NAME: dict[str, Build] = {
    **{name: _op(name) for name in _SAME_NAMES.split()},
    **{f"arc{x}": _op(f"a{x}") for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: _on_floats(_op(name), _op("identity")) for name in ("floor", "ceil", "trunc")},
    "arctan2": _op("atan2"),
    "rint": _op("round"),
    "add": _on_numbers(_op("add")),
    "subtract": _op("sub"),
    "multiply": _on_numbers(_op("mul")),
    "divide": _op("div"),
    "floor_divide": _op("floor_div"),
    "remainder": _op("mod"),
    "fmod": _op("mod", fmod=1),
    "reciprocal": lambda x: _op("div")(x.operand(1), x),
    "power": _power,
    "square": lambda x: x * x,
    "negative": lambda x: -x if is_float(x.type) else 0 - x,
    "positive": _op("identity"),
    "absolute": _on_numbers(_op("abs")),
    "sign": lambda x: _where(x == 0, x.operand(0), _op("sign")(x)),  # positive for either zero
    "maximum": _on_numbers(_op("max")),
    "minimum": _on_numbers(_op("min")),
    "isnan": _on_floats(_op("is_nan"), _never),
    "isinf": _on_floats(_op("is_inf"), _never),
    "isfinite": lambda x: ~(_BY_NAME["isnan"](x) | _BY_NAME["isinf"](x)),
    "equal": _comparing(operator.eq),
    "not_equal": _comparing(operator.ne),
    "less": _comparing(operator.lt),
    "less_equal": _comparing(operator.le),
    "greater": _comparing(operator.gt),
    "greater_equal": _comparing(operator.ge),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "logical_and": _on_truths(operator.and_),
    "logical_or": _on_truths(operator.or_),
    "logical_xor": _on_truths(operator.xor),
    "logical_not": _on_truths(operator.invert),
}
COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal


def builder_of(ufunc: np.ufunc) -> Build:
    """Anyone can make a universal function of any name, so only NumPy's and SciPy's count."""
    name = ufunc.__name__
    homes = np, sys.modules.get("scipy.special")
    if name not in _BY_NAME or all(getattr(home, name, None) is not ufunc for home in homes):
        raise unsupported(f"a vectorized function cannot use the universal function {name}")
    return _BY_NAME[name]
