"""Training a model of Flax's linen, whose state is all in arguments and results."""

import jax
import numpy as np
import optax
import pytest

import pb
from agreement import only_in_full

# It uses JAX's internals, so the newest Flax does not always import with the newest JAX.
linen = pytest.importorskip("flax.linen", exc_type=ImportError)


class Classifier(linen.Module):
    @linen.compact
    def __call__(self, images):
        x = linen.BatchNorm(use_running_average=False)(linen.Conv(4, (3, 3))(images))
        x = linen.max_pool(linen.gelu(x), (2, 2), (2, 2)).reshape(len(x), -1, 4)
        x += linen.MultiHeadAttention(2, dropout_rate=0.2, deterministic=False)(x)
        x = linen.RNN(linen.GRUCell(4))(linen.LayerNorm()(x))[:, -1]
        return linen.Dense(3)(linen.Dropout(0.3, deterministic=False)(x))


@only_in_full
def test_a_model_trains_with_dropout():
    """pb has JAX's own random bits, so it drops what JAX does."""
    model, optimizer = Classifier(), optax.adam(0.1, eps=0.01)
    images, labels = jax.random.normal(jax.random.key(0), (4, 6, 6, 3)), np.int32([2, 0, 1, 0])

    def loss_of(weights, statistics, key):
        variables = {"params": weights, **statistics}
        scores, statistics = model.apply(variables, images, rngs=key, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(scores, labels).mean(), statistics

    def step(weights, statistics, moments, key):
        key, own = jax.random.split(key)
        differentiated = jax.value_and_grad(loss_of, has_aux=True)
        (loss, statistics), gradients = differentiated(weights, statistics, own)
        updates, moments = optimizer.update(gradients, moments)
        return loss, (optax.apply_updates(weights, updates), statistics, moments, key)

    statistics = jax.jit(model.init)(jax.random.key(1), images)
    weights, results = statistics.pop("params"), []
    for function in pb.jit(step), jax.jit(step):
        state, losses = (weights, statistics, optimizer.init(weights), jax.random.key(2)), []
        for _ in range(3):
            loss, state = function(*state)
            losses.append(loss)
        results.append(jax.tree.leaves([losses, state[:-1]]))
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
