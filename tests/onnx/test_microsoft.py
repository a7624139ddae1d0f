"""The ops of com.microsoft, and the experimental ones, give ONNX Runtime's answers."""

import os

import ml_dtypes
import numpy as np
import pytest

import folders
from engines import Compiled, Interpreted, Refusal
from single_nodes import Fixed, Node, floats, integers, positive, start_again

start_again()


def own(op, *inputs, **rest):
    return Node(f"com.microsoft.{op}", *inputs, **rest)


def weights(*shape):
    return Fixed(floats(*shape) / 3)


def codes(kind, *shape):
    """Of 7 bits if they are signed, since ONNX Runtime's sums saturate on AVX2."""
    return integers(kind, -64, 64, *shape) if kind == np.int8 else integers(kind, 0, 256, *shape)


def attention(*rest, columns=48, **attributes):
    inputs = floats(2, 3, 16), weights(16, columns), weights(columns)
    return own("Attention", *inputs, *rest, num_heads=2, **attributes)


def heads(*rest, keys=5, **attributes):
    inputs = floats(2, 3, 16), floats(2, keys, 16), floats(2, keys, 16)
    return own("MultiHeadAttention", *inputs, *rest, num_heads=2, **attributes)


def groups(lengths, queries, past, *rest, total=None, is_packed=False, **attributes):
    batch = len(lengths)
    new = [floats(batch, queries, width) for width in (64, 32, 32)]
    new = [np.concatenate(new, -1), None, None] if is_packed else new
    cache = [None if past is None else floats(batch, 2, past, 16) for _ in range(2)]
    # Where a run has nothing, ONNX Runtime gives zeros and pb what was there.
    for part in cache if past else ():
        for row, length in zip(part, lengths, strict=True):
            row[:, max(length - queries, 0) :] = 0
    sizes = np.int32(lengths) - 1, np.int32(total or max(lengths))
    attributes = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **attributes}
    return own("GroupQueryAttention", *new, *cache, *sizes, *rest, **attributes)


def embedding(segments=True, *rest, **attributes):
    ids = integers("i4", 0, 9, 2, 3), integers("i4", 0, 2, 2, 3) if segments else None
    tables = weights(9, 8), weights(5, 8), weights(2, 8) if segments else None
    return own(
        "EmbedLayerNormalization", *ids, *tables, weights(8), weights(8), *rest, **attributes
    )


def experts(activation, width=1, **attributes):
    layers = weights(4, 8 * width, 16), weights(4, 8 * width), weights(4, 16, 8), weights(4, 16)
    inputs = floats(5, 16), floats(5, 4), *layers
    return own("MoE", *inputs, k=2, activation_type=activation, **attributes)


