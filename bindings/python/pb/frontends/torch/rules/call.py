"""What a translation of an ATen op is given, and the table that they are in.

A translation takes the call, and the op's first operands in order, up to its `/`. It names each
further argument that it honours as the op's schema does. Tensors come as values. A symbolic number
is a Dim, or a scalar value where it is a float or depends on data.
"""

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from pb._types import type_name
from pb.frontends.table import Rule, Table
from pb.graph import Graph
from pb.value import Dim, Size, Value

from .numbers import Symbols

_ATTENTIONS = "flash_attention", "flash_attention_for_cpu", "cudnn_attention", "efficient_attention"
_MAXIMA = {
    **{f"max_pool{n}d_with_indices": "kernel_size stride padding dilation ceil_mode" for n in "23"},
    **{f"fractional_max_pool{n}d": "kernel_size output_size" for n in "23"},
    "_roi_pool": "spatial_scale pooled_height pooled_width",
}
_IRRELEVANT = {
    "the traced result has it, and the translation's is made to match": """
        dtype out_dtype output_dtype out_int32 return_inverse return_counts
        half_to_float device layout memory_format physical_layout
        empty_strided.stride new_empty_strided.stride copy_strided.stride""",
    "it is about copying, not about values": "pin_memory non_blocking",
    "only the backward pass depends on it": """
        padding_idx scale_grad_by_freq sparse sparse_grad requires_grad compute_log_sumexp""",
    "it was saved by the forward pass, and is computed again": """
        log_alpha logsumexp max_q max_k cum_seq_q cum_seq_k""",
    "it serves dropout, which the forward pass has refused": "philox_seed philox_offset "
    + " ".join(f"_scaled_dot_product_{kind}_backward.dropout_p" for kind in _ATTENTIONS),
    "pb's order is always stable and sorted": """
        sort.stable topk.sorted _unique.sorted _unique2.sorted unique_dim.sorted""",
    "it only chooses how to compute the same": """
        compute_mode segment_reduce.unsafe driver unroll_dim""",
    "it is applied by the ops around this one": "_ctc_loss.zero_infinity",
    "the edges do not depend on it": "_histogramdd_bin_edges.weight _histogramdd_bin_edges.density",
    "a gradient that is not asked for goes unused": """
        grid_sampler_2d_backward.output_mask grid_sampler_3d_backward.output_mask""",
    "it only marks a broadcast for TorchScript's tracer": "expand.implicit",
    "tracing has refused groups of heads unless they are enabled": "enable_gqa",
    "the statistics are not updated": "_native_batch_norm_legit_no_training.momentum",
    "the shape of the input or of the gradient has it": """
        native_group_norm.HxW convolution_backward.bias_sizes
        convolution_backward.output_padding batch_size channels height width
        _roi_align_backward.pooled_height _roi_align_backward.pooled_width""",
    "the indices say where each maximum lies": " ".join(
        f"{op}_backward.{name}" for op, names in _MAXIMA.items() for name in names.split()
    ),
}
# By an op's name, such as "add", or by one overload's, such as "max.dim".
ATEN = Table(_IRRELEVANT)
# The same, for calls that take or give a complex tensor.
COMPLEX = Table(_IRRELEVANT)


@functools.cache
def _leading_count(rule: Rule) -> int:
    kinds = [parameter.kind for parameter in inspect.signature(rule).parameters.values()]
    return kinds.count(inspect.Parameter.POSITIONAL_ONLY)


def apply_rule(rule: Rule, op: Any, own: Sequence[Any], /, *positional: Any, **named: Any) -> Any:
    """Calls a rule with `own`, and then with the arguments of an op."""
    schema = op._schema.arguments
    defaults = {each.name: each.default_value for each in schema if each.has_default_value()}
    given = {each.name: value for each, value in zip(schema, positional, strict=False)} | named
    leading = [each.name for each in schema[: max(_leading_count(rule) - len(own), 0)]]
    operands = [given.pop(name, defaults.pop(name, None)) for name in leading]
    return ATEN.apply(rule, op.overloadpacket.__name__, [*own, *operands], given, defaults)


def all_nodes(module: GraphModule) -> Iterator[Node]:
    """Those of its branches and of its loops' bodies too."""
    parts = (part for part in module.modules() if isinstance(part, GraphModule))
    return (node for part in parts for node in part.graph.nodes)


def bodies_of(module: GraphModule, node: Node) -> list[GraphModule]:
    """The branches or the bodies that a node of the module runs."""
    named = (getattr(module, x.target, None) for x in node.all_input_nodes if x.op == "get_attr")
    return [body for body in named if isinstance(body, GraphModule)]


def size_of(item: Any) -> Any:
    """A number, or a list of numbers, where a size is expected."""
    if isinstance(item, list | tuple):
        return [size_of(each) for each in item]
    return item.size() if isinstance(item, Value) else item


def spread(sizes: Any, count: int) -> list[Any]:
    """A size for each spatial axis, where one may stand for all."""
    listed = list(sizes) if isinstance(sizes, list | tuple) else [sizes]
    return listed * count if len(listed) == 1 else listed


class Call:
    def __init__(self, symbols: Symbols, values: Mapping[Node, Any], node: Node) -> None:
        """`values` are those of the earlier nodes."""
        self.graph: Graph = symbols.graph
        self.symbols, self.values, self.node = symbols, values, node

    @property
    def result(self) -> Any:
        """The first result, as it was traced."""
        fake = self.node.meta["val"]
        return fake[0] if isinstance(fake, list | tuple) else fake

    @property
    def type(self) -> str:
        return type_name(self.result.dtype)

    @property
    def shape(self) -> list[Size]:
        return self.symbols.sizes(self.result.shape)

    def fake(self, position: int) -> Any:
        argument = self.node.args[position]
        return argument.meta["val"] if isinstance(argument, Node) else argument

    def common_type(self, *positions: int) -> str:
        """That in which PyTorch compares those operands."""
        numbers = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
        fakes = (numbers.get(type(fake), fake) for fake in map(self.fake, positions))
        return type_name(torch.result_type(*fakes))

    def cast(self, item: Any, type: str | None = None) -> Value:
        """An operand in the result's type, or in another."""
        return self.graph.constant(item, type or self.type)

    def promoted(self, *items: Any, type: str | None = None) -> list[Value]:
        """Operands in one type. PyTorch never rounds a number to 16 bits, so one that would be
        rounded makes that type f32."""
        type = type or self.type
        if type in ("f16", "bf16") and any(map(self._rounds, items)):
            type = "f32"
        return [self.cast(item, type) for item in items]

    def _rounds(self, item: Any) -> bool:
        if isinstance(item, Value):
            return item.rank == 0 and item.type not in ("f16", "bf16")
        if isinstance(item, Dim):
            return True
        narrowed = (torch.tensor(item, dtype=kind) for kind in (torch.half, torch.bfloat16))
        return any(number.item() != item for number in narrowed)

    def full(self, shape: Sequence[Size], number: Any, type: str | None = None) -> Value:
        return self.cast(number, type).broadcast_to(size_of(list(shape)))
