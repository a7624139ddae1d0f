"""TensorFlow's assertions about data and shapes, which fail the run."""

from typing import Any

import numpy as np
import tensorflow as tf

from pb._library import Error
from pb.frontends.formulas import is_finite
from pb.value import Value

from .call import OPS, Call


@OPS("Assert")
def _assert(call: Call, condition: Value) -> list[Value]:
    """Its message has those of its further inputs that are constant text."""
    texts = (tf.get_static_value(x) for x in list(call.op.inputs)[1:] if x.dtype == tf.string)
    words = [word.decode(errors="replace") for text in texts for word in np.ravel(text) if word]
    call.check(condition, " ".join(["an assertion failed.", *words]).replace("\0", ""))
    return []


@OPS("CheckNumerics", "CheckNumericsV2")
def _check_numerics(call: Call, x: Value, message: str) -> Value:
    call.check(is_finite(x), f"{message}: a tensor holds NaN or infinity")
    return x


@OPS("EnsureShape")
def _ensure_shape(call: Call, x: Value, shape: Any) -> Value:
    expected = tf.TensorShape(shape)
    if expected.rank is not None:
        message = f"a tensor does not have the shape {expected}"
        if expected.rank != x.rank:
            raise Error(message)
        for size, wanted in zip(x.shape, expected.as_list(), strict=True):
            call.check_equal(size, size if wanted is None else wanted, message)
    return x
