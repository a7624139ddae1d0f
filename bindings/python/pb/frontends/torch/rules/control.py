"""PyTorch's branches and loops, and its assertions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule

from pb._types import type_name
from pb.value import Value

from .call import ATEN, Call
from .numbers import as_value

# Builds a body on its arguments.
Apply = Callable[[GraphModule, Sequence[Any]], list[Value]]


def _cond(call: Call, apply: Apply, condition: Any, then: Any, otherwise: Any, given: Any) -> Any:
    return call.graph.if_else(
        call.cast(condition, "bool").reshape(()),
        functools.partial(apply, then, given),
        functools.partial(apply, otherwise, given),
        len(then.graph.output_node().args[0]),
    )


def _while_loop(call: Call, apply: Apply, test: Any, body: Any, initial: Any, others: Any) -> Any:
    return call.graph.while_loop(
        lambda *carried: apply(test, [*carried, *others])[0],
        lambda *carried: apply(body, [*carried, *others]),
        [as_value(call.graph, x) for x in initial],
    )


def _scan(call: Call, apply: Apply, body: Any, initial: Any, sequences: Any, others: Any) -> Any:
    def step(carried: Sequence[Value], rows: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        results = apply(body, [*carried, *rows, *others])
        return results[: len(initial)], results[len(initial) :]

    stacks = [
        call.full(call.symbols.sizes(fake.shape), 0, type_name(fake.dtype))
        for fake in call.node.meta["val"][len(initial) :]
    ]
    carried, filled = call.graph.scan(sequences[0].shape[0], step, initial, sequences, stacks)
    return [*carried, *filled]


# By the name of a higher-order op.
CONTROL: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": lambda call, apply, body, rows, others: _scan(call, apply, body, [], rows, others),
}


@ATEN("_assert_scalar", "_assert_async")
def _assert(call: Call, condition: Any, /, assert_msg: str = "an assertion failed") -> None:
    call.graph.check(call.cast(condition, "bool"), assert_msg)


@ATEN("sym_constrain_range", "sym_constrain_range_for_size")
def _constrain(call: Call, number: Any, /, min: int | None, max: int | None) -> None:
    if min is None and "for_size" in str(call.node.target):
        min = 0
    if min is not None:
        call.graph.check(call.cast(number, "i64") >= min, f"a number must be at least {min}")
    if max is not None:
        call.graph.check(call.cast(number, "i64") <= max, f"a number must be at most {max}")


@ATEN("_assert_tensor_metadata")
def _assert_metadata(call: Call, x: Value, /, size: Any, stride: Any) -> None:
    """Tracing has checked all that is fixed, and strides do not outlast it."""
    for actual, expected in zip(x.shape, size or (), strict=False):
        is_equal = call.cast(actual, "i64") == call.cast(expected, "i64")
        call.graph.check(is_equal, "a tensor does not have the size that is asserted")
