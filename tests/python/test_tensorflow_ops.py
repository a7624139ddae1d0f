"""Each of TensorFlow's rows, against TensorFlow itself."""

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
