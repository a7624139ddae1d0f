"""Models from memory, saving that keeps what a program came from, binding that drops nothing."""

import numpy as np
import onnx
import onnx.parser
import pytest
import safetensors.numpy
from jax import numpy as jnp

import pb

MODEL = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
    g (float[2] x, float total) => (float[2] y, float next) <float[2] w = {2, 3}> {
        y = Mul(x, w)
        next = Add(total, total)
    }""")
X = np.float32([1, 10])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("form", [lambda model: model, onnx.ModelProto.SerializeToString])
def test_a_model_in_memory(form):
    y, doubled = pb.compile(form(MODEL), constant={"total": 4})(X)
    assert (y.tolist(), doubled) == ([2, 30], 8)


def test_a_model_in_memory_with_external_data():
    model = onnx.ModelProto.FromString(MODEL.SerializeToString())
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([4, 5]), "w"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    with pytest.raises(pb.Error, match="data_folder"):
        pb.compile(model)
    assert pb.compile(model, data_folder=".")(X, 0.0)[0].tolist() == [4, 50]


@pytest.mark.parametrize(
    "model",
    [b"\x08\x09" + bytes(10**5), "\0" * 10**5, "pb graph 1\n" * 10**4],
    ids=["cut", "zeros", "text"],
)
def test_no_error_holds_the_model(model):
    for call in pb.compile, pb.load:
        with pytest.raises(pb.Error) as caught:
            call(model)
        assert len(str(caught.value)) < 300


def test_saving_keeps_the_sources(tmp_path):
    onnx.save(MODEL, "m.onnx")
    safetensors.numpy.save_file({"w": X}, "tuned")
    options = {"state": {"total": "next"}, "weights": "replaceable"}
    with pytest.raises(pb.Error, match="it is the model"):
        pb.compile("m.onnx", save_weights="m.onnx", **options)
    compiled = pb.compile("m.onnx", save_weights="saved", **options)
    compiled.save("m.pbart")
    loaded = pb.load("m.pbart", map=True, weights="tuned")

    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for program, path in (
        (compiled, "m.onnx"),
        (compiled, "saved"),
        (compiled.bind({"w": X}), "m.onnx"),
        (loaded, "tuned"),
    ):
        for save in program.save, program.variables.save:
            with pytest.raises(pb.Error, match=f"cannot write '{path}'"):
                save(path)
    with pytest.raises(pb.Error, match="the program's artifact"):
        loaded.variables.save("m.pbart")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    loaded.save("m.pbart")
    assert pb.load("m.pbart")(X).tolist() == loaded(X).tolist() == [1, 100]


def test_binding_does_not_pass_over_what_a_variable_starts_as():
    def compiled(start, **options):
        graph = pb.Graph()
        graph.output("y", graph.variable("mean", start) * graph.weight("w", X))
        return pb.compile(graph, weights="replaceable", **options)

    compiled(X + 1, save_weights="new")
    with pytest.raises(pb.Error, match="change 'mean'"):
        compiled(X).bind("new")


def test_binding_does_not_pass_over_a_scalar_that_jax_captured():
    def exported(factor, **options):
        w, scale = jnp.asarray(X * factor), np.float32(factor)
        return pb.export(
            lambda x: (x + w) * scale, jnp.asarray(X), weights="replaceable", **options
        )

    first = exported(2, save_weights="old")
    exported(3, save_weights="new")
    assert first.bind("old")(X).tolist() == [6, 60]
    with pytest.raises(pb.Error, match="change 'constant"):
        first.bind("new")
