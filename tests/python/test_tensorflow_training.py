"""Gradients through TensorFlow's loops and branches, and steps of training on Keras's layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import pb
from agreement import assert_close, only_in_full

random = np.random.default_rng(0)
TOKENS = tf.constant(random.integers(1, 9, (2, 4)) * (np.arange(4) < [[4], [2]]), tf.int32)
IMAGES = tf.constant(random.normal(size=(2, 6, 6, 3)), tf.float32)


def attending(x):
    y = layers.MultiHeadAttention(2, 2, dropout=0.2)(x, x, use_causal_mask=True)
    return layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x + y))


def embedding(**options):
    return layers.Embedding(9, 4, **options)


MODELS = {
    "lstm": (TOKENS, lambda: [embedding(), layers.LSTM(3), layers.Dropout(0.3)]),
    "gru": (
        TOKENS,
        lambda: [
            embedding(mask_zero=True),
            layers.Bidirectional(layers.GRU(3, return_sequences=True, dropout=0.2)),
            layers.SimpleRNN(2, recurrent_dropout=0.2),
        ],
    ),
    "attention": (TOKENS, lambda: [embedding(), layers.Conv1D(4, 2, padding="causal"), attending]),
    "convolutions": (
        IMAGES,
        lambda: [
            layers.Conv2D(4, 3, padding="same", use_bias=False),
            layers.BatchNormalization(),
            layers.Activation("elu"),
            layers.MaxPooling2D(),
            layers.SeparableConv2D(3, 2, padding="same"),
            layers.UpSampling2D(interpolation="bilinear"),
            layers.AveragePooling2D(3, 2, "same"),
            layers.SpatialDropout2D(0.3),
            layers.Flatten(),
        ],
    ),
}


@only_in_full
@pytest.mark.parametrize("name", MODELS)
def test_a_keras_model_trains(name):
    """Dropout's seeds are variables, so it drops what it does in TensorFlow."""
    x, make_layers = MODELS[name]
    keras.utils.set_random_seed(0)
    y = given = keras.Input(x.shape[1:], dtype=x.dtype.name)
    for layer in make_layers():
        y = layer(y)
    model = keras.Model(given, layers.Dense(3)(y))
    optimizer = keras.optimizers.Adam(0.1, epsilon=0.01)
    optimizer.build(model.trainable_variables)
    tf.random.set_seed(None)

    def step(x, labels):
        with tf.GradientTape() as tape:
            loss = keras.losses.SparseCategoricalCrossentropy(True)(labels, model(x, training=True))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    variables = [*model.variables, *optimizer.variables]
    initial, states = [each.numpy() for each in variables], []
    for function in pb.jit(step), tf.function(step):
        for variable, contents in zip(variables, initial, strict=True):
            variable.assign(contents)
        losses = [function(x, tf.constant([2, 0])) for _ in range(2)]
        states.append(losses + [each.numpy() for each in model.variables])
    for ours, theirs in zip(*states, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_gradients_and_assignments_in_loops_and_branches():
    weight, count = tf.Variable([0.5, -1.5]), tf.Variable(0)

    def function(x):
        rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        with tf.GradientTape() as tape:
            tape.watch(x)
            state = x[0]
            for i in tf.range(1, tf.shape(x)[0]):
                state = tf.tanh(state * weight + x[i])
                rows = rows.write(i - 1, state)
                count.assign_add(1)
            if state[0] > 0:
                state = tf.exp(state) * weight
                count.assign_add(10)
            loss = tf.reduce_sum(state)
        return [rows.stack(), *tape.gradient(loss, [x, weight]), count + 0]

    x = tf.reshape(tf.range(8.0), [4, 2]) / 4
    compiled, expected = pb.jit(function), [tf.function(function)(y) for y in (x, -x)]
    count.assign(0)
    for given, results in zip((x, -x), expected, strict=True):
        assert_close(compiled(given), results)
