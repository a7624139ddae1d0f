"""The workloads of linalg.py. PyTorch waits to learn whether each matrix could be factored."""

import torch
from torch import Tensor

from duel import Workload, of

SHAPES = {"10000x16": (10000, 16, 16), "1x1024": (1024, 1024)}


def definite(shape: tuple[int, ...]) -> Tensor:
    a = torch.randn(shape)
    return a @ a.mT / shape[-1] + torch.eye(shape[-1])


def shuffled(shape: tuple[int, ...]) -> Tensor:
    """As well conditioned, but each needs its rows swapped in its own way."""
    return definite(shape).take_along_dim(torch.rand(shape[:-1]).argsort().unsqueeze(-1), -2)


def cholesky(shape: tuple[int, ...]) -> Workload:
    return Workload(of(torch.linalg.cholesky, lambda: definite(shape)), waits=True)


def solve(shape: tuple[int, ...]) -> Workload:
    right = (*shape[:-1], 1)
    return Workload(of(torch.linalg.solve, lambda: shuffled(shape), right), waits=True)


def workloads(device: str) -> dict[str, Workload]:
    makers = {"cholesky": cholesky, "solve": solve}
    return {f"{op}/{name}": makers[op](shape) for op in makers for name, shape in SHAPES.items()}
