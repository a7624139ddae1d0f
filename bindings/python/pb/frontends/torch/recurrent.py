"""PyTorch's recurrent layers, each as one of pb's ops for each layer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import ops
from ..._library import unsupported
from ...value import Value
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


@ATEN("pb.recurrent")
def _layers(call: Call, kind: str, x: Value, states: Any, weights: Any, *settings: Any) -> Any:
    has_bias, layers, dropout, is_training, is_two_way, is_batch_first = settings
    ways, each = 1 + is_two_way, 2 + 2 * has_bias
    if (is_training and dropout > 0) or len(weights) != layers * ways * each:
        raise unsupported("a recurrent layer with dropout or projections is not supported")
    op, gates = _KINDS[kind]
    attributes = {
        "direction": "bidirectional" if is_two_way else "forward",
        "linear_before_reset": 1 if kind == "gru" else None,
        "activations": ["Relu"] * ways if kind == "rnn_relu" else None,
    }
    x = x.moveaxis(0, 1) if is_batch_first else x
    finals = []
    for layer in range(layers):
        own = weights[layer * ways * each :][: ways * each]
        w, r, *biases = (_stacked(own[i::each], gates) for i in range(each))
        bias = ops.concat(biases, axis=1) if biases else None
        starts = (state[layer * ways : (layer + 1) * ways] for state in states)
        y, *final = op(x, w, r, bias, None, *starts, hidden_size=r.shape[-1], **attributes)
        x = y.moveaxis(1, 2).reshape([*x.shape[:2], ways * r.shape[-1]])
        finals.append(final)
    x = x.moveaxis(0, 1) if is_batch_first else x
    return [x, *(ops.concat(parts, axis=0) for parts in zip(*finals, strict=True))]


@ATEN("mkldnn_rnn_layer")
def _one_direction(call: Call, x: Value, *given: Any) -> list[Value]:
    """On a CPU, AOTAutograd breaks an LSTM down only so far."""
    weights, states, is_reversed, has_bias = given[:4], given[4:6], given[6], given[11]
    step = -1 if is_reversed else 1
    starts = [state.reshape([1, *state.shape[-2:]]) for state in states]
    settings = has_bias, 1, 0, False, False, False
    y, *finals = _layers(call, "lstm", x[::step], starts, weights[: 2 + 2 * has_bias], *settings)
    shaped = (final.reshape(state.shape) for final, state in zip(finals, states, strict=True))
    return [y[::step], *shaped, call.full([0], 0, "u8")]


def _listed(state: Any) -> list[Any]:
    return list(state) if isinstance(state, list | tuple) else [state]


for _kind in _KINDS:
    ATEN[f"{_kind}.input"] = lambda call, x, state, *rest, kind=_kind: _layers(
        call, kind, x, _listed(state), *rest
    )

# To find the shapes of its own ops, PyTorch unrolls them, which fixes the length. This one has
# shapes and nothing else.
torch.library.define(
    "pb::recurrent",
    "(str kind, Tensor x, Tensor[] states, Tensor[] weights, bool has_bias, int layers, "
    "float dropout, bool is_training, bool is_two_way, bool is_batch_first) -> Tensor[]",
)


@torch.library.register_fake("pb::recurrent")
def _shapes(kind: str, x: Tensor, states: Any, *rest: Any) -> list[Tensor]:
    width = states[0].shape[-1] * (1 + rest[-2])
    return [x.new_empty(*x.shape[:2], width), *map(torch.empty_like, states)]


def keeping_length(function: Any, arguments: Sequence[Any]) -> tuple[Tensor, ...] | None:
    """The results of a call, if it is to a recurrent op on a sequence of symbolic length."""
    kind = getattr(function, "__name__", "")
    if kind not in _KINDS or not isinstance(arguments[3], bool):  # the other overload is packed
        return None
    x, state, *rest = arguments
    if not isinstance(x.shape[int(rest[-1])], torch.SymInt):
        return None
    return tuple(torch.ops.pb.recurrent(kind, x, _listed(state), *rest))
