"""TensorFlow's random ops: the stateless ones against its own numbers."""

import numpy as np
import tensorflow as tf

import edges
import pb
from agreement import IS_FULL_RUN, assert_close, only_in_full

NAMES = {"tf": tf, "r": tf.random, "raw": tf.raw_ops}
ARGUMENTS = {"seed": tf.constant([3, -8]), "x": tf.reshape(tf.range(-3.0, 12.0) / 4, [3, 5])}

STATELESS = "r.stateless_normal([3, 3], seed)"
RARER = """
    tf.nn.experimental.stateless_dropout(x, 0.4, seed)
    r.stateless_truncated_normal([199], seed); r.stateless_categorical(x, 7, seed)
    r.stateless_uniform([7], seed, -5, 9, tf.int32); r.stateless_uniform([7], seed, -5, 2**40, tf.int64)
    r.stateless_uniform([5], seed, dtype=tf.float64); r.stateless_uniform([5], seed, dtype=tf.float16)
    r.stateless_uniform([5], seed, dtype=tf.bfloat16); r.stateless_normal([5], seed, dtype=tf.float64)
    r.stateless_truncated_normal([61], seed, dtype=tf.float64); r.stateless_normal([5], seed, alg="philox")
    r.stateless_uniform([5], seed, None, None, tf.uint64); r.split(seed, 3); r.fold_in(seed, 4)
    raw.StatelessRandomUniform(shape=[2, 3], seed=seed); r.experimental.stateless_shuffle(tf.transpose(x), seed)
"""


def test_stateless_ops_give_tensorflows_numbers():
    functions = edges.expressions(STATELESS + RARER * IS_FULL_RUN, NAMES, ARGUMENTS)
    edges.check_elements(functions, ARGUMENTS.values(), pb.jit, lambda f: f, tf.nest.flatten)


@only_in_full
def test_a_generator_advances_as_in_tensorflow():
    ours, theirs = (tf.random.Generator.from_state([-300, 5, 7], "philox") for _ in range(2))
    draw = pb.jit(lambda: ours.uniform([3]))
    for _ in range(2):
        assert_close([draw(), ours.state], [theirs.uniform([3]), theirs.state], 0)


def test_stateful_ops_follow_the_seed_and_differ_in_each_call_and_turn():
    @pb.jit
    def draw(x):
        twins = [tf.random.uniform([50], seed=4) for _ in range(2)]
        return tf.map_fn(lambda row: row + tf.random.uniform([50]), x), *twins

    def draws(seed):
        tf.random.set_seed(seed)
        return np.array([np.vstack(draw(tf.zeros([2, 50]))) for _ in range(2)])

    first, again, other = draws(1), draws(1), draws(2)
    tf.random.set_seed(None)
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first[:, 2], first[:, 3])
    assert len(np.unique([first[:, :3], other[:, :3]])) == 600


@only_in_full
def test_stateful_ops_have_their_distributions():
    def moments(size=20_000):
        drawn = [
            tf.random.normal([size], 1, 2),
            tf.random.truncated_normal([size]),
            tf.random.uniform([size], 2, 5, tf.int32),
            tf.random.categorical([[0.0, 1, -np.inf, 2]], size),
            tf.random.gamma([size], 0.7, 2),
            tf.random.poisson([size], 3.0),
            tf.random.shuffle(tf.range(size))[: size // 2] / size,
        ]
        return tf.stack([tf.nn.moments(tf.reshape(tf.cast(x, "float32"), [-1]), 0) for x in drawn])

    tf.random.set_seed(0)
    np.testing.assert_allclose(pb.jit(moments, framework="tensorflow")(), moments(), 0.05, 0.03)
    tf.random.set_seed(None)
