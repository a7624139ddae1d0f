"""Comparing pb's results with a framework's."""

import os

import numpy as np
import pytest

IS_FULL_RUN = os.environ.get("PB_TEST_ALL") == "1"
only_in_full = pytest.mark.skipif(not IS_FULL_RUN, reason="it is slow: set PB_TEST_ALL=1")


def as_numpy(x):
    return np.asarray(x.detach().cpu() if hasattr(x, "detach") else x)


def assert_close(actual, expected, limit=1e-5, what=""):
    """Of two lists of arrays. The error is a share of the largest finite element."""
    for ours, theirs in zip(map(as_numpy, actual), map(as_numpy, expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), what
        wide = theirs.astype(np.float64)
        scale = np.abs(wide[np.isfinite(wide)]).max(initial=0)
        is_exact = theirs.dtype.kind in "biu"
        np.testing.assert_allclose(
            ours.astype(np.float64),
            wide,
            rtol=0,
            atol=0 if is_exact else limit * scale,
            err_msg=what,
        )


def check_expressions(text, names, arguments, compiler, flatten):
    """Each line of `text` is an expression. All are compiled as one function, which is quick."""
    lines = [line.strip() for line in text.strip().splitlines()]
    functions = [eval(f"lambda {', '.join(arguments)}: ({line})", names) for line in lines]

    def together(*tensors):
        return [function(*tensors) for function in functions]

    actual = compiler(together)(*arguments.values())
    for line, ours, theirs in zip(lines, actual, together(*arguments.values()), strict=True):
        assert_close(flatten(ours), flatten(theirs), what=line)
