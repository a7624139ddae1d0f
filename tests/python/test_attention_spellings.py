"""Attention as people write it in PyTorch and JAX is one launch, and gives their results."""

import jax
import numpy as np
import pytest
import torch
from jax import numpy as jnp

import pb


def sink_column(q, k, v):
    scores = torch.cat([q @ k.mT * 0.2, q[..., :1]], -1)
    return (scores - scores.max(-1, keepdim=True).values).softmax(-1)[..., :-1] @ v


def sink_as_a_gate(q, k, v):
    scores = ((q * 0.2) @ k.mT).float()
    gate = torch.sigmoid(scores.logsumexp(-1, keepdim=True) - q[..., :1])
    return scores.softmax(-1).to(v.dtype) @ v * gate


def hidden_rows_cleared(q, k, v):
    return (q @ k.mT).masked_fill(q[..., :1] > 0, -torch.inf).softmax(-1).nan_to_num() @ v


def biased_product(q, k, v):
    return torch.baddbmm(k[:, None, :, 0], q, k.mT, alpha=0.2).softmax(-1) @ v


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    "function", [sink_column, sink_as_a_gate, hidden_rows_cleared, biased_product]
)
def test_pytorch(function, dtype):
    torch.manual_seed(0)
    inputs = tuple(torch.randn(2, length, 16, dtype=dtype) for length in (9, 30, 30))
    program = pb.export(function, inputs)
    tolerance = 1e-5 if dtype == torch.float32 else 1e-2
    torch.testing.assert_close(program(*inputs), function(*inputs), atol=tolerance, rtol=tolerance)
    assert program.describe()["targets"][0]["launches"] == 1


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 5e-2)])
def test_jax(dtype, tolerance):
    def attend(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, is_causal=True)

    random = np.random.default_rng(0)
    inputs = tuple(jnp.asarray(random.normal(size=(2, 9, heads, 16)), dtype) for heads in (4, 2, 2))
    program = pb.export(attend, inputs)
    expected = attend(*(x.astype(jnp.float32) for x in inputs))
    np.testing.assert_allclose(np.asarray(program(*inputs), np.float32), expected, atol=tolerance)
    assert program.describe()["targets"][0]["launches"] == 1


def test_a_softmax_where_a_mask_holds():
    def attend(q, k, mask):
        return jax.nn.softmax(q @ k.T, where=mask) @ k

    random = np.random.default_rng(0)
    mask = random.random((9, 30)) < np.linspace(0, 1, 9)[:, None]
    inputs = *(jnp.asarray(random.normal(size=(n, 16))) for n in (9, 30)), jnp.asarray(mask)
    program = pb.export(attend, inputs)
    np.testing.assert_allclose(program(*inputs), attend(*inputs), atol=1e-5)
    assert program.describe()["targets"][0]["launches"] == 1
