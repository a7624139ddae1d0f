"""Random PyTorch programs of views and changes in place, with the calls to try them on.

Elements stay small integers, so results are exact. From call to call the sizes change, and so do
the arguments' layouts and which of them share memory.
"""

import random

import torch

NAMES = "a", "b", "c"

# Each takes an argument of [n, m] from a storage of its own or from a shared one, of [16, 16].
LAYOUTS = [
    "{}[:n, :m].clone()",
    "{}[:n, :m].clone()",
    "{}[:m, :n].clone().T",
    "{}[:n, :m]",
    "{}[1 : n + 1, 2 : m + 2]",
    "{}[:m, :n].T",
    "{}[: 2 * n : 2, :m]",
    "{}.view(-1)[: n * m].view(n, m)",
    "{}.view(-1)[3 : 3 + n * m].view(n, m)",
]
VIEWS = [
    "{x}[1:]", "{x}[:-1]", "{x}[::2]", "{x}[{x}.shape[0] // 2 :]", "{x}[..., : {x}.shape[-1] // 2]",
    "{x}[0]", "{x}[-1]", "{x}[..., 1]", "{x}[k]", "{x}[k:]", "{x}[None]", "{x}.unsqueeze(-1)",
    "{x}.transpose(0, -1)", "{x}.reshape(-1)", "{x}.flatten(-2)", "{x}.view_as({x})",
    "{x}.squeeze()", "{x}.chunk(2, -1)[-1]", "{x}.split(2)[0]", "{x}.narrow(0, 1, 2)",
    "{x}.diagonal()", "{x}.diagonal(1)", "{x}.contiguous()", "{x}.detach()",
    "{x}.expand(2, *{x}.shape)", "{x}.unfold(0, 2, 1)",
]  # fmt: skip
RESULTS = [
    "{x} + {y}", "{x} - {y}", "{x} * 2", "{x}.maximum({y})", "{x}.clone()", "{x}.flip(0)", "-{x}",
    "{x}.sum(0)", "{x}.amax(-1)", "{x}.cumsum(-1)", "torch.cat([{x}, {y}])", "{x}.roll(1, 0)",
    "torch.where({x} > 0, {x}, {y})", "{x} + {y}.shape[0]", "{x} + k", "{x} * rate",
    "{x} + 1 if {y}.shape[0] % 2 else {x}", "({x} @ {y}.mT).clamp(-9, 9)", "{x}.repeat(2, 1)",
    "{x}.as_strided((2, 2), (0, {x}.stride(0))) * 1 if len({x}) > 1 else {x}",
]  # fmt: skip
CHANGES = [
    "{x}.add_(1)", "{x}.mul_(-1)", "{x}.zero_()", "{x}.relu_()", "{x}.add_({y}.clone())",
    "{x}.copy_({y}.clone())", "{x}[0] = 7", "{x}[1:] += 2", "{x}[..., -1] = {y}.amax()",
    "{x}[k] = k", "{x}.masked_fill_({y} > 0, 5)", "{x}.fill_({y}.shape[-1])", "{x}.sub_(rate)",
    "{x}.tril_()", "{x}.cumsum_(0)", "{x}[{y} > 0] = 3",
]  # fmt: skip


class Program:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.calls, layouts = [], None
        for _ in range(3):
            if layouts is None or chance.random() < 0.3:
                layouts = [chance.choice(LAYOUTS).format(chance.choice("ppq")) for _ in NAMES]
            sizes = {"n": chance.randint(2, 7), "m": chance.randint(2, 7)}
            self.calls.append(
                (layouts, sizes, chance.randint(0, 1), chance.choice([0.5, 1.0, 2.0]))
            )
        self.lines, self.names, self.unfolded = [], list(NAMES), set()
        length = chance.randint(2, 8)
        while len(self.lines) < length:
            self._try_a_line()
        results = {self.names[-1], *chance.sample(self.names, 2)}
        self.source = self._source(self.lines, sorted(results))

    @staticmethod
    def _source(lines, results):
        body = "".join(f"    {line}\n" for line in lines)
        return f"def program(a, b, c, k, rate):\n{body}    return [{', '.join(results)}]\n"

    def _try_a_line(self):
        kind = self.chance.choice([VIEWS, RESULTS, CHANGES])
        x, y = self.chance.choice(self.names[-4:]), self.chance.choice(self.names)
        name = f"t{len(self.lines)}"
        line = self.chance.choice(kind).format(x=x, y=y)
        line = line if kind is CHANGES else f"{name} = {line}"
        if kind is CHANGES and x in self.unfolded:  # PyTorch cannot trace that, even for one window
            return
        function = as_function(self._source([*self.lines, line], [x]))
        for call in self.calls:
            try:
                (target,) = function(*arguments_of(call)[0])
            except (RuntimeError, IndexError, TypeError):
                return
            if kind is CHANGES and _overlaps_itself(target):  # PyTorch leaves that undefined
                return
        self.lines.append(line)
        self.names += [] if kind is CHANGES else [name]
        if kind is VIEWS and ("unfold" in line or x in self.unfolded):
            self.unfolded.add(name)


def _overlaps_itself(x):
    places = torch.arange(x.untyped_storage().nbytes()).as_strided(x.shape, x.stride())
    return places.unique().numel() < x.numel()


def as_function(source):
    scope = {"torch": torch}
    exec(source, scope)
    return scope["program"]


def arguments_of(call):
    """New ones, and the storages that they are taken from."""
    layouts, sizes, *numbers = call
    p, q = torch.randint(-9, 9, (2, 16, 16), generator=torch.Generator().manual_seed(0)).float()
    storages = {"p": p.clone(), "q": q.clone()}
    tensors = [eval(layout, storages | sizes) for layout in layouts]
    return [*tensors, *numbers], list(storages.values())


def outcome(function, call):
    """All that a caller can see, also after it has changed each result in turn."""
    arguments, storages = arguments_of(call)
    results = function(*arguments)
    seen = {
        "strides": [
            [s for s, n in zip(y.stride(), y.shape, strict=True) if n > 1]
            for y in results
            if y.numel()
        ]
    }
    everything = [*results, *arguments[: len(NAMES)], *storages]
    seen["values"] = [x.clone() for x in everything]
    for y in results:
        if y.numel():
            y[(0,) * y.ndim] += 100
    seen["aliases"] = everything
    return seen


def check(seed, compiler):
    program = Program(seed)
    function = as_function(program.source)
    torch._dynamo.reset()
    fast = compiler(function)
    for number, call in enumerate(program.calls):
        where = f"seed {seed}, call {number} of {program.calls}\n{program.source}"
        try:
            ours = outcome(fast, call)
        except Exception as error:
            raise AssertionError(f"{where}{error!r}") from error
        theirs = outcome(function, call)
        assert ours.pop("strides") == theirs.pop("strides"), f"{where}the strides differ"
        torch.testing.assert_close(
            ours, theirs, rtol=0, atol=0, msg=lambda text, at=where: at + text
        )
