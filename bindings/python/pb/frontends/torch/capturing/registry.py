"""pb's own decompositions, which are written in PyTorch's ops."""

import functools
from collections.abc import Callable
from typing import Any

from pb.frontends.table import Rule
from pb.frontends.torch.rules.call import apply_rule

DECOMPOSITIONS: dict[Any, Rule] = {}


def decomposes(*overloads: Any) -> Callable[[Rule], Rule]:
    """Like a rule, a decomposition names each argument that it honours."""

    def register(rule: Rule) -> Rule:
        DECOMPOSITIONS.update({op: functools.partial(apply_rule, rule, op, []) for op in overloads})
        return rule

    return register
