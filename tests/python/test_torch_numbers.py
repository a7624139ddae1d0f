"""Results that a careless translation would round, or spread, otherwise than PyTorch."""

import functools

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import pb

EVERY_WAY = pytest.mark.parametrize("freeze", [False, True])


def test_a_long_running_sum():
    x = torch.full((1_000_000,), 0.1)
    assert_close(pb.jit(torch.cumsum)(x, 0).double(), x.double().cumsum(0), rtol=1e-5, atol=1e-5)


def test_logarithms_of_exact_powers():
    powers = torch.arange(10.0)
    for base, logarithm in (2, torch.log2), (10, torch.log10):
        assert pb.jit(logarithm)(base**powers).equal(powers)


def test_zeros_and_their_signs():
    def functions(x):
        return torch.stack([x.asinh(), x.sign(), F.hardswish(x - 3)])

    x = torch.tensor([0.0, -0.0], dtype=torch.float64)
    assert pb.jit(functions, freeze=True)(x).view(torch.int64).equal(functions(x).view(torch.int64))


def test_a_nan_stays_in_its_windows():
    layer, x = nn.Conv2d(64, 64, 3, padding=1), torch.randn(1, 64, 56, 56)
    x[0, 0, 19, 19] = torch.nan
    assert pb.export(layer, x)(x).isnan().equal(layer(x).isnan())


def test_a_nan_stays_in_its_bins():
    def through(pool):
        x = torch.randn(1, 7, 5, generator=torch.Generator().manual_seed(0))
        x[0, 2, 3] = torch.nan
        y = pool(x.requires_grad_(), (3, 7))
        return y, torch.autograd.grad(y, x, y)

    assert_close(
        *map(through, (pb.jit(F.adaptive_avg_pool2d), F.adaptive_avg_pool2d)), equal_nan=True
    )


@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_the_older_names_resize_alike():
    def function(x):
        return F.upsample_bilinear(x, (3, 3)), F.upsample(x, (5, 3), mode="bilinear")

    x = (torch.arange(96) * 37 % 251).byte().view(2, 3, 4, 4)
    assert_close(pb.jit(function)(x), function(x))


@EVERY_WAY
@pytest.mark.parametrize("type", [torch.float32, torch.uint8])
def test_resizing(type, freeze):
    resizers = [
        functools.partial(F.interpolate, **settings)
        for settings in [
            {"mode": "nearest", "size": (3, 26)},
            {"mode": "nearest-exact", "scale_factor": (0.7, 1 / 3)},
            {"mode": "bilinear", "scale_factor": (0.7, 1.03)},
            {"mode": "bilinear", "size": (3, 7), "antialias": True, "align_corners": True},
            {"mode": "bicubic", "scale_factor": (2, 0.3), "antialias": True},
            {"mode": "bicubic", "size": (13, 130)},
        ]
    ]

    def function(x):
        return [resize(x) for resize in resizers]

    x = (torch.rand(1, 2, 10, 21, generator=torch.Generator().manual_seed(0)) * 255).to(type)
    assert_close(pb.jit(function, freeze=freeze)(x), function(x), atol=1e-3, rtol=0)


@EVERY_WAY
def test_a_float_wraps_into_a_narrow_integer(freeze):
    x = torch.tensor([-1.5, 255.9, 300.0])
    assert pb.jit(torch.Tensor.byte, freeze=freeze)(x).equal(x.byte())


@pytest.mark.parametrize("aligns", [False, True])
@pytest.mark.parametrize("padding", ["border", "reflection"])
def test_an_infinite_edge_pixel_is_sampled_as_infinite(padding, aligns):
    image = torch.rand(1, 1, 5, 6)
    image[..., 0, 0] = image[..., 4, 5] = torch.inf
    grid = torch.cartesian_prod(*[torch.tensor([-3.3, -1.4, -1.05, 0.1, 1.05, 1.4, 5.1])] * 2)

    def sample(image, grid):
        return F.grid_sample(image, grid[None, None], "bilinear", padding, aligns)

    assert_close(pb.jit(sample)(image, grid), sample(image, grid), equal_nan=True)


def test_circular_padding_and_its_gradient():
    def padded(x):
        return F.pad(x, (1, 4, 3, 0), mode="circular")

    x = torch.randn(2, 3, 3, 4).contiguous(memory_format=torch.channels_last).requires_grad_()
    results = [function(x) for function in (pb.jit(padded), padded)]
    assert_close(*results, check_stride=True)
    assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in results))


def test_a_transposed_convolution_with_every_size_symbolic():
    def convolve(x, weight):
        return F.conv_transpose2d(x, weight, weight[0, 0, 0], 2, padding=2, output_padding=1)

    given = torch.randn(3, 4, 4), torch.randn(3, 3, 3, 3)
    for each in given:
        torch._dynamo.maybe_mark_dynamic(each, list(range(each.ndim)))
    assert_close(pb.jit(convolve)(*given), convolve(*given))
