"""JAX's calls, branches and loops."""

from collections.abc import Sequence
from typing import Any

from ...value import Size, Value
from .call import PRIMITIVES, Call


@PRIMITIVES("jit", "pjit", "closed_call", "call", "remat2", "checkpoint", "composite")
@PRIMITIVES("custom_jvp_call", "custom_vjp_call", "custom_vmap_call")
def _inline(call: Call, *operands: Value, **parameters: Any) -> list[Value]:
    key = next(key for key in ("jaxpr", "call_jaxpr", "call") if key in parameters)
    return call.apply(parameters[key], operands)


@PRIMITIVES("platform_index")
def _default_platform(call: Call, platforms: Any) -> Value:
    """One artifact may serve several, so it takes the branch for any, or else the CPU's."""
    found = (i for want in (None, ["cpu"]) for i, given in enumerate(platforms) if given == want)
    return call.graph.constant(next(found, 0), "i32")


@PRIMITIVES("cond")
def _cond(call: Call, index: Value, *operands: Value, branches: Any, **_: Any) -> list[Value]:
    def from_branch(first: int) -> list[Value]:
        if first == len(branches) - 1:
            return call.apply(branches[first], operands)
        return call.graph.if_else(
            index <= first,
            lambda: call.apply(branches[first], operands),
            lambda: from_branch(first + 1),
            len(call.results),
        )

    known = index.known()
    if known and isinstance(known[0], int):
        return call.apply(branches[min(max(known[0], 0), len(branches) - 1)], operands)
    return from_branch(0) if call.results else []


@PRIMITIVES("while")
def _while(call: Call, *operands: Value, **parameters: Any) -> list[Value]:
    first, second = parameters["cond_nconsts"], parameters["body_nconsts"]
    for_condition, for_body = operands[:first], operands[first : first + second]
    return call.graph.while_loop(
        lambda *carried: call.apply(parameters["cond_jaxpr"], [*for_condition, *carried])[0],
        lambda *carried: call.apply(parameters["body_jaxpr"], [*for_body, *carried]),
        operands[first + second :],
    )


@PRIMITIVES("scan")
def _scan(call: Call, *operands: Value, jaxpr: Any, length: Size, **parameters: Any) -> list[Value]:
    constant_count, count = parameters["num_consts"], parameters["num_carry"]
    constants, rest = operands[:constant_count], operands[constant_count:]

    def step(carried: Sequence[Value], rows: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        results = call.apply(jaxpr, [*constants, *carried, *rows])
        return results[:count], results[count:]

    stacks = [call.graph.full(shape, 0, type) for type, shape in call.results[count:]]
    carried, filled = call.graph.scan(
        length, step, rest[:count], rest[count:], stacks, parameters["reverse"]
    )
    return [*carried, *filled]
