"""The option `fallback`, with ops of the user's own."""

import warnings

import pytest
import torch
from torch import Tensor
from torch.testing import assert_close

import pb
from pb.frontends.torch import backend

calls = []


@torch.library.custom_op("own::split", mutates_args=())
def split(x: Tensor) -> tuple[Tensor, Tensor]:
    calls.append(x.shape)
    return x.clamp(min=0), x.clamp(max=0)


split.register_fake(lambda x: (torch.empty_like(x), torch.empty_like(x)))
split.register_autograd(
    lambda context, up, down: split(up)[0] - down, setup_context=lambda ctx, inputs, output: None
)


@torch.library.custom_op("own::count", mutates_args=["counter"])
def count(counter: Tensor) -> None:
    counter += 1


def compiled(function, dynamic=None, **options):
    torch._dynamo.reset()
    settings = {"fullgraph": True, "dynamic": dynamic, "options": options}
    return torch.compile(function, backend=backend.compile, **settings)


def around(x):
    up, down = split((x * 2).flatten())
    return (up - down * 3).view(x.shape).T


def test_the_refusal_names_the_option():
    with pytest.raises(Exception, match=r"(?s)own\.split.*fallback=True"):
        compiled(around)(torch.ones(2, 3))


def test_pytorch_runs_the_op_in_both_passes_and_that_is_said_once():
    fast = compiled(around, dynamic=True, fallback=True)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for shape in (2, 3), (5, 4):
            x = torch.randn(shape, requires_grad=True)
            calls.clear()
            ours, theirs = ([y := f(x), *torch.autograd.grad(y, x, y)] for f in (fast, around))
            assert_close(ours, theirs, check_stride=True)
            assert len(calls) == 4
    messages = [str(each.message) for each in said if "pb" in str(each.message)]
    assert messages == ["pb leaves these ops to PyTorch: own.split.default"]


def test_an_op_may_change_its_argument():
    def function(x, counter):
        count(counter)
        x += counter
        return x * 2

    fast, x, counter = pb.jit(function, fallback=True), torch.zeros(3), torch.zeros(())
    with pytest.warns(RuntimeWarning, match="own.count"):
        assert fast(x, counter).tolist() == [2, 2, 2]
    assert (x.tolist(), counter.item(), len(fast.programs)) == ([1, 1, 1], 1, 1)
