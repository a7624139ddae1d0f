"""torch.fft and complex tensors, against PyTorch itself."""

import math

import pytest
import torch
from torch.utils._pytree import tree_leaves

import pb
from agreement import IS_FULL_RUN, assert_close, check_expressions

torch.manual_seed(0)
ARGUMENTS = {
    "x": torch.randn(4, 6),
    "y": torch.rand(4, 6) + 0.5,
    "signal": torch.randn(2, 200),
    "z": torch.randn(4, 6, dtype=torch.complex64),
    "w": torch.randn(6, 4, dtype=torch.complex64).T,
    "k": torch.tensor([2, 0, 3]),
}

FAMILIES = {
    "transforms": """
        fft.fft(z), fft.ifft(w, norm="ortho"), fft.fft(x, 9, 0, "forward"), fft.fft(z.cdouble(), 5)
        fft.rfft(signal), fft.irfft(z), fft.irfft(z, 7, 0, "ortho"), fft.hfft(z), fft.ihfft(x)
        fft.fft2(z), fft.irfft2(fft.rfft2(x) * w[:, :4]), fft.ifftn(x.view(2, 2, 6), dim=(2, 0))
        fft.fftshift(z), fft.rfftfreq(6), fft.fftfreq(6, 0.5), fft.rfft(signal, 131)[:, :9].abs()
    """,
    "frames": """
        torch.stft(signal, 32, 8, window=torch.hann_window(32), return_complex=True).abs()
        signal[0].stft(20, 5, 9, torch.blackman_window(9, False), False, return_complex=True)
        signal.stft(16, window=signal[0, :16], normalized=True, onesided=False, return_complex=True)
        torch.istft(torch.complex(x, y), 6, 2, window=torch.hann_window(6))
        torch.hann_window(1), torch.hann_window(0), torch.hann_window(5, False, dtype=torch.float64)
    """,
    "arithmetic": """
        z.real, z.imag, z.conj().imag, z.abs(), z.angle(), z.sgn(), z.exp(), z.sqrt(), -z, z.isnan()
        z + w, 2j - z, z.add(w, alpha=1j), z + x[0], x * z, z * w.conj(), z * (1 + 2j), 3 * z
        z / w, z / y, x / z, z.reciprocal(), z == z.flip(0), z != 1, z @ w.mH, z**2
        torch.complex(x, y[0]), torch.polar(y, x), torch.view_as_complex(x.view(4, 3, 2)) * 1
        x.cfloat(), z.cdouble(), z.bool(), z.sum(0), z.mean(), torch.where(x > 0, z, 0)
    """,
    "functions": """
        z.rsqrt(), z.exp2(), z.expm1(), (z / 1e6).expm1(), z.log(), z.log2(), z.log10(), z.sigmoid()
        z.log1p(), (z / 1e6).log1p(), z.sin(), z.cos(), z.tan(), z.sinh(), z.cosh(), (z * 99).tanh()
        z.asin(), z.acos(), z.atan(), z.asinh(), z.acosh(), z.atanh(), (z * 9).sigmoid()
        (x * 2).cfloat().asin(), (x * 2).cfloat().acosh(), (x * 2).cfloat().atanh()
        z**w, z**0.5, z**-2, (z * 0) ** 0, (z * 0) ** y, 2**z, z**1j, y**z, z.var(1), z.cumsum(0)
        torch.addmm(z[:, :4], z, w.T, beta=1j, alpha=2), z.index_copy(0, k, w[:3])
        z.masked_select(x > 0), x.cfloat().log()
        z.scatter_add(1, k[None], w), z.masked_scatter(x > 0, w), z.diagonal_scatter(w[:, 0])
    """,
    "movements": """
        z.T.reshape(-1), z[1:, ::2] * 1, z[k], z.roll(1, 1), z[:1].repeat(2, 1), z.chunk(2)[1] * 1
        torch.cat([z, x]), torch.stack([z, w], -1), torch.nn.functional.pad(z, (1, 2), value=3)
        torch.zeros_like(z).slice_scatter(w[:2], 0, 1, 3), torch.full((2,), 1 - 2j)
        torch.ones_like(z, dtype=torch.int32), x.clone().copy_(z), x.bool().copy_(z * 1j)
        z.index_put((k,), w[0]), z * torch.tensor([1j]), z[:0] * 2
    """,
}


