"""A framework's translation rules, called so that none of an op's arguments can be ignored.

A rule's signature names the arguments that it honours, by the framework's names for them. Any other
argument must have its default, or be listed with the reason why it cannot change a result. So an
argument that was overlooked, or that a later release adds, is refused and never dropped.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pb._library import unsupported
from pb.value import Value

Rule = Callable[..., Any]


@functools.cache
def _honoured_by(rule: Rule, leading_count: int) -> frozenset[str]:
    """The names of the rule's parameters, but for those that the leading arguments fill."""
    names = set()
    for number, parameter in enumerate(inspect.signature(rule).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD or parameter.name == "_":
            raise TypeError(f"the rule {rule} takes arguments that it does not name")
        is_open = parameter.kind is parameter.POSITIONAL_OR_KEYWORD and number >= leading_count
        if is_open or parameter.kind is parameter.KEYWORD_ONLY:
            names.add(parameter.name)
    return frozenset(names)


def _is_default(given: Any, default: Any) -> bool:
    if isinstance(given, list | tuple) and isinstance(default, list | tuple):
        return len(given) == len(default) and all(map(_is_default, given, default))
    if given is None or default is None or isinstance(given, Value):
        return given is default
    return bool(given == default)


def check_shape(result: Value, expected: Sequence[Any]) -> None:
    """Refuses a rule's result if the framework has inferred another shape. Only numbers count."""
    pairs = zip(result.shape, expected, strict=False)
    differs = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
    if differs or result.rank != len(expected):
        raise unsupported(f"the result would have the shape {list(result.shape)}, not {expected}")


class Table(dict[str, Rule]):
    """Rules, by the framework's names for its ops."""

    def __init__(self, irrelevant: Mapping[str, str]) -> None:
        """Under each reason, `irrelevant` lists the arguments that cannot change a result. Each is
        a name, or "op.name" where the reason holds for one op alone."""
        self._irrelevant = {name for names in irrelevant.values() for name in names.split()}

    def __call__(self, *names: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self.update(dict.fromkeys(names, rule))
            return rule

        return register

    def family(self, members: Mapping[str, Any]) -> Callable[[Rule], Rule]:
        """Registers a rule for several ops. Its first argument is what `members` has for the op."""

        def register(rule: Rule) -> Rule:
            self.update({name: functools.partial(rule, x) for name, x in members.items()})
            return rule

        return register

    def apply(
        self,
        rule: Rule,
        op: str,
        leading: Sequence[Any],
        given: Mapping[str, Any],
        defaults: Mapping[str, Any],
    ) -> Any:
        """Calls the rule with `leading` in order, and by name with those others that it names.

        An argument that `defaults` lacks has the default None. The rule gets the default of one
        that it names but is not given.
        """
        honoured = _honoured_by(rule, len(leading))
        for name, value in given.items():
            is_irrelevant = name in self._irrelevant or f"{op}.{name}" in self._irrelevant
            if not (name in honoured or is_irrelevant or _is_default(value, defaults.get(name))):
                raise unsupported(f"{op} with {name}={value!r} is not supported")
        named = {name: value for name, value in {**defaults, **given}.items() if name in honoured}
        return rule(*leading, **named)
