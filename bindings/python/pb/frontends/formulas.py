"""Arithmetic that several frameworks define alike, and no single op of pb's does."""

import math

from pb import ops
from pb._types import is_float
from pb.value import Value


def power(base: Value, exponent: Value) -> Value:
    """As C's pow. pb takes a square root for a constant half, which differs at minus infinity."""
    if not is_float(base.type):
        return base**exponent
    return ops.where((exponent == 0.5) & (base == -math.inf), math.inf, base**exponent)
