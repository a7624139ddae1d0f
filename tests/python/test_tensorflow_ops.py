"""Each of TensorFlow's rows, against TensorFlow itself."""

from random import Random

import numpy as np
import pytest
import tensorflow as tf

import edges
import pb
from agreement import IS_FULL_RUN, check_expressions

random = np.random.default_rng(0)
ARGUMENTS = {
    "x": tf.constant(random.normal(size=(4, 6)), tf.float32),
    "y": tf.constant(random.random((4, 6)) + 0.5, tf.float32),
    "i": tf.constant(random.integers(-9, 9, (4, 6)), tf.int32),
    "k": tf.constant([2, 0, 3]),
    "m": tf.constant(random.random((4, 6)) > 0.5),
    "image": tf.constant(random.normal(size=(2, 9, 8, 4)), tf.float32),
    "w": tf.constant(random.normal(size=(3, 3, 4, 6)), tf.float32),
}

FAMILIES = {
    "complex": """
        tf.abs(tf.signal.rfft(x)), tf.signal.irfft(tf.signal.rfft(x, [9]) * tf.signal.rfft(y, [9]), [9])
        tf.math.imag(tf.signal.ifft2d(tf.signal.fft(tf.complex(x, y)) / (1 + 2j))[1:, ::-1])
        tf.signal.irfft2d(tf.math.conj(tf.signal.rfft2d(image, [4, 4]))), tf.math.angle(tf.complex(x, y[0]))
        tf.abs(tf.signal.stft(tf.reshape(image, [2, -1]), 20, 8))
        tf.math.real(tf.reduce_sum(tf.exp(tf.transpose(tf.cast(x, tf.complex64)) * 1j), 0))
    """,
    "pointwise": """
        x + 2 * y, x / y, i // 4, i % -4, y**x, tf.add_n([x, y, x]), tf.math.rsqrt(y), tf.square(i)
        tf.math.divide_no_nan(x, tf.round(x)), tf.atan2(x, y), tf.math.erfc(x), tf.sign(i), tf.tan(x)
        x > y, i != 2, m & ~m[::-1], tf.bitwise.left_shift(i, 2), tf.math.is_finite(x), tf.where(m, x, 0.0)
        tf.clip_by_value(x, -1, 1), tf.cast(x, tf.int32), tf.bitcast(x, tf.uint32), tf.maximum(x, y)
        nn.gelu(x), nn.silu(x), nn.elu(x), nn.selu(x), nn.softplus(x), nn.relu6(x * 9), nn.leaky_relu(x)
    """,
    "shapes": """
        tf.transpose(x), tf.reshape(x, [3, -1]), x[1], x[::-1, 1:5:2], x[None, ..., -2:], x[k[0]]
        tf.split(x, 3, 1), tf.split(x, [1, -1], 1), tf.stack([x, y], 1), tf.unstack(x), tf.concat([x, y], 0)
        tf.pad(x, [[1, 0], [2, 1]]), tf.pad(x, [[1, 0], [2, 1]], "REFLECT"), tf.pad(x, [[1, 0], [2, 1]], "SYMMETRIC")
        tf.range(5), tf.fill([2, 3], x[0, 0]), tf.tile(x, [2, 1]), tf.reverse(x, [1]), tf.squeeze(x[:1])
        tf.slice(x, [k[0], 1], [2, 3]), tf.one_hot(k, 4), tf.linalg.band_part(x, 1, -1), tf.size(x)
        tf.gather(x, k, axis=1), tf.gather(x, i % 6, batch_dims=1), tf.gather_nd(x, k[:, None]), tf.where(m)
        tf.tensor_scatter_nd_update(x, k[:, None], y[:3]), tf.scatter_nd(k[:, None], y[:3], [5, 6])
        tf.math.unsorted_segment_sum(x, i[:, 0] % 3, 3), nn.depth_to_space(image, 2), tf.boolean_mask(x, m)
    """,
    "reductions": """
        tf.reduce_sum(x), tf.reduce_mean(x, 0, True), tf.reduce_prod(y, 1), tf.reduce_any(m, 0)
        tf.argmax(x, 1), tf.cumsum(i, 1, True, True), nn.softmax(x), nn.log_softmax(x), tuple(nn.top_k(x, 2))
        tf.sort(x), tf.matmul(x, y, transpose_b=True), image @ w[0, 0], tf.einsum("ab,cb->ca", x, y)
        nn.moments(x, [0]), tf.norm(x), nn.sparse_softmax_cross_entropy_with_logits(k, x[:3])
    """,
    "layers": """
        nn.conv2d(image, w, 2, "SAME"), nn.conv2d(image, w, 1, [[0, 0], [1, 2], [0, 1], [0, 0]])
        nn.conv2d(image, w[:, :, :2], 1, "VALID"), nn.depthwise_conv2d(image, w, [1] * 4, "SAME")
        nn.atrous_conv2d(image, w, 2, "SAME"), nn.conv1d(image[0], w[0], 1, "SAME")
        nn.conv2d_transpose(image, tf.transpose(w, [0, 1, 3, 2]), [2, 18, 16, 6], 2)
        nn.max_pool2d(image, 3, 2, "SAME"), nn.avg_pool2d(image, 3, 2, "SAME"), nn.bias_add(x, y[0])
        tf.image.resize(image, [5, 12]), tf.image.resize(image, [5, 12], "nearest")
        gradient(lambda a, b: nn.max_pool2d(nn.relu(nn.conv2d(a, b, 2, "SAME")), 2, 1, "VALID"), image, w)
        gradient(lambda a, b: tf.tanh(nn.bias_add(a, b)) * b, x, y[0])
    """,
    "control": """
        tf.cond(tf.reduce_sum(x) > 0, lambda: x + y, lambda: x * y)
        tf.switch_case(k[0], [lambda: x, lambda: y, lambda: x - y])
        tf.while_loop(lambda n, a: n < k[2], lambda n, a: (n + 1, a * y), (0, x))
        tf.scan(lambda total, row: total * row, y), tf.map_fn(lambda row: row[::-1] + y[0], x)
    """,
}


