"""TensorFlow's calls, branches and loops.

pb's branches and loops take only values, so a list, an optional or a variable goes through them as
its parts. Which parts there are may show only in a trial: a body that is built but never runs.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import tensorflow as tf

from pb import ops
from pb.value import Size, Value

from . import functions
from .call import OPS, Call, Resource
from .lists import Known, Optional, Repeated, TensorList

OPS("PartitionedCall", "StatefulPartitionedCall")(lambda call, *inputs, f: call.apply(f, inputs))
OPS("Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot")(
    lambda call, *inputs: list(inputs)
)
OPS("NoOp")(lambda call: [])


def _parts_of(item: Any) -> list[Any]:
    """Values, and None for a stack that is not there yet."""
    if isinstance(item, Optional):
        return [part for each in item.items or () for part in _parts_of(each)]
    if isinstance(item, TensorList):
        return [item.length, item.stack]
    if isinstance(item, Repeated):
        return [item.length]
    return [item.value] if isinstance(item, Resource) else [item]


def _with_parts(item: Any, parts: Iterator[Any]) -> Any:
    if isinstance(item, Optional):
        return Optional(item.items and [_with_parts(each, parts) for each in item.items])
    if isinstance(item, TensorList):
        length, stack = next(parts), next(parts)
        return TensorList(length, item.capacity if stack is None else stack.shape[0], stack)
    if isinstance(item, Repeated):
        return Repeated(next(parts), item.element)
    return Resource(next(parts)) if isinstance(item, Resource) else next(parts)


def _apply(call: Call, name: str, inputs: Sequence[Any], is_trial: bool = False) -> list[Any]:
    """The results and then the inputs. Variables are copies, as the function left them."""
    copies = {id(x): Resource(x.value) for x in inputs if isinstance(x, Resource)}
    given = [copies.get(id(x), x) for x in inputs]
    return [*call.apply(name, given, is_trial), *given]


def _trial(call: Call, values: Sequence[Value], build: Callable[[Sequence[Value]], Any]) -> Any:
    """What `build` gives in a loop of no turns, where nothing is known of `values` but shapes."""
    made = []

    def turn(number: Value, *carried: Value) -> Sequence[Value]:
        made.append(build(carried))
        return carried

    call.graph.repeat(0, turn, values)
    return made[0]


def _truth(call: Call, condition: Value) -> Value:
    """Any tensor but a scalar is true if it has elements."""
    return call.size(math.prod(condition.shape)) > 0 if condition.rank else condition.astype("bool")


# ---- Branches ----


def _common_parts(call: Call, names: Sequence[str], inputs: Sequence[Any]) -> list[list[Any]]:
    """For each part of each result: a Known or an input that all branches agree on, or else a
    type and a shape. A branch may lack a part that only another one's gradient reads."""
    outer = {part.id for item in inputs for part in _parts_of(item) if part is not None}

    def outline(part: Value | None) -> Any:
        if part is None or part.id in outer:
            return part
        return Known.of(part) or (part.type, part.shape)

    def outlines(name: str) -> list[list[Any]]:
        results = _apply(call, name, inputs, is_trial=True)[: len(call.op.outputs)]
        return [list(map(outline, _parts_of(item))) for item in results]

    def common(given: list[Any]) -> Any:
        present = [x for x in given if x is not None]
        distinct = {x.id if isinstance(x, Value) else x for x in present}
        if len(distinct) <= 1 or isinstance(present[0], tuple):
            return present[0] if present else None
        return present[0].type, present[0].shape

    tried = [_trial(call, [], lambda _, name=name: outlines(name)) for name in names]  # type: ignore[misc]
    return [
        [common([x[i] for x in results if x]) for i in range(max(map(len, results)))]
        for results in zip(*tried, strict=True)
    ]


def _branches(call: Call, index: Value, names: Sequence[str], inputs: Sequence[Any]) -> list[Any]:
    """An index that is out of range takes the last branch."""
    known, count = index.known(), len(call.op.outputs)
    has_parts = any(x.dtype in (tf.variant, tf.resource) for x in call.op.outputs)
    if known and isinstance(known[0], int) and not has_parts:
        return call.apply(names[known[0] if 0 <= known[0] < len(names) else -1], inputs)
    outlines = _common_parts(call, names, inputs) if has_parts else [[()]] * count
    assigned = sorted(number - 1 for number in functions.assigned_by(call.op))
    kinds: list[Any] = [None] * count  # for each result, an item with all its parts

    def branch(number: int) -> list[Value]:
        made, values = _apply(call, names[number], inputs), []
        for place, wanted in enumerate(outlines):
            parts = _parts_of(made[place])
            kinds[place] = made[place] if len(parts) == len(wanted) else kinds[place]
            for part, outline in zip(parts or [None] * len(wanted), wanted, strict=True):
                if isinstance(outline, tuple):
                    values.append(
                        call.graph.full(outline[1], 0, outline[0]) if part is None else part
                    )
        return values + [made[count + i].value for i in assigned]

    def from_branch(first: int) -> list[Value]:
        if first == len(names) - 1:
            return branch(first)
        total = sum(isinstance(x, tuple) for wanted in outlines for x in wanted) + len(assigned)
        return call.graph.if_else(
            index == first, lambda: branch(first), lambda: from_branch(first + 1), total
        )

    def part_for(outline: Any) -> Any:
        if isinstance(outline, tuple):
            return next(values)
        return outline.value(call) if isinstance(outline, Known) else outline

    values = iter(from_branch(0))
    results = [_with_parts(x, map(part_for, y)) for x, y in zip(kinds, outlines, strict=True)]
    for number in assigned:
        inputs[number].value = next(values)
    return results


