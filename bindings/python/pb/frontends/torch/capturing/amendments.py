"""Calls that PyTorch's tracing would change the meaning of, each spelled so that it does not."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.fx import GraphModule
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from pb._arrays import Order
from pb.frontends.torch.rules import recurrent
from pb.frontends.torch.rules.resampling import copied_axes
from pb.frontends.torch.rules.storage import dense_order, order_of

from .bags import embedding_bag

# PyTorch drops this one as dead code, though not its twin with a message.
torch.fx.node.has_side_effect(torch.ops.aten._assert_async.default)


def _one_hot(tensor: Tensor, num_classes: Any = -1) -> Tensor:
    """Tracing breaks it down to a comparison, without what it asserts."""
    torch._assert_async((tensor >= 0).all(), "class values must be non-negative")
    if not (isinstance(num_classes, int) and num_classes == -1):
        message = "class values must be smaller than num_classes"
        torch._assert_async((tensor < num_classes).all(), message)
    return torch._C._nn.one_hot(tensor, num_classes)


def _pad(input: Tensor, pad: Any, mode: str = "constant", value: Any = None) -> Tensor:
    """Tracing breaks circular padding down to a chain of changes, each of which reads the last."""
    expected: Tensor = functional.pad(input, pad, mode, value)  # which checks the arguments
    if mode != "circular" or any(width < 0 for width in pad):
        return expected
    for axis, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        tail = input.narrow(-axis, input.shape[-axis] - before, before)
        input = torch.cat([tail, input, input.narrow(-axis, 0, after)], -axis)
    return input.contiguous(memory_format=suggest_memory_format(expected))


def _bincount(input: Tensor, weights: Tensor | None = None, minlength: Any = 0) -> Tensor:
    """PyTorch 2.11 traces the result as having the input's type."""
    bins = input if input.is_floating_point() else input.long()
    totals = torch.bincount(bins, weights, minlength)
    if weights is None or totals.is_floating_point():
        return totals
    weights = weights if weights.dtype == torch.float32 else weights.double()
    return weights.new_zeros(totals.shape).index_add(0, bins, weights)


def _interpolate(*positional: Any, **named: Any) -> Tensor:
    """Tracing resamples even an axis that the kernels would copy, and rounds bytes only once."""
    given = inspect.signature(functional.interpolate).bind(*positional, **named)
    given.apply_defaults()
    x, factors, mode = (given.arguments[name] for name in ("input", "scale_factor", "mode"))
    factors = list(factors) if isinstance(factors, list | tuple) else [factors] * (x.ndim - 2)
    if all(isinstance(factor, int | float) for factor in factors):
        pairs = zip(x.shape[2:], factors, strict=True)
        stays = [1 < factor < 2 and bool(size * factor < size + 1) for size, factor in pairs]
        kind = "linear" if mode.endswith("linear") else mode.removeprefix("bi")
        copied = zip(copied_axes(x, kind, stays), factors, strict=True)
        given.arguments["scale_factor"] = [1.0 if is_copied else f for is_copied, f in copied]
    result = functional.interpolate(*given.args)
    if (
        x.dtype != torch.uint8
        or mode not in ("bilinear", "bicubic")
        or given.arguments["antialias"]
    ):
        return result
    is_scaled = given.arguments["scale_factor"] and not given.arguments["recompute_scale_factor"]
    scales = factors if is_scaled else []
    with torch._C._AutoDispatchBelowAutograd():  # which is where it is broken down
        aligns = bool(given.arguments["align_corners"])
        resize = getattr(torch.ops.aten, f"upsample_{mode}2d").default
        return resize(x, result.shape[2:], aligns, *scales)


def _upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    return _interpolate(input, size, scale_factor, "bilinear", align_corners=True)


# Dynamo does not look into the older names of interpolate.
_RESIZES: dict[Any, Callable[..., Tensor]] = {
    functional.interpolate: _interpolate,
    functional.upsample: _interpolate,
    functional.upsample_nearest: _interpolate,
    functional.upsample_bilinear: _upsample_bilinear,
}


# Each with the names of its parameters.
_ATTENTIONS: dict[Any, list[str]] = {
    functional.scaled_dot_product_attention: ["query", "key", "value", "attn_mask", "dropout_p"],
    functional.multi_head_attention_forward: list(
        inspect.signature(functional.multi_head_attention_forward).parameters
    ),
}


def _unfused_for_dropout(function: Callable[..., Any], order: Order) -> Callable[..., Any]:
    """A GPU's fused attention hides its dropout's mask from the graph. The plain one shows it, but
    its result must get the `order` in memory that the code after it was traced for."""

    def attend(*positional: Any, **named: Any) -> Any:
        given = dict(zip(_ATTENTIONS[function], positional, strict=False)) | named
        if not (given.get("training", True) and given.get("dropout_p", 0) > 0):
            return function(*positional, **named)
        with sdpa_kernel(SDPBackend.MATH):
            result = function(*positional, **named)
        if order is None:
            return result
        return result.permute(order).contiguous().movedim(tuple(range(len(order))), order)

    return attend


