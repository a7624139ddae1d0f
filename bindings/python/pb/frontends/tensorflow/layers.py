"""TensorFlow's layers. pb's ops take channels first, so channels-last images are transposed on the
way in and out, which moves no data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pb import ops
from pb._library import Error, unsupported
from pb.frontends.formulas import Build
from pb.value import Value

from .arithmetic import as_candidates
from .call import OPS, Call


def _has_channels_last(data_format: str) -> bool:
    if data_format not in ("NHWC", "NDHWC", "NCHW", "NCDHW"):
        raise unsupported(f"the data format {data_format} is not supported")
    return data_format.endswith("C")


def _inward(x: Value, data_format: str) -> Value:
    return x.moveaxis(-1, 1) if _has_channels_last(data_format) else x


def _outward(y: Value, data_format: str) -> Value:
    return y.moveaxis(1, -1) if _has_channels_last(data_format) else y


def _channels_first(sizes: Sequence[Any], data_format: str) -> list[Any]:
    return [sizes[0], sizes[-1], *sizes[1:-1]] if _has_channels_last(data_format) else [*sizes]


class _Window(NamedTuple):
    data_format: str
    attributes: dict[str, Any]  # as pb's ops take them


# ---- Convolutions ----


def _filters(w: Value) -> Value:
    """From [taps..., inputs, outputs] to [outputs, inputs, taps...]."""
    return w.transpose([-1, -2, *range(w.rank - 2)])


def _convolution(call: Call, window: _Window, x: Value, w: Value) -> Value:
    x, w = _inward(x, window.data_format), _filters(w)
    y = ops.conv(x, w, group=x.shape[1] // w.shape[1], **window.attributes)
    return _outward(y, window.data_format)


def _depthwise(call: Call, window: _Window, x: Value, w: Value) -> Value:
    return _convolution(call, window, x, w.reshape([*w.shape[:2], 1, -1]))


def _pads_of(
    call: Call, window: _Window, image: list[Any], counts: Any, taps: Any
) -> tuple[list[Any], list[Any]]:
    """The forward convolution's padding before each axis, and the image's size with all of it."""
    given = window.attributes
    pads, is_same = given.get("pads", [0] * 2 * len(image)), given.get("auto_pad") == "SAME_UPPER"
    before, covered = [], []
    for axis, (size, count, stride) in enumerate(zip(image, counts, given["strides"], strict=True)):
        span = (taps[axis] - 1) * given["dilations"][axis] + 1
        covered.append((count - 1) * stride + span)
        excess = ops.max(call.size(covered[-1] - size), 0).size()
        before.append(excess // 2 if is_same else pads[axis])
        last_start = size - 1 if is_same else size + pads[axis] + pads[len(image) + axis] - span
        call.check_equal(last_start // stride + 1, count, "the gradient does not fit the image")
    return before, covered


def _transposed_convolution(
    call: Call, window: _Window, shape: Value, w: Value, grad: Value
) -> Value:
    grad, w, sizes = _inward(grad, window.data_format), _filters(w), shape.sizes()
    if len(sizes) < grad.rank:  # they may be the image's alone
        sizes = [grad.shape[0], w.shape[1], *sizes]
    else:
        sizes = _channels_first(sizes, window.data_format)
    batch, channels, *image = sizes
    call.check_equal(batch, grad.shape[0], "the gradient does not fit the batch")
    before, covered = _pads_of(call, window, image, grad.shape[2:], w.shape[2:])
    steps = {name: window.attributes[name] for name in ("strides", "dilations")}
    y = ops.conv_transpose(grad, w, group=channels // w.shape[1], **steps)
    after = [size + pad - n for size, pad, n in zip(image, before, covered, strict=True)]
    y = ops.pad(y, [*(-pad for pad in before), *after], None, range(2, y.rank))
    return _outward(y, window.data_format)


def _filter_gradient(call: Call, window: _Window, x: Value, shape: Value, grad: Value) -> Value:
    """A convolution over the batch, in which strides and dilations change places."""
    x, grad = _inward(x, window.data_format), _inward(grad, window.data_format)
    *taps, inputs, _ = shape.sizes()
    batch, channels, *image = x.shape
    before, covered = _pads_of(call, window, image, grad.shape[2:], taps)
    after = [n - size - pad for size, pad, n in zip(image, before, covered, strict=True)]
    group = channels // inputs
    x = ops.pad(x, [*before, *after], None, [2, 3]).reshape([batch, group, inputs, *covered])
    images = x.transpose([2, 1, 0, 3, 4]).reshape([inputs, group * batch, *covered])
    steps = {"strides": window.attributes["dilations"], "dilations": window.attributes["strides"]}
    return ops.conv(images, grad.moveaxis(0, 1), group=group, **steps).transpose([2, 3, 0, 1])


# ---- Pooling ----


def _max_pool(call: Call, window: _Window, x: Value) -> Value:
    y = ops.max_pool(as_candidates(_inward(x, window.data_format)), **window.attributes)
    return _outward(y, window.data_format)


def _average_pool(call: Call, window: _Window, x: Value) -> Value:
    y = ops.average_pool(_inward(x, window.data_format), **window.attributes)
    return _outward(y, window.data_format)


def _max_pool_gradient(call: Call, window: _Window, x: Value, y: Value, grad: Value) -> Value:
    x, grad = _inward(x, window.data_format), _inward(grad, window.data_format)
    places = ops.max_pool(as_candidates(x), results=2, **window.attributes)[1][..., None]
    zeros = call.graph.full(x.shape, 0, x.type).reshape([-1])
    sums = ops.scatter_nd(zeros, places, grad, reduction="add")
    return _outward(sums.reshape(x.shape), window.data_format)


# ---- The windows of both ----

_WINDOWED: dict[str, Build] = {
    **dict.fromkeys(["Conv2D", "Conv3D"], _convolution),
    **dict.fromkeys(["Conv2DBackpropInput", "Conv3DBackpropInputV2"], _transposed_convolution),
    **dict.fromkeys(["MaxPool", "MaxPool3D"], _max_pool),
    **dict.fromkeys(["AvgPool", "AvgPool3D"], _average_pool),
    "DepthwiseConv2dNative": _depthwise,
    "Conv2DBackpropFilter": _filter_gradient,
    "MaxPoolGrad": _max_pool_gradient,
}


@OPS.family(_WINDOWED)
def _windowed(
    build: Build,
    call: Call,
    *inputs: Value,
    data_format: str,
    padding: str,
    strides: list[int],
    explicit_paddings: Sequence[int] = (),
    dilations: list[int] | None = None,
    ksize: list[int] | None = None,
) -> Value:
    def spatial(name: str, sizes: Sequence[int], neutral: int) -> list[int]:
        batch, channels, *rest = _channels_first(sizes, data_format)
        if batch != neutral or channels != neutral:
            raise unsupported(f"{name} along the batch or the channels is not supported")
        return rest

    given = {"strides": strides, "dilations": dilations, "kernel_shape": ksize}
    attributes: dict[str, Any] = {key: spatial("a window", x, 1) for key, x in given.items() if x}
    if padding == "EXPLICIT":
        before, after = explicit_paddings[::2], explicit_paddings[1::2]
        attributes["pads"] = spatial("padding", before, 0) + spatial("padding", after, 0)
    else:
        attributes["auto_pad"] = {"SAME": "SAME_UPPER", "VALID": "VALID"}[padding]
    return build(call, _Window(data_format, attributes), *inputs)


# ---- Biases and norms ----


@OPS("BiasAdd")
def _bias(call: Call, x: Value, bias: Value, data_format: str) -> Value:
    channels = _inward(x, data_format).shape[1]
    call.check_equal(channels, bias.shape[0], "the bias does not fit the channels")
    return x + (bias if _has_channels_last(data_format) else bias.unsqueeze(*range(1, x.rank - 1)))


@OPS("BiasAddGrad")
def _bias_gradient(call: Call, grad: Value, data_format: str) -> Value:
    return _inward(grad, data_format).sum([0, *range(2, grad.rank)])


@OPS("FusedBatchNorm", "FusedBatchNormV3")
def _batch_norm(
    call: Call, x: Value, *parameters: Value, data_format: str, epsilon: float, is_training: bool
) -> list[Value]:
    """The parameters are the scale, the bias, the mean and the variance."""
    if is_training:
        raise unsupported("a fused batch norm in training mode is not supported")
    y = ops.batch_normalization(_inward(x, data_format), *parameters, epsilon=epsilon)
    return [_outward(y, data_format), *parameters[2:]]


# ---- Resizing ----


def _check_one_alignment(align_corners: bool, half_pixel_centers: bool) -> None:
    if align_corners and half_pixel_centers:
        raise Error("align_corners and half_pixel_centers exclude each other")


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
    """TensorFlow finds each source in float32, whose rounding decides those on a boundary."""
    _check_one_alignment(align_corners, half_pixel_centers)
    for axis, count in enumerate(sizes.sizes(), 1):
        old, new = (call.graph.constant(size, "f32") for size in (x.shape[axis], count))
        scale = ops.where(new > 1, (old - 1) / (new - 1), old) if align_corners else old / new
        targets = call.graph.positions(count).astype("f32")
        sources = (targets + 0.5 if half_pixel_centers else targets) * scale
        below = ops.floor(sources)
        nearest = ops.where(sources - below >= 0.5, below + 1, below) if align_corners else below
        x = x.take(ops.min(nearest.astype("i64"), x.shape[axis] - 1), axis)
    return x


@OPS.family({"DepthToSpace": ops.depth_to_space, "SpaceToDepth": ops.space_to_depth})
def _rearrange(op: Build, call: Call, x: Value, block_size: int, data_format: str) -> Value:
    return _outward(op(_inward(x, data_format), blocksize=block_size), data_format)
