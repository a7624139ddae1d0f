"""embedding_bag and its gradients, against PyTorch."""

import pytest

import pb

torch = pytest.importorskip("torch")
F = torch.nn.functional

EQUAL = torch.tensor([[4, 1, 4], [2, 2, 2], [0, 2, 5]]), None
MARKED = torch.tensor([4, 1, 4, 2, 2, 0, 2, 5]), torch.tensor([0, 0, 3, 5, 5, 8])
LAYOUTS = pytest.mark.parametrize(("indices", "offsets"), [EQUAL, MARKED], ids=["equal", "marked"])


def outcome(function, *leaves):
    leaves = [x.clone().requires_grad_() for x in leaves]
    result = function(*leaves)
    slopes = torch.arange(result.numel()).reshape(result.shape).to(result)
    return result, torch.autograd.grad(result, leaves, slopes)


@LAYOUTS
@pytest.mark.parametrize(("mode", "padding"), [("sum", None), ("mean", 2), ("max", -4)])
def test_results_and_gradients(indices, offsets, mode, padding):
    def bags(table):
        return F.embedding_bag(indices, table, offsets, mode=mode, padding_idx=padding)

    table = torch.randn(6, 5)
    table[1, :2] = table[4, :2]
    torch.testing.assert_close(outcome(pb.jit(bags), table), outcome(bags, table))


@LAYOUTS
def test_weights_for_each_sample(indices, offsets):
    def bags(table, weights):
        options = {"per_sample_weights": weights, "include_last_offset": offsets is not None}
        return F.embedding_bag(indices, table, offsets, mode="sum", padding_idx=0, **options)

    leaves = torch.randn(6, 5), torch.randn(indices.shape)
    torch.testing.assert_close(outcome(pb.jit(bags), *leaves), outcome(bags, *leaves))


@LAYOUTS
@pytest.mark.parametrize(("mode", "type"), [("mean", torch.bfloat16), ("max", torch.float32)])
@torch.no_grad()
def test_a_frozen_module(indices, offsets, mode, type):
    module = torch.nn.EmbeddingBag(6, 5, mode=mode, sparse=mode != "max", dtype=type)
    module.weight[4, 0] = module.weight[1, 1] = torch.nan
    given = indices.int(), None if offsets is None else offsets.int()
    compiled = pb.jit(module, freeze=True)
    torch.testing.assert_close(compiled(*given), module(*given), equal_nan=True)


def test_a_symbolic_number_of_bags():
    given = MARKED[0], torch.randn(6, 5), MARKED[1].clone()
    torch._dynamo.maybe_mark_dynamic(given[2], 0)
    bags = pb.jit(lambda *given: F.embedding_bag(*given))
    torch.testing.assert_close(bags(*given), F.embedding_bag(*given))


def test_equal_bags_are_one_launch():
    compiled = pb.jit(torch.nn.EmbeddingBag(6, 5), freeze=True)
    compiled(EQUAL[0])
    assert len(compiled.programs[0].context().profile(0, EQUAL[0])) == 1


def test_empty_input():
    given = torch.zeros(0, dtype=torch.long), torch.randn(6, 5), torch.tensor([0, 0])
    assert torch.equal(pb.jit(F.embedding_bag)(*given), torch.zeros(2, 5))


def test_bad_indices_and_offsets():
    compiled, valid = pb.jit(torch.nn.EmbeddingBag(6, 5), freeze=True), [1, 2, 3]
    for indices, offsets in ([1, -1, 3], [0, 1]), (valid, [1, 2]), (valid, [0, 4]):
        with pytest.raises(pb.Error, match=r"out of range|offsets must"):
            compiled(torch.tensor(indices), torch.tensor(offsets))
