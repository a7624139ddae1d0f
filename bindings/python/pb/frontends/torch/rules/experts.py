"""The grouped products of a mixture of experts, in PyTorch's spelling and in transformers'."""

from pb import ops
from pb.frontends.formulas import pulled_back
from pb.value import Value

from .call import ATEN, Call


@ATEN("_grouped_mm", "transformers.grouped_mm_fallback")
def _grouped_product(call: Call, a: Value, b: Value, /, offs: Value | None) -> Value:
    """An operand with three axes has a matrix for each group. One with two is cut at `offs`."""
    if offs is None:
        return a @ b
    if a.rank == 3:
        return ops.ragged_matmul(b.T, a.moveaxis(1, 2), offs).T
    if b.rank == 3:
        return ops.ragged_matmul(a, b, offs)
    matrices = call.full([offs.shape[0], a.shape[0], b.shape[1]], 0, a.type)
    return pulled_back(lambda w: ops.ragged_matmul(a.T, w, offs), [matrices], b)[0]


@ATEN("transformers.grouped_mm_fallback_backward")
def _gradients(call: Call, x: Value, w: Value, ends: Value, gradient: Value, /) -> list[Value]:
    return pulled_back(lambda x, w: ops.ragged_matmul(x, w, ends), [x, w], gradient)
