"""pb and its peers on the CPU, all in float32 and on the same number of threads."""

import functools
import sys
from collections.abc import Callable, Sequence

import numpy as np

from case import Case
from engine import Engine, Setup
from sessions import BoundRun, onnx_runtime, open_case


class Pb(Engine):
    def __init__(
        self, case: Case, setup: Setup, name: str = "pb", flags: Sequence[str] = ()
    ) -> None:
        context, self.compile_seconds = open_case(case, setup, name, ["--target", "cpu", *flags])
        self.bound = BoundRun(context, list(case.load("input").values()))
        (self.result,) = self.bound.outputs

    def run(self) -> None:
        self.bound.run()

    def output(self) -> np.ndarray:
        self.result.fill(np.nan)
        return super().output()


class OnnxRuntime(Engine):
    def __init__(self, case: Case, setup: Setup) -> None:
        self.session = onnx_runtime(case.model, setup.threads)
        # Binding keeps conversions and allocations out of the runs.
        self.binding = self.session.io_binding()
        self.inputs = case.load("input") | case.load("state")
        for name, array in self.inputs.items():
            self.binding.bind_cpu_input(name, array)
        self.result = np.empty(self.session.get_outputs()[0].shape, np.float32)
        self.binding.bind_output(
            "output", "cpu", 0, np.float32, self.result.shape, self.result.ctypes.data
        )

    def run(self) -> None:
        self.session.run_with_iobinding(self.binding)


class OpenVino(Engine):
    def __init__(self, case: Case, setup: Setup) -> None:
        # OpenVINO reports each import to its makers, unless this package is missing.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # it would take bfloat16 where the CPU has it
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": setup.threads,
        }
        core = openvino.Core()
        model = core.compile_model(case.model, "CPU", settings)
        if model.get_property("INFERENCE_NUM_THREADS") < setup.threads:  # it counted whole cores
            settings["ENABLE_HYPER_THREADING"] = True
            model = core.compile_model(case.model, "CPU", settings)
        self.request = model.create_infer_request()
        for name, array in (case.load("input") | case.load("state")).items():
            self.request.set_tensor(name, openvino.Tensor(array))

    def run(self) -> None:
        self.request.infer(share_outputs=True)

    def output(self) -> np.ndarray:
        self.run()
        return self.request.get_output_tensor(0).data


class TorchCompile(Engine):
    def __init__(self, case: Case, setup: Setup) -> None:
        import torch
        import torch._inductor.config

        import export

        torch.set_num_threads(setup.threads)
        torch._inductor.config.freezing = True
        module, self.inputs = export.build(case, "cpu")
        self.compiled = torch.compile(module, fullgraph=True)
        self.compile_seconds = self.time(1)

    def run(self) -> None:
        self.result = self.compiled(*self.inputs)


ENGINES: dict[str, Callable[[Case, Setup], Engine]] = {
    "pb": Pb,
    "tuned": functools.partial(Pb, name="tuned", flags=["--tune"]),
    "baseline": functools.partial(Pb, name="baseline"),
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "compile": TorchCompile,
}
