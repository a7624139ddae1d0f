"""TensorFlow's ops on the diagonals of matrices. Several are packed as rows, the highest first."""

import math

from pb import ops
from pb.value import Size, Value

from .call import OPS, Call, integers


def _limits(k: Value) -> tuple[int, int]:
    return integers(k)[0], integers(k)[-1]


def _length(call: Call, rows: Size, columns: Size, low: Value, high: Value) -> Value:
    """Of the longest of these diagonals."""
    return ops.min(rows + ops.min(high, 0), columns - ops.max(low, 0))


def _indent(call: Call, rows: Size, columns: Size, k: Value, diagonal: Value, align: str) -> Value:
    """Where a diagonal starts in its row. `align` has a side for the upper, then the lower ones."""
    upper, lower = (side == "RIGHT" for side in align.split("_"))
    longest = _length(call, rows, columns, *map(call.size, _limits(k)))
    is_right = ops.where(diagonal > 0, call.graph.constant(upper), call.graph.constant(lower))
    return ops.where(is_right, longest - _length(call, rows, columns, diagonal, diagonal), 0)


@OPS("MatrixDiagPartV3")
def _diagonals(call: Call, x: Value, k: Value, fill: Value, align: str) -> Value:
    *batch, rows, columns = x.shape
    low, high = _limits(k)
    diagonal = high - call.graph.positions(high - low + 1)[:, None]
    longest = _length(call, rows, columns, call.size(low), call.size(high)).size()
    along = call.graph.positions(longest) - _indent(call, rows, columns, k, diagonal, align)
    is_inside = (along >= 0) & (along < _length(call, rows, columns, diagonal, diagonal))
    places = (along - ops.min(diagonal, 0)) * columns + along + ops.max(diagonal, 0)
    picked = x.reshape([*batch, rows * columns]).take(ops.where(is_inside, places, 0), -1)
    return picked[..., 0, :] if low == high else ops.where(is_inside, picked, fill)


@OPS("MatrixSetDiagV3")
def _with_diagonals(call: Call, x: Value, packed: Value, k: Value, align: str) -> Value:
    *batch, rows, columns = x.shape
    (low, high), length = _limits(k), packed.shape[-1]
    row, column = call.graph.positions(rows)[:, None], call.graph.positions(columns)
    diagonal = column - row
    is_inside = (diagonal >= low) & (diagonal <= high)
    along = ops.min(row, column) + _indent(call, rows, columns, k, diagonal, align)
    places = ops.where(is_inside, (high - diagonal) * length + along, 0)
    flat = packed.reshape([*batch, (high - low + 1) * length])
    return ops.where(is_inside, flat.take(places, -1), x)


@OPS("MatrixDiagV3")
def _of_diagonals(call: Call, packed: Value, k: Value, *inputs: Value, align: str) -> Value:
    """A size of -1 is the least that holds them. If both are, the matrix is square."""
    (low, high), length, fill = _limits(k), packed.shape[-1], inputs[2]
    least = length - min(high, 0), length + max(low, 0)
    sizes = [x.size() for x in inputs[:2]]
    if sizes == [-1, -1]:
        sizes = [length + max(-min(high, 0), max(low, 0))] * 2
    sizes = [default if size == -1 else size for size, default in zip(sizes, least, strict=True)]
    batch = packed.shape[: -1 if low == high else -2]
    return _with_diagonals(call, fill.broadcast_to([*batch, *sizes]), packed, k, align)


@OPS("Diag")
def _diagonal_tensor(call: Call, x: Value) -> Value:
    places = call.graph.positions(math.prod(x.shape))
    return ops.where(places[:, None] == places, x.reshape([-1]), 0).reshape([*x.shape, *x.shape])


@OPS("DiagPart")
def _tensor_diagonal(call: Call, x: Value) -> Value:
    shape = x.shape[: x.rank // 2]
    return x.reshape([-1])[:: math.prod(shape) + 1].reshape(shape)