@OPS("If", "StatelessIf")
def _if(
    call: Call, condition: Value, *inputs: Any, then_branch: str, else_branch: str
) -> list[Any]:
    index = (~_truth(call, condition)).astype("i32")
    return _branches(call, index, [then_branch, else_branch], inputs)


@OPS("Case", "StatelessCase")
def _case(call: Call, index: Value, *inputs: Any, branches: Sequence[str]) -> list[Any]:
    return _branches(call, index, branches, inputs)


# ---- Loops ----


class _Loop:
    """TensorFlow carries all that a body uses. `carried` has the parts that really change, each as
    the number of an item of the state and that of its part."""

    def __init__(self, call: Call, state: Sequence[Any], cond: str, body: str) -> None:
        self.call, self.state, self.cond, self.body = call, list(state), cond, body
        self.changing = functions.changed_by_turn(call.function(body))
        self.changing |= functions.assigned_by(call.op)
        self.resized: Collection[int] = ()  # the lists whose lengths change
        if any(isinstance(state[i], TensorList | Repeated) for i in self.changing):
            self._prepare_lists()

    def _carried(self) -> list[tuple[int, int]]:
        def is_carried(number: int, place: int, part: Any) -> bool:
            is_length = place == 0 and isinstance(self.state[number], TensorList | Repeated)
            return number in self.resized if is_length else part is not None

        parts = (
            (i, *x) for i in sorted(self.changing) for x in enumerate(_parts_of(self.state[i]))
        )
        return [(number, place) for number, place, part in parts if is_carried(number, place, part)]

    def values_in(self, items: Sequence[Any]) -> list[Value]:
        return [_parts_of(items[number])[place] for number, place in self._carried()]

    def holding(self, values: Sequence[Value]) -> list[Any]:
        """The state, with these as its carried parts."""
        given, items = dict(zip(self._carried(), values, strict=True)), list(self.state)
        for number in self.changing:
            parts = enumerate(_parts_of(items[number]))
            items[number] = _with_parts(
                items[number], (given.get((number, i), x) for i, x in parts)
            )
        return items

    def goes_on(self, *values: Value) -> Value:
        return _truth(self.call, _apply(self.call, self.cond, self.holding(values))[0])

    def turn(self, *values: Value) -> list[Value]:
        return self.values_in(_apply(self.call, self.body, self.holding(values)))

    def _fixed(self, function: Any, tensor: Any) -> Size | None:
        """A tensor of the condition or the body, if it is one known integer in every turn."""
        number, constant = functions.input_number(function, tensor), tf.get_static_value(tensor)
        if not tensor.dtype.is_integer or tensor.shape.rank != 0 or number in self.changing:
            return None
        if number is None:
            return None if constant is None else int(constant)
        return (self.state[number].known() or [None])[0]

    def _most_turns(self) -> Size | None:
        """It is found if an integer rises by a constant towards a limit."""
        cond, body = self.call.function(self.cond), self.call.function(self.body)
        for test in functions.comparisons_in(cond.outputs[0]):
            number = functions.input_number(cond, test.inputs[0])
            end = self._fixed(cond, test.inputs[1])
            if number is None or end is None or not (start := self.state[number].known()):
                continue
            rise = functions.origin_of(body.outputs[number]).op
            if rise.type == "AddV2" and functions.input_number(body, rise.inputs[0]) == number:
                step = self._fixed(body, rise.inputs[1])
                if isinstance(step, int) and step > 0:
                    room = end - start[0] + (test.type == "LessEqual")
                    return ops.max(self.call.size((room + step - 1) // step), 0).size()
        return None

    def _prepare_lists(self) -> None:
        """Gives each list that the body is the first to write the room that it needs."""
        call, most_turns = self.call, self._most_turns()
        lists = [i for i in self.changing if isinstance(self.state[i], TensorList | Repeated)]
        plain = [i for i in lists if isinstance(self.state[i], TensorList)]
        self.resized = [i for i in plain if most_turns is not None and not self.state[i].capacity]
        for number in self.resized:
            self.state[number] = TensorList(self.state[number].length, most_turns)
        blank = [i for i in plain if self.state[i].stack is None]
        fixed = (x for i, x in enumerate(self.state) if i not in self.changing)
        outer = {part.id for item in fixed for part in _parts_of(item) if part is not None}

        def try_turn(values: Sequence[Value]) -> list[Any]:
            made = _apply(call, self.body, self.holding(values), is_trial=True)
            for number in blank:
                if (row := made[number].pushed) is not None:
                    element = row if row.id in outer else Known.of(row)
                    if element is not None:
                        made[number] = Repeated(made[number].length, element)
            return made

        made = _trial(call, self.values_in(self.state), try_turn)
        self.resized = {i for i in lists if made[i].length is not self.state[i].length}
        for number in blank:
            old, new = self.state[number], made[number]
            if isinstance(new, Repeated):
                self.state[number] = dataclasses.replace(new, length=old.length)
            elif new.stack is not None:
                self.state[number] = old.holding(
                    call.graph.full(new.stack.shape, 0, new.stack.type)
                )


@OPS("While", "StatelessWhile")
def _while(call: Call, *inputs: Any, cond: str, body: str) -> list[Any]:
    loop = _Loop(call, inputs, cond, body)
    final = loop.holding(call.graph.while_loop(loop.goes_on, loop.turn, loop.values_in(loop.state)))
    for number in functions.assigned_by(call.op):
        inputs[number].value = final[number].value
    return [
        old if isinstance(old, Resource) else new for old, new in zip(inputs, final, strict=True)
    ]
