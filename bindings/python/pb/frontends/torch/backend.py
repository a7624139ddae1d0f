"""torch.compile(model, backend="pb").

AOTAutograd makes each of Dynamo's graphs pure, and splits it into a forward and a backward one
where gradients are needed. calling/compiled.py runs each of those.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any
from unittest import mock

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd import graph_compile
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from pb._variants import Variants

from .calling import aliasing, fallback
from .calling.compiled import CompiledGraph, Variant, new_cache
from .capturing import decompositions, factors
from .capturing.amendments import amend
from .capturing.boxes import allow_few_boxes
from .capturing.partition import partition
from .rules.storage import uses_storage

allow_few_boxes()  # Dynamo traces before it calls a backend


def _is_state(node: torch.fx.Node, example: Any) -> bool:
    source = getattr(node.meta.get("grapharg"), "source", None) or node._dynamo_source
    return isinstance(example, torch.nn.Parameter) or "_buffers" in repr(source)


class _Lowered:
    """A graph after AOTAutograd, and what that has found out about it."""

    def __init__(
        self,
        module: GraphModule,
        examples: Sequence[Any],
        options: Mapping[str, Any],
        variants: Variants[Variant],
        state: Collection[int] | None,
    ) -> None:
        """`state` has the places of the inputs to freeze, unless nothing is to be frozen."""
        self.changed: set[int] = set()
        self.uses_storage, self.has_merged_inputs = uses_storage(module), False

        settings = dict(options)
        falls_back = settings.pop("fallback", False)

        def compile_part(part: GraphModule, frozen: Collection[int]) -> CompiledGraph:
            return CompiledGraph(part, settings, variants, frozen=frozen)

        def compile_backward(pure: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
            parts = falls_back and fallback.in_parts(pure, compile_part, ())
            return parts or compile_part(pure, ())

        def compile_forward(
            pure: GraphModule, inputs: Sequence[Any], is_inference: bool = False
        ) -> Callable[..., Any]:
            # AOTAutograd puts the module's own state first, and merges inputs that share memory.
            own = len(dict(module.named_parameters())) + len(dict(module.named_buffers()))
            metadata = TracingContext.get().fw_metadata
            changed = metadata.mutated_inp_runtime_indices
            self.changed = {place - own for place in changed}
            self.uses_storage |= uses_storage(pure)
            self.has_merged_inputs = len(inputs) < own + len(examples)
            frozen = () if state is None else {*range(own), *(own + i for i in state)} - {*changed}
            parts = falls_back and fallback.in_parts(pure, compile_part, frozen)
            return parts or CompiledGraph(pure, settings, variants, metadata, is_inference, frozen)

        lower = aot_autograd(
            fw_compiler=compile_forward,
            inference_compiler=functools.partial(compile_forward, is_inference=True),
            bw_compiler=compile_backward,
            decompositions=decompositions.table(),
            partition_fn=partition,
        )
        drops_gradients = state is not None and torch.is_grad_enabled()
        # That pass compiles anew for each value of a float that it cannot make a tensor of.
        keeps_floats = mock.patch.dict(
            vars(graph_compile), tensorify_python_scalars=lambda *_: None
        )
        with torch.set_grad_enabled(torch.is_grad_enabled() and state is None), keeps_floats:
            function = factors.without_tokens()(lower)(module, examples)
        self.function = torch.no_grad()(function) if drops_gradients else function


def lower(
    module: GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, Any],
    variants: Variants[Variant],
    freeze: bool = False,
) -> Callable[..., Any]:
    amend(module)
    inputs = enumerate(zip(module.graph.find_nodes(op="placeholder"), examples, strict=True))
    state = {place for place, pair in inputs if _is_state(*pair)} if freeze else None
    general = _Lowered(module, examples, options, variants, state)
    if not (general.changed or general.uses_storage):
        return general.function

    def lower_again(
        specialized: GraphModule, tensors: Sequence[torch.Tensor], places: Sequence[int]
    ) -> Callable[..., Any]:
        moved = None if state is None else {i for i, place in enumerate(places) if place in state}
        fakes = FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True, allow_non_fake_inputs=True)
        with tracing(TracingContext(fakes)):
            examples = [fakes.from_tensor(tensor) for tensor in tensors]
            return _Lowered(specialized, examples, options, variants, moved).function

    if general.has_merged_inputs:
        return aliasing.ByArrangement(module, None, range(len(examples)), None, lower_again).call
    offsets = aliasing.offsets_of(examples) if general.uses_storage else None
    return aliasing.ByArrangement(
        module, general.function, general.changed, offsets, lower_again
    ).call


def compile(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are pb.compile's, "freeze" and "fallback". "max-autotune" stands for tune=True."""
    settings = {"tune": (mode or "").startswith("max-autotune"), **(options or {})}
    freeze = settings.pop("freeze", False)
    return lower(module, examples, settings, new_cache(), freeze)
