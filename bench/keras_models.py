"""Keras models on TensorFlow, with seeded random weights. Each builder gives one and its input."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

Model = tuple[Any, Any]


def built(stack: list[Any], example: Any) -> Model:
    model = keras.Sequential(stack)
    model(example)
    return model, example


def cnn(width: int = 32, batch: int = 8) -> Model:
    keras.utils.set_random_seed(0)
    stack = [
        layers.Conv2D(width, 3, padding="same"),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.MaxPooling2D(),
        layers.Conv2D(2 * width, 3, padding="same", groups=4, activation="relu"),
        layers.SeparableConv2D(4 * width, 3, strides=2, activation="relu"),
        layers.Conv2D(4 * width, 3, activation="relu"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(10),
    ]
    return built(stack, tf.random.normal((batch, 64, 64, 3)))


def lstm(width: int = 128, batch: int = 8) -> Model:
    """Each of its layers is a tf.while_loop."""
    keras.utils.set_random_seed(0)
    stack = [
        layers.Embedding(1000, width),
        layers.Bidirectional(layers.LSTM(width, return_sequences=True)),
        layers.LSTM(width),
        layers.Dense(10),
    ]
    return built(stack, tf.random.uniform((batch, 64), maxval=1000, dtype=tf.int32))