def gradient(function, *tensors):
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        loss = tf.reduce_mean(tf.square(function(*tensors)))
    return tape.gradient(loss, tensors)


NAMES = {"tf": tf, "nn": tf.nn, "raw": tf.raw_ops, "v1": tf.compat.v1, "gradient": gradient}


@pytest.mark.parametrize("family", FAMILIES)
def test_jit(family):
    check_expressions(FAMILIES[family], NAMES, ARGUMENTS, pb.jit, tf.nest.flatten)


def check(text, arguments):
    functions = edges.expressions(text, NAMES, arguments)
    edges.check_elements(functions, arguments.values(), pb.jit, lambda f: f, tf.nest.flatten)


ON_INTEGERS = """
    tf.bitwise.left_shift(a, b); tf.bitwise.right_shift(a, b); a // tf.bitwise.bitwise_or(b // 4 * 4, 2)
"""
ON_FLOATS = """
    tf.argmax(tf.stack([a, b])); tf.argmin(tf.stack([a, b])); a // b; a % b; a**0.5; nn.selu(a)
    raw.SqrtGrad(y=a, dy=b); raw.RsqrtGrad(y=a, dy=b); raw.ReluGrad(gradients=a, features=b)
    nn.max_pool2d(tf.stack([a, b])[None], [2, 1], 1, "VALID")
    tf.bitcast(raw.Cast(x=a[3:], DstT=tf.bfloat16, Truncate=True), tf.int16)
"""


@pytest.mark.parametrize("type", edges.types("float32 int32", "float64 int64 uint8"))
def test_values_at_the_edges(type):
    arguments = dict(zip("ab", map(tf.constant, edges.pairs(type)), strict=True))
    check(ON_FLOATS if "float" in type else ON_INTEGERS, arguments)


