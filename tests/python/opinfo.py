"""Runs samples of PyTorch's OpInfo database through pb, and compares them with eager PyTorch."""

import collections
import contextlib
import copy
import functools
import itertools
import random
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal import common_methods_invocations as database
from torch.utils import _pytree as pytree

import pb
import torch_census
from pb.frontends.torch import backend
from pb.frontends.torch.jit import tensor_of

# Dynamo cannot trace the seeding that the database puts around ops that may be random.
database.wrapper_set_seed = lambda op, *given, **named: op(*given, **named)

OPS = {op.full_name: op for op in database.op_db}
OTHER_TYPES = (
    torch.double,
    torch.bfloat16,
    torch.half,
    torch.long,
    torch.int,
    torch.uint8,
    torch.bool,
)
MOST_SAMPLES = 8  # in one run
TOLERANCES = {torch.float64: 1e-7, torch.float32: 2e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}
SELECTING = ("topk", "kthvalue", "mode")  # PyTorch leaves open which of equal elements these take

UNSET = """empty empty_like empty_strided empty_permuted new_empty new_empty_strided resize_
    resize_as_"""


class Mode(NamedTuple):
    route: str
    is_dynamic: bool = False
    has_backward: bool = False
    is_in_place: bool = False


MODES = [
    *itertools.starmap(Mode, itertools.product(("compile", "jit", "export"), *[(False, True)] * 2)),
    Mode("frozen"),
]


def _tensors_of(tree):
    return [x for x in pytree.tree_leaves(tree) if isinstance(x, torch.Tensor)]


def _without_signs(name, result):
    """Eigenvectors and singular vectors have no fixed signs, and those that fill a square may be
    any."""
    if name == "linalg.eigh":
        return result[0], result[1] ** 2
    if name in ("svd", "linalg.svd", "svd_lowrank", "pca_lowrank"):
        u, values, v = result
        v = v.mT if name == "linalg.svd" else v
        return values, *(x[..., : values.shape[-1]] ** 2 for x in (u, v))
    return result


def _as_function(op, samples, is_in_place):
    """A function of the samples' tensors that gives a list, those tensors, and which of them need
    gradients."""
    leaves, structure = pytree.tree_flatten([(x.input, x.args, x.kwargs) for x in samples])
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    ties = {"stable": True} if op.name in ("sort", "argsort") else {}  # or their order is open
    fixed = [None if i in places else leaf for i, leaf in enumerate(leaves)]
    apply, is_top_k = op.get_inplace() if is_in_place else op.get_op(), op.name in SELECTING

    def function(*given):
        filled, results = list(fixed), []
        for place, tensor in zip(places, given, strict=True):
            filled[place] = tensor
        for first, rest, named in pytree.tree_unflatten(filled, structure):
            by_name = dict(zip(("dim", "descending"), rest, strict=False)) if ties else {}
            first = first.clone() if is_in_place else first
            result = apply(first, *rest[len(by_name) :], **named | by_name | ties)
            result = result[0] if is_top_k else result  # which of equal ones it takes is open
            result = _without_signs(op.name, result)
            results += list(result) if isinstance(result, tuple | list) else [result]
        return results

    return function, [leaves[i].detach() for i in places], [leaves[i].requires_grad for i in places]


def _copies(tensors):
    """With the same strides, offsets and memory around them."""
    return [
        x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
        for x in tensors
    ]


def _with_gradients(function, wanted):
    def both(*tensors):
        leaves = [x.detach().requires_grad_(flag) for x, flag in zip(tensors, wanted, strict=True)]
        results = _tensors_of(function(*leaves))
        outputs = [y for y in results if y.requires_grad]
        weights = [
            (torch.arange(y.numel(), device=y.device) * 5 % 8 - 3).view(y.shape) for y in outputs
        ]
        weights = [w.to(y.dtype) for w, y in zip(weights, outputs, strict=True)]
        sources = [x for x in leaves if x.requires_grad]
        found = torch.autograd.grad(outputs, sources, weights, materialize_grads=True)
        return [y.detach() for y in results] + list(found)

    return both


def _dynamic_axes(function, tensors):
    """pb.export's arguments for every axis that torch.export can leave symbolic."""

    class Root(torch.nn.Module):
        def forward(self, *given):
            return function(*given)

    shapes = tuple(dict.fromkeys(range(x.ndim), torch.export.Dim.AUTO) for x in tensors)
    traced = torch.export.export(Root(), tuple(_copies(tensors)), dynamic_shapes=(shapes,))
    dynamic, ranges = collections.defaultdict(dict), {}
    nodes = traced.graph.find_nodes(op="placeholder")[-len(tensors) :]
    for number, node in enumerate(nodes):
        for axis, size in enumerate(node.meta["val"].shape):
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol and size.node.hint > 1:
                limits = traced.range_constraints[size.node.expr]
                dynamic[f"given.{number}"][axis] = str(size)
                ranges[str(size)] = (
                    max(int(limits.lower), 2),
                    int(min(limits.upper, size.node.hint)),
                )
    return {"dynamic": dynamic, "dim": ranges}


