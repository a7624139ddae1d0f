"""pb.jit and pb.export on JAX."""

import jax
import numpy as np
import pytest
from flax import linen
from jax import numpy as jnp
from jax.experimental import layout

import jax_models
import pb
from agreement import assert_close, only_in_full


@pytest.mark.parametrize(
    "build", [pytest.param(jax_models.cnn, marks=only_in_full), jax_models.transformer]
)
@jax.default_matmul_precision("highest")  # on a GPU, XLA's default is TF32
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


def test_a_linen_model_trains_with_dropout():
    model = linen.Sequential([linen.Dense(8), linen.Dropout(0.4, deterministic=False), jnp.tanh])

    def step(parameters, key, x):
        key, used = jax.random.split(key)
        return key, jax.grad(lambda p: model.apply(p, x, rngs={"dropout": used}).var())(parameters)

    key, x = jax.random.key(0), jnp.arange(12.0).reshape(4, 3) / 9
    given = jax.jit(model.init)(key, x), key, x
    (our_key, ours), (their_key, theirs) = pb.jit(step)(*given), jax.jit(step)(*given)
    assert our_key == their_key
    assert_close(jax.tree.leaves(ours), jax.tree.leaves(theirs))


@pytest.mark.parametrize("size", [0, 1, 20_000, 300_000])
def test_each_result_is_an_array_of_its_own(size):
    double = pb.jit(lambda x: x * 2)
    results = [double(jnp.full(size, n, jnp.float32)) for n in range(20)]
    for n, result in enumerate(results):
        np.testing.assert_array_equal(result, np.full(size, 2 * n))


def test_a_call_works_after_its_spare_arrays_are_deleted():
    double, x = pb.jit(lambda x: x * 2), jnp.ones((3, 7, 11))
    double(x)
    spare = [array for array in jax.live_arrays() if array.shape == x.shape and array is not x]
    assert spare
    for array in spare:
        array.delete()
    assert_close([double(x)], [x + x])


@pytest.mark.parametrize(
    ("function", "other_size"),
    [
        (lambda x: x + 1 if x.shape[0] % 4 else x, 8),
        (lambda x: x + 1 if x.shape[0] != 2 else x, 2),
        (lambda x: x if x.shape == (1,) else x + 1, 1),
        (lambda x: x + 1 if x.shape[0] > 0 else x.sum(keepdims=True), 0),
    ],
)
def test_an_export_fails_at_sizes_that_its_trace_ruled_out(function, other_size):
    program = pb.export(function, jnp.ones(5), dynamic={"x": {0: "n"}}, dim={"n": (0, 16)})
    assert program(np.ones(7, np.float32)).tolist() == [2] * 7
    with pytest.raises(pb.Error, match="JAX traced"):
        program(np.ones(other_size, np.float32))


def test_an_exported_gather_fails_if_its_window_does_not_fit():
    def function(x, starts):
        return jax.lax.gather(x, starts, jax.lax.GatherDimensionNumbers((1,), (), ()), (2,))

    x, starts = np.arange(4, dtype=np.float32), np.zeros((1, 0), np.int32)
    try:
        sizes = {"dynamic": {"x": {0: "n"}}, "dim": {"n": (1, 16)}}
        program = pb.export(function, (x, starts), framework="jax", **sizes)
    except jax.core.InconclusiveDimensionOperation:
        pytest.skip("this release of JAX compares the sizes itself")
    assert program(x[:2], starts).tolist() == [[0, 1]]
    with pytest.raises(pb.Error, match="larger than its axis"):
        program(x[:1], starts)


@pytest.mark.skipif(jax.__version_info__ < (0, 7), reason="layouts had other names before JAX 0.7")
def test_an_array_in_column_order():
    x, increment = jnp.arange(6.0).reshape(2, 3), pb.jit(lambda x: x + 1)
    for order in (0, 1), (1, 0):
        laid_out = jax.device_put(x, layout.Format(layout.Layout(order), x.sharding))
        assert_close([increment(laid_out)], [x + 1])


def test_weak_types_and_settings_count_as_in_jax_jit():
    def function(x, scale):
        return x[None] * scale + x, scale + 1

    compiled, x = pb.jit(function), jnp.ones(2, jnp.float16)
    for scale in jnp.float32(2), jnp.asarray(2.0):
        for ours, theirs in zip(compiled(x, scale), function(x, scale), strict=True):
            assert (ours.dtype, ours.weak_type) == (theirs.dtype, theirs.weak_type)
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank_promotion"):
        compiled(x, scale)
    x = x * jnp.nan
    with jax.debug_nans(True), pytest.raises(pb.Error, match="jax_debug_nans"):
        compiled(x, scale)


def test_a_changing_number_becomes_an_input_unless_its_value_is_needed():
    compiled, x = pb.jit(lambda x, rate, count: x[:count] * rate), jnp.arange(4.0)
    for rate, count in (1.0, 2), (2.0, 2), (3.0, 2), (4.0, 3), (5.0, 3), (6.0, 2):
        assert_close([compiled(x, rate, count)], [x[:count] * rate])
    assert len(compiled.programs) == 3


def test_mistakes_are_explained():
    def function(x):
        y, _ = jax.lax.linalg.hessenberg(x)
        return jax.lax.linalg.schur(y)

    first = function.__code__.co_firstlineno
    with pytest.raises(pb.Error) as caught:
        pb.jit(function)(jnp.eye(2))
    for number, op in enumerate(["hessenberg", "schur"], 1):
        assert f"{op}, at {__file__}:{first + number}" in str(caught.value)
    with pytest.raises(pb.Error, match="no type for key"):
        pb.export(jax.random.bits, jax.random.key(0))(jax.random.key(0))
    with pytest.raises(pb.Error, match=r"outside jax\.jit"):
        jax.jit(pb.jit(jnp.sin))(jnp.ones(2))
