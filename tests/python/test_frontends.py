"""What the front ends share: the checks of a rule's arguments and of a framework's release."""

import sys
import types

import pytest

import pb
from pb.frontends.table import Table
from pb.frontends.versions import OLDEST, require_supported

TABLE = Table({"a label": "name", "it chooses an algorithm": "pool.hint"})
DEFAULTS = {"size": 2, "strides": [1, 1], "alpha": 1}


def pool(x, size):
    return x, size


def test_a_rule_gets_the_arguments_that_it_names():
    given = {"size": 3, "strides": (1, 1), "bias": None, "name": "first", "hint": 7}
    assert TABLE.apply(pool, "pool", ["x"], given, DEFAULTS) == ("x", 3)
    assert TABLE.apply(pool, "pool", [], {"x": "x"}, DEFAULTS) == ("x", 2)


def test_a_family_tells_its_rule_which_member_is_meant():
    table = Table({})
    table.family({"double": 2, "triple": 3})(lambda factor, x, size: factor * x + size)
    assert [table.apply(table[op], op, [10], {}, DEFAULTS) for op in table] == [22, 32]
    with pytest.raises(pb.Error, match="double with factor=5"):
        table.apply(table["double"], "double", [10], {"factor": 5}, DEFAULTS)


@pytest.mark.parametrize(
    "given",
    [
        {"strides": [1, 2]},
        {"added": 0},
        {"alpha": None},
        {"alpha": pb.Graph().constant(2)},
        {"x": 1},
    ],
)
def test_any_other_argument_must_have_its_default(given):
    with pytest.raises(pb.Error, match=f"pool with {next(iter(given))}=") as caught:
        TABLE.apply(pool, "pool", ["x"], given, DEFAULTS)
    assert caught.value.code == pb.Code.UNSUPPORTED


def test_an_argument_may_be_irrelevant_to_one_op_alone():
    with pytest.raises(pb.Error, match="unpool with hint=7"):
        TABLE.apply(pool, "unpool", ["x"], {"hint": 7}, DEFAULTS)


@pytest.mark.parametrize("rule", [lambda x, **rest: x, lambda x, *_: x])
def test_a_rule_cannot_swallow_arguments(rule):
    with pytest.raises(TypeError, match="does not name"):
        TABLE.apply(rule, "pool", ["x"], {}, {})


@pytest.mark.parametrize(
    ("package", "older"), [("torch", "2.9.1+cpu"), ("jax", "0.4.9"), ("tensorflow", "2.9.0-rc1")]
)
def test_an_older_framework_is_refused(package, older, monkeypatch):
    title, oldest = OLDEST[package]
    framework = types.SimpleNamespace(__version__=f"{oldest}.0a0+git1")
    monkeypatch.setitem(sys.modules, package, framework)
    require_supported(package)
    framework.__version__ = older
    with pytest.raises(pb.Error, match=f"needs {title} {oldest} or later"):
        require_supported(package)
