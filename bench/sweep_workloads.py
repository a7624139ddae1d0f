"""The workloads of sweep.py, each named op/shape. A CPU's are a quarter of the size of a GPU's."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from duel import Call, Input, Made, Workload, of
from everyday_workloads import recurrent

Entries = Iterator[tuple[str, Workload]]
Function = Callable[..., Any]

# Of a number between 0 and 1.
UNARY = """
abs acos asin asinh atan atanh cos cosh erf erfc erfinv exp exp2 expm1 frac log log10 log1p log2
logit neg reciprocal rsqrt sigmoid sin sinc sinh sqrt square tan tanh
"""
# Of any number.
SIGNED = "ceil floor round trunc sign signbit nan_to_num relu"
ACTIVATIONS = """
celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu6 selu
silu softplus softshrink softsign tanhshrink
"""
BINARY = """
add sub mul div floor_divide fmod remainder pow atan2 copysign maximum minimum logaddexp
xlogy lt
"""
INTEGER = "add mul floor_divide remainder bitwise_and bitwise_xor maximum eq"
TYPES = {"f64": torch.float64, "i64": torch.int64, "i32": torch.int32, "u8": torch.uint8}

PLAIN_ALONG_AN_AXIS = "sum mean amax argmax var std softmax log_softmax cumsum logcumsumexp"
ALONG_AN_AXIS: dict[str, Function] = {
    **{name: getattr(torch, name) for name in PLAIN_ALONG_AN_AXIS.split()},
    "logsumexp": lambda x, axis: (4 * x).logsumexp(axis),
    "prod": lambda x, axis: (1 + x / x.shape[axis] ** 0.5).double().prod(axis),
    "cumprod": lambda x, axis: (1 + x / x.shape[axis] ** 0.5).double().cumprod(axis),
    "min": lambda x, axis: sum(x.min(axis)),
    "norm": lambda x, axis: x.norm(dim=axis),
    "normalize": lambda x, axis: F.normalize(x, dim=axis),
    "count": lambda x, axis: (x > 0).sum(axis),
    "count-so-far": lambda x, axis: (x > 0).cumsum(axis),
    "sort": lambda x, axis: x.sort(axis)[0],
    "argsort": lambda x, axis: x.argsort(dim=axis, stable=True),
    "topk": lambda x, axis: x.topk(8, axis)[0],
    "flip": lambda x, axis: x.flip(axis),
    "roll": lambda x, axis: x.roll(3, axis),
    "diff": lambda x, axis: x.diff(dim=axis),
    "cat": lambda x, axis: torch.cat([x, x], axis),
    "stack": lambda x, axis: torch.stack([x, x], axis + 1),
    "repeat_interleave": lambda x, axis: x.repeat_interleave(3, axis),
    "every-other": lambda x, axis: x[(slice(None),) * axis + (slice(None, None, 2),)].clone(),
}
WHOLE: dict[str, Function] = {
    "transpose": lambda x: x.T.contiguous(),
    "tril": torch.tril,
    "repeat": lambda x: x.repeat(2, 2),
    "where": lambda x: torch.where(x > 0, x, 0.1 * x),
    "masked_fill": lambda x: x.masked_fill(x > 1, 0),
    "clamp": lambda x: x.clamp(-1, 1),
    "to-half": lambda x: x.half(),
    "to-int": lambda x: x.int(),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "rms_norm": lambda x: F.rms_norm(x, x.shape[1:], eps=1e-6),
    "pad": lambda x: F.pad(x, (1, 2, 3, 4)),
    "cosine_similarity": lambda x: F.cosine_similarity(x, x.flip(0)),
    "mse_loss": lambda x: F.mse_loss(x, x.flip(0), reduction="none"),
    "binary_cross_entropy": lambda x: F.binary_cross_entropy_with_logits(x, x, reduction="none"),
    "lerp": lambda x: x.lerp(x[0], 0.3),
    "outer": lambda x: x[:, 0].outer(x[0]),
}
SIZED_BY_DATA: dict[str, Function] = {
    "nonzero": lambda x: (x > 1).nonzero(),
    "mask": lambda x: x[x > 0],
}
# Of the data, an index for each row of the updates, and those.
INDEXED: dict[str, Function] = {
    "index_select": lambda x, i, _: x.index_select(0, i),
    "index": lambda x, i, _: x[i],
    "gather": lambda x, i, new: x.gather(0, i[:, None].expand_as(new)),
    "index_add": lambda x, i, new: x.index_add(0, i, new),
    "index_put": lambda x, i, new: x.index_put((i,), new, accumulate=True),
    "index_fill": lambda x, i, _: x.index_fill(0, i, 1),
    "scatter_add": lambda x, i, new: x.scatter_add(0, i[:, None].expand_as(new), new),
    "scatter_max": lambda x, i, new: x.scatter_reduce(0, i[:, None].expand_as(new), new, "amax"),
    "scatter_mean": lambda x, i, new: x.scatter_reduce(0, i[:, None].expand_as(new), new, "mean"),
}
ON_IMAGES: dict[str, Callable[[], nn.Module]] = {
    "conv1x1": lambda: nn.Conv2d(64, 128, 1),
    "conv3x3": lambda: nn.Conv2d(64, 64, 3, padding=1),
    "conv-strided": lambda: nn.Conv2d(64, 128, 3, 2, 1),
    "conv-dilated": lambda: nn.Conv2d(64, 64, 3, padding=4, dilation=4),
    "conv-grouped": lambda: nn.Conv2d(64, 64, 3, padding=1, groups=8),
    "conv-depthwise": lambda: nn.Conv2d(64, 64, 7, padding=3, groups=64),
    "conv-to-3": lambda: nn.Conv2d(64, 3, 3, padding=1),
    "conv-transposed": lambda: nn.ConvTranspose2d(64, 32, 3, 2, 1, 1),
    "max_pool": lambda: nn.MaxPool2d(3, 2, 1),
    "max_pool-wide": lambda: nn.MaxPool2d(13, 1, 6),
    "avg_pool": lambda: nn.AvgPool2d(3, 1, 1),
    "adaptive_avg_pool": lambda: nn.AdaptiveAvgPool2d(6),
    "global_pool": lambda: nn.AdaptiveAvgPool2d(1),
    "batch_norm": lambda: nn.BatchNorm2d(64),
    "group_norm": lambda: nn.GroupNorm(8, 64),
    "instance_norm": lambda: nn.InstanceNorm2d(64),
    "local_response_norm": lambda: nn.LocalResponseNorm(5),
    "softmax2d": nn.Softmax2d,
    "prelu": lambda: nn.PReLU(64),
    "pixel_shuffle": lambda: nn.PixelShuffle(2),
    "pixel_unshuffle": lambda: nn.PixelUnshuffle(2),
    "unfold": lambda: nn.Unfold(3, padding=1),
    "fold": lambda: Call(lambda x: F.fold(x.flatten(2), x.shape[2] + 3, 4)),
    "reflection_pad": lambda: nn.ReflectionPad2d(3),
    "replication_pad": lambda: nn.ReplicationPad2d(3),
    "circular_pad": lambda: nn.CircularPad2d(3),
    "nearest": lambda: nn.Upsample(scale_factor=2),
    "bilinear": lambda: nn.Upsample(scale_factor=2, mode="bilinear"),
    "bicubic": lambda: nn.Upsample(scale_factor=1.5, mode="bicubic"),
    "antialias": lambda: Call(
        lambda x: F.interpolate(x, (23, 23), mode="bilinear", antialias=True)
    ),
}
# Batch, rows, depth and columns. A CPU's have a quarter of the first that is not 1.
PRODUCTS = {
    "square": (1, 2048, 2048, 2048),
    "odd": (1, 1001, 1003, 1005),
    "one-row": (1, 1, 8192, 4096),
    "one-column": (1, 8192, 4096, 1),
    "few-rows": (1, 16, 4096, 4096),
    "deep": (1, 64, 131072, 64),
    "shallow": (1, 4096, 8, 2048),
    "tall": (1, 262144, 16, 16),
    "many-small": (16384, 16, 16, 16),
    "many-tiny": (262144, 3, 3, 3),
    "many-vectors": (1024, 1, 256, 256),
}

# Of real rows. Each result is made real, to be judged.
TRANSFORMS: dict[str, Function] = {
    "rfft": lambda x, axis: torch.view_as_real(torch.fft.rfft(x, dim=axis)),
    "ifft": lambda x, axis: torch.view_as_real(torch.fft.ifft(torch.complex(x, -x), dim=axis)),
    "irfft": lambda x, axis: torch.fft.irfft(torch.fft.rfft(x, dim=axis), dim=axis),
}
# Steps, batch and width.
SEQUENCES = {"one": (200, 1, 128), "batch": (50, 64, 256), "wide": (20, 16, 1024)}


def _uniform(*shape: int) -> Input:
    return lambda: 0.01 + 0.98 * torch.rand(shape)


def _skewed(rows: int, count: int) -> Tensor:
    """Indices that follow Zipf's law, as words do."""
    return torch.pow(rows, torch.rand(count)).long() - 1


