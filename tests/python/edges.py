"""Comparing with a framework on the values at the edges of each type."""

import ml_dtypes
import numpy as np

from agreement import IS_FULL_RUN

_TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "float64": 1e-11}


def types(usual, others):
    return (usual + " " + others * IS_FULL_RUN).split()


def pairs(type):
    """Two square matrices, in which each value at an edge of the type meets each."""
    dtype = np.dtype(ml_dtypes.bfloat16 if type == "bfloat16" else type)
    if dtype.kind == "b":
        values = [False, True]
    elif dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = [0, 1, 2, 7, limits.bits - 1, limits.bits, 100, limits.max - 1, limits.max]
        values += [-1, -2, -7, limits.min] if limits.min else [limits.max // 2 + 1]
    else:
        values = [0.0, -0.0, np.nan, np.inf, -np.inf, 1, -1, 0.5, 2.5, -2.5, -3, 27, 0.1, -100]
    return [np.array(x) for x in np.meshgrid(*[np.array(values, dtype)] * 2, indexing="ij")]


def expressions(text, names, parameters):
    """Lines and semicolons part them. Each comes with its text."""
    listed = filter(None, map(str.strip, text.replace("\n", ";").split(";")))
    return {each: eval(f"lambda {', '.join(parameters)}: ({each})", names) for each in listed}


def check_elements(functions, arguments, compiler, reference, flatten):
    """Each element must agree. The functions are compiled as one, which is quick."""

    def together(*tensors):
        return [function(*tensors) for function in functions.values()]

    results = compiler(together)(*arguments), reference(together)(*arguments)
    for text, actual, expected in zip(functions, *results, strict=True):
        for ours, theirs in zip(flatten(actual), flatten(expected), strict=True):
            ours, theirs = np.asarray(ours), np.asarray(theirs)
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), text
            if limit := _TOLERANCES.get(theirs.dtype.name):
                wide = ours.astype(np.float64), theirs.astype(np.float64)
                np.testing.assert_allclose(*wide, rtol=limit, atol=limit / 10, err_msg=text)
            else:
                np.testing.assert_array_equal(ours, theirs, err_msg=text)
