"""Exports workloads to ONNX, each with its inputs and a reference output from PyTorch.

The reference is computed one precision higher, from the same rounded weights and inputs, and on
a GPU if there is one. The command also runs each export in ONNX Runtime, because exporters have
written wrong models.

    python bench/export.py WORKLOAD... [--precision f16] [--models DIR] [--no-check]
"""

import argparse
import copy
import hashlib
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import check
import shapes
import workloads
from case import Case
from sessions import onnx_runtime

TYPES = {"f16": torch.float16, "f32": torch.float32}
REFERENCE_TYPES = {"f16": torch.float32, "f32": torch.float64}

# Well above what rounding to 16 bits does to these models, and far below a wrong answer.
EXPORT_LIMITS = {"f16": 2e-2, "f32": check.FLOAT32_LIMIT}


def convert(workload: workloads.Workload, dtype: torch.dtype, device: str) -> workloads.Workload:
    module, inputs = workload
    moved = (x.to(device, dtype if x.is_floating_point() else x.dtype) for x in inputs)
    return module.to(device, dtype), tuple(moved)


def round_to_int4(module: nn.Module) -> None:
    """Makes each 32 weights of a dense layer -8 to 7 times a bf16 scale, with one at -8."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            groups = layer.weight.view(-1, 32)
            extremes = groups.gather(1, groups.abs().argmax(1, keepdim=True))
            scales = (extremes / -8).bfloat16().float()
            groups.div_(scales).round_().clamp_(-8, 7).mul_(scales)


def build(case: Case, device: str) -> workloads.Workload:
    # As in pb, float32 is float32.
    torch.backends.cudnn.allow_tf32 = False
    torch.set_grad_enabled(False)
    module, inputs = workloads.build(case.workload)
    if case.has_int4_weights:
        round_to_int4(module)
    return convert((module, inputs), TYPES[case.precision], device)


class Stateless(nn.Module):
    """Takes the buffers that a module updates as inputs, and returns their next values."""

    def __init__(self, module: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.module, self.names = module, names

    def forward(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        split = len(arguments) - len(self.names)
        state = [tensor.clone() for tensor in arguments[split:]]
        buffers = dict(zip(self.names, state, strict=True))
        return torch.func.functional_call(self.module, buffers, arguments[:split]), *state


def write_model(case: Case, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    buffers = workloads.updated_buffers(module)
    state = {f"state{number}": buffer.clone() for number, buffer in enumerate(buffers.values())}
    arguments = {f"input{number}": tensor for number, tensor in enumerate(inputs)} | state
    for name, tensor in arguments.items():
        np.save(case.tensor(name), tensor.numpy())
    program = torch.onnx.export(
        Stateless(module, list(buffers)).eval() if state else module,
        tuple(arguments.values()),
        input_names=list(arguments),
        output_names=["output", *(f"next_{name}" for name in state)],
        # Before 23 attention is spelt out, with its scale rounded to 16 bits. In a workload that is
        # nothing else, that alone is more than the limit of error.
        opset_version=23 if case.workload.startswith("attention") else 20,
        dynamo=True,
        verbose=False,
    )
    program.save(case.model)


def write_references(case: Case, workload: workloads.Workload) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    module, inputs = convert(workload, REFERENCE_TYPES[case.precision], device)
    # Halving keeps tokens and positions in range.
    others = [x.flip(-1) if x.is_floating_point() else x // 2 for x in inputs]
    np.save(case.tensor("decoy"), copy.deepcopy(module)(*others).contiguous().cpu().numpy())
    np.save(case.tensor("reference"), module(*inputs).contiguous().cpu().numpy())


def export(case: Case) -> None:
    """Fills the case's folder, unless it already holds this version of the workload."""
    source = Path(workloads.__file__).read_bytes() + Path(shapes.__file__).read_bytes()
    version = f"{torch.__version__} {hashlib.sha256(source).hexdigest()}\n"
    stamp = case.folder / "version"
    if stamp.exists() and stamp.read_text() == version:
        return
    shutil.rmtree(case.folder, ignore_errors=True)
    case.folder.mkdir(parents=True)
    workload = build(case, "cpu")
    write_model(case, *workload)
    write_references(case, workload)
    stamp.write_text(version)


def score_export(case: Case) -> check.Score:
    session = onnx_runtime(case.model, threads=0)
    (output,) = session.run(["output"], case.load("input") | case.load("state"))
    return check.score(case.folder, output)


def main() -> int:
    parser = argparse.ArgumentParser(description="Exports workloads to ONNX.")
    parser.add_argument("workloads", nargs="+", choices=workloads.WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--precision", choices=TYPES, default="f32")
    parser.add_argument("--models", type=Path, default=Path("build/models"), metavar="DIR")
    parser.add_argument("--no-check", action="store_true", help="do not run ONNX Runtime")
    arguments = parser.parse_args()

    failed = False
    for name in arguments.workloads:
        case = Case(name, arguments.precision, arguments.models)
        export(case)
        verdict = "not checked"
        if not arguments.no_check:
            result = score_export(case)
            complaint = result.complaint(EXPORT_LIMITS[case.precision])
            verdict = complaint or f"ONNX Runtime's error is {result.error:.2e}"
            failed |= complaint is not None
        print(f"{case.model}: {verdict}", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
