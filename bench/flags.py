"""The flags that the benchmark's commands share."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

import suite
from sessions import use_build

CORES = len(os.sched_getaffinity(0))
DEFAULT_BUILD = Path(__file__).parents[1] / "build"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def build_folder(text: str) -> Path:
    for name in "pb", "libpb.so":
        if not Path(text, name).exists():
            raise argparse.ArgumentTypeError(f"{Path(text, name)} is missing: build pb there")
    return Path(text).resolve()


def parse_with_shared_flags(
    parser: argparse.ArgumentParser, rounds: int | None, devices: Sequence[str] = tuple(suite.PEERS)
) -> argparse.Namespace:
    """`rounds` is the default, if the command has rounds. Afterwards, pb can be imported."""
    add = parser.add_argument
    add("--device", choices=devices, default="cpu")
    add("--threads", type=positive, default=min(CORES, 2), help="CPU threads of each engine")
    add("--build", type=build_folder, default=str(DEFAULT_BUILD), help="holds pb and libpb.so")
    add("--models", type=Path, help="keeps exports, artifacts and logs; default: BUILD/models")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    if rounds:
        add("--rounds", type=positive, default=rounds, help="turns that each engine is timed in")
    arguments = parser.parse_intermixed_args()
    arguments.models = arguments.models or arguments.build / "models"
    use_build(arguments.build)
    return arguments
