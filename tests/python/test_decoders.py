"""What decoders need: caches that pb keeps, branches that share weights, and quantised tables."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest

import pb

RANDOM = np.random.default_rng(0)
STATE = {"past.*": "present.*"}
CACHE_BYTES = 128 * 16 * 4  # the least of any here, at the typical length

ATTEND = """
    turned = Transpose<perm = [0, 2, 1]>(keys)
    scores = MatMul(q, turned)
    weights = Softmax(scores)
    heard = MatMul(weights, keys)
"""

# As optimum merges them: with a cache, the encoder's keys come out as an empty batch, or as is.
MERGED = f"""
<ir_version: 10, opset_import: ["": 20]>
merged (float[1, tokens, 32] x, float[1, sequence, 32] encoded, bool[1] has_cache,
        float[1, past_length, 32] "past.own", float[1, encoded_sequence, 32] "past.encoder")
    => (float[1, tokens, 32] y, float[1, total, 32] "present.own",
        float[1, encoded_sequence, 32] "present.encoder") {{
    y, "present.own", joined = If(has_cache) <
        then_branch = step () => (float[] sum, float[] keys, float[] others) {{
            q = MatMul(x, w)
            keys = Concat<axis = 1>("past.own", q)
            {ATTEND}
            mean = ReduceMean("past.encoder", axis)
            sum = Add(heard, mean)
            others = UNCHANGED
        }},
        else_branch = prompt () => (float[] sum, float[] keys, float[] others) {{
            q = MatMul(x, w)
            keys = Identity(q)
            {ATTEND}
            others = Neg(encoded)
            mean = ReduceMean(others, axis)
            sum = Add(heard, mean)
        }}
    >
    "present.encoder" = Identity(joined)
}}"""
EMPTY = "Constant<value = float[0, 1, 32] {}>()"


def model_of(text: str, **weights: np.ndarray) -> onnx.ModelProto:
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return model


def draw(*shape: int) -> np.ndarray:
    return RANDOM.normal(0, 0.2, shape).astype(np.float32)


def peer_of(model: onnx.ModelProto) -> Any:
    return onnxruntime.InferenceSession(model.SerializeToString())


def largest_temporary(dump: Path) -> int:
    """In bytes, at the typical sizes."""
    (plan,) = dump.glob("*/memory-0.txt")
    lines = [line.split() for line in plan.read_text().splitlines()]
    return max([int(line[1]) for line in lines if line and line[0].startswith("temporary")] or [0])


@pytest.mark.parametrize("unchanged", [EMPTY, 'Identity("past.encoder")'])
def test_a_merged_decoder_keeps_its_caches(unchanged: str, tmp_path: Path) -> None:
    model = model_of(MERGED.replace("UNCHANGED", unchanged), w=draw(32, 32), axis=np.array([1]))
    sizes = {"tokens": (1, 2, 200), "sequence": (1, 4, 200)}
    program, peer = pb.compile(model, state=STATE, dim=sizes, dump=tmp_path), peer_of(model)
    assert [port.name for port in program.inputs] == ["x", "encoded", "has_cache"]
    caches = {"past.own": draw(1, 0, 32), "past.encoder": draw(1, 0, 32)}
    # The caches outgrow their first room, and then a new prompt replaces them.
    for tokens, has_cache in (3, 0), (1, 1), (140, 1), (1, 1), (2, 0), (1, 1):
        inputs = {"x": draw(1, tokens, 32), "encoded": draw(1, 150 // tokens, 32)}
        inputs["has_cache"] = np.array([has_cache], bool)
        y, caches["past.own"], encoder = peer.run(None, inputs | caches)
        caches["past.encoder"] = encoder if encoder.size else caches["past.encoder"]
        np.testing.assert_allclose(program(**inputs), y, atol=1e-5)
    assert largest_temporary(tmp_path) < CACHE_BYTES


def test_a_fixed_state_may_stay_as_it_is_in_one_branch() -> None:
    model = model_of(MERGED.replace("UNCHANGED", EMPTY), w=draw(32, 32), axis=np.array([1]))
    program = pb.compile(
        model, state=STATE, dim={"tokens": 1, "sequence": 5, "encoded_sequence": 5}
    )
    first = draw(1, 5, 32)
    program(draw(1, 1, 32), first, [False])
    program(draw(1, 1, 32), draw(1, 5, 32), [True])
    np.testing.assert_array_equal(program.variables["past.encoder"], -first)


def test_grouped_attention_writes_into_its_cache(tmp_path: Path) -> None:
    model = model_of("""
    <ir_version: 10, opset_import: ["": 20, "com.microsoft": 1]>
    step (float[1, n, 32] q, float[1, n, 16] k, int32[1] last, float[total] mask,
          float[1, 1, past, 16] "past.k", float[1, 1, past, 16] "past.v")
        => (float[1, n, 32] y, float[1, 1, total, 16] "present.k",
            float[1, 1, total, 16] "present.v") {
        size = Size(mask)
        length = Cast<to = 6>(size)
        y, "present.k", "present.v" = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1>(q, k, k, "past.k", "past.v", last, length)
    }""")
    sizes = {"n": (1, 1, 200), "total": (1, 8, 200)}
    program, peer = pb.compile(model, state=STATE, dim=sizes, dump=tmp_path), peer_of(model)
    caches = {"past.k": draw(1, 1, 0, 16), "past.v": draw(1, 1, 0, 16)}
    for n, total in (128, 128), (1, 129), (1, 130):
        inputs = {"q": draw(1, n, 32), "k": draw(1, n, 16), "mask": draw(total)}
        inputs["last"] = np.array([total - 1], np.int32)
        y, caches["past.k"], caches["past.v"] = peer.run(None, inputs | caches)
        np.testing.assert_allclose(program(**inputs), y, atol=1e-5)
    assert largest_temporary(tmp_path) < CACHE_BYTES


def test_branches_share_their_weights(tmp_path: Path) -> None:
    projections = """
        q = MatMul(x, a)
        k = MatMul(x, b)
        turned = Transpose(c)
        v = MatMul(x, turned)
    """
    text = f"""
    <ir_version: 10, opset_import: ["": 20]>
    both (float[2, 384] x, bool[1] flag) => (float[2, 1152] y) {{
        y = If(flag) <
            then_branch = one () => (float[] z) {{ {projections} z = Concat<axis = 1>(q, k, v) }},
            else_branch = two () => (float[] z) {{ {projections} z = Concat<axis = 1>(v, k, q) }}
        >
    }}"""
    weights = {name: draw(384, 384) for name in "abc"}
    model, x = model_of(text, **weights), draw(2, 384)
    program = pb.compile(model)
    for flag in np.array([[True], [False]]):
        (expected,) = peer_of(model).run(None, {"x": x, "flag": flag})
        np.testing.assert_allclose(program(x, flag), expected, atol=1e-5)
    program.save(tmp_path / "model.pbart")
    assert (tmp_path / "model.pbart").stat().st_size < 1.1 * 3 * weights["a"].nbytes


@pytest.mark.parametrize("kind", [onnx.TensorProto.INT8, onnx.TensorProto.UINT4])
def test_a_quantised_table_is_never_expanded(kind: int, tmp_path: Path) -> None:
    text = """
    <ir_version: 10, opset_import: ["": 21]>
    tied (int64[3] ids, bool[1] flag) => (float[3, 2048] y) {
        table = DequantizeLinear<axis = 1, block_size = 32>(codes, scales)
        rows = If(flag) <
            then_branch = one () => (float[] found) { found = Gather(table, ids) },
            else_branch = two () => (float[] less) { found = Gather(table, ids) less = Neg(found) }
        >
        turned = Transpose(table)
        y = MatMul(rows, turned)
    }"""
    codes = RANDOM.integers(0, 16, (2048, 128))
    scales, ids = draw(2048, 4), np.array([5, -1, 0])
    model = model_of(
        text, codes=codes.astype(onnx.helper.tensor_dtype_to_np_dtype(kind)), scales=scales
    )
    program = pb.compile(model, dump=tmp_path)
    table = codes * scales.repeat(32, 1)
    np.testing.assert_allclose(program(ids, [True]), table[ids] @ table.T, atol=1e-3)
    with pytest.raises(pb.Error, match="out of range"):
        program([0, 0, 2048], [False])
    program.save(tmp_path / "model.pbart")
    assert largest_temporary(tmp_path) < codes.size
    assert (tmp_path / "model.pbart").stat().st_size < 3 * codes.size
