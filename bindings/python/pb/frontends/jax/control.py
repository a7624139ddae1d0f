"""JAX's calls, branches and loops."""

from collections.abc import Sequence
from typing import Any

from pb import ops
from pb.value import Size, Value

from .call import PRIMITIVES, Call

CALLS = """jit pjit closed_call call eval_jaxpr remat2 checkpoint composite custom_jvp_call
    custom_vjp_call custom_vjp_call_jaxpr""".split()  # noqa: SIM905


@PRIMITIVES(*CALLS)
def _inline(
    call: Call, *operands: Value, jaxpr: Any = None, call_jaxpr: Any = None, fun_jaxpr: Any = None
) -> list[Value]:
    """The name of the function differs among the primitives, and among JAX's releases."""
    return call.apply(jaxpr or call_jaxpr or fun_jaxpr, operands)


@PRIMITIVES("custom_vmap_call")
def _inline_custom_vmap(outer: Call, *operands: Value, call: Any) -> list[Value]:
    return outer.apply(call, operands)


@PRIMITIVES("platform_index")
def _default_platform(call: Call, platforms: Any, has_default: bool = False) -> Value:
    """One artifact may serve several, so it takes the branch for any, or else the CPU's."""
    platforms = [*platforms, None] if has_default else platforms
    found = (i for want in (None, ["cpu"]) for i, given in enumerate(platforms) if given == want)
    return call.graph.constant(next(found, 0), "i32")


@PRIMITIVES("cond")
def _cond(call: Call, index: Value, *operands: Value, branches: Any) -> list[Value]:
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
def _while(
    call: Call,
    *operands: Value,
    cond_jaxpr: Any,
    cond_nconsts: int,
    body_jaxpr: Any,
    body_nconsts: int,
) -> list[Value]:
    """Under vmap the condition has batch axes, and each row stops changing when its own fails."""
    for_condition, rest = operands[:cond_nconsts], operands[cond_nconsts:]
    for_body, initial = rest[:body_nconsts], rest[body_nconsts:]

    def holds(*carried: Value) -> Value:
        return call.apply(cond_jaxpr, [*for_condition, *carried])[0]

    def body(*carried: Value) -> list[Value]:
        results = call.apply(body_jaxpr, [*for_body, *carried])
        if cond_jaxpr.out_avals[0].ndim == 0:
            return results
        rows = holds(*carried)
        return [
            ops.where(rows.unsqueeze(*range(rows.rank, old.rank)), new, old)
            for new, old in zip(results, carried, strict=True)
        ]

    return call.graph.while_loop(lambda *carried: holds(*carried).max(), body, initial)


@PRIMITIVES("scan")
def _scan(
    call: Call,
    *operands: Value,
    jaxpr: Any,
    length: Size,
    reverse: bool,
    num_consts: int = 0,
    num_carry: int = 0,
    ft_in: Any = None,
    ft_out: Any = None,
) -> list[Value]:
    """From JAX 0.11 on, trees of the operands and of the results stand in for the two counts."""
    constant_count = num_consts if ft_in is None else len(ft_in.unpack()[0])
    count = num_carry if ft_out is None else len(ft_out.unpack()[0])
    constants, rest = operands[:constant_count], operands[constant_count:]

    def step(carried: Sequence[Value], rows: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        results = call.apply(jaxpr, [*constants, *carried, *rows])
        return results[:count], results[count:]

    stacks = [call.graph.full(shape, 0, type) for type, shape in call.results[count:]]
    carried, filled = call.graph.scan(length, step, rest[:count], rest[count:], stacks, reverse)
    return [*carried, *filled]
