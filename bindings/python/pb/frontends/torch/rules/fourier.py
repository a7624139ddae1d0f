"""The three ATen ops that all of torch.fft, torch.stft and torch.istft come down to, and the
windows and frequencies that go with them."""

import math
from collections.abc import Sequence
from typing import Any

from pb import ops
from pb.frontends.complex_numbers import Complex, transform, transform_from_real, transform_to_real
from pb.frontends.formulas import Build
from pb.value import Size, Value

from .call import ATEN, COMPLEX, Call, size_of

# ATen's `normalization` says by which power of the length a result is divided, in halves.
_BY_LENGTH = 2


def _scaled(call: Call, x: Value, lengths: Sequence[Size], halves: int) -> Value:
    """Divided by that many halves of a power of the transform's size."""
    if halves == 0:
        return x
    size = call.cast(math.prod(lengths), "f64")
    power = size if abs(halves) == _BY_LENGTH else ops.sqrt(size)
    return x * (1 / power if halves > 0 else power).astype(x.type)


@COMPLEX("_fft_c2c")
def _complex(call: Call, z: Complex, /, dim: Any, normalization: int, forward: bool) -> Complex:
    lengths, halves = [z.shape[i] for i in dim], normalization - (0 if forward else _BY_LENGTH)
    return transform(z, dim, not forward).each(lambda part: _scaled(call, part, lengths, halves))


@COMPLEX("_fft_r2c")
def _from_real(call: Call, x: Value, /, dim: Any, normalization: int, onesided: bool) -> Complex:
    z, lengths = transform_from_real(x, dim, onesided), [x.shape[i] for i in dim]
    return z.each(lambda part: _scaled(call, part, lengths, normalization))


@COMPLEX("_fft_c2r")
def _to_real(call: Call, z: Complex, /, dim: Any, normalization: int, last_dim_size: Any) -> Value:
    lengths = [*(z.shape[i] for i in dim[:-1]), size_of(last_dim_size)]
    x = transform_to_real(z, dim, lengths[-1])
    return _scaled(call, x, lengths, normalization - _BY_LENGTH)


@ATEN.family({"hann_window": ops.hann_window, "blackman_window": ops.blackman_window})
def _window(build: Build, call: Call, length: Any, /, periodic: bool = True) -> Value:
    """pb's windows are computed once, where their decompositions would be for every frame."""
    size = call.cast(length, "i64")
    window = build(size, periodic=periodic, output_datatype=call.type)
    return ops.where(size == 1, 1, window)


def _shaped_window(call: Call, length: Any, periodic: bool, curve: Build) -> Value:
    """`curve` gives the window from -1 to 1."""
    size = call.cast(length, "f64")
    places = 2 * call.graph.positions(size_of(length)).astype("f64") / (size - int(not periodic))
    return ops.where(size == 1, 1, curve(places - 1))


@ATEN("hamming_window")
def _hamming_window(
    call: Call, length: Any, /, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46
) -> Value:
    return _shaped_window(call, length, periodic, lambda x: alpha + beta * ops.cos(math.pi * x))


@ATEN("bartlett_window")
def _bartlett_window(call: Call, length: Any, /, periodic: bool = True) -> Value:
    return _shaped_window(call, length, periodic, lambda x: 1 - abs(x))


@ATEN("kaiser_window")
def _kaiser_window(call: Call, length: Any, /, periodic: bool = True, beta: float = 12) -> Value:
    def curve(x: Value) -> Value:
        peak = call.cast(beta, "f64")
        return ops.bessel_i(peak * ops.sqrt(1 - x * x)) / ops.bessel_i(peak)

    return _shaped_window(call, length, periodic, curve)


@ATEN.family({"fft_fftfreq": False, "fft_rfftfreq": True})
def _frequencies(is_one_sided: bool, call: Call, n: Any, /, d: Any) -> Value:
    n = size_of(n)
    bins = call.graph.positions(n // 2 + 1 if is_one_sided else n)
    bins = bins if is_one_sided else ops.where(2 * bins < n, bins, bins - n)
    return bins.astype("f64") / (call.cast(n, "f64") * call.cast(d, "f64"))
