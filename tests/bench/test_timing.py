"""The timing loop, on a clock that only the engines move."""

import types

import pytest

import timing


def test_engines_take_turns_and_their_warming_up_does_not_count(monkeypatch):
    clock = types.SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(timing, "time", clock)
    turns, batches = [], []

    def engine(name, seconds):
        def time_batch(runs):
            is_cold = turns[-1:] != [name]
            turns.extend([name] * is_cold)
            batches.append(spent := runs * seconds * (3 if is_cold else 1))
            clock.now += spent
            return spent

        return time_batch

    timers = {"slow": engine("slow", 2.0), "quick": engine("quick", 1e-6)}
    samples = timing.in_turns(timers, 3, timing.Pace(round_seconds=1, batch_seconds=0.01))
    assert turns == ["slow", "quick"] * 3
    assert samples["slow"] == [2000] * 3
    assert samples["quick"] == pytest.approx([1e-3] * len(samples["quick"]))
    assert 0.01 <= batches[-1] < 0.02
