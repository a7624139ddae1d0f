"""pb.jit follows Python, and keeps little."""

import gc
import itertools
import os
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.testing import assert_close

import pb
from pb import _variants
from pb.frontends.torch import backend, jit

GAIN = 2
TABLE = np.float32([1, 2, 3])
X = torch.arange(3.0)


def with_dynamo(function):
    torch._dynamo.reset()
    return torch.compile(function, backend=backend.compile, fullgraph=True)


def frozen(function):
    return pb.jit(function, freeze=True)


EVERY_WAY = pytest.mark.parametrize("compiler", [pb.jit, with_dynamo, frozen])


def test_globals_and_numpy_tables_are_read_on_each_call(monkeypatch):
    def function(x):
        return x * GAIN + torch.from_numpy(TABLE)

    fast = pb.jit(function)
    for gain in 2, 5:
        monkeypatch.setitem(globals(), "GAIN", gain)
        TABLE[0] += 1
        assert_close(fast(X), function(X))


def test_side_effects_happen_on_each_call():
    log = []

    @pb.jit
    def step(x, state):
        state["total"] = state["total"] + x
        log.append(x * 2)

    state = {"total": torch.zeros(3)}
    for _ in range(2):
        step(X, state)
    assert_close((state["total"], log), (X * 2, [X * 2] * 2))


def test_what_dynamo_cannot_trace_runs_in_python_with_a_warning(capsys):
    @pb.jit
    def function(x):
        print("called")
        return x + 1 if x.sum() > 0 else x - 1

    with pytest.warns(RuntimeWarning, match="PyTorch runs the rest"):
        assert_close(function(X), X + 1)
    assert_close(function(-X), -X - 1)
    assert capsys.readouterr().out == "called\n" * 2 and function.programs


def test_the_functions_own_errors_pass():
    @pb.jit
    def function(x):
        if x.ndim > 1:
            raise ValueError("too many axes")
        return x + 1

    with pytest.raises(ValueError, match="too many axes"):
        function(X[None])
    assert_close(function(X), X + 1)


def test_changing_numbers_are_inputs():
    def function(cache, x, position, rate, seed):
        cache[position] = x * rate + seed % 7 - position
        return cache[: abs(position)].sum(0)

    fast, caches = pb.jit(function), torch.zeros(2, 50, 3).unbind()
    for step in range(1, 40):
        numbers = step, 0.9**step, 2**40 + step
        assert_close(fast(caches[0], X, *numbers), function(caches[1], X, *numbers))
    assert len(fast.programs) <= 3
    assert_close(fast(caches[0], X, -3, 1.0, 5), function(caches[1], X, -3, 1.0, 5))


@pytest.mark.parametrize("freeze", [False, True])
def test_variants_are_bounded_and_hold_no_descriptors(freeze, monkeypatch):
    monkeypatch.setattr(_variants, "MOST_VARIANTS", 3)
    monkeypatch.setitem(jit._SETTINGS, "recompile_limit", 3)
    fast = pb.jit(lambda x, word: x + len(word), freeze=freeze)
    fast(X, "")
    first, descriptors = weakref.ref(fast.programs[0]), len(os.listdir("/proc/self/fd"))
    for length in range(1, 8):
        assert_close(fast(X, "a" * length), X + length)
    gc.collect()
    assert len(fast.programs) <= 3 and first() is None
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_a_dropped_function_frees_its_programs():
    fast = pb.jit(lambda x: x + 1)
    fast(X)
    program = weakref.ref(fast.programs[0])
    del fast
    gc.collect()
    assert program() is None


def test_a_frozen_function_tells_equal_numbers_apart():
    fast = frozen(lambda x, number: 1 / (x * number))
    for number in 0.0, -0.0:
        assert_close(fast(X + 1, number), 1 / ((X + 1) * number))


