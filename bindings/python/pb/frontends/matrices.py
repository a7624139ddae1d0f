"""What the frameworks' rules for linear algebra share. A value's last two axes are matrices."""

from pb import ops
from pb.graph import Graph
from pb.value import Size, Value


def transposed(x: Value, only_if: bool = True) -> Value:
    return x.moveaxis(-1, -2) if only_if else x


def shorter_side(x: Value) -> Size:
    return ops.min([x.graph.constant(size, "i64") for size in x.shape[-2:]]).size()


def diagonal(x: Value) -> Value:
    count = shorter_side(x)
    return ops.einsum(x.slice(-2, 0, count).slice(-1, 0, count), equation="...ii->...i")


def identity_like(x: Value, rows: Size, columns: Size) -> Value:
    graph = x.graph
    return (graph.positions(rows).unsqueeze(1) == graph.positions(columns)).astype(x.type)


def has_any(flags: Value) -> Value:
    """Of each matrix's vector of flags, as [..., 1, 1]."""
    return flags.max(-1).unsqueeze(-2, -1)


def solve_triangular(
    a: Value, b: Value, lower: bool, transpose: bool, left: bool = True, unit: bool = False
) -> Value:
    """The x for which a x = b, or else x a = b. `lower` is of `a` before it is transposed."""
    flips = transpose == left
    x = ops.triangular_solve(
        transposed(a, flips), transposed(b, not left), upper=lower == flips, unit_diagonal=unit
    )
    return transposed(x, not left)


def reflected(factors: Value, scales: Value, x: Value, left: bool, transpose: bool) -> Value:
    """x times the orthogonal factor that LAPACK's reflections make up, on either side."""
    y = ops.householder_product(
        factors, scales, transposed(x, not left), transposed=transpose == left
    )
    return transposed(y, not left)


def permutation_of(graph: Graph, pivots: Value, size: Size) -> Value:
    """The order of `size` rows, after each i in turn has been swapped with pivots[..., i]."""
    pivots = pivots.astype("i64")
    count = pivots.shape[-1]

    def undo_swap(trip: Value, places: Value) -> list[Value]:
        row = count - 1 - trip
        other = pivots.take(row, -1).unsqueeze(-1)
        return [ops.where(places == row, other, ops.where(places == other, row, places))]

    places = graph.positions(size).broadcast_to([*pivots.shape[:-1], size])
    return graph.repeat(count, undo_swap, [places])[0] if count != 0 else places
