"""ATen's convolutions and norms."""

import math
from typing import Any

from pb import ops
from pb.frontends.formulas import widened
from pb.value import Value

from .call import ATEN, Call, size_of, spread

# ---- Convolution ----


@ATEN("convolution")
def _convolution(
    call: Call,
    x: Value,
    /,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Value:
    rank = weight.rank - 2
    window = {
        "strides": spread(stride, rank),
        "pads": spread(padding, rank) * 2,
        "dilations": spread(dilation, rank),
        "group": groups,
    }
    if transposed:
        extra = spread(output_padding, rank)
        return ops.conv_transpose(x, weight, bias, output_padding=extra, **window)
    return ops.conv(x, weight, bias, **window)


# ---- Norms ----


def _or_full(call: Call, value: Value | None, shape: Any, number: int, type: str) -> Value:
    return call.full(shape, number, type) if value is None else value.astype(type)


def _widest(x: Value, *others: Value | None) -> Value:
    """A 16-bit input may come with parameters of float32."""
    return x.astype("f32") if any(y is not None and y.type != x.type for y in others) else x


@ATEN("_native_batch_norm_legit_no_training")
def _batch_norm(
    call: Call, x: Value, /, weight: Any, bias: Any, running_mean: Any, running_var: Any, eps: float
) -> list[Value]:
    shape, type = running_mean.shape, running_mean.type
    scale, bias = _or_full(call, weight, shape, 1, type), _or_full(call, bias, shape, 0, type)
    y = ops.batch_normalization(x, scale, bias, running_mean, running_var, epsilon=eps)
    count = call.symbols.size(call.node.meta["val"][1].shape[0])  # on a CPU, 0
    return [y, running_mean[:count], 1 / ops.sqrt(running_var[:count] + eps)]


@ATEN("native_layer_norm")
def _layer_norm(
    call: Call, x: Value, /, normalized_shape: Any, weight: Any, bias: Any, eps: float
) -> Any:
    x = _widest(x, weight, bias)
    scale = _or_full(call, weight, normalized_shape, 1, x.type)
    bias = None if bias is None else bias.astype(x.type)
    wide = "f64" if x.type == "f64" else "f32"
    return ops.layer_normalization(
        x, scale, bias, results=3, axis=-len(normalized_shape), epsilon=eps, stash_type=wide
    )


@ATEN("_fused_rms_norm")
def _rms_norm(
    call: Call, x: Value, /, normalized_shape: Any, weight: Any, eps: float | None
) -> list[Value]:
    x = widened(x)
    if eps is None:
        eps = 2.0**-52 if x.type == "f64" else 2.0**-23
    axes = list(range(-len(normalized_shape), 0))
    inverse = 1 / ops.sqrt((x * x).mean(axes, keepdims=True) + eps)
    return [x * inverse if weight is None else x * inverse * weight.astype(x.type), inverse]


@ATEN("native_group_norm")
def _group_norm(
    call: Call, x: Value, /, weight: Any, bias: Any, N: Any, C: Any, group: int, eps: float
) -> list[Value]:
    x, wide = _widest(x, weight, bias), "f64" if x.type == "f64" else "f32"
    scale, bias = _or_full(call, weight, [C], 1, x.type), _or_full(call, bias, [C], 0, x.type)
    y = ops.group_normalization(x, scale, bias, num_groups=group, epsilon=eps, stash_type=wide)
    grouped = x.astype(wide).reshape([size_of(N), group, math.prod(x.shape[1:]) // group])
    mean = grouped.mean(2, keepdims=True)
    return [y, mean[..., 0], 1 / ops.sqrt(((grouped - mean) ** 2).mean(2) + eps)]
