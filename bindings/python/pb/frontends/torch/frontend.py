"""What pb.jit and pb.export ask of PyTorch."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils import _pytree

from pb._arrays import LIBRARIES, View
from pb._library import unsupported
from pb.frontends import Compiled, Compiler, Frontend

from .calling.aliasing import write_back
from .capturing.snapshot import Snapshot
from .jit import DynamoFunction, tensor_of

_LIBRARY = LIBRARIES[torch.Tensor]


class TorchFrontend(Frontend):
    tensor_classes = (torch.Tensor,)
    changes_in_place = True
    trace = Snapshot
    flatten = staticmethod(_pytree.tree_flatten)

    def unflatten(self, structure: Any, leaves: Sequence[Any]) -> Any:
        return _pytree.tree_unflatten(leaves, structure)

    def adopt(self, array: Any) -> Any:
        return tensor_of(array.copy())

    def jit(self, function: Any, compiler: Compiler, freeze: bool, options: Any) -> Compiled:
        return compiler(function) if freeze else DynamoFunction(function, options)

    def mode(self, inputs: Sequence[Any]) -> Hashable:
        _LIBRARY.refuse_tracing()
        if forward_ad._current_level >= 0:
            raise unsupported("a frozen function has no derivatives: call it outside dual_level")
        if not torch._C._is_any_autocast_enabled():
            return torch.is_grad_enabled(), torch.get_default_dtype()
        casts = (
            (torch.is_autocast_enabled(k), torch.get_autocast_dtype(k)) for k in ("cpu", "cuda")
        )
        return torch.is_grad_enabled(), torch.get_default_dtype(), *casts

    def finish_change(self, tensor: Any, view: View) -> None:
        write_back(tensor, view)
        torch.autograd.graph.increment_version(tensor)
