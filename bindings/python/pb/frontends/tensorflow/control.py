"""TensorFlow's calls, branches, loops, variables and lists."""

from collections.abc import Callable, Sequence
from typing import Any

from ... import ops
from ..._library import unsupported
from ..._types import type_name
from ...value import Value
from .call import OPS, Call, Resource, TensorList

OPS("PartitionedCall", "StatefulPartitionedCall")(
    lambda call, *inputs: call.apply(call.get("f").name, inputs)
)
OPS("Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot", "EnsureShape")(
    lambda call, *inputs: list(inputs)
)
OPS("NoOp")(lambda call: [])

# ---- Variables ----

OPS["ReadVariableOp"] = lambda call, variable: variable.value


def _assigning(combine: Callable[[Value, Value], Value]) -> Callable[..., list[Value]]:
    def translate(call: Call, variable: Resource, given: Value) -> list[Value]:
        variable.value = combine(variable.value, given)
        return []

    return translate


OPS["AssignVariableOp"] = _assigning(lambda old, new: new)
OPS["AssignAddVariableOp"] = _assigning(ops.add)
OPS["AssignSubVariableOp"] = _assigning(ops.sub)

# ---- Lists, as tf.TensorArray makes them ----


def _stack_of(listed: TensorList) -> Value:
    if listed.stack is None:
        raise unsupported("a TensorArray is read before it is written; give it an element_shape")
    return listed.stack


@OPS("TensorListReserve")
def _reserve(call: Call, shape: Value, length: Value) -> TensorList:
    sizes = shape.known()
    if sizes is None or -1 in sizes:
        return TensorList(length.size(), None)
    type = type_name(call.get("element_dtype"))
    return TensorList(length.size(), call.graph.full([length.size(), *sizes], 0, type))


@OPS("TensorListSetItem")
def _set_item(call: Call, listed: TensorList, position: Value, row: Value) -> TensorList:
    stack = listed.stack
    if stack is None:
        stack = call.graph.full([listed.length, *row.shape], 0, row.type)
    return TensorList(listed.length, stack.with_row(position, row))


OPS.update(
    {
        "TensorListFromTensor": lambda call, x, shape: TensorList(x.shape[0], x),
        "TensorListGetItem": lambda call, listed, position, shape: _stack_of(listed)[position],
        "TensorListStack": lambda call, listed, shape: _stack_of(listed),
        "TensorListLength": lambda call, listed: call.graph.constant(listed.length, "i32"),
    }
)

# ---- Branches and loops ----


def _values_in(items: Sequence[Any]) -> list[Value]:
    """What a branch or a loop must carry. Variables are only read there."""
    return [
        _stack_of(item) if isinstance(item, TensorList) else item
        for item in items
        if not isinstance(item, Resource)
    ]


def _refilled(items: Sequence[Any], values: Sequence[Value]) -> list[Any]:
    remaining = iter(values)

    def refill(item: Any) -> Any:
        if isinstance(item, TensorList):
            return item._replace(stack=next(remaining))
        return item if isinstance(item, Resource) else next(remaining)

    return list(map(refill, items))


def _without_assignments(call: Call, name: str, inputs: Sequence[Any]) -> list[Any]:
    before = [(item, item.value) for item in inputs if isinstance(item, Resource)]
    results = call.apply(name, inputs)
    if any(variable.value is not value for variable, value in before):
        raise unsupported("a variable cannot be assigned inside a branch or a loop")
    return results


def _branches(call: Call, index: Value, names: Sequence[str], inputs: Sequence[Any]) -> list[Any]:
    """An index that is out of range takes the last branch."""
    seen: list[Any] = []

    def branch(number: int) -> list[Value]:
        seen[:] = _without_assignments(call, names[number], inputs)
        return _values_in(seen)

    def from_branch(first: int) -> list[Value]:
        if first == len(names) - 1:
            return branch(first)
        count = len(call.op.outputs)
        return call.graph.if_else(
            index == first, lambda: branch(first), lambda: from_branch(first + 1), count
        )

    values = from_branch(0)
    return _refilled(seen, values)


@OPS("If", "StatelessIf")
def _if(call: Call, condition: Value, *inputs: Any) -> list[Any]:
    names = [call.get(branch).name for branch in ("then_branch", "else_branch")]
    return _branches(call, (~condition.astype("bool")).astype("i32"), names, inputs)


@OPS("Case", "StatelessCase")
def _case(call: Call, index: Value, *inputs: Any) -> list[Any]:
    return _branches(call, index, [branch.name for branch in call.get("branches")], inputs)


@OPS("While", "StatelessWhile")
def _while(call: Call, *inputs: Any) -> list[Any]:
    """TensorFlow carries all that a body uses. A turn that is built and dropped shows what really
    changes, and the shapes of the lists that the body is the first to write."""
    graph, body = call.graph, call.get("body").name
    state = list(inputs)
    trial = _without_assignments(call, body, state)
    changing = [i for i, item in enumerate(state) if trial[i] is not item]
    for i in changing:
        if isinstance(state[i], TensorList) and state[i].stack is None:
            like = _stack_of(trial[i])
            state[i] = state[i]._replace(stack=graph.full(like.shape, 0, like.type))

    def with_carried(values: Sequence[Value]) -> list[Any]:
        carried = dict(zip(changing, _refilled([state[i] for i in changing], values), strict=True))
        return [carried.get(i, item) for i, item in enumerate(state)]

    def changing_values(items: Sequence[Any]) -> list[Value]:
        return _values_in([items[i] for i in changing])

    final = graph.while_loop(
        lambda *values: call.apply(call.get("cond").name, with_carried(values))[0].astype("bool"),
        lambda *values: changing_values(_without_assignments(call, body, with_carried(values))),
        changing_values(state),
    )
    return with_carried(final)
