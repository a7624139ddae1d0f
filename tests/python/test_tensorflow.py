"""pb.jit and pb.export on TensorFlow."""

import pytest
import tensorflow as tf

import keras_models
import pb
from agreement import assert_close


@pytest.mark.parametrize("build", [keras_models.cnn, keras_models.lstm])
def test_keras_models_just_in_time_and_ahead_of_time(build, tmp_path):
    model, x = build(width=8, batch=2)
    compiled = pb.jit(model)
    for _ in range(2):
        assert isinstance(compiled(x), tf.Tensor)
        assert_close([compiled(x)], [model(x)], 1e-4)
        model.weights[0].assign(model.weights[0] * 2)
    assert len(compiled.programs) == 1

    sizes = {"dynamic": {"inputs": {0: "batch", 1: "n"}}, "dim": {"batch": (1, 8), "n": (32, 64)}}
    pb.export(model, x, tmp_path / "m.pbart", **sizes)
    assert_close([pb.load(tmp_path / "m.pbart")(x[:1, :40].numpy())], [model(x[:1, :40])], 1e-4)


def test_autograph_and_variables():
    total = tf.Variable(0.0)

    def function(batch):
        x = batch["x"]
        while tf.reduce_sum(x) > 1:
            x /= 2
        total.assign_add(tf.reduce_sum(x))
        return {"total": total + 0}

    batch = {"x": tf.constant([2.0, 1.0])}
    program, compiled = pb.export(function, batch), pb.jit(function)
    assert [float(compiled(batch)["total"]) for _ in range(2)] == [0.75, 1.5] and total == 1.5
    assert [float(program(**{"batch.x": batch["x"]})) for _ in range(2)] == [0.75, 1.5]


def test_all_unsupported_ops_are_listed_with_their_lines():
    def function(x):
        y = tf.math.lgamma(x)
        return tf.linalg.cholesky(y)

    first = function.__code__.co_firstlineno
    with pytest.raises(pb.Error) as caught:
        pb.jit(function)(tf.eye(2))
    for number, op in enumerate(["Lgamma", "Cholesky"], 1):
        assert f"{op}, at {__file__}:{first + number}" in str(caught.value)
