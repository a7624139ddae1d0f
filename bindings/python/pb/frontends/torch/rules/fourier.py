"""The three ATen ops that all of torch.fft, torch.stft and torch.istft come down to, and the
windows and frequencies that go with them."""

import math
from collections.abc import Sequence
from typing import Any

from pb import ops
from pb.frontends.formulas import Build
from pb.value import Size, Value

from .call import ATEN, COMPLEX, Call, size_of
from .complex import Complex

# ATen's `normalization` says by which power of the length a result is divided, in halves.
_BY_LENGTH = 2


def _scaled(call: Call, x: Value, lengths: Sequence[Size], halves: int) -> Value:
    """Divided by that many halves of a power of the transform's size."""
    if halves == 0:
        return x
    size = call.cast(math.prod(lengths), "f64")
    power = size if abs(halves) == _BY_LENGTH else ops.sqrt(size)
    return x * (1 / power if halves > 0 else power).astype(x.type)


def _along(pairs: Value, axes: Sequence[int], inverse: bool) -> Value:
    """pb's inverse divides by the length."""
    for axis in reversed(axes):
        pairs = ops.dft(pairs, None, axis, inverse=inverse)
    return pairs


def _parts(call: Call, pairs: Value, lengths: Sequence[Size], halves: int) -> Complex:
    return Complex.of_pairs(pairs).each(lambda part: _scaled(call, part, lengths, halves))


@COMPLEX("_fft_c2c")
def _complex(call: Call, z: Complex, /, dim: Any, normalization: int, forward: bool) -> Complex:
    halves = normalization if forward else normalization - _BY_LENGTH
    return _parts(call, _along(z.pairs(), dim, not forward), [z.shape[i] for i in dim], halves)


@COMPLEX("_fft_r2c")
def _from_real(call: Call, x: Value, /, dim: Any, normalization: int, onesided: bool) -> Complex:
    pairs = _along(ops.dft(x[..., None], None, dim[-1], onesided=onesided), dim[:-1], False)
    return _parts(call, pairs, [x.shape[i] for i in dim], normalization)


@COMPLEX("_fft_c2r")
def _to_real(call: Call, z: Complex, /, dim: Any, normalization: int, last_dim_size: Any) -> Value:
    length = size_of(last_dim_size)
    x = ops.dft(_along(z.pairs(), dim[:-1], True), length, dim[-1], inverse=True, onesided=True)
    lengths = [*(z.shape[i] for i in dim[:-1]), length]
    return _scaled(call, x[..., 0], lengths, normalization - _BY_LENGTH)


@ATEN.family({"hann_window": ops.hann_window, "blackman_window": ops.blackman_window})
def _window(build: Build, call: Call, length: Any, /, periodic: bool = True) -> Value:
    """pb's windows are computed once, where their decompositions would be for every frame."""
    size = call.cast(length, "i64")
    window = build(size, periodic=periodic, output_datatype=call.type)
    return ops.where(size == 1, 1, window)


@ATEN.family({"fft_fftfreq": False, "fft_rfftfreq": True})
def _frequencies(is_one_sided: bool, call: Call, n: Any, /, d: Any) -> Value:
    n = size_of(n)
    bins = call.graph.positions(n // 2 + 1 if is_one_sided else n)
    bins = bins if is_one_sided else ops.where(2 * bins < n, bins, bins - n)
    return bins.astype("f64") / (call.cast(n, "f64") * call.cast(d, "f64"))