@EVERY_WAY
def test_a_tangent_is_not_lost(compiler):
    fast = compiler(torch.sin)
    fast(X)
    with forward_ad.dual_level(), pytest.raises(pb.Error, match="dual"):
        fast(forward_ad.make_dual(X, X))


def test_a_derivative_inside_the_function():
    def slope(x):
        return torch.func.jvp(torch.sin, (x,), (x,))[1]

    assert_close(pb.jit(slope)(X), slope(X))


@EVERY_WAY
def test_results_keep_their_aliases(compiler):
    def function(x):
        x[0] += 1
        y = x * 2
        return x[1:], y, y[1]

    fast = compiler(function)
    for rows in 4, 5, 6:
        x = torch.zeros(rows + 1, 2)[1:]
        tail, y, row = fast(x)
        tail.fill_(3), row.fill_(4)
        assert x[:, 0].tolist() == [1] + [3] * (rows - 1) and y[:2, 0].tolist() == [2, 4]


@pytest.mark.parametrize("compiler", [pb.jit, with_dynamo])
def test_arguments_may_overlap_in_a_later_call(compiler):
    def function(target, source):
        return target.add_(10) * source

    fast = compiler(function)
    for start in 6, 3, 2:
        ours, theirs = torch.arange(12.0), torch.arange(12.0)
        results = (f(x[:6], x[start : start + 6]) for f, x in [(fast, ours), (function, theirs)])
        assert_close(*results)
        assert_close(ours, theirs)


def test_a_frozen_function_refuses_what_it_would_get_wrong():
    row = torch.zeros(9)
    with pytest.raises(pb.Error, match="overlaps another"):
        frozen(lambda target, source: target.add_(1) * source)(row[:6], row[3:])

    class Smooth(nn.Module):
        def __init__(self):
            super().__init__()
            self.level = torch.zeros(3)

        def forward(self, x):
            self.level = self.level / 2 + x
            return self.level * 2

    with pytest.raises(pb.Error, match="reads 'level' and puts another"):
        frozen(Smooth())(X)


def test_a_result_can_be_changed_in_place_before_the_backward_pass():
    layer = nn.Conv2d(2, 3, 1).to(memory_format=torch.channels_last)
    x = torch.randn(1, 2, 4, 4).contiguous(memory_format=torch.channels_last)
    gradients = (
        torch.autograd.grad(f(x).relu_().sum(), layer.weight) for f in (pb.jit(layer), layer)
    )
    assert_close(*gradients)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_is_a_loop_unless_it_trains(kind):
    layer, x = kind(3, 4, batch_first=True), torch.randn(2, 2, 3)
    fast, parameters = pb.jit(layer), list(layer.parameters())
    with torch.no_grad():
        assert_close(fast(x), layer(x), check_stride=True)
    assert fast.programs[0].describe()["entries"][0]["has_loop"]
    assert_close(*(torch.autograd.grad(f(x)[0].sum(), parameters) for f in (fast, layer)))


def test_one_compiled_function_may_call_another():
    inner = pb.jit(lambda x: x + 1)
    for outer in pb.jit, frozen, lambda f: torch.compile(f, backend="eager"):
        assert_close(outer(lambda x: inner(x) * 2)(X), (X + 1) * 2)


def test_a_changing_float_is_an_input_of_any_op():
    def function(x, rate):
        return x.clamp(max=rate) ** rate + torch.full((3,), (3 - rate) ** 2).add(x, alpha=rate)

    fast = pb.jit(function)
    for rate in 1.5, 2.5, 0.7, 0.3:
        assert_close(fast(X, rate), function(X, rate))
    assert len(fast.programs) == 2


def test_a_size_that_is_read_from_data():
    fast = pb.jit(lambda x, count: x[: count.sum().item()] * 2)
    for count in 2, -1, 0, 99:
        assert_close(fast(X, torch.tensor([count, 0])), X[:count] * 2)
    assert len(fast.programs) == 1


