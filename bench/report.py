"""Judges what was measured for a workload, and shows it as a row of a Markdown table or as JSON."""

import argparse
import json
import math
import statistics
from dataclasses import dataclass, field
from typing import Any

import check
from case import Case

# In 16 bits, pb's error may be this many times that of the fastest peer.
PEER_ERROR_FACTOR = 2
OURS = {"pb": "ratio", "tuned": "tuned ratio"}  # each with the title of its ratio
COMPLAINT_LENGTH = 1500  # a device compiler's log can run to pages


def figure(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


@dataclass
class Result:
    """One engine's. With a complaint, its time counts for nothing."""

    samples: list[float] = field(default_factory=list)
    score: check.Score | None = None
    compile_seconds: float | None = None
    complaint: str | None = None

    @property
    def median_ms(self) -> float:
        return statistics.median(self.samples)

    @property
    def error(self) -> float | None:
        return self.score.error if self.score else None

    def judge(self, limit: float) -> None:
        if self.score and not self.complaint:
            self.complaint = self.score.complaint(limit)

    def cell(self) -> str:
        if not self.samples:
            return "failed"
        return f"({self.median_ms:.4g})" if self.complaint else f"{self.median_ms:.4g}"

    def as_json(self) -> dict[str, Any]:
        return {
            "median_ms": self.median_ms if self.samples else None,
            "min_ms": min(self.samples, default=None),
            "error": self.error if math.isfinite(self.error or 0) else None,
            "compile_seconds": self.compile_seconds,
            "complaint": self.complaint,
        }


class Row:
    def __init__(self, case: Case, results: dict[str, Result]) -> None:
        self.case, self.results = case, results
        self.pb = results["pb"]
        peers = {name: result for name, result in results.items() if name not in OURS}
        for peer in peers.values():
            peer.judge(self.limit_beside(peer))
        sound = [name for name, peer in peers.items() if not peer.complaint]
        self.best = min(sound, key=lambda name: peers[name].median_ms, default=None)

        has_limit = self.best or case.precision == "f32"
        self.limit = self.limit_beside(results[self.best or "pb"]) if has_limit else None
        self.ratios = {name: self.rate(results[name]) for name in OURS if name in results}

    def rate(self, ours: Result) -> float | None:
        if self.limit is not None:
            ours.judge(self.limit)
        elif not ours.complaint:
            ours.complaint = "unproven: in 16 bits the limit comes from a peer, and none ran"
        if ours.complaint or not self.best:
            return None
        return self.results[self.best].median_ms / ours.median_ms

    def limit_beside(self, peer: Result) -> float:
        if self.case.precision != "f32" and peer.score:
            return PEER_ERROR_FACTOR * peer.score.error
        return check.FLOAT32_LIMIT

    @staticmethod
    def titles(engines: list[str]) -> list[str]:
        times = [f"{name}, ms" for name in engines]
        ratios = [title for name, title in OURS.items() if name in engines]
        return ["workload", *times, *ratios, "error", "limit", "compile, s"]

    def cells(self, engines: list[str]) -> list[str]:
        times = [self.results[name].cell() if name in self.results else "" for name in engines]
        figures = [
            *((ratio, ".2f") for ratio in self.ratios.values()),
            (self.pb.error, ".1e"),
            (self.limit, ".1e"),
            (self.pb.compile_seconds, ".1f"),
        ]
        return [self.case.workload, *times, *(figure(*shown) for shown in figures)]

    def complaints(self) -> list[str]:
        return [
            f"{self.case.workload}, {name}: {result.complaint[:COMPLAINT_LENGTH]}"
            for name, result in self.results.items()
            if result.complaint
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "workload": self.case.workload,
            "precision": self.case.precision,
            "best_peer": self.best,
            "ratios": self.ratios,
            "error_limit": self.limit,
            "engines": {name: result.as_json() for name, result in self.results.items()},
        }


def summary(rows: list[Row]) -> str:
    """A line for each of pb's engines."""
    lines = []
    for name, title in OURS.items():
        if ratios := [ratio for row in rows if (ratio := row.ratios.get(name))]:
            mean = statistics.geometric_mean(ratios)
            lines.append(f"{title}: geometric mean {mean:.2f}, least {min(ratios):.2f}")
    return "\n".join(["", *lines])


class Table:
    """It prints each row as it comes, and keeps the file that --json names up to date."""

    def __init__(self, titles: list[str], arguments: argparse.Namespace, width: int = 20) -> None:
        """`width` is that of the first column."""
        self.titles, self.arguments = titles, arguments
        self.records: list[dict[str, Any]] = []
        self.widths = [width, *(max(len(title), 8) for title in titles[1:])]
        self.show(titles)
        self.show(["-" * self.widths[0], *("-" * (width - 1) + ":" for width in self.widths[1:])])

    def show(self, cells: list[str]) -> None:
        padded = [cell.rjust(width) for cell, width in zip(cells, self.widths, strict=True)]
        print(f"| {' | '.join([cells[0].ljust(self.widths[0]), *padded[1:]])} |", flush=True)

    def add(self, cells: list[str], record: dict[str, Any] | None = None) -> None:
        """`record` is the row in JSON, by default its cells under their titles."""
        self.show(cells)
        self.records.append(record or dict(zip(self.titles, cells, strict=True)))
        if self.arguments.json:
            device, threads = self.arguments.device, self.arguments.threads
            report = {"device": device, "threads": threads, "rows": self.records}
            self.arguments.json.write_text(json.dumps(report, indent=1) + "\n")
