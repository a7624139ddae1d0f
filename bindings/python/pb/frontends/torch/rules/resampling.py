"""ATen's resizing and sampling.

pb's resize has ONNX's conventions, which are PyTorch's only in the plain cases. PyTorch takes the
step between samples from the scale factor and not from the sizes, rounds it to float32, and rounds
bytes after each axis. The other cases are therefore weighted sums of gathered neighbours.
"""

import fractions
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pb import ops
from pb._library import unsupported
from pb.frontends.executable import CallGraph
from pb.frontends.formulas import Build, pulled_back, widened
from pb.value import Dim, Size, Value

from .call import ATEN, Call, size_of


class _Axis(NamedTuple):
    call: Call
    length: Size
    new_length: Size
    scale: float | None
    aligns: bool
    type: str  # of its arithmetic
    is_copied: Value

    def step(self) -> Value:
        length, count = (self.call.cast(size, self.type) for size in (self.length, self.new_length))
        if self.aligns:
            return ops.where(count > 1, (length - 1) / (count - 1), 0)
        if not self.scale:
            return length / count
        return ops.where(self.is_copied, length.operand(1), length.operand(1 / self.scale))

    def samples(self) -> Value:
        return self.call.graph.positions(self.new_length).astype(self.type)

    def clamped(self, places: Value) -> Value:
        return ops.min(ops.max(places.astype("i64"), 0), self.length - 1)

    @property
    def follows_sizes(self) -> bool:
        """Whether the step is the ratio of the two sizes."""
        if not self.scale or self.aligns:
            return True
        top, bottom = float(self.scale).as_integer_ratio()
        return max(top, bottom) < 2**20 and self.length * top == self.new_length * bottom


def _nearest(x: Value, axis: _Axis, is_exact: bool) -> Value:
    """Along the last axis, as for all that follow."""
    return x.take(axis.clamped((axis.samples() + 0.5 * is_exact) * axis.step()), -1)


def _linear(distance: Value) -> Value:
    return ops.max(1 - distance, 0)


def _cubic(distance: Value, slope: float) -> Value:
    near = ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * slope
    return ops.where(distance < 1, near, ops.where(distance < 2, far, 0))


def _lanczos(distance: Value, radius: int) -> Value:
    angle = distance * math.pi
    lobes = ops.sin(angle) * ops.sin(angle / radius) * radius / (angle * angle)
    return ops.where(distance < radius, ops.where(distance == 0, 1, lobes), 0)


def _plain_taps(axis: _Axis, radius: int) -> tuple[Value, Value, Value | None]:
    """For each sample: the places of its neighbours, their weights, and which of them count."""
    shift = 0 if axis.aligns else 0.5
    centres = axis.step() * (axis.samples() + shift) - shift
    centres = (ops.max(centres, 0) if radius == 1 else centres)[:, None]
    places = ops.floor(centres) + list(range(1 - radius, 1 + radius))
    distances = abs(places - centres)
    return places, _linear(distances) if radius == 1 else _cubic(distances, -0.75), None


def _antialiased_taps(axis: _Axis, radius: int) -> tuple[Value, Value, Value | None]:
    """A filter that is as wide as the step, and is cut off at the edges."""
    if axis.scale and not axis.aligns:
        widest: Size = int(1 / axis.scale) + 1
    else:
        spans = ops.max(axis.call.cast(axis.new_length - axis.aligns, "i64"), 1).size()
        widest = axis.length // spans + 1
    width = ops.max(axis.step(), 1)
    centres = (axis.step() * (axis.samples() + 0.5))[:, None]
    starts = ops.max(ops.trunc(centres - width * radius + 0.5), 0)
    ends = ops.min(ops.trunc(centres + width * radius + 0.5), axis.length)
    places = starts + axis.call.graph.positions(2 * radius * widest + 1).astype(axis.type)
    distances = abs(places - centres + 0.5) * (1 / width)
    filters = {1: _linear, 2: lambda x: _cubic(x, -0.5), 3: lambda x: _lanczos(x, radius)}
    weights = ops.where(places < ends, filters[radius](distances), 0)
    total = weights.sum(1, keepdims=True)
    return places, ops.where(total != 0, weights / total, weights), places < ends


