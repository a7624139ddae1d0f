"""The ops that tf.GradientTape adds, where they are pb's own gradient of the forward op's rule."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pb import ops
from pb.frontends.formulas import pulled_back
from pb.frontends.table import Rule
from pb.value import Size, Value

from . import images, layers, shapes  # noqa: F401  # for their rules
from .call import OPS, Call

# From a backward op's inputs, to the gradient of the forward op's result and that op's inputs. The
# one to differentiate by is the first, and a list of sizes may stand for it if the op is linear.
Arrange = Callable[..., Sequence[Any]]


def _backward(forward: Rule, arrange: Arrange, place: int = 0) -> Rule:
    """It has the forward op's attributes. `place` is where that takes the operand."""

    @functools.wraps(forward)
    def apply(call: Call, *inputs: Value, **attributes: Any) -> Value:
        grad, operand, *others = arrange(*inputs)
        if not isinstance(operand, Value):
            operand = call.graph.full(operand, 0, grad.type)

        def function(x: Value) -> Any:
            return forward(call, *others[:place], x, *others[place:], **attributes)

        return pulled_back(function, [operand], grad)[0]

    return apply


def _resized(grad: Value, shape: Sequence[Size]) -> Sequence[Any]:
    return grad, list(shape), grad.graph.sizes(grad.shape[1:3])


def _unpadded(grad: Value, widths: Value) -> Sequence[Any]:
    return grad, (grad.graph.sizes(grad.shape) - widths.sum(1).astype("i64")).sizes(), widths


_BY_FIRST_INPUT: dict[str, tuple[str, Arrange]] = {
    "AvgPoolGrad": ("AvgPool", lambda shape, grad: (grad, shape.sizes())),
    "AvgPool3DGrad": ("AvgPool3D", lambda shape, grad: (grad, shape.sizes())),
    "LRNGrad": ("LRN", lambda grad, x, y: (grad, x)),
    "MirrorPadGrad": ("MirrorPad", _unpadded),
    "StridedSliceGrad": ("StridedSlice", lambda shape, *x: (x[3], shape.sizes(), *x[:3])),
    "ResizeBilinearGrad": ("ResizeBilinear", lambda grad, x: _resized(grad, x.shape)),
    "ResizeBicubicGrad": ("ResizeBicubic", lambda grad, x: _resized(grad, x.shape)),
    "ResizeNearestNeighborGrad": (
        "ResizeNearestNeighbor",
        lambda grad, sizes: _resized(grad, [grad.shape[0], *sizes.sizes(), grad.shape[3]]),
    ),
    "ScaleAndTranslateGrad": (
        "ScaleAndTranslate",
        lambda grad, x, *moves: (*_resized(grad, x.shape), *moves),
    ),
    "DepthwiseConv2dNativeBackpropInput": (
        "DepthwiseConv2dNative",
        lambda shape, w, grad: (grad, shape.sizes(), w),
    ),
}
OPS.update({name: _backward(OPS[op], arrange) for name, (op, arrange) in _BY_FIRST_INPUT.items()})
OPS.update(
    {
        name: _backward(OPS[op], lambda x, shape, grad: (grad, shape.sizes(), x), place=1)
        for name, op in [
            ("DepthwiseConv2dNativeBackpropFilter", "DepthwiseConv2dNative"),
            ("Conv3DBackpropFilterV2", "Conv3D"),
        ]
    }
)


@OPS("ConcatOffset")
def _offsets(call: Call, axis: Value, *pieces: Value) -> list[Value]:
    rank = len(pieces[0].sizes())
    is_along = (call.graph.positions(rank) == axis.size() % rank).astype(call.type)
    return [ops.sum([pieces[0] * 0, *pieces[:i]]) * is_along for i in range(len(pieces))]
