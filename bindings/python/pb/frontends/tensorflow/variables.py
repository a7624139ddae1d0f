"""TensorFlow's ops on variables, and the optimizers' steps that tf.compat.v1 and Keras 2 use."""

import functools
from typing import Any

from pb import ops
from pb.frontends.formulas import Build
from pb.frontends.table import Rule
from pb.value import Value

from . import indexing, shapes  # noqa: F401  # for their rules
from .call import OPS, Call, Resource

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


# ---- Parts of a variable ----

_COMBINERS = "Update", "Add", "Sub", "Max", "Min"


def _in_place(rule: Rule) -> Rule:
    """From the rule of the op that gives a changed copy of a tensor."""

    @functools.wraps(rule)
    def apply(call: Call, variable: Resource, *inputs: Value, **attributes: Any) -> list[Value]:
        variable.value = rule(call, variable.value, *inputs, **attributes)
        return []

    return apply


OPS.update({f"ResourceScatterNd{x}": _in_place(OPS[f"TensorScatter{x}"]) for x in _COMBINERS})
OPS["ResourceStridedSliceAssign"] = _in_place(OPS["TensorStridedSliceUpdate"])
OPS["ResourceGatherNd"] = lambda call, variable, tuples: OPS["GatherNd"](
    call, variable.value, tuples
)


@OPS.family({f"ResourceScatter{name}": name for name in (*_COMBINERS, "Mul")})
def _scatter_rows(how: str, call: Call, variable: Resource, rows: Value, updates: Value) -> Any:
    updates = updates.broadcast_to([*rows.shape, *variable.value.shape[1:]])
    variable.value = indexing.scatter(how, call, variable.value, rows[..., None], updates)
    return []


# ---- Optimizers ----


@OPS("ResourceApplyGradientDescent")
def _descend(call: Call, variable: Resource, rate: Value, grad: Value) -> list[Value]:
    variable.value -= rate * grad
    return []


@OPS("ResourceApplyKerasMomentum")
def _descend_with_momentum(
    call: Call, variable: Resource, speed: Resource, *inputs: Value, use_nesterov: bool
) -> list[Value]:
    rate, grad, momentum = inputs
    speed.value = speed.value * momentum - rate * grad
    variable.value += speed.value * momentum - rate * grad if use_nesterov else speed.value
    return []


@OPS("ResourceApplyAdam")
def _adam(
    call: Call, variable: Resource, m: Resource, v: Resource, *inputs: Value, use_nesterov: bool
) -> list[Value]:
    beta1_power, beta2_power, rate, beta1, beta2, epsilon, grad = inputs
    m.value += (grad - m.value) * (1 - beta1)
    v.value += (grad * grad - v.value) * (1 - beta2)
    direction = grad * (1 - beta1) + beta1 * m.value if use_nesterov else m.value
    step = rate * ops.sqrt(1 - beta2_power) / (1 - beta1_power)
    variable.value -= direction * step / (ops.sqrt(v.value) + epsilon)
    return []
