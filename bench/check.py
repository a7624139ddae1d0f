"""Checks an output against a case's reference.

The error is |output - reference| / |reference|. A limit means something only if wrong answers
exceed it, so the check also scores two of them: zeros, and the output for another input.

    python bench/check.py FOLDER OUTPUT.npy [--limit LIMIT]
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

FLOAT32_LIMIT = 1e-4


@dataclass(frozen=True)
class Score:
    error: float
    nearest_wrong: float  # the smaller error of the two wrong answers

    def complaint(self, limit: float) -> str | None:
        if not self.error <= limit:  # NaN never passes
            return f"wrong: the error is {self.error:.2e}, and the limit {limit:.2e}"
        if not self.nearest_wrong > limit:
            return f"unproven: a wrong answer also passes the limit of {limit:.2e}"
        return None


def relative_error(output: np.ndarray, reference: np.ndarray) -> float:
    if output.shape != reference.shape:
        raise ValueError(f"the output's shape is {output.shape}, not {reference.shape}")
    reference = reference.astype(np.float64, copy=False)
    return float(np.linalg.norm(output - reference) / np.linalg.norm(reference))


def score(folder: Path, output: np.ndarray) -> Score:
    reference = np.load(folder / "reference.npy").astype(np.float64, copy=False)
    wrong_answers = [np.zeros_like(output), np.load(folder / "decoy.npy")]
    nearest_wrong = min(relative_error(wrong, reference) for wrong in wrong_answers)
    return Score(relative_error(output, reference), nearest_wrong)


def require_right(name: str, folder: Path, output: np.ndarray) -> None:
    """Ends the benchmark unless a float32 output passes."""
    if complaint := score(folder, output).complaint(FLOAT32_LIMIT):
        sys.exit(f"{name}: {complaint}")


def require_close(name: str, output: Any, reference: Any, limit: float = FLOAT32_LIMIT) -> None:
    """The same, where the reference is another engine's output."""
    error = relative_error(np.asarray(output), np.asarray(reference))
    if not error <= limit:
        sys.exit(f"{name}: the error is {error:.2e}, and the limit {limit:.2e}")


def main() -> int:
    parser = argparse.ArgumentParser(description="Checks an output against a case's reference.")
    parser.add_argument("folder", type=Path, help="a folder that export.py wrote")
    parser.add_argument("output", type=Path, help="a .npy file")
    parser.add_argument("--limit", type=float, default=FLOAT32_LIMIT)
    arguments = parser.parse_args()
    result = score(arguments.folder, np.load(arguments.output))
    complaint = result.complaint(arguments.limit)
    print(complaint or f"right: the error is {result.error:.2e}")
    return 1 if complaint else 0


if __name__ == "__main__":
    sys.exit(main())
