"""Models that are deep, wide or very large, and those past the limits."""

import json
import os
import resource

import numpy as np
import onnx
import pytest

import growth

ONLY_WITH_ALL = pytest.mark.skipif(
    not os.getenv("PB_TEST_ALL"), reason="it takes up to 14 GB; scripts/test --all runs it"
)


def with_a_small_stack():
    resource.setrlimit(
        resource.RLIMIT_STACK, (1 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1])
    )


@pytest.mark.parametrize(("form", "nodes"), [("chain", 20000), ("skips", 1800)])
def test_depth_takes_no_stack(pb, form, nodes):
    growth.write_model(form, nodes, "model.onnx")
    pb("compile", "model.onnx", "-o", "m.pbart")  # the C compiler may need its own stack
    assert "match the reference" in pb("check", "model.onnx", preexec_fn=with_a_small_stack).stdout
    assert (
        pb("inspect", "model.onnx", "--dot", preexec_fn=with_a_small_stack).stdout.count("->")
        >= nodes
    )


def nested_functions(depth, calls):
    """Each calls the one before that many times."""
    functions = [
        f'<domain: "own", opset_import: ["": 18, "own": 1]> f{level} (v0) => (v{calls}) {{'
        + " ".join(
            f"v{i + 1} = {f'own.f{level - 1}' if level else 'Neg'}(v{i})" for i in range(calls)
        )
        + "}"
        for level in range(depth)
    ]
    return f"deep (float[2] x) => (float[2] y) {{ y = own.f{depth - 1}(x) }}" + "".join(functions)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (f"wide (float[{','.join('1' * 17)}] x) => (float y) {{ y = Neg(x) }}", "16"),
        (
            "huge (float[4000000000, 4000000000] x) => (float y) { y = Neg(x) }",
            "the limit is 2^48 elements",
        ),
        (nested_functions(80, 1), "nested more than 64 deep"),
        (nested_functions(40, 2), "more than 1048576 nodes"),
    ],
    ids=["rank", "size", "nesting", "nodes"],
)
def test_a_limit_is_named(pb, save_model, text, complaint):
    assert complaint in pb("compile", save_model(text), "-o", "m.pbart", status=1).stderr


@ONLY_WITH_ALL
def test_weights_of_over_4_gb(pb, save_model):
    depth, columns = 33000, 34000
    weights = np.memmap("weights.bin", np.float32, "w+", shape=(depth, columns))
    rows = [0, depth // 2, depth - 1]
    weights[rows] = np.random.default_rng(0).standard_normal((len(rows), columns))
    weights.flush()
    model = onnx.load(
        save_model(f"big (float[1, {depth}] x) => (float[1, {columns}] y) {{ y = MatMul(x, w) }}")
    )
    tensor = model.graph.initializer.add(
        name="w", dims=weights.shape, data_type=onnx.TensorProto.FLOAT
    )
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    with open("model.onnx", "wb") as file:
        file.write(model.SerializeToString())
    np.save("x.npy", np.ones((1, depth), np.float32))
    pb("compile", "model.onnx", "-o", "m.pbart")
    assert json.loads(pb("inspect", "m.pbart", "--json").stdout)["weight_bytes"] > 2**32
    pb("run", "m.pbart", "--input", "x=x.npy", "--output-dir", ".")
    np.testing.assert_allclose(np.load("0.npy")[0], weights[rows].sum(0), atol=1e-5)
    os.remove("m.pbart")


@ONLY_WITH_ALL
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_tensor_of_over_2_to_the_31_elements(pb, save_model, device):
    if device == "cuda" and "cuda:0" not in pb("devices").stdout:
        pytest.skip("it needs a GPU")
    rows, columns = 47001, 46003
    save_model(f"""
        big (uint8[{rows}, {columns}] x) => (uint8[{columns}, {rows}] y, int32[{rows}] sums) {{
            turned = Transpose(x)
            y = Add(turned, turned)
            wide = Cast<to = 6>(x)
            last = Constant<value_ints = [1]>()
            sums = ReduceSum<keepdims = 0>(wide, last)
        }}""")
    x = np.lib.format.open_memmap("x.npy", "w+", np.uint8, (rows, columns))
    chosen = [0, 2**31 // columns, rows - 1]
    x[chosen] = np.random.default_rng(0).integers(0, 256, (len(chosen), columns))
    x.flush()
    pb("compile", "model.onnx", "-o", "m.pbart", "--target", device)
    pb("run", "m.pbart", "--input", "x=x.npy", "--output-dir", ".", "--device", device)
    y = np.load("0.npy", "r")
    np.testing.assert_array_equal(y[:, chosen], 2 * x[chosen].T)
    assert np.count_nonzero(y) == np.count_nonzero(y[:, chosen])
    np.testing.assert_array_equal(np.load("1.npy"), x.sum(1))
    os.remove("0.npy")
