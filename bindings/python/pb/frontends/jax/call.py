"""What a translation of a JAX primitive is given, and the table that they are in.

A translation takes the call, the operands, and by name those of the primitive's parameters that it
honours. Any other parameter must be None, or be listed here.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from pb._types import is_float, numpy_type
from pb.frontends.table import Table
from pb.graph import Graph
from pb.value import Size, Value

_IRRELEVANT = {
    "the types and shapes of the results, which a call has, say the same": """
        dtype new_dtype index_dtype out_dtype preferred_element_type weak_type shape new_sizes
        squeeze.dimensions
        aggregate_to_topk reduction_input_size_override approx_top_k.k input_dtype _input_dtype""",
    "it says where arrays lie, or in which memory": """
        sharding out_sharding dst_sharding in_shardings out_shardings in_layouts out_layouts layout
        resource_env ctx_mesh context_mesh concrete_mesh unconstrained_dims devices srcs
        copy_semantics donated_invars""",
    "it tells XLA how to compile": """
        inline keep_unused compiler_options_kvs unroll _split_transpose prevent_cse""",
    "it chooses a library's way to the same factors": "eigh.algorithm svd.algorithm qr.use_magma",
    "sorted eigenvalues are right either way": "sort_eigenvalues",
    "the matrix is real": "conjugate_a",
    "it serves derivatives and vmap, which are taken before pb sees the function": """
        jvp_jaxpr_fun jvp_jaxpr_thunk fwd_jaxpr_thunk bwd out_trees symbolic_zeros linear
        differentiated policy
        custom_jvp_call.num_consts custom_vjp_call.num_consts custom_vjp_call_jaxpr.num_consts
        custom_vmap_call.rule custom_vmap_call.in_tree custom_vmap_call.out_tree""",
    "the jaxpr is its trace": "reduce.computation",
    "an exact result meets any recall": "recall_target",
    "it is a label": "name composite.attributes composite.version",
    "it is a promise about indices, on which pb does not rely": "indices_are_sorted unique_indices",
    "pb's sorts are always stable": "is_stable",
    "the index comes from platform_index, which has them too": "cond.branches_platforms",
    "the primitive's name says how it combines": " ".join(
        f"scatter-{combiner}.{name}"
        for combiner in ("add", "sub", "mul", "max", "min")
        for name in ("update_jaxpr", "update_consts")
    ),
}
PRIMITIVES = Table(_IRRELEVANT)
COMPLEX = Table(_IRRELEVANT)  # for calls that take or give a complex array
KEYS = Table(_IRRELEVANT)  # and for those that take or give random keys


def is_complex(array: Any) -> bool:
    """Of an array or an abstract one, as is the next."""
    return str(getattr(array, "dtype", "")).startswith("complex")


def is_key(array: Any) -> bool:
    dtype = getattr(array, "dtype", None)
    return dtype is not None and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


class Call(NamedTuple):
    graph: Graph
    results: list[tuple[str, list[Size]]]  # the type and shape of each
    apply: Callable[[Any, Sequence[Value]], list[Value]]  # builds an inner jaxpr
    equation: Any
    # decompose(function, *operands) builds JAX code that takes the equation's operands.
    decompose: Callable[..., list[Value]]

    @property
    def type(self) -> str:
        return self.results[0][0]

    @property
    def shape(self) -> list[Size]:
        return self.results[0][1]


def identity_of(combiner: str, x: Value) -> Value:
    """What add, mul, max or min leaves any element as it is with."""
    if combiner in ("add", "mul"):
        return x.operand(int(combiner == "mul"))
    if is_float(x.type) or x.type == "bool":
        low, high = (-math.inf, math.inf) if is_float(x.type) else (False, True)
    else:
        limits = np.iinfo(numpy_type(x.type))
        low, high = limits.min, limits.max
    return x.operand(low if combiner == "max" else high)
