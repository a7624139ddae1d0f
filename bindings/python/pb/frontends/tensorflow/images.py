"""tf.image's ops, on [batch, height, width, channels]. Coordinates are float32, as TensorFlow's
are, whose rounding decides the pixels on a boundary."""

import functools
import math
from collections.abc import Callable

from pb import ops
from pb._library import Error, unsupported
from pb.frontends.formulas import Build, widened
from pb.value import Size, Value

from .call import OPS, Call

# ---- Resizing ----

_CUBIC_STEPS = 1024  # of TensorFlow's table of weights


def _check_one_alignment(align_corners: bool, half_pixel_centers: bool) -> None:
    if align_corners and half_pixel_centers:
        raise Error("align_corners and half_pixel_centers exclude each other")


def _scale(call: Call, size: Size, count: Size, align_corners: bool) -> Value:
    old, new = (call.graph.constant(n, "f32") for n in (size, count))
    return ops.where(new > 1, (old - 1) / (new - 1), old) if align_corners else old / new


def _floats_to(call: Call, count: Size) -> Value:
    return call.graph.positions(count).astype("f32")


def _nearest(x: Value) -> Value:
    """Halves go away from zero."""
    return ops.where(abs(x - ops.trunc(x)) == 0.5, x + 0.5 * ops.sign(x), ops.round(x))


def _weighted(x: Value, axis: int, taps: Value, weights: Value) -> Value:
    """Both are [result, tap]. A tap beyond the image reads its edge."""
    picked = x.astype("f32").take(ops.clip(taps.astype("i64"), 0, x.shape[axis] - 1), axis)
    weights = weights.unsqueeze(*range(2, x.rank - axis + 1))
    return ops.where(weights == 0, 0, picked * weights).sum(axis + 1)


def _normalized(call: Call, taps: Value, weights: Value, size: Size) -> Value:
    """With none for the taps beyond the image."""
    weights = ops.where((taps >= 0) & (taps < call.graph.constant(size, "f32")), weights, 0)
    total = weights.sum(1, keepdims=True)
    return ops.where(total == 0, 0, weights / total)


def _cubic(a: float, x: Value) -> Value:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return ops.where(x < 1, near, ops.where(x < 2, far, 0))


def _mitchell(x: Value) -> Value:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return ops.where(x < 1, near, ops.where(x < 2, far, 0))


def _lanczos(radius: int, x: Value) -> Value:
    angle = math.pi * x
    ripple = radius * ops.sin(angle) * ops.sin(angle / radius) / (angle * angle)
    return ops.where(x <= 1e-3, 1, ops.where(x > radius, 0, ripple))


# Each with the width of all that it reaches.
_KERNELS: dict[str, tuple[int, Build]] = {
    **{f"lanczos{n}": (2 * n, functools.partial(_lanczos, n)) for n in (1, 3, 5)},
    "gaussian": (3, lambda x: ops.where(x < 1.5, ops.exp(-2 * x * x), 0)),
    "box": (2, lambda x: (x < 0.5).astype("f32") + (x == 0.5).astype("f32") / 2),
    "triangle": (2, lambda x: ops.max(1 - x, 0)),
    "keyscubic": (4, functools.partial(_cubic, -0.5)),
    "mitchellcubic": (4, _mitchell),
}


@OPS("ResizeBilinear")
def _resize_bilinear(
    call: Call, x: Value, sizes: Value, align_corners: bool, half_pixel_centers: bool
) -> Value:
    _check_one_alignment(align_corners, half_pixel_centers)
    how = "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    settings = {"axes": [1, 2], "mode": "linear", "coordinate_transformation_mode": how}
    return ops.resize(x.astype(call.type), sizes=sizes.sizes(), **settings)


@OPS("ResizeNearestNeighbor")
def _resize_nearest(
    call: Call, x: Value, sizes: Value, align_corners: bool, half_pixel_centers: bool
) -> Value:
    _check_one_alignment(align_corners, half_pixel_centers)
    for axis, count in enumerate(sizes.sizes(), 1):
        targets = _floats_to(call, count) + 0.5 if half_pixel_centers else _floats_to(call, count)
        sources = targets * _scale(call, x.shape[axis], count, align_corners)
        nearest = _nearest(sources) if align_corners else ops.floor(sources)
        x = x.take(ops.min(nearest.astype("i64"), x.shape[axis] - 1), axis)
    return x