RARER = """
    x[-9::-1]; tf.range(0.0, 0.3, 0.1); tf.gather_nd(image, i[:2, :, None] % 9, batch_dims=1)
    v1.image.resize_nearest_neighbor(tf.reshape(tf.range(2.0), [1, 2, 1, 1]), [82, 1])
    v1.image.resize_nearest_neighbor(tf.reshape(tf.range(14), [1, 14, 1, 1]), [23, 1], half_pixel_centers=True)
    tf.while_loop(lambda n, a: n > 0, lambda n, a: (n + 1, a + tf.gather(x, -k[0])), (k[1], y))
    tf.cond(k[0] < 0, lambda: tf.gather(x, -k[0]), lambda: x[0]); (tf.debugging.assert_positive(y), x)[1]
    tf.debugging.check_numerics(x, ""); tf.ensure_shape(x, [None, 6])
"""
IN_FULL_RUNS = """
    tf.gather(x, i % 6, batch_dims=-1); tf.math.unsorted_segment_sum(x, i % 4 - 1, 3); tf.reduce_mean(i, 1)
    x[-1:-9:-3, ..., None, 2]; tf.pad(x, [[4, 4], [0, 6]], "SYMMETRIC"); tf.one_hot(i, 3, axis=0); v1.where(m[:, 0], x, y)
    nn.max_pool2d(image, 3, 2, [[0, 0], [1, 2], [2, 0], [0, 0]]); nn.avg_pool3d(image[..., None], 2, 2, "SAME")
    nn.conv3d(image[None], w[None], [1, 1, 2, 2, 1], "SAME"); nn.conv2d(image, w, 1, "SAME", dilations=(2, 3))
    nn.conv2d_transpose(image, tf.transpose(w, [0, 1, 3, 2]), [2, 20, 17, 6], 2, "VALID")
    gradient(lambda a, b: nn.conv2d(a, b, (2, 3), [[0, 0], [1, 2], [0, 3], [0, 0]]), image, w)
    v1.nn.fused_batch_norm(image, *tf.unstack(y[:, :4]), is_training=False)[0]; nn.bias_add(image, image[0, :, 0, 0], "NCHW")
    tf.switch_case(-k[0], [lambda: x, lambda: y]); tf.TensorArray(tf.float32, 3, dynamic_size=True).write(1, x).stack()
"""


def test_rarer_attributes():
    check(RARER + IN_FULL_RUNS * IS_FULL_RUN, ARGUMENTS)