@pytest.mark.parametrize(
    "function, numbers",
    [
        (lambda x, n: x / 2**n, [2, 3, 63]),
        (lambda x, n: x * (n * n * n % 1000), [2, 3, 10**8 + 7]),
        (lambda x, k: x * (k // 0.1), [0.2, 0.3, 0.5]),
        (lambda x, k: x * (1 - k) ** 2, [2.0, 3.0, 4.0]),  # which PyTorch cannot trace as a symbol
    ],
)
def test_changing_numbers_keep_pythons_arithmetic(function, numbers):
    fast = pb.jit(function)
    for number in numbers:
        assert_close(fast(X, number), function(X, number), atol=0, rtol=1e-6)


def test_numpy_arguments_are_not_copied():
    array, state = np.ones(3, np.float32), {"gain": np.float32(2)}
    pb.jit(lambda a: a.add_(1), framework="torch")(array)
    pb.jit(lambda x, state: state.update(y=x + 1))(X, state)
    assert array.tolist() == [2, 2, 2] and state["y"].equal(X + 1)


def test_a_hook_on_all_modules_is_seen():
    fast = pb.jit(nn.ReLU())
    fast(X)
    with nn.modules.module.register_module_forward_hook(lambda module, given, y: -y):
        assert_close(fast(X), -X)
    assert_close(fast(X), X)


@torch.no_grad()
def test_a_transformers_layer_in_inference():
    layer, x = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True).eval(), torch.randn(1, 3, 4)
    assert_close(pb.jit(layer)(x), layer(x))


def test_a_frozen_function_neither_loses_state_nor_spoils_it():
    state = {"totals": [X]}

    def function(x):
        state["totals"] = [state["totals"][0] + x]
        return state["totals"][0] * 2

    with pytest.raises(pb.Error, match="puts another tensor"):
        frozen(function)(X + 1)
    assert state["totals"][0] is X


def test_a_frozen_function_may_store_only_what_it_does_not_read_again():
    class Running(nn.Module):
        total = None

        def forward(self, x, remembers):
            self.total = x + self.total if remembers and self.total is not None else x * 2
            return self.total + 1

    model = Running()
    assert_close(frozen(model)(X, False), X * 2 + 1)
    with pytest.raises(pb.Error, match="keeps a tensor for its next call"):
        frozen(model)(X, True)
    assert model.total is None


def test_a_tensor_inside_an_argument_is_not_frozen():
    class Batch:
        x = None

    batch, fast = Batch(), frozen(lambda batch: batch.x * 2)
    for batch.x in X, X + 1:
        assert_close(fast(batch), batch.x * 2)
    with pytest.raises(pb.Error, match="stores a tensor in an argument"):
        frozen(lambda batch, x: setattr(batch, "y", x + 1))(batch, X)


CHANGES = [
    lambda y: y.__setitem__(y > 4, 3),
    lambda y: y.__setitem__([0, 1], 3),
    lambda y: torch.index_put_(y, (y > 4,), y.amax()),
]


@pytest.mark.parametrize(
    "compiler, change",
    [
        *itertools.product([pb.jit, with_dynamo, frozen], CHANGES),
        (frozen, lambda y: torch.cumsum(y.contiguous(), 0, out=y)),  # which Dynamo does not trace
    ],
)
def test_a_change_in_place_keeps_the_strides_that_decide_what_is_a_view(compiler, change):
    def function(x):
        y = x * 2
        change(y)
        z = y + 1
        z.reshape(-1).zero_()
        return z

    x = torch.arange(6.0).view(3, 2).T
    assert_close(compiler(function)(x), function(x), check_stride=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU here")
@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d, nn.Conv3d])
def test_a_frozen_convolution_on_a_gpu_has_eager_strides(kind):
    layer = kind(8, 16, 3).cuda()
    x = torch.randn(2, *[6] * (layer.weight.ndim - 2), 8, device="cuda").movedim(-1, 1)
    with torch.no_grad():
        for each in x, x.contiguous():
            assert pb.jit(layer, freeze=True)(each).stride() == layer(each).stride()