@OPS("ResizeBicubic")
def _resize_bicubic(
    call: Call, x: Value, sizes: Value, align_corners: bool, half_pixel_centers: bool
) -> Value:
    _check_one_alignment(align_corners, half_pixel_centers)
    half, offsets = 0.5 * half_pixel_centers, _floats_to(call, 4) - 1
    for axis, count in enumerate(sizes.sizes(), 1):
        scale = _scale(call, x.shape[axis], count, align_corners)
        sources = ((_floats_to(call, count) + half) * scale - half)[:, None]
        fractions = ops.round((sources - ops.floor(sources)) * _CUBIC_STEPS) / _CUBIC_STEPS
        taps = ops.floor(sources) + offsets
        weights = _cubic(-0.5 if half_pixel_centers else -0.75, abs(fractions - offsets))
        if half_pixel_centers:
            weights = _normalized(call, taps, weights, x.shape[axis])
        x = _weighted(x, axis, taps, weights)
    return x


@OPS("ResizeArea")
def _resize_by_area(call: Call, x: Value, sizes: Value, align_corners: bool) -> Value:
    if align_corners:
        raise unsupported("resizing by area with align_corners is not supported")
    for axis, count in enumerate(sizes.sizes(), 1):
        scale, targets = _scale(call, x.shape[axis], count, False), _floats_to(call, count)[:, None]
        taps = ops.floor(targets * scale) + _floats_to(call, x.shape[axis] // count + 2)
        overlaps = ops.min(taps + 1, (targets + 1) * scale) - ops.max(taps, targets * scale)
        x = _weighted(x, axis, taps, ops.max(overlaps, 0) / scale)
    return x


@OPS("ScaleAndTranslate")
def _resize_by_kernel(
    call: Call,
    x: Value,
    sizes: Value,
    scales: Value,
    shifts: Value,
    kernel_type: str,
    antialias: bool,
) -> Value:
    width, kernel = _KERNELS[kernel_type.lower()]
    for axis, count in enumerate(sizes.sizes(), 1):
        size, step = x.shape[axis], 1 / scales[axis - 1]
        stretch = ops.max(step, 1) if antialias else step.operand(1)
        span = width * (size // count + 1 if antialias else 1) + 1
        message = "a scale is far less than the ratio of the sizes, which pb does not support"
        call.check(stretch * width + 1 <= call.graph.constant(span, "f32"), message)
        centres = ((_floats_to(call, count) + 0.5) * step - step * shifts[axis - 1])[:, None]
        taps = ops.ceil(centres - stretch * (width / 2) - 0.5) + _floats_to(call, span)
        weights = _normalized(call, taps, kernel(abs(taps + 0.5 - centres) / stretch), size)
        is_inside = (centres >= 0) & (centres <= call.graph.constant(size, "f32"))
        x = _weighted(x, axis, taps, ops.where(is_inside, weights, 0))
    return x


# ---- Sampling at any places ----


def _sampled(images: Value, batch: Value, y: Value, x: Value, method: str, fill: Value) -> Value:
    """The three coordinates broadcast. Pixels beyond an image hold `fill`."""
    _, height, width, channels = images.shape
    pixels = widened(images).reshape([-1, channels])

    def pixel(row: Value, column: Value) -> Value:
        row, column = row.astype("i64"), column.astype("i64")
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        places = ops.where(is_inside, (batch.astype("i64") * height + row) * width + column, 0)
        return ops.where(is_inside[..., None], pixels.take(places), fill.astype(pixels.type))

    def between(read: Callable[[Value], Value], at: Value) -> Value:
        share = (at - ops.floor(at)).astype(pixels.type)[..., None]
        return read(ops.floor(at)) * (1 - share) + read(ops.ceil(at)) * share

    if method.lower() == "nearest":
        return pixel(_nearest(y), _nearest(x))
    return between(lambda row: between(functools.partial(pixel, row), x), y)


def _brought_inside(at: Value, size: Value, mode: str) -> Value:
    if mode == "REFLECT":
        turn = ops.mod(at, 2 * size)
        at = ops.where(turn >= size, 2 * size - turn - 1, turn)
    if mode == "WRAP":
        laps = ops.trunc(at / ops.max(size - 1, 1))
        at = at - size * ops.where(at < 0, laps - 1, ops.where(at > size - 1, laps, 0))
    return at if mode == "CONSTANT" else ops.min(ops.max(at, 0), size - 1)


@OPS("ImageProjectiveTransformV3")
def _project(
    call: Call, images: Value, *inputs: Value, interpolation: str, fill_mode: str
) -> Value:
    transforms, sizes, fill = inputs
    rows, columns = (_floats_to(call, size) for size in sizes.sizes())
    t = [transforms[:, number, None, None] for number in range(8)]
    depth = t[6] * columns + t[7] * rows[:, None] + 1

    def source(first: int, size: Size) -> Value:
        at = (t[first] * columns + t[first + 1] * rows[:, None] + t[first + 2]) / depth
        return _brought_inside(at, call.graph.constant(size, "f32"), fill_mode)

    batch = call.graph.positions(images.shape[0])[:, None, None]
    y, x = source(3, images.shape[1]), source(0, images.shape[2])
    sampled = _sampled(images, batch, y, x, interpolation, fill)
    return ops.where(depth[..., None] == 0, fill.astype(sampled.type), sampled)


@OPS("CropAndResize")
def _crop(
    call: Call, images: Value, *inputs: Value, method: str, extrapolation_value: float
) -> Value:
    boxes, batch, sizes = inputs
    call.check_indices(batch, images.shape[:1])

    def sources(axis: int) -> tuple[Value, Value]:
        count = sizes.sizes()[axis]
        last, steps = (call.graph.constant(n - 1, "f32") for n in (images.shape[axis + 1], count))
        start, end = boxes[:, axis, None], boxes[:, axis + 2, None]
        spread = start * last + _floats_to(call, count) * ((end - start) * last / steps)
        at = ops.where(steps > 0, spread, 0.5 * (start + end) * last).unsqueeze(2 - axis)
        return at, (at >= 0) & (at <= last)

    (y, has_row), (x, has_column) = sources(0), sources(1)
    fill = call.graph.constant(extrapolation_value, "f32")
    sampled = _sampled(images.astype("f32"), batch[:, None, None], y, x, method, fill)
    return ops.where((has_row & has_column)[..., None], sampled, fill)


# ---- Colours, along the last axis ----


def _to_hsv(rgb: Value) -> list[Value]:
    red, green, blue = (rgb[..., channel, None] for channel in range(3))
    value = rgb.max(-1, keepdims=True)
    spread = value - rgb.min(-1, keepdims=True)
    others = ops.where(green == value, (blue - red) / spread + 2, (red - green) / spread + 4)
    hue = ops.where(spread > 0, ops.where(red == value, (green - blue) / spread, others) / 6, 0)
    return [ops.where(hue < 0, hue + 1, hue), ops.where(value > 0, spread / value, 0), value]


def _pure_colour(hue: Value) -> Value:
    distances = abs(6 * hue - hue.operand([3.0, 2.0, 4.0]))
    return ops.clip(distances * [1.0, -1.0, -1.0] + [-1.0, 2.0, 2.0], 0, 1)


def _to_rgb(hue: Value, saturation: Value, value: Value) -> Value:
    return (1 - saturation + saturation * _pure_colour(hue)) * value


OPS["RGBToHSV"] = lambda call, x: ops.concat(_to_hsv(x), axis=-1)
OPS["HSVToRGB"] = lambda call, x: _to_rgb(*(x[..., channel, None] for channel in range(3)))


@OPS("AdjustHue")
def _turn_hue(call: Call, x: Value, turn: Value) -> Value:
    hue, _, value = _to_hsv(widened(x))
    least = widened(x).min(-1, keepdims=True)
    return least + (value - least) * _pure_colour(ops.mod(hue + turn, 1))


@OPS("AdjustSaturation")
def _saturate(call: Call, x: Value, factor: Value) -> Value:
    hue, saturation, value = _to_hsv(widened(x))
    return _to_rgb(hue, ops.clip(saturation * factor, 0, 1), value)


@OPS("AdjustContrastv2")
def _contrast(call: Call, x: Value, factor: Value) -> Value:
    mean = widened(x).mean([-3, -2], keepdims=True)
    return (widened(x) - mean) * factor + mean


# ---- Boxes ----


@OPS("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def _suppress(call: Call, boxes: Value, scores: Value, most: Value, *thresholds: Value) -> Value:
    call.check((thresholds[0] >= 0) & (thresholds[0] <= 1), "iou_threshold must be in [0, 1]")
    return ops.non_max_suppression(boxes[None], scores[None, None], most, *thresholds)[:, 2]