def quantized_experts(bits, blocks=(), has_zeros=False, **attributes):
    layers = [
        Fixed(part)
        for rows in (64, 32)
        for part in (
            codes(np.uint8, 4, rows, 4 * bits),
            positive(4, rows, *blocks) / 2 ** (bits - 4),
            floats(4, rows),
        )
    ]
    zeros = [Fixed(codes(np.uint8, 4, rows, bits // 4)) for rows in (64, 32) if has_zeros]
    return own(
        "QMoE", floats(5, 32), floats(5, 4), *layers, None, None, None, *zeros,
        k=2, activation_type="swiglu", swiglu_fusion=1, expert_weight_bits=bits, **attributes,
    )  # fmt: skip


def look_up(kind, shape, blocks, zeros=None, **attributes):
    low, high = {"int4": (-8, 8), "uint4": (0, 16), "uint8": (0, 256)}[np.dtype(kind).name]
    table = Fixed(integers(kind, low, high, *shape)), integers("i8", -4, 4, 2, 3)
    points = zeros and Fixed(integers(kind, low, high, *zeros))
    return own(
        "GatherBlockQuantized",
        *table,
        Fixed(positive(*blocks)),
        points,
        block_size=16,
        **attributes,
    )


def operand(*shape):
    return codes(np.uint8, *shape), Fixed(positive()), Fixed(np.uint8(120))


def lstm(*channels, **attributes):
    matrices = Fixed(codes(np.int8, 2, 8, 16)), Fixed(codes(np.int8, 2, 4, 16))
    scale = Fixed(positive(2, *channels) / 4), Fixed(np.zeros((2, *channels), np.int8))
    return own(
        "DynamicQuantizeLSTM", floats(5, 1, 8), *matrices, weights(2, 32), *[None] * 4, *scale * 2,
        hidden_size=4, direction="bidirectional", outputs=3, tolerance=5e-3, **attributes,
    )  # fmt: skip


TABLES = weights(12, 8), weights(12, 8)
HALF_TABLES = weights(12, 4), weights(12, 4)
MASK = np.int32([[1, 1, 0], [0, 0, 0]])
IMAGE = floats(2, 3, 5, 6)
SUM_TOO = ["y", "", "", "sum"]

NODES = {
    "attention": attention(),
    "attention with lengths": attention(np.int32([2, 3])),
    "attention with starts": attention(np.int32([3, 2, 1, 0])),
    "attention with a mask": attention(MASK, mask_filter_value=-5.0, scale=0.2),
    "attention with a mask of rank 3": attention(integers("i4", 0, 2, 2, 3, 3), tolerance=2e-3),
    "attention with a past": attention(None, floats(2, 2, 2, 4, 8), unidirectional=1, outputs=2),
    "attention with a bias": attention(np.int32([2, 3]), None, floats(1, 2, 3, 3)),
    "attention with wider values": attention(columns=40, qkv_hidden_sizes=[8, 8, 24]),
    "quantised attention": own(
        "QAttention", codes(np.uint8, 2, 3, 16), Fixed(codes(np.int8, 16, 48)), weights(48),
        positive(), Fixed(positive(48) / 4), np.int32([2, 3]), np.uint8(120),
        Fixed(np.zeros(48, np.int8)), floats(2, 2, 2, 1, 8),
        num_heads=2, unidirectional=1, outputs=2,
    ),
    "heads": heads(),
    "heads with biases": heads(weights(48), np.int32([2, 5]), floats(2, 1, 3, 5), scale=0.3),
    "heads with a past": heads(
        None, np.int32([[1, 0, 1, 1, 1]] * 2), None, floats(2, 2, 2, 8), floats(2, 2, 2, 8),
        keys=3, unidirectional=1, outputs=3,
    ),
    "heads that give scores": heads(
        None, None, floats(1, 2, 3, 7), floats(2, 2, 2, 8), floats(2, 2, 2, 8),
        outputs=["y", "k", "v", "scores"],
    ),
    "heads of an earlier run": own(
        "MultiHeadAttention", floats(2, 3, 16), floats(2, 2, 5, 8), floats(2, 2, 5, 8), weights(48),
        num_heads=2,
    ),
    "groups without a past": groups([3, 3], 3, None),
    "groups on a padded prompt": groups([4, 2], 4, 0, *TABLES, do_rotary=1, local_window_size=2),
    "groups on a token": groups([6, 3], 1, 5, *TABLES, do_rotary=1, rotary_interleaved=1),
    "groups on more tokens": groups([7], 3, 4, *TABLES, do_rotary=1, is_packed=True),
    "groups with room": groups([6, 3], 1, 10, softcap=2.0, scale=0.5, local_window_size=4),
    "groups with room on a prompt": groups([3], 3, 10),
    "groups with positions": groups([6, 3], 1, 5, *TABLES, np.int64([[9], [1]]), do_rotary=1),
    "groups with positions on a prompt": groups(
        [3, 3], 3, 0, *TABLES, np.int64([[2, 3, 4], [1, 1, 5]]), do_rotary=1
    ),
    "groups with a bias": groups([3, 3], 3, 0, None, None, None, floats(2, 1, 3, 3)),
    "groups with sinks": groups([6, 3], 1, 5, None, None, None, None, weights(4)),
    "groups with a smooth softmax": groups([3], 3, 0, smooth_softmax=1),
    "groups in both directions": groups([4, 2], 4, 0, causal=0),
    "rotary": own("RotaryEmbedding", floats(2, 3, 32), integers("i8", 0, 12, 2, 3), *TABLES),
    "rotary from an offset": own(
        "RotaryEmbedding", floats(2, 2, 3, 16), np.int64([4]), *TABLES, interleaved=1
    ),
    "rotary of a part": own(
        "RotaryEmbedding", floats(2, 3, 32), np.int64([4]), *HALF_TABLES,
        num_heads=2, rotary_embedding_dim=8, scale=1.0,
    ),
    "linear attention": own(
        "LinearAttention", *(floats(2, 3, 8) / 2 for _ in range(3)), floats(2, 2, 4, 4),
        -positive(2, 3, 2), positive(2, 3, 2), q_num_heads=2, kv_num_heads=2, outputs=2,
    ),
    "causal convolution": own(
        "CausalConvWithState", floats(2, 4, 5), weights(4, 1, 3), weights(4), floats(2, 4, 2),
        activation="silu", ndim=1, outputs=2,
    ),
    "skip": own("SkipLayerNormalization", floats(2, 3, 8), floats(3, 8), weights(8)),
    "skip with a sum": own(
        "SkipLayerNormalization", floats(2, 3, 8), floats(2, 3, 8), weights(8), weights(8),
        weights(8), epsilon=0.1, outputs=SUM_TOO,
    ),
    "skip of halves": own(
        "SkipLayerNormalization", *floats(2, 2, 3, 8).astype("f2"), Fixed(floats(8).astype("f2")),
        outputs=SUM_TOO, tolerance=2e-3,
    ),
    "simplified skip": own(
        "SkipSimplifiedLayerNormalization", floats(2, 3, 8), floats(2, 3, 8), weights(8),
        weights(8), epsilon=0.1, outputs=SUM_TOO,
    ),
    "simplified norm": Node("SimplifiedLayerNormalization", IMAGE, weights(5, 6), axis=2),
    "embedding": embedding(True, MASK, outputs=3, epsilon=0.1),
    "embedding with positions": embedding(False, None, np.int32([[4, 0, 2]]), outputs=2),
    "quantised embedding": own(
        "QEmbedLayerNormalization", integers("i4", 0, 9, 2, 3), integers("i4", 0, 2, 2, 3),
        *(Fixed(codes(np.uint8, *shape)) for shape in ((9, 8), (5, 8), (2, 8), (8,), (8,))), MASK,
        *(Fixed(positive()) for _ in range(5)), *(Fixed(codes(np.uint8)) for _ in range(5)),
        outputs=2,
    ),
    "gelu": own("Gelu", IMAGE),
    "gelu with a bias": own("BiasGelu", IMAGE, weights(6)),
    "fast gelu": own("FastGelu", IMAGE, weights(6)),
    "quick gelu": own("QuickGelu", IMAGE),
    "quick gelu with alpha": own("QuickGelu", IMAGE, alpha=1.0),
    **{
        f"convolution with {name}": own(
            "FusedConv", IMAGE, weights(4, 3, 3, 3), weights(4), floats(2, 4, 5, 3),
            pads=[1] * 4, strides=[1, 2], activation=name, activation_params=parameters,
        )
        for name, parameters in {
            "Relu": None, "LeakyRelu": [0.3], "Clip": [-0.5, 1.0], "HardSigmoid": [0.3, 0.4]
        }.items()
    },
    **{
        f"product with {name}": own(
            "FusedGemm", floats(3, 4), weights(5, 4), weights(5),
            transB=1, alpha=0.5, beta=2.0, activation=name, **parameters,
        )
        for name, parameters in {
            "Tanh": {},
            "Selu": {"activation_alpha": 1.5, "activation_gamma": 0.5},
            "ScaledTanh": {"activation_alpha": 1.5, "activation_beta": 0.5},
        }.items()
    },
    "scaled product": own(
        "FusedMatMul", floats(2, 4, 3), floats(5, 4), transA=1, transB=1, alpha=0.3
    ),
    "product of batches": own(
        "FusedMatMul", floats(3, 2, 6, 4), floats(5, 2, 6, 4),
        transBatchA=1, transBatchB=1, transB=1
    ),
    "distances": own("CDist", floats(3, 4), weights(5, 4), metric="euclidean"),
    "grid": own("GridSample", IMAGE, floats(2, 3, 3, 2), mode="bicubic", align_corners=1),
    "new axis": own("ExpandDims", IMAGE, Fixed(np.int32(-2))),
    "triangle": own("Trilu", IMAGE, Fixed(np.int64(1)), upper=0),
    "tuples": own("GatherND", IMAGE, np.int64([[1, 2], [0, 1]])),
    "pooling of channels": own("NhwcMaxPool", codes(np.uint8, 2, 5, 6, 3), kernel_shape=[2, 3]),
    "quantised convolution": own(
        "QLinearConv", *operand(2, 5, 6, 3), Fixed(codes(np.int8, 4, 3, 2, 2)),
        Fixed(positive() / 9), Fixed(np.int8(0)), *operand()[1:], channels_last=1,
    ),
    "choice of codes": own("QLinearWhere", floats(9) > 0, *operand(9), *operand(9), *operand()[1:]),
    "integer product": own(
        "MatMulIntegerToFloat", codes(np.uint8, 2, 3, 8), Fixed(codes(np.int8, 8, 5)), positive(1),
        Fixed(positive(5)), np.uint8([7]), Fixed(codes(np.int8, 5)), weights(5),
    ),
    "dynamic product": own(
        "DynamicQuantizeMatMul", floats(2, 3, 8), Fixed(codes(np.int8, 8, 5)), Fixed(positive(5)),
        None, weights(5),
    ),
    "dynamic product of unsigned": own("DynamicQuantizeMatMul", floats(3, 8), *operand(8, 5)),
    "dynamic lstm": lstm(),
    "dynamic lstm by channels": lstm(16),
    "look-up of int4": look_up(ml_dtypes.int4, (5, 40), (5, 3)),
    "look-up of uint4": look_up(ml_dtypes.uint4, (5, 40), (5, 3)),
    "look-up with zero points": look_up(ml_dtypes.uint4, (5, 40), (5, 3), (5, 3)),
    "look-up across blocks": look_up(ml_dtypes.int4, (20, 5), (2, 5), (2, 5), quantize_axis=0),
    "look-up of columns": look_up(ml_dtypes.int4, (20, 5), (2, 5), quantize_axis=0, gather_axis=1),
    "look-up of nibbles": look_up(np.uint8, (5, 24), (5, 3), (5, 2)),
    "look-up of bytes": look_up(np.uint8, (5, 32), (5, 2), bits=8),
    "look-up of two bits": look_up(np.uint8, (5, 8), (5, 2), bits=2),
    **{
        f"product by table {kind}": own(
            "MatMulBnb4", floats(3, 23), Fixed(codes(np.uint8, 58)), Fixed(positive(8) * 30),
            K=23, N=5, block_size=16, quant_type=kind,
        )
        for kind in (0, 1)
    },
    **{f"experts with {name}": experts(name) for name in ("relu", "gelu", "silu", "identity")},
    "experts with swiglu": experts(
        "swiglu", 2, swiglu_fusion=1, swiglu_limit=1.0, activation_alpha=1.7, activation_beta=1.0,
        normalize_routing_weights=1,
    ),
    "experts of four bits": quantized_experts(4, normalize_routing_weights=1),
    "experts of eight bits": quantized_experts(8),
    "experts in blocks": quantized_experts(4, (2,), True, block_size=16),
    "affine": Node("Affine", IMAGE, alpha=2.0, beta=-1.0, opset=9),
    "scale": Node("Scale", IMAGE, scale=2.0, opset=9),
    "scaled tanh": Node("ScaledTanh", IMAGE, alpha=2.0, beta=-0.5, opset=9),
    "parametric softplus": Node("ParametricSoftplus", IMAGE, alpha=2.0, beta=-0.5, opset=9),
    "image scaler": Node("ImageScaler", IMAGE, scale=2.0, bias=[1.0, 2.0, 3.0], opset=8),
    "crop": Node("Crop", IMAGE, border=[1, 2, 0, 1], opset=9),
    "crop to a size": Node("Crop", IMAGE, border=[1, 2, 0, 0], scale=[2, 4], opset=9),
    "dynamic slice": Node(
        "DynamicSlice", IMAGE, *(Fixed(np.int64(x)) for x in ([1, -3], [9, -1], [1, 3])), opset=9
    ),
    **{
        f"standardising {across} {variance}": Node(
            "MeanVarianceNormalization", IMAGE, across_channels=across, normalize_variance=variance,
            opset=8,
        )
        for across, variance in ((0, 1), (1, 1), (0, 0))
    },
}  # fmt: skip

# The others are made of ops whose kernels have tests of their own.
COMPILED = ["groups on a token", "look-up of nibbles", "experts in blocks"]


@pytest.mark.parametrize("name", NODES)
def test_it_agrees_with_onnx_runtime(name, tmp_path):
    NODES[name].check(tmp_path)


@pytest.mark.parametrize("name", NODES if os.environ.get("PB_TEST_ALL") == "1" else COMPILED)
def test_it_compiles(name, tmp_path):
    NODES[name].check_compiled(tmp_path)


@pytest.mark.parametrize("name", ["attention with lengths", "groups with sinks"])
def test_attention_is_one_launch(pb, name, tmp_path):
    pb("compile", NODES[name].save(tmp_path), "-o", tmp_path / "m.pbart", "--dump", tmp_path)
    (schedule,) = tmp_path.glob("*/schedule-0.txt")
    assert schedule.read_text().count(": attention") == 1


def test_ops_that_onnx_runtime_has_only_on_gpus(tmp_path):
    def last(x):
        return np.moveaxis(x, 1, -1)

    (x, skip), (gamma, beta, bias) = floats(2, 2, 4, 3, 3), floats(3, 4)
    (y,) = Node("GroupNormalization", x, gamma, beta, num_groups=2).expected(tmp_path)
    own("GroupNorm", x, gamma, beta, groups=2, activation=0, channels_last=0).check(tmp_path, [y])
    node = own(
        "SkipGroupNorm", last(x - skip) - bias, gamma, beta, last(skip), bias,
        groups=2, activation=1, outputs=2,
    )  # fmt: skip
    node.check(tmp_path, [last(y / (1 + np.exp(-y))), last(x)])

    w = floats(5, 4, 2, 3)
    (y,) = Node("Conv", x, w, pads=[1, 0, 1, 0]).expected(tmp_path)
    own("NhwcConv", last(x), last(w), pads=[1, 0, 1, 0]).check(tmp_path, [last(y)])

    x = floats(2, 3, 4)
    own("BiasAdd", x, bias, x).check(tmp_path, [2 * x + bias])
    (gates,) = Node("Gelu", (x + bias)[..., 2:]).expected(tmp_path)
    own("BiasSplitGelu", x, bias).check(tmp_path, [(x + bias)[..., :2] * gates])


def test_packed_operands_are_the_separate_ones(tmp_path):
    apart = heads(keys=3)
    q, k, v = (x.reshape(2, 3, 2, 8) for x in apart.inputs)
    expected = apart.expected(tmp_path)
    own("MultiHeadAttention", np.stack([q, k, v], 3), num_heads=2).check(tmp_path, expected)
    pairs = np.stack([k, v], 3)
    own("MultiHeadAttention", apart.inputs[0], pairs, num_heads=2).check(tmp_path, expected)


def test_groups_normalise_their_queries_and_keys(tmp_path):
    scales = floats(2, 16)
    node = groups([3], 3, 0, *TABLES, *[None] * 5, *scales, do_rotary=1, k_norm_epsilon=0.5)
    normalised = []
    for x, scale, epsilon in zip(node.inputs, scales, (1e-6, 0.5), strict=False):
        rows = x.reshape(-1, 16)
        rows = rows / np.sqrt((rows**2).mean(1, keepdims=True) + epsilon) * scale
        normalised.append(rows.reshape(x.shape))
    plain = groups([3], 3, 0, do_rotary=1)
    plain.inputs = (*normalised, *node.inputs[2:9])
    node.check(tmp_path, plain.expected(tmp_path))


def test_the_last_of_equal_experts_are_taken(tmp_path):
    node = experts("relu")
    node.inputs = node.inputs[0], np.float32([[1, 1, 0, 1]] * 3 + [[0] * 4] * 2), *node.inputs[2:]
    node.check(tmp_path, node.expected(tmp_path))


def test_a_third_layer_of_experts_is_the_other_half_of_the_first(tmp_path):
    woven = experts("swiglu", 2, swiglu_fusion=1)
    x, router, up, bias, *down = woven.inputs
    gate, other = ([Fixed(each.array[:, i::2]) for each in (up, bias)] for i in (0, 1))
    expected = woven.expected(tmp_path)
    own("MoE", x, router, *gate, *down, *other, k=2, activation_type="silu").check(
        tmp_path, expected
    )
    halves = [Fixed(np.hstack([a.array, b.array])) for a, b in zip(gate, other, strict=True)]
    node = own("MoE", x, router, *halves, *down, k=2, activation_type="swiglu", swiglu_fusion=2)
    node.check(tmp_path, expected)


REFUSED = {
    "do_rotary": attention(do_rotary=1),
    "one or two entries": attention(np.int32([1, 2, 3])),
    "k_quant_type": groups([3], 3, 0, k_quant_type="PER_TENSOR"),
    "seqlens_k": groups([6], 1, 3, total=4),
    "out of range": own("RotaryEmbedding", floats(1, 1, 16), np.int64([[-1]]), *TABLES),
    "'scale'": own("RotaryEmbedding", floats(1, 1, 16), np.int64([0]), *TABLES, scale=2.0),
    "'Mish'": own("FusedGemm", floats(2, 2), floats(2, 2), activation="Mish"),
    "use_sparse_mixer": experts("relu", use_sparse_mixer=1),
    "within the image": Node("Crop", IMAGE, border=[4, 0, 3, 0], opset=9),
}


@pytest.mark.parametrize("message", REFUSED)
def test_it_refuses(message, tmp_path):
    node = REFUSED[message]
    with pytest.raises(Refusal, match=message):
        Interpreted(node.save(tmp_path)).run(node.given)


def test_one_program_decodes_with_a_growing_cache(save):
    path = save(
        21,
        """(float[batch, sequence, 64] qkv, int32[batch, total] mask,
            float[batch, 1, past, 16] k, float[batch, 1, past, 16] v)
        => (float[?, ?, ?] y, float[?, ?, ?, ?] k2, float[?, ?, ?, ?] v2)
        <int64 one = {1}, int64[1] axes = {1}, int32 unit = {1}> {
            lengths = ReduceSum<keepdims = 0>(mask, axes)
            lasts = Sub(lengths, unit)
            shape = Shape(mask)
            wide = Gather(shape, one)
            total = Cast<to = 6>(wide)
            y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
                qkv, "", "", k, v, lasts, total)
        }""",
    )
    engine, peer = Compiled(path), folders.onnx_runtime(path)
    k = v = floats(1, 1, 0, 16)
    for count in (5, 1, 3, 1):
        mask = np.ones((1, k.shape[2] + count), np.int32)
        given = {"qkv": floats(1, count, 64), "k": k, "v": v, "mask": mask}
        _, k, v = actual = engine.run(given)
        folders.assert_same(actual, peer.run(None, given), 1e-5, 1e-5)
