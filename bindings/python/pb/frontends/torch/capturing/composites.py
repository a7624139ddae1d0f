"""Forward ops that are a few others, and for which PyTorch has no good decomposition."""

import math
import string
from typing import Any

import torch
from torch import Tensor

from .registry import DECOMPOSITIONS, decomposes

aten = torch.ops.aten


@decomposes(aten.addbmm.default)
def _add_products(x: Tensor, a: Tensor, b: Tensor, /, beta: Any, alpha: Any) -> Tensor:
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@decomposes(aten._trilinear.default)
def _triple_product(
    a: Tensor, b: Tensor, c: Tensor, /, expand1: Any, expand2: Any, expand3: Any, sumdim: Any
) -> Tensor:
    """Each operand lacks the axes that it is to be expanded along."""
    rank = a.ndim + len(expand1)

    def letters_without(axes: list[int]) -> str:
        absent = {axis % rank for axis in axes}
        return "".join(string.ascii_letters[axis] for axis in range(rank) if axis not in absent)

    *operands, result = map(letters_without, (expand1, expand2, expand3, sumdim))
    return torch.einsum(f"{','.join(operands)}->{result}", a, b, c)


# ---- Indexing ----


@decomposes(aten.take.default)
def _take(x: Tensor, /, index: Tensor) -> Tensor:
    """PyTorch's own reads an index without axes as a number, which it then cannot trace."""
    return x.flatten()[index.flatten()].view(index.shape)


@decomposes(aten.put.default)
def _put(x: Tensor, /, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    flat = x.flatten().index_put([index.flatten()], source.flatten(), accumulate)
    return flat.view(x.shape)


@decomposes(aten.index_reduce.default)
def _index_reduce(
    x: Tensor, /, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool
) -> Tensor:
    whole, source = torch.atleast_1d(x, source)
    trailing = [1] * (whole.ndim - 1 - dim % whole.ndim)
    places = index.long().reshape(index.numel(), *trailing).expand(source.shape)
    return whole.scatter_reduce(dim, places, source, reduce, include_self=include_self).view(
        x.shape
    )


def _copy_of(view: Any) -> Any:
    def copy(*positional: Any, **named: Any) -> Any:
        viewed = view(*positional, **named)
        parts = [viewed] if isinstance(viewed, Tensor) else viewed
        copies = [part.clone(memory_format=torch.contiguous_format) for part in parts]
        return copies[0] if isinstance(viewed, Tensor) else copies

    return copy


_VIEWS = """as_strided.default detach.default narrow.default permute.default select.int slice.Tensor
    split.Tensor unbind.int view.default view.dtype view_as_complex.default view_as_real.default"""
for _name, _overload in (view.split(".") for view in _VIEWS.split()):
    _view, _copy = (getattr(getattr(aten, x), _overload) for x in (_name, f"{_name}_copy"))
    DECOMPOSITIONS[_copy] = _copy_of(_view)

# ---- Distances ----


@decomposes(aten._cdist_forward.default)
def _distances(a: Tensor, b: Tensor, /, p: float) -> Tensor:
    differences = a[..., None, :] - b[..., None, :, :]
    return torch.linalg.vector_norm(differences, p, -1) if a.shape[-1] else differences.sum(-1)


def _pairs(x: Tensor) -> tuple[Tensor, ...]:
    return torch.triu_indices(x.shape[0], x.shape[0], 1, device=x.device).unbind()


@decomposes(aten._pdist_forward.default)
def _distances_within(x: Tensor, /, p: float) -> Tensor:
    first, second = _pairs(x)
    return _distances(x[first, None], x[second, None], p)[:, 0, 0]


def _of_differences(grad: Tensor, differences: Tensor, p: float, distances: Tensor) -> Tensor:
    if p == 0:
        return torch.zeros_like(differences)
    sizes, distances = differences.abs(), distances[..., None]
    slopes = sizes == distances if p == math.inf else (sizes / distances) ** (p - 1)
    return torch.where(sizes == 0, 0, grad[..., None] * differences.sign() * slopes)


@decomposes(aten._cdist_backward.default)
def _distances_backward(grad: Tensor, a: Tensor, b: Tensor, /, p: float, cdist: Tensor) -> Tensor:
    if not (cdist.numel() and a.shape[-1]):  # PyTorch then leaves the batch as it is
        return torch.zeros_like(a)
    return _of_differences(grad, a[..., None, :] - b[..., None, :, :], p, cdist).sum(-2)


@decomposes(aten._pdist_backward.default)
def _distances_within_backward(grad: Tensor, x: Tensor, /, p: float, pdist: Tensor) -> Tensor:
    first, second = _pairs(x)
    shares = _of_differences(grad, x[first] - x[second], p, pdist)
    return x.new_zeros(x.shape).index_add(0, first, shares).index_add(0, second, -shares)


# ---- Histograms by their edges. The points are [..., dimensions]. ----


def _even_edges(x: Tensor, count: int, ends: Any) -> Tensor:
    if not ends and x.numel():
        ends = x.aminmax()
    low, high = (x.new_zeros((), dtype=torch.float64) + end for end in ends or (0, 1))
    aten._assert_async.msg((high - low).isfinite(), "the range of a histogram is not finite")
    margin = (low == high) / 2
    edges = torch.linspace(low - margin, high + margin, count + 1, dtype=x.dtype, device=x.device)
    return edges.to(x.dtype)


def _edges(points: Tensor, bins: list[int], ends: Any) -> list[Tensor]:
    pairs = (ends and ends[2 * i : 2 * i + 2] for i in range(len(bins)))
    return list(map(_even_edges, points.unbind(-1), bins, pairs))


@decomposes(aten._histogramdd_bin_edges.default)
def _bin_edges(points: Tensor, /, bins: list[int], range: Any) -> list[Tensor]:
    return _edges(points, bins, range)


@decomposes(aten._histogramdd_from_bin_tensors.default)
def _histogram(points: Tensor, /, bins: list[Tensor], weight: Any, density: bool) -> Tensor:
    weight = points.new_ones(points.shape[:-1]) if weight is None else weight
    places, volumes = [], points.new_ones(())
    for x, edges in zip(points.unbind(-1), bins, strict=True):
        place = torch.bucketize(x, edges, right=True) - 1
        places.append(place.clamp(0, edges.shape[0] - 2).flatten())
        weight = weight.reshape(x.shape).where((x >= edges[0]) & (x <= edges[-1]), 0)
        volumes = volumes[..., None] * edges.diff()
    totals = torch.zeros_like(volumes).index_put(places, weight.flatten(), accumulate=True)
    return totals / totals.sum() / volumes if density else totals


@decomposes(aten._histogramdd_from_bin_cts.default)
def _even_histogram(points: Tensor, /, bins: Any, range: Any, weight: Any, density: bool) -> Tensor:
    return _histogram(points, _edges(points, bins, range), weight, density)


@decomposes(aten.histogram.bin_ct, aten.histogram.bins_tensor)
def _flat_histogram(x: Tensor, /, bins: Any, weight: Any, density: bool, range: Any = None) -> Any:
    edges = bins.clone() if isinstance(bins, Tensor) else _even_edges(x, bins, range)
    return _histogram(x.reshape(x.numel(), 1), [edges], weight, density), edges
