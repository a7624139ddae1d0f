"""torch.linalg's test of whether a matrix could be factored, as an assertion.

PyTorch traces that op as an ordered effect, with tokens that pass into and out of the graph. An
assertion needs none, and becomes a check like any other.
"""

import contextlib
import re
from collections.abc import Iterator

import torch
from torch._higher_order_ops import effects

from pb._library import Error

from .registry import DECOMPOSITIONS

_CHECK = torch.ops.aten._linalg_check_errors.default


def _assert_factored(info: torch.Tensor, api_name: str, *, is_matrix: bool) -> None:
    matrix = "the input" if is_matrix else "a matrix of the batch"
    cause = "not positive-definite" if "cholesky" in api_name else "singular"
    torch.ops.aten._assert_async.msg((info == 0).all(), f"{api_name}: {matrix} is {cause}")


DECOMPOSITIONS[_CHECK] = _assert_factored


class _FactoringError(Error, torch.linalg.LinAlgError):
    pass


def raise_if_not_factored(error: BaseException) -> None:
    """Raises the failure of that assertion as an error that PyTorch's users would catch."""
    pattern = r"linalg\S*: (the input|a matrix of the batch) is"
    if isinstance(error, Error) and re.search(pattern, str(error)):
        raise _FactoringError(str(error), error.code) from None


@contextlib.contextmanager
def without_tokens() -> Iterator[None]:
    effect = effects._get_effect(_CHECK)
    effects._register_effectful_op(_CHECK, None)
    try:
        yield
    finally:
        effects._register_effectful_op(_CHECK, effect)
