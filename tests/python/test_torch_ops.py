"""Each of ATen's rows, against PyTorch itself."""

import pytest
import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves

import pb
from agreement import IS_FULL_RUN, check_expressions
from pb.frontends.torch import backend

torch.manual_seed(0)
ARGUMENTS = {
    "x": torch.randn(4, 6),
    "y": torch.rand(4, 6) + 0.5,
    "i": torch.randint(-9, 9, (4, 6)),
    "k": torch.tensor([2, 0, 3]),
    "m": torch.randn(4, 6) > 0,
    "image": torch.randn(2, 4, 9, 8),
    "w": torch.randn(6, 2, 3, 3),
}

FAMILIES = {
    "pointwise": """
        x + 2 * y, x.sub(y, alpha=3), 1 - x, x / y, i / 4, i * 0.5, x + i, m + m, m * m, -i
        i // 4, i % -4, i.fmod(4), i.div(4, rounding_mode="trunc"), x.div(y, rounding_mode="floor")
        x.remainder(y), y**x, x**2, 2**x, y**-0.5, i**2, y.rsqrt(), y.log2(), y.log10(), x.exp2()
        x.tan(), x.sinh(), (y / 2).asin(), x.atan2(y - 1), x.erfc(), (y - 1).erfinv(), i.sin()
        (x * 1e30).hypot(y * 1e30), (x * 0).hypot(y * 0), (x / 0).hypot(y * torch.nan).isinf(), i.fmax(k[0])
        x.log().fmax(y), y.fmin(x.log()), m.fmin(m.flip(0))
        x.round(), x.trunc(), i.floor(), x.sign(), x.clamp(-1), x.clamp(-y, y), i.clamp(max=2)
        x > y, i <= 0.5, m == m.flip(0), m < m.flip(0), i.to(torch.uint8) < 300, x.isnan(), i.isinf()
        i & 6, i | m, i ^ i.flip(1), ~i, ~m, i << 2, i >> 1, x.logical_and(m), i.logical_not()
        torch.where(m, x, 0), x.masked_fill(m, -torch.inf), x.maximum(y), x.lerp(y, 0.3)
        F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.elu(x), F.selu(x), F.mish(x)
        F.hardswish(x), F.hardsigmoid(x), F.relu6(x * 9), F.leaky_relu(x), F.softplus(x), F.glu(x)
        x.to(torch.int32), x.bool(), x.double(), x.view(torch.int32), (x.half() * 1e-3).float() > 0
    """,
    "shapes": """
        x.T, x.view(3, -1), x[1], x[:, 1:5:2], x[None, ..., -2:], x[:1].expand(3, -1), x[:1].squeeze()
        x.flip(0, 1), x.repeat(2, 1, 2), x.roll(2, 1), x.unfold(1, 3, 2), x.diagonal(1), x.tril(-1)
        x.split([1, 5], 1), x.chunk(3, 1), x.unbind(), torch.cat([x, i], 1), torch.stack([x, y], -1)
        F.pad(x, (1, -2, 3, 0), value=7), F.pad(image, (1, 2, 0, 1), "reflect")
        F.pad(image, (1, 2, 0, 1), "replicate"), F.pad(image, (1, 2, 0, 1), "circular")
        torch.arange(5), torch.arange(1, 2, 0.25), torch.eye(3), torch.full_like(i, 3), x.new_ones(2)
        x.slice_scatter(y[:, :2], 1, 1, 3), x.slice_scatter(y[:2], 0, step=2), x.select_scatter(y[0], 0, -1)
        x.as_strided((3, 2), (2, 7), 1), F.pixel_shuffle(image, 2), torch.linspace(0, 1, 5)
        F.fold(F.unfold(image, 3, padding=1), (9, 8), 3, padding=1), x.repeat_interleave(2, 0)
    """,
    "indexing": """
        x[k], x[:, k], x[k, k], image[:, k, :, k], image[:, k[:, None], k], x.index_select(1, k)
        F.embedding(k, x), x.gather(1, i.abs()[:3] % 6), F.one_hot(k, 5), x[m], i.nonzero()
        x.index_put((k,), y[0]), x.index_put((k, k), y[0, :3], accumulate=True), x.index_fill(1, k, 2)
        x.index_put((m,), torch.tensor(3.0)), x.index_add(0, k, y[:3]), x.masked_scatter(m, y)
        x.scatter(1, k[None], 5.0), x.scatter_add(0, i.abs() % 4, y), x.scatter(0, k[:, None], y)
        x.scatter_reduce(0, i.abs() % 4, y, "amax", include_self=False)
        x.scatter_reduce(0, i.abs() % 4, y, "mean"), x.take(k[0]), x.take(i)
    """,
    "counting": """
        torch.searchsorted(x.sort().values, y, right=True), torch.bucketize(i, k.sort().values)
        i.unique(return_inverse=True, return_counts=True), x.log().unique(), m.unique(dim=1)
        m.unique_consecutive(return_counts=True), i.abs().flatten().bincount(), k.bincount(y[0, :3], 6)
        x.histc(4), x.histc(3, -1, 1), tuple(i.mode()), tuple(x.log().nanmedian(1)), tuple(i.cummax(1))
        x[:3].repeat_interleave(k, 0), x.masked_select(m), torch.nonzero_static(m, size=20)
        k.to(torch.uint8).bincount(), k.bincount(k)
        x.new_ones(k.sum().item()), x[: k[0].item()] + 1, x[:, (-k[2]).item() :] + 1
    """,
    "reductions": """
        x.sum(), m.sum(1), x.mean((0, 1), True), y.prod(0), x.amax(1), x.min(), m.any(0), i.all()
        x.var(1), x.std(correction=0), torch.var_mean(x, 0, keepdim=True), x.norm(dim=1), x.logsumexp(0)
        tuple(x.max(1)), tuple(x.min(0, True)), x.argmax(), x.argmin(1), i.cumsum(1), y.cumprod(0)
        x.softmax(0), x.log_softmax(-1), tuple(x.topk(2)), tuple(x.sort(0, True)), i.argsort(stable=True)
        tuple(x.median(0)), x.median(), tuple(x.kthvalue(2, 1, True))
        x @ y.T, x @ y[0], image @ image.mT, torch.addmm(x[:, :4], x, y.T, beta=2, alpha=3)
        x[:, :1].norm(dim=-1), torch.cdist(x[:0], y, torch.inf), F.bilinear(x, y, image[0, :, :6, :6])
        F.linear(x, y, x[:, 0]), torch.einsum("ab,cb->ca", x, y), F.cross_entropy(x[:3], k)
    """,
    "layers": """
        F.conv2d(image, w, x[0], stride=2, padding=1, groups=2), F.conv1d(image[0], w[..., 0].repeat(1, 5, 1)[:, :9])
        F.conv_transpose2d(image, w[:4], stride=2, padding=1, output_padding=1, groups=2)
        F.max_pool2d(image, 3, 2, 1, ceil_mode=True, return_indices=True), F.max_pool1d(image[0], 2)
        F.avg_pool2d(image, 3, 2, 1), F.avg_pool2d(image[0], 2, padding=1, count_include_pad=False)
        F.adaptive_avg_pool2d(image, 1), F.adaptive_avg_pool2d(image, (4, 4))
        F.batch_norm(image, x[:, 0], y[:, 0], y[:, 1]), F.batch_norm(image, None, None, training=True)
        F.layer_norm(x, [6], y[0], x[0]), F.layer_norm(image, [9, 8]), F.group_norm(image, 2, y[:, 0])
        torch.ops.aten._fused_rms_norm(x, [6], y[0], None), torch.ops.aten._fused_rms_norm(image, [9, 8], None, 0.1)
        F.instance_norm(image), F.rms_norm(x, [6], y[0], 1e-6), F.normalize(x)
        F.interpolate(image, scale_factor=2), F.interpolate(image, (5, 11), mode="nearest-exact")
        F.interpolate(image, scale_factor=1.5, mode="bilinear"), F.interpolate(image, 7, mode="bicubic")
        F.interpolate(image, (4, 13), mode="bilinear", align_corners=True)
        F.interpolate(image, 4, mode="bilinear", antialias=True)
        F.grid_sample(image, image[..., :2] / 2, align_corners=False)
        F.scaled_dot_product_attention(image, image, image, is_causal=True)
        F.scaled_dot_product_attention(image, image[:, :2], image[:, 2:], enable_gqa=True, scale=0.1)
        F.scaled_dot_product_attention(x, y, y, m[:, :4] | torch.eye(4, dtype=torch.bool))
    """,
}

NAMES = {"torch": torch, "F": functional}


@pytest.mark.parametrize("family", FAMILIES)
def test_frozen(family):
    check_expressions(FAMILIES[family], NAMES, ARGUMENTS, pb.jit(freeze=True), tree_leaves)


@pytest.mark.parametrize("family", [x for x in FAMILIES if IS_FULL_RUN or x != "counting"])
def test_torch_compile(family):
    def compiler(function):
        return torch.compile(function, backend=backend.compile, fullgraph=True)

    check_expressions(FAMILIES[family], NAMES, ARGUMENTS, compiler, tree_leaves)


@pytest.mark.parametrize(("ratio", "aligned"), [(2, False), (-1, True), (5, True)])
def test_regions_of_interest(ratio, aligned):
    vision = pytest.importorskip("torchvision")

    def pool(x, regions):
        return vision.ops.roi_align(x, regions, (3, 2), 0.5, ratio, aligned)

    regions = torch.tensor([[1, 2, 3, 30, 17], [0, -6, -4, 5, 5], [1, 9, 9, 9.5, 9.5]])
    given = torch.randn(2, 11, 12, 14), regions
    torch.testing.assert_close(pb.jit(pool, freeze=True)(*given), pool(*given))
