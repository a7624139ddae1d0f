"""The flags that the benchmark's commands share."""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import suite

CORES = len(os.sched_getaffinity(0))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_with_shared_flags(
    parser: argparse.ArgumentParser, needs: list[str], devices: Sequence[str] = tuple(suite.PEERS)
) -> argparse.Namespace:
    """`needs` names the files that the build folder must hold."""
    add = parser.add_argument
    add("--device", choices=devices, default="cpu")
    add("--threads", type=positive, default=min(CORES, 2), help="CPU threads of each engine")
    add("--build", type=Path, default=Path(__file__).parents[1] / "build", help="holds pb")
    add("--models", type=Path, help="keeps exports, artifacts and logs; default: BUILD/models")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    arguments = parser.parse_intermixed_args()
    arguments.build = arguments.build.resolve()
    arguments.models = arguments.models or arguments.build / "models"
    for name in needs:
        if not (arguments.build / name).exists():
            parser.error(f"{arguments.build / name} is missing: build pb, or give --build")
    return arguments


def write_json(arguments: argparse.Namespace, rows: list[dict[str, Any]]) -> None:
    if arguments.json:
        report = {"device": arguments.device, "threads": arguments.threads, "rows": rows}
        arguments.json.write_text(json.dumps(report, indent=1) + "\n")
