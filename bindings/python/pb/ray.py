"""Programs on Ray: batch inference for Ray Data, and a batching deployment for Ray Serve.

Workers get the artifact, so they need no compiler. The first axis of every input and output counts
rows. Ray does the scheduling and the retries.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._library import UNBOUNDED, Error
from ._types import numpy_type
from .program import Program, load

Columns = dict[str, Any]

_USUAL_BATCH = 256  # rows: enough for the kernels, and few enough for a worker's memory


def _row_range(program: Program) -> tuple[int, int]:
    """The fewest and the most rows of one run."""
    entry = program.entries[0]
    firsts = {tensor.shape[0] if tensor.shape else None for tensor in entry.inputs + entry.outputs}
    if program.describe()["variables"]:
        raise Error("a program with variables would give results that depend on the batching")
    if len(firsts) == 1 and isinstance(size := firsts.pop(), int | str):
        for dimension in program.dimensions:
            if dimension["name"] == size:
                return max(dimension["minimum"], 1), dimension["maximum"]
        if isinstance(size, int) and size > 0:
            return size, size
    raise Error("every input and output must have the same first axis, which counts rows")


class _Worker:
    """One context, which takes any number of rows."""

    def __init__(self, artifact: bytes, uses_gpu: bool, threads: int) -> None:
        program = load(artifact)
        self.context = program.context("auto" if uses_gpu else "cpu", threads)
        if uses_gpu and self.context.device == "cpu":
            raise Error(f"the worker cannot use its GPU: {self.context.passed_over}")
        self.inputs, self.outputs = program.inputs, program.outputs
        self.fewest, self.most = _row_range(program)

    def run(self, columns: Mapping[str, Any]) -> Columns:
        for tensor in self.inputs:
            if tensor.name not in columns:
                raise Error(f"the input '{tensor.name}' is not among {list(columns)}")
        arrays = [columns[tensor.name] for tensor in self.inputs]
        count, pieces = len(arrays[0]), []
        for start in range(0, count, self.most):
            taken = min(count - start, self.most)
            rows = start + np.arange(max(taken, self.fewest)).clip(max=taken - 1)
            is_whole = len(rows) == count == taken
            results = self.context(*(x if is_whole else x[rows] for x in arrays))
            results = results if isinstance(results, tuple) else (results,)
            pieces.append([y[:taken] for y in results])
        joined = map(np.concatenate, zip(*pieces, strict=True))
        return {tensor.name: y for tensor, y in zip(self.outputs, joined, strict=True)}


def _worker_arguments(program: Program, num_gpus: float, threads: int) -> tuple[Any, ...]:
    _row_range(program)
    return program.to_bytes(), num_gpus > 0, threads


class _Mapper(_Worker):
    def __call__(self, batch: Columns) -> Columns:
        return batch | self.run(batch)


def predict(
    dataset: Any, program: Program, *, threads: int = 1, num_gpus: float = 0, **options: Any
) -> Any:
    """The dataset with a column for each output, from the columns named like the inputs.

    `options` are those of Dataset.map_batches, such as `batch_size` and `compute`.
    """
    arguments = _worker_arguments(program, num_gpus, threads)
    most = _row_range(program)[1]
    rows = _USUAL_BATCH if most == UNBOUNDED else most
    defaults = {"batch_size": rows, "num_cpus": threads, "num_gpus": num_gpus}
    return dataset.map_batches(_Mapper, fn_constructor_args=arguments, **defaults | options)


class _Server(_Worker):
    def row_of(self, request: Any) -> Columns:
        """Checks a request before it joins a batch, so that a bad one fails alone."""
        names = [tensor.name for tensor in self.inputs]
        if not isinstance(request, Mapping) or set(request) != set(names):
            raise Error(f"a request must be a mapping with the keys {names}")
        try:
            return {x.name: np.asarray(request[x.name], numpy_type(x.type)) for x in self.inputs}
        except (TypeError, ValueError, OverflowError) as error:
            raise Error(f"an input is no array of its type: {error}") from None

    def run_together(self, rows: Sequence[Columns]) -> list[Columns | Error]:
        try:
            results = self.run({name: np.stack([row[name] for row in rows]) for name in rows[0]})
        except Error as error:
            return [error] if len(rows) == 1 else [self.run_together([row])[0] for row in rows]
        return [{name: y[i] for name, y in results.items()} for i in range(len(rows))]

    def run_rows(self, rows: Sequence[Columns]) -> list[Columns | Error]:
        alike = defaultdict(list)
        for number, row in enumerate(rows):
            alike[tuple(x.shape for x in row.values())].append(number)
        answers: dict[int, Columns | Error] = {}
        for numbers in alike.values():
            answers |= zip(numbers, self.run_together([rows[i] for i in numbers]), strict=True)
        return [answers[number] for number in range(len(rows))]


def deployment(
    program: Program,
    *,
    max_batch_size: int = 32,
    batch_wait_timeout_s: float = 0.005,
    threads: int = 1,
    num_gpus: float = 0,
    **options: Any,
) -> Any:
    """An application for serve.run. A request is one row of each input, by name; so is an answer.

    It takes arrays through its handle, and JSON over HTTP. `options` are those of serve.deployment.
    """
    from ray import serve
    from starlette.requests import Request
    from starlette.responses import JSONResponse

    class Model(_Server):
        @serve.batch(max_batch_size=max_batch_size, batch_wait_timeout_s=batch_wait_timeout_s)
        async def batched(self, rows: list[Columns]) -> list[Columns | Error]:
            return await asyncio.to_thread(self.run_rows, rows)

        async def answer(self, request: Any) -> Columns:
            answer: Columns | Error = await self.batched(self.row_of(request))
            if isinstance(answer, Error):
                raise answer
            return answer

        async def __call__(self, request: Any) -> Any:
            if not isinstance(request, Request):
                return await self.answer(request)
            try:
                return {
                    name: y.tolist()
                    for name, y in (await self.answer(await request.json())).items()
                }
            except (Error, ValueError) as error:
                return JSONResponse({"error": str(error)}, status_code=400)

    resources = {"num_cpus": threads, "num_gpus": num_gpus} | options.pop("ray_actor_options", {})
    settings = {"max_ongoing_requests": 2 * max_batch_size, "ray_actor_options": resources}
    arguments = _worker_arguments(program, num_gpus, threads)
    return serve.deployment(Model, **settings | options).bind(*arguments)
