"""pb.jit and pb.export on JAX."""

import jax
import numpy as np
import pytest
from jax import numpy as jnp

import jax_models
import pb
from agreement import assert_close


@pytest.mark.parametrize("build", [jax_models.cnn, jax_models.transformer])
def test_flax_models_just_in_time_and_ahead_of_time(build, tmp_path):
    function, x = build(width=16)
    result = pb.jit(function)(x)
    assert isinstance(result, jax.Array)
    assert_close([result], [jax.jit(function)(x)], 1e-4)

    sizes = {
        "dynamic": {"x": {0: "batch size", 1: "n"}},
        "dim": {"batch size": (1, 8), "n": (8, 128)},
    }
    pb.export(function, x, tmp_path / "m.pbart", **sizes)
    smaller = x[:1, :24]
    assert_close(
        [pb.load(tmp_path / "m.pbart")(np.asarray(smaller))], [jax.jit(function)(smaller)], 1e-4
    )


def test_a_model_is_quantised_and_exported_in_one_line(tmp_path):
    function, x = jax_models.cnn(width=16)
    program = pb.export(function, x, tmp_path / "m.pbart", quantize="int8", samples=[x])
    assert "on the samples" in program.quantization
    found, expected = pb.load(tmp_path / "m.pbart")(np.asarray(x)), function(x)
    assert 1e-5 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.05


def test_captured_parameters_compile_like_arguments_and_stay_live():
    """Neither way copies them into the program, or builds other kernels."""
    parameters = {"w": jnp.ones((300, 300)), "b": jnp.zeros(300)}
    x = jnp.ones((2, 300))
    captured = pb.jit(lambda x: x @ parameters["w"] + parameters["b"])
    passed = pb.jit(lambda parameters, x: x @ parameters["w"] + parameters["b"])
    assert_close([captured(x)], [passed(parameters, x)])
    first, second = (each.programs[0].describe() for each in (captured, passed))
    assert first["weight_bytes"] == second["weight_bytes"] == 0
    assert first["targets"][0]["kernels"] == second["targets"][0]["kernels"]
    parameters["b"] += 1
    assert captured(x)[0, 0] == 301


def test_a_training_step():
    def step(parameters, x):
        loss, gradients = jax.value_and_grad(lambda p: jnp.tanh(x @ p["w"] + p["b"]).var())(
            parameters
        )
        return loss, jax.tree.map(lambda p, g: p - 0.5 * g, parameters, gradients)

    given = {"w": jnp.eye(4, 3), "b": jnp.arange(3.0)}, np.arange(8.0).reshape(2, 4) / 8
    assert_close(jax.tree.leaves(pb.jit(step)(*given)), jax.tree.leaves(step(*given)))


def test_each_result_is_an_array_of_its_own():
    double = pb.jit(lambda x: x * 2)
    assert [y.item() for y in [double(jnp.float32(n)) for n in range(3)]] == [0, 2, 4]


def test_mistakes_are_explained():
    def function(x):
        y = jax.lax.lgamma(x)
        return jnp.linalg.cholesky(y)

    first = function.__code__.co_firstlineno
    with pytest.raises(pb.Error) as caught:
        pb.jit(function)(jnp.eye(2))
    for number, op in enumerate(["lgamma", "cholesky"], 1):
        assert f"{op}, at {__file__}:{first + number}" in str(caught.value)
    with pytest.raises(pb.Error, match=r"outside jax\.jit"):
        jax.jit(pb.jit(jnp.sin))(jnp.ones(2))
