"""Calling a program with arrays of unusual layouts and kinds, and under PyTorch's tracers."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor

import pb
from pb._arrays import view_of

X = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.fixture(scope="module")
def increment():
    graph = pb.Graph()
    graph.output("y", graph.input("x", "f32", [4, 6]) + 1)
    return pb.compile(graph)


class Foreign:
    """An array of a library that pb knows only through DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    __dlpack__ = None


class Tagged(torch.Tensor):
    pass


def unaligned():
    return bytearray(b"\0" + X.tobytes())


LAYOUTS = {
    "column-major": lambda: np.asfortranarray(X),
    "reversed": lambda: X[::-1].copy()[::-1],
    "byte-swapped": lambda: X.astype(">f4"),
    "unaligned": lambda: np.frombuffer(unaligned(), np.float32, offset=1).reshape(4, 6),
    "foreign and strided": lambda: Foreign(np.repeat(X, 2, 1)[:, 1::2]),
    "foreign with an offset": lambda: Foreign(torch.tensor(np.tile(X, (2, 1)))[4:]),
    "foreign and unaligned": lambda: Foreign(LAYOUTS["unaligned tensor"]()),
    "unaligned tensor": lambda: torch.frombuffer(unaligned(), dtype=torch.float32, offset=1).view(
        4, 6
    ),
    "conjugate's part": lambda: torch.tensor(-1j * X).conj().imag,
    "subclass": lambda: torch.tensor(X).as_subclass(Tagged),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_rightly(layout, increment):
    array = LAYOUTS[layout]()
    assert view_of(array)[0] % X.itemsize == 0
    np.testing.assert_array_equal(increment(array), X + 1)


def without_storage(x):
    x = x.clone()
    x.untyped_storage().resize_(0)
    return x


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("convert", "words"),
    [
        (lambda x: np.ma.masked_less(X, 3), "masked"),
        (torch.Tensor.to_sparse, "sparse_coo"),
        (torch.Tensor.to_sparse_csr, "sparse_csr"),
        (torch.Tensor.to_mkldnn, "mkldnn"),
        (lambda x: torch.nested.nested_tensor(list(x)), "nested"),
        (lambda x: torch.nested.nested_tensor(list(x), layout=torch.jagged), "NestedTensor"),
        (lambda x: TwoTensor(x, x), "TwoTensor"),
        (lambda x: x.cfloat().conj(), "complex64"),
        (lambda x: x.to("meta"), "meta"),
        (without_storage, "no memory"),
    ],
)
def test_what_is_no_dense_array_is_refused(convert, words, increment):
    array = convert(torch.tensor(X))
    for call in increment, pb.jit(lambda x: x + 1, framework="torch", freeze=True):
        with pytest.raises(pb.Error, match=words):
            call(array)


def with_tangent(function, x):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(x, x))


TRACERS = {
    "torch.jit.trace": lambda f, x: torch.jit.trace(f, x, check_trace=False),
    "make_fx": lambda f, x: make_fx(f)(x),
    "make_fx before dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "make_fx on fake tensors": lambda f, x: make_fx(f, tracing_mode="fake")(x),
    "vmap": lambda f, x: torch.func.vmap(f)(x[None]),
    "grad": lambda f, x: torch.func.grad(lambda x: f(x).sum())(x),
    "functionalize": lambda f, x: torch.func.functionalize(f)(x),
    "forward mode": with_tangent,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_that_would_miss_the_call_is_refused(tracer, increment):
    if tracer == "torch.jit.trace" and not hasattr(torch.jit, "trace"):
        pytest.skip("this release of PyTorch has no torch.jit.trace")

    def using(call):
        return lambda x: call(x) * x

    for call in increment, increment.context(), pb.jit(lambda x: x + 1, freeze=True):
        call(torch.tensor(X))
        with pytest.raises(pb.Error):
            TRACERS[tracer](using(call), torch.tensor(X))


def test_a_gradient_cannot_pass_through_a_program_unnoticed(increment):
    x = torch.tensor(X, requires_grad=True)
    (increment(x).detach() * x).sum().backward()
    np.testing.assert_array_equal(x.grad, X + 1)
    with pytest.raises(pb.Error, match="no derivative"):
        (increment(x) * x).sum().backward()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_dynamo_runs_a_program_between_its_graphs(increment):
    compiled = torch.compile(lambda x: increment(x * 2) * 2, backend="eager")
    for x in X, -X:
        np.testing.assert_array_equal(compiled(torch.tensor(x)), 4 * x + 2)
