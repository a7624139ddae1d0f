"""Splitting a graph into its forward and backward passes, so that each random op runs just once."""

from typing import Any
from unittest import mock

import torch
from torch._functorch import compile_utils, partitioners
from torch.fx import GraphModule
from torch.utils.checkpoint import CheckpointPolicy


def partition(joint: GraphModule, *given: Any, **named: Any) -> Any:
    """PyTorch would merge two equal calls of randn_like, which its list of random ops lacks. Under
    activation checkpointing it would draw again from a saved state of its own generator."""
    seeded = torch.Tag.nondeterministic_seeded
    random = [node for node in joint.graph.nodes if seeded in getattr(node.target, "tags", ())]
    for node in filter(partitioners.must_recompute, random):
        has_several_results = isinstance(node.meta.get("val"), tuple | list)
        for each in [node, *node.users] if has_several_results else [node]:
            each.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    unmerged = [*compile_utils.rand_ops, *(node.target.overloadpacket for node in random)]
    with mock.patch.object(compile_utils, "rand_ops", unmerged):
        return partitioners.min_cut_rematerialization_partition(joint, *given, **named)
