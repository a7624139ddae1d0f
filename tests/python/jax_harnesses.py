"""Runs JAX's own harnesses for its primitives through pb, and compares them with jax.jit."""

import collections
import sys
import zlib
from unittest import mock

import jax
import numpy as np

import pb
from pb._types import TYPES

with mock.patch.object(sys, "argv", sys.argv[:1]):  # it reads flags
    from jax._src.internal_test_util import test_harnesses

_ORDINARY_TYPES = {row.numpy_name for row in TYPES.values()}
_TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "float64": 1e-11}
# A matrix's condition magnifies the rounding errors of these, JAX's own too.
_FACTORIZATIONS = {"cholesky", "qr", "eigh", "svd"}
_MOST_ERROR_RATIO = 4


def _is_ordinary(harness):
    """Neither complex nor of 8 bits or fewer, by its type or by its name."""
    is_unusual = any(
        word in harness.name for word in ("complex", "float8", "float4", "int4", "int2")
    )
    return not is_unusual and np.dtype(harness.dtype).name in _ORDINARY_TYPES


GROUPS = collections.defaultdict(list)
for each in test_harnesses.all_harnesses:
    if each.filter("cpu") and _is_ordinary(each):
        GROUPS[each.group_name].append(each)


def arguments_of(harness):
    return harness.dyn_args_maker(np.random.RandomState(zlib.crc32(harness.fullname.encode())))


def _results_of(harness, arguments):
    """In a form that leaves open what JAX does, which is the order of ties, the signs of vectors
    and what lies above a Cholesky factor. pb gives a complex result only as its parts."""
    results = jax.tree.leaves(harness.dyn_fun(*arguments))
    if harness.group_name == "approx_top_k":
        return results[0], jax.numpy.take_along_axis(arguments[0], results[1], -1)
    if harness.group_name == "cholesky":
        return jax.numpy.tril(results[0])
    if harness.group_name == "eigh":
        return abs(results[0]), results[1]
    if harness.group_name == "svd" and len(results) == 3:
        values, left, right = results
        count = values.shape[-1]
        return values, abs(left[..., :count]), abs(right[..., :count, :])
    if harness.group_name == "sort" and not harness.params["is_stable"]:
        ordered = jax.lax.sort(results, harness.params["dimension"], num_keys=len(results))
        return results[: harness.params["num_keys"]], ordered
    return [(x.real, x.imag) if str(x.dtype).startswith("complex") else x for x in results]


def _assert_agrees(ours, theirs, arguments):
    """The least precise of the types sets the tolerance, which is a share of the typical element
    too, since terms may cancel."""
    if jax.dtypes.issubdtype(theirs.dtype, jax.dtypes.prng_key):
        ours, theirs = jax.random.key_data(ours), jax.random.key_data(theirs)
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if theirs.dtype.name not in _TOLERANCES:
        np.testing.assert_array_equal(ours, theirs)
        return
    limit = max(_TOLERANCES.get(np.result_type(x).name, 0) for x in [theirs, *arguments])
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    sizes = np.abs(theirs[np.isfinite(theirs)])
    typical = np.median(sizes) if sizes.size else 0
    np.testing.assert_allclose(ours, theirs, rtol=limit, atol=limit * typical)


def _error_ratio(harness, ours, theirs, arguments):
    """pb's error over JAX's, by the results in float64, and for the result where it is greatest."""
    with jax.enable_x64(True):
        exact = _results_of(harness, [x.astype(np.float64) for x in arguments])
    ratios = []
    for x, y, z in zip(*map(jax.tree.leaves, (ours, theirs, exact)), strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape)
        x, y, z = map(np.asarray, (x, y, z))
        ratios.append(np.linalg.norm(x - z) / np.linalg.norm(y - z))
    return np.max(ratios)


def verdicts(harnesses):
    """For each: "passed", "refused: ..." or "wrong: ...". They are compiled together, which is
    quick, and apart only if that fails."""

    def together(arguments):
        return [_results_of(h, given) for h, given in zip(harnesses, arguments, strict=True)]

    arguments = [jax.tree.map(jax.numpy.asarray, arguments_of(h)) for h in harnesses]
    try:
        actual = pb.jit(together, framework="jax")(arguments)
    except pb.Error as error:
        if len(harnesses) > 1:
            return [verdict for harness in harnesses for verdict in verdicts([harness])]
        return [f"{'refused' if error.code == pb.Code.UNSUPPORTED else 'wrong'}: {error}"]

    def verdict(harness, ours, theirs, given):
        try:
            for pair in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
                _assert_agrees(*pair, [x for x in jax.tree.leaves(given) if x.dtype.kind in "fV"])
        except AssertionError as error:
            if harness.group_name not in _FACTORIZATIONS:
                return f"wrong: {error}"
            ratio = _error_ratio(harness, ours, theirs, given)
            if not ratio <= _MOST_ERROR_RATIO:
                return f"wrong: {ratio:.1f} times JAX's error: {error}"
        return "passed"

    return list(map(verdict, harnesses, actual, jax.jit(together)(arguments), arguments))
