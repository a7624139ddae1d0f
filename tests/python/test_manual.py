"""Runs each fragment of Python in the manual, with the names that it takes for granted."""

import re

import numpy as np
import onnx
import pytest
import torch

import pb
from pb.frontends.torch import backend

X = np.ones((2, 784), np.float32)


class Masked(torch.nn.Module):
    def forward(self, ids, mask):
        return (ids * mask).sum(1)


@pytest.fixture
def run(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        head (float[batch, 784] image) => (float[batch, 10] y) { y = MatMul(image, w) }""")
    model.graph.node[0].input[1] = "head.w"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((784, 10), "f4"), "head.w"))
    onnx.save(model, "model.onnx")

    def run(page, opening, **names):
        text = (root / f"docs/{page}.md").read_text()
        source = re.search(rf"```python\n({re.escape(opening)}.*?)```", text, re.S)[1]
        names |= {"np": np, "pb": pb, "torch": torch}
        exec(source, names)
        return names

    return run


def test_just_in_time(run, monkeypatch):
    """The entry point that names the back end exists only once pb is installed."""
    monkeypatch.setitem(torch._dynamo.backends.registry._COMPILER_FNS, "pb", backend.compile)
    monkeypatch.setitem(torch._dynamo.backends.registry._BACKENDS, "pb", None)
    names = run("frameworks", "import torch")
    torch.testing.assert_close(names["scores"], names["model"](torch.ones(2, 784)))
    assert torch.equal(names["y"], torch.full((2, 10), 785.0))


def test_exporting(run):
    ids, mask = torch.ones(2, 5), torch.ones(2, 5)
    run("frameworks", "pb.export", model=Masked(), ids=ids, mask=mask)
    assert pb.load("model.pbart")(np.ones((1, 9), "f4"), np.ones((1, 9), "f4")) == [9]


def test_programs(run):
    names = run("python", "import numpy")
    assert (names["y"] == 784).all() and (names["program"](image=X) == 784).all()
    with pytest.raises(pb.Error, match="decode"):
        names["program"]["decode"](X)


def test_building_a_graph(run):
    graph = run("python", "graph =", w=np.ones((784, 10), "f4"))["graph"]
    np.testing.assert_allclose(pb.compile(graph)(X), 0.1, rtol=1e-6)


def test_vectorizing(run):
    shade = run("python", "@pb.vectorize", CURVE=np.float32([0.25, 4]))["shade"]
    assert shade(np.uint8([0, 1]), np.float32(1)).tolist() == [0.5, 1]


def test_defining_an_op(run, capsys):
    run("custom-ops", "graph =")
    assert capsys.readouterr().out == "[[2. 3.]\n [4. 5.]]\n"


def test_passing_a_limit(run):
    with pytest.raises(pb.Error, match="16") as raised:
        run("limits", "pb.Graph")
    assert raised.value.code == pb.Code.LIMIT


def test_reading_a_manifest(run, capsys):
    pb.compile("model.onnx", target="cpu:x86-64-v2").save("model.pbart")
    names = run("format", "import json")
    assert (names["magic"], names["version"]) == (b"\x89PBART\r\n", 1)
    assert capsys.readouterr().out == "['cpu:x86-64-v2']\n"


def test_quantizing(run):
    model, x = torch.nn.Linear(784, 64), torch.from_numpy(X)
    run("precision", "pb.export", model=model, x=x)
    np.testing.assert_allclose(pb.load("m.pbart")(X), model(x).detach(), atol=0.05)


def test_training(run):
    graph = pb.Graph()
    images, labels = graph.input("images", "f32", X.shape), graph.input("labels", "i64", [2])
    names = run("training", "(scores,)", graph=graph, images=images, labels=labels)
    graph.output("scores", names["scores"])
    step = pb.compile(graph)
    first, second = (step(X, np.int64([3, 3])).copy() for _ in range(2))
    assert second[0, 3] > first[0, 3] > second[0, 4]
