"""pb.jit on the modules of Flax NNX, which have state."""

from functools import partial

import optax
import pytest
from jax import numpy as jnp

import pb
from agreement import assert_close

# It uses JAX's internals, so the newest Flax does not always import with the newest JAX.
nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)


class Normalised(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.norm = nnx.BatchNorm(3, momentum=0.5, rngs=rngs)
        self.again = self.norm
        self.dropout = nnx.Dropout(0.3, rngs=rngs)

    def __call__(self, x):
        return self.dropout(self.again(self.norm(x) + x))


@pytest.mark.parametrize("is_argument", [False, True])
def test_an_nnx_module_keeps_its_state(is_argument):
    ours, theirs, x = Normalised(), Normalised(), jnp.arange(12.0).reshape(4, 3)
    compiled = partial(pb.jit(lambda model, x: model(x)), ours) if is_argument else pb.jit(ours)
    for mode in "train", "train", "eval":
        for model in ours, theirs:
            getattr(model, mode)()
        assert_close([compiled(x), ours.norm.mean[...]], [theirs(x), theirs.norm.mean[...]])


def test_a_change_to_an_nnx_module_that_cannot_be_kept_is_refused():
    with pytest.raises(pb.Error, match="attribute of a Flax module"):
        pb.jit(lambda model, x: (model.eval(), x)[1])(Normalised(), jnp.ones(2))


def test_a_step_of_training_updates_the_model_and_its_optimiser():
    def step(model, optimizer, x):
        gradients = nnx.grad(lambda model: (model(x) * x).sum())(model)
        optimizer.update(*[model] * hasattr(nnx, "ModelAndOptimizer"), gradients)

    states, x = [], jnp.arange(12.0).reshape(4, 3) ** 2
    for function in pb.jit(step), step:
        model = Normalised()
        optimizer = nnx.Optimizer(model, optax.sgd(0.1, momentum=0.5), wrt=nnx.Param)
        for _ in range(2):
            function(model, optimizer, x)
        states.append([model.norm.scale[...], model.norm.var[...], optimizer.step[...]])
    assert_close(*states, 1e-4)
