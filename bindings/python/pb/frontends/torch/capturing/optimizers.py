"""The ops on lists of tensors that optimizers use. pb fuses each tensor's work by itself."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from .registry import DECOMPOSITIONS, decomposes

aten = torch.ops.aten

# ---- _foreach_* ----

_SAME_NAMES = """abs acos add asin atan ceil clamp_max clamp_min clone cos cosh div erf erfc exp
    expm1 floor frac lgamma log log10 log1p log2 max mm mul neg pow reciprocal round rsqrt sigmoid
    sign sin sinh sqrt sub tan tanh trunc"""


def _with_scaled(combine: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The factor may be a tensor, which PyTorch's own ops would have to read."""
    return lambda x, a, b, value=1: x + combine(a * value, b)


def _power_sum(x: Tensor, ord: Any = 2, dtype: Any = None) -> Tensor:
    return x.to(dtype or x.dtype).abs().pow(ord).sum()


def _norm(x: Tensor, ord: Any = 2, dtype: Any = None) -> Tensor:
    return torch.linalg.vector_norm(x, ord, dtype=dtype)


_ON_EACH: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in _SAME_NAMES.split()},
    "addcdiv": _with_scaled(torch.div),
    "addcmul": _with_scaled(torch.mul),
    "copy": aten.copy,
    "lerp": torch.lerp,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": _norm,
    "powsum": _power_sum,
    "zero": torch.zeros_like,
}


def _for_each(function: Callable[..., Tensor], *positional: Any, **named: Any) -> list[Tensor]:
    count = next(len(each) for each in positional if isinstance(each, list | tuple))
    if len(positional) == 4 and isinstance(positional[3], Tensor):  # the factors of addcmul
        positional = *positional[:3], positional[3].unbind()
    lists = (each if isinstance(each, list | tuple) else [each] * count for each in positional)
    return [function(*operands, **named) for operands in zip(*lists, strict=True)]


def _pure_overloads(name: str) -> Iterator[Any]:
    """There are none of an op that this release lacks."""
    packet = getattr(aten, name, None)
    overloads = (getattr(packet, each) for each in packet.overloads()) if packet else ()
    return (op for op in overloads if not op._schema.is_mutable)


for _name, _function in _ON_EACH.items():
    for _op in _pure_overloads(f"_foreach_{_name}"):
        DECOMPOSITIONS[_op] = functools.partial(_for_each, _function)

# ---- Adam with fused=True ----


def _adam(
    is_decoupled: bool,
    parameters: list[Tensor],
    /,
    grads: list[Tensor],
    exp_avgs: list[Tensor],
    exp_avg_sqs: list[Tensor],
    max_exp_avg_sqs: list[Tensor],
    state_steps: list[Tensor],
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
) -> tuple[list[Tensor], ...]:
    def step(i: int) -> tuple[Tensor, ...]:
        wide = torch.promote_types(parameters[i].dtype, torch.float32)
        x, grad, mean, square = (y[i].to(wide) for y in (parameters, grads, exp_avgs, exp_avg_sqs))
        grad = -grad if maximize else grad
        if weight_decay and is_decoupled:
            x = x * (1 - lr * weight_decay)
        elif weight_decay:
            grad = grad + x * weight_decay
        mean, square = mean.lerp(grad, 1 - beta1), square * beta2 + grad * grad * (1 - beta2)
        peak = square.maximum(max_exp_avg_sqs[i]) if amsgrad else square
        first, second = (1 - beta ** state_steps[i].double() for beta in (beta1, beta2))
        x = x - (lr / first).to(wide) * mean / (peak.sqrt() / second.sqrt().to(wide) + eps)
        return tuple(y.to(parameters[i].dtype) for y in (x, mean, square, peak))

    moved, means, squares, peaks = map(list, zip(*map(step, range(len(grads))), strict=True))
    return moved, [grad.clone() for grad in grads], means, squares, peaks if amsgrad else []


decomposes(*_pure_overloads("_fused_adam"))(functools.partial(_adam, False))
decomposes(*_pure_overloads("_fused_adamw"))(functools.partial(_adam, True))