def _along(function: Function, axis: int) -> Function:
    return lambda x: function(x, axis)


def _elementwise(side: int) -> Entries:
    square = side, side

    def typed(type: torch.dtype) -> Input:
        return lambda: (1 + 9 * torch.rand(square)).to(type)

    for name in UNARY.split():
        yield f"{name}/f32", Workload(of(getattr(torch, name), _uniform(*square)))
    for name in "exp", "log", "tanh", "sin", "erf":
        yield f"{name}/f64", Workload(of(getattr(torch, name), lambda: torch.rand(square).double()))
    for module, names in (torch, SIGNED), (F, ACTIVATIONS):
        for name in names.split():
            yield f"{name}/f32", Workload(of(getattr(module, name), square))
    for name in BINARY.split():
        yield f"{name}/f32", Workload(of(getattr(torch, name), *[_uniform(*square)] * 2))
    for name in INTEGER.split():
        for label in "i64", "i32", "u8":
            yield f"{name}/{label}", Workload(of(getattr(torch, name), *[typed(TYPES[label])] * 2))
    yield "add/row", Workload(of(torch.add, square, (side,)))
    yield "add/column", Workload(of(torch.add, square, (side, 1)))
    yield "add/short-row", Workload(of(torch.add, (side * side // 3, 3), (3,)))
    yield "add/transposed", Workload(of(lambda x, y: x + y.T, square, square))


def _on_matrices(side: int) -> Entries:
    count = side * side
    layouts = {
        "one-row": ((1, count), 1),
        "few-rows": ((8, count // 8), 1),
        "square": ((side, side), 1),
        "short-rows": ((count // 16, 16), 1),
        "odd": ((side // 2 - 1, 2 * side + 3), 1),
        "leading": ((side, side), 0),
        "long-columns": ((count // 16, 16), 0),
    }
    for label, (shape, axis) in layouts.items():
        for name, function in ALONG_AN_AXIS.items():
            yield f"{name}/{label}", Workload(of(_along(function, axis), shape))
    for name in "sum", "argmax", "softmax", "cumsum", "sort":
        along = _along(ALONG_AN_AXIS[name], 1)
        yield f"{name}/f64", Workload(of(along, lambda: torch.randn(side, side).double()))
    for label in "square", "short-rows", "odd":
        for name, function in (WHOLE | SIZED_BY_DATA).items():
            make = of(function, layouts[label][0])
            yield f"{name}/{label}", Workload(make, waits=name in SIZED_BY_DATA)
    for label, (rows, classes) in {
        "few": (count // 16, 16),
        "many": (count // 32768, 32768),
    }.items():
        labels = functools.partial(torch.randint, classes, (rows,))
        losses = functools.partial(F.cross_entropy, reduction="none")
        yield f"cross_entropy/{label}", Workload(of(losses, (rows, classes), labels))
        hot = functools.partial(F.one_hot, num_classes=classes)
        yield f"one_hot/{label}", Workload(of(hot, labels))


def _indexed(side: int) -> Entries:
    for label, width in {"elements": 1, "narrow": 8, "wide": 256}.items():
        count = side * side // width
        rows = count // 4
        spreads: dict[str, Input] = {
            "uniform": functools.partial(torch.randint, rows, (count,)),
            "skewed": functools.partial(_skewed, rows, count),
        }
        for spread, indices in spreads.items():
            for name, function in INDEXED.items():
                make = of(function, (rows, width), indices, (count, width))
                yield f"{name}/{label}-{spread}", Workload(make)
        order = functools.partial(torch.randperm, count)
        make = of(lambda x, i, new: x.index_copy(0, i, new), (count, width), order, (count, width))
        yield f"index_copy/{label}", Workload(make)

    square = side, side

    def orders() -> Tensor:
        return torch.rand(square).argsort()

    yield "gather/rows", Workload(of(lambda x, i: x.gather(1, i), square, orders))
    yield "scatter/rows", Workload(of(lambda x, i: x.scatter(1, i, x), square, orders))
    yield "scatter_add/rows", Workload(of(lambda x, i: x.scatter_add(1, i // 2, x), square, orders))
    columns = functools.partial(torch.randint, side, (side,))
    yield "index_select/columns", Workload(of(lambda x, i: x.index_select(1, i), square, columns))
    yield "index_add/columns", Workload(of(lambda x, i: x.index_add(1, i, x), square, columns))
    filling = of(lambda x, y: x.masked_scatter(x > 0, y), square, square)
    yield "masked_scatter/square", Workload(filling, waits=True)


def _layers(is_gpu: bool) -> Entries:
    """On a GPU, those that multiply are in float16, as people run them."""
    share = 1 if is_gpu else 4

    def layer(make: Callable[[], nn.Module], *shape: int, last: bool = False) -> Workload:
        order = torch.channels_last if last else torch.contiguous_format
        return Workload(
            lambda: (make(), [torch.randn(shape).contiguous(memory_format=order)]), is_gpu
        )

    for name, make in ON_IMAGES.items():
        yield f"{name}/channels-first", layer(make, 8 // share, 64, 96, 96)
        yield f"{name}/channels-last", layer(make, 8 // share, 64, 96, 96, last=True)
    yield "conv1d/audio", layer(lambda: nn.Conv1d(1, 256, 10, 5), 4 // share, 1, 80000)
    yield "conv1d/wide", layer(lambda: nn.Conv1d(256, 256, 7, padding=3), 8 // share, 256, 2000)
    yield "conv3d/video", layer(lambda: nn.Conv3d(3, 64, 3, 2, 1), 4 // share, 3, 16, 112, 112)
    yield "max_pool3d/video", layer(lambda: nn.MaxPool3d(2), 4 // share, 32, 16, 56, 56)
    for label, sizes in PRODUCTS.items():
        first = next(i for i, size in enumerate(sizes) if size > 1)
        batch, rows, depth, columns = (n // share if i == first else n for i, n in enumerate(sizes))
        make = of(torch.matmul, (batch, rows, depth), (batch, depth, columns))
        yield f"matmul/{label}", Workload(make)
        if is_gpu:
            yield f"matmul/{label}-f16", Workload(make, is_half=True)
    for label, (queries, keys) in {
        "prompt": (1024, 1024),
        "step": (1, 8192),
        "short": (49, 49),
    }.items():
        heads = 32 * 1024 // keys // share
        shapes = [(1, heads, length, 64) for length in (queries, keys, keys)]
        yield f"attention/{label}", Workload(of(F.scaled_dot_product_attention, *shapes), is_gpu)


def _signals(side: int) -> Entries:
    count = side * side
    for label, (shape, axis) in {
        "one-row": ((1, count), 1),
        "square": ((side, side), 1),
        "short-rows": ((count // 16, 16), 1),
        "smooth": ((count // 1000, 1000), 1),
        "prime": ((count // 1000, 1009), 1),
        "leading": ((side, side), 0),
    }.items():
        for name, function in TRANSFORMS.items():
            yield f"{name}/{label}", Workload(of(_along(function, axis), shape))
    yield "rfft2/images", Workload(of(lambda x: torch.fft.rfft2(x).abs(), (count >> 14, 128, 128)))

    def spectrogram(x: Tensor, window: Tensor) -> Tensor:
        return x.stft(400, 160, window=window, return_complex=True).abs()

    yield "stft/speech", Workload(of(spectrogram, (4, count // 8), (400,)))

    def product(x: Tensor, y: Tensor) -> Tensor:
        return torch.view_as_real(torch.view_as_complex(x) * torch.view_as_complex(y))

    yield "mul/complex", Workload(of(product, *[(side, side, 2)] * 2))
    yield "abs/complex", Workload(of(lambda x: torch.view_as_complex(x).abs(), (side, side, 2)))


def _recurrent(is_gpu: bool) -> Entries:
    def layer(kind: Callable[[int, int], nn.Module], shape: tuple[int, int, int]) -> Made:
        return recurrent(kind(shape[2], shape[2]), *shape)

    for name, kind in {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}.items():
        for label, shape in SEQUENCES.items():
            yield f"{name}/{label}", Workload(functools.partial(layer, kind, shape), is_gpu)


def _looked_up(side: int) -> Entries:
    words, count = 32 * side, 16 * side
    table, indices = (words, 128), functools.partial(_skewed, words, count)

    def offsets() -> Tensor:
        return torch.rand(count // 32).mul(count).long().sort()[0].index_fill(0, torch.tensor(0), 0)

    yield "embedding/words", Workload(of(F.embedding, indices, table))
    for mode in "sum", "mean", "max":
        bags = functools.partial(F.embedding_bag, mode=mode)
        yield (
            f"embedding_bag-{mode}/even",
            Workload(of(bags, lambda: indices().view(-1, 32), table)),
        )
        yield f"embedding_bag-{mode}/offsets", Workload(of(bags, indices, table, offsets))
    images = side // 256

    def grid() -> Tensor:
        """Its places are exact in float32, so that the reference takes the same nearest pixels."""
        return torch.randint(4096, (images, 256, 256, 2)) / 4096

    for mode in "nearest", "bilinear", "bicubic":
        sample = functools.partial(F.grid_sample, mode=mode, align_corners=False)
        yield f"grid_sample-{mode}/colour", Workload(of(sample, (images, 3, 256, 256), grid))
    yield "cdist/points", Workload(of(torch.cdist, (2 * side, 16), (side // 2, 16)))


def workloads(device: str) -> dict[str, Workload]:
    is_gpu = device == "cuda"
    side = 2048 if is_gpu else 1024
    groups = [each(side) for each in (_elementwise, _on_matrices, _indexed, _looked_up, _signals)]
    groups += [_layers(is_gpu), _recurrent(is_gpu)]
    return {name: workload for group in groups for name, workload in group}