GRADIENTS = """
    gradient(lambda a: nn.elu(a) + nn.selu(a) + nn.leaky_relu(a) + nn.softsign(a) + raw.Softplus(features=a), x)
    gradient(lambda a, b: tf.concat([a[::-2, 1:], tf.math.reciprocal(b)[None, k[0], :5]], -2), x, y)
    gradient(lambda a: tf.transpose(tf.pad(a, [[1, 2], [3, 0]], "REFLECT"), [1, 0]) * y[0, :1], x)
    gradient(lambda a: tf.reduce_prod(a, 1), y); gradient(lambda a: tf.pad(a, [[4, 0], [1, 1]], "SYMMETRIC"), x)
    gradient(lambda a: nn.avg_pool2d(a, 3, 2, "SAME"), image); gradient(lambda a: nn.avg_pool3d(a[..., None], 2, 2, "SAME"), image)
    gradient(lambda a: nn.max_pool3d(a[..., None], 2, 2, "SAME"), image); gradient(lambda a: nn.lrn(a, 1, 2, 0.5, 0.7), image)
    gradient(lambda a: raw.MaxPoolV2(input=a, ksize=[1, 2, 3, 1], strides=[1, 2, 2, 1], padding="SAME"), image)
    gradient(lambda a, b: nn.depthwise_conv2d(a, b, [1, 2, 2, 1], "SAME"), image, w)
    gradient(lambda a, b: nn.conv3d(a[None], b[None], [1, 1, 2, 2, 1], "SAME"), image, w)
    gradient(lambda a, b: v1.nn.fused_batch_norm(a, b[0], b[1])[0] * image[0], image, y[:, :4])
    gradient(lambda a, b: v1.nn.fused_batch_norm(a, b[0], b[1], *tf.unstack(y[:2, :4]), is_training=False)[0], image, y[:, :4])
    gradient(lambda a: tf.image.resize(a, [5, 12]), image); gradient(lambda a: tf.image.resize(a, [5, 12], "nearest"), image)
    gradient(lambda a: tf.image.resize(a, [5, 12], "bicubic"), image); gradient(lambda a: tf.image.resize(a, [5, 12], antialias=True), image)
    gradient(lambda a: tf.scan(lambda total, row: tf.tanh(total * row), a), y); gradient(lambda a: tf.map_fn(lambda row: row * a[0], a), x)
    gradient(lambda a: tf.cond(k[0] > 0, lambda: tf.exp(a) * a, lambda: tf.sin(a * a)), x)
"""
ON_IMAGES = """
    tf.image.resize(image, [5, 12], "bicubic"); v1.image.resize_bicubic(image, [11, 5], True); tf.image.resize(image, [4, 11], "area")
    [tf.image.resize(image, [4, 11], how, antialias=True) for how in ("lanczos3", "gaussian", "bicubic")]
    tf.image.resize(image, [4, 11], "mitchellcubic"); tf.image.rgb_to_hsv(abs(image[..., :3]))
    tf.image.hsv_to_rgb(tf.sigmoid(image[..., :3])); tf.image.adjust_hue(abs(image[..., :3]), -0.3)
    tf.image.adjust_saturation(abs(image[..., :3]), 1.4); tf.image.adjust_contrast(image, 0.5)
    [tf.image.crop_and_resize(image, x[:3, :4] / 2 + 0.5, k % 2, [3, n], how, 7) for n, how in [(4, "bilinear"), (1, "nearest")]]
    [project(image, how, mode) for how, mode in zip(["BILINEAR", "NEAREST"] * 2, ["REFLECT", "WRAP", "CONSTANT", "NEAREST"])]
    tf.image.extract_patches(image, [1, 2, 3, 1], [1, 2, 2, 1], [1, 2, 1, 1], "SAME"); tf.image.non_max_suppression(x[:, :4], y[:, 0], 3, 0.05)
    nn.dilation2d(image, w[..., 0], [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]); nn.lrn(image, 1)
    v1.nn.fused_batch_norm(image, *tf.unstack(y[:, :4]), exponential_avg_factor=0.3)
"""
OTHERS = """
    tf.linalg.diag(x); tf.linalg.diag(x[:3, :4], k=(-1, 1), num_cols=5, padding_value=9); tf.linalg.diag(k, k=-2); tf.linalg.trace(image)
    [tf.linalg.diag_part(x, k=(-2, 3), padding_value=7, align=how) for how in ("RIGHT_LEFT", "LEFT_RIGHT")]; tf.linalg.diag_part(x, k=3)
    tf.linalg.set_diag(x, y[:3, :4], k=(-1, 1)); tf.linalg.tensor_diag(i[:2, :2]); tf.linalg.tensor_diag_part(w[:, :2, :3, :2])
    tf.linalg.cross(x[:, :3], y[:, :3]); tf.eye(3, 4); tf.math.reduce_euclidean_norm(x, 1); tf.linalg.adjoint(x)
    tf.math.xlog1py(x, y); tf.math.xdivy(tf.round(x), x); tf.bitcast(tf.math.nextafter(x, y), tf.int8); raw.PopulationCount(x=i)
    tf.math.cumulative_logsumexp(x, 1, True, True); nn.in_top_k(k * 3, x[:3], 2); raw.NthElement(input=x, n=2); raw.Mod(x=i, y=4)
    tf.roll(x, k[:2] - 1, [0, 1]); tf.reverse_sequence(image[:, :3], k, 2, 1); tf.math.invert_permutation(tf.argsort(x[0]))
    tf.gather(image, i[:2, :3] % 8, axis=2, batch_dims=1); tf.tensor_scatter_nd_sub(x, k[:, None], y[:3]); tf.dynamic_partition(x, i[:, 0] % 2, 2)
    tf.dynamic_stitch([[0, 2], [1, 2]], [x[:2], y[:2]]); raw.ListDiff(x=i[0], y=k); tf.unravel_index(k + 9, [4, 6]); tf.unique_with_counts(i[0] % 3)
    [f(x, i[:, 0] % 4 - 1, 4) for f in (tf.math.unsorted_segment_max, tf.math.unsorted_segment_min, tf.math.unsorted_segment_prod)]
    raw.DenseBincount(input=abs(i), size=5, weights=x); raw.Bincount(arr=abs(i), size=7, weights=k[:0]); tf.histogram_fixed_width(x, [-1.0, 1.0], 5)
    tf.searchsorted(tf.sort(x), y, "right"); raw.Bucketize(input=x, boundaries=[-0.5, 0, 1]); raw.SparseToDense(sparse_indices=k[1:], output_shape=[5], sparse_values=1, default_value=-1)
    raw.TensorStridedSliceUpdate(input=x, begin=[1, 5], end=[3, 0], strides=[1, -2], value=y[:2, :3])
    tf.TensorArray(tf.float32, 4).scatter(k, x[:3]).gather(k[::-1]); tf.TensorArray(tf.float32, 2).split(x, [2, 2]).concat()
    tf.TensorArray(tf.float32, 0, dynamic_size=True).write(0, x).write(1, y).stack()
"""