def parts(results):
    leaves = tree_leaves(results)
    return [
        torch.view_as_real(x.resolve_conj()) if x.is_complex() else x.resolve_neg() for x in leaves
    ]


@pytest.mark.parametrize("family", [x for x in FAMILIES if IS_FULL_RUN or x != "functions"])
def test_expressions(family):
    check_expressions(
        FAMILIES[family], {"torch": torch, "fft": torch.fft}, ARGUMENTS, pb.jit, parts
    )


def test_a_frozen_function_may_be_complex_inside():
    def convolve(x, y):
        return torch.fft.irfft(torch.fft.rfft(x, 12) * torch.fft.rfft(y, 12).conj())[:, :6]

    given = ARGUMENTS["x"], ARGUMENTS["y"]
    assert_close([pb.jit(convolve, freeze=True)(*given)], [convolve(*given)])
    with pytest.raises(pb.Error, match="result is complex"):
        pb.jit(torch.fft.rfft, freeze=True)(given[0])


def test_sizes_that_change():
    compiled = pb.jit(lambda x: torch.fft.rfft(x) * 2)
    for shape in (3, 16), (5, 16), (2, 200), (4, 37), (1, 1):
        x = torch.randn(shape)
        assert_close(parts(compiled(x)), parts(torch.fft.rfft(x) * 2))


def test_complex_arguments_and_state():
    turns = ARGUMENTS["w"][0].clone()

    def rotate(z):
        turns.mul_(1j)
        z[1:].add_(1j)
        return z * turns

    for make in torch.clone, lambda z: z.clone().conj(), lambda z: z.repeat(2, 2)[::2, 3:9]:
        before = turns.clone()
        outcomes = []
        for function in pb.jit(rotate), rotate:
            turns.copy_(before)
            z = make(ARGUMENTS["z"])
            outcomes.append(parts([function(z), z, turns.clone()]))
        assert_close(*outcomes)


def filtered_energy(x, z):
    filtered = torch.fft.irfft(torch.fft.rfft(x) * z[:, :4])
    return (filtered**2).sum() + torch.fft.fft(z).abs().sum()


def scaled_by_numbers(x, z):
    return (z * 2j + x / (1 + 2j)).abs().sum()


@pytest.mark.parametrize("loss", [filtered_energy, scaled_by_numbers])
def test_gradients(loss):
    given = [ARGUMENTS[name].clone().requires_grad_() for name in "xz"]
    ours, theirs = (torch.autograd.grad(f(*given), given) for f in (pb.jit(loss), loss))
    assert_close(parts(ours), parts(theirs))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_magnitude_neither_overflows_nor_underflows(dtype):
    limits = torch.finfo(dtype)
    edges = [0, limits.tiny / 8, limits.tiny, 1e-20, 3, 1e20, limits.max / 2, math.inf, math.nan]
    values = torch.tensor(edges, dtype=dtype)
    z = torch.complex(*torch.meshgrid(values, -values, indexing="ij"))
    torch.testing.assert_close(
        pb.jit(torch.abs)(z),
        z.abs(),
        rtol=2 * limits.eps,
        atol=limits.tiny * limits.eps,
        equal_nan=True,
    )


@pytest.mark.parametrize(
    "function, name", [(torch.prod, "prod"), (lambda z: z.cumprod(0), "cumprod")]
)
def test_other_ops_are_refused(function, name):
    with pytest.raises(Exception, match=f"(?s)pb cannot compile.*{name}.*of complex numbers"):
        pb.jit(function)(ARGUMENTS["z"])
