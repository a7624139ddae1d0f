"""PyTorch's random ops: they follow its seed, and have its distributions."""

import numpy as np
import pytest
import torch
from torch import distributions
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import edges
import pb
from agreement import IS_FULL_RUN, assert_close, only_in_full

NAMES = {"torch": torch, "d": distributions, "F": functional}
COUNT = 20_000

# x is COUNT ones.
USUAL = "torch.randn_like(x); torch.bernoulli(x / 4); torch.multinomial(torch.arange(5) * x[:, None], 1)"
RARER = """
    torch.rand(len(x)); torch.randint(-3, 9, x.shape); x.clone().exponential_(2); torch.randperm(len(x))[::2]
    torch.rand_like(x, dtype=torch.bfloat16); torch.rand(len(x), dtype=torch.double) * 2**30 % 1
    torch.randn(len(x), dtype=torch.double); torch.randint_like(x, 5); torch.randint_like(x, 2, 5)
    torch.randint(7, x.shape); torch.randint(-(2**62), 2**62, x.shape); x.to(torch.int8).random_()
    x.clone().random_(3); x.long().random_(); x.bool().random_(); x.clone().bernoulli_(0.8)
    x.clone().bernoulli_(x / 3); torch.normal(x, 2); torch.normal(1, x * 3); torch.normal(1, 2, x.shape)
    x.clone().normal_(3, 0.1); x.half().uniform_(-2, 5); x.clone().cauchy_(1, 2); x.clone().log_normal_(0, 1)
    x.clone().geometric_(0.3); torch.multinomial(torch.arange(5) * x[:, None], 3)[:, 2]
    torch.multinomial(torch.arange(4) * x[0], len(x), True); F.rrelu(-x, training=True)
    F.alpha_dropout(x, 0.3, True).round(); F.dropout2d(x.view(100, -1, 1, 1), 0.5); F.gumbel_softmax(x.view(-1, 2))[:, 0]
    torch.poisson(x * 3); torch.poisson(x * 10); torch.poisson(x * 1e6); torch.binomial(x * 9, x * 0.7)
    torch.binomial(x * 50, x * 0.6); torch.binomial(x * 1e6, x * 0.01); d.Gamma(x * 0.3, 2, False).sample()
    d.Gamma(x * 7, 1, False).sample(); d.Beta(x * 2, x / 2, False).sample(); d.Laplace(x, 2, False).sample()
    torch._standard_gamma_grad(x * 2, torch._standard_gamma(x * 2))
    d.Categorical(logits=torch.arange(4) * x[:, None], validate_args=False).sample(); d.StudentT(x * 3, 0, 1, False).sample()
"""


def distance(a, b):
    """Kolmogorov and Smirnov's, in units in which chance exceeds 2.5 once in 100,000 times."""
    a, b = (np.sort(x.double().flatten().numpy()) for x in (a, b))
    shares = [np.searchsorted(x, np.concatenate([a, b]), "right") / len(x) for x in (a, b)]
    return abs(shares[0] - shares[1]).max() * np.sqrt(len(a) / 2)


def test_each_op_has_pytorchs_distribution():
    functions = edges.expressions(USUAL + RARER * IS_FULL_RUN, NAMES, ["x"])

    def together(x):
        return [function(x) for function in functions.values()]

    torch.manual_seed(0)
    drawn = (function(torch.ones(COUNT)) for function in (pb.jit(together, freeze=True), together))
    for text, ours, theirs in zip(functions, *drawn, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), text
        assert distance(ours, theirs) < 2.5, text


def test_equal_ops_draw_apart_and_a_checkpoint_keeps_what_they_drew():
    def noisy(x):
        return x * (torch.randn_like(x) - torch.randn_like(x)) * functional.dropout(x.detach())

    compiled = pb.jit(lambda x: checkpoint(noisy, x, use_reentrant=False))
    x = torch.ones(200, requires_grad=True)
    torch.manual_seed(3)
    first, second = compiled(x), compiled(x)
    torch.manual_seed(3)
    assert torch.equal(compiled(x), first)
    assert not torch.equal(first, second)
    assert first.std() > 1
    assert_close(torch.autograd.grad(first.sum(), x), [first])


@only_in_full
def test_an_artifact_draws_anew_in_each_run_and_each_turn(tmp_path):
    def function(x):
        return torch.while_loop(
            lambda n, rows: n < 2,
            lambda n, rows: (n + 1, torch.cat([rows[1:], torch.rand_like(rows[:1])])),
            (torch.tensor(0), x),
        )[1]

    pb.export(function, torch.ones(2, 20), tmp_path / "m.pbart")
    programs = [pb.load(tmp_path / "m.pbart") for _ in range(2)]
    runs = [[program(np.ones((2, 20), np.float32)) for _ in range(2)] for program in programs]
    np.testing.assert_array_equal(*runs)
    assert len(np.unique(runs[0])) == 80


@only_in_full
def test_a_run_fails_on_what_is_no_probability():
    compiled = pb.jit(lambda p, weights: (p.bernoulli(), weights.multinomial(1)), freeze=True)
    good, zeros = torch.tensor([0.0, 1.0]), torch.zeros(2)
    assert [x.tolist() for x in compiled(good, good)] == [[0, 1], [1]]
    for given, words in [
        ((good * 2, good), "p <= 1"),
        ((good, -good), None),
        ((good, zeros), "to 0"),
    ]:
        with pytest.raises(pb.Error, match=words):
            compiled(*given)
