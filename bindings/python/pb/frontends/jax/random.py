"""jax.random. An array of keys is their u32 words, along one more axis, as it is in XLA.

A generator is JAX code down to its hash function, so any generator and setting gives JAX's bits.
"""

import functools
import inspect
import math
from typing import Any

import jax
from jax._src.lax import special

from pb import ops
from pb._library import unsupported
from pb._types import bit_count
from pb.frontends.formulas import flat_positions
from pb.frontends.random_numbers import WORDS_PER_BLOCK, Philox, joined, words_of
from pb.frontends.table import Rule
from pb.value import Value

from . import arithmetic, control, indexing  # noqa: F401  # for their rules
from .call import KEYS, PRIMITIVES, Call, is_key

# ---- Arrays of keys ----

_AS_THEY_ARE = """cond while scan copy stage stop_gradient name device_put convert_element_type
    optimization_barrier sharding_constraint reshard empty empty2"""
_ON_EACH_WORD = """squeeze transpose rev tile concatenate stack unstack split broadcast_in_dim
    reshape slice pad dynamic_slice dynamic_update_slice select_n gather scatter"""


def _on_each_word(rule: Rule) -> Rule:
    @functools.wraps(rule)
    def apply(call: Call, *operands: Value, **parameters: Any) -> list[Value]:
        logical = call._replace(results=[(type, shape[:-1]) for type, shape in call.results])
        pairs = list(zip(operands, call.equation.invars, strict=True))

        def word(number: int) -> list[Value]:
            given = (x[..., number] if is_key(each.aval) else x for x, each in pairs)
            made = rule(logical, *given, **parameters)
            return [x[..., None] for x in ([made] if isinstance(made, Value) else made)]

        words = map(word, range(call.equation.outvars[0].aval.dtype.itemsize // 4))
        return [ops.concat(each, axis=-1) for each in zip(*words, strict=True)]

    return apply


KEYS.update({name: PRIMITIVES[name] for name in [*_AS_THEY_ARE.split(), *control.CALLS]})
KEYS.update({name: _on_each_word(PRIMITIVES[name]) for name in _ON_EACH_WORD.split()})
KEYS("random_unwrap", "random_clone")(lambda call, keys: keys)
KEYS["random_wrap"] = lambda call, words, impl: words
KEYS["eq"] = lambda call, a, b: (a == b).min(-1)
KEYS["ne"] = lambda call, a, b: (a != b).max(-1)

# ---- Generators ----


def _module_of(item: Any) -> Any:
    """JAX's modules for random numbers have moved between releases."""
    return inspect.getmodule(item)


@KEYS("random_seed")
def _seed(call: Call, seeds: Value, impl: Any) -> list[Value]:
    make = _module_of(type(impl)).random_seed_impl_base
    return call.decompose(functools.partial(make, impl=impl), seeds)


@KEYS("random_fold_in")
def _fold_in(call: Call, *operands: Value) -> list[Value]:
    def fold_in(keys: Any, data: Any) -> Any:
        impl, words = keys.dtype._impl, jax.random.key_data(keys)
        return _module_of(type(impl)).random_fold_in_impl_base(impl, words, data, keys.shape)

    return call.decompose(fold_in, *operands)


@KEYS.family({name: f"{name}_impl_base" for name in ("random_split", "random_bits", "raw_bits")})
def _generate(
    function: str, call: Call, keys: Value, bit_width: Any = None, num_streams: Any = None
) -> list[Value]:
    given = {"bit_width": bit_width, "num_streams": num_streams}
    settings = {name: value for name, value in given.items() if value is not None}
    settings["shape"] = call.equation.params["shape"]

    def generate(keys: Any) -> Any:
        impl, words = keys.dtype._impl, jax.random.key_data(keys)
        return getattr(_module_of(type(impl)), function)(impl, words, keys.ndim, **settings)

    return call.decompose(generate, keys)


PRIMITIVES["threefry2x32"] = lambda call, *words: ops.threefry(*words)
PRIMITIVES["philox4x32"] = lambda call, *words: ops.philox(*words)
PRIMITIVES["iota_2x32_shape"] = lambda call: words_of(flat_positions(call.graph, call.shape))[::-1]


@PRIMITIVES("rng_bit_generator")
def _xla_generator(call: Call, state: Value, algorithm: Any) -> list[Value]:
    """The state is the key and the counter's low half. The key is the high half too."""
    if algorithm.name == "RNG_THREE_FRY":
        raise unsupported("rng_bit_generator is supported only with Philox, which is its default")
    halves = state if state.type == "u64" else joined(state[0::2], state[1::2])
    stream = Philox(halves[0], halves[1], halves[0])
    type, shape = call.results[1]
    bits = stream.integers(flat_positions(call.graph, shape), bit_count(type))
    per_block = WORDS_PER_BLOCK // (2 if bits.type == "u64" else 1)
    blocks = call.graph.constant((math.prod(shape) + per_block - 1) // per_block, "u64")
    halves = ops.concat(halves[:1], halves[1:] + blocks, axis=0)
    words = ops.concat([word[:, None] for word in words_of(halves)], axis=1).reshape([4])
    return [halves if state.type == "u64" else words, bits]


# ---- The samplers that are primitives ----


@KEYS("random_gamma")
def _gamma(call: Call, *operands: Value, log_space: bool) -> list[Value]:
    samplers = _module_of(jax.random.gamma)
    sample = getattr(samplers, "_gamma_impl_local", None) or samplers._gamma_impl
    return call.decompose(functools.partial(sample, log_space=log_space, use_vmap=True), *operands)


@KEYS("random_poisson")
def _poisson(call: Call, *operands: Value, dtype: Any) -> list[Value]:
    sample = _module_of(jax.random.poisson)._poisson_impl_local
    return call.decompose(functools.partial(sample, dtype=dtype), *operands)


@PRIMITIVES("random_gamma_grad")
def _gamma_slope(call: Call, *operands: Value) -> list[Value]:
    return call.decompose(special._up_and_broadcast(special.random_gamma_grad_impl), *operands)
