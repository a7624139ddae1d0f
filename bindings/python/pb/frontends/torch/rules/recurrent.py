"""PyTorch's recurrent layers, each as one of pb's ops for each layer."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from pb import ops
from pb._library import unsupported
from pb.value import Value

from .call import ATEN, Call

# Each kind's op, and which of PyTorch's gates each of ONNX's is.
_KINDS = {
    "lstm": (ops.lstm, [0, 3, 1, 2]),
    "gru": (ops.gru, [1, 0, 2]),
    "rnn_tanh": (ops.rnn, [0]),
    "rnn_relu": (ops.rnn, [0]),
}


def _stacked(weights: Sequence[Value], gates: list[int]) -> Value:
    """One matrix or bias of each direction, with the gates in ONNX's order."""
    split = (ops.split(weight, num_outputs=len(gates)) for weight in weights)
    return ops.concat([ops.concat([x[i] for i in gates], axis=0)[None] for x in split], axis=0)


def _listed(state: Any) -> list[Any]:
    return list(state) if isinstance(state, list | tuple) else [state]


def _is_supported(weights: Any, *settings: Any) -> bool:
    has_biases, layers, dropout, is_training, is_two_way, *_ = settings
    count = layers * (1 + is_two_way) * (2 + 2 * has_biases)
    return len(weights) == count and not (is_training and dropout > 0)


@ATEN.family({name: kind for kind in _KINDS for name in (f"{kind}.input", f"pb.{kind}")})
def _layers(
    kind: str,
    call: Call,
    x: Value,
    /,
    hx: Any,
    params: Any,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> Any:
    if not _is_supported(params, has_biases, num_layers, dropout, train, bidirectional):
        raise unsupported("a recurrent layer with dropout or projections is not supported")
    ways, each = 1 + bidirectional, 2 + 2 * has_biases
    op, gates = _KINDS[kind]
    attributes = {
        "direction": "bidirectional" if bidirectional else "forward",
        "linear_before_reset": 1 if kind == "gru" else None,
        "activations": ["Relu"] * ways if kind == "rnn_relu" else None,
    }
    x = x.moveaxis(0, 1) if batch_first else x
    finals = []
    for layer in range(num_layers):
        own = params[layer * ways * each :][: ways * each]
        w, r, *biases = (_stacked(own[i::each], gates) for i in range(each))
        bias = ops.concat(biases, axis=1) if biases else None
        starts = (state[layer * ways : (layer + 1) * ways] for state in _listed(hx))
        y, *final = op(x, w, r, bias, None, *starts, hidden_size=r.shape[-1], **attributes)
        x = y.moveaxis(1, 2).reshape([*x.shape[:2], ways * r.shape[-1]])
        finals.append(final)
    x = x.moveaxis(0, 1) if batch_first else x
    return [x, *(ops.concat(parts, axis=0) for parts in zip(*finals, strict=True))]


def _shapes(x: Tensor, states: Any, *rest: Any) -> list[Tensor]:
    is_two_way, is_batch_first = rest[-2:]
    steps = x.transpose(0, 1) if is_batch_first else x
    y = x.new_empty(*steps.shape[:2], states[0].shape[-1] * (1 + is_two_way))
    strides = y.transpose(0, 1).stride() if is_batch_first else y.stride()
    results = x.new_empty_strided([*x.shape[:2], y.shape[-1]], strides)
    return [results, *(state.new_empty(state.shape) for state in states)]


# PyTorch unrolls its own ops, if only to find their shapes, which fixes the length. These twins of
# theirs have shapes and nothing else.
for _kind in _KINDS:
    torch.library.define(
        f"pb::{_kind}",
        "(Tensor x, Tensor[] hx, Tensor[] params, bool has_biases, int num_layers, float dropout, "
        "bool train, bool bidirectional, bool batch_first) -> Tensor[]",
    )
    torch.library.register_fake(f"pb::{_kind}", _shapes)


def amended(function: Any, may_need_gradients: bool) -> Callable[..., Any] | None:
    """What to call in place of one of PyTorch's recurrent ops. For gradients it is unrolled."""
    kind = getattr(function, "__name__", "")
    if kind not in _KINDS or function is not getattr(torch._VF, kind):
        return None

    def recur(x: Tensor, state: Any, weights: Any, *settings: Any) -> Any:
        is_packed = not isinstance(settings[0], bool)  # which is the other overload
        is_cast = torch.is_autocast_enabled(x.device.type)
        if not is_packed and not is_cast and _is_supported(weights, *settings):
            has_sources = any(each.requires_grad for each in (x, *_listed(state), *weights))
            if not (may_need_gradients and torch.is_grad_enabled() and has_sources):
                return tuple(getattr(torch.ops.pb, kind)(x, _listed(state), weights, *settings))
        with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            return function(x, state, weights, *settings)

    return recur
