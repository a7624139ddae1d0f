"""TensorFlow's layers. pb's ops take channels first, so channels-last images are transposed on the
way in and out, which moves no data."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from pb import ops
from pb._library import unsupported
from pb.frontends.formulas import Build, widened
from pb.value import Value

from .arithmetic import as_candidates
from .call import OPS, Call, integers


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
    **dict.fromkeys(["MaxPoolGrad", "MaxPool3DGrad"], _max_pool_gradient),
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


@OPS.family({"MaxPoolV2": _max_pool, "MaxPoolGradV2": _max_pool_gradient})
def _window_from_inputs(
    build: Build, call: Call, *inputs: Value, data_format: str, padding: str
) -> Value:
    window = {"ksize": integers(inputs[-2]), "strides": integers(inputs[-1]), "padding": padding}
    return _windowed(build, call, *inputs[:-2], data_format=data_format, **window)  # type: ignore[arg-type]


def _patches(call: Call, x: Value, sizes: Any, fill: Any, padding: str, **steps: Any) -> Value:
    """As [batch, rows, columns, taps down, taps across, channels]."""
    if padding == "SAME":
        pairs = zip(x.shape, sizes, steps["strides"], steps["dilations"], strict=True)
        lacking = [(n - 1) // s * s + (taps - 1) * d + 1 - n for n, taps, s, d in pairs]
        excess = ops.max(call.graph.sizes(lacking), 0).sizes()
        x = ops.pad(x, [n // 2 for n in excess] + [n - n // 2 for n in excess], fill)
    return ops.windows(x, sizes, **steps)[..., 0, :, :, 0].moveaxis(3, -1)


@OPS("ExtractImagePatches")
def _extract_patches(
    call: Call, x: Value, ksizes: Any, strides: Any, rates: Any, padding: str
) -> Value:
    patches = _patches(call, x, ksizes, 0, padding, strides=strides, dilations=rates)
    return patches.reshape([*patches.shape[:3], math.prod(patches.shape[3:])])


@OPS("Dilation2D")
def _dilation(call: Call, x: Value, w: Value, strides: Any, rates: Any, padding: str) -> Value:
    sizes, fill = [1, *w.shape[:2], 1], -math.inf
    patches = _patches(call, widened(x), sizes, fill, padding, strides=strides, dilations=rates)
    return as_candidates(patches + widened(w)).max([3, 4])


# ---- Biases and norms ----


@OPS("BiasAdd")
def _bias(call: Call, x: Value, bias: Value, data_format: str) -> Value:
    channels = _inward(x, data_format).shape[1]
    call.check_equal(channels, bias.shape[0], "the bias does not fit the channels")
    return x + (bias if _has_channels_last(data_format) else bias.unsqueeze(*range(1, x.rank - 1)))


@OPS("BiasAddGrad")
def _bias_gradient(call: Call, grad: Value, data_format: str) -> Value:
    return _inward(grad, data_format).sum([0, *range(2, grad.rank)])


@OPS("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _batch_norm(
    call: Call,
    x: Value,
    *parameters: Value,
    data_format: str,
    epsilon: float,
    is_training: bool,
    exponential_avg_factor: float,
) -> list[Value]:
    """The results are y, the running mean and variance, those that were used, and nothing."""
    (scale, bias, *running), x = parameters, _inward(x, data_format)
    used = running
    if is_training:
        wide, axes, share = x.astype(scale.type), [0, *range(2, x.rank)], exponential_avg_factor
        mean = wide.mean(axes, keepdims=True)
        used = [mean.reshape([-1]), ((wide - mean) ** 2).mean(axes)]
        count = scale.operand(math.prod(x.shape[axis] for axis in axes))
        new = [used[0], used[1] * (count / ops.max(count - 1, 1))]
        pairs = zip(running, new, strict=True)
        running = new if share == 1 else [(1 - share) * old + share * now for old, now in pairs]
    y = ops.batch_normalization(x, scale, bias, *used, epsilon=epsilon)
    return [_outward(y, data_format), *running, *used, scale.operand(0)]


@OPS("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def _batch_norm_gradient(
    call: Call, *inputs: Value, data_format: str, epsilon: float, is_training: bool
) -> list[Value]:
    """By the input, the scale and the bias."""
    scale, mean, variance = (x.unsqueeze(*range(1, inputs[0].rank - 1)) for x in inputs[2:5])
    grad, x = (_inward(each, data_format).astype(scale.type) for each in inputs[:2])
    axes, inverse = [0, *range(2, x.rank)], 1 / ops.sqrt(variance + epsilon)
    normalized = (x - mean) * inverse
    passed = grad
    if is_training:
        along = (grad * normalized).mean(axes, keepdims=True)
        passed = grad - grad.mean(axes, keepdims=True) - normalized * along
    by_input = _outward(passed * (scale * inverse), data_format)
    return [by_input, (grad * normalized).sum(axes), grad.sum(axes)]


@OPS("LRN")
def _response_norm(
    call: Call, x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Value:
    size = 2 * depth_radius + 1
    y = ops.lrn(x.moveaxis(-1, 1), size=size, alpha=alpha * size, beta=beta, bias=bias)
    return y.moveaxis(1, -1)


# ---- Blocks of pixels ----


@OPS.family({"DepthToSpace": ops.depth_to_space, "SpaceToDepth": ops.space_to_depth})
def _rearrange(op: Build, call: Call, x: Value, block_size: int, data_format: str) -> Value:
    return _outward(op(_inward(x, data_format), blocksize=block_size), data_format)
