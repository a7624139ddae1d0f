"""pb.jit on a PyTorch function that is not frozen.

Dynamo traces it, guards on all that the trace depends on, and replays its side effects.
"""

import builtins
import enum
import itertools
import types
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch._dynamo import eval_frame, exc
from torch.backends import mha
from torch.nn.modules import module
from torch.utils import _pytree

from pb._arrays import without_mask
from pb._library import Error, SizeFromDataError
from pb._variants import MOST_VARIANTS, Variants
from pb.frontends.flattening import tracing
from pb.program import Program

from . import backend
from .calling.compiled import Variant, new_cache
from .capturing.boxes import allow_few_boxes

_SETTINGS = {
    "skip_nnmodule_hook_guards": False,  # or a hook that is added later would be missed
    "allow_rnn": True,
    "recompile_limit": MOST_VARIANTS,
    "suppress_errors": False,
}
_FAILURES = exc.TorchDynamoException, SizeFromDataError
_numbers = itertools.count()


class _Tracing(enum.Enum):
    SYMBOLIC = "a size or a number that changes becomes a symbol"
    FIXED = "each value is traced, for a function that PyTorch cannot trace with symbols"
    IN_PARTS = "Python runs what lies between the graphs"


def _own_frame(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo keeps its traces, and what it has learnt about sizes, by the code and its name."""

    def call(*positional: Any, **named: Any) -> Any:
        return function(*positional, **named)

    name = f"jitted_{next(_numbers)}"
    code = call.__code__.replace(co_name=name)
    scope = {"__name__": __name__, "__builtins__": builtins}  # where Dynamo puts its graphs
    return types.FunctionType(code, scope, name, closure=call.__closure__)


def tensor_of(array: Any) -> torch.Tensor:
    """One of NumPy's arrays or numbers, in the same memory where PyTorch can take it as it lies."""
    if array.dtype.name == "bfloat16":  # which PyTorch does not know of NumPy
        return tensor_of(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))


def _adopted(arguments: Any) -> Any:
    """In a call without any tensor, NumPy's arrays stand for tensors."""
    leaves = _pytree.tree_leaves(arguments)
    has_arrays = any(isinstance(leaf, np.ndarray) for leaf in leaves)
    if not has_arrays or any(isinstance(leaf, torch.Tensor) for leaf in leaves):
        return arguments
    return _pytree.tree_map_only(np.ndarray, lambda x: tensor_of(without_mask(x)), arguments)


def _global_hooks() -> tuple[int, ...]:
    """Dynamo has no guard on these."""
    return *module._global_forward_pre_hooks, *module._global_forward_hooks


def _empty(caches: list[Variants[Variant]], keeps_captured: bool) -> None:
    """Dynamo's tables outlast a function, and lead to its caches."""
    for cache in caches:
        cache.clear(keeps_captured)
    caches[:] = [cache for cache in caches if cache.programs]


class DynamoFunction:
    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        allow_few_boxes()
        self._function, self._options = function, options
        self._caches: list[Variants[Variant]] = []  # one for each of Dynamo's graphs
        weakref.finalize(self, _empty, self._caches, keeps_captured=False).atexit = False
        # The public config.patch takes longer than all the rest of a call.
        self._change_settings = torch._dynamo.config._make_closure_patcher(**_SETTINGS)
        self._start_afresh(_Tracing.SYMBOLIC)

    @property
    def programs(self) -> list[Program]:
        return [program for cache in self._caches for program in cache.programs]

    def _wrap(self, how: _Tracing) -> Callable[..., Any]:
        options, caches = self._options, self._caches

        def lower(graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
            caches.append(new_cache())
            return backend.lower(graph, examples, options, caches[-1])

        frame = _own_frame(self._function)
        dynamic = False if how is _Tracing.FIXED else None
        is_whole = how is not _Tracing.IN_PARTS
        compiled = torch.compile(frame, backend=lower, fullgraph=is_whole, dynamic=dynamic)
        if how is _Tracing.FIXED:
            compiled = torch._dynamo.config.patch(specialize_float=True)(compiled)
        # Dynamo's own tables would keep the code, and so its traces, for ever.
        weakref.finalize(compiled, eval_frame.reset_code, frame.__code__).atexit = False
        return compiled

    def _start_afresh(self, how: _Tracing) -> None:
        _empty(self._caches, keeps_captured=True)
        self._how, self._compiled, self._hooks = how, self._wrap(how), _global_hooks()

    def _switch(self, how: _Tracing, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """Makes the call in another way, and keeps to that if it works."""
        compiled = self._wrap(how)
        result = compiled(*positional, **named)
        self._how, self._compiled = how, compiled
        return result

    def _follow(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """A whole trace fails before the function has had any effect, so the call can be redone."""
        if self._how is _Tracing.IN_PARTS:
            return self._compiled(*positional, **named)
        try:
            return self._compiled(*positional, **named)
        except exc.FailOnRecompileLimitHit:
            self._start_afresh(self._how)
            return self._follow(positional, named)
        except _FAILURES as error:
            failure = error
        if self._how is _Tracing.SYMBOLIC and self.programs:  # a first trace has no symbols
            try:
                return self._switch(_Tracing.FIXED, positional, named)
            except _FAILURES as error:
                failure = error
        if not isinstance(failure, exc.Unsupported | exc.UserError | SizeFromDataError):
            raise failure
        result = self._switch(_Tracing.IN_PARTS, positional, named)
        reason = str(failure).strip().partition("\n")[0]
        message = f"Dynamo cannot trace the whole function, so PyTorch runs the rest: {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
        return result

    def call(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if not any(isinstance(each, torch.Tensor) for each in positional):
            positional, named = _adopted((positional, named))
        if self._hooks != _global_hooks():
            self._start_afresh(self._how)
        restore_settings, has_fast_path = self._change_settings(), mha.get_fastpath_enabled()
        mha.set_fastpath_enabled(False)  # which makes a transformer's layer one op
        try:
            with tracing:
                return self._follow(positional, named)
        except exc.BackendCompilerFailed as failure:
            if isinstance(failure.inner_exception, Error):
                raise failure.inner_exception from None
            raise
        finally:
            mha.set_fastpath_enabled(has_fast_path)
            restore_settings()
