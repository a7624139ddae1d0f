"""jax.random, against JAX's own bits."""

import inspect

import jax
import numpy as np
import pytest
from jax import lax
from jax import numpy as jnp
from jax import random as r

import edges
import pb
from agreement import IS_FULL_RUN, only_in_full

NAMES = {"jax": jax, "jnp": jnp, "lax": lax, "r": r}
ARGUMENTS = {"key": r.key(7), "raw": r.PRNGKey(-3), "n": jnp.asarray(2), "p": jnp.arange(1, 6) / 15}


def leaves(tree):
    """Keys count as their words and their type."""
    for x in jax.tree.leaves(tree):
        is_key = jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
        yield from (r.key_data(x), np.array(str(x.dtype))) if is_key else (x,)


def check(text, **changes):
    functions = edges.expressions(text, NAMES, ARGUMENTS)
    edges.check_elements(functions, (ARGUMENTS | changes).values(), pb.jit, jax.jit, leaves)


USUAL = "r.split(key, (2, 3))[::-1, n].T; r.fold_in(raw, n); r.bernoulli(key, p)"
RARER = """
    key; r.split(raw); r.key(n) == key; r.bits(raw, (3,), "uint8"); r.bits(key, (2, 5))
    jax.vmap(r.fold_in, (0, None))(r.split(key), n); lax.scan(lambda k, x: (r.split(k)[0], r.uniform(k) * x), key, p)
    r.uniform(key, (3, 5)); r.normal(raw, (9,)); r.randint(key, (7,), -n, 100)
    r.categorical(key, jnp.log(p), shape=(6,)); r.permutation(key, 9); r.gamma(key, p * 9)
    r.truncated_normal(key, -1, 2, (5,)); r.choice(key, 5, (3,), False, p); r.choice(key, 5, (8,), p=p)
    r.exponential(key, (4,)); r.gumbel(key, (4,)); r.laplace(key, (4,)); r.logistic(key, (4,))
    r.cauchy(key, (4,)); r.rademacher(key, (4,)); r.geometric(key, p); r.pareto(key, p + 1)
    r.poisson(key, p * 60); r.binomial(key, 90, p); r.beta(key, p, 2.0); r.dirichlet(key, p + 1)
    r.t(key, 3.0, (4,)); r.loggamma(key, p); r.chisquare(key, 3.0, (4,)); r.ball(key, 3); r.wald(key, p)
    r.maxwell(key, (3,)); r.weibull_min(key, 1.0, 2.0, (3,)); r.rayleigh(key, p); r.lognormal(key, p, (5,))
    r.triangular(key, 0.0, p, 1.0); r.normal(key, (5,), "bfloat16"); r.uniform(key, (5,), "float16")
    jax.grad(lambda a: r.gamma(key, a).sum())(p + 1); r.clone(key); jnp.where(n > 1, key, r.key(0))
    lax.cond(n > 1, lambda k: k, lambda k: r.fold_in(k, 1), key); r.split(key, 4).at[n].set(key)[jnp.arange(3)]
"""


def test_keys_and_samplers():
    check(USUAL + RARER * IS_FULL_RUN)


@only_in_full
def test_other_generators_and_settings():
    few = "r.fold_in(r.split(key)[1], n); r.bits(key, (3, 3)); r.bits(key, (5,), 'uint16')"
    for generator in inspect.getmodule(type(r.key(0).dtype)).prngs:
        check(few, key=r.key(5, impl=generator))
    with jax.threefry_partitionable(not jax.config.jax_threefry_partitionable):
        check(few)


def test_a_captured_key_stays_live():
    state = {"key": r.key(0)}
    compiled = pb.jit(lambda x: r.uniform(state["key"], x.shape) + x)
    for seed in 0, 1:
        state["key"] = r.key(seed)
        np.testing.assert_array_equal(compiled(jnp.zeros(4)), r.uniform(r.key(seed), (4,)))


@pytest.mark.skipif(not jax.config.jax_threefry_partitionable, reason="that generator is two maps")
def test_an_artifact_takes_a_keys_words_and_draws_in_one_kernel():
    def noisy(key, x):
        return x + r.normal(key, x.shape)

    sizes = {"dynamic": {"x": {0: "n"}}, "dim": {"n": (1, 64)}}
    program, x = pb.export(noisy, (r.key(0), jnp.ones((8, 40))), **sizes), jnp.ones((3, 40))
    found = program(key=r.key_data(r.key(9)), x=x)
    np.testing.assert_allclose(found, noisy(r.key(9), x), atol=1e-5)
    kernels = program.describe()["targets"][0]["kernels"]
    assert sum(kernel["bytes"] > 8 * 40 for kernel in kernels) == 1
