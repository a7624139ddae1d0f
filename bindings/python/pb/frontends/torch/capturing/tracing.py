"""Tracing with torch.export, for pb.export and for pb.jit with freeze=True."""

import contextlib
import functools
import logging
import sys
import traceback
import warnings
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental import _config

from pb._library import unsupported
from pb.frontends import Captured, FlatFunction, NamedAxes, Translated, user_line
from pb.frontends.complex_numbers import refuse_complex_results
from pb.frontends.reach import Reach
from pb.frontends.torch.rules import recurrent, translation
from pb.frontends.torch.rules.changes import mark_changes
from pb.frontends.torch.rules.complex import constant
from pb.frontends.torch.rules.storage import order_of
from pb.graph import Graph
from pb.value import Value

from . import decompositions, factors
from .amendments import amended, copying_to, drop_offset_assertions, laid_out_as_by_cudnn
from .boxes import allow_few_boxes
from .guards import Guards
from .state import State


class _Observer(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.uses_cudnn = bool(torch.backends.cudnn.enabled) and not torch.version.hip

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """torch.export keeps the lines only of methods that are named forward."""
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():  # a branch or a loop's body, which has its lines
            return function(*args, **kwargs)
        frames = traceback.walk_stack(sys._getframe(1))
        line = user_line(reversed([(frame.f_code.co_filename, n) for frame, n in frames]))
        with torch.fx.traceback.annotate({"line": line}):
            replacement = amended(function, args[0] if args else None)
            replacement = replacement or recurrent.amended(function, may_need_gradients=False)
            if self.uses_cudnn:
                replacement = replacement or laid_out_as_by_cudnn(function)
            return copying_to(kwargs.get("out"), replacement or function)(*args, **kwargs)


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
        self.state = State(self, reach)
        self.observer = _Observer()  # before torch.export changes what it notes

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        with self.state.kept(), self.observer:
            return self.function(*inputs)


def _stand_in(tensor: torch.Tensor, axes: NamedAxes) -> torch.Tensor:
    """A tensor of its own, since equal inputs would be traced as one. With a size of 0 or 1, the
    trace would hold for no other."""
    like = {"dtype": tensor.dtype, "device": tensor.device}
    if axes:
        sizes = enumerate(tensor.shape)
        return torch.empty([max(size, 2) if axis in axes else size for axis, size in sizes], **like)
    length = tensor.untyped_storage().nbytes() // tensor.element_size()
    storage = torch.empty(length, **like)
    twin = storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()
    return twin.requires_grad_(tensor.requires_grad and tensor.is_leaf)


def _identity(tensor: torch.Tensor) -> Hashable:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _is_made_inside(placeholder: torch.fx.Node) -> bool:
    return all(user.target == torch.ops.aten.lift_fresh_copy.default for user in placeholder.users)


def _lifted(program: Any) -> list[tuple[Any, torch.fx.Node]]:
    nodes = program.graph.find_nodes(op="placeholder")
    pairs = zip(program.graph_signature.input_specs, nodes, strict=True)
    lifted = [(spec, node) for spec, node in pairs if spec.kind != InputKind.USER_INPUT]
    for spec, _ in lifted:
        if spec.kind in (InputKind.TOKEN, InputKind.CUSTOM_OBJ):
            raise unsupported("the function has side effects, or uses an object of TorchScript")
    return lifted


@contextlib.contextmanager
def _exporting() -> Iterator[None]:
    logging.getLogger("torch.export._trace").setLevel(logging.ERROR)
    # By default, PyTorch assumes without a guard that a symbolic size is neither 0 nor 1.
    every_guard = _config.patch(backed_size_oblivious=True)
    with torch.fx.traceback.preserve_node_meta(), every_guard, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        warnings.filterwarnings("ignore", "The tensor attributes? ")
        yield


def _remembers(function: FlatFunction, inputs: Sequence[Any], reach: Reach) -> bool:
    """Whether a second call's results depend on the first one's inputs."""
    count = len(inputs)

    def twice(*tensors: Any) -> list[Any]:
        function(*tensors[:count])
        return function(*tensors[count:])

    with _exporting():
        both = tuple(_stand_in(x, {}) for x in [*inputs, *inputs])
        graph = torch.export.export(_Root(twice, reach), both, strict=False).graph
    needed = {graph.output_node()}
    for node in reversed(graph.nodes):
        needed.update(node.all_input_nodes if node in needed else ())
    return not needed.isdisjoint(graph.find_nodes(op="placeholder")[-2 * count :][:count])


class Exported:
    """A function as torch.export has traced it, and as that is lowered to the table's ops."""

    @factors.without_tokens()
    def __init__(
        self, function: FlatFunction, inputs: Sequence[Any], axes: Sequence[NamedAxes], reach: Reach
    ) -> None:
        allow_few_boxes()
        self.input_count = len(inputs)
        shapes = tuple(dict.fromkeys(named, torch.export.Dim.DYNAMIC) for named in axes)
        root = _Root(function, reach)
        with _exporting():
            self.traced = torch.export.export(
                root,
                tuple(map(_stand_in, inputs, axes)),
                dynamic_shapes=(shapes,) if any(axes) else None,
                strict=False,
            )
            self.lowered = self.traced.run_decompositions({**decompositions.table()})
        drop_offset_assertions(self.lowered.graph_module)
        translation.check_supported(self.lowered.graph_module)
        specs, results = self.lowered.graph_signature.output_specs, self.lowered.graph.output_node()
        pairs = zip(specs, results.args[0], strict=True)
        mark_changes(node for spec, node in pairs if spec.kind != OutputKind.USER_OUTPUT)
        self._find_state(reach)
        self._refuse_lost_state(root.state.replaced)
        has_variables = any(each.is_assigned for each in self.captured)
        if root.state.has_stored and not has_variables and _remembers(function, inputs, reach):
            raise unsupported("the function keeps a tensor for its next call; make that a buffer")
        self.guards = Guards([node.meta["val"] for node in self.input_nodes], axes)

    @property
    def input_nodes(self) -> list[torch.fx.Node]:
        nodes = self.traced.graph.find_nodes(op="placeholder")
        return list(nodes[len(nodes) - self.input_count :])

    def _refuse_lost_state(self, replaced: Collection[int]) -> None:
        for each in self.captured:
            if id(each.tensor) in replaced:
                raise unsupported(
                    f"the function reads '{each.name}' and puts another tensor in its place; "
                    "change it in place, or register it as a buffer"
                )

    def _find_state(self, reach: Reach) -> None:
        """Sorts what torch.export has lifted into literals and captured tensors."""
        # A parameter that no module owns comes back detached, and is known again by its memory.
        reached = reach.tensors.values()
        originals = {_identity(x): x for x in reversed(reached) if x.layout == torch.strided}
        stored = {**self.traced.state_dict, **self.traced.constants}
        assigned = {spec.target for spec in self.lowered.graph_signature.output_specs}
        self.captured: list[Captured] = []
        self.fixed, self.numbers = {}, {}
        for spec, node in _lifted(self.traced):
            tensor = stored[spec.target]
            if spec.target not in assigned and _is_made_inside(node):  # or is unused
                self.fixed[spec.target] = tensor
                continue
            if id(tensor) not in reach.tensors:
                tensor = originals.get(_identity(tensor), tensor)
            self.numbers[spec.target] = self.input_count + len(self.captured)
            name = reach.name_of(tensor, spec.target)
            self.captured.append(Captured(name, tensor, spec.target in assigned))
        for target, tensor in self.lowered.constants.items():
            if target not in self.numbers:
                self.fixed.setdefault(target, tensor)

    def arguments(
        self, program: Any, tensors: Sequence[Any], literal: Callable[[Any], Any]
    ) -> list[Any]:
        """Those of the traced or the lowered program, from the inputs and the captured tensors."""

        def lifted(spec: Any, node: torch.fx.Node) -> Any:
            if spec.target in self.numbers:
                return tensors[self.numbers[spec.target]]
            return literal(self.fixed[spec.target]) if node.users else None

        return [*(lifted(*pair) for pair in _lifted(program)), *tensors[: self.input_count]]

    def replay(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        """Runs the traced ops on the inputs and the captured tensors."""
        arguments = self.arguments(self.traced, tensors, lambda tensor: tensor)
        return list(torch.fx.Interpreter(self.traced.graph_module).run(*arguments))

    def translate(self, graph: Graph, tensors: Sequence[Value]) -> Translated:
        """It leaves the guards unchecked."""
        module, signature = self.lowered.graph_module, self.lowered.graph_signature
        arguments = self.arguments(self.lowered, tensors, functools.partial(constant, graph))
        symbols = self.guards.symbols(graph, tensors)
        results = translation.translate(graph, module, arguments, symbols)
        refuse_complex_results(results, "use torch.view_as_real, or pb.jit without freeze")
        numbers = self.numbers | {name: i for i, name in enumerate(signature.user_inputs)}
        nodes = module.graph.output_node().args[0]
        translated = Translated([], [])
        for spec, node, value in zip(signature.output_specs, nodes, results, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                translated.outputs.append(value)
                translated.orders.append(order_of(node.meta.get("val")))
            else:
                translated.assignments[numbers[spec.target]] = value
        return translated
