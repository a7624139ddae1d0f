"""Checks a model of the zoo through pb's own PyTorch front end, with no ONNX in between."""

import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

import pb
from pb.frontends.torch import backend
from zoo_export import varying_axes
from zoo_models import BUILDERS


def compiled(name: str, route: str, module: torch.nn.Module, input_sets: list[Any]) -> Any:
    if route == "compile":
        torch._dynamo.reset()
        # Dynamo leaves torchvision's NMS to PyTorch, since it tests the number of boxes.
        return torch.compile(module, backend=backend.compile, fullgraph=name != "ssdlite")
    names = [f"inputs.{i}" for i in range(len(input_sets[0]))] if name != "unet" else ["x"]
    dynamic = dict(zip(names, varying_axes(input_sets), strict=True))
    sizes = {size: size.split("_")[1:] for axes in dynamic.values() for size in axes.values()}
    ranges = {size: (min(map(int, seen)), max(map(int, seen))) for size, seen in sizes.items()}
    return pb.export(
        module, input_sets[0], dynamic={k: v for k, v in dynamic.items() if v}, dim=ranges
    )


def outputs(name: str, route: str) -> Iterator[tuple[list[Any], list[Any]]]:
    """pb's and PyTorch's, for each set of inputs."""
    torch.manual_seed(0)
    with (
        torch.no_grad(),
        warnings.catch_warnings(action="ignore"),
        torch._dynamo.config.patch(allow_rnn=True),
    ):
        module, input_sets = BUILDERS[name]()
        ours = compiled(name, route, module.eval(), input_sets)
        for inputs in input_sets:
            actual, expected = (
                [y.numpy() for y in tree_leaves(f(*inputs))] for f in (ours, module)
            )
            yield actual, expected
