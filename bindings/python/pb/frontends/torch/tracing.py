"""Tracing with torch.export, for pb.jit and pb.export."""

import logging
import sys
import traceback
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree

from ..._library import Error, unsupported
from ..._reach import Reach
from ...graph import Graph
from ...value import Value
from .. import Captured, FlatFunction, Frontend, NamedAxes, Trace, Translated, user_line
from . import backend, recurrent, translation


class _Observer(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """torch.export keeps the lines only of methods that are named forward."""
        if torch.compiler.is_dynamo_compiling():  # a branch or a loop's body, which has its lines
            return function(*args, **(kwargs or {}))
        frames = traceback.walk_stack(sys._getframe(1))
        line = user_line(reversed([(frame.f_code.co_filename, n) for frame, n in frames]))
        with torch.fx.traceback.annotate({"line": line}):
            return recurrent.keeping_length(function, args) or function(*args, **(kwargs or {}))


class _Root(torch.nn.Module):
    """Owns every module in reach, so that torch.export takes their tensors as state."""

    def __init__(self, function: FlatFunction, reach: Reach) -> None:
        super().__init__()
        self.function = function
        self.reached = torch.nn.ModuleList()
        owned: set[int] = set()
        for item in reach.objects.values():
            if isinstance(item, torch.nn.Module) and id(item) not in owned:
                self.reached.append(item)
                owned.update(map(id, item.modules()))

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        with _Observer():
            return self.function(*inputs)


def _stand_in(tensor: torch.Tensor, axes: NamedAxes) -> torch.Tensor:
    """A tensor of its own, since equal inputs would be traced as one. A size of 0 or 1 would be
    taken as fixed."""
    if not axes:
        return torch.empty_like(tensor.detach())
    shape = [max(size, 2) if axis in axes else size for axis, size in enumerate(tensor.shape)]
    return torch.empty(shape, dtype=tensor.dtype, device=tensor.device)


def _identity(tensor: torch.Tensor) -> Hashable:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _is_made_inside(placeholder: torch.fx.Node) -> bool:
    return all(user.target == torch.ops.aten.lift_fresh_copy.default for user in placeholder.users)


class TorchTrace(Trace):
    def __init__(
        self, function: FlatFunction, inputs: Sequence[Any], axes: Sequence[NamedAxes], reach: Reach
    ) -> None:
        self.axes, self.input_count = axes, len(inputs)
        shapes = tuple(dict.fromkeys(named, torch.export.Dim.DYNAMIC) for named in axes)
        logging.getLogger("torch.export._trace").setLevel(logging.ERROR)
        with torch.fx.traceback.preserve_node_meta(), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.filterwarnings("ignore", "The tensor attributes? ")
            self.exported = torch.export.export(
                _Root(function, reach),
                tuple(map(_stand_in, inputs, axes)),
                dynamic_shapes=(shapes,) if any(axes) else None,
                strict=False,
            )
            self.lowered = self.exported.run_decompositions(translation.export_decompositions())
        translation.check_supported(self.lowered.graph_module)
        self._find_state(reach)

    def _find_state(self, reach: Reach) -> None:
        """Sorts what torch.export has lifted into literals and captured tensors."""
        # A parameter that no module owns comes back detached, and is known again by its memory.
        reached = [item for item in reach.objects.values() if isinstance(item, torch.Tensor)]
        originals = {_identity(x): x for x in reversed(reached) if x.layout == torch.strided}
        known = set(map(id, reached))
        stored = {**self.exported.state_dict, **self.exported.constants}
        assigned = {spec.target for spec in self.lowered.graph_signature.output_specs}
        self.captured, self.fixed, self.numbers = [], {}, {}
        for spec, node in self._lifted(self.exported):
            tensor = stored[spec.target]
            if spec.target not in assigned and _is_made_inside(node):  # or is unused
                self.fixed[spec.target] = tensor
                continue
            tensor = tensor if id(tensor) in known else originals.get(_identity(tensor), tensor)
            self.numbers[spec.target] = self.input_count + len(self.captured)
            name = reach.name_of(tensor, spec.target)
            self.captured.append(Captured(name, tensor, spec.target in assigned))
        for target, tensor in self.lowered.constants.items():
            if target not in self.numbers:
                self.fixed.setdefault(target, tensor)

    @staticmethod
    def _lifted(program: Any) -> list[tuple[Any, torch.fx.Node]]:
        nodes = program.graph.find_nodes(op="placeholder")
        pairs = zip(program.graph_signature.input_specs, nodes, strict=True)
        lifted = [(spec, node) for spec, node in pairs if spec.kind != InputKind.USER_INPUT]
        for spec, _ in lifted:
            if spec.kind in (InputKind.TOKEN, InputKind.CUSTOM_OBJ):
                raise unsupported("the function has side effects, or uses an object of TorchScript")
        return lifted

    def _arguments(
        self, program: Any, tensors: Sequence[Any], literal: Callable[[Any], Any]
    ) -> list[Any]:
        lifted = [
            tensors[self.numbers[spec.target]]
            if spec.target in self.numbers
            else literal(self.fixed[spec.target])
            if node.users
            else None
            for spec, node in self._lifted(program)
        ]
        return [*lifted, *tensors[: self.input_count]]

    def translate(self, graph: Graph, tensors: Sequence[Value]) -> Translated:
        module, signature = self.lowered.graph_module, self.lowered.graph_signature
        arguments = self._arguments(self.lowered, tensors, graph.constant)
        results = translation.translate(graph, module, arguments)
        numbers = self.numbers | {name: i for i, name in enumerate(signature.user_inputs)}
        nodes = module.graph.output_node().args[0]
        translated = Translated([], [])
        for spec, node, value in zip(signature.output_specs, nodes, results, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                translated.outputs.append(value)
                translated.orders.append(translation.order_of(node.meta.get("val")))
            else:
                translated.assignments[numbers[spec.target]] = value
        return translated

    def check_range(self, name: str, minimum: int, maximum: int) -> None:
        nodes = self.exported.graph.find_nodes(op="placeholder")[-self.input_count :]
        for node, axes in zip(nodes, self.axes, strict=True):
            for size in (node.meta["val"].shape[axis] for axis in axes if axes[axis] == name):
                limits = self.exported.range_constraints.get(size.node.expr)
                if limits and (limits.lower > max(minimum, 2) or limits.upper < maximum):
                    raise Error(
                        f"the function's trace holds only for '{name}' from {limits.lower} to "
                        f"{limits.upper}, not from {minimum} to {maximum}"
                    )

    def with_gradient(self, options: Mapping[str, Any]) -> Callable[..., Sequence[Any]]:
        def function(*tensors: torch.Tensor) -> Sequence[torch.Tensor]:
            arguments = self._arguments(self.exported, tensors, lambda tensor: tensor)
            return torch.fx.Interpreter(self.exported.graph_module).run(*arguments)

        return backend.differentiable(function, options)


class TorchFrontend(Frontend):
    tensor_classes = (torch.Tensor,)

    def flatten(self, tree: Any) -> tuple[list[Any], Hashable]:
        return _pytree.tree_flatten(tree)

    def unflatten(self, structure: Any, leaves: Sequence[Any]) -> Any:
        return _pytree.tree_unflatten(leaves, structure)

    def adopt(self, array: Any) -> Any:
        return torch.tensor(array.copy())

    def trace(
        self, function: FlatFunction, inputs: Sequence[Any], axes: Sequence[NamedAxes], reach: Reach
    ) -> Trace:
        return TorchTrace(function, inputs, axes, reach)

    def mode(self) -> Hashable:
        if not torch._C._is_any_autocast_enabled():
            return torch.is_grad_enabled()
        casts = (
            (torch.is_autocast_enabled(k), torch.get_autocast_dtype(k)) for k in ("cpu", "cuda")
        )
        return torch.is_grad_enabled(), *casts

    def needs_gradient(self, tensors: Sequence[Any]) -> bool:
        return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)

    def assign(self, tensor: Any, contents: Any) -> None:
        with torch.no_grad():
            tensor.copy_(contents)
