"""TensorFlow's layers. pb's ops take channels first, so channels-last images are transposed on the
way in and out, which moves no data."""

from collections.abc import Callable
from typing import Any

from ... import ops
from ..._library import unsupported
from ...value import Value
from .call import OPS, Call


def _has_channels_last(call: Call) -> bool:
    return "data_format" not in call.op.node_def.attr or call.get("data_format").endswith("C")


def _inward(call: Call, x: Value) -> Value:
    return x.moveaxis(-1, 1) if _has_channels_last(call) else x


def _outward(call: Call, y: Value) -> Value:
    return y.moveaxis(1, -1) if _has_channels_last(call) else y


def _spatial(call: Call, sizes: list[Any]) -> list[Any]:
    return sizes[1:-1] if _has_channels_last(call) else sizes[2:]


def _window(call: Call) -> dict[str, Any]:
    window: dict[str, Any] = {"strides": _spatial(call, call.get("strides"))}
    for ours, theirs in ("dilations", "dilations"), ("kernel_shape", "ksize"):
        if theirs in call.op.node_def.attr:
            window[ours] = _spatial(call, call.get(theirs))
    if call.get("padding") != "EXPLICIT":
        return window | {"auto_pad": {"SAME": "SAME_UPPER", "VALID": "VALID"}[call.get("padding")]}
    widths = call.get("explicit_paddings")
    return window | {"pads": _spatial(call, widths[::2]) + _spatial(call, widths[1::2])}


def _filters(w: Value) -> Value:
    """From [taps..., inputs, outputs] to [outputs, inputs, taps...]."""
    return w.transpose([-1, -2, *range(w.rank - 2)])


@OPS("Conv2D", "Conv3D")
def _convolution(call: Call, x: Value, w: Value) -> Value:
    x, w = _inward(call, x), _filters(w)
    return _outward(call, ops.conv(x, w, group=x.shape[1] // w.shape[1], **_window(call)))


@OPS("DepthwiseConv2dNative")
def _depthwise(call: Call, x: Value, w: Value) -> Value:
    return _convolution(call, x, w.reshape([*w.shape[:2], 1, -1]))


def _pads_of(call: Call, image: list[Any], counts: Any, taps: Any) -> tuple[list[Any], list[Any]]:
    """The forward convolution's padding before each axis, and the image's size with all of it."""
    window = _window(call)
    axes = zip(counts, taps, window["strides"], window["dilations"], strict=True)
    covered = [(n - 1) * stride + (k - 1) * dilation + 1 for n, k, stride, dilation in axes]
    if "pads" in window or window["auto_pad"] == "VALID":
        return window.get("pads", [0] * len(image))[: len(image)], covered
    excess = (call.graph.constant(n - size, "i64") for n, size in zip(covered, image, strict=True))
    return [ops.max(n, 0).size() // 2 for n in excess], covered


@OPS("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def _transposed_convolution(call: Call, shape: Value, w: Value, grad: Value) -> Value:
    grad, w, window = _inward(call, grad), _filters(w), _window(call)
    image = _spatial(call, shape.sizes())
    group = shape.sizes()[-1 if _has_channels_last(call) else 1] // w.shape[1]
    before, covered = _pads_of(call, image, grad.shape[2:], w.shape[2:])
    y = ops.conv_transpose(
        grad, w, strides=window["strides"], dilations=window["dilations"], group=group
    )
    after = [size + pad - n for size, pad, n in zip(image, before, covered, strict=True)]
    return _outward(call, ops.pad(y, [*(-pad for pad in before), *after], None, range(2, y.rank)))


@OPS("Conv2DBackpropFilter")
def _filter_gradient(call: Call, x: Value, shape: Value, grad: Value) -> Value:
    """A convolution over the batch, in which strides and dilations change places."""
    x, grad, window = _inward(call, x), _inward(call, grad), _window(call)
    *taps, inputs, _ = shape.sizes()
    batch, channels, *image = x.shape
    before, covered = _pads_of(call, image, grad.shape[2:], taps)
    after = [n - size - pad for size, pad, n in zip(image, before, covered, strict=True)]
    group = channels // inputs
    x = ops.pad(x, [*before, *after], None, [2, 3]).reshape([batch, group, inputs, *covered])
    images = x.transpose([2, 1, 0, 3, 4]).reshape([inputs, group * batch, *covered])
    steps = {"strides": window["dilations"], "dilations": window["strides"]}
    return ops.conv(images, grad.moveaxis(0, 1), group=group, **steps).transpose([2, 3, 0, 1])


def _pooling(pool: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x: _outward(call, pool(_inward(call, x), **_window(call)))


OPS("MaxPool", "MaxPool3D")(_pooling(ops.max_pool))
OPS("AvgPool", "AvgPool3D")(_pooling(ops.average_pool))


@OPS("MaxPoolGrad")
def _max_pool_gradient(call: Call, x: Value, y: Value, grad: Value) -> Value:
    x = _inward(call, x)
    places = ops.max_pool(x, results=2, **_window(call))[1][..., None]
    zeros = call.graph.full(x.shape, 0, x.type).reshape([-1])
    sums = ops.scatter_nd(zeros, places, _inward(call, grad), reduction="add")
    return _outward(call, sums.reshape(x.shape))


@OPS("BiasAdd")
def _bias(call: Call, x: Value, bias: Value) -> Value:
    return x + (bias if _has_channels_last(call) else bias.unsqueeze(*range(1, x.rank - 1)))


@OPS("BiasAddGrad")
def _bias_gradient(call: Call, grad: Value) -> Value:
    return _inward(call, grad).sum([0, *range(2, grad.rank)])


@OPS("FusedBatchNorm", "FusedBatchNormV3")
def _batch_norm(call: Call, x: Value, scale: Value, bias: Value, *statistics: Value) -> list[Value]:
    if call.get("is_training"):
        raise unsupported("a fused batch norm in training mode is not supported")
    y = ops.batch_normalization(
        _inward(call, x), scale, bias, *statistics, epsilon=call.get("epsilon")
    )
    return [_outward(call, y), *statistics]


def _resizing(mode: str) -> Callable[..., Value]:
    def translate(call: Call, x: Value, sizes: Value) -> Value:
        if call.get("align_corners"):
            how, rounding = "align_corners", "round_prefer_ceil"
        elif call.get("half_pixel_centers"):
            how, rounding = "tf_half_pixel_for_nn" if mode == "nearest" else "half_pixel", "floor"
        else:
            how, rounding = "asymmetric", "floor"
        settings = {"coordinate_transformation_mode": how, "nearest_mode": rounding}
        return ops.resize(
            x.astype(call.type), sizes=sizes.sizes(), axes=[1, 2], mode=mode, **settings
        )

    return translate


OPS["ResizeBilinear"], OPS["ResizeNearestNeighbor"] = _resizing("linear"), _resizing("nearest")


def _rearranging(op: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x: _outward(call, op(_inward(call, x), blocksize=call.get("block_size")))


OPS["DepthToSpace"] = _rearranging(ops.depth_to_space)
OPS["SpaceToDepth"] = _rearranging(ops.space_to_depth)
