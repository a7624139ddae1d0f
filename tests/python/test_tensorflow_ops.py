"""Each of TensorFlow's rows, against TensorFlow itself."""

import numpy as np
import pytest
import tensorflow as tf

import pb
from agreement import check_expressions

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


@pytest.mark.parametrize("family", FAMILIES)
def test_jit(family):
    names = {"tf": tf, "nn": tf.nn, "gradient": gradient}
    check_expressions(FAMILIES[family], names, ARGUMENTS, pb.jit, tf.nest.flatten)
