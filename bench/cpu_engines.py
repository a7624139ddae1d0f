"""pb and its peers on the CPU, all in float32 and on the same number of threads."""

import functools
import os
import sys
from collections.abc import Callable, Sequence

import numpy as np

import libpb
from case import Case
from engine import Engine, Setup


class Pb(Engine):
    def __init__(
        self, case: Case, setup: Setup, tuned: bool = False, flags: Sequence[str] = ()
    ) -> None:
        self.compile_seconds = libpb.compile_case(case, setup, tuned, ["--target", "cpu", *flags])
        self.context = libpb.open_case(case, setup, tuned)
        self.inputs = list(case.load("input").values())
        self.result = np.empty(self.context.output_shape(), np.float32)
        tensors = [(array.ctypes.data, array.nbytes) for array in [*self.inputs, self.result]]
        self.context.bind(tensors[:-1], tensors[-1], stream=None)

    def run(self) -> None:
        self.context.enqueue()
        self.context.wait()

    def output(self) -> np.ndarray:
        self.result.fill(np.nan)
        self.run()
        return self.result


class OnnxRuntime(Engine):
    def __init__(self, case: Case, setup: Setup) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        self.session = onnxruntime.InferenceSession(case.model, options, ["CPUExecutionProvider"])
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

    def output(self) -> np.ndarray:
        self.run()
        return self.result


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

    def output(self) -> np.ndarray:
        self.run()
        return self.result.numpy()


ENGINES: dict[str, Callable[[Case, Setup], Engine]] = {
    "pb": Pb,
    "tuned": functools.partial(Pb, tuned=True),
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "compile": TorchCompile,
}
