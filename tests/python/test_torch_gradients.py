"""Backward ops at the points where a slope is a matter of convention, and ops that OpInfo lacks."""

import copy

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.testing import assert_close

import pb
from agreement import IS_FULL_RUN, only_in_full
from pb.frontends.torch import backend


def gradients_agree(function, *tensors):
    def both(callable):
        leaves = [x.clone().requires_grad_() for x in tensors]
        results = callable(*leaves)
        weights = [torch.arange(y.numel()).view(y.shape).cos().to(y.dtype) for y in results]
        return results, torch.autograd.grad(results, leaves, weights)

    limit = 1e-4 if tensors[0].dtype == torch.float32 else 0.05
    assert_close(both(pb.jit(function)), both(function), rtol=limit, atol=limit)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("padding", ["zeros", "border"][: 1 + IS_FULL_RUN])
def test_an_identity_grid_has_the_slopes_towards_the_next_pixels(padding):
    grid = F.affine_grid(torch.eye(2, 3)[None], [1, 2, 3, 5], align_corners=True)
    gradients_agree(
        lambda x, grid: [F.grid_sample(x, grid, padding_mode=padding, align_corners=True)],
        torch.randn(1, 2, 3, 5),
        grid,
    )


@only_in_full
def test_an_exported_gradient_of_a_strided_convolution_serves_every_size():
    def slopes(x, w):
        x = x.detach().requires_grad_()
        y = F.conv1d(x, w, stride=3, padding=1)
        return torch.autograd.grad((F.silu(y) + F.mish(y) + F.softshrink(y)).sum(), x)[0]

    x, w = torch.randn(1, 2, 12), torch.randn(3, 2, 3)
    traced = make_fx(slopes, tracing_mode="symbolic")(x, w)
    sizes = {"dynamic": {"x": {2: "n"}}, "dim": {"n": (7, 20)}}
    program = pb.export(lambda x, w: traced(x, w), (x, w), **sizes)
    for x in (torch.randn(1, 2, size) for size in (9, 10, 11)):
        assert_close(program(x, w), slopes(x, w))


@only_in_full
def test_torchvision():
    vision = pytest.importorskip("torchvision").ops
    regions = torch.tensor([[1, 2, 3, 13, 9], [0, -6, -4, 5, 5], [1, 40, 9, 50, 9.5]])

    def function(x, w, offsets, mask):
        return [
            vision.roi_align(x, regions, (3, 2), 0.5, 2, True),
            vision.roi_pool(x, regions, (3, 2), 0.5),
            vision.deform_conv2d(x, offsets, w, padding=(1, 0), mask=mask),
        ]

    offsets = torch.randn(2, 12, 6, 6) * torch.tensor([0, 1]).view(2, 1, 1, 1)
    given = torch.randn(2, 4, 6, 7), torch.randn(2, 2, 3, 2), offsets, torch.rand(2, 6, 6, 6)
    gradients_agree(function, *given)


@only_in_full
def test_ctc_loss_of_targets_end_to_end_and_of_one_that_is_too_long():
    given = [torch.tensor(x) for x in ([1, 1, 2, 1, 2, 3], [6, 1, 5], [3, 2, 1])]
    gradients_agree(lambda x: [F.ctc_loss(x, *given, zero_infinity=True)], torch.randn(6, 3, 4))


@only_in_full
def test_grouped_products():
    ends = torch.tensor([8, 8, 24], dtype=torch.int32)
    gradients_agree(
        lambda x, w: [torch._grouped_mm(x, w, ends)],
        torch.randn(24, 8).bfloat16(),
        torch.randn(3, 8, 16).bfloat16(),
    )


@pytest.mark.parametrize(
    "kind, settings",
    [
        ("AdamW", {"foreach": True}),
        ("AdamW", {"fused": True, "amsgrad": True}),
        ("Adam", {"fused": True, "weight_decay": 0.1, "maximize": True}),
        ("SGD", {"foreach": True, "momentum": 0.9, "nesterov": True}),
        ("RMSprop", {"foreach": True, "centered": True}),
        ("NAdam", {"foreach": True}),
        ("RAdam", {"foreach": True}),
        ("Adagrad", {"foreach": True}),
        ("Adamax", {"foreach": True}),
    ][: None if IS_FULL_RUN else 1],
)
def test_a_compiled_optimizer(kind, settings):
    def trained(compile, parameters):
        optimizer = getattr(torch.optim, kind)(parameters, lr=0.1, **settings)

        def step():
            torch.nn.utils.clip_grad_norm_(parameters, 1, foreach=True)
            optimizer.step()

        step = compile(step)
        for _ in range(3):
            for x in parameters:
                x.grad = x.detach().sin()
            step()
        return parameters

    torch._dynamo.reset()
    start = [torch.randn(shape, requires_grad=True) for shape in [(2, 3), (4,)]]
    ours = trained(lambda f: torch.compile(f, backend=backend.compile), copy.deepcopy(start))
    assert_close(ours, trained(lambda f: f, start), rtol=1e-4, atol=1e-4)