def project(images, interpolation, fill_mode):
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=[[1.7, 0.31, -9.1, -0.43, 2.1, 0.77, 0.01, 0.02]],
        output_shape=[7, 12],
        fill_value=3,
        interpolation=interpolation,
        fill_mode=fill_mode,
    )


NAMES["project"] = project


@pytest.mark.parametrize(
    "text", [GRADIENTS, ON_IMAGES, OTHERS], ids=["gradients", "images", "rest"]
)
def test_further_ops(text):
    listed = list(edges.expressions(text, NAMES, ARGUMENTS))
    check(";".join(listed if IS_FULL_RUN else Random(0).sample(listed, 1)), ARGUMENTS)


FAILING = """
    (tf.debugging.assert_positive(x), x)[1]; tf.debugging.check_numerics(x / 0, ""); tf.ensure_shape(tf.where(m), [3, 2])
    tf.gather(x, -k); tf.gather(x, k + 1)[0]; tf.gather_nd(x, -k[:, None]); tf.scatter_nd(-k[:, None], y[:3], [4, 6])
    tf.tensor_scatter_nd_update(x, -k[:, None], y[:3]); nn.sparse_softmax_cross_entropy_with_logits(k - 1, x[:3])
    i // k[1]; i % k[1]; i**-k[0]; tf.slice(x, [k[2], 0], [2, 1]); tf.linalg.band_part(x, k[2] * 2, 0)
    tf.TensorArray(tf.float32, 2).write(-k[0], x).stack()
    tf.while_loop(lambda n, a: n < 2, lambda n, a: (n + 1, a + tf.gather(x, -n)), (0, y))
"""


def test_a_run_fails_where_tensorflow_does():
    """They are the branches of one switch, which is compiled once."""
    functions = edges.expressions(FAILING, NAMES, ARGUMENTS)

    def total_of(function, tensors):
        return lambda: tf.cast(tf.reduce_sum(tf.nest.flatten(function(*tensors))[-1]), tf.int32)

    @pb.jit
    def run_one(number, *tensors):
        branches = [total_of(function, tensors) for function in functions.values()]
        return tf.switch_case(number, [*branches, lambda: number])

    assert run_one(tf.constant(-1), *ARGUMENTS.values()) == -1
    for number, function in enumerate(functions.values()):
        with pytest.raises(tf.errors.OpError):
            function(*ARGUMENTS.values())
        with pytest.raises(pb.Error):
            run_one(tf.constant(number), *ARGUMENTS.values())


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        (
            "nn.max_pool2d(image, [1, 1, 1, 2], [1, 1, 1, 2], 'VALID')",
            "along the batch or the channels",
        ),
        (
            "nn.depth_to_space(tf.zeros([1, 4, 2, 2, 4]), 2, data_format='NCHW_VECT_C')",
            "NCHW_VECT_C",
        ),
        ("tf.abs(tf.sin(tf.complex(x, y)))", "Sin, of complex numbers"),
        ("tf.signal.rfft(x)", "result is complex"),
        ("(tf.print(x), x)[1]", "PrintV2"),
        ("(tf.debugging.assert_positive(x, 'a \"gain\"'), x)[1]", 'assertion failed. a "gain"'),
    ],
)
def test_refusals_and_failures_name_their_cause(expression, words):
    with pytest.raises(pb.Error, match=words):
        pb.jit(edges.expressions(expression, NAMES, ARGUMENTS)[expression])(*ARGUMENTS.values())
