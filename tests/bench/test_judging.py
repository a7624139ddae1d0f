"""The benchmark gives a ratio only for results that it has shown to be right."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest

import check
from case import Case
from report import Result, Row
from worker import Pool, WorkerError

REFERENCE = np.array([3.0, 4.0])


def complaint(folder, output, decoy):
    np.save(folder / "reference.npy", REFERENCE)
    np.save(folder / "decoy.npy", decoy)
    return check.score(folder, np.float32(output)).complaint(check.FLOAT32_LIMIT)


def test_only_the_right_answer_passes(tmp_path):
    assert complaint(tmp_path, [3, 4.0001], [4, 3]) is None
    for output in [3, 4.001], [0, 0], [4, 3], [3, np.nan]:
        assert complaint(tmp_path, output, [4, 3]).startswith("wrong")


def test_an_output_that_ignores_its_input_proves_nothing(tmp_path):
    assert complaint(tmp_path, REFERENCE, REFERENCE).startswith("unproven")


def judge(precision, **engines):
    results = {
        name: Result([milliseconds], check.Score(error, nearest_wrong=1))
        for name, (milliseconds, error) in engines.items()
    }
    return Row(Case("w", precision, Path()), results)


def test_the_ratio_is_to_the_fastest_peer_that_is_right():
    row = judge(
        "f32", pb=(2, 1e-6), tuned=(1, 1e-6), slow=(8, 1e-6), fast=(6, 1e-6), wrong=(1, np.nan)
    )
    assert (row.best, row.ratios) == ("fast", {"pb": 3, "tuned": 6})
    assert "(1)" in row.cells(list(row.results))
    json.dumps(row.as_json(), allow_nan=False)


def test_in_16_bits_the_limit_is_twice_the_fastest_peers_error():
    assert judge("f16", pb=(1, 1.9e-3), fast=(2, 1e-3), slow=(3, 1e-4)).ratios == {"pb": 2}
    assert judge("f16", pb=(1, 2.1e-3), fast=(2, 1e-3), slow=(3, 1e-2)).ratios == {"pb": None}
    assert judge("f16", pb=(1, 0.7), wrong=(2, 0.6)).pb.complaint.startswith("unproven")


def test_a_worker_that_fails_dies_or_hangs_is_reported(tmp_path):
    with Pool() as pool:
        failing, dying, hanging = (pool.start(tmp_path / f"{number}.log") for number in range(3))
        with pool.alone(failing), pytest.raises(WorkerError, match="AttributeError"):
            failing.call("absent", timeout=60)
        dying.signal(signal.SIGKILL)
        with pytest.raises(WorkerError, match="died"):
            dying.call("score", timeout=60)
        hanging.signal(signal.SIGSTOP)
        with pytest.raises(WorkerError, match="took over"):
            hanging.call("score", timeout=0.5)
    assert all(worker.process.returncode for worker in (failing, dying, hanging))
