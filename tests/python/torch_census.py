"""Whether pb takes a PyTorch function, found by tracing and translating it, with no compilation."""

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.functional_tensor import dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx

import pb
from pb._types import type_name
from pb.frontends.executable import CallGraph
from pb.frontends.torch.capturing import decompositions, factors
from pb.frontends.torch.capturing.tracing import _Observer
from pb.frontends.torch.rules import translation
from pb.frontends.torch.rules.complex import as_pairs


class UntraceableError(Exception):
    """PyTorch has failed before pb was given a graph."""


def refusal(function, tensors):
    """pb's reason to refuse a function that takes those tensors and gives a list, or None."""

    if any(x.layout != torch.strided for x in tensors):
        return "a sparse tensor"

    def amended(*given):
        with _Observer():
            return function(*given)

    trace = make_fx(
        dispatch_functionalize(amended),
        decompositions.table(),
        tracing_mode="fake",
        _allow_non_fake_inputs=True,
    )
    try:
        with enable_python_dispatcher(), factors.without_tokens():
            module = trace(*tensors)
    except Exception as error:
        raise UntraceableError(repr(error)) from error
    module.graph.eliminate_dead_code()
    graph = CallGraph()
    try:
        translation.check_supported(module)
        reals = enumerate(map(as_pairs, tensors))
        inputs = [graph.input(str(i), type_name(x.dtype), x.shape) for i, x in reals]
        translation.translate(graph, module, inputs)
    except pb.Error as error:
        if error.code == pb.Code.INTERNAL:
            raise
        return str(error)
    return None