def _weighted_bytes(neighbours: Value, places: Value, weights: Value) -> Value:
    """In fixed point, with as many bits as keep the greatest weight within 16. The weights of taps
    that repeat an edge pixel are added up first."""
    taps = places.graph.positions(places.shape[1])
    is_same = places[:, :, None] == places[:, None]
    so_far = ops.where(is_same & (taps <= taps[:, None]), weights[:, None], 0).sum(-1)
    weights = ops.where((is_same & (taps > taps[:, None])).max(-1), 0, so_far)
    largest = so_far.max() * [2.0**bits for bits in range(1, 23)]
    bits = (largest + 0.5 < 2**15).astype("i32").sum()
    scaled = weights * (bits.operand(1) << bits).astype(weights.type)
    codes = (scaled + ops.where(scaled < 0, scaled.operand(-0.5), 0.5)).astype("i32")
    total = (neighbours.astype("i32") * codes).sum(-1) + (bits.operand(1) << (bits - 1))
    return ops.clip(total >> bits, 0, 255).astype("u8")


def _filtered(x: Value, axis: _Axis, taps: Callable[..., Any], radius: int) -> Value:
    places, weights, counts = taps(axis, radius)
    neighbours = x.take(axis.clamped(places), -1)
    if x.type == "u8":
        return _weighted_bytes(neighbours, axis.clamped(places), weights)
    products = neighbours.astype(weights.type) * weights
    return (products if counts is None else ops.where(counts, products, 0)).sum(-1)


def _scaled(call: Call, length: Size, scale: float) -> Size:
    """PyTorch rounds the product of two doubles down. Where no formula of integers is sure to give
    the same, an artifact takes the nearest one, and checks it."""
    exact = (call.cast(length, "f64") * float(scale)).astype("i64")
    if isinstance(length, int) or isinstance(call.graph, CallGraph) or exact.known():
        return exact.size()
    ratio = fractions.Fraction(scale).limit_denominator(1000)
    size = length * ratio.numerator // ratio.denominator
    call.graph.check(exact == size, f"the scale {scale} rounds otherwise here; give a size")
    return size


def _by_taps(taps: Callable[..., Any], radius: int) -> Build:
    return functools.partial(_filtered, taps=taps, radius=radius)


# What resamples an axis, how many axes there are, and the mode of pb's resize if it has the same.
_RESIZES: dict[str, tuple[Build, int, str | None]] = {
    "upsample_bicubic2d": (_by_taps(_plain_taps, 2), 2, "cubic"),
    "_upsample_bilinear2d_aa": (_by_taps(_antialiased_taps, 1), 2, None),
    "_upsample_bicubic2d_aa": (_by_taps(_antialiased_taps, 2), 2, None),
    "_upsample_lanczos2d_aa": (_by_taps(_antialiased_taps, 3), 2, None),
}
for _rank, _name in enumerate(("linear", "bilinear", "trilinear"), 1):
    _RESIZES[f"upsample_{_name}{_rank}d"] = _by_taps(_plain_taps, 1), _rank, "linear"
    for _name, _is_exact in ("upsample_nearest", False), ("_upsample_nearest_exact", True):
        _pick = functools.partial(_nearest, is_exact=_is_exact)
        _RESIZES[f"{_name}{_rank}d"] = _pick, _rank, "nearest"


