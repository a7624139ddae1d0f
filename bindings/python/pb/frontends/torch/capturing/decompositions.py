"""What PyTorch breaks down before pb sees it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import core_aten_decompositions, get_decompositions

from pb.frontends.torch.rules.translation import row_of

from . import composites, factors, gradients, optimizers  # noqa: F401  # for their decompositions
from .registry import DECOMPOSITIONS

aten = torch.ops.aten

# Beyond core ATen's own, PyTorch breaks these down to ops that the table has.
_DECOMPOSED = [
    "_batch_norm_no_update",
    "_batch_norm_with_update_functional",
    "_fused_rms_norm_backward",
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_functional",
    "_softmax_backward_data",
    "_log_softmax_backward_data",
    "_addmm_activation",
    "addmv",
    "batch_norm_backward",
    "dist",
    "embedding_dense_backward",
    "hardshrink_backward",
    "linalg_vector_norm",
    "native_batch_norm",
    "native_batch_norm_backward",
    "native_group_norm_backward",
    "native_layer_norm_backward",
    "reflection_pad2d_backward",
    "rrelu_with_noise_backward",
    "softshrink_backward",
    "tril_indices",
    "triu_indices",
]


def _require(condition: Tensor, message: str) -> None:
    aten._assert_async.msg(condition.all(), message)


def _check_probabilities(x: Tensor, target: Tensor, *rest: Any, **named: Any) -> None:
    for each, name in (x, "input"), (target, "target"):
        _require((each >= 0) & (each <= 1), f"all elements of {name} should be between 0 and 1")


def _check_labels(x: Tensor, target: Tensor, *rest: Any, **named: Any) -> None:
    _require((target >= -1) & (target < (x.shape[-1] if x.ndim else 1)), "a target is out of range")


# What the ops reject, but their decompositions let through.
_CHECKS: dict[Any, Callable[..., None]] = {
    aten.binary_cross_entropy.default: _check_probabilities,
    aten.multilabel_margin_loss_forward.default: _check_labels,
}


def _mended(op: Any, rule: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*given: Any, **named: Any) -> Any:
        _CHECKS[op](*given, **named)
        return rule(*given, **named)

    def from_whole_ends(start: Any, end: Any, *rest: Any, dtype: Any = None, **named: Any) -> Any:
        """For integers, linspace truncates its ends first, and its decomposition does not."""
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            start, end = (x.long() if torch.is_tensor(x) else math.trunc(x) for x in (start, end))
        return rule(start, end, *rest, dtype=dtype, **named)

    def from_the_start(x: Tensor, dim: int, index: Tensor, *rest: Any, **named: Any) -> Any:
        """index_add rejects a negative index, so that goes out of range."""
        return rule(x, dim, torch.where(index < 0, 2**63 - 1, index.long()), *rest, **named)

    def by_positive_axes(x: Tensor, ord: Any = 2, dim: Any = None, *rest: Any, **named: Any) -> Any:
        """In PyTorch 2.11, a norm keeps an axis of size 1 that is counted from the end."""
        axes = [dim] if isinstance(dim, int) else dim
        return rule(x, ord, axes and [axis % max(x.ndim, 1) for axis in axes], *rest, **named)

    if op is aten.linalg_vector_norm.default:
        return by_positive_axes
    if op in _CHECKS:
        return checked
    if op is aten.index_add.default:
        return from_the_start
    return from_whole_ends if getattr(op, "overloadpacket", None) is aten.linspace else rule


@functools.cache
def table() -> dict[Any, Any]:
    """It has the composite ops too, since one decomposition may call those."""
    extra = get_decompositions([getattr(aten, name) for name in _DECOMPOSED])
    rules = {**torch.export.default_decompositions(), **core_aten_decompositions(), **extra}
    mended = {op: _mended(op, rule) for op, rule in rules.items() if not row_of(op)}
    return mended | DECOMPOSITIONS
