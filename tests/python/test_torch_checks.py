"""A run fails where PyTorch raises an error about data, or where a trace's guards do not hold."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import pb
from pb.frontends.torch import backend
from pb.frontends.torch.rules.call import ATEN

TABLE = torch.arange(12.0).view(4, 3)


def asserting(i):
    torch._assert_async(i[0] >= 0)
    return i + 1


def checking(i):
    torch._check(i[0].item() >= 0)
    return i + 1


def in_a_branch(i):
    return torch.cond(i[1] > 0, asserting, torch.neg, (i,))


# Each takes [1, 2], and rejects the other indices.
REJECTING = {
    "one_hot": (lambda i: F.one_hot(i, 5), [7, 2]),
    "negative class": (lambda i: F.one_hot(i, 5), [-1, 2]),
    "embedding": (lambda i: F.embedding(i, TABLE), [-1, 2]),
    "index_select": (lambda i: TABLE.index_select(0, i), [-1, 2]),
    "gather": (lambda i: TABLE[0].gather(0, i), [-1, 2]),
    "scatter": (lambda i: TABLE[0].scatter(0, i, 5.0), [-1, 2]),
    "index_add": (lambda i: TABLE.index_add(0, i, TABLE[:2]), [-1, 2]),
    "label": (lambda i: F.cross_entropy(TABLE[:2], i), [-1, 2]),
    "probability": (lambda i: F.binary_cross_entropy(i / 4, TABLE[0, :2]), [7, 2]),
    "maximum of nothing": (lambda i: i[i > 0].max(), [0, 0]),
    "division": (lambda i: 7 // i, [0, 2]),
    "_assert_async": (asserting, [-1, 2]),
    "_check": (checking, [-1, 2]),
    "in a branch": (in_a_branch, [-1, 2]),
}


def with_dynamo(function, example):
    torch._dynamo.reset()
    return torch.compile(function, backend=backend.compile, fullgraph=True)


@pytest.mark.parametrize("compiler", [with_dynamo, pb.export])
@pytest.mark.parametrize("name", REJECTING)
def test_what_pytorch_rejects(compiler, name):
    (function, wrong), right = REJECTING[name], torch.tensor([1, 2])
    with pytest.raises((RuntimeError, IndexError)):
        function(torch.tensor(wrong))
    fast = compiler(function, right)
    with pytest.raises(pb.Error):
        fast(torch.tensor(wrong))
    assert_close(fast(right), function(right))


def test_an_argument_that_no_rule_honours_is_refused(monkeypatch):
    monkeypatch.setitem(ATEN, "triu", lambda call, x, /: pb.ops.trilu(x))
    with pytest.raises(pb.Error, match="diagonal=3"):
        pb.jit(lambda x: x.triu(3))(TABLE)


def exported(function, size):
    return pb.export(function, torch.ones(size), dynamic={"x": {0: "n"}}, dim={"n": (1, 64)})


@pytest.mark.parametrize(
    "function, example, right, wrong",
    [
        (lambda x: F.pad(x, (0, -x.shape[0] % 4)).mean() if x.shape[0] % 4 else x.mean(), 8, 12, 6),
        (lambda x: x + 1 if x.shape[0] % 4 else x - 1, 6, 7, 8),
        (lambda x: x * 2 if x.shape[0] == 1 else x + 2, 1, 5, 1),
        (lambda x: x * 2 if x.shape[0] > 1 else x + 2, 3, 5, 1),
        (lambda x: x[:, None].squeeze() + 1, 3, 5, 1),
    ],
)
def test_an_export_checks_its_guards(function, example, right, wrong):
    program = exported(function, example)
    assert_close(program(torch.ones(right)), function(torch.ones(right)))
    with pytest.raises(pb.Error, match="trace"):
        program(torch.ones(wrong))


@pytest.mark.parametrize("part", [slice(-3, None), slice(2, 5), slice(3, -2)])
def test_an_exported_slice_may_reach_past_the_ends(part):
    program = exported(lambda x: x[part] * 2, 8)
    for x in map(torch.randn, (8, 4, 2, 1)):
        assert_close(program(x), x[part] * 2)


def test_a_size_of_one_is_served_where_the_function_computes_the_same():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)

        def forward(self, x):
            x = self.layer(x)
            return F.scaled_dot_product_attention(x, x, x, is_causal=bool(x.shape[1] > 1))

    model, sizes = Block().eval(), {"batch": (1, 4), "length": (1, 9)}
    program = pb.export(
        model, torch.ones(1, 5, 8), dynamic={"x": dict(enumerate(sizes))}, dim=sizes
    )
    for shape in (1, 1), (1, 7), (3, 1), (4, 9):
        x = torch.randn(*shape, 8)
        assert_close(program(x), model(x))


def test_an_exported_resize_copies_an_axis_whose_size_stays():
    def function(x):
        return F.interpolate(x[None, None], scale_factor=1.02, mode="linear")

    program = exported(function, 60)
    for size in 40, 64:
        assert_close(program(x := torch.arange(float(size))), function(x))


def test_an_exported_size_may_come_from_a_float():
    def function(x):
        y = F.interpolate(x[None, None], scale_factor=1.7, recompute_scale_factor=True)
        return y + torch.arange(torch.sym_int(x.shape[0] * 1.7))

    program = exported(function, 12)
    for size in 10, 33:
        assert_close(program(x := torch.arange(float(size))), function(x))


def test_a_search_of_a_table_that_may_be_empty_compiles():
    """Each of its steps is behind a guard, and needs the step before it."""

    def sums(x, offsets):
        return torch.segment_reduce(x, "sum", offsets=offsets, axis=0, initial=1)

    fast = torch.compile(sums, backend=backend.compile, dynamic=True, fullgraph=True)
    for ends in [0, 1, 1, 5], [0, 2, 3, 3, 4, 9]:
        x, offsets = torch.arange(float(ends[-1])), torch.tensor(ends)
        assert torch.equal(fast(x, offsets), sums(x, offsets))


def test_the_gradient_of_no_distances_keeps_its_shape():
    def gradient(grad, a, b):
        return torch.ops.aten._cdist_backward(grad, a, b, 2.0, grad)

    given = torch.ones(0, 3, 4), torch.ones(1, 3, 5), torch.ones(0, 4, 5)
    assert torch.equal(pb.jit(gradient, freeze=True)(*given), gradient(*given))