def _floor_quotient(a: Any, b: Any) -> float:
    """Of symbolic floats, tracing rounds the quotient first. This fixes their values instead."""
    return float(a) // float(b)


def _may_lose_strides(x: Any) -> bool:
    return isinstance(x, Tensor) and dense_order(x) != tuple(range(x.ndim))


def _set_item(x: Tensor, index: Any, value: Any) -> None:
    parts = index if isinstance(index, tuple) else (index,)
    if any(isinstance(part, Tensor | list | tuple) for part in parts):
        changed = x.clone()
        changed[index] = value
        x.copy_(changed)
    else:  # this writes through a view, which keeps the strides
        x[index] = value


@functools.cache
def _keeping_strides(method: str) -> Callable[..., Any] | None:
    """Tracing replaces a change in place by an op whose result may have other strides."""
    if method == "__setitem__":
        return _set_item
    is_in_place = method.endswith("_") and not method.endswith("__")
    packet = getattr(torch.ops.aten, method, None) if is_in_place else None
    ops = [getattr(packet, name) for name in packet.overloads()] if packet else []
    if not ops or method in ("copy_", "requires_grad_"):
        return None
    if any(torch.Tag.inplace_view in op.tags for op in ops):
        return None

    def change(x: Tensor, *positional: Any, **named: Any) -> Tensor:
        return x.copy_(getattr(x.clone(), method)(*positional, **named))

    return change


def copying_to(out: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """torch.export gives an `out` argument the strides of the result."""
    if not _may_lose_strides(out):
        return function

    def write(*positional: Any, **named: Any) -> Any:
        result = function(*positional, **named | {"out": out.clone()})
        return out.copy_(result) if result.shape == out.shape else function(*positional, **named)

    return write


_CONVOLUTIONS = (
    torch.conv2d,
    torch.conv3d,
    torch.conv_transpose2d,
    torch.conv_transpose3d,
    torch.convolution,
)


def laid_out_as_by_cudnn(function: Any) -> Callable[..., Any] | None:
    """torch.export turns cuDNN off, and so loses the channels-last strides of its results."""
    if not any(function is each for each in _CONVOLUTIONS):
        return None

    def convolve(input: Tensor, weight: Tensor, *positional: Any, **named: Any) -> Tensor:
        result: Tensor = function(input, weight, *positional, **named)
        if not input.is_cuda or input.dtype == torch.float64 or input.ndim != weight.ndim:
            return result
        for layout in map(suggest_memory_format, (input, weight)):
            if layout != torch.contiguous_format:
                return result.contiguous(memory_format=layout)
        return result

    return convolve


def amended(function: Any, first: Any) -> Callable[..., Any] | None:
    """What to call in place of a function, or of a method by its name, given its first argument."""
    if function is torch._C._nn.one_hot:
        return _one_hot
    if function is functional.pad or function is torch._C._nn.pad:
        return _pad
    if function is functional.embedding_bag:
        return embedding_bag
    function = "__setitem__" if function is operator.setitem else function
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    twins = (getattr(owner, name, None) for owner in (Tensor, torch) if hasattr(Tensor, name))
    is_method = isinstance(function, str) or any(function is twin for twin in twins)
    if is_method and name == "bincount":
        return _bincount
    change = _keeping_strides(name) if is_method else None
    return change if change and _may_lose_strides(first) else None


def drop_offset_assertions(module: GraphModule) -> None:
    """PyTorch asserts that a slice's offset is not negative, where it has no formula for one."""
    graph = module.graph
    for test in graph.find_nodes(op="call_function", target=operator.ge):
        offset, bound = test.args
        is_offset = getattr(offset, "target", None) is torch.ops.aten.sym_storage_offset.default
        users = list(test.users)
        targets = {user.target for user in users}
        if is_offset and bound == 0 and targets == {torch.ops.aten._assert_scalar.default}:
            for node in *users, test, offset:
                if not node.users:
                    graph.erase_node(node)


def amend(module: GraphModule) -> None:
    """One of Dynamo's graphs, which AOTAutograd breaks down further than torch.export does."""
    for part in (part for part in module.modules() if isinstance(part, GraphModule)):
        for node in part.graph.nodes:
            first = next(iter(node.all_input_nodes), node).meta.get("example_value")
            result = node.meta.get("example_value")
            if node.target in _RESIZES:
                node.target = _RESIZES[node.target]
            elif node.target in _ATTENTIONS:
                node.target = _unfused_for_dropout(node.target, order_of(result))
            elif node.target is operator.floordiv and isinstance(result, torch.SymFloat):
                node.target = _floor_quotient
            elif node.op in ("call_function", "call_method") and (
                replacement := amended(node.target, first) or recurrent.amended(node.target, True)
            ):
                node.op, node.target = "call_function", replacement
        part.recompile()
