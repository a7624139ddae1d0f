"""The files of the published models: downloaded, or made once by the tools that publishers use.

Those tools need other versions of transformers than the tests do, so each set of them is installed
in a folder of its own, which a subprocess puts ahead of this environment's packages.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import folders
from engines import MODELS

ZOO = MODELS / "zoo"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

TOOLS = {
    "optimum": [
        "optimum==2.1.0",
        "optimum-onnx==0.1.0",
        "transformers==4.57.*",
        "tokenizers==0.22.*",
        "huggingface_hub==0.36.*",
        "diffusers==0.35.*",  # it imports whichever is installed
    ],
    "genai": ["onnxruntime-genai"],
    "trees": ["skl2onnx", "onnxmltools", "lightgbm", "scikit-learn==1.7.*"],
    "silero": ["silero-vad"],
    "rapidocr": ["rapidocr"],
}


def made(name: str, make: Callable[[Path], object]) -> Path:
    """The folder that `make` fills, the first time that it is asked for."""
    if not (ZOO / name).exists():
        with folders.finished_as(ZOO / name) as folder:
            make(folder)
    return ZOO / name


def python(*arguments: object, path: Sequence[Path] = ()) -> None:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path)), "USE_TF": "0"}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{command} failed: {result.stderr[-2000:]}")


def installed(tools: str) -> Path:
    def install(folder: Path) -> None:
        flags = ["--no-deps", "--no-compile", "--target", folder]
        python("-m", "pip", "install", *flags, *TOOLS[tools])

    return made(f"tools/{tools}", install)


def downloaded(repository: str, file: str) -> Path:
    def download(folder: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copy(hf_hub_download(repository, file), folder)

    return made(f"hub/{repository}/{file}", download) / Path(file).name


def from_optimum(repository: str, task: str) -> Path:
    """A folder with the model's graphs and its tokenizer."""

    def export(folder: Path) -> None:
        arguments = ["--model", repository, "--task", task, folder]
        python("-m", "optimum.exporters.onnx", *arguments, path=[installed("optimum")])

    return made(f"optimum/{repository}", export)


def from_genai_builder(repository: str) -> Path:
    def build(folder: Path) -> None:
        from huggingface_hub import snapshot_download

        source = snapshot_download(repository, allow_patterns=["*.json", "model.safetensors"])
        builder = installed("genai") / "onnxruntime_genai/models/builder.py"
        arguments = ["-i", source, "-o", folder, "-c", folder / "cache", "-p", "int4", "-e", "cpu"]
        python(builder, *arguments, path=[installed("genai")])

    return made(f"genai/{repository}", build)


def in_four_bits(model: Path) -> Path:
    """As Transformers.js makes its files "q4"."""

    def quantize(folder: Path) -> None:
        import onnx
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=True)
        quantizer.process()
        onnx.save(quantizer.model.model, folder / model.name)

    return made("q4", quantize) / model.name


def without_phases(model: Path) -> Path:
    """Kokoro, with zeros for the phases of its source's spectrum."""

    def edit(folder: Path) -> None:
        import onnx

        loaded, generator = onnx.load(model), "/decoder/decoder/generator"
        (phases,) = (x for x in loaded.graph.node if x.output == [f"{generator}/Where_1_output_0"])
        phases.op_type = "Sub"
        phases.input[:] = [f"{generator}/Sqrt_output_0"] * 2
        onnx.save(loaded, folder / model.name)

    return made(f"{model.stem}-without-phases", edit) / model.name


def fused_bert(model: Path) -> Path:
    def optimize(folder: Path) -> None:
        arguments = ["--input", model, "--output", folder / model.name, "--model_type", "bert"]
        python("-m", "onnxruntime.transformers.optimizer", *arguments)

    return made("fused", optimize) / model.name


TRAINING = """
import sys
from lightgbm import LGBMClassifier
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

x, y = load_digits(return_X_y=True)
x, y = x[::2].astype("f4"), y[::2]
forest = to_onnx(RandomForestClassifier(random_state=0).fit(x, y), x[:1])
boosted = LGBMClassifier(random_state=0, n_jobs=1).fit(x, y)
boosted = convert_lightgbm(boosted, initial_types=[("X", FloatTensorType([None, 64]))])
for name, model in ("forest", forest), ("lightgbm", boosted):
    with open(f"{sys.argv[1]}/{name}.onnx", "wb") as file:
        file.write(model.SerializeToString())
"""


def trees(name: str) -> Path:
    """Trained on the even rows of scikit-learn's digits, with every library's defaults."""
    folder = made("trees", lambda folder: python("-c", TRAINING, folder, path=[installed("trees")]))
    return folder / f"{name}.onnx"