def _exported(function, tensors, mode, device):
    if mode.has_backward:  # an artifact has no autograd, so the gradients are traced beforehand
        how = "symbolic" if mode.is_dynamic else "fake"
        traced = make_fx(function, tracing_mode=how)(*_copies(tensors))
        function = lambda *given: traced(*given)  # noqa: E731
    sizes = _dynamic_axes(function, tensors) if mode.is_dynamic and tensors else {}
    program = pb.export(
        function, tuple(_copies(tensors)), framework="torch", target=device, **sizes
    )

    def run(*given):
        results = program(*given)
        results = results if isinstance(results, tuple) else [results]
        return [y if isinstance(y, torch.Tensor) else tensor_of(y) for y in results]

    return run


def _compiled(function, tensors, wanted, mode, device):
    torch._dynamo.reset()
    if mode.route == "export":
        whole = _with_gradients(function, wanted) if mode.has_backward else function
        return _exported(whole, tensors, mode, device)
    if mode.route == "compile":
        fast = torch.compile(
            function, backend=backend.compile, dynamic=mode.is_dynamic, fullgraph=True
        )
    else:
        jitted = pb.jit(function, framework="torch", freeze=mode.route == "frozen")

        def fast(*given):
            for x in given if mode.is_dynamic else ():
                torch._dynamo.maybe_mark_dynamic(x, list(range(x.ndim)))
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "Dynamo cannot trace")
                return jitted(*given)

    return _with_gradients(fast, wanted) if mode.has_backward else fast


def _reals_of(tree):
    """A complex tensor counts as its parts."""
    tensors = (x.resolve_conj() for x in _tensors_of(tree))
    return [torch.view_as_real(x) if x.is_complex() else x for x in tensors]


def _compare(actual, expected, dtype, in_double):
    """Where float64 shows that eager PyTorch has rounded badly itself, pb may do as much, or
    better."""
    pairs = zip(_reals_of(actual), _reals_of(expected), strict=True)
    for number, (ours, theirs) in enumerate(pairs):
        ours, theirs = ours.cpu(), theirs.cpu()
        limit = max(TOLERANCES.get(theirs.dtype, 0), TOLERANCES.get(dtype, 0))
        limit = limit if theirs.is_floating_point() else 0
        finite = theirs[theirs.isfinite()].double().abs()
        scale = max(finite.median().item(), 1) if finite.numel() else 1
        close = functools.partial(torch.testing.assert_close, rtol=limit, equal_nan=True)
        try:
            close(ours, theirs, atol=limit * scale)
        except AssertionError:
            if not (limit and (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)):
                raise
            exact = _reals_of(in_double())[number].cpu().double()
            rounding = (theirs - exact).nan_to_num(0, 0, 0).abs().max().item()
            exact = exact.to(ours.dtype)
            agrees = torch.isclose(ours, theirs, limit, limit * scale, equal_nan=True)
            close(ours, torch.where(agrees, ours, exact), atol=limit * scale + 2 * rounding)


def _is_repeatable(reference, tensors, first, dtype):
    """A single element that is dropped at random takes several tries to show it."""
    tries = (_reals_of(reference(*_copies(tensors))) for _ in range(20))
    pairs = (pair for again in tries for pair in zip(_reals_of(first), again, strict=True))
    limit = TOLERANCES[dtype] if dtype in (torch.float32, torch.float64) else 0.01
    return all(torch.allclose(a.double(), b.double(), limit, limit, True) for a, b in pairs)


def _differs_on_cpu(op, samples, mode):
    """As after a division by zero, or where a float is truncated that the GPU has rounded down."""

    def to_cpu(x):
        return x.cpu() if torch.is_tensor(x) else "cpu" if isinstance(x, str) and "cuda" in x else x

    moved = [copy.copy(sample) for sample in samples]
    for sample in moved:
        parts = pytree.tree_map(to_cpu, (sample.input, sample.args, sample.kwargs))
        sample.input, sample.args, sample.kwargs = parts
    results = []
    for each in samples, moved:
        function, tensors, _ = _as_function(op, each, mode.is_in_place)
        try:
            results.append([y.cpu() for y in _tensors_of(function(*_copies(tensors)))])
        except RuntimeError:
            return True
    return not all(map(torch.equal, *results))


def _cause(error):
    """pb's own error, where PyTorch has wrapped one."""
    while error is not None and not isinstance(error, pb.Error):
        error = getattr(error, "inner_exception", None) or error.__cause__
    return error


def _is_pytorchs(error):
    """Whether PyTorch has raised it, under no code of pb's but that which only asks for a trace."""
    error = getattr(error, "inner_exception", None) or error
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    ours = [file for file in files if file.is_relative_to(Path(pb.__file__).parent)]
    tracers = "jit", "backend", "tracing", "flattening", "amendments", "decompositions"
    is_ours = ours and (ours[-1] is files[-1] or ours[-1].stem not in tracers)
    return isinstance(error, RuntimeWarning) or not is_ours


