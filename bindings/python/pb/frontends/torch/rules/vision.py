"""torchvision's ops. A region is [its image, x1, y1, x2, y2]."""

import math
from typing import Any

import numpy as np

from pb import ops
from pb.frontends.formulas import pulled_back, widened
from pb.value import Value

from .call import ATEN, Call, size_of
from .indexing import from_the_start


@ATEN("torchvision.nms")
def _nms(call: Call, boxes: Value, scores: Value, /, iou_threshold: float) -> Value:
    """A box whose corners are the wrong way round overlaps none. A CPU does not round the
    threshold, and a float32 exceeds that just if it exceeds the one below."""
    threshold = np.float32(iou_threshold)
    if call.result.device.type == "cpu" and float(threshold) > iou_threshold:
        threshold = np.nextafter(threshold, np.float32(-math.inf))
    boxes = ops.concat([boxes[:, :2], ops.max(boxes[:, :2], boxes[:, 2:])], axis=1)
    most = call.graph.sizes([boxes.shape[0]])
    return ops.non_max_suppression(boxes[None], scores[None, None], most, float(threshold))[:, 2]


# ---- Regions of interest ----


@ATEN("torchvision.roi_align")
def _roi_align(
    call: Call,
    x: Value,
    rois: Value,
    /,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Value:
    return ops.roi_align(
        x,
        rois[:, 1:],
        from_the_start(rois[:, 0]),
        output_height=pooled_height,
        output_width=pooled_width,
        sampling_ratio=max(sampling_ratio, 0),
        spatial_scale=spatial_scale,
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )


@ATEN("torchvision._roi_align_backward")
def _roi_align_backward(
    call: Call,
    gradient: Value,
    rois: Value,
    /,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Value:
    settings = spatial_scale, *gradient.shape[2:], sampling_ratio, aligned
    images = call.full(call.shape, 0)
    return pulled_back(lambda x: _roi_align(call, x, rois, *settings), [images], gradient)[0]


def _is_in_bin(call: Call, first: Value, last: Value, bins: int, length: Any) -> Value:
    """Along one axis: [regions, bins, pixels]."""
    step = (ops.max(last - first + 1, 1) / bins)[:, None, None]
    numbers = call.graph.positions(bins).astype(step.type)[:, None]
    pixels = call.graph.positions(length).astype(step.type) - first[:, None, None]
    return (pixels >= ops.floor(numbers * step)) & (pixels < ops.ceil((numbers + 1) * step))


@ATEN("torchvision.roi_pool")
def _roi_pool(
    call: Call,
    x: Value,
    rois: Value,
    /,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
) -> list[Value]:
    """Unlike ONNX's op, it rounds the bins' edges in floats, skips NaNs, and gives positions."""
    scaled = widened(rois) * spatial_scale
    corners = ops.sign(scaled) * ops.floor(abs(scaled) + 0.5)
    rows = _is_in_bin(call, corners[:, 2], corners[:, 4], pooled_height, x.shape[2])
    columns = _is_in_bin(call, corners[:, 1], corners[:, 3], pooled_width, x.shape[3])

    images = x.take(from_the_start(rois[:, 0]))[..., None, :]  # [R, C, H, 1, W]
    across = ops.where(columns[:, None, None] & (images == images), images, -math.inf)
    down = ops.where(rows[:, None, :, :, None], across.max(-1)[:, :, None], -math.inf)
    row = ops.arg_max(down, axis=3, keepdims=0)
    column = ops.gather_elements(ops.arg_max(across, axis=-1, keepdims=0), row, axis=2)
    is_filled = rows.max(-1)[:, None, :, None] & columns.max(-1)[:, None, None]
    return [
        ops.where(is_filled, down.max(3), 0),
        ops.where(is_filled, row * x.shape[3] + column, -1),
    ]


@ATEN("torchvision._roi_pool_backward")
def _roi_pool_backward(call: Call, gradient: Value, rois: Value, argmax: Value, /) -> Value:
    _, channels, height, width = call.shape
    images = from_the_start(rois[:, 0])[:, None] * channels + call.graph.positions(channels)
    places = images[..., None, None] * (height * width) + argmax.astype("i64")
    totals = ops.bin_count(ops.where(argmax < 0, -1, places), math.prod(call.shape), gradient)
    return totals.reshape(call.shape)


# ---- Deformable convolution ----


@ATEN.family({"torchvision.deform_conv2d": False, "torchvision._deform_conv2d_backward": True})
def _deformed(
    is_backward: bool,
    call: Call,
    /,
    input: Value,
    weight: Value,
    offset: Value,
    mask: Value,
    bias: Value,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: Any,
    use_mask: bool,
    grad: Any = None,
) -> Any:
    def convolve(x: Value, w: Value, offsets: Value, factors: Value, shifts: Value) -> Value:
        return ops.deform_conv(
            *(x, w, offsets, shifts, factors if use_mask else None),
            group=groups,
            offset_group=size_of(offset_groups),
            strides=[stride_h, stride_w],
            pads=[pad_h, pad_w] * 2,
            dilations=[dilation_h, dilation_w],
        )

    operands = input, weight, offset, mask, bias
    return pulled_back(convolve, operands, grad) if is_backward else convolve(*operands)
