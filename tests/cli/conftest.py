from importlib.metadata import distribution

import numpy as np
import onnx
import onnx.parser
import pytest

HEADER = '<ir_version: 9, opset_import: ["": 18]>'

# y = relu(x @ w + b), with a symbolic batch, and a second output of another type.
DENSE = """
dense (float[batch, 3] x, float[2] b) => (float[batch, 2] y, int64[batch] best)
<float[3, 2] w = {1, -2, 3, -4, 5, 6}> {
    product = MatMul(x, w)
    shifted = Add(product, b)
    y = Relu(shifted)
    best = ArgMax<axis = 1, keepdims = 0>(y)
}"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def save_model():
    """Saves a graph that is written in ONNX's own syntax."""

    def save_model(text, path="model.onnx"):
        onnx.save(onnx.parser.parse_model(HEADER + text), path)
        return path

    return save_model


@pytest.fixture(scope="session")
def nvrtc_12():
    """The environment of a process that compiles with NVIDIA's wheel."""
    wheel = distribution("nvidia-cuda-nvrtc-cu12")
    return {"PB_NVRTC_LIBRARY": str(wheel.locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12"))}


@pytest.fixture(scope="session")
def model(save_model, tmp_path_factory):
    return save_model(DENSE, tmp_path_factory.mktemp("dense") / "dense.onnx")


@pytest.fixture(scope="session")
def artifact(pb, model):
    path = model.with_suffix(".pbart")
    pb("compile", model, "-o", path, "--dim", "batch=1:4:16")
    return path


@pytest.fixture
def inputs():
    """Writes x.npy and b.npy, and gives the flags that name them."""
    np.save("x.npy", np.linspace(-2, 2, 15, dtype=np.float32).reshape(5, 3))
    np.save("b.npy", np.array([0.5, -1], np.float32))
    return ["--input", "x=x.npy", "--input", "b=b.npy"]


@pytest.fixture
def expected(inputs):
    return np.maximum(np.load("x.npy") @ [[1, -2], [3, -4], [5, 6]] + np.load("b.npy"), 0)
