"""The quick way to a call's memory, which must notice any tensor that is unlike the last one."""

import pytest
import torch

from pb.frontends.executable import ordered_views
from pb.frontends.torch.calling.layouts import Layouts

SQUARE = torch.arange(16.0).reshape(4, 4)
BYTES = bytearray(range(72))
TENSORS = {
    "dense": SQUARE,
    "elsewhere": SQUARE.clone(),
    "transposed": SQUARE.T,
    "strided": torch.ones(4, 8)[:, ::2],
    "shorter": SQUARE[:2],
    "integers": SQUARE.int(),
    "negated": torch._neg_view(SQUARE),
    "misaligned": torch.frombuffer(BYTES, dtype=torch.float32, count=16, offset=1).view(4, 4),
}


@pytest.mark.parametrize("before", TENSORS)
def test_a_view_does_not_depend_on_the_call_before(before):
    for tensor in TENSORS.values():
        layouts = Layouts(tuple)
        layouts.views([SQUARE, TENSORS[before]])
        (_, (address, signature, _)), key = layouts.views([SQUARE, tensor])
        (_, expected), _ = ordered_views([SQUARE, tensor])
        assert signature == expected[1]
        assert (address == tensor.data_ptr()) == (expected[0] == tensor.data_ptr())
        assert key == Layouts(tuple).views([SQUARE, tensor])[1]
