"""The workloads of everyday.py."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from duel import Call, Made, Workload, of


class Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for width in before, after:
            self.body.extend([nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, after, 3, 1, 1)])
        self.skip = nn.Conv2d(before, after, 1) if before != after else nn.Identity()

    def forward(self, x: Tensor) -> Any:
        return self.skip(x) + self.body(x)


def vae_decoder() -> Made:
    """From a latent to an image of 512 x 512, channels-last."""
    model, width = nn.Sequential(nn.Conv2d(4, 512, 3, padding=1)), 512
    for level, next_width in enumerate((512, 512, 256, 128)):
        model.extend([Residual(width, next_width), Residual(next_width, next_width)])
        width = next_width
        if level < 3:
            model.extend([nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, padding=1)])
    model.extend([nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, 3, 3, padding=1)])
    latent = torch.randn(1, 4, 64, 64).contiguous(memory_format=torch.channels_last)
    return model.to(memory_format=torch.channels_last), [latent]


def recurrent(layer: nn.Module, *shape: int) -> Made:
    return Call(lambda module, x: module(x)[0], layer), [torch.randn(shape)]


def graph_layer() -> Made:
    def passing(linear: nn.Module, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        return torch.zeros_like(x).index_add(0, target, linear(x)[source]).relu()

    edges = torch.randint(50000, (2, 500000))
    return Call(passing, nn.Linear(128, 128)), [torch.randn(50000, 128), *edges]


def top_p(logits: Tensor) -> Tensor:
    ordered, _ = logits.float().softmax(-1).sort(descending=True)
    return ordered * (ordered.cumsum(-1) < 0.9)


def histogram(count: int) -> Made:
    bins, weights = torch.randint(256, (count,)), torch.rand(count)
    return Call(lambda i, w: w.new_zeros(256).scatter_add(0, i, w)), [bins, weights]


def grid_sample(batch: int, channels: int) -> Made:
    inputs = torch.randn(batch, channels, 128, 128), torch.rand(batch, 128, 128, 2) * 2 - 1
    return Call(lambda x, grid: F.grid_sample(x, grid, align_corners=False)), inputs


def row_in_place() -> Made:
    inputs = torch.randn(8, 4096, 128), torch.tensor([5]), torch.randn(8, 1, 128)
    return Call(lambda cache, at, row: cache.index_copy_(1, at, row)[0, :64] * 1), inputs


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def spectrum(x: Tensor) -> Any:
    return torch.fft.rfft(x).abs()


_HALF = {
    "vae-decoder": vae_decoder,
    "lstm-b64": lambda: recurrent(nn.LSTM(512, 512, 2), 100, 64, 512),
    "conv3d": lambda: (nn.Conv3d(32, 32, 3, padding=1), [torch.randn(1, 32, 96, 96, 96)]),
    "conv-transpose": lambda: (
        nn.ConvTranspose2d(256, 128, 4, 2, 1),
        [torch.randn(8, 256, 64, 64)],
    ),
    "logits-50257": lambda: (nn.Linear(768, 50257), [torch.randn(4096, 768)]),
}
_FLOAT = {
    "f32-attention": of(causal_attention, *[(2, 16, 4096, 64)] * 3),
    "gru-b1": lambda: recurrent(nn.GRU(128, 256, bidirectional=True), 500, 1, 128),
    "embedding-bag": lambda: (nn.EmbeddingBag(1000000, 128), [torch.randint(1000000, (4096, 40))]),
    "nearest-centre": of(lambda x, c: torch.cdist(x, c).min(1)[0], (200000, 32), (256, 32)),
    "sort-4m": of(lambda x: x.sort()[0], (1 << 22,)),
    "topk-search": of(lambda x: x.topk(10)[0], (16, 1000000)),
    "top-p": of(top_p, lambda: torch.randn(8, 128256) * 4),
    "cumsum-4m": of(lambda x: x.cumsum(0), lambda: torch.rand(1 << 22)),
    "graph-layer": graph_layer,
    "histogram": lambda: histogram(1 << 22),
    "grid-sample": lambda: grid_sample(8, 64),
    "softmax-vocab": of(lambda x: x.log_softmax(-1), (2048, 128256)),
    "rfft": of(spectrum, (3000, 1024)),
}
_CPU = {
    "topk": of(lambda x: x.topk(50)[0], (8, 128000)),
    "argmax": of(lambda x: x.argmax(1), (8, 128000)),
    "sort": of(lambda x: x.sort()[0], (300000,)),
    "cumsum": of(lambda x: x.cumsum(0), lambda: torch.rand(1000000)),
    "histogram": lambda: histogram(1000000),
    "grid-sample": lambda: grid_sample(1, 32),
    "row-in-place": row_in_place,
    "grouped-conv": lambda: (
        nn.Conv2d(256, 256, 3, padding=1, groups=32),
        [torch.randn(1, 256, 56, 56)],
    ),
    "f64-softmax": of(lambda x: x.softmax(1), lambda: torch.randn(1000, 1000).double()),
    "f64-matmul": of(torch.matmul, *[lambda: torch.randn(512, 512).double()] * 2),
    "rfft": of(spectrum, (300, 1024)),
}


def workloads(device: str) -> dict[str, Workload]:
    makers = _CPU if device == "cpu" else _HALF | _FLOAT
    return {name: Workload(make, name in _HALF) for name, make in makers.items()}
