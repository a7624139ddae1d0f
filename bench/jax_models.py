"""Flax models with seeded random weights. Each builder gives a function and its input."""

from collections.abc import Callable
from typing import Any

import jax
from flax import linen as nn

Model = tuple[Callable[..., Any], Any]


class Cnn(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Any) -> Any:
        for level in range(3):
            x = nn.Conv(self.width << level, (3, 3))(x)
            x = nn.relu(nn.BatchNorm(use_running_average=True)(x))
            x = x + nn.Conv(self.width << level, (3, 3), feature_group_count=4)(x)
            x = (nn.avg_pool if level else nn.max_pool)(x, (2, 2), (2, 2))
        return nn.Dense(10)(x.mean((1, 2)))


class Block(nn.Module):
    @nn.compact
    def __call__(self, x: Any, mask: Any) -> tuple[Any, None]:
        x = x + nn.SelfAttention(num_heads=4)(nn.LayerNorm()(x), mask=mask)
        hidden = nn.gelu(nn.Dense(4 * x.shape[-1])(nn.LayerNorm()(x)))
        return x + nn.Dense(x.shape[-1])(hidden), None


class Transformer(nn.Module):
    """Its layers are one scan."""

    width: int

    @nn.compact
    def __call__(self, ids: Any) -> Any:
        stacked = {"variable_axes": {"params": 0}, "split_rngs": {"params": True}}
        layers = nn.scan(Block, in_axes=nn.broadcast, length=4, **stacked)
        x, _ = layers()(nn.Embed(1000, self.width)(ids), nn.make_causal_mask(ids))
        return nn.Dense(1000)(nn.LayerNorm()(x))


def initialised(module: nn.Module, example: Any) -> Model:
    parameters = jax.jit(module.init)(jax.random.key(0), example)
    return lambda x: module.apply(parameters, x), example


def cnn(width: int = 32, batch: int = 8) -> Model:
    return initialised(Cnn(width), jax.random.normal(jax.random.key(1), (batch, 64, 64, 3)))


def transformer(width: int = 256, batch: int = 2) -> Model:
    ids = jax.random.randint(jax.random.key(1), (batch, 128), 0, 1000)
    return initialised(Transformer(width), ids)
