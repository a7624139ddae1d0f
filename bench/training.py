"""One step of training MiniLM's shape at batch 32, beside PyTorch.

    python bench/training.py [--device cuda] [--profile]

A step is the forward and backward passes, clipping, and Adam. On the CPU all is float32. On a GPU
the weights are float32 and the products bf16, and PyTorch's whole step is replayed as a CUDA graph.
Each engine's first losses must be those of PyTorch in float32.
"""

import argparse
import copy
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

import timing
import workloads
from flags import parse_with_shared_flags
from report import Table

BATCH, WIDTH, LAYERS = 32, 384, 6
RATE, CLIP_NORM = 1e-3, 1.0
CHECKED_STEPS = 4
LIMITS = {"cpu": 1e-4, "cuda": 5e-3}  # of a loss's relative error

Step = Callable[[], Tensor]


def pb_step(module: nn.Module, ids: Tensor, wanted: Tensor, arguments: argparse.Namespace) -> Step:
    import pb

    graph = pb.Graph()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "model.onnx")
        torch.onnx.export(module, (ids.cpu(),), path, dynamo=False, do_constant_folding=False)
        (found,) = graph.call_model(path, [graph.input("ids", "i64", ids.shape)], trainable="*")
        error = found - graph.input("wanted", "f32", wanted.shape)
        loss = pb.ops.reduce_mean(error * error, keepdims=0)
        graph.output("loss", loss)
        graph.minimize(loss, RATE, optimizer="adam", clip_norm=CLIP_NORM)
        precision = "bf16" if ids.is_cuda else "f32"
        program = pb.compile(graph, target=arguments.device, precision=precision)
    if arguments.profile:
        for launch in program.context(threads=arguments.threads).profile(0, ids, wanted):
            print(f"{launch['milliseconds']:9.4f} ms  {launch['layers']}")
    context = program.context(threads=arguments.threads)
    return lambda: context(ids, wanted)


def torch_step(module: nn.Module, ids: Tensor, wanted: Tensor, is_compiled: bool = False) -> Step:
    model = copy.deepcopy(module).to(ids.device)
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True, capturable=ids.is_cuda)

    def loss_of(ids: Tensor, wanted: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=is_compiled, cache_enabled=False):
            return (model(ids) - wanted).square().mean()

    forward = torch.compile(loss_of) if is_compiled else loss_of

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = forward(ids, wanted)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), CLIP_NORM, foreach=True)
        optimizer.step()
        return loss.detach()

    return step


def replayed(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        loss = step()

    def replay() -> Tensor:
        graph.replay()
        return loss

    return replay


def main() -> int:
    parser = argparse.ArgumentParser(description="Times a step of training.")
    parser.add_argument("--profile", action="store_true", help="list pb's launches")
    arguments = parse_with_shared_flags(parser, rounds=5)
    is_gpu = arguments.device == "cuda"
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    if is_gpu:
        torch.cuda.set_stream(torch.cuda.Stream())
    module, (ids,) = workloads.encoder(BATCH, WIDTH, LAYERS)
    with torch.no_grad():  # the exporter would merge equal ones
        for parameter in module.parameters():
            parameter += 1e-3 * torch.randn_like(parameter)
    ids, wanted = ids.to(arguments.device), torch.randn(*ids.shape, WIDTH).to(arguments.device)

    steps = {
        "eager": torch_step(module, ids, wanted),
        "pb": pb_step(module, ids, wanted, arguments),
    }
    if is_gpu:
        steps["torch.compile"] = torch_step(module, ids, wanted, is_compiled=True)
    losses = {name: [float(step()) for _ in range(CHECKED_STEPS)] for name, step in steps.items()}
    errors = {
        name: max(abs(a / b - 1) for a, b in zip(own, losses["eager"], strict=True))
        for name, own in losses.items()
    }
    peer = "torch.compile" if is_gpu else "eager"
    steps = {"pb": steps["pb"], peer: replayed(steps[peer]) if is_gpu else steps[peer]}
    times = timing.host_medians(steps, arguments.rounds, torch.cuda.synchronize if is_gpu else None)
    print("losses:", *(f"{loss:.4f}" for loss in losses["eager"]))
    is_right = errors["pb"] <= LIMITS[arguments.device]
    ratio = f"{times[peer] / times['pb']:.2f}" if is_right else "wrong"
    table = Table(["peer", "its ms", "its error", "pb, ms", "pb's error", "ratio"], arguments)
    cells = [text for key in (peer, "pb") for text in (f"{times[key]:.2f}", f"{errors[key]:.1e}")]
    table.add([peer, *cells, ratio], {"milliseconds": times, "errors": errors})
    return not is_right


if __name__ == "__main__":
    sys.exit(main())
