"""Models as ONNX Runtime's own tools quantise them give its answers."""

import json

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import matmul_nbits_quantizer

# Both means are of an odd number of codes. Otherwise many would be ties, which rounding errors
# decide, and ONNX Runtime would differ from itself with and without its optimiser.
NETWORK = """<ir_version: 10, opset_import: ["": 21]>
network (float[2, 8, 12, 12] x) => (float[2, 64] y) {
    first = Conv<pads = [1, 1, 1, 1]>(x, wide, bias)
    bent = LeakyRelu(first)
    second = Conv(bent, point)
    gate = Sigmoid(second)
    gated = Mul(bent, gate)
    joined = Add(gated, first)
    both = Concat<axis = 1>(joined, bent)
    halved = AveragePool<kernel_shape = [3, 3], strides = [2, 2]>(both)
    pooled = GlobalAveragePool(halved)
    flat = Flatten(pooled)
    hidden = Gemm<transB = 1>(flat, dense, shift)
    scores = MatMul(hidden, head)
    y = Softmax(scores)
}"""
WEIGHTS = {
    "wide": (32, 8, 3, 3),
    "bias": (32,),
    "point": (32, 32, 1, 1),
    "dense": (96, 64),
    "shift": (96,),
    "head": (96, 64),
}
X = np.random.default_rng(1).standard_normal((2, 8, 12, 12), np.float32)


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = iter([{"x": X}])

    def get_next(self):
        return next(self.samples, None)


def static(form, **settings):
    """With weights of 7 bits, since ONNX Runtime's sums saturate on AVX2."""
    settings |= {"per_channel": True, "reduce_range": True}
    return lambda source, path: quantization.quantize_static(
        source, path, Samples(), quantization.QuantFormat[form], **settings
    )


def in_blocks(form):
    def quantize(source, path):
        quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(
            onnx.load(source), block_size=32, quant_format=quantization.QuantFormat[form]
        )
        quantizer.process()
        onnx.save(quantizer.model.model, path)

    return quantize


UNSIGNED = {"activation_type": quantization.QuantType.QUInt8}
FORMS = {
    "QuantizeLinear": static("QDQ"),
    "QLinearAdd": static("QOperator", **UNSIGNED),
    "ConvInteger": lambda source, path: quantization.quantize_dynamic(
        source, path, weight_type=quantization.QuantType.QUInt8
    ),
    "MatMulNBits": in_blocks("QOperator"),
    "DequantizeLinear": in_blocks("QDQ"),
}


@pytest.mark.parametrize("op", FORMS)
def test_it_agrees_with_onnx_runtime(pb, op, tmp_path):
    model, random = onnx.parser.parse_model(NETWORK), np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        weight = random.standard_normal(shape, np.float32) / 7
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    source, path = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
    onnx.save(model, source)
    FORMS[op](source, path)
    assert op in {node.op_type for node in onnx.load(path).graph.node}

    # Its optimised kernels round the activations that meet int4 weights.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (exact,) = onnxruntime.InferenceSession(source).run(None, {"x": X})
    (theirs,) = onnxruntime.InferenceSession(path, options).run(None, {"x": X})
    np.save(tmp_path / "x.npy", X)
    pb("compile", path, "-o", "m.pbart", cwd=tmp_path)
    pb("run", "m.pbart", "--input", "x=x.npy", "--output-dir", ".", cwd=tmp_path)
    ours = np.load(tmp_path / "0.npy")
    assert np.linalg.norm(ours - theirs) < 0.5 * np.linalg.norm(exact - theirs)


def test_a_tied_embedding_is_stored_once_and_activations_are_rounded(pb, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        tied (int64[5] ids) => (float[5, 512] y) <int64[2] flat = {512, 64}> {
            table = Reshape(codes, flat)
            rows = com.microsoft.GatherBlockQuantized<block_size = 32>(table, ids, scales)
            bent = Tanh(rows)
            y = com.microsoft.MatMulNBits<K = 128, N = 512, block_size = 32, accuracy_level = 4>(
                bent, codes, scales)
        }""")
    random, ids = np.random.default_rng(0), np.array([0, 511, 17, 17, 300])
    codes = random.integers(0, 256, (512, 4, 16), np.uint8)
    scales = random.uniform(0.1, 0.2, (512, 4)).astype(np.float32)
    for name, weight in ("codes", codes), ("scales", scales):
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, tmp_path / "tied.onnx")
    np.save(tmp_path / "ids.npy", ids)
    pb("compile", "tied.onnx", "-o", "m.pbart", cwd=tmp_path)
    pb("run", "m.pbart", "--input", "ids=ids.npy", "--output-dir", ".", cwd=tmp_path)
    pb("check", "tied.onnx", "--input", "ids=ids.npy", cwd=tmp_path)

    steps = np.stack([codes & 15, codes >> 4], -1).reshape(512, 4, 32) - 8.0
    weights = (steps * scales[..., None]).reshape(512, 128)
    exact = np.tanh(weights[ids]) @ weights.T
    error = np.linalg.norm(np.load(tmp_path / "0.npy") - exact) / np.linalg.norm(exact)
    assert 1e-4 < error < 1e-2
    described = json.loads(pb("inspect", "m.pbart", "--json", cwd=tmp_path).stdout)
    assert described["weight_bytes"] == codes.nbytes + scales.nbytes