@ATEN.family(_RESIZES)
def _resize(
    kind: tuple[Build, int, str | None],
    call: Call,
    x: Value,
    /,
    output_size: Any,
    align_corners: bool = False,
    scale_factors: Any = None,
    scales: Any = None,
    scales_d: Any = None,
    scales_h: Any = None,
    scales_w: Any = None,
) -> Value:
    resample, rank, mode = kind
    factors = scale_factors or ([scales_d, scales_h, scales_w][-rank:] if rank > 1 else [scales])
    if any(isinstance(factor, Value | Dim) for factor in factors):
        raise unsupported("a scale factor must not be symbolic")
    pairs = list(zip(x.shape[-rank:], factors, strict=True))
    sizes = size_of(output_size) if output_size else [_scaled(call, *pair) for pair in pairs]
    type = "f64" if x.type == "f64" or (x.type == "u8" and mode != "nearest") else "f32"
    stays = [call.cast(pair[0], "i64") == size for pair, size in zip(pairs, sizes, strict=True)]
    copied = [call.cast(each, "bool") for each in copied_axes(call.fake(0), mode, stays)]
    axes = [
        _Axis(call, length, size, factor, align_corners, type, is_copied)
        for (length, factor), size, is_copied in zip(pairs, sizes, copied, strict=True)
    ]
    if mode and all(_is_plain(x, axis, mode) for axis in axes):
        return ops.resize(x, sizes=sizes, axes=list(range(-rank, 0)), **_settings(mode, axes[0]))
    # A CPU gathers only the last axis element by element, so an antialiased image shrinks along the
    # others first. Bytes are rounded after each axis, and must keep PyTorch's order.
    shrinks_first = mode is None and x.type != "u8" and call.fake(0).device.type == "cpu"
    for position in range(-rank, 0) if shrinks_first else range(-1, -rank - 1, -1):
        if copied[position].known() != [1]:
            x = resample(x.moveaxis(position, -1), axes[position]).moveaxis(-1, position)
    return x


@ATEN.family({f"{name}_backward": kind for name, kind in _RESIZES.items()})
def _resize_backward(
    kind: tuple[Build, int, str | None],
    call: Call,
    gradient: Value,
    /,
    output_size: Any,
    input_size: Any,
    align_corners: bool = False,
    scales: Any = None,
    scales_d: Any = None,
    scales_h: Any = None,
    scales_w: Any = None,
) -> Value:
    settings = output_size, align_corners, None, scales, scales_d, scales_h, scales_w
    images = call.full(input_size, 0)
    return pulled_back(lambda x: _resize(kind, call, x, *settings), [images], gradient)[0]


def copied_axes(x: Any, mode: str | None, stays: Sequence[Any]) -> list[Any]:
    """Of the axes whose size stays, those that PyTorch copies, whatever the scale factor."""
    if x.device.type != "cpu":
        return [functools.reduce(operator.and_, stays)] * len(stays)
    is_separable = mode in ("linear", None) or (mode == "cubic" and not x.is_floating_point())
    return [is_separable and each for each in stays]


def _is_plain(x: Value, axis: _Axis, mode: str) -> bool:
    if mode == "nearest":  # no rounding of such a step moves a sample
        return any(axis.new_length == axis.length * n for n in (1, 2, 4, 8)) and axis.follows_sizes
    return x.type != "u8" and axis.follows_sizes


def _settings(mode: str, axis: _Axis) -> dict[str, str]:
    rule = "asymmetric" if mode == "nearest" else "align_corners" if axis.aligns else "half_pixel"
    return {"mode": mode, "coordinate_transformation_mode": rule, "nearest_mode": "floor"}


@ATEN("grid_sampler_2d", "grid_sampler_3d")
def _grid_sample(
    call: Call,
    x: Value,
    /,
    grid: Value,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
) -> Value:
    return ops.grid_sample(
        x,
        grid,
        mode=("linear", "nearest", "cubic")[interpolation_mode],
        padding_mode=("zeros", "border", "reflection")[padding_mode],
        align_corners=align_corners,
    )


@ATEN("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def _grid_sample_backward(
    call: Call,
    gradient: Value,
    x: Value,
    grid: Value,
    /,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
) -> list[Value]:
    """Where linear sampling is clamped or reflected, an edge pixel's very centre has no slope."""
    settings = interpolation_mode, padding_mode, align_corners
    of_x, of_grid = pulled_back(
        lambda *pair: _grid_sample(call, *pair, *settings), [x, grid], gradient
    )
    if interpolation_mode == 0 and padding_mode != 0:
        grid = widened(grid)
        sizes = call.graph.sizes(x.shape[:1:-1]).astype(grid.type)
        places = (grid + 1) * (sizes - 1) / 2 if align_corners else ((grid + 1) * sizes - 1) / 2
        of_grid = ops.where((places == 0) | (places == sizes - 1), 0, of_grid)
    return [of_x, of_grid]
