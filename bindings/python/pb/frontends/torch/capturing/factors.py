"""torch.linalg's test of whether a matrix could be factored, as an assertion.

PyTorch traces that op as an ordered effect, with tokens that pass into and out of the graph. An
assertion needs none, and becomes a check like any other.
"""

import contextlib
from collections.abc import Iterator

import torch
from torch._higher_order_ops import effects

from .registry import DECOMPOSITIONS

_CHECK = torch.ops.aten._linalg_check_errors.default


def _assert_factored(info: torch.Tensor, api_name: str, *, is_matrix: bool) -> None:
    matrix = "the input" if is_matrix else "a matrix of the batch"
    cause = "not positive-definite" if "cholesky" in api_name else "singular"
    torch.ops.aten._assert_async.msg((info == 0).all(), f"{api_name}: {matrix} is {cause}")


DECOMPOSITIONS[_CHECK] = _assert_factored


@contextlib.contextmanager
def without_tokens() -> Iterator[None]:
    effect = effects._get_effect(_CHECK)
    effects._register_effectful_op(_CHECK, None)
    try:
        yield
    finally:
        effects._register_effectful_op(_CHECK, effect)
