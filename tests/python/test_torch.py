"""pb.jit, pb.export and torch.compile on PyTorch."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch._higher_order_ops.scan import scan
from torch.utils._pytree import tree_leaves

import pb
from agreement import assert_close
from pb.frontends.torch import backend
from pb.frontends.torch.calling import compiled as graphs


def with_dynamo(function, **options):
    torch._dynamo.reset()
    return torch.compile(function, backend=backend.compile, fullgraph=True, options=options)


BOTH_WAYS = pytest.mark.parametrize("compiler", [pb.jit, with_dynamo])


@pytest.fixture
def network():
    torch.manual_seed(0)
    layers = nn.Conv2d(4, 6, 3, 2, 1, groups=2), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(24, 3)).eval()


IMAGES = torch.randn(2, 4, 8, 8)


def matches(compiled, function, *inputs):
    assert_close(tree_leaves(compiled(*inputs)), tree_leaves(function(*inputs)))


@BOTH_WAYS
def test_no_change_to_parameters_is_missed(compiler, network):
    compiled = compiler(lambda x: network(x) + 1)
    changes = [
        lambda: None,
        lambda: network[0].weight.data.mul_(2),
        lambda: setattr(network[0].bias, "data", torch.ones(6)),
        lambda: setattr(network[5], "weight", nn.Parameter(torch.randn(3, 24))),
        lambda: network.__setitem__(5, nn.Linear(24, 2)),
    ]
    for change in changes:
        change()
        with torch.no_grad():
            matches(compiled, lambda x: network(x) + 1, IMAGES)


@BOTH_WAYS
def test_frozen_parameters_are_copied_once(compiler, network):
    other = copy.deepcopy(network)
    other[1].running_mean += 1
    compiled, before = compiler(network, freeze=True), network(IMAGES)
    assert_close([compiled(IMAGES)], [before])
    network[0].weight.data.zero_()
    network[1].running_var.data.mul_(9)
    assert_close([compiled(IMAGES)], [before])
    if compiler is with_dynamo:  # it shares the first one's graph
        matches(
            torch.compile(other, backend=backend.compile, options={"freeze": True}), other, IMAGES
        )


@BOTH_WAYS
def test_inference_mode_and_channels_last(compiler):
    with torch.inference_mode():
        layer = nn.Conv2d(4, 6, 3, groups=2).to(memory_format=torch.channels_last)
        compiled = compiler(layer)
        for x in IMAGES.contiguous(memory_format=torch.channels_last), IMAGES[..., ::2]:
            matches(compiled, layer, x)
            assert compiled(x).stride() == layer(x).stride()


@BOTH_WAYS
def test_training(compiler, network):
    reference = copy.deepcopy(network.train())
    compiled = compiler(network)
    for _ in range(2):
        for model in compiled, reference:
            model(IMAGES).square().sum().backward()
    # A bias before a batch norm has a gradient of 0, which is all rounding.
    gradients = (
        [x.grad for name, x in m.named_parameters() if name != "0.bias"]
        for m in (network, reference)
    )
    assert_close(*gradients, 1e-4)
    assert_close(list(network.buffers()), list(reference.buffers()))


@BOTH_WAYS
def test_dropout_follows_pytorchs_seed_and_keeps_its_mask_for_the_gradient(compiler):
    drop = compiler(nn.Sequential(nn.Dropout(0.25), nn.Dropout(0.2)))
    x = torch.ones(100, 100, requires_grad=True)
    torch.manual_seed(1)
    first, second = drop(x), drop(x)
    torch.manual_seed(1)
    assert torch.equal(drop(x), first)
    assert not torch.equal(second, first)
    assert (first > 0).float().mean() == pytest.approx(0.6, abs=0.02)
    assert_close(torch.autograd.grad(first.sum(), x), [first])


@pytest.mark.parametrize("device", ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def test_attention_with_dropout(device):
    """The values are an identity matrix, so the result shows the weights that were kept."""
    layer = nn.MultiheadAttention(16, 2, dropout=0.5, device=device)

    def attend(x, values):
        heads = (each.transpose(1, 2) for each in (x, x, values))
        weights = nn.functional.scaled_dot_product_attention(*heads, dropout_p=0.25)
        return weights, layer(x[0], x[0], x[0], need_weights=False)[0]

    x = torch.zeros(20, 16, 2, 16, device=device)
    values = torch.eye(16, device=device)[:, None].repeat(20, 1, 2, 1).requires_grad_()
    weights, _ = with_dynamo(attend)(x, values)
    assert weights.stride() == attend(x, values)[0].stride()
    assert weights.unique().tolist() == pytest.approx([0, 1 / 12])
    assert (weights > 0).float().mean().item() == pytest.approx(0.75, abs=0.02)
    expected = weights.sum(2).transpose(1, 2)[..., None].expand_as(values)
    assert_close(torch.autograd.grad(weights.sum(), values), [expected])


def test_a_transformer_layers_gradient():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True, activation="gelu")
    x, wanted = torch.randn(2, 5, 16), [layer.self_attn.in_proj_weight, layer.linear1.bias]
    ours, theirs = (
        torch.autograd.grad((f(x) * x).sum(), wanted) for f in (with_dynamo(layer), layer)
    )
    assert_close(ours, theirs, 1e-4)


def test_structures_constants_and_assignments():
    @pb.jit
    def scale(x, by):
        return x * by

    def step(batch, *, by):
        batch["count"].add_(1)
        return {"y": [scale(batch["x"], by), None], "by": by}

    compiled, batch = pb.jit(step), {"x": IMAGES, "count": torch.zeros(())}
    for by in 2, 3, 2:
        result = compiled(batch, by=by)
        assert (result["by"], result["y"][1]) == (by, None) and result["y"][0].equal(IMAGES * by)
    assert (batch["count"], len(compiled.programs)) == (3, 2)


def test_one_compilation_serves_dynamic_sizes(monkeypatch):
    compiled = []
    monkeypatch.setattr(
        graphs, "Executable", lambda *a, real=graphs.Executable: compiled.append(a) or real(*a)
    )

    def function(x):
        return x.flatten().cumsum(0) / x.shape[0], x.shape[1] * 2

    dynamic = torch.compile(function, backend=backend.compile, dynamic=True)
    for rows in 3, 5, 40, 2000:
        matches(dynamic, function, torch.rand(rows, rows % 7 + 4))
    assert len(compiled) == 2


@pytest.mark.parametrize("compiler", [pb.jit, with_dynamo, pb.jit(freeze=True)])
def test_branches_and_loops(compiler):
    def function(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        _, z = torch.while_loop(
            lambda n, z: n < 3, lambda n, z: (n + 1, z * x), (torch.tensor(0), y)
        )
        return scan(lambda total, row: (total + row, total * 2), torch.zeros(3), z)

    compiled = compiler(function)
    for sign in 1, -1:
        matches(compiled, function, sign * torch.rand(4, 3))


def test_all_unsupported_ops_are_listed_with_their_lines():
    def function(x):
        y, pivots, _ = torch.linalg.ldl_factor_ex(x.diag())
        return torch.linalg.ldl_solve(y, pivots, y)

    first = function.__code__.co_firstlineno
    lines = rf"ldl_factor.*test_torch.py:{first + 1}\n.*ldl_solve.*test_torch.py:{first + 2}"
    for compiler in pb.jit, with_dynamo:
        with pytest.raises(Exception, match=lines):
            compiler(function)(torch.ones(2))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.recurrent = nn.Embedding(9, 5), nn.GRU(5, 4, 2, batch_first=True)
        self.register_buffer("seen", torch.zeros((), dtype=torch.int64))

    def forward(self, ids):
        self.seen += ids.shape[1]
        return {"tags": self.recurrent(self.words(ids))[0], "seen": self.seen + 0}


def test_an_export_takes_any_size_that_has_no_range():
    def centred(x):
        return x - x.sum(1, keepdim=True) / 3

    dynamic = {"x": {0: "rows", 1: "columns"}}
    program = pb.export(centred, torch.ones(3, 4), dynamic=dynamic, dim={"columns": (2, None)})
    for shape in (0, 2), (1, 5), (5000, 2), (2, 70000):
        matches(program, centred, torch.randint(4, shape).float())


def test_an_export_has_names_sizes_and_state_and_needs_no_framework(tmp_path, python):
    model, path = Tagger().eval(), tmp_path / "tagger.pbart"
    dims = {
        "dynamic": {"ids": {0: "batch", 1: "length"}},
        "dim": {"batch": (1, 4), "length": (1, 20)},
    }
    program = pb.export(
        model, torch.ones(1, 3, dtype=torch.int64), path, weights="replaceable", **dims
    )
    assert [tensor.name for tensor in program.outputs] == ["tags", "seen"]
    assert "words.weight" in [weight["name"] for weight in program.describe()["weights"]]
    for shape in (1, 1), (3, 20):
        matches(program, model, torch.randint(9, shape))
    source = f"""