def _run(op, samples, dtype, mode, device):
    """Gives "passed", or why the samples cannot run. A wrong result or an internal error raises."""
    function, tensors, wanted = _as_function(op, samples, mode.is_in_place)
    if any(x.layout != torch.strided for x in tensors):
        return "refused: a sparse tensor"
    reference = _with_gradients(function, wanted) if mode.has_backward else function
    calls = [tensors]
    keeps_guards = not (mode.route == "export" and mode.has_backward)  # make_fx keeps none
    is_resized = mode.is_dynamic and mode.route != "jit" and keeps_guards
    if is_resized and all(x.is_floating_point() for x in tensors):
        calls.append([x[tuple(slice(n - (n > 2)) for n in x.shape)].contiguous() for x in tensors])
    fast = None
    for given in calls:
        try:
            expected = reference(*_copies(given))
        except Exception:
            return "passed" if fast else "not run: eager PyTorch rejects it"
        try:
            fast = fast or _compiled(function, tensors, wanted, mode, device)
            actual = fast(*_copies(given))
        except Exception as error:
            cause = _cause(error)
            if cause and cause.code != pb.Code.INTERNAL:
                return "passed" if given is not tensors else f"refused: {cause}"
            if not cause and _is_pytorchs(error):
                return f"not run: PyTorch cannot trace it: {error!r}"
            raise
        wide = [x.double() if x.is_floating_point() else x for x in _copies(given)]
        try:
            _compare(actual, expected, dtype, functools.partial(reference, *wide))
        except AssertionError:
            if not _is_repeatable(reference, given, expected, dtype):
                return "not run: pb draws other random numbers than PyTorch"
            if device == "cpu" or dtype.is_floating_point or not _differs_on_cpu(op, samples, mode):
                raise
            return "not run: PyTorch's integers are others on the GPU than on the CPU"
    return "passed"


class Run(NamedTuple):
    samples: dict  # by their numbers
    dtype: torch.dtype
    mode: Mode


def _verdict(op, run, device):
    try:
        return _run(op, list(run.samples.values()), run.dtype, run.mode, device)
    except AssertionError as error:
        return f"wrong: {error}"
    except Exception as error:
        cause = getattr(error, "inner_exception", None) or error
        return "error: " + "".join(traceback.format_exception(cause, limit=-4, chain=False))


def verdicts(op, run, device):
    """For each sample that is tried: "passed", "refused: ...", "not run: ...", "wrong: ..." or
    "error: ...", and which it was. They are compiled together, and apart only if that fails."""
    together = _verdict(op, run, device)
    for count, (number, sample) in enumerate(run.samples.items()):
        is_known = together == "passed" or len(run.samples) == 1
        verdict = together if is_known else _verdict(op, run._replace(samples={0: sample}), device)
        yield verdict, f"sample {number} of {run.dtype}, {run.mode}: {sample.summary()}"
        if count == 0 and verdict != "passed" and verdict[:50] == together[:50]:
            break


def runs_of(op, device, seed):
    """Every mode gets samples of float32, no two the same while they last. Each other type gets one
    mode. With symbolic sizes tracing is slow, so such a run has one sample."""
    chance = random.Random(f"{seed} {op.full_name}")
    types = [x for x in (torch.float32, *OTHER_TYPES) if x in op.supported_dtypes(device)]
    for dtype in types:
        torch.manual_seed(chance.getrandbits(32))
        has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes(device)
        if op.name in SELECTING and dtype.itemsize == 2:
            has_gradient = False  # such samples have ties, and which one gets the gradient is open
        samples = list(enumerate(op.sample_inputs(device, dtype, requires_grad=has_gradient)))
        modes = [mode for mode in MODES if has_gradient or not mode.has_backward]
        chance.shuffle(samples), chance.shuffle(modes)
        in_place = [Mode("jit", is_in_place=True)] if op.get_inplace() else []
        modes = modes + in_place if dtype == types[0] else modes[:1]
        share = min(len(samples) // sum(not mode.is_dynamic for mode in MODES) + 1, MOST_SAMPLES)
        remaining = itertools.cycle(samples)
        for mode in modes if samples else ():
            count = 1 if mode.is_dynamic else share
            yield Run(dict(itertools.islice(remaining, count)), dtype, mode)


def refusals(op):
    """What pb says to two samples of an op, with their gradients if PyTorch can trace those. It is
    None for one that pb takes, and there is no entry for one that PyTorch cannot trace."""
    types = [x for x in (torch.float32, *OTHER_TYPES) if x in op.supported_dtypes("cpu")]
    if not types:
        return
    has_gradient = op.supports_autograd and types[0] in op.supported_backward_dtypes("cpu")
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", types[0], requires_grad=has_gradient))
    samples = [x for x in samples if not torch.is_tensor(x.input) or x.input.numel() > 1] or samples
    for sample in samples[:: -max(len(samples) // 2, 1)][:2]:
        function, tensors, wanted = _as_function(op, [sample], is_in_place=False)
        for each in [_with_gradients(function, wanted)] * has_gradient + [function]:
            with contextlib.suppress(torch_census.UntraceableError):
                yield torch_census.refusal(each, tensors)
                break
