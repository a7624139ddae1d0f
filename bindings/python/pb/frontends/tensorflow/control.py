"""TensorFlow's calls, branches, loops, variables and lists."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from pb import ops
from pb._library import unsupported
from pb._types import type_name
from pb.frontends.formulas import Build
from pb.value import Value

from .call import OPS, Call, Resource, TensorList

OPS("PartitionedCall", "StatefulPartitionedCall")(lambda call, *inputs, f: call.apply(f, inputs))
OPS("Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot")(
    lambda call, *inputs: list(inputs)
)
OPS("NoOp")(lambda call: [])

# ---- Variables ----

OPS["ReadVariableOp"] = lambda call, variable: variable.value


def _check_same_shape(call: Call, variable: Resource, given: Value) -> None:
    message = "a value does not have its variable's shape"
    call.check(variable.value.rank == given.rank, message)
    for old, new in zip(variable.value.shape, given.shape, strict=False):
        call.check_equal(old, new, message)


@OPS("AssignVariableOp")
def _assign(call: Call, variable: Resource, given: Value, validate_shape: bool) -> list[Value]:
    if validate_shape:
        _check_same_shape(call, variable, given)
    variable.value = given
    return []


@OPS.family({"AssignAddVariableOp": ops.add, "AssignSubVariableOp": ops.sub})
def _update(combine: Build, call: Call, variable: Resource, given: Value) -> list[Value]:
    _check_same_shape(call, variable, given)
    variable.value = combine(variable.value, given)
    return []


# ---- Lists, as tf.TensorArray makes them ----


def _stack_of(listed: TensorList) -> Value:
    if listed.stack is None:
        raise unsupported("a TensorArray is read before it is written; give it an element_shape")
    return listed.stack


def _from_start(listed: TensorList, position: Value) -> Value:
    """A negative position goes out of range. A check would cost a launch in each turn of a loop."""
    return ops.where(position < 0, listed.length, position)


@OPS("TensorListReserve")
def _reserve(call: Call, shape: Value, length: Value, element_dtype: int) -> TensorList:
    sizes = shape.known()
    if sizes is None or -1 in sizes:
        return TensorList(length.size(), None)
    type = type_name(tf.as_dtype(element_dtype))
    return TensorList(length.size(), call.graph.full([length.size(), *sizes], 0, type))


@OPS("TensorListSetItem")
def _set_item(
    call: Call,
    listed: TensorList,
    position: Value,
    row: Value,
    resize_if_index_out_of_bounds: bool = False,
) -> TensorList:
    if resize_if_index_out_of_bounds:
        call.check(position.astype("i64") < listed.length, "a TensorArray cannot grow in pb")
    stack = listed.stack
    if stack is None:
        stack = call.graph.full([listed.length, *row.shape], 0, row.type)
    return TensorList(listed.length, stack.with_row(_from_start(listed, position), row))


@OPS("TensorListGetItem")
def _get_item(call: Call, listed: TensorList, position: Value, shape: Value) -> Value:
    return _stack_of(listed)[_from_start(listed, position)]


@OPS("TensorListStack")
def _stack(call: Call, listed: TensorList, shape: Value, num_elements: int) -> Value:
    if num_elements != -1:
        call.check_equal(listed.length, num_elements, f"a list's length is not {num_elements}")
    return _stack_of(listed)


OPS["TensorListFromTensor"] = lambda call, x, shape: TensorList(x.shape[0], x)
OPS["TensorListLength"] = lambda call, listed: call.graph.constant(listed.length, "i32")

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
            stack = next(remaining)
            return TensorList(stack.shape[0], stack)
        return item if isinstance(item, Resource) else next(remaining)

    return list(map(refill, items))


def _without_assignments(
    call: Call, name: str, inputs: Sequence[Any], is_trial: bool = False
) -> list[Any]:
    before = [(item, item.value) for item in inputs if isinstance(item, Resource)]
    results = call.apply(name, inputs, is_trial)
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


def _truth(call: Call, condition: Value) -> Value:
    """Any tensor but a scalar is true if it has elements."""
    return call.size(math.prod(condition.shape)) > 0 if condition.rank else condition.astype("bool")


@OPS("If", "StatelessIf")
def _if(
    call: Call, condition: Value, *inputs: Any, then_branch: str, else_branch: str
) -> list[Any]:
    index = (~_truth(call, condition)).astype("i32")
    return _branches(call, index, [then_branch, else_branch], inputs)


@OPS("Case", "StatelessCase")
def _case(call: Call, index: Value, *inputs: Any, branches: Sequence[str]) -> list[Any]:
    return _branches(call, index, branches, inputs)


@OPS("While", "StatelessWhile")
def _while(call: Call, *inputs: Any, cond: str, body: str) -> list[Any]:
    """TensorFlow carries all that a body uses. A first turn that is built and dropped shows what
    really changes, and the shapes of the lists that the body is the first to write."""
    graph, state = call.graph, list(inputs)
    trial = list(state)

    def holds(items: Sequence[Any]) -> Value:
        return _truth(call, _without_assignments(call, cond, items)[0])

    def try_turn() -> list[Value]:
        trial[:] = _without_assignments(call, body, state, is_trial=True)
        return [graph.constant(True)]

    # In a branch, so that what the turn needs of sizes is not asked of a loop that has no turns.
    graph.if_else(holds(state), try_turn, lambda: [graph.constant(False)])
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
        lambda *values: holds(with_carried(values)),
        lambda *values: changing_values(_without_assignments(call, body, with_carried(values))),
        changing_values(state),
    )
    return with_carried(final)
