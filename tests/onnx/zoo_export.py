"""Exports a model of zoo_models.py, with its inputs and PyTorch's outputs, as an ONNX test case."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import folders
from engines import MODELS
from zoo_models import BUILDERS

EXPORTERS = ("script", "dynamo")


def varying_axes(input_sets: list[tuple[Tensor, ...]]) -> list[dict[int, str]]:
    """For each input. Axes that have the same sizes in all sets get the same name."""
    axes = []
    for tensors in zip(*input_sets, strict=True):
        sizes = enumerate(zip(*(tensor.shape for tensor in tensors), strict=True))
        axes.append(
            {axis: "size_" + "_".join(map(str, seen)) for axis, seen in sizes if len(set(seen)) > 1}
        )
    return axes


def write_case(case: Path, name: str, exporter: str) -> None:
    torch.manual_seed(0)
    module, input_sets = BUILDERS[name]()
    module.eval()
    for number, inputs in enumerate(input_sets):
        outputs = module(*inputs)
        outputs = (outputs,) if isinstance(outputs, Tensor) else outputs
        folders.write_data_set(
            case, number, [x.numpy() for x in inputs], [y.numpy() for y in outputs]
        )
    axes = varying_axes(input_sets)
    names = [f"input{number}" for number in range(len(axes))]
    settings: dict[str, Any]
    if exporter == "dynamo":
        shapes = torch.export.ShapesCollection()
        for tensor, varying in zip(input_sets[0], axes, strict=True):
            shapes[tensor] = dict.fromkeys(varying, torch.export.Dim.DYNAMIC)
        settings = {
            "dynamo": True,
            "dynamic_shapes": shapes.dynamic_shapes(module, input_sets[0]) if any(axes) else None,
        }
    else:
        settings = {
            "dynamo": False,
            "opset_version": 17,
            "dynamic_axes": dict(zip(names, axes, strict=True)),
        }
    torch.onnx.export(
        module, input_sets[0], case / "model.onnx", input_names=names, verbose=False, **settings
    )


def exported(name: str, exporter: str) -> Path:
    case = MODELS / f"zoo-torch-{torch.__version__}" / f"{name}-{exporter}"
    if not case.exists():
        with (
            folders.finished_as(case) as folder,
            torch.no_grad(),
            warnings.catch_warnings(action="ignore"),
        ):
            write_case(folder, name, exporter)
    return case
