"""Random numbers for the rules of every framework: keys that follow its seed, and Philox."""

from collections.abc import Callable
from typing import Any

from pb import ops
from pb.graph import Build, Graph, Results
from pb.value import Size, Value

# Asks a framework's own generator for an i64 scalar, so that seeding it and restoring its state
# work as usual.
Draw = Callable[[], Any]

WORDS_PER_BLOCK = 4


def words_of(x: Value) -> list[Value]:
    """The low and the high 32 bits. A negative number is extended with its sign."""
    wide = x.astype("u64")
    return [wide.astype("u32"), (wide >> 32).astype("u32")]


def joined(low: Value, high: Value) -> Value:
    return low.astype("u64") | (high.astype("u64") << 32)


class KeyedGraph(Graph):
    """The graph of a function that may use its framework's global generator."""

    def __init__(self) -> None:
        super().__init__()
        self._run_keys: dict[str, Value] = {}
        self._key_count = 0
        self._turns: list[Value] = []  # of the loops that are being built

    def _declare_run_key(self, name: str, draw: Draw) -> Value:
        """An i64 scalar that differs from run to run."""
        raise NotImplementedError

    def random_key(self, draw: Draw, name: str = "random_key") -> Value:
        """A u64 that differs for each call of this, each run, and each turn of a loop.

        Each name stands for one generator. Give the key to pb's random ops with seed=0.
        """
        if name not in self._run_keys:
            self._run_keys[name] = self._declare_run_key(name, draw)
        key = self._run_keys[name].astype("u64") + (self._key_count << 32)
        self._key_count += 1
        for turn in self._turns:
            key = joined(*ops.threefry(*words_of(key), *words_of(turn)))
        return key

    def _loop(self, trips: Value, initial: Results, body: Build) -> list[Value]:
        def noting_the_turn(*carried: Value) -> Results:
            self._turns.append(carried[-1])
            try:
                return body(*carried)
            finally:
                self._turns.pop()

        return super()._loop(trips, initial, noting_the_turn)


def random_order(key: Value, count: Size) -> Value:
    """The positions up to `count`, sorted by 64 random bits each."""
    halves = (ops.random_bits(half, [count], seed=0) for half in (key, ~key))
    order: Value = ops.top_k(joined(*halves), [count])[1]
    return order


class Philox:
    """The stream of u32 words that TensorFlow and XLA draw from: four for each count of a 128-bit
    counter. The key and the counter's halves are u64 scalars."""

    def __init__(self, key: Value, low: Value, high: Value) -> None:
        self.key, self.low, self.high = key, low, high

    def after(self, blocks: Value) -> "Philox":
        low = self.low + blocks.astype("u64")
        return Philox(self.key, low, self.high + (low < self.low).astype("u64"))

    def block(self) -> list[Value]:
        made: list[Value] = ops.philox(
            *words_of(self.key), *words_of(self.low), *words_of(self.high)
        )
        return made

    def words(self, positions: Value, count: int = 1) -> list[Value]:
        """The stream in runs of 1, 2 or 4 words: the words of the run at each position.

        Each element computes its whole block. That is one map, where sharing it would take two.
        """
        runs = WORDS_PER_BLOCK // count
        block = self.after(positions // runs).block()
        which = (positions % runs).astype("u32")
        chosen = block[:count]
        for run in range(1, runs):
            others = block[run * count :]
            chosen = [ops.where(which == run, a, b) for a, b in zip(others, chosen, strict=False)]
        return chosen

    def integers(self, positions: Value, width: int) -> Value:
        """A u64 takes two words, and anything narrower one."""
        return joined(*self.words(positions, 2)) if width == 64 else self.words(positions)[0]
