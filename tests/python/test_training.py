"""pb's own gradients and optimizers against PyTorch's, on the CPU and on a GPU if there is one."""

import numpy as np
import pytest
import torch
from torch import nn

import pb
from agreement import assert_close

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
TARGETS = pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=NO_GPU)])


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()

        def convolve(inputs, size, stride):
            layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
            return nn.Sequential(layer, nn.BatchNorm2d(outputs))

        stride = outputs // inputs
        self.path = nn.Sequential(convolve(inputs, 3, stride), nn.ReLU(), convolve(outputs, 3, 1))
        self.skip = convolve(inputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.path(x) + self.skip(x)).relu()


def resnet18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = (
        nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        nn.BatchNorm2d(64),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
    )
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head), torch.randn(
        2, 3, 64, 64
    )


class Block(nn.TransformerEncoderLayer):
    def forward(self, x):
        return super().forward(x)


def transformer():
    layer = Block(64, 4, 128, 0, "gelu", batch_first=True)
    return layer, torch.randn(3, 20, 64)


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


def lstm():
    return Recurrent(12, 24, 2, bidirectional=True), torch.randn(9, 3, 12)


@TARGETS
@pytest.mark.filterwarnings("ignore")  # the exporter's own
@pytest.mark.parametrize("build", [resnet18, transformer, lstm])
def test_gradients_of_imported_models(build, target, tmp_path):
    torch.manual_seed(0)
    module, x = build()
    with torch.no_grad():  # the exporter would merge equal ones
        for parameter in module.parameters():
            parameter += 0.01 * torch.randn_like(parameter)
    mode = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    torch.onnx.export(module, (x,), tmp_path / "m.onnx", dynamo=False, **mode)
    graph = pb.Graph()
    sources = [graph.input("x", "f32", x.shape)]
    (y,) = graph.call_model(tmp_path / "m.onnx", sources, trainable="*")
    sources += [graph.find_variable(name) for name, _ in module.named_parameters()]
    for number, gradient in enumerate(graph.gradients(pb.ops.sin(y), sources)):
        graph.output(str(number), gradient)
    found = pb.compile(graph, target=target)(x.numpy())

    wide = x.double().requires_grad_()
    expected = torch.autograd.grad(module.double()(wide).sin().sum(), [wide, *module.parameters()])
    assert_close(found, [gradient.float() for gradient in expected], 1e-3)


@TARGETS
def test_a_loop_that_tiles_and_concatenates(target):
    def turn(library, h, w, x):
        tiled = library.tile(h[:, :2], (1, 2))
        return library.tanh(library.concatenate([tiled, x], axis=1) @ w)

    class Ops:
        tile, tanh = staticmethod(pb.ops.tile), staticmethod(pb.ops.tanh)
        concatenate = staticmethod(lambda values, axis: pb.ops.concat(*values, axis=axis))

    torch.manual_seed(0)
    tensors = [torch.randn(shape, requires_grad=True) for shape in [(3, 5), (6, 5), (7, 3, 2)]]
    graph = pb.Graph()
    h, w = (graph.input(name, "f32", x.shape) for name, x in zip("hw", tensors, strict=False))
    xs = graph.input("xs", "f32", [length := graph.dim("length", 1, 4, 16), 3, 2])
    (last,) = graph.repeat(length, lambda t, state: [turn(Ops, state, w, xs[t])], [h])
    for number, gradient in enumerate(graph.gradients(last, [h, w, xs])):
        graph.output(str(number), gradient)

    state = tensors[0]
    for x in tensors[2]:
        state = turn(torch, state, tensors[1], x)
    found = pb.compile(graph, target=target)(*(x.detach().numpy() for x in tensors))
    assert_close(found, torch.autograd.grad(state.sum(), tensors), 1e-4)


def regression(**options):
    torch.manual_seed(0)
    layer = nn.Linear(5, 3)
    graph = pb.Graph()
    w, b = (graph.variable(name, x.detach()) for name, x in layer.named_parameters())
    error = graph.input("x", "f32", [8, 5]) @ w.transpose([1, 0]) + b - 1
    graph.output("error", error)
    graph.minimize(error * error, 0.01, **options)
    return layer, graph


