"""torch.compile(model, backend="pb").

AOTAutograd makes each of Dynamo's graphs pure, and splits it into a forward and a backward one
where gradients are needed. Each of those is compiled when it is first called, for the layouts that
its tensors really have.
"""

import functools
import operator
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import aot_function
from torch._functorch.partitioners import min_cut_rematerialization_partition

from ..._arrays import View
from ..._executable import CallGraph, Executable, declare, ordered_views
from ..._library import Error
from ...value import Size
from . import translation

# A dynamic size is compiled for up to this many times its first value, and again beyond that.
_HEADROOM = 16
_LEAST_MAXIMUM = 1024


def _picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    return operator.itemgetter(*places) if len(places) > 1 else lambda x: [x[i] for i in places]


def _symbol(size: Any) -> str | None:
    is_symbolic = isinstance(size, torch.SymInt) and size.node.expr.free_symbols
    return str(size.node.expr) if is_symbolic else None


class _Compiled:
    """One pure graph, as AOTAutograd calls it: with a list of tensors and numbers."""

    def __init__(
        self,
        module: torch.fx.GraphModule,
        examples: Sequence[Any],
        options: Mapping[str, Any],
        frozen: Collection[int] = (),
    ) -> None:
        translation.check_supported(module)
        self._boxed_call = True  # on the instance, so that Dynamo's wrappers copy it
        self.module, self.options = module, options
        self.inputs = module.graph.find_nodes(op="placeholder")
        self.results = module.graph.output_node().args[0]
        fakes = [node.meta.get("val") for node in self.inputs]
        is_tensor = [isinstance(fake, torch.Tensor) for fake in fakes]
        self.frozen = [i for i in frozen if is_tensor[i]]
        self.live = [i for i in range(len(fakes)) if is_tensor[i] and i not in self.frozen]
        self.symbols = {i: [_symbol(size) for size in fakes[i].shape] for i in self.live}
        self.sizes = {
            name: (i, axis) for i in self.live for axis, name in enumerate(self.symbols[i]) if name
        }
        # A number that is no tensor's size is a constant of the compilation.
        numbers = [i for i, fake in enumerate(fakes) if not is_tensor[i]]
        self.constants = [i for i in numbers if _symbol(fakes[i]) not in self.sizes]
        self.pick_live, self.pick_frozen = _picker(self.live), _picker(self.frozen)
        self.pick_constants = _picker(self.constants)
        self.passed = [self.inputs.index(x) if x in self.inputs else None for x in self.results]
        self.computed = [
            i
            for i, result in enumerate(self.results)
            if isinstance(result, torch.fx.Node) and self.passed[i] is None
        ]
        self.fakes = [self.results[i].meta["val"] for i in self.computed]
        self.variants: dict[object, tuple[Executable, dict[str, range]]] = {}

    def _compile(
        self, given: Sequence[Any], views: Sequence[View]
    ) -> tuple[Executable, dict[str, range]]:
        graph = CallGraph()
        dims: dict[str, Size] = {}
        ranges = {}
        for name, (i, axis) in self.sizes.items():
            size = given[i].shape[axis]
            ranges[name] = range(min(size, 1), max(_HEADROOM * size, _LEAST_MAXIMUM) + 1)
            dims[name] = graph.dim(name, ranges[name][0], size, ranges[name][-1])
        arguments = list(given)
        for i, node in enumerate(self.inputs):
            if i in self.symbols:
                pairs = zip(self.symbols[i], given[i].shape, strict=True)
                shape = [dims[name] if name else size for name, size in pairs]
                arguments[i] = declare(graph, node.name, given[i], shape)
            elif i in self.frozen:
                arguments[i] = graph.weight(node.name, given[i])
            elif i not in self.constants:
                arguments[i] = dims[str(_symbol(node.meta["val"]))]
        results = translation.translate(graph, self.module, arguments)
        outputs = [translation.as_value(graph, results[i]) for i in self.computed]
        orders = [translation.order_of(fake) for fake in self.fakes]
        return Executable(graph, outputs, orders, views, self.options), ranges

    def _executable(self, given: Sequence[Any], views: list[View], kinds: list[Any]) -> Executable:
        if self.sizes:  # Dynamo's guards fix the other sizes
            kinds = [(type, device, order) for (type, _, device), order in kinds]
        frozen = self.pick_frozen(given)  # models of one class share their graphs
        key = (*kinds, *self.pick_constants(given), *map(id, frozen))
        variant = self.variants.get(key)
        if not variant or any(
            given[i].shape[axis] not in variant[1][name] for name, (i, axis) in self.sizes.items()
        ):
            variant = self.variants[key] = self._compile(given, views)
            for tensor in frozen:
                weakref.finalize(tensor, _forget, weakref.ref(self), key)
        return variant[0]

    def __call__(self, given: list[Any]) -> list[Any]:
        results = [
            x if i is None else given[i] for x, i in zip(self.results, self.passed, strict=True)
        ]
        if self.computed:
            tensors = self.pick_live(given)
            views, kinds = ordered_views(tensors)
            outputs = self._executable(given, views, kinds)(tensors, views)
            for place, fake, output in zip(self.computed, self.fakes, outputs, strict=True):
                is_tensor = isinstance(fake, torch.Tensor)
                if is_tensor and (not tensors or output.device != fake.device):
                    output = torch.as_tensor(output, device=fake.device)
                results[place] = output if is_tensor else output.item()
        given.clear()
        return results


