"""pb.jit and pb.export on TensorFlow."""

import pytest
import tensorflow as tf

import keras_models
import pb
from agreement import assert_close, only_in_full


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


@only_in_full
def test_parts_of_a_variable_and_optimizers_steps():
    def step(x, a, b, c):
        raw, handles = tf.raw_ops, {"var": a.handle, "grad": x, "lr": 0.1}
        a[1:, ::2].assign(x[:2, :1])
        a.scatter_nd_sub([[0, 1]], x[0, :1])
        b.scatter_mul(tf.IndexedSlices(x[:2], tf.constant([2, 0])))
        raw.ResourceApplyGradientDescent(var=a.handle, alpha=0.1, delta=x)
        raw.ResourceApplyKerasMomentum(accum=b.handle, momentum=0.9, use_nesterov=True, **handles)
        betas = {"beta1": 0.9, "beta2": 0.8, "beta1_power": 0.7, "beta2_power": 0.6}
        raw.ResourceApplyAdam(m=b.handle, v=c.handle, epsilon=0.01, **betas, **handles)
        return a.gather_nd([[1, 0]])

    x = tf.reshape(tf.range(1.0, 7.0), [3, 2])
    ours, theirs = ([tf.Variable(x * n) for n in (2, 3, 4)] for _ in range(2))
    assert_close([pb.jit(step)(x, *ours), *ours], [step(x, *theirs), *theirs])


def test_a_variable_that_is_an_argument_stays_one():
    @pb.jit
    def descend(v, other):
        with tf.GradientTape() as tape:
            loss = v * v
        v.assign_sub(tape.gradient(loss, v) / 4)
        return other + 0

    a, b = tf.Variable(8.0), tf.Variable(2.0)
    assert [float(descend(*pair)) for pair in [(a, b), (a, a), (b, a), (a, b)]] == [2, 2, 2, 1]
    assert (float(a), float(b)) == (1, 1)


def test_neither_a_tape_nor_a_trace_misses_a_call():
    x, scale = tf.constant([1.0, 2.0]), tf.Variable(3.0)
    compiled = pb.jit(lambda x: x * scale)
    program = pb.export(lambda x: x * 3, x)
    for call, source in (compiled, x), (compiled, scale), (program, x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = call(x)
            through, stopped = y * x * scale, tf.stop_gradient(y) * x
        assert_close([tape.gradient(stopped, x)], [x * 3])
        with pytest.raises(pb.Error, match="no derivative"):
            tape.gradient(through, source)
        with pytest.raises(pb.Error, match=r"outside tf\.function"):
            tf.function(lambda x: call(x), autograph=False)(x)  # noqa: B023
    with pytest.raises(pb.Error, match="SparseTensor"):
        program(tf.sparse.from_dense(x))
    assert_close([compiled(x.numpy().astype(">f4"))], [x * 3])


def test_an_export_checks_its_symbolic_sizes():
    def function(x):
        first, second = tf.split(x, 2)
        return tf.slice(first + second, [0], [2])[-3::-1], x[-3::-1]

    program = pb.export(function, tf.ones(4), dynamic={"x": {0: "n"}}, dim={"n": (1, 16)})
    assert_close(program(tf.range(6.0)), function(tf.range(6.0)))
    for size, words in (5, "equal parts"), (2, "Slice"):
        with pytest.raises(pb.Error, match=words):
            program(tf.ones(size))


def test_an_exported_loop_may_have_no_turns():
    def function(x):
        return tf.scan(lambda total, row: total * row, x)

    program = pb.export(function, tf.ones(4), dynamic={"x": {0: "n"}}, dim={"n": (1, 16)})
    for x in tf.range(2.0, 3.0), tf.range(2.0, 7.0):
        assert_close([program(x)], [function(x)])


def test_all_unsupported_ops_are_listed_with_their_lines():
    def function(x):
        y = tf.math.special.spence(x)
        return tf.linalg.sqrtm(y)

    first = function.__code__.co_firstlineno
    with pytest.raises(pb.Error) as caught:
        pb.jit(function)(tf.eye(2))
    for number, op in enumerate(["Spence", "MatrixSquareRoot"], 1):
        assert f"{op}, at {__file__}:{first + number}" in str(caught.value)