import sys, pb
print(pb.load({str(path)!r})(ids=[[1, 2]])[1], "torch" in sys.modules)
"""
    assert python(source).stdout == "2 False\n"


def test_a_missing_folder_is_noticed_before_tracing(tmp_path):
    with pytest.raises(pb.Error, match="folder is missing"):
        pb.export(lambda x: 1 / 0, IMAGES, tmp_path / "missing/m.pbart")


def test_a_range_that_the_trace_does_not_cover_is_refused():
    def function(x):
        return x + 1 if x.shape[0] < 10 else x

    with pytest.raises(pb.Error, match="only for 'n' from 0 to 9"):
        pb.export(function, torch.ones(3), dynamic={"x": {0: "n"}}, dim={"n": (1, 99)})


def test_a_program_takes_and_gives_tensors():
    program = pb.export(lambda x: x * 2, torch.ones(2, 3, dtype=torch.bfloat16))
    x = torch.randn(3, 2).bfloat16().T
    assert program(x).equal(x * 2)
    assert isinstance(pb.jit(torch.neg, framework="torch")(np.ones(2)), torch.Tensor)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
class TestOnGpu:
    @BOTH_WAYS
    def test_work_is_in_order_with_the_current_stream(self, compiler):
        compiled, x = compiler(lambda x: x + 1), torch.zeros(1 << 20, device="cuda")
        compiled(x)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**8)
            x += 1
            assert (compiled(x) * 2).sum().item() == 4 << 20

    def test_a_call_can_be_captured(self, network):
        compiled, x = pb.jit(network.cuda(), freeze=True), IMAGES.cuda()
        compiled(x)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = compiled(x)
        x.normal_()
        graph.replay()
        assert_close([y], [network(x)], 2e-3)  # PyTorch's convolution is TF32

    def test_a_fault_is_raised_by_the_next_call(self):
        compiled, x = pb.jit(lambda x, i: x[i]), torch.ones(3, device="cuda")
        compiled(x, torch.tensor([7], device="cuda"))
        torch.cuda.synchronize()
        with pytest.raises(pb.Error, match="out of range"):
            compiled(x, torch.tensor([1], device="cuda"))
        assert compiled(x, torch.tensor([1], device="cuda")).item() == 1

    def test_memory_is_given_back(self):
        layer, x = nn.Linear(8192, 8192).cuda(), torch.ones(1, 8192, device="cuda")
        compiled = pb.jit(layer, freeze=True)
        compiled(x)
        free = torch.cuda.mem_get_info()[0]
        del compiled
        assert torch.cuda.mem_get_info()[0] - free >= layer.weight.nbytes

    def test_other_libraries_pass_through_dlpack(self):
        cupy, jax = pytest.importorskip("cupy"), pytest.importorskip("jax")
        program = pb.export(lambda x: x * 2, torch.ones(2, 3), target="cuda")
        for x in cupy.arange(6, dtype="f4").reshape(3, 2).T, jax.numpy.arange(6.0).reshape(2, 3):
            y = program(x)
            assert type(y) is type(x) and y.tolist() == (x * 2).tolist()