@TARGETS
@pytest.mark.parametrize(
    ("peer", "settings", "options"),
    [
        (torch.optim.SGD, {}, {}),
        (torch.optim.SGD, *[{"momentum": 0.9, "weight_decay": 0.1}] * 2),
        (torch.optim.Adam, {}, {"optimizer": "adam", "clip_norm": 2}),
        (
            torch.optim.AdamW,
            {"betas": (0.0, 0.9), "eps": 0.1, "weight_decay": 0.5},
            {"optimizer": "adam", "beta1": 0, "beta2": 0.9, "epsilon": 0.1, "weight_decay": 0.5},
        ),
    ],
)
def test_optimizers(peer, settings, options, target):
    layer, graph = regression(**options)
    program, optimizer = (
        pb.compile(graph, target=target),
        peer(layer.parameters(), 0.01, **settings),
    )
    for x in torch.randn(6, 8, 5):
        optimizer.zero_grad()
        error = layer(x) - 1
        error.square().sum().backward()
        nn.utils.clip_grad_norm_(layer.parameters(), options.get("clip_norm", np.inf))
        optimizer.step()
        assert_close([program(x.numpy())], [error])
    assert_close([program.variables[name] for name in ("weight", "bias")], list(layer.parameters()))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"optimizer": "lion"}, "sgd or adam"),
        ({"beta1": 0.5}, "sgd has no option 'beta1'"),
        ({"momentum": 1}, "less than 1"),
        ({"clip": 1}, "unknown option 'clip'"),
    ],
)
def test_wrong_options_are_explained(options, complaint):
    with pytest.raises(pb.Error, match=complaint):
        regression(**options)


def test_saved_variables_are_safetensors_and_a_wrong_file_changes_nothing(tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy", reason="it needs safetensors")
    program, path = pb.compile(regression(optimizer="adam")[1]), tmp_path / "saved"
    program(np.ones((8, 5), np.float32))
    program.variables.save(path)
    saved = safetensors.load_file(path)
    np.testing.assert_equal(saved, dict(program.variables))
    program.variables.reset()
    fewer = {name: x for name, x in saved.items() if name != "bias"}
    for tensors, complaint in [
        (fewer, "lacks the variable 'bias'"),
        (saved | {"other": np.ones(1)}, "'other', which is no variable"),
        (saved | {"bias": np.ones(3)}, r"'bias' is given as f64\[3\]"),
    ]:
        safetensors.save_file(tensors, path)
        with pytest.raises(pb.Error, match=complaint):
            program.variables.load(path)
        assert program.variables["weight/steps"] == 0
    safetensors.save_file(saved, path)
    program.variables.load(path)
    np.testing.assert_equal(dict(program.variables), saved)


@TARGETS
def test_random_numbers(target):
    jax = pytest.importorskip("jax")
    graph = pb.Graph()
    key, shape = graph.input("key", "i64", []), [300, 333]
    graph.output("bits", pb.ops.random_bits(key, shape, seed=0))
    graph.output("uniform", pb.ops.random_uniform(key, shape, dtype="f16"))
    graph.output("normal", pb.ops.random_normal(key, shape))
    x = graph.input("x", "f32", shape)
    dropped = graph.op("dropout", [x, graph.constant(0.2), None, key])[0]
    graph.output("dropped", dropped)
    graph.output("slope", graph.gradients(dropped + pb.ops.stop_gradient(x), [x])[0])
    program = pb.compile(graph, target=target)
    bits, uniform, normal, dropped, slope = program(np.int64(42), np.ones(shape, np.float32))
    np.testing.assert_array_equal(bits, jax.random.bits(jax.random.key(42), shape))
    assert (uniform.min(), uniform.max()) == (0, 1 - 2**-11)
    moments = [uniform.mean(dtype=float), normal.mean(), normal.std(), (dropped == 0).mean()]
    np.testing.assert_allclose(moments, [0.5, 0, 1, 0.2], atol=0.01)
    assert abs(np.corrcoef(uniform.ravel(), normal.ravel())[0, 1]) < 0.01
    np.testing.assert_array_equal(np.unique(dropped), [0, 1.25])
    np.testing.assert_array_equal(slope, dropped)


def test_a_size_that_broadcasts_in_some_runs_sums_its_gradient():
    graph = pb.Graph()
    a = graph.input("a", "f32", [graph.dim("n", 1, 4, 9)])
    b = graph.input("b", "f32", [graph.dim("m", 1, 2, 2)])
    for name, slope in zip(("da", "db"), graph.gradients(a * b, [a, b]), strict=True):
        graph.output(name, slope)
    program = pb.compile(graph)
    for x, y, expected in [
        ([1], [10, 20], [[30], [1, 1]]),
        ([1, 2, 3], [10], [[10, 10, 10], [6]]),
        ([1, 2], [10, 20], [[10, 20], [1, 2]]),
    ]:
        assert [slope.tolist() for slope in program(np.float32(x), np.float32(y))] == expected
