"""TensorFlow's ops on complex tensors. A call's type is then that of the result's parts."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from pb.frontends import complex_numbers, constant_or_weight
from pb.frontends.complex_numbers import Complex, on_each_part
from pb.value import Size, Value

from . import arithmetic, control, indexing, lists, shapes  # noqa: F401  # for their rules
from .call import COMPLEX, OPS, Call

_AS_THEY_ARE = "Identity IdentityN StopGradient PartitionedCall StatefulPartitionedCall Shape"
_ON_EACH_PART = """Reshape Transpose ExpandDims Squeeze Tile ConcatV2 ReverseV2 Pad Pack Unpack
    Split SplitV Slice StridedSlice BroadcastTo ZerosLike Fill GatherV2 SelectV2 Sum Mean AddN"""
COMPLEX.update({name: OPS[name] for name in _AS_THEY_ARE.split()})
COMPLEX.update({name: on_each_part(OPS[name]) for name in _ON_EACH_PART.split()})


@COMPLEX.family({"AddV2": operator.add, "Sub": operator.sub, "Neg": operator.neg})
@COMPLEX.family({"Mul": operator.mul, "RealDiv": operator.truediv, "Square": lambda z: z * z})
@COMPLEX.family({"Real": operator.attrgetter("real"), "Imag": operator.attrgetter("imag")})
@COMPLEX.family({"Complex": Complex, "Conj": Complex.conjugate, "Exp": Complex.exp})
@COMPLEX.family({"ComplexAbs": abs, "Angle": Complex.angle})
def _plain(build: Any, call: Call, *inputs: Any) -> Any:
    return build(*inputs)


@COMPLEX("Const")
def _constant(call: Call, value: Any) -> Complex:
    array = np.asarray(tf.make_ndarray(value))
    pairs = np.stack([array.real, array.imag], -1)
    name = f"{call.op.graph.name}/{call.op.name}"
    return Complex.of_pairs(constant_or_weight(call.graph, name, pairs))


@COMPLEX("Cast")
def _cast(call: Call, x: Any) -> Any:
    return Complex.of(x) if call.op.outputs[0].dtype.is_complex else x.real


# ---- Fourier transforms, along the last one, two or three axes ----

_RANKS = {"": 1, "2D": 2, "3D": 3}


def _last_axes(x: Value | Complex, count: int) -> range:
    return range(len(x.shape) - count, len(x.shape))


def _cropped(call: Call, x: Value, lengths: Sequence[Size]) -> Value:
    for axis, length in zip(_last_axes(x, len(lengths)), lengths, strict=True):
        call.check(call.size(x.shape[axis]) >= length, "the input is shorter than the transform")
        x = x.slice(axis, 0, length)
    return x


@COMPLEX.family({f"FFT{suffix}": (rank, False) for suffix, rank in _RANKS.items()})
@COMPLEX.family({f"IFFT{suffix}": (rank, True) for suffix, rank in _RANKS.items()})
def _transform(kind: tuple[int, bool], call: Call, z: Complex) -> Complex:
    return complex_numbers.transform(z, _last_axes(z, kind[0]), inverse=kind[1])


@COMPLEX.family({f"RFFT{suffix}": rank for suffix, rank in _RANKS.items()})
def _from_real(rank: int, call: Call, x: Value, lengths: Value) -> Complex:
    cropped = _cropped(call, x, lengths.sizes())
    return complex_numbers.transform_from_real(cropped, _last_axes(x, rank))


@COMPLEX.family({f"IRFFT{suffix}": rank for suffix, rank in _RANKS.items()})
def _to_real(rank: int, call: Call, z: Complex, lengths: Value) -> Value:
    *others, last = lengths.sizes()
    bins = z.each(lambda part: _cropped(call, part, [*others, last // 2 + 1]))
    return complex_numbers.transform_to_real(bins, _last_axes(z, rank), last)
