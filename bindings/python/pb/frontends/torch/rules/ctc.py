"""Connectionist temporal classification."""

import math
from typing import Any

import torch
from torch import Tensor

from pb import ops
from pb.frontends.formulas import pulled_back
from pb.value import Value

from .call import ATEN, Call


def _result_shapes(x: Tensor, *rest: Any, **named: Any) -> tuple[Tensor, Tensor]:
    """The second result's size is data, and F.ctc_loss drops that result."""
    states = torch.library.get_ctx().new_dynamic_size(min=1)
    states.node.shape_env.ignorable_fresh_unbacked_symbols.append(states.node.expr)
    return x.new_empty(x.shape[1]), x.new_empty(x.shape[1], x.shape[0], states)


def _gradient_shape(gradient: Tensor, x: Tensor, *rest: Any, **named: Any) -> Tensor:
    return x.new_empty(x.shape)


# PyTorch does not say what shapes these give, and so cannot trace them.
torch.library.register_fake("aten::_ctc_loss.Tensor", _result_shapes)
torch.library.register_fake("aten::_ctc_loss_backward.Tensor", _gradient_shape)


def _losses(call: Call, x: Value, targets: Value, lengths: Any, counts: Any, blank: int) -> Value:
    """Targets may lie end to end. No more of them than there are steps can be aligned."""
    lengths, counts = lengths.astype("i64"), counts.astype("i64")
    if targets.rank == 1:
        call.graph.check(counts.sum() == targets.shape[0], "the targets' lengths miss their size")
        most = ops.min(call.cast(targets.shape[0], "i64"), x.shape[0] + 1).size()
        places = ops.cum_sum(counts, 0, exclusive=1)[:, None] + call.graph.positions(most)
        targets, counts = targets.take(ops.min(places, targets.shape[0] - 1)), ops.min(counts, most)
    return ops.ctc_loss(x, targets, lengths, counts, blank=blank)


@ATEN("_ctc_loss.Tensor")
def _loss(
    call: Call, x: Value, targets: Value, /, input_lengths: Any, target_lengths: Any, blank: int
) -> list[Value]:
    """The second result is only for the backward op, which computes it again."""
    unused = call.full([x.shape[1], x.shape[0], 1], 0)
    return [_losses(call, x, targets, input_lengths, target_lengths, blank), unused]


@ATEN("_ctc_loss_backward.Tensor")
def _loss_backward(
    call: Call,
    gradient: Value,
    x: Value,
    targets: Value,
    /,
    input_lengths: Any,
    target_lengths: Any,
    neg_log_likelihood: Value,
    blank: int,
    zero_infinity: bool,
) -> Value:
    """PyTorch's is the gradient before a log_softmax, which has the probabilities added."""
    settings = targets, input_lengths, target_lengths, blank
    (slopes,) = pulled_back(lambda x: _losses(call, x, *settings), [x], gradient)
    slopes += ops.exp(x) * gradient[:, None]
    is_impossible = neg_log_likelihood[:, None] == math.inf
    slopes = ops.where(is_impossible, 0 if zero_infinity else math.nan, slopes)
    is_used = call.graph.positions(x.shape[0])[:, None] < input_lengths.astype("i64")
    return ops.where(is_used[..., None], slopes, 0)