def _forget(compiled: "weakref.ref[_Compiled]", key: object) -> None:
    if owner := compiled():
        owner.variants.pop(key, None)


def _compilers(options: Mapping[str, Any]) -> dict[str, Any]:
    compiler = functools.partial(_Compiled, options=options)
    return {
        "fw_compiler": compiler,
        "bw_compiler": compiler,
        "decompositions": translation.autograd_decompositions(),
        "partition_fn": min_cut_rematerialization_partition,
    }


def differentiable(function: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    compiled: dict[object, Callable[..., Any]] = {}

    def call(*tensors: torch.Tensor) -> Any:
        key = tuple(tensor.requires_grad for tensor in tensors)
        if key not in compiled:
            compiled[key] = aot_function(function, **_compilers(options))
        return compiled[key](*tensors)

    return call


def _is_state(node: torch.fx.Node, example: Any) -> bool:
    source = getattr(node.meta.get("grapharg"), "source", None) or node._dynamo_source
    return isinstance(example, torch.nn.Parameter) or "_buffers" in repr(source)


def _compile_frozen(
    module: torch.fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any]
) -> Callable[..., Any]:
    nodes = module.graph.find_nodes(op="placeholder")
    is_state = [_is_state(node, example) for node, example in zip(nodes, examples, strict=True)]

    def compiler(pure: torch.fx.GraphModule, inputs: Sequence[Any]) -> _Compiled:
        # AOTAutograd puts the module's own state first, and merges inputs that are one tensor.
        own = len(dict(module.named_parameters())) + len(dict(module.named_buffers()))
        flags = [True] * own + is_state
        if len(flags) != len(inputs):
            raise Error("a model whose inputs share memory and are changed cannot be frozen")
        changed = torch._guards.TracingContext.get().fw_metadata.mutated_inp_runtime_indices
        frozen = [i for i, flag in enumerate(flags) if flag and i not in changed]
        return _Compiled(pure, inputs, options, frozen)

    with torch.no_grad():
        compiled = aot_autograd(**_compilers(options) | {"fw_compiler": compiler})(module, examples)
    return torch.no_grad()(compiled) if torch.is_grad_enabled() else compiled


def compile(
    module: torch.fx.GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are pb.compile's, and "freeze". The mode "max-autotune" stands for tune=True."""
    settings = {"tune": (mode or "").startswith("max-autotune"), **(options or {})}
    if settings.pop("freeze", False):
        return _compile_frozen(module, examples, settings)
    return aot_autograd(**_compilers(settings))(module, examples)
