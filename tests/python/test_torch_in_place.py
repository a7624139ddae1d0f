"""Changes in place give what PyTorch gives, and move only what they write."""

import numpy as np
import pytest

import pb

torch = pytest.importorskip("torch")

ROUTES = {
    "frozen": lambda function: pb.jit(function, freeze=True),
    "jit": pb.jit,
}


def copy_rows(cache, at, rows):
    return cache.index_copy_(2, at, rows)[0, 0, :8] * 1


def put_rows(cache, at, rows):
    cache[:, :, at] = rows


def scatter_rows(cache, at, rows):
    cache.scatter_(2, at[:, None].expand(rows.shape), rows)


def assign_slices(cache, at, rows):
    cache[:, :, 5:7] = rows
    cache[:, :, -2:] = rows * 2


def add_to_a_slice(cache, at, rows):
    cache[:, :, 5:7].add_(rows)
    cache[:, :, 6:8] *= rows
    cache[:, :, 1:3] += cache[:, :, 2:4].clone()


def change_one_layer(cache, at, rows):
    cache[1][:, at] = rows[0]
    cache[0, 1:, 9:13:2] = rows[1, 1:]
    cache[-1, 0, 3] = 7


def swap_rows(cache, at, rows):
    old = cache[:, :, at]
    cache[:, :, at] = rows
    return old + cache[:, :, 4:6]


def clear_a_diagonal(cache, at, rows):
    cache.diagonal(1, 1, 2).zero_()


CHANGES = [
    *(copy_rows, put_rows, scatter_rows, assign_slices, add_to_a_slice, change_one_layer),
    *(swap_rows, clear_a_diagonal),
]


def arguments(length=512):
    return torch.randn(2, 3, length, 4), torch.tensor([5, 2]), torch.randn(2, 3, 2, 4)


def agree(compiled, function, cache, *others):
    own = cache.clone()
    for _ in range(2):
        version = cache._version
        torch.testing.assert_close(compiled(cache, *others), function(own, *others))
        assert torch.equal(cache, own) and cache._version > version


def bytes_moved(program):
    inputs = [np.zeros(x.shape, {"f32": "f4", "i64": "i8"}[x.type]) for x in program.inputs]
    return sum(step["bytes"] for step in program.context().profile(0, *inputs))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("function", CHANGES)
def test_a_change_moves_only_what_it_writes(function, route):
    compiled, given = ROUTES[route](function), arguments()
    agree(compiled, function, *given)
    (program,) = compiled.programs
    assert bytes_moved(program) < given[0].nbytes / 8


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("function", [copy_rows, change_one_layer])
def test_tensors_in_other_layouts(function, route):
    compiled, (cache, *others) = ROUTES[route](function), arguments(16)
    agree(compiled, function, cache.transpose(1, 2).contiguous().transpose(1, 2), *others)
    whole = torch.zeros(2, 3, 16, 9)
    agree(compiled, function, whole[..., 1:5], *others)
    assert not whole[..., 0].any() and not whole[..., 5:].any()


def test_sizes_and_positions_that_change():
    def append(cache, position, rows):
        cache[:, :, position : position + 2] = rows
        return cache.sum(2)

    compiled = pb.jit(append)
    for length, position in (16, 3), (20, 5), (24, 22), (9, 2):
        cache, _, rows = arguments(length)
        agree(compiled, append, cache, position, rows)


@pytest.mark.parametrize("route", ROUTES)
def test_old_contents_that_are_needed_later(route):
    def shift(cache, at, rows):
        old = cache.clone()
        cache[:, :, 1:] = old[:, :, :-1]
        cache[:, :, at] = rows
        return cache - old

    agree(ROUTES[route](shift), shift, *arguments(16))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("position", [-1, 16])
def test_a_bad_index_writes_nothing(route, position):
    cache, _, rows = arguments(16)
    before = cache.clone()
    with pytest.raises(pb.Error, match="out of range"):
        ROUTES[route](copy_rows)(cache, torch.tensor([position] * 2), rows)
    assert torch.equal(cache, before)


@pytest.mark.parametrize("route", ROUTES)
def test_autograd_learns_of_the_changes_of_a_run_that_fails(route):
    def mark(x, at):
        x[at] = 3.0

    x, weight = torch.zeros(4), torch.ones(4, requires_grad=True)
    loss = (weight * x).sum()
    with pytest.raises(pb.Error, match="out of range"):
        ROUTES[route](mark)(x, torch.tensor([1, 9]))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_buffer_changes_beside_gradients():
    def step(history, weight):
        history[1:2] = weight.detach()
        return (history.clone() * weight).sum()

    def outcome(function):
        history, weight = torch.ones(4, 3), torch.arange(3.0, requires_grad=True)
        loss = function(history, weight) + function(history, weight * 2)
        return history, torch.autograd.grad(loss, weight)

    torch.testing.assert_close(outcome(pb.jit(step)), outcome(step))


def test_an_exported_buffer_changes_where_it_lies():
    class Cache(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("keys", torch.zeros(2, 3, 512, 4))

        def forward(self, at, rows):
            self.keys[1, :, at] += rows[0]
            self.keys[:, :, 7:9] = rows
            return self.keys[:, :, :9] * 1

    model, (_, *given) = Cache(), arguments()
    program = pb.export(model, tuple(given))
    for _ in range(2):
        torch.testing.assert_close(program(*given), model(*given))
    assert bytes_moved(program) < model.keys.nbytes / 8


def test_a_frozen_function_changes_a_tensor_that_autograd_tracks_only_as_eager_would():
    def descend(x):
        with torch.no_grad():
            x -= 1
        return x * 2

    double = pb.jit(lambda x: x.mul_(2) + 1, freeze=True)
    double(torch.ones(3))
    leaf = torch.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf Variable"):
        double(leaf)
    with pytest.raises(pb.Error, match="history"):
        double(leaf * 1)
    assert leaf.tolist() == [1] * 3
    assert pb.jit(descend, freeze=True)(leaf).tolist() == leaf.tolist() == [0] * 3
